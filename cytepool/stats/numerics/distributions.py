"""Tails and quantiles of the t and F distributions, exact where probabilities underflow.

Denominator degrees of freedom may be infinite, and NaN passes through.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cytepool.arrays import Floats
from cytepool.runtime.threads import even_size, for_blocks
from cytepool.stats.numerics.validation import real_array

_BLOCK = 2**13

_SMALLEST_TAIL = 1e-250
"""Smaller tail probabilities are computed as logarithms, well before they underflow."""


def _broadcast(*values: ArrayLike) -> list[Floats]:
    return list(np.broadcast_arrays(*(np.asarray(value, dtype=np.float64) for value in values)))


def elementwise(function: Callable[..., Any], *values: ArrayLike, n_threads: int | None) -> Floats:
    """A special function of the values, which broadcast. Those of SciPy are slow enough to repay threads."""
    arrays = _broadcast(*values)
    flat, result = [array.reshape(-1) for array in arrays], np.empty(arrays[0].size)

    def work(block: slice) -> None:
        result[block] = function(*(array[block] for array in flat))

    for_blocks(work, len(result), even_size(len(result), _BLOCK), n_threads)
    return result.reshape(arrays[0].shape)


def t_tail(t: ArrayLike, df: ArrayLike) -> Floats:
    """Pr(T > t)."""
    return special.stdtr(df, np.negative(t))


def f_tail(f: ArrayLike, df1: ArrayLike, df2: ArrayLike) -> Floats:
    """Pr(F > f)."""
    f, df1, df2 = _broadcast(f, df1, df2)
    limit = np.isinf(df2)
    tail = np.empty(f.shape)
    tail[limit] = special.chdtrc(df1[limit], f[limit] * df1[limit])
    tail[~limit] = special.fdtrc(df1[~limit], df2[~limit], f[~limit])
    return tail


@cache
def _laguerre_rule() -> tuple[Floats, Floats]:
    return np.polynomial.laguerre.laggauss(24)


def _far_log_tail(z: Floats, df1: Floats, df2: Floats) -> tuple[Floats, Floats]:
    """log Pr(F > f) far in the tail, and its slope in z = a log(1 + b f / a), for a, b = df2/2, df1/2.

    z has density exp(-z) k(z)^(b-1) / (a^b B(a, b)), with k(z) = a (1 - exp(-z/a)). Far out k barely
    changes over a few units of z, so Gauss-Laguerre quadrature is exact to rounding.
    """
    nodes, weights = _laguerre_rule()
    a, b = df2 / 2, df1 / 2
    points = z[:, None] + np.append(0.0, nodes)
    log_kernel = (b - 1)[:, None] * np.log(points * special.exprel(-points / a[:, None]))
    integral = (weights * np.exp(log_kernel[:, 1:] - log_kernel[:, :1])).sum(axis=1)
    with np.errstate(invalid="ignore"):
        constant = np.where(np.isinf(a), special.gammaln(b), b * np.log(a) + special.betaln(a, b))
    return log_kernel[:, 0] - z - constant + np.log(integral), -1 / integral


def log_f_tail(f: ArrayLike, df1: ArrayLike, df2: ArrayLike, tail: Floats | None = None) -> Floats:
    """log Pr(F > f). `tail` is that probability, if the caller has it already."""
    f, df1, df2 = _broadcast(f, df1, df2)
    tail = f_tail(f, df1, df2) if tail is None else tail
    with np.errstate(divide="ignore", invalid="ignore"):
        log_tail = np.array(np.log(tail))
        far = (tail < _SMALLEST_TAIL) & np.isfinite(f)
        if far.any():
            chi_square, df2 = f[far] * df1[far], df2[far]
            z = np.where(np.isinf(df2), chi_square, df2 * np.log1p(chi_square / df2)) / 2
            log_tail[far] = _far_log_tail(z, df1[far], df2)[0]
    return log_tail


def _far_quantile(log_tail: Floats, df1: Floats, df2: Floats) -> Floats:
    """Invert `_far_log_tail` by Newton's method. The function is nearly a straight line."""
    z = df1 - log_tail
    for _ in range(8):
        value, slope = _far_log_tail(z, df1, df2)
        z = z - (value - log_tail) / slope
    return 2 * z / df1 * special.exprel(2 * z / df2)


def _beta_quantile(tail: Floats, df1: Floats, df2: Floats) -> Floats:
    """The F quantile from whichever of x = df1 f / (df1 f + df2) and 1 - x keeps more digits."""
    x = special.betainccinv(df1 / 2, df2 / 2, tail)
    rest, large = 1 - x, x > 0.5
    rest[large] = special.betaincinv(df2[large] / 2, df1[large] / 2, tail[large])
    with np.errstate(divide="ignore", over="ignore"):
        return df2 / df1 * x / rest


def f_quantile(log_tail: ArrayLike, df1: ArrayLike, df2: ArrayLike) -> Floats:
    """The f for which log Pr(F > f) is `log_tail`."""
    log_tail, df1, df2 = _broadcast(log_tail, df1, df2)
    tail = np.array(np.exp(log_tail))
    far = (tail < _SMALLEST_TAIL) & np.isfinite(log_tail)
    limit = np.isinf(df2) & ~far
    plain = ~(far | limit)
    f = np.empty(tail.shape)
    f[limit] = special.chdtri(df1[limit], tail[limit]) / df1[limit]
    f[plain] = _beta_quantile(tail[plain], df1[plain], df2[plain])
    if far.any():
        f[far] = _far_quantile(log_tail[far], df1[far], df2[far])
    return f


def signed_z(sign: Floats, log_p_value: Floats) -> Floats:
    """The normal statistic with this two-sided p-value, and the sign of `sign`."""
    return np.sign(sign) * np.abs(special.ndtri_exp(log_p_value - np.log(2)))


def z_scores(t: ArrayLike, df: ArrayLike) -> Floats:
    """Normal statistics with the signs and p-values of t-statistics: topTable's `z.std`.

    They come from the logarithm of the tail probability, so they stay exact where it underflows.

    Args:
        t: The t-statistics.
        df: Their degrees of freedom: one number, or one for each.

    Returns:
        The z-scores, in the shape of `t`.

    >>> z_scores([-2.0, 1e4], [5, 200]).round(3)
    array([-1.636, 51.205])
    """
    t, df = _broadcast(real_array(t, "t"), real_array(df, "df"))
    return signed_z(t, log_f_tail(t * t, 1, df, 2 * t_tail(np.abs(t), df)))
