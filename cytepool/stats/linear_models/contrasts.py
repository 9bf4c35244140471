"""t-tests of contrasts of linear models: limma's `contrasts.fit`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cytepool.arrays import Floats, Frozen, Labels, read_only
from cytepool.errors import InputError
from cytepool.formula import Design, contrast_matrix
from cytepool.runtime.threads import serial_blas
from cytepool.stats.linear_models.fits import LinearModelFit
from cytepool.stats.linear_models.least_squares import LeastSquares
from cytepool.stats.numerics.distributions import t_tail
from cytepool.stats.numerics.validation import real_array, switch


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
        return read_only(self.covariance_of(slice(None), self.fit.n_threads))

    def covariance_of(self, features: slice, n_threads: int | None = 1) -> Floats:
        """`covariance[features]`, without computing the rest.

        Args:
            features: A slice of the features.
            n_threads: The most threads to use. None is one for each core.

        Returns:
            (n_chosen, n_contrasts, n_contrasts) the covariance of each feature's estimates.

        >>> from cytepool.stats import fit_linear_model
        >>> fit = fit_linear_model([[1.0], [3], [6], [8]], [[1, 0], [1, 0], [0, 1], [0, 1]])
        >>> linear_tests(fit, "x2 - x1").covariance_of(slice(1)).round(6)
        array([[[2.]]])
        """
        errors = self.standard_error[features]
        correlations = _correlations(self.unscaled_covariance_of(features, n_threads))
        return correlations * errors[:, :, None] * errors[:, None, :]

    def unscaled_covariance_of(self, features: slice, n_threads: int | None = 1) -> Floats:
        """The covariances for a residual variance of 1 that give these features their correlations.

        Args:
            features: A slice of the features.
            n_threads: The most threads to use. None is one for each core.

        Returns:
            (n_chosen, n_contrasts, n_contrasts) matrices, as a read-only array.

        >>> from cytepool.stats import fit_linear_model
        >>> fit = fit_linear_model([[1.0], [3], [6], [8]], [[1, 0], [1, 0], [0, 1], [0, 1]])
        >>> linear_tests(fit, "x2 - x1").unscaled_covariance_of(slice(1)).round(6)
        array([[[1.]]])
        """
        problem = self.fit.problem.of_features(features) if self.exact else self.fit.problem.common
        shape = (len(self.t[features]), len(self.contrasts), len(self.contrasts))
        return np.broadcast_to(problem.covariances(self.contrasts, n_threads), shape)

    def with_contrasts(self, contrasts: Any) -> "LinearTests":
        """Tests of other contrasts of the same fits.

        Args:
            contrasts: Names, expressions or a matrix, as `contrast_matrix` takes.

        Returns:
            The tests of those contrasts alone.

        >>> from cytepool.stats import fit_linear_model
        >>> fit = fit_linear_model([[1.0], [3], [6], [8]], [[1, 0], [1, 0], [0, 1], [0, 1]])
        >>> linear_tests(fit).with_contrasts("x2 - x1").estimate.round(6)
        array([[5.]])
        """
        return linear_tests(self.fit, contrasts, exact=self.exact)


@serial_blas()
def linear_tests(fit: LinearModelFit, contrasts: Any = None, *, exact: bool = True) -> LinearTests:
    """Test contrasts of the coefficients of linear models.

    Args:
        fit: From `fit_linear_model`.
        contrasts: Names, expressions or a matrix, as `contrast_matrix` takes. By default, every coefficient.
        exact: With False, every feature's coefficients are taken to correlate as they would without
            observation weights or missing values, as in limma's `contrasts.fit` and F-tests.

    Returns:
        The `estimate`, `standard_error`, `df` and `t` of each feature and contrast, before moderation.

    >>> from cytepool.stats import fit_linear_model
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
    elif exact:
        unscaled = np.sqrt(fit.problem.variances(matrix, fit.n_threads))
    else:
        unscaled = np.sqrt(
            _approximate_variances(fit.unscaled_standard_errors, fit.shared_covariance, matrix)
        )
    errors = unscaled * np.sqrt(fit.residual_variance)[:, None]
    estimate = fit.coordinates.T @ (matrix @ fit.problem.to_coefficients).T + 0 * errors
    return LinearTests(
        fit, matrix, names, exact, estimate, errors, fit.residual_df[:, None] + 0 * errors, estimate / errors
    )


@serial_blas()
def contrast_estimates(
    coefficients: Any, unscaled_standard_errors: Any, covariance: Any, contrasts: Any
) -> tuple[Floats, Floats, Floats]:
    """limma's `contrasts.fit` on the plain arrays of any fit, with the approximation of `exact=False`.

    Args:
        coefficients: (n_features, p) estimates. A missing one spoils only the contrasts that use it.
        unscaled_standard_errors: Their standard errors over the residual standard deviation.
        covariance: (p, p) the unscaled covariance that all features are taken to share.
        contrasts: (n_contrasts, p) weights on the coefficients.

    Returns:
        The first three arguments, for the contrasts.

    >>> contrast_estimates([[1.0, 4.0]], [[3.0, 4.0]], np.eye(2), [[-1, 1]])
    (array([[3.]]), array([[5.]]), array([[2.]]))
    """
    coefficients, covariance = real_array(coefficients, "coefficients"), real_array(covariance, "covariance")
    errors, contrasts = real_array(unscaled_standard_errors, "errors"), real_array(contrasts, "contrasts")
    if contrasts.ndim != 2 or not contrasts.shape[1:] == coefficients.shape[1:] == covariance.shape[1:]:
        raise InputError(
            "contrasts, coefficients and covariance must each have a column for each coefficient"
        )
    missing = np.isnan(coefficients)
    estimate = np.where(missing, 0, coefficients) @ contrasts.T
    estimate[missing @ np.abs(contrasts.T) > 0] = np.nan
    return (
        estimate,
        np.sqrt(_approximate_variances(errors, covariance, contrasts)) + 0 * estimate,
        contrasts @ covariance @ contrasts.T,
    )


def _approximate_variances(errors: Floats, covariance: Floats, contrasts: Floats) -> Floats:
    """a'Ra, for a the contrast times the feature's standard errors and R the common correlations."""
    correlations = _correlations(covariance[None])[0]
    variances = np.empty((len(errors), len(contrasts)))
    for k, contrast in enumerate(contrasts):
        used = np.flatnonzero(contrast)
        scaled = errors[:, used] * contrast[used]
        variances[:, k] = np.einsum("gp,gp->g", scaled @ correlations[np.ix_(used, used)], scaled)
    return variances


def _correlations(covariance: Floats) -> Floats:
    errors = np.sqrt(np.einsum("gcc->gc", covariance))
    return covariance / (errors[:, :, None] * errors[:, None, :])


def unweighted_covariance(design: Design, contrasts: Floats) -> Floats:
    """L (X'X)^-1 L': the unscaled covariance of some contrasts, without weights or random terms.

    Args:
        design: Gives X.
        contrasts: (n_contrasts, p) the weights of its coefficients, L.

    Returns:
        (n_contrasts, n_contrasts) what dream reports as `cov.coefficients`.

    >>> unweighted_covariance(Design.from_matrix(np.ones((4, 1))), np.eye(1))
    array([[0.25]])
    """
    return LeastSquares.of(design, np.ones((design.n_samples, 1)), None, True).covariances(contrasts, 1)[0]
