"""Scheffé's and Dunnett's adjustments of a family of t-tests, and the intervals that go with them."""

from functools import cache

import numpy as np
from scipy import special

from cytepool.arrays import Floats, Integers
from cytepool.stats.numerics.distributions import f_tail, t_tail
from cytepool.stats.numerics.studentized_range import tukey_p_values


def scheffe_p_values(t: Floats, rank: Integers, df: Floats) -> Floats:
    """P-values that hold for every combination of `rank` independent contrasts (Scheffé 1953)."""
    return f_tail(t**2 / rank, rank, df)


def scheffe_multipliers(level: float, rank: Integers, df: Floats) -> Floats:
    """The t-statistics whose `scheffe_p_values` are 1 - `level`."""
    return np.sqrt(
        np.where(np.isinf(df), special.chdtri(rank, 1 - level), rank * special.fdtri(rank, df, level))
    )


def sidak_p_values(p: Floats, count: Integers | int) -> Floats:
    """The chance that the least of `count` independent p-values is as small."""
    return -special.expm1(count * special.log1p(-p))


def n_means_of_pairs(count: Integers | int) -> Floats:
    """The number of means that have `count` pairs. It need not be whole."""
    return (1 + np.sqrt(1 + 8 * np.asarray(count))) / 2


def dunnett_p_values(t: Floats, count: Integers | int, df: Floats) -> Floats:
    """The approximation "dunnettx" of emmeans to Dunnett's test of `count` treatments against a control.

    It gives Šidák's p-value the weight 1 / count, and the rest to Tukey's for as many pairs.
    """
    sidak = sidak_p_values(2 * t_tail(np.abs(t), df), count)
    return (sidak + (count - 1) * tukey_p_values(t, n_means_of_pairs(count), df)) / count


def dunnett_multipliers(level: float, count: Integers, df: Floats) -> Floats:
    """The t-statistics whose `dunnett_p_values` are 1 - `level`."""
    from scipy.optimize import brentq

    @cache
    def solved(size: int, freedom: Floats) -> float:
        alone, by_bonferroni = -special.stdtrit(freedom, (1 - level) / np.array([2, 2 * size]))
        if not (size > 1 and np.isfinite(by_bonferroni)):
            return float(alone)
        return brentq(lambda t: dunnett_p_values(t, size, freedom) - (1 - level), alone, 2 * by_bonferroni)

    with np.errstate(invalid="ignore"):
        return np.vectorize(solved, otypes=[float])(count, df)
