import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cytepool.errors import InputError
from cytepool.stats import adjust_p_values
from cytepool.stats.numerics.multiple_testing import ADJUST_METHODS, discoveries


def by_definition(p, method):
    n, ordered = len(p), np.sort(p)
    ranks = np.arange(1, n + 1)
    rules = {
        "none": lambda x: x,
        "bonferroni": lambda x: n * x,
        "holm": lambda x: ((n + 1 - ranks) * ordered)[ordered <= x].max(),
        "BH": lambda x: (n / ranks * ordered)[ordered >= x].min(),
        "BY": lambda x: (n / ranks * ordered)[ordered >= x].min() * (1 / ranks).sum(),
    }
    return np.minimum(1, [rules[method](x) for x in p])


@pytest.mark.parametrize("method", ["BH", "BY", "holm", "bonferroni", "none"])
def test_matches_the_definition_with_ties_and_does_not_count_nan(method):
    p = np.append(np.random.default_rng(0).random(60) ** 5, [0, 1, 0.001, 0.001])
    expected = np.insert(by_definition(p, method), [0, 9, 9], np.nan)
    assert_allclose(adjust_p_values(np.insert(p, [0, 9, 9], np.nan), method), expected, rtol=1e-14)


@pytest.mark.parametrize("p", [[], [np.nan, np.nan]])
def test_nothing_to_adjust(p):
    assert_array_equal(adjust_p_values(p), p)


@pytest.mark.parametrize(
    ("p", "method", "message"), [([1.5], "BH", "between 0 and 1"), ([0.5], "FDR2", "one of")]
)
def test_refusals(p, method, message):
    with pytest.raises(InputError, match=message):
        adjust_p_values(p, method)


@pytest.mark.parametrize("seed", range(20))
def test_hommels_method_is_the_closed_testing_of_simes(seed):
    p = (np.random.default_rng(seed).random(7) ** 3).round(2)
    families = [np.flatnonzero(each) for each in np.ndindex((2,) * 7) if any(each)]
    simes = [(len(each) * np.sort(p[each]) / np.arange(1, len(each) + 1)).min() for each in families]
    closed = [max(value for value, each in zip(simes, families, strict=True) if k in each) for k in range(7)]
    np.testing.assert_allclose(adjust_p_values([*p, np.nan], "hommel"), [*closed, np.nan])


@pytest.mark.parametrize("method", ADJUST_METHODS)
def test_discoveries_are_those_of_the_adjusted_p_values_despite_ties_and_gaps(method):
    p = (np.random.default_rng(0).random((4, 300)) ** 6).round(4)
    p[0, ::3], p[1], p[2] = np.nan, np.nan, 0.9
    called = discoveries(p, method, lambda adjusted: adjusted < 0.05)
    assert called.any()
    assert (called == [adjust_p_values(family, method) < 0.05 for family in p]).all()
