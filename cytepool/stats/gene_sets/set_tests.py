"""camera, zenith and fry on a fitted contrast: which statistics and residuals each gives to its test."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Flags, Floats
from cytepool.errors import InputError
from cytepool.stats.gene_sets.competitive import (
    CompetitiveTests,
    competitive_tests,
    hill_z,
    mean_correlations,
    unit_rows,
)
from cytepool.stats.gene_sets.limma_effects import householder_effects, robust_variances
from cytepool.stats.gene_sets.membership import Membership, Sets, among, from_runs
from cytepool.stats.gene_sets.rotation import RotationTests, rotation_tests
from cytepool.stats.gene_sets.strata import Stratum, compared_levels, error_stratum, groupings
from cytepool.stats.linear_models.contrasts import LinearTests, linear_tests
from cytepool.stats.linear_models.fits import LinearModelFit
from cytepool.stats.moderation.moderated_tests import ModeratedTests, Tests, moderated_t_tests, require_tests
from cytepool.stats.moderation.priors.squeezing import VariancePrior, squeeze_variances
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.ordering import trimmed_mean
from cytepool.stats.numerics.validation import choice, real_array
from cytepool.stats.sandwich.robust_tests import Sandwich


def zenith_tests(
    tests: Tests,
    moderated: ModeratedTests,
    sets: Sets,
    *,
    correlation: float | None = None,
    ranks: bool = False,
    like_r: bool = False,
    sandwich: Sandwich | None = None,
) -> CompetitiveTests:
    """Compare each set's z-scores with the other features', as `zenith`.

    The degrees of freedom are the contrast's, before moderation, averaged over the features. An estimated
    correlation is that of the residuals, and applies to the noise alone. For a comparison between donors,
    or other levels of a random term, those are the levels' residuals.

    Args:
        tests: The tests of one contrast, from `linear_tests` or `fixed_effect_tests`.
        moderated: The same tests, moderated. A feature without one is left out.
        sets: For each set, the positions of its features. Or a sparse matrix of sets by features.
        correlation: The mean correlation within a set. By default, each set's is estimated.
        ranks: Whether to use the rank sum test.
        like_r: Whether, as in R, an estimated correlation is always the samples' and inflates the whole
            variance of the z-scores, real effects included.
        sandwich: The check that made `moderated`, if any. Where it corrected the contrast, the residuals and
            the degrees of freedom are those of its clusters. `like_r` ignores it.

    Returns:
        For each set, its difference from the other features, its correlation and its p-value.

    >>> from cytepool.stats import fit_linear_model, variance_prior
    >>> values = np.random.default_rng(0).normal(size=(12, 200))
    >>> values[6:, :20] += 2
    >>> fit = fit_linear_model(values, np.c_[np.ones(12), np.arange(12) >= 6])
    >>> tests = linear_tests(fit, "x2")
    >>> moderated = moderated_t_tests(tests, variance_prior(fit))
    >>> zenith_tests(tests, moderated, [range(20), range(20, 30)]).p_value < 0.001
    array([ True, False])
    """
    tested, members = _tested_members(tests, moderated, sets)
    z, df = moderated.z[tested, 0], float(tests.df[tested].mean())
    if like_r and isinstance(tests, LinearTests):
        z = moderated.t[tested, 0] if ranks else _hill_z(moderated)[tested]
    if correlation is not None:
        return competitive_tests(z, members, correlation, df=min(df, len(z) - 2), ranks=ranks)
    has_blocks = isinstance(tests, LinearTests) and groupings(tests.fit)
    clusters = None if like_r else _corrected_stratum(tests, moderated, sandwich)
    if clusters or has_blocks or (not like_r and compared_levels(tests)):
        return _with_stratum(tests, clusters, z, tested, members, ranks, like_r)
    estimated = _pearson_correlations(members, tests.fit.residuals.T[tested], pairwise=like_r)
    return competitive_tests(
        z, members, estimated, df=min(df, len(z) - 2), ranks=ranks, noise_only=not like_r
    )


def camera_tests(
    tests: Tests,
    moderated: ModeratedTests,
    sets: Sets,
    *,
    correlation: float | None = None,
    ranks: bool = False,
    like_r: bool = False,
    allow_negative: bool = False,
    sandwich: Sandwich | None = None,
) -> CompetitiveTests:
    """Compare each set's z-scores with the other features', as limma's `camera` (Wu and Smyth 2012).

    It takes the arguments of `zenith_tests`, and differs in two things. A correlation is estimated from
    weighted residuals, and one that is given is taken as known, so that it costs no degrees of freedom.
    With `like_r`, a linear model has limma's own statistics and residual effects, if it has no blocks or
    missing values.

    Args:
        tests, moderated, sets, correlation, ranks, like_r, sandwich: As for `zenith_tests`.
        allow_negative: Whether a negative correlation, given or in limma's own effects, narrows the test.

    Returns:
        The tests.

    >>> from cytepool.stats import fit_linear_model, variance_prior
    >>> values = np.random.default_rng(0).normal(size=(12, 200))
    >>> fit = fit_linear_model(values, np.c_[np.ones(12), np.arange(12) >= 6])
    >>> tests = linear_tests(fit, "x2")
    >>> camera_tests(tests, moderated_t_tests(tests, variance_prior(fit)), [range(20)]).df
    10.0
    """
    tested, members = _tested_members(tests, moderated, sets)
    fit = _limma_fit(tests) if like_r and not groupings(tests.fit) else None
    if fit is None:
        z = moderated.z[tested, 0]
    else:
        moderated = moderated_t_tests(linear_tests(fit, tests.contrasts), _limma_prior(fit, moderated))
        z = (moderated.t[:, 0] if ranks else _hill_z(moderated))[tested]
    if correlation is not None:
        return competitive_tests(z, members, correlation, ranks=ranks, allow_negative=allow_negative)
    if fit is None:
        clusters = None if like_r else _corrected_stratum(tests, moderated, sandwich)
        return _with_stratum(tests, clusters, z, tested, members, ranks, like_r)
    residuals = householder_effects(fit, tests.contrasts[0])[tested, 1:]
    df = residuals.shape[1]
    variances = np.maximum(fit.residual_variance[tested], constants.CAMERA_VARIANCE_FLOOR)
    estimated = mean_correlations(members, residuals / np.sqrt(df * variances)[:, None])
    return competitive_tests(
        z, members, estimated, df=min(df, len(z) - 2), ranks=ranks, allow_negative=allow_negative
    )


def fry_tests(
    tests: Tests,
    moderated: ModeratedTests,
    sets: Sets,
    *,
    like_r: bool = False,
    n_threads: int | None = None,
    sandwich: Sandwich | None = None,
    centered: bool = False,
) -> RotationTests:
    """Test that no feature of a set changes, as limma's `fry` (Wu et al. 2010).

    Each feature is scaled by a moderated variance that counts its estimate as one more residual. No
    rotation changes that, so the test keeps its level, and the samples' order does not matter.

    Args:
        tests, moderated, sets, sandwich: As for `zenith_tests`.
        like_r: Whether a linear model without missing values has limma's residual effects, and its variance
            that leaves out the largest of them.
        n_threads: The most threads to use. By default, one for each core.
        centered: Whether `centered_factors` moved the estimates. That moves all genes together, by an amount
            whose error is in no residual. So a set must also change about the estimates' trimmed mean, where
            TMM alone would have put the zero. `like_r` ignores it.

    Returns:
        For each set, `p_value` for a change in one direction and `p_mixed` for changes in any.

    >>> from cytepool.stats import fit_linear_model, variance_prior
    >>> values = np.random.default_rng(0).normal(size=(12, 200))
    >>> values[6:, :20] += np.tile([-2, 2], 10)
    >>> fit = fit_linear_model(values, np.c_[np.ones(12), np.arange(12) >= 6])
    >>> tests = linear_tests(fit, "x2")
    >>> result = fry_tests(tests, moderated_t_tests(tests, variance_prior(fit)), [range(20)])
    >>> result.p_value < 0.05, result.p_mixed < 0.05
    (array([False]), array([ True]))
    """
    tested, members = _tested_members(tests, moderated, sets)
    fit = _limma_fit(tests) if like_r else None
    if fit is not None:
        return limma_fry_tests(
            fit, tests.contrasts[0], sets, covariate=moderated.prior.covariate, n_threads=n_threads
        )
    clusters = None if like_r else _corrected_stratum(tests, moderated, sandwich)
    if not clusters and isinstance(tests, LinearTests) and not tests.exact:
        tests = linear_tests(tests.fit, tests.contrasts)
        moderated = moderated_t_tests(tests, moderated.prior)
    residuals, df = clusters or error_stratum(tests)
    t, df_total = moderated.t[tested], moderated.df_total[tested]
    own_error = (tests.standard_error / moderated.standard_error)[tested]
    if clusters:
        own_error = np.sqrt(moderated.prior.variance / moderated.prior.posterior_variance)[tested, None]
    residual_effects = unit_rows(residuals[tested]) * (np.sqrt(df) * own_error)

    def rotated(t: Floats) -> RotationTests:
        effects = np.hstack([t, residual_effects]) / np.sqrt(1 + (t**2 - 1) / (df_total + 1))
        return rotation_tests(members, effects, df, like_r=False, n_threads=n_threads, uneven=bool(clusters))

    found = rotated(t)
    if like_r or not centered:
        return found
    shift = trimmed_mean(moderated.estimate[tested, 0], constants.TMM_LOG_RATIO_TRIM)
    other = rotated(t - shift / moderated.standard_error[tested])
    p_value = np.where(found.t * other.t < 0, 1, np.maximum(found.p_value, other.p_value))
    return replace(found, p_value=p_value, p_mixed=np.maximum(found.p_mixed, other.p_mixed))


def limma_fry_tests(
    fit: LinearModelFit,
    contrast: Any,
    sets: Sets,
    *,
    standardize: str = "posterior.sd",
    member_weights: Sequence[Any] | None = None,
    n_threads: int | None = None,
    **prior: Any,
) -> RotationTests:
    """limma's `fry` with all its options, on limma's own residual effects.

    Args:
        fit: Linear models of values without gaps. A feature without a fit is left out.
        contrast: (p,) weights on the coefficients.
        sets: As for `zenith_tests`.
        standardize: What each feature is divided by. "residual.sd" is its standard deviation without its
            largest effect. "posterior.sd" moderates that by the prior of the ordinary variances, and "p2" by
            a prior of its own. "none" leaves the features as they are.
        member_weights: For each set, whose positions must then be listed, a number for each member. It
            multiplies the member's effects, so a negative one expects a change in the other direction.
        n_threads: The most threads to use. By default, one for each core.
        prior: Options of `squeeze_variances`, such as `covariate` and `robust`.

    Returns:
        The tests.

    >>> from cytepool.stats import fit_linear_model
    >>> values = np.random.default_rng(0).normal(size=(12, 200))
    >>> values[6:, :20] += np.tile([-2, 2], 10)
    >>> fit = fit_linear_model(values, np.c_[np.ones(12), np.arange(12) >= 6])
    >>> limma_fry_tests(fit, [0, 1], [range(20)], member_weights=[np.tile([-1, 1], 10)]).p_value < 1e-6
    array([ True])
    """
    standardize = choice(standardize, "standardize", ("posterior.sd", "residual.sd", "p2", "none"))
    effects = householder_effects(fit, real_array(contrast, "contrast"))
    if standardize != "none":
        variance, df = robust_variances(effects)
        variance[~fit.has_fit] = np.nan
        if standardize == "p2":
            variance = squeeze_variances(variance, df, **prior).posterior_variance
        elif standardize == "posterior.sd":
            ordinary = squeeze_variances(fit.residual_variance, fit.residual_df, **prior)
            own_share = df / (df + ordinary.prior_df)
            variance = own_share * variance + (1 - own_share) * ordinary.prior_variance
        effects /= np.sqrt(variance)[:, None]
    tested = fit.has_fit
    if member_weights is not None:  # Each member of each set gets a row of its own.
        rows, sizes = np.concatenate([*sets]).astype(np.int64), [len(each) for each in member_weights]
        effects, tested = effects[rows] * np.concatenate(member_weights)[:, None], tested[rows]
        sets = from_runs(np.arange(len(rows)), sizes, len(rows))
    members = among(sets, tested)
    return rotation_tests(members, effects[tested], effects.shape[1] - 1, like_r=True, n_threads=n_threads)


def _tested_members(tests: Tests, moderated: ModeratedTests, sets: Sets) -> tuple[Flags, Membership]:
    """The features that have a test, and the sets among them."""
    require_tests(tests)
    if not isinstance(moderated, ModeratedTests):
        raise TypeError(f"moderated must be ModeratedTests, got {type(moderated).__name__}")
    if moderated.t.shape != (len(tests.t), 1) or len(tests.contrasts) != 1:
        raise InputError("tests and moderated must be those of one contrast, in the same features")
    tested = np.isfinite(moderated.t[:, 0])
    if tested.sum() < 3:
        raise InputError(f"Sets need three or more features with a test, and there are {tested.sum()}")
    return tested, among(sets, tested)


def _corrected_stratum(tests: Tests, moderated: ModeratedTests, sandwich: Sandwich | None) -> Stratum | None:
    """If the contrast got the sandwich variance, the clusters' scores and the df that those are worth."""
    scores = None if sandwich is None else sandwich.cluster_scores(tests)
    if scores is None:
        return None
    df = np.median(moderated.prior.df[np.isfinite(moderated.t[:, 0])])
    return Stratum(scores, int(np.clip(round(df), 1, scores.shape[1])))


def _with_stratum(
    tests: Tests,
    clusters: Stratum | None,
    z: Floats,
    tested: Flags,
    members: Membership,
    ranks: bool,
    like_r: bool,
) -> CompetitiveTests:
    """The test with the correlations, and no more than the degrees of freedom, of the contrast's stratum."""
    residuals, df = clusters or error_stratum(tests)
    estimated = mean_correlations(members, unit_rows(residuals[tested]))
    least = min(df, float(tests.df[tested].mean()), len(z) - 2)
    return competitive_tests(z, members, estimated, df=least, ranks=ranks, noise_only=not like_r)


def _pearson_correlations(members: Membership, residuals: Floats, *, pairwise: bool) -> Floats:
    """Each set's mean correlation. A missing residual is zero or, with `pairwise`, left out pair by pair."""
    missing = np.isnan(residuals)
    centred = np.nan_to_num(residuals - np.nanmean(residuals, axis=1, keepdims=True))
    correlations = mean_correlations(members, unit_rows(centred))
    for s in np.flatnonzero((members @ missing.any(axis=1) > 0) & pairwise & ~np.isnan(correlations)):
        pairs = pd.DataFrame(residuals[members[[s]].indices].T).corr().to_numpy()
        correlations[s] = np.nan_to_num(pairs[np.triu_indices(len(pairs), 1)]).mean()
    return correlations


def _hill_z(moderated: ModeratedTests) -> Floats:
    return hill_z(moderated.t[:, 0], moderated.df_total[:, 0])


def _limma_fit(tests: Tests) -> LinearModelFit | None:
    """The fit, if limma's set tests can take it: a linear model in which no tested feature lacks a value."""
    fit = tests.fit
    is_complete = (fit.n_observed[fit.has_fit] == fit.design.n_samples).all()
    return fit if isinstance(fit, LinearModelFit) and is_complete else None


def _limma_prior(fit: LinearModelFit, moderated: ModeratedTests) -> VariancePrior:
    """limma's set tests estimate a prior of their own, which is never robust. A trend carries over."""
    return squeeze_variances(fit.residual_variance, fit.residual_df, covariate=moderated.prior.covariate)
