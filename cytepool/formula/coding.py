"""R's `model.matrix`: the columns that stand for each term, and their names."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from cytepool import limits
from cytepool.arrays import Floats, Integers
from cytepool.errors import DesignError, LimitError, listing, quoted
from cytepool.formula.functions import orthogonal_polynomials
from cytepool.formula.syntax import Node
from cytepool.formula.terms import Term, Terms, term_name
from cytepool.formula.values import Factor, Numbers, Value

INTERCEPT = "(Intercept)"
"""R's name for the intercept's coefficient."""


class ModelMatrix(NamedTuple):
    """The columns, their names, and the index of each one's term, which is -1 for the intercept."""

    matrix: Floats
    names: tuple[str, ...]
    column_terms: Integers


def model_matrix(model: Terms, values: Mapping[Node, Value], n_samples: int) -> ModelMatrix:
    """The columns of `model`, given the value of each variable."""
    indicators = indicator_factors(model, values)
    widths = [
        math.prod(_width(values[variable], variable in full) for variable in term)
        for term, full in zip(model.terms, indicators, strict=True)
    ]
    if model.intercept + sum(widths) > limits.FIXED_COLUMNS:
        widest = term_name(model.terms[widths.index(max(widths))])
        raise LimitError(
            f"The model has more than {limits.FIXED_COLUMNS:,} columns (one for each coefficient), and "
            f"{quoted(widest)} gives the most. If a factor has many levels, make it a random effect, as in "
            "(1|donor)"
        )
    blocks, names = [np.ones((n_samples, int(model.intercept)))], [INTERCEPT] * model.intercept
    for term, full in zip(model.terms, indicators, strict=True):
        block, block_names = _term_columns(term, full, values)
        blocks.append(block)
        names += block_names
    column_terms = np.repeat(np.arange(-1, len(widths), dtype=np.int64), [int(model.intercept), *widths])
    return ModelMatrix(np.ascontiguousarray(np.hstack(blocks)), tuple(names), column_terms)


def indicator_factors(model: Terms, values: Mapping[Node, Value]) -> list[set[Node]]:
    """For each term, the factors that get a column for every level instead of contrasts.

    A factor gets contrasts if the rest of its term is empty or lies within an earlier term. Without an
    intercept, the first factor of all gets every level.
    """
    earlier_terms = dict.fromkeys(model.variables, 0)  # As a bit mask, for each variable.
    result = []
    stands_for_intercept = not model.intercept
    for index, term in enumerate(model.terms):
        factors = [variable for variable in term if isinstance(values[variable], Factor)]
        masks = {variable: earlier_terms[variable] for variable in term}
        full = {factor for factor in factors if not _rest_came_earlier(factor, masks)}
        if stands_for_intercept and factors:
            full.add(factors[0])
            stands_for_intercept = False
        result.append(full)
        for variable in term:
            earlier_terms[variable] |= 1 << index
    return result


def _rest_came_earlier(factor: Node, masks: dict[Node, int]) -> bool:
    shared = -1
    for variable, mask in masks.items():
        if variable is not factor:
            shared &= mask
            if not shared:
                return False
    return True


def _width(value: Value, every_level: bool) -> int:
    if isinstance(value, Numbers):
        return value.values.size // len(value.values)
    if value.coding is not None and not every_level:
        return len(value.coding.suffixes)
    return max(1, len(value.levels) - (not every_level))


def _term_columns(term: Term, full: set[Node], values: Mapping[Node, Value]) -> tuple[Floats, list[str]]:
    blocks, labels = zip(
        *(variable_columns(str(each), values[each], each in full) for each in term), strict=True
    )
    block = products(blocks)
    if len(term) > 1 and not np.isfinite(block).all():
        raise DesignError(
            f"The products in {quoted(term_name(term))} overflow, because their values are too large. Divide "
            "them by a constant, or put them in scale()"
        )
    return block, [":".join(reversed(names)) for names in product(*reversed(labels))]


def products(blocks: Sequence[Floats]) -> Floats:
    """Row by row, all products of a column of each block, the first block's varying fastest."""
    result = blocks[0]
    for columns in blocks[1:]:
        with np.errstate(over="ignore", invalid="ignore"):
            result = (columns[:, :, None] * result[:, None, :]).reshape(len(result), -1)
    return result


def all_products(blocks: Sequence[Floats]) -> Floats:
    """The Kronecker product: as `products`, but of each combination of the blocks' rows too."""
    result: Any = blocks[0]
    for block in blocks[1:]:
        result = np.kron(block, result)
    return result


def variable_columns(name: str, value: Value, every_level: bool) -> tuple[Floats, list[str]]:
    """A variable's columns and their names. A factor has contrasts, or a column for `every_level`."""
    if isinstance(value, Numbers):
        columns = value.values.reshape(len(value.values), -1).astype(np.float64)
        width = columns.shape[1]
        return columns, [name] if width == 1 else [f"{name}{index + 1}" for index in range(width)]
    count = len(value.levels)
    if count < 2:
        raise DesignError(
            f"{quoted(name)} is {listing(value.levels)} in every sample, so its effect cannot be "
            "estimated. Remove it from the formula"
        )
    if value.coding is not None and not every_level:
        return value.coding.matrix[value.codes], [name + suffix for suffix in value.coding.suffixes]
    if value.kind == "ordered" and not every_level:
        if count > limits.BASIS_COLUMNS + 1:
            raise LimitError(
                f"The ordered factor {quoted(name)} has {count} levels, and the limit is "
                f"{limits.BASIS_COLUMNS + 1}. Make the column numeric, or an unordered factor"
            )
        suffixes = [".L", ".Q", ".C", *(f"^{power}" for power in range(4, count))][: count - 1]
        scores = orthogonal_polynomials(np.arange(count, dtype=np.float64), count - 1)
        return scores[value.codes], [name + suffix for suffix in suffixes]
    first = 0 if every_level else 1
    columns = (value.codes[:, None] == np.arange(first, count)).astype(np.float64)
    return columns, [name + level for level in value.levels[first:]]
