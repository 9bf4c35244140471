"""How well the covariance of the coefficients is known, which gives a contrast its degrees of freedom."""

from typing import NamedTuple

import numpy as np

from cytepool.arrays import Floats


class Uncertainty(NamedTuple):
    """For each feature, in the orthonormal basis of X. Parameters are the K components and a common scale."""

    covariance: Floats
    """(features, p, p) what standard errors come from: `unadjusted`, or Kenward and Roger's."""
    unadjusted: Floats
    """(features, p, p) (X'V^-1 X)^-1."""
    gradient: Floats
    """(features, K + 1, p, p) the derivatives of `unadjusted` in the parameters."""
    parameter_covariance: Floats
    """(features, K + 1, K + 1)."""

    def degrees_of_freedom(self, contrasts: Floats) -> Floats:
        """2 v^2 / var(v) for the variance v of each contrast, by the delta method: (features, contrasts)."""
        relative = (
            quadratic_forms(self.gradient, contrasts) / quadratic_forms(self.unadjusted, contrasts)[:, None]
        )
        spread = np.einsum("gkc,gkc->gc", relative, self.parameter_covariance @ relative)
        return 2 / np.where(spread > 0, spread, np.nan)


def quadratic_forms(matrices: Floats, rows: Floats) -> Floats:
    """l'Ml for each matrix M and each row l: (..., rows)."""
    return np.einsum("...ij,cij->...c", matrices, rows[:, :, None] * rows[:, None, :])


def pseudo_inverse(matrices: Floats, scale: Floats, smallest: float, *, signed: bool) -> Floats:
    """Inverses on the eigenvectors of scale M scale whose values pass `smallest` (in size, if `signed`)."""
    both = scale[:, :, None] * scale[:, None, :]
    values, vectors = np.linalg.eigh(np.nan_to_num(matrices * both, nan=0, posinf=0, neginf=0))
    kept = (np.abs(values) if signed else values) > smallest
    return both * ((vectors * np.where(kept, 1 / values, 0)[:, None, :]) @ vectors.swapaxes(1, 2))
