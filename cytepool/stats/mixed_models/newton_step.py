"""Newton's step on the profiled criterion, and the point to which it leads.

A variance moves in x = log(1 + change / stride), where the stride is its natural scale: in that a balanced
design's criterion is convex. It stops at exactly zero. A covariance turns the larger of its
two axes (see `criterion.shape`).
"""

import math
from typing import NamedTuple

import numpy as np

from cytepool.runtime.compiled import inline, step
from cytepool.stats.mixed_models.structure import Layout, Structure
from cytepool.stats.numerics.jacobi import diagonalize
from cytepool.stats.numerics.lanes import View

_LARGEST_OFFSET = 2.0
"""Bounds stride - g, so that the valley in which all ratios grow together is straight."""
_LONGEST_STEP = 2.5
_SMALLEST_RIDGE = 1e-10
_RIDGE_ATTEMPTS = 40


class Step(NamedTuple):
    """One feature's step, with an element for each component."""

    x: View
    scale: View
    """See `criterion.Shape`."""
    stride: View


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
    size, fraction, blocked, wall = len(x), 1.0, -1, 0.0
    for i in range(size):
        move = system[i, size]
        bound = lower[i] if move < 0.0 else upper[i]
        if abs(bound - x[i]) < fraction * abs(move):
            fraction, blocked, wall = (bound - x[i]) / move, i, bound
    for i in range(size):
        x[i] += fraction * system[i, size]
    if blocked >= 0:
        x[blocked], free[blocked] = wall, 0.0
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
    layout: Layout, point: View, gradient: View, hessian: View, step: Step, scratch: Scratch
) -> tuple[float, float]:
    """Make `step` Newton's within the bounds, given its scale. The derivatives become those in x.

    Returns the fall in the criterion that it promises, and its length: its largest coordinate, where a
    variance that a covariance bends around is measured against itself.
    """
    (x, scale, stride), pairs = step, layout.pairs
    for k in range(len(x)):
        stride[k] = min(scale[k], point[k, 0] + _LARGEST_OFFSET) if layout.entry[k, k] == k else scale[k]
    for k in range(len(x)):
        gradient[k] *= stride[k]
        for j in range(len(x)):
            hessian[k, j] *= stride[k] * stride[j]
        hessian[k, k] += gradient[k] * (layout.entry[k, k] == k)
        scratch.lower[k] = max(math.log1p(-point[k, 0] / stride[k]), -2.0 * _LONGEST_STEP)
        scratch.upper[k] = _LONGEST_STEP
    for i in range(len(pairs)):
        pair, larger = pairs[i, 0], point[pairs[i, 1], 0]
        scratch.upper[pair] = (larger > 0.0) + 0.3 * larger / stride[pair]
        scratch.lower[pair] = -scratch.upper[pair]
    _minimize_in_box(gradient, hessian, x, scratch)
    gain, length = 0.0, 0.0
    for k in range(len(x)):
        gain, length = gain - 0.5 * gradient[k] * x[k], max(length, abs(x[k]))
    for i in range(len(pairs)):
        pair, a = pairs[i, 0], pairs[i, 1]
        stretch = stride[a] / point[a, 0] if point[a, 0] > 0.0 else 1e3
        length = max(length, stretch * max(abs(x[pair]), abs(x[a])))
    return gain, length


@inline
def _turn(
    layout: Layout, first: int, size: int, point: View, scale: View, moved: View, scratch: Scratch
) -> None:
    """Give a term the axes of its new covariance matrix, which loses any negative variance."""
    entries, matrix, axes, rank = scratch.entries, scratch.matrix, scratch.axes, 0
    for i in range(size):
        rank += entries[first + i] > 0.0
        for j in range(i + 1):
            value = entries[layout.entry[first + i, first + j]]
            for a in range(first, first + j):  # The bend: see `criterion`.
                both = entries[layout.entry[first + i, a]] * entries[layout.entry[first + j, a]]
                value += both / (scale[a] + entries[a] - point[a, 0])
            matrix[i, j] = matrix[j, i] = value
        for r in range(len(axes)):
            axes[i, r] = point[first + i, 1 + r]
    diagonalize(matrix, size, axes)
    for i in range(size):
        for j in range(i + 1):
            component = moved[layout.entry[first + i, first + j]]
            component[0] = max(matrix[i, i], 0.0) if i == j and i < rank else 0.0
            for r in range(len(axes)):
                component[1 + r] = axes[i, r] + axes[j, r] * (i != j)


@step
def move(layout: Layout, point: View, step: Step, moved: View, scratch: Scratch) -> None:
    """Make `moved` the point to which `step` leads."""
    (x, scale, stride), entries, pairs = step, scratch.entries, layout.pairs
    for k in range(len(x)):
        g = point[k, 0]
        is_inside = x[k] >= 0.0 or x[k] > math.log1p(-g / stride[k])
        moved[k, 0] = entries[k] = max(g + stride[k] * math.expm1(x[k]), 0.0) if is_inside else 0.0
    for i in range(len(pairs)):
        pair, a = pairs[i, 0], pairs[i, 1]
        entries[pair] = (
            stride[pair] * x[pair] * (entries[a] / point[a, 0] if entries[a] < point[a, 0] else 1.0)
        )
    for i in range(len(layout.correlated)):
        _turn(layout, layout.correlated[i, 0], layout.correlated[i, 1], point, scale, moved, scratch)
