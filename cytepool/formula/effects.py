"""The fixed effects split into main effects and interactions on the reference grid, as in an ANOVA.

A variable's columns are their average on the grid plus a deviation from it. So a term's columns, which are
products, split into a part for each subset of its variables. With `~ group * time`, the part of `group:time`
in which time deviates and group is averaged belongs to the effect of time. No part depends on a reference
level.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cytepool import limits
from cytepool.arrays import Floats
from cytepool.errors import LimitError, quoted
from cytepool.formula.coding import all_products, products, variable_columns
from cytepool.formula.reference_grid import ReferenceGrid
from cytepool.formula.syntax import Node
from cytepool.formula.terms import Term, term_name

_ROUNDING = 1e-9


class Effect(NamedTuple):
    """A main effect or an interaction, without any of lower order.

    Attributes:
        variables: What varies in it.
        term: The position of the fixed term that it belongs to: the first that has all those variables.
        weights: Weights on the coefficients. There is a row for each combination of the factors' levels and
            the numbers' columns, the first variable's varying fastest.
    """

    variables: Term
    term: int
    weights: Floats


def level_columns(grid: ReferenceGrid, variable: Node, every_level: bool) -> Floats:
    """A factor's columns at each of its levels. For numbers, the identity."""
    if variable not in grid.factors:
        return np.eye(variable_columns("", grid.variables[variable], False)[0].shape[1])
    factor = grid.factors[variable]
    return variable_columns("", replace(factor, codes=np.arange(len(factor.levels))), every_level)[0]


def effects(
    grid: ReferenceGrid, terms: Collection[int] | None = None, *, numbers_at_zero: bool = False
) -> list[Effect]:
    """The effects of some fixed terms, or of all. Other numbers stand at their means, or at zero."""
    found: dict[tuple[Term, int], Floats] = {}

    @cache
    def sides(variable: Node, every_level: bool) -> tuple[Floats, Floats]:
        """The average of a variable's columns, and their deviations."""
        columns, is_factor = level_columns(grid, variable, every_level), variable in grid.factors
        if numbers_at_zero and not is_factor:
            return 0 * columns[:1], columns
        average = grid.average(variable, every_level)[None]
        return average, columns - is_factor * average

    for source, varying, owner in _parts(grid):
        if terms is None or owner in terms:
            term, full = grid.formula.fixed.terms[source], grid.indicators[source]
            part = all_products([sides(each, each in full)[each in varying] for each in term])
            weights = found.setdefault((varying, owner), np.zeros((len(part), grid.design.matrix.shape[1])))
            weights[:, grid.design.column_terms == source] = part
    return [Effect(*key, weights) for key, weights in found.items()]


def _parts(grid: ReferenceGrid) -> Iterator[tuple[int, Term, int]]:
    """For each part of each term: that term, the variables that deviate, and the term that it belongs to."""
    terms = [frozenset(term) for term in grid.formula.fixed.terms]
    numbers = [term.difference(grid.factors) for term in terms]

    @cache
    def owner(varying: Term, allowed: frozenset[Node]) -> int:
        return next(i for i, term in enumerate(terms) if term.issuperset(varying) and numbers[i] <= allowed)

    for source, term in enumerate(grid.formula.fixed.terms):
        if len(term) > limits.INTERACTION_VARIABLES:
            raise LimitError(
                f"{quoted(term_name(term))} has {len(term)} variables, but terms can be tested or removed "
                f"only if no interaction has more than {limits.INTERACTION_VARIABLES}. Combine some of the "
                "variables into one column of the sample table"
            )
        for order in range(1, len(term) + 1):
            yield from ((source, each, owner(each, numbers[source])) for each in combinations(term, order))


def effect_matrix(grid: ReferenceGrid, terms: Collection[int]) -> Floats:
    """What some terms contribute to each sample, as weights on the coefficients.

    Args:
        grid: Its `present` samples are the rows.
        terms: Positions among the fixed terms.

    Returns:
        (n_present, p) a matrix to multiply the coefficients by.

    >>> import pandas as pd
    >>> from cytepool.formula import Design
    >>> design = Design.from_formula("~ a * b", pd.DataFrame({"a": list("xyxy"), "b": list("ppqq")}))
    >>> effect_matrix(ReferenceGrid(design), [0])[:2].tolist()
    [[0.0, -0.5, 0.0, -0.25], [0.0, 0.5, 0.0, 0.25]]
    """

    @cache
    def deviations(variable: Node) -> Floats:
        columns = variable_columns("", grid.variables[variable], True)[0][grid.present]
        return columns if variable in grid.factors else columns - grid.average(variable, True)

    parts = (products([*map(deviations, each.variables)]) @ each.weights for each in effects(grid, terms))
    return sum(parts, np.zeros((len(grid.present), grid.design.matrix.shape[1])))


def interactions(grid: ReferenceGrid) -> list[Floats]:
    """The weights of the interactions of each order, from the highest down to that of two variables.

    Args:
        grid: The reference grid of the design.

    Returns:
        For each order, a matrix whose rows are weights on the coefficients.

    >>> import pandas as pd
    >>> from cytepool.formula import Design
    >>> samples = pd.DataFrame({"group": list("aabb"), "time": list("xyxy")})
    >>> len(interactions(ReferenceGrid(Design.from_formula("~ group * time", samples))))
    1
    """
    found = effects(grid, numbers_at_zero=True)
    orders = sorted({len(each.variables) for each in found} - {1}, reverse=True)
    return [np.vstack([each.weights for each in found if len(each.variables) == order]) for order in orders]


def completion(matrix: Floats, smallest: Sequence[Floats]) -> Floats:
    """How to choose among the coefficients that fit some samples equally well, as when a cell is empty.

    Args:
        matrix: (n, p) the fixed effects of those samples.
        smallest: Weights on the coefficients, such as the `interactions`, whose values are made as small as
            possible, the first before the second. An empty cell then gets the value that the main effects
            predict (Yates 1933).

    Returns:
        (p, p) the matrix that takes any solution to the chosen one, with the same fitted values.

    >>> completion(np.array([[1.0, 1]]), [np.array([[0.0, 1]])]).round(9) @ [2, 3]
    array([5., 0.])
    """
    lengths = np.linalg.norm(matrix, axis=0)
    lengths[lengths == 0] = 1
    chosen = np.eye(len(lengths))
    free = _solutions(np.asarray(np.linalg.qr(matrix / lengths, mode="r")), chosen)[1]
    for weights in smallest:
        if free.size:
            step, free = _solutions(weights / lengths, free)
            chosen -= step @ chosen
    return chosen * lengths / lengths[:, None]


def _solutions(weights: Floats, free: Floats) -> tuple[Floats, Floats]:
    """The least-squares step within the columns of `free`, and the directions that `weights` do not see."""
    left, singular, right = np.linalg.svd(weights @ free, full_matrices=len(weights) < free.shape[1])
    rank = int((singular > _ROUNDING * np.abs(weights).max()).sum())
    return free @ (right[:rank].T / singular[:rank]) @ (left[:, :rank].T @ weights), free @ right[rank:].T
