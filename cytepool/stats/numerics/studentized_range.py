"""Tukey's adjustment of the pairs of several means, from the distribution of the studentized range."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cytepool.arrays import Floats
from cytepool.stats.numerics.distributions import t_tail

_NORMAL_NODES, _NORMAL_STEP = np.linspace(-8, 8, 129, retstep=True)
_SCALE_NODES = np.linspace(-4.6, 3.2, 196)
_PRACTICALLY_INFINITE = 1e12


def _range_tail(width: Floats, n_means: float) -> Floats:
    """Pr(the range of k standard normal values > width), as an integral over their maximum z.

    It is k phi(z) [Phi(z)^(k-1) - (Phi(z) - Phi(z - width))^(k-1)], in a form that keeps a small tail exact.
    """
    width = np.minimum(width, 70)[:, None]
    z = _NORMAL_NODES + width / 2
    below = special.ndtr(z)
    with np.errstate(divide="ignore"):
        outside = -np.expm1((n_means - 1) * np.log1p(-np.minimum(special.ndtr(z - width) / below, 1)))
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return n_means * _NORMAL_STEP * (density * below ** (n_means - 1) * outside).sum(axis=1)


def _studentized_tail(q: float, n_means: float, df: float) -> float:
    """The mean of `_range_tail` at q s, for s^2 = chi^2 / df, by the trapezoid rule in u = log s.

    The nodes are dense around the peak of the integrand, and thin out as a sinh does.
    """
    df = min(df, _PRACTICALLY_INFINITE)
    spread = min((2 * df) ** -0.5, 0.5)
    typical = 4 * np.log(n_means / 2)
    peak = min(0.5 * np.log((df + typical) / (df + q**2 / 2)), 0)
    u = spread * np.sinh(_SCALE_NODES)

    def density(log_scale: Floats) -> Floats:
        return np.exp(df * (log_scale - np.expm1(2 * log_scale) / 2)) * np.cosh(_SCALE_NODES)

    return float(density(peak + u) @ _range_tail(q * np.exp(peak + u), n_means) / density(u).sum())


def tukey_p_values(t: ArrayLike, n_means: ArrayLike, df: ArrayLike) -> Floats:
    """P-values of differences of means, adjusted for all the pairs of their family (Tukey 1949).

    Args:
        t: The t-statistics of the differences. NaN stays NaN.
        n_means: How many means each one's family has.
        df: Their degrees of freedom, which may be infinite.

    Returns:
        The chance that the largest of the family's statistics is as large, if all the means are equal.

    >>> tukey_p_values([2.5, 2.5], [2, 4], 12).round(4)
    array([0.0279, 0.1104])
    """
    size, count, dfs = np.broadcast_arrays(np.abs(t), n_means, df)
    p = np.array(2 * t_tail(size, dfs), dtype=np.float64)
    for place in np.flatnonzero((count > 2) & (p > 0)):
        q = np.sqrt(2) * size.flat[place]
        p.flat[place] = min(_studentized_tail(q, count.flat[place], dfs.flat[place]), 1)
    return p


def tukey_multipliers(level: float, n_means: ArrayLike, df: ArrayLike) -> Floats:
    """How many standard errors wide each side of a pair's interval is, if all its family's hold together.

    Args:
        level: The chance that every interval of a family holds its truth.
        n_means: How many means each pair's family has.
        df: Their degrees of freedom. NaN stays NaN.

    Returns:
        The t-statistics whose `tukey_p_values` are 1 - `level`.

    >>> tukey_multipliers(0.95, [2, 4], 12).round(3)
    array([2.179, 2.969])
    """
    from scipy.optimize import brentq

    @cache
    def solved(count: float, freedom: float) -> float:
        alone, by_bonferroni = -special.stdtrit(
            freedom, (1 - level) / np.array([2, max(count * (count - 1), 2)])
        )
        if not (count > 2 and np.isfinite(by_bonferroni)):
            return float(alone)
        return brentq(lambda t: tukey_p_values(t, count, freedom) - (1 - level), alone, by_bonferroni)

    with np.errstate(invalid="ignore"):
        return np.vectorize(solved, otypes=[float])(n_means, df)
