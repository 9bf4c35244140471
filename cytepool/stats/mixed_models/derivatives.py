"""Exact first and second derivatives of the Cholesky factorisation in the variance ratios g.

The derivative of the matrix in each g_k, its *tangent* in automatic differentiation, is carried forward
through the same steps as the matrix. A second derivative is then a sum over the columns, of each step's own
curvature along two tangents, weighted by what the step's result means for the end: S for the determinant,
b b' for a quadratic form. The notation is that of `cholesky`, with G_k = Z_k Z_k'.

A tangent is zero before its component's first column, and on all columns of the first component,
whose levels share no sample. A Hessian is summed as a half H, and is H + H'.
"""

from typing import NamedTuple

from cytepool.runtime.compiled import inline, step
from cytepool.stats.mixed_models.cholesky import (
    Equations,
    copy_fixed_block,
    determinant_size,
    fixed_block,
    has_zero_variance,
    invert_column,
    n_components,
)
from cytepool.stats.mixed_models.cliques import (
    add_outer,
    below,
    clear_columns,
    clique_size,
    multiply,
    subtract_both_outers,
)
from cytepool.stats.mixed_models.sparsity import Pattern, clique_rows
from cytepool.stats.numerics.lanes import View, flat
from cytepool.stats.numerics.small_matrices import dot
from cytepool.stats.numerics.tiles import Tiles, add_gathered, clear, gather_both_outers, gather_outer, room


class Tangents(NamedTuple):
    """The workspace of the derivatives, all in lanes."""

    matrices: View
    """(K, entries) each column's ds, and below it h = da - c ds a."""
    scores: View
    """(K, columns) each column's h'b, for the solution b of y."""
    fixed_scores: View
    """(1 + K, columns of Z, p) a'B and then each h'B, for the solutions B of X with Z eliminated.

    An even p gets one more column, so that the rows do not compete for the cache.
    """


@inline
def _n_tangents(pattern: Pattern, component: int) -> int:
    """How many tangents are non-zero on a component's columns."""
    return min(component + 1, n_components(pattern)) if component else 0


@inline
def _clear_all(first: View, second: View) -> None:
    clear(first, 0, len(first))
    clear(flat(second), 0, len(flat(second)))


@inline
def _add_transpose(matrix: View) -> None:
    for i in range(len(matrix)):
        for k in range(i + 1):
            matrix[k, i] = matrix[i, k] = matrix[i, k] + matrix[k, i]


@step
def quadratic_derivatives(
    pattern: Pattern, equations: Equations, scores: View, first: View, second: View
) -> None:
    """The gradient and Hessian of y'Py. They need only each tangent times b, a forward substitution."""
    _clear_all(first, second)
    clear(flat(scores), 0, len(flat(scores)))
    for own in range(n_components(pattern) + 1):
        is_random = own < n_components(pattern)
        for column in range(pattern.first[own], pattern.first[own + 1]):
            e, c, u = (
                equations.shrinkage[column],
                equations.inverse_pivot[column],
                equations.projection[column],
            )
            a, rows = below(pattern, equations.matrix, column), clique_rows(pattern.cliques, column)
            if is_random:
                first[own] -= u * u
                second[own, own] += e * equations.matrix[pattern.start[column]] * u * u
            for i in range(min(own + 1, n_components(pattern))):
                score = scores[i]
                d = score[column]
                for k in range(_n_tangents(pattern, own)):
                    second[i, k] -= c * d * scores[k, column]
                if is_random:
                    second[own, i] -= 2.0 * e * u * d
                passed_on = c * d + e * u if i == own else c * d
                for member in range(clique_size(pattern, column)):
                    score[rows[member]] -= passed_on * a[member]
    _add_transpose(second)


@step
def carry_tangent(
    pattern: Pattern,
    equations: Equations,
    tiles: Tiles,
    tangent: View,
    k: int,
    component: int,
    with_fixed: bool,
) -> None:
    """Take tangent k through a component's columns: dM -= c (h a' + a h') + (e^2 dg + c^2 ds) a a'."""
    if component == k:
        clear_columns(pattern, tangent, pattern.first[max(k, 1)], len(pattern.supernode))
    elif has_zero_variance(pattern, equations, component):
        return
    for column in range(pattern.first[component], pattern.first[component + 1]):
        e, c = equations.shrinkage[column], equations.inverse_pivot[column]
        a, size = below(pattern, equations.matrix, column), determinant_size(pattern, column, with_fixed)
        if component == 0:
            add_outer(pattern, tiles, tangent, column, size, -e * e, a)
            continue
        ds, h = tangent[pattern.start[column]], below(pattern, tangent, column)
        half, u = 0.5 * (c * c * ds + (e * e if component == k else 0.0)), room(tiles)
        for member in range(size):
            h[member] -= c * ds * a[member]
            u[member] = c * h[member] + half * a[member]
        subtract_both_outers(pattern, tiles, tangent, column, size, u, a)


@step
def traces(
    pattern: Pattern,
    equations: Equations,
    tiles: Tiles,
    tangents: View,
    restricted: bool,
    whole_inverse: bool,
    first: View,
    second: View,
) -> None:
    """tr(P G_k) and tr(P G_i P G_k), with V^-1 for P under ML: the determinant's slope and -curvature.

    Only `second` needs the tangents, and it may be empty. This finds S, from the last column back.
    Nothing here needs it in the columns of the first component.
    """
    _clear_all(first, second)
    for own in range(n_components(pattern) + restricted - 1, -1, -1):
        columns = range(pattern.first[own + 1] - 1, pattern.first[own] - 1, -1)
        for column in columns:
            diagonal, size = pattern.start[column], determinant_size(pattern, column, restricted)
            product, spread = invert_column(pattern, equations, tiles, column, size, whole_inverse or own > 0)
            if own == n_components(pattern):
                continue
            e, s = equations.shrinkage[column], equations.matrix[diagonal]
            first[own] += e * s - e * e * spread
            if not len(second):
                continue
            second[own, own] += e * s * (0.5 * e * s - e * e * spread)
            for i in range(_n_tangents(pattern, own)):
                cross = dot(product, below(pattern, tangents[i], column), size)
                second[own, i] += e * e * (2.0 * cross - tangents[i, diagonal])
        for i in range(
            0 if not len(second) or has_zero_variance(pattern, equations, own) else _n_tangents(pattern, own)
        ):
            for column in columns:
                diagonal, size = pattern.start[column], determinant_size(pattern, column, restricted)
                product = multiply(pattern, tiles, equations.inverse, column, size, tangents[i], False)
                c, ds = equations.inverse_pivot[column], tangents[i, diagonal]
                for k in range(_n_tangents(pattern, own)):
                    cross = dot(product, below(pattern, tangents[k], column), size)
                    second[i, k] += c * (2.0 * cross + 0.5 * c * ds * tangents[k, diagonal])
    _add_transpose(second)


@inline
def _score_fixed(pattern: Pattern, equations: Equations, tangents: Tangents) -> None:
    """Fill `fixed_scores`. B is the identity in the rows of X, and -c a'B in that of a column of Z."""
    scores = tangents.fixed_scores
    for own in range(n_components(pattern) - 1, -1, -1):
        for column in range(pattern.first[own + 1] - 1, pattern.first[own] - 1, -1):
            size, rows = determinant_size(pattern, column, False), clique_rows(pattern.cliques, column)
            for slot in range(1 + _n_tangents(pattern, own)):
                v = below(pattern, tangents.matrices[slot - 1] if slot else equations.matrix, column)
                score = scores[slot, column]
                for j in range(len(score)):
                    score[j] = v[size + j]
                for member in range(size):
                    factor, later = equations.inverse_pivot[rows[member]] * v[member], scores[0, rows[member]]
                    for j in range(len(score)):
                        score[j] -= factor * later[j]


@step
def precision_hessian(
    pattern: Pattern, equations: Equations, tiles: Tiles, tangents: Tangents, hessian: View
) -> None:
    """The second derivatives (K, K, p, p) of X'V^-1 X: `quadratic_derivatives`' sums, as outer products.

    This overwrites S.
    """
    _score_fixed(pattern, equations, tangents)
    scores, block = tangents.fixed_scores, fixed_block(pattern, equations.inverse, False)
    for i in range(len(hessian)):
        for k in range(i + 1):
            clear_columns(pattern, block.entries, pattern.first[len(hessian)], len(pattern.supernode))
            for column in range(pattern.first[max(i, 1)], pattern.first[len(hessian)]):
                e, c, left = equations.shrinkage[column], equations.inverse_pivot[column], room(tiles)
                along = (column < pattern.first[i + 1]) * (2.0 if i == k else 1.0) * e * e
                for j in range(block.size):
                    left[j] = c * scores[1 + i, column, j] + along * scores[0, column, j]
                gather_both_outers(tiles, block, left, scores[1 + k, column])
            for column in range(pattern.first[i], pattern.first[i + 1] if i == k else 0):
                e, s = equations.shrinkage[column], equations.matrix[pattern.start[column]]
                gather_outer(tiles, block, 2.0 * e * e * e * s, scores[0, column])
            add_gathered(tiles, block, True)
            copy_fixed_block(pattern, equations.inverse, hessian[i, k])
            copy_fixed_block(pattern, equations.inverse, hessian[k, i])
