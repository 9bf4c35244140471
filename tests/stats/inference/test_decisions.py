import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats as reference

from cytepool import stats
from cytepool.errors import InputError


@pytest.fixture(scope="module")
def tests():
    rng = np.random.default_rng(0)
    matrix = np.column_stack([np.ones(16), np.repeat(np.eye(4), 4, axis=0)[:, 1:]])
    values = rng.normal(size=(16, 200)) + matrix @ (rng.normal(0, 3, (4, 200)) * (rng.random((4, 200)) < 0.2))
    values[:, 0] = 0
    return stats.linear_tests(stats.fit_linear_model(values, matrix), np.eye(4)[1:])


def calls(tests, significant):
    return np.where(np.isnan(tests.t), np.nan, significant * np.sign(tests.t))


def test_separate_adjusts_each_column_and_global_all_together(tests):
    p, estimate = tests.p_value, tests.estimate
    by_column = np.column_stack([stats.adjust_p_values(column) for column in p.T])
    assert_array_equal(
        stats.decide_tests(p, estimate, lfc=3), calls(tests, (by_column < 0.05) & (abs(estimate) > 3))
    )
    found = stats.decide_tests(p, estimate, method="global", adjust_method="bonferroni")
    assert_array_equal(found, calls(tests, p < 0.05 / (199 * 3)))


def test_hierarchical_tests_the_selected_features_at_the_selected_share_of_the_level(tests):
    joint = stats.f_tests(tests)
    selected = stats.adjust_p_values(joint.p_value) < 0.05
    within = np.array([stats.adjust_p_values(row) for row in tests.p_value])
    found = stats.decide_tests(tests.p_value, tests.estimate, method="hierarchical", f_tests=joint)
    assert_array_equal(found, calls(tests, selected[:, None] & (within < 0.05 * selected.sum() / 199)))


def test_nested_f_calls_a_contrast_if_f_survives_cutting_the_larger_ones_down_to_it(tests):
    joint, inverse = stats.f_tests(tests), np.linalg.inv((np.eye(3) + 1) / 2)
    expected = np.zeros((200, 3), dtype=bool)
    for g, t in enumerate(tests.t):
        for j in np.argsort(-np.abs(t)):
            cut = np.clip(t, -abs(t[j]), abs(t[j]))
            if not reference.f.sf(cut @ inverse @ cut / 3, 3, 12) < 0.05:
                break
            expected[g, j] = True
    found = stats.decide_tests(
        tests.p_value, tests.estimate, method="nestedF", adjust_method="none", f_tests=joint
    )
    assert set(expected.sum(axis=1)) == {0, 1, 2, 3}
    assert_array_equal(found, calls(tests, expected))


def test_two_stage_methods_need_the_f_tests(tests):
    with pytest.raises(InputError, match="needs f_tests"):
        stats.decide_tests(tests.p_value, tests.estimate, method="nestedF")
