"""The hypotheses of an ANOVA table of type I, II or III, spelt as lmerTest spells them.

The spelling matters, because Satterthwaite's df of an F-test depend on the contrasts and not only on what
they span (Kuznetsova, Brockhoff and Christensen 2017).
"""

import numpy as np

from cytepool.arrays import Flags, Floats, Integers
from cytepool.formula.coding import all_products, products, variable_columns
from cytepool.formula.designs import Design, evaluated_design
from cytepool.formula.effects import effects, level_columns
from cytepool.formula.estimability import independent_columns, spans
from cytepool.formula.evaluation import Evaluator
from cytepool.formula.factor_codings import codings_of
from cytepool.formula.hypotheses import echelon_form, without_level
from cytepool.formula.reference_grid import ReferenceGrid

_ROUNDING = 1e-9


def anova_hypotheses(
    grid: ReferenceGrid, kept: Integers, kind: int, *, test_level: bool
) -> dict[str, Floats]:
    """The contrasts that each row of an ANOVA table tests.

    Args:
        grid: The reference grid of the model.
        kept: The columns of its design that were fitted.
        kind: 1 tests each term after those before it, 2 after all that do not contain it, and 3 by its
            marginal means, with numbers at zero.
        test_level: Whether a term that stands in for the intercept, as in `~ 0 + group`, has its means
            tested against zero, as in R. Otherwise they are compared with each other.

    Returns:
        For each term, weights on the columns `kept`. A term that has none of them has no rows.

    >>> import pandas as pd
    >>> design = Design.from_formula("~ a * b", pd.DataFrame({"a": list("xyxy"), "b": list("ppqq")}))
    >>> anova_hypotheses(ReferenceGrid(design), np.arange(4), 3, test_level=False)["a"].tolist()
    [[0.0, 1.0, 0.0, 0.5]]
    """
    design = grid.design
    kind = kind if len(design.term_names) > 1 else 1  # All types then agree, and lmerTest spells the first.
    if kind == 3 and design.codings:  # This type does not depend on the coding, even in its spelling.
        plain, matrix = _with_treatment_coding(grid), design.matrix[:, kept]
        columns = independent_columns(plain.matrix)
        if len(columns) == len(kept) and spans(plain.matrix, matrix):
            basis, triangle = np.linalg.qr(plain.matrix[:, columns])
            to_plain = np.linalg.solve(triangle, basis.T @ matrix)
            found = _hypotheses(ReferenceGrid(plain), columns, kind, test_level)
            return {name: rows @ to_plain for name, rows in found.items()}
    return _hypotheses(grid, kept, kind, test_level)


def _with_treatment_coding(grid: ReferenceGrid) -> Design:
    codings = codings_of(dict.fromkeys(map(str, grid.factors), "contr.treatment"), grid.factors, "")
    evaluator = Evaluator(grid.samples, before_dropping=grid.design.before_dropping)
    return evaluated_design(grid.formula.fixed_only(), evaluator, grid.samples, codings=(codings, {}))


def _hypotheses(grid: ReferenceGrid, kept: Integers, kind: int, test_level: bool) -> dict[str, Floats]:
    design, found = grid.design, {}
    matrix, terms = design.matrix[:, kept], design.column_terms[kept]
    triangle = np.asarray(np.linalg.qr(matrix, mode="r"))
    marginal = []
    if kind == 3:
        marginal = _marginal(grid) if len(kept) == design.matrix.shape[1] else _with_empty_cells(grid, kept)
    for term, name in enumerate(design.term_names):
        own = np.flatnonzero(terms == term)
        if not len(own):
            found[name] = np.empty((0, len(kept)))
            continue
        if kind == 3:
            rows = marginal[term]
            if term == _in_place_of_intercept(grid) and np.linalg.matrix_rank(rows) < len(own):
                rows = np.vstack([rows, terms == term])
            rows = _as_level_differences(grid, term, _on_own(rows, triangle, own))
        elif kind == 1:
            rows = _after(triangle, own, terms > term)
        else:
            containing = np.isin(terms, _containing(grid, term))
            rows = _after(triangle, own, containing) if containing.any() else np.eye(len(kept))[own]
        found[name] = rows if test_level else without_level(rows, matrix, own)
    return found


def _after(triangle: Floats, own: Integers, later: Flags) -> Floats:
    """The rows of the forward Doolittle method for the columns `own`, after all that are not `later`."""
    first = np.setdiff1d(np.flatnonzero(~later), own)
    order = np.concatenate([first, own, np.flatnonzero(later)])
    reordered = np.asarray(np.linalg.qr(triangle[:, order], mode="r"))
    rows = (reordered / np.diag(reordered)[:, None])[len(first) : len(first) + len(own)]
    return rows[:, np.argsort(order)]


def _containing(grid: ReferenceGrid, position: int) -> list[int]:
    """The terms that have the same numbers as this one, its factors, and more factors, as SAS defines it."""
    terms = [set(term) for term in grid.formula.fixed.terms]
    own = terms[position]
    return [place for place, term in enumerate(terms) if term > own and term - own <= set(grid.factors)]


def _marginal(grid: ReferenceGrid) -> list[Floats]:
    """Each term's effects on the reference grid."""
    found: list[list[Floats]] = [[] for _ in grid.formula.fixed.terms]
    for effect in effects(grid, numbers_at_zero=True):
        found[effect.term].append(effect.weights)
    return [np.vstack(each) for each in found]


def _in_place_of_intercept(grid: ReferenceGrid) -> int | None:
    """In a model without an intercept, the first term that has only factors."""
    terms = () if grid.formula.fixed.intercept else grid.formula.fixed.terms
    return next((place for place, term in enumerate(terms) if set(term) <= set(grid.factors)), None)


def _with_empty_cells(grid: ReferenceGrid, kept: Integers) -> list[Floats]:
    """Some marginal means do not exist then, so these are SAS's estimable functions of type III.

    With a column for every level, they are those that weigh only a term and the terms that contain it, and
    are orthogonal to those that weigh only the latter. Where no cell is empty, they span `_marginal`.
    """
    basis, triangle = np.linalg.qr(grid.design.matrix[:, kept])
    columns = {node: variable_columns("", value, True)[0] for node, value in grid.variables.items()}
    blocks = [basis.T @ products([columns[each] for each in term]) for term in grid.formula.fixed.terms]
    constant, found = basis.sum(axis=0)[:, None] * grid.formula.fixed.intercept, []
    for position, own in enumerate(blocks):
        related = [position, *_containing(grid, position)]
        others = [constant, *(block for place, block in enumerate(blocks) if place not in related)]
        allowed, without_own = (_orthogonal_to(np.hstack(each)) for each in (others, [*others, own]))
        functions = np.hstack([blocks[place] for place in related])
        rows = _orthogonal_to(allowed @ functions @ (without_own @ functions).T) @ allowed
        found.append(np.where(np.abs(rows) > _ROUNDING**1.5, rows, 0) @ triangle)
    return found


def _orthogonal_to(matrix: Floats) -> Floats:
    """Orthonormal rows that span all that the columns of `matrix` do not."""
    independent = matrix[:, independent_columns(matrix)] if matrix.size else matrix
    return np.linalg.qr(independent, mode="complete")[0][:, independent.shape[1] :].T


def _on_own(rows: Floats, triangle: Floats, own: Integers) -> Floats:
    """The hypothesis with a contrast for each of the columns `own`."""
    pivots, basis = echelon_form(rows, triangle, own)
    return basis[np.isin(pivots, own)]


def _as_level_differences(grid: ReferenceGrid, position: int, rows: Floats) -> Floats:
    """From a term's coefficients to differences from the first level, which an ordered factor's are not."""
    blocks = []
    for variable in grid.formula.fixed.terms[position]:
        columns = level_columns(grid, variable, variable in grid.indicators[position])
        blocks.append(columns if len(columns) == columns.shape[1] else columns[1:] - columns[0])
    differences = all_products(blocks)
    return differences @ rows if len(differences) == len(rows) else rows
