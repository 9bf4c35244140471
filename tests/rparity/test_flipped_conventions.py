"""The comparison can fail: with any one of R's conventions flipped, it names the stage that holds it."""

from dataclasses import replace

import numpy as np
import pytest

from cytepool import stats
from cytepool.stats import dream
from cytepool.stats.moderation import fit_priors as moderation
from cytepool.stats.numerics import constants
from rparity.engine import compare
from tests.fixtures import recorded


def assert_caught(name, stage):
    comparison = compare(replace(recorded(name), case=replace(recorded(name).case)))
    assert comparison.first_divergence == stage, comparison
    assert comparison.genes.empty or (comparison.genes["verdict"] == "unexplained").any()


def wrap(monkeypatch, module, name, wrapper):
    original = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


@pytest.mark.parametrize(
    ("constant", "value", "name", "stage"),
    [
        ("SATTERTHWAITE_FROM_SAMPLES", 21, "dream_20_samples", "df"),
        ("SATTERTHWAITE_FROM_SAMPLES", 19, "dream_19_samples", "df"),
        ("KENWARD_ROGER_MAX_CONDITION", 1e7, "dream_above_the_fallback", "df"),
        ("KENWARD_ROGER_MAX_CONDITION", 1e4, "dream_below_the_fallback", "df"),
        ("KENWARD_ROGER_MAX_CONDITION", 1.3e6, "dream_around_the_fallback", "df"),
        ("TMM_LOG_RATIO_TRIM", 0.25, "tutorial_voom", "normalisation"),
        ("TMM_ABUNDANCE_TRIM", 0.1, "tutorial_voom", "normalisation"),
        ("VOOM_PRIOR_COUNT", 0.25, "tutorial_voom", "weights"),
        ("VOOM_FULL_SPAN_FEATURES", 25, "voom_normalised_by_tmm", "weights"),
        ("SAMPLE_WEIGHT_PRIOR_FEATURES", 5, "limma_quality_weights", "weights"),
        ("CORRELATION_TRIM", 0.1, "tutorial_paired", "fit"),
        ("PRIOR_DF_SEARCH", (0.5, 0.999), "dream_huge_effects", "prior"),
        ("PRIOR_TREND_FEATURES", 50, "limma_missing_values", "prior"),
        ("OUTLIER_FDR", 0.9, "limma_missing_values", "prior"),
        ("ROBUST_TREND_SPAN", 0.5, "tutorial_log_expression", "prior"),
    ],
)
def test_a_changed_constant(monkeypatch, constant, value, name, stage):
    monkeypatch.setattr(constants, constant, value)
    assert_caught(name, stage)


# In the slope case R misses some optima, which must not excuse the other genes.
@pytest.mark.parametrize("name", ["dream_20_samples", "dream_singular_slope_kenward_roger"])
def test_weights_from_reml_fits(monkeypatch, name):
    def by_reml(fit, values, design, weights, _, *args, **options):
        return fit(values, design, weights, "reml", *args, **options)

    wrap(monkeypatch, dream, "fit_mixed_model_means", by_reml)
    assert_caught(name, "weights")


def test_trend_read_without_the_random_effects(monkeypatch):
    def fixed_only(fit, *args, **options):
        estimates = fit(*args, **options)
        options["fitted"][:] = estimates.design.matrix @ estimates.coefficients.T
        return estimates

    wrap(monkeypatch, dream, "fit_mixed_model_means", fixed_only)
    assert_caught("dream_20_samples", "weights")


def test_unscaled_prior_weights(monkeypatch):
    monkeypatch.setattr(dream, "_scaled_to_mean_one", lambda weights, _: weights)
    assert_caught("dream_observation_weights", "weights")


def test_variances_moderated_at_the_weights_as_given(monkeypatch):
    def unscaled(prior, fit, **options):
        return prior(replace(fit, mean_weights=np.ones(len(fit.has_fit))), **options)

    wrap(monkeypatch, stats, "variance_prior", unscaled)
    assert_caught("dream_20_samples", "prior")


def test_properly_weighted_kenward_roger(monkeypatch):
    def weighted(test, fit, contrasts, ddf, **options):
        return replace(
            test(fit, contrasts, "kenward-roger-weighted", **options), ddf=test(fit, contrasts, ddf).ddf
        )

    wrap(monkeypatch, stats, "fixed_effect_tests", weighted)
    assert_caught("dream_19_samples", "df")


def test_residual_df_from_the_trace_of_the_hat_matrix(monkeypatch):
    def by_trace(fit, *args, **kwargs):
        result = fit(*args, **kwargs)
        return replace(result, residual_df=result.n_observed - result.effective_df)

    wrap(monkeypatch, stats, "fit_mixed_model", by_trace)
    assert_caught("dream_20_samples", "df")


@pytest.mark.parametrize(
    ("estimator", "name"), [("moments", "dream_20_samples"), ("likelihood", "tutorial_voom")]
)
def test_the_other_prior_estimator(monkeypatch, estimator, name):
    def forced(squeeze, *args, **options):
        return squeeze(*args, **options | {"prior_estimator": estimator})

    for module in (stats, moderation):
        wrap(monkeypatch, module, "squeeze_variances", forced)
    assert_caught(name, "prior")


def test_capped_total_df(monkeypatch):
    def capped(moderate, tests, prior, **options):
        result = moderate(tests, prior, **options)
        return replace(result, df_total=np.minimum(result.df_total, np.nansum(prior.df)))

    wrap(monkeypatch, stats, "moderated_t_tests", capped)
    assert_caught("dream_huge_effects", "table")


def test_levels_in_code_point_order(monkeypatch):
    monkeypatch.setattr("cytepool.formula.spelling._collation_key", str)
    assert_caught("dream_20_samples", "design")
