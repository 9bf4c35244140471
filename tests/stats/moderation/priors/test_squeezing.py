import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from cytepool.errors import InputError
from cytepool.stats import squeeze_variances

every_estimator = pytest.mark.parametrize("estimator", ["moments", "likelihood"])
plain_and_robust = pytest.mark.parametrize("robust", [False, True])


def simulate(n_features=300, *, equal=False, prior_df=6, seed=0):
    """Variances with prior variance 2, their df, and a covariate that they do not depend on."""
    rng = np.random.default_rng(seed)
    df = np.full(n_features, 8.0) if equal else rng.uniform(3, 12, n_features)
    return 2 * rng.f(df, prior_df), df, rng.normal(5, 2, n_features)


def test_moments_match_the_mean_and_variance_of_the_logarithms():
    variance, df, _ = simulate(equal=True)
    prior = squeeze_variances(variance, df)
    a = prior.prior_df / 2
    assert_allclose(np.log(variance).var(ddof=1), special.polygamma(1, 4) + special.polygamma(1, a))
    expected_mean = np.log(prior.prior_variance * a / 4) + special.digamma(4) - special.digamma(a)
    assert_allclose(np.log(variance).mean(), expected_mean)
    assert_allclose(prior.posterior_variance, (4 * variance + a * prior.prior_variance) / (4 + a))


def test_likelihood_maximises_the_f_density_with_the_scale_tied_to_the_df():
    variance, df, _ = simulate()
    e = np.log(variance / 2 * df) - special.digamma(df / 2)
    centre = np.average(e, weights=1 / special.polygamma(1, df / 2))

    def scale(d0):
        return np.exp(centre + special.digamma(d0 / 2)) / (d0 / 2)

    best = optimize.minimize_scalar(
        lambda d0: -stats.f.logpdf(variance, df, d0, scale=scale(d0)).sum(), bounds=(2, 50)
    )
    prior = squeeze_variances(variance, df)
    assert_allclose(prior.prior_df, best.x, rtol=1e-3)  # The search stops at R's tolerance.
    assert_allclose(prior.prior_variance, scale(prior.prior_df))


@every_estimator
@plain_and_robust
@pytest.mark.parametrize("equal", [False, True])
def test_recovers_the_prior_and_its_trend(estimator, robust, equal):
    variance, df, covariate = simulate(6000, equal=equal)
    trend = np.exp(-0.3 * covariate)
    prior = squeeze_variances(
        variance * trend, df, covariate=covariate, robust=robust, prior_estimator=estimator
    )
    assert_allclose(np.nanmax(prior.prior_df), 6, rtol=0.1)
    assert np.quantile(np.abs(np.log(prior.prior_variance / (2 * trend))), 0.9) < 0.1


@every_estimator
def test_robust_fits_resist_outliers_and_shrink_them_less(estimator):
    variance, df, _ = simulate(3000, equal=True, prior_df=20)
    variance[:30] *= 1e3
    plain = squeeze_variances(variance, df, prior_estimator=estimator)
    robust = squeeze_variances(variance, df, prior_estimator=estimator, robust=True)
    assert plain.prior_df < 10 < 15 < np.median(robust.prior_df) < 25
    assert robust.prior_df[:30].max() < 2
    assert (np.diff(robust.prior_df[np.argsort(-variance)]) >= 0).all()


def test_too_little_spread_gives_an_infinite_prior_df_but_not_for_an_outlier():
    variance = np.linspace(0.8, 1.3, 100)
    prior = squeeze_variances(variance, 5)
    assert prior.prior_df == np.inf
    assert_allclose(prior.posterior_variance, variance.mean())
    robust = squeeze_variances(np.append(variance, 30), 5, robust=True)
    assert np.isinf(robust.prior_df[:50]).all()
    assert_allclose(robust.posterior_variance[-1], 30, rtol=1e-3)


def test_the_default_estimator_turns_on_exactly_equal_df():
    variance, df, _ = simulate(equal=True)
    assert squeeze_variances(variance, df).prior_estimator == "moments"
    df[0] += 1e-14
    assert squeeze_variances(variance, df).prior_estimator == "likelihood"


@every_estimator
@plain_and_robust
def test_features_without_a_fit_stay_out_and_units_and_order_do_not_matter(estimator, robust):
    variance, df, covariate = simulate()
    variance[0] *= 500
    options = {"robust": robust, "prior_estimator": estimator}
    expected = squeeze_variances(variance, df, covariate=covariate, **options).posterior_variance
    padded = squeeze_variances(
        np.append(1e-9 * variance[::-1], [np.nan, 1, 1]),
        np.append(df[::-1], [3, 0, np.nan]),
        covariate=np.append(covariate[::-1], [np.nan, 1, 1]),
        **options,
    )
    assert_allclose(padded.posterior_variance, np.append(1e-9 * expected[::-1], [np.nan] * 3), rtol=1e-7)


@pytest.mark.parametrize("variance", [[3.0], [1.0, 4.0]])
def test_fewer_than_three_features_are_not_moderated(variance):
    prior = squeeze_variances(variance, 4, robust=True)
    assert prior.prior_df == 0
    assert_array_equal(prior.posterior_variance, variance)


@every_estimator
@plain_and_robust
@pytest.mark.parametrize("n_features", [3, 4, 6, 40])
@pytest.mark.parametrize("covariate", ["constant", "mostly tied", "distinct"])
def test_few_features_and_tied_covariates_give_posteriors(estimator, robust, n_features, covariate):
    variance, df, values = simulate(n_features)
    values[: {"constant": n_features, "mostly tied": n_features - 2, "distinct": 0}[covariate]] = -5
    prior = squeeze_variances(variance, df, covariate=values, robust=robust, prior_estimator=estimator)
    assert ((prior.posterior_variance > 0) & np.isfinite(prior.posterior_variance)).all()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"variance": [1, -1, 1]}, InputError, "not negative"),
        ({"variance": [np.nan] * 3}, InputError, "No feature has a fit"),
        ({"variance": [0, 0, 1], "df": [1, 2, 3]}, InputError, "two positive variances"),
        ({"df": [1, 2]}, InputError, "one value per feature"),
        ({"covariate": [1, np.inf, 2]}, InputError, "finite"),
        ({"winsor_tail_p": (0.1, 0.6)}, InputError, "winsor_tail_p"),
        ({"prior_estimator": "legacy"}, InputError, "one of"),
        ({"robust": "yes"}, TypeError, "True or False"),
    ],
)
def test_refusals(changes, error, message):
    with pytest.raises(error, match=message):
        squeeze_variances(**{"variance": [1, 2, 3], "df": 4, **changes})
