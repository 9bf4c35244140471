"""Is a set's statistic like that of the other features? The test of Wu and Smyth (2012)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cytepool.arrays import Floats, Frozen, Integers
from cytepool.errors import InputError
from cytepool.stats.gene_sets.membership import Membership, Sets, among, sizes_of, squared_sums
from cytepool.stats.numerics.distributions import t_tail
from cytepool.stats.numerics.validation import number_between, real_array, switch

_NORMAL_IQR = 1.3489795003921634


@dataclass(frozen=True, eq=False)
class CompetitiveTests(Frozen):
    """Tests of sets against the other features. A set that is empty, or holds every feature, is NaN.

    Attributes:
        size: (n_sets,) the members that have a statistic.
        correlation: (n_sets,) the mean correlation between members, as given or estimated.
        delta: (n_sets,) the members' mean less the others', or their rank sum less its expectation.
        standard_error: (n_sets,) that of `delta`.
        df: The degrees of freedom of their ratio.
        p_less: (n_sets,) the p-value for a set that is lower than the others.
        p_greater: (n_sets,) the p-value for a set that is higher.
        p_value: (n_sets,) twice the smaller of the two, and at most 1.
    """

    size: Integers
    correlation: Floats
    delta: Floats
    standard_error: Floats
    df: float
    p_less: Floats
    p_greater: Floats
    p_value: Floats


def competitive_tests(
    statistics: ArrayLike,
    sets: Sets,
    correlation: ArrayLike,
    *,
    df: float | None = None,
    ranks: bool = False,
    noise_only: bool = False,
    allow_negative: bool = False,
) -> CompetitiveTests:
    """Compare each set's statistics with the others', allowing for correlation: limma's `cameraPR`.

    For m members, k others and a pooled variance v, the squared standard error is v (VIF/m + 1/k), where
    VIF = 1 + (m - 1) correlation, and at least 1.

    Args:
        statistics: (n_features,) one for each feature. One that is NaN is in no set, nor among the others.
        sets: For each set, the positions of its features. Or a sparse matrix of sets by features.
        correlation: The mean correlation between a set's members: one number, or one for each set.
        df: The degrees of freedom. By default the number of features less 2, or for ranks infinite.
        ranks: Whether to use the rank sum test.
        noise_only: Whether the statistics are z-scores of which only the noise, of variance 1, is
            correlated. The squared standard error is then v (1/m + 1/k) + (VIF - 1)/m.
        allow_negative: Whether a negative correlation may bring VIF below 1.

    Returns:
        The tests.

    >>> competitive_tests([3.0, 2.5, 0.1, -0.4, 0.3, -1.0], [[0, 1], [2, 3]], 0.01).p_value.round(3)
    array([0.003, 0.396])
    """
    values = real_array(statistics, "statistics")
    if values.ndim != 1 or np.isinf(values).any():
        raise InputError("statistics must be one finite number, or NaN, for each feature")
    members, values = among(sets, ~np.isnan(values)), values[~np.isnan(values)]
    if len(values) < 3 or not np.ptp(values):
        raise InputError("A set can only be compared among three or more statistics that are not all equal")
    size, given = sizes_of(members), real_array(correlation, "correlation")
    if (
        given.shape not in ((), size.shape)
        or not ((np.abs(given) <= 1 + 1e-9) | (np.isnan(given) & (size < 2))).all()
    ):
        raise InputError(f"correlation must be one number from -1 to 1, or one for each of {len(size)} sets")
    if df is None:
        df = np.inf if ranks else len(values) - 2
    df = number_between(df, "df", 0, np.inf, ends="(]")

    m = np.where((size > 0) & (size < len(values)), size, np.nan)
    rho = np.where(size > 1, np.clip(given, -1 if switch(allow_negative, "allow_negative") else 0, 1), 0)
    compare = _rank_sums if switch(ranks, "ranks") else _mean_differences
    delta, error = compare(values, members, m, rho, switch(noise_only, "noise_only"))
    with np.errstate(divide="ignore", invalid="ignore"):
        if ranks:  # Rank sums are discrete, so each tail takes in half a step more.
            less, greater = t_tail(-(delta + 0.5) / error, df), t_tail((delta - 0.5) / error, df)
        else:
            tail = t_tail(np.abs(delta) / error, df)
            less, greater = np.where(delta < 0, (tail, 1 - tail), (1 - tail, tail))
    p_value = np.minimum(1, 2 * np.minimum(less, greater))
    return CompetitiveTests(size, given + np.zeros(len(size)), delta, error, df, less, greater, p_value)


def _mean_differences(
    values: Floats, sets: Membership, m: Floats, rho: Floats, noise_only: bool
) -> tuple[Floats, Floats]:
    """The members' mean less the others', and its standard error."""
    centred, k = values - values.mean(), len(values) - m
    delta = (sets @ centred) * (1 / m + 1 / k)
    pooled = np.maximum(np.square(centred).sum() - delta**2 / (1 / m + 1 / k), 0) / (len(values) - 2)
    return delta, np.sqrt(pooled * (1 / m + 1 / k) + (1 if noise_only else pooled) * rho * (m - 1) / m)


def _rank_sums(
    values: Floats, sets: Membership, m: Floats, rho: Floats, noise_only: bool
) -> tuple[Floats, Floats]:
    """The members' rank sum less its expectation, and its standard error.

    Noise that correlates by rho gives the statistics a correlation of rho over their variance. Ranks ignore
    how far the real effects stand out, so that variance is read from the quartiles.
    """
    total, k = len(values), len(values) - m
    if noise_only:
        variance = float(np.ptp(np.quantile(values, [0.25, 0.75])) / _NORMAL_IQR) ** 2
        rho = np.minimum(rho / max(variance, 1e-12), 1)
    ranks = pd.Series(values).rank().to_numpy() - (total + 1) / 2
    untied = 12 * np.square(ranks).sum() / (total**3 - total)  # 1 - sum(c^3 - c) / (G^3 - G) over ties.
    pairs = (
        np.pi / 2 + (k - 1) * np.pi / 6 + (m - 1) * ((k - 1) * np.arcsin(rho / 2) + np.arcsin((1 + rho) / 2))
    )
    return sets @ ranks + 0 * m, np.sqrt(untied * m * k * pairs / (2 * np.pi))


def unit_rows(rows: Floats) -> Floats:
    """Each row at length 1. A row of zeros stays as it is."""
    lengths = np.sqrt(np.einsum("gk,gk->g", rows, rows))
    return rows / np.where(lengths > 0, lengths, 1)[:, None]


def mean_correlations(sets: Membership, rows: Floats) -> Floats:
    """(n_sets,) the mean product of two members' rows of length 1: (|their sum|^2 - m) / (m (m - 1))."""
    size = sizes_of(sets)
    m = np.where(size > 1, size, np.nan)
    return (squared_sums(sets, rows) - m) / (m * (m - 1))


def hill_z(t: Floats, df: Floats) -> Floats:
    """Hill's (1970) approximation to the normal statistic with the p-value of t, which camera uses."""
    a = df - 0.5
    b, u = 48 * a**2, a * np.log1p(t**2 / df)
    series = (((0.4 * u + 3.3) * u + 24) * u + 85.5) / (0.8 * u**2 + 100 + b)
    return np.sign(t) * np.sqrt(u) * (1 + (u + 3 - series) / b)
