"""The two ways to moderate a fit: its residual variance, as limma and dream do, or each contrast's own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Flags, Floats, Frozen, Integers
from cytepool.stats.linear_models.fits import LinearModelFit
from cytepool.stats.mixed_models import MixedModelFit
from cytepool.stats.moderation.priors.squeezing import (
    PRIOR_ESTIMATORS,
    VariancePrior,
    checked_covariate,
    require_some_fit,
    squeeze_variances,
)
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.validation import choice, number_between, real_array, switch


def _covariate(trend: bool | ArrayLike, mean_values: Floats) -> Floats | None:
    if np.ndim(trend) == 0:
        return mean_values if switch(trend, "trend") else None
    return real_array(trend, "trend")


def _with_enough_df(fit: LinearModelFit | MixedModelFit, min_residual_df: float) -> Flags:
    return fit.residual_df >= number_between(min_residual_df, "min_residual_df", 0, np.inf, ends="[)")


def _checked_limit(most_df: float) -> float:
    return number_between(most_df, "most_df", 0, np.inf, ends="[]")


def _abundance(fit: LinearModelFit | MixedModelFit) -> Floats:
    """The log2 of each gene's mean count per million, from log2 values.

    The mean of the logarithms would take a gene that is off in half of the samples for a rare one. But its
    tests lean on the samples in which it is on, and there it varies as an abundant gene does.
    """
    highest = np.fmax.reduce(fit.values, axis=0)
    shares = np.exp2(fit.values - highest)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(highest + np.log2(shares.sum(axis=0, where=shares > 0) / fit.n_observed))


def _strata(abundance: Floats, included: Flags) -> Integers:
    """Strata of abundance: the 300 highest genes, those down to rank 900, to rank 2,700, and so on.

    In a shallow library the variance of a rare gene is counting noise, which is nearly the same in all of
    them, while that of an abundant gene is its own. One prior for both is too sure of the abundant ones.
    """
    descending, ranks, rank = np.sort(abundance[included])[::-1], [], constants.FIRST_STRATUM
    while 1.5 * rank <= len(descending):
        ranks.append(rank - 1)
        rank *= constants.STRATUM_GROWTH
    # Genes with the same counts in other samples have means that differ only by rounding. They stay together.
    edges = np.unique(descending[ranks]) - 1e-9 * np.abs(descending).max(initial=0)
    return np.digitize(np.nan_to_num(abundance), edges)


def variance_prior(
    fit: LinearModelFit | MixedModelFit,
    *,
    trend: bool | ArrayLike = False,
    robust: bool = False,
    winsor_tail_p: ArrayLike = (0.05, 0.1),
    prior_estimator: str | None = None,
    min_residual_df: float = 0.0,
    low_counts: bool = False,
    most_df: float = np.inf,
) -> VariancePrior:
    """Moderate a fit's residual variances, once for all its tests.

    The prior is the distribution of all genes' variances, and a gene's posterior is its own variance moved
    towards that. A linear model's variances are taken as they are, as limma does. A mixed model's are those
    of an observation of the feature's average weight, as in dream.

    Args:
        fit: From `fit_linear_model` or `fit_mixed_model`.
        trend: Whether the prior variance follows the features' means, or an (n_features,) covariate.
        robust, winsor_tail_p, prior_estimator: As for `squeeze_variances`.
        min_residual_df: Features with fewer residual degrees of freedom stay out of the prior, and their
            moderated tests are NaN. dreamlet uses 1.
        low_counts: Whether strata of abundance get priors of their own, by default by likelihood. Log2
            counts per million need that if many genes have only a few counts.
        most_df: A limit on the prior degrees of freedom.

    Returns:
        The `prior_variance`, the `prior_df` and each feature's `posterior_variance`.

    >>> from cytepool.stats import Design, fit_linear_model
    >>> values = np.random.default_rng(0).normal(size=(6, 100))
    >>> variance_prior(fit_linear_model(values, Design.from_matrix(np.ones((6, 1))))).prior_estimator
    'moments'
    """
    if not isinstance(fit, LinearModelFit | MixedModelFit):
        raise TypeError(f"fit must be a LinearModelFit or a MixedModelFit, got {type(fit).__name__}")
    variance = fit.residual_variance / (fit.mean_weights if isinstance(fit, MixedModelFit) else 1)
    included = _with_enough_df(fit, min_residual_df)
    strata = _strata(_abundance(fit), included & fit.has_fit) if switch(low_counts, "low_counts") else None
    prior = squeeze_variances(
        np.where(included, variance, np.nan),
        fit.residual_df,
        covariate=_covariate(trend, fit.mean_values),
        robust=robust,
        winsor_tail_p=winsor_tail_p,
        prior_estimator="likelihood" if prior_estimator is None and low_counts else prior_estimator,
        strata=strata,
    )
    return prior if most_df == np.inf else prior.capped(_checked_limit(most_df))


@dataclass(frozen=True, eq=False)
class ContrastPrior(Frozen):
    """How each contrast of a mixed model gets a prior of its own, at the time when it is tested.

    Attributes:
        included: (n_features,) whether the feature is moderated. The tests of the others are NaN.
        covariate: (n_features,) what the prior variances follow, or None without a trend.
        robust: Whether the priors are protected from outlying variances.
        prior_estimator: "moments" or "likelihood".
        low_counts: The fit, if it is moderated as low counts need. Otherwise None.
        most_df: A limit on the prior degrees of freedom.
    """

    included: Flags
    covariate: Floats | None
    robust: bool
    prior_estimator: str
    low_counts: MixedModelFit | None = None
    most_df: float = np.inf

    def squeeze(
        self,
        variance: Floats,
        boundary_bias: Floats,
        unscaled: Floats,
        df: Floats,
        n_threads: int | None,
        unadjusted: Floats | None = None,
    ) -> tuple[VariancePrior, ...]:
        """The prior and posterior of each column of (n_features, n_contrasts) variances over `unscaled`.

        Holding a random effect's variance at zero makes the residual variance too small, and the prior would
        spread that to all features. So a variance is first raised by its `boundary_bias`. Too few features
        for a prior stay as they are.

        With low counts the donors' variance is lost in the counting noise, so half of all fits hold it at
        zero, and the variances between donors are too large on average. There the bias may also lower one.
        A fit whose random effects are all zero is weighted least squares, so it needs no adjustment either.

        Args:
            variance: The squared standard errors.
            boundary_bias: How much too small each is, because a random effect's variance was held at zero.
            unscaled: What each would be with a residual variance of 1 and no random effects.
            df: The degrees of freedom of each.
            n_threads: The most threads to use. None is one for each core.
            unadjusted: The variances before Kenward and Roger's adjustment, if they have one.

        Returns:
            For each contrast, its prior and the posterior variances.

        >>> variance = np.random.default_rng(0).chisquare(4, size=(60, 1)) / 4
        >>> prior, ones = ContrastPrior(np.ones(60, bool), None, False, "likelihood"), np.ones((60, 1))
        >>> (squeezed,) = prior.squeeze(variance, 0 * ones, ones, 4 * ones, 1)
        >>> bool(squeezed.posterior_variance.std() < variance.std())
        True
        """
        has_prior = (self.included[:, None] & (variance > 0)).sum(axis=0) >= constants.MIN_PRIOR_FEATURES
        change = np.maximum(boundary_bias, 0)
        if self.low_counts is not None:
            is_least_squares = ~self.low_counts.variance_components.any(axis=1, keepdims=True)
            adjustment = 0 if unadjusted is None else (variance - unadjusted) * is_least_squares
            change = np.maximum(boundary_bias - adjustment, (constants.LEAST_VARIANCE_SHARE - 1) * variance)
        scaled = (variance + change * has_prior) / unscaled
        return tuple(self._squeeze_one(scaled[:, k], df[:, k], n_threads) for k in range(df.shape[1]))

    @cached_property
    def _abundance(self) -> Floats | None:
        return None if self.low_counts is None else _abundance(self.low_counts)

    def _squeeze_one(self, variance: Floats, df: Floats, n_threads: int | None) -> VariancePrior:
        tested = self.included & (variance > 0) & (df > 0)
        if not (count := np.count_nonzero(tested)):
            blank = np.full(len(df), np.nan)
            return VariancePrior(blank, blank, None, 1.0, 0.0, blank, self.prior_estimator)
        prior = squeeze_variances(
            np.where(tested, variance, np.nan),
            np.where(tested, df, np.nan),
            covariate=self.covariate if count >= constants.CONTRAST_TREND_FEATURES else None,
            robust=self.robust,
            prior_estimator=self.prior_estimator,
            strata=None if self._abundance is None else _strata(self._abundance, tested),
            n_threads=n_threads,
        )
        return prior.capped(min(constants.CONTRAST_PRIOR_DF_PER_FEATURE * count, self.most_df))


Prior = VariancePrior | ContrastPrior
"""What `moderated_t_tests` and `f_tests` moderate by: the result of either of the `MODERATIONS`."""


def contrast_prior(
    fit: LinearModelFit | MixedModelFit,
    *,
    trend: bool | ArrayLike = True,
    robust: bool = True,
    prior_estimator: str | None = None,
    min_residual_df: float = 0.0,
    low_counts: bool = False,
    most_df: float = np.inf,
) -> Prior:
    """Moderate each contrast's own variance. Pass the result to `moderated_t_tests` or `f_tests`.

    The error of a comparison between donors comes mostly from the donors' variance. Moderating only the
    residual variance would add degrees of freedom to that comparison without making its error any better
    known. So here each contrast l has its own variance, SE^2 / l'(X'WX)^-1 l, on its test's own degrees of
    freedom, and that variance is moderated. The p-values are calibrated for `ddf="kenward-roger-weighted"`.
    Without random terms this variance is the residual variance for every contrast, and the result is
    `variance_prior`'s.

    Args:
        fit: From `fit_mixed_model` or `fit_linear_model`.
        trend: As for `variance_prior`. Fewer than 50 features get no trend.
        robust, min_residual_df, most_df: As for `variance_prior`.
        prior_estimator: "moments", or by default "likelihood".
        low_counts: As for `variance_prior`. The variances are then also freed from the bound at zero, as
            `ContrastPrior.squeeze` describes.

    Returns:
        The settings with which each contrast's prior is estimated when it is tested.

    >>> import pandas as pd
    >>> from cytepool.stats import Design, fit_mixed_model, fixed_effect_tests, moderated_t_tests
    >>> samples = pd.DataFrame({"donor": list("aabbccdd"), "arm": [0] * 4 + [1] * 4})
    >>> values = np.random.default_rng(0).normal(size=(8, 40))
    >>> fit = fit_mixed_model(values, Design.from_formula("~ arm + (1|donor)", samples))
    >>> tests = fixed_effect_tests(fit, "arm", "kenward-roger-weighted")
    >>> print(moderated_t_tests(tests, contrast_prior(fit)).df_total.max().round(6))
    12.0
    """
    if not isinstance(fit, MixedModelFit):
        return variance_prior(
            fit,
            trend=trend,
            robust=robust,
            prior_estimator=prior_estimator,
            min_residual_df=min_residual_df,
            low_counts=low_counts,
            most_df=most_df,
        )
    included = _with_enough_df(fit, min_residual_df)
    require_some_fit(included)
    estimator = "likelihood" if prior_estimator is None else prior_estimator
    return ContrastPrior(
        included,
        checked_covariate(_covariate(trend, fit.mean_values), included),
        switch(robust, "robust"),
        choice(estimator, "prior_estimator", PRIOR_ESTIMATORS),
        fit if switch(low_counts, "low_counts") else None,
        _checked_limit(most_df),
    )


MODERATIONS: dict[str, Callable[..., Prior]] = {"contrast": contrast_prior, "residual": variance_prior}
"""The moderations by name. Each takes a fit, and the arguments of `contrast_prior`."""
