"""A joint test whose contrasts each have their own variance moderated.

A hypothesis can mix comparisons between and within donors, whose variances have different priors. So it is
rewritten along directions that all features share and that keep such comparisons apart: the generalised
eigenvectors of the average covariance of the estimates, and of the average covariance without random terms.
They belong to the hypothesis, not to the contrasts that spell it. Each is moderated as a contrast is.
"""

from typing import NamedTuple

import numpy as np

from cytepool.arrays import Flags, Floats
from cytepool.runtime.threads import for_blocks
from cytepool.stats.inference.denominator_df import combined_df
from cytepool.stats.mixed_models import FixedEffectTests
from cytepool.stats.moderation.fit_priors import ContrastPrior
from cytepool.stats.moderation.moderated_tests import without_random_terms

_TIE = 1e-6
"""Eigenvalues that differ by less than this share are tied: rounding would choose their eigenvectors."""


class ModeratedHypothesis(NamedTuple):
    """For each feature, F, its denominator df, and the (c, c) moderated covariance of the contrasts."""

    statistic: Floats
    df: Floats
    covariance: Floats


def independent_combinations(contrasts: Floats, rank: int) -> Floats:
    """(r, c) combinations of the rows of `contrasts` that are orthonormal."""
    lengths = np.linalg.norm(contrasts, axis=1)
    left, singular, _ = np.linalg.svd(contrasts / lengths[:, None], full_matrices=False)
    return (left[:, :rank] / singular[:rank]).T / lengths


def _average_shape(matrices: Floats) -> Floats:
    """The mean of the matrices, each scaled to determinant 1 so that no feature counts for more."""
    if not len(matrices):
        return np.eye(matrices.shape[1])
    scales = np.exp(-np.linalg.slogdet(matrices)[1] / matrices.shape[1])
    return np.tensordot(scales, matrices, axes=1) / len(matrices)


def _directions(covariance: Floats, unscaled: Floats) -> tuple[Floats, Floats]:
    """The (r, r) shared directions as rows, and the (r, k) indicators of their eigenspaces."""
    whitening = np.linalg.inv(np.linalg.cholesky(_average_shape(unscaled)))
    values, vectors = np.linalg.eigh(whitening @ _average_shape(covariance) @ whitening.T)
    space = np.cumsum(np.diff(values, prepend=values[0]) > _TIE * values)
    return vectors.T @ whitening, np.eye(space[-1] + 1)[space]


def _traces(matrices: Floats, directions: Floats, spaces: Floats) -> Floats:
    """(..., k) the sum of d'Md over the directions d of each eigenspace, which no rotation of it changes."""
    return np.einsum("...ar,ra->...r", np.tensordot(matrices, directions, axes=(-1, 1)), directions) @ spaces


def _congruent(rows: Floats, matrices: Floats) -> Floats:
    """A M A' for symmetric (g, c, c) matrices M."""
    return np.tensordot(np.tensordot(matrices, rows, axes=(1, 1)), rows, axes=(1, 1))


def _denominator_df(df: Floats) -> Floats:
    """Those that match F's expectation. A direction on 2 df or fewer has none, and F gets the fewest."""
    return np.where(df.min(axis=1) <= 2, df.min(axis=1), combined_df(df))


def moderated_hypothesis(
    tests: FixedEffectTests, prior: ContrastPrior, rank: int, block_size: int, n_threads: int | None
) -> ModeratedHypothesis:
    """Test that all contrasts, of which `rank` are independent, are zero.

    Tied directions share one variance, the ratio of the traces, with Satterthwaite's df for that trace.
    """
    fixed = without_random_terms(tests)
    in_basis = tests.contrasts @ fixed.to_coefficients
    independent = independent_combinations(in_basis, rank)
    unscaled = fixed.covariances(independent @ tests.contrasts, n_threads)
    covariance = np.empty(unscaled.shape)

    def gather(block: slice) -> None:
        covariance[block] = _congruent(independent, tests.covariances(block).covariance)

    for_blocks(gather, len(covariance), block_size, n_threads)
    tested: Flags = prior.included & np.isfinite(tests.t.sum(axis=1) + unscaled[:, 0, 0])
    directions, spaces = _directions(covariance[tested], unscaled[tested])
    of_contrasts, variance = directions @ independent, _traces(covariance, directions, spaces)
    df, bias, unadjusted = np.empty((3, *variance.shape))

    def describe(block: slice) -> None:
        whole = tests.covariances(block)
        unadjusted[block], gradient = (
            _traces(each, of_contrasts, spaces) for each in (whole.unadjusted, whole.gradient)
        )
        df[block] = whole._replace(unadjusted=unadjusted[block], gradient=gradient).degrees_of_freedom()
        bias[block] = np.einsum("gk,gkc->gc", whole.step, gradient)

    for_blocks(describe, len(df), block_size, n_threads)
    scale, space = _traces(unscaled, directions, spaces), spaces.argmax(axis=1)
    df = np.where(tested[:, None], df, np.nan)
    priors = prior.squeeze(variance, bias, scale, df, n_threads, unadjusted)
    scales = np.sqrt(np.transpose([each.posterior_variance for each in priors]) * scale / variance)[:, space]
    df = np.transpose([each.df + each.prior_df for each in priors])[:, space]
    estimates, loadings = tests.estimate @ of_contrasts.T, in_basis @ np.linalg.pinv(of_contrasts @ in_basis)
    result = ModeratedHypothesis(
        np.empty(len(df)), _denominator_df(df), np.empty((*tests.t.shape, len(loadings)))
    )

    def combine(block: slice) -> None:
        moderated = _congruent(directions, covariance[block]) * scales[block, :, None] * scales[block, None]
        solved = np.linalg.solve(moderated, estimates[block, :, None])[:, :, 0]
        result.statistic[block] = (estimates[block] * solved).mean(axis=1)
        result.covariance[block] = _congruent(loadings, moderated)

    for_blocks(combine, len(df), block_size, n_threads)
    return result
