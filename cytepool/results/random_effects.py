"""lme4's tables of variance components and of random effects, for one response or for many features."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.formula import RandomTerm
from cytepool.stats.inference.fitted_effects import Fit
from cytepool.stats.inference.intervals import correlations
from cytepool.study.observations import lme4_order

RESIDUAL = "Residual"


def _long(
    labels: dict[str, list[str | None]], values: dict[str, Floats], features: pd.Index | None
) -> pd.DataFrame:
    """Rows of `labels` for each feature in turn, beside `values` (n_features, n_rows)."""
    count, size = next(iter(values.values())).shape
    columns = {name: np.tile(np.array(each, dtype=object), count) for name, each in labels.items()}
    index = None if features is None else features.repeat(size)
    return pd.DataFrame(columns | {name: each.ravel() for name, each in values.items()}, index)


def named_terms(terms: tuple[RandomTerm, ...]) -> Iterator[tuple[int, str]]:
    """The position of each term in lme4's order, and its factor's name: "g", and then "g.1" if it repeats."""
    seen: Counter[str] = Counter()
    for position in lme4_order(terms):
        group = terms[position].group
        yield position, f"{group}.{seen[group]}" if seen[group] else group
        seen[group] += 1


def variance_table(fit: Fit, features: pd.Index | None = None) -> pd.DataFrame:
    """`as.data.frame(VarCorr(m))` of each feature. A linear model has only the residual's row."""
    rows: list[tuple[str, str | None, str | None, Floats, Floats]] = []
    if isinstance(fit, stats.MixedModelEstimates):
        for position, group in named_terms(fit.design.random_terms):
            names, covariance = (
                fit.design.random_terms[position].column_names,
                fit.random_covariances[position],
            )
            scaled = correlations(covariance)
            for i, j in [*((i, i) for i in range(len(names))), *combinations(range(len(names)), 2)]:
                rows.append(
                    (group, names[i], None if i == j else names[j], covariance[:, i, j], scaled[:, i, j])
                )
    rows.append((RESIDUAL, None, None, fit.residual_variance, np.sqrt(fit.residual_variance)))
    groups, first, second, vcov, sdcor = map(list, zip(*rows, strict=True))
    values = {"vcov": np.column_stack(vcov), "sdcor": np.column_stack(sdcor)}
    return _long({"grp": groups, "var1": first, "var2": second}, values, features)


def effects_table(fit: Fit, features: pd.Index | None = None) -> pd.DataFrame:
    """`as.data.frame(ranef(m))` of each feature. A linear model has no rows."""
    labels: dict[str, list[str | None]] = {"grpvar": [], "term": [], "grp": []}
    values, variances = [np.empty((len(fit.has_fit), 0))], [np.empty((len(fit.has_fit), 0))]
    if isinstance(fit, stats.MixedModelEstimates):
        terms, effects = fit.design.random_terms, stats.random_effects(fit)
        order = lme4_order(terms)
        groups = [terms[position].group for position in order]
        for position in sorted(order, key=lambda position: groups.index(terms[position].group)):
            term = terms[position]
            for column, name in enumerate(term.column_names):
                labels["grpvar"] += [term.group] * len(term.levels)
                labels["term"] += [name] * len(term.levels)
                labels["grp"] += term.levels
                values.append(effects[position][:, :, column])
                variances.append(fit.conditional_variances[position][:, :, column])
    return _long(labels, {"condval": np.hstack(values), "condsd": np.sqrt(np.hstack(variances))}, features)


def coefficients_by_group(fit: stats.MixedModelEstimates) -> dict[str, pd.DataFrame]:
    """`coef(m)` of one response. As in lme4, a random effect that has no fixed effect comes first."""
    effects, fixed = effects_table(fit), pd.Series(fit.coefficients[0], fit.design.coefficient_names)
    names = [*(name for name in effects["term"].unique() if name not in fixed), *fixed.index]
    tables = {}
    for group, own in effects.groupby("grpvar", sort=False):
        wide = own.pivot_table("condval", "grp", "term", "sum", sort=False).rename_axis(
            index=None, columns=None
        )
        tables[str(group)] = wide.reindex(columns=names, fill_value=0.0) + fixed.reindex(
            names, fill_value=0.0
        )
    return tables
