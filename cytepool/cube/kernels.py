"""Add counts into the totals of their profiles, checking each one.

Each kernel returns whether all went well: every value a count, every index in range, no total overflowed.
They take the data's own number types, because converting would cost more than adding.
"""

from typing import Any

import numpy as np

from cytepool.arrays import Integers
from cytepool.compiled import kernel, step

COUNT_LIMIT = 2.0**62


@step
def _as_count(value: Any) -> Any:
    """The value as an integer, which is negative if the value is not a count."""
    if value >= 0 and value < COUNT_LIMIT and np.int64(value) == value:
        return np.int64(value)
    return np.int64(-1)


@kernel
def add_sparse_rows(
    indptr: Integers, indices: Any, data: Any, cells: Integers, groups: Integers, totals: Integers
) -> bool:
    """Add the rows `cells` of a CSR matrix."""
    signs = 0
    for cell in cells:
        total = totals[groups[cell]]
        for position in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            feature, count = np.uint64(indices[position]), _as_count(data[position])
            if feature >= np.uint64(len(total)):
                return False
            total[feature] += count
            signs |= count | total[feature]
    return signs >= 0


@kernel
def add_sparse_columns(
    indptr: Integers, indices: Any, data: Any, first: int, groups: Integers, totals: Integers
) -> bool:
    """Add the columns of a CSC matrix, which are the features from `first` on."""
    signs = 0
    total = np.zeros(len(totals), np.int64)
    for column in range(len(indptr) - 1):
        for position in range(np.uint64(indptr[column]), np.uint64(indptr[column + 1])):
            cell, count = np.uint64(indices[position]), _as_count(data[position])
            if cell >= np.uint64(len(groups)):
                return False
            group = np.uint64(groups[cell])
            total[group] += count
            signs |= count | total[group]
        for profile in range(len(total)):
            totals[profile, first + column] = total[profile]
            total[profile] = 0
    return signs >= 0


@kernel
def add_dense_rows(values: Any, cells: Integers, groups: Integers, totals: Integers) -> bool:
    """Add the rows `cells` of an array."""
    signs = 0
    for cell in cells:
        total, row = totals[groups[cell]], values[cell]
        for feature in range(len(total)):
            count = _as_count(row[feature])
            total[feature] += count
            signs |= count | total[feature]
    return signs >= 0
