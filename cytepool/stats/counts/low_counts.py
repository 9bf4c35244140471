"""Remove the bias of log(count + 0.5), which makes a gene with few counts look higher in small libraries."""

from functools import cache

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.runtime.compiled import inline, kernel
from cytepool.runtime.threads import for_feature_blocks
from cytepool.stats.counts.libraries import Counts
from cytepool.stats.numerics import constants

UNEVEN_LIBRARIES = 2.0
"""Libraries within this ratio have nearly the same bias, which then cancels from every comparison."""

UNBIASED_COUNT = 20.0
"""The bias is taken to be the same at any expected count from this one up."""

MOST_DISPERSION = 3.0
"""A gene's dispersion counts up to this value."""

_LOG_COUNT_STEP, _DISPERSION_STEP = 1 / 8, 1 / 16
_OCTAVES = 18
"""The table of expected logarithms has these steps, and reaches this many halvings below `UNBIASED_COUNT`."""


def genes_with_bias(data: Counts) -> Integers:
    """The genes with a count whose pooled rate gives the smallest of uneven libraries only a few."""
    sizes = data.library_sizes
    if sizes.max() <= UNEVEN_LIBRARIES * sizes.min():
        return np.empty(0, dtype=np.int64)
    rates = data.pooled_rates
    return np.flatnonzero((rates > 0) & (rates * sizes.min() < UNBIASED_COUNT))


def remove_bias(values: Floats, data: Counts, n_threads: int | None) -> None:
    """Subtract from the log counts per million, in place, the bias that is expected of each.

    The bias is E[log2(Y + 0.5)] - log2(E[Y]) for a negative binomial count Y, at the gene's rate and
    dispersion over all samples. It ignores the design, so it cannot make a difference between groups out of
    anything but their depths. Each gene keeps its mean.
    """
    if not len(genes := genes_with_bias(data)):
        return
    table, sizes = _expected_logs(constants.VOOM_PRIOR_COUNT), np.array(data.library_sizes)

    def work(block: slice) -> None:
        chosen = genes[block]
        counts = np.ascontiguousarray(data.values.take(chosen, axis=1), dtype=np.float64)
        _subtract_bias(values, chosen, counts, data.pooled_rates[chosen], sizes, table)

    for_feature_blocks(work, (len(values), len(genes)), n_threads)


@cache
def _expected_logs(prior_count: float) -> Floats:
    """E[log2(Y + prior_count)], by dispersion and by halvings of the mean below `UNBIASED_COUNT`.

    log(x) is the integral of exp(-t) - exp(-t x) over log(t), and E[exp(-t Y)] has a closed form.
    """
    dispersion = np.arange(MOST_DISPERSION / _DISPERSION_STEP + 2)[:, None, None] * _DISPERSION_STEP + 1e-9
    mean = UNBIASED_COUNT * np.exp2(-np.arange(_OCTAVES / _LOG_COUNT_STEP + 2) * _LOG_COUNT_STEP)[:, None]
    log_t, width = np.linspace(-15, 3.5, 29, retstep=True)
    t = np.exp(log_t)
    transform = np.exp(-prior_count * t - np.log1p(-dispersion * mean * np.expm1(-t)) / dispersion)
    return (np.exp(-t) - transform).sum(axis=2) * width / np.log(2)


@kernel
def _subtract_bias(
    values: Floats, genes: Integers, counts: Floats, rates: Floats, sizes: Floats, table: Floats
) -> None:
    """`counts` and `rates` are those of the columns `genes` of `values`. `counts` is used as workspace."""
    n_samples, n_genes = counts.shape
    excess, mean_bias = np.zeros(n_genes), np.zeros(n_genes)
    for i in range(n_samples):
        for g in range(n_genes):
            excess[g] += (counts[i, g] - rates[g] * sizes[i]) ** 2 - counts[i, g]
    dispersions = excess / (rates**2 * (sizes**2).sum()) * n_samples / (n_samples - 1)
    halvings_at_one = np.log2(UNBIASED_COUNT / rates)
    for i in range(n_samples):
        log_size = np.log2(sizes[i])
        for g in range(n_genes):
            halvings = max(halvings_at_one[g] - log_size, 0.0)
            counts[i, g] = _expected_log(table, dispersions[g], halvings) + halvings
            mean_bias[g] += counts[i, g] / n_samples
    for i in range(n_samples):
        for g in range(n_genes):
            values[i, genes[g]] -= counts[i, g] - mean_bias[g]


@inline
def _expected_log(table: Floats, dispersion: float, halvings: float) -> float:
    """Bilinear interpolation in `_expected_logs`."""
    row = min(max(dispersion, 0.0), MOST_DISPERSION) / _DISPERSION_STEP
    column = min(halvings, _OCTAVES) / _LOG_COUNT_STEP
    j, k = int(row), int(column)
    lower = table[j, k] + (column - k) * (table[j, k + 1] - table[j, k])
    upper = table[j + 1, k] + (column - k) * (table[j + 1, k + 1] - table[j + 1, k])
    return lower + (row - j) * (upper - lower)
