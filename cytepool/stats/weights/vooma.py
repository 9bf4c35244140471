"""Precision weights for log expression that is not from counts: limma's `vooma` (Law 2013)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cytepool.arrays import Floats, Frozen
from cytepool.errors import InputError
from cytepool.formula import Design
from cytepool.runtime.threads import serial_blas
from cytepool.stats.linear_models.least_squares import LeastSquares
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.smoothers import adaptive_span, lowess_curve
from cytepool.stats.numerics.validation import number_between, real_array
from cytepool.stats.weights.precision_weights import MeanVarianceTrend, residual_spread, weights_from_curve


@dataclass(frozen=True, eq=False)
class VoomaResult(Frozen):
    """Precision weights, and the trend that they are from.

    Attributes:
        weights: (n_samples, n_features) the weights.
        span: The span of the trend.
        trend: The trend. Its `mean_log_count` is the mean value, or its combination with the predictor.
    """

    weights: Floats
    span: float
    trend: MeanVarianceTrend


@serial_blas()
def vooma(
    values: Any,
    design: Design | Any,
    *,
    predictor: Any = None,
    span: float | str | None = None,
    block: Any = None,
    correlation: float | None = None,
    n_threads: int | None = None,
) -> VoomaResult:
    """Precision weights for log expression, from the trend of variance with mean: limma's `vooma`.

    Args:
        values: (n_samples, n_features) log expression, without missing values.
        design: A `Design` without random terms, or an (n_samples, p) matrix.
        predictor: (n_samples, n_features) anything else that predicts a value's precision, such as the log
            of its number of peptides. The trend then follows the best linear combination of the two.
        span: The LOWESS span. By default it shrinks with the number of features, as `voom`'s does.
            "legacy" is the slightly smaller default of limma before 3.60.
        block: As for `voom`.
        correlation: As for `voom`.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        The weights and their trend.

    >>> values = np.random.default_rng(0).normal(np.linspace(1, 10, 400), np.linspace(2, 0.2, 400), (6, 400))
    >>> weights = vooma(values, np.ones((6, 1))).weights
    >>> bool(weights[0, -1] > 20 * weights[0, 0])
    True
    """
    problem = LeastSquares.checked(values, design, None, block, correlation)
    values, n_features = problem.values, problem.values.shape[1]
    if not problem.is_complete or n_features < 2:
        raise InputError("vooma needs two or more genes, and no missing or infinite value")
    if span is None:
        span = adaptive_span(n_features, constants.VOOM_FULL_SPAN_FEATURES)
    span = (
        adaptive_span(n_features, 10, power=0.5)
        if span == "legacy"
        else number_between(span, "span", 0, 1, ends="(]")
    )
    sigma, fitted, _ = residual_spread(problem, n_threads)
    x, y = values.mean(axis=0), np.sqrt(sigma)
    if predictor is not None:
        predictor = real_array(predictor, "predictor")
        if predictor.shape != values.shape or not np.isfinite(predictor).all():
            raise InputError(f"predictor must have a finite number for each value, in shape {values.shape}")
        columns = np.column_stack([np.ones(n_features), x, predictor.mean(axis=0)])
        slopes = np.linalg.lstsq(columns, y, rcond=None)[0]
        x, fitted = (
            columns @ slopes,
            np.ascontiguousarray(slopes[0] + slopes[1] * fitted + slopes[2] * predictor),
        )
    curve = lowess_curve(x, y, span)
    weights_from_curve(curve, values, fitted, np.zeros(len(values)), None, n_threads)
    return VoomaResult(fitted, span, MeanVarianceTrend(x, y, np.ones(n_features, dtype=bool), *curve))
