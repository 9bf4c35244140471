"""Newton's method on the profiled criterion, for a block of features at once."""

import math
from typing import Any, NamedTuple

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.runtime.compiled import inline, pasted
from cytepool.stats.mixed_models.looks import Lookout, Looks
from cytepool.stats.mixed_models.newton_step import Scratch, Step, allocate_scratch, move, propose
from cytepool.stats.mixed_models.structure import Layout
from cytepool.stats.mixed_models.working_units import Features
from cytepool.stats.numerics.lanes import View, flat, view_kernel
from cytepool.stats.numerics.status import Status
from cytepool.stats.numerics.tiles import copy

_LAST_STEP = 3e-4
"""A Newton step this short is taken without another look: it leaves an error of about its square.

An estimated Hessian leaves its own error times the step's length, which must be no more.
"""
_MOST_ROUNDING = 1e-4
"""For each sample. More takes weights about 1e11 apart, and then the minimum cannot be found."""
_SAME_BASIN = 0.3
_MAX_ITERATIONS = 300
_GOING = -1
_OK, _EXACT_FIT, _NOT_CONVERGED = map(int, (Status.OK, Status.EXACT_FIT, Status.NOT_CONVERGED))


class Minima(NamedTuple):
    """Where each descent ended."""

    points: Floats
    criterion: Floats
    status: Integers
    scale: Floats
    """See `criterion.Shape`."""


class _Walks(NamedTuple):
    """The state of each descent."""

    point: View
    """The lowest so far."""
    lowest: View
    x: View
    scale: View
    stride: View
    gain: View
    length: View
    """The step from there: see `newton_step`."""
    trial: View
    """Where it leads."""
    status: View
    n_observed: View
    is_saturated: View
    """Whether there are as many effects as samples."""
    known: View
    """A minimum that need not be found again, or NaN."""


@inline
def _is_finite(values: View) -> bool:
    total = 0.0
    for index in range(len(values)):
        total += values[index]
    return math.isfinite(total)


@inline
def _largest_ratio(point: View) -> float:
    largest = 0.0
    for k in range(len(point)):
        largest = max(largest, point[k, 0])
    return largest


@inline
def _has_no_minimum(residual_df: float, ahead: View, gain: float, has_stalled: bool, point: View) -> bool:
    """The three signs that the criterion falls for ever, as the residual variance goes to zero.

    1. The residual df have vanished.
    2. The step `ahead` still gains, at a ratio where rounding swamps the residuals.
    3. With as many effects as samples it falls so slowly that rounding stalls the descent at a huge ratio.
    """
    return (
        residual_df < 1e-5
        or (_largest_ratio(ahead) > 1e10 and gain > 0.1)
        or (has_stalled and _largest_ratio(point) > 1e8)
    )


@inline
def _is_near(point: View, known: View, scale: View) -> bool:
    """On the same face of the boundary, and close in each variance and its direction."""
    for k in range(len(point)):
        cosine = 0.0
        for r in range(1, len(point[k])):
            cosine += point[k, r] * known[k, r]
        distance = abs(point[k, 0] - known[k, 0]) + known[k, 0] * (1.0 - cosine * cosine)
        if not distance < _SAME_BASIN * scale[k] or (point[k, 0] > 0.0) != (known[k, 0] > 0.0):
            return False
    return True


@pasted
def _iterate(
    layout: Layout, walks: _Walks, w: int, looks: Looks, i: int, is_last: bool, scratch: Scratch
) -> int:
    """One iteration of descent `w`, whose trial has had look `i`. Returns its status."""
    point, trial, step = walks.point[w], walks.trial[w], Step(walks.x[w], walks.scale[w], walks.stride[w])
    rounding = 1e-15 * walks.n_observed[w] * (10.0 + looks.cancelled[i] + _largest_ratio(trial))

    # Accept a trial that is lower, with Newton's step from there. Halve a step that went uphill.
    is_valid = math.isfinite(looks.value[i]) and _is_finite(flat(looks.hessian[i]))
    is_lower = is_valid and looks.value[i] <= walks.lowest[w] + rounding
    if is_lower:
        copy(flat(trial), flat(point))
        copy(looks.scale[i], step.scale)
        walks.lowest[w] = looks.value[i]
        walks.gain[w], walks.length[w] = propose(
            layout, point, looks.gradient[i], looks.hessian[i], step, scratch
        )
    elif math.isinf(walks.lowest[w]):
        return _NOT_CONVERGED
    else:
        for k in range(len(step.x)):
            step.x[k] *= 0.5
        walks.length[w] *= 0.5
    move(layout, point, step, trial, scratch)

    # A step that is short or gains only rounding is the last, and is taken on trust.
    gain, length = walks.gain[w], walks.length[w]
    is_short = length * max(length, looks.doubt[i]) < _LAST_STEP**2
    has_converged = (is_short or gain < rounding) if is_lower else length < 1e-3 * _LAST_STEP
    if has_converged and is_lower and length < 0.1:
        copy(flat(trial), flat(point))
        walks.lowest[w] -= gain

    has_stalled = walks.is_saturated[w] > 0 and (has_converged or is_last)
    residual_df = looks.residual_df[i] if is_lower and looks.doubt[i] == 0.0 else math.inf
    if _has_no_minimum(residual_df, trial, gain, has_stalled, point):
        return _EXACT_FIT
    if has_converged:
        return _OK if rounding < _MOST_ROUNDING * walks.n_observed[w] else _NOT_CONVERGED
    return _NOT_CONVERGED if is_last or _is_near(trial, walks.known[w], step.scale) else _GOING


@view_kernel
def _iterate_all(
    layout: Layout, walks: _Walks, active: View, looks: Looks, is_last: bool, scratch: Scratch
) -> None:
    for i in range(len(active)):
        walks.status[active[i]] = _iterate(layout, walks, active[i], looks, i, is_last, scratch)


def by_zero_variances(points: Floats) -> Integers:
    """An order in which neighbours have the same variances at zero, whose columns can then be skipped."""
    return np.lexsort(points[:, :, 0].T > 0)


def descend(features: Features, which: Integers, start: Floats, known: Floats | None = None) -> Minima:
    """Go downhill from `start`, for the features `which`, in which one may occur several times.

    A descent that is about to reach its `known` minimum is given up, as not converged.
    """
    structure, lookout, count = features.structure, Lookout(features, which, start), len(start)
    n_observed = features.n_observed[which]
    state: dict[str, Any] = {name: np.zeros(start.shape[:2]) for name in Step._fields} | {
        "point": start.copy(),
        "lowest": np.full(count, np.inf),
        "gain": np.zeros(count),
        "length": np.zeros(count),
        "trial": start.copy(),
        "status": np.full(count, _GOING, np.int32),
        "n_observed": n_observed,
        "is_saturated": (structure.n_effects >= n_observed).astype(np.int32),
        "known": np.full(start.shape, np.nan) if known is None else known,
    }
    walks, scratch = (
        _Walks(**{name: View(array) for name, array in state.items()}),
        allocate_scratch(structure),
    )
    active, iteration = by_zero_variances(start), 0
    while len(active):
        iteration += 1
        looks = lookout.look(active, state["trial"], state["length"])
        _iterate_all(structure.layout, walks, View(active), looks, iteration == _MAX_ITERATIONS, scratch)
        active = active[state["status"].take(active) == _GOING]
    return Minima(state["point"], state["lowest"], state["status"].astype(np.int64), state["scale"])
