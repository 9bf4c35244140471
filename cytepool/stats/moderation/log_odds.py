"""The B-statistic: the log-odds that a contrast is not zero (Smyth 2004, sections 5 and 6.3)."""

import numpy as np

from cytepool.arrays import Flags, Floats
from cytepool.stats.numerics.distributions import f_quantile, log_f_tail


def _on_df(most: float, squared_t: Floats, df: Floats) -> Floats:
    """The squared t-statistics that have the same p-values on the `most` df. They are no larger."""
    if (df == most).all():
        return squared_t
    return np.minimum(f_quantile(log_f_tail(squared_t, 1, df), 1, most), squared_t)


def _most_significant(squared_t: Floats, df: Floats, count: int) -> tuple[np.ndarray, Floats]:
    """The `count` features with the smallest p-values, in order, and the logarithms of those.

    Only features that could beat the largest statistics, given the range of df, need a p-value.
    """
    largest = np.argpartition(squared_t, -count)[-count:]
    candidates = np.flatnonzero(squared_t >= _on_df(df.max(), squared_t[largest], df[largest]).min())
    log_p = log_f_tail(squared_t[candidates], 1, df[candidates])
    top = np.argsort(log_p, kind="stable")[:count]
    return candidates[top], log_p[top]


def effect_prior_variance(
    t: Floats, unscaled_variance: Floats, df: Floats, proportion: float, limits: Floats
) -> float:
    """v0, the unscaled prior variance of a non-zero contrast, from the order statistics of one column."""
    tested = ~np.isnan(t)
    squared_t, unscaled_variance, df = t[tested] ** 2, unscaled_variance[tested], df[tested]
    total = len(squared_t)
    if total == 0:
        return np.nan
    count = int(np.ceil(proportion / 2 * total))
    share = max(count / total, proportion)
    top, log_p = _most_significant(squared_t, df, count)
    p = np.exp(log_p)
    target = np.maximum(((np.arange(count) + 0.5) / total - (1 - share) * p) / share, p)
    with np.errstate(divide="ignore", invalid="ignore"):
        inflation = _on_df(df.max(), squared_t[top], df[top]) / f_quantile(np.log(target), 1, df.max())
    estimates = np.where(target > p, unscaled_variance[top] * (inflation - 1), 0.0)
    return float(np.clip(estimates, *limits).mean())


def log_odds(t: Floats, inflation: Floats, df: Floats, normal: Flags, proportion: float) -> Floats:
    """B, where a non-zero contrast has `inflation` = 1 + v0 / v times the variance of a zero one."""
    squared_t = t * t
    gain = squared_t * (1 - 1 / inflation)
    evidence = np.where(normal, gain, (1 + df) * np.log1p(gain / (squared_t / inflation + df)))
    return np.log(proportion / (1 - proportion)) + (evidence - np.log(inflation)) / 2
