"""The criterion's derivatives in a large design, without the costliest of them where an estimate will do.

Half or more of the work is in T_ik = tr(P G_i P G_k), and only the Hessian needs that. With t_k = tr(P G_k),
T_ik / (t_i t_k) is constant in a balanced design and changes slowly in any other. So a *glance* scales the
last T instead, and at first that of the design without weights. T is also -dt/dg, so each step shows how far
off the estimate was, and corrects it. The criterion and its gradient, and so the minimum, are still exact.
"""

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.stats.mixed_models.evaluation import (
    CRITERION,
    DERIVATIVES,
    QUADRATIC_DERIVATIVES,
    TRACES,
    Records,
)
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.mixed_models.working_units import Features, in_working_units
from cytepool.stats.numerics.lanes import View, view_kernel

_GLANCE_FROM_OPERATIONS = 10_000
"""In smaller designs a glance saves less than it takes to arrange."""
_NEAR = 0.2
"""T is worked out again after steps of this total length. Each counts for a twentieth of it or more."""
_FIRST_DOUBT = 0.05
"""The usual relative error of the design's own T."""
_LASTING_DOUBT = 0.3
"""A step tests T in one direction only, so this share of the earlier doubt stays."""
_MOST_DOUBT = 0.5
"""A step that disagrees with T by more is rounding or too long, and does not correct it."""

_DESIGNS_OWN: WeakKeyDictionary[Structure, dict[bool, Records]] = WeakKeyDictionary()


def _designs_own(structure: Structure, restricted: bool) -> Records:
    """t and T without weights, at ratios of one."""
    known = _DESIGNS_OWN.setdefault(structure, {})
    if restricted not in known:
        ones = np.ones((len(structure.basis), 1))
        evaluate = in_working_units(structure, restricted, ones, ones).evaluator(CRITERION + TRACES)
        known[restricted] = evaluate(np.arange(1), structure.points(np.ones((1, structure.n_components))))
    return known[restricted]


class _Memory(NamedTuple):
    """For each feature, where it was last evaluated, or NaN, and t and T there."""

    ratios: View
    traces: View
    products: View
    doubt: View


@view_kernel
def _estimate(memory: _Memory, some: View, points: View, traces: View, work: View) -> None:
    """Scale T halfway to the new t, update it by BFGS so that T dg = -dt, and scale it the other half."""
    root, expected, observed, size = work[0], work[1], work[2], len(work[0])
    for item in range(len(some)):
        g, t, matrix = memory.ratios[some[item]], memory.traces[some[item]], memory.products[some[item]]
        is_first = math.isnan(g[0])
        for k in range(size):  # A trace that is only rounding may change by any factor.
            growth = traces[item, k] / t[k]
            root[k] = math.sqrt(growth if is_first or 0.5 < growth < 2.0 else 1.0)
        promised = found = missed = 0.0
        for i in range(size):
            expected[i], observed[i] = 0.0, t[i] - traces[item, i]
            for k in range(size):
                matrix[i, k] *= root[i] * root[k]
                expected[i] += matrix[i, k] * (points[item, k, 0] - g[k])
            promised += expected[i] * (points[item, i, 0] - g[i])
            found += observed[i] * (points[item, i, 0] - g[i])
            missed += (observed[i] - expected[i]) * (observed[i] - expected[i]) / abs(matrix[i, i])
        doubt = math.sqrt(missed / promised)
        is_sound, earlier = doubt < _MOST_DOUBT, _LASTING_DOUBT * memory.doubt[some[item]]
        memory.doubt[some[item]] = (
            max(doubt, earlier) if is_sound else _FIRST_DOUBT if is_first else _MOST_DOUBT
        )
        for i in range(size):
            for k in range(size):
                if is_sound:
                    matrix[i, k] += observed[i] * observed[k] / found - expected[i] * expected[k] / promised
                matrix[i, k] *= root[i] * root[k]


class Derivatives:
    """Gives the `DERIVATIVES` of the features `which`, one point after another, by glances where it can.

    The records also have a "doubt": about the relative error of T, and zero unless that is an estimate.
    """

    def __init__(self, features: Features, which: Integers) -> None:
        structure, count, k = features.structure, len(which), features.structure.n_components
        self._which, self._exact = which, features.evaluator(DERIVATIVES)
        would_save = (features.restricted or k > 1) and not structure.correlated_terms
        self._may_glance = would_save and structure.operations >= _GLANCE_FROM_OPERATIONS
        if not self._may_glance:
            return
        self._glance = features.evaluator((*CRITERION, *QUADRATIC_DERIVATIVES, "traces"))
        own = _designs_own(structure, features.restricted)
        known = np.full((1, k), np.nan), own["traces"], own["trace_products"], np.zeros(1)
        self._memory = _Memory(*(View(array.repeat(count, axis=0)) for array in known))
        is_like_design = (features.n_observed[which] == len(structure.basis)) & (own["traces"].min() > 1e-3)
        self._distance = np.where(is_like_design, 0.0, np.inf)

    def __call__(self, some: Integers, points: Floats, lengths: Floats | float) -> Records:
        """For `which[some]` at `points`, to which they have come by steps of these `lengths`."""
        if not self._may_glance:
            return self._exact(self._which.take(some), points) | {"doubt": np.zeros(len(some))}
        self._distance[some] += np.maximum(lengths, _NEAR / 20)
        is_near, records = self._distance[some] < _NEAR, {}
        for part, evaluate in (is_near, self._by_glance), (~is_near, self._in_full):
            for name, values in evaluate(some[part], points[part]).items() if part.any() else ():
                records.setdefault(name, np.empty((len(some), *values.shape[1:])))[part] = values
        self._memory.ratios[some], self._memory.traces[some] = points[:, :, 0], records["traces"]
        return records

    def _in_full(self, some: Integers, points: Floats) -> Records:
        records = self._exact(self._which.take(some), points)
        self._distance[some] = self._memory.doubt[some] = 0
        self._memory.products[some] = records["trace_products"]
        return records | {"doubt": np.zeros(len(some))}

    def _by_glance(self, some: Integers, points: Floats) -> Records:
        records = self._glance(self._which.take(some), points)
        given = some.astype(np.int32), points, records["traces"], np.empty((3, points.shape[1]))
        _estimate(self._memory, *map(View, given))
        return records | {"trace_products": self._memory.products[some], "doubt": self._memory.doubt[some]}
