"""A linear model for every feature: limma's `lmFit`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cytepool.arrays import Flags, Floats, Frozen, Integers, Labels, read_only, unchanging
from cytepool.errors import InputError
from cytepool.formula import Design
from cytepool.runtime.threads import serial_blas
from cytepool.stats.linear_models.least_squares import LeastSquares, Solution
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.status import PARTLY_ESTIMABLE, Status, status_labels
from cytepool.stats.numerics.validation import feature_matrix, stored_matrix


@dataclass(frozen=True, eq=False)
class LinearModelFit(Frozen):
    """Least-squares fits. Results are NaN for a feature without a fit, and `status` says why.

    Attributes:
        design: The model.
        coefficients: (n_features, p). NaN for one that the feature's observed values do not determine.
        unscaled_standard_errors: (n_features, p) over the residual standard deviation (`stdev.unscaled`).
        residual_variance: (n_features,) for the weights as given (`sigma^2`).
        residual_df: (n_features,) observed values less the rank of the design on them.
        mean_values: (n_features,) unweighted means (`Amean`).
        n_observed: (n_features,) the number of values that are not missing.
        status_codes: (n_features,) members of `Status`.
        coordinates: (p, n_features) the fitted values in an orthonormal basis of the design.
        problem: The checked inputs.
        n_threads: The most threads for what is computed later.
    """

    design: Design
    coefficients: Floats
    unscaled_standard_errors: Floats
    residual_variance: Floats
    residual_df: Floats
    mean_values: Floats
    n_observed: Integers
    status_codes: Integers = field(repr=False)
    coordinates: Floats = field(repr=False)
    problem: LeastSquares = field(repr=False)
    n_threads: int | None = field(repr=False)

    @property
    def values(self) -> Floats:
        """(n_samples, n_features) what was fitted."""
        return read_only(self.problem.values)

    @property
    def weights(self) -> Floats:
        """(n_samples, n_features) the weights as given, or ones."""
        return np.broadcast_to(self.problem.weights, self.values.shape)

    @cached_property
    def status(self) -> Labels:
        """(n_features,) what became of each feature, in words."""
        labels = status_labels(self.status_codes)
        labels[self.has_fit & np.isnan(self.coefficients).any(axis=1)] = PARTLY_ESTIMABLE
        return read_only(labels)

    @cached_property
    def has_fit(self) -> Flags:
        """(n_features,) whether the feature has results."""
        return read_only(_has_fit(self.status_codes))

    @cached_property
    def covariance(self) -> Floats:
        """(n_features, p, p) covariances of the coefficients, on the scale of the data."""
        unscaled = self.problem.covariances(np.eye(self.coefficients.shape[1]), self.n_threads)
        variance = self.residual_variance[:, None] + 0 * self.coefficients  # NaN where they are.
        return read_only(unscaled * variance[:, None] + 0 * variance[:, :, None])

    @property
    @serial_blas()
    def shared_covariance(self) -> Floats:
        """(p, p) limma's `cov.coefficients`: the unscaled covariance without each feature's own weights."""
        problem = self.problem if self.problem.is_shared else self.problem.common
        return problem.to_coefficients @ problem.normal(slice(1)).inverse[:, :, 0] @ problem.to_coefficients.T

    @cached_property
    @serial_blas()
    def fitted_values(self) -> Floats:
        """(n_samples, n_features), also for a constant or exactly reproduced feature."""
        fitted = self.problem.basis @ self.coordinates
        partial = np.flatnonzero(np.isnan(self.coefficients).any(axis=1))
        fitted[:, partial] += 0 * self.values[:, partial]  # These cannot predict their missing values.
        return read_only(fitted)

    @cached_property
    def residuals(self) -> Floats:
        """(n_samples, n_features) values less fitted values."""
        return read_only(self.values - self.fitted_values)

    @cached_property
    def hat_values(self) -> Floats:
        """(n_samples, n_features) the diagonal of the hat matrix, for a fit without blocks."""
        problem, leverages = self._without_blocks, np.empty(self.values.shape)

        def work(features: slice) -> None:
            normal = problem.normal(features)
            variances = normal.variances(problem.basis, leverages[:, features].shape[1])
            leverages[:, features] = normal.weights * variances.T + 0 * self.values[:, features]

        problem.for_features(work, self.n_threads, arrays=3 + problem.basis.shape[1])
        return read_only(leverages)

    @cached_property
    def log_likelihood(self) -> Floats:
        """(n_features,) at the maximum, as R's `logLik` of `lm`, for a fit without blocks."""
        count = np.maximum(self.n_observed, 1)
        log_weights = (np.log(self._without_blocks.weights) * ~np.isnan(self.values)).sum(axis=0)
        variance = self.residual_variance * self.residual_df / count
        return read_only((log_weights - count * (np.log(2 * np.pi * variance) + 1)) / 2)

    @property
    def bic(self) -> Floats:
        """(n_features,) Schwarz's criterion, which counts the coefficients and the residual variance."""
        parameters = self.n_observed - self.residual_df + 1
        return parameters * np.log(np.maximum(self.n_observed, 1)) - 2 * self.log_likelihood

    @property
    def _without_blocks(self) -> LeastSquares:
        if self.problem.blocks is not None:
            raise InputError("Leverages and likelihoods are computed only for a fit without blocks")
        return self.problem


@serial_blas()
def fit_linear_model(
    values: Any,
    design: Design | Any,
    weights: Any = None,
    *,
    block: Any = None,
    correlation: float | None = None,
    keep_estimates: bool = False,
    n_threads: int | None = None,
) -> LinearModelFit:
    """Fit every feature by weighted or generalised least squares, as limma's `lmFit` does.

    Args:
        values: (n_samples, n_features) log expression. A feature is fitted on its values that are not NaN.
        design: A `Design` without random terms, or an (n_samples, p) matrix.
        weights: Positive precision weights, (n_samples,) or (n_samples, n_features).
        block: A label for each sample. Samples of one block are correlated.
        correlation: That correlation, as `duplicate_correlation` estimates it.
        keep_estimates: Whether a feature that the design reproduces exactly keeps its coefficients, their
            unscaled errors and its df. It still has no residual variance, and so no test. The design may
            then have a coefficient for every sample.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        The fits.

    >>> fit = fit_linear_model([[1.0], [3], [6], [8]], [[1, 0], [1, 0], [1, 1], [1, 1]])
    >>> fit.coefficients.round(6), fit.residual_variance.round(6), fit.residual_df
    (array([[2., 5.]]), array([2.]), array([2.]))
    """
    problem = LeastSquares.checked(values, design, weights, block, correlation, may_saturate=keep_estimates)
    problem = replace(
        problem, values=unchanging(problem.values, values), weights=unchanging(problem.weights, weights)
    )
    n_features, size = problem.values.shape[1], problem.basis.shape[1]
    unscaled = np.empty((n_features, size), order="F")
    squares, totals = np.empty((2, n_features))
    n_observed, rank, status = np.empty((3, n_features), dtype=np.int64)
    coordinates = np.empty((size, n_features))

    def work(features: slice) -> None:
        solution = problem.solve(features)
        status[features], n_observed[features] = _status(solution), solution.n_observed
        squares[features], totals[features] = solution.sum_of_squares, solution.values.sum(axis=0)
        coordinates[:, features], rank[features] = solution.coordinates, solution.normal.rank
        unscaled[features] = np.sqrt(
            solution.normal.variances(problem.to_coefficients, len(solution.normal.rank))
        )

    problem.for_features(work, n_threads, "Fitting linear models")
    df = np.where(_has_fit(status), n_observed - rank, np.nan)
    variance, means = squares / df, totals / np.where(n_observed, n_observed, np.nan)
    if keep_estimates:
        df = (n_observed - rank).astype(np.float64)
    else:
        unscaled[np.isnan(df)] = np.nan
    coefficients = (problem.to_coefficients @ coordinates).T
    coefficients[np.isnan(unscaled)] = np.nan
    return LinearModelFit(
        problem.design,
        coefficients,
        unscaled,
        variance,
        df,
        means,
        n_observed,
        status,
        coordinates,
        problem,
        n_threads,
    )


@serial_blas()
def linear_predictions(coefficients: Any, matrix: Any) -> Floats:
    """The values that each feature's coefficients give for the rows of a design.

    Args:
        coefficients: (n_features, p) estimates.
        matrix: An (n_samples, p) design matrix.

    Returns:
        The (n_samples, n_features) values. A feature with a missing coefficient is NaN.

    >>> linear_predictions([[2.0, 5.0]], [[1, 0], [1, 1]]).ravel()
    array([2., 7.])
    """
    coefficients, matrix = _checked_coefficients(coefficients, matrix)
    return matrix @ coefficients


@serial_blas()
def linear_residuals(values: Any, coefficients: Any, matrix: Any) -> Floats:
    """The values less their `linear_predictions`.

    Args:
        values: (n_samples, n_features) log expression.
        coefficients: (n_features, p) estimates.
        matrix: An (n_samples, p) design matrix.

    Returns:
        The (n_samples, n_features) residuals. A gene with a missing coefficient is NaN.

    >>> linear_residuals([[3.0], [7]], [[2.0, 5.0]], [[1, 0], [1, 1]]).ravel()
    array([1., 0.])
    """
    from scipy.linalg.blas import dgemm

    coefficients, matrix = _checked_coefficients(coefficients, matrix)
    values = stored_matrix(values, "values", len(matrix))
    if values.shape[1] != coefficients.shape[1]:
        raise InputError(f"values has {values.shape[1]} genes, but coefficients has {coefficients.shape[1]}")
    return dgemm(-1, coefficients.T, matrix.T, 1, values.T).T


def _checked_coefficients(coefficients: Any, matrix: Any) -> tuple[Floats, Floats]:
    """The coefficients as (p, n_features), and the design matrix."""
    coefficients, matrix = stored_matrix(coefficients, "coefficients"), feature_matrix(matrix, "matrix")
    if coefficients.shape[1] != matrix.shape[1]:
        raise InputError(
            f"There are {coefficients.shape[1]} coefficients, but the design has {matrix.shape[1]} columns"
        )
    return coefficients.T.astype(np.float64, copy=False), matrix


def _has_fit(status: Integers) -> Flags:
    return (status == int(Status.OK)) | (status == int(Status.ILL_CONDITIONED))


def _status(solution: Solution) -> Integers:
    normal, status = solution.normal, np.empty_like(solution.n_observed)
    is_ill = normal.inflation > constants.MAX_COEFFICIENT_CONDITION
    status[:] = np.where(is_ill, int(Status.ILL_CONDITIONED), int(Status.OK))
    if (exact := solution.sum_of_squares == 0).any():
        values = solution.values[:, exact]
        observed = np.broadcast_to(normal.weights, solution.values.shape)[:, exact] > 0
        highest = values.max(axis=0, where=observed, initial=-np.inf)
        spread = highest - values.min(axis=0, where=observed, initial=np.inf)
        is_constant = spread <= constants.ROUNDING * np.abs(highest)
        status[exact] = np.where(is_constant, Status.CONSTANT, Status.EXACT_FIT)
    status[np.isnan(solution.sum_of_squares)] = Status.RANK_DEFICIENT
    status[solution.n_observed <= normal.rank] = Status.TOO_FEW_OBSERVATIONS
    return status


@serial_blas()
def compact_qr(problem: LeastSquares, matrix: Floats) -> tuple[Floats, Floats]:
    """R's `qr` and `qraux` of a design, scaled by the weights and correlations that all genes share.

    LINPACK keeps each Householder vector times the factor that LAPACK keeps beside it.
    """
    scaled: Any = matrix * np.sqrt(problem.weights)
    if problem.blocks is not None:
        correlations = problem.correlation * (problem.blocks[:, None] == problem.blocks)
        np.fill_diagonal(correlations, 1)
        scaled = np.linalg.solve(np.linalg.cholesky(correlations), scaled)
    packed, factors = np.linalg.qr(scaled, mode="raw")
    factors = np.pad(factors, (0, len(packed) - len(factors)))
    return np.triu(packed.T) + np.tril(packed.T, -1) * factors, factors
