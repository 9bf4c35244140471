"""How well the covariance of the coefficients is known, which gives a contrast its degrees of freedom."""

import math
from typing import NamedTuple

import numpy as np

from cytepool.arrays import Floats


def packed(matrices: Floats) -> Floats:
    """The lower triangles of symmetric matrices, along one last axis."""
    *others, size, _ = matrices.shape
    return matrices.reshape(*others, size * size).take(np.flatnonzero(np.tri(size)), axis=-1)


def unpacked(triangles: Floats) -> Floats:
    """The matrices that were `packed`."""
    index = np.arange(math.isqrt(2 * triangles.shape[-1]))
    row, column = np.maximum.outer(index, index), np.minimum.outer(index, index)
    return triangles.take(row * (row + 1) // 2 + column, axis=-1)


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

        unadjusted = forms(np.broadcast_to(rows.T, right.shape)[:, None])
        adjusted = unadjusted + 2 * forms((bias @ right)[:, None]) if bias.size else unadjusted
        gradient = np.concatenate([-forms(slopes @ right[:, None]), unadjusted], axis=1)
        return Covariances(adjusted[:, 0], unadjusted[:, 0], gradient, parameter_covariance, step)


def bordered(inner: Floats, edge: Floats, corner: Floats) -> Floats:
    """For each feature, the symmetric (K + 1, K + 1, ...) array that extends `inner` by a last parameter."""
    whole = np.empty((len(inner), inner.shape[1] + 1, inner.shape[1] + 1, *inner.shape[3:]))
    whole[:, :-1, :-1], whole[:, -1, :-1], whole[:, :-1, -1], whole[:, -1, -1] = inner, edge, edge, corner
    return whole
