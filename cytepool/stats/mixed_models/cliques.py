"""Vector and matrix operations on one clique of a `Pattern`.

A clique's vectors are indexed from zero. Its matrix is the part of the sparse symmetric matrix that its
members' rows and columns pick out. An operation takes the first `size` members.

The columns of a supernode share their last members. The work on those is done for the whole supernode at
once, in `tiles`. So its outer products must be added first to last, and its products taken last to first.
Within a dense supernode, outer products reach the later columns a strip at a time.
"""

from cytepool.runtime.compiled import inline, step
from cytepool.stats.mixed_models.sparsity import Pattern, clique_rows
from cytepool.stats.numerics.blas import add_multiple, blas
from cytepool.stats.numerics.lanes import Lanes, View, after, is_zero, width_of
from cytepool.stats.numerics.tiles import (
    Tiles,
    Triangle,
    add_gathered,
    clear,
    gather_both_outers,
    gather_outer,
    multiply_several,
)

_LONG_RUN = 24


@inline
def clique_size(pattern: Pattern, column: int) -> int:
    """The number of entries below the column's diagonal."""
    return pattern.cliques.size[column]


@inline
def below(pattern: Pattern, matrix: View, column: int) -> View:
    """The column's entries below its diagonal."""
    return after(matrix, pattern.start[column] + 1)


@step
def clear_columns(pattern: Pattern, matrix: View, low: int, high: int) -> None:
    """Set a range of columns to zero, but not the wide gaps that the dense ones may have."""
    middle = min(max(pattern.cliques.dense_from, low), high)
    clear(matrix, pattern.start[low], pattern.start[middle])
    for column in range(middle, high):
        clear(matrix, pattern.start[column], pattern.start[column] + 1 + clique_size(pattern, column))


@inline
def dot_with_solution(pattern: Pattern, column: int, u: View, solution: View) -> Lanes:
    """u'b, for a vector b that has an element for every column of the matrix."""
    rows = clique_rows(pattern.cliques, column)
    total = 0.0
    for a in range(clique_size(pattern, column)):
        total += u[a] * solution[rows[a]]
    return total


@inline
def member_column(pattern: Pattern, matrix: View, column: int, member: int) -> tuple[View, View]:
    """The member's own column of the matrix, and the place in it of each member from this one on."""
    cliques, rows = pattern.cliques, clique_rows(pattern.cliques, column)
    if rows[member] >= cliques.dense_from:
        return after(matrix, pattern.start[rows[member]] - rows[member]), rows
    places = after(cliques.offset, cliques.route[cliques.begin[column] + member] - member)
    return after(matrix, pattern.start[rows[member]]), places


@inline
def _is_long_run(matrix: View, place: View, low: int, high: int) -> bool:
    """Whether these places are a vector for BLAS: many floats, one after another."""
    return (
        width_of(matrix) == 1 and high - low >= _LONG_RUN and place[high - 1] - place[low] == high - 1 - low
    )


@inline
def _split(pattern: Pattern, shared_from: View, matrix: View, column: int, size: int) -> tuple[int, Triangle]:
    """How many of the first `size` members are the column's own, and the matrix of those that are shared."""
    own = min(shared_from[column] - pattern.start[column] - 1, size)
    first = clique_rows(pattern.cliques, column)[own]
    return own, Triangle(matrix, after(pattern.start, first), size - own)


@inline
def _ends_supernode(pattern: Pattern, column: int) -> bool:
    return pattern.supernode[column + 1] != pattern.supernode[column]


@inline
def _update_trailing(pattern: Pattern, tiles: Tiles, shared: Triangle, column: int, own: int) -> None:
    """After a supernode, add its outer products. After a strip, add them to the next, whose turn has come."""
    ends_strip = own == 0 and pattern.tiled_from[column] < pattern.shared_from[column]
    if tiles.waiting[0] and (ends_strip or _ends_supernode(pattern, column)):
        add_gathered(tiles, shared, not ends_strip)


@inline
def add_outer_rows(
    pattern: Pattern, matrix: View, column: int, size: int, rows: int, factor: Lanes, v: View
) -> None:
    """The part of `add_outer` that the columns of the first `rows` members take."""
    for a in range(rows):
        if is_zero(v[a]):  # An earlier component of variance zero leaves many zeros.
            continue
        target, place = member_column(pattern, matrix, column, a)
        scaled = factor * v[a]
        if _is_long_run(matrix, place, a, size):
            add_multiple(size - a, scaled, after(v, a), after(target, place[a]))
            continue
        for b in range(a, size):
            target[place[b]] += scaled * v[b]


@inline
def add_outer(
    pattern: Pattern, tiles: Tiles, matrix: View, column: int, size: int, factor: Lanes, v: View
) -> None:
    """M += factor v v'."""
    own, shared = _split(pattern, pattern.tiled_from, matrix, column, size)
    add_outer_rows(pattern, matrix, column, size, own, factor, v)
    if shared.size:
        gather_outer(tiles, shared, factor, after(v, own))
    _update_trailing(pattern, tiles, shared, column, own)


@inline
def subtract_both_outers(
    pattern: Pattern, tiles: Tiles, matrix: View, column: int, size: int, u: View, v: View
) -> None:
    """M -= u v' + v u'."""
    own, shared = _split(pattern, pattern.tiled_from, matrix, column, size)
    for a in range(own):
        target, place = member_column(pattern, matrix, column, a)
        u_a, v_a = u[a], v[a]
        if _is_long_run(matrix, place, a, size):
            add_multiple(size - a, -u_a, after(v, a), after(target, place[a]))
            add_multiple(size - a, -v_a, after(u, a), after(target, place[a]))
            continue
        for b in range(a, size):
            target[place[b]] = target[place[b]] - u_a * v[b] - v_a * u[b]
    if shared.size:
        gather_both_outers(tiles, shared, after(u, own), after(v, own))
    _update_trailing(pattern, tiles, shared, column, own)


@inline
def multiply_rows(
    pattern: Pattern, matrix: View, column: int, size: int, v: View, rows: int, whole: bool, product: View
) -> None:
    """The part of `multiply` that the columns of the first `rows` members take."""
    for a in range(rows - 1, -1, -1):
        source, place = member_column(pattern, matrix, column, a)
        v_a = v[a]
        total = source[place[a]] * (v_a if whole else 0.5 * v_a)
        if _is_long_run(matrix, place, a, size):
            run = after(source, place[a] + 1)
            total += blas("ddot", (size - a - 1, run, 1, after(v, a + 1), 1))
            add_multiple((size - a - 1) * whole, v_a, run, after(product, a + 1))
        else:
            for b in range(a + 1, size):
                element = source[place[b]]
                total += element * v[b]
                if whole:
                    product[b] += element * v_a
        product[a] = total


@inline
def multiply(
    pattern: Pattern, tiles: Tiles, matrix: View, column: int, size: int, vectors: View, whole: bool
) -> View:
    """M v, where v is this column of `vectors`, below its diagonal.

    Unless `whole`, it is H v for the upper half H of M = H + H'. That is half the work, and gives u'Mv too.
    """
    own, shared = _split(pattern, pattern.shared_from, matrix, column, size)
    first = pattern.supernode[column]
    if shared.size and _ends_supernode(pattern, column):
        multiply_several(tiles, shared, vectors, after(pattern.shared_from, first), column + 1 - first, whole)
    product = after(tiles.vectors[column - first], len(tiles.vectors[0]) - size)
    multiply_rows(pattern, matrix, column, size, below(pattern, vectors, column), own, whole, product)
    return product
