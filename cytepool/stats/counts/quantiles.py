"""Quantile normalisation of log expression: limma's `normalizeQuantiles`."""

from typing import Any

import numpy as np

from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.runtime.threads import for_sample_blocks
from cytepool.stats.numerics.validation import responses


def quantile_normalize(values: Any, *, n_threads: int | None = None) -> Floats:
    """Give every sample the mean of the samples' distributions: limma's `normalizeQuantiles`.

    Tied values get the quantile of their average rank. Missing values stay missing, and the other values
    of their sample are spread over the whole distribution (Bolstad et al. 2003).

    >>> quantile_normalize([[1.0, 2, 3], [9, 7, 5]])
    array([[3. , 4.5, 6. ],
           [6. , 4.5, 3. ]])
    """
    values = responses(values, None)
    grid = np.linspace(0, 1, values.shape[1])
    observed = values.shape[1] - np.isnan(values).sum(axis=1)
    if len(grid) > 1 and (observed == 1).any():
        raise InputError(f"sample {np.argmax(observed == 1)} has one observed value, too few for quantiles")
    result = np.full(values.shape, np.nan)
    samples = np.flatnonzero(observed)
    quantiles = (
        np.interp(grid, np.linspace(0, 1, observed[i]), np.sort(values[i])[: observed[i]]) for i in samples
    )
    target = np.asarray(sum(quantiles)) / max(len(samples), 1)

    def work(block: slice) -> None:
        for i in samples[block]:
            order = np.argsort(np.nan_to_num(values[i], nan=np.inf))[: observed[i]]
            ordered = values[i, order]
            edges = np.flatnonzero(np.concatenate([[True], ordered[1:] > ordered[:-1], [True]]))
            shares = (edges[:-1] + edges[1:] - 1) / (2 * max(observed[i] - 1, 1))
            result[i, order] = np.repeat(np.interp(shares, grid, target), np.diff(edges))

    for_sample_blocks(work, (len(samples), len(grid)), n_threads)
    return result
