"""Which genes have enough counts to analyse."""

from typing import Any

import numpy as np

from cytepool.arrays import Flags, Floats
from cytepool.formula import Design
from cytepool.runtime.compiled import kernel
from cytepool.runtime.threads import for_feature_blocks, serial_blas
from cytepool.stats.counts.libraries import checked_counts
from cytepool.stats.numerics.validation import as_design, group_codes, kernel_input, number_between

LEAST_POOLED_COUNT, LEAST_POOLED_RATE = 2.0, 1e-6
"""What `filter_by_pooled_count` asks for: a count in the median library, and a share of all libraries."""


def filter_by_expression(
    counts: Any,
    design: Design | Any = None,
    *,
    group: Any = None,
    library_sizes: Any = None,
    min_count: float = 10,
    min_total_count: float = 15,
    large_n: float = 10,
    min_prop: float = 0.7,
    n_threads: int | None = None,
) -> Flags:
    """For each gene, whether it is expressed in as many samples as the smallest group has.

    This is edgeR's `filterByExpr` (Chen, Lun and Smyth 2016).

    Args:
        counts: (n_samples, n_features) counts.
        design: A `Design` or a matrix. The size of the smallest group is taken to be one over the largest
            leverage, which also works with numeric covariates.
        group: A label for each sample, used in place of `design`. With neither, all samples are one group.
        library_sizes: Library sizes times any normalisation factors. By default, the total counts.
        min_count: A gene counts as expressed in a sample if it has this many reads there, after scaling to
            the median library size.
        min_total_count: A gene also needs this many reads over all samples.
        large_n: If the smallest group has at most this many samples, a gene must be expressed in as many
            samples as that group has.
        min_prop: Of that group's samples beyond `large_n`, only this share is required.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        (n_features,) True for each gene to keep.

    >>> filter_by_expression([[900, 0, 40], [900, 3, 50], [900, 1, 0], [900, 0, 0]], group=list("aabb"))
    array([ True, False,  True])
    """
    data = checked_counts(counts, library_sizes, n_threads=n_threads)
    n_samples, n_features = data.values.shape
    min_count = number_between(min_count, "min_count", 0, np.inf, ends="[)")
    min_total_count = number_between(min_total_count, "min_total_count", 0, np.inf, ends="[)")
    large_n = number_between(large_n, "large_n", 0, np.inf, ends="[]")
    min_prop = number_between(min_prop, "min_prop", 0, 1, ends="[]")

    needed = float(n_samples)
    if group is not None:
        needed = float(np.bincount(group_codes(group, "group", n_samples)).min())
    elif design is not None:
        needed = 1 / _leverages(as_design(design, n_samples).matrix).max()
    if needed > large_n:
        needed = large_n + (needed - large_n) * min_prop

    # The order of operations is edgeR's: it decides a count of exactly `min_count` in the median library.
    cutoff = min_count / np.median(data.library_sizes) * 1e6
    keep = np.empty(n_features, dtype=np.bool_)

    def work(features: slice) -> None:
        totals, n_expressed = _tally(kernel_input(data.values[:, features]), data.library_sizes, cutoff)
        keep[features] = (totals >= min_total_count - 1e-14) & (n_expressed >= needed - 1e-9)

    for_feature_blocks(work, data.values.shape, n_threads)
    return keep


@kernel
def _tally(counts: Floats, sizes: Floats, cutoff: float) -> tuple[Floats, Floats]:
    """Each gene's total, and the number of samples in which it has `cutoff` counts per million."""
    totals, n_expressed = np.zeros(counts.shape[1]), np.zeros(counts.shape[1])
    for i, size in enumerate(sizes):
        for g in range(counts.shape[1]):
            totals[g] += counts[i, g]
            n_expressed[g] += counts[i, g] * 1e6 / size >= cutoff
    return totals, n_expressed


def filter_by_pooled_count(
    counts: Any, *, library_sizes: Any = None, min_total_count: float = 15, n_threads: int | None = None
) -> Flags:
    """For each gene, whether its rate over all samples is high enough for a test.

    The rate must be at least 1 per million, and amount to 2 counts in a library of median size. In shallow
    libraries that keeps many genes that `filter_by_expression` drops, and in deep ones hardly any.

    Args:
        counts: (n_samples, n_features) counts.
        library_sizes: By default, the total counts.
        min_total_count: A gene also needs this many reads over all samples.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        (n_features,) whether to keep each gene.

    >>> filter_by_pooled_count([[900, 1, 4], [900, 3, 5], [900, 1, 0], [900, 0, 7]])
    array([ True, False,  True])
    """
    data = checked_counts(counts, library_sizes, n_threads=n_threads)
    min_total_count = number_between(min_total_count, "min_total_count", 0, np.inf, ends="[)")
    sizes = data.library_sizes
    least = max(
        LEAST_POOLED_COUNT / float(np.median(sizes)), LEAST_POOLED_RATE, min_total_count / sizes.sum()
    )
    return data.pooled_rates >= least


@serial_blas()
def _leverages(matrix: Floats) -> Floats:
    """The diagonal of the hat matrix, with an intercept added as R's `hat` adds one."""
    columns = np.column_stack([np.ones(len(matrix)), matrix[:, matrix.any(axis=0)]])
    vectors, values, _ = np.linalg.svd(columns / np.abs(columns).max(axis=0), full_matrices=False)
    return np.square(vectors[:, values > 1e-10 * values[0]]).sum(axis=1)
