"""How well the covariance of the coefficients is known, which gives a contrast its degrees of freedom."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from cytepool.arrays import Flags, Floats, Integers
from cytepool.stats.mixed_models.deviance import DevianceDerivatives
from cytepool.stats.mixed_models.evaluation import Records
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.lanes import View, view_kernel
from cytepool.stats.numerics.small_matrices import invert


@cache
def _triangle_places(size: int) -> tuple[Integers, Integers]:
    """Where a flattened matrix has its lower triangle, and where that triangle has each entry."""
    index = np.arange(size)
    row, column = np.maximum.outer(index, index), np.minimum.outer(index, index)
    return np.flatnonzero(np.tri(size)), row * (row + 1) // 2 + column


def packed(matrices: Floats) -> Floats:
    """The lower triangles of symmetric matrices, along one last axis."""
    *others, size, _ = matrices.shape
    return matrices.reshape(*others, size * size).take(_triangle_places(size)[0], axis=-1)


def unpacked(triangles: Floats) -> Floats:
    """The matrices that were `packed`."""
    return triangles.take(_triangle_places(math.isqrt(2 * triangles.shape[-1]))[1], axis=-1)


class Covariances(NamedTuple):
    """Of r contrasts, for each feature. Matrices are (r, r), or only their diagonals (r,)."""

    covariance: Floats
    """What standard errors come from: `unadjusted`, or Kenward and Roger's."""
    unadjusted: Floats
    """L (X'V^-1 X)^-1 L'."""
    gradient: Floats
    """(features, parameters, ...) the derivatives of `unadjusted`. The last parameter is its log scale."""
    parameter_covariance: Floats
    """(features, parameters, parameters)."""
    step: Floats
    """(features, parameters) a step of Fisher's scoring that ignores the bounds; zero for Satterthwaite."""

    def degrees_of_freedom(self) -> Floats:
        """From diagonals, 2 v^2 / var(v) for each contrast's variance v, by the delta method."""
        relative = self.gradient / self.unadjusted[:, None]
        spread = np.einsum("gkc,gkc->gc", relative, self.parameter_covariance @ relative)
        return 2 / np.where(spread > 0, spread, np.nan)


class Uncertainty(NamedTuple):
    """For each feature, in the orthonormal basis of X, what the `Covariances` of any contrasts come from.

    The matrices of order p are most of a fit's memory, and are kept `packed`.
    """

    variance: Floats
    """(features,) the residual variance at the mean weight."""
    unscaled: Floats
    """(features, p, p) Phi = (X'V^-1 X)^-1, over `variance`."""
    precision_gradient: Floats
    """(features, K, p, p) the derivatives P_k of X'V^-1 X."""
    parameter_covariance: Floats
    """(features, K + 1, K + 1) of those K parameters, and the logarithm of a common scale."""
    step: Floats
    """See `Covariances`."""
    bias: Floats
    """(features, p, p) Kenward and Roger's sum C_ij (Q_ij - P_i Phi P_j), or (features, 0) for none."""

    def of(self, rows: Floats, features: slice | np.ndarray, *, diagonal: bool) -> Covariances:
        """For the contrasts L = `rows` and B = Phi L': L B, its derivatives -B'P_k B, and 2 B'(bias)B."""
        variance, phi, slopes, parameter_covariance, step, bias = (array[features] for array in self)
        phi, slopes, bias = map(unpacked, (phi, slopes, bias))
        right = (phi.reshape(-1, rows.shape[1]) @ rows.T).reshape(*phi.shape[:2], len(rows))
        left = (variance[:, None, None] * right).swapaxes(1, 2)

        def forms(products: Floats) -> Floats:
            return np.einsum("gcj,gkjc->gkc", left, products) if diagonal else left[:, None] @ products

        unadjusted = forms(rows.T[None, None])
        adjusted = unadjusted + 2 * forms((bias @ right)[:, None]) if bias.size else unadjusted
        gradient = np.concatenate([-forms(slopes @ right[:, None]), unadjusted], axis=1)
        return Covariances(adjusted[:, 0], unadjusted[:, 0], gradient, parameter_covariance, step)


def bordered(inner: Floats, edge: Floats, corner: Floats) -> Floats:
    """For each feature, the symmetric (K + 1, K + 1, ...) array that extends `inner` by a last parameter."""
    whole = np.empty((len(inner), inner.shape[1] + 1, inner.shape[1] + 1, *inner.shape[3:]))
    whole[:, :-1, :-1], whole[:, -1, :-1], whole[:, :-1, -1], whole[:, -1, -1] = inner, edge, edge, corner
    return whole


def satterthwaite(
    structure: Structure, thetas: Floats, records: Records, derivatives: DevianceDerivatives, df: Floats
) -> tuple[Floats, Flags]:
    """The covariance of the ratios and the log residual variance, and where the deviance is flat.

    As in lmerTest, the ratios have twice the inverse of the profiled deviance's Hessian. One that is held at
    zero has no variance, and nor has a direction in which the deviance is flat. The log residual variance
    follows them as log y'Py does, and has a variance 2 / df of its own.
    """
    free = thetas[:, :, 0] > 0
    free[:, structure.pairs[:, 0]] = free[:, structure.pairs[:, 1]]
    inverse, rank = pseudo_inverse(
        derivatives.hessian, derivatives.scale * free, constants.SATTERTHWAITE_SINGULAR_HESSIAN, signed=False
    )
    following = records["quadratic_gradient"] / records["quadratic"][:, None]
    shared = np.einsum("gik,gk->gi", inverse, following)
    own = np.einsum("gk,gk->g", shared, following) + 1 / df
    return 2 * bordered(inverse, shared, own), rank < free.sum(axis=1)


@view_kernel
def _invert_definite(
    matrices: View, scales: View, smallest: float, column: View, inverses: View, ranks: View
) -> None:
    """`pseudo_inverse` where the inverse's trace proves that all eigenvalues pass. Others get the rank -1."""
    size = len(column)
    for item in range(len(matrices)):
        inverse, scale, rank, trace = inverses[item], scales[item], 0, 0.0
        for i in range(size):
            for j in range(i + 1):
                inverse[i, j] = matrices[item, i, j] * scale[i] * scale[j]
            inverse[i, i] += scale[i] == 0.0
            rank += scale[i] != 0.0
        n_positive = invert(inverse, column)
        for i in range(size):
            trace += inverse[i, i]
            for j in range(size):
                inverse[i, j] *= scale[i] * scale[j]
        ranks[item] = rank if n_positive == size and 0.0 < trace * smallest < 1.0 else -1


def pseudo_inverse(
    matrices: Floats, scale: Floats, smallest: float, *, signed: bool
) -> tuple[Floats, Integers]:
    """Inverses on the eigenvectors of scale M scale whose values pass `smallest`, and how many do.

    If `signed`, it is their size that must pass. An entry that is not finite counts as zero.
    """
    inverses, ranks, column = (
        np.empty(matrices.shape),
        np.empty(len(scale), np.int64),
        np.empty(scale.shape[1]),
    )
    _invert_definite(View(matrices), View(scale), smallest, View(column), View(inverses), View(ranks))
    if not len(rest := np.flatnonzero(ranks < 0)):
        return inverses, ranks
    scale = scale[rest]
    scaled = matrices[rest] * scale[:, :, None] * scale[:, None]
    values, vectors = np.linalg.eigh(np.where(np.isfinite(scaled), scaled, 0))
    kept = (np.abs(values) if signed else values) > smallest
    vectors *= scale[:, :, None]
    inverses[rest] = vectors / np.where(kept, values, np.inf)[:, None] @ vectors.swapaxes(1, 2)
    ranks[rest] = kept.sum(axis=1)
    return inverses, ranks
