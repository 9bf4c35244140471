"""Adjusted p-values: R's p.adjust."""

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.stats.numerics.validation import choice, real_array

ADJUST_METHODS = ("BH", "fdr", "BY", "holm", "bonferroni", "none")


def probabilities(value: ArrayLike, name: str) -> Floats:
    """`value` as an array of numbers in [0, 1] and NaN."""
    array = real_array(value, name)
    outside = (array < 0) | (array > 1)
    if outside.any():
        raise InputError(f"{name} must lie between 0 and 1, got {array[outside][0]}")
    return np.where(np.isnan(array), np.nan, array)  # R's NA is a signalling NaN, on which numpy warns.


def adjust_last_axis(p: Floats, method: str) -> Floats:
    """Adjust each family of p-values along the last axis, for a method of `ADJUST_METHODS`."""
    count = (~np.isnan(p)).sum(axis=-1, keepdims=True)
    if method in ("none", "bonferroni"):
        return np.minimum(1, p * (count if method == "bonferroni" else 1))
    order = np.argsort(p, axis=-1)
    ordered = np.take_along_axis(p, order, axis=-1)
    rank = np.arange(1, p.shape[-1] + 1)
    if method == "holm":
        ordered = np.maximum.accumulate((count + 1 - rank) * ordered, axis=-1)
    else:
        dependence = ((rank <= count) / rank).sum(axis=-1, keepdims=True) if method == "BY" else 1
        ordered = np.fmin.accumulate((dependence * count / rank * ordered)[..., ::-1], axis=-1)[..., ::-1]
    adjusted = np.empty(p.shape)
    np.put_along_axis(adjusted, order, np.minimum(1, ordered), axis=-1)
    return adjusted


def adjust_p_values(p: ArrayLike, method: str = "BH") -> Floats:
    """Adjust p-values for multiple testing, as R's `p.adjust`.

    Args:
        p: The p-values, of any shape, as one family. NaN stays NaN and is not counted as a test.
        method: "BH" or "fdr" (Benjamini and Hochberg 1995), "BY" (Benjamini and Yekutieli 2001),
            "holm" (Holm 1979), "bonferroni" or "none".

    >>> adjust_p_values([0.01, 0.04, float("nan"), 0.03])
    array([0.03, 0.04,  nan, 0.04])
    """
    values = probabilities(p, "p")
    return adjust_last_axis(values.ravel(), choice(method, "method", ADJUST_METHODS)).reshape(values.shape)
