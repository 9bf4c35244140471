"""A linear model for every feature, and t-tests of its contrasts: limma's `lmFit` and `contrasts.fit`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cytepool.arrays import Flags, Floats, Frozen, Integers, Labels, read_only, unchanging
from cytepool.blas import serial_blas
from cytepool.formula import Design, contrast_matrix
from cytepool.stats.linear_models.least_squares import ROUNDING, LeastSquares, Solution
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.distributions import t_tail
from cytepool.stats.numerics.status import PARTLY_ESTIMABLE, Status, status_labels
from cytepool.stats.numerics.validation import switch

_FITTED = (Status.OK, Status.ILL_CONDITIONED)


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
        return read_only(np.isin(self.status_codes, _FITTED))

    @cached_property
    def covariance(self) -> Floats:
        """(n_features, p, p) covariances of the coefficients, on the scale of the data."""
        return linear_tests(self).covariance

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


def fit_linear_model(
    values: Any,
    design: Design | Any,
    weights: Any = None,
    *,
    block: Any = None,
    correlation: float | None = None,
    n_threads: int | None = None,
) -> LinearModelFit:
    """Fit every feature by weighted or generalised least squares, as limma's `lmFit` does.

    Args:
        values: (n_samples, n_features) log expression. A feature is fitted on its values that are not NaN.
        design: A `Design` without random terms, or an (n_samples, p) matrix.
        weights: Positive precision weights, (n_samples,) or (n_samples, n_features).
        block: A label for each sample. Samples of one block are correlated.
        correlation: That correlation, as `duplicate_correlation` estimates it.
        n_threads: The most threads to use. By default, one for each core.

    >>> fit = fit_linear_model([[1.0], [3], [6], [8]], [[1, 0], [1, 0], [1, 1], [1, 1]])
    >>> fit.coefficients.round(6), fit.residual_variance.round(6), fit.residual_df
    (array([[2., 5.]]), array([2.]), array([2.]))
    """
    problem = LeastSquares.checked(values, design, weights, block, correlation)
    problem = replace(
        problem, values=unchanging(problem.values, values), weights=unchanging(problem.weights, weights)
    )
    n_features, size = problem.values.shape[1], problem.basis.shape[1]
    coefficients, unscaled = np.empty((2, n_features, size))
    variance, df, means = np.empty((3, n_features))
    n_observed, status = np.empty((2, n_features), dtype=np.int64)
    coordinates = np.empty((size, n_features))

    def work(features: slice) -> None:
        solution = problem.solve(features)
        status[features], n_observed[features] = _status(solution), solution.n_observed
        blank = np.where(np.isin(status[features], _FITTED), 0, np.nan)
        df[features] = solution.n_observed - solution.normal.rank + blank
        variance[features] = solution.sum_of_squares / df[features]
        variances = solution.normal.variances(problem.to_coefficients, len(blank))
        unscaled[features] = np.sqrt(variances + blank[:, None])
        coefficients[features] = (problem.to_coefficients @ solution.coordinates).T + 0 * unscaled[features]
        means[features] = solution.values.sum(axis=0) / np.where(
            solution.n_observed, solution.n_observed, np.nan
        )
        coordinates[:, features] = solution.coordinates

    problem.for_features(work, n_threads, "Fitting linear models")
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


def _status(solution: Solution) -> Integers:
    normal, count = solution.normal, len(solution.n_observed)
    status = np.full(count, Status.OK)
    status[np.broadcast_to(normal.inflation > constants.MAX_COEFFICIENT_CONDITION, count)] = (
        Status.ILL_CONDITIONED
    )
    exact = np.flatnonzero(solution.sum_of_squares == 0)
    values, observed = (
        solution.values[:, exact],
        np.broadcast_to(normal.weights, solution.values.shape)[:, exact] > 0,
    )
    highest = values.max(axis=0, where=observed, initial=-np.inf)
    spread = highest - values.min(axis=0, where=observed, initial=np.inf)
    status[exact] = np.where(spread <= ROUNDING * np.abs(highest), Status.CONSTANT, Status.EXACT_FIT)
    status[np.isnan(solution.sum_of_squares)] = Status.RANK_DEFICIENT
    status[solution.n_observed <= normal.rank] = Status.TOO_FEW_OBSERVATIONS
    return status


@dataclass(frozen=True, eq=False)
class LinearTests(Frozen):
    """Unmoderated t-tests. Rows are features and columns are contrasts.

    Attributes:
        fit: The fits tested.
        contrasts: (n_contrasts, p) weights on the coefficients.
        contrast_names: Their names.
        exact: Whether covariances are each feature's own, or limma's approximation.
        estimate: The contrasts' values. NaN if a feature's observed values do not determine one.
        standard_error: Their standard errors.
        df: The residual degrees of freedom.
        t: Estimates over standard errors.
    """

    fit: LinearModelFit = field(repr=False)
    contrasts: Floats
    contrast_names: tuple[str, ...]
    exact: bool
    estimate: Floats
    standard_error: Floats
    df: Floats
    t: Floats

    @property
    def status(self) -> Labels:
        """(n_features,) that of the fit."""
        return self.fit.status

    @cached_property
    def p_value(self) -> Floats:
        """Two-sided p-values."""
        return read_only(2 * t_tail(np.abs(self.t), self.df))

    @cached_property
    def covariance(self) -> Floats:
        """(n_features, n_contrasts, n_contrasts) covariances of the estimates, on the scale of the data."""
        result = np.empty((*self.estimate.shape, len(self.contrasts)))

        def work(features: slice) -> None:
            result[features] = self.covariance_of(features)

        self.fit.problem.for_features(work, self.fit.n_threads)
        return read_only(result)

    @serial_blas()
    def covariance_of(self, features: slice) -> Floats:
        """`covariance[features]`, without computing the rest."""
        problem, errors = self.fit.problem, self.standard_error[features]
        inverse = problem.normal(features).inverse if self.exact else _common_inverse(problem)
        correlations = _correlations(self.contrasts @ problem.to_coefficients, inverse)
        return correlations * errors[:, :, None] * errors[:, None, :]

    def with_contrasts(self, contrasts: Any) -> "LinearTests":
        """Tests of other contrasts of the same fits."""
        return linear_tests(self.fit, contrasts, exact=self.exact)


@serial_blas()
def linear_tests(fit: LinearModelFit, contrasts: Any = None, *, exact: bool = True) -> LinearTests:
    """Test contrasts of the coefficients of linear models.

    Args:
        fit: From `fit_linear_model`.
        contrasts: Names, expressions or a matrix, as `contrast_matrix` takes. By default, every coefficient.
        exact: With False, every feature's coefficients are taken to correlate as they would without
            observation weights or missing values, as in limma's `contrasts.fit` and F-tests.

    >>> fit = fit_linear_model([[1.0], [3], [6], [8]], [[1, 0], [1, 0], [0, 1], [0, 1]])
    >>> linear_tests(fit, "x2 - x1").t.round(3)
    array([[3.536]])
    """
    if not isinstance(fit, LinearModelFit):
        raise TypeError(f"fit must be a LinearModelFit, got {type(fit).__name__}")
    names, matrix = contrast_matrix(fit.design, contrasts)
    exact = switch(exact, "exact")
    if (np.count_nonzero(matrix, axis=1) == 1).all():
        unscaled = fit.unscaled_standard_errors[:, np.nonzero(matrix)[1]] * np.abs(matrix).sum(axis=1)
    else:
        unscaled = np.sqrt(_exact_variances(fit, matrix) if exact else _approximate_variances(fit, matrix))
    errors = unscaled * np.sqrt(fit.residual_variance)[:, None]
    estimate = fit.coordinates.T @ (matrix @ fit.problem.to_coefficients).T + 0 * errors
    return LinearTests(
        fit, matrix, names, exact, estimate, errors, fit.residual_df[:, None] + 0 * errors, estimate / errors
    )


def _exact_variances(fit: LinearModelFit, contrasts: Floats) -> Floats:
    in_basis = contrasts @ fit.problem.to_coefficients
    variances = np.empty((len(fit.coefficients), len(contrasts)))

    def work(features: slice) -> None:
        variances[features] = fit.problem.normal(features).variances(in_basis, len(variances[features]))

    fit.problem.for_features(work, fit.n_threads)
    return variances


def _approximate_variances(fit: LinearModelFit, contrasts: Floats) -> Floats:
    """a'Ra, for a the contrast times the feature's standard errors and R the common correlations."""
    correlations = _correlations(fit.problem.to_coefficients, _common_inverse(fit.problem))[0]
    variances = np.empty((len(fit.coefficients), len(contrasts)))
    for k, contrast in enumerate(contrasts):
        used = np.flatnonzero(contrast)
        scaled = fit.unscaled_standard_errors[:, used] * contrast[used]
        variances[:, k] = np.einsum("gp,gp->g", scaled @ correlations[np.ix_(used, used)], scaled)
    return variances


def _common_inverse(problem: LeastSquares) -> Floats:
    """The inverse of the normal equations if all features share it, or else of the unweighted ones."""
    if problem.is_shared:
        return problem.normal(slice(None)).inverse
    return problem.normal_for(np.ones((len(problem.basis), 1))).inverse


def _correlations(contrasts: Floats, inverse: Floats) -> Floats:
    """(g, c, c) correlations of the estimates of contrasts that are given in the basis."""
    covariance = (contrasts @ np.tensordot(contrasts, inverse, axes=1)).transpose(2, 0, 1)
    errors = np.sqrt(np.einsum("gcc->gc", covariance))
    return covariance / (errors[:, :, None] * errors[:, None, :])
