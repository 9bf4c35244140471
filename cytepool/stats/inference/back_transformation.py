"""Estimates of a logarithm or a square root, on the scale of the response itself."""

import numpy as np

from cytepool.arrays import Floats


def back_transformed(values: Floats, base: float | None, shift: float) -> tuple[Floats, Floats]:
    """The y whose log(y + shift) to this `base` are `values`, or without a base whose sqrt(y + shift) are.

    With them come the derivatives, by which the delta method multiplies standard errors. A square root that
    is estimated below zero counts as zero.
    """
    if base is None:
        roots = np.maximum(values, 0)
        return roots**2 - shift, 2 * roots
    with np.errstate(over="ignore"):
        powers = np.power(base, values)
        return powers - shift, powers * np.log(base)
