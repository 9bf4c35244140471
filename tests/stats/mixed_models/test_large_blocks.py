"""Blocks large enough to be worked in tiles, and the shortcuts that save evaluations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cytepool.errors import InputError
from cytepool.stats import Design, fit_mixed_model, fit_mixed_model_means, fixed_effect_tests, mixed_model_at
from cytepool.stats.mixed_models import fitting, problem, quasi_newton
from cytepool.stats.numerics.lanes import WIDTH
from rparity.dense import DenseModel
from tests.stats.mixed_models.studies import FORMULAS, responses, study

LARGE = {
    "crossed": "~ x0 + (1|donor) + (1|pool) + (1|batch)",
    "covariates": f"~ {' + '.join(f'x{index}' for index in range(37))} + (1|donor) + (1|batch)",
    "slopes": f"~ {' + '.join(f'x{index}' for index in range(14))} + (1 + x0|pool) + (1|donor)",
}


def large_design(shape):
    rng = np.random.default_rng(0)
    levels = {"donor": 101, "pool": 75, "batch": 5}
    columns = {name: rng.permutation(np.arange(420) % size).astype(str) for name, size in levels.items()}
    columns |= {f"x{index}": rng.normal(size=420) for index in range(37)}
    return Design.from_formula(LARGE[shape], pd.DataFrame(columns))


def everything(fit):
    methods = ["satterthwaite", "kenward-roger", "kenward-roger-weighted"][: 3 if fit.method == "reml" else 1]
    tests = [fixed_effect_tests(fit, None, ddf) for ddf in methods]
    arrays = [fit.log_likelihood, fit.residual_df, fit.variance_components, fit.hat_values, fit.fitted_values]
    return arrays + [array for each in tests for array in (each.estimate, each.standard_error, each.df)]


@pytest.mark.parametrize("shape", LARGE)
@pytest.mark.parametrize("method", ["reml", "ml"])
@pytest.mark.parametrize("width", [1, WIDTH])
def test_large_blocks_against_the_dense_model(shape, method, width, monkeypatch):
    monkeypatch.setattr(problem.Problem, "width", width)
    design = large_design(shape)
    values, weights = responses(np.random.default_rng(1), design, 8)
    values[3] = np.nan
    fit = fit_mixed_model(values, design, weights, method)
    ddf = "kenward-roger-weighted" if method == "reml" else "satterthwaite"
    tests = fixed_effect_tests(fit, np.eye(design.matrix.shape[1])[:2], ddf)
    for feature in fit.boundary.argmin(), fit.boundary.argmax():
        model = DenseModel(design, values[:, feature], weights[:, feature], method == "reml")
        theta = model.parameters_of(fit, feature)
        for name, expected in model.estimates(theta).items():
            per_sample = name in ("residuals", "hat_values")
            ours = np.delete(getattr(fit, name)[:, feature], 3) if per_sample else getattr(fit, name)[feature]
            assert_allclose(ours, expected, rtol=1e-8, atol=1e-10, err_msg=name)
        found = model.uncertainty(theta, ddf)
        assert_allclose(tests.standard_error[feature], found.standard_errors(tests.contrasts), rtol=1e-8)
        assert_allclose(tests.df[feature], found.df(tests.contrasts), rtol=1e-5)


@pytest.mark.parametrize("shape", ["crossed", "covariates"])
@pytest.mark.parametrize("zeros", [[], [0], [1], [0, 1]])
def test_variances_of_zero_in_every_feature(shape, zeros):
    """Their columns are then skipped."""
    design = large_design(shape)
    values, weights = responses(np.random.default_rng(1), design, 3)
    ratios = np.full(len(design.random_terms), 0.7)
    ratios[zeros] = 0
    covariances = [np.full((3, 1, 1), ratio) for ratio in ratios]
    fit = mixed_model_at(values, design, weights, covariances, np.ones(3), ["ok"] * 3)
    same = [term.codes[:, None] == term.codes for term in design.random_terms]
    for y, w, coefficients in zip(values.T, weights.T, fit.coefficients, strict=True):
        root = np.linalg.cholesky(np.diag(1 / w) + np.tensordot(ratios, same, axes=1))
        expected = np.linalg.lstsq(np.linalg.solve(root, design.matrix), np.linalg.solve(root, y))[0]
        assert_allclose(coefficients, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("shape", FORMULAS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_first_guess_only_saves_time(shape, is_weighted, monkeypatch):
    _, design, values, weights = study(shape, n_features=60, n_samples=90, n_donors=18)
    weights = weights if is_weighted else None
    guessed = fit_mixed_model_means(values, design, weights, "ml")

    def ones(features, which, _):
        return features.structure.thetas(np.ones((len(which), features.structure.n_components)))

    monkeypatch.setattr(fitting, "first_guess", ones)
    assert guessed.has_fit.all()
    assert_allclose(
        guessed.log_likelihood,
        fit_mixed_model_means(values, design, weights, "ml").log_likelihood,
        atol=1e-7,
        rtol=0,
    )


@pytest.mark.parametrize("shape", ["crossed", "nested", "uncorrelated", "~ sex + (1|sex:batch) + (1|donor)"])
def test_quasi_newton_steps_only_save_time(shape, monkeypatch):
    _, design, values, weights = study(shape, n_features=200, n_samples=300, n_donors=60)
    fits = []
    for threshold in 0, np.inf:
        monkeypatch.setattr(quasi_newton, "_FROM_OPERATIONS", threshold)
        fits.append(fit_mixed_model(values, design, weights))
    assert_array_equal(fits[0].status, fits[1].status)
    assert_allclose(fits[0].log_likelihood, fits[1].log_likelihood, rtol=0, atol=1e-8)
    assert_allclose(fits[0].residual_df, fits[1].residual_df, rtol=2e-6)
    assert_allclose(*(fixed_effect_tests(fit, None).df for fit in fits), rtol=5e-6)


def test_the_estimate_of_the_hessian_passes_no_minimum_by(monkeypatch):
    rng = np.random.default_rng(7)
    columns = {"donor": (130 * rng.random(400) ** 3).astype(int).astype(str), "site": rng.random(400) < 0.2}
    columns |= {f"x{index}": rng.normal(size=400) for index in range(29)}
    formula = f"~ {' + '.join(list(columns)[2:])} + (1|donor) + (1|site)"
    design = Design.from_formula(formula, pd.DataFrame(columns))
    values = rng.normal(size=(400, 2000)) + 0.15 * rng.normal(size=(130, 2000))[design.random_terms[0].codes]
    ours = fit_mixed_model_means(values, design, method="ml").log_likelihood
    monkeypatch.setattr(quasi_newton, "_FROM_OPERATIONS", np.inf)
    assert (ours > fit_mixed_model_means(values, design, method="ml").log_likelihood - 1e-7).all()


def test_fitted_values_from_the_same_pass():
    _, design, values, weights = study("crossed", missing=0.02)
    values[:, 0], values[:, 1] = 2.0, np.nan
    fitted = np.empty(values.shape)
    fit = fit_mixed_model_means(values, design, weights, "ml", fitted=fitted)
    assert_array_equal(fitted, fit.fitted_values)
    assert_array_equal(np.isnan(fitted), np.isnan(values))


@pytest.mark.parametrize("shape", ["crossed", "two slopes", "two slope terms"])
def test_a_fit_is_made_again_from_its_estimates(shape):
    _, design, values, weights = study(shape, n_features=40, missing=0.02)
    values[:, 0] = 1.0
    fit = fit_mixed_model(values, design, weights)
    kept = fit.random_covariances, fit.residual_variance
    again = mixed_model_at(values, design, weights, *kept, fit.status)
    assert fit.boundary.any()
    assert_array_equal(again.status, fit.status)
    for ours, expected in zip(everything(again), everything(fit), strict=True):
        assert_allclose(ours, expected, rtol=1e-8, atol=1e-10)
    with pytest.raises(InputError, match="those of a fit"):
        mixed_model_at(values, design, weights, *kept, fit.status[1:])


@pytest.mark.parametrize("shape", ["crossed", "covariates"])
@pytest.mark.parametrize("width", [1, WIDTH])
def test_what_shared_weights_reuse_changes_no_result(shape, width, monkeypatch):
    """The equations are assembled once, and with many covariates equal levels are eliminated together."""
    monkeypatch.setattr(problem.Problem, "width", width)
    design = large_design(shape)
    values, _ = responses(np.random.default_rng(2), design, 2 * WIDTH + 3)
    values[:, 0] = 1.0  # Its theta is NaN, which must not reach the features after it.
    weights = 1.0 + np.arange(len(values)) % 2
    shared = fit_mixed_model(values, design, weights)
    own = fit_mixed_model(values, design, np.tile(weights[:, None], values.shape[1]))
    assert own.has_fit[1:].all()
    for ours, expected in zip(everything(shared), everything(own), strict=True):
        assert_allclose(ours, expected, rtol=2e-6, atol=1e-7)


def test_a_factor_whose_levels_have_exactly_equal_means(monkeypatch):
    """The average information is then zero over zero."""
    monkeypatch.setattr(quasi_newton, "_FROM_OPERATIONS", 0)
    samples = pd.DataFrame({"donor": np.repeat(list("abcd"), 4), "batch": list("wxyz") * 4})
    values = np.array([[1.0, -1, 0, 0, -1, 1, 0, 0, 0, 0, 1, -1, 0, 0, -1, 1]]).T
    fit = fit_mixed_model(values, Design.from_formula("~ (1|donor) + (1|batch)", samples))
    assert_array_equal(fit.variance_components, 0)
    assert_allclose(fit.residual_variance, 8 / 15)


@pytest.mark.parametrize("method", ["reml", "ml"])
def test_shared_weights_give_what_each_features_own_give(method):
    """With a large dense block, shared weights have their traces interpolated, up to some ratio."""
    rng = np.random.default_rng(0)
    samples = pd.DataFrame(
        {"donor": (200 * rng.random(1000) ** 1.5).astype(int), "pool": np.arange(1000) % 140}
    )
    design = Design.from_formula("~ (1|donor) + (1|pool)", samples)
    values, weights = responses(rng, design, 400)
    values[:, 0] = 1.0
    shared = fit_mixed_model_means(values, design, weights[:, 0], method)
    own = fit_mixed_model_means(values[:, :60], design, np.tile(weights[:, :1], 60), method)
    assert own.has_fit.sum() == 59
    assert_allclose(shared.log_likelihood[:60], own.log_likelihood, rtol=0, atol=1e-8)
    assert_allclose(shared.variance_components[:60], own.variance_components, rtol=2e-6, atol=1e-7)
