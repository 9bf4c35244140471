"""Newton's method on the profiled criterion, for a block of features at once.

A variance moves in x = log(1 + change / stride), where the stride is its natural scale: in that a balanced
design's criterion is convex. It stops at exactly zero. A covariance turns the larger of its
two axes (see `criterion.shape`). Features leave the loop as they converge.
"""

from typing import NamedTuple

import numpy as np

from cytepool.arrays import Flags, Floats, Integers
from cytepool.stats.mixed_models import criterion
from cytepool.stats.mixed_models.bounded_step import bounded_newton_steps
from cytepool.stats.mixed_models.evaluation import DERIVATIVES, Records
from cytepool.stats.mixed_models.features import Features
from cytepool.stats.mixed_models.structure import Structure, Term
from cytepool.stats.numerics.status import Status

_MAX_RATIO = 1e10
"""Past this variance ratio rounding swamps the residuals, and the effects count as reproducing the values."""

_MAX_SATURATED_RATIO = 1e8
"""With as many effects as samples, a descent that ends past this ratio was stopped by rounding."""

_NO_RESIDUAL = 1e-5
"""With as many effects as samples the criterion can fall, ever more slowly, as the residual df vanish."""

_LARGEST_OFFSET = 2.0
"""Bounds stride - g, so that the valley in which all ratios grow together is straight."""
_LONGEST_STEP = 2.5
_LAST_STEP = 3e-4
"""A Newton step this short is taken without another look: it leaves an error of about its square."""
_MOST_ROUNDING = 1e-4
"""For each sample. More takes weights about 1e11 apart, and then the minimum cannot be found."""
_SAME_BASIN = 0.3
_MAX_ITERATIONS = 300


class Minima(NamedTuple):
    """Where each descent ended."""

    points: Floats
    criterion: Floats
    status: Integers
    scale: Floats
    """See `criterion.Shape`."""


class _Proposal(NamedTuple):
    step: Floats
    scale: Floats
    stride: Floats
    gain: Floats
    """The fall in the criterion that the step promises."""
    length: Floats
    """Its largest coordinate. A variance that a covariance bends around is measured against itself."""


def _entries(term: Term, values: Floats, off_diagonal: float = 1.0) -> Floats:
    """The term's part of `values` (features, K) as symmetric matrices."""
    matrices = values[:, term.axes, None] * np.eye(term.size)
    for pair, a, b in term.pairs:
        i, j = a - term.first, b - term.first
        matrices[:, i, j] = matrices[:, j, i] = off_diagonal * values[:, pair]
    return matrices


def _turn_null_axes(structure: Structure, points: Floats, slope: Floats) -> Flags:
    """Turn a term's axes of variance zero, if it has several, to the eigenvectors of the gradient.

    Their order is otherwise arbitrary, and a way down could lie between them. Returns who was turned.
    """
    turned = np.zeros(len(points), dtype=bool)
    for term in (term for term in structure.terms if term.size > 1):
        tied = points[:, term.axes.stop - 2, 0] == 0
        if not tied.any():
            continue
        chosen, matrices = points[tied], _entries(term, slope[tied], 0.5)
        null = chosen[:, term.axes, 0] == 0
        keep_in_place = (1 + np.abs(matrices).sum(axis=(1, 2)))[:, None] * np.arange(-term.size, 0) * ~null
        matrices = matrices * null[:, :, None] * null[:, None, :] + keep_in_place[:, None] * np.eye(term.size)
        term.turn(chosen, np.linalg.eigh(matrices)[1].swapaxes(1, 2) @ term.directions(chosen))
        points[tied] = chosen
        turned |= tied
    return turned


def _propose(structure: Structure, points: Floats, records: Records, df: Floats) -> _Proposal:
    ratios = points[:, :, 0]
    slope, hessian, scale = criterion.shape(structure, points, records, df)
    stride = np.where(structure.is_variance, np.minimum(scale, ratios + _LARGEST_OFFSET), scale)
    slope *= stride
    hessian *= stride[:, :, None] * stride[:, None, :]
    np.einsum("gkk->gk", hessian)[:] += slope * structure.is_variance
    lower = np.maximum(np.log1p(-ratios / stride), -2 * _LONGEST_STEP)
    upper = np.full(ratios.shape, _LONGEST_STEP)
    for pair, a, _ in structure.pairs:
        upper[:, pair] = (ratios[:, a] > 0) + 0.3 * ratios[:, a] / stride[:, pair]
        lower[:, pair] = -upper[:, pair]
    step = bounded_newton_steps(slope, hessian, lower, upper)
    sizes = np.abs(step)
    for pair, a, _ in structure.pairs:
        stretch = np.where(ratios[:, a] > 0, stride[:, a] / ratios[:, a], 1e3)
        sizes[:, pair] = stretch * np.maximum(sizes[:, pair], sizes[:, a])
    return _Proposal(step, scale, stride, -0.5 * np.einsum("gk,gk->g", slope, step), sizes.max(axis=1))


def _move(structure: Structure, points: Floats, step: Floats, scale: Floats, stride: Floats) -> Floats:
    """The points after a step. A covariance matrix gets its new axes, and loses any negative variance."""
    ratios, moved = points[:, :, 0], points.copy()
    entries = np.maximum(ratios + stride * np.expm1(step), 0) * (step > np.log1p(-ratios / stride))
    moved[:, :, 0] = entries * structure.is_variance
    for pair, a, _ in structure.pairs:
        shrinkage = np.where(entries[:, a] < ratios[:, a], entries[:, a] / ratios[:, a], 1)
        entries[:, pair] = stride[:, pair] * step[:, pair] * shrinkage
    for term in (term for term in structure.terms if term.size > 1):
        matrices = _entries(term, entries)
        covariances = np.tril(matrices, -1)
        matrices += covariances / (scale + entries - ratios)[:, None, term.axes] @ covariances.swapaxes(1, 2)
        variances, axes = np.linalg.eigh(-matrices)
        rank = (entries[:, term.axes] > 0).sum(axis=1, keepdims=True)
        moved[:, term.axes, 0] = np.maximum(-variances, 0) * (np.arange(term.size) < rank)
        term.turn(moved, axes.swapaxes(1, 2) @ term.directions(points))
    return moved


def _rounding_error(features: Features, which: Integers, points: Floats, quadratic: Floats) -> Floats:
    """About how far rounding can move the criterion: y'Py and the pivots are differences."""
    lost = features.products[which, -1] / quadratic + points[:, :, 0].max(axis=1)
    return 1e-15 * features.n_observed[which] * (10 + lost)


def _is_near(points: Floats, known: Floats, scale: Floats) -> Flags:
    """On the same face of the boundary, and close in each variance and its direction."""
    ratios, known_ratios = points[:, :, 0], known[:, :, 0]
    alignment = np.einsum("gkr,gkr->gk", points[:, :, 1:], known[:, :, 1:]) ** 2
    close = np.abs(ratios - known_ratios) + known_ratios * (1 - alignment) < _SAME_BASIN * scale
    return np.asarray((close & ((ratios > 0) == (known_ratios > 0))).all(axis=1))


def descend(features: Features, which: Integers, start: Floats, known: Floats | None = None) -> Minima:
    """Go downhill from `start`, for the features `which`, in which one may occur several times.

    A descent that is about to reach its `known` minimum is given up, as not converged.
    """
    structure, evaluate = features.structure, features.evaluator(DERIVATIVES)
    proposal = _Proposal(*np.zeros((3, *start.shape[:2])), *np.zeros((2, len(start))))
    unfinished = np.full(len(start), Status.NOT_CONVERGED)
    minima = Minima(start.copy(), np.full(len(start), np.inf), unfinished, proposal.scale)
    active, trial = np.arange(len(start)), start.copy()
    for _ in range(_MAX_ITERATIONS):
        if not len(active):
            break
        feature = which[active]
        df, records = features.df[feature], evaluate(feature, trial)
        if len(structure.pairs):
            turned = _turn_null_axes(structure, trial, criterion.gradient(records, df))
            if turned.any():
                records[turned] = evaluate(feature[turned], trial[turned])
        value = criterion.criterion(records, df)
        noise = _rounding_error(features, feature, trial, records["quadratic"])
        vanishing = criterion.residual_df(trial, records, df) < _NO_RESIDUAL
        fresh = _propose(structure, trial, records, df)
        better = (value <= minima.criterion[active] + noise) & np.isfinite(fresh.gain + value)
        accepted, rejected = active[better], active[~better]
        minima.points[accepted], minima.criterion[accepted] = trial[better], value[better]
        for kept, new in zip(proposal, fresh, strict=True):
            kept[accepted] = new[better]
        proposal.step[rejected] *= 0.5
        proposal.length[rejected] *= 0.5

        step, scale, stride, gain, length = (field[active] for field in proposal)
        converged = np.where(better, (length < _LAST_STEP) | (gain < noise), length < 1e-3 * _LAST_STEP)
        trial = _move(structure, minima.points[active], step, scale, stride)
        last = converged & better & (length < 0.1)
        minima.points[active[last]] = trial[last]
        minima.criterion[active[last]] -= gain[last]
        minima.status[active[converged & (noise < _MOST_ROUNDING * features.n_observed[feature])]] = Status.OK
        unbounded = vanishing & better | (trial[:, :, 0].max(axis=1) > _MAX_RATIO) & (gain > 0.1)
        minima.status[active[unbounded]] = Status.EXACT_FIT
        going = ~(converged | unbounded)
        if known is not None:
            going &= ~_is_near(trial, known[active], scale)
        active, trial = active[going], trial[going]
    saturated = structure.pattern.first.array[-1] >= features.n_observed[which]
    minima.status[saturated & (minima.points[:, :, 0].max(axis=1) > _MAX_SATURATED_RATIO)] = Status.EXACT_FIT
    minima.status[np.isinf(minima.criterion)] = Status.NOT_CONVERGED
    return minima
