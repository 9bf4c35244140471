"""Fits in which each feature finds its own weights by iteration: robust regression, and Poisson means."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cytepool.arrays import Flags, Floats, Frozen
from cytepool.formula import Design
from cytepool.runtime.compiled import kernel, step
from cytepool.runtime.threads import for_blocks
from cytepool.stats.linear_models.least_squares import LeastSquares
from cytepool.stats.numerics.constants import ROUNDING
from cytepool.stats.numerics.small_matrices import invert, vector_dot
from cytepool.stats.numerics.validation import number_between

_MEDIAN_OF_NORMAL_SIZE = 0.6745
"""The median of |z|, rounded as in R."""

_ZERO_MEAN = 1e-4
"""A Poisson mean below this counts as zero, as in edgeR."""


@dataclass(frozen=True, eq=False)
class RobustFit(Frozen):
    """Robust fits. A feature is NaN if its values leave no residual df, or cannot estimate a coefficient.

    Attributes:
        coefficients: (n_features, p) the estimates.
        unscaled_standard_errors: (n_features, p) those of least squares under the final weights.
        residual_variance: (n_features,) the squared robust scale. NaN if most values are fitted exactly.
        residual_df: (n_features,) the observed values less the coefficients.
        converged: (n_features,) whether the iteration ended before its limit.
        shared_covariance: (p, p) the unscaled covariance without any weights.
    """

    coefficients: Floats
    unscaled_standard_errors: Floats
    residual_variance: Floats
    residual_df: Floats
    converged: Flags
    shared_covariance: Floats


def fit_robust_model(
    values: Any,
    design: Design | Any,
    weights: Any = None,
    *,
    cutoff: float = 1.345,
    max_steps: int = 20,
    tolerance: float = 1e-4,
    n_threads: int | None = None,
) -> RobustFit:
    """Huber's (1964) regression for each feature: limma's `lmFit(method = "robust")`.

    An outlier pulls the estimates less than in least squares. The standard errors are limma's, which are too
    small in a small study, so that their tests find too many genes.

    Args:
        values: (n_samples, n_features) log expression, NaN where missing.
        design: A `Design` without random terms, or an (n_samples, p) matrix.
        weights: Positive precision weights, (n_samples,) or (n_samples, n_features).
        cutoff: A residual beyond this many robust standard deviations gets less weight.
        max_steps: The most times that the weights are found again.
        tolerance: The iteration ends once the residuals change by less than this share.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        The fits.

    >>> fit_robust_model([[1.0], [2], [3], [4], [100]], np.ones((5, 1))).coefficients.round(1)
    array([[3.]])
    """
    problem = LeastSquares.checked(values, design, weights)
    settings = (
        number_between(cutoff, "cutoff", 0, np.inf),
        int(number_between(max_steps, "max_steps", 1, np.inf, ends="[)")),
        number_between(tolerance, "tolerance", 0, np.inf, ends="[)"),
    )
    size, n_features = problem.basis.shape[1], problem.values.shape[1]
    coefficients, unscaled = np.full((2, n_features, size), np.nan)
    scale, df, converged = np.full(n_features, np.nan), np.empty(n_features), np.ones(n_features, dtype=bool)
    basis, to_coefficients = problem.basis.T.copy(), np.ascontiguousarray(problem.to_coefficients)

    def work(features: slice) -> None:
        start = problem.solve(features)
        df[features] = np.where(start.normal.rank == size, start.n_observed - size, 0)
        prior = np.broadcast_to(start.normal.weights, start.values.shape)
        results = coefficients[features], unscaled[features], scale[features], converged[features]
        _huber(
            basis, to_coefficients, start.values.T.copy(), prior.T.copy(), df[features], *settings, *results
        )

    problem.for_features(work, n_threads, "Fitting robust models")
    return RobustFit(coefficients, unscaled, scale**2, df, converged, to_coefficients @ to_coefficients.T)


@step
def _weighted_solution(
    basis: Floats, weights: Floats, target: Floats, inverse: Floats, solution: Floats, work: Floats
) -> None:
    """`inverse` = (Q'WQ)^-1 and `solution` = `inverse` Q' `target`, for Q' as the (p, n) `basis`."""
    p, n = basis.shape
    for k in range(p):
        for i in range(n):
            work[i] = weights[i] * basis[k, i]
        for j in range(k + 1):
            inverse[k, j] = vector_dot(basis[j], work)
    invert(inverse, work)
    for k in range(p):
        work[k] = vector_dot(basis[k], target)
    for k in range(p):
        solution[k] = vector_dot(inverse[k], work)


@step
def _combine(basis: Floats, coordinates: Floats, result: Floats) -> None:
    result[:] = 0.0
    for k in range(len(basis)):
        for i in range(len(result)):
            result[i] += coordinates[k] * basis[k, i]


@step
def _median_size(residuals: Floats, order: Any) -> float:
    """The median of |residual| at the positions `order`, which stay sorted, and so nearly are next time."""
    for i in range(1, len(order)):
        moved, place = order[i], i
        while place > 0 and abs(residuals[order[place - 1]]) > abs(residuals[moved]):
            order[place] = order[place - 1]
            place -= 1
        order[place] = moved
    return (abs(residuals[order[(len(order) - 1) // 2]]) + abs(residuals[order[len(order) // 2]])) / 2


@kernel
def _huber(
    basis: Floats,
    to_coefficients: Floats,
    values: Floats,
    prior: Floats,
    df: Floats,
    cutoff: float,
    max_steps: int,
    tolerance: float,
    coefficients: Floats,
    unscaled: Floats,
    scales: Floats,
    converged: Flags,
) -> None:
    """Reweighted least squares of (g, n) values, with the median absolute residual as the scale."""
    p, n = basis.shape
    inverse, solution = np.empty((p, p)), np.empty(p)
    weights, target, fitted, residuals, work = np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for g in range(len(values)):
        if df[g] <= 0:
            continue
        weights[:], residuals[:], scale = prior[g], 0.0, math.nan
        order, roots, size = np.flatnonzero(prior[g]), np.sqrt(prior[g]), 0.0
        for taken in range(max_steps + 1):
            for i in range(n):
                target[i] = weights[i] * values[g, i]
            _weighted_solution(basis, weights, target, inverse, solution, work)
            _combine(basis, solution, fitted)
            before = change = 0.0
            for i in range(n):
                residual = roots[i] * (values[g, i] - fitted[i])
                before, change = before + residuals[i] ** 2, change + (residual - residuals[i]) ** 2
                residuals[i], size = residual, max(size, abs(roots[i] * values[g, i]))
            converged[g] = taken > 0 and change <= tolerance**2 * max(before, 1e-20)
            if converged[g] or taken == max_steps:
                break
            if taken == 0:
                order = order[np.argsort(np.abs(residuals[order]))]
            scale = _median_size(residuals, order) / _MEDIAN_OF_NORMAL_SIZE
            if scale <= ROUNDING * size:
                scale, converged[g] = math.nan, True
                break
            for i in range(n):
                weights[i] = prior[g, i] * min(1.0, cutoff * scale / abs(residuals[i]))
        scales[g] = scale
        for k in range(p):
            for j in range(p):
                work[j] = vector_dot(inverse[j], to_coefficients[k])
            coefficients[g, k] = vector_dot(to_coefficients[k], solution)
            unscaled[g, k] = math.sqrt(vector_dot(to_coefficients[k], work))


def fitted_zeros(counts: Any, basis: Floats, library_sizes: Floats, n_threads: int | None) -> Flags:
    """(n_samples, n_features) the zero counts whose mean is zero too in a Poisson model (Lun and Smyth 2017).

    A group without any count has such zeros. They say nothing about the feature's variance. As in edgeR,
    only features with two or more zeros, and as many as the smallest group has samples, can have any.
    """
    zeros = counts < _ZERO_MEAN
    fewest = max(2, 1 / np.square(basis).sum(axis=1).max()) - _ZERO_MEAN
    doubtful, result = np.flatnonzero(zeros.sum(axis=0) > fewest), np.zeros(counts.shape, dtype=bool)
    columns, offsets = basis.T.copy(), np.log(library_sizes / library_sizes.mean())

    def work(block: slice) -> None:
        chosen = doubtful[block]
        means = np.array(counts[:, chosen].T, dtype=np.float64, order="C")
        _poisson_means(columns, offsets, means)
        result[:, chosen] = zeros[:, chosen] & (means.T < _ZERO_MEAN)

    for_blocks(work, len(doubtful), 64, n_threads)
    return result


@kernel
def _poisson_means(basis: Floats, offsets: Floats, counts: Floats) -> None:
    """Replace (g, n) counts by their fitted means. Those that tend to zero shrink e-fold with each step."""
    p, n = basis.shape
    inverse, solution = np.empty((p, p)), np.empty(p)
    means, weights, target, change, work = np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for y in counts:
        for i in range(n):
            weights[i] = y[i] + 0.1
            target[i] = weights[i] * (math.log(weights[i]) - offsets[i])
        _weighted_solution(basis, weights, target, inverse, solution, work)
        _combine(basis, solution, change)
        for i in range(n):
            means[i] = math.exp(min(change[i] + offsets[i], 50.0))
        for _ in range(200):
            floor = 1e-13 * means.max()  # It keeps the equations solvable, and does not move their root.
            for i in range(n):
                weights[i], target[i] = means[i] + floor, y[i] - means[i]
            _weighted_solution(basis, weights, target, inverse, solution, work)
            _combine(basis, solution, change)
            if not vector_dot(change, target) > 1e-6:
                break
            length = min(1.0, 1 / max(change.max(), 1e-300))  # No mean grows more than e-fold.
            for i in range(n):
                means[i] *= math.exp(length * change[i])
        y[:] = means
