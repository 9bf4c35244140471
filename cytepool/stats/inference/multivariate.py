"""Tests of one contrast in several features at once: variancePartition's `vcov` and `mvTest`.

Features that are measured in the same samples have correlated estimates. The covariance of features i and j
is taken to be s_ij A_i A_j', where s_ij comes from their weighted residuals and A_i from feature i's own fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cytepool.arrays import Floats, Frozen, Integers
from cytepool.errors import InputError
from cytepool.runtime.threads import serial_blas
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.distributions import f_tail
from cytepool.stats.numerics.validation import choice, feature_matrix, real_array

MULTIVARIATE_METHODS = ("FE.empirical", "FE", "tstat", "hotelling", "sidak", "fisher")
"""The methods of `multivariate_tests`."""

_BLOCK_ENTRIES = 2**21


@dataclass(frozen=True, eq=False)
class JointCovariance(Frozen):
    """The covariance of all features' estimates, kept as its factors.

    Attributes:
        residuals: (n_features, n_samples) scaled so that their inner products are the s_ij.
        loadings: (n_features, n_contrasts, m) the A_i.
    """

    residuals: Floats
    loadings: Floats

    @classmethod
    @serial_blas()
    def of_mixed_models(
        cls, covariances: ArrayLike, contrasts: ArrayLike, residuals: ArrayLike, weights: ArrayLike = 1.0
    ) -> "JointCovariance":
        """s_ij is the correlation of the residuals, and A_i comes from the root of the fit's covariance.

        Args:
            covariances: (n_features, p, p) the covariance of each feature's estimates.
            contrasts: (n_contrasts, p) combinations of those estimates.
            residuals: (n_samples, n_features) the residuals.
            weights: Their precision weights.

        Returns:
            The covariance. It is NaN for a feature with a missing value.

        >>> residuals = [[1.0, 1.0], [-1.0, 0.0], [0.0, -1.0]]
        >>> JointCovariance.of_mixed_models([[[4.0]], [[9.0]]], [[1]], residuals).matrix().round(6)
        array([[4., 3.],
               [3., 9.]])
        """
        scaled = _weighted(residuals, weights)
        scaled -= scaled.mean(axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):
            scaled /= np.linalg.norm(scaled, axis=1, keepdims=True)
        roots = _symmetric_power(real_array(covariances, "covariances"), 0.5)
        return cls(scaled, real_array(contrasts, "contrasts") @ roots)

    @classmethod
    @serial_blas()
    def of_linear_models(
        cls,
        matrix: ArrayLike,
        contrasts: ArrayLike,
        residuals: ArrayLike,
        weights: ArrayLike = 1.0,
        *,
        exact: bool = True,
    ) -> "JointCovariance":
        """s_ij is the covariance of the residuals, and A_i = L (X'W_i X)^-1 X'W_i^(1/2).

        Args:
            matrix: (n_samples, p) the design, X.
            contrasts: (n_contrasts, p) combinations of its coefficients, L.
            residuals: (n_samples, n_features) the residuals.
            weights: Their precision weights, W.
            exact: With False, A_i = L (X'W_i X)^(-1/2), as in `mvTest`. That is the same if the features
                share their weights.

        Returns:
            The covariance. It is NaN for a feature with a missing value.

        >>> residuals = [[3.0, 3.0], [-3.0, 0.0], [0.0, -3.0]]
        >>> JointCovariance.of_linear_models(np.ones((3, 1)), [[1]], residuals).matrix().round(6)
        array([[3. , 1.5],
               [1.5, 3. ]])
        """
        design, scaled = real_array(matrix, "matrix"), _weighted(residuals, weights)
        transposed = design.T * _weighted(np.ones(scaled.T.shape), weights)[:, None, :]
        normal, rows = transposed @ transposed.swapaxes(1, 2), real_array(contrasts, "contrasts")
        loadings = rows @ (np.linalg.solve(normal, transposed) if exact else _symmetric_power(normal, -0.5))
        return cls(scaled / np.sqrt(len(design) - design.shape[1]), loadings)

    @serial_blas()
    def matrix(self) -> Floats:
        """The whole covariance.

        Returns:
            A square matrix with a row for each contrast of the first feature, then of the second, and so on.

        >>> JointCovariance(np.eye(2), np.ones((2, 1, 1))).matrix()
        array([[1., 0.],
               [0., 1.]])
        """
        count, size, _ = self.loadings.shape
        flat = self.loadings.reshape(count * size, -1)
        products = (flat @ flat.T).reshape(count, size, count, size)
        products *= (self.residuals @ self.residuals.T)[:, None, :, None]
        return products.reshape(len(flat), len(flat))

    def _of_sets(self, members: Integers) -> Floats:
        """(n_sets, k, k) the covariance of the first contrast, in sets of k features each."""
        residuals, loadings = self.residuals[members], self.loadings[members, 0]
        return (residuals @ residuals.swapaxes(1, 2)) * (loadings @ loadings.swapaxes(1, 2))


def _weighted(residuals: ArrayLike, weights: ArrayLike) -> Floats:
    return np.ascontiguousarray((feature_matrix(residuals, "residuals") * np.sqrt(weights)).T)


def _symmetric_power(matrices: Floats, power: float) -> Floats:
    """Of each positive semi-definite matrix. One with NaN gives NaN."""
    result, known = np.full(matrices.shape, np.nan), np.isfinite(matrices).all(axis=(1, 2))
    values, vectors = np.linalg.eigh(matrices[known])
    result[known] = vectors * np.maximum(values, 0)[:, None] ** power @ vectors.swapaxes(1, 2)
    return result


@dataclass(frozen=True, eq=False)
class MultivariateTests(Frozen):
    """For each set of features, the test that a contrast is zero in all of them.

    Attributes:
        estimate: (n_sets,) the effect that the features are taken to share. NaN but for the two "FE" methods.
        standard_error: Its standard error.
        statistic: z for the "FE" methods, chi-square for "tstat" and "fisher", F for "hotelling", and NaN
            for "sidak".
        p_value: The p-value. NaN where the set is too large for the method.
    """

    estimate: Floats
    standard_error: Floats
    statistic: Floats
    p_value: Floats


@serial_blas()
def multivariate_tests(
    estimate: ArrayLike,
    t: ArrayLike,
    p_value: ArrayLike,
    residual_df: ArrayLike,
    covariance: JointCovariance,
    sets: Sequence[ArrayLike],
    method: str = "FE.empirical",
    *,
    shrinkage: float = constants.MULTIVARIATE_SHRINKAGE,
) -> MultivariateTests:
    """Combine the tests of related features, such as the transcripts of one gene.

    "FE" and "tstat" take the estimated covariance for the true one, so their p-values are too small unless a
    set has far fewer features than there are residual degrees of freedom.

    Args:
        estimate: (n_features,) the contrast's estimates.
        t: Their t-statistics.
        p_value: Their p-values.
        residual_df: The residual degrees of freedom of each fit. A set has the least of its features'.
        covariance: Of those estimates.
        sets: For each set, the positions of its features.
        method: "FE" tests an effect that the features share (Lin and Sullivan 2009), and "FE.empirical" does
            so on a null distribution that allows for the estimated covariance. "tstat" refers t'R^-1 t to
            chi-square, and "hotelling" is Hotelling's T^2 test. "sidak" adjusts the smallest p-value, and
            "fisher" combines p-values as if they were independent. A single feature keeps its own p-value,
            but under "hotelling".
        shrinkage: The share by which all correlations are drawn towards zero.

    Returns:
        The tests. "hotelling" gives a p-value only to a set with fewer features than degrees of freedom.
        "FE.empirical" needs two fewer, or its null distribution has no mean.

    >>> independent = JointCovariance(np.eye(2), np.ones((2, 1, 1)))
    >>> multivariate_tests([1, 3], [1, 3], [0.3, 0.01], 20, independent, [[0, 1]], "FE").estimate
    array([2.])
    """
    method = choice(method, "method", MULTIVARIATE_METHODS)
    named = {"estimate": estimate, "t": t, "p_value": p_value, "residual_df": residual_df}
    count = len(covariance.residuals)
    columns = np.array([np.broadcast_to(real_array(each, name), count) for name, each in named.items()])
    sizes = np.array([np.size(each) for each in sets], dtype=int)
    results = np.full((4, len(sets)), np.nan)
    for size in np.unique(sizes):
        chosen = np.flatnonzero(sizes == size)
        members = np.array([sets[place] for place in chosen.tolist()], dtype=np.int64)
        ordered = np.sort(members, axis=1)
        if not size or ordered.min() < 0 or ordered.max() >= count or not np.diff(ordered, axis=1).all():
            raise InputError(f"Each set must list at least one of the {count} genes, and none twice")
        step = max(_BLOCK_ENTRIES // (size * max(size, covariance.residuals.shape[1])), 1)
        for start in range(0, len(chosen), step):
            block = members[start : start + step]
            shrunk = covariance._of_sets(block) * (1 - shrinkage * (1 - np.eye(size)))
            results[:, chosen[start : start + step]] = _test_sets(method, shrunk, *columns[:, block])
    return MultivariateTests(*results)


def _test_sets(
    method: str, covariance: Floats, estimate: Floats, t: Floats, p: Floats, df: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The fields of `MultivariateTests`, for sets of one size. Each array has a row for each set."""
    size, least_df, none = t.shape[1], df.min(axis=1), np.full(len(t), np.nan)
    errors = np.sqrt(np.einsum("skk->sk", covariance))
    if method == "sidak":
        with np.errstate(divide="ignore"):
            return none, none, none, -np.expm1(size * np.log1p(-p.min(axis=1)))
    if method == "fisher":
        with np.errstate(divide="ignore"):
            statistic = -2 * np.log(p).sum(axis=1)
        return none, none, statistic, special.chdtrc(2 * size, statistic)
    if size == 1 and method != "hotelling":
        shared, error = (none, none) if method == "tstat" else (estimate[:, 0], errors[:, 0])
        return shared, error, t[:, 0], p[:, 0]

    whitening = _whitening(covariance / (errors[:, :, None] * errors[:, None, :]))
    if method == "tstat":
        statistic = np.square(whitening @ t[:, :, None]).sum(axis=(1, 2))
        return none, none, statistic, special.chdtrc(size, statistic)
    effects, ones = (np.einsum("sij,sj->si", whitening, each / errors) for each in (estimate, 1.0))
    if method == "hotelling":
        left = np.where(least_df - size >= 1, least_df - size, np.nan)
        statistic = np.square(effects).sum(axis=1) * left / (size * (least_df - 1))
        return none, none, statistic, f_tail(statistic, size, left)
    precision = np.square(ones).sum(axis=1)
    shared = (ones * effects).sum(axis=1) / precision
    z = shared * np.sqrt(precision)
    if method == "FE":
        return shared, precision**-0.5, z, 2 * special.ndtr(-np.abs(z))
    gammas = [_null_gamma(size, int(each)) if each >= size + 2 else (np.nan, np.nan) for each in least_df]
    shape, scale = np.transpose(gammas)
    return shared, precision**-0.5, z, special.gammaincc(shape, z**2 / scale)


def _whitening(correlations: Floats) -> Floats:
    """R^(-1/2) for each correlation matrix R. NaN for one that is singular, or not known."""
    with np.errstate(divide="ignore", invalid="ignore"):
        whitening = _symmetric_power(correlations, -0.5)
        whitening[~(np.square(whitening).sum(axis=(1, 2)) < 1 / constants.ROUNDING)] = np.nan
    return whitening


@lru_cache(maxsize=4096)
def _null_gamma(size: int, df: int) -> tuple[float, float]:
    """The shape and scale of the gamma distribution that fits null draws of the squared Lin-Sullivan z.

    The estimates are normal, with a Wishart covariance, and are tested under a second Wishart draw. Whatever
    the correlations, z^2 is then c(1) c(df) (1 + c(k - 1) / c(df - k + 2)) / c(df - k + 1) for k features,
    where each c(d) is an independent chi-square on d degrees of freedom.
    """
    degrees = np.array([df, size - 1, df - size + 2, df - size + 1])[:, None]
    first, spread, within, second = np.random.default_rng(0).chisquare(
        degrees, (len(degrees), constants.MULTIVARIATE_NULL_DRAWS)
    )
    # c(1) is averaged over exactly, since it would bring most of the Monte Carlo error.
    rest = first * (1 + spread / within) / second
    gap = np.log(rest.mean()) - np.log(rest).mean() - special.digamma(0.5) - np.log(2)
    shape = 0.5 / gap
    for _ in range(8):  # Newton's method for log(shape) - digamma(shape) = gap, which rises to the root.
        shape += (np.log(shape) - special.digamma(shape) - gap) / (special.polygamma(1, shape) - 1 / shape)
    return float(shape), float(rest.mean() / shape)
