"""The log variances of samples from one pass over the features: `array_weights`' method "genebygene"."""

import math
from typing import NamedTuple

import numpy as np

from cytepool.arrays import Floats, Integers, read_only
from cytepool.runtime.compiled import kernel, step
from cytepool.stats.linear_models.least_squares import LeastSquares
from cytepool.stats.numerics.small_matrices import invert, vector_dot


class _Fits(NamedTuple):
    """Some features' fits under their prior weights alone."""

    basis: Floats  # (p, n)
    residuals: Floats  # (g, n)
    roots: Floats  # (g, n) of the weights, zero where missing
    unseen: Floats  # (g, p, p) projectors on the directions that were not observed
    df: Integers  # (g,) zero for an exact fit


def feature_by_feature(problem: LeastSquares, groups: Integers, directions: Floats, prior: float) -> Floats:
    """One scoring step for each feature in turn, with the information of all so far."""
    sizes = np.bincount(groups).astype(np.float64)
    gamma, information = np.zeros(len(sizes)), np.diag(prior * sizes)
    if len(directions):
        information = prior * np.eye(len(directions))

    def work(features: slice) -> None:
        solution = problem.solve(features)
        normal, size = solution.normal, problem.basis.shape[1]
        df = np.where(solution.sum_of_squares > 0, solution.n_observed - normal.rank, 0)
        roots = np.sqrt(np.broadcast_to(normal.weights, solution.values.shape))
        unseen = np.zeros((len(df), size, size))
        unseen[normal.partial] = normal.unseen * normal.weights[:, normal.partial].max(axis=0)[:, None, None]
        fits = _Fits(problem.basis.T.copy(), solution.residuals.T.copy(), roots.T.copy(), unseen, df)
        _update(fits, read_only(groups), directions, sizes, gamma, information)

    problem.for_features(work, 1, "Estimating quality weights")
    return gamma


@step
def _refit(rows: Floats, unseen: Floats, inverse: Floats, leverages: Floats) -> None:
    """Project the last of the weighted (p + 1, n) rows off the others, and find their leverages.

    `LeastSquares` fits many features at once, but here each one's weights depend on the feature before.
    """
    p, n = len(inverse), len(leverages)
    for k in range(p):
        for j in range(k + 1):
            inverse[k, j] = unseen[k, j] + vector_dot(rows[k], rows[j])
    work = np.empty(p)
    invert(inverse, work)
    for k in range(p):
        work[k] = vector_dot(rows[k], rows[p])
    for i in range(n):
        leverages[i] = 0.0
    for k in range(p):
        change = vector_dot(inverse[k], work)
        for i in range(n):
            rows[p, i] -= change * rows[k, i]
        for j in range(k + 1):
            entry = inverse[k, j] * (1 + (j < k))
            for i in range(n):
                leverages[i] += entry * rows[k, i] * rows[j, i]


@kernel
def _update(
    fits: _Fits, groups: Integers, directions: Floats, sizes: Floats, gamma: Floats, information: Floats
) -> None:
    """Add each feature's information, diag(c) - cc' / df for c = 1 - h, and take its scoring step.

    Adding df mm' / n^2, for the group sizes m, changes no step, since the gammas add up to zero. It
    nearly cancels the term of rank one, so that the information stays close to diagonal.
    """
    p, n = fits.basis.shape
    rows, inverse, leverages = np.empty((p + 1, n)), np.empty((p, p)), np.empty(n)
    work = np.empty((7, len(gamma)))
    score, spare = work[0], work[1]
    for g in range(len(fits.df)):
        df, roots = fits.df[g], fits.roots[g]
        if df < 2:
            continue
        for i in range(n):
            roots[i] *= math.exp(-gamma[groups[i]] / 2)
            rows[p, i] = roots[i] * fits.residuals[g, i]
        for k in range(p):
            for i in range(n):
                rows[k, i] = roots[i] * fits.basis[k, i]
        _refit(rows, fits.unseen[g], inverse, leverages)
        variance = vector_dot(rows[p], rows[p]) / df
        for j in range(len(gamma)):
            score[j] = spare[j] = 0.0
        for i in range(n):
            free = (roots[i] > 0) - leverages[i]
            spare[groups[i]] += free
            score[groups[i]] += rows[p, i] * rows[p, i] / variance - free
        if len(directions):
            _step_along(directions, spare, df, score, information, gamma, work[2:])
            continue
        for j in range(len(gamma)):
            row, removed, added = information[j], spare[j] / df, sizes[j] * df / (n * n)
            for k in range(len(row)):
                row[k] += added * sizes[k] - removed * spare[k]
            row[j] += spare[j]
        _add_solution(information, score, gamma, work[2], work[3], work[4])


@step
def _step_along(
    directions: Floats,
    spare: Floats,
    df: float,
    score: Floats,
    information: Floats,
    gamma: Floats,
    work: Floats,
) -> None:
    """The same step in the coordinates of the (q, n) `directions`, whose information is (q, q)."""
    q = len(directions)
    residual, change, sums = work[0, :q], work[1, :q], work[2, :q]
    for j in range(q):
        residual[j], change[j], sums[j] = (
            vector_dot(directions[j], score),
            0.0,
            vector_dot(directions[j], spare),
        )
    for j in range(q):
        for i in range(len(spare)):
            work[3, i] = directions[j, i] * spare[i]
        for k in range(q):
            information[j, k] += vector_dot(directions[k], work[3]) - sums[j] * sums[k] / df
    _add_solution(information, residual, change, work[2, :q], work[3, :q], work[4, :q])
    for j in range(q):
        for i in range(len(gamma)):
            gamma[i] += change[j] * directions[j, i]


@step
def _add_solution(
    matrix: Floats,
    residual: Floats,
    solution: Floats,
    scaled: Floats,
    direction: Floats,
    image: Floats,
) -> None:
    """Add matrix^-1 residual to `solution`, by conjugate gradients with the diagonal as preconditioner.

    The matrix is nearly diagonal, so a few steps of n^2 operations do what costs LAPACK n^3.
    """
    size = len(residual)
    first = previous = 0.0
    for taken in range(2 * size + 10):
        for j in range(size):
            scaled[j] = residual[j] / matrix[j, j]
        energy = vector_dot(residual, scaled)
        first = first if taken else energy
        if energy <= 1e-22 * first:
            return
        for j in range(size):
            direction[j] = scaled[j] + (energy / previous * direction[j] if taken else 0.0)
            image[j] = 0.0
        for j in range(size):
            row, amount = matrix[j], direction[j]
            for k in range(size):
                image[k] += amount * row[k]
        length, previous = energy / vector_dot(direction, image), energy
        for j in range(size):
            solution[j] += length * direction[j]
            residual[j] -= length * image[j]
