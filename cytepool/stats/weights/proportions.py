"""Counts of cells as log-ratios with precision weights, as crumblr gives them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Floats, Frozen
from cytepool.errors import InputError
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.validation import feature_matrix


@dataclass(frozen=True, eq=False)
class LogRatios(Frozen):
    """Compositions, ready for a linear or mixed model.

    Attributes:
        values: (n_samples, n_types) centred log-ratios, in natural logarithms. Each row sums to zero.
        weights: (n_samples, n_types) their precision weights.
    """

    values: Floats
    weights: Floats


def centred_log_ratios(counts: ArrayLike) -> LogRatios:
    """The centred log-ratios of counts, and weights from their sampling variance: R's `crumblr`.

    With c the counts plus 0.5 and D types, a value is log c less the sample's mean of log c. Its variance
    is (1 - 2/D)/c + sum(1/c)/D^2, by the delta method. Each type's reciprocal variances are divided by
    their 5% quantile and capped at 5, since samples also differ for reasons that more cells do not remove.

    Args:
        counts: (n_samples, n_types) numbers of cells, of at least two types.

    Returns:
        The log-ratios as `values`, and their `weights`, both (n_samples, n_types).

    >>> centred_log_ratios([[10, 10], [99, 9]]).values.round(2)
    array([[ 0.  ,  0.  ],
           [ 1.17, -1.17]])
    """
    cells = feature_matrix(counts, "counts")
    n_types = cells.shape[1]
    if n_types < 2:
        raise InputError("Proportions need at least two cell types, and there is one")
    wrong = ~(np.isfinite(cells) & (cells >= 0))
    if wrong.any():
        sample, kind = np.argwhere(wrong)[0]
        raise InputError(
            f"counts must be finite and non-negative, got {cells[sample, kind]} for sample {sample}, "
            f"cell type {kind}"
        )
    if not cells.any(axis=1).all():
        raise InputError(
            f"Sample {cells.any(axis=1).argmin()} has no cells, and so no proportions. Leave it out"
        )
    shifted = cells + constants.CRUMBLR_PSEUDOCOUNT
    logs = np.log(shifted)
    weights = 1 / ((1 - 2 / n_types) / shifted + (1 / shifted).sum(axis=1, keepdims=True) / n_types**2)
    weights /= np.quantile(weights, constants.CRUMBLR_WEIGHT_QUANTILE, axis=0)
    return LogRatios(
        logs - logs.mean(axis=1, keepdims=True), np.minimum(weights, constants.CRUMBLR_MAX_WEIGHT)
    )
