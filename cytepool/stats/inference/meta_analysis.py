"""Pool the estimates of independent studies by the inverse of their variances."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cytepool.arrays import Floats, Frozen, Integers
from cytepool.errors import InputError
from cytepool.runtime.compiled import inline, kernel
from cytepool.runtime.threads import for_blocks
from cytepool.stats.numerics.distributions import t_tail
from cytepool.stats.numerics.validation import choice, feature_matrix, real_array

POOLING_METHODS = ("fixed", "random")

_GRID_RATIO = 1.3
"""The search for maxima of the likelihood multiplies the smallest total variance by this at each step."""


@dataclass(frozen=True, eq=False)
class PooledEstimates(Frozen):
    """A meta-analysis of each test. The arrays are (n_tests,), and NaN where no study has an estimate.

    Attributes:
        estimate: The weighted mean of the studies' estimates.
        standard_error: Its standard error.
        z: Their ratio.
        df: The degrees of freedom of that ratio. Infinite if the standard errors are taken as known.
        p_value: Two-sided.
        n_studies: The studies that have an estimate.
        between_variance: tau^2, the variance of the studies' true effects. Zero for the fixed method.
        q: Cochran's statistic of heterogeneity. NaN for one study.
        q_p_value: Its p-value, on `n_studies` - 1 degrees of freedom.
        i_squared: The percentage of the estimates' variance that lies between studies (Higgins and
            Thompson 2002): from `q` for the fixed method, and from tau^2 for the random one.
    """

    estimate: Floats
    standard_error: Floats
    z: Floats
    df: Floats
    p_value: Floats
    n_studies: Integers
    between_variance: Floats
    q: Floats
    q_p_value: Floats
    i_squared: Floats


def pool_estimates(
    estimates: ArrayLike,
    standard_errors: ArrayLike,
    method: str = "fixed",
    *,
    df: ArrayLike = np.inf,
    n_threads: int | None = None,
) -> PooledEstimates:
    """Meta-analyse every test, as metafor's `rma` does with the methods "FE" and "REML".

    Args:
        estimates: (n_studies, n_tests), NaN where a study lacks the test.
        standard_errors: The same shape, positive or NaN.
        method: "fixed" if the studies share one effect. "random" if their effects vary, with a variance
            that is estimated by restricted maximum likelihood.
        df: The degrees of freedom of the standard errors. By default they are taken as known, as in metafor,
            which makes the p-values of small studies too small. The pooled test has their harmonic mean, by
            the studies' weights. The pooled sum of the df would ignore that the weights are estimates too.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        For each test, the pooled estimate, its standard error and p-value, and how much the studies disagree.

    >>> pooled = pool_estimates([[1.0], [3.0]], [[0.5], [0.5]], "random")
    >>> pooled.estimate.round(6), pooled.standard_error.round(6), pooled.between_variance.round(6)
    (array([2.]), array([1.]), array([1.75]))
    """
    method = choice(method, "method", POOLING_METHODS)
    b, errors = feature_matrix(estimates, "estimates"), feature_matrix(standard_errors, "standard_errors")
    if b.shape != errors.shape:
        raise InputError(f"estimates has shape {b.shape}, but standard_errors has {errors.shape}")
    if np.isinf(b).any() or ((errors <= 0) | np.isinf(errors)).any():
        raise InputError("estimates must be finite, and standard_errors finite and positive (or NaN)")
    present, own_df = ~np.isnan(b + errors), real_array(df, "df")
    if own_df.shape not in ((), b.shape) or not ((own_df > 0) | ~present).all():
        raise InputError(f"df must be positive: one number, or an array of shape {b.shape}")
    b, v, count = np.where(present, b, 0), np.where(present, errors**2, np.inf), present.sum(axis=0)
    q_df, between = np.where(count > 1, count - 1, np.nan), np.zeros(len(count))
    with np.errstate(divide="ignore", invalid="ignore"):
        estimate, total = _weighted_mean(b, 1 / v)
        q = (np.square(b - estimate) / v).sum(axis=0) + 0 * q_df
        heterogeneity = np.maximum(0, 1 - q_df / q)
        if method == "random":
            typical = q_df / (total - (v**-2).sum(axis=0) / total)
            by_test = b.T.copy(), v.T.copy(), between
            for_blocks(lambda some: _reml(*(each[some] for each in by_test)), len(count), 20_000, n_threads)
            estimate, total = _weighted_mean(b, 1 / (v + between))
            heterogeneity = between / (between + typical)
        error = total**-0.5 + 0 * estimate
        # Only a study's own share of its variance, v / (v + tau^2), is uncertain by its df.
        pooled_df = total / np.where(present, v**2 / (v + between) ** 3 / own_df, 0).sum(axis=0)
    z, between = estimate / error, between + 0 * estimate
    p_value, q_p_value = 2 * t_tail(np.abs(z), pooled_df), special.chdtrc(q_df, q)
    return PooledEstimates(
        estimate, error, z, pooled_df, p_value, count, between, q, q_p_value, 100 * heterogeneity
    )


def _weighted_mean(b: Floats, weights: Floats) -> tuple[Floats, Floats]:
    total = weights.sum(axis=0)
    return (weights * b).sum(axis=0) / total, total


@inline
def _mean_and_weight(b: Floats, v: Floats, between: float) -> tuple[float, float]:
    total = weighted = 0.0
    for k in range(len(b)):
        w = 1 / (v[k] + between)
        total, weighted = total + w, weighted + w * b[k]
    return weighted / total, total


@inline
def _score(b: Floats, v: Floats, between: float) -> float:
    """Twice the slope of the restricted log-likelihood: |Pb|^2 - tr P, for P = diag(w) - ww'/sum(w)."""
    mean, total = _mean_and_weight(b, v, between)
    score = -total
    for k in range(len(b)):
        score += ((b[k] - mean) ** 2 + 1 / total) / (v[k] + between) ** 2
    return score


@inline
def _deviance(b: Floats, v: Floats, between: float) -> float:
    """Minus twice the restricted log-likelihood, less a constant."""
    mean, total = _mean_and_weight(b, v, between)
    deviance = np.log(total)
    for k in range(len(b)):
        if v[k] < np.inf:
            deviance += np.log(v[k] + between) + (b[k] - mean) ** 2 / (v[k] + between)
    return deviance


@inline
def _root(b: Floats, v: Floats, low: float, high: float, tolerance: float) -> float:
    """Where the score falls through zero between two limits, by the Illinois form of false position.

    SciPy's root finders take one problem at a call, or cannot be called from a kernel.
    """
    at_low, at_high, side, point = _score(b, v, low), _score(b, v, high), 0, high
    for _ in range(100):
        previous, point = point, low + (high - low) * at_low / (at_low - at_high)
        if abs(point - previous) <= tolerance:
            break
        score = _score(b, v, point)
        if score > 0:
            low, at_low, at_high, side = point, score, at_high / 2 if side > 0 else at_high, 1
        else:
            high, at_high, at_low, side = point, score, at_low / 2 if side < 0 else at_low, -1
    return point


@kernel
def _reml(estimates: Floats, variances: Floats, between: Floats) -> None:
    """The best of zero and the likelihood's maxima, for (n_tests, n_studies) arrays. It can have several.

    The score is negative once the smallest variance plus tau^2 passes half the estimates' squared range.
    """
    for test in range(len(between)):
        b, v = estimates[test], variances[test]
        smallest, lowest, highest = np.inf, np.inf, -np.inf
        for k in range(len(b)):
            if v[k] < np.inf:
                smallest, lowest, highest = min(smallest, v[k]), min(lowest, b[k]), max(highest, b[k])
        low, rising = 0.0, _score(b, v, 0.0) > 0
        while smallest + low < (highest - lowest) ** 2 / 2:
            high = (smallest + low) * _GRID_RATIO - smallest
            was_rising, rising = rising, _score(b, v, high) > 0
            if was_rising and not rising:
                peak = _root(b, v, low, high, 1e-13 * (smallest + high))
                if _deviance(b, v, peak) < _deviance(b, v, between[test]):
                    between[test] = peak
            low = high
