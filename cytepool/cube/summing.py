"""Exact sums of a matrix's rows by group."""

from typing import Any

import numpy as np

from cytepool import progress
from cytepool.arrays import Integers
from cytepool.cube import kernels
from cytepool.cube.blocks import DAMAGED, Block, read_ahead, read_blocks
from cytepool.cube.sources import Compressed, as_matrix
from cytepool.errors import InputError
from cytepool.threads import for_blocks, thread_count

_TASKS_PER_BLOCK = 16
_OVERFLOW = "a sum of its counts does not fit in 64 bits"

Partial = tuple[Integers, Integers]
"""Some groups, in ascending order, and their totals."""


def sum_by_group(matrix: Any, groups: Integers, n_groups: int, n_threads: int | None) -> Integers:
    """The (n_groups, n_features) totals. An `InputError` says, of "it", why the matrix is not counts."""
    if _is_dask(matrix):
        return _sum_on_dask(matrix, groups, n_groups, n_threads)
    totals = np.zeros((n_groups, matrix.shape[1]), dtype=np.int64)
    by_columns = isinstance(matrix, Compressed) and not matrix.by_rows
    blocks = read_blocks(matrix)
    for block in read_ahead(blocks) if thread_count(n_threads) > 1 else blocks:
        if not (_add_columns if by_columns else _add_rows)(block, groups, totals, n_threads):
            _require_counts(block.data)
            in_range = block.indices is None or _all_below(block.indices, matrix.shape[not by_columns])
            raise InputError(_OVERFLOW if in_range else DAMAGED)
        progress.report("Summing", block.lines.stop, matrix.shape[by_columns])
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


def _add_rows(block: Block, groups: Integers, totals: Integers, n_threads: int | None) -> bool:
    """Each task takes all the cells of some groups, so no two threads write the same total."""
    groups = groups[block.lines]
    order = np.argsort(groups.astype(np.min_scalar_type(len(totals))), kind="stable")
    ordered = groups[order]
    edges = np.searchsorted(ordered, ordered[:: -(-len(order) // _TASKS_PER_BLOCK)])
    tasks = np.split(order, np.unique(edges)[1:])
    outcomes = []

    def add(task: slice) -> None:
        cells = tasks[task.start]
        if block.indptr is None:
            outcomes.append(kernels.add_dense_rows(block.data, cells, groups, totals))
        else:
            outcomes.append(
                kernels.add_sparse_rows(block.indptr, block.indices, block.data, cells, groups, totals)
            )

    for_blocks(add, len(tasks), 1, n_threads)
    return all(outcomes)


def _add_columns(block: Block, groups: Integers, totals: Integers, n_threads: int | None) -> bool:
    outcomes = []

    def add(columns: slice) -> None:
        assert block.indptr is not None
        indptr, first = block.indptr[columns.start : columns.stop + 1], block.lines.start + columns.start
        outcomes.append(kernels.add_sparse_columns(indptr, block.indices, block.data, first, groups, totals))

    width = block.lines.stop - block.lines.start
    for_blocks(add, width, -(-width // _TASKS_PER_BLOCK), n_threads)
    return all(outcomes)


def _sum_on_dask(matrix: Any, groups: Integers, n_groups: int, n_threads: int | None) -> Integers:
    """Sum each chunk where it is, over the groups that it has, and merge the sums two at a time."""
    import dask

    chunk_groups = np.split(groups, np.cumsum(matrix.chunks[0])[:-1])
    strips = []
    for chunks in matrix.to_delayed().T:
        partials = list(map(dask.delayed(_sum_chunk), chunks, chunk_groups))
        while len(partials) > 1:
            odd = partials[-1:] if len(partials) % 2 else []
            partials = [*map(dask.delayed(_merge), partials[::2], partials[1::2]), *odd]
        strips.append(partials[0])
    totals = np.zeros((n_groups, matrix.shape[1]), dtype=np.int64)
    columns = np.split(totals, np.cumsum(matrix.chunks[1])[:-1], axis=1)
    computed = dask.compute(*strips, num_workers=thread_count(n_threads))
    for strip, (present, sums) in zip(columns, computed, strict=True):
        strip[present] = sums
    return totals


def _sum_chunk(chunk: Any, groups: Integers) -> Partial:
    present, local = np.unique(groups, return_inverse=True)
    return present, sum_by_group(as_matrix(chunk), local, len(present), n_threads=1)


def _merge(first: Partial, second: Partial) -> Partial:
    present = np.union1d(first[0], second[0])
    totals = np.zeros((len(present), first[1].shape[1]), dtype=np.int64)
    for groups, sums in (first, second):
        totals[np.searchsorted(present, groups)] += sums
    if totals.min(initial=0) < 0:
        raise InputError(_OVERFLOW)
    return present, totals
