"""What a model of one response predicts: at new rows, as marginal means, and as their pairs."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.files.sample_tables import tidied
from cytepool.formula import Design, ReferenceGrid, level_label, require_columns
from cytepool.formula.evaluation import with_text_names
from cytepool.formula.hypotheses import pairs_of_levels
from cytepool.formula.responses import NewRows
from cytepool.formula.spelling import is_number
from cytepool.formula.syntax import names_in
from cytepool.results.marginal_means import estimates, labelled, with_limits
from cytepool.results.response_fit import ResponseFit
from cytepool.stats.numerics.multiple_testing import ADJUST_METHODS, STEP_UP_METHODS
from cytepool.stats.numerics.validation import choice
from cytepool.study.observations import GIVEN_COLUMNS

At = Mapping[str, Any] | None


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
    table = tidied(data[list(dict.fromkeys(columns))], columns)
    complete, predicted = table.notna().all(axis=1).to_numpy(), np.full(len(data), np.nan)
    if complete.any():
        new = NewRows(rows.table, table.loc[complete], fit.design.before_dropping)
        matrix, why_not = rows.coverage.restrict(new.matrix(formula.fixed))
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
    formula = f"{rows.formula.predictors.fixed_only()} + {total}"
    design = Design.from_formula(formula, rows.table, before_dropping=rows.design.before_dropping)
    return ReferenceGrid(design), design.coefficient_names.index(total)


def _estimates(model: ResponseFit, rows: Floats, offset: int | None, ddf: str | None) -> Floats:
    test = partial(model.tests_of, method=model.df_method(ddf, of_means=True))
    found = estimates(
        rows if offset is None else np.delete(rows, offset, 1), model.observations.coverage, test
    )
    found[0] += 0 if offset is None else rows[:, offset]
    return found


def response_means(
    model: ResponseFit, columns: Sequence[str], at: At, confidence: float, ddf: str | None
) -> pd.DataFrame:
    """emmeans' table of marginal means."""
    grid, offset = _grid(model)
    points, rows = grid.means(columns, at)
    return with_limits(points, _estimates(model, rows, offset, ddf), confidence)


def response_pairs(
    model: ResponseFit,
    columns: Sequence[str],
    by: Sequence[str],
    at: At,
    adjust: str,
    reverse: bool,
    confidence: float | None,
    ddf: str | None,
) -> pd.DataFrame:
    """emmeans' table of pairs. Each combination of `by` is a family: the pairs there that are estimable."""
    adjust, (grid, offset) = (
        choice(adjust, "adjust", ("tukey", *ADJUST_METHODS, *STEP_UP_METHODS)),
        _grid(model),
    )
    levels, places, within, rows = pairs_of_levels(grid, columns, by, at)
    names, size = [f"{columns[0]} slope"] * len(rows), 1
    if places is not None:
        labels, size = _labels(levels), len(levels) * (len(levels) - 1) // 2
        if reverse:  # emmeans then lists the pairs by their later level.
            order = np.lexsort((*np.transpose(places), np.arange(len(rows)) // size))
            places, rows = [places[row][::-1] for row in order], -rows[order]
        names, rows = [f"{labels[first]} - {labels[second]}" for first, second in places], -rows
    estimate, error, df = _estimates(model, rows, offset, ddf)
    t, statistics = estimate / error, {"contrast": names, "estimate": estimate, "SE": error, "df": df}
    n_pairs = np.maximum(np.isfinite(t).reshape(-1, size).sum(axis=1).repeat(size), 1)
    n_means = (1 + np.sqrt(1 + 8 * n_pairs)) / 2 if adjust == "tukey" else 2
    p = stats.tukey_p_values(t, n_means, df)
    if adjust != "tukey":
        p = np.ravel([stats.adjust_p_values(family, adjust) for family in p.reshape(-1, size)])
    if confidence is not None:
        if adjust in ("tukey", "none"):
            margin = error * stats.tukey_multipliers(confidence, n_means, df)
        else:  # The other adjustments have no intervals of their own, and get Bonferroni's.
            margin = -error * special.stdtrit(df, (1 - confidence) / (2 * n_pairs))
        statistics |= {"lower.CL": estimate - margin, "upper.CL": estimate + margin}
    statistics |= {"t.ratio": t, "p.value": p}
    table = labelled(within, statistics)
    return table[["contrast", *table.columns.drop("contrast")]]


def _labels(levels: pd.DataFrame) -> list[str]:
    """As emmeans spells levels: a number after its column's name, and one with a sign in brackets."""
    spelt = []
    for name, column in levels.items():
        labels = [level_label(value) for value in column]
        spelt.append([f"{name}{label}" for label in labels] if all(map(is_number, labels)) else labels)
    joined = map(" ".join, zip(*spelt, strict=True))
    return [f"({label})" if re.search(r"[-+*/]", label) else label for label in joined]
