"""Read a matrix of any size in blocks of bounded size."""

from collections.abc import Generator, Iterator
from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial
from itertools import cycle, pairwise
from typing import Any

import numpy as np

from cytepool.arrays import Integers, read_only
from cytepool.cube.sources import Compressed
from cytepool.errors import InputError
from cytepool.runtime.threads import start_thread

BLOCK_BYTES = 2**28
"""The size of a block. A large one holds many cells of each profile, whose totals then stay in the cache."""

DAMAGED = "its sparse matrix is damaged: the indices do not fit its shape"


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive rows, or columns of a CSC matrix. A dense block has no `indptr` or `indices`."""

    lines: slice
    data: np.ndarray
    indptr: Integers | None = None
    indices: np.ndarray | None = None


Blocks = Generator[Block, None, None]


def read_blocks(matrix: Any) -> Blocks:
    """The blocks of a `Compressed` matrix or a dense array, in memory or on disk."""
    return _sparse_blocks(matrix) if isinstance(matrix, Compressed) else _dense_blocks(matrix)


def read_ahead(blocks: Blocks) -> Blocks:
    """The same blocks, each read on another thread while the one before is in use."""
    coming = start_thread(read_next := partial(next, blocks, None))
    try:
        while (block := coming.result()) is not None:
            coming = start_thread(read_next)
            yield block
    finally:
        wait([coming])  # The file may be closed next.


def is_in_memory(matrix: Any) -> bool:
    """Whether reading a block costs nothing."""
    return isinstance(matrix.data if isinstance(matrix, Compressed) else matrix, np.ndarray)


def _dense_blocks(matrix: Any) -> Blocks:
    n_cells, n_features = matrix.shape
    size = max(1, BLOCK_BYTES // max(1, n_features * matrix.dtype.itemsize))
    edges = [*range(0, n_cells, size), n_cells]
    for (start, stop), values in zip(pairwise(edges), _pieces(matrix, edges), strict=True):
        yield Block(slice(start, stop), values)


def _sparse_blocks(matrix: Compressed) -> Blocks:
    indptr = np.asarray(matrix.indptr[:], dtype=np.int64)
    n_lines, n_stored = matrix.shape[not matrix.by_rows], min(matrix.data.shape[0], matrix.indices.shape[0])
    if len(indptr) != n_lines + 1 or (np.diff(indptr, prepend=0, append=n_stored) < 0).any():
        raise InputError(DAMAGED)
    size = max(1, BLOCK_BYTES // (matrix.data.dtype.itemsize + matrix.indices.dtype.itemsize))
    edges = np.union1d(np.searchsorted(indptr, np.arange(0, indptr[-1], size)), [0, n_lines]).tolist()
    pieces = (_pieces(array, indptr[edges].tolist()) for array in (matrix.data, matrix.indices))
    for (start, stop), data, indices in zip(pairwise(edges), *pieces, strict=True):
        yield Block(slice(start, stop), data, indptr[start : stop + 1] - indptr[start], indices)


def _pieces(array: Any, edges: list[int]) -> Iterator[np.ndarray]:
    """The array cut along its first axis. A piece lasts until the second after it is read."""
    ranges = [slice(*ends) for ends in pairwise(edges)]
    if not hasattr(array, "read_direct") or len(ranges) < 2:
        yield from (_plain(array[each]) for each in ranges)
        return
    # From HDF5, filling fresh memory costs twice as much as reading, so two buffers take turns.
    buffers = np.empty((2, np.diff(edges).max(), *array.shape[1:]), dtype=array.dtype)
    for each, buffer in zip(ranges, cycle(buffers)):
        piece = buffer[: each.stop - each.start]
        if len(piece):
            array.read_direct(piece, each)
        yield _plain(piece)


def _plain(values: Any) -> np.ndarray:
    """The values in a type and layout that the kernels take, as a rule without a copy."""
    if np.ma.is_masked(values):
        raise InputError("it has masked values")
    dtype = values.dtype
    if dtype.kind not in "biuf":
        raise InputError(f"it holds {dtype}, not real numbers")
    if dtype.kind == "f":
        dtype = np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return read_only(np.ascontiguousarray(values, dtype=np.uint8 if dtype.kind == "b" else dtype.type))
