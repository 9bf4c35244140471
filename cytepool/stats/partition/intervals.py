"""Intervals for the fractions of a variance partition, by the parametric bootstrap: `varPartConfInf`."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from cytepool import progress
from cytepool.arrays import Floats, Frozen
from cytepool.errors import DesignError
from cytepool.formula import Design
from cytepool.stats.mixed_models import MixedModelEstimates
from cytepool.stats.numerics.validation import number_between
from cytepool.stats.partition.variance_partition import variance_fractions

_BLOCK_ENTRIES = 2**22


@dataclass(frozen=True, eq=False)
class FractionIntervals(Frozen):
    """Limits for each feature's variance fractions. A feature without a fit is NaN.

    Attributes:
        names: The terms, as in `VarianceFractions`.
        lower: (n_features, n_names) the lower limits.
        upper: The upper limits.
    """

    names: tuple[str, ...]
    lower: Floats
    upper: Floats


def variance_fraction_intervals(
    values: ArrayLike,
    design: Design,
    weights: ArrayLike | None = None,
    *,
    method: str = "ml",
    average_levels: bool = True,
    n_draws: int = 1000,
    level: float = 0.95,
    seed: int | None = 0,
    n_threads: int | None = None,
) -> FractionIntervals:
    """Percentile intervals of the fractions in data that are drawn from each feature's fit.

    As in variancePartition, the predicted random effects stay as they are and only the errors are drawn. So
    the intervals say how the fractions would vary if the same donors were measured again. They are too narrow
    for the population that the donors came from. Each error is drawn with the variance that its weight gives.

    Args:
        values: (n_samples, n_features) log expression.
        design: As for `variance_fractions`, with at least one random term.
        weights: Precision weights, (n_samples,) or (n_samples, n_features).
        method: "ml" or "reml".
        average_levels: As for `variance_fractions`.
        n_draws: How many sets of values are drawn for each feature.
        level: The share of the draws between the limits.
        seed: For the random numbers. Every feature gets the same ones, so its interval does not depend on
            the other features.
        n_threads: The most threads to use; None for every core.

    Returns:
        The intervals.

    >>> import pandas as pd
    >>> design = Design.from_formula("~ (1|donor)", pd.DataFrame({"donor": list("aabbccdd")}))
    >>> result = variance_fraction_intervals([[1.0], [2], [4], [6], [7], [10], [3], [2]], design)
    >>> result.names, result.lower.round(1), result.upper.round(1)
    (('donor', 'Residuals'), array([[0.3, 0. ]]), array([[1. , 0.7]]))
    """
    n_draws = int(number_between(n_draws, "n_draws", 1, np.inf))
    tail = (1 - number_between(level, "level", 0, 1)) / 2
    divide = partial(variance_fractions, method=method, average_levels=average_levels, n_threads=n_threads)
    partition = divide(values, design, weights)
    if not isinstance(fit := partition.fit, MixedModelEstimates):
        raise DesignError(
            "Intervals for variance fractions need a formula with a random term, such as (1|donor)"
        )
    noise = np.random.default_rng(seed).standard_normal((design.n_samples, 1, n_draws))
    all_weights = np.broadcast_to(1.0 if fit.weights is None else fit.weights, fit.values.shape)
    means, errors = fit.fitted_values + 0 * fit.values, np.sqrt(fit.residual_variance / all_weights)
    limits, fitted = np.full((2, *partition.fractions.shape), np.nan), np.flatnonzero(fit.has_fit)
    step = max(_BLOCK_ENTRIES // noise.size, 1)
    for start in range(0, len(fitted), step):
        block = fitted[start : start + step]
        draws = (means[:, block, None] + errors[:, block, None] * noise).reshape(len(noise), -1)
        repeated = None if fit.weights is None else all_weights[:, block].repeat(n_draws, axis=1)
        with progress.silent():
            refits = divide(draws, design, repeated)
        fractions = refits.fractions.reshape(len(block), n_draws, -1)
        limits[:, block] = np.nanquantile(fractions, [tail, 1 - tail], axis=1)
        progress.report("Bootstrap", start + len(block), len(fitted))
    return FractionIntervals(partition.names, *limits)
