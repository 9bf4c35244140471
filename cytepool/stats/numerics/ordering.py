"""What sorting gives quickly: the order and quantiles of a long vector, and sums within levels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytepool.arrays import Floats, Integers


def stable_order(values: Floats) -> Integers:
    """`np.argsort(values, kind="stable")` of a vector, from numpy's faster unstable sorts.

    >>> stable_order(np.array([np.nan, 2, 1, np.nan, 2, 1]))
    array([2, 5, 1, 4, 0, 3])
    """
    if (is_missing := np.isnan(values)).any():
        known = np.flatnonzero(~is_missing)
        return np.append(known[stable_order(values[known])], np.flatnonzero(is_missing))
    order = np.argsort(values)
    ordered = values[order]
    if (rises := ordered[1:] > ordered[:-1]).all():
        return order
    offsets = len(values) * np.cumsum(np.append(False, rises))
    return np.sort(offsets + order) - offsets


def level_sums(codes: Integers, rows: NDArray[Any]) -> NDArray[Any]:
    """The sum of the `rows` that have each code, for the codes that occur, in rising order.

    >>> level_sums(np.array([1, 0, 1]), np.array([1.0, 2.0, 4.0]))
    array([2., 5.])
    """
    order = np.argsort(codes, kind="stable")
    return np.add.reduceat(rows[order], np.flatnonzero(np.diff(codes[order], prepend=-1)))


def quantile(values: NDArray[Any], share: float) -> Floats:
    """`np.quantile` along the last axis of values without NaN, in a fraction of its time.

    >>> quantile(np.array([[4, 1, 2, 8]]), 0.5)
    array([3.])
    """
    whole, part = divmod(share * (values.shape[-1] - 1), 1)
    rest = np.partition(values, int(whole))[..., int(whole) :]
    low, high = np.array([rest[..., 0], rest[..., int(part > 0) :].min(axis=-1)], dtype=np.float64)
    return np.where(low == high, low, (1 - part) * low + part * high)


def trimmed_mean(values: Floats, trim: float) -> float:
    """The mean without the share `trim` of the values at each end, as R's `mean(trim =)`.

    >>> trimmed_mean(np.array([9.0, 1, 2, 3, -20]), 0.2)
    2.0
    """
    cut = int(len(values) * trim)
    return float(np.sort(values)[cut : len(values) - cut].mean())
