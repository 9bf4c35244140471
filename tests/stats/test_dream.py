from dataclasses import fields
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cytepool import stats
from cytepool.stats import Design, moderated_fixed_effect_tests, voom_with_dream_weights
from cytepool.stats.numerics.smoothers import lowess

SAMPLES = pd.DataFrame({"donor": np.repeat(list("abcdef"), 2), "time": [0, 1] * 6, "age": np.arange(12) % 5})
DESIGN = Design.from_formula("~ time + age + (1|donor)", SAMPLES)
MASKED = np.ma.masked_array(np.ones(12))


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    means = np.exp(rng.uniform(2, 7, 60) + np.repeat(rng.normal(0, 0.4, (6, 60)), 2, axis=0))
    return rng.poisson(means * rng.gamma(15, 1 / 15, means.shape))


@pytest.fixture(scope="module")
def tests(counts):
    weighted = voom_with_dream_weights(counts, DESIGN)
    values = weighted.log_cpm.copy()
    values[:, 0] = np.repeat(np.arange(6), 2)
    return stats.fixed_effect_tests(stats.fit_mixed_model(values, DESIGN, weighted.weights), ["time", "age"])


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize("shape", [(12,), (12, 60)])
def test_weights_are_the_trend_at_the_fitted_values_times_the_scaled_prior_weights(counts, method, shape):
    prior, factors = np.random.default_rng(1).uniform(10, 30, shape), np.linspace(0.8, 1.2, 12)
    result = voom_with_dream_weights(
        counts, DESIGN, norm_factors=factors, span=0.5, weights=prior, method=method
    )
    shift = np.log2((counts.sum(axis=1) * factors + 1) / 1e6)[:, None]
    values, scaled = np.log2(counts + 0.5) - shift, prior / prior.mean(axis=0)
    fit = stats.fit_mixed_model(values, DESIGN, scaled, method)
    x = (values + shift).mean(axis=0)
    trend = lowess(x, fit.residual_variance**0.25, 0.5)
    expected = np.interp(fit.fitted_values + shift, np.sort(x), trend[np.argsort(x)]) ** -4
    assert_allclose(result.log_cpm, values)
    assert_allclose(result.weights, expected * scaled.reshape(12, -1), rtol=1e-6)
    assert result.fit.method == method


def test_a_reproduced_feature_stays_out_of_the_trend_and_is_read_at_its_values(counts):
    exact = np.column_stack([counts, np.repeat([10, 30, 90, 200, 400, 800], 2)])
    options = {"library_sizes": np.full(12, 1e6), "span": 0.6}
    result, without = (voom_with_dream_weights(each, DESIGN, **options) for each in (exact, counts))
    assert_allclose(result.weights[:, :-1], without.weights, rtol=1e-6)
    curve = result.trend.curve_x, result.trend.curve_y
    assert_allclose(result.weights[:, -1], np.interp(np.log2(exact[:, -1] + 0.5), *curve) ** -4)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"design": DESIGN.fixed_only()}, ValueError, "use voom"),
        ({"design": DESIGN.matrix}, TypeError, "Design"),
        ({"counts": np.ones((11, 5))}, ValueError, "counts has 11 rows"),
        ({"counts": np.ones((12, 1))}, ValueError, "two features"),
        ({"counts": np.ones((12, 5))}, ValueError, "can be fitted"),
        ({"counts": -np.ones((12, 5))}, ValueError, "negative"),
        ({"counts": np.full((12, 5), np.nan)}, ValueError, "finite"),
        ({"counts": [MASKED] * 12}, TypeError, "masked"),
        ({"weights": MASKED}, TypeError, "masked"),
        ({"library_sizes": MASKED}, TypeError, "masked"),
        ({"weights": np.arange(12)}, ValueError, "positive"),
        ({"weights": np.ones(60)}, ValueError, "shape"),
        ({"norm_factors": np.zeros(12)}, ValueError, "positive"),
        ({"span": 0}, ValueError, "span"),
        ({"span": True}, TypeError, "span"),
        ({"method": "mle"}, ValueError, "method"),
        ({"n_threads": 0}, ValueError, "n_threads"),
    ],
)
def test_voom_refusals(counts, changes, error, message):
    with pytest.raises(error, match=message):
        voom_with_dream_weights(**{"counts": counts, "design": DESIGN, **changes})


@pytest.mark.parametrize("options", [{}, {"robust": True, "prior_estimator": "moments", "proportion": 0.1}])
def test_moderation_is_limmas_on_the_variance_at_the_mean_weight_with_each_tests_own_df(tests, options):
    fit, result = tests.fit, moderated_fixed_effect_tests(tests, trend=True, **options)
    variance = fit.residual_variance / fit.mean_weights
    unscaled = tests.standard_error / np.sqrt(variance)[:, None]
    limma = stats.moderated_statistics(
        tests.estimate, unscaled, variance, fit.residual_df, covariate=fit.mean_values, **options
    )
    assert_allclose(result.residual_variance_at_mean_weight, variance)
    assert_allclose(result.posterior_variance, limma.prior.posterior_variance)
    assert_allclose(result.t, limma.t)
    assert_allclose(result.lods, limma.lods)
    assert_allclose(result.df_total, tests.df + np.reshape(result.prior_df, (-1, 1)))
    assert_allclose(result.z, stats.z_scores(result.t, result.df_total))
    assert_array_equal(result.f_p_value, stats.f_tests(tests, limma.prior).p_value)


def test_total_df_are_not_capped():
    donors = np.repeat(np.arange(6), 2)
    values = np.random.default_rng(3).normal(size=(12, 1)) + donors[:, None]
    fit = stats.fit_mixed_model(values * [1, 1.01, 1.02, 1.03], DESIGN)
    result = moderated_fixed_effect_tests(stats.fixed_effect_tests(fit, "time"), prior_estimator="moments")
    assert np.isinf(result.df_total).all()
    assert_allclose(result.z, result.t)
    assert_allclose(result.f_p_value, result.p_value[:, 0])


def test_arrays_are_read_only_and_nan_only_for_the_feature_without_a_fit(tests):
    result = moderated_fixed_effect_tests(tests, trend=np.arange(60))
    arrays = [getattr(result, field.name) for field in fields(result)]
    arrays = [array for array in arrays if isinstance(array, np.ndarray) and len(array) == 60]
    assert len(arrays) >= 13
    for array in arrays:
        assert not array.flags.writeable
        assert np.isnan(array[0]).all()
        assert np.isfinite(array[1:]).all()


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"proportion": "0.1"}, TypeError),
        ({"proportion": True}, TypeError),
        ({"proportion": 0}, ValueError),
        ({"proportion": np.nan}, ValueError),
        ({"stdev_coef_lim": (1, 2, 3)}, ValueError),
        ({"stdev_coef_lim": np.ma.masked_array([1, 2])}, TypeError),
        ({"trend": "yes"}, TypeError),
        ({"trend": None}, TypeError),
        ({"trend": np.ones(3)}, ValueError),
        ({"trend": np.ma.masked_array(np.ones(60))}, TypeError),
        ({"robust": 1}, TypeError),
        ({"winsor_tail_p": (-0.1, 0.1)}, ValueError),
        ({"prior_estimator": "best"}, ValueError),
        ({"prior_estimator": True}, TypeError),
    ],
)
def test_invalid_options_are_named(tests, options, error):
    with pytest.raises(error, match=next(iter(options))):
        moderated_fixed_effect_tests(tests, **options)


def test_other_objects_and_fits_of_nothing_are_refused(tests):
    with pytest.raises(TypeError, match="FixedEffectTests"):
        moderated_fixed_effect_tests(tests.fit)
    constant = stats.fixed_effect_tests(stats.fit_mixed_model(np.ones((12, 3)), DESIGN), "time")
    with pytest.raises(ValueError, match="No feature has a fit"):
        moderated_fixed_effect_tests(constant)


def test_the_correction_for_depth_evens_out_the_weighted_residuals_of_uneven_libraries_only():
    rng, donors = np.random.default_rng(0), np.arange(40) // 2
    design = stats.Design.from_formula("~ (1|donor)", pd.DataFrame({"donor": donors.astype(str)}))

    def weighted(spread):
        means = np.outer(rng.permutation(np.geomspace(1 / spread, 1, 40)), np.geomspace(100, 1e4, 600))
        counts = rng.poisson(rng.gamma(30, means / 30))
        voom = partial(stats.voom_with_dream_weights, counts, design)
        return voom(), voom(depth_correction=True)

    def shallow_over_deep(result):
        squares = result.weights * (result.log_cpm - result.log_cpm.mean(axis=0)) ** 2
        ordered = squares[np.argsort(result.library_sizes), 300:]  # The others fall off the trend's end.
        return ordered[:10].mean() / ordered[-10:].mean()

    plain, corrected = weighted(100)
    assert abs(1 - shallow_over_deep(corrected)) < 0.5 * (1 - shallow_over_deep(plain))
    plain, corrected = weighted(6)
    assert_array_equal(corrected.weights, plain.weights)
