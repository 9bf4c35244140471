"""Read a matrix of any size in blocks of bounded size."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from cytepool.arrays import Integers, read_only
from cytepool.cube.sources import Compressed
from cytepool.errors import InputError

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


def read_blocks(matrix: Any) -> Iterator[Block]:
    """The blocks of a `Compressed` matrix or a dense array, in memory or on disk."""
    return _sparse_blocks(matrix) if isinstance(matrix, Compressed) else _dense_blocks(matrix)


def read_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """The same blocks, each read on another thread while the one before is in use."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = reader.submit(next, blocks, None)
            yield block


def _dense_blocks(matrix: Any) -> Iterator[Block]:
    n_cells, n_features = matrix.shape
    size = max(1, BLOCK_BYTES // (n_features * matrix.dtype.itemsize))
    for start in range(0, n_cells, size):
        rows = slice(start, min(start + size, n_cells))
        yield Block(rows, _plain(matrix[rows]))


def _sparse_blocks(matrix: Compressed) -> Iterator[Block]:
    indptr = np.asarray(matrix.indptr[:], dtype=np.int64)
    n_lines, n_stored = matrix.shape[not matrix.by_rows], min(matrix.data.shape[0], matrix.indices.shape[0])
    if len(indptr) != n_lines + 1 or (np.diff(indptr, prepend=0, append=n_stored) < 0).any():
        raise InputError(DAMAGED)
    size = max(1, BLOCK_BYTES // (matrix.data.dtype.itemsize + matrix.indices.dtype.itemsize))
    edges = np.union1d(np.searchsorted(indptr, np.arange(0, indptr[-1], size)), [0, n_lines])
    for start, stop in pairwise(edges.tolist()):
        stored = slice(int(indptr[start]), int(indptr[stop]))
        starts = indptr[start : stop + 1] - stored.start
        yield Block(slice(start, stop), _plain(matrix.data[stored]), starts, _plain(matrix.indices[stored]))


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
