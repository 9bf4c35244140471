"""Satterthwaite's approximation, from the observed Hessian of the criterion, as in lmerTest."""

import numpy as np

from cytepool.arrays import Flags, Floats
from cytepool.stats.mixed_models.criterion import Shape
from cytepool.stats.mixed_models.evaluation import Records
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.mixed_models.uncertainty import bordered
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.jacobi import pseudo_inverse


def satterthwaite(
    structure: Structure, points: Floats, records: Records, shape: Shape, df: Floats
) -> tuple[Floats, Flags]:
    """The covariance of the ratios and the log residual variance at `points`, and which of those are flat.

    The ratios have twice the inverse of the profiled Hessian. One that is held at zero has no variance, and
    nor has a direction in which the criterion is flat. The log residual variance follows them as log y'Py
    does, and has a variance 2 / df of its own.
    """
    free = points[:, :, 0] > 0
    free[:, structure.pairs[:, 0]] = free[:, structure.pairs[:, 1]]
    inverse, rank = pseudo_inverse(
        shape.hessian, shape.scale * free, constants.SATTERTHWAITE_SINGULAR_HESSIAN, signed=False
    )
    following = records["quadratic_gradient"] / records["quadratic"][:, None]
    shared = np.einsum("gik,gk->gi", inverse, following)
    return 2 * bordered(inverse, shared, np.einsum("gk,gk->g", shared, following) + 1 / df), rank < free.sum(
        axis=1
    )
