import numpy as np
import pytest
from scipy import sparse
from scipy import stats as reference

from cytepool.errors import InputError
from cytepool.stats import competitive_tests, z_scores
from cytepool.stats.gene_sets.competitive import hill_z
from cytepool.stats.gene_sets.membership import among, leading_members

Z = np.random.default_rng(0).normal(size=300) + (np.arange(300) < 20)


def test_without_correlation_it_is_the_two_sample_t_test():
    result = competitive_tests(Z, [range(20)], 0)
    assert result.p_value[0] == pytest.approx(reference.ttest_ind(Z[:20], Z[20:]).pvalue, rel=1e-10)
    assert result.delta[0] == pytest.approx(Z[:20].mean() - Z[20:].mean())


def test_without_correlation_ranks_give_the_mann_whitney_test_with_ties():
    tied = Z.round()
    expected = reference.mannwhitneyu(tied[:20], tied[20:], method="asymptotic").pvalue
    assert competitive_tests(tied, [range(20)], 0, ranks=True).p_value[0] == pytest.approx(
        expected, rel=1e-10
    )


def test_correlation_inflates_the_whole_variance_or_the_noise_alone():
    z = 3 * Z
    pooled = (19 * z[:20].var(ddof=1) + 279 * z[20:].var(ddof=1)) / 298
    whole, noise = (competitive_tests(z, [range(20)], 0.1, noise_only=each) for each in (False, True))
    assert whole.standard_error[0] ** 2 == pytest.approx(pooled * (2.9 / 20 + 1 / 280))
    assert noise.standard_error[0] ** 2 == pytest.approx(pooled * (1 / 20 + 1 / 280) + 1.9 / 20)


@pytest.mark.parametrize("ranks", [False, True])
def test_a_negative_correlation_is_reported_but_does_not_shrink_the_error(ranks):
    negative, zero = (competitive_tests(Z, [range(20)], each, ranks=ranks) for each in (-0.04, 0))
    assert (negative.correlation[0], negative.p_value[0]) == (-0.04, zero.p_value[0])


def test_a_p_value_is_at_most_one():
    assert competitive_tests([1.0, 2, 3, 4, 5], [[2]], 0, ranks=True).p_value[0] == 1


@pytest.mark.parametrize("ranks", [False, True])
def test_members_count_once_and_empty_or_complete_sets_have_no_test(ranks):
    result = competitive_tests(Z, [[1, 2, 3], [3, 1, 2, 2], [], range(300)], 0.01, ranks=ranks)
    assert result.size.tolist() == [3, 3, 0, 300]
    assert result.p_value[0] == result.p_value[1]
    assert np.isnan(result.p_value[2:]).all()


def test_a_feature_without_a_statistic_is_nowhere():
    gapped = competitive_tests(np.append(np.nan, Z), sparse.csr_array([np.arange(301) <= 20]), 0.01)
    assert (gapped.size[0], gapped.p_value[0]) == (20, competitive_tests(Z, [range(20)], 0.01).p_value[0])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((Z, [[300]], 0), InputError, "position 300"),
        ((Z, [[-1]], 0), InputError, "position -1"),
        ((Z, [["a"]], 0), TypeError, "positions"),
        ((Z, [Z > 0], 0), TypeError, "positions"),
        ((Z, sparse.eye_array(3), 0), InputError, "3 columns"),
        ((Z, [[1]], 2), InputError, "from -1 to 1"),
        ((Z, [[1, 2]], np.nan), InputError, "from -1 to 1"),
        ((Z * 0, [[1]], 0), InputError, "not all equal"),
        ((Z * np.inf, [[1]], 0), InputError, "finite"),
    ],
)
def test_bad_input_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        competitive_tests(*arguments)


def test_hills_approximation_is_near_the_exact_z():
    t = np.linspace(-8, 8, 33)
    np.testing.assert_allclose(hill_z(t, np.array(9.0)), z_scores(t, 9), atol=3e-4)


def test_leading_members_are_the_furthest_in_the_sets_direction():
    z = np.array([1.0, -3, 5, 2, -0.5, 4])
    sets = among([range(6), range(6), []], np.ones(6, dtype=bool))
    leading = leading_members(sets, z, np.array([1.0, -1, np.nan]), 3)
    assert leading.tolist() == [[2, 5, 3], [1, 4, -1], [-1, -1, -1]]
