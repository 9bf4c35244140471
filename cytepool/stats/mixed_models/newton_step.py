"""Newton's step on the profiled criterion, and the point to which it leads.

A variance moves in x = log(1 + change / stride), where the stride is its natural scale: in that a balanced
design's criterion is convex. It stops at exactly zero. A covariance turns the larger of its
two axes (see `criterion.shape`).
"""

from typing import NamedTuple

import numpy as np

from cytepool.arrays import Flags, Floats
from cytepool.compiled import inline
from cytepool.stats.mixed_models.criterion import Shape, gradient
from cytepool.stats.mixed_models.evaluation import Records
from cytepool.stats.mixed_models.structure import Structure, Term
from cytepool.stats.numerics.lanes import View, view_kernel

_LARGEST_OFFSET = 2.0
"""Bounds stride - g, so that the valley in which all ratios grow together is straight."""
_LONGEST_STEP = 2.5
_SMALLEST_RIDGE = 1e-10
_RIDGE_ATTEMPTS = 40


class Proposal(NamedTuple):
    """A step for each feature."""

    step: Floats
    scale: Floats
    stride: Floats
    gain: Floats
    """The fall in the criterion that the step promises."""
    length: Floats
    """Its largest coordinate. A variance that a covariance bends around is measured against itself."""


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


@view_kernel
def _bounded_steps(
    gradients: View, hessians: View, lower: View, upper: View, steps: View, free: View, system: View
) -> None:
    """Minimise g'x + x'Hx / 2 with lower <= x <= upper, by active sets. An indefinite H gets a ridge.

    One call of SciPy's bounded solvers takes longer than a small study's whole fit of a feature.
    """
    for item in range(len(steps)):
        gradient, hessian, x = gradients[item], hessians[item], steps[item]
        ridge = _SMALLEST_RIDGE
        for i in range(len(x)):
            room = -lower[item, i] if gradient[i] > 0.0 else upper[item, i]
            free[i] = 1.0 if room > 0.0 else 0.0
            ridge = max(ridge, -2.0 * hessian[i, i] * free[i])
        for _ in range(_RIDGE_ATTEMPTS + len(x)):
            if not _solve_free(gradient, hessian, ridge, x, free, system):
                ridge *= 4.0
            elif not _advance(lower[item], upper[item], x, free, system):
                break


def _entries(term: Term, values: Floats, off_diagonal: float = 1.0) -> Floats:
    """The term's part of `values` (features, K) as symmetric matrices."""
    matrices = values[:, term.axes, None] * np.eye(term.size)
    for pair, a, b in term.pairs:
        i, j = a - term.first, b - term.first
        matrices[:, i, j] = matrices[:, j, i] = off_diagonal * values[:, pair]
    return matrices


def turn_null_axes(structure: Structure, points: Floats, records: Records, df: Floats) -> Flags:
    """Turn a term's axes of variance zero, if it has several, to the eigenvectors of the gradient.

    Their order is otherwise arbitrary, and a way down could lie between them. Returns who was turned.
    """
    turned = np.zeros(len(points), dtype=bool)
    for term in structure.correlated_terms:
        tied = points[:, term.axes.stop - 2, 0] == 0
        if not tied.any():
            continue
        chosen, matrices = points[tied], _entries(term, gradient(records[tied], df[tied]), 0.5)
        null = chosen[:, term.axes, 0] == 0
        keep_in_place = (1 + np.abs(matrices).sum(axis=(1, 2)))[:, None] * np.arange(-term.size, 0) * ~null
        matrices = matrices * null[:, :, None] * null[:, None, :] + keep_in_place[:, None] * np.eye(term.size)
        term.turn(chosen, np.linalg.eigh(matrices)[1].swapaxes(1, 2) @ term.directions(chosen))
        points[tied] = chosen
        turned |= tied
    return turned


def propose(structure: Structure, points: Floats, shape: Shape) -> Proposal:
    """The step to the lowest point, within bounds, of the quadratic that has this `shape`."""
    ratios, scale = points[:, :, 0], shape.scale
    stride = np.where(structure.is_variance, np.minimum(scale, ratios + _LARGEST_OFFSET), scale)
    slope, hessian = shape.gradient * stride, shape.hessian * (stride[:, :, None] * stride[:, None, :])
    np.einsum("gkk->gk", hessian)[:] += slope * structure.is_variance
    lower = np.maximum(np.log1p(-ratios / stride), -2 * _LONGEST_STEP)
    upper = np.full(ratios.shape, _LONGEST_STEP)
    for pair, a, _ in structure.pairs:
        upper[:, pair] = (ratios[:, a] > 0) + 0.3 * ratios[:, a] / stride[:, pair]
        lower[:, pair] = -upper[:, pair]
    step, size = np.zeros(slope.shape), structure.n_components
    _bounded_steps(
        *map(View, (slope, hessian, lower, upper, step, np.empty(size), np.empty((size, size + 1))))
    )
    sizes = np.abs(step)
    for pair, a, _ in structure.pairs:
        stretch = np.where(ratios[:, a] > 0, stride[:, a] / ratios[:, a], 1e3)
        sizes[:, pair] = stretch * np.maximum(sizes[:, pair], sizes[:, a])
    return Proposal(step, scale, stride, -0.5 * np.einsum("gk,gk->g", slope, step), sizes.max(axis=1))


def move(structure: Structure, points: Floats, proposal: Proposal) -> Floats:
    """The points after a step. A covariance matrix gets its new axes, and loses any negative variance."""
    ratios, moved, (step, scale, stride, *_) = points[:, :, 0], points.copy(), proposal
    entries = np.maximum(ratios + stride * np.expm1(step), 0) * (step > np.log1p(-ratios / stride))
    moved[:, :, 0] = entries * structure.is_variance
    for pair, a, _ in structure.pairs:
        shrinkage = np.where(entries[:, a] < ratios[:, a], entries[:, a] / ratios[:, a], 1)
        entries[:, pair] = stride[:, pair] * step[:, pair] * shrinkage
    for term in structure.correlated_terms:
        matrices = _entries(term, entries)
        covariances = np.tril(matrices, -1)
        matrices += covariances / (scale + entries - ratios)[:, None, term.axes] @ covariances.swapaxes(1, 2)
        variances, axes = np.linalg.eigh(-matrices)
        rank = (entries[:, term.axes] > 0).sum(axis=1, keepdims=True)
        moved[:, term.axes, 0] = np.maximum(-variances, 0) * (np.arange(term.size) < rank)
        term.turn(moved, axes.swapaxes(1, 2) @ term.directions(points))
    return moved
