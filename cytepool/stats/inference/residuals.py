"""Residuals on the scales that variancePartition's `residuals` and `diffVar` use."""

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Floats
from cytepool.stats.numerics.validation import choice, real_array

_FULL_LEVERAGE = 1e-10
"""Within this of a leverage of 1, a residual is only rounding."""


def pearson_residuals(residuals: ArrayLike, hat_values: ArrayLike = 0.0, weights: ArrayLike = 1.0) -> Floats:
    """Residuals that all have the same variance: r sqrt(w / (1 - h)).

    Args:
        residuals: The values less the fitted values.
        hat_values: Their leverages.
        weights: Their precision weights.

    Returns:
        The scaled residuals. One of leverage 1, which the model reproduces, is NaN.

    >>> pearson_residuals([1.0, 0.0], [0.75, 1.0], 9)
    array([ 6., nan])
    """
    free = 1 - real_array(hat_values, "hat_values")
    scale = real_array(weights, "weights") / np.where(free > _FULL_LEVERAGE, free, np.nan)
    return real_array(residuals, "residuals") * np.sqrt(scale)


def deviations(residuals: ArrayLike, hat_values: ArrayLike = 0.0, method: str = "AD") -> Floats:
    """How far each value lies from its fit: the response of a test of variability (Phipson and Oshlack 2014).

    Args:
        residuals: The values less the fitted values.
        hat_values: Their leverages, which make up for the smaller residuals of small groups.
        method: "AD" for absolute deviations, as in Levene's test, or "SQ" for squared ones.

    Returns:
        The deviations.

    >>> deviations([-1.0, 2.0], 0.75, "SQ")
    array([ 4., 16.])
    """
    scaled = pearson_residuals(residuals, hat_values)
    return np.abs(scaled) if choice(method, "method", ("AD", "SQ")) == "AD" else np.square(scaled)
