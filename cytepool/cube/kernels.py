"""Add counts into the totals of their profiles, checking each one.

Each kernel returns whether all went well: every value a count, every index in range, no total overflowed.
They take the data's own number types, because converting would cost more than adding.
"""

from typing import Any

import numpy as np

from cytepool.arrays import Integers
from cytepool.runtime.compiled import kernel, step

COUNT_LIMIT = 2.0**62
_MOST_PENDING = 2**16 - 1


@step
def _is_count(value: Any) -> Any:
    return (value >= 0) & (value < COUNT_LIMIT) & (np.floor(value) == value)


@kernel  # As a step it is inlined, and the loop that follows it is then not unrolled.
def _is_valid(indices: Any, data: Any, start: Any, stop: Any, length: int) -> Any:
    """Check a stretch of a sparse matrix. Without an early exit, the loop runs on vector instructions."""
    valid = True
    for position in range(start, stop):
        valid &= _is_count(data[position]) & (np.uint64(indices[position]) < np.uint64(length))
    return valid


@kernel
def add_sparse_rows(
    indptr: Integers,
    indices: Any,
    data: Any,
    cells: Integers,
    groups: Integers,
    totals: Integers,
    pending: Any,
) -> bool:
    """Add the rows `cells` of a CSR matrix to `totals + pending`.

    The time goes in fetching totals from memory. So counts gather in `pending`, whose 16-bit numbers take a
    quarter of the room, and move to `totals` only when they no longer fit.
    """
    signs = 0
    for cell in cells:
        total, recent = totals[groups[cell]], pending[groups[cell]]
        start, stop = np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])
        if not _is_valid(indices, data, start, stop, len(total)):
            return False
        for position in range(start, stop):
            feature = np.uint64(indices[position])
            count = recent[feature] + np.int64(data[position])
            if count > _MOST_PENDING:
                total[feature] += count
                signs |= total[feature]
                count = 0
            recent[feature] = count
    return signs >= 0


@kernel
def add_sparse_columns(
    indptr: Integers, indices: Any, data: Any, first: int, groups: Integers, totals: Integers
) -> bool:
    """Add the columns of a CSC matrix, which are the features from `first` on."""
    signs = 0
    total = np.zeros(len(totals), np.int64)
    for column in range(len(indptr) - 1):
        start, stop = np.uint64(indptr[column]), np.uint64(indptr[column + 1])
        if not _is_valid(indices, data, start, stop, len(groups)):
            return False
        for position in range(start, stop):
            group = np.uint64(groups[np.uint64(indices[position])])
            total[group] += np.int64(data[position])
            signs |= total[group]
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
        valid = True
        for feature in range(len(total)):
            valid &= _is_count(row[feature])
        if not valid:
            return False
        for feature in range(len(total)):
            total[feature] += np.int64(row[feature])
            signs |= total[feature]
    return signs >= 0
