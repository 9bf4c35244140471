"""Orders and quantiles of long vectors, from the sorts that numpy has SIMD code for."""

import numpy as np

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


def quantile(values: Floats, share: float) -> float:
    """`np.quantile` of a vector without NaN, in a fraction of its time.

    >>> quantile(np.array([4.0, 1, 2, 8]), 0.5)
    3.0
    """
    whole, part = divmod(share * (len(values) - 1), 1)
    split = np.partition(values, int(whole))
    low, high = split[int(whole)], split[int(whole) + (part > 0) :].min()
    return float(low if low == high else (1 - part) * low + part * high)
