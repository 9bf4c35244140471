"""The random terms of the cube's design that one cell type's samples can support."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cytepool.arrays import Integers
from cytepool.formula import RandomTerm, first_redundant_column
from cytepool.study.cell_types.whole_design import CONSTANT, spans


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
    alike = np.array_equal(pd.factorize(outer.codes)[0], pd.factorize(inner.codes)[0])
    return alike and all(spans(outer.matrix, column) for column in inner.matrix.T)
