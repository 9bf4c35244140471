"""Call each test up, down or not significant: limma's decideTests."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Flags, Floats
from cytepool.errors import InputError
from cytepool.stats.inference.combined_t import CombinedTTests, combined_nested_calls
from cytepool.stats.inference.joint_tests import FTests, nested_f_calls
from cytepool.stats.linear_models.contrasts import LinearTests
from cytepool.stats.numerics.distributions import t_tail
from cytepool.stats.numerics.multiple_testing import (
    ADJUST_METHODS,
    adjust_last_axis,
    adjust_p_values,
    discoveries,
    probabilities,
)
from cytepool.stats.numerics.validation import choice, number_between, real_array


def _level_share(adjust_method: str, selected: int, total: int) -> float:
    """The share of the level that an unadjusted p-value must stay below, when `selected` tests do."""
    if adjust_method == "BY":
        return selected / total / (1 / np.arange(1, total + 1)).sum()
    shares = {"none": 1.0, "bonferroni": 1 / total, "holm": 1 / (total - selected + 1)}
    return shares.get(adjust_method, selected / total)


def _two_stage_calls(
    p: Floats, joint: FTests | CombinedTTests | None, method: str, adjust_method: str, level: float
) -> Flags:
    """Select features by their F-tests, then call their contrasts at the level that selected them."""
    if not isinstance(joint, FTests | CombinedTTests) or joint.t.shape != p.shape:
        raise InputError(f"method={method!r} needs f_tests, the F-tests of the same genes and contrasts")
    selected = adjust_last_axis(joint.p_value, adjust_method) < level
    if not selected.any():
        return np.zeros(p.shape, dtype=bool)
    level *= _level_share(adjust_method, int(selected.sum()), int((~np.isnan(joint.p_value)).sum()))
    if method == "nestedF":
        if isinstance(joint, CombinedTTests):
            return combined_nested_calls(joint, selected, level)
        return nested_f_calls(joint, selected, level)
    if isinstance(joint, CombinedTTests) or isinstance(joint.tests, LinearTests):
        # At this stage limma does not cap the df, as it does for `p`.
        p = 2 * t_tail(np.abs(joint.t), joint.df2[:, None])
    return selected[:, None] & (adjust_last_axis(p, adjust_method) < level)


def decide_tests(
    p_value: ArrayLike,
    estimate: ArrayLike,
    *,
    method: str = "separate",
    adjust_method: str = "BH",
    level: float = 0.05,
    lfc: float = 0.0,
    f_tests: FTests | CombinedTTests | None = None,
) -> Floats:
    """1 for each significantly positive contrast, -1 for a negative one, else 0, or NaN if it has no test.

    Args:
        p_value: (n_features, n_contrasts) unadjusted p-values.
        estimate: The estimates, in the same shape.
        method: "separate" adjusts each contrast's p-values on their own, and "global" all of them together.
            "hierarchical" and "nestedF" select features by adjusted F-tests, and then call their contrasts
            by t-tests adjusted within the feature, or by nested F-tests.
        adjust_method: As for `adjust_p_values`.
        level: The false discovery rate or family-wise error rate: limma's `p.value`.
        lfc: Only estimates larger than this in size are called.
        f_tests: The F-tests of the same contrasts, for "hierarchical" and "nestedF".

    Returns:
        (n_features, n_contrasts) values of 1, -1, 0 or NaN.

    >>> decide_tests([[0.001, 0.5], [0.04, 0.01]], [[2.0, 0.1], [-1.0, -3.0]], method="global")
    array([[ 1.,  0.],
           [ 0., -1.]])
    """
    p, estimate = probabilities(p_value, "p_value"), real_array(estimate, "estimate")
    if p.ndim != 2 or p.shape != estimate.shape:
        raise InputError(
            "p_value and estimate must both have a row for each gene and a column for each contrast, "
            f"got shapes {p.shape} and {estimate.shape}"
        )
    method = choice(method, "method", ("separate", "global", "hierarchical", "nestedF"))
    adjust_method = choice(adjust_method, "adjust_method", ADJUST_METHODS)
    level, lfc = (
        number_between(level, "level", 0, 1, ends="(]"),
        number_between(lfc, "lfc", 0, np.inf, ends="[)"),
    )
    if method in ("separate", "global"):
        called = _one_stage_calls(p, method, adjust_method, lambda adjusted: adjusted < level)
    else:
        called = _two_stage_calls(p, f_tests, method, adjust_method, level)
    calls = np.where(called & (np.abs(estimate) > lfc), np.sign(estimate), 0.0)
    calls[np.isnan(p)] = np.nan
    return calls


def significant_tests(
    p_value: ArrayLike,
    *,
    method: str = "separate",
    adjust_method: str = "BH",
    level: float = 0.05,
    feature_p_value: ArrayLike | None = None,
) -> Floats:
    """Which tests are significant, from their p-values alone: limma's `decideTests` of a matrix.

    Args:
        p_value: (n_features, n_contrasts) unadjusted p-values.
        method: "separate", "global" or "hierarchical", as for `decide_tests`.
        adjust_method: As for `adjust_p_values`.
        level: The largest adjusted p-value that is significant.
        feature_p_value: (n_features,) the p-values by which "hierarchical" selects features. By default,
            those of Simes's test of each feature's contrasts.

    Returns:
        1 for each significant test, 0 for another, and NaN for none.

    >>> significant_tests([[0.001, 0.5], [0.04, 0.01]], method="global")
    array([[1., 0.],
           [0., 1.]])
    """
    p = probabilities(p_value, "p_value")
    adjust_method = choice(adjust_method, "adjust_method", ADJUST_METHODS)
    level = number_between(level, "level", 0, 1, ends="(]")
    if p.ndim != 2:
        raise InputError(
            f"p_value must have a row for each gene and a column for each contrast, got shape {p.shape}"
        )
    if choice(method, "method", ("separate", "global", "hierarchical")) == "hierarchical":
        own = (
            np.fmin.reduce(adjust_last_axis(p, "BH"), axis=1) if feature_p_value is None else feature_p_value
        )
        own = adjust_p_values(own, adjust_method)
        selected = own <= level
        level *= _level_share(adjust_method, int(selected.sum()), int((~np.isnan(own)).sum()))
        called = selected[:, None] & (adjust_last_axis(p, adjust_method) <= level)
    else:
        called = _one_stage_calls(p, method, adjust_method, lambda adjusted: adjusted <= level)
    return np.where(np.isnan(p), np.nan, called)


def _one_stage_calls(
    p: Floats, method: str, adjust_method: str, is_called: Callable[[Floats], Flags]
) -> Flags:
    families = np.ascontiguousarray(p.T).reshape((1, p.size) if method == "global" else p.T.shape)
    return discoveries(families, adjust_method, is_called).reshape(p.T.shape).T
