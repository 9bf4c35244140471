"""The sparse Cholesky factorisation of the mixed-model equations, and what is solved from it.

The factor is kept without square roots, in the form L D L'. With V = W^-1 + sum g z z' over the columns z of
Z, eliminating one column turns M = A'V^-1 A without it into A'V^-1 A with it. If s is its diagonal entry at
that moment and a the entries below, its pivot in D is s + 1 / g and its column of L is c a:

    e = 1 / (1 + g s),   c = g e,   M -= c a a',   log|V| += log(1 + g s).

This holds at g = 0 too. A column of X is the limit of infinite g: e = 0 and c = 1 / s, with log s for
the REML deviance. What is left at the end is y'Py, the penalised residual sum of squares.
"""

import math
from typing import NamedTuple

from cytepool.runtime.compiled import inline, step
from cytepool.stats.mixed_models.cliques import (
    add_outer,
    add_outer_rows,
    below,
    clear_columns,
    clique_size,
    dot_with_solution,
    member_column,
    multiply,
    multiply_rows,
)
from cytepool.stats.mixed_models.sparsity import Pattern, clique_rows
from cytepool.stats.numerics.lanes import Lanes, View, after, is_zero
from cytepool.stats.numerics.small_matrices import dot
from cytepool.stats.numerics.tiles import Tiles, Triangle, add_gathered, gather_outer, room

_PIVOTS_PER_LOGARITHM = 8
"""Pivots are multiplied before their logarithm is taken: this many cannot overflow."""


class Samples(NamedTuple):
    """The rows of A = [Z | X | y], and their weights."""

    random: View
    """(n, K, k) for each variance component, the columns of its random term."""
    fixed: View
    """(n, p) the orthonormal basis of X."""
    theta: View
    """(K, 1 + k) lanes: each component's g, then the combination of its term's columns that is its z."""
    response: View
    weights: View
    products: View
    """The lower triangle of [X | y]'W[X | y], column by column."""


class EqualLevels(NamedTuple):
    """The first component's levels, in groups of equal total weight s, if all features share their weights.

    The levels of a group have one c, and the part of a that lies in X is the same for all features. So
    their a a' are summed beforehand, and a feature pays for each group instead of each level.
    """

    columns: View
    """The column of one level in each group. It is empty if the levels are to be taken one by one."""
    products: View
    """(groups, p, p) the sums of a a'."""


class Equations(NamedTuple):
    """The workspace of the factorisation, all in lanes."""

    matrix: View
    """Each column's s and a."""
    shrinkage: View
    """Each column's e, by which its BLUP is shrunk: one at g = 0, and zero for X."""
    inverse_pivot: View
    """Each column's c, one over its pivot."""
    inverse: View
    """S, the selected inverse: the inverse of L D L' at the stored entries alone."""
    solution: View
    """b, for which A b is a residual."""
    projection: View
    """Each column's e a'b: z'Py for a column z of Z, whose BLUP is g times this."""
    vector: View
    product: View
    """Room for two vectors of one sample."""


@inline
def n_components(pattern: Pattern) -> int:
    """K. It is also the index in `pattern.first` of the columns of X."""
    return len(pattern.first) - 2


@inline
def response_column(pattern: Pattern) -> int:
    """The last column, that of y."""
    return pattern.first[len(pattern.first) - 1]


@inline
def determinant_size(pattern: Pattern, column: int, restricted: bool) -> int:
    """How many members of a clique enter the determinant: never y, and X only under REML."""
    n_fixed = response_column(pattern) - pattern.first[n_components(pattern)]
    return clique_size(pattern, column) - 1 - (0 if restricted else n_fixed)


@inline
def fixed_block(pattern: Pattern, matrix: View, with_response: bool) -> Triangle:
    """The rows and columns of X, and perhaps of y."""
    first = pattern.first[n_components(pattern)]
    return Triangle(matrix, after(pattern.start, first), response_column(pattern) - first + with_response)


@inline
def has_zero_variance(pattern: Pattern, equations: Equations, component: int) -> bool:
    """Whether the component has g = 0 in every lane, so that its columns would only add zeros."""
    return is_zero(equations.inverse_pivot[pattern.first[component]]) and component < n_components(pattern)


@inline
def _load_random(samples: Samples, sample: int, row: View) -> None:
    """The non-zeros of the sample's row of Z. They depend on theta only if some term has several columns."""
    random = samples.random[sample]
    for k in range(len(random)):
        if len(random[k]) == 1:
            row[k] = random[k, 0]
            continue
        value = 0.0
        for r in range(len(random[k])):
            value += random[k, r] * samples.theta[k, 1 + r]
        row[k] = value


@inline
def _load_fixed(samples: Samples, sample: int, row: View) -> None:
    """The sample's row of [X | y]."""
    fixed = samples.fixed[sample]
    for j in range(len(fixed)):
        row[j] = fixed[j]
    row[len(fixed)] = samples.response[sample]


@step
def assemble_fixed(pattern: Pattern, samples: Samples, equations: Equations, tiles: Tiles, out: View) -> None:
    """The `products`, which are A'WA in the columns of X and y. They do not depend on theta."""
    block = fixed_block(pattern, equations.matrix, True)
    clear_columns(
        pattern, equations.matrix, pattern.first[n_components(pattern)], response_column(pattern) + 1
    )
    for sample in range(len(samples.weights)):
        _load_fixed(samples, sample, room(tiles))
        gather_outer(tiles, block, samples.weights[sample], room(tiles))
    add_gathered(tiles, block, True)
    for j in range(block.size):
        for i in range(block.size - j):
            out[i] = block.entries[block.start[j] + i]
        out = after(out, block.size - j)


@step
def assemble(pattern: Pattern, samples: Samples, equations: Equations, has_design: bool) -> None:
    """M = A'WA. With `has_design`, the columns of Z are already right but for the row of y."""
    count, z, matrix = n_components(pattern), equations.vector, equations.matrix
    block, products = fixed_block(pattern, matrix, True), samples.products
    for j in range(block.size):
        for i in range(block.size - j):
            matrix[block.start[j] + i] = products[i]
        products = after(products, block.size - j)
    if has_design:
        for column in range(pattern.first[count]):
            matrix[pattern.start[column] + clique_size(pattern, column)] = 0.0
    else:
        clear_columns(pattern, matrix, 0, pattern.first[count])
    for sample in range(len(samples.weights)):
        _load_random(samples, sample, z)
        clique, x = response_column(pattern) + 1 + sample, samples.fixed[sample]
        for k in range(count):
            target, place = member_column(pattern, matrix, clique, k)
            scaled, tail = samples.weights[sample] * z[k], after(target, place[count])
            tail[len(x)] += scaled * samples.response[sample]
            if has_design:
                continue
            for other in range(k, count):
                target[place[other]] += scaled * z[other]
            for j in range(len(x)):
                tail[j] += scaled * x[j]


@inline
def _update_by_groups(pattern: Pattern, equations: Equations, groups: EqualLevels) -> None:
    """M -= c a a' for all the columns of the first component."""
    matrix, block = equations.matrix, fixed_block(pattern, equations.matrix, False)
    p = block.size
    for column in range(pattern.first[1]):
        c, a = equations.inverse_pivot[column], below(pattern, matrix, column)
        in_z = determinant_size(pattern, column, False)
        add_outer_rows(pattern, matrix, column, in_z + p + 1, in_z, -c, a)
        scaled = c * a[in_z + p]
        for j in range(p + 1):  # The row of y.
            matrix[block.start[j] + p - j] -= scaled * a[in_z + j]
    for group in range(len(groups.columns)):
        c = equations.inverse_pivot[groups.columns[group]]
        for j in range(p):
            for i in range(j, p):
                matrix[block.start[j] + i - j] -= c * groups.products[group, j, i]


@step
def eliminate(
    pattern: Pattern, equations: Equations, tiles: Tiles, groups: EqualLevels, component: int, ratio: Lanes
) -> Lanes:
    """Eliminate a component's columns, with g = `ratio`, or those of X. Returns their log-determinant."""
    is_random, by_groups = component < n_components(pattern), component == 0 and len(groups.columns) > 0
    equations.inverse_pivot[pattern.first[component]] = ratio
    is_skipped, logarithm, product = has_zero_variance(pattern, equations, component), 0.0, 1.0
    for column in range(pattern.first[component], pattern.first[component + 1]):
        s = equations.matrix[pattern.start[column]]
        pivot = 1.0 + ratio * s if is_random else s
        reciprocal = 1.0 / pivot
        inverse_pivot = ratio * reciprocal if is_random else reciprocal
        equations.shrinkage[column] = reciprocal if is_random else 0.0
        equations.inverse_pivot[column] = inverse_pivot
        if is_skipped:
            continue
        if not by_groups:
            a, size = below(pattern, equations.matrix, column), clique_size(pattern, column)
            add_outer(pattern, tiles, equations.matrix, column, size, -inverse_pivot, a)
        product *= pivot
        if (column + 1) % _PIVOTS_PER_LOGARITHM == 0:
            logarithm += math.log(product)
            product = 1.0
    if by_groups and not is_skipped:
        _update_by_groups(pattern, equations, groups)
    return logarithm + math.log(product)


@step
def back_substitute(pattern: Pattern, equations: Equations) -> None:
    """b: one for y, and minus its effects on the other columns."""
    equations.solution[response_column(pattern)] = 1.0
    for column in range(response_column(pattern) - 1, -1, -1):
        overlap = dot_with_solution(
            pattern, column, below(pattern, equations.matrix, column), equations.solution
        )
        equations.solution[column] = -equations.inverse_pivot[column] * overlap
        equations.projection[column] = equations.shrinkage[column] * overlap


@inline
def invert_column(
    pattern: Pattern, equations: Equations, tiles: Tiles, column: int, size: int, keep: bool
) -> tuple[View, Lanes]:
    """S in one column, given those after it: -c S a below the diagonal, c + c^2 a'Sa on it.

    These are Takahashi's equations. Returns S a and a'Sa.
    Without `keep`, the second is all that is worked out.
    """
    inverse_pivot, a = equations.inverse_pivot[column], below(pattern, equations.matrix, column)
    product = multiply(pattern, tiles, equations.inverse, column, size, equations.matrix, keep)
    spread = dot(a, product, size)
    if not keep:
        return product, 2.0 * spread
    entries = below(pattern, equations.inverse, column)
    for member in range(size):
        entries[member] = -inverse_pivot * product[member]
    equations.inverse[pattern.start[column]] = inverse_pivot + inverse_pivot * inverse_pivot * spread
    return product, spread


@step
def sample_residuals(pattern: Pattern, samples: Samples, equations: Equations, residuals: View) -> None:
    """y - X beta - Z u, which is A b."""
    z, of_fixed = equations.vector, after(equations.solution, pattern.first[n_components(pattern)])
    for sample in range(len(residuals)):
        _load_random(samples, sample, z)
        rows = clique_rows(pattern.cliques, response_column(pattern) + 1 + sample)
        residual = samples.response[sample] + dot(of_fixed, samples.fixed[sample], len(of_fixed) - 1)
        for k in range(n_components(pattern)):
            residual += z[k] * equations.solution[rows[k]]
        residuals[sample] = residual


@step
def sample_leverages(pattern: Pattern, samples: Samples, equations: Equations, hat_values: View) -> None:
    """w a'Sa for each row a of [Z | X]."""
    for sample in range(len(hat_values)):
        _load_random(samples, sample, equations.vector)
        _load_fixed(samples, sample, after(equations.vector, n_components(pattern)))
        clique = response_column(pattern) + 1 + sample
        size = determinant_size(pattern, clique, True)
        multiply_rows(
            pattern, equations.inverse, clique, size, equations.vector, size, False, equations.product
        )
        hat_values[sample] = 2.0 * samples.weights[sample] * dot(equations.vector, equations.product, size)


@step
def copy_level_blocks(pattern: Pattern, matrix: View, blocks: View) -> None:
    """For each column of Z, its entries in the rows of the same level's next components, from its own on."""
    count = n_components(pattern)
    for clique in range(response_column(pattern) + 1, len(pattern.cliques.size) if len(blocks) else 0):
        rows = clique_rows(pattern.cliques, clique)
        for k in range(count):
            source, place = member_column(pattern, matrix, clique, k)
            for j in range(min(len(blocks[0]), count - k)):
                blocks[rows[k], j] = source[place[k + j]]


@step
def copy_fixed_block(pattern: Pattern, matrix: View, block: View) -> None:
    """The rows and columns of X, as a full symmetric matrix."""
    first = pattern.first[n_components(pattern)]
    for i in range(len(block)):
        for j in range(i, len(block)):
            block[i, j] = block[j, i] = matrix[pattern.start[first + i] + j - i]
