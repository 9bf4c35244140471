"""Merge technical replicates: samples by their sums, and features by their means."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytepool.arrays import Floats, Integers
from cytepool.runtime.compiled import kernel
from cytepool.stats.numerics.validation import feature_matrix, group_codes, kernel_input, stored_matrix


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
    sizes = np.bincount(codes).astype(np.float64)
    means = np.empty((len(values), len(sizes)))
    _average_columns(kernel_input(values), codes.astype(np.uint32), sizes, means)
    return means


@kernel
def _average_columns(values: Floats, codes: NDArray[np.uint32], sizes: Floats, means: Floats) -> None:
    for i in range(len(values)):
        row, mean, n_missing = values[i], means[i], 0
        mean[:] = 0.0
        for g in range(len(row)):
            mean[codes[g]] += row[g]
        for k in range(len(mean)):
            mean[k] /= sizes[k]
            n_missing += np.isnan(mean[k])
        if n_missing:
            mean[:], counts = 0.0, np.zeros(len(mean))
            for g in range(len(row)):
                if not np.isnan(row[g]):
                    mean[codes[g]] += row[g]
                    counts[codes[g]] += 1
            for k in range(len(mean)):
                mean[k] /= counts[k]
