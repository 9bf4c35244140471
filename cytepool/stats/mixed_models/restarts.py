"""The lowest minimum of each feature's criterion.

The criterion can have several minima: often with few samples, and at any size when a factor has few or
unequal levels. They nearly always differ in which variances are zero, or in whether the residual's is
tiny. So the criterion is probed at such rivals of the minimum found, and Newton's method starts again
from each rival that is not clearly worse.
"""

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.stats.mixed_models.criterion import criterion
from cytepool.stats.mixed_models.descent import Minima, by_zero_variances, descend
from cytepool.stats.mixed_models.evaluation import CRITERION
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.mixed_models.working_units import Features
from cytepool.stats.numerics.status import Status

FEW_SAMPLES = 64
"""Up to this many samples, more rivals are tried."""

_ROUNDS = 3
_IMPROVEMENT = 1e-7


def _margin(n_samples: int) -> float:
    """How far above the minimum a rival may be and still be worth a descent."""
    return 3 + (300 / n_samples) ** 1.5


def _rivals(structure: Structure, points: Floats, scale: Floats) -> Floats:
    """(rivals, features, ...) each variance switched on or off, and all off; with few samples, more."""
    ratios, axes = points[:, :, 0], np.eye(structure.n_components)[structure.is_variance]
    switched = np.where(ratios > 0, 0, 2 * scale)
    candidates = [np.where(axis, switched, ratios) for axis in axes]
    if len(axes) > 1:
        candidates.append(0 * ratios)
    if len(structure.basis) <= FEW_SAMPLES:
        candidates.append(15 * scale * structure.is_variance)
        if len(axes) > 1 or len(structure.basis) <= FEW_SAMPLES // 4:
            candidates.append(300 * scale * structure.is_variance)
        if len(axes) > 1:
            candidates += [axis * 10 * scale for axis in axes]
            all_on = np.where(ratios > 0, ratios, switched) * structure.is_variance
            candidates += [(1 - axis) * all_on for axis in axes]
            candidates += [(1 - axis) * 100 * scale * structure.is_variance for axis in axes]
    rivals = np.tile(points, (len(candidates), 1, 1))
    rivals[:, :, 0] = np.concatenate(candidates)
    for term in structure.correlated_terms:
        order = np.argsort(-rivals[:, term.axes, 0], axis=1, kind="stable")
        rivals[:, term.axes] = np.take_along_axis(rivals[:, term.axes], order[:, :, None], axis=1)
        term.turn(rivals, term.directions(rivals))
    return rivals.reshape(len(candidates), len(points), *points.shape[1:])


def _challenge(features: Features, which: Integers, best: Minima, open_: Integers) -> Integers:
    """Replace those of `best[open_]` that a rival leads below. Returns them."""
    open_ = open_[by_zero_variances(best.points[open_])]
    rivals = _rivals(features.structure, best.points[open_], best.scale[open_])
    probes = criterion(
        features.evaluator(CRITERION).at_several(which[open_], rivals), features.df[which[open_]]
    )
    promising = np.nonzero(probes < best.criterion[open_] + _margin(len(features.structure.basis)))
    owner = open_[promising[1]]
    found = descend(features, which[owner], rivals[promising], best.points.take(owner, axis=0))
    lower = np.flatnonzero(
        (found.status == Status.OK) & (found.criterion < best.criterion[owner] - _IMPROVEMENT)
    )
    lower = lower[np.argsort(found.criterion[lower], kind="stable")]
    improved, first = np.unique(owner[lower], return_index=True)
    for kept, new in zip(best, found, strict=True):
        kept[improved] = new[lower[first]]
    return improved


def lowest_minima(features: Features, which: Integers, start: Floats) -> Minima:
    """Descend from `start` for the features `which`, then from the rivals of each minimum."""
    best = descend(features, which, start)
    open_ = np.flatnonzero(best.status == Status.OK)
    for _ in range(_ROUNDS):
        if len(open_):
            open_ = _challenge(features, which, best, open_)
    return best
