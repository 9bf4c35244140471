"""The mixed-model equations of a group of features: absorbing the effects one at a time, and back.

With V = W^-1 + sum g z z' over the columns z of Z, absorbing one column turns A'V^-1 A without it into
A'V^-1 A with it. If s is its diagonal entry at that moment and a the entries below,

    e = 1 / (1 + g s),   c = g e,   M -= c a a',   log|V| += log(1 + g s).

This holds at g = 0 too. A column of X is the limit of infinite g: e = 0 and c = 1 / s, with log s for
the REML criterion. What is left at the end is y'Py.
"""

import math
from typing import NamedTuple

from cytepool.compiled import inline, step
from cytepool.stats.mixed_models.cliques import (
    add_outer,
    below,
    clear,
    clique_size,
    dot,
    dot_with_solution,
    multiply,
)
from cytepool.stats.mixed_models.sparsity import Pattern
from cytepool.stats.numerics.lanes import Lanes, View

_PIVOTS_PER_LOGARITHM = 8
"""Pivots are multiplied before their logarithm is taken: this many cannot overflow."""


class Samples(NamedTuple):
    """The rows of A = [Z | X | y], and their weights."""

    random: View
    """(n, K, k) for each variance component, the columns of its random term."""
    fixed: View
    """(n, p) the orthonormal basis of X."""
    point: View
    """(K, 1 + k) lanes: each component's g, then the combination of its term's columns that is its z."""
    response: View
    weights: View


class Equations(NamedTuple):
    """The workspace of the elimination, all in lanes."""

    matrix: View
    """Each column's s and a."""
    damping: View
    """Each column's e."""
    gain: View
    """Each column's c."""
    inverse: View
    """S, the inverse of the matrix of the equations, at the stored entries alone."""
    spread: View
    """Each column's a'Sa."""
    solution: View
    """b, for which A b is a residual."""
    vector: View
    product: View
    """Room for two vectors of one clique."""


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
def _load_row(samples: Samples, sample: int, row: View) -> None:
    """The non-zeros of the sample's row of A."""
    random, fixed = samples.random[sample], samples.fixed[sample]
    for k in range(len(random)):
        value = 0.0
        for r in range(len(random[k])):
            value += random[k, r] * samples.point[k, 1 + r]
        row[k] = value
    for j in range(len(fixed)):
        row[len(random) + j] = fixed[j]
    row[len(random) + len(fixed)] = samples.response[sample]


@step
def assemble(pattern: Pattern, samples: Samples, equations: Equations) -> None:
    """M = A'WA in the columns of Z. Those of X and y do not change, so they come ready made."""
    fixed = n_components(pattern)
    clear(equations.matrix, 0, pattern.start[pattern.first[fixed]])
    for sample in range(len(samples.weights)):
        _load_row(samples, sample, equations.vector)
        clique = response_column(pattern) + 1 + sample
        add_outer(pattern, equations.matrix, clique, samples.weights[sample], equations.vector, fixed)


@step
def absorb(pattern: Pattern, equations: Equations, component: int, ratio: Lanes) -> Lanes:
    """Absorb a component's columns, with g = `ratio`, or those of X. Returns their log-determinant."""
    is_random = component < n_components(pattern)
    logarithm, product = 0.0, 1.0
    for column in range(pattern.first[component], pattern.first[component + 1]):
        s = equations.matrix[pattern.start[column]]
        pivot = 1.0 + ratio * s if is_random else s
        reciprocal = 1.0 / pivot
        gain = ratio * reciprocal if is_random else reciprocal
        equations.damping[column] = reciprocal if is_random else 0.0
        equations.gain[column] = gain
        a = below(pattern, equations.matrix, column)
        add_outer(pattern, equations.matrix, column, -gain, a, clique_size(pattern, column))
        product *= pivot
        if (column + 1) % _PIVOTS_PER_LOGARITHM == 0:
            logarithm += math.log(product)
            product = 1.0
    return logarithm + math.log(product)


@step
def back_substitute(pattern: Pattern, equations: Equations, target: int, stop: int) -> None:
    """b: one for the column `target`, minus its effects on the columns before `stop`, zero elsewhere."""
    solution = equations.solution
    clear(solution, stop, len(solution))
    solution[target] = 1.0
    for column in range(stop - 1, -1, -1):
        a = below(pattern, equations.matrix, column)
        solution[column] = -equations.gain[column] * dot_with_solution(pattern, column, a, solution)


@step
def invert(pattern: Pattern, equations: Equations, restricted: bool) -> None:
    """S at the stored entries, from the last column back: -c S a below the diagonal, c + c^2 a'Sa on it.

    Under ML, X is left out, as it is from the determinant.
    """
    stop = response_column(pattern) if restricted else pattern.first[n_components(pattern)]
    for column in range(stop - 1, -1, -1):
        size, gain = determinant_size(pattern, column, restricted), equations.gain[column]
        a, entries = below(pattern, equations.matrix, column), below(pattern, equations.inverse, column)
        multiply(pattern, equations.inverse, column, a, size, equations.product)
        spread = dot(a, equations.product, size)
        for member in range(size):
            entries[member] = -gain * equations.product[member]
        equations.inverse[pattern.start[column]] = gain + gain * gain * spread
        equations.spread[column] = spread


@step
def sample_residuals(pattern: Pattern, samples: Samples, equations: Equations, residuals: View) -> None:
    """y - X beta - Z u, which is A b."""
    for sample in range(len(residuals)):
        _load_row(samples, sample, equations.vector)
        clique = response_column(pattern) + 1 + sample
        residuals[sample] = dot_with_solution(pattern, clique, equations.vector, equations.solution)


@step
def sample_leverages(pattern: Pattern, samples: Samples, equations: Equations, hat_values: View) -> None:
    """w a'Sa for each row a of [Z | X]."""
    for sample in range(len(hat_values)):
        _load_row(samples, sample, equations.vector)
        clique = response_column(pattern) + 1 + sample
        size = determinant_size(pattern, clique, True)
        multiply(pattern, equations.inverse, clique, equations.vector, size, equations.product)
        hat_values[sample] = samples.weights[sample] * dot(equations.vector, equations.product, size)


@step
def copy_fixed_block(pattern: Pattern, matrix: View, block: View) -> None:
    """The rows and columns of X, as a full symmetric matrix."""
    first = pattern.first[n_components(pattern)]
    for i in range(len(block)):
        for j in range(i, len(block)):
            block[i, j] = block[j, i] = matrix[pattern.start[first + i] + j - i]
