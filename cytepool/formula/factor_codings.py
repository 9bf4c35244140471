"""Other codings of a factor than R's default: those of R's `contr.` functions, and matrices."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Floats
from cytepool.errors import InputError, listing, quoted, suggestion
from cytepool.formula.coding import variable_columns
from cytepool.formula.spelling import squeezed
from cytepool.formula.syntax import Node
from cytepool.formula.values import Coding, Factor, Value, level_label

NAMED_CODINGS = ("contr.treatment", "contr.poly", "contr.sum", "contr.helmert", "contr.SAS")


def sum_coding(n_levels: int) -> Floats:
    """R's `contr.sum`: each coefficient compares a level with the mean of all levels."""
    return np.vstack([np.eye(n_levels - 1), -np.ones(n_levels - 1)])


def codings_of(given: Any, values: Mapping[Node, Value], argument: str) -> dict[Node, Coding]:
    """The codings that an `argument` gives by name to some of the factors among `values`."""
    if not isinstance(given, Mapping):
        raise TypeError(f"{argument} must be a dict, such as {{'time': 'contr.sum'}}, got {quoted(given)}")
    factors = {node: value for node, value in values.items() if isinstance(value, Factor)}
    found = {}
    for name, coding in given.items():
        if (node := next((each for each in factors if is_named(each, name)), None)) is None:
            known = [str(each) for each in factors]
            raise InputError(
                f"{argument} names {quoted(name)}, but the formula's factors are {listing(known) or 'none'}"
            )
        if len(factors[node].levels) > 1:  # Otherwise the model matrix says what is wrong.
            make = _named if isinstance(coding, str) else _given
            found[node] = make(coding, factors[node].levels, f"{argument}[{name!r}]")
    return found


def is_named(variable: Node, name: object) -> bool:
    """Whether a name is that of the variable's column, or spells the variable as a formula does."""
    if variable.kind == "name":
        return name in (variable.text, str(variable))
    return squeezed(name) == squeezed(variable)


def with_coding(value: Value, coding: Coding | None) -> Value:
    """The variable with this coding, if there is one."""
    return replace(value, coding=coding) if coding and isinstance(value, Factor) else value


def _named(function: str, levels: tuple[str, ...], name: str) -> Coding:
    count, numbers = len(levels), [str(number) for number in range(1, len(levels))]
    match function:
        case "contr.treatment" | "contr.poly":
            factor = Factor(np.arange(count), levels, "ordered" if function == "contr.poly" else "factor")
            return Coding(*variable_columns("", factor, False), function)
        case "contr.sum":
            return Coding(sum_coding(count), numbers, function)
        case "contr.helmert":
            matrix = np.diag(np.arange(count)) - np.triu(np.ones((count, count)), 1)
            return Coding(matrix[:, 1:], numbers, function)
        case "contr.SAS":
            return Coding(np.eye(count)[:, :-1], list(levels[:-1]), function)
    raise InputError(
        f"{name} must be a matrix or one of {listing(NAMED_CODINGS)}, got {quoted(function)}."
        f"{suggestion(function, NAMED_CODINGS)}"
    )


def _given(given: Any, levels: tuple[str, ...], name: str) -> Coding:
    """As in R, a vector gets further columns that are orthogonal to it and to the intercept."""
    try:
        table = pd.DataFrame(given)
        matrix = table.to_numpy(np.float64, copy=True)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if not (matrix.size and np.isfinite(matrix).all()):
        raise InputError(
            f"{name} must be a name such as 'contr.sum', or finite numbers with a row for each level, got "
            f"{quoted(given)}"
        )
    if len(matrix) != len(levels):
        raise InputError(
            f"{name} is for {len(matrix)} levels, but the data has {len(levels)}: {listing(levels, 20)}"
        )
    labels = [] if isinstance(table.index, pd.RangeIndex) else map(level_label, table.index)
    if any(label in levels and label != level for label, level in zip(labels, levels, strict=False)):
        raise InputError(
            f"{name} lists the levels in another order than the data, which has {listing(levels, 20)}. They "
            "are paired by position, as in R, so reorder its rows"
        )
    if is_vector := np.ndim(given) == 1:
        basis = np.linalg.qr(np.column_stack([np.ones(len(matrix)), matrix]), mode="complete")[0]
        matrix = np.hstack([matrix, basis[:, 2:]])
    is_numbered = is_vector or isinstance(table.columns, pd.RangeIndex)
    suffixes = range(1, matrix.shape[1] + 1) if is_numbered else table.columns
    return Coding(matrix, [level_label(each) for each in suffixes], "the numbers given")
