"""Contrasts: linear combinations of coefficients, from names, expressions or numbers."""

import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Floats
from cytepool.errors import ContrastWarning, FormulaError, InputError, listing, quoted, suggestion
from cytepool.formula.coding import INTERCEPT
from cytepool.formula.designs import Design
from cytepool.formula.spelling import enclose
from cytepool.formula.syntax import Node, parse

_AFTER_NAME = re.compile(r"\s*(?:[-+*/)]|\Z)")
_SUM_TOLERANCE = 1.5e-8


def contrast_matrix(design: Design, contrasts: Any = None) -> tuple[tuple[str, ...], Floats]:
    """The names of the contrasts, and their (n_contrasts, p) weights on the design's coefficients.

    Args:
        design: Gives the coefficients' names.
        contrasts: A coefficient's name or a linear expression in such names; a sequence of them; a
            mapping from names to expressions or vectors; a (p,) or (n_contrasts, p) array; or a DataFrame
            or Series labelled with coefficients. None stands for every coefficient.

    Returns:
        The contrasts' names, and a matrix with a row of weights for each.

    >>> design = Design.from_formula("~ 0 + time", pd.DataFrame({"time": ["T1", "T2", "T3"] * 2}))
    >>> contrast_matrix(design, {"late": "(timeT2 + timeT3)/2 - timeT1"})
    (('late',), array([[-1. ,  0.5,  0.5]]))
    """
    coefficients = design.coefficient_names
    if contrasts is None:
        return coefficients, np.eye(len(coefficients))
    rows: dict[str, Floats] = {}
    for position, (given, contrast) in enumerate(_entries(design, contrasts)):
        if isinstance(contrast, str):
            default, weights = _from_text(design, contrast)
        else:
            default, weights = f"L{position + 1}", _from_numbers(design, contrast)
        name = default if given is None else str(given)
        if name in rows:
            raise FormulaError(f"The contrast {quoted(name)} is listed twice. Remove one, or rename it")
        if not (np.isfinite(weights).all() and weights.any()):
            raise FormulaError(f"The weights of the contrast {quoted(name)} must be finite and not all zero")
        is_numbered = given is None and not isinstance(contrast, str)  # A factor L may have a level 1.
        if name in coefficients and not is_numbered and not np.array_equal(weights, _unit(design, name)):
            raise FormulaError(
                f"The contrast {quoted(name)} has the name of a coefficient. Give it another name"
            )
        rows[name] = weights + 0.0  # Without negative zeros.
    if not rows:
        raise InputError("contrasts is empty: name at least one coefficient or contrast")
    return tuple(rows), np.array(list(rows.values()))


def _entries(design: Design, contrasts: Any) -> Iterable[tuple[object, Any]]:
    """Each contrast, after its name or None."""
    if isinstance(contrasts, str):
        return [(None, contrasts)]
    if isinstance(contrasts, pd.DataFrame):
        known = [axis.isin(design.coefficient_names).mean() if len(axis) else 0 for axis in contrasts.axes]
        frame = contrasts.T if known[0] > known[1] else contrasts
        is_named = not isinstance(frame.index, pd.RangeIndex)
        return [(name if is_named else None, row) for name, row in frame.iterrows()]
    if isinstance(contrasts, pd.Series) and pd.api.types.is_numeric_dtype(contrasts):
        return [(contrasts.name, contrasts)]
    if isinstance(contrasts, Mapping):
        return contrasts.items()
    if isinstance(contrasts, np.ma.MaskedArray | set | bytes) or not np.iterable(contrasts):
        raise TypeError(f"contrasts must be names, expressions or a matrix, got {type(contrasts).__name__}")
    items = list(contrasts)
    is_vector = items and not any(map(np.iterable, items))
    return [(None, items)] if is_vector else [(None, item) for item in items]


def _unit(design: Design, name: str) -> Floats:
    names = design.coefficient_names
    if name not in names:
        # R puts a column's backticks into its coefficients' names, where they are awkward to quote.
        plain = [known for known in names if known.replace("`", "") == name]
        if len(plain) != 1:
            raise FormulaError(_why_absent(design, name))
        name = plain[0]
    if names.count(name) > 1:
        raise FormulaError(f"Two coefficients are both named {quoted(name)}. Rename a column or a level")
    weights = np.zeros(len(names))
    weights[names.index(name)] = 1
    return weights


def _why_absent(design: Design, name: str) -> str:
    names = design.coefficient_names
    reason = suggestion(name, names)
    for known in names:
        if sorted(known.split(":")) == sorted(name.split(":")):
            reason = f" An interaction is named in the order of the formula: {quoted(known)}."
    for variable in design.variables:
        plain = variable.name.strip("`")
        if variable.reference is not None and plain + variable.reference in name.replace("`", "").split(":"):
            reason = (
                f" {quoted(variable.reference)} is the reference level of {variable.name}, so the "
                "coefficients of its other levels are already differences from it. To get a coefficient for "
                "every level, put this factor first in a formula without an intercept, as in ~ 0 + "
                f"{variable.name}."
            )
        elif variable.levels and name == plain:
            reason = (
                f" {variable.name} is a factor, and has a coefficient for each level but the reference. Name "
                f"one of those, or test them all at once with test_term({plain!r}) (--term)."
            )
        elif name in variable.levels:
            reason = (
                " A coefficient is named by its factor and then its level, as in "
                f"{quoted(variable.name + name)}."
            )
        elif name.startswith(plain) and (not reason or name[len(plain) :].isdigit()):
            found = f"has the levels {listing(variable.levels)}" if variable.levels else "is numeric"
            reason = f" In these samples {variable.name} {found}."
    if any(name == term.group for term in design.random_terms):
        reason = " It is a random effect, and only fixed effects are tested."
    return f"The model has no coefficient {quoted(name)}.{reason} Its coefficients are {listing(names, 20)}"


def _from_numbers(design: Design, contrast: Any) -> Floats:
    if isinstance(contrast, pd.Series | Mapping):
        labels = [str(label) for label, _ in contrast.items()]
        if len(set(labels)) < len(labels):
            raise FormulaError(f"A contrast lists a coefficient twice: {listing(labels)}")
        weights = _numbers([weight for _, weight in contrast.items()], len(labels))
        terms = (weight * _unit(design, label) for label, weight in zip(labels, weights, strict=True))
        return sum(terms, np.zeros(len(design.coefficient_names)))
    return _numbers(contrast, len(design.coefficient_names))


def _numbers(contrast: Any, length: int) -> Floats:
    is_flat = np.iterable(contrast) and not any(map(np.iterable, contrast))
    if not is_flat or isinstance(contrast, np.ma.MaskedArray) or np.asarray(contrast).dtype.kind not in "iuf":
        raise TypeError(f"a contrast must be text or a vector of numbers, got {quoted(contrast)}")
    weights = np.asarray(contrast, dtype=np.float64)
    if len(weights) != length or not np.isfinite(weights).all():
        raise InputError(
            f"A contrast needs a finite weight for each of the {length} coefficients, got {quoted(weights)}. "
            "In a matrix, each row is a contrast"
        )
    return weights


def _from_text(design: Design, text: str) -> tuple[str, Floats]:
    """The contrast's name, which is its text spaced as R spaces it, and its weights."""
    for name in design.coefficient_names:
        if name in (text, text.strip()):
            return name, _unit(design, name)
    reader = _BareNames(design, text)
    tree = reader.parse()
    weights = _weights(design, tree)
    for contested in reader.contested:
        other = None
        with suppress(FormulaError):
            other = _weights(design, _BareNames(design, text, contested).parse())
        if other is not None and not np.array_equal(other, weights):
            raise FormulaError(
                f"The contrast {quoted(text)} can be read in two ways. Put each coefficient in backticks, "
                f"as in {enclose(contested, '`')}"
            )
    if not (_is_average_of_differences(design, weights) or _is_balanced(weights)):
        message = (
            f"The weights of the contrast {quoted(text)} sum to {weights.sum():g}, not to zero. "
            "Check its signs and brackets"
        )
        warnings.warn(message, ContrastWarning, stacklevel=3)
    return tree.text if tree.kind == "name" else str(tree), weights


def _is_balanced(weights: Floats) -> bool:
    return bool(
        np.count_nonzero(weights) <= 1 or abs(weights.sum()) <= _SUM_TOLERANCE * np.abs(weights).max()
    )


def _is_average_of_differences(design: Design, weights: Floats) -> bool:
    """Beside an intercept each coefficient is a difference already, as in "(timeT2 + timeT3) / 2"."""
    has_intercept = design.coefficient_names[0] == INTERCEPT
    return (
        has_intercept and weights[0] == 0 and weights.min() >= 0 and abs(weights.sum() - 1) <= _SUM_TOLERANCE
    )


class _BareNames:
    """Reads coefficients that lack the backticks they need, by taking the longest name that fits."""

    def __init__(self, design: Design, text: str, ignored: str | None = None) -> None:
        self.design, self.text = design, text
        present = (name for name in design.coefficient_names if name != ignored and name in text)
        self.names = sorted(present, key=len, reverse=True)
        self.contested: dict[str, None] = {}

    def parse(self) -> Node:
        try:
            return parse(self.text, "contrast", read_name=self.name_at)
        except FormulaError as error:
            names = self.design.coefficient_names
            hint = suggestion(self.text, names)
            raise FormulaError(f"{error}.{hint} The coefficients are {listing(names, 20)}") from None

    def name_at(self, position: int) -> str | None:
        fitting = [
            name
            for name in self.names
            if self.text.startswith(name, position) and _AFTER_NAME.match(self.text, position + len(name))
        ]
        if len(fitting) > 1:
            self.contested[fitting[0]] = None
        return fitting[0] if fitting else None


def _weights(design: Design, tree: Node) -> Floats:
    with np.errstate(all="ignore"):
        weights = _linear(design, tree)
    if np.ndim(weights) == 0 or not np.isfinite(weights).all():
        raise FormulaError(
            f"The contrast {quoted(tree)} must name a coefficient and have finite weights, as 'timeT3 - "
            "timeT2' does"
        )
    return weights


def _linear(design: Design, node: Node) -> Any:
    """A number, or a vector of weights."""
    if node.kind == "number":
        return np.float64(node.number)
    if node.kind == "brackets":
        return _linear(design, node.parts[0])
    if node.kind == "unary" and node.text != "!":
        return float(node.text + "1") * _linear(design, node.parts[0])
    if not node.is_chain("+", "-", "*", "/"):
        return _unit(design, node.text if node.kind == "name" else str(node))
    total = _linear(design, node.parts[0])
    for operator, part in node.links():
        operand = _linear(design, part)
        if operator in "+-" and total.ndim == operand.ndim:
            total = total + operand if operator == "+" else total - operand
        elif operator == "*" and total.ndim + operand.ndim < 2:
            total = total * operand
        elif operator == "/" and operand.ndim == 0:
            total = total / operand
        else:
            raise FormulaError(
                f"{quoted(node)} is not linear in the coefficients. A contrast may add and subtract "
                "coefficients, and multiply or divide them by numbers"
            )
    return total
