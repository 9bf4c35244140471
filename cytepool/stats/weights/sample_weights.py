"""Quality weights of samples: limma's `arrayWeights` and `voomWithQualityWeights`.

A sample's variance is the feature's times exp(gamma), and the gammas add up to zero (Ritchie et al. 2006;
Liu et al. 2015). With weighted residuals r, leverages h and residual variance s^2, a feature's REML score
for them is r^2 / s^2 - (1 - h). Features without two residual degrees of freedom are passed over.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cytepool import limits
from cytepool.arrays import Floats, Integers, read_only
from cytepool.errors import InputError, LimitError
from cytepool.formula import Design
from cytepool.runtime.compiled import kernel, step, summing_kernel
from cytepool.runtime.threads import serial_blas
from cytepool.stats.linear_models.blocks import block_totals
from cytepool.stats.linear_models.least_squares import LeastSquares
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.small_matrices import invert
from cytepool.stats.numerics.validation import choice, group_codes, precision_weights, stored_matrix
from cytepool.stats.weights.precision_weights import Span, VoomResult, voom

_REML_STEPS = 50
_REML_TOLERANCE = 1e-5


def _require_room(n_samples: int) -> None:
    if n_samples > limits.QUALITY_WEIGHT_SAMPLES:
        raise LimitError(
            f"quality weights are limited to {limits.QUALITY_WEIGHT_SAMPLES:,} samples, got {n_samples:,}. "
            "Analyse the study without them, or supply weights of your own"
        )


def array_weights(
    values: Any,
    design: Design | Any,
    weights: Any = None,
    *,
    method: str = "auto",
    group: Any = None,
    n_threads: int | None = None,
) -> Floats:
    """(n_samples,) weights, with product 1, that are low for samples with large residuals.

    They are all 1 if there are fewer than two features, or two residual degrees of freedom.

    Args:
        values: (n_samples, n_features) log expression, NaN where missing.
        design: A `Design` without random terms, or an (n_samples, p) matrix.
        weights: Prior weights, such as voom's. The result does not include them.
        method: "reml", for complete values without prior weights; "genebygene", one pass that depends
            slightly on the order of the features; or "auto", which is "reml" where that applies.
        group: A label for each sample. Samples of one group share a weight (`var.group`).
        n_threads: The most threads to use. By default, one for each core.

    >>> values = np.random.default_rng(0).normal(size=(5, 2000)) * np.array([[1], [1], [1], [1], [3]])
    >>> int(array_weights(values, np.ones((5, 1))).argmin())
    4
    """
    method = choice(method, "method", ("auto", "reml", "genebygene"))
    problem = LeastSquares.checked(values, design, weights)
    (n_samples, n_features), size = problem.values.shape, problem.basis.shape[1]
    groups = np.arange(n_samples) if group is None else group_codes(group, "group", n_samples)
    plain = weights is None and problem.is_complete
    if method == "reml" and not plain:
        raise InputError("method='reml' takes no prior weights or missing values: use 'genebygene'")
    _require_room(n_samples)
    if n_features < 2 or n_samples - size < 2:
        return np.ones(n_samples)
    if plain and method != "genebygene":
        return np.exp(-_reml(problem, groups, n_threads))[groups]
    return np.exp(-_feature_by_feature(problem, groups))[groups]


def voom_with_quality_weights(
    counts: Any,
    design: Design | Any,
    *,
    library_sizes: Any = None,
    norm_factors: Any = None,
    span: Span = None,
    weights: Any = None,
    block: Any = None,
    correlation: float | None = None,
    quantile_normalize: bool = False,
    correct_low_counts: bool = False,
    group: Any = None,
    n_threads: int | None = None,
) -> VoomResult:
    """`voom`, with its weights multiplied by quality weights, which the result has as `sample_weights`.

    Quality weights are estimated after a first `voom`, and again after a second that uses them. The
    arguments are those of `voom`, and `group` is that of `array_weights`.

    >>> counts = np.random.default_rng(0).poisson(np.arange(5, 405), size=(6, 400))
    >>> voom_with_quality_weights(counts, np.ones((6, 1))).sample_weights.shape
    (6,)
    """
    _require_room(len(stored_matrix(counts, "counts")))
    options = {
        "library_sizes": library_sizes,
        "norm_factors": norm_factors,
        "span": span,
        "block": block,
        "correlation": correlation,
        "quantile_normalize": quantile_normalize,
        "correct_low_counts": correct_low_counts,
        "n_threads": n_threads,
    }
    result = voom(counts, design, weights=weights, **options)
    first = array_weights(result.log_cpm, design, result.weights, group=group)
    prior = precision_weights(weights, result.weights.shape)
    combined = first if prior is None else np.broadcast_to(prior * first[:, None], result.weights.shape)
    result = voom(counts, design, weights=combined, **options)
    without_quality = result.weights / first[:, None]
    second = array_weights(result.log_cpm, design, without_quality, group=group)
    without_quality *= second[:, None]
    return replace(result, weights=without_quality, sample_weights=second)


@serial_blas()
def _reml(problem: LeastSquares, groups: Integers, n_threads: int | None) -> Floats:
    """Fisher scoring on all features at once (Smyth 2002), stopped where R stops."""
    prior, sizes = constants.SAMPLE_WEIGHT_PRIOR_FEATURES, np.bincount(groups)
    gamma = np.zeros(len(sizes))
    for _ in range(_REML_STEPS):
        weights = np.exp(-gamma)[groups]
        shares, n_features = _residual_shares(replace(problem, weights=weights[:, None]), n_threads)
        if n_features < 2 or len(sizes) < 2:
            break
        basis = np.linalg.qr(problem.basis * np.sqrt(weights)[:, None])[0]
        squares = np.square(np.eye(len(basis)) - basis @ basis.T)  # Its rows add up to 1 - h.
        spare = squares.sum(axis=1)
        score = np.bincount(
            groups, spare.sum() * shares - n_features * spare + prior * (weights - weights.mean())
        )
        squares -= np.outer(spare, spare / spare.sum())
        information = n_features * block_totals(groups, block_totals(groups, squares).T) + np.diag(
            prior * sizes
        )
        change = np.linalg.solve(information, score)
        gamma += change
        if score @ change < _REML_TOLERANCE * (len(sizes) - 1) * (n_features + prior):
            break
    return gamma


def _residual_shares(problem: LeastSquares, n_threads: int | None) -> tuple[Floats, int]:
    """Each sample's share of the residual sum of squares, added over the features that have one."""
    parts: dict[int, Floats] = {}

    def work(features: slice) -> None:
        solution = problem.solve(features)
        squares = solution.sum_of_squares
        parts[features.start] = np.square(solution.residuals) @ (1 / np.where(squares > 0, squares, np.inf))

    problem.for_features(work, n_threads)
    shares = problem.weights[:, 0] * sum(parts[start] for start in sorted(parts))
    return shares, round(shares.sum())


class _Fits(NamedTuple):
    """Some features' fits under their prior weights alone."""

    basis: Floats  # (p, n)
    residuals: Floats  # (g, n)
    roots: Floats  # (g, n) of the weights, zero where missing
    unseen: Floats  # (g, p, p) projectors on the directions that were not observed
    df: Integers  # (g,) zero for an exact fit


def _feature_by_feature(problem: LeastSquares, groups: Integers) -> Floats:
    """One scoring step for each feature in turn, with the information of all so far."""
    sizes = np.bincount(groups).astype(np.float64)
    gamma, information = np.zeros(len(sizes)), np.diag(constants.SAMPLE_WEIGHT_PRIOR_FEATURES * sizes)

    def work(features: slice) -> None:
        solution = problem.solve(features)
        normal, size = solution.normal, problem.basis.shape[1]
        df = np.where(solution.sum_of_squares > 0, solution.n_observed - normal.rank, 0)
        roots = np.sqrt(np.broadcast_to(normal.weights, solution.values.shape))
        unseen = np.zeros((len(df), size, size))
        unseen[normal.partial] = normal.unseen * normal.weights[:, normal.partial].max(axis=0)[:, None, None]
        fits = _Fits(problem.basis.T.copy(), solution.residuals.T.copy(), roots.T.copy(), unseen, df)
        _update(fits, read_only(groups), sizes, gamma, information)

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
            inverse[k, j] = unseen[k, j] + _dot(rows[k], rows[j])
    work = np.empty(p)
    invert(inverse, work)
    for k in range(p):
        work[k] = _dot(rows[k], rows[p])
    for i in range(n):
        leverages[i] = 0.0
    for k in range(p):
        change = _dot(inverse[k], work)
        for i in range(n):
            rows[p, i] -= change * rows[k, i]
        for j in range(k + 1):
            entry = inverse[k, j] * (1 + (j < k))
            for i in range(n):
                leverages[i] += entry * rows[k, i] * rows[j, i]


@summing_kernel
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@kernel
def _update(fits: _Fits, groups: Integers, sizes: Floats, gamma: Floats, information: Floats) -> None:
    """Add each feature's information, diag(c) - cc' / df for c = 1 - h, and take its scoring step.

    Adding df mm' / n^2, for the group sizes m, changes no step, since the gammas add up to zero. It
    nearly cancels the term of rank one, so that the information stays close to diagonal.
    """
    p, n = fits.basis.shape
    rows, inverse, leverages = np.empty((p + 1, n)), np.empty((p, p)), np.empty(n)
    work = np.empty((5, len(gamma)))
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
        variance = _dot(rows[p], rows[p]) / df
        for j in range(len(gamma)):
            score[j] = spare[j] = 0.0
        for i in range(n):
            free = (roots[i] > 0) - leverages[i]
            spare[groups[i]] += free
            score[groups[i]] += rows[p, i] * rows[p, i] / variance - free
        for j in range(len(gamma)):
            row, removed, added = information[j], spare[j] / df, sizes[j] * df / (n * n)
            for k in range(len(row)):
                row[k] += added * sizes[k] - removed * spare[k]
            row[j] += spare[j]
        _add_solution(information, score, gamma, work[2], work[3], work[4])


@step
def _add_solution(
    matrix: Floats, residual: Floats, solution: Floats, scaled: Floats, direction: Floats, image: Floats
) -> None:
    """Add matrix^-1 residual to `solution`, by conjugate gradients with the diagonal as preconditioner.

    The matrix is nearly diagonal, so a few steps of n^2 operations do what costs LAPACK n^3.
    """
    size = len(residual)
    first = previous = 0.0
    for taken in range(2 * size + 10):
        for j in range(size):
            scaled[j] = residual[j] / matrix[j, j]
        energy = _dot(residual, scaled)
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
        length, previous = energy / _dot(direction, image), energy
        for j in range(size):
            solution[j] += length * direction[j]
            residual[j] -= length * image[j]
