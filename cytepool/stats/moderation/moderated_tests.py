"""Moderated t-tests of linear and mixed models: `eBayes`."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Floats, Frozen, read_only
from cytepool.errors import InputError
from cytepool.stats.linear_models.contrasts import LinearTests
from cytepool.stats.linear_models.least_squares import LeastSquares
from cytepool.stats.mixed_models import FixedEffectTests
from cytepool.stats.moderation.fit_priors import ContrastPrior, Prior
from cytepool.stats.moderation.log_odds import effect_prior_variance, log_odds
from cytepool.stats.moderation.priors.squeezing import VariancePrior, squeeze_variances
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.distributions import log_f_tail, signed_z, t_tail
from cytepool.stats.numerics.ordering import quantile
from cytepool.stats.numerics.validation import number_between, real_array

Tests = LinearTests | FixedEffectTests


def pooled_df(prior: VariancePrior) -> Floats:
    """limma's total df: the residual plus the prior's, but no more than all features have together.

    Args:
        prior: From `variance_prior` or `squeeze_variances`.

    Returns:
        (n_features,) the degrees of freedom of a linear model's moderated tests.

    >>> from cytepool.stats import squeeze_variances
    >>> pooled_df(squeeze_variances([0.1, 0.5, 1.0, 2.0, 9.0], df=4)).round(1)
    array([5.7, 5.7, 5.7, 5.7, 5.7])
    """
    return np.minimum(prior.df + prior.prior_df, prior.df.sum(where=~np.isnan(prior.df)))


@dataclass(frozen=True, eq=False)
class ModeratedTests(Frozen):
    """Moderated t-tests. Rows are features and columns contrasts; a feature without a fit is NaN.

    `p_value`, `z`, `lods` and `coefficient_prior_variance` are computed when first read.

    Attributes:
        priors: The variances behind each contrast's tests.
        estimate: The contrasts' estimates, which moderation leaves as they are.
        standard_error: Their standard errors with the posterior variance.
        df_total: The degrees of freedom of `t`.
        t: The moderated t-statistics.
        proportion: The assumed proportion of non-zero contrasts behind `lods`.
        stdev_coef_lim: The limits for the standard deviation of a non-zero contrast.
        n_threads: The most threads for what is computed later.
    """

    priors: tuple[VariancePrior, ...]
    estimate: Floats
    standard_error: Floats
    df_total: Floats
    t: Floats
    proportion: float
    stdev_coef_lim: Floats
    n_threads: int | None = field(default=1, repr=False)

    @property
    def prior(self) -> VariancePrior:
        """The first of `priors`. Where the residual variance was moderated, they are all the same."""
        return self.priors[0]

    @cached_property
    def p_value(self) -> Floats:
        """Two-sided p-values."""
        return read_only(2 * t_tail(np.abs(self.t), self.df_total, self.n_threads))

    @cached_property
    def z(self) -> Floats:
        """Normal statistics with the same signs and p-values: topTable's z.std."""
        return read_only(signed_z(self.t, log_f_tail(self.t**2, 1, self.df_total, self.p_value)))

    def of_contrast(self, position: int) -> "ModeratedTests":
        """The tests of one contrast, whose p-values and log-odds then cost nothing for the others.

        Args:
            position: The number of its column, from 0.

        Returns:
            Tests with one column.

        >>> moderated_statistics(np.eye(3), np.ones(3), [0.2, 1.0, 5.0], 4).of_contrast(1).t.shape
        (3, 1)
        """
        names = ("estimate", "standard_error", "df_total", "t")
        columns = {name: getattr(self, name)[:, position, None] for name in names}
        return replace(self, priors=(self.priors[position],), **columns)

    @cached_property
    def _odds(self) -> tuple[Floats, Floats]:
        variances, lods = np.empty(len(self.priors)), np.empty(self.t.shape, order="F")
        for k, prior in enumerate(self.priors):
            t, df = self.t[:, k], pooled_df(prior)
            unscaled = self.standard_error[:, k] ** 2 / prior.posterior_variance
            limits = self.stdev_coef_lim**2 / _median(prior.prior_variance)
            variances[k] = effect_prior_variance(t, unscaled, df, self.proportion, limits)
            normal = np.asarray(prior.prior_df) > constants.NORMAL_LODS_PRIOR_DF
            lods[:, k] = log_odds(t, 1 + variances[k] / unscaled, df, normal, self.proportion)
        return read_only(variances), read_only(lods)

    @property
    def coefficient_prior_variance(self) -> Floats:
        """(n_contrasts,) the unscaled prior variance of a non-zero contrast: limma's var.prior."""
        return self._odds[0]

    @property
    def lods(self) -> Floats:
        """The log-odds that each contrast is not zero: the B-statistic."""
        return self._odds[1]


def _median(values: Floats | float) -> Floats | float:
    return quantile(values[~np.isnan(values)], 0.5) if isinstance(values, np.ndarray) else values


def _moderate(
    estimate: Floats,
    standard_error: Floats,
    df_total: Floats,
    priors: tuple[VariancePrior, ...],
    proportion: float,
    stdev_coef_lim: ArrayLike,
    n_threads: int | None = 1,
) -> ModeratedTests:
    limits = real_array(stdev_coef_lim, "stdev_coef_lim")
    if limits.shape != (2,) or not (0 <= limits[0] <= limits[1] and np.isfinite(limits[0])):
        raise InputError(
            f"stdev_coef_lim must be two limits with 0 <= lower <= upper, got {stdev_coef_lim!r}"
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        t = estimate / standard_error
    df_total = np.where(np.isnan(t), np.nan, df_total)
    proportion = number_between(proportion, "proportion", 0, 1)
    return ModeratedTests(priors, estimate, standard_error, df_total, t, proportion, limits.copy(), n_threads)


def require_tests(tests: Tests) -> None:
    """Refuse anything but the tests of at least one contrast."""
    if not isinstance(tests, Tests):
        raise TypeError(f"tests must be LinearTests or FixedEffectTests, got {type(tests).__name__}")
    if len(tests.contrasts) == 0:
        raise InputError("tests must have at least one contrast")


def require_prior_of(tests: Tests, prior: Prior) -> None:
    """Refuse a prior that cannot be that of these tests."""
    if not isinstance(prior, Prior):
        raise TypeError(
            f"prior must be the result of variance_prior or contrast_prior, got {type(prior).__name__}"
        )
    count = len(prior.df if isinstance(prior, VariancePrior) else prior.included)
    if count != len(tests.estimate):
        raise InputError(f"The prior has {count} features, but the tests have {len(tests.estimate)}")
    if isinstance(prior, ContrastPrior) and isinstance(tests, LinearTests):
        raise InputError("The prior is that of a mixed model, but the tests are those of a linear model")


def without_random_terms(tests: Tests) -> LeastSquares:
    """The fixed effects alone under the weights as given, whose covariances set the scale of a contrast."""
    fit = tests.fit
    return LeastSquares.of(fit.design, fit.values, fit.weights, fit.n_observed.min() == len(fit.values))


def _unscaled_variances(tests: FixedEffectTests, n_threads: int | None) -> Floats:
    """l'(X'WX)^-1 l. The fit has those of single coefficients."""
    if (np.count_nonzero(tests.contrasts, axis=1) == 1).all():
        return (
            tests.fit.unscaled_variances[:, tests.contrasts.nonzero()[1]] * tests.contrasts.sum(axis=1) ** 2
        )
    return without_random_terms(tests).variances(tests.contrasts, n_threads)


def moderated_t_tests(
    tests: Tests,
    prior: Prior,
    *,
    proportion: float = 0.01,
    stdev_coef_lim: ArrayLike = (0.1, 4.0),
    n_threads: int | None = None,
) -> ModeratedTests:
    """Put the posterior variances into the t-tests of a linear or a mixed model, as `eBayes` does.

    A linear model's df are limma's, capped at the sum of all residual df. A mixed model's are
    those of each test plus its prior's, without a cap.

    Args:
        tests: From `linear_tests` or `fixed_effect_tests`.
        prior: `variance_prior` or `contrast_prior` of their fit.
        proportion, stdev_coef_lim: As for `moderated_statistics`.
        n_threads: The most threads to use; None for every core.

    Returns:
        The moderated `t`, `standard_error`, `df_total`, `p_value` and log-odds `lods` of each feature and
        contrast.

    >>> from cytepool.stats import Design, fit_linear_model, linear_tests, variance_prior
    >>> values = np.random.default_rng(0).normal(size=(6, 100))
    >>> fit = fit_linear_model(values, Design.from_matrix(np.ones((6, 1))))
    >>> moderated_t_tests(linear_tests(fit, None), variance_prior(fit)).p_value.shape
    (100, 1)
    """
    require_tests(tests)
    require_prior_of(tests, prior)
    if isinstance(prior, ContrastPrior):
        assert isinstance(tests, FixedEffectTests)
        unscaled = _unscaled_variances(tests, n_threads)
        variance, unadjusted = tests.standard_error**2, tests._unadjusted_variance
        priors = prior.squeeze(variance, tests.boundary_bias, unscaled, tests.df, n_threads, unadjusted)
        standard_error = np.sqrt(unscaled * np.transpose([each.posterior_variance for each in priors]))
        df_total = np.transpose([each.df + each.prior_df for each in priors])
    else:
        priors = (prior,) * len(tests.contrasts)
        standard_error = tests.standard_error * np.sqrt(prior.posterior_variance / prior.variance)[:, None]
        is_linear = isinstance(tests, LinearTests)
        df_total = pooled_df(prior)[:, None] if is_linear else tests.df + np.reshape(prior.prior_df, (-1, 1))
    return _moderate(tests.estimate, standard_error, df_total, priors, proportion, stdev_coef_lim, n_threads)


def moderated_statistics(
    coefficients: ArrayLike,
    stdev_unscaled: ArrayLike,
    residual_variance: ArrayLike,
    residual_df: ArrayLike,
    *,
    test_df: ArrayLike | None = None,
    proportion: float = 0.01,
    stdev_coef_lim: ArrayLike = (0.1, 4.0),
    covariate: ArrayLike | None = None,
    robust: bool = False,
    winsor_tail_p: ArrayLike = (0.05, 0.1),
    prior_estimator: str | None = None,
) -> ModeratedTests:
    """limma's `eBayes` on the plain arrays of any linear model fit (Smyth 2004).

    Args:
        coefficients: (n_features, n_contrasts) estimates.
        stdev_unscaled: Their standard errors over the residual standard deviation: the same shape, or
            (n_contrasts,) if the features share them.
        residual_variance: (n_features,) sigma squared, NaN for a feature without a fit.
        residual_df: Its degrees of freedom: one number, or one per feature.
        test_df: For a mixed model, each test's own degrees of freedom, in the shape of `coefficients`. The
            prior's are added to them without limma's cap, as in dream.
        proportion: The assumed proportion of non-zero contrasts, in (0, 1). Only `lods` depends on it.
        stdev_coef_lim: Lower and upper limits for the standard deviation of a non-zero contrast.
        covariate, robust, winsor_tail_p, prior_estimator: As for `squeeze_variances`. limma's
            `trend = TRUE` takes the features' means as the covariate.

    Returns:
        The moderated `t`, `standard_error`, `df_total`, `p_value` and log-odds `lods` of each feature and
        contrast.

    >>> tests = moderated_statistics([[2.0], [0.1], [-0.4]], [0.5], [0.2, 1.0, 5.0], 4)
    >>> tests.p_value.round(3).ravel()
    array([0.001, 0.84 , 0.691])
    """
    prior = squeeze_variances(
        residual_variance,
        residual_df,
        covariate=covariate,
        robust=robust,
        winsor_tail_p=winsor_tail_p,
        prior_estimator=prior_estimator,
    )
    estimate, unscaled = (
        real_array(coefficients, "coefficients"),
        real_array(stdev_unscaled, "stdev_unscaled"),
    )
    if estimate.ndim != 2 or len(estimate) != len(prior.df) or not estimate.size:
        raise InputError(f"coefficients must have shape ({len(prior.df)}, n_contrasts), got {estimate.shape}")
    if unscaled.shape not in (estimate.shape, estimate.shape[1:]):
        raise InputError(
            f"stdev_unscaled must have shape {estimate.shape} or {estimate.shape[1:]}, got {unscaled.shape}"
        )
    if np.isinf(estimate).any() or ((unscaled <= 0) | np.isinf(unscaled)).any():
        raise InputError("coefficients must be finite, and stdev_unscaled finite and positive (or NaN)")
    standard_error = unscaled * np.sqrt(prior.posterior_variance)[:, None]
    df_total, priors = pooled_df(prior)[:, None], (prior,) * estimate.shape[1]
    if test_df is not None:
        df_total = real_array(test_df, "test_df") + np.reshape(prior.prior_df, (-1, 1))
    return _moderate(estimate.copy("K"), standard_error, df_total, priors, proportion, stdev_coef_lim)
