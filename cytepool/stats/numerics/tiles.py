"""Dense matrix products on `lanes`, a square tile at a time, with the running sums in registers.

On lanes BLAS would take the features one by one, each first copied out of its lane. On blocks of some hundred
columns that is slower, and on small ones far slower. A single feature's products are left to it.

Lanes make every matrix `WIDTH` times as large, so the cache is the limit. Only a strip of one factor is
copied, small enough for the fastest cache. The other is read where it lies.
"""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from cytepool.runtime.compiled import inline, step
from cytepool.stats.numerics.blas import LEFT, LOWER, PLAIN, TRANSPOSED, blas, link_blas
from cytepool.stats.numerics.lanes import (
    WIDTH,
    Lanes,
    View,
    address_of,
    after,
    allocate,
    by_width,
    flat,
    in_kernels,
    is_zero,
    vector_at,
)

TILE = 4
DEPTH = 32
"""How many outer products are gathered before they are added."""
BLAS_DEPTH = 128
"""The same for one feature."""

_CACHED_COLUMNS = 128
"""So much of the right factor stays in the second cache."""

Places = tuple[int, int, int, int]


class Triangle(NamedTuple):
    """The lower triangle of a symmetric matrix, each column contiguous from its diagonal down.

    For one feature the diagonal entries are evenly spaced, as in a full matrix.
    """

    entries: View
    start: View
    """Where each column's diagonal is."""
    size: int


class Tiles(NamedTuple):
    """The workspace of the products."""

    waiting: View
    """How many outer products f u v' have been gathered."""
    factors: View
    left: View
    right: View
    """Each one's f, and the addresses at which its u and v end. The other products borrow `right`."""
    strip: View
    """(DEPTH, TILE) the part of the left factor that is at work. For one feature, (DEPTH, size) all of it."""
    vectors: View
    """(DEPTH, size) the results of `multiply_several`, or vectors that wait."""


def allocate_tiles(size: int, width: int = WIDTH) -> Tiles:
    """For vectors of up to `size` elements. With an odd length they do not compete for the cache."""
    depth, columns = (BLAS_DEPTH, size | 1) if width == 1 else (DEPTH, TILE)
    if width == 1:
        link_blas()
    waiting, left, right = (View(np.zeros(length, np.int64)) for length in (1, depth, depth))
    strip, vectors = allocate(depth, columns, width=width), allocate(depth, size | 1, width=width)
    return Tiles(waiting, allocate(depth, width=width), left, right, strip, vectors)


def _registers(context: Any) -> tuple[int, int]:
    """The floats in a register, and the rows of a tile whose sums take half of the registers."""
    features = context.codegen().magic_tuple()[2].split(",")
    return (8, TILE) if "+avx512f" in features else (4, TILE // 2) if "+avx" in features else (2, TILE)


@in_kernels
def _add_tile(
    typing_context: Any,
    target: Any,
    rows: Any,
    columns: Any,
    strip: Any,
    right: Any,
    picks: Any,
    depth: Any,
    is_fresh: Any,
    is_upper: Any,
) -> Any:
    """target[rows[i] + columns[j]] += sum over k < depth of strip[k, i] vector_at(right[k])[picks[j]].

    That is for i, j < TILE, and if `is_upper` for i <= j. A target that `is_fresh` counts as zero.
    """
    if not isinstance(is_upper, types.BooleanLiteral):
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width, height = _registers(context)
        register, index = ir.VectorType(ir.DoubleType(), width), cgutils.intp_t
        tile, lefts, rights = (builder.extract_value(values[k], 0) for k in (0, 3, 4))
        downs, acrosses, chosen = (cgutils.unpack_tuple(builder, values[k], TILE) for k in (1, 2, 5))

        def at(address: Any, element: Any, part: Any) -> Any:
            place = builder.add(builder.mul(element, index(WIDTH // width)), part.index)
            return builder.gep(builder.inttoptr(address, register.as_pointer()), [place], inbounds=True)

        def add_rows(top: int, part: Any) -> None:
            pairs = product(range(top, top + height), range(TILE))
            places = [(i, j) for i, j in pairs if i <= j or not is_upper.literal_value]
            sums = {place: cgutils.alloca_once_value(builder, register(None)) for place in places}
            with cgutils.for_range(builder, values[6]) as k:
                vector = builder.load(builder.gep(builder.inttoptr(rights, index.as_pointer()), [k.index]))
                for (i, j), total in sums.items():
                    u = at(lefts, builder.add(builder.mul(k.index, index(TILE)), index(i)), part)
                    v = at(vector, chosen[j], part)
                    term = builder.fmul(builder.load(u), builder.load(v), flags=("contract",))
                    builder.store(builder.fadd(builder.load(total), term, flags=("contract",)), total)
            results = []
            for (i, j), total in sums.items():
                entry = at(tile, builder.add(downs[i], acrosses[j]), part)
                earlier = builder.select(values[7], register(None), builder.load(entry))
                results.append((builder.fadd(earlier, builder.load(total)), entry))
            for result, entry in results:  # Only after every load, as places may repeat.
                builder.store(result, entry)

        with cgutils.for_range(builder, index(WIDTH // width)) as part:
            add_rows(0, part)
            for top in range(height, TILE, height):
                with builder.if_then(builder.icmp_signed("!=", downs[top], downs[top - 1])):
                    add_rows(top, part)
        return context.get_dummy_value()

    places = types.UniTuple(types.intp, TILE)
    return types.none(
        target, places, places, strip, right, places, types.intp, types.boolean, is_upper
    ), lower


@inline
def _tile_from(first: int, size: int) -> Places:
    """A tile's rows. Past the edge the last one repeats, and is worked out again with the same result."""
    return first + 0, min(first + 1, size - 1), min(first + 2, size - 1), min(first + 3, size - 1)


@inline
def _look_up(table: View, places: Places, slope: int) -> Places:
    """table[a] + slope a, for each of the places a."""
    a, b, c, d = places
    return table[a] + slope * a, table[b] + slope * b, table[c] + slope * c, table[d] + slope * d


@inline
def _times(places: Places, factor: int) -> Places:
    return places[0] * factor, places[1] * factor, places[2] * factor, places[3] * factor


@inline
def _fill_line(line: View, factor: Lanes, vector: View, places: Places) -> None:
    line[0], line[1] = factor * vector[places[0]], factor * vector[places[1]]
    line[2], line[3] = factor * vector[places[2]], factor * vector[places[3]]


@inline
def _are_zeros(vector: View, count: int) -> bool:
    while count and is_zero(vector[count - 1]):
        count -= 1
    return count == 0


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
def _add_by_tiles(tiles: Tiles, triangle: Triangle, whole: bool) -> None:
    entries, start, size = triangle
    depth, tiles.waiting[0] = tiles.waiting[0], 0 if whole else tiles.waiting[0]
    for low in range(0, size if depth else 0, _CACHED_COLUMNS):
        high = min(low + _CACHED_COLUMNS, size)
        for i in range(0, high if whole else TILE, TILE):
            own, from_end = _tile_from(i, size), _tile_from(i - size, 0)
            for k in range(depth):
                _fill_line(tiles.strip[k], tiles.factors[k], vector_at(tiles.left[k], entries), from_end)
            if _are_zeros(flat(tiles.strip), depth * TILE):
                continue
            rows = _look_up(start, own, -1)
            if i >= low:
                _add_tile(entries, rows, own, tiles.strip, tiles.right, from_end, depth, False, True)
            for j in range(max(i + TILE, low), high, TILE):
                others, picks = _tile_from(j, size), _tile_from(j - size, 0)
                _add_tile(entries, rows, others, tiles.strip, tiles.right, picks, depth, False, False)


@inline
def _full_matrix(triangle: Triangle) -> tuple[View, int]:
    """One feature's triangle as BLAS takes it: from its first entry on, and its leading dimension."""
    entries, start, size = triangle
    return after(entries, start[0]), start[1] - start[0] - 1 if size > 1 else 1


@inline
def _pack(row: View, factor: float, address: int, size: int) -> None:
    """A multiple of the vector that ends at `address`."""
    vector = vector_at(address, row)
    for a in range(size):
        row[a] = factor * vector[a - size]


@step
def _add_by_blas(tiles: Tiles, triangle: Triangle, whole: bool) -> None:
    """A symmetric update for the products f v v' of each sign, and one for the pairs u v' + v u'."""
    (matrix, leading), size, packed = _full_matrix(triangle), triangle.size, tiles.strip
    depth, tiles.waiting[0], length = tiles.waiting[0], 0, len(packed[0])
    for sign in -1.0, 1.0:
        count = 0
        for k in range(depth):
            if tiles.left[k] == tiles.right[k] and (tiles.factors[k] < 0.0) == (sign < 0.0):
                _pack(packed[count], math.sqrt(sign * tiles.factors[k]), tiles.left[k], size)
                count += 1
        blas("dsyrk", (LOWER, PLAIN, size, count, sign, packed, length, 1.0, matrix, leading))
    count = 0
    for k in range(depth):
        if tiles.left[k] != tiles.right[k]:
            _pack(packed[count], 1.0, tiles.left[k], size)
            count += 1
    u, v = packed[0], packed[1]
    blas("dsyr2k", (LOWER, PLAIN, size, count // 2, -1.0, u, 2 * length, v, 2 * length, 1.0, matrix, leading))


add_gathered = by_width(_add_by_tiles, _add_by_blas)
"""Add the outer products that are waiting. Unless `whole`, lanes still wait for all but `TILE` columns."""


@inline
def _gather(tiles: Tiles, triangle: Triangle, factor: Lanes, u: View, v: View) -> None:
    slot = tiles.waiting[0]
    tiles.left[slot], tiles.right[slot] = (
        address_of(after(u, triangle.size)),
        address_of(after(v, triangle.size)),
    )
    tiles.factors[slot] = factor
    tiles.waiting[0] = slot + 1
    if slot + 1 == len(tiles.factors):
        add_gathered(tiles, triangle, True)


@inline
def room(tiles: Tiles) -> View:
    """A place for a vector of the next outer product, where it stays until that has been added."""
    return tiles.vectors[tiles.waiting[0]]


@inline
def gather_outer(tiles: Tiles, triangle: Triangle, factor: Lanes, v: View) -> None:
    """M += factor v v' in the triangle, at the latest in `add_gathered`. Until then v must not change."""
    _gather(tiles, triangle, factor, v, v)


@inline
def gather_both_outers(tiles: Tiles, triangle: Triangle, u: View, v: View) -> None:
    """M -= u v' + v u', likewise. They must be added together, so an even number must be waiting."""
    _gather(tiles, triangle, -1.0, u, v)
    _gather(tiles, triangle, -1.0, v, u)


@step
def _multiply_by_tiles(
    tiles: Tiles, triangle: Triangle, vectors: View, offsets: View, count: int, whole: bool
) -> None:
    entries, start, size = triangle
    width = len(tiles.vectors[0])
    products = after(flat(tiles.vectors), width - size)
    for high in range(size, 0, -DEPTH):
        for i in range(0, size if whole else high, TILE):
            own, low = _tile_from(i, size), max(high - DEPTH, 0 if whole else i)
            for b in range(low, high):
                tiles.right[b - low] = address_of(after(vectors, b))
            for row in range(TILE):
                a = min(i + row, size - 1)
                for b in range(low, min(a, high)):
                    tiles.strip[b - low, row] = entries[start[b] + a - b] * (1.0 if whole else 0.0)
                for b in range(max(a, low), high):
                    tiles.strip[b - low, row] = entries[start[a] + b - a]
                if not whole and low <= a < high:
                    tiles.strip[a - low, row] *= 0.5
            for k in range(0, count, TILE):
                some, is_fresh = _tile_from(k, count), high == size
                places, picks = _times(some, width), _look_up(offsets, some, 0)
                _add_tile(products, own, places, tiles.strip, tiles.right, picks, high - low, is_fresh, False)


@step
def _multiply_by_blas(
    tiles: Tiles, triangle: Triangle, vectors: View, offsets: View, count: int, whole: bool
) -> None:
    (matrix, leading), size, length = _full_matrix(triangle), triangle.size, len(tiles.vectors[0])
    products = after(flat(tiles.vectors), length - size)
    for k in range(count):
        row = tiles.strip[k] if whole else after(products, k * length)
        _pack(row, 1.0, address_of(after(vectors, offsets[k] + size)), size)
    if whole:
        blas(
            "dsymm",
            (LEFT, LOWER, size, count, 1.0, matrix, leading, tiles.strip, length, 0.0, products, length),
        )
        return
    blas("dtrmm", (LEFT, LOWER, TRANSPOSED, PLAIN, size, count, 1.0, matrix, leading, products, length))
    for a in range(size):
        for k in range(count):
            products[k * length + a] -= 0.5 * matrix[a * (leading + 1)] * vectors[offsets[k] + a]


multiply_several = by_width(_multiply_by_tiles, _multiply_by_blas)
"""The end of `tiles.vectors[k]` = M v, for each of `count` vectors v that start at `vectors[offsets[k]]`.

Unless `whole`, M gives way to its upper half H, for which M = H + H'.
"""


@inline
def cross_products(tiles: Tiles, left: View, right: View, result: View, symmetric: bool) -> None:
    """result = A'B for full matrices. If it is known to be `symmetric`, half of it is copied."""
    height, width = len(result), len(result[0])
    for low in range(0, len(left), DEPTH):
        depth = min(DEPTH, len(left) - low)
        for i in range(0, height, TILE):
            own = _tile_from(i, height)
            for k in range(depth):
                _fill_line(tiles.strip[k], 1.0, left[low + k], own)
                tiles.right[k] = address_of(right[low + k])
            for j in range(i if symmetric else 0, width, TILE):
                rows, others = _times(own, width), _tile_from(j, width)
                _add_tile(
                    flat(result), rows, others, tiles.strip, tiles.right, others, depth, low == 0, False
                )
    for i in range(height if symmetric else 0):
        for j in range(i):
            result[i, j] = result[j, i]
