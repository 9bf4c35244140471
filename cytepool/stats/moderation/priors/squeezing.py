"""Shrink the features' variances towards a prior estimated from all of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Flags, Floats, Frozen, Integers
from cytepool.errors import InputError
from cytepool.stats.moderation.priors.likelihood import fit_likelihood
from cytepool.stats.moderation.priors.moments import fit_moments, fit_winsorized
from cytepool.stats.moderation.priors.scaled_f import ScaledF
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.validation import choice, real_array, switch

PRIOR_ESTIMATORS = ("moments", "likelihood")


@dataclass(frozen=True, eq=False)
class VariancePrior(Frozen):
    """Variances, their prior and their posterior. A feature without a fit is NaN in every array.

    Attributes:
        variance: (n_features,) the variances that were moderated.
        df: (n_features,) their degrees of freedom.
        covariate: (n_features,) what the prior variance follows, or None without a trend.
        prior_variance: limma's s2.prior: a float, or one value per feature with a trend or strata.
        prior_df: limma's df.prior: a float, possibly infinite, or one value per feature with strata or if
            a robust fit finds outliers. With fewer than three features it is 0, and each variance is its own
            prior.
        posterior_variance: (n_features,) limma's s2.post.
        prior_estimator: "moments" or "likelihood".
        strata: (n_features,) a number for each set of features that has a prior of its own, or None.
    """

    variance: Floats
    df: Floats
    covariate: Floats | None
    prior_variance: Floats | float
    prior_df: Floats | float
    posterior_variance: Floats
    prior_estimator: str
    strata: Integers | None = None

    @property
    def typical_df(self) -> Floats:
        """(n_features,) the prior df of the features in each one's stratum that are no outliers."""
        strata = np.zeros(len(self.df), dtype=np.int64) if self.strata is None else self.strata
        largest = np.full(strata.max() + 1, np.nan)
        np.fmax.at(largest, strata, self.prior_df)
        return largest[strata]

    def capped(self, most_df: Floats | float) -> "VariancePrior":
        """The prior and posterior with no more than `most_df` prior degrees of freedom.

        Args:
            most_df: The limit: one number, or one for each feature.

        Returns:
            A new prior, with the posterior variances that follow from it.

        >>> print(squeeze_variances([0.1, 0.5, 1.0, 2.0, 9.0], df=4).capped(1.0).prior_df)
        1.0
        """
        prior_df = np.minimum(self.prior_df, most_df)
        posterior = _posterior(self.variance, self.df, ScaledF(self.prior_variance, prior_df))
        return replace(self, prior_df=prior_df, posterior_variance=posterior)


def _posterior(variance: Floats, df: Floats, prior: ScaledF) -> Floats:
    own_share = df / (df + prior.df)
    return own_share * variance + (1 - own_share) * prior.scale


def _per_feature(value: ArrayLike, name: str, n_features: int) -> Floats:
    array = real_array(value, name)
    if array.shape != (n_features,):
        raise InputError(f"{name} must have one value per feature, shape ({n_features},), got {array.shape}")
    return array


def require_some_fit(fitted: Flags) -> None:
    """Refuse to make a prior from no features."""
    if not fitted.any():
        raise InputError("No feature has a fit with residual degrees of freedom: nothing can be moderated")


def checked_covariate(covariate: ArrayLike | None, fitted: Flags) -> Floats | None:
    """A copy of a trend's covariate, which is NaN for the features without a fit and finite for the rest."""
    if covariate is None:
        return None
    array = _per_feature(covariate, "The trend's covariate", len(fitted))
    if not np.isfinite(array[fitted]).all():
        raise InputError("The trend's covariate must be finite for every feature that has a fit")
    return np.where(fitted, array, np.nan)


def _require_not_negative(array: Floats, name: str) -> None:
    wrong = (array < 0) | np.isinf(array)
    if wrong.any():
        raise InputError(f"{name} must be finite and not negative, got {array[wrong][0]}")


def _tail_proportions(winsor_tail_p: ArrayLike) -> Floats:
    tails = real_array(winsor_tail_p, "winsor_tail_p")
    if tails.shape not in ((), (1,), (2,)) or not ((tails > 0) & (tails < 0.5)).all():
        raise InputError(f"winsor_tail_p must be one or two proportions in (0, 0.5), got {winsor_tail_p!r}")
    return np.full(2, tails)


def _estimate(
    variance: Floats,
    df: Floats,
    covariate: Floats | None,
    robust: bool,
    tails: Floats,
    estimator: str,
    n_threads: int | None,
) -> ScaledF:
    if len(variance) < constants.MIN_PRIOR_FEATURES:
        return ScaledF(variance, 0.0)
    if estimator == "likelihood":
        return fit_likelihood(variance, df, covariate, robust, n_threads)
    shared_df = float(df[0]) if np.ptp(df) == 0 else df
    if robust:
        return fit_winsorized(variance, shared_df, covariate, tails)
    return fit_moments(variance, shared_df, covariate)


def _estimate_by_strata(
    strata: Integers, variance: Floats, df: Floats, covariate: Floats | None, *settings: Any
) -> ScaledF:
    scale, prior_df = np.empty((2, len(variance)))
    for stratum in np.unique(strata):
        own = strata == stratum
        trend = None if covariate is None else covariate[own]
        scale[own], prior_df[own] = _estimate(variance[own], df[own], trend, *settings)
    return ScaledF(scale, prior_df)


def _spread_over(fitted: Flags, values: Floats | float) -> Floats:
    if isinstance(values, np.ndarray) and values.shape == fitted.shape:
        return values
    result = np.full(len(fitted), np.nan)
    result[fitted] = values
    return result


def squeeze_variances(
    variance: ArrayLike,
    df: ArrayLike,
    *,
    covariate: ArrayLike | None = None,
    robust: bool = False,
    winsor_tail_p: ArrayLike = (0.05, 0.1),
    prior_estimator: str | None = None,
    strata: ArrayLike | None = None,
    n_threads: int | None = 1,
) -> VariancePrior:
    """Empirical Bayes posterior variances, as limma's `squeezeVar` (Smyth 2004).

    Args:
        variance: (n_features,) sample variances. A feature with NaN, or with no degrees of freedom, stays
            out of the prior and has no posterior.
        df: Their degrees of freedom: one number, or one per feature.
        covariate: (n_features,) values along which the prior variance follows a smooth trend.
        robust: Whether to protect the prior from outlying variances, and shrink those less
            (Phipson et al. 2016).
        winsor_tail_p: The lower and upper tail proportions that the robust moment estimator Winsorizes.
        prior_estimator: "moments" (limma's `legacy = TRUE`), "likelihood" (Chen et al. 2025), or None
            for moments if all the degrees of freedom are equal and the likelihood otherwise.
        strata: A number for each feature. Those that share one get a prior of their own.
        n_threads: The most threads to use; None for every core.

    Returns:
        The `prior_variance`, the `prior_df` and each feature's `posterior_variance`.

    >>> prior = squeeze_variances([0.1, 0.5, 1.0, 2.0, 9.0], df=4)
    >>> prior.prior_estimator, round(prior.prior_df, 2)
    ('moments', 1.68)
    """
    variance = real_array(variance, "variance")
    if variance.ndim != 1:
        raise InputError(f"variance must have one value per feature, got shape {variance.shape}")
    df = real_array(df, "df")
    df = _per_feature(df if df.ndim else np.full(len(variance), df), "df", len(variance))
    _require_not_negative(variance, "variance")
    _require_not_negative(df, "df")
    robust, tails = switch(robust, "robust"), _tail_proportions(winsor_tail_p)
    fitted = ~np.isnan(variance) & (df > 0)
    require_some_fit(fitted)
    variance, df = variance[fitted], df[fitted]
    covariate = checked_covariate(covariate, fitted)
    if prior_estimator is None:
        prior_estimator = "moments" if np.ptp(df) == 0 else "likelihood"
    estimator = choice(prior_estimator, "prior_estimator", PRIOR_ESTIMATORS)

    trend = None if covariate is None else covariate[fitted]
    settings = robust, tails, estimator, n_threads
    if strata is None:
        codes, prior = None, _estimate(variance, df, trend, *settings)
    else:
        codes = np.unique(_per_feature(strata, "strata", len(fitted)), return_inverse=True)[1]
        prior = _estimate_by_strata(codes[fitted], variance, df, trend, *settings)
    scale, prior_df = prior
    return VariancePrior(
        variance=_spread_over(fitted, variance),
        df=_spread_over(fitted, df),
        covariate=covariate,
        prior_variance=_spread_over(fitted, scale)
        if np.ndim(scale) or covariate is not None
        else float(scale),
        prior_df=_spread_over(fitted, prior_df) if np.ndim(prior_df) else float(prior_df),
        posterior_variance=_spread_over(fitted, _posterior(variance, df, prior)),
        prior_estimator=estimator,
        strata=codes,
    )
