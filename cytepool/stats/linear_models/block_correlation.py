"""The correlation of samples that share a block: limma's `duplicateCorrelation` (Smyth et al. 2005).

Each feature's weighted values have covariance e I + b ZZ', for the block indicators Z. Along the
eigenvectors of ZZ' in the residual space, the squared residuals are independent, with means e + b lambda.
REML is therefore a gamma regression on the eigenvalues, and the correlation is b / (e + b).
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cytepool.arrays import Floats, Frozen, Integers, read_only
from cytepool.compiled import kernel, step
from cytepool.errors import InputError
from cytepool.formula import Design
from cytepool.stats.linear_models.least_squares import LeastSquares, block_totals
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.small_matrices import diagonalize, dot, gram_schmidt, weighted_fit
from cytepool.stats.numerics.validation import group_codes, number_between


class _Iteration(NamedTuple):
    """R's settings. With few or large blocks it stops short of the optimum, so they shape the answer."""

    max_steps: int = 21
    tolerance: float = 1e-6
    variance_range: float = 1e3


_ITERATION = _Iteration()


@dataclass(frozen=True, eq=False)
class BlockCorrelation(Frozen):
    """The correlation within blocks.

    Attributes:
        consensus: The trimmed mean of `correlations` on Fisher's z scale.
        correlations: (n_features,) each feature's own. NaN if it has too few values or is fitted exactly.
        note: Why the correlation was set to zero, or None if it was estimated.
    """

    consensus: float
    correlations: Floats
    note: str | None = None


def duplicate_correlation(
    values: Any,
    design: Design | Any,
    block: Any,
    weights: Any = None,
    *,
    trim: float | None = None,
    n_threads: int | None = None,
) -> BlockCorrelation:
    """Estimate the one correlation that `fit_linear_model` and `voom` take with `block`.

    Args:
        values: (n_samples, n_features) log expression, NaN where missing.
        design: A `Design` without random terms, or an (n_samples, p) matrix.
        block: A label for each sample, such as its donor.
        weights: Positive precision weights, (n_samples,) or (n_samples, n_features).
        trim: The share of features left out of each tail of the consensus, 0.15 by default.
        n_threads: The most threads to use. By default, one for each core.

    >>> rng, donors = np.random.default_rng(0), np.arange(40) // 2
    >>> values = rng.normal(size=(40, 500)) + rng.normal(size=(20, 500))[donors]
    >>> round(duplicate_correlation(values, np.ones((40, 1)), donors).consensus, 1)
    0.5
    """
    problem = LeastSquares.checked(values, design, weights)
    n_samples, n_features = problem.values.shape
    blocks = group_codes(block, "block", n_samples)
    trim = constants.CORRELATION_TRIM if trim is None else number_between(trim, "trim", 0, 0.5, ends="[)")
    sizes = np.bincount(blocks)
    if sizes.max() == 1:
        return BlockCorrelation(0.0, np.zeros(n_features), "every block has one sample")
    if np.square(block_totals(blocks, problem.basis)).sum() > n_samples * (1 - 1e-11):
        return BlockCorrelation(0.0, np.zeros(n_features), "the fixed effects already fit every block")

    correlations = np.empty(n_features)
    matrix = np.array(problem.design.matrix, order="C")

    def work(features: slice) -> None:
        _correlations(
            matrix, read_only(blocks), *problem.by_feature(features), _ITERATION, correlations[features]
        )

    problem.for_features(work, n_threads, "Estimating the block correlation")
    margin = constants.CORRELATION_MARGIN
    np.clip(correlations, margin - 1 / (sizes.max() - 1), 1 - margin, out=correlations)
    z = np.sort(np.arctanh(correlations[~np.isnan(correlations)]))
    if not len(z):
        raise InputError(
            f"no feature gives a block correlation. That takes values that the design does not reproduce, "
            f"at least 3 more of them than coefficients and at least 2 more than blocks: there are "
            f"{n_samples} samples, {matrix.shape[1]} coefficients and {len(sizes)} blocks"
        )
    cut = int(len(z) * trim)
    return BlockCorrelation(float(np.tanh(z[cut : len(z) - cut].mean())), correlations)


class _Work(NamedTuple):
    """One feature's arrays. Rows of length p + 1 hold the basis of the design, then the residuals."""

    rows: Floats  # (p + 1, n)
    triangle: Floats  # (p + 1, p + 1)
    sizes: Integers  # (blocks,) observed samples
    sums: Floats  # (blocks, p + 1) totals of `rows`
    reduced: Floats  # (blocks, p + 1) rotated totals, at most p + 1 for each block size
    spectrum: Floats  # (3, n + 1) eigenvalues, their multiplicities, and their sums of squares


@kernel
def _correlations(
    design: Floats, blocks: Integers, values: Floats, roots: Floats, iteration: _Iteration, result: Floats
) -> None:
    n, p = design.shape
    count = 0
    for i in range(n):
        count = max(count, blocks[i] + 1)
    rows, triangle, sizes = np.empty((p + 1, n)), np.empty((p + 1, p + 1)), np.empty(count, np.int64)
    work = _Work(
        rows, triangle, sizes, np.empty((count, p + 1)), np.empty((count, p + 1)), np.empty((3, n + 1))
    )
    for g in range(len(values)):
        df = weighted_fit(design, values[g], roots[g], rows, triangle)
        n_observed, n_blocks = _total_blocks(blocks, roots[g], work)
        result[g] = np.nan
        if df > 0 and n_observed > p + 2 and 1 < n_blocks < n_observed - 1:
            result[g] = _gamma_regression(work.spectrum, _spectrum(work, df), iteration)


@step
def _total_blocks(blocks: Integers, roots: Floats, work: _Work) -> tuple[int, int]:
    """Fill in the sizes and sums. Returns the number of samples observed, and of blocks."""
    for j in range(len(work.sizes)):
        work.sizes[j] = 0
        for k in range(len(work.rows)):
            work.sums[j, k] = 0.0
    n_observed = n_blocks = 0
    for i in range(len(blocks)):
        if roots[i] > 0:
            n_observed += 1
            n_blocks += work.sizes[blocks[i]] == 0
            work.sizes[blocks[i]] += 1
            for k in range(len(work.rows)):
                work.sums[blocks[i], k] += work.rows[k, i]
    return n_observed, n_blocks


@step
def _reduce(work: _Work, diagonal: Floats) -> tuple[int, int]:
    """Rotate the blocks of each size m so that at most p + 1 have sums. The rest have eigenvalue m.

    Returns how many blocks are left, their sizes being in `diagonal`, and how many terms it has found.
    """
    width = len(work.rows)
    left = terms = size = 0
    while True:
        smaller, size = size, len(work.spectrum[0])
        for j in range(len(work.sizes)):
            if smaller < work.sizes[j] < size:
                size = work.sizes[j]
        count = 0
        for j in range(len(work.sizes)):
            if work.sizes[j] == size:
                for k in range(width):
                    work.rows[k, count] = work.sums[j, k]
                count += 1
        if count == 0:
            return left, terms
        if count > width:
            gram_schmidt(work.rows, count, work.triangle)
            work.spectrum[0, terms], work.spectrum[1, terms], work.spectrum[2, terms] = (
                size,
                count - width,
                0.0,
            )
            terms += 1
        for j in range(min(count, width)):
            diagonal[left] = size
            for k in range(width):
                work.reduced[left, k] = work.triangle[j, k] if count > width else work.rows[k, j]
            left += 1


@step
def _spectrum(work: _Work, df: int) -> int:
    """Split the residuals along the eigenvectors of Z'(I - H)Z. Returns the number of terms."""
    p, spectrum = len(work.rows) - 1, work.spectrum
    eigenvalues = np.empty(len(work.sizes))
    size, terms = _reduce(work, eigenvalues)
    matrix, totals = np.empty((size, size)), np.empty(size)
    for i in range(size):
        totals[i] = work.reduced[i, p]
        for j in range(i + 1):
            matrix[i, j] = matrix[j, i] = -dot(work.reduced[i], work.reduced[j], p)
        matrix[i, i] += eigenvalues[i]
    diagonalize(matrix, size, totals, eigenvalues)
    for i in range(size):
        if eigenvalues[i] > 1e-11:
            spectrum[0, terms], spectrum[1, terms] = eigenvalues[i], 1.0
            spectrum[2, terms] = totals[i] * totals[i] / eigenvalues[i]
            terms += 1
    within_df, within = float(df), 1.0
    for i in range(terms):
        within_df -= spectrum[1, i]
        within -= spectrum[2, i]
    spectrum[0, terms], spectrum[1, terms], spectrum[2, terms] = 0.0, within_df, max(within, 0.0)
    return terms + (within_df > 0)


@step
def _deviance(spectrum: Floats, terms: int, e: float, b: float) -> float:
    """-2 log REML likelihood, but for a constant."""
    total = 0.0
    for i in range(terms):
        mean = e + b * spectrum[0, i]
        if mean <= 0:
            return math.inf
        total += spectrum[2, i] / mean + spectrum[1, i] * math.log(mean)
    return total


@step
def _scoring(
    spectrum: Floats, terms: int, e: float, b: float, variance_range: float
) -> tuple[float, float, float, float, float]:
    """The score of (e, b), and the entries ee, eb and bb of their information. Variances have a floor."""
    floor = 0.0
    for i in range(terms):
        floor = max(floor, (e + b * spectrum[0, i]) ** 2 / variance_range)
    score_e = score_b = ee = eb = bb = 0.0
    for i in range(terms):
        eigenvalue, count, mean = spectrum[0, i], spectrum[1, i], e + b * spectrum[0, i]
        weight = 1 / max(mean * mean, floor)
        score_e += weight * (spectrum[2, i] - count * mean)
        score_b += weight * (spectrum[2, i] - count * mean) * eigenvalue
        ee += weight * count
        eb += weight * count * eigenvalue
        bb += weight * count * eigenvalue * eigenvalue
    return score_e, score_b, ee, eb, bb


@step
def _gamma_regression(spectrum: Floats, terms: int, iteration: _Iteration) -> float:
    """b / (e + b), by Fisher scoring with Levenberg's damping from the least-squares line."""
    score_e, score_b, ee, eb, bb = _scoring(spectrum, terms, 1.0, 0.0, 1.0)
    determinant = ee * bb - eb * eb
    if determinant <= 1e-12 * ee * bb:  # With one eigenvalue, e and b cannot be told apart.
        return math.nan
    e, b = 1 + (bb * score_e - eb * score_b) / determinant, (ee * score_b - eb * score_e) / determinant
    if _deviance(spectrum, terms, e, b) == math.inf:
        e, b = 1 / ee, 0.0
    deviance, damping = _deviance(spectrum, terms, e, b), 0.0
    for taken in range(iteration.max_steps):
        score_e, score_b, ee, eb, bb = _scoring(spectrum, terms, e, b, iteration.variance_range)
        first_damping = damping = damping if taken else (ee + bb) / 4
        while True:
            determinant = (ee + damping) * (bb + damping) - eb * eb
            step_e = ((bb + damping) * score_e - eb * score_b) / determinant
            step_b = ((ee + damping) * score_b - eb * score_e) / determinant
            trial = _deviance(spectrum, terms, e + step_e, b + step_b)
            if trial <= deviance:
                break
            if not damping <= 1e15 * max(ee, bb):
                return b / (e + b)
            damping *= 2
        e, b, deviance = e + step_e, b + step_b, trial
        if score_e * step_e + score_b * step_b < iteration.tolerance:
            break
        if damping == first_damping:
            damping /= 10
    return b / (e + b)
