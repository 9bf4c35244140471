import numpy as np
import pytest
from scipy import stats as distributions

from cytepool import stats
from cytepool.errors import InputError

N_SAMPLES = 16
MATRIX = np.column_stack([np.ones(N_SAMPLES), np.arange(N_SAMPLES) % 2])


def set_tests(method, effect=0.0, size=4, n_sets=3000):
    """The tests of sets whose genes have correlation 0.5."""
    rng = np.random.default_rng(size)
    noise = rng.normal(size=(N_SAMPLES, n_sets, size)) + rng.normal(size=(N_SAMPLES, n_sets, 1))
    fit = stats.fit_linear_model(noise.reshape(N_SAMPLES, -1) + effect * MATRIX[:, 1:], MATRIX)
    single = stats.linear_tests(fit, [0, 1])
    covariance = stats.JointCovariance.of_linear_models(MATRIX, [[0, 1]], fit.residuals)
    columns = single.estimate[:, 0], single.t[:, 0], single.p_value[:, 0], fit.residual_df
    return stats.multivariate_tests(*columns, covariance, np.arange(n_sets * size).reshape(-1, size), method)


@pytest.mark.parametrize("method", ["FE.empirical", "hotelling", "sidak"])
def test_three_methods_hold_their_level_and_find_a_shared_effect(method):
    assert 0.025 < (set_tests(method).p_value < 0.05).mean() < 0.06
    assert (set_tests(method, effect=2.5).p_value < 0.05).mean() > 0.7


@pytest.mark.parametrize("method", ["FE", "tstat", "fisher"])
def test_the_others_do_not_hold_it_with_few_samples(method):
    assert (set_tests(method).p_value < 0.05).mean() > 0.09


@pytest.mark.parametrize(("method", "most"), [("FE.empirical", 12), ("hotelling", 13)])
def test_a_set_that_is_too_large_for_its_df_has_no_p_value(method, most):
    assert np.isfinite(set_tests(method, size=most, n_sets=2).p_value).all()
    assert np.isnan(set_tests(method, size=most + 1, n_sets=2).p_value).all()


def test_the_empirical_null_is_that_of_wishart_draws():
    rng, size, df, correlation = np.random.default_rng(0), 3, 9, 0.6 * np.eye(3) + 0.4
    true, estimated = distributions.wishart(df, correlation / df).rvs((2, 40_000), rng)
    estimates = np.linalg.cholesky(true) @ rng.normal(size=(len(true), size, 1))
    weights = np.linalg.inv(estimated).sum(axis=2)
    shape, _, scale = distributions.gamma.fit(
        (weights * estimates[:, :, 0]).sum(axis=1) ** 2 / weights.sum(axis=1), floc=0
    )
    independent = stats.JointCovariance(np.eye(size), np.ones((size, 1, 1)))
    result = stats.multivariate_tests(1.5, 1.5, 0.1, df, independent, [range(size)])
    assert result.p_value == pytest.approx(distributions.gamma.sf(3 * 1.5**2, shape, scale=scale), rel=0.05)


def test_the_exact_covariance_is_that_of_repeated_studies():
    rng = np.random.default_rng(1)
    weights, errors = rng.lognormal(size=(N_SAMPLES, 2)), rng.normal(size=(N_SAMPLES, 4000, 2))
    values = (errors @ [[1, 0.8], [0, 0.6]] / np.sqrt(weights)[:, None]).reshape(N_SAMPLES, -1)
    fit = stats.fit_linear_model(values, MATRIX, np.tile(weights, 4000))
    both = stats.JointCovariance.of_linear_models(MATRIX, [[0, 1]], fit.residuals, fit.weights)
    pairs = [
        stats.JointCovariance(both.residuals[k : k + 2], both.loadings[k : k + 2]) for k in range(0, 8000, 2)
    ]
    observed = np.cov(fit.coefficients[:, 1].reshape(-1, 2).T)
    np.testing.assert_allclose(np.mean([pair.matrix() for pair in pairs], axis=0), observed, rtol=0.08)


@pytest.mark.parametrize("members", [[], [0, 0], [0, 2], [-1]])
def test_a_set_lists_its_genes_once(members):
    with pytest.raises(InputError, match="none twice"):
        stats.multivariate_tests(
            1, 1, 0.3, 9, stats.JointCovariance(np.eye(2), np.ones((2, 1, 1))), [members]
        )
