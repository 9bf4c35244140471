"""Newton's method on the profiled deviance, for a block of features at once."""

import math
from typing import Any, NamedTuple

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.runtime.compiled import inline, pasted
from cytepool.stats.mixed_models.deviance import deviance_derivatives, profiled_deviance
from cytepool.stats.mixed_models.features import Features
from cytepool.stats.mixed_models.interpolation import LogDeterminant
from cytepool.stats.mixed_models.newton_step import Scratch, Step, allocate_scratch, move, propose
from cytepool.stats.mixed_models.quasi_newton import QuasiNewton
from cytepool.stats.mixed_models.structure import Layout, Structure
from cytepool.stats.numerics.lanes import View, flat, view_kernel
from cytepool.stats.numerics.status import Status
from cytepool.stats.numerics.tiles import copy

_LAST_STEP = 3e-4
"""A Newton step this short is taken without another evaluation: it leaves an error of about its square.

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

    thetas: Floats
    deviance: Floats
    status: Integers
    scale: Floats
    """See `DevianceDerivatives`."""


class _Trials(NamedTuple):
    """For each active descent, what was found at its trial: the deviance, then its `DevianceDerivatives`."""

    deviance: View
    cancelled: View
    """y'Wy / y'Py: how much cancels in y'Py."""
    hessian_error: View
    """See `QuasiNewton`."""
    gradient: View
    hessian: View
    scale: View
    residual_df: View


class _Descents(NamedTuple):
    """The state of each descent."""

    theta: View
    """The lowest so far."""
    lowest: View
    x: View
    scale: View
    unit: View
    decrease: View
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
def _largest_ratio(theta: View) -> float:
    largest = 0.0
    for k in range(len(theta)):
        largest = max(largest, theta[k, 0])
    return largest


@inline
def _has_no_minimum(residual_df: float, ahead: View, decrease: float, has_stalled: bool, theta: View) -> bool:
    """The three signs that the deviance falls for ever, as the residual variance goes to zero.

    1. The residual df have vanished.
    2. The step `ahead` still gains, at a ratio where rounding swamps the residuals.
    3. With as many effects as samples it falls so slowly that rounding stalls the descent at a huge ratio.
    """
    return (
        residual_df < 1e-5
        or (_largest_ratio(ahead) > 1e10 and decrease > 0.1)
        or (has_stalled and _largest_ratio(theta) > 1e8)
    )


@inline
def _is_near(theta: View, known: View, scale: View) -> bool:
    """On the same face of the boundary, and close in each variance and its direction."""
    for k in range(len(theta)):
        cosine = 0.0
        for r in range(1, len(theta[k])):
            cosine += theta[k, r] * known[k, r]
        distance = abs(theta[k, 0] - known[k, 0]) + known[k, 0] * (1.0 - cosine * cosine)
        if not distance < _SAME_BASIN * scale[k] or (theta[k, 0] > 0.0) != (known[k, 0] > 0.0):
            return False
    return True


@pasted
def _iterate(
    layout: Layout, descents: _Descents, w: int, found: _Trials, i: int, is_last: bool, scratch: Scratch
) -> int:
    """One iteration of descent `w`, whose trial is row `i` of `found`. Returns its status."""
    theta, trial = descents.theta[w], descents.trial[w]
    step = Step(descents.x[w], descents.scale[w], descents.unit[w])
    rounding = 1e-15 * descents.n_observed[w] * (10.0 + found.cancelled[i] + _largest_ratio(trial))

    # Accept a trial that is lower, with Newton's step from there. Halve a step that went uphill.
    is_valid = math.isfinite(found.deviance[i]) and _is_finite(flat(found.hessian[i]))
    is_lower = is_valid and found.deviance[i] <= descents.lowest[w] + rounding
    if is_lower:
        copy(flat(trial), flat(theta))
        copy(found.scale[i], step.scale)
        descents.lowest[w] = found.deviance[i]
        descents.decrease[w], descents.length[w] = propose(
            layout, theta, found.gradient[i], found.hessian[i], step, scratch
        )
    elif math.isinf(descents.lowest[w]):
        return _NOT_CONVERGED
    else:
        for k in range(len(step.x)):
            step.x[k] *= 0.5
        descents.length[w] *= 0.5
    move(layout, theta, step, trial, scratch)

    # A step that is short or gains only rounding is the last, and is taken on trust.
    decrease, length = descents.decrease[w], descents.length[w]
    is_short = length * max(length, found.hessian_error[i]) < _LAST_STEP**2
    has_converged = (is_short or decrease < rounding) if is_lower else length < 1e-3 * _LAST_STEP
    if has_converged and is_lower and length < 0.1:
        copy(flat(trial), flat(theta))
        descents.lowest[w] -= decrease

    has_stalled = descents.is_saturated[w] > 0 and (has_converged or is_last)
    residual_df = found.residual_df[i] if is_lower and found.hessian_error[i] == 0.0 else math.inf
    if _has_no_minimum(residual_df, trial, decrease, has_stalled, theta):
        return _EXACT_FIT
    if has_converged:
        return _OK if rounding < _MOST_ROUNDING * descents.n_observed[w] else _NOT_CONVERGED
    return _NOT_CONVERGED if is_last or _is_near(trial, descents.known[w], step.scale) else _GOING


@view_kernel
def _iterate_all(
    layout: Layout, descents: _Descents, active: View, found: _Trials, is_last: bool, scratch: Scratch
) -> None:
    for i in range(len(active)):
        descents.status[active[i]] = _iterate(layout, descents, active[i], found, i, is_last, scratch)


def _rotate_null_axes(structure: Structure, thetas: Floats, gradient: Floats) -> Integers:
    """Rotate a term's axes of variance zero, if it has several, to the eigenvectors of the gradient.

    Their order is otherwise arbitrary, and a way down could lie between them. Returns which were rotated.
    """
    rotated = np.zeros(len(thetas), dtype=bool)
    for term in structure.correlated_terms:
        tied = thetas[:, term.axes.stop - 2, 0] == 0
        if not tied.any():
            continue
        chosen, matrices = thetas[tied], term.entries(gradient[tied], 0.5)
        null = chosen[:, term.axes, 0] == 0
        keep_in_place = (1 + np.abs(matrices).sum(axis=(1, 2)))[:, None] * np.arange(-term.size, 0) * ~null
        matrices = matrices * null[:, :, None] * null[:, None, :] + keep_in_place[:, None] * np.eye(term.size)
        term.set_axes(chosen, np.linalg.eigh(matrices)[1].swapaxes(1, 2) @ term.directions(chosen))
        thetas[tied] = chosen
        rotated |= tied
    return np.flatnonzero(rotated)


def _evaluate_trials(
    features: Features, evaluate: QuasiNewton, active: Integers, trials: Floats, lengths: Floats
) -> _Trials:
    """For the `active` descents, whose steps had `lengths`. Axes of variance zero may be rotated in place."""
    structure, thetas, which = features.structure, trials.take(active, axis=0), evaluate.which.take(active)
    records, df = evaluate(active, thetas, lengths.take(active)), features.df.take(which)
    derivatives = deviance_derivatives(structure, thetas, records, df)
    if len(rotated := _rotate_null_axes(structure, thetas, derivatives.gradient)):
        trials[active[rotated]] = thetas = thetas[rotated]
        again = deviance_derivatives(
            structure, thetas, evaluate(active[rotated], thetas, lengths[active[rotated]]), df[rotated]
        )
        for whole, part in zip(derivatives, again, strict=True):
            whole[rotated] = part
    cancelled = features.products[which, -1] / records["quadratic"]
    return _Trials(
        *map(View, (profiled_deviance(records, df), cancelled, records["hessian_error"], *derivatives))
    )


def by_zero_variances(thetas: Floats) -> Integers:
    """An order in which neighbours have the same variances at zero, whose columns can then be skipped."""
    return np.lexsort(thetas[:, :, 0].T > 0)


def descend(
    features: Features,
    which: Integers,
    start: Floats,
    shared: LogDeterminant | None,
    known: Floats | None = None,
) -> Minima:
    """Go downhill from `start`, for the features `which`, in which one may occur several times.

    A descent that is about to reach its `known` minimum is given up, as not converged.
    """
    structure, evaluate, count = features.structure, QuasiNewton(features, which, shared), len(start)
    n_observed = features.n_observed[which]
    state: dict[str, Any] = {name: np.zeros(start.shape[:2]) for name in Step._fields} | {
        "theta": start.copy(),
        "lowest": np.full(count, np.inf),
        "decrease": np.zeros(count),
        "length": np.full(count, np.inf),
        "trial": start.copy(),
        "status": np.full(count, _GOING, np.int32),
        "n_observed": n_observed,
        "is_saturated": (structure.n_effects >= n_observed).astype(np.int32),
        "known": np.full(start.shape, np.nan) if known is None else known,
    }
    descents = _Descents(**{name: View(array) for name, array in state.items()})
    scratch = allocate_scratch(structure)
    active, iteration = by_zero_variances(start), 0
    while len(active):
        iteration += 1
        found = _evaluate_trials(features, evaluate, active, state["trial"], state["length"])
        _iterate_all(structure.layout, descents, View(active), found, iteration == _MAX_ITERATIONS, scratch)
        active = active[state["status"].take(active) == _GOING]
    return Minima(state["theta"], state["lowest"], state["status"].astype(np.int64), state["scale"])
