"""Tables of marginal means, for one feature of many or for one response."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.results.moderated_fit import ModeratedFit
from cytepool.results.tables import Tests
from cytepool.study.coverage import Coverage
from cytepool.study.designs import block_codes


def listed(names: str | Sequence[str] | None) -> list[str]:
    """One name, several or none, as a list."""
    if not (names is None or isinstance(names, str) or pd.api.types.is_list_like(names)):
        raise TypeError(f"A name or a list of names is needed, got {names!r}")
    return [names] if isinstance(names, str) else list(() if names is None else names)


def estimates(rows: Floats, coverage: Coverage, test: Callable[[Floats], Tests]) -> Floats:
    """(3, n_rows) one response's estimates, standard errors and df. NaN where the samples determine none."""
    rows, why_not = coverage.restrict(rows)
    estimable = np.array([reason is None for reason in why_not])
    found = np.full((3, len(rows)), np.nan)
    found[0, estimable & ~rows.any(axis=1)] = 0  # A line through the origin, at the origin.
    if (wanted := estimable & rows.any(axis=1)).any():
        tests = test(rows[wanted])
        found[:, wanted] = tests.estimate[0], tests.standard_error[0], tests.df[0]
    return found


def labelled(points: pd.DataFrame, statistics: Mapping[str, Any]) -> pd.DataFrame:
    """The points of a grid beside their statistics. A column with a statistic's name gets ".value"."""
    taken = {name: f"{name}.value" for name in points if name in statistics}
    return points.rename(columns=taken).reset_index(drop=True).assign(**statistics)


def with_limits(points: pd.DataFrame, means: Floats, confidence: float) -> pd.DataFrame:
    """emmeans' table of the means that `estimates` gave."""
    mean, error, df = means
    lower, upper = stats.confidence_limits(mean, error, df, confidence)
    return labelled(points, {"emmean": mean, "SE": error, "df": df, "lower.CL": lower, "upper.CL": upper})


def means_table(
    part: ModeratedFit, feature: int, columns: Sequence[str], at: Mapping[str, Any] | None, confidence: float
) -> pd.DataFrame:
    """One feature's means at each combination of `columns`."""
    points, rows = part.reference_grid().means(columns, at)
    return with_limits(
        points, estimates(rows, part.coverage, partial(_tests_of_one, part, feature)), confidence
    )


def _tests_of_one(part: ModeratedFit, feature: int, rows: Floats) -> Tests:
    """Fitting one feature again is far less work than testing a whole curve in all of them."""
    data = part.data
    values = data.values[:, [feature]]
    weights = data.weights if data.weights is None or data.weights.ndim == 1 else data.weights[:, [feature]]
    if isinstance(part.first_tests, stats.FixedEffectTests):
        fit = stats.fit_mixed_model(values, part.design, weights, n_threads=1)
        method = part.first_tests.ddf[feature] if part.fit.has_fit[feature] else "satterthwaite"
        return stats.fixed_effect_tests(fit, rows, method)
    block = block_codes(data, part.formula, part.options)  # type: ignore[arg-type]
    linear = stats.fit_linear_model(values, part.design, weights, block=block, correlation=part.correlation)
    return stats.linear_tests(linear, rows)
