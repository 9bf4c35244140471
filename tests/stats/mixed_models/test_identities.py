"""What must hold whatever the reference: order, units, levels, threads and starts make no difference."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from cytepool.stats import Design, fit_mixed_model, fit_mixed_model_means, fixed_effect_tests
from cytepool.stats.mixed_models import problem
from cytepool.stats.numerics.lanes import WIDTH
from tests.stats.mixed_models.studies import FORMULAS, study

examples = settings(max_examples=20, deadline=None, derandomize=True)
studies = st.builds(study, st.sampled_from(list(FORMULAS)), st.integers(0, 10**6), missing=st.just(0.02))
methods = st.sampled_from(["satterthwaite", "kenward-roger-weighted"])


def run(values, design, weights, ddf, contrasts=None, **options):
    return fixed_effect_tests(fit_mixed_model(values, design, weights, **options), contrasts, ddf)


def assert_same_tests(ours, other, order=slice(None)):
    assert ours.fit.has_fit.any()
    assert_array_equal(ours.fit.status[order], other.fit.status)
    assert_allclose(ours.t[order], other.t, rtol=1e-5, atol=1e-5)
    assert_allclose(ours.df[order], other.df, rtol=1e-5)
    assert_allclose(ours.fit.residual_df[order], other.fit.residual_df, rtol=1e-5)


@examples
@given(studies, methods, st.integers(0, 99))
def test_order_of_samples_and_features(case, ddf, seed):
    samples, design, values, weights = case
    rows, columns = (np.random.default_rng(seed).permutation(size) for size in values.shape)
    shuffled = Design.from_formula(design.formula, samples.iloc[rows])
    other = run(values[rows][:, columns], shuffled, weights[rows][:, columns], ddf)
    assert_same_tests(run(values, design, weights, ddf), other, columns)


@examples
@given(studies, methods, st.integers(-60, 60), st.integers(-60, 60))
def test_scale_of_values_and_weights(case, ddf, value_power, weight_power):
    _, design, values, weights = case
    ours = run(values, design, weights, ddf)
    scaled = run(values * 10.0**value_power, design, weights * 10.0**weight_power, ddf)
    assert_same_tests(ours, scaled)
    factor = 10.0 ** (2 * value_power + weight_power)
    assert_allclose(scaled.fit.residual_variance, factor * ours.fit.residual_variance, rtol=1e-5)


@examples
@given(studies, methods)
def test_units_of_covariates(case, ddf):
    samples, design, values, weights = case
    rescaled = Design.from_formula(
        design.formula, samples.assign(time=samples.time * 1e7, age=samples.age / 1e7)
    )
    assert_same_tests(run(values, design, weights, ddf), run(values, rescaled, weights, ddf))


@pytest.mark.parametrize("ddf", ["satterthwaite", "kenward-roger"])
def test_reference_level(ddf):
    samples, design, values, weights = study("crossed")
    relevelled = Design.from_formula(design.formula, samples.assign(group=samples.group.replace("g2", "a")))
    assert_same_tests(
        run(values, design, weights, ddf, "groupg1 - groupg2"),
        run(values, relevelled, weights, ddf, "groupg1"),
    )


@pytest.mark.parametrize("shape", ["crossed", "slope"])
@pytest.mark.parametrize("width", [1, WIDTH])
def test_threads_give_identical_numbers(shape, width, monkeypatch):
    monkeypatch.setattr(problem.Problem, "width", width)
    monkeypatch.setattr(problem, "_MAX_BLOCK", 32)
    _, design, values, weights = study(shape, n_features=200, missing=0.02)
    one, three = (run(values, design, weights, "kenward-roger", n_threads=count) for count in (1, 3))
    for name in ("estimate", "standard_error", "df"):
        assert_array_equal(getattr(one, name), getattr(three, name))
    assert_array_equal(one.fit.fitted_values, three.fit.fitted_values)


@examples
@given(studies)
def test_start_only_saves_time(case):
    _, design, values, weights = case
    start = fit_mixed_model_means(values, design, method="ml")
    ours = run(values, design, weights, "satterthwaite")
    assert_same_tests(ours, run(values, design, weights, "satterthwaite", start=start))


def test_missing_value_is_a_dropped_sample():
    samples, design, values, _ = study("crossed")
    without = run(values[1:], Design.from_formula(design.formula, samples.iloc[1:]), None, "kenward-roger")
    values[0] = np.nan
    ours = run(values, design, None, "kenward-roger")
    assert_same_tests(ours, without)
    assert_allclose(ours.fit.log_likelihood, without.fit.log_likelihood)
    assert np.isnan(ours.fit.residuals[0]).all()


def test_sample_weights_are_observation_weights():
    _, design, values, weights = study("nested")
    repeated = np.repeat(weights[:, :1], values.shape[1], axis=1)
    assert_same_tests(
        run(values, design, weights[:, 0], "adaptive"), run(values, design, repeated, "adaptive")
    )


def test_result_is_its_own_and_survives_pickling():
    _, design, values, weights = study("slope")
    expected = fit_mixed_model(values, design, weights).fitted_values
    fit = fit_mixed_model(values, design, weights)
    values[:], weights[:] = 0, 1
    copy = pickle.loads(pickle.dumps(fit))
    assert_array_equal(fit.fitted_values, expected)
    del fit
    assert_array_equal(copy.fitted_values, expected)
