"""Where the non-zeros of the mixed-model equations and their Cholesky factor lie.

The matrix is A'WA for A = [Z | X | y]. Its lower triangle is stored column by column, diagonal first.
The entries below a column's diagonal, and likewise the non-zeros of a sample's row of A, form a *clique*:
every pair of its members has a stored entry. All the solver's work is done on cliques.

The last columns are dense. A *supernode* is a run of columns whose cliques all end in the same dense rows.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cytepool import limits
from cytepool.arrays import Integers
from cytepool.errors import LimitError
from cytepool.runtime.compiled import inline
from cytepool.stats.mixed_models.minimum_degree import minimum_degree
from cytepool.stats.numerics.lanes import View, after, view_kernel
from cytepool.stats.numerics.tiles import BLAS_DEPTH, DEPTH, TILE

_FEWEST_SHARED = TILE
"""Supernodes pay from this many shared rows on."""

_CLASHING_LENGTH = 8
"""Columns whose length is a multiple of this would share a few places in the cache, so a gap follows."""


class Cliques(NamedTuple):
    """Those of columns 0 to N - 1 of the matrix, then of each sample as if it were column N + i."""

    size: View
    begin: View
    """Each clique's number of members, and the first of them in `row` and `route`."""
    row: View
    """The row of each member. It starts with 0, 1 ... N - 1, which the dense columns share."""
    route: View
    offset: View
    """If member a's own column is sparse, `offset[route[a] + k]` is the place in it of member a + k."""
    dense_from: int
    """The first dense column."""


class Pattern(NamedTuple):
    """The `Cliques`, and how the columns are stored and grouped."""

    cliques: Cliques
    first: View
    """The first column of each variance component, then of X, then of y."""
    start: View
    """Where each column's entries start. The clique follows the first entry, and perhaps a gap the clique."""
    supernode: View
    """For each column, the first of its supernode."""
    shared_from: View
    """For each column, the first of its entries in the rows that the whole supernode has."""
    tiled_from: View
    """Likewise for its *strip*: in lanes, a dense supernode is cut into those of `TILE` columns."""


@inline
def clique_rows(cliques: Cliques, column: int) -> View:
    """The rows of a clique's members."""
    return after(cliques.row, cliques.begin[column])


@view_kernel
def _find_routes(cliques: Cliques, used: View) -> None:
    """Fill `route`, and `offset` from `used[0]` on if it has room. Runs of 0, 1, 2 ... share one copy."""
    for column in range(len(cliques.size)):
        rows, size, a = clique_rows(cliques, column), cliques.size[column], 0
        while a < size and rows[a] < cliques.dense_from:
            if cliques.size[rows[a]] != size - a - 1:
                cliques.route[cliques.begin[column] + a] = used[0]
                offset, its_rows, place = after(cliques.offset, used[0]), clique_rows(cliques, rows[a]), 0
                used[0] += size - a
                for b in range(a + 1, size if used[0] <= len(cliques.offset) else 0):
                    while its_rows[place] != rows[b]:
                        place += 1
                    offset[b - a] = place + 1
            a += 1


def find_cliques(effects: Integers, first: Integers, n_coefficients: int) -> Cliques:
    """For the arguments of `minimum_degree`."""
    (n, k), count, size = effects.shape, int(first[-1]), int(first[-1]) + n_coefficients + 1
    most_dense = min(limits.DENSE_RANDOM_EFFECTS, math.isqrt(limits.DENSE_BLOCK_NUMBERS // (k + 2)))
    rank, neighbours, degrees = minimum_degree(effects, first, most_dense)
    dense_from, fixed = len(degrees), np.arange(count, size)
    if count - dense_from > most_dense:
        raise LimitError(
            "The random terms are too large to fit. Their factors are crossed, as when each donor is in "
            f"several pools, so {count - dense_from:,} random effects must be solved for together, as one "
            f"dense block. With {k} variance parameters the limit is {most_dense:,}. Leave out one of the "
            "terms with the most levels, or merge its levels."
        )
    bases = np.arange(dense_from) * size
    keys = np.concatenate([bases.repeat(degrees) + rank[neighbours], (bases[:, None] + fixed).ravel()])
    of_samples = np.empty((n, k + len(fixed)), np.int32)
    of_samples[:, :k], of_samples[:, k:] = rank[effects], fixed
    row = np.concatenate([np.arange(size), np.sort(keys) % size, of_samples.ravel()], dtype=np.int32)
    sizes = np.concatenate(
        [degrees + len(fixed), np.zeros(size - dense_from, int), np.full(n, k + len(fixed))]
    )
    begin = size + sizes.cumsum() - sizes
    begin[dense_from:size] = np.arange(dense_from + 1, size + 1)
    sizes[dense_from:size] = size - begin[dense_from:size]

    tables = View(sizes.astype(np.int32)), View(begin), View(row), View(np.zeros(len(row), np.int32))
    length = size
    while True:  # A first pass may only count how much room is needed.
        offset, used = np.zeros(length, np.int32), np.array([size])
        offset[:size] = row[:size]
        cliques = Cliques(*tables, View(offset), dense_from)
        _find_routes(cliques, View(used))
        if (length := used[0]) == len(offset):
            return cliques


def _supernodes(first: list[int], dense_from: int, depth: int) -> tuple[Integers, Integers]:
    """`Pattern.supernode`, and the numbers of shared rows: X and y if sparse, and all later rows if dense.

    Work within a supernode is slow and a narrow one gains little, so a dense one is about sqrt(rows) wide.
    """
    size = first[-1] + 1
    supernode, shared = np.arange(size), np.zeros(size, dtype=np.int64)
    for low, high in pairwise(sorted({*first, dense_from})):
        while low < high:
            width = min(TILE * math.ceil(math.sqrt(size - low) / TILE), depth) if low >= dense_from else depth
            stop = min(low + width, high)
            supernode[low:stop], shared[low:stop] = low, size - (stop if low >= dense_from else first[-2])
            low = stop
    return supernode, shared * (shared >= _FEWEST_SHARED)


def lay_out(cliques: Cliques, first: list[int], width: int) -> Pattern:
    """The pattern for `width` features at a time. For one, the dense columns lie in a full square matrix."""
    size, dense_from = first[-1] + 1, cliques.dense_from
    lengths = cliques.size[:size] + 1
    steps = lengths.copy()
    if width == 1:
        steps[dense_from:-1] = (lengths[dense_from] | 1) + 1
    else:
        steps[:dense_from] += lengths[:dense_from] % _CLASHING_LENGTH == 0
    start = np.concatenate([[0], steps.cumsum()])
    supernode, shared = _supernodes(first, dense_from, BLAS_DEPTH if width == 1 else DEPTH)
    shared_from = start[:-1] + lengths - shared
    has_strips = (np.arange(size) >= dense_from) & (shared > 0) & (width > 1)
    tiled_from = shared_from - has_strips * ((lengths - shared - 1) // TILE * TILE)
    tables = np.array(first), start, supernode, shared_from, tiled_from
    return Pattern(cliques, *(View(table.astype(np.int32)) for table in tables))
