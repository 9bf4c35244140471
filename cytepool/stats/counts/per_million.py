"""Counts per million: edgeR's for plots and tables, and voom's logarithms for the analyses."""

from typing import Any

import numpy as np

from cytepool.arrays import Floats
from cytepool.runtime.threads import for_sample_blocks
from cytepool.stats.counts.libraries import Counts, checked_counts
from cytepool.stats.counts.low_counts import remove_bias
from cytepool.stats.numerics import constants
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


def log_cpm(
    counts: Any,
    *,
    library_sizes: Any = None,
    norm_factors: Any = None,
    correct_low_counts: bool = False,
    n_threads: int | None = None,
) -> Floats:
    """voom's log2 counts per million: log2((count + 0.5) / (library size + 1) * 1e6).

    Args:
        counts: (n_samples, n_features) counts.
        library_sizes: By default, each sample's total.
        norm_factors: They multiply the library sizes.
        correct_low_counts: The half count makes a gene with few counts look higher in a small library. If
            libraries differ more than twofold, subtract the bias that is expected of negative binomial
            counts at the gene's rate and dispersion over all samples. Each gene keeps its mean.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        (n_samples, n_features) log2 counts per million.

    >>> log_cpm([[0, 8]], library_sizes=[999_999]).round(3)
    array([[-1.   ,  3.087]])
    """
    data = checked_counts(counts, library_sizes, norm_factors, n_threads)
    return log_counts_per_million(data, n_threads, correct_low_counts=correct_low_counts)


def padded(library_sizes: Floats) -> Floats:
    """The library sizes that voom divides by."""
    return library_sizes + 2 * constants.VOOM_PRIOR_COUNT


def log_counts_per_million(data: Counts, n_threads: int | None, *, correct_low_counts: bool) -> Floats:
    """`log_cpm` of counts that have been checked."""
    values, sizes = np.empty(data.values.shape), padded(data.library_sizes)

    def work(samples: slice) -> None:
        rows = np.add(data.values[samples], constants.VOOM_PRIOR_COUNT, out=values[samples], dtype=np.float64)
        rows /= sizes[samples, None]
        rows *= 1e6
        np.log2(rows, out=rows)

    for_sample_blocks(work, values.shape, n_threads)
    if switch(correct_low_counts, "correct_low_counts"):
        remove_bias(values, data, n_threads)
    return values
