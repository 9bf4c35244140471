import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

from cytepool.stats import fit_mixed_model, fixed_effect_tests
from rparity.dense import DenseModel
from tests.stats.mixed_models.studies import FORMULAS, study

every_shape = pytest.mark.parametrize("shape", FORMULAS)
both_methods = pytest.mark.parametrize("method", ["reml", "ml"])


def fitted(shape, method="reml", **options):
    _, design, values, weights = study(shape, missing=0.03, **options)
    fit = fit_mixed_model(values, design, weights, method)
    assert fit.has_fit.all()
    models = [DenseModel(design, y, w, method == "reml") for y, w in zip(values.T, weights.T, strict=True)]
    return fit, [(feature, model, model.parameters_of(fit, feature)) for feature, model in enumerate(models)]


def some_contrasts(fit):
    size = fit.coefficients.shape[1]
    return np.vstack([np.eye(size), np.linspace(-1, 2, size)])


@every_shape
@both_methods
def test_estimates(shape, method):
    fit, references = fitted(shape, method)
    for feature, model, theta in references:
        seen = ~np.isnan(fit.values[:, feature])
        for name, expected in model.estimates(theta).items():
            per_sample = name in ("residuals", "hat_values")
            ours = getattr(fit, name)[seen, feature] if per_sample else getattr(fit, name)[feature]
            assert_allclose(ours, expected, rtol=1e-9, atol=1e-11, err_msg=name)
        expected_bic = model.deviance(theta) + fit.effective_df[feature] * np.log(seen.sum())
        assert_allclose(fit.bic[feature], expected_bic, rtol=1e-10)


@every_shape
@both_methods
def test_conditional_variances(shape, method):
    _, design, values, weights = study(shape, missing=0.03)
    values[:, 0] = 1.0
    fit, terms = fit_mixed_model(values, design, weights, method), design.random_terms
    columns = [np.eye(len(term.levels))[term.codes, :, None] * term.matrix[:, None] for term in terms]
    z = np.hstack([each.reshape(len(values), -1) for each in columns])
    found = np.hstack([each.reshape(len(each), -1) for each in fit.conditional_variances])
    assert np.isnan(found[0]).all()
    for feature in range(1, values.shape[1]):
        seen, pairs = ~np.isnan(values[:, feature]), zip(terms, fit.random_covariances, strict=True)
        prior = linalg.block_diag(*(np.kron(np.eye(len(term.levels)), each[feature]) for term, each in pairs))
        shared = z[seen] @ prior
        total = shared @ z[seen].T + np.diag(fit.residual_variance[feature] / weights[seen, feature])
        assert_allclose(
            found[feature], np.diag(prior - shared.T @ np.linalg.solve(total, shared)), atol=1e-11
        )


@every_shape
@both_methods
def test_no_general_minimiser_does_better(shape, method):
    fit, references = fitted(shape, method, n_features=3)
    for feature, model, _ in references:
        assert -2 * fit.log_likelihood[feature] <= model.lowest_deviance(np.random.default_rng(0), 2) + 1e-8


@every_shape
@both_methods
def test_satterthwaite_on_and_off_the_boundary(shape, method):
    fit, references = fitted(shape, method, n_features=30)
    tests = fixed_effect_tests(fit, some_contrasts(fit), "satterthwaite")
    assert fit.boundary.any()
    for feature, model, theta in references:
        found = model.uncertainty(theta, "satterthwaite", stationary=False)
        standard_error, df = found.standard_errors(tests.contrasts), found.df(tests.contrasts)
        assert_allclose(tests.standard_error[feature], standard_error, rtol=1e-9)
        # The two agree exactly only where the gradient is zero, so this also measures convergence.
        assert_allclose(tests.df[feature], df, rtol=1e-5)
    assert_allclose(tests.p_value, 2 * stats.t.sf(np.abs(tests.estimate / tests.standard_error), tests.df))


@every_shape
@pytest.mark.parametrize("ddf", ["kenward-roger", "kenward-roger-weighted"])
def test_kenward_roger(shape, ddf):
    fit, references = fitted(shape)
    tests = fixed_effect_tests(fit, some_contrasts(fit), ddf)
    assert (tests.ddf == ddf).any()
    for feature, model, theta in references:
        found = model.uncertainty(theta, ddf)
        standard_error, df, adjusted = (
            found.standard_errors(tests.contrasts),
            found.df(tests.contrasts),
            found.covariance,
        )
        if tests.ddf[feature] == "satterthwaite":
            assert np.linalg.eigvalsh(adjusted)[0] <= 0 or df.min() <= 0
            continue
        assert_allclose(tests.standard_error[feature], standard_error, rtol=1e-8)
        assert_allclose(tests.df[feature], df, rtol=1e-8)
        assert_allclose(tests.covariance[feature], tests.contrasts @ adjusted @ tests.contrasts.T, atol=1e-9)
