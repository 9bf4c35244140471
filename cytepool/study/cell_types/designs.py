"""One cell type's design: its rows of the whole cube's design, without what they cannot estimate."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cytepool.errors import DesignError, quoted
from cytepool.formula import Design, Formula, require_estimable
from cytepool.runtime.threads import serial_blas
from cytepool.study.cell_types.coverage import Coverage
from cytepool.study.cell_types.fixed_effects import fixed_coverage, redundant_covariates
from cytepool.study.cell_types.random_effects import usable_terms
from cytepool.study.cell_types.whole_design import whole_design, with_columns, without_columns
from cytepool.study.dataset import Dataset
from cytepool.study.dropped import Dropped


@serial_blas()
def cell_type_design(formula: Formula, data: Dataset) -> tuple[Design, Coverage, tuple[Dropped, ...]]:
    """The design to fit, which contrasts of the cube's coefficients it can test, and the terms dropped.

    Fixed effects that are confounded in the whole cube are an error, as they are in a bulk study.
    """
    assert data.all_samples is not None
    own = pd.MultiIndex.from_product([[data.cell_type], data.samples.index])
    cube, rows, dropped = whole_design(formula, data.all_samples, own)
    unused = {column: cause for column, _, cause in redundant_covariates(cube)}
    used = np.delete(np.arange(len(cube.coefficient_names)), list(unused))
    require_estimable(replace(with_columns(cube, cube.matrix, used), random_terms=()))

    random_terms, dropped_random = usable_terms(cube.random_terms, rows)
    names = tuple(map(str, data.samples.index))
    whole = replace(cube, matrix=cube.matrix[rows], random_terms=random_terms, sample_names=names)
    matrix, coverage = fixed_coverage(whole, np.abs(cube.matrix).max(axis=0), data.samples, unused)
    design = with_columns(whole, matrix, coverage.kept)

    lost_terms = np.delete(whole.column_terms, coverage.kept)
    causes = {
        whole.term_names[term]: why
        for term, why in zip(lost_terms, coverage.causes, strict=True)
        if term >= 0
    }
    dropped |= {name: why for name, why in causes.items() if name not in design.term_names} | dropped_random
    column = data.all_samples.index.names[0]
    if column in formula.variables and not (design.term_names or design.random_terms):
        raise DesignError(
            f"A cube is analysed one cell type at a time, which leaves no term of '{formula}'. To make "
            f"{quoted(column)} a term, analyse cube.stack(), or the file from pseudobulk --stack"
        )
    records = tuple(Dropped("term", [name], why, data.cell_type) for name, why in dropped.items())
    return replace(design, formula=_fitted_formula(design, data.samples)), coverage, records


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
