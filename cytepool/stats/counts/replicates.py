"""Merge technical replicates: samples by their sums, and features by their means."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytepool.arrays import Floats
from cytepool.stats.numerics.validation import feature_matrix, group_codes, stored_matrix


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
    for code, row in zip(codes, values, strict=True):
        np.add(sums[code], row, out=sums[code], casting="unsafe")
    return sums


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
    sizes = np.bincount(codes)
    means = np.empty((len(values), len(sizes)))
    for row, mean in zip(values, means, strict=True):
        np.divide(np.bincount(codes, row), sizes, out=mean)
        if np.isnan(mean.sum()):
            known = ~np.isnan(row)
            with np.errstate(invalid="ignore"):
                mean[:] = np.bincount(codes, np.where(known, row, 0)) / np.bincount(codes, known)
    return means
