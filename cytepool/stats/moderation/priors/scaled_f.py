"""What the estimators of the prior share.

A variance on d degrees of freedom is modelled as s0^2 F(d, d0), and an outlying one gets a smaller d0
(Phipson et al. 2016).
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from cytepool.arrays import Floats
from cytepool.stats.numerics.distributions import log_f_tail
from cytepool.stats.numerics.ordering import quantile, stable_order


class ScaledF(NamedTuple):
    """The prior variance s0^2 and the prior df d0: each a number, or one per feature."""

    scale: Floats | float
    df: Floats | float


def log_bias(df: Floats | float) -> Floats | float:
    """h(d/2) = log(d/2) - digamma(d/2): how far E log(chi^2_d / d) lies below zero."""
    return np.log(df / 2) - special.digamma(df / 2)


def log_variance(df: Floats | float) -> Floats | float:
    """trigamma(d/2), the variance of log chi^2_d."""
    return special.zeta(2, df / 2)


def floored(variance: Floats, share: float) -> Floats:
    """The variances, raised to `share` times their median so that each has a logarithm."""
    return np.maximum(variance, share * (quantile(variance, 0.5) or 1.0))


def _descending_ranks(values: Floats) -> Floats:
    """Ranks from 1 for the largest value. Ties share their mean rank."""
    _, group, counts = np.unique(-values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[group]


def typical_probability(ratio: Floats, log_tail: Floats) -> Floats:
    """The probability that each variance is no outlier: its tail probability over the empirical one."""
    return np.minimum(1, np.exp(log_tail) * len(ratio) / (_descending_ranks(ratio) - 0.5))


def _outlier_df(ratio: float, df: float, log_tail: float, prior_df: float) -> float:
    """The prior df on which the most extreme variance would be about the median, in two steps."""
    if log_tail == -np.inf:
        return 0.0
    first = prior_df * np.log(0.5) / log_tail
    return float(first * np.log(0.5) / log_f_tail(ratio, df, first))


def increasing_with_tail(prior_df: Floats, log_tail: Floats, *, pool: bool = True) -> Floats:
    """Make prior df rise with the tail probability, after pooling the most extreme features' df."""
    order = stable_order(log_tail)
    ordered = prior_df[order]
    if pool:
        running_mean = np.cumsum(ordered) / np.arange(1, len(order) + 1)
        lowest = running_mean.argmin()
        ordered[: lowest + 1] = running_mean[lowest]
    result = np.empty_like(ordered)
    result[order] = np.maximum.accumulate(ordered)
    return result


def shrunken_prior_df(ratio: Floats, df: Floats | float, log_tail: Floats, prior_df: float) -> Floats | float:
    """Each feature's prior df, between `prior_df` and an outlier's. One number if there is no outlier.

    `ratio` is the variance over the prior variance, and `log_tail` its log upper tail probability.
    """
    typical = typical_probability(ratio, log_tail)
    if typical.min() == 1:
        return prior_df
    worst = log_tail.argmin()
    outlier_df = _outlier_df(ratio[worst], np.broadcast_to(df, ratio.shape)[worst], log_tail[worst], prior_df)
    return increasing_with_tail(typical * prior_df + (1 - typical) * outlier_df, log_tail)
