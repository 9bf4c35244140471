"""Where Newton's method starts, and where it starts again in search of the deviance's lowest minimum.

The deviance can have several minima: often with few samples, and at any size when a factor has few or
unequal levels. They nearly always differ in which variances are zero, or in whether the residual's is
tiny. So the deviance is evaluated at candidates that differ in these ways from the minimum found, and
Newton's method starts again from each that is not clearly worse.
"""

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.stats.mixed_models.deviance import profiled_deviance
from cytepool.stats.mixed_models.evaluation import DERIVATIVES, DEVIANCE, QUADRATIC_DERIVATIVES
from cytepool.stats.mixed_models.features import Features
from cytepool.stats.mixed_models.interpolation import LogDeterminant
from cytepool.stats.mixed_models.newton import Minima, by_zero_variances, descend
from cytepool.stats.mixed_models.quasi_newton import QuasiNewton
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.mixed_models.uncertainty import bordered, pseudo_inverse
from cytepool.stats.numerics.status import Status

_FEW_SAMPLES = 64
"""Up to this many samples, more candidates are tried."""

_SINGULAR = 1e-8
_LARGEST_RATIO = 1e4
_ROUNDS = 3
_IMPROVEMENT = 1e-7


def first_guess(features: Features, which: Integers, shared: LogDeterminant | None) -> Floats:
    """A theta for each of the features `which`: one step of Fisher's scoring from ratios of one.

    That is MINQUE (Rao 1971). In a balanced design it is the minimum itself, and otherwise it is close.

    With few samples and several variances the start can decide which minimum is found. It then stays at one,
    as in lme4. So it does with as many effects as samples, where the step can pass a minimum by.
    """
    structure, n_samples = features.structure, len(features.structure.basis)
    thetas = structure.thetas(np.ones((len(which), structure.n_components)))
    if (
        not len(which)
        or structure.n_effects >= n_samples
        or (n_samples <= _FEW_SAMPLES and structure.n_components > 1)
    ):
        return thetas
    if len(features.weights) > 1 or shared or features.width == 1 or len(which) == 1:
        records = QuasiNewton(features, which, shared)(
            np.arange(len(which)), thetas, np.full(len(which), np.inf)
        )
    else:  # The traces depend on the weights alone.
        records = features.evaluator(DERIVATIVES)(which[:1], thetas[:1])
        records |= features.evaluator(DEVIANCE + QUADRATIC_DERIVATIVES)(which, thetas)
    traces = records["traces"]
    information = bordered(records["trace_products"], traces, features.df[which[: len(traces)]])
    inverse, _ = pseudo_inverse(information, np.ones(information.shape[:2]), _SINGULAR, signed=False)
    sums_of_squares = np.column_stack([-records["quadratic_gradient"], records["quadratic"]])
    variances = np.einsum("gik,gk->gi", inverse, sums_of_squares)
    ratios = thetas[:, :, 0] + variances[:, :-1] / variances[:, -1:]
    sound = (variances[:, -1] > 0) & (np.abs(ratios).max(axis=1) < _LARGEST_RATIO)
    ratios = np.where(sound[:, None], ratios, thetas[:, :, 0])
    thetas[:, :, 0] = np.maximum(ratios, 0) * structure.is_variance
    for term in structure.correlated_terms:
        term.set_covariance(thetas, term.entries(ratios))
    return thetas


def _margin(n_samples: int) -> float:
    """How far above the minimum a candidate may be and still be worth a descent."""
    return 3 + (300 / n_samples) ** 1.5


def _candidates(structure: Structure, thetas: Floats, scale: Floats) -> Floats:
    """(candidates, features, ...) each variance switched on or off, and all off; with few samples, more."""
    ratios, axes = thetas[:, :, 0], np.eye(structure.n_components)[structure.is_variance]
    switched = np.where(ratios > 0, 0, 2 * scale)
    choices = [np.where(axis, switched, ratios) for axis in axes]
    if len(axes) > 1:
        choices.append(0 * ratios)
    if len(structure.basis) <= _FEW_SAMPLES:
        choices.append(15 * scale * structure.is_variance)
        if len(axes) > 1 or len(structure.basis) <= _FEW_SAMPLES // 4:
            choices.append(300 * scale * structure.is_variance)
        if len(axes) > 1:
            choices += [axis * 10 * scale for axis in axes]
            all_on = np.where(ratios > 0, ratios, switched) * structure.is_variance
            choices += [(1 - axis) * all_on for axis in axes]
            choices += [(1 - axis) * 100 * scale * structure.is_variance for axis in axes]
    candidates = np.concatenate([thetas] * len(choices))
    candidates[:, :, 0] = np.concatenate(choices)
    for term in structure.correlated_terms:
        order = term.first + (-candidates[:, term.axes, 0]).argsort(axis=1, kind="stable")
        candidates[:, term.axes] = candidates[np.arange(len(order))[:, None], order]
        term.set_axes(candidates, term.directions(candidates))
    return candidates.reshape(len(choices), len(thetas), *thetas.shape[1:])


def _restart(
    features: Features, which: Integers, best: Minima, unsettled: Integers, shared: LogDeterminant | None
) -> Integers:
    """Replace those of `best[unsettled]` that a candidate leads below. Returns them."""
    unsettled = unsettled[by_zero_variances(best.thetas[unsettled])]
    candidates = _candidates(features.structure, best.thetas[unsettled], best.scale[unsettled])
    records = features.evaluator(DEVIANCE)(which[unsettled], np.concatenate(candidates))
    by_candidate = {name: values.reshape(len(candidates), -1) for name, values in records.items()}
    deviances = profiled_deviance(by_candidate, features.df[which[unsettled]])
    promising = np.nonzero(deviances < best.deviance[unsettled] + _margin(len(features.structure.basis)))
    owner = unsettled[promising[1]]
    if not len(owner):
        return owner
    found = descend(features, which[owner], candidates[promising], shared, best.thetas.take(owner, axis=0))
    lower = np.flatnonzero(
        (found.status == Status.OK) & (found.deviance < best.deviance[owner] - _IMPROVEMENT)
    )
    lower = lower[np.argsort(found.deviance[lower], kind="stable")]
    improved, first = np.unique(owner[lower], return_index=True)
    for kept, new in zip(best, found, strict=True):
        kept[improved] = new[lower[first]]
    return improved


def lowest_minima(
    features: Features, which: Integers, start: Floats, shared: LogDeterminant | None
) -> Minima:
    """Descend from `start` for the features `which`, then from the candidates of each minimum."""
    best = descend(features, which, start, shared)
    unsettled = np.flatnonzero(best.status == Status.OK)
    for _ in range(_ROUNDS):
        if len(unsettled):
            unsettled = _restart(features, which, best, unsettled, shared)
    return best
