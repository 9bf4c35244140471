"""R's polynomial and spline bases."""

import numpy as np

from cytepool.arrays import Floats
from cytepool.errors import FormulaError
from cytepool.runtime.threads import serial_blas


@serial_blas()
def orthogonal_polynomials(x: Floats, degree: int, fitted: slice = slice(None)) -> Floats:
    """Degrees 1 to `degree`, orthonormal over `x[fitted]`, each with a positive leading coefficient."""
    distinct = len(np.unique(x[fitted]))
    if degree >= distinct:
        raise FormulaError(f"the degree, {degree}, must be below the number of distinct values, {distinct}")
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
                raise FormulaError("too many values are tied to place the knots: give `knots`, or a lower df")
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
