"""The deviance's derivatives in a large design, with a quasi-Newton estimate of the costliest of them.

Up to two thirds of the work is in T_ik = tr(P G_i P G_k), and only the Hessian needs that. With
t_k = tr(P G_k), R_ik = T_ik / (t_i t_k) is constant in a balanced design and changes slowly in any other. It
is first estimated from the average information, and kept over short steps. T is also -dt/dg, so each step
shows how far off R was, and a BFGS update corrects it. The deviance and its gradient, and so the minimum,
are still exact.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cytepool.arrays import Flags, Floats, Integers
from cytepool.runtime.compiled import inline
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


@inline
def _bfgs_update(
    matrix: View, ratios: View, traces: View, theta: View, new_traces: View, work: View
) -> float:
    """Update R by BFGS so that R (t dg) = -dt / t, for t halfway along the step. Returns its error before."""
    step, expected, observed, size = work[0], work[1], work[2], len(matrix)
    for k in range(size):
        halfway = math.sqrt(traces[k] * new_traces[k])
        step[k], observed[k] = halfway * (theta[k, 0] - ratios[k]), (traces[k] - new_traces[k]) / halfway
    promised = found = missed = 0.0
    for i in range(size):
        expected[i] = dot(matrix[i], step, size)
        promised += expected[i] * step[i]
        found += observed[i] * step[i]
        missed += (observed[i] - expected[i]) * (observed[i] - expected[i]) / abs(matrix[i, i])
    error = math.sqrt(missed / promised)
    if not error < 0.5:  # The step may be only rounding.
        return 0.5
    for i in range(size):
        for k in range(size):
            matrix[i, k] += observed[i] * observed[k] / found - expected[i] * expected[k] / promised
    return error


@inline
def _average_information(matrix: View, traces: View, gradient: View, hessian: View) -> None:
    """Estimate R from y'P G_i P G_k P y, which is half of y'Py's Hessian (Gilmour, Thompson and Cullis 1995).

    It is scaled as y'P G_k P y would have to be to give t_k, which takes out most of its sampling error.
    """
    for i in range(len(matrix)):
        for k in range(len(matrix)):
            matrix[i, k] = 0.5 * hessian[i, k] / math.sqrt(traces[i] * gradient[i] * traces[k] * gradient[k])


@view_kernel
def _estimate(
    memory: _Memory,
    some: View,
    thetas: View,
    lengths: View,
    found: tuple[View, ...],
    work: View,
    products: View,
) -> None:
    """Fill `products` with T. Where the estimate turns out to be poor, its error in `memory` says so."""
    traces, gradients, hessians = found
    for item in range(len(some)):
        at, t = some[item], traces[item]
        matrix, error = memory.relative[at], _LARGEST_ERROR
        if lengths[item] < _SHORT_STEP:
            error = _bfgs_update(matrix, memory.ratios[at], memory.traces[at], thetas[item], t, work)
            error = max(error, _LASTING_ERROR * memory.error[at])
        else:
            _average_information(matrix, t, gradients[item], hessians[item])
        for i in range(len(t)):
            memory.ratios[at, i], memory.traces[at, i] = thetas[item, i, 0], t[i]
            for k in range(len(t)):
                products[item, i, k] = matrix[i, k] * t[i] * t[k]
                if t[i] < _SMALLEST_TRACE or not math.isfinite(products[item, i, k]):
                    error = 1.0
        memory.error[at] = error


def _sampling_error(structure: Structure, ratios: Floats) -> Floats:
    """About the relative standard error of `_average_information`, in the component where it is largest.

    That estimates a mean of the eigenvalues m / (1 + g m) of levels of size m. It is exact if they are equal.
    """
    variance = np.zeros(len(ratios))
    for (sizes, counts), g in zip(structure.level_sizes, ratios.T, strict=True):
        if len(sizes) > 1:
            values = 1 / (1 / sizes[:, None] + g)
            shares = values / (counts @ np.square(values)) - 1 / (counts @ values)
            variance = np.maximum(variance, 2 * counts @ np.square(shares * values))
    return np.sqrt(variance)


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

        def evaluate(method: Callable[[Integers, Floats, Floats], Records], is_chosen: Flags) -> None:
            if is_chosen.all():
                records.update(method(some, thetas, lengths))
            elif len(part := np.flatnonzero(is_chosen)):
                for name, values in method(some[part], thetas.take(part, axis=0), lengths[part]).items():
                    records.setdefault(name, np.empty((len(some), *values.shape[1:])))[part] = values

        is_covered = self._shared.covers(thetas[:, :, 0]) if self._shared else np.zeros(len(some), bool)
        evaluate(self._interpolated, is_covered)
        evaluate(self._estimated, ~is_covered & (memory.error[some] <= _LARGEST_ERROR))
        evaluate(self._worked_out, ~(memory.error[some] <= _LARGEST_ERROR))
        return records | {"hessian_error": memory.error[some]}

    def _interpolated(self, some: Integers, thetas: Floats, _: Floats) -> Records:
        assert self._shared
        records = self._quadratic(self.which.take(some), thetas) | self._shared.traces(thetas[:, :, 0])
        return self._remember(some, thetas, records)

    def _estimated(self, some: Integers, thetas: Floats, lengths: Floats) -> Records:
        records, (count, k) = self._gradient(self.which.take(some), thetas), thetas.shape[:2]
        found = tuple(View(records[name]) for name in ("traces", *QUADRATIC_DERIVATIVES))
        work, products = np.empty((3, k)), np.empty((count, k, k))
        _estimate(self._memory, View(some), View(thetas), View(lengths), found, View(work), View(products))
        return records | {"trace_products": products}

    def _worked_out(self, some: Integers, thetas: Floats, _: Floats) -> Records:
        return self._remember(some, thetas, self._exact(self.which.take(some), thetas))

    def _remember(self, some: Integers, thetas: Floats, records: Records) -> Records:
        """These `records` have the true T."""
        memory, traces = self._memory, records["traces"]
        memory.ratios[some], memory.traces[some], memory.error[some] = thetas[:, :, 0], traces, 0
        memory.relative[some] = records["trace_products"] / (traces[:, :, None] * traces[:, None])
        return records
