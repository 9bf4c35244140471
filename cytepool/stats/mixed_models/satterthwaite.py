"""Satterthwaite's approximation, from the observed Hessian of the criterion, as in lmerTest."""

import numpy as np

from cytepool.arrays import Flags, Floats
from cytepool.stats.mixed_models import criterion
from cytepool.stats.mixed_models.evaluation import Records
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.mixed_models.uncertainty import Uncertainty, pseudo_inverse
from cytepool.stats.numerics import constants


def satterthwaite(
    structure: Structure, points: Floats, records: Records, df: Floats, unscaled: Floats, variance: Floats
) -> tuple[Uncertainty, Flags]:
    """The uncertainty of the covariance `variance` * `unscaled`, at `points`, and which of those are flat.

    Letting the residual variance follow the ratios, as it does in the profiled criterion, makes their
    estimates uncorrelated with what is left of it: a common scale whose logarithm has variance 2 / df.
    The ratios have twice the inverse of the profiled Hessian. One that is held at zero has no variance, and
    nor has a direction in which the criterion is flat.
    """
    _, hessian, scale = criterion.shape(structure, points, records, df)
    free = points[:, :, 0] > 0
    free[:, structure.pairs[:, 0]] = free[:, structure.pairs[:, 1]]
    smallest = constants.SATTERTHWAITE_SINGULAR_HESSIAN
    parameter_covariance = np.zeros((len(points), free.shape[1] + 1, free.shape[1] + 1))
    parameter_covariance[:, :-1, :-1] = 2 * pseudo_inverse(hessian, scale * free, smallest, signed=False)
    parameter_covariance[:, -1, -1] = 2 / df

    covariance = variance[:, None, None] * unscaled
    log_variance_gradient = records["quadratic_gradient"] / records["quadratic"][:, None]
    gradient = log_variance_gradient[:, :, None, None] * covariance[:, None]
    gradient -= covariance[:, None] @ records["precision_gradient"] @ unscaled[:, None]
    gradient = np.concatenate([gradient, covariance[:, None]], axis=1)
    rank = np.einsum("gik,gik->g", hessian, parameter_covariance[:, :-1, :-1]) / 2
    return Uncertainty(covariance, covariance, gradient, parameter_covariance), rank < free.sum(axis=1) - 0.5
