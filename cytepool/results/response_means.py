"""What a model of one response predicts: at new rows, as marginal means, and as contrasts of them."""

import re
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from cytepool import stats
from cytepool.arrays import Floats, Integers
from cytepool.errors import ContrastWarning, InputError, listing, quoted
from cytepool.files.labels import tidy_labels
from cytepool.files.sample_tables import tidied
from cytepool.formula import ReferenceGrid, level_label, parse_formula, require_columns
from cytepool.formula.designs import evaluated_design
from cytepool.formula.evaluation import Evaluator, with_text_names
from cytepool.formula.hypotheses import pairs_of_levels
from cytepool.formula.responses import NewRows, Transformation
from cytepool.formula.spelling import is_number
from cytepool.formula.syntax import names_in
from cytepool.results.marginal_means import estimates, labelled
from cytepool.results.response_fit import ResponseFit
from cytepool.stats.inference import simultaneous
from cytepool.stats.inference.back_transformation import back_transformed
from cytepool.stats.numerics.multiple_testing import ADJUST_METHODS, STEP_UP_METHODS
from cytepool.stats.numerics.validation import choice, number_between
from cytepool.study.observations import GIVEN_COLUMNS

At = Mapping[str, Any] | None

_TESTS, _LIMITS = ("null", "t.ratio", "p.value"), ("lower.CL", "upper.CL")
_ROUNDING = 1e-9
_ROUNDED_WEIGHTS = 5e-6
"""As for emmeans, 1, -0.333333 and -0.666666 sum to zero."""


class Inference(NamedTuple):
    """The options of a table's scale, tests and intervals."""

    adjust: str
    confidence: float | None
    ddf: str | None
    type: str


def predictions(model: ResponseFit, data: Any, random_effects: bool, allow_new_levels: bool) -> pd.Series:
    """The model's value at each row. NaN where a value is missing, or the row is in an empty cell."""
    if not isinstance(data, pd.DataFrame):
        raise TypeError(f"new_data must be a pandas DataFrame, got {type(data).__name__}")
    rows, fit, data = model.observations, model.fit, with_text_names(data)
    formula, offsets = rows.formula.predictors, rows.formula.offsets
    columns = [*(formula if random_effects else formula.fixed_only()).variables, *names_in(offsets)]
    if GIVEN_COLUMNS["offset"] in columns and GIVEN_COLUMNS["offset"] not in data:
        raise InputError(
            "New rows need their own offset, but this model's was given as values. Make it a column of both "
            "tables, and fit the model with + offset(column)"
        )
    require_columns(columns, data)
    were_tidy = [name for name in columns if tidy_labels(known := rows.table[name]) is known]
    table = tidied(data[list(dict.fromkeys(columns))], were_tidy)
    complete, predicted = table.notna().all(axis=1).to_numpy(), np.full(len(data), np.nan)
    if complete.any():
        new = NewRows(rows.table, table.loc[complete], fit.design.before_dropping)
        matrix, why_not = rows.coverage.restrict(new.matrix(formula.fixed, fit.design.codings))
        values = matrix @ fit.coefficients[0] + new.offset(offsets)
        for fitted, effects in zip(fit.design.random_terms, stats.random_effects(fit), strict=True):
            if random_effects:
                term = new.random_term(rows.coverage.whole, fitted, allow_new_levels)
                values += (term.matrix * effects[0, term.codes]).sum(axis=1) * (term.codes >= 0)
        predicted[complete] = np.where([reason is None for reason in why_not], values, np.nan)
    return pd.Series(predicted, data.index, name=str(rows.formula.response))


def _grid(model: ResponseFit) -> tuple[ReferenceGrid, int | None]:
    """The reference grid. Any offsets are one more term of it, and the position of their column is given."""
    rows = model.observations
    if not rows.formula.offsets:
        return model.grid, None
    total = f"I(0 + {' + '.join(f'({each})' for each in rows.formula.offsets)})"
    formula = parse_formula(f"{rows.formula.predictors.fixed_only()} + {total}")
    evaluator = Evaluator(rows.table, before_dropping=rows.design.before_dropping)
    design = evaluated_design(formula, evaluator, rows.table, codings=(rows.design.codings, {}))
    return ReferenceGrid(design), design.coefficient_names.index(total)


def _estimates(model: ResponseFit, rows: Floats, offset: int | None, ddf: str | None) -> Floats:
    test = partial(model.tests_of, method=model.df_method(ddf, of_means=True))
    found = estimates(
        rows if offset is None else np.delete(rows, offset, 1), model.observations.coverage, test
    )
    found[0] += 0 if offset is None else rows[:, offset]
    return found


def response_means(
    model: ResponseFit, columns: Sequence[str], by: Sequence[str], at: At, tests: bool, inference: Inference
) -> pd.DataFrame:
    """emmeans' table of marginal means. Each combination of `by` is a family."""
    grid, offset = _grid(model)
    points, rows = grid.means([*columns, *by], at)
    statistics = _tested(model, rows, offset, _family_size(points, by), inference)
    if transformation := _transformation(model, inference):
        statistics = _transformed_back(statistics, "response", transformation)
    else:
        statistics = {"emmean": statistics.pop("estimate")} | statistics
    return labelled(points, {name: each for name, each in statistics.items() if tests or name not in _TESTS})


def response_pairs(
    model: ResponseFit, columns: Sequence[str], by: Sequence[str], at: At, reverse: bool, inference: Inference
) -> pd.DataFrame:
    """emmeans' table of pairs. Each combination of `by` is a family: the pairs there that are estimable."""
    grid, offset = _grid(model)
    levels, places, within, rows = pairs_of_levels(grid, columns, by, at)
    names, size = [f"{columns[0]} slope"] * len(rows), 1
    logarithm = _logarithm_of_ratios(model, inference)
    if places is not None:
        labels, size = _labels(levels), len(levels) * (len(levels) - 1) // 2
        if reverse:  # emmeans then lists the pairs by their later level.
            order = np.lexsort((*np.transpose(places), np.arange(len(rows)) // size))
            places, rows = [places[row][::-1] for row in order], -rows[order]
        sign = "/" if logarithm else "-"
        names, rows = [f"{labels[first]} {sign} {labels[second]}" for first, second in places], -rows
    statistics = _tested(model, rows, offset, size, inference, of_pairs=True)
    return _contrast_table(names, within, statistics, logarithm)


def response_contrasts(
    model: ResponseFit, columns: Sequence[str], by: Sequence[str], at: At, weights: Any, inference: Inference
) -> pd.DataFrame:
    """emmeans' table of weighted sums of the means, within each combination of `by`."""
    grid, offset = _grid(model)
    points, means = grid.means([*columns, *by], at)
    size = _family_size(points, by)
    matrix = _weights(weights, _labels(points.iloc[:size, : len(columns)]))
    rows = matrix @ means.reshape(-1, size, means.shape[1])
    # A column that all the means share would otherwise keep the rounding of weights such as thirds.
    rows[np.abs(rows) < 1e-14 * (np.abs(matrix) @ np.abs(means).reshape(-1, size, means.shape[1]))] = 0
    within = points.iloc[::size, len(columns) :].take(np.arange(len(rows)).repeat(len(matrix)))
    statistics = _tested(model, rows.reshape(-1, means.shape[1]), offset, len(matrix), inference)
    sum_to_zero = bool((np.abs(matrix.sum(axis=1)) <= _ROUNDED_WEIGHTS * np.abs(matrix).max(axis=1)).all())
    logarithm = _logarithm_of_ratios(model, inference, sum_to_zero)
    return _contrast_table(list(weights) * len(rows), within, statistics, logarithm)


def _transformation(model: ResponseFit, inference: Inference) -> Transformation | None:
    """That of the response, if it is to be undone."""
    if choice(inference.type, "type", ("link", "response")) == "link":
        return None
    return model.observations.formula.transformation(model.options["like_r"])


def _logarithm_of_ratios(
    model: ResponseFit, inference: Inference, sum_to_zero: bool = True
) -> Transformation | None:
    """The transformation, if contrasts are to be ratios. As in emmeans, they otherwise stay as they are."""
    found = _transformation(model, inference)
    if found is None or (found.has_ratios and sum_to_zero):
        return found
    warnings.warn(
        f"These contrasts are still on the scale of {model.observations.formula.response}. They can be "
        "ratios only if the response is a logarithm with nothing added, and the weights of each sum to zero",
        ContrastWarning,
        stacklevel=4,
    )
    return None


def _transformed_back(statistics: dict[str, Floats], name: str, way: Transformation) -> dict[str, Floats]:
    """The estimates under this name, with their SEs and limits. The tests stay those of the model's scale."""
    estimate, slope = back_transformed(statistics["estimate"], *way)
    found = {name: estimate, "SE": statistics["SE"] * slope, "df": statistics["df"]}
    found |= {key: back_transformed(statistics[key], *way)[0] for key in _LIMITS if key in statistics}
    null = back_transformed(np.zeros(len(estimate)), *way)[0]
    return found | ({"null": null} if null.any() else {}) | {key: statistics[key] for key in _TESTS[1:]}


def _family_size(points: pd.DataFrame, by: Sequence[str]) -> int:
    return len(points) // (len(points[list(by)].drop_duplicates()) if by else 1)


def _weights(weights: Any, labels: list[str]) -> Floats:
    """A row for each contrast, and a column for each of the means, which have these labels."""
    if not (isinstance(weights, Mapping) and weights):
        raise TypeError('weights must map names to weights, as in {"late": [-0.5, -0.5, 1]}')
    rows = []
    for name, given in weights.items():
        if isinstance(given, Mapping | pd.Series):
            named = {level_label(key): value for key, value in given.items()}
            if unknown := [key for key in named if key not in labels]:
                raise InputError(
                    f"{quoted(name)} has a weight for {quoted(unknown[0])}, but the means are those of "
                    f"{listing(labels, 20)}"
                )
            given = [named.get(label, 0) for label in labels]
        row = np.asarray(given)
        if row.shape != (len(labels),) or row.dtype.kind not in "iuf" or not np.isfinite(row).all():
            raise InputError(
                f"{quoted(name)} needs a number for each of the {len(labels)} means, in this order: "
                f"{listing(labels, 20)}"
            )
        rows.append(row)
    return np.array(rows, dtype=float)


def _tested(
    model: ResponseFit,
    rows: Floats,
    offset: int | None,
    size: int,
    inference: Inference,
    of_pairs: bool = False,
) -> dict[str, Floats]:
    """Estimates with any intervals and then their tests, adjusted within each family of `size` rows."""
    methods = (*["tukey"] * of_pairs, "dunnettx", "scheffe", "sidak", *ADJUST_METHODS, *STEP_UP_METHODS)
    adjust, confidence = choice(inference.adjust, "adjust", methods), inference.confidence
    estimate, error, df = _estimates(model, rows, offset, inference.ddf)
    t, statistics = estimate / error, {"estimate": estimate, "SE": error, "df": df}
    count = np.maximum(np.isfinite(t).reshape(-1, size).sum(axis=1).repeat(size), 1)
    n_means = simultaneous.n_means_of_pairs(count) if adjust == "tukey" else 2
    p = stats.tukey_p_values(t, n_means, df)
    if adjust == "sidak":
        p = simultaneous.sidak_p_values(p, count)
    elif adjust == "dunnettx":
        p = simultaneous.dunnett_p_values(t, count, df)
    elif adjust == "scheffe":
        p = simultaneous.scheffe_p_values(t, rank := _ranks(model, rows, offset, size), df)
    elif adjust not in ("tukey", "none"):
        p = np.ravel([stats.adjust_p_values(family, adjust) for family in p.reshape(-1, size)])
    if confidence is not None:
        level = number_between(confidence, "confidence", 0, 1)
        if adjust == "tukey":
            margin = error * stats.tukey_multipliers(level, n_means, df)
        elif adjust == "dunnettx":
            margin = error * simultaneous.dunnett_multipliers(level, count, df)
        elif adjust == "scheffe":
            margin = error * simultaneous.scheffe_multipliers(level, rank, df)
        else:  # The stepwise adjustments have no intervals of their own, and get Bonferroni's.
            misses = {"none": 1 - level, "sidak": 1 - level ** (1 / count)}.get(adjust, (1 - level) / count)
            margin = -error * special.stdtrit(df, misses / 2)
        statistics |= {"lower.CL": estimate - margin, "upper.CL": estimate + margin}
    return statistics | {"t.ratio": t, "p.value": p}


def _ranks(model: ResponseFit, rows: Floats, offset: int | None, size: int) -> Integers:
    """For each row, the rank of its family. As in emmeans, rows that are not estimable count too."""
    scales = np.abs(model.observations.coverage.whole.matrix).max(axis=0)
    scaled = (rows if offset is None else np.delete(rows, offset, 1)) / np.where(scales > 0, scales, 1)
    values = np.linalg.svd(scaled.reshape(-1, size, len(scales)), compute_uv=False)
    return np.maximum((values > _ROUNDING * values[:, :1]).sum(axis=1), 1).repeat(size)


def _contrast_table(
    names: list[str], within: pd.DataFrame, statistics: dict[str, Floats], logarithm: Transformation | None
) -> pd.DataFrame:
    if logarithm:
        statistics = _transformed_back(statistics, "ratio", logarithm)
    table = labelled(within, {"contrast": names} | statistics)
    return table[["contrast", *table.columns.drop("contrast")]]


def _labels(levels: pd.DataFrame) -> list[str]:
    """As emmeans spells levels: a number after its column's name, and one with a sign in brackets."""
    spelt = []
    for name, column in levels.items():
        labels = [level_label(value) for value in column]
        spelt.append([f"{name}{label}" for label in labels] if all(map(is_number, labels)) else labels)
    joined = map(" ".join, zip(*spelt, strict=True))
    return [f"({label})" if re.search(r"[-+*/]", label) else label for label in joined]
