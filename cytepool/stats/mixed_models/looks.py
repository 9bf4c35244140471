"""What a descent sees of the criterion at its trial point."""

from typing import NamedTuple

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.stats.mixed_models import criterion
from cytepool.stats.mixed_models.glances import Derivatives
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.mixed_models.working_units import Features
from cytepool.stats.numerics.lanes import View


class Looks(NamedTuple):
    """For some descents: the criterion, how much cancels in y'Py, and the `criterion.Shape`."""

    value: View
    cancelled: View
    """y'Wy / y'Py."""
    doubt: View
    """About the relative error of the Hessian: zero unless this is one of the `glances`."""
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
    """Looks for the descents of the features `which`."""

    def __init__(self, features: Features, which: Integers, start: Floats) -> None:
        self._structure, self._derivatives = features.structure, Derivatives(features, which, start)
        self._df, self._squares = features.df[which], features.products[which, -1]

    def look(self, active: Integers, trials: Floats, lengths: Floats) -> Looks:
        """For the descents `active`, whose steps to `trials` had `lengths`.

        Axes of variance zero may be turned, in place.
        """
        structure, points, df = self._structure, trials.take(active, axis=0), self._df.take(active)
        records = self._derivatives(active, points, lengths.take(active))
        shape = criterion.shape(structure, points, records, df)
        if len(turned := _turn_null_axes(structure, points, shape.gradient)):
            trials[active[turned]] = points = points[turned]
            again = criterion.shape(structure, points, self._derivatives(active[turned], points), df[turned])
            for whole, part in zip(shape, again, strict=True):
                whole[turned] = part
        cancelled = self._squares.take(active) / records["quadratic"]
        return Looks(*map(View, (criterion.criterion(records, df), cancelled, records["doubt"], *shape)))
