"""The functions that a formula may call. Their parameters are R's, with `_` for `.`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cytepool import limits
from cytepool.arrays import Floats
from cytepool.errors import FormulaError, LimitError, UndefinedValueError, listing, quoted, suggestion
from cytepool.formula.values import Factor, Numbers, Value, as_factor, merged_levels, text
from cytepool.runtime.threads import serial_blas


def numbers(value: Value) -> Floats:
    """The numbers in `value`. TRUE is 1 and FALSE is 0."""
    if isinstance(value, Numbers):
        return value.values.astype(np.float64, copy=False)
    if value.kind != "logical":
        raise FormulaError(f"numbers are needed, not the levels {listing(value.levels, 4)}")
    return value.codes.astype(np.float64)


def _vector(value: Value) -> Floats:
    values = numbers(value)
    if values.size != len(values) or not np.isfinite(values).all():
        raise UndefinedValueError("one column of finite numbers is needed")
    return values.ravel()


def _scalar(value: Value, name: str) -> float:
    values = _vector(value)
    if len(values) != 1:
        raise FormulaError(f"{name} must be a single value")
    return float(values[0])


def _flag(value: Value | None, name: str, default: bool = False) -> bool:
    return default if value is None else _scalar(value, name) != 0


def _count(value: Value | None, name: str, default: int) -> int:
    count = default if value is None else _scalar(value, name)
    if count < 1 or count != int(count):
        raise FormulaError(f"{name} must be a positive whole number, got {count:g}")
    if count > limits.BASIS_COLUMNS:
        raise LimitError(f"{name} is {count:g}, and the limit is {limits.BASIS_COLUMNS}. Use a lower one")
    return int(count)


def _elementwise(function: Callable[[Any], Any]) -> Callable[[Value], Value]:
    return lambda x: Numbers(function(numbers(x)))


def _log(x: Value, base: Value | None = None) -> Value:
    return Numbers(np.log(numbers(x)) / (1 if base is None else np.log(_scalar(base, "base"))))


def _scale(fitted: slice, /, x: Value, center: Value | None = None, scale: Value | None = None) -> Value:
    values = numbers(x)
    if isinstance(center, Numbers):
        values = values - _scalar(center, "center")
    elif _flag(center, "center", True):
        # Shifting first keeps a constant at exactly zero, whatever its mean rounds to.
        values = values - values[0]
        values = values - values[fitted].mean(axis=0)
    if isinstance(scale, Numbers):
        return Numbers(values / _scalar(scale, "scale"))
    if _flag(scale, "scale", True):
        spread = np.sqrt(np.square(values[fitted]).sum(axis=0) / max(1, len(values[fitted]) - 1))
        if (spread == 0).any():
            raise FormulaError("the value is the same in every sample, so it cannot be scaled")
        values = values / spread
    return Numbers(values)


@serial_blas()
def orthogonal_polynomials(x: Floats, degree: int, fitted: slice = slice(None)) -> Floats:
    """Degrees 1 to `degree`, orthonormal over `x[fitted]`, each with a positive leading coefficient."""
    distinct = len(np.unique(x[fitted]))
    if degree >= distinct:
        raise FormulaError(
            f"the degree, {degree}, must be below the number of distinct values, {distinct}. Use a lower "
            "degree"
        )
    centred = x - x[fitted].mean()
    centred /= np.abs(centred[fitted]).max()
    basis = np.full((degree + 1, len(x)), len(x[fitted]) ** -0.5)
    for power in range(1, degree + 1):
        row = centred * basis[power - 1]
        for _ in range(2):  # The second pass removes what rounding left of the lower degrees.
            row -= (basis[:power, fitted] @ row[fitted]) @ basis[:power]
        basis[power] = row / np.sqrt(np.square(row[fitted]).sum())
    return basis[1:].T


def quantile_knots(x: Floats, count: int, boundary: Floats) -> Floats:
    """Interior knots at equally spaced quantiles. One that ties with the boundary moves inside it."""
    inside = x[(x >= boundary[0]) & (x <= boundary[1])]
    if inside.size == 0:
        raise FormulaError("no value lies between the boundary knots")
    knots = np.quantile(inside, np.arange(1, count + 1) / (count + 1))
    for edge in boundary:
        tied = knots == edge
        if tied.any():
            if tied.all():
                raise FormulaError(
                    "too many values are tied to place the knots, where the spline's pieces join. Give "
                    "`knots`, or a lower df"
                )
            others = knots[~tied]
            knots[tied] += (others[np.abs(others - edge).argmin()] - edge) / 8
    return knots


def _b_splines(x: Floats, knots: Floats, boundary: Floats, degree: int, derivative: int = 0) -> Floats:
    from scipy.interpolate import BSpline

    if not (boundary[0] < boundary[1] and ((knots > boundary[0]) & (knots < boundary[1])).all()):
        raise FormulaError("the knots must lie strictly between two different boundary knots")
    sequence = np.sort(np.concatenate([np.repeat(boundary, degree + 1), knots]))
    return BSpline(sequence, np.eye(len(sequence) - degree - 1), degree)(x, nu=derivative)


def b_spline_basis(x: Floats, knots: Floats, boundary: Floats, degree: int, intercept: bool) -> Floats:
    """R's `bs`. Past the boundary the outermost polynomials go on."""
    return _b_splines(x, knots, boundary, degree)[:, 0 if intercept else 1 :]


@serial_blas()
def natural_spline_basis(x: Floats, knots: Floats, boundary: Floats, intercept: bool) -> Floats:
    """R's `ns`: cubic B-splines, rotated to have no curvature at the boundary, and linear past it."""
    first = 0 if intercept else 1
    nearest = np.clip(x, boundary[0], boundary[1])
    basis = _b_splines(nearest, knots, boundary, 3)
    basis += (x - nearest)[:, None] * _b_splines(nearest, knots, boundary, 3, derivative=1)
    curvature = _b_splines(boundary, knots, boundary, 3, derivative=2)
    rotation = np.linalg.qr(curvature[:, first:].T, mode="complete")[0]
    return basis[:, first:] @ rotation[:, 2:]


def _poly(fitted: slice, /, x: Value, degree: Value | None = None, *, raw: Value | None = None) -> Value:
    highest = _count(degree, "degree", 1)
    if _flag(raw, "raw"):
        return Numbers(_vector(x)[:, None] ** np.arange(1, highest + 1))
    return Numbers(orthogonal_polynomials(_vector(x), highest, fitted))


def _knots(
    x: Floats, df: Value | None, knots: Value | None, boundary_knots: Value | None, fewest: int
) -> tuple[Floats, Floats]:
    """The interior and boundary knots of a spline that has `fewest` columns with no interior knot."""
    boundary = np.array([x.min(), x.max()]) if boundary_knots is None else np.sort(_vector(boundary_knots))
    if len(boundary) != 2:
        raise FormulaError("Boundary.knots must be two numbers")
    if knots is not None:
        _count(Numbers(np.array([fewest + len(_vector(knots))])), "df", fewest)
        return _vector(knots), boundary
    columns = _count(df, "df", fewest)
    if columns < fewest:
        raise FormulaError(f"df must be at least {fewest}, got {columns}")
    return quantile_knots(x, columns - fewest, boundary), boundary


def _ns(
    fitted: slice,
    /,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value | None = None,
    Boundary_knots: Value | None = None,
) -> Value:
    values, whole = _vector(x), _flag(intercept, "intercept")
    interior, boundary = _knots(values[fitted], df, knots, Boundary_knots, 1 + whole)
    return Numbers(natural_spline_basis(values, interior, boundary, whole))


def _bs(
    fitted: slice,
    /,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    degree: Value | None = None,
    intercept: Value | None = None,
    Boundary_knots: Value | None = None,
) -> Value:
    values, whole, power = _vector(x), _flag(intercept, "intercept"), _count(degree, "degree", 3)
    interior, boundary = _knots(values[fitted], df, knots, Boundary_knots, power + whole)
    return Numbers(b_spline_basis(values, interior, boundary, power, whole))


def _factor(
    x: Value, levels: Value | None = None, labels: Value | None = None, *, ordered: Value | None = None
) -> Factor:
    if isinstance(x, Numbers) and x.kind == "numeric" and isinstance(levels, Numbers):
        x = Numbers(numbers(x))  # So that both sides are spelt as reals.
    factor = as_factor(x).observed()
    codes, names = factor.codes, list(factor.levels)
    if levels is not None:
        names = list(as_factor(levels).labels)
        if len(set(names)) < len(names):
            raise FormulaError("a level is listed twice")
        positions = pd.Index(names).get_indexer(factor.levels)
        if (positions < 0).any():
            absent = factor.levels[positions.argmin()]
            raise FormulaError(f"the value {quoted(absent)} is not in levels.{suggestion(absent, names)}")
        codes = positions[codes]
    if labels is not None:
        if len(as_factor(labels).codes) != len(names):
            raise FormulaError(f"labels must have one entry for each level: {listing(names)}")
        names = list(as_factor(labels).labels)
    is_ordered = _flag(ordered, "ordered", factor.kind == "ordered")
    return Factor(*merged_levels(codes, names), "ordered" if is_ordered else "factor")


def _ordered(x: Value, levels: Value | None = None, labels: Value | None = None) -> Value:
    return replace(_factor(x, levels, labels), kind="ordered")


def _relevel(x: Value, ref: Value) -> Value:
    if isinstance(x, Numbers) or x.kind == "ordered":
        raise FormulaError(
            "only an unordered factor has a reference level. Make it one with factor(x, ordered = FALSE)"
        )
    if isinstance(ref, Numbers):
        position = _scalar(ref, "ref")
        if position not in range(1, len(x.levels) + 1):
            raise FormulaError(f"ref must be a level in quotes, or a position from 1 to {len(x.levels)}")
        name = x.levels[int(position) - 1]
    elif len(ref.codes) == 1:
        name = ref.labels[0]
    else:
        raise FormulaError("ref must be one level, in quotes")
    present = x.observed().levels
    if name not in present:
        raise FormulaError(
            f"no sample has the level {quoted(name)}, only {listing(present)}.{suggestion(name, present)}"
        )
    return _factor(x, text([name, *(level for level in x.levels if level != name)]))


def _as_numeric(x: Value) -> Value:
    if isinstance(x, Factor) and x.kind != "logical":
        raise FormulaError(
            "this is a factor, so R would give the positions of the levels (1, 2, 3) and not their values. "
            "Add a numeric column to the sample table instead"
        )
    return Numbers(_vector(x))


def _concatenate(first: Value, /, *others: Value) -> Value:
    items = (first, *others)
    if all(isinstance(item, Numbers) for item in items):
        return Numbers(np.concatenate([_vector(item) for item in items]))
    return text([label for item in items for label in as_factor(item).labels])


def learning_from(fitted: slice) -> dict[str, Callable[..., Value]]:
    """The functions that take a centre, a scale or knots from the data, taking them from these rows."""
    learners: dict[str, Callable[..., Value]] = {"scale": _scale, "poly": _poly, "ns": _ns, "bs": _bs}
    learners |= {"splines::ns": _ns, "splines::bs": _bs}
    return {name: partial(function, fitted) for name, function in learners.items()}


LEARNERS = learning_from(slice(None))

FUNCTIONS: dict[str, Callable[..., Value]] = {
    "I": lambda x: x,
    "log": _log,
    "log2": _elementwise(np.log2),
    "log10": _elementwise(np.log10),
    "log1p": _elementwise(np.log1p),
    "sqrt": _elementwise(np.sqrt),
    "exp": _elementwise(np.exp),
    "abs": _elementwise(np.abs),
    **LEARNERS,
    "factor": _factor,
    "as.factor": lambda x: as_factor(x),
    "ordered": _ordered,
    "relevel": _relevel,
    "as.numeric": _as_numeric,
    "c": _concatenate,
}
