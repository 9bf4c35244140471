"""Newton's method on the profiled criterion, for a block of features at once."""

from typing import NamedTuple

import numpy as np

from cytepool.arrays import Flags, Floats, Integers
from cytepool.stats.mixed_models import criterion
from cytepool.stats.mixed_models.evaluation import DERIVATIVES, Evaluator
from cytepool.stats.mixed_models.newton_step import Proposal, move, propose, turn_null_axes
from cytepool.stats.mixed_models.working_units import Features
from cytepool.stats.numerics.status import Status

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


class _Look(NamedTuple):
    """What is seen from each feature's point."""

    value: Floats
    rounding: Floats
    """About how far rounding can move the value: y'Py and the pivots are differences."""
    residual_df: Floats


def _look(features: Features, evaluate: Evaluator, which: Integers, points: Floats) -> tuple[_Look, Proposal]:
    structure, df, records = features.structure, features.df[which], evaluate(which, points)
    turned = turn_null_axes(structure, points, records, df)
    if turned.any():
        records[turned] = evaluate(which[turned], points[turned])
    lost = features.products[which, -1] / records["quadratic"] + points[:, :, 0].max(axis=1)
    rounding = 1e-15 * features.n_observed[which] * (10 + lost)
    look = _Look(criterion.criterion(records, df), rounding, criterion.residual_df(points, records, df))
    return look, propose(structure, points, criterion.shape(structure, points, records, df))


def _has_no_minimum(residual_df: Floats, ahead: Floats, gain: Floats, stalled_at: Floats) -> Flags:
    """The three signs that the criterion falls for ever, as the residual variance goes to zero.

    1. The residual df have vanished.
    2. The step `ahead` still gains at a ratio where rounding swamps the residuals.
    3. With as many effects as samples it falls so slowly that rounding stalls the descent at a huge ratio.
    """
    return (residual_df < 1e-5) | (ahead > 1e10) & (gain > 0.1) | (stalled_at > 1e8)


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
    saturated = structure.n_effects >= features.n_observed[which]
    points, lowest = start.copy(), np.full(len(start), np.inf)
    status = np.full(len(start), Status.NOT_CONVERGED)
    proposals = Proposal(*np.zeros((3, *start.shape[:2])), *np.zeros((2, len(start))))
    active, trial = np.arange(len(start)), start.copy()
    for steps_left in reversed(range(_MAX_ITERATIONS)):
        if not len(active):
            break
        # Accept a trial that is lower, with Newton's step from there. Halve a step that went uphill.
        look, fresh = _look(features, evaluate, which[active], trial)
        lower = (look.value <= lowest[active] + look.rounding) & np.isfinite(fresh.gain + look.value)
        for kept, new in zip((points, lowest, *proposals), (trial, look.value, *fresh), strict=True):
            kept[active[lower]] = new[lower]
        proposals.step[active[~lower]] *= 0.5
        proposals.length[active[~lower]] *= 0.5
        step = Proposal(*(field[active] for field in proposals))
        trial = move(structure, points[active], step)

        # Stop when the step is short or gains only rounding, and take it on trust.
        is_small = (step.length < _LAST_STEP) | (step.gain < look.rounding)
        converged = np.where(lower, is_small, step.length < 1e-3 * _LAST_STEP)
        trusted = converged & lower & (step.length < 0.1)
        points[active[trusted]] = trial[trusted]
        lowest[active[trusted]] -= step.gain[trusted]
        is_precise = look.rounding < _MOST_ROUNDING * features.n_observed[which[active]]
        status[active[converged & is_precise]] = Status.OK

        # Stop too where there is no minimum, or none that is new.
        stalled_at = points[active, :, 0].max(axis=1) * saturated[active] * (converged | (steps_left == 0))
        endless = _has_no_minimum(
            np.where(lower, look.residual_df, np.inf), trial[:, :, 0].max(axis=1), step.gain, stalled_at
        )
        status[active[endless]] = Status.EXACT_FIT
        going = ~(converged | endless)
        if known is not None:
            going &= ~_is_near(trial, known[active], step.scale)
        active, trial = active[going], trial[going]
    status[np.isinf(lowest)] = Status.NOT_CONVERGED
    return Minima(points, lowest, status, proposals.scale)
