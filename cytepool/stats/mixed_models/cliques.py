"""Vector and matrix operations on one clique of a `Pattern`.

A clique's vectors are indexed from zero. Its matrix is the part of the sparse symmetric matrix that
its members' rows and columns pick out.
"""

from cytepool.compiled import inline
from cytepool.stats.mixed_models.sparsity import Pattern
from cytepool.stats.numerics.lanes import Lanes, View, after


@inline
def clique_size(pattern: Pattern, column: int) -> int:
    """The number of entries below the column's diagonal."""
    return pattern.start[column + 1] - pattern.start[column] - 1


@inline
def below(pattern: Pattern, matrix: View, column: int) -> View:
    """The column's entries below its diagonal."""
    return after(matrix, pattern.start[column] + 1)


@inline
def dot(u: View, v: View, size: int) -> Lanes:
    """u'v."""
    total = 0.0
    for a in range(size):
        total += u[a] * v[a]
    return total


@inline
def dot_with_solution(pattern: Pattern, column: int, u: View, solution: View) -> Lanes:
    """u'b, for a vector b that has an element for every column of the matrix."""
    rows = below(pattern, pattern.row, column)
    total = 0.0
    for a in range(clique_size(pattern, column)):
        total += u[a] * solution[rows[a]]
    return total


@inline
def _target(pattern: Pattern, matrix: View, column: int, member: int) -> tuple[View, View]:
    """The member's own column of the matrix, and the place in it of each member from this one on."""
    entry = pattern.start[column] + 1 + member
    places = after(pattern.offset, pattern.route[entry] - member)
    return after(matrix, pattern.start[pattern.row[entry]]), places


@inline
def add_outer(pattern: Pattern, matrix: View, column: int, factor: Lanes, v: View, leading: int) -> None:
    """M += factor v v', in the columns of the `leading` members."""
    size = clique_size(pattern, column)
    for a in range(leading):
        target, place = _target(pattern, matrix, column, a)
        scaled = factor * v[a]
        for b in range(a, size):
            target[place[b]] += scaled * v[b]


@inline
def add_symmetric_outer(pattern: Pattern, matrix: View, column: int, u: View, v: View) -> None:
    """M += u v' + v u'."""
    size = clique_size(pattern, column)
    for a in range(size):
        target, place = _target(pattern, matrix, column, a)
        u_a, v_a = u[a], v[a]
        for b in range(a, size):
            target[place[b]] = target[place[b]] + u_a * v[b] + v_a * u[b]


@inline
def multiply(pattern: Pattern, matrix: View, column: int, v: View, size: int, product: View) -> None:
    """product = M v, on the first `size` members."""
    for a in range(size - 1, -1, -1):
        source, place = _target(pattern, matrix, column, a)
        v_a = v[a]
        total = source[0] * v_a
        for b in range(a + 1, size):
            element = source[place[b]]
            total += element * v[b]
            product[b] += element * v_a
        product[a] = total


@inline
def clear(vector: View, low: int, high: int) -> None:
    """Set a range of elements to zero."""
    for a in range(low, high):
        vector[a] = 0.0
