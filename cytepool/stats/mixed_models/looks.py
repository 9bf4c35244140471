"""What a descent sees of the criterion at its trial point.

Most of a look's work is in T_ik = tr(P G_i P G_k), and only the Hessian needs that. With t_k = tr(P G_k),
T_ik / (t_i t_k) is constant in a balanced design and changes slowly in any other. So near a point where T is
known, a *glance* scales it instead. The criterion and its gradient, and so the minimum, are still exact.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cytepool.arrays import Floats, Integers
from cytepool.stats.mixed_models import criterion
from cytepool.stats.mixed_models.evaluation import (
    CRITERION,
    DERIVATIVES,
    QUADRATIC_DERIVATIVES,
    Evaluator,
    Records,
)
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.mixed_models.working_units import Features
from cytepool.stats.numerics.lanes import View

_GLANCE_FROM_OPERATIONS = 10_000
"""In smaller designs a glance saves less than it takes to arrange."""
_NEAR = 0.2
"""The distance, in steps' lengths, up to which T is scaled. Each step counts for a twentieth or more."""

Numbers = NDArray[np.int32]


class Looks(NamedTuple):
    """For some descents: the criterion, how much cancels in y'Py, and the `criterion.Shape`."""

    value: View
    cancelled: View
    """y'Wy / y'Py."""
    distance: View
    """From where T was known: zero unless this is a glance."""
    gradient: View
    hessian: View
    scale: View
    residual_df: View


def _turn_null_axes(structure: Structure, points: Floats, gradient: Floats) -> Integers:
    """Turn a term's axes of variance zero, if it has several, to the eigenvectors of the gradient.

    Their order is otherwise arbitrary, and a way down could lie between them. Returns who was turned.
    """
    turned = np.zeros(len(points), dtype=bool)
    for term in structure.correlated_terms:
        tied = points[:, term.axes.stop - 2, 0] == 0
        if not tied.any():
            continue
        chosen, matrices = points[tied], term.entries(gradient[tied], 0.5)
        null = chosen[:, term.axes, 0] == 0
        keep_in_place = (1 + np.abs(matrices).sum(axis=(1, 2)))[:, None] * np.arange(-term.size, 0) * ~null
        matrices = matrices * null[:, :, None] * null[:, None, :] + keep_in_place[:, None] * np.eye(term.size)
        term.turn(chosen, np.linalg.eigh(matrices)[1].swapaxes(1, 2) @ term.directions(chosen))
        points[tied] = chosen
        turned |= tied
    return np.flatnonzero(turned)


class Lookout:
    """Looks for the descents of the features `which`, and remembers their last T."""

    def __init__(self, features: Features, which: Integers) -> None:
        structure, count = features.structure, len(which)
        self._features, self._which, self._evaluate = features, which, features.evaluator(DERIVATIVES)
        would_save = (features.restricted or structure.n_components > 1) and not structure.correlated_terms
        self._may_glance = would_save and structure.operations >= _GLANCE_FROM_OPERATIONS
        self._distance = np.full(count, np.inf if self._may_glance else 0.0)
        if self._may_glance:
            self._glance = features.evaluator((*CRITERION, *QUADRATIC_DERIVATIVES, "traces"))
            self._traces = np.empty((count, structure.n_components))
            self._products = np.empty((count, structure.n_components, structure.n_components))

    def look(self, active: Numbers, trials: Floats, lengths: Floats) -> Iterator[tuple[Numbers, Looks]]:
        """The descents `active`, in groups, with their looks. The steps to `trials` had `lengths`."""
        if not self._may_glance:
            yield active, self._looks(active, trials, self._evaluate)
            return
        self._distance[active] += np.maximum(lengths[active], _NEAR / 20)
        is_near = self._distance[active] < _NEAR
        for some, evaluate in (active[is_near], self._glance), (active[~is_near], self._evaluate):
            if len(some):
                yield some, self._looks(some, trials, evaluate)

    def _remember_or_scale(self, some: Numbers, records: Records) -> None:
        if "trace_products" in records:
            self._distance[some] = 0
            self._traces[some], self._products[some] = records["traces"], records["trace_products"]
        else:  # A trace that is only rounding, as missing values can leave it, may change by any factor.
            growth = np.fmin(np.fmax(records["traces"] / self._traces[some], 0.5), 2)
            records["trace_products"] = self._products[some] * growth[:, :, None] * growth[:, None, :]

    def _looks(self, some: Numbers, trials: Floats, evaluate: Evaluator) -> Looks:
        """Axes of variance zero may be turned, in place."""
        structure, which, points = self._features.structure, self._which.take(some), trials.take(some, axis=0)
        df, records = self._features.df[which], evaluate(which, points)
        if self._may_glance:
            self._remember_or_scale(some, records)
        shape = criterion.shape(structure, points, records, df)
        if len(turned := _turn_null_axes(structure, points, shape.gradient)):
            trials[some[turned]] = points = points[turned]
            again = criterion.shape(structure, points, evaluate(which[turned], points), df[turned])
            for whole, part in zip(shape, again, strict=True):
                whole[turned] = part
        cancelled = self._features.products[which, -1] / records["quadratic"]
        return Looks(*map(View, (criterion.criterion(records, df), cancelled, self._distance[some], *shape)))
