"""Newton's step on the profiled deviance, and the theta to which it leads.

A variance moves in x = log(1 + change / unit), where the unit is its natural scale: in that a balanced
design's deviance is convex. It stops at exactly zero. A covariance rotates the larger of its two axes
(see `deviance`).
"""

import math
from typing import NamedTuple

import numpy as np

from cytepool.runtime.compiled import inline, step
from cytepool.stats.mixed_models.structure import Layout, Structure
from cytepool.stats.numerics.lanes import View

_LARGEST_OFFSET = 2.0
"""Bounds unit - g, so that the valley in which all ratios grow together is straight."""
_LONGEST_STEP = 2.5
_SMALLEST_RIDGE = 1e-10
_RIDGE_ATTEMPTS = 40
_MAX_SWEEPS = 30


class Step(NamedTuple):
    """One feature's step, with an element for each component."""

    x: View
    scale: View
    """See `DevianceDerivatives`."""
    unit: View


class Scratch(NamedTuple):
    """Room for working out one feature's step."""

    lower: View
    upper: View
    free: View
    entries: View
    system: View
    matrix: View
    axes: View


def allocate_scratch(structure: Structure) -> Scratch:
    k, width = structure.columns.shape[1:]
    return Scratch(*map(View, map(np.zeros, (k, k, k, k, (k, k + 1), (width, width), (width, width)))))


@inline
def _solve_free(gradient: View, hessian: View, ridge: float, x: View, free: View, system: View) -> bool:
    """Newton's move from x in the free coordinates, into the last column of `system`.

    Gauss-Jordan elimination; False if the free part of H + ridge I is not positive definite.
    """
    size = len(x)
    for i in range(size):
        slope = gradient[i] + ridge * x[i]
        for j in range(size):
            slope += hessian[i, j] * x[j]
            system[i, j] = hessian[i, j] * free[i] * free[j]
        system[i, i] += ridge + (1.0 - free[i])
        system[i, size] = -slope * free[i]
    for i in range(size):
        if not system[i, i] > 0.0:
            return False
        for j in range(size, i - 1, -1):
            system[i, j] /= system[i, i]
        for k in range(size):
            if k != i:
                for j in range(size, i - 1, -1):
                    system[k, j] -= system[k, i] * system[i, j]
    return True


@inline
def _advance(lower: View, upper: View, x: View, free: View, system: View) -> bool:
    """Move x as far as the box allows. If a bound stops it, hold that coordinate there and return True."""
    size, fraction, blocked, limit = len(x), 1.0, -1, 0.0
    for i in range(size):
        move = system[i, size]
        bound = lower[i] if move < 0.0 else upper[i]
        if abs(bound - x[i]) < fraction * abs(move):
            fraction, blocked, limit = (bound - x[i]) / move, i, bound
    for i in range(size):
        x[i] += fraction * system[i, size]
    if blocked >= 0:
        x[blocked], free[blocked] = limit, 0.0
    return blocked >= 0


@inline
def _minimize_in_box(gradient: View, hessian: View, x: View, scratch: Scratch) -> None:
    """Minimise g'x + x'Hx / 2 with lower <= x <= upper, by active sets. An indefinite H gets a ridge.

    One call of SciPy's bounded solvers takes longer than a small study's whole fit of a feature.
    """
    lower, upper, free, _, system, _, _ = scratch
    ridge = _SMALLEST_RIDGE
    for i in range(len(x)):
        room = -lower[i] if gradient[i] > 0.0 else upper[i]
        x[i], free[i] = 0.0, 1.0 if room > 0.0 else 0.0
        ridge = max(ridge, -2.0 * hessian[i, i] * free[i])
    for _ in range(_RIDGE_ATTEMPTS + len(x)):
        if not _solve_free(gradient, hessian, ridge, x, free, system):
            ridge *= 4.0
        elif not _advance(lower, upper, x, free, system):
            break


@step
def propose(
    layout: Layout, theta: View, gradient: View, hessian: View, step: Step, scratch: Scratch
) -> tuple[float, float]:
    """Make `step` Newton's within the bounds, given its scale. The derivatives become those in x.

    Returns the fall in the deviance that it promises, and its length: its largest coordinate, where a
    variance that a covariance rotates is measured against itself.
    """
    (x, scale, unit), pairs = step, layout.pairs
    for k in range(len(x)):
        unit[k] = min(scale[k], theta[k, 0] + _LARGEST_OFFSET) if layout.entry[k, k] == k else scale[k]
    for k in range(len(x)):
        gradient[k] *= unit[k]
        for j in range(len(x)):
            hessian[k, j] *= unit[k] * unit[j]
        hessian[k, k] += gradient[k] * (layout.entry[k, k] == k)
        scratch.lower[k] = max(math.log1p(-theta[k, 0] / unit[k]), -2.0 * _LONGEST_STEP)
        scratch.upper[k] = _LONGEST_STEP
    for i in range(len(pairs)):
        pair, larger = pairs[i, 0], theta[pairs[i, 1], 0]
        scratch.upper[pair] = (larger > 0.0) + 0.3 * larger / unit[pair]
        scratch.lower[pair] = -scratch.upper[pair]
    _minimize_in_box(gradient, hessian, x, scratch)
    decrease, length = 0.0, 0.0
    for k in range(len(x)):
        decrease, length = decrease - 0.5 * gradient[k] * x[k], max(length, abs(x[k]))
    for i in range(len(pairs)):
        pair, a = pairs[i, 0], pairs[i, 1]
        stretch = unit[a] / theta[a, 0] if theta[a, 0] > 0.0 else 1e3
        length = max(length, stretch * max(abs(x[pair]), abs(x[a])))
    return decrease, length


@inline
def _rotate_rows(rows: View, i: int, j: int, cosine: float, sine: float) -> None:
    for k in range(len(rows[i])):
        rows[i, k], rows[j, k] = (
            cosine * rows[i, k] - sine * rows[j, k],
            sine * rows[i, k] + cosine * rows[j, k],
        )


@step
def _diagonalize(matrix: View, size: int, rows: View) -> None:
    """Jacobi's rotations make the leading `size` rows and columns of `matrix` diagonal, in falling order.

    `rows` are rotated likewise. At order two or three, a call of LAPACK would take ten times as long.
    """
    for _ in range(_MAX_SWEEPS):
        is_done = True
        for i in range(size):
            for j in range(i + 1, size):
                upper, corner, lower = matrix[i, i], matrix[i, j], matrix[j, j]
                if not (abs(corner) > 1e-17 * (abs(upper) + abs(lower)) or upper < lower):
                    continue
                is_done, half = False, 0.5 * (lower - upper)
                tangent = corner / (half + math.copysign(math.hypot(half, corner), half))
                cosine = 1.0 / math.sqrt(1.0 + tangent * tangent)
                upper, lower, sine = upper - tangent * corner, lower + tangent * corner, tangent * cosine
                if upper < lower:  # A further quarter turn swaps them.
                    upper, lower, cosine, sine = lower, upper, sine, -cosine
                _rotate_rows(rows, i, j, cosine, sine)
                _rotate_rows(matrix, i, j, cosine, sine)
                for k in range(size):
                    matrix[k, i], matrix[k, j] = matrix[i, k], matrix[j, k]
                matrix[i, i], matrix[j, j], matrix[i, j], matrix[j, i] = upper, lower, 0.0, 0.0
        if is_done:
            break


@inline
def _rotate_axes(
    layout: Layout, first: int, size: int, theta: View, scale: View, moved: View, scratch: Scratch
) -> None:
    """Give a term the axes of its new covariance matrix, which loses any negative variance."""
    entries, matrix, axes, rank = scratch.entries, scratch.matrix, scratch.axes, 0
    for i in range(size):
        rank += entries[first + i] > 0.0
        for j in range(i + 1):
            value = entries[layout.entry[first + i, first + j]]
            for a in range(first, first + j):  # See `deviance._add_rotation_curvature`.
                both = entries[layout.entry[first + i, a]] * entries[layout.entry[first + j, a]]
                value += both / (scale[a] + entries[a] - theta[a, 0])
            matrix[i, j] = matrix[j, i] = value
        for r in range(len(axes)):
            axes[i, r] = theta[first + i, 1 + r]
    _diagonalize(matrix, size, axes)
    for i in range(size):
        for j in range(i + 1):
            component = moved[layout.entry[first + i, first + j]]
            component[0] = max(matrix[i, i], 0.0) if i == j and i < rank else 0.0
            for r in range(len(axes)):
                component[1 + r] = axes[i, r] + axes[j, r] * (i != j)


@step
def move(layout: Layout, theta: View, step: Step, moved: View, scratch: Scratch) -> None:
    """Make `moved` the theta to which `step` leads."""
    (x, scale, unit), entries, pairs = step, scratch.entries, layout.pairs
    for k in range(len(x)):
        g = theta[k, 0]
        is_inside = x[k] >= 0.0 or x[k] > math.log1p(-g / unit[k])
        moved[k, 0] = entries[k] = max(g + unit[k] * math.expm1(x[k]), 0.0) if is_inside else 0.0
    for i in range(len(pairs)):
        pair, a = pairs[i, 0], pairs[i, 1]
        entries[pair] = unit[pair] * x[pair] * (entries[a] / theta[a, 0] if entries[a] < theta[a, 0] else 1.0)
    for i in range(len(layout.correlated)):
        _rotate_axes(layout, layout.correlated[i, 0], layout.correlated[i, 1], theta, scale, moved, scratch)
