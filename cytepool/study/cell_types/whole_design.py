"""The one design that all cell types share, so that a coefficient means the same in each."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from cytepool.arrays import Floats, Integers
from cytepool.errors import DesignError, InputError, UndefinedValueError, listing
from cytepool.formula import Design, Formula, first_redundant_column

CONSTANT = "the same in every sample"


def whole_design(
    formula: Formula, all_samples: pd.DataFrame, own: pd.MultiIndex
) -> tuple[Design, Integers, dict[str, str]]:
    """The design of every cell type's samples, the rows of `own` in it, and the terms it lacks, with why.

    Levels, references, and the centres, scales and knots of functions such as `scale` come from all its
    rows: one for each sample or, if some variable differs between cell types, one for each profile.
    """
    table = all_samples[list(formula.variables)].dropna()
    constant = {name for name in table if table[name].nunique() == 1}
    simplified = without_columns(formula, constant)
    try:
        design, rows = _design(simplified, table, own)
    except UndefinedValueError:
        failures = dict(_failures(simplified, table))
        if own[0][0] in failures:
            raise failures[own[0][0]] from None
        design, rows = _design(simplified, table.drop(list(failures), level=0), own)
    if simplified.fixed != formula.fixed and not spans(design.matrix, np.ones(design.n_samples)):
        raise DesignError(
            f"Without {listing(sorted(constant))}, which is {CONSTANT}, the model has no intercept. "
            "Remove that from the formula, and the 0 too"
        )
    lost = [str(part) for part in formula.random if part not in simplified.random]
    dropped = {name: CONSTANT for name in formula.fixed_only().term_names if name not in design.term_names}
    return design, rows, dropped | dict.fromkeys((f"a slope in {name}" for name in lost), CONSTANT)


def without_columns(formula: Formula, columns: set[str]) -> Formula:
    """The formula without the fixed terms and slopes of some columns. A nested grouping factor stays."""
    grouping = columns.intersection(formula.grouping_variables)
    fixed = formula.fixed_only()
    terms = set(fixed.term_names).difference(fixed.without(grouping).term_names)
    return formula.without(terms | (columns - grouping))


def _design(formula: Formula, table: pd.DataFrame, own: pd.MultiIndex) -> tuple[Design, Integers]:
    names = table.index.get_level_values(1)
    profiles = table.set_axis(names)
    samples = profiles.loc[~names.duplicated()]
    if not samples.loc[names].equals(profiles):
        return Design.from_formula(formula, profiles), table.index.get_indexer(own)
    return Design.from_formula(formula, samples), samples.index.get_indexer(own.get_level_values(1))


def _failures(formula: Formula, table: pd.DataFrame) -> Iterator[tuple[str, InputError]]:
    """The cell types in which a variable has no value, as the logarithm of zero has none."""
    for cell_type, rows in table.groupby(level=0):
        try:
            Design.from_formula(formula, rows.droplevel(0))
        except UndefinedValueError as error:
            yield str(cell_type), error
        except InputError:  # These rows alone may lack a level, which the whole design has.
            continue


def spans(matrix: Floats, column: Floats) -> bool:
    """Whether the independent columns of `matrix` can add up to `column`."""
    return first_redundant_column(np.column_stack([matrix, column])) is not None


def with_columns(design: Design, matrix: Floats, columns: Integers) -> Design:
    """`design` with only `columns` of `matrix` as its fixed effects, and the terms and variables they use."""
    assert design.formula is not None
    terms = np.setdiff1d(design.column_terms[columns], [-1])
    used = {str(variable) for index in terms for variable in design.formula.fixed.terms[index]}
    return replace(
        design,
        matrix=np.take(matrix, columns, axis=1),
        coefficient_names=tuple(design.coefficient_names[column] for column in columns),
        term_names=tuple(design.term_names[index] for index in terms),
        column_terms=np.searchsorted(terms, design.column_terms[columns], side="right") - 1,
        variables=tuple(variable for variable in design.variables if variable.name in used),
    )
