"""One feature's adjusted means, and the design of the whole study that they and pairs of levels rest on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats, Integers
from cytepool.formula import Design, ReferenceGrid
from cytepool.results.moderated_fit import ModeratedFit
from cytepool.study.cube_design import cube_design
from cytepool.study.designs import block_codes


def study_design(part: ModeratedFit) -> tuple[Design, Integers]:
    """The design of the whole study or cube, and this part's rows in it."""
    data = part.data
    if data.all_samples is None:
        return Design.from_formula(part.formula, data.samples), np.arange(len(data.samples))
    cube = data.cube_designs.get(str(part.formula)) or cube_design(part.formula, data.all_samples)
    return cube.design, cube.rows(data.cell_type, data.samples)


def means_table(
    part: ModeratedFit, feature: int, columns: Sequence[str], at: Mapping[str, Any] | None, confidence: float
) -> pd.DataFrame:
    """The means at each combination of `columns`. One that the samples do not determine is NaN."""
    points, rows = ReferenceGrid(*study_design(part)).means(columns, at)
    rows, why_not = part.coverage.restrict(rows)
    estimable = np.array([reason is None for reason in why_not])
    mean, error, df = np.full((3, len(rows)), np.nan)
    mean[estimable & ~rows.any(axis=1)] = 0  # A line through the origin, at the origin.
    if (wanted := estimable & rows.any(axis=1)).any():
        tests = _tests_of_one(part, feature, rows[wanted])
        mean[wanted], error[wanted], df[wanted] = tests.estimate[0], tests.standard_error[0], tests.df[0]
    lower, upper = stats.confidence_limits(mean, error, df, confidence)
    found = pd.DataFrame({"emmean": mean, "SE": error, "df": df, "lower.CL": lower, "upper.CL": upper})
    taken = {name: f"{name}.value" for name in points if name in found}
    return pd.concat([points.rename(columns=taken), found], axis=1)


def _tests_of_one(
    part: ModeratedFit, feature: int, rows: Floats
) -> stats.LinearTests | stats.FixedEffectTests:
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
