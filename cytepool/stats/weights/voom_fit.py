"""voom and the linear fit in one, allowing for groups without counts: edgeR's `voomLmFit`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cytepool.arrays import Floats, Frozen, read_only
from cytepool.errors import InputError
from cytepool.formula import Design
from cytepool.runtime.threads import serial_blas
from cytepool.stats.counts.between_samples import feature_means
from cytepool.stats.counts.libraries import checked_counts
from cytepool.stats.counts.per_million import log_counts_per_million, padded
from cytepool.stats.linear_models.block_correlation import duplicate_correlation
from cytepool.stats.linear_models.fits import LinearModelFit, fit_linear_model
from cytepool.stats.linear_models.least_squares import LeastSquares
from cytepool.stats.linear_models.reweighting import fitted_zeros
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.smoothers import WeightedLowess, adaptive_span, lowess_curve
from cytepool.stats.numerics.validation import number_between, precision_weights
from cytepool.stats.weights.precision_weights import (
    MeanVarianceTrend,
    VoomResult,
    residual_spread,
    weights_from_curve,
)
from cytepool.stats.weights.sample_weights import QualityWeights


@dataclass(frozen=True, eq=False)
class VoomFit(Frozen):
    """Weighted linear fits, whose variances leave out the zero counts that the model fits exactly.

    Attributes:
        voom: The log counts per million and their final weights.
        fit: The fits of all values, which give the coefficients and their unscaled errors.
        residual_variance: (n_features,) without those zeros. Test with this one.
        residual_df: (n_features,) its degrees of freedom.
        correlation: The correlation within blocks, or None without any.
    """

    voom: VoomResult
    fit: LinearModelFit
    residual_variance: Floats
    residual_df: Floats
    correlation: float | None


@serial_blas()
def voom_linear_model(
    counts: Any,
    design: Design | Any,
    *,
    library_sizes: Any = None,
    span: float | None = None,
    weights: Any = None,
    block: Any = None,
    quality_weights: QualityWeights | None = None,
    normalize: Callable[[Floats], Floats] | None = None,
    n_threads: int | None = None,
) -> VoomFit:
    """Find voom's weights and fit the linear models, as edgeR's `voomLmFit` does (Lun and Smyth 2017).

    A group whose counts of a feature are all zero looks free of noise, which makes the feature's variance too
    small. Such values are left out of the variances, their degrees of freedom and the trend. Quality weights
    and a block correlation are estimated twice, with a new trend in between.

    Args:
        counts: (n_samples, n_features) counts.
        design: A `Design` without random terms, or an (n_samples, p) matrix.
        library_sizes: The effective library sizes. By default, the total counts.
        span: The LOWESS span. By default it shrinks with the number of features.
        weights: Positive prior weights, which multiply the trend's.
        block: A label for each sample. The correlation within blocks is estimated.
        quality_weights: A function from values and weights to the samples' quality weights, such as
            `array_weights` with the design. It cannot be combined with `weights`.
        normalize: As for `voom`.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        The fits. Continue with `moderated_statistics`.

    >>> counts = np.random.default_rng(0).poisson(np.arange(5, 405), size=(6, 400))
    >>> counts[:3, 0] = 0
    >>> voom_linear_model(counts, [[1, 0]] * 3 + [[1, 1]] * 3).residual_df[:2]
    array([2., 4.])
    """
    if weights is not None and quality_weights is not None:
        raise InputError(
            "Prior weights cannot be combined with quality weights that are estimated. Give only one of "
            "weights and quality_weights"
        )
    data = checked_counts(counts, library_sizes, None, n_threads)
    shape = data.values.shape
    prior = precision_weights(weights, shape)
    if span is None:
        span = adaptive_span(shape[1], constants.VOOM_FULL_SPAN_FEATURES)
    span = number_between(span, "span", 0, 1, ends="(]")
    values = log_counts_per_million(data, n_threads, correct_low_counts=False)
    values = values if normalize is None else normalize(values)
    zeros = fitted_zeros(
        data.values, LeastSquares.checked(values, design).basis, data.library_sizes, n_threads
    )
    sparse = np.flatnonzero(zeros.any(axis=0))
    counted = np.where(zeros, np.nan, values) if len(sparse) else values
    shifts = np.log2(padded(data.library_sizes)) - np.log2(1e6)
    x = values.mean(axis=0)
    x[sparse] = feature_means(counted[:, sparse])
    x += shifts.mean()

    def spread(problem: LeastSquares, sigma: Floats, df: Floats) -> None:
        """Replace the standard deviations and df of the features that have such zeros."""
        if len(sparse):
            without = replace(problem, values=counted, is_complete=False).of_features(sparse)
            sigma[sparse], _, df[sparse] = residual_spread(without, n_threads)

    quality, correlation = None, None
    for _ in range(1 if quality_weights is None and block is None else 2):
        related = (None, None) if correlation is None else (block, correlation)
        problem = LeastSquares.checked(values, design, weights if quality is None else quality, *related)
        sigma, precision, df = residual_spread(problem, n_threads)
        spread(problem, sigma, df)
        y, used = np.sqrt(sigma), np.isfinite(sigma)
        if used.sum() < 2:
            raise InputError(
                f"The trend needs two or more genes with residual degrees of freedom, got {used.sum()}. Use "
                "a model with fewer coefficients than samples"
            )
        if len(sparse):
            curve = WeightedLowess(x[used]).curve(y[used], df[used], span, iterations=3)
        else:
            curve = lowess_curve(x[used], y[used], span)
        weights_from_curve(curve, values, precision, shifts, prior, n_threads)
        if quality_weights is not None:
            quality = quality_weights(counted, precision)
            precision *= quality[:, None]
        if block is not None:
            correlation = duplicate_correlation(
                counted, design, block, precision, n_threads=n_threads
            ).consensus

    fit = fit_linear_model(
        read_only(values),
        design,
        read_only(precision),
        block=block,
        correlation=correlation,
        keep_estimates=True,
        n_threads=n_threads,
    )
    sigma, df = np.sqrt(fit.residual_variance), fit.residual_df.copy()
    spread(fit.problem, sigma, df)
    result = VoomResult(
        values, precision, data.library_sizes, span, MeanVarianceTrend(x, y, used, *curve), quality
    )
    return VoomFit(result, fit, np.where(sigma > 0, sigma**2, np.nan), df, correlation)
