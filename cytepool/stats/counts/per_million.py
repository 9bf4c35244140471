"""Counts per million: edgeR's for plots and tables, and voom's logarithms for the analyses."""

from typing import Any

import numpy as np

from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.runtime.compiled import inline, kernel
from cytepool.runtime.threads import for_feature_blocks, for_sample_blocks
from cytepool.stats.counts.libraries import Counts, checked_counts, effective_sizes, total_counts
from cytepool.stats.counts.low_counts import prior_count_correction
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.validation import (
    kernel_input,
    precision_weights,
    real_array,
    require_positive,
    stored_matrix,
    switch,
)


def cpm(
    counts: Any,
    *,
    library_sizes: Any = None,
    norm_factors: Any = None,
    log: bool = False,
    prior_count: Any = 2.0,
    offsets: Any = None,
    lengths: Any = None,
    n_threads: int | None = None,
) -> Floats:
    """Counts per million, as edgeR's `cpm`. The analyses use `log_cpm`, which is voom's transformation.

    Args:
        counts: (n_samples, n_features) counts.
        library_sizes: By default, each sample's total.
        norm_factors: They multiply the library sizes.
        log: Take log2, after adding a prior count to each count and twice that to its library.
        prior_count: The count that is added in a library of average size: one number, or one for each gene.
            Other libraries get it in proportion to their size, so that a zero gets the same value in every
            sample.
        offsets: Natural logarithms of the library sizes, to use in their place: (n_samples,), or one for
            each count.
        lengths: (n_features,) lengths in bases, for counts per kilobase per million: edgeR's `rpkm`.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        The (n_samples, n_features) values.

    >>> cpm([[1, 3], [0, 8]]).tolist()
    [[250000.0, 750000.0], [0.0, 1000000.0]]
    """
    values = stored_matrix(counts, "counts")
    sizes = _sizes(values, library_sizes, norm_factors, offsets, n_threads)
    prior = _per_feature(prior_count, "prior_count", values.shape[1])
    share: Any = prior / sizes.mean(axis=0) if switch(log, "log") else 0.0
    scale = 1e6 / (1 + 2 * share)
    if lengths is not None:
        scale = scale * 1000 / _lengths(lengths, values.shape[1])
    result, terms = np.empty(values.shape), np.empty((2, values.shape[1]))
    terms[0], terms[1] = share, scale

    def work(samples: slice) -> None:
        if _rescale(kernel_input(values[samples]), kernel_input(sizes[samples]), terms, result[samples]):
            total_counts(values)  # Its error says which value is no count.
        if log:
            with np.errstate(divide="ignore"):
                np.log2(result[samples], out=result[samples])

    for_sample_blocks(work, values.shape, n_threads)
    return result


@inline
def _at(table: Floats, sample: int, gene: int) -> float:
    """An entry of a table that has a column for each gene, or one column for all."""
    return table[sample, 0] if table.shape[1] == 1 else table[sample, gene]


@kernel
def _rescale(counts: Floats, sizes: Floats, terms: Floats, result: Floats) -> int:
    """(count / size + a) b for each gene's two `terms`. Returns how many of the values are not counts."""
    n_wrong, added, factors = 0, terms[0], terms[1]
    for i in range(len(counts)):
        for g in range(counts.shape[1]):
            n_wrong += not (counts[i, g] >= 0) & (counts[i, g] < np.inf)
            result[i, g] = (counts[i, g] / _at(sizes, i, g) + added[g]) * factors[g]
    return n_wrong


def average_log_cpm(
    counts: Any,
    *,
    library_sizes: Any = None,
    offsets: Any = None,
    prior_count: Any = 2.0,
    dispersion: Any = 0.05,
    weights: Any = None,
    n_threads: int | None = None,
) -> Floats:
    """Each feature's log2 count per million under one negative binomial mean: edgeR's `aveLogCPM`.

    Args:
        counts: (n_samples, n_features) counts.
        library_sizes: By default, each sample's total.
        offsets: As for `cpm`.
        prior_count: As for `cpm`.
        dispersion: One number, or one for each feature. With 0 the samples count in proportion to their
            libraries, and with a large one they count equally.
        weights: Positive weights, (n_samples,) or one for each count.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        The (n_features,) averages.

    >>> average_log_cpm([[1], [7]], library_sizes=[1e6, 1e6], prior_count=0)
    array([2.])
    """
    values, sizes = with_library_sizes(counts, library_sizes, None, offsets, n_threads)
    shape = values.shape
    share = _per_feature(prior_count, "prior_count", shape[1]) / sizes.mean(axis=0) + np.zeros(shape[1])
    dispersion = _per_feature(dispersion, "dispersion", shape[1]) + np.zeros(shape[1])
    weights = precision_weights(weights, shape)
    weights, rates = np.ones((shape[0], 1)) if weights is None else weights, np.empty(shape[1])

    def work(features: slice) -> None:
        y = np.array(values[:, features], dtype=np.float64, order="C")
        own_sizes, own_weights = (
            kernel_input(each[:, features] if each.shape[1] > 1 else each) for each in (sizes, weights)
        )
        _solve_rates(y, own_sizes, own_weights, share[features], dispersion[features], rates[features])

    for_feature_blocks(work, shape, n_threads)
    with np.errstate(divide="ignore"):
        return np.log2(rates * 1e6)


@kernel
def _solve_rates(
    counts: Floats, sizes: Floats, weights: Floats, share: Floats, dispersion: Floats, rates: Floats
) -> None:
    """The rate r with sum w (y - r N) / (1 + dispersion r N) = 0, for counts and libraries with their priors.

    The sum falls and is convex in r, so Newton's steps from below the root rise to it, and one from above
    lands below it.
    """
    n, count = counts.shape
    score, slope = np.empty(count), np.empty(count)
    rates[:] = 0.0
    for taken in range(200):
        score[:] = 0.0
        slope[:] = 0.0
        for i in range(n):
            for g in range(count):
                y, size = counts[i, g] + share[g] * _at(sizes, i, g), _at(sizes, i, g) * (1 + 2 * share[g])
                damping = 1 / (1 + dispersion[g] * rates[g] * size)
                weight = _at(weights, i, g) * damping
                score[g] += weight * (y - rates[g] * size)
                # The first step goes to the Poisson rate, which may be past the root.
                slope[g] += weight * size * damping * (1 + dispersion[g] * y * (taken > 0))
        moving = False
        for g in range(count):
            change = max(score[g] / slope[g], -rates[g] / 2)
            rates[g] += change
            moving |= abs(change) > 1e-5 * rates[g]  # The error that is left is below the square of this.
        if not moving:
            return


def with_library_sizes(
    counts: Any, library_sizes: Any, norm_factors: Any, offsets: Any, n_threads: int | None
) -> tuple[Any, Floats]:
    """The checked counts, and their library sizes as (n_samples, 1) or (n_samples, n_features)."""
    values = stored_matrix(counts, "counts")
    total_counts(values, n_threads=n_threads)
    return values, _sizes(values, library_sizes, norm_factors, offsets, n_threads)


def _sizes(values: Any, library_sizes: Any, norm_factors: Any, offsets: Any, n_threads: int | None) -> Floats:
    if offsets is None:
        return effective_sizes(values, library_sizes, norm_factors, n_threads)[:, None]
    if library_sizes is not None or norm_factors is not None:
        raise InputError("offsets take the place of library sizes and their factors: give one or the other")
    logs = real_array(offsets, "offsets")
    if logs.shape not in (values.shape, values.shape[:1]) or not (np.abs(logs) < 700).all():
        raise InputError(
            f"offsets must be logarithms of library sizes, of shape {values.shape[:1]} or {values.shape}"
        )
    return np.exp(logs).reshape(len(values), -1)


def _per_feature(value: Any, name: str, n_features: int) -> Floats:
    array = _one_or_each(value, name, n_features)
    lowest, highest = (array.min(), array.max()) if array.ndim else (float(array),) * 2
    if not 0 <= lowest <= highest < np.inf:
        raise InputError(f"{name} must be finite and not negative")
    return array


def _lengths(value: Any, n_features: int) -> Floats:
    array = _one_or_each(value, "lengths", n_features)
    if (is_wrong := (array <= 0) | (array == np.inf)).any():
        raise InputError(f"lengths must be finite and positive, or NaN if unknown, got {array[is_wrong][0]}")
    return array


def _one_or_each(value: Any, name: str, n_features: int) -> Floats:
    array = real_array(value, name)
    if array.shape not in ((), (n_features,)):
        raise InputError(
            f"{name} must be one number or one for each of {n_features} genes, got {array.shape}"
        )
    return array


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
        correct_low_counts: Adding 0.5 makes a gene with few counts look higher in a small library. With this
            option, and libraries that differ more than twofold, another number is added instead. It is the
            one that leaves no such bias in negative binomial counts with the gene's rate and dispersion over
            all samples.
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


def log_counts_per_million(
    data: Counts,
    n_threads: int | None,
    *,
    correct_low_counts: bool,
    prior_counts: Any = constants.VOOM_PRIOR_COUNT,
) -> Floats:
    """`log_cpm` of counts that have been checked."""
    values, sizes = np.empty(data.values.shape), padded(data.library_sizes)
    added = np.broadcast_to(real_array(prior_counts, "prior_counts"), len(values))[:, None]
    require_positive(added, "prior_counts")
    correct = prior_count_correction(data) if switch(correct_low_counts, "correct_low_counts") else None

    def work(samples: slice) -> None:
        rows = np.add(data.values[samples], added[samples], out=values[samples], dtype=np.float64)
        if correct is not None:
            correct(rows, samples)
        rows /= sizes[samples, None]
        rows *= 1e6
        np.log2(rows, out=rows)

    for_sample_blocks(work, values.shape, n_threads)
    return values
