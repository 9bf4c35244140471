"""voom (Law et al. 2014): log counts per million, with weights from their mean-variance trend."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from cytepool.arrays import Flags, Floats, Frozen, Integers
from cytepool.errors import InputError
from cytepool.formula import Design
from cytepool.runtime.compiled import kernel
from cytepool.runtime.threads import for_feature_blocks, for_sample_blocks, serial_blas
from cytepool.stats.counts import between_samples
from cytepool.stats.counts.libraries import Counts, checked_counts
from cytepool.stats.counts.low_counts import low_count_genes
from cytepool.stats.counts.per_million import log_counts_per_million, padded, with_library_sizes
from cytepool.stats.linear_models.least_squares import LeastSquares, is_saturated
from cytepool.stats.mixed_models import MixedModelEstimates
from cytepool.stats.numerics import constants, validation
from cytepool.stats.numerics.smoothers import Curve, adaptive_span, loess_curve, lowess_curve
from cytepool.stats.weights.uneven_depths import biasing_factors, fitted_without, shrink_depth_effects

Span = float | Literal["auto"] | None

Fit = Callable[[Floats], tuple[Floats, Floats]]
"""From log counts per million to each feature's residual standard deviation, and the fitted values."""


@dataclass(frozen=True, eq=False)
class MeanVarianceTrend(Frozen):
    """The points and the curve of voom's plot.

    Attributes:
        mean_log_count: (n_features,) average log2 count, less `depth_shift`.
        sqrt_sd: (n_features,) square root of the residual standard deviation. NaN without a fit.
        used: (n_features,) whether the point shaped the curve: it has a fit and a count above zero.
        curve_x: The log2 counts at which the curve bends, increasing.
        curve_y: Its heights there. It is straight between them and constant beyond.
    """

    mean_log_count: Floats
    sqrt_sd: Floats
    used: Flags
    curve_x: Floats
    curve_y: Floats


@dataclass(frozen=True, eq=False)
class VoomResult(Frozen):
    """Log expression with precision weights, ready to be fitted.

    Attributes:
        log_cpm: (n_samples, n_features) log2 counts per million.
        weights: (n_samples, n_features) the trend's weights, times any prior or quality weights.
        library_sizes: (n_samples,) library sizes times normalisation factors.
        span: The span of the trend.
        trend: The mean-variance trend.
        sample_weights: (n_samples,) quality weights, if they were estimated.
        fit: The mixed models behind the trend, if there were any: a good start for the next fit.
        depth_shift: How far, in log2, `depth_correction` moved the trend.
        n_corrected: The number of features that `correct_low_counts` changed.
        left_out: The factors, such as the donor, whose effects `correct_low_counts` kept out of the weights.
        n_shrunk: The number of features whose difference between deep and shallow groups it reduced.
    """

    log_cpm: Floats
    weights: Floats
    library_sizes: Floats
    span: float
    trend: MeanVarianceTrend = field(repr=False)
    sample_weights: Floats | None = None
    fit: MixedModelEstimates | None = field(default=None, repr=False)
    depth_shift: float = 0.0
    n_corrected: int = 0
    left_out: tuple[str, ...] = ()
    n_shrunk: int = 0


@serial_blas()
def voom(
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
    prior_counts: Any = constants.VOOM_PRIOR_COUNT,
    n_threads: int | None = None,
) -> VoomResult:
    """Precision weights from the mean-variance trend of linear models, as limma's `voom` gives them.

    Continue with `fit_linear_model(result.log_cpm, design, result.weights)`. Features that the design
    reproduces exactly enter the trend at zero, and those without any count do not enter it. A design with
    a coefficient for every sample leaves nothing to estimate, so its trend is flat at 1.

    Args:
        counts: (n_samples, n_features) finite, non-negative counts of at least two features.
        design: A `Design` without random terms, or an (n_samples, p) matrix.
        library_sizes: By default, the total counts.
        norm_factors: Multiply the library sizes, as from `normalization_factors`.
        offsets: In place of both, the natural logarithm of a library size for each of the counts.
        span: The LOWESS span, in (0, 1]. By default it shrinks with the number of features; limma 3.62
            uses 0.5. "auto" fits a loess curve instead, with the span that dreamlet would choose.
        weights: Positive prior weights, (n_samples,) or (n_samples, n_features). They weight the fits
            behind the trend and, unlike limma's, also multiply the weights returned.
        block: A label for each sample. Samples of one block are correlated.
        correlation: That correlation, as `duplicate_correlation` estimates it.
        quantile_normalize: Whether to quantile-normalise the log counts per million.
        normalize: Any other function that normalises them, such as `cyclic_loess_normalize`.
        check_trend: Whether to refuse a trend that falls to zero or below, as that of unfiltered counts can.
            limma does not, and its weights there mean nothing.
        correct_low_counts: Whether to remove the bias of the logarithm at low counts, as `log_cpm` can,
            to keep the trend above the lowest hundredth of its points, and to remove the biases of groups
            that differ in depth.
        prior_counts: What is added to a count before its logarithm is taken: one number, or one per sample.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        The `log_cpm` and their `weights`, both (n_samples, n_features), and the trend behind the weights.

    >>> counts = np.random.default_rng(0).poisson(np.arange(5, 405), size=(6, 400))
    >>> result = voom(counts, [[1, 0]] * 3 + [[1, 1]] * 3)
    >>> result.weights.shape, round(result.span, 2)
    ((6, 400), 0.65)
    """
    validation.require_sample_order(
        design, counts=counts, library_sizes=library_sizes, norm_factors=norm_factors, weights=weights
    )
    design = validation.fixed_design(design, len(validation.stored_matrix(counts, "counts")))
    saturated = is_saturated(design)

    def fit(values: Floats) -> tuple[Floats, Floats]:
        if saturated:
            return np.ones(values.shape[1]), values
        return residual_spread(LeastSquares.checked(values, design, weights, block, correlation), n_threads)[
            :2
        ]

    result = weights_from_fits(
        counts,
        fit,
        library_sizes=library_sizes,
        norm_factors=norm_factors,
        offsets=offsets,
        span=span,
        quantile_normalize=quantile_normalize,
        normalize=normalize,
        check_trend=check_trend,
        correct_low_counts=correct_low_counts,
        prior_counts=prior_counts,
        prior_weights=weights,
        design=design,
        overwrite_fitted=not saturated,
        n_threads=n_threads,
    )
    if saturated:
        trend = result.trend
        trend = replace(trend, sqrt_sd=trend.sqrt_sd * np.nan, used=np.zeros_like(trend.used))
        return replace(result, trend=trend)
    return result


def residual_spread(problem: LeastSquares, n_threads: int | None) -> tuple[Floats, Floats, Floats]:
    """The residual standard deviations, which are 0 for an exact fit; the fitted values; the residual df."""
    (sigma, df), fitted = np.empty((2, problem.values.shape[1])), np.empty(problem.values.shape)

    def work(features: slice) -> None:
        solution = problem.solve(features)
        spare = df[features] = solution.n_observed - solution.normal.rank
        sigma[features] = np.sqrt(solution.sum_of_squares / np.where(spare > 0, spare, np.nan))
        np.subtract(solution.values, solution.residuals, out=fitted[:, features])

    problem.for_features(work, n_threads)
    return sigma, fitted, df


def weights_from_fits(
    counts: Any,
    fit: Fit,
    *,
    library_sizes: Any = None,
    norm_factors: Any = None,
    offsets: Any = None,
    span: Span = None,
    quantile_normalize: bool = False,
    normalize: Callable[[Floats], Floats] | None = None,
    check_trend: bool = True,
    correct_low_counts: bool = False,
    prior_counts: Any = constants.VOOM_PRIOR_COUNT,
    prior_weights: Any = None,
    design: Design | None = None,
    depth_correction: bool = False,
    overwrite_fitted: bool = False,
    n_threads: int | None = None,
) -> VoomResult:
    """voom with any model.

    A feature whose standard deviation is NaN stays out of the trend. Where a fitted value is NaN, the
    weight is read at the value itself.

    Args:
        counts, library_sizes, norm_factors, offsets, span, quantile_normalize, normalize: As for `voom`.
        check_trend, correct_low_counts, prior_counts, n_threads: As for `voom`.
        fit: A function from the log counts per million to each feature's residual standard deviation and the
            fitted values.
        prior_weights: Weights that multiply the result as they are given.
        design: The model that `fit` fits. `correct_low_counts` needs it to see which groups differ in depth.
        depth_correction: As for `voom_with_dream_weights`.
        overwrite_fitted: Whether the weights take the memory of the fitted values, which must then be
            C-ordered float64.

    Returns:
        The `log_cpm` and their `weights`, both (n_samples, n_features), and the trend behind the weights.

    >>> counts = np.random.default_rng(0).poisson(np.arange(5, 405), size=(6, 400))
    >>> def by_means(values):
    ...     return values.std(axis=0, ddof=1), np.broadcast_to(values.mean(axis=0), values.shape)
    >>> np.allclose(weights_from_fits(counts, by_means).weights, voom(counts, np.ones((6, 1))).weights)
    True
    """
    data, offsets = _with_offsets(counts, library_sizes, norm_factors, offsets, n_threads)
    shape = data.values.shape
    if shape[1] < 2:
        raise InputError(f"a mean-variance trend needs counts of at least two features, got {shape[1]}")
    span = _checked_span(span, shape[1])
    if isinstance(prior_weights, np.ndarray) and prior_weights.shape == (shape[0], 1):
        prior_weights = prior_weights[:, 0]
    prior_weights = validation.precision_weights(prior_weights, shape)
    values = log_counts_per_million(
        data, n_threads, correct_low_counts=correct_low_counts, prior_counts=prior_counts
    )
    if offsets is not None:
        values -= offsets
    if validation.switch(quantile_normalize, "quantile_normalize"):
        values = between_samples.quantile_normalize(values, n_threads=n_threads)
    values = values if normalize is None else normalize(values)

    design = design if correct_low_counts else None
    left_out, n_shrunk = biasing_factors(design, data.library_sizes) if design else (), 0
    if design and not quantile_normalize and normalize is None:
        n_shrunk = shrink_depth_effects(values, data, offsets, design, left_out, n_threads)

    sigma, fitted = fit(values)
    if design and left_out:
        fitted = fitted_without(design, left_out, values)
    log_sizes = np.log2(padded(data.library_sizes))
    x, y, has_counts = np.empty(shape[1]), np.sqrt(sigma), np.empty(shape[1], dtype=bool)

    def place(features: slice) -> None:
        x[features] = _mean_log_counts(values[:, features], log_sizes, exact_ties=span is None)
        has_counts[features] = data.values[:, features].max(axis=0) > 0

    for_feature_blocks(place, shape, n_threads)
    shift = _depth_shift(log_sizes, prior_weights) * validation.switch(depth_correction, "depth_correction")
    x -= shift
    if offsets is not None:  # The trend is one of counts.
        x += offsets.mean(axis=0)
        fitted = np.where(np.isnan(fitted), values, fitted) + offsets
    used = np.isfinite(y) & has_counts
    if used.sum() < 2:
        raise InputError(
            f"the trend needs at least two features with counts that can be fitted, got {used.sum()}"
        )
    if span is None:
        curve, span = loess_curve(x[used], y[used])
    else:
        curve = lowess_curve(x[used], y[used], span)
    curve = _floored(curve, y[used]) if correct_low_counts else curve
    weights = fitted if overwrite_fitted else np.array(fitted, dtype=np.float64, order="C")
    weights_from_curve(
        curve, values, weights, log_sizes - np.log2(1e6), prior_weights, n_threads, check_trend
    )
    trend = MeanVarianceTrend(x, y, used, *curve)
    n_corrected = len(low_count_genes(data)) if correct_low_counts else 0
    return VoomResult(
        values,
        weights,
        data.library_sizes,
        float(span),
        trend,
        depth_shift=shift,
        n_corrected=n_corrected,
        left_out=left_out,
        n_shrunk=n_shrunk,
    )


def _floored(curve: Curve, heights: Floats) -> Curve:
    """Few genes of a shallow library are abundant, so the smoother runs straight on, to below them all."""
    return curve._replace(y=np.maximum(curve.y, np.quantile(heights, constants.VOOM_LOWEST_QUANTILE)))


def _with_offsets(
    counts: Any, library_sizes: Any, norm_factors: Any, offsets: Any, n_threads: int | None
) -> tuple[Counts, Floats | None]:
    """The counts with one size for each library, and the log2 of each count's own size over that."""
    if offsets is None:
        return checked_counts(counts, library_sizes, norm_factors, n_threads), None
    values, sizes = with_library_sizes(counts, library_sizes, norm_factors, offsets, n_threads)
    data = Counts(values, np.exp(np.log(sizes).mean(axis=1)))
    return data, np.log2(padded(sizes) / padded(data.library_sizes)[:, None], order="C")


def _checked_span(span: Span, n_features: int) -> float | None:
    """The LOWESS span, or None for a loess curve."""
    if span is None:
        return adaptive_span(n_features, constants.VOOM_FULL_SPAN_FEATURES)
    if isinstance(span, str):
        if span.lower() != "auto":
            raise TypeError(f"span must be a number in (0, 1], 'auto' or None, got {span!r}")
        return None
    return validation.number_between(span, "span", 0, 1, ends="(]")


def _mean_log_counts(values: Floats, log_sizes: Floats, *, exact_ties: bool) -> Floats:
    """Each feature's mean log2 count.

    With few samples many of these are equal but for rounding, and ties move the knots of a loess curve.
    `exact_ties` sums in long double, which with this order of operations gives R's values to the bit.
    """
    means = values.mean(axis=0, dtype=np.longdouble if exact_ties else np.float64).astype(np.float64)
    return means + float(log_sizes.mean(dtype=np.longdouble)) - np.log2(1e6)


def _depth_shift(log_sizes: Floats, prior_weights: Floats | None) -> float:
    """How far, in log2, the count that explains a feature's residual variance lies below its mean log count.

    Counting noise goes as 1 / count, so over the samples it is that of the weighted harmonic mean count.
    """
    weights = None if prior_weights is None else prior_weights.mean(axis=1)
    shift = np.log2(np.average(np.exp2(log_sizes.mean() - log_sizes), weights=weights))
    return max(float(shift) - constants.VOOM_DEPTH_TOLERANCE, 0.0)


def weights_from_curve(
    curve: Curve,
    values: Floats,
    fitted: Floats,
    shifts: Floats,
    prior: Floats | None,
    n_threads: int | None,
    check: bool = True,
) -> None:
    """Replace each fitted value by the curve to the power -4 at its log count, times the prior weight."""
    pieces = np.column_stack([*curve, np.append(np.diff(curve.y) / np.diff(curve.x), 0)])
    pieces = np.vstack([pieces, [np.inf, 0, 0]])
    grid = np.linspace(curve.x[0], curve.x[-1], 4096 + 4 * len(curve.x))
    first_pieces = np.searchsorted(curve.x, grid, side="right") - 1
    lowest = np.empty(len(values))

    def work(samples: slice) -> None:
        lowest[samples] = _look_up(pieces, first_pieces, fitted[samples], values[samples], shifts[samples])
        if prior is not None:
            fitted[samples] *= prior[samples]

    for_sample_blocks(work, values.shape, n_threads)
    if check and not lowest.min() > 1e-12 * curve.y.max():
        raise InputError(
            f"the mean-variance trend is not positive where weights are read from it: it falls to "
            f"{lowest.min():.3g}. Filter out features with few or constant counts, or use a larger span"
        )


@kernel
def _look_up(pieces: Floats, first_pieces: Integers, fitted: Floats, values: Floats, shifts: Floats) -> float:
    """Replace the fitted values by the weights, and return the lowest height read.

    A row of `pieces` is a straight piece's start, height and slope. `first_pieces` has the piece at each
    point of an even grid, from which the right one is a step or two away.
    """
    low, high = pieces[0, 0], pieces[len(pieces) - 2, 0]
    density = (len(first_pieces) - 1) / (high - low) if high > low else 0.0
    lowest = np.inf
    for i in range(len(fitted)):
        for g in range(fitted.shape[1]):
            x = (fitted[i, g] if fitted[i, g] == fitted[i, g] else values[i, g]) + shifts[i]
            x = min(max(x, low), high)
            k = first_pieces[int((x - low) * density)]
            while x >= pieces[k + 1, 0]:
                k += 1
            height = pieces[k, 1] + pieces[k, 2] * (x - pieces[k, 0])
            lowest = min(lowest, height)
            fitted[i, g] = 1 / ((height * height) * (height * height))
    return lowest
