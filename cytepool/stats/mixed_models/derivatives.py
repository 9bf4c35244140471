"""Exact first and second derivatives of the elimination in the variance ratios g.

The derivative of the matrix in each g_k, its *tangent*, is carried forward through the same steps as the
matrix. A second derivative is then a sum over the columns, of each step's own curvature along two
tangents, weighted by what the step's result means for the end: S for the determinant, b b' for a
quadratic form. The notation is that of `elimination`, with G_k = Z_k Z_k'.

A tangent is zero before its component's first column, and on all columns of the first component,
whose levels share no sample.
"""

from typing import NamedTuple

from cytepool.compiled import inline, step
from cytepool.stats.mixed_models.cliques import (
    add_outer,
    add_symmetric_outer,
    below,
    clear,
    clique_size,
    dot,
    dot_with_solution,
    multiply,
)
from cytepool.stats.mixed_models.elimination import Equations, determinant_size, n_components
from cytepool.stats.mixed_models.sparsity import Pattern
from cytepool.stats.numerics.lanes import View


class Tangents(NamedTuple):
    """The workspace of the derivatives, all in lanes."""

    matrices: View
    """(K, entries) each column's ds, and below it h = da - c ds a."""
    scores: View
    """(vectors, columns, 1 + K) for a solution b, each column's e a'b, then h'b for each tangent."""


@inline
def _n_tangents(pattern: Pattern, component: int) -> int:
    """How many tangents are non-zero on a component's columns."""
    return min(component + 1, n_components(pattern)) if component else 0


@inline
def _mirror(matrix: View) -> None:
    for i in range(len(matrix)):
        for k in range(i):
            matrix[k, i] = matrix[i, k]


@inline
def _clear_square(matrix: View) -> None:
    for i in range(len(matrix)):
        clear(matrix[i], 0, len(matrix))


@step
def carry_tangent(pattern: Pattern, equations: Equations, tangent: View, k: int, component: int) -> None:
    """Take tangent k through a component's columns: dM -= c (h a' + a h') + (e^2 dg + c^2 ds) a a'."""
    if component == k:
        clear(tangent, pattern.start[pattern.first[k]], len(tangent))
    for column in range(pattern.first[component], pattern.first[component + 1]):
        e, c, ds = equations.damping[column], equations.gain[column], tangent[pattern.start[column]]
        a, h = below(pattern, equations.matrix, column), below(pattern, tangent, column)
        if component == 0:
            add_outer(pattern, tangent, column, -e * e, a, clique_size(pattern, column))
            continue
        half = 0.5 * (c * c * ds + (e * e if component == k else 0.0))
        for member in range(clique_size(pattern, column)):
            h[member] -= c * ds * a[member]
            equations.vector[member] = -(c * h[member] + half * a[member])
        add_symmetric_outer(pattern, tangent, column, equations.vector, a)


@step
def traces(
    pattern: Pattern, equations: Equations, tangents: Tangents, restricted: bool, first: View, second: View
) -> None:
    """tr(P G_k) and tr(P G_i P G_k), with V^-1 for P under ML: the determinant's slope and -curvature."""
    clear(first, 0, len(first))
    _clear_square(second)
    for own in range(n_components(pattern) + restricted):
        is_random = own < n_components(pattern)
        for column in range(pattern.first[own], pattern.first[own + 1]):
            diagonal, size = pattern.start[column], determinant_size(pattern, column, restricted)
            e, c, s = equations.damping[column], equations.gain[column], equations.matrix[diagonal]
            if is_random:
                explained = e * e * equations.spread[column]
                first[own] += e * s - explained
                second[own, own] += e * s * (e * s - 2.0 * explained)
            for i in range(_n_tangents(pattern, own)):
                ds, h = tangents.matrices[i, diagonal], below(pattern, tangents.matrices[i], column)
                multiply(pattern, equations.inverse, column, h, size, equations.product)
                for k in range(i + 1):
                    cross = dot(equations.product, below(pattern, tangents.matrices[k], column), size)
                    second[i, k] += c * (2.0 * cross + c * ds * tangents.matrices[k, diagonal])
                if is_random:
                    cross = dot(equations.product, below(pattern, equations.matrix, column), size)
                    second[own, i] += (2.0 if i == own else 1.0) * e * e * (2.0 * cross - ds)
    _mirror(second)


@step
def score(pattern: Pattern, equations: Equations, tangents: Tangents, slot: int, n_absorbed: int) -> None:
    """Keep in `tangents.scores[slot]` what `quadratic_curvature` needs of the current solution."""
    scores = tangents.scores[slot]
    for own in range(n_absorbed):
        for column in range(pattern.first[own], pattern.first[own + 1]):
            a = below(pattern, equations.matrix, column)
            projection = dot_with_solution(pattern, column, a, equations.solution)
            scores[column, 0] = equations.damping[column] * projection
            for k in range(_n_tangents(pattern, own)):
                h = below(pattern, tangents.matrices[k], column)
                scores[column, 1 + k] = dot_with_solution(pattern, column, h, equations.solution)


@step
def quadratic_curvature(
    pattern: Pattern, equations: Equations, left: View, right: View, n_absorbed: int, hessian: View
) -> None:
    """The Hessian of u'V^-1 v from the scores of two columns u and v; of u'Pv if X is absorbed too."""
    _clear_square(hessian)
    for own in range(n_absorbed):
        is_random = own < n_components(pattern)
        for column in range(pattern.first[own], pattern.first[own + 1]):
            e, c, u, v = equations.damping[column], equations.gain[column], left[column], right[column]
            if is_random:
                hessian[own, own] += 2.0 * e * equations.matrix[pattern.start[column]] * u[0] * v[0]
            for i in range(_n_tangents(pattern, own)):
                for k in range(i + 1):
                    hessian[i, k] -= c * (u[1 + i] * v[1 + k] + u[1 + k] * v[1 + i])
                if is_random:
                    hessian[own, i] -= (2.0 if i == own else 1.0) * e * (u[0] * v[1 + i] + v[0] * u[1 + i])
    _mirror(hessian)
