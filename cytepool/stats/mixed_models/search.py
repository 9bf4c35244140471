"""The lowest minimum of each feature's criterion."""

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.stats.mixed_models.descent import Minima, descend
from cytepool.stats.mixed_models.features import Features


def lowest_minima(features: Features, which: Integers, start: Floats) -> Minima:
    """Descend from `start`."""
    return descend(features, which, start)
