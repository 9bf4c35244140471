"""The criterion's derivatives in a large design, without the costliest of them where an estimate will do.

Half or more of the work is in T_ik = tr(P G_i P G_k), and only the Hessian needs that. With t_k = tr(P G_k),
R_ik = T_ik / (t_i t_k) is constant in a balanced design and changes slowly in any other. So a *glance* takes
the last R instead, and at first that of the design's `survey`. T is also -dt/dg, so each step shows how far
off R was, and corrects it. The criterion and its gradient, and so the minimum, are still exact.
"""

import math
from typing import NamedTuple

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.stats.mixed_models.evaluation import CRITERION, DERIVATIVES, QUADRATIC_DERIVATIVES, Records
from cytepool.stats.mixed_models.survey import SMALLEST_TRACE, survey_of
from cytepool.stats.mixed_models.working_units import Features
from cytepool.stats.numerics.lanes import View, view_kernel
from cytepool.stats.numerics.small_matrices import dot

_GLANCE_FROM_OPERATIONS = 10_000
"""In smaller designs a glance saves less than it takes to arrange."""
_NEAR = 0.2
"""T is worked out again after steps of this total length. Each counts for a twentieth of it or more."""
_MOST_DOUBT = 0.05
"""So it is when its relative error may be this large. Worse steps can pass a minimum by."""
_LASTING_DOUBT = 0.3
"""A step tests T in one direction only, so this share of the earlier doubt stays."""


class _Memory(NamedTuple):
    """For each feature, the ratios at which it was last evaluated, and what is known there."""

    ratios: View
    traces: View
    relative: View
    """R."""
    doubt: View
    """About its relative error."""


@view_kernel
def _correct(memory: _Memory, some: View, points: View, traces: View, work: View) -> None:
    """Update R by BFGS so that R (t dg) = -dt / t, for t halfway along the step, and note its error."""
    step, expected, observed, size = work[0], work[1], work[2], len(work[0])
    for item in range(len(some)):
        g, t, matrix = memory.ratios[some[item]], memory.traces[some[item]], memory.relative[some[item]]
        for k in range(size):
            halfway = math.sqrt(t[k] * traces[item, k])
            step[k], observed[k] = halfway * (points[item, k, 0] - g[k]), (t[k] - traces[item, k]) / halfway
        promised = found = missed = 0.0
        for i in range(size):
            expected[i] = dot(matrix[i], step, size)
            promised += expected[i] * step[i]
            found += observed[i] * step[i]
            missed += (observed[i] - expected[i]) * (observed[i] - expected[i]) / abs(matrix[i, i])
        doubt = math.sqrt(missed / promised)
        if not doubt < 0.5:  # The step may be only rounding.
            memory.doubt[some[item]] = 0.5
            continue
        memory.doubt[some[item]] = max(doubt, _LASTING_DOUBT * memory.doubt[some[item]])
        for i in range(size):
            for k in range(size):
                matrix[i, k] += observed[i] * observed[k] / found - expected[i] * expected[k] / promised


def _squares(traces: Floats) -> Floats:
    return traces[:, :, None] * traces[:, None]


class Derivatives:
    """Gives the `DERIVATIVES` of the features `which`, first at `start`, by glances where it can.

    The records also have a "doubt": about the relative error of T, and zero unless that is an estimate.
    """

    def __init__(self, features: Features, which: Integers, start: Floats) -> None:
        structure, self._which, self._exact = features.structure, which, features.evaluator(DERIVATIVES)
        would_save = (features.restricted or structure.n_components > 1) and not structure.correlated_terms
        self._may_glance = would_save and structure.operations >= _GLANCE_FROM_OPERATIONS
        if not self._may_glance:
            return
        self._glance = features.evaluator((*CRITERION, *QUADRATIC_DERIVATIVES, "traces"))
        survey, n_samples = survey_of(structure, features.restricted), len(structure.basis)
        unevenness = -2 * features.log_weights[which] / n_samples  # About the variance of their logarithms.
        doubt = np.where(features.n_observed[which] == n_samples, survey.doubt + np.abs(unevenness), np.inf)
        self._memory = _Memory(
            *map(View, (*np.empty((2, *start.shape[:2])), survey.at(start[:, :, 0]), doubt))
        )
        self._distance, self._is_first = np.zeros(len(which)), True

    def __call__(self, some: Integers, points: Floats, lengths: Floats | float = 0.0) -> Records:
        """For `which[some]` at `points`, to which they have come by steps of these `lengths`."""
        if not self._may_glance:
            return self._exact(self._which.take(some), points) | {"doubt": np.zeros(len(some))}
        memory, records = self._memory, Records()
        self._distance[some] += np.maximum(lengths, _NEAR / 20)
        is_near = (self._distance[some] < _NEAR) & (memory.doubt[some] < _MOST_DOUBT)
        for part, evaluate in (is_near, self._by_glance), (~is_near, self._in_full):
            for name, values in evaluate(some[part], points[part]).items() if part.any() else ():
                records.setdefault(name, np.empty((len(some), *values.shape[1:])))[part] = values
        memory.ratios[some], memory.traces[some], self._is_first = points[:, :, 0], records["traces"], False
        return records | {"doubt": memory.doubt[some]}

    def _in_full(self, some: Integers, points: Floats) -> Records:
        records = self._exact(self._which.take(some), points)
        self._distance[some] = np.where(records["traces"].min(axis=1) > SMALLEST_TRACE, 0, np.inf)
        self._memory.doubt[some] = 0
        self._memory.relative[some] = records["trace_products"] / _squares(records["traces"])
        return records

    def _by_glance(self, some: Integers, points: Floats) -> Records:
        records = self._glance(self._which.take(some), points)
        if not self._is_first:
            work = View(np.empty((3, points.shape[1])))
            _correct(self._memory, View(some), View(points), View(records["traces"]), work)
        return records | {"trace_products": self._memory.relative[some] * _squares(records["traces"])}
