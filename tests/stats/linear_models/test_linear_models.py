import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import stdtr

from cytepool.errors import DesignError, InputError
from cytepool.stats import Design, fit_linear_model, linear_tests
from cytepool.stats.numerics.status import PARTLY_ESTIMABLE

N = 18
RNG = np.random.default_rng(0)
SAMPLES = pd.DataFrame(
    {"group": list("abc") * 6, "age": RNG.normal(50, 9, N), "donor": RNG.integers(0, 6, N)}
)
DESIGN = Design.from_formula("~ group + age", SAMPLES)
VALUES, WEIGHTS = RNG.normal(8, size=(N, 12)), RNG.gamma(2, size=(N, 12))
GAPPED = np.where(RNG.random(VALUES.shape) < 0.1, np.nan, VALUES)
CONTRASTS = np.array([[0, 1, -1, 0], [1, 0, 0.5, 40]])


def dense_fit(y, weights, correlation):
    seen, donor = ~np.isnan(y), SAMPLES["donor"].to_numpy()
    shape = (1 - correlation) * np.eye(N) + correlation * (donor[:, None] == donor)
    precision = np.linalg.inv((shape / np.sqrt(np.outer(weights, weights)))[np.ix_(seen, seen)])
    x = DESIGN.matrix[seen]
    unscaled = np.linalg.inv(x.T @ precision @ x)
    beta = unscaled @ x.T @ precision @ y[seen]
    residuals, df = y[seen] - x @ beta, seen.sum() - 4
    return beta, residuals @ precision @ residuals / df * unscaled, df


@pytest.mark.parametrize("values", [VALUES, GAPPED], ids=["complete", "gapped"])
@pytest.mark.parametrize("weights", [None, WEIGHTS[:, 0], WEIGHTS], ids=["equal", "samples", "observations"])
@pytest.mark.parametrize("correlation", [None, 0.6, -0.1])
def test_agrees_with_dense_generalised_least_squares(values, weights, correlation):
    block = None if correlation is None else SAMPLES["donor"]
    fit = fit_linear_model(values, DESIGN, weights, block=block, correlation=correlation)
    tests = linear_tests(fit, CONTRASTS)
    for g in range(12):
        beta, covariance, df = dense_fit(values[:, g], fit.weights[:, g], correlation or 0)
        of_contrasts = CONTRASTS @ covariance @ CONTRASTS.T
        t = CONTRASTS @ beta / np.sqrt(np.diag(of_contrasts))
        assert_allclose(fit.coefficients[g], beta, rtol=1e-8)
        assert_allclose(fit.covariance[g], covariance, rtol=1e-8)
        assert_allclose(fit.residuals[:, g], values[:, g] - DESIGN.matrix @ beta, atol=1e-10)
        assert_allclose(tests.covariance[g], of_contrasts, rtol=1e-8)
        assert_allclose(tests.p_value[g], 2 * stdtr(df, -np.abs(t)), rtol=1e-8)
    assert_allclose(fit.mean_values, np.nanmean(values, axis=0))


def test_limmas_approximation_uses_the_unweighted_correlations():
    fit = fit_linear_model(VALUES, DESIGN, WEIGHTS)
    unweighted = np.linalg.inv(DESIGN.matrix.T @ DESIGN.matrix)
    correlations = unweighted / np.sqrt(np.outer(np.diag(unweighted), np.diag(unweighted)))
    exact, rough = linear_tests(fit), linear_tests(fit, exact=False)
    errors = exact.standard_error
    assert_array_equal(rough.t, exact.t)
    assert_allclose(rough.covariance, correlations * errors[:, :, None] * errors[:, None])
    expected = np.einsum("cp,gpq,cq->gc", CONTRASTS, rough.covariance, CONTRASTS)
    assert_allclose(rough.with_contrasts(CONTRASTS).standard_error ** 2, expected)


@pytest.mark.parametrize("absent", ["a", "c"])
def test_a_missing_group_never_changes_what_a_coefficient_means(absent):
    gone = (SAMPLES["group"] == absent).to_numpy()
    fit = fit_linear_model(np.where(gone[:, None], np.nan, VALUES), DESIGN, WEIGHTS)
    rest = fit_linear_model(
        VALUES[~gone], Design.from_formula("~ group + age", SAMPLES[~gone]), WEIGHTS[~gone]
    )
    tests = linear_tests(fit, ["groupb", "groupc - groupb", "age"])
    known, unknown = (1, 0) if absent == "a" else (0, 1)
    assert_allclose(tests.p_value[:, [known, 2]], linear_tests(rest).p_value[:, 1:])
    assert np.isnan(tests.estimate[:, unknown]).all()
    assert np.isnan(fit.coefficients[:, 2]).all()
    assert np.isnan(fit.fitted_values[gone]).all()
    assert set(fit.status) == {PARTLY_ESTIMABLE}


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_features_without_a_fit_keep_their_row_whatever_the_units(scale):
    few = np.where(np.arange(N) < 4, VALUES[:, 0], np.nan)
    columns = [np.zeros(N), np.full(N, 0.1), DESIGN.matrix @ [1, 2, 3, 0.1], few, few * np.nan, VALUES[:, 0]]
    values = scale * np.column_stack(columns)
    fit = fit_linear_model(values, DESIGN, WEIGHTS[:, :6] / scale)
    labels = ["constant", "constant", "reproduced", "too", "too", "ok"]
    assert [status.split()[0] for status in fit.status] == labels
    assert fit.has_fit.tolist() == [False] * 5 + [True]
    assert_allclose(fit.fitted_values[:, :3], values[:, :3])
    tests = linear_tests(fit, CONTRASTS)
    assert np.isnan(tests.t[:5]).all()
    alone = fit_linear_model(VALUES[:, :1], DESIGN, WEIGHTS[:, 5])
    assert_allclose(tests.t[5:], linear_tests(alone, CONTRASTS).t)


def test_badly_scaled_covariates_and_weights_cost_few_digits():
    weights = WEIGHTS * np.where(np.arange(N) < 2, 1e6, 1)[:, None]
    moved = Design.from_formula("~ group + age", SAMPLES.assign(age=1e12 + 1e7 * SAMPLES["age"]))
    fit = fit_linear_model(VALUES, moved, weights)
    for g, roots in enumerate(np.sqrt(weights).T):
        beta, squares, *_ = np.linalg.lstsq(DESIGN.matrix * roots[:, None], VALUES[:, g] * roots, rcond=None)
        assert_allclose(fit.coefficients[g, 1:] * [1, 1, 1e7], beta[1:], rtol=1e-8)
        assert_allclose(fit.residual_variance[g], squares[0] / 14, rtol=1e-9)


def test_threads_change_nothing_and_results_are_read_only():
    values, weights = np.tile(GAPPED, 700), np.tile(WEIGHTS, 700)
    one, two = (
        linear_tests(fit_linear_model(values, DESIGN, weights, n_threads=k), CONTRASTS) for k in (1, 2)
    )
    assert_array_equal(one.t, two.t)
    assert_allclose(one.covariance[-12:], one.covariance[:12])
    assert not any(array.flags.writeable for array in (one.t, one.p_value, one.fit.values, one.fit.residuals))
    assert values.flags.writeable


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"design": DESIGN.matrix[:, [0, 1, 1]]}, DesignError, "confounded"),
        ({"design": DESIGN.matrix[1:]}, InputError, "17 samples"),
        ({"design": Design.from_formula("~ (1|donor)", SAMPLES)}, InputError, "random terms"),
        ({"weights": 0 * WEIGHTS}, InputError, "positive"),
        ({"values": VALUES * np.inf}, InputError, "finite"),
        ({"block": SAMPLES["donor"]}, InputError, "go together"),
        ({"block": SAMPLES["group"], "correlation": -0.2}, InputError, r"\(-0.2, 1\)"),
    ],
)
def test_bad_input_is_named(options, error, message):
    with pytest.raises(error, match=message):
        fit_linear_model(**{"values": VALUES, "design": DESIGN, **options})
