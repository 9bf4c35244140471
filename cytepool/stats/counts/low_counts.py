"""Prior counts under which the logarithm of a low count does not depend on the size of its library.

voom adds half a count before it takes logarithms. Where a gene's expected count is below about 2, that is too
much, so the gene looks higher in small libraries. The prior count here is the one that gives the logarithm
the same bias as at a high count. It depends on the gene's rate and dispersion over all samples and not on
the design, and it hardly changes a count that is not low.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.runtime.compiled import kernel
from cytepool.stats.counts.libraries import Counts
from cytepool.stats.numerics import constants

UNEVEN_LIBRARIES = 2.0
"""Libraries within this ratio have nearly the same bias, which then cancels from every comparison."""

HIGH_COUNT = 20.0
"""From this expected count up, the prior count is voom's."""

MOST_DISPERSION = 3.0
"""A gene's dispersion counts up to this value."""

_DISPERSION_STEP, _HALVING_STEP, _MOST_HALVINGS = 1 / 16, 1 / 8, 16
"""The grid of the table of prior counts. Below its end, they are in proportion to the expected count."""


def low_count_genes(data: Counts) -> Integers:
    """If the libraries are uneven, the genes with any count that are expected to be low in the smallest."""
    sizes = data.library_sizes
    if sizes.max() <= UNEVEN_LIBRARIES * sizes.min():
        return np.empty(0, dtype=np.int64)
    rates = data.pooled_rates
    return np.flatnonzero((rates > 0) & (rates * sizes.min() < HIGH_COUNT))


def prior_count_correction(data: Counts) -> Callable[[Floats, slice], None] | None:
    """A function that corrects some samples' counts plus voom's prior count in place, if any need it."""
    if not len(genes := low_count_genes(data)):
        return None
    halvings, log_sizes = np.log2(HIGH_COUNT / data.pooled_rates[genes]), np.log2(data.library_sizes)
    dispersions, table = _dispersions(data, genes), _prior_counts(constants.VOOM_PRIOR_COUNT)
    return lambda rows, samples: _exchange_prior_counts(
        rows, log_sizes[samples], genes, halvings, dispersions, table, constants.VOOM_PRIOR_COUNT
    )


def _dispersions(data: Counts, genes: Integers) -> Floats:
    """By moments, for a variance of mean + dispersion * mean^2 about each gene's pooled rate."""
    counts, sizes, rates = data.values.take(genes, axis=1), data.library_sizes, data.pooled_rates[genes]
    squared_means = rates**2 * np.square(sizes).sum()
    squares = np.einsum("sg,sg->g", counts, counts, dtype=np.float64)
    excess = squares - rates * (2 * np.einsum("sg,s->g", counts, sizes) + sizes.sum()) + squared_means
    return np.clip(excess / squared_means * len(sizes) / (len(sizes) - 1), 0, MOST_DISPERSION)


@cache
def _prior_counts(usual: float) -> Floats:
    """By dispersion and by halvings of the mean, the c that keeps E[log(Y + c)] - log E[Y] constant.

    Y is negative binomial, and c is `usual` at `HIGH_COUNT`. log(x) is the integral of exp(-t) - exp(-t x)
    over log(t), and E[exp(-t Y)] has a closed form. Newton's method finds log(c).
    """
    dispersion = np.arange(MOST_DISPERSION / _DISPERSION_STEP + 2)[:, None, None] * _DISPERSION_STEP + 1e-9
    mean = HIGH_COUNT * np.exp2(-np.arange(_MOST_HALVINGS / _HALVING_STEP + 2) * _HALVING_STEP)
    log_t, width = np.linspace(-14, 14, 37, retstep=True)
    t = np.exp(log_t)
    transform = np.exp(-np.log1p(-dispersion * mean[:, None] * np.expm1(-t)) / dispersion) * width
    priors = np.tile(usual * -np.expm1(-mean) / -np.expm1(-HIGH_COUNT), (len(dispersion), 1))
    for _ in range(5):
        terms = transform * np.exp(np.maximum(-priors[..., None] * t, -50))
        bias = -terms.sum(axis=2) - np.log(mean)  # Up to a constant.
        priors *= np.exp((bias[:, :1] - bias) / (priors * np.einsum("dmt,t->dm", terms, t)))
    return priors


@kernel
def _exchange_prior_counts(
    rows: Floats,
    log_sizes: Floats,
    genes: Integers,
    halvings_at_one: Floats,
    dispersions: Floats,
    table: Floats,
    usual: float,
) -> None:
    """In the columns `genes` of `rows`, put a prior count from `table` in place of the `usual` one."""
    for i in range(len(rows)):
        for g in range(len(genes)):
            halvings = halvings_at_one[g] - log_sizes[i]
            if halvings > 0:
                row, column = dispersions[g] / _DISPERSION_STEP, min(halvings, _MOST_HALVINGS) / _HALVING_STEP
                j, k = int(row), int(column)
                lower = table[j, k] + (column - k) * (table[j, k + 1] - table[j, k])
                upper = table[j + 1, k] + (column - k) * (table[j + 1, k + 1] - table[j + 1, k])
                prior = lower + (row - j) * (upper - lower)
                if halvings > _MOST_HALVINGS:
                    prior *= 2 ** (_MOST_HALVINGS - halvings)
                rows[i, genes[g]] = (rows[i, genes[g]] - usual) + prior
