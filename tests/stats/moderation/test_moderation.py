import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats as reference

from cytepool import stats
from cytepool.errors import InputError


def simulate(n_features, *, changed=0.0, seed=0):
    """Estimates, unscaled errors, variances and df from the hierarchical model, with v0 = 4."""
    rng = np.random.default_rng(seed)
    df, unscaled = rng.uniform(2, 30, n_features), rng.uniform(0.2, 0.5, (n_features, 1))
    true = 5 / rng.chisquare(5, n_features)
    spread = unscaled**2 + 4 * (rng.random((n_features, 1)) < changed)
    return rng.normal(0, np.sqrt(true[:, None] * spread)), unscaled, true * rng.chisquare(df) / df, df


def test_null_p_values_are_uniform():
    p = stats.moderated_statistics(*simulate(20_000)).p_value
    assert reference.kstest(p.ravel(), "uniform").pvalue > 0.01


def test_b_is_the_log_of_the_prior_odds_times_the_ratio_of_t_densities():
    estimate, unscaled, variance, df = simulate(500, changed=0.1)
    tests = stats.moderated_statistics(estimate, unscaled, variance, df, proportion=0.1)
    scale = np.sqrt(1 + tests.coefficient_prior_variance / unscaled**2)
    ratio = reference.t.logpdf(tests.t, tests.df_total, scale=scale) - reference.t.logpdf(
        tests.t, tests.df_total
    )
    assert_allclose(tests.lods, np.log(1 / 9) + ratio, atol=1e-10)


@pytest.mark.parametrize("proportion", [0.01, 0.2, 0.99])
def test_the_effects_prior_variance_follows_from_all_order_statistics(proportion):
    estimate, unscaled, variance, df = simulate(901, changed=0.1)
    tests = stats.moderated_statistics(estimate, unscaled, variance, df, proportion=proportion)
    count, p, most = int(np.ceil(proportion * 901 / 2)), tests.p_value[:, 0], tests.df_total.max()
    share, estimates = max(count / 901, proportion), []
    for rank, g in enumerate(np.argsort(p)[:count]):
        target = ((rank + 0.5) / 901 - (1 - share) * p[g]) / share
        ratio = reference.t.isf(p[g] / 2, most) / reference.t.isf(target / 2, most) if target > p[g] else 1
        estimates.append(unscaled[g, 0] ** 2 * (ratio**2 - 1))
    expected = np.clip(estimates, *np.array([0.01, 16]) / tests.prior.prior_variance).mean()
    assert_allclose(tests.coefficient_prior_variance, expected, rtol=1e-7)


def test_an_infinite_prior_df_is_capped_for_t_and_gives_the_normal_b():
    tests = stats.moderated_statistics(np.linspace(-3, 9, 10)[:, None], [1], np.linspace(0.9, 1.1, 10), 3)
    assert_array_equal(tests.df_total, 30)
    scale = np.sqrt(1 + tests.coefficient_prior_variance)
    ratio = reference.norm.logpdf(tests.t, scale=scale) - reference.norm.logpdf(tests.t)
    assert_allclose(tests.lods, np.log(1 / 99) + ratio)


def test_p_values_that_underflow_leave_z_and_b_finite():
    estimate, unscaled, variance, _ = simulate(300)
    estimate[0] = 500
    tests = stats.moderated_statistics(estimate, unscaled, variance, 2000)
    assert tests.p_value[0, 0] == 0
    assert 40 < tests.z[0, 0] < tests.t[0, 0]
    assert np.isfinite(tests.lods).all()


@pytest.fixture(scope="module")
def linear():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(9, 80)) * rng.lognormal(0, 0.5, 80)
    values[:, 0], values[:3, 1], values[4, 2:9] = 7, np.nan, np.nan
    fit = stats.fit_linear_model(values, np.repeat(np.eye(3), 3, axis=0), rng.uniform(1, 5, values.shape))
    return stats.linear_tests(fit)


def test_a_linear_fit_takes_the_path_of_plain_arrays_and_keeps_its_nans(linear):
    fit = linear.fit
    tests = stats.moderated_t_tests(linear, stats.variance_prior(fit, trend=True))
    plain = stats.moderated_statistics(
        fit.coefficients,
        fit.unscaled_standard_errors,
        fit.residual_variance,
        fit.residual_df,
        covariate=fit.mean_values,
    )
    for name in ("t", "df_total", "p_value", "lods", "z"):
        assert_allclose(getattr(tests, name), getattr(plain, name), rtol=1e-10)
        assert np.argwhere(np.isnan(getattr(tests, name))).tolist() == [[0, 0], [0, 1], [0, 2], [1, 0]]


def test_features_below_the_least_residual_df_are_left_out(linear):
    prior = stats.variance_prior(linear.fit, min_residual_df=6)
    assert prior.prior_estimator == "moments"
    assert_array_equal(np.isnan(stats.moderated_t_tests(linear, prior).t[:, 1]), np.arange(80) < 9)


def test_treat_is_the_t_test_at_zero_and_holds_its_level_at_the_threshold():
    rng = np.random.default_rng(2)
    estimate, error = rng.normal(-1, 0.3, 20_000), 0.3 * np.sqrt(rng.chisquare(60, 20_000) / 60)
    plain = stats.treat_tests(estimate, error, 60, 0)
    assert_allclose(plain.p_value, 2 * reference.t.sf(np.abs(estimate / error), 60))
    assert_allclose(plain.z, stats.z_scores(estimate / error, 60), atol=1e-10)
    tests = stats.treat_tests(estimate, error, 60, 1)
    assert (tests.p_value < 0.05).mean() == pytest.approx(0.05, abs=0.005)
    within = np.abs(estimate) <= 1
    assert not tests.t[within].any()
    assert not tests.z[within].any()
    assert_allclose(2 * reference.norm.cdf(tests.z[~within]), tests.p_value[~within])


def test_confidence_limits_use_each_tests_own_df():
    df = np.array([[0.8, 5], [np.inf, np.nan], [5, 70]])
    low, high = stats.confidence_limits(2, 0.5, df, 0.9)
    assert_allclose(high, 2 + 0.5 * reference.t.ppf(0.95, df), rtol=1e-8)
    assert_allclose(low, 4 - high)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"coefficients": [1, 2, 3]}, "coefficients must have shape"),
        ({"stdev_unscaled": [1, 2]}, "stdev_unscaled must have shape"),
        ({"stdev_unscaled": [0]}, "positive"),
        ({"proportion": 1}, "proportion"),
        ({"stdev_coef_lim": (4, 1)}, "stdev_coef_lim"),
    ],
)
def test_refusals(changes, message):
    arguments = {"coefficients": [[1], [2], [3]], "stdev_unscaled": [1], "residual_variance": [1, 2, 3]}
    with pytest.raises(InputError, match=message):
        stats.moderated_statistics(**{**arguments, **changes}, residual_df=3)


def test_the_prior_of_other_features_is_refused(linear):
    with pytest.raises(InputError, match="3 features"):
        stats.moderated_t_tests(linear, stats.squeeze_variances([1, 2, 3], 4))
