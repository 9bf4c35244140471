"""`markers` without `like_r`, which has steps that R does not, from the array functions that are checked."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats
from rparity.analyses.dreamlet.cases import N_CELLS
from rparity.analyses.markers.cases import Markers, check_adjustment
from rparity.analyses.study.results import comparable
from rparity.analyses.voom.centering import check_low_counts, checked_factors
from rparity.analyses.voom.uneven_depths import biasing_factors, fitted_without, shrunk
from rparity.engine import Ledger, own_size

_DEFAULTS = {"min_cells": 10, "min_count": None, "centering": True, "trend": True, "robust": True}
"""Stated apart from cytepool's, so that they check them."""

_HIGH_COUNT = 20


def check_default_table(
    case: Markers, given: Mapping[str, Any], table: pd.DataFrame, ledger: Ledger[Any]
) -> None:
    """Each cell type's rows of the table that the options `given` made."""
    for name in case.options["cell_types"]:
        rows, expected = table[table["cell_type"] == name], _table(case, name, {**_DEFAULTS, **given}, ledger)
        if ledger.compare_names(f"genes of {name}", sorted(rows.index), sorted(expected.index)):
            for column in expected:
                ours, theirs = (comparable(column, each.loc[rows.index, column]) for each in (rows, expected))
                labels, scale = name + ": " + rows.index, own_size(theirs)
                ledger.compare(f"{column} of {name}", "closed form", ours, theirs, scale=scale, genes=labels)
    check_adjustment(table, ledger)


def _table(case: Markers, name: str, options: Mapping[str, Any], ledger: Ledger[Any]) -> pd.DataFrame:
    """One cell type against the rest: the filter, the normalisation, voom, and the test of the pairs."""
    sample, cell_type = (case.profiles[column].astype(str) for column in case.labels)
    keys = [(cell_type != name).rename("rest"), sample.rename("pair")]
    sums, cells = case.counts.T.groupby(keys).sum(), case.profiles[N_CELLS].groupby(keys).sum()
    sums = sums[(cells >= options["min_cells"]) & sums.any(axis=1)]
    sides, sizes = sums.index.to_frame(index=False), sums.sum(axis=1).to_numpy()
    own, rest = (np.flatnonzero(sides["pair"].duplicated(keep=keep)) for keep in ("last", "first"))
    smaller = np.minimum(sizes[own], sizes[rest])
    higher = np.maximum(*(sums.to_numpy()[rows] * (smaller / sizes[rows])[:, None] for rows in (own, rest)))
    if options["min_count"] is None:
        pooled_rates = sums.sum().to_numpy() / sizes.sum()
        genes = sums.columns[((higher >= 3).mean(axis=0) >= 0.5) | (pooled_rates >= 1 / np.median(smaller))]
    else:
        genes = sums.columns[(higher >= max(options["min_count"], 1e-9)).mean(axis=0) >= 0.5]
    counts, design = sums[genes].to_numpy(), stats.Design.from_formula("~ rest + (1|pair)", sides)
    if options["centering"]:
        sizes = sizes * checked_factors(ledger, counts, sizes, design, "TMM")
        check_low_counts(ledger, counts, sizes, name + ": " + genes)
    else:
        sizes = sizes * stats.normalization_factors(counts, library_sizes=sizes)
    matrix = stats.Design.from_formula("~ rest + pair", sides).matrix

    def least_squares(values: Floats) -> tuple[Floats, Floats]:
        fitted = matrix @ np.linalg.lstsq(matrix, values, rcond=None)[0]
        sigma = np.sqrt(np.square(values - fitted).sum(axis=0) / (len(own) - 1))
        left_out = options["centering"] and biasing_factors(design, sizes)
        return sigma, fitted_without(design, left_out, values) if left_out else fitted

    voom = stats.weights_from_fits(
        counts,
        least_squares,
        library_sizes=sizes,
        span="auto",
        correct_low_counts=options["centering"],
        normalize=partial(shrunk, design, sizes, counts) if options["centering"] else None,
    )
    weights = 1 / (1 / voom.weights[own] + 1 / voom.weights[rest])
    fit = stats.fit_linear_model(voom.log_cpm[own] - voom.log_cpm[rest], np.ones((len(own), 1)), weights)
    means = voom.log_cpm[np.append(own, rest)].mean(axis=0)
    moderation = {"covariate": means if options["trend"] else None, "robust": options["robust"]}
    prior = stats.squeeze_variances(fit.residual_variance, fit.residual_df, **moderation)
    tests = stats.moderated_t_tests(stats.linear_tests(fit, "(Intercept)"), prior)
    if options["centering"]:
        both = (sizes[own] + sizes[rest])[:, None]
        above = (counts[own] * sizes[rest, None] / both).sum(axis=0)
        below = (counts[rest] * sizes[own, None] / both).sum(axis=0)
        factors = stats.normalization_factors(
            [above, below], library_sizes=[np.mean(above + below) * len(genes) / 2] * 2
        )
        pooled = np.log2((above / factors[0] + 1e-100) / (below / factors[1] + 1e-100))
        smaller = np.median([tests.estimate[:, 0], pooled, 0 * pooled], axis=0)[:, None]
        is_low = (counts[own].mean(axis=0) < _HIGH_COUNT) | (counts[rest].mean(axis=0) < _HIGH_COUNT)
        variance = np.where(
            is_low, np.fmax(fit.residual_variance, prior.prior_variance), prior.posterior_variance
        )
        unscaled = fit.unscaled_standard_errors * np.sqrt(variance / prior.posterior_variance)[:, None]
        tests = stats.moderated_statistics(
            smaller, unscaled, fit.residual_variance, fit.residual_df, **moderation
        )
    columns = {"logFC": tests.estimate, "t": tests.t, "P.Value": tests.p_value, "B": tests.lods}
    table = pd.DataFrame({column: values[:, 0] for column, values in columns.items()}, genes)
    return table.assign(AveExpr=means, **{"adj.P.Val.within": stats.adjust_p_values(tests.p_value[:, 0])})
