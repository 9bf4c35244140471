"""Merge technical replicates: samples by their sums, and features by their means."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytepool.arrays import Flags, Floats, Integers
from cytepool.runtime.compiled import kernel
from cytepool.stats.numerics.validation import feature_matrix, group_codes, kernel_input, stored_matrix

Positions = NDArray[np.uint32]
"""Unsigned, so that a kernel need not allow for positions that count from the end."""


def sum_replicates(counts: Any, labels: Any) -> NDArray[Any]:
    """Add up the samples that share a label: edgeR's `sumTechReps`.

    Args:
        counts: (n_samples, n_features) counts.
        labels: A label for each sample.

    Returns:
        A row of sums for each label, in the order in which the labels first appear.

    >>> sum_replicates([[1, 2], [10, 20], [3, 4]], ["b", "a", "b"]).tolist()
    [[4, 6], [10, 20]]
    """
    values = stored_matrix(counts, "counts")
    codes = group_codes(labels, "labels", len(values))
    sums = np.zeros((codes.max() + 1, values.shape[1]), np.float64 if values.dtype.kind == "f" else np.int64)
    _add_rows(kernel_input(values), codes, sums)
    return sums


@kernel
def _add_rows(values: NDArray[Any], codes: Integers, sums: NDArray[Any]) -> None:
    for i, code in enumerate(codes):
        for g in range(values.shape[1]):
            sums[code, g] += values[i, g]


def average_replicates(values: Any, labels: Any) -> Floats:
    """Average the features that share a label, such as the probes of one gene: limma's `avereps`.

    Args:
        values: (n_samples, n_features) log expression. Missing values are left out.
        labels: A label for each feature.

    Returns:
        A column of means for each label, in the order in which the labels first appear.

    >>> average_replicates([[1.0, 10, 3]], ["b", "a", "b"]).tolist()
    [[2.0, 10.0]]
    """
    values = feature_matrix(values, "values")
    codes = group_codes(labels, "labels", values.shape[1])
    sizes, is_first = np.bincount(codes).astype(np.float64), are_first(codes)
    first, others = (np.flatnonzero(each).astype(np.uint32) for each in (is_first, ~is_first))
    means = np.empty((len(values), len(sizes)))
    has_gaps = _average(kernel_input(values), first, others, codes[others].astype(np.uint32), sizes, means)
    for sample in np.flatnonzero(has_gaps):
        known = ~np.isnan(values[sample])
        with np.errstate(invalid="ignore"):
            means[sample] = np.bincount(codes, np.where(known, values[sample], 0)) / np.bincount(codes, known)
    return means


def are_first(codes: Integers) -> Flags:
    """For codes that are numbered in order of appearance, whether each is the first of its kind."""
    return np.append(True, codes[1:] > np.maximum.accumulate(codes)[:-1])


@kernel
def _average(
    values: Floats, first: Positions, others: Positions, codes: Positions, sizes: Floats, means: Floats
) -> Flags:
    """Each label's `first` column and the `others` with its code. Returns whether each sample has a NaN."""
    has_gaps = np.empty(len(values), dtype=np.bool_)
    for i in range(len(values)):
        row, mean, n_missing = values[i], means[i], 0
        for k in range(len(mean)):
            mean[k] = row[first[k]]
        for j in range(len(others)):
            mean[codes[j]] += row[others[j]]
        for k in range(len(mean)):
            mean[k] /= sizes[k]
            n_missing += np.isnan(mean[k])
        has_gaps[i] = n_missing > 0
    return has_gaps
