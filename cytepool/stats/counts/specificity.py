"""How each feature's expression is shared among cell types."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Floats, Frozen
from cytepool.stats.counts.normalization import normalization_factors
from cytepool.stats.counts.per_million import cpm


@dataclass(frozen=True, eq=False)
class ExpressionShares(Frozen):
    """Expression by cell type.

    Attributes:
        total_cpm: (n_features,) the sum of the cell types' counts per million.
        shares: (n_types, n_features) each cell type's part of it. NaN for a feature without counts.
    """

    total_cpm: Floats
    shares: Floats


def expression_shares(counts: ArrayLike) -> ExpressionShares:
    """Each cell type's share of a feature's TMM-normalised counts per million: `cellTypeSpecificity`.

    Args:
        counts: (n_types, n_features) each cell type's counts, summed over its samples.

    Returns:
        Each feature's total counts per million, and the (n_types, n_features) shares of that total.

    >>> expression_shares([[10, 30, 0], [20, 60, 80]]).shares.round(2)
    array([[0.5, 0.5, 0. ],
           [0.5, 0.5, 1. ]])
    """
    rates = cpm(counts, norm_factors=normalization_factors(counts))
    total = rates.sum(axis=0)
    return ExpressionShares(total, rates / np.where(total > 0, total, np.nan))
