import numpy as np
import pytest

from cytepool.errors import InputError
from cytepool.stats import pool_estimates


def restricted_deviance(b, v, between):
    w = 1 / (v[:, None] + between)
    mean = (w * b[:, None]).sum(axis=0) / w.sum(axis=0)
    return np.log(w.sum(axis=0)) + (w * (b[:, None] - mean) ** 2 - np.log(w)).sum(axis=0)


def test_fixed_effects_by_hand():
    pooled = pool_estimates([[1.0], [4.0]], [[1.0], [2.0]])
    found = [pooled.estimate, pooled.standard_error**2, pooled.q, pooled.i_squared, pooled.between_variance]
    np.testing.assert_allclose(np.ravel(found), [1.6, 0.8, 1.8, 100 * 0.8 / 1.8, 0])
    np.testing.assert_allclose([pooled.p_value[0], pooled.q_p_value[0]], [0.073638, 0.179712], atol=1e-6)


def test_with_equal_errors_tau_squared_is_the_excess_of_the_sample_variance():
    b = np.random.default_rng(0).normal(size=(5, 200))
    pooled = pool_estimates(b, np.full(b.shape, 0.8), "random")
    np.testing.assert_allclose(
        pooled.between_variance, np.maximum(0, b.var(axis=0, ddof=1) - 0.64), atol=1e-12
    )


def test_the_highest_of_several_maxima_is_found():
    random = np.random.default_rng(1)
    errors = np.exp(random.normal(0, 2, size=(4, 400)))
    b = errors * random.standard_t(2, size=errors.shape)
    found, grid = pool_estimates(b, errors, "random").between_variance, np.append(0, np.logspace(-7, 7, 900))
    several = 0
    for estimates, v, between in zip(b.T, errors.T**2, found, strict=True):
        curve = restricted_deviance(estimates, v, grid)
        assert restricted_deviance(estimates, v, between)[0] <= curve.min() + 1e-9
        several += ((curve[1:-1] < curve[2:]) & (curve[1:-1] < curve[:-2] - 1e-9)).any() and curve[0] < curve[
            1
        ]
    assert several > 3


@pytest.mark.parametrize("method", ["fixed", "random"])
def test_missing_studies_are_not_counted_and_a_zero_estimate_is(method):
    b = np.array([[0.0, 2, np.nan], [3, np.nan, np.nan], [9, 1, np.nan]])
    errors = np.array([[1.0, 0.5, 1], [1, 1, 1], [np.nan, np.nan, 1]])
    pooled = pool_estimates(b, errors, method)
    assert pooled.n_studies.tolist() == [2, 1, 0]
    np.testing.assert_allclose(pooled.estimate, [1.5, 2, np.nan])
    np.testing.assert_allclose(pooled.standard_error[1:], [0.5, np.nan])
    assert np.isnan([pooled.q[1:], pooled.i_squared[1:]]).all()


@pytest.mark.parametrize(
    ("errors", "message"), [([[1.0], [0.0]], "positive"), ([[1.0], [np.inf]], "finite"), ([[1.0]], "shape")]
)
def test_bad_errors_are_refused(errors, message):
    with pytest.raises(InputError, match=message):
        pool_estimates([[1.0], [2.0]], errors)
