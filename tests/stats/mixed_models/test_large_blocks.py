"""Blocks large enough to be worked in tiles, and the shortcuts that save evaluations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cytepool.errors import InputError
from cytepool.stats import Design, fit_mixed_model, fit_mixed_model_means, fixed_effect_tests, mixed_model_at
from cytepool.stats.mixed_models import descent, fitting, glances, sparsity
from cytepool.stats.mixed_models.evaluation import CRITERION, TRACES
from cytepool.stats.mixed_models.survey import survey_of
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
def test_tiles_give_what_single_columns_give(shape, method, monkeypatch):
    design = large_design(shape)
    values, weights = responses(np.random.default_rng(1), design, 5)
    values[3, 1] = np.nan
    tiled = fit_mixed_model(values, design, weights, method)
    monkeypatch.setattr(sparsity, "_FEWEST_SHARED", 10**6)
    plain = fit_mixed_model(values, large_design(shape), weights, method)
    for fit, is_tiled in (tiled, True), (plain, False):
        pattern = fit._problem.structure.pattern
        assert (
            pattern.shared_from[:] <= (pattern.start[:-1] + pattern.size[:])[: len(pattern.panel)]
        ).any() == is_tiled
    assert tiled.has_fit.all()
    for ours, expected in zip(everything(tiled), everything(plain), strict=True):
        assert_allclose(ours, expected, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("shape", LARGE)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_shared_weights_give_what_each_features_own_give(shape, is_weighted):
    design = large_design(shape)
    values, _ = responses(np.random.default_rng(1), design, 40)
    values[:, 0] = 1.0  # The first lane has no fit, and must not spoil what is kept for the others.
    weights = np.where(design.random_terms[0].codes % 2 * is_weighted, 3.0, 1.0)
    shared, own = (fit_mixed_model(values, design, w) for w in (weights, np.tile(weights[:, None], 40)))
    classes = shared._problem.features(slice(None)).workspace.shared.class_columns
    assert (len(classes) > 1) == (shape != "crossed")
    assert shared.has_fit.sum() == 39
    for ours, expected in zip(everything(shared), everything(own), strict=True):
        assert_allclose(ours, expected, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("shape", ["crossed", "covariates"])
@pytest.mark.parametrize("idle", [[], [0], [1], [0, 1]])
def test_the_zeros_that_are_skipped_are_zeros(shape, idle):
    design = large_design(shape)
    values, weights = responses(np.random.default_rng(1), design, 3)
    features = fit_mixed_model_means(values, design, weights)._problem.features(slice(None))
    ratios = np.full((3, len(design.random_terms)), 0.7)
    ratios[:, idle] = 0
    records = features.evaluator(CRITERION)(np.arange(3), features.structure.points(ratios))
    same = [term.codes[:, None] == term.codes for term in design.random_terms]
    for y, w, g, quadratic in zip(
        features.responses, features.weights, ratios, records["quadratic"], strict=True
    ):
        root = np.linalg.cholesky(np.diag(1 / w) + np.tensordot(g, same, axes=1))
        expected = np.linalg.lstsq(
            np.linalg.solve(root, design.matrix), np.linalg.solve(root, y), rcond=None
        )[1]
        assert_allclose(quadratic, expected[0], rtol=1e-11)


@pytest.mark.parametrize("restricted", [False, True])
def test_the_survey_knows_the_hessian_between_its_points(restricted):
    design = large_design("covariates")
    values, _ = responses(np.random.default_rng(1), design, 20)
    features = fit_mixed_model_means(values, design, method="reml" if restricted else "ml")._problem.features(
        slice(None)
    )
    ratios = np.random.default_rng(2).uniform(0.01, 1, (20, 2))
    exact = features.evaluator(CRITERION + TRACES)(np.arange(20), features.structure.points(ratios))
    traces = np.einsum("gkk->gk", survey_of(features.structure, restricted).at(ratios)) * exact["traces"] ** 2
    # The interpolant is off by up to 0.0044 here, and its value at ratios of one by 0.012 or more.
    assert_allclose(traces, np.einsum("gkk->gk", exact["trace_products"]), rtol=0.006)


@pytest.mark.parametrize("shape", FORMULAS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_first_guess_only_saves_time(shape, is_weighted, monkeypatch):
    _, design, values, weights = study(shape, n_features=60, n_samples=90, n_donors=18)
    weights = weights if is_weighted else None
    guessed = fit_mixed_model_means(values, design, weights, "ml")

    def ones(features, which):
        return features.structure.points(np.ones((len(which), features.structure.n_components)))

    monkeypatch.setattr(fitting, "first_guess", ones)
    assert guessed.has_fit.all()
    assert_allclose(
        guessed.log_likelihood,
        fit_mixed_model_means(values, design, weights, "ml").log_likelihood,
        atol=1e-7,
        rtol=0,
    )


@pytest.mark.parametrize("shape", ["crossed", "nested", "uncorrelated", "~ sex + (1|sex:batch) + (1|donor)"])
def test_glances_only_save_time(shape, monkeypatch):
    _, design, values, weights = study(shape, n_features=200, n_samples=300, n_donors=60)
    fits = []
    for threshold in 0, np.inf:
        monkeypatch.setattr(glances, "_GLANCE_FROM_OPERATIONS", threshold)
        fits.append(fit_mixed_model(values, design, weights))
    assert_array_equal(fits[0].status, fits[1].status)
    assert (fits[0].residual_variance != fits[1].residual_variance).mean() > 0.3
    assert_allclose(fits[0].log_likelihood, fits[1].log_likelihood, rtol=0, atol=1e-8)
    assert_allclose(fits[0].residual_df, fits[1].residual_df, rtol=2e-6)
    assert_allclose(*(fixed_effect_tests(fit, None).df for fit in fits), rtol=5e-6)


def test_a_doubtful_estimate_of_the_hessian_passes_no_minimum_by(monkeypatch):
    rng = np.random.default_rng(7)
    columns = {"donor": (130 * rng.random(400) ** 3).astype(int).astype(str), "site": rng.random(400) < 0.2}
    columns |= {f"x{index}": rng.normal(size=400) for index in range(29)}
    formula = f"~ {' + '.join(list(columns)[2:])} + (1|donor) + (1|site)"
    design = Design.from_formula(formula, pd.DataFrame(columns))
    values = rng.normal(size=(400, 2000)) + 0.15 * rng.normal(size=(130, 2000))[design.random_terms[0].codes]

    def log_likelihood(name, value):
        monkeypatch.setattr(glances, name, value)
        return fit_mixed_model_means(values, design, method="ml").log_likelihood

    ours, credulous = (log_likelihood("_MOST_DOUBT", most) for most in (glances._MOST_DOUBT, np.inf))
    exact = log_likelihood("_GLANCE_FROM_OPERATIONS", np.inf)
    assert (credulous < exact - 1e-7).any()
    assert (ours > exact - 1e-7).all()


def test_in_a_balanced_design_the_first_guess_is_the_minimum(monkeypatch):
    _, design, values, _ = study("~ 1 + (1|donor)", n_features=40)
    monkeypatch.setattr(descent, "_MAX_ITERATIONS", 1)
    assert fit_mixed_model_means(values, design).has_fit.all()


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
