"""Exact sums of a matrix's rows by group."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from cytepool import progress
from cytepool.arrays import Integers
from cytepool.cube import kernels
from cytepool.cube.chunks import DAMAGED, Block, is_in_memory, read_ahead, read_blocks
from cytepool.cube.sources import Compressed, as_matrix
from cytepool.errors import InputError
from cytepool.release import require_same_release
from cytepool.runtime.threads import for_blocks, thread_count

_TASKS_PER_BLOCK = 16
_OVERFLOW = "a sum of its counts does not fit in 64 bits"

Task = Callable[[], bool]
Sums = tuple[Integers, Integers]
"""Some groups, in ascending order, and their totals."""


def sum_by_group(matrix: Any, groups: Integers, n_groups: int, n_threads: int | None) -> Integers:
    """The (n_groups, n_features) totals. An `InputError` says, of "it", why the matrix is not counts."""
    if _is_dask(matrix):
        return _sum_on_dask(matrix, groups, n_groups, n_threads)
    totals = np.zeros((n_groups, matrix.shape[1]), dtype=np.int64)
    by_columns = isinstance(matrix, Compressed) and not matrix.by_rows
    pending = np.zeros(totals.shape, dtype=np.uint16)
    blocks, adders = read_blocks(matrix), thread_count(n_threads)
    if adders > 1 and not is_in_memory(matrix):
        blocks = read_ahead(blocks)  # One more thread, since a reader may mostly wait for the disk.
    with closing(blocks):
        for block in blocks:
            tasks = (
                _column_tasks(block, groups, totals)
                if by_columns
                else _row_tasks(block, groups, totals, pending)
            )
            if not _all_succeed(tasks, adders):
                _require_counts(block.data)
                in_range = block.indices is None or _all_below(block.indices, matrix.shape[not by_columns])
                raise InputError(_OVERFLOW if in_range else DAMAGED)
            progress.report("Summing", block.lines.stop, matrix.shape[by_columns])
    size = -(-n_groups // _TASKS_PER_BLOCK)
    for_blocks(lambda rows: _added(totals[rows], pending[rows]), n_groups, size, n_threads)
    return totals


def starts_with_counts(matrix: Any) -> bool:
    """Whether the first block of a matrix holds counts alone."""
    if _is_dask(matrix):
        matrix = as_matrix(matrix.blocks[0, 0].compute())
    try:
        _require_counts(next(read_blocks(matrix)).data)
    except InputError:
        return False
    return True


def _is_dask(matrix: Any) -> bool:
    return hasattr(matrix, "to_delayed")


def _all_below(indices: np.ndarray, limit: int) -> bool:
    return bool(indices.min() >= 0 and indices.max() < limit)


def _require_counts(values: np.ndarray) -> None:
    if not values.size:
        return
    if not values.max() < kernels.COUNT_LIMIT:
        raise InputError(f"it holds the value {values.max():.6g}")
    if values.min() < 0:
        raise InputError(f"it has negative values, such as {values.min():.6g}, as scaled data has")
    if values.dtype.kind == "f" and (fractional := values != np.floor(values)).any():
        example = values.flat[fractional.argmax()]
        raise InputError(f"it has fractions, such as {example!s}, as normalised data has")


def _row_tasks(block: Block, groups: Integers, totals: Integers, pending: np.ndarray) -> list[Task]:
    """Each task takes all the cells of some groups, so no two threads write the same total."""
    groups = groups[block.lines]
    order = np.argsort(groups.astype(np.min_scalar_type(len(totals))), kind="stable")
    ordered = groups[order]
    edges = np.searchsorted(ordered, ordered[:: -(-len(order) // _TASKS_PER_BLOCK)])
    shares = np.split(order, np.unique(edges)[1:])
    if block.indptr is None:
        return [partial(kernels.add_dense_rows, block.data, cells, groups, totals) for cells in shares]
    add = partial(kernels.add_sparse_rows, block.indptr, block.indices, block.data)
    return [partial(add, cells, groups, totals, pending) for cells in shares]


def _column_tasks(block: Block, groups: Integers, totals: Integers) -> list[Task]:
    assert block.indptr is not None
    width = len(block.indptr) - 1
    size = -(-width // _TASKS_PER_BLOCK)
    shares = (
        (block.indptr[first : first + size + 1], block.lines.start + first) for first in range(0, width, size)
    )
    return [
        partial(kernels.add_sparse_columns, indptr, block.indices, block.data, first, groups, totals)
        for indptr, first in shares
    ]


def _all_succeed(tasks: list[Task], n_threads: int) -> bool:
    outcomes: list[bool] = []
    for_blocks(lambda one: outcomes.append(tasks[one.start]()), len(tasks), 1, n_threads)
    return all(outcomes)


def _added(totals: Integers, more: np.ndarray) -> Integers:
    totals += more
    if totals.min(initial=0) < 0:
        raise InputError(_OVERFLOW)
    return totals


def _sum_on_dask(matrix: Any, groups: Integers, n_groups: int, n_threads: int | None) -> Integers:
    """Sum each chunk where it is, over the groups that it has, and merge the sums two at a time."""
    import dask

    client = getattr(dask.base.get_scheduler(), "__self__", None)  # A client's scheduler is its `get`.
    if hasattr(client, "run"):
        require_same_release(client)
    chunk_groups = np.split(groups, np.cumsum(matrix.chunks[0])[:-1])
    strips = []
    for chunks in matrix.to_delayed().T:
        sums = list(map(dask.delayed(_sum_chunk), chunks, chunk_groups))
        while len(sums) > 1:
            odd = sums[-1:] if len(sums) % 2 else []
            sums = [*map(dask.delayed(_merge), sums[::2], sums[1::2]), *odd]
        strips.append(sums[0])
    totals = np.zeros((n_groups, matrix.shape[1]), dtype=np.int64)
    columns = np.split(totals, np.cumsum(matrix.chunks[1])[:-1], axis=1)
    computed = dask.compute(*strips, num_workers=thread_count(n_threads))
    for strip, (present, values) in zip(columns, computed, strict=True):
        strip[present] = values
    return totals


def _sum_chunk(chunk: Any, groups: Integers) -> Sums:
    present, local = np.unique(groups, return_inverse=True)
    return present, sum_by_group(as_matrix(chunk), local, len(present), n_threads=1)


def _merge(first: Sums, second: Sums) -> Sums:
    present = np.union1d(first[0], second[0])
    totals = np.zeros((len(present), first[1].shape[1]), dtype=np.int64)
    totals[np.searchsorted(present, first[0])] = first[1]
    rows = np.searchsorted(present, second[0])
    totals[rows] = _added(totals[rows], second[1])
    return present, totals
