"""The rows of a table as a model of one response needs them: checked, complete and with their design."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Flags, Floats, Frozen, Integers
from cytepool.errors import DesignError, InputError, listing, quoted
from cytepool.files.expression import FEWEST_ROWS, is_half, names_a_summary
from cytepool.files.sample_tables import tidied
from cytepool.formula import (
    INTERCEPT,
    Design,
    Formula,
    RandomTerm,
    ResponseFormula,
    independent_columns,
    require_columns,
)
from cytepool.formula.designs import evaluated_design
from cytepool.formula.estimability import first_redundant_column, spans
from cytepool.formula.evaluation import Evaluator, columns_of, with_text_names
from cytepool.formula.factor_codings import codings_of
from cytepool.formula.responses import numeric_values, offset_values
from cytepool.formula.syntax import Node
from cytepool.formula.values import Codings
from cytepool.stats.numerics.validation import real_array
from cytepool.study.coverage import Coverage
from cytepool.study.cube_design import with_columns
from cytepool.study.dataset import Dropped
from cytepool.study.samples import checked_table, with_references

GIVEN_COLUMNS = {"weights": "(weights)", "offset": "(offset)"}
"""The columns that stand for the options that were given as values, named as in R's model frames."""


@dataclass(frozen=True, eq=False, repr=False)
class Observations(Frozen):
    """One response with its model.

    Attributes:
        formula: The model. Its offsets include any that was given as an option.
        table: The complete rows, with the columns that the model uses.
        response: Its value in each of those rows.
        offset: The sum of the offsets.
        weights: The precision weights, if there are any.
        design: The design that is fitted, with its random terms in lme4's order.
        coverage: How its columns stand for those of the whole design, which has more if a cell is empty.
        dropped: The rows and the coefficients that were left out.
    """

    formula: ResponseFormula
    table: pd.DataFrame
    response: Floats
    offset: Floats
    weights: Floats | None
    design: Design
    coverage: Coverage
    dropped: tuple[Dropped, ...]


def observations_of(formula: ResponseFormula, data: Any, options: Mapping[str, Any]) -> Observations:
    """The rows of `data` that have every value, as `lmer` fits them."""
    if not isinstance(data, pd.DataFrame):
        raise TypeError(
            f"data must be a pandas DataFrame with a row for each measurement, got {type(data).__name__}"
        )
    if not formula.predictors.has_random_terms:
        raise DesignError(
            f"The formula {quoted(formula)} has no random term. Add one for what was measured repeatedly, as "
            "in + (1|donor)"
        )
    table, named = _with_given_columns(with_text_names(data), options)
    if "offset" in named:
        formula = replace(formula, offsets=(*formula.offsets, Node("name", named["offset"])))
    columns = list(dict.fromkeys([*formula.variables, *named.values()]))
    require_columns(columns, table)
    others = [name for name in columns if name not in formula.predictors.variables]
    trusted = [
        name for name in formula.predictors.variables if options["like_r"] and table[name].dtype == "category"
    ]
    table = checked_table(tidied(table, others), [formula.predictors], {}, trusted)
    complete, dropped = np.ones(len(table), dtype=bool), []
    for name in columns:
        if (missing := complete & pd.isna(table[name].values)).any():
            dropped.append(Dropped("sample", table.index[missing], f"no value of {name}"))
            complete &= ~missing
    if not complete.any():
        raise InputError(f"No row of the table has a value in each of {listing(columns, 20)}")
    if not options["like_r"]:
        _refuse_summary_row(table, columns, complete)
    table = with_references(table, options["reference"], complete)
    own = columns_of(table, columns)
    rows = own.loc[complete] if dropped else own
    evaluator = Evaluator(rows, before_dropping=own if dropped else None, doubted={*columns} - {*trusted})
    response = numeric_values(formula.response, evaluator, "response")
    weights = _weights(named["weights"], evaluator) if "weights" in named else None
    codings = _codings(formula.predictors, evaluator, options)
    whole = evaluated_design(formula.predictors, evaluator, rows, codings=codings)
    if len(whole.random_terms) > 1:
        repeats = _repeated_intercepts(whole)
        dropped += [Dropped("term", [name], f"{other} contains it") for name, other in repeats.items()]
        terms = tuple(term for term in whole.random_terms if term.name not in repeats)
        whole = replace(whole, random_terms=tuple(terms[position] for position in lme4_order(terms)))
    design, coverage = _estimable(whole, options["like_r"])
    names = np.delete(whole.coefficient_names, coverage.kept).tolist() if coverage.causes else []
    dropped += [Dropped("term", [name], why) for name, why in zip(names, coverage.causes, strict=True)]
    offset = offset_values(formula.offsets, evaluator)
    return Observations(formula, rows, response, offset, weights, design, coverage, tuple(dropped))


def _refuse_summary_row(table: pd.DataFrame, columns: list[str], complete: Flags) -> None:
    """Refuse a spreadsheet's row of totals or means, above or below the rows that are fitted.

    It is known by a label that no other row has, or by being the others' sum in two columns or more.
    Leaving it out would not be enough, since rows of subtotals or standard deviations often come with it.
    """
    kept = np.flatnonzero(complete)
    if len(kept) < FEWEST_ROWS:
        return
    ends, used = [0, -3, -2, -1], [table[name] for name in columns]
    numbers = [column.to_numpy(float, na_value=np.nan) for column in used if column.dtype.kind in "iuf"]
    found = np.zeros(len(ends), dtype=bool)
    if len(numbers) > 1:
        values = np.column_stack(numbers)[kept]
        with np.errstate(all="ignore"):
            found = is_half(values[ends], values) & (np.count_nonzero(values[ends], axis=1) > 1)
        for end in np.flatnonzero(found):  # Small scores can add up by chance, but then none stands out.
            found[end] = ((np.abs(values) >= np.abs(values[ends[end]])).sum(axis=0) == 1).any()
    for labels in (table.index, table.iloc[:, 0], *used):
        if labels.dtype.kind == "O":
            words = labels.array[kept[ends]]
            found |= [names_a_summary(word) and labels.isin([word]).sum() == 1 for word in words]
    if found.any():
        row = table.index[kept[ends][found][0]]
        raise InputError(
            f"The row {quoted(row)} holds totals or averages, not a measurement. Remove it, and any other "
            "rows that summarise the data. If it is a measurement after all, move it to the middle of the "
            "table"
        )


def _codings(formula: Formula, evaluator: Evaluator, options: Mapping[str, Any]) -> tuple[Codings, Codings]:
    """Those of the fixed effects, and those of the random terms."""
    if options["contrasts"] is None and options["random_contrasts"] is None:
        return {}, {}
    slopes = [node for part in formula.random for node in part.effects.variables]
    values = evaluator.covariates([*formula.fixed.variables, *slopes], {})
    fixed = random = codings_of(
        {} if options["contrasts"] is None else options["contrasts"], values, "contrasts"
    )
    if options["random_contrasts"] is not None:
        random = codings_of(options["random_contrasts"], evaluator.covariates(slopes, {}), "random_contrasts")
    for node, (matrix, *_) in (*fixed.items(), *random.items()):
        count = len(matrix)
        if matrix.shape[1] != count - 1 or first_redundant_column(np.column_stack([np.ones(count), matrix])):
            raise InputError(
                f"The contrasts of {quoted(node)} must have one column fewer than its {count} levels, and no "
                "column may follow from the others and a constant. For a trend alone, use a numeric column"
            )
    return (
        {node: coding for node, coding in fixed.items() if node in formula.fixed.variables},
        {node: coding for node, coding in random.items() if node in slopes},
    )


def _repeated_intercepts(design: Design) -> dict[str, str]:
    """The intercept of each `(f || g)` for a factor f, with the term for f's levels, which contains it.

    lme4 fits both. Its likelihood is the same, and how it divides the variance between them is arbitrary.
    """
    assert design.formula is not None
    terms = zip(design.formula.random, design.random_terms, strict=True)
    split = [term for part, term in terms if not part.written]
    return {
        term.name: other.name
        for term, other in permutations(split, 2)
        if term.group == other.group
        and term.column_names == (INTERCEPT,)
        and spans(other.matrix, term.matrix)
    }


def lme4_order(terms: tuple[RandomTerm, ...]) -> list[int]:
    """The terms by falling number of levels. If they were not so already, lme4 also reverses any ties."""
    sizes = [len(term.levels) for term in terms]
    if sizes == sorted(sizes, reverse=True):
        return list(range(len(terms)))
    return sorted(range(len(terms)), key=sizes.__getitem__)[::-1]


def _with_given_columns(
    table: pd.DataFrame, options: Mapping[str, Any]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The table with any weights and offset that are not columns yet, and the names of both."""
    named = {}
    for option, column in GIVEN_COLUMNS.items():
        given = options[option]
        if given is None:
            continue
        named[option] = given if isinstance(given, str) else column
        if isinstance(given, pd.Series) and not given.index.equals(table.index):
            if not (given.index.is_unique and table.index.is_unique and table.index.isin(given.index).all()):
                raise InputError(
                    f"A Series of {option} is matched to the table by its index. Its labels "
                    f"{listing(given.index, 3)} do not name each of the rows {listing(table.index, 3)} once. "
                    "Give a column's name instead"
                )
            given = given.reindex(table.index)
        if not isinstance(given, str):
            values = real_array(given, option)
            if values.shape != (len(table),):
                raise InputError(
                    f"{option} must have a value for each of the {len(table)} rows, got shape {values.shape}"
                )
            table = table.assign(**{column: values})
    return table, named


def _weights(name: str, evaluator: Evaluator) -> Floats:
    weights = numeric_values(Node("name", name), evaluator, "column of weights")
    if (weights <= 0).any():
        raise InputError(
            f"weights must be positive, got {weights.min():g} in row "
            f"{quoted(evaluator.samples.index[weights.argmin()])}. To leave a row out, make its weight "
            "missing"
        )
    return weights


def _estimable(whole: Design, like_r: bool) -> tuple[Design, Coverage]:
    """The design without the columns that an empty cell leaves undetermined.

    lme4 also drops a main effect that is confounded with earlier ones, which then silently stand for it.
    That is refused later, unless `like_r`.
    """
    assert whole.formula is not None
    terms, width = whole.formula.fixed.terms, whole.matrix.shape[1]
    if width == 0 or not (like_r or any(len(term) > 1 for term in terms)):
        return whole, Coverage.complete(whole)
    if first_redundant_column(whole.matrix) is None:
        return whole, Coverage.complete(whole)
    independent = independent_columns(whole.matrix)
    may_go = np.array([like_r or (term >= 0 and len(terms[term]) > 1) for term in whole.column_terms])
    kept: Integers = np.union1d(independent, np.flatnonzero(~may_go))
    scales = np.abs(whole.matrix).max(axis=0)
    scales[scales == 0] = 1

    causes = tuple(
        "confounded with earlier coefficients" if whole.matrix[:, j].any() else "no row has that combination"
        for j in np.delete(np.arange(width), kept)
    )
    return with_columns(whole, whole.matrix, kept), Coverage.of(whole, whole.matrix, kept, causes, scales)
