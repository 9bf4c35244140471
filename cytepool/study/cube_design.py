"""The one design that all cell types share, so that a coefficient means the same in each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cytepool.arrays import Floats, Integers
from cytepool.errors import DesignError, InputError, UndefinedValueError, listing, quoted
from cytepool.formula import Design, Formula, RandomTerm, first_redundant_column, require_estimable
from cytepool.formula.estimability import group_alike, spans
from cytepool.runtime.threads import serial_blas
from cytepool.study.coverage import CONSTANT, Coverage, fixed_coverage, redundant_covariates


@dataclass(frozen=True, eq=False)
class CubeDesign:
    """A formula's design for the samples of every cell type.

    Levels, references, and the centres, scales and knots of functions such as `scale` come from all its
    rows: one for each sample or, if some variable differs between cell types, one for each profile.

    Attributes:
        formula: The model that was asked for.
        design: Its design, without the terms that are constant in the whole cube.
        row_of: The row of the design for each cell type and sample.
        dropped: The terms that the design lacks, with why.
        unused: The columns that no cell type fits, with why.
        failures: The error of each cell type in which a variable has no value.
    """

    formula: Formula
    design: Design
    row_of: pd.Series
    dropped: dict[str, str]
    unused: dict[int, str]
    failures: dict[str, InputError]

    def rows(self, cell_type: str | None, samples: pd.DataFrame) -> Integers:
        """The rows of the design that belong to these samples of a cell type."""
        if cell_type in self.failures:
            raise self.failures[cell_type]
        own = pd.MultiIndex.from_product([[cell_type], samples.index])
        return self.row_of.to_numpy()[self.row_of.index.get_indexer(own)]


@serial_blas()
def cube_design(formula: Formula, all_samples: pd.DataFrame) -> CubeDesign:
    """The design of a whole cube. Fixed effects confounded in it are an error, as in a bulk study."""
    table, failures = all_samples[list(formula.variables)].dropna(), {}
    constant = {name for name in table if table[name].nunique() == 1}
    simplified = without_columns(formula, constant)
    try:
        design, row_of = _design(simplified, table)
    except UndefinedValueError:
        failures = dict(_failures(simplified, table))
        if (table := table.drop(list(failures), level=0)).empty:
            raise next(iter(failures.values())) from None
        design, row_of = _design(simplified, table)
    if simplified.fixed != formula.fixed and not spans(design.matrix, np.ones(design.n_samples)):
        raise DesignError(
            f"{listing(sorted(constant))} is {CONSTANT}, and without it the model has no intercept. Remove "
            "it from the formula, together with the 0 or -1"
        )
    unused = {column: cause for column, _, cause in redundant_covariates(design)}
    used = np.delete(np.arange(len(design.coefficient_names)), list(unused))
    require_estimable(replace(with_columns(design, design.matrix, used), random_terms=()))
    lost = [name for name in formula.fixed_only().term_names if name not in design.term_names]
    lost += [f"a slope in {term}" for term in formula.random if term not in simplified.random]
    return CubeDesign(formula, design, row_of, dict.fromkeys(lost, CONSTANT), unused, failures)


@serial_blas()
def cell_type_design(
    cube: CubeDesign, cell_type: str, samples: pd.DataFrame
) -> tuple[Design, Coverage, dict[str, str]]:
    """One cell type's rows of the cube's design, without what they cannot estimate.

    Returns:
        The design to fit, which contrasts of the cube's coefficients it can test, and why each term that
        it lacks was dropped.
    """
    rows = cube.rows(cell_type, samples)
    random_terms, dropped_random = usable_terms(cube.design.random_terms, rows)
    matrix, names = cube.design.matrix, tuple(map(str, samples.index))
    whole = replace(cube.design, matrix=matrix[rows], random_terms=random_terms, sample_names=names)
    matrix, coverage = fixed_coverage(whole, np.abs(matrix).max(axis=0), samples, cube.unused)
    design = with_columns(whole, matrix, coverage.kept)

    column = cube.row_of.index.names[0]
    if column in cube.formula.variables and not (design.term_names or design.random_terms):
        raise DesignError(
            f"A cube is analysed one cell type at a time, so {quoted(column)} is constant, which leaves no "
            f"term of '{cube.formula}'. To compare cell types in one model, analyse cube.stack(), or the "
            "file from pseudobulk --stack"
        )
    causes = zip(np.delete(whole.column_terms, coverage.kept), coverage.causes, strict=True)
    lost = {whole.term_names[term]: why for term, why in causes if term >= 0}
    dropped_fixed = {name: why for name, why in lost.items() if name not in design.term_names}
    design = replace(design, formula=_fitted_formula(design, samples))
    return design, coverage, cube.dropped | dropped_fixed | dropped_random


def _fitted_formula(design: Design, samples: pd.DataFrame) -> Formula:
    """The formula without the terms and slopes that the design lacks, as far as a formula can say so."""
    formula = design.formula
    assert formula is not None
    fitted = {*design.term_names, *(term.name for term in design.random_terms)}
    for name in formula.term_names:
        if name not in fitted and fitted.issubset((simpler := formula.without(name)).term_names):
            formula = simpler
    constant = {name for name in formula.variables if samples[name].nunique() == 1}
    return without_columns(formula, constant.difference(formula.fixed_only().variables))


def without_columns(formula: Formula, columns: set[str]) -> Formula:
    """The formula without the fixed terms and slopes of some columns. A nested grouping factor stays."""
    grouping = columns.intersection(formula.grouping_variables)
    fixed = formula.fixed_only()
    terms = set(fixed.term_names).difference(fixed.without(grouping).term_names)
    return formula.without(terms | (columns - grouping))


def _design(formula: Formula, table: pd.DataFrame) -> tuple[Design, pd.Series]:
    """The design of the profiles in `table`, and the row of each."""
    names = table.index.get_level_values(1)
    profiles = table.set_axis(names)
    samples = profiles.loc[~names.duplicated()]
    if not samples.loc[names].equals(profiles):
        return Design.from_formula(formula, profiles), pd.Series(np.arange(len(table)), table.index)
    return Design.from_formula(formula, samples), pd.Series(samples.index.get_indexer(names), table.index)


def _failures(formula: Formula, table: pd.DataFrame) -> Iterator[tuple[str, InputError]]:
    """The cell types in which a variable has no value, as the logarithm of zero has none."""
    for cell_type, rows in table.groupby(level=0):
        try:
            Design.from_formula(formula, rows.droplevel(0))
        except UndefinedValueError as error:
            yield str(cell_type), error
        except InputError:  # These rows alone may lack a level, which the whole design has.
            continue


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


def usable_terms(
    terms: tuple[RandomTerm, ...], rows: Integers
) -> tuple[tuple[RandomTerm, ...], dict[str, str]]:
    """The terms at some rows, and the terms and slopes that are of no use there, with why."""
    kept: list[RandomTerm] = []
    dropped = {}
    for whole in terms:
        term = _at_rows(whole, rows)
        if len(term.levels) == 1:
            dropped[term.name] = f"{term.group} is {CONSTANT}"
        elif len(term.levels) == len(rows):
            dropped[term.name] = f"no level of {term.group} repeats"
        elif not term.column_names:
            dropped[term.name] = "its slope is zero in every sample"
        else:
            kept.append(term)
            lost = (f"{name} in {term.name}" for name in whole.column_names if name not in term.column_names)
            dropped |= dict.fromkeys(lost, "the slope is constant, or repeats the term's other effects")
    for term in reversed(kept.copy()):
        if twins := [other for other in kept if other is not term and _contains(other, term)]:
            kept.remove(term)
            dropped[term.name] = f"it repeats {twins[0].name}"
    return tuple(kept), dropped


def _at_rows(term: RandomTerm, rows: Integers) -> RandomTerm:
    """The term with the levels that occur at `rows`, and the effects that differ from each other there."""
    used, codes = np.unique(term.codes[rows], return_inverse=True)
    matrix = term.matrix[rows]
    columns = list(range(matrix.shape[1]))
    while columns and (found := first_redundant_column(matrix[:, columns])):
        del columns[found[0]]
    return replace(
        term,
        levels=tuple(term.levels[code] for code in used),
        codes=codes.astype(np.int64),
        matrix=np.take(matrix, np.array(columns, dtype=np.int64), axis=1),
        column_names=tuple(term.column_names[column] for column in columns),
    )


def _contains(outer: RandomTerm, inner: RandomTerm) -> bool:
    """Whether two terms group the samples alike, and `outer` has every effect that `inner` has."""
    return group_alike(outer, inner) and spans(outer.matrix, inner.matrix)
