"""`markers`: the genes that set each cell type apart from the rest."""

from typing import Any, Unpack

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Flags, Floats
from cytepool.cube import Cube
from cytepool.errors import InputError
from cytepool.options import MarkerOptions, takes_options
from cytepool.stats.counts.low_counts import HIGH_COUNT
from cytepool.stats.weights.pairs import approximate_errors, paired_voom, within_pooled_change
from cytepool.study.cell_types.comparisons import (
    Comparison,
    against_the_rest,
    independent_units,
    require_cell_types,
)

_MIN_PAIRS = 2
_DREAMLET_MIN_PROP = 0.4
_MIN_COUNT, _MIN_POOLED_COUNT = 3, 1


@takes_options
def markers(cube: Cube, **options: Unpack[MarkerOptions]) -> pd.DataFrame:
    """Test each cell type against the sum of the others, within donors: `dreamletCompareClusters`.

    A gene is kept if either side expresses it, so one that a single cell type expresses is never lost. The
    default asks that the smaller library of a pair could show it: there, the half count that voom adds would
    make a marker of a gene that was never seen. With `like_r` the filter is dreamlet's, but by side, and
    standard errors are `contrasts.fit`'s approximation.

    Under `centering`, a fold change counts only as far as the counts pooled over the donors show it too, and
    a gene with low counts gets the larger of its own variance and the prior. Otherwise a gene that few cells
    express would seem to be lower in a rare cell type.

    Args:
        cube: The counts of each sample and cell type, from `pseudobulk`.

    Returns:
        `top_table`'s columns for each cell type in turn, its best markers first. `adj.P.Val` is across all
        cell types. `attrs["skipped"]` has those that could not be compared, with the reason.

    >>> from cytepool import pseudobulk
    >>> from cytepool.cube.simulation import simulate_cells
    >>> table = markers(pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type"))
    >>> (table.groupby("cell_type")["logFC"].first() > 1).tolist()
    [True, True, True]
    """
    require_cell_types(cube, "markers")
    if (pair_by := options["pair_by"]) is None:
        pair_by = cube.sample_column if options["like_r"] else independent_units(cube)
    tables, skipped = [], {}
    for each in against_the_rest(cube, pair_by, options["min_cells"]):
        try:
            tables.append(_compare(each, cube.features, options))
        except InputError as error:
            skipped[each.cell_type] = str(error)
    if not tables:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in skipped.items())
        raise InputError(f"No cell type can be compared with the rest. {reasons}")
    table = pd.concat(tables)
    table["adj.P.Val"] = stats.adjust_p_values(table["P.Value"].to_numpy())
    table.attrs = {"options": dict(options) | {"pair_by": pair_by}, "skipped": skipped}
    return table


def _compare(each: Comparison, features: pd.DataFrame, options: MarkerOptions) -> pd.DataFrame:
    """The table of one cell type."""
    n_pairs, n_threads = each.pairs.shape[1], options["n_threads"]
    if n_pairs < _MIN_PAIRS:
        raise InputError(
            f"it needs {_MIN_PAIRS} pairs with {options['min_cells']} cells on each side, and has {n_pairs}"
        )
    design = _design(each) if options["centering"] else None
    kept, sizes = _filter_and_normalize(each, design, options)
    counts = each.counts[:, kept]
    weighted, fit = paired_voom(counts, each.pairs, sizes, n_threads, design=design)
    errors = (
        approximate_errors(weighted, each.pairs, fit) if options["like_r"] else fit.unscaled_standard_errors
    )
    means = weighted.log_cpm[each.pairs.ravel()].mean(axis=0)
    prior: dict[str, Any] = {"covariate": means if options["trend"] else None, "robust": options["robust"]}
    estimates = fit.coefficients
    if options["centering"]:
        estimates = within_pooled_change(estimates[:, 0], counts, each.pairs, sizes)[:, None]
        is_low = np.min([counts[rows].mean(axis=0) for rows in each.pairs], axis=0) < HIGH_COUNT
        errors = errors * np.where(is_low, _to_larger_variance(fit, prior), 1)[:, None]
    tests = stats.moderated_statistics(estimates, errors, fit.residual_variance, fit.residual_df, **prior)
    adjusted = stats.adjust_p_values(tests.p_value)
    columns = {
        "logFC": tests.estimate,
        "AveExpr": means,
        "t": tests.t,
        "P.Value": tests.p_value,
        "adj.P.Val": adjusted,
        "adj.P.Val.within": adjusted,
        "B": tests.lods,
        "SE": tests.standard_error,
        "df": tests.df_total,
        "status": fit.status,
    }
    annotation = features[kept].rename(
        columns={name: f"{name}.annotation" for name in ["cell_type", *columns]}
    )
    table = annotation.assign(**{name: np.ravel(values) for name, values in columns.items()})
    table.insert(0, "cell_type", each.cell_type)
    return table.take(np.argsort(-tests.t[:, 0], kind="stable"))


def _to_larger_variance(fit: stats.LinearModelFit, prior: dict[str, Any]) -> Floats:
    """The factor on a moderated standard error that gives the larger of the own and the prior variance.

    Where counts are low, neither can be trusted alone. A few cells can make a gene vary far more than the
    prior allows, and if they are missing from every small sum, it seems hardly to vary.
    """
    found = stats.squeeze_variances(fit.residual_variance, fit.residual_df, **prior)
    return np.sqrt(np.maximum(found.variance, found.prior_variance) / found.posterior_variance)


def _filter_and_normalize(
    each: Comparison, design: stats.Design | None, options: MarkerOptions
) -> tuple[Flags, Floats]:
    """The features to test, and the effective library sizes, which are centred if there is a `design`.

    A feature is kept if, in half the pairs, its higher rate would give the smaller library `min_count`. That
    alone would favour low counts that are high by chance, so by default a gene is also kept by its pooled
    rate. TMM comes second, because it skips zeros, and so would overrate a small library.
    """
    totals = each.counts.sum(axis=1, dtype=np.float64)
    least = _MIN_COUNT if options["min_count"] is None else options["min_count"]
    libraries: dict[str, Any] = {"library_sizes": totals, "n_threads": options["n_threads"]}
    if options["like_r"]:
        sizes = totals * stats.normalization_factors(each.counts, **libraries)
        rule: dict[str, Any] = {"min_count": least, "min_prop": _DREAMLET_MIN_PROP, "group": each.is_rest}
        kept = stats.filter_by_expression(each.counts, **libraries | {"library_sizes": sizes}, **rule)
    else:
        smaller = totals[each.pairs].min(axis=0)
        first, second = (each.counts[rows] * (smaller / totals[rows])[:, None] for rows in each.pairs)
        kept = 2 * (np.maximum(first, second) >= max(least, 1e-9)).sum(axis=0) >= len(first)
        if options["min_count"] is None:
            kept |= each.counts.sum(axis=0) / totals.sum() >= _MIN_POOLED_COUNT / np.median(smaller)
    if kept.sum() < 2:
        raise InputError("fewer than 2 features have enough counts")
    if design:
        sizes = totals * stats.centered_factors(each.counts[:, kept], design, **libraries).factors
    elif not options["like_r"]:
        sizes = totals * stats.normalization_factors(each.counts[:, kept], **libraries)
    return kept, sizes


def _design(each: Comparison) -> stats.Design:
    """The sides of the profiles, with each pair as a cluster."""
    pair = np.arange(len(each.counts))
    pair[each.pairs[1]] = each.pairs[0]
    return stats.Design.from_formula("~ rest + (1|pair)", pd.DataFrame({"rest": each.is_rest, "pair": pair}))
