"""The moderation of each contrast's own variance, against the formulas written out with n x n matrices."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from scipy import stats as distributions

from cytepool import stats
from cytepool.errors import InputError
from rparity.dense import DenseModel
from tests.stats.mixed_models.studies import responses

KR = "kenward-roger-weighted"


@cache
def fitted(n_features=60, missing=0.05, weighted=True, donors=12, formula="~ arm + visit + (1|donor)"):
    """Three arms between donors, and three visits within."""
    rng, (donor, visit) = np.random.default_rng(0), np.divmod(np.arange(3 * donors), 3)
    samples = pd.DataFrame({"donor": donor, "visit": visit, "arm": donor % 3}).astype(str)
    design = stats.Design.from_formula(formula, samples)
    values, weights = responses(rng, design, n_features)
    values[rng.random(values.shape) < missing] = np.nan
    values += rng.normal(size=n_features) + 2 * np.outer(visit == 1, np.arange(n_features) < 10)
    return stats.fit_mixed_model(
        values, design, weights * rng.uniform(1, 3, n_features) if weighted else None
    )


def dense_covariances(fit, rows):
    """Each feature's adjusted and unscaled covariance of the contrasts, and a function for their df."""
    models = [DenseModel(fit.design, y, w) for y, w in zip(fit.values.T, fit.weights.T, strict=True)]
    found = [m.uncertainty(m.parameters_of(fit, g), KR) for g, m in enumerate(models)]
    x, seen = fit.design.matrix, np.where(np.isnan(fit.values), 0, fit.weights)
    adjusted = np.array([rows @ each.covariance @ rows.T for each in found])
    unscaled = np.array([rows @ np.linalg.inv(x.T * w @ x) @ rows.T for w in seen.T])
    return adjusted, unscaled, lambda contrasts: np.array([each.df(contrasts) for each in found])


def dense_boundary_bias(fit, row):
    """The change in the contrast's variance along one step of Fisher's scoring."""
    for g, (y, w) in enumerate(zip(fit.values.T, fit.weights.T, strict=True)):
        model = DenseModel(fit.design, y, w)
        yield model.boundary_bias(model.parameters_of(fit, g), row[None])[0]


def dense_t(fit, row):
    """The moderated t-statistics of one contrast, their df and their standard errors."""
    adjusted, unscaled, df_of = dense_covariances(fit, row[None])
    variance = adjusted.ravel() + np.maximum(list(dense_boundary_bias(fit, row)), 0)
    s2, df = variance / unscaled.ravel(), df_of(row[None]).ravel()
    prior = stats.squeeze_variances(s2, df, covariate=np.nanmean(fit.values, axis=0), robust=True)
    d0 = np.minimum(prior.prior_df, len(s2) / 4)
    error = np.sqrt((d0 * prior.prior_variance + df * s2) / (d0 + df) * unscaled.ravel())
    return fit.coefficients @ row / error, df + d0, error


def moderated(fit, contrasts, **options):
    tests = stats.fixed_effect_tests(fit, contrasts, KR)
    return stats.moderated_t_tests(tests, stats.contrast_prior(fit, **options))


def joint(fit, contrasts, ddf=KR):
    return stats.f_tests(stats.fixed_effect_tests(fit, contrasts, ddf), stats.contrast_prior(fit))


def test_t_tests_match_the_dense_formulas():
    fit, rows = fitted(), np.array([[0, 1.0, 0, 0, 0], [0, 0, 0, 1, -1], [0, 0, 2, 1, 0]])
    result = moderated(fit, rows)
    for k, row in enumerate(rows):
        t, df, error = dense_t(fit, row)
        assert_allclose(result.t[:, k], t, rtol=1e-7)
        assert_allclose(result.df_total[:, k], df, rtol=1e-7)
        assert_allclose(result.standard_error[:, k], error, rtol=1e-7)
        assert_allclose(result.z[:, k], distributions.norm.isf(distributions.t.sf(t, df)), atol=1e-6)


def test_a_multiple_of_a_coefficient_is_moderated_as_it_is_beside_any_contrast():
    fit, rows = fitted(), np.array([[0, -3.0, 0, 0, 0], [0, 0, 0, 1, -1]])
    alone, beside = moderated(fit, rows[:1]), moderated(fit, rows)
    assert_allclose(alone.prior.variance, beside.prior.variance, rtol=1e-11)


def test_a_balanced_comparison_within_donors_has_the_mean_square_within_donors():
    fit = fitted(missing=0, weighted=False)
    within = stats.fit_linear_model(
        fit.values, np.hstack([np.repeat(np.eye(12), 3, axis=0), fit.design.matrix[:, 3:]])
    )
    prior = moderated(fit, "visit1").prior
    assert fit.boundary.sum() > 5
    assert_allclose(prior.variance, within.residual_variance, rtol=1e-7)
    assert_allclose(prior.df, within.residual_df)


def test_joint_tests_match_the_dense_formulas():
    fit, rows = fitted(), np.array([[0, 1.0, 0, 1, 0], [0, 0, 0, 1, -1], [0, 0, 2, 1, 0]])
    adjusted, unscaled, _ = dense_covariances(fit, rows)
    shapes = [
        np.mean([m / np.linalg.det(m) ** (1 / 3) for m in each], axis=0) for each in (adjusted, unscaled)
    ]
    directions = linalg.eigh(*shapes)[1].T
    t, df, _ = np.array([dense_t(fit, row) for row in directions @ rows]).transpose(1, 2, 0)
    covariance = directions @ adjusted @ directions.T
    scaled = t * np.sqrt(np.einsum("gkk->gk", covariance))
    expectation, result = (df / (df - 2)).sum(axis=1), joint(fit, rows)
    assert_allclose(
        result.statistic, np.einsum("gi,gij,gj->g", scaled, np.linalg.inv(covariance), scaled) / 3, 1e-6
    )
    assert_allclose(result.df2, 2 * expectation / (expectation - 3), rtol=1e-6)


@pytest.mark.parametrize("ddf", [KR, "kenward-roger", "satterthwaite"])
@pytest.mark.parametrize("study", [{}, {"missing": 0, "weighted": False}], ids=["uneven", "tied"])
def test_a_joint_test_does_not_depend_on_how_the_hypothesis_is_written(study, ddf):
    fit, rows = fitted(**study), np.eye(5)[1:]
    mixing = np.random.default_rng(1).normal(size=(6, 4)) * np.logspace(-3, 3, 6)[:, None]
    plain, mixed = joint(fit, rows, ddf), joint(fit, mixing @ rows, ddf)
    assert (plain.df1, mixed.df1) == (4, 4)
    assert_allclose(mixed.p_value, plain.p_value, rtol=1e-8)
    assert np.isfinite(plain.p_value).all()


def test_tied_directions_share_a_prior_even_where_the_features_tell_them_apart():
    """Every feature has a twin with two arms swapped, and so on, so only the averages are tied."""
    first = fitted(n_features=20)
    orders = [np.roll(np.arange(36), 3 * shift) for shift in range(3)]
    values, weights = (np.hstack([each[order] for order in orders]) for each in (first.values, first.weights))
    fit = stats.fit_mixed_model(values, first.design, weights)
    p = joint(fit, ["arm1", "arm2"]).p_value
    assert_allclose(joint(fit, ["arm2", "arm1 - arm2"]).p_value, p, rtol=1e-6)
    assert_allclose(p[20:40], p[:20], rtol=1e-5)


def test_a_direction_with_at_most_two_df_gives_the_test_its_df():
    alike = fitted(n_features=3, missing=0, weighted=False, donors=4)
    fit = stats.fit_mixed_model(alike.values + 5 * (np.arange(12) < 3)[:, None], alike.design)
    assert_allclose(moderated(fit, "arm1").df_total, 1 + 3 / 4)
    assert_allclose(joint(fit, ["arm1", "visit1"]).df2, 1 + 3 / 4)


def test_one_contrast_written_twice_is_its_t_test():
    fit = fitted()
    assert_allclose(
        joint(fit, ["arm1", "-2 * arm1"]).p_value, moderated(fit, "arm1").p_value[:, 0], rtol=1e-8
    )


def test_a_later_contrast_is_moderated_as_if_it_had_come_first():
    fit = fitted()
    later = stats.fixed_effect_tests(fit, None, KR).with_contrasts(["visit1", "arm1 - arm2"])
    result, alone = stats.moderated_t_tests(later, stats.contrast_prior(fit)), moderated(fit, "arm1 - arm2")
    assert_allclose(result.p_value[:, 1:], alone.p_value, rtol=1e-9)
    assert_allclose(result.lods[:, 1:], alone.lods, rtol=1e-9)


def test_b_is_limmas_for_the_contrasts_own_variance():
    fit = fitted(n_features=200)
    result = moderated(fit, ["visit1", "arm1"], robust=False)
    prior = result.priors[1]
    assert prior.prior_df < 50
    unscaled = result.standard_error[:, 1:] / np.sqrt(prior.posterior_variance)[:, None]
    limma = stats.moderated_statistics(
        result.estimate[:, 1:], unscaled, prior.variance, prior.df, covariate=fit.mean_values
    )
    assert_allclose(result.lods[:, 1:], limma.lods)


def test_few_features_get_no_trend_and_a_capped_prior():
    prior = moderated(fitted(n_features=8), "visit1").prior
    assert prior.covariate is None
    assert np.max(prior.prior_df) == 2


def test_the_options_reach_the_prior():
    prior = moderated(fitted(), "arm1", trend=False, robust=False, prior_estimator="moments").prior
    plain = stats.squeeze_variances(prior.variance, prior.df, prior_estimator="moments")
    assert prior.prior_variance == plain.prior_variance


def test_features_without_a_test_change_nothing_for_the_rest():
    whole = fitted()
    values = np.column_stack(
        [whole.values, np.full(36, 2.0), np.where(np.arange(36) < 18, whole.values[:, 0], np.nan)]
    )
    fit = stats.fit_mixed_model(values, whole.design, np.column_stack([whole.weights, np.ones((36, 2))]))
    prior = stats.contrast_prior(fit, min_residual_df=15)
    tests = stats.fixed_effect_tests(fit, ["arm1", "visit1"], KR)
    for ours, alone in [
        (stats.f_tests(tests, prior), joint(whole, tests.contrasts)),
        (stats.moderated_t_tests(tests, prior), moderated(whole, tests.contrasts)),
    ]:
        assert np.isnan(ours.p_value[-2:]).all()
        assert_allclose(ours.p_value[:-2], alone.p_value, rtol=1e-6)


def test_nested_f_tests_call_a_contrast_in_just_the_features_that_were_selected():
    fit, contrasts = fitted(), ["arm1 - visit1", "arm1", "visit1"]
    single, both = moderated(fit, contrasts), joint(fit, contrasts)
    calls = stats.decide_tests(single.p_value, single.estimate, method="nestedF", f_tests=both)
    assert_array_equal(calls.any(axis=1), stats.adjust_p_values(both.p_value) < 0.05)
    assert (calls[:10, 2] == 1).all()
    precision = np.linalg.pinv(both.covariance, 1e-10)
    assert_allclose(
        np.einsum("gi,gij,gj->g", single.estimate, precision, single.estimate) / 2, both.statistic
    )


def test_without_random_terms_it_is_limmas_prior():
    mixed = fitted()
    fit = stats.fit_linear_model(mixed.values, mixed.design.fixed_only(), mixed.weights)
    expected = stats.variance_prior(fit, trend=True, robust=True).posterior_variance
    assert_array_equal(stats.contrast_prior(fit).posterior_variance, expected)
    with pytest.raises(InputError, match="mixed model"):
        stats.moderated_t_tests(stats.linear_tests(fit), stats.contrast_prior(mixed))


def test_the_prior_of_other_features_is_refused():
    prior = stats.contrast_prior(fitted())
    with pytest.raises(InputError, match="59 features"):
        stats.f_tests(stats.fixed_effect_tests(fitted(), None), replace(prior, included=prior.included[1:]))


@pytest.mark.filterwarnings("error")
def test_a_contrast_that_no_feature_can_test_is_nan_and_a_fit_without_df_is_refused():
    tests, prior = stats.fixed_effect_tests(fitted(), ["arm1", "visit1"], KR), stats.contrast_prior(fitted())
    blank = np.array([np.nan, 1])
    tests = replace(tests, standard_error=tests.standard_error * blank, t=tests.t * blank)
    result = stats.moderated_t_tests(tests, prior)
    assert_array_equal(np.isnan(result.lods + result.z), np.isnan(tests.t))
    assert np.isnan(stats.f_tests(tests, prior).p_value).all()
    with pytest.raises(InputError, match="No feature"):
        stats.contrast_prior(fitted(), min_residual_df=100)
