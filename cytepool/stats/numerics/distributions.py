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

_MANY_GENES, _PIECES = 1_500, 48
_NODES = (1 - np.cos(np.linspace(0, np.pi, 10))) / 2
"""Chebyshev's points between 0 and 1."""
_POWERS = _NODES[1:, None] ** np.arange(1, len(_NODES))

_SMALLEST_TAIL = 1e-250
"""Smaller tail probabilities are computed as logarithms, well before they underflow."""


def _broadcast(*values: ArrayLike) -> list[Floats]:
    """As `np.broadcast_arrays`, which takes longer than a special function of a few values."""
    arrays = [np.asarray(value, dtype=np.float64) for value in values]
    shape = np.broadcast(*arrays).shape
    return [array if array.shape == shape else np.full(shape, array) for array in arrays]


def elementwise(function: Callable[..., Any], *values: ArrayLike, n_threads: int | None) -> Floats:
    """A special function of the values, which broadcast. Those of SciPy are slow enough to repay threads."""
    arrays = _broadcast(*values)
    flat, result = [array.reshape(-1) for array in arrays], np.empty(arrays[0].size)

    def work(block: slice) -> None:
        result[block] = function(*(array[block] for array in flat))

    for_blocks(work, len(result), even_size(len(result), _BLOCK), n_threads)
    return result.reshape(arrays[0].shape)


def t_tail(t: ArrayLike, df: ArrayLike, n_threads: int | None = 1) -> Floats:
    """Pr(T > t)."""
    t = np.asarray(t, dtype=np.float64)
    half = _root_tail(np.abs(t), 1, df, n_threads) / 2
    return np.where(t < 0, 1 - half, half)[()]


def f_tail(f: ArrayLike, df1: ArrayLike, df2: ArrayLike, n_threads: int | None = 1) -> Floats:
    """Pr(F > f)."""
    with np.errstate(invalid="ignore"):
        root = np.sqrt(f)
    return _root_tail(root, df1, df2, n_threads)


def _root_tail(root: Floats, df1: ArrayLike, df2: ArrayLike, n_threads: int | None) -> Floats:
    """Pr(F > root^2). Where most of thousands of genes have the same df, theirs are interpolated."""
    if root.ndim and len(root) >= _MANY_GENES and np.size(df1) == 1 and np.size(df2):
        usual = np.partition(np.ravel(df2, "K"), np.size(df2) // 2)[np.size(df2) // 2]
        if 2 * np.count_nonzero(is_usual := np.equal(df2, usual)) > is_usual.size:
            with np.errstate(divide="ignore", invalid="ignore"):
                tail = _interpolated_tail(np.where(is_usual, root, np.nan), np.ravel(df1)[0], usual)
            if (rest := np.isnan(tail)).any():
                others = (each[rest] for each in _broadcast(root, df1, df2))
                tail[rest] = elementwise(_direct_tail, *others, n_threads=n_threads)
            return tail
    return elementwise(_direct_tail, root, df1, df2, n_threads=n_threads)


def _direct_tail(root: Floats, df1: Floats, df2: Floats) -> Floats:
    """SciPy's Pr(F > root^2). That is 0 from about 1e-308 on, where floats and R go on to 5e-324."""
    with np.errstate(over="ignore"):
        f = root * root
    if (df1 == 1).all():
        tail = 2 * special.stdtr(df2, -root)
    else:
        tail, limit = special.fdtrc(df1, df2, f), np.isinf(df2)
        tail[limit] = special.chdtrc(df1[limit], f[limit] * df1[limit])
    if (lost := tail == 0).any():
        tail[lost] = np.exp(log_f_tail(f[lost], df1[lost], df2[lost], tail[lost]))
    return tail


def _interpolated_tail(root: Floats, df1: float, df2: float) -> Floats:
    """`_direct_tail` from a few hundred of its values, several times as fast.

    On each of `_PIECES` short intervals of log(1 + root), a polynomial gives the logarithm of the tail to
    about 15 digits. The result is NaN where its last Chebyshev term shows that it does not, and further out.
    """
    width = 1 / (16 * max(1, df1 / 2) ** 0.4)  # F has less spread on more df.
    logs = np.log(
        _direct_tail(*_broadcast(np.expm1((np.arange(_PIECES) + _NODES[:, None]) * width), df1, df2))
    )
    terms = np.vstack([logs[0], np.linalg.solve(_POWERS, logs[1:] - logs[0])])
    is_accurate = np.abs(terms[-1]) * 2 / 4 ** len(_POWERS) < 5e-15 - 5e-14 * logs[0]
    terms = np.hstack([np.where(is_accurate, terms, np.nan), np.full((len(terms), 1), np.nan)])
    place = np.fmin(np.log1p(root) / width, _PIECES)
    piece = place.astype(np.intp)
    place -= piece
    log_tail = terms[-1].take(piece, mode="clip")
    for term in terms[-2::-1]:
        log_tail *= place
        log_tail += term.take(piece, mode="clip")
    return np.exp(np.minimum(log_tail, 0))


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
    tail = f_tail(f, df1, df2) if tail is None else tail
    with np.errstate(divide="ignore", invalid="ignore"):
        log_tail = np.array(np.log(tail))
        far = (tail < _SMALLEST_TAIL) & np.isfinite(f)
        if far.any():
            f, df1, df2 = _broadcast(f, df1, df2)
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


def z_scores(t: ArrayLike, df: ArrayLike, *, p_value: ArrayLike | None = None) -> Floats:
    """Normal statistics with the signs and p-values of t-statistics: topTable's `z.std`.

    They come from the logarithm of the tail probability, so they stay exact where it underflows.

    Args:
        t: The t-statistics.
        df: Their degrees of freedom: one number, or one for each.
        p_value: Their two-sided p-values, if you have them already. That saves most of the time.

    Returns:
        The z-scores, in the shape of `t`.

    >>> z_scores([-2.0, 1e4], [5, 200]).round(3)
    array([-1.636, 51.205])
    """
    t, df = _broadcast(real_array(t, "t"), real_array(df, "df"))
    tails = 2 * t_tail(np.abs(t), df) if p_value is None else real_array(p_value, "p_value")
    return signed_z(t, log_f_tail(t * t, 1, df, np.broadcast_to(tails, t.shape)))
