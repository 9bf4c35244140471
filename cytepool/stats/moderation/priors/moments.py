"""The prior by moments: limma's fitFDist (Smyth 2004) and fitFDistRobustly (Phipson et al. 2016)."""

from functools import cache

import numpy as np
from scipy import special

from cytepool.arrays import Floats
from cytepool.errors import FormulaError
from cytepool.formula.functions import natural_spline_basis, quantile_knots
from cytepool.stats.moderation.priors.scaled_f import (
    ScaledF,
    floored,
    increasing_with_tail,
    log_bias,
    log_variance,
    shrunken_prior_df,
    typical_probability,
)
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.brent import find_root
from cytepool.stats.numerics.distributions import f_quantile, log_f_tail
from cytepool.stats.numerics.smoothers import lowess


def _inverse_trigamma(value: float) -> float:
    """Solve trigamma(y) = value by Newton's method on 1/trigamma, which is convex and nearly linear."""
    y = 0.5 + 1 / value
    for _ in range(100):
        trigamma = special.zeta(2, y)
        step = trigamma * (trigamma / value - 1) / (2 * special.zeta(3, y))
        y += step
        if abs(step) < 1e-12 * y:
            break
    return float(y)


def _centre(e: Floats, covariate: Floats | None) -> tuple[Floats | float, int]:
    """The mean of `e`, or its least-squares spline in the covariate, and the parameters that took."""
    if covariate is None:
        return float(e.mean()), 1
    columns = min(2 + (len(e) >= 6) + (len(e) >= 30), len(np.unique(covariate)))
    if columns == 1:
        return float(e.mean()), 1
    boundary = np.array([covariate.min(), covariate.max()])
    try:
        knots = quantile_knots(covariate, columns - 2, boundary)
    except FormulaError:  # Most features tie at one end, as unfiltered zeros do: fit a line.
        knots = np.empty(0)
    basis = natural_spline_basis(covariate, knots, boundary, intercept=True)
    cross_products = np.einsum("gi,gj->ij", basis, basis)
    coefficients, _, rank, _ = np.linalg.lstsq(cross_products, np.einsum("gi,g->i", basis, e), rcond=1e-13)
    return np.einsum("gi,i->g", basis, coefficients), int(rank)


def fit_moments(variance: Floats, df: Floats | float, covariate: Floats | None) -> ScaledF:
    """Match the mean and variance of the log variances. The prior df is infinite if they vary too little."""
    variance = floored(variance, constants.MOMENT_VARIANCE_FLOOR)
    e = np.log(variance) + log_bias(df)
    centre, parameters = _centre(e, covariate)
    excess = np.square(e - centre).sum() / (len(e) - parameters) - np.mean(log_variance(df))
    if excess <= 0:
        return ScaledF(np.exp(centre) if np.ndim(centre) else float(variance.mean()), np.inf)
    prior_df = 2 * _inverse_trigamma(excess)
    return ScaledF(np.exp(centre - log_bias(prior_df)), prior_df)


@cache
def _legendre_rule() -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(128)
    return (nodes + 1) / 2, weights / 2


def _log_f_density(f: Floats, df1: float, df2: float) -> Floats:
    """The density of log F, at log f."""
    a, b = df2 / 2, df1 / 2
    if np.isinf(a):
        return np.exp(b * np.log(b * f) - b * f - special.gammaln(b))
    return np.exp(b * np.log(b * f / a) - (a + b) * np.log1p(b * f / a) - special.betaln(a, b))


def _winsorized_moments(df1: float, df2: float, tails: Floats) -> tuple[float, float]:
    """The mean and variance of Winsorized log F(df1, df2), by quadrature in F / (1 + F)."""
    limits = f_quantile(np.log([1 - tails[0], tails[1]]), df1, df2)
    low, high = limits / (1 + limits)
    nodes, weights = _legendre_rule()
    u = low + (high - low) * nodes
    f = u / (1 - u)
    mass = np.append((high - low) * weights * _log_f_density(f, df1, df2) / (u * (1 - u)), tails)
    z = np.log(np.append(f, limits))
    mean = (mass * z).sum()
    return mean, (mass * (z - mean) ** 2).sum()


def _on_largest_df(variance: Floats, df: Floats, plain: ScaledF) -> Floats:
    """The variances that would have the same tail probabilities on the largest of the df."""
    ratio = variance / plain.scale
    largest, prior_df = df.max(), float(plain.df)
    if np.isinf(prior_df):
        lower = special.gammaincinv(largest / 2, special.chdtr(df, df * ratio)) * 2 / largest
    else:
        lower = 1 / f_quantile(log_f_tail(1 / ratio, prior_df, df), prior_df, largest)
    upper = f_quantile(log_f_tail(ratio, df, prior_df), largest, prior_df)
    return np.where(df < largest, np.where(ratio < 1, lower, upper) * plain.scale, variance)


def _matching_df(spread: float, df: float, least: float, tails: Floats) -> float:
    """The prior df, at least `least`, on which Winsorized log F has the variance `spread`."""

    def mismatch(u: float) -> float:
        return float(np.log(spread / _winsorized_moments(df, u / (1 - u) if u < 1 else np.inf, tails)[1]))

    low = least / (1 + least)
    if mismatch(low) >= 0:
        return least
    u = find_root(mismatch, low, 1.0, 1e-8)
    return u / (1 - u)


def _without_spread(variance: Floats, df: float, scale: Floats | float) -> ScaledF:
    """An infinite prior df, except for outliers, which get a share of the pooled df."""
    ratio = variance / scale
    log_tail = log_f_tail(ratio, df, np.inf)
    typical = typical_probability(ratio, log_tail)
    if typical.min() == 1:
        return ScaledF(scale, np.inf)
    prior_df = np.where(typical < 1, typical * len(variance) * df, np.inf)
    return ScaledF(scale, increasing_with_tail(prior_df, log_tail, pool=False))


def fit_winsorized(variance: Floats, df: Floats | float, covariate: Floats | None, tails: Floats) -> ScaledF:
    """Match the moments of the Winsorized log variances, and give outliers fewer prior df."""
    variance = floored(variance, constants.VARIANCE_FLOOR)
    plain = fit_moments(variance, df, covariate)
    if tails.max() < 1 / len(variance):
        return plain
    if isinstance(df, np.ndarray):
        variance, df = _on_largest_df(variance, df, plain), float(df.max())
    z = np.log(variance)
    trend = 0.0 if covariate is None else lowess(covariate, z, constants.ROBUST_TREND_SPAN)
    winsorized = np.clip(z - trend, *np.quantile(z - trend, [tails[0], 1 - tails[1]]))
    centre, spread = trend + winsorized.mean(), winsorized.var(ddof=1)
    mean, least_spread = _winsorized_moments(df, np.inf, tails)
    if spread <= least_spread:
        return _without_spread(variance, df, np.exp(centre - mean))
    if np.isinf(plain.df):
        return plain
    prior_df = _matching_df(spread, df, float(plain.df), tails)
    scale = np.exp(centre - _winsorized_moments(df, prior_df, tails)[0])
    ratio = variance / scale
    return ScaledF(scale, shrunken_prior_df(ratio, df, log_f_tail(ratio, df, prior_df), prior_df))
