"""What the estimators share. A variance on d degrees of freedom is modelled as s0^2 F(d, d0)."""

from typing import NamedTuple

import numpy as np
from scipy import special

from cytepool.arrays import Floats


class ScaledF(NamedTuple):
    """The prior variance s0^2 and the prior df d0: each a number, or one per feature."""

    scale: Floats | float
    df: Floats | float


def log_bias(df: Floats | float) -> Floats | float:
    """h(d/2) = log(d/2) - digamma(d/2): how far E log(chi^2_d / d) lies below zero."""
    return np.log(df / 2) - special.digamma(df / 2)


def log_variance(df: Floats | float) -> Floats | float:
    """trigamma(d/2), the variance of log chi^2_d."""
    return special.zeta(2, df / 2)


def floored(variance: Floats, share: float) -> Floats:
    """The variances, raised to `share` times their median so that each has a logarithm."""
    return np.maximum(variance, share * (np.median(variance) or 1.0))
