"""Take a contrast apart: which variables it compares, and where it holds those that they interact with.

The coefficients depend on the coding, but what a contrast does to the samples does not. It is a weighted sum
of their fitted values, and the sum of those weights in each cell of a term is the same under every coding.
The parts are read from those sums, and count only if they multiply back to the contrast.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from cytepool.arrays import Floats
from cytepool.formula.coding import products, variable_columns
from cytepool.formula.effects import level_columns
from cytepool.formula.reference_grid import ReferenceGrid
from cytepool.formula.syntax import Node, names_in

ROUNDING = 1e-7
_HIGHEST_ORDER = 4

Axis = tuple[Node, ...]
"""A factor, or all the numeric variables that are computed from the same columns, such as age and age^2."""


class ContrastParts(NamedTuple):
    """A contrast as a product, with weights on the levels of each factor and the columns of each number.

    Attributes:
        compared: A factor's weights sum to zero. With two axes or more, the contrast is an interaction. With
            none it is a mean.
        held: A factor's weights sum to one, and a number's are the values of its columns.
    """

    compared: dict[Axis, Floats]
    held: dict[Axis, Floats]


class ContrastReader:
    """Finds the parts of contrasts of one design."""

    def __init__(self, grid: ReferenceGrid) -> None:
        self.grid = grid
        numbers = [node for node in grid.variables if node not in grid.factors]
        self.axis_of: dict[Node, Axis] = {node: (node,) for node in grid.factors} | {
            node: tuple(other for other in numbers if names_in([other]) == names_in([node]))
            for node in numbers
        }
        self.terms = [
            tuple(dict.fromkeys(self.axis_of[node] for node in term)) for term in grid.formula.fixed.terms
        ]
        self._columns = {node: variable_columns("", each, True)[0] for node, each in grid.variables.items()}
        self._lengths = np.linalg.norm(grid.design.matrix, axis=0)
        self._lengths[self._lengths == 0] = 1

    def is_factor(self, axis: Axis) -> bool:
        return axis[0] in self.grid.factors

    def columns(self, axis: Axis) -> Floats:
        """At each sample, a factor's indicators or a number's columns."""
        return np.hstack([self._columns[node] for node in axis])

    def parts(self, contrast: Floats) -> ContrastParts | None:
        """None if the contrast is no such product, as when it adds the effects of two factors."""
        weights, scaled = self._inverse @ (contrast / self._lengths), contrast / self._lengths
        for compared in self._candidates(contrast):
            found = self._read(weights, compared)
            if found and np.abs(self._product(found) / self._lengths - scaled).max() < (
                ROUNDING * np.abs(scaled).max()
            ):
                return found
        return None

    @cached_property
    def _inverse(self) -> Floats:
        return np.linalg.pinv(self.grid.design.matrix / self._lengths, rcond=1e-11).T

    def _candidates(self, contrast: Floats) -> Iterator[tuple[Axis, ...]]:
        """What the contrast may compare: any axes that every term with a weight has, the fewest first."""
        used = [
            self.terms[term] if term >= 0 else () for term in self.grid.design.column_terms[contrast != 0]
        ]
        shared = [axis for axis in used[0] if all(axis in term for term in used)] if used else []
        terms = [()] * self.grid.formula.fixed.intercept + self.terms
        for order in range(min(len(shared), _HIGHEST_ORDER) + 1):
            for axes in combinations(shared, order):
                if any(self._is_margin(axes, term) for term in terms):
                    yield axes

    def _is_margin(self, axes: Sequence[Axis], term: Sequence[Axis]) -> bool:
        """Whether a term's columns span those of the axes. Factors can be summed out, and numbers cannot."""
        return set(axes) <= set(term) and all(self.is_factor(axis) or axis in axes for axis in term)

    def _sums(self, weights: Floats, axes: Sequence[Axis]) -> Floats:
        """The weights summed in each cell of the axes. What is only rounding becomes zero."""
        blocks = [self.columns(axis) for axis in reversed(axes)]
        cells = products([np.ones((len(weights), 1)), *blocks])
        sums = weights @ cells
        sums[np.abs(sums) <= 1e-3 * ROUNDING * np.abs(weights).max() * np.abs(cells).sum(axis=0)] = 0
        return sums.reshape([block.shape[1] for block in reversed(blocks)])

    def _read(self, weights: Floats, compared: tuple[Axis, ...]) -> ContrastParts | None:
        sums = self._sums(weights, compared)
        if not sums.any():
            return None
        peak: Any = np.unravel_index(np.abs(sums).argmax(), sums.shape)
        sides = {
            axis: np.moveaxis(sums, place, -1)[peak[:place] + peak[place + 1 :]]
            / (sums[peak] if place else 1)
            for place, axis in enumerate(compared)
        }
        factors = (side for axis, side in sides.items() if self.is_factor(axis))
        if any(abs(side.sum()) > ROUNDING * np.abs(side).max() for side in factors):
            return None
        beside = [axis for term in self.terms if set(compared) <= set(term) for axis in term]
        held = {
            axis: self._sums(weights, (*compared, axis))[peak] / sums[peak]
            for axis in dict.fromkeys(beside)
            if axis not in compared
        }
        return ContrastParts(sides, held)

    def _product(self, parts: ContrastParts) -> Floats:
        """The weights on the coefficients that these parts stand for."""
        fixed, sides = self.grid.formula.fixed, parts.compared | parts.held
        blocks = [np.full(int(fixed.intercept), float(not parts.compared))]
        for index, (term, full) in enumerate(zip(fixed.terms, self.grid.indicators, strict=True)):
            if set(parts.compared) <= set(self.terms[index]):
                rows = [
                    self._share(node, sides) @ level_columns(self.grid, node, node in full) for node in term
                ]
                blocks.append(reduce(lambda fast, slow: np.kron(slow, fast), rows))
            else:
                blocks.append(np.zeros(np.count_nonzero(self.grid.design.column_terms == index)))
        return np.concatenate(blocks)

    def _share(self, node: Node, sides: dict[Axis, Floats]) -> Floats:
        """One variable's part of the weights of its axis."""
        axis = self.axis_of[node]
        ends = np.cumsum([self._columns[each].shape[1] for each in axis])
        return np.split(sides[axis], ends[:-1])[axis.index(node)]
