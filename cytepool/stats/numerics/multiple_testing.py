"""Adjusted p-values: R's p.adjust."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Flags, Floats
from cytepool.errors import InputError
from cytepool.stats.numerics.validation import choice, number_between, real_array

ADJUST_METHODS = ("BH", "fdr", "BY", "holm", "bonferroni", "none")

STEP_UP_METHODS = ("hochberg", "hommel")
"""The other two of R's, which control the family-wise error rate. Only `adjust_p_values` takes them."""


def probabilities(value: ArrayLike, name: str) -> Floats:
    """`value` as an array of numbers in [0, 1] and NaN."""
    array = real_array(value, name)
    outside = (array < 0) | (array > 1)
    if outside.any():
        raise InputError(f"{name} must lie between 0 and 1, got {array[outside][0]}")
    is_missing = np.isnan(array)  # R's NA is a signalling NaN, on which numpy warns.
    return np.where(is_missing, np.nan, array) if is_missing.any() else array


def adjust_last_axis(p: Floats, method: str) -> Floats:
    """Adjust each family of p-values along the last axis."""
    if method in ("none", "bonferroni"):  # These need no order.
        return _adjust_ordered(p, method)
    order, adjusted = np.argsort(p, axis=-1), np.empty(p.shape)
    places = (*np.indices((*p.shape[:-1], 1), sparse=True)[:-1], order)
    adjusted[places] = _adjust_ordered(p[places], method)
    return adjusted


def discoveries(p: Floats, method: str, is_called: Callable[[Floats], Flags]) -> Flags:
    """`is_called(adjust_last_axis(p, method))`, for a rule that calls all up to some size.

    Only the largest p-value that is called must be found, and sorting is quicker than ranking.
    """
    ordered = np.sort(p, axis=-1)
    called = is_called(_adjust_ordered(ordered, method))
    return p <= ordered.max(axis=-1, where=called, initial=-1, keepdims=True)


def _adjust_ordered(ordered: Floats, method: str) -> Floats:
    """Adjust rising p-values, NaN last."""
    count = (~np.isnan(ordered)).sum(axis=-1, keepdims=True)
    rank = np.arange(1.0, ordered.shape[-1] + 1)
    if method in ("none", "bonferroni"):
        ordered = ordered * (count if method == "bonferroni" else 1)
    elif method == "holm":
        ordered = np.maximum.accumulate((count + 1 - rank) * ordered, axis=-1)
    elif method == "hochberg":
        ordered = np.fmin.accumulate(((count + 1 - rank) * ordered)[..., ::-1], axis=-1)[..., ::-1]
    elif method == "hommel":
        ordered = np.apply_along_axis(_hommel, -1, ordered)
    else:
        dependence = ((rank <= count) / rank).sum(axis=-1, keepdims=True) if method == "BY" else 1
        ordered = np.fmin.accumulate((dependence * count / rank * ordered)[..., ::-1], axis=-1)[..., ::-1]
    return np.minimum(1, ordered)


def _hommel(ordered: Floats) -> Floats:
    """Hommel's adjustment of rising p-values, NaN last, without trying every pair (Meijer et al. 2019).

    Simes's p-value of the j largest is j times the least slope from (m - j, 0) to a point (i, p_i). That
    point is a corner of the points' lower convex hull: the first whose next edge meets zero right of m - j.
    """
    from scipy.optimize import isotonic_regression

    p = np.append(0, ordered[~np.isnan(ordered)])
    sizes = np.arange(1, len(p))
    if not len(sizes):
        return ordered
    corners = isotonic_regression(np.diff(p)).blocks
    slopes = np.diff(p[corners]) / np.diff(corners)
    crossings = np.where(slopes > 0, corners[:-1] - p[corners[:-1]] / np.maximum(slopes, 1e-300), -np.inf)
    touched = corners[np.searchsorted(np.maximum.accumulate(crossings), sizes[-1] - sizes, side="right")]
    simes = np.maximum.accumulate((sizes * p[touched] / (touched - sizes[-1] + sizes))[::-1])[::-1]
    first = np.searchsorted(-np.append(simes[1:], 0) / sizes, -p[1:])
    return np.append(np.minimum(sizes[first] * p[1:], simes[first]), ordered[len(sizes) :])


def adjust_p_values(p: ArrayLike, method: str = "BH", *, n_tests: int | None = None) -> Floats:
    """Adjust p-values for multiple testing, as R's `p.adjust`.

    Args:
        p: The p-values, of any shape, as one family. NaN stays NaN and is not counted as a test.
        method: "BH" or "fdr" (Benjamini and Hochberg 1995), "BY" (Benjamini and Yekutieli 2001),
            "holm" (Holm 1979), "hochberg" (Hochberg 1988), "hommel" (Hommel 1988), "bonferroni" or "none".
        n_tests: The size of the family, if it has more tests than these. The others count as p = 1.

    Returns:
        The adjusted p-values, in the shape of `p`.

    >>> adjust_p_values([0.01, 0.04, float("nan"), 0.03])
    array([0.03, 0.04,  nan, 0.04])
    """
    values = probabilities(p, "p")
    method, family = choice(method, "method", ADJUST_METHODS + STEP_UP_METHODS), values.ravel()
    if n_tests is not None:
        given = int((~np.isnan(values)).sum())
        total = number_between(n_tests, "The number of tests", given, np.inf, ends="[)")
        family = np.append(family, np.ones(int(total) - given))
    return adjust_last_axis(family, method)[: values.size].reshape(values.shape)
