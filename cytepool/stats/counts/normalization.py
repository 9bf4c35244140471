"""Make samples comparable: edgeR's scale factors for counts."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cytepool.arrays import Flags, Floats, Integers, read_only
from cytepool.errors import InputError
from cytepool.runtime.compiled import kernel, step
from cytepool.runtime.threads import for_sample_blocks
from cytepool.stats.counts.libraries import Counts, checked_counts
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.ordering import quantile
from cytepool.stats.numerics.validation import choice, number_between, switch

_NO_DIFFERENCE = 1e-6
"""A sample whose log-ratios to the reference are all smaller than this has the factor 1."""

_Range = tuple[int, float, float]
"""How many values are cut from each end, and the least and the largest of the rest."""


class _Tuning(NamedTuple):
    """The arguments of `normalization_factors` that only some methods read."""

    reference: int | None
    log_ratio_trim: float
    abundance_trim: float
    weighted: bool
    min_abundance: float
    quantile: float


def normalization_factors(
    counts: Any,
    method: str = "TMM",
    *,
    library_sizes: Any = None,
    reference: int | None = None,
    log_ratio_trim: float | None = None,
    abundance_trim: float | None = None,
    weighted: bool = True,
    min_abundance: float = -np.inf,
    quantile: float = 0.75,
    n_threads: int | None = None,
) -> Floats:
    """The factors that multiply the library sizes: edgeR's `calcNormFactors`.

    Genes without any count play no part.

    Args:
        counts: (n_samples, n_features) counts.
        method: "TMM" (Robinson and Oshlack 2010), "TMMwsp" (TMM for counts with many zeros), "RLE"
            (Anders and Huber 2010), "upperquartile" (Bullard et al. 2010) or "none".
        library_sizes: By default, the total counts.
        reference: The position of the sample with which TMM and TMMwsp compare the others. By default,
            a typical one.
        log_ratio_trim: The share of log-ratios that TMM and TMMwsp drop from each tail, 0.3 by default.
        abundance_trim: The share of abundances that they drop from each tail, 0.05 by default.
        weighted: Whether they weight the log-ratios by their precision.
        min_abundance: TMM uses only genes whose mean log2 share of the two libraries is above this.
        quantile: The quantile that "upperquartile" makes equal.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        The (n_samples,) factors, whose product is 1.

    >>> normalization_factors([[10, 20, 30, 40], [10, 20, 30, 340]]).round(3)
    array([2. , 0.5])
    """
    method = choice(method, "method", NORMALIZATION_METHODS)
    data = checked_counts(counts, library_sizes, n_threads=n_threads)
    if reference is not None and reference not in range(len(data.values)):
        raise InputError(
            f"reference must be the position of one of {len(data.values)} samples, got {reference!r}"
        )
    tuning = _Tuning(
        reference,
        _trim(log_ratio_trim, "log_ratio_trim", constants.TMM_LOG_RATIO_TRIM),
        _trim(abundance_trim, "abundance_trim", constants.TMM_ABUNDANCE_TRIM),
        switch(weighted, "weighted"),
        number_between(min_abundance, "min_abundance", -np.inf, np.inf, ends="[)"),
        number_between(quantile, "quantile", 0, 1, ends="[]"),
    )
    if not any(map(np.any, data.values)):
        return np.ones(len(data.values))
    factors = NORMALIZATION_METHODS[method](data, tuning, n_threads)
    return factors / np.exp(np.log(factors).mean())


def _trim(value: float | None, name: str, default: float) -> float:
    return default if value is None else number_between(value, name, 0, 0.5, ends="[)")


def _each_sample(data: Counts, statistic: Callable[[Floats, float], float], n_threads: int | None) -> Floats:
    """`statistic(counts, library_size)` for every sample."""
    results = np.empty(len(data.values))

    def work(samples: slice) -> None:
        results[samples] = list(map(statistic, data.rows(samples), data.library_sizes[samples]))

    for_sample_blocks(work, data.values.shape, n_threads)
    return results


def _upper_quartiles(data: Counts, n_threads: int | None, share: float = 0.75) -> Floats:
    """A quantile of each sample over the features with any count, as a share of its library."""
    detected, quartiles = data.values.max(axis=0) > 0, np.empty(len(data.values))

    def work(samples: slice) -> None:
        rows = data.values[samples]
        quartiles[samples] = quantile(rows if detected.all() else rows.compress(detected, axis=1), share)

    for_sample_blocks(work, data.values.shape, n_threads)
    return quartiles / data.library_sizes


def _upper_quartile_factors(data: Counts, tuning: _Tuning, n_threads: int | None) -> Floats:
    factors = _upper_quartiles(data, n_threads, tuning.quantile)
    if not factors.all():
        raise InputError(
            "upperquartile normalisation needs a positive upper quartile, but that of sample "
            f"{factors.argmin()} is zero. Filter out genes with low counts first, or use TMMwsp"
        )
    return factors


def _median_ratio_factors(data: Counts, _: _Tuning, n_threads: int | None) -> Floats:
    """The median ratio to the geometric mean, over the features that every sample has."""
    shared = data.values.min(axis=0) > 0
    if not shared.any():
        raise InputError(
            "RLE normalisation needs a gene with counts in every sample, and there is none. Use TMM or TMMwsp"
        )
    rows = slice(None) if shared.all() else np.flatnonzero(shared)
    means = np.exp(sum(np.log(counts[rows], dtype=np.float64) for counts in data.values) / len(data.values))
    return _each_sample(
        data, lambda counts, size: float(quantile(counts[rows] / means, 0.5)) / size, n_threads
    )


def _broadest_sample(data: Counts, n_threads: int | None) -> int:
    return int(_each_sample(data, lambda counts, _: np.sqrt(counts).sum(), n_threads).argmax())


def _typical_sample(data: Counts, n_threads: int | None) -> int:
    quartiles = _upper_quartiles(data, n_threads)
    if np.median(quartiles) < 1e-20:
        return _broadest_sample(data, n_threads)
    return int(np.abs(quartiles - float(quartiles.mean(dtype=np.longdouble))).argmin())


def _tmm_factors(data: Counts, tuning: _Tuning, n_threads: int | None) -> Floats:
    chosen = _typical_sample(data, n_threads) if tuning.reference is None else tuning.reference
    counts, size = data.rows(chosen), data.library_sizes[chosen]
    with np.errstate(divide="ignore"):
        reference = np.array([counts / size, np.log2(counts / size), (size - counts) / size / counts])
    return _each_sample(
        data, lambda counts, size: _trimmed_mean_factor(counts, size, reference, tuning), n_threads
    )


def _trimmed_mean_factor(counts: Floats, size: float, reference: Floats, tuning: _Tuning) -> float:
    """2 to the weighted mean of the log-ratios M, without the extremes of M and of the abundance A."""
    terms = np.empty((3, len(counts)))
    kept = _compare(read_only(counts), size, reference, tuning.min_abundance, terms)
    if not kept:
        return 1.0
    if not tuning.weighted:
        terms[2] = 1
    ratios = _middle_range(terms[0, :kept], tuning.log_ratio_trim)
    mean = _mean_inside(terms, kept, ratios, _middle_range(terms[1, :kept], tuning.abundance_trim))
    return 2**mean if math.isfinite(mean) else 1.0


@kernel
def _compare(counts: Floats, size: float, reference: Floats, min_abundance: float, terms: Floats) -> int:
    """M, A and 1 / var(M) of the features that both samples have, and how many those are.

    The order of operations is edgeR's, because with low counts rounding decides which values tie.
    """
    kept = 0
    for i in range(len(counts)):
        if counts[i] > 0 and reference[0, i] > 0:
            share = counts[i] / size
            terms[0, kept] = np.log2(share / reference[0, i])
            terms[1, kept] = (np.log2(share) + reference[1, i]) / 2
            terms[2, kept] = 1 / ((size - counts[i]) / size / counts[i] + reference[2, i])
            kept += terms[1, kept] > min_abundance
    return kept


def _middle_range(values: Floats, trim: float) -> _Range:
    cut = int(len(values) * trim)
    upper = np.partition(values, cut)[cut:]
    low = upper[0]
    upper.partition(len(upper) - 1 - cut)
    return cut, low, upper[-1 - cut]


@step
def _without_tied_ends(values: Floats, middle: _Range) -> tuple[float, float]:
    """The range of the values whose average rank is not in either trimmed tail."""
    (cut, low, high), from_below, from_above = middle, 0, 0
    for i in range(len(values)):
        from_below += (values[i] < low) + (values[i] <= low)
        from_above += (values[i] > high) + (values[i] >= high)
    return (
        low if from_below > 2 * cut else np.nextafter(low, np.inf),
        high if from_above > 2 * cut else np.nextafter(high, -np.inf),
    )


@kernel
def _mean_inside(terms: Floats, kept: int, ratios: _Range, abundances: _Range) -> float:
    m_low, m_high = _without_tied_ends(terms[0, :kept], ratios)
    a_low, a_high = _without_tied_ends(terms[1, :kept], abundances)
    total, weighted, differs = 0.0, 0.0, False
    for i in range(kept):
        m, a = terms[0, i], terms[1, i]
        weight = terms[2, i] * ((m >= m_low) & (m <= m_high) & (a >= a_low) & (a <= a_high))
        total += weight
        weighted += weight * m
        differs |= abs(m) >= _NO_DIFFERENCE
    return weighted / total if differs else 0.0


def _singleton_pairing_factors(data: Counts, tuning: _Tuning, n_threads: int | None) -> Floats:
    chosen = _broadest_sample(data, n_threads) if tuning.reference is None else tuning.reference
    reference, reference_size = data.rows(chosen), data.library_sizes[chosen]

    def factor(counts: Floats, size: float) -> float:
        ours, theirs = _pair_singletons(counts, reference)
        p, q = ours / size, theirs / reference_size
        ratios = np.log2(p / q)
        if np.abs(ratios).max(initial=0) < _NO_DIFFERENCE:
            return 1.0

        def shrunk(tied: Integers) -> Floats:
            return np.log2(
                ((ours[tied] + 0.5) / (size + 0.5)) / ((theirs[tied] + 0.5) / (reference_size + 0.5))
            )

        keep = np.flatnonzero(
            _untrimmed(ratios, tuning.log_ratio_trim, shrunk)
            & _untrimmed(np.log2(p * q), tuning.abundance_trim)
        )
        p, q = p[keep], q[keep]
        weights = 1 / ((1 - p) / p / size + (1 - q) / q / reference_size + 1e-6) ** tuning.weighted
        return 2 ** ((ratios[keep] * weights).sum() / weights.sum()) if len(keep) else 1.0

    return _each_sample(data, factor, n_threads)


def _pair_singletons(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The counts that both samples have, then those that only one has, paired from the largest down."""
    in_first, in_second = first > 1e-14, second > 1e-14
    both, alone = in_first & in_second, (first[in_first & ~in_second], second[in_second & ~in_first])
    pairs = min(map(len, alone))
    extra_first, extra_second = (np.sort(counts)[::-1][:pairs] for counts in alone)
    return np.append(first[both], extra_first), np.append(second[both], extra_second)


def _untrimmed(values: Floats, trim: float, tie_breaker: Callable[[Integers], Any] = np.asarray) -> Flags:
    """Which values are in neither tail. Ties are broken by a function of the positions, then by position."""
    cut, low, high = _middle_range(values, trim)
    keep = (values >= low) & (values <= high)
    for end in {low, high}:
        if len(tied := np.flatnonzero(values == end)) > 1:
            ranks = np.count_nonzero(values < end) + np.arange(len(tied))
            keep[tied[np.argsort(tie_breaker(tied), kind="stable")]] = (ranks >= cut) & (
                ranks < len(values) - cut
            )
    return keep


NORMALIZATION_METHODS: dict[str, Callable[[Counts, _Tuning, int | None], Floats]] = {
    "TMM": _tmm_factors,
    "TMMwsp": _singleton_pairing_factors,
    "RLE": _median_ratio_factors,
    "upperquartile": _upper_quartile_factors,
    "none": lambda data, *_: np.ones(len(data.values)),
}
