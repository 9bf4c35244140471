"""Quality weights of samples: limma's `arrayWeights` and `voomWithQualityWeights`.

A sample's variance is the feature's times exp(gamma), and the gammas add up to zero (Ritchie et al. 2006;
Liu et al. 2015). With weighted residuals r, leverages h and residual variance s^2, a feature's REML score
for them is r^2 / s^2 - (1 - h). Features without two residual degrees of freedom are passed over.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cytepool import limits
from cytepool.arrays import Floats, Integers
from cytepool.errors import InputError, LimitError
from cytepool.formula import Design, independent_columns
from cytepool.runtime.threads import serial_blas
from cytepool.stats.linear_models.least_squares import LeastSquares, block_totals
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.validation import (
    as_design,
    choice,
    group_codes,
    number_between,
    precision_weights,
    stored_matrix,
)
from cytepool.stats.weights.feature_by_feature import feature_by_feature
from cytepool.stats.weights.precision_weights import Span, VoomResult, voom

QualityWeights = Callable[[Floats, Floats], Floats]
"""From (n_samples, n_features) values and their precision weights to each sample's quality weight."""


class _VarianceModel(NamedTuple):
    """Which gammas are allowed, and how many features the prior that they are all zero is worth."""

    groups: Integers  # (n,) samples of one group share a gamma
    directions: Floats  # (q, n) orthonormal rows that span the gammas, or no row if only the groups bind them
    prior: float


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
    variance_design: Any = None,
    prior_features: float | None = None,
    max_steps: int = 50,
    tolerance: float = 1e-5,
    n_threads: int | None = None,
) -> Floats:
    """Quality weights, which are low for samples with large residuals.

    Args:
        values: (n_samples, n_features) log expression, NaN where missing.
        design: A `Design` without random terms, or an (n_samples, p) matrix.
        weights: Prior weights, such as voom's. The result does not include them.
        method: "reml", which leaves out features with a missing value; "genebygene", one pass that depends
            slightly on the order of the features; or "auto", which is "reml" for complete values without
            prior weights.
        group: A label for each sample. Samples of one group share a weight (`var.group`).
        variance_design: In place of `group`, (n_samples, q) columns of which the log weights are a linear
            function (`var.design`).
        prior_features: The weights are drawn towards 1 as if by this many features, 10 by default.
        max_steps: The most steps that "reml" takes.
        tolerance: It stops once a step gains less than this.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        The (n_samples,) weights, whose product is 1. They are all 1 if there are fewer than two features, or
        two residual degrees of freedom.

    >>> values = np.random.default_rng(0).normal(size=(5, 2000)) * np.array([[1], [1], [1], [1], [3]])
    >>> int(array_weights(values, np.ones((5, 1))).argmin())
    4
    """
    method = choice(method, "method", ("auto", "reml", "genebygene"))
    problem = LeastSquares.checked(values, design, weights)
    (n_samples, n_features), size = problem.values.shape, problem.basis.shape[1]
    model = _variance_model(n_samples, group, variance_design, prior_features)
    max_steps = int(number_between(max_steps, "max_steps", 1, np.inf, ends="[)"))
    tolerance = number_between(tolerance, "tolerance", 0, np.inf, ends="[)")
    _require_room(n_samples)
    if n_features < 2 or n_samples - size < 2:
        return np.ones(n_samples)
    if method == "genebygene" or (method == "auto" and (weights is not None or not problem.is_complete)):
        return np.exp(-feature_by_feature(problem, *model))[model.groups]
    if not problem.is_complete:
        complete = np.flatnonzero(~np.isnan(problem.values).any(axis=0))
        if not len(complete):
            raise InputError(
                "method='reml' needs genes without missing values, and there are none. Use 'genebygene'"
            )
        problem = replace(problem.of_features(complete), is_complete=True)
    return np.exp(-_reml(problem, model, max_steps, tolerance, n_threads))[model.groups]


@serial_blas()
def _variance_model(n_samples: int, group: Any, design: Any, prior: float | None) -> _VarianceModel:
    prior = constants.SAMPLE_WEIGHT_PRIOR_FEATURES if prior is None else prior
    prior, directions = (
        number_between(prior, "prior_features", 0, np.inf, ends="[)"),
        np.empty((0, n_samples)),
    )
    if group is not None:
        return _VarianceModel(group_codes(group, "group", n_samples), directions, prior)
    if design is not None:
        columns = np.column_stack([np.ones(n_samples), as_design(design, n_samples).matrix])
        directions = np.linalg.qr(columns[:, independent_columns(columns)])[0][:, 1:].T.copy()
        if not len(directions):
            raise InputError("variance_design needs a column that differs between the samples")
    return _VarianceModel(np.arange(n_samples), directions, prior)


def voom_with_quality_weights(
    counts: Any,
    design: Design | Any,
    *,
    library_sizes: Any = None,
    norm_factors: Any = None,
    offsets: Any = None,
    span: Span = None,
    weights: Any = None,
    block: Any = None,
    correlation: float | None = None,
    quantile_normalize: bool = False,
    normalize: Callable[[Floats], Floats] | None = None,
    check_trend: bool = True,
    correct_low_counts: bool = False,
    group: Any = None,
    quality_weights: QualityWeights | None = None,
    n_threads: int | None = None,
) -> VoomResult:
    """`voom`, with its weights multiplied by quality weights.

    Quality weights are estimated after a first `voom`, and again after a second that uses them.

    Args:
        counts, design, library_sizes, norm_factors, offsets, span, weights, block: As for `voom`.
        correlation, quantile_normalize, normalize, check_trend, correct_low_counts, n_threads: As for `voom`.
        group: As for `array_weights`.
        quality_weights: In place of `array_weights` with `design` and `group`, any function from values and
            their weights to the samples' quality weights.

    Returns:
        The result of `voom`, with the quality weights as `sample_weights`.

    >>> counts = np.random.default_rng(0).poisson(np.arange(5, 405), size=(6, 400))
    >>> voom_with_quality_weights(counts, np.ones((6, 1))).sample_weights.shape
    (6,)
    """
    _require_room(len(stored_matrix(counts, "counts")))
    options = {
        "library_sizes": library_sizes,
        "norm_factors": norm_factors,
        "offsets": offsets,
        "span": span,
        "block": block,
        "correlation": correlation,
        "quantile_normalize": quantile_normalize,
        "normalize": normalize,
        "check_trend": check_trend,
        "correct_low_counts": correct_low_counts,
        "n_threads": n_threads,
    }
    estimate = quality_weights or (lambda values, known: array_weights(values, design, known, group=group))
    result = voom(counts, design, weights=weights, **options)
    first = estimate(result.log_cpm, result.weights)
    prior = precision_weights(weights, result.weights.shape)
    combined = first if prior is None else np.broadcast_to(prior * first[:, None], result.weights.shape)
    result = voom(counts, design, weights=combined, **options)
    without_quality = result.weights / first[:, None]
    second = estimate(result.log_cpm, without_quality)
    without_quality *= second[:, None]
    return replace(result, weights=without_quality, sample_weights=second)


@serial_blas()
def _reml(
    problem: LeastSquares, model: _VarianceModel, max_steps: int, tolerance: float, n_threads: int | None
) -> Floats:
    """Fisher scoring on all features at once (Smyth 2002), stopped where R stops."""
    (groups, directions, prior), sizes = model, np.bincount(model.groups)
    gamma, n_free = np.zeros(len(sizes)), len(directions) or len(sizes) - 1
    for _ in range(max_steps):
        weights = np.exp(-gamma)[groups]
        weighted = replace(problem, weights=problem.weights * weights[:, None])
        score, information, n_features = (_shared_scoring if problem.is_shared else _own_scoring)(
            weighted, n_threads
        )
        if n_features < 2 or not n_free:
            break
        score = np.asarray(np.bincount(groups, score + prior * (weights - weights.mean())), dtype=np.float64)
        information = block_totals(groups, block_totals(groups, information).T) + np.diag(prior * sizes)
        if len(directions):
            change = np.linalg.solve(directions @ information @ directions.T, directions @ score) @ directions
        else:  # No step changes the sum of the gammas, so this term only makes the matrix regular.
            change = np.linalg.solve(information + np.outer(sizes, sizes), score)
        gamma += change
        # With prior weights, R divides by the number of features once more, and so stops sooner.
        if score @ change < tolerance * n_free * (n_features + prior) ** (1 if problem.is_shared else 2):
            break
    return gamma


def _shared_scoring(problem: LeastSquares, n_threads: int | None) -> tuple[Floats, Floats, int]:
    """The samples' score and information, and the number of features, if those share their weights."""
    shares, n_features = _residual_shares(problem, n_threads)
    basis = np.linalg.qr(problem.basis * np.sqrt(problem.weights))[0]
    squares = np.square(np.eye(len(basis)) - basis @ basis.T)  # Its rows add up to 1 - h.
    spare = squares.sum(axis=1)
    squares -= np.outer(spare, spare / spare.sum())
    return spare.sum() * shares - n_features * spare, n_features * squares, n_features


def _own_scoring(problem: LeastSquares, n_threads: int | None) -> tuple[Floats, Floats, int]:
    """The same if each feature has weights of its own, and so its own hat matrix H."""
    (n, p), counts = problem.basis.shape, []
    score, information = np.zeros(n), np.zeros((n, n))

    def work(features: slice) -> None:
        solution = problem.solve(features)
        kept = solution.sum_of_squares > 0
        weights, half = solution.normal.weights, problem.basis @ solution.normal.inverse.T.copy()
        roots = np.sqrt(weights.T, order="C")[:, :, None]
        hats = (half * roots) @ (problem.basis * roots).swapaxes(1, 2)
        leverages = np.einsum("gii->gi", hats)
        squares = (weights * solution.residuals**2)[:, kept] / solution.sum_of_squares[kept]
        score[:] += (n - p) * squares.sum(axis=1) - (1 - leverages[kept]).sum(axis=0)
        # As in R, a gene that is fitted exactly adds information, which only shortens the steps.
        information[:] += np.einsum("gij,gij->ij", hats, hats) + np.diag((1 - 2 * leverages).sum(axis=0))
        information[:] -= (1 - leverages).T @ (1 - leverages) / (n - p)
        counts.append(int(kept.sum()))

    problem.for_features(work, 1, arrays=n)
    return score, information, sum(counts)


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
