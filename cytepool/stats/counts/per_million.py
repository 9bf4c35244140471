"""Counts per million, for plots and tables."""

from typing import Any

import numpy as np

from cytepool.arrays import Floats
from cytepool.stats.counts.libraries import checked_counts
from cytepool.stats.numerics.validation import number_between, switch


def cpm(
    counts: Any,
    *,
    library_sizes: Any = None,
    norm_factors: Any = None,
    log: bool = False,
    prior_count: float = 2.0,
) -> Floats:
    """Counts per million, as edgeR's `cpm`. The analyses use `log_cpm`, which is voom's transformation.

    Args:
        counts: (n_samples, n_features) counts.
        library_sizes: By default, each sample's total.
        norm_factors: They multiply the library sizes.
        log: Take log2, after adding a prior count to each count and twice that to its library.
        prior_count: That of a library of average size. It is in proportion to the library, so that a zero
            gets the same value in every sample.

    >>> cpm([[1, 3], [0, 8]]).tolist()
    [[250000.0, 750000.0], [0.0, 1000000.0]]
    """
    data = checked_counts(counts, library_sizes, norm_factors)
    values, sizes = data.rows(slice(None)), data.library_sizes[:, None]
    if not switch(log, "log"):
        return values / sizes * 1e6
    prior = number_between(prior_count, "prior_count", 0, np.inf) * sizes / sizes.mean()
    return np.log2((values + prior) / (sizes + 2 * prior) * 1e6)
