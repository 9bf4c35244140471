"""Sorting that keeps ties in their order."""

import numpy as np

from cytepool.arrays import Floats, Integers


def stable_order(values: Floats) -> Integers:
    """`np.argsort(values, kind="stable")` of a vector without NaN, from numpy's faster unstable sorts.

    >>> stable_order(np.array([2.0, 1, 2, 1]))
    array([1, 3, 0, 2])
    """
    order = np.argsort(values)
    ordered = values[order]
    offsets = len(values) * np.cumsum(np.append(False, ordered[1:] > ordered[:-1]))
    return np.sort(offsets + order) - offsets
