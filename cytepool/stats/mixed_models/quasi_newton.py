"""The deviance's derivatives in a large design, with a quasi-Newton estimate of the costliest of them.

Up to two thirds of the work is in T_ik = tr(P G_i P G_k), and only the Hessian needs that. With
t_k = tr(P G_k), R_ik = T_ik / (t_i t_k) is constant in a balanced design and changes slowly in any other. It
is first estimated from the average information, and kept over short steps. T is also -dt/dg, so each step
shows how far off R was, and a BFGS update corrects it. The deviance and its gradient, and so the minimum,
are still exact.
"""

import math
from typing import NamedTuple

import numpy as np

from cytepool.arrays import Flags, Floats, Integers
from cytepool.stats.mixed_models.evaluation import DERIVATIVES, DEVIANCE, QUADRATIC_DERIVATIVES, Records
from cytepool.stats.mixed_models.features import Features
from cytepool.stats.mixed_models.interpolation import LogDeterminant
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.numerics.lanes import View, view_kernel
from cytepool.stats.numerics.small_matrices import dot

_FROM_OPERATIONS = 10_000
"""In smaller designs an estimate saves less than it takes to arrange."""
_SHORT_STEP = 0.2
"""After a longer one, R is estimated afresh."""
_LARGEST_ERROR = 0.05
"""T is worked out when its relative error may be larger. Worse steps can pass a minimum by."""
_MOST_ESTIMATES = 8
"""So it is in a descent that has taken this many steps."""
_LASTING_ERROR = 0.3
"""A step tests T in one direction only, so this share of the earlier error stays."""
_SMALLEST_TRACE = 1e-3
"""With a smaller t, the fixed effects may leave a component nothing, and its R is then only rounding."""


class _Memory(NamedTuple):
    """For each feature, the ratios at which it was last evaluated, and what is known there."""

    ratios: View
    traces: View
    relative: View
    """R."""
    error: View
    """About its relative error."""


@view_kernel
def _bfgs_update(memory: _Memory, some: View, thetas: View, traces: View, work: View) -> None:
    """Update R by BFGS so that R (t dg) = -dt / t, for t halfway along the step, and note its error."""
    step, expected, observed, size = work[0], work[1], work[2], len(work[0])
    for item in range(len(some)):
        g, t, matrix = memory.ratios[some[item]], memory.traces[some[item]], memory.relative[some[item]]
        for k in range(size):
            halfway = math.sqrt(t[k] * traces[item, k])
            step[k], observed[k] = halfway * (thetas[item, k, 0] - g[k]), (t[k] - traces[item, k]) / halfway
        promised = found = missed = 0.0
        for i in range(size):
            expected[i] = dot(matrix[i], step, size)
            promised += expected[i] * step[i]
            found += observed[i] * step[i]
            missed += (observed[i] - expected[i]) * (observed[i] - expected[i]) / abs(matrix[i, i])
        error = math.sqrt(missed / promised)
        if not error < 0.5:  # The step may be only rounding.
            memory.error[some[item]] = 0.5
            continue
        memory.error[some[item]] = max(error, _LASTING_ERROR * memory.error[some[item]])
        for i in range(size):
            for k in range(size):
                matrix[i, k] += observed[i] * observed[k] / found - expected[i] * expected[k] / promised


def _squares(traces: Floats) -> Floats:
    return traces[:, :, None] * traces[:, None]


def _average_information(records: Records) -> Floats:
    """An estimate of T from y'P G_i P G_k P y (Gilmour, Thompson and Cullis 1995).

    It is scaled as y'P G_k P y would have to be to give t_k, which takes out most of its sampling error.
    """
    scale = np.sqrt(records["traces"] / -records["quadratic_gradient"])
    return 0.5 * records["quadratic_hessian"] * _squares(scale)


def _sampling_error(structure: Structure, ratios: Floats) -> Floats:
    """About the relative standard error of `_average_information`, in the component where it is largest.

    That estimates a mean of the eigenvalues m / (1 + g m) of levels of size m. It is exact if they are equal.
    """
    errors = []
    for (sizes, counts), g in zip(structure.level_sizes, ratios.T, strict=True):
        values = sizes / (1 + g[:, None] * sizes)
        shares = values / np.square(values).dot(counts)[:, None] - 1 / values.dot(counts)[:, None]
        errors.append(np.sqrt(2 * np.square(shares * values).dot(counts)))
    return np.max(errors, axis=0)


class QuasiNewton:
    """Gives the `DERIVATIVES` of the features `which`, with T estimated where that is safe.

    The records also have a "hessian_error": about the relative error of T, and zero if that is exact.
    Where a `shared` interpolant of the determinants reaches, t and T come from that instead.
    """

    def __init__(self, features: Features, which: Integers, shared: LogDeterminant | None) -> None:
        self._structure = structure = features.structure
        self.which, self._exact = which, features.evaluator(DERIVATIVES)
        self._shared = shared
        if shared:
            self._quadratic = features.evaluator(DEVIANCE + QUADRATIC_DERIVATIVES)
        would_save = (features.restricted or structure.n_components > 1) and not structure.correlated_terms
        self._estimates_left = _MOST_ESTIMATES * (would_save and structure.operations >= _FROM_OPERATIONS)
        if self._estimates_left:
            self._gradient = features.evaluator((*DEVIANCE, *QUADRATIC_DERIVATIVES, "traces"))
            count, k = len(which), structure.n_components
            self._memory = _Memory(
                *map(View, (*np.ones((2, count, k)), np.ones((count, k, k)), np.zeros(count)))
            )

    def __call__(self, some: Integers, thetas: Floats, lengths: Floats) -> Records:
        """For `which[some]` at `thetas`, reached by steps of these `lengths`. The first is infinite."""
        if not self._estimates_left:
            return self._exact(self.which.take(some), thetas) | {"hessian_error": np.zeros(len(some))}
        self._estimates_left -= 1
        memory, is_fresh, records = self._memory, ~(lengths < _SHORT_STEP), Records()
        memory.error[some[is_fresh]] = _sampling_error(self._structure, thetas[is_fresh, :, 0])

        def keep(part: Flags, found: Records) -> None:
            for name, values in found.items():
                records.setdefault(name, np.empty((len(some), *values.shape[1:])))[part] = values

        is_covered = self._shared.covers(thetas[:, :, 0]) if self._shared else np.zeros(len(some), bool)
        if self._shared and (part := is_covered).any():
            found = self._quadratic(self.which[some[part]], thetas[part])
            keep(part, self._remember(some[part], found | self._shared.traces(thetas[part, :, 0])))
        if (part := ~is_covered & (memory.error[some] <= _LARGEST_ERROR)).any():
            keep(part, self._estimate(some[part], thetas[part], is_fresh[part]))
        if (part := ~(memory.error[some] <= _LARGEST_ERROR)).any():
            keep(part, self._remember(some[part], self._exact(self.which[some[part]], thetas[part])))
        memory.ratios[some], memory.traces[some] = thetas[:, :, 0], records["traces"]
        return records | {"hessian_error": memory.error[some]}

    def _estimate(self, some: Integers, thetas: Floats, is_fresh: Flags) -> Records:
        """Where the estimate turns out to be poor, its error says so."""
        memory, records = self._memory, self._gradient(self.which.take(some), thetas)
        traces, squares = records["traces"], _squares(records["traces"])
        _bfgs_update(memory, View(some), View(thetas), View(traces), View(np.empty((3, traces.shape[1]))))
        memory.relative[some[is_fresh]] = (_average_information(records) / squares)[is_fresh]
        memory.error[some[is_fresh]] = _LARGEST_ERROR
        products = memory.relative[some] * squares
        memory.error[
            some[~np.isfinite(products.sum(axis=(1, 2))) | (traces.min(axis=1) < _SMALLEST_TRACE)]
        ] = 1
        return records | {"trace_products": products}

    def _remember(self, some: Integers, records: Records) -> Records:
        """These `records` have the true T."""
        self._memory.relative[some] = records["trace_products"] / _squares(records["traces"])
        self._memory.error[some] = 0
        return records
