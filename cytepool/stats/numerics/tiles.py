"""Dense matrix products on `lanes`, a square tile at a time, with the running sums in registers.

BLAS would take the features one by one, each first copied out of its lane. On blocks of some hundred columns
that is slower, and on small ones far slower.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from cytepool.compiled import inline, step
from cytepool.stats.numerics.lanes import WIDTH, Lanes, View, after, allocate, in_kernels

TILE = 4
DEPTH = 32
"""How many outer products are gathered before they are added."""

_STRIDE = DEPTH + 1
"""Not a power of two, so that strips do not compete for the same places in the cache."""
_CACHED_COLUMNS = 64


class Triangle(NamedTuple):
    """The lower triangle of a symmetric matrix, each column contiguous from its diagonal down."""

    entries: View
    start: View
    """Where each column's diagonal is."""
    size: int


class Tiles(NamedTuple):
    """The workspace of the products."""

    left: View
    right: View
    """The factors, in strips of `TILE` rows."""
    products: View
    """(DEPTH, size) the results of `multiply_several`."""
    edge: View
    """One tile, for where a whole one does not fit."""
    waiting: View
    """How many outer products have been gathered."""


def allocate_tiles(size: int) -> Tiles:
    """For triangles of up to `size` columns. Edge tiles read past the factors, so those start as zeros."""
    padded = size + -size % TILE
    left, right = allocate(padded * _STRIDE), allocate(padded * _STRIDE)
    left[:] = right[:] = 0
    return Tiles(left, right, allocate(DEPTH, padded), allocate(TILE * TILE), View(np.zeros(1, np.int32)))


def _registers(context: Any) -> tuple[int, int]:
    """The floats in a register, and the rows of a tile whose sums take half of the registers."""
    features = context.codegen().magic_tuple()[2].split(",")
    return (8, TILE) if "+avx512f" in features else (4, TILE // 2) if "+avx" in features else (2, TILE)


@in_kernels
def _add_tile(typing_context: Any, target: Any, rows: Any, left: Any, right: Any, depth: Any) -> Any:
    """target[rows[i] + j] += sum over k < depth of left[TILE k + i] right[TILE k + j], for i, j < TILE."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width, height = _registers(context)
        register, index = ir.VectorType(ir.DoubleType(), width), cgutils.intp_t
        tile, lefts, rights = (
            builder.inttoptr(builder.extract_value(values[k], 0), register.as_pointer()) for k in (0, 2, 3)
        )
        starts = cgutils.unpack_tuple(builder, values[1], TILE)

        def at(base: Any, first: Any, offset: int, part: Any) -> Any:
            element = builder.mul(builder.add(first, index(offset)), index(WIDTH // width))
            return builder.gep(base, [builder.add(element, part)], inbounds=True)

        with cgutils.for_range(builder, index(WIDTH // width)) as part:
            for top in range(0, TILE, height):
                places = list(product(range(top, top + height), range(TILE)))
                sums = {place: cgutils.alloca_once_value(builder, register(None)) for place in places}
                with cgutils.for_range(builder, values[4]) as k:
                    first = builder.mul(k.index, index(TILE))
                    for (i, j), total in sums.items():
                        u, v = (
                            builder.load(at(b, first, o, part.index)) for b, o in ((lefts, i), (rights, j))
                        )
                        term = builder.fmul(u, v, flags=("contract",))
                        builder.store(builder.fadd(builder.load(total), term, flags=("contract",)), total)
                for (i, j), total in sums.items():
                    entry = at(tile, starts[i], j, part.index)
                    builder.store(builder.fadd(builder.load(entry), builder.load(total)), entry)
        return context.get_dummy_value()

    return types.none(target, types.UniTuple(types.intp, TILE), left, right, types.intp), lower


@inline
def clear(vector: View, low: int, high: int) -> None:
    """Set a range of elements to zero."""
    for a in range(low, high):
        vector[a] = 0.0


@inline
def copy(source: View, target: View) -> None:
    """Copy a vector."""
    for a in range(len(source)):
        target[a] = source[a]


@step
def add_gathered(tiles: Tiles, triangle: Triangle) -> None:
    """Add the outer products that are waiting."""
    entries, start, size = triangle
    depth, tiles.waiting[0] = tiles.waiting[0], 0
    for low in range(0, size if depth else 0, _CACHED_COLUMNS):
        high = min(low + _CACHED_COLUMNS, size)
        for i in range(0, high, TILE):
            left = after(tiles.left, i * _STRIDE)
            for j in range(max(i, low), high, TILE):
                right, down = after(tiles.right, j * _STRIDE), j - i
                if i < j <= size - TILE:
                    rows = start[i] + 0, start[i + 1] - 1, start[i + 2] - 2, start[i + 3] - 3
                    _add_tile(after(entries, down), rows, left, right, depth)
                    continue
                clear(tiles.edge, 0, TILE * TILE)
                _add_tile(tiles.edge, (0, TILE, 2 * TILE, 3 * TILE), left, right, depth)
                for a in range(i, min(i + TILE, size)):
                    for b in range(max(a, j), min(j + TILE, size)):
                        entries[start[a] + b - a] += tiles.edge[(a - i) * TILE + b - j]


@inline
def gather_outer(tiles: Tiles, triangle: Triangle, factor: Lanes, u: View, v: View) -> None:
    """M += factor u v' in the triangle, at the latest when `add_gathered` is called."""
    slot = tiles.waiting[0]
    for a in range(triangle.size):
        place = (a // TILE * _STRIDE + slot) * TILE + a % TILE
        tiles.left[place], tiles.right[place] = factor * u[a], v[a]
    tiles.waiting[0] = slot + 1
    if slot + 1 == DEPTH:
        add_gathered(tiles, triangle)


@step
def multiply_several(
    tiles: Tiles, triangle: Triangle, vectors: View, offsets: View, count: int, whole: bool
) -> None:
    """`tiles.products[k]` = M v for each v that starts at `vectors[offsets[k]]`.

    Unless `whole`, M gives way to its upper half H, for which M = H + H'.
    """
    entries, start, size = triangle
    for k in range(count):
        clear(tiles.products[k], 0, size)
        for a in range(size):
            tiles.left[(k // TILE * size + a) * TILE + k % TILE] = vectors[offsets[k] + a]
    width = len(tiles.products[0])
    for i in range(0, size, TILE):
        low = 0 if whole else i
        for row in range(TILE):
            a = min(i + row, size - 1)
            for b in range(low, a):
                tiles.right[b * TILE + row] = entries[start[b] + a - b] * (1.0 if whole else 0.0)
            tiles.right[a * TILE + row] = entries[start[a]] * (1.0 if whole else 0.5)
            for b in range(a + 1, size):
                tiles.right[b * TILE + row] = entries[start[a] + b - a]
        for k in range(0, count, TILE):
            left, right = after(tiles.left, k * size + low * TILE), after(tiles.right, low * TILE)
            _add_tile(after(tiles.products[k], i), (0, width, 2 * width, 3 * width), left, right, size - low)
