"""Features that cannot be fitted, choices of method, second minima, limits and bad arguments."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cytepool import limits
from cytepool.errors import DesignError, InputError, LimitError
from cytepool.stats import (
    Design,
    fit_mixed_model,
    fixed_effect_tests,
    kenward_roger_is_within_limit,
    require_mixed_model_limits,
)
from cytepool.stats.mixed_models import minimum_degree, starts
from rparity.dense import DenseModel
from tests.stats.mixed_models.studies import responses, study


@pytest.mark.parametrize("method", ["reml", "ml"])
def test_each_unfit_feature_keeps_its_row_with_a_reason(method):
    samples, design, values, weights = study("intercept", n_features=9)
    clean = fit_mixed_model(values, design, weights, method)
    by_donor = np.sin(design.random_terms[0].codes)
    values[:, 0] = 3.3
    values[:, 1] = 1 + 2 * samples.age
    values[:, 2] = by_donor + samples.age
    values[3:, 3] = np.nan
    values[:, 4] = np.nan
    values[samples.group == "g1", 5] = np.nan
    values[:, 6] = np.where(np.arange(40) > 0, 1 + 2 * samples.age, np.nan)
    fit = fit_mixed_model(values, design, weights, method)
    exact, few = "reproduced exactly by the model", "too few observed values"
    rank = "coefficients not estimable from the observed values"
    assert list(fit.status) == ["constant", exact, exact, few, few, rank, exact, "ok", "ok"]
    assert_array_equal(fit.fitted_values[:, :3], values[:, :3])
    assert_allclose(fit.coefficients[7:], clean.coefficients[7:], rtol=1e-12)
    for ddf in ["satterthwaite", "kenward-roger"][: 2 if method == "reml" else 1]:
        tests = fixed_effect_tests(fit, None, ddf)
        for array in (tests.estimate, tests.standard_error, tests.df, tests.p_value, fit.variance_components):
            assert np.isnan(array[:7]).all()
            assert np.isfinite(array[7:]).all()


def test_no_feature_can_be_fitted():
    _, design, values, _ = study("slope")
    assert not fit_mixed_model(np.ones_like(values), design).has_fit.any()


def test_a_dominant_random_effect_is_still_fitted():
    _, design, values, _ = study("~ 1 + (1|donor)")
    codes = design.random_terms[0].codes
    values = 1e3 * np.sin(codes)[:, None] + np.random.default_rng(0).normal(size=values.shape)
    means = pd.DataFrame(values).groupby(codes).transform("mean").to_numpy()
    assert_allclose(
        fit_mixed_model(values, design).residual_variance, ((values - means) ** 2).sum(0) / 32, rtol=1e-6
    )


def test_zero_components_give_the_linear_model_exactly():
    _, design, _, weights = study("intercept", n_features=60)
    fit = fit_mixed_model(np.random.default_rng(1).normal(size=weights.shape), design, weights)
    zero = fit.variance_components[:, 0] == 0
    assert 10 < zero.sum() < 60
    assert_array_equal(fit.boundary, zero)
    assert_array_equal(fit.residual_df[zero], 36)
    assert_allclose(fixed_effect_tests(fit, None).df[zero], 36, rtol=1e-12)


@pytest.mark.parametrize("shape", ["intercept", "nested", "uncorrelated"])
def test_second_minima_are_found(shape, monkeypatch):
    _, design, values, weights = study(shape, n_features=400, n_samples=12, n_donors=4)
    weights **= 2.5
    fit = fit_mixed_model(values, design, weights, "ml")
    monkeypatch.setattr(starts, "_ROUNDS", 0)
    rescued = np.flatnonzero(
        fit.log_likelihood > fit_mixed_model(values, design, weights, "ml").log_likelihood + 1e-3
    )
    assert len(rescued)
    for feature in rescued[:3]:
        model = DenseModel(design, values[:, feature], weights[:, feature], reml=False)
        assert -2 * fit.log_likelihood[feature] <= model.lowest_deviance(np.random.default_rng(0), 6) + 1e-8


def test_dense_remainder_equals_sparse_elimination(monkeypatch):
    _, design, values, weights = study("crossed")
    sparse = fixed_effect_tests(fit_mixed_model(values, design, weights), None)
    monkeypatch.setattr(minimum_degree, "_DENSE_FROM_DEGREE", 0)
    _, design, _, _ = study("crossed")  # A design keeps its order of elimination.
    dense = fixed_effect_tests(fit_mixed_model(values, design, weights), None)
    assert_allclose(dense.p_value, sparse.p_value, rtol=1e-8)


def test_twelve_random_terms():
    rng = np.random.default_rng(0)
    samples = pd.DataFrame({f"f{size}": rng.permutation(np.arange(90) % size) for size in range(3, 15)})
    design = Design.from_formula("~ " + " + ".join(f"(1|{name})" for name in samples), samples)
    values, weights = responses(rng, design, 4)
    tests = fixed_effect_tests(fit_mixed_model(values, design, weights), None)
    for feature in range(4):
        model = DenseModel(design, values[:, feature], weights[:, feature])
        found = model.uncertainty(model.parameters_of(tests.fit, feature), "satterthwaite")
        expected = found.standard_errors(tests.contrasts), found.df(tests.contrasts)
        assert_allclose([tests.standard_error[feature], tests.df[feature]], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("n_samples", "method", "expected"),
    [(19, "reml", "kenward-roger"), (20, "reml", "satterthwaite"), (19, "ml", "satterthwaite")],
)
def test_adaptive_method(n_samples, method, expected):
    _, design, values, _ = study("intercept", n_samples=n_samples)
    values[0, 0] = np.nan
    assert set(fixed_effect_tests(fit_mixed_model(values, design, method=method), "age", "Adaptive").ddf) == {
        expected
    }


def test_ill_conditioned_kenward_roger_falls_back():
    samples, design, values, weights = study("intercept", n_samples=16)
    fit = fit_mixed_model(
        values, Design.from_formula(design.formula, samples.assign(age=samples.age * 1e4)), weights
    )
    tests = fixed_effect_tests(fit, None)
    assert set(tests.ddf) == {"satterthwaite"}
    assert_array_equal(tests.p_value, fixed_effect_tests(fit, None, "satterthwaite").p_value)
    assert set(fixed_effect_tests(fit, None, "kenward-roger-weighted").ddf) == {"kenward-roger-weighted"}


def test_nearly_collinear_coefficients_are_flagged():
    samples, design, values, _ = study("intercept")
    fit = fit_mixed_model(values, Design.from_formula(design.formula, samples.assign(age=samples.age + 1e5)))
    assert set(fit.status) == {"ok, but coefficients nearly collinear"}
    assert_allclose(fit.coefficients[:, -1], fit_mixed_model(values, design).coefficients[:, -1], rtol=1e-6)


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("DENSE_RANDOM_EFFECTS", "dense block"),
        ("DENSE_BLOCK_NUMBERS", "dense block"),
        ("VARIANCE_PARAMETERS", "variances and covariances"),
        ("MIXED_COVARIANCE_NUMBERS", "covariances of 4 coefficients"),
        ("KENWARD_ROGER_SIZE", "satterthwaite"),
    ],
)
def test_limits(limit, message, monkeypatch):
    _, design, values, _ = study("crossed")
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(LimitError, match=message):
        fixed_effect_tests(fit_mixed_model(values, design), None, "kenward-roger")
    with pytest.raises(LimitError, match=message):
        require_mixed_model_limits(design, values.shape[1], kenward_roger=True)


@pytest.mark.parametrize(("limit", "expected"), [(16, True), (15, False)])
def test_the_limit_on_kenward_roger_is_known_from_the_design(limit, expected, monkeypatch):
    _, design, _, _ = study("crossed")
    monkeypatch.setattr(limits, "KENWARD_ROGER_SIZE", limit)
    assert kenward_roger_is_within_limit(design) is expected
    require_mixed_model_limits(design, 10)


def test_bad_arguments():
    _, design, values, weights = study("intercept")
    fit = fit_mixed_model(values, design, method="ML")
    for error, message, call in [
        (DesignError, "no random effects", lambda: fit_mixed_model(values, design.fixed_only())),
        (TypeError, "must be a Design", lambda: fit_mixed_model(values, design.matrix)),
        (InputError, "12 rows", lambda: fit_mixed_model(values.T, design)),
        (InputError, "finite or NaN", lambda: fit_mixed_model(values + np.inf, design)),
        (TypeError, "masked", lambda: fit_mixed_model(np.ma.array(values), design)),
        (InputError, "positive", lambda: fit_mixed_model(values, design, weights * 0)),
        (InputError, "shape", lambda: fit_mixed_model(values, design, weights[0])),
        (InputError, "n_threads", lambda: fit_mixed_model(values, design, n_threads=0)),
        (InputError, "start", lambda: fit_mixed_model(values[:, :2], design, start=fit)),
        (InputError, "REML", lambda: fixed_effect_tests(fit, None, "kenward-roger")),
        (InputError, "ddf must be", lambda: fixed_effect_tests(fit, None, "kr")),
        (ValueError, "read-only", lambda: fit.coefficients.fill(0)),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("method", ["reml", "ml"])
def test_a_vanishing_residual_is_no_minimum(method):
    samples = pd.DataFrame({"a": list("aabbccd"), "b": list("vwwxxyy"), "c": list("pqpqqpp")})
    design = Design.from_formula("~ (1|a) + (1|b) + (1|c)", samples)
    fit = fit_mixed_model(np.random.default_rng(0).normal(size=(7, 300)), design, method=method)
    assert set(fit.status) == {"ok", "ok, but residual df below 1", "reproduced exactly by the model"}
    assert fit.residual_variance[fit.has_fit].min() > 1e-5


def test_variances_that_cannot_be_told_apart_are_flagged():
    samples, _, values, _ = study("intercept")
    samples["arm"] = samples.donor.isin(["d0", "d1", "d2", "d3"]).astype(float)
    fit = fit_mixed_model(values, Design.from_formula("~ arm + (1 + arm|donor)", samples))
    assert not fit.boundary.all()
    assert set(fit.status[~fit.boundary]) == {"ok, but the variances cannot be told apart"}


def test_weights_that_leave_only_rounding_give_no_fit():
    _, design, values, weights = study("intercept")
    weights[0, 0], weights[0, 1] = 1e15, 1e-15
    fit = fit_mixed_model(values, design, weights)
    assert list(fit.has_fit) == [False] + [True] * 11
