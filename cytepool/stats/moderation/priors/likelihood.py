"""The likelihood estimator of the prior (Chen et al. 2025): limma's fitFDistUnequalDF1."""

import numpy as np
from scipy import special

from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.stats.moderation.priors.scaled_f import ScaledF, log_bias, log_variance, shrunken_prior_df
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.brent import minimize_bounded
from cytepool.stats.numerics.distributions import elementwise, f_tail
from cytepool.stats.numerics.multiple_testing import adjust_p_values
from cytepool.stats.numerics.ordering import quantile
from cytepool.stats.numerics.smoothers import WeightedLowess, adaptive_span, lowess


def _weighted_line(x: Floats, y: Floats, weights: Floats) -> Floats:
    basis, root = np.column_stack([np.ones(len(x)), x - x.mean()]), np.sqrt(weights)
    return basis @ np.linalg.lstsq(basis * root[:, None], y * root, rcond=None)[0]


def _centre(e: Floats, weights: Floats, trend: WeightedLowess | None) -> Floats | float:
    """The weighted mean of `e`, or its weighted local-linear trend in the covariate."""
    if trend is None:
        return float(np.average(e, weights=weights))
    span = adaptive_span(len(e), constants.PRIOR_TREND_FEATURES)
    weights = np.clip(weights / (quantile(weights, 0.75) or weights.max()), 1e-8, 100)
    if np.ptp(weights) < 1e-15:
        return lowess(trend.x, e, span, iterations=0)
    if len(e) < 4 + 1 / span:
        return _weighted_line(trend.x, e, weights)
    return trend.fit(e, weights, span)


def _profile(variance: Floats, df: Floats, centre: Floats | float, weights: Floats) -> ScaledF:
    """Maximise the weighted likelihood over d0, with the scale tied to it: s0^2 = exp(centre - h(d0/2))."""
    b = df / 2
    relative = b * variance * np.exp(-centre)
    total, total_b = weights.sum(), (weights * b).sum()

    def minus_log_likelihood(u: float) -> float:
        a = u / (1 - u)
        spread = a * np.exp(-log_bias(2 * a))
        terms = (a + b) * np.log1p(relative / spread) - special.gammaln(a + b)
        return float((weights * terms).sum() + total_b * np.log(spread) + total * special.gammaln(a))

    u = minimize_bounded(minus_log_likelihood, *constants.PRIOR_DF_SEARCH)
    prior_df = 2 * u / (1 - u)
    return ScaledF(np.exp(centre - log_bias(prior_df)), prior_df)


def fit_likelihood(
    variance: Floats, df: Floats, covariate: Floats | None, robust: bool, n_threads: int | None
) -> ScaledF:
    """Take the scale from precision-weighted moments and the prior df from the profile likelihood.

    The robust form fits again with outliers down-weighted, and then gives them fewer prior df.
    """
    counted = df >= constants.MIN_INFORMATIVE_DF
    informative = counted & (variance > 0)
    if informative.sum() < 2:
        raise InputError(
            f"The prior needs two positive variances on at least {constants.MIN_INFORMATIVE_DF} degrees of "
            f"freedom, got {informative.sum()}. Analyse more genes or samples together"
        )
    if informative.sum() == 2:
        covariate, robust = None, False
    df = np.where(counted, df, 1.0)
    positive = np.maximum(variance, constants.VARIANCE_FLOOR * quantile(variance[informative], 0.5))
    e, precision = np.log(positive) + log_bias(df), 1 / elementwise(log_variance, df, n_threads=n_threads)
    trend = None if covariate is None else WeightedLowess(covariate)

    def fit(weights: Floats) -> ScaledF:
        return _profile(positive, df, _centre(e, weights * precision, trend), weights)

    first = fit(counted.astype(np.float64))
    if not robust:
        return first
    ratio = variance / first.scale
    tail = f_tail(ratio, df, first.df, n_threads)
    adjusted = adjust_p_values(2 * np.minimum(tail, 1 - tail))
    if adjusted.min() > constants.OUTLIER_FDR:
        return first
    scale, prior_df = fit(np.where(adjusted > constants.OUTLIER_FDR, 1.0, adjusted))
    with np.errstate(divide="ignore"):
        log_tail = np.log(tail)  # As in limma, a tail that underflows gives its feature no prior df.
    return ScaledF(scale, shrunken_prior_df(ratio, df, log_tail, float(prior_df)))
