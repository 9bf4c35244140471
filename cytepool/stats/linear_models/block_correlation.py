"""The correlation of samples that share a block: limma's `duplicateCorrelation` (Smyth et al. 2005).

Each feature's weighted values have covariance e I + b ZZ', for the block indicators Z. Along the
eigenvectors of ZZ' in the residual space, the squared residuals are independent, with means e + b lambda.
REML is therefore a gamma regression on the eigenvalues, and the correlation is b / (e + b).
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cytepool.arrays import Flags, Floats, Frozen, Integers
from cytepool.errors import InputError
from cytepool.formula import Design
from cytepool.runtime.compiled import kernel, step
from cytepool.runtime.threads import serial_blas
from cytepool.stats.linear_models.least_squares import (
    LeastSquares,
    Normal,
    Solution,
    block_sums,
    block_totals,
)
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.lanes import View
from cytepool.stats.numerics.ordering import trimmed_mean
from cytepool.stats.numerics.small_matrices import (
    as_lanes,
    diagonalize,
    factor,
    from_lanes,
    products,
    to_lanes,
)
from cytepool.stats.numerics.validation import group_codes, number_between


class _Iteration(NamedTuple):
    """R's settings. With few or large blocks it stops short of the optimum, so they shape the answer."""

    max_steps: int = 21
    tolerance: float = 1e-6
    variance_range: float = 1e3


_ITERATION = _Iteration()

_SHARED_BLOCKS_PER_COLUMN = 6
"""With more, a term for every block takes longer than each feature's own, smaller eigenproblem."""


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

    Returns:
        The `consensus` correlation, and each feature's own.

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

    correlations, shared = np.empty(n_features), _shared_eigenvectors(problem, blocks)

    def work(features: slice) -> None:
        terms = _terms(problem.basis, blocks, problem.solve(features), shared)
        _regress_each(terms, _ITERATION, correlations[features])

    problem.for_features(work, n_threads, "Estimating the block correlation")
    margin = constants.CORRELATION_MARGIN
    np.clip(correlations, margin - 1 / (sizes.max() - 1), 1 - margin, out=correlations)
    z = np.arctanh(correlations[~np.isnan(correlations)])
    if not len(z):
        raise InputError(
            "The correlation within blocks cannot be estimated from any gene. A gene needs values that the "
            "design does not fit exactly, at least 3 more of them than there are coefficients, and at least "
            "2 more than there are blocks. There are "
            f"{n_samples} samples, {problem.basis.shape[1]} coefficients and {len(sizes)} blocks"
        )
    return BlockCorrelation(float(np.tanh(trimmed_mean(z, trim))), correlations)


def _reduced(sums: View, sizes: Floats) -> tuple[View, Floats, Floats]:
    """Rotate the blocks of each size m so that at most p + 1 have sums. The rest have eigenvalue m.

    From the (n_blocks, p + 1) sums and the (n_blocks, g) sizes, this gives the (p + 1, k) sums and (k, g)
    sizes that are left, and the (3, sizes, g) terms of the rest.
    """
    n_blocks, width = sums.array.shape[1:3]
    members = {size: sizes == size for size in np.unique(sizes) if size > 0}
    terms = np.zeros((3, len(members), sizes.shape[1]))
    if sum(min(each.sum(axis=0).max(), width) for each in members.values()) >= n_blocks:
        return as_lanes(sums.array.swapaxes(1, 2)), sizes, terms
    parts, diagonals = [], []
    for k, (size, member) in enumerate(members.items()):
        counts = member.sum(axis=0)
        chosen = _first_rows(sums, member, counts.max())
        part = chosen.array.swapaxes(1, 2)[:, :, :width]
        if counts.max() > width:
            triangle = products(chosen, chosen, symmetric=True)
            factor(triangle)
            part = (
                triangle.array
                if counts.min() > width
                else np.where(to_lanes(counts).array[:, None, None] > width, triangle.array, part)
            )
        parts.append(part)
        diagonals.append(size * (np.arange(part.shape[2])[:, None] < counts))
        terms[0, k], terms[1, k] = size, np.maximum(counts - width, 0)
    return as_lanes(np.concatenate(parts, axis=2)), np.concatenate(diagonals), terms


def _first_rows(sums: View, member: Flags, count: int) -> View:
    """Each feature's rows that are members, and then zeros up to `count`."""
    if (member == member[:, :1]).all():
        return sums if member.all() else as_lanes(sums[:, member[:, 0]])
    flags = to_lanes(member.astype(np.float64)).array[:, :, None]
    order = np.argsort(-flags, axis=1, kind="stable")[:, :count]
    return as_lanes(np.take_along_axis(sums.array * flags, order, axis=1))


@serial_blas()
def _shared_eigenvectors(problem: LeastSquares, blocks: Integers) -> tuple[Floats, Floats] | None:
    """The eigenvalues and eigenvectors of Z'(I - H)Z, if all features have the same and they are few."""
    sizes = np.bincount(blocks)
    if not problem.is_shared or len(sizes) > min(_SHARED_BLOCKS_PER_COLUMN * problem.basis.shape[1], 1_000):
        return None
    sums = block_totals(blocks, problem.basis * np.sqrt(problem.weights))
    return np.linalg.eigh(np.diag(sizes) - sums @ problem.normal(slice(0)).inverse[:, :, 0] @ sums.T)


def _own_eigenvectors(
    basis: Floats, blocks: Integers, normal: Normal, sizes: Floats, totals: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each feature's eigenvalues of Z'(I - H)Z, its `totals` along their vectors, and the terms set aside."""
    (n, p), count = basis.shape, totals.shape[1]
    roots = np.sqrt(np.broadcast_to(normal.weights, (n, count)))
    sums = block_sums(blocks, np.pad(basis, ((0, 0), (0, 1))), roots)
    sums[:, :, p] = to_lanes(totals).array
    sums, diagonal, of_sizes = _reduced(sums, np.broadcast_to(sizes, totals.shape))

    inverse = np.zeros((p + 1, p + 1, count))  # Its last row and column pass over the residuals' sums.
    inverse[:p, :p] = -normal.inverse
    matrices = products(products(to_lanes(inverse), sums), sums, symmetric=True)
    np.einsum("skkl->skl", matrices.array)[:] += to_lanes(diagonal).array
    rotated = as_lanes(sums[:, p])
    eigenvalues = diagonalize(matrices, rotated)
    return from_lanes(eigenvalues, count), from_lanes(rotated, count), of_sizes


def _terms(
    basis: Floats, blocks: Integers, solution: Solution, shared: tuple[Floats, Floats] | None
) -> Floats:
    """Split the residuals, at length 1, along the eigenvectors of Z'(I - H)Z.

    The result is (g, 3, terms): eigenvalues, their multiplicities, and their sums of squares. A feature that
    gives no correlation has no multiplicities.
    """
    normal, p, count = solution.normal, basis.shape[1], len(solution.n_observed)
    length = np.sqrt(np.where(solution.sum_of_squares > 0, solution.sum_of_squares, np.nan))
    sizes = block_totals(blocks, np.sign(normal.weights))
    totals = block_totals(blocks, np.sqrt(normal.weights) * solution.residuals) / length
    if shared is None:
        eigenvalues, totals, of_sizes = _own_eigenvectors(basis, blocks, normal, sizes, totals)
    else:
        eigenvalues = np.broadcast_to(shared[0][:, None], totals.shape)
        totals, of_sizes = shared[1].T @ totals, np.empty((3, 0, count))
    positive = eigenvalues > 1e-11
    squares = totals**2 / np.where(positive, eigenvalues, np.inf)

    terms = np.concatenate([of_sizes, [eigenvalues, positive, squares], np.zeros((3, 1, count))], axis=1)
    n_observed, n_blocks = solution.n_observed, np.count_nonzero(sizes, axis=0)
    terms[1, -1] = n_observed - normal.rank - terms[1].sum(axis=0)
    terms[2, -1] = np.maximum(1 - terms[2].sum(axis=0), 0)
    terms[1] *= (length > 0) & (n_observed > p + 2) & (n_blocks > 1) & (n_blocks < n_observed - 1)
    return np.ascontiguousarray(terms.transpose(2, 0, 1))


@kernel
def _regress_each(terms: Floats, iteration: _Iteration, result: Floats) -> None:
    for g in range(len(terms)):
        kept = 0
        for i in range(terms.shape[2]):
            if terms[g, 1, i] > 0:
                for k in range(3):
                    terms[g, k, kept] = terms[g, k, i]
                kept += 1
        result[g] = _gamma_regression(terms[g], kept, iteration) if kept else np.nan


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
