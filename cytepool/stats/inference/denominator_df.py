"""The denominator degrees of freedom of a mixed model's F-test (Fai and Cornelius 1996).

F is the mean square of uncorrelated t-statistics, one for each eigenvector of the contrasts' correlation
matrix. Each has Satterthwaite's df, and F gets the df on which it has the same expectation.
"""

import numpy as np

from cytepool.arrays import Flags, Floats
from cytepool.stats.numerics import constants

_TIE = 1e-8
"""Eigenvalues closer than this share of the largest are tied: rounding would choose their eigenvectors."""


def _tied_df(basis: Floats, tied: Flags, unadjusted: Floats, gradient: Floats, parameters: Floats) -> Floats:
    """The components' df, by a rule that does not depend on the basis of any tied eigenspace.

    Each eigenspace is whitened by the unadjusted covariance. There the df are 2 / e for the eigenvalues e
    of M = sum_ij A_ij D_i D_j, which in one dimension is the usual 2 (l'Ul)^2 / g'Ag.
    """
    space = np.cumsum(np.pad(~tied, ((0, 0), (1, 0))), axis=1)
    within = space[:, :, None] == space[:, None, :]
    root = np.linalg.cholesky(within * (basis.swapaxes(1, 2) @ unadjusted @ basis))
    whitening = (np.linalg.inv(root) @ basis.swapaxes(1, 2))[:, None]
    whitened = within[:, None] * (whitening @ gradient @ whitening.swapaxes(2, 3))
    weighted = (parameters @ whitened.reshape(*whitened.shape[:2], -1)).reshape(whitened.shape)
    return 2 / np.linalg.eigvalsh((whitened @ weighted).sum(axis=1))


def component_df(
    basis: Floats, eigenvalues: Floats, unadjusted: Floats, gradient: Floats, parameters: Floats
) -> Floats:
    """(g, r) the df of the combinations of contrasts in the columns of `basis` (g, c, r).

    `eigenvalues` (g, r) belong to them, in rising order. `unadjusted` (g, c, c) is the contrasts' covariance
    U, `gradient` (g, K, c, c) its derivatives D_k in the variance parameters, and `parameters` (g, K, K)
    the covariance A of those.
    """
    variance = (basis * (unadjusted @ basis)).sum(axis=1)
    slopes = (basis[:, None] * (gradient @ basis[:, None])).sum(axis=2)
    ties = np.diff(eigenvalues, axis=1) < _TIE * eigenvalues[:, -1:]
    tied = ties.any(axis=1)
    with np.errstate(divide="ignore"):
        df = 2 * variance**2 / (slopes * (parameters @ slopes)).sum(axis=1)
        if tied.any():
            df[tied] = _tied_df(basis[tied], ties[tied], unadjusted[tied], gradient[tied], parameters[tied])
    return df


def combined_df(df: Floats) -> Floats:
    """lmerTest's 2 E / (E - r) with E = sum df / (df - 2) over the last axis, or 2 if some df is 2 or less.

    That is 2 plus the harmonic mean of df - 2, a form that also takes infinite df.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        equal = np.ptp(df, axis=-1) < constants.EQUAL_DF_TOLERANCE
        matched = 2 + 1 / (1 / (df - 2)).mean(axis=-1)
    return np.where(equal, df.mean(axis=-1), np.where((df <= 2).any(axis=-1), 2.0, matched))
