"""Where the non-zeros of the mixed-model equations lie, in an order of elimination that keeps them few.

The matrix is A'WA for A = [Z | X | y]. Its lower triangle is stored column by column, diagonal first.
The entries below a column's diagonal, and likewise the non-zeros of a sample's row of A, form a *clique*:
every pair of its members has a stored entry. All the solver's work is done on cliques.

The last columns are dense. A *supernode* is a run of columns whose cliques all end in the same dense columns.
"""

import heapq
import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cytepool import limits
from cytepool.arrays import Integers
from cytepool.errors import LimitError
from cytepool.stats.numerics.lanes import View
from cytepool.stats.numerics.tiles import DEPTH, TILE

_DENSE_FROM_DEGREE = 100
"""Once the sparsest column left has this many neighbours, all that remain are treated as dense."""

_FEWEST_SHARED = TILE
"""Supernodes pay from this many shared rows on."""

_FEWEST_DENSE = 12
"""From this many neighbours on, it pays to treat a half-full remainder as dense."""

_CLASHING_LENGTH = 8
"""Columns whose length is a multiple of this would share a few places in the cache, so a gap follows."""


class Pattern(NamedTuple):
    """Columns 0 to N - 1 of the matrix, then each sample as if it were column N + i."""

    start: View
    """Where each column's entries start. The clique follows the first entry, and perhaps a gap the clique."""
    size: View
    """The size of each column's clique."""
    row: View
    """The row of each entry."""
    route: View
    """For each entry, where its run of `offset` starts."""
    offset: View
    """`offset[route[a] + k]` is the place of entry a + k's row within the column of entry a's row."""
    first: View
    """The first column of each variance component, then of X, then of y."""
    supernode: View
    """For each column, the first of its supernode."""
    shared_from: View
    """For each column, the first of its entries in the rows that the whole supernode has."""
    tiled_from: View
    """Likewise for its *strip*: a dense supernode is cut into those of `TILE` columns, from its end."""


def _sparse_order(graph: list[set[int]], first: list[int], most_dense: int) -> list[int]:
    """Eliminate component by component, each by minimum degree, for as long as that stays sparse.

    Leaves each eliminated vertex of `graph` with the neighbours that it had at its turn.
    """
    order: list[int] = []
    for low, high in pairwise(first):
        queue = [(len(graph[vertex]), vertex) for vertex in range(low, high)]
        heapq.heapify(queue)
        waiting = set(range(low, high))
        while waiting:
            degree, vertex = heapq.heappop(queue)
            if vertex not in waiting or degree != len(graph[vertex]):
                continue
            half_full = max((len(graph) - len(order)) // 2, _FEWEST_DENSE)
            if degree > (min(_DENSE_FROM_DEGREE, half_full) if low else most_dense):
                return order
            waiting.remove(vertex)
            order.append(vertex)
            for neighbour in graph[vertex]:
                graph[neighbour] |= graph[vertex]
                graph[neighbour] -= {vertex, neighbour}
                if neighbour < high:
                    heapq.heappush(queue, (len(graph[neighbour]), neighbour))
    return order


def _cliques(levels: Integers, first: list[int], size: int) -> tuple[list[Integers], int]:
    """The rows of each column and of each sample, in the order of elimination, and the first dense column."""
    n_effects = first[-1]
    graph: list[set[int]] = [set() for _ in range(n_effects)]
    for sample in levels.tolist():
        for vertex in sample:
            graph[vertex].update(other for other in sample if other != vertex)
    most_dense = min(limits.DENSE_RANDOM_EFFECTS, math.isqrt(limits.DENSE_BLOCK_NUMBERS // (len(first) + 1)))
    sparse = _sparse_order(graph, first, most_dense)
    if n_effects - len(sparse) > most_dense:
        raise LimitError(
            f"The crossed random terms tie {n_effects - len(sparse):,} random effects into one dense block, "
            f"and with {len(first) - 1} variance parameters the limit is {most_dense:,}. Leave out one of "
            "the terms with the most levels, or merge its levels."
        )
    rank = np.argsort(sparse + sorted(set(range(n_effects)) - set(sparse)))
    place, rows = rank.tolist(), np.arange(size)
    random = [[place[v], *sorted(place[other] for other in graph[v])] for v in sparse]
    random += [[0, *sample] for sample in rank[levels].tolist()]
    cliques = [np.concatenate([members, rows[n_effects:]]) for members in random]
    cliques[len(sparse) : len(sparse)] = [rows[column:] for column in range(len(sparse), size)]
    return cliques, len(sparse)


def _supernodes(start: Integers, first: list[int], dense_from: int) -> tuple[Integers, Integers]:
    """`Pattern.supernode` and `Pattern.shared_from`. Sparse columns share X and y, dense ones all later rows.

    Work within a supernode is slow and a narrow one gains little, so a dense one is about sqrt(rows) wide.
    """
    size = first[-1] + 1
    supernode, shared = np.arange(size), np.zeros(size, dtype=np.int64)
    for low, high in pairwise(sorted({*first, dense_from})):
        while low < high:
            width = min(TILE * math.ceil(math.sqrt(size - low) / TILE), DEPTH) if low >= dense_from else DEPTH
            stop = min(low + width, high)
            supernode[low:stop], shared[low:stop] = low, size - (stop if low >= dense_from else first[-2])
            low = stop
    return supernode, start[1 : size + 1] - shared * (shared >= _FEWEST_SHARED)


def _routes(start: Integers, row: Integers, size: int) -> tuple[Integers, Integers]:
    """`Pattern.route` and `Pattern.offset`. Runs that are simply 0, 1, 2 ... share one copy."""
    entry = np.arange(len(row))
    column = np.repeat(np.arange(len(start) - 1), np.diff(start))
    keys = (column * size + row)[: start[size]]
    length = start[column + 1] - entry
    listed = np.flatnonzero((entry != start[column]) & (length != np.diff(start)[row]))
    ends = np.cumsum(length[listed])
    route = np.zeros(len(row), dtype=np.int64)
    route[listed] = size + ends - length[listed]
    source = np.repeat(listed, length[listed])
    partner = source + size + np.arange(len(source)) - route[source]
    offset = np.searchsorted(keys, row[source] * size + row[partner]) - start[row[source]]
    return route, np.concatenate([np.arange(size), offset])


def build_pattern(codes: Integers, n_coefficients: int) -> Pattern:
    """The pattern for `codes`, each sample's level of each variance component."""
    first = [0, *np.cumsum(codes.max(axis=0) + 1).tolist()]
    size = first[-1] + n_coefficients + 1
    cliques, dense_from = _cliques(codes + np.array(first[:-1]), first, size)
    start, row = np.cumsum([0, *map(len, cliques)]), np.concatenate(cliques)
    first.append(size - 1)
    (route, offset), (supernode, shared_from) = (
        _routes(start, row, size),
        _supernodes(start, first, dense_from),
    )
    lengths = np.diff(start)
    in_dense_supernode = (np.arange(size) >= dense_from) & (shared_from < start[1 : size + 1])
    tiled_from = shared_from - in_dense_supernode * ((shared_from - start[:size] - 1) // TILE * TILE)
    gaps = np.flatnonzero(lengths[:dense_from] % _CLASHING_LENGTH == 0)
    row, route = (np.insert(table, start[gaps + 1], 0) for table in (row, route))
    shift = np.searchsorted(gaps, np.arange(len(start)))
    tables = (
        start + shift,
        lengths - 1,
        row,
        route,
        offset,
        np.array(first),
        supernode,
        shared_from + shift[:size],
        tiled_from + shift[:size],
    )
    return Pattern(*(View(table.astype(np.int32)) for table in tables))
