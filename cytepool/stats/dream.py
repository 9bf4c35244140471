"""dream (Hoffman and Roussos 2021): limma-voom with a linear mixed model for every feature.

The steps, with variancePartition's names for them:

1. `voom_with_dream_weights` (voomWithDreamWeights) fits every feature's log counts per million by maximum
   likelihood. It smooths the square roots of the residual standard deviations against the mean log counts,
   and reads each observation's weight off that trend at its fitted value, random effects included.
2. `fit_mixed_model` and `fixed_effect_tests` (dream) fit by REML with those weights, and test contrasts on
   Kenward and Roger's degrees of freedom below 20 samples and on Satterthwaite's from there on.
3. `moderated_fixed_effect_tests` (eBayes and topTable) shrinks the residual variance of an observation of
   average weight towards a prior, on the fit's residual degrees of freedom. A t-test gets its own degrees
   of freedom plus the prior's, without limma's cap.

Where this differs from variancePartition on purpose:

- The LOWESS span follows the number of features. `span=0.5` is variancePartition's.
- z stays exact beyond a p-value of 1e-300, where topTable stops at 37.07.
- A feature that the model reproduces exactly has no fit. It stays out of the trend and the prior, its
  weights are read at its values, and its tests are NaN.
- Every feature's F-test has its own denominator degrees of freedom. F is the mean square of r uncorrelated
  moderated t-statistics, one for each eigenvector of the contrasts' correlation matrix. With nu_m their
  degrees of freedom and E = sum nu_m / (nu_m - 2), F has 2 E / (E - r), as in lmerTest. topTable gives all
  features those of the first feature's first contrast. The standardized F uses the rank r.
- The fallback from Kenward and Roger's method looks at the exact condition number, not at R's estimate.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Floats, Frozen, read_only
from cytepool.errors import InputError
from cytepool.formula import Design
from cytepool.stats.inference.joint_tests import f_tests
from cytepool.stats.mixed_models import FixedEffectTests, fit_mixed_model_means
from cytepool.stats.moderation.fit_priors import variance_prior
from cytepool.stats.moderation.moderated_tests import moderated_t_tests
from cytepool.stats.numerics import constants, validation
from cytepool.stats.weights.precision_weights import Span, VoomResult, weights_from_fits


def _scaled_to_mean_one(weights: ArrayLike | None, counts: ArrayLike) -> Floats | None:
    if weights is None:
        return None
    given = validation.precision_weights(weights, validation.stored_matrix(counts, "counts").shape)
    assert given is not None
    scaled = given / given.mean(axis=0)
    return read_only(scaled[:, 0] if scaled.shape[1] == 1 else scaled)


def voom_with_dream_weights(
    counts: ArrayLike,
    design: Design,
    *,
    library_sizes: ArrayLike | None = None,
    norm_factors: ArrayLike | None = None,
    offsets: ArrayLike | None = None,
    span: Span = None,
    weights: ArrayLike | None = None,
    method: str = "ml",
    depth_correction: bool = False,
    correct_low_counts: bool = False,
    prior_counts: ArrayLike = constants.VOOM_PRIOR_COUNT,
    normalize: Callable[[Floats], Floats] | None = None,
    n_threads: int | None = None,
) -> VoomResult:
    """voom's precision weights, with a mixed model of every feature behind the trend.

    Go on with `fit_mixed_model(result.log_cpm, design, weights=result.weights)`, which is quicker with
    `start=result.fit`.

    Args:
        counts: (n_samples, n_features) finite, non-negative counts of at least two features.
        design: A `Design` with random terms. For one without, use `voom`.
        library_sizes: By default, each sample's total count.
        norm_factors: Multiply the library sizes; by default ones.
        offsets: In place of both, the natural logarithm of a library size for each of the counts.
        span: The LOWESS span, in (0, 1]. By default it is chosen as in `voom`; variancePartition uses 0.5,
            and dreamlet "auto".
        weights: Finite, positive prior weights, (n_samples,) or (n_samples, n_features). Each feature's are
            divided by their mean. They weight the fits behind the trend and multiply the weights returned,
            as with `rescaleWeightsAfter = TRUE`.
        method: "ml", as in variancePartition, or "reml".
        depth_correction: Whether to place each feature on the trend nearer its harmonic mean count, if the
            libraries are very uneven. voom's weights then fall too steeply, and p-values are too small.
        correct_low_counts: Whether to remove the bias of the logarithm at low counts, as `log_cpm` can,
            to keep the trend above the lowest hundredth of its points, and to remove the biases of groups
            that differ in depth.
        normalize: A function that normalises the log counts per million, as for `voom`.
        prior_counts: What is added to a count before its logarithm is taken: one number, or one per sample.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        The `log_cpm` and their `weights`, both (n_samples, n_features), and the trend behind the weights.

    Raises:
        TypeError: If an argument has the wrong type, or is or holds a masked array.
        ValueError: If a shape or value is not as described above, the design cannot be fitted, fewer than two
            features with counts have a fit, or the trend is not positive where a weight is read from it.

    >>> import pandas as pd
    >>> design = Design.from_formula("~ (1|donor)", pd.DataFrame({"donor": list("aabbccdd")}))
    >>> counts = np.random.default_rng(0).poisson(np.arange(10, 60), size=(8, 50))
    >>> voom_with_dream_weights(counts, design).weights.shape
    (8, 50)
    """
    if not isinstance(design, Design):
        raise TypeError(f"design must be a Design, got {type(design).__name__}")
    if not design.random_terms:
        raise InputError("The design has no random effects: use voom for it")
    validation.require_sample_order(
        design, counts=counts, library_sizes=library_sizes, norm_factors=norm_factors, weights=weights
    )
    prior_weights, fits = _scaled_to_mean_one(weights, counts), []

    def fit(log_cpm: Floats) -> tuple[Floats, Floats]:
        validation.feature_matrix(log_cpm, "counts", design.n_samples)
        values, fitted = read_only(log_cpm), np.empty(log_cpm.shape)
        fits.append(fit_mixed_model_means(values, design, prior_weights, method, n_threads, fitted=fitted))
        return np.sqrt(fits[0].residual_variance), fitted

    result = weights_from_fits(
        counts,
        fit,
        library_sizes=library_sizes,
        norm_factors=norm_factors,
        offsets=offsets,
        span=span,
        prior_weights=prior_weights,
        design=design,
        depth_correction=depth_correction,
        correct_low_counts=correct_low_counts,
        prior_counts=prior_counts,
        normalize=normalize,
        overwrite_fitted=True,
        n_threads=n_threads,
    )
    return replace(result, fit=fits[0])


@dataclass(frozen=True, eq=False)
class ModeratedFixedEffectTests(Frozen):
    """dream's moderated tests. Rows are features and columns are contrasts; the arrays are read-only.

    Attributes:
        tests: The tests that were moderated, with their fit, contrasts and degrees of freedom.
        residual_variance_at_mean_weight: (n_features,) the variances that were moderated,
            `fit.residual_variance / fit.mean_weights`: dream's sigma^2.
        residual_df: (n_features,) their degrees of freedom: dream's rdf.
        prior_variance: s2.prior: a float, or one value per feature with a trend.
        prior_df: df.prior: a float, possibly infinite, or one per feature if a robust fit finds outliers.
        posterior_variance: (n_features,) s2.post.
        t: The t-statistics with the posterior variance in place of the residual variance.
        df_total: Their degrees of freedom, those of `tests` plus the prior's.
        p_value: Their two-sided p-values.
        lods: The log-odds that each contrast is not zero: limma's B, for these variances on `residual_df`.
        z: Normal statistics with the same signs and p-values: topTable's z.std.
        coefficient_prior_variance: (n_contrasts,) the unscaled prior variance of a non-zero contrast.
        proportion: The assumed proportion of non-zero contrasts behind `lods`.
        prior_estimator: "moments" or "likelihood".
        f_statistic: (n_features,) the moderated F-statistic of all the contrasts at once.
        f_df1: Its numerator degrees of freedom: the number of linearly independent contrasts.
        f_df2: (n_features,) its denominator degrees of freedom, as the module's docstring describes.
        f_p_value: (n_features,) its p-value.
        standardized_f_statistic: (n_features,) the F-statistic on infinite denominator degrees of freedom
            with the same p-value: topTable's F.std.
    """

    tests: FixedEffectTests
    residual_variance_at_mean_weight: Floats
    residual_df: Floats
    prior_variance: Floats | float
    prior_df: Floats | float
    posterior_variance: Floats
    t: Floats
    df_total: Floats
    p_value: Floats
    lods: Floats
    z: Floats
    coefficient_prior_variance: Floats
    proportion: float
    prior_estimator: str
    f_statistic: Floats
    f_df1: int
    f_df2: Floats
    f_p_value: Floats
    standardized_f_statistic: Floats


def moderated_fixed_effect_tests(
    tests: FixedEffectTests,
    *,
    proportion: float = 0.01,
    stdev_coef_lim: ArrayLike = (0.1, 4.0),
    trend: bool | ArrayLike = False,
    robust: bool = False,
    winsor_tail_p: ArrayLike = (0.05, 0.1),
    prior_estimator: str | None = None,
) -> ModeratedFixedEffectTests:
    """Moderate the t-tests of a mixed model by empirical Bayes, and F-test their contrasts together.

    Args:
        tests: From `fixed_effect_tests`. To F-test some of the contrasts, pass the tests of those alone.
        proportion: The assumed proportion of non-zero contrasts, in (0, 1).
        stdev_coef_lim: Lower and upper limits for the standard deviation of a non-zero contrast.
        trend: Whether the prior variance follows the features' mean expression, or an (n_features,)
            covariate for it to follow.
        robust: Whether to protect the prior from outlying variances.
        winsor_tail_p: The tail proportions that the robust moment estimator Winsorizes.
        prior_estimator: "moments", "likelihood", or None for limma's choice: see `squeeze_variances`.

    Returns:
        Each contrast's moderated t-statistic, degrees of freedom and p-value, the prior, and the F-test.

    Raises:
        TypeError: If `tests` is not a `FixedEffectTests`, or an option is masked or has the wrong type.
        ValueError: If there are no contrasts, an option is invalid, or no feature has a fit.

    >>> import pandas as pd
    >>> from cytepool.stats import fit_mixed_model, fixed_effect_tests
    >>> samples = pd.DataFrame({"donor": list("aabbccdd"), "time": [0, 1] * 4})
    >>> values = np.random.default_rng(0).normal(size=(8, 50))
    >>> fit = fit_mixed_model(values, Design.from_formula("~ time + (1|donor)", samples))
    >>> result = moderated_fixed_effect_tests(fixed_effect_tests(fit, "time"))
    >>> result.p_value.shape, result.prior_estimator
    ((50, 1), 'likelihood')
    """
    if not isinstance(tests, FixedEffectTests):
        raise TypeError(f"tests must be a FixedEffectTests, got {type(tests).__name__}")
    prior = variance_prior(
        tests.fit, trend=trend, robust=robust, winsor_tail_p=winsor_tail_p, prior_estimator=prior_estimator
    )
    single = moderated_t_tests(tests, prior, proportion=proportion, stdev_coef_lim=stdev_coef_lim)
    joint = f_tests(tests, prior, n_threads=1)
    return ModeratedFixedEffectTests(
        tests=tests,
        residual_variance_at_mean_weight=prior.variance,
        residual_df=prior.df,
        prior_variance=prior.prior_variance,
        prior_df=prior.prior_df,
        posterior_variance=prior.posterior_variance,
        t=single.t,
        df_total=single.df_total,
        p_value=single.p_value,
        lods=single.lods,
        z=single.z,
        coefficient_prior_variance=single.coefficient_prior_variance,
        proportion=single.proportion,
        prior_estimator=prior.prior_estimator,
        f_statistic=joint.statistic,
        f_df1=joint.df1,
        f_df2=joint.df2,
        f_p_value=joint.p_value,
        standardized_f_statistic=joint.standardized,
    )
