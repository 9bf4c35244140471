import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.stats import studentized_range

from cytepool.stats import tukey_multipliers, tukey_p_values
from cytepool.stats.numerics.studentized_range import _studentized_tail


@pytest.mark.parametrize("df", [1, 2.4, 11, 900, np.inf])
@pytest.mark.parametrize("n_means", [3, 8, 100])
def test_the_tail_is_scipy_s(n_means, df):
    t = np.array([0, 0.7, 3, 4.5])
    expected = studentized_range.sf(np.sqrt(2) * t, n_means, df)
    assert_allclose(tukey_p_values(-t, n_means, df), expected, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("df", [0.8, 3, 40, 5000])
def test_far_in_the_tail_the_range_of_two_is_still_t(df):
    t = np.array([2, 9, 30])
    found = [_studentized_tail(np.sqrt(2) * each, 2, df) for each in t]
    assert_allclose(found, 2 * special.stdtr(df, -t), rtol=1e-7)


def test_means_that_differ_only_by_rounding_have_a_p_value_of_one():
    assert_allclose(tukey_p_values(np.geomspace(1e-18, 1e-12, 200), 3, 40), 1, rtol=1e-7)


def test_a_multiplier_is_the_quantile_and_nan_stays():
    found = tukey_multipliers(0.9, [2, 5, 5], [7, 7, np.nan])
    assert_allclose(found, [special.stdtrit(7, 0.95), studentized_range.ppf(0.9, 5, 7) / np.sqrt(2), np.nan])
    assert np.isnan(tukey_p_values([np.nan, 1], 4, [5, np.nan])).all()
