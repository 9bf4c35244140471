"""Robust regression, vooma and voomLmFit on data whose truth is known."""

import numpy as np
import pytest

from cytepool import stats


def design(n):
    return np.column_stack([np.ones(n), np.arange(n) >= n / 2])


def rejected(fit, variance=None, df=None):
    """For each gene, whether the second coefficient has p < 0.05."""
    variance, df = (fit.residual_variance, fit.residual_df) if df is None else (variance, df)
    tests = stats.moderated_statistics(fit.coefficients, fit.unscaled_standard_errors, variance, df)
    return tests.p_value[:, 1] < 0.05


def test_robust_fits_find_changes_that_outliers_hide_from_least_squares():
    rng, x = np.random.default_rng(0), design(40)
    values = rng.normal(size=(40, 2000)) * np.where(rng.random((40, 2000)) < 0.1, 10, 1)
    values[20:, :1000] += 1.2
    robust, plain = (rejected(each(values, x)) for each in (stats.fit_robust_model, stats.fit_linear_model))
    assert robust[:1000].mean() > 0.7 > 0.4 > plain[:1000].mean()
    assert robust[1000:].mean() < 0.09


def test_robust_tests_of_a_small_study_find_too_much():
    values = np.random.default_rng(0).normal(size=(6, 4000))
    assert rejected(stats.fit_robust_model(values, design(6))).mean() > 0.065
    assert rejected(stats.fit_linear_model(values, design(6))).mean() == pytest.approx(0.05, abs=0.01)


def test_vooma_evens_out_false_calls_along_expression():
    rng, levels, x = np.random.default_rng(0), np.linspace(2, 12, 4000), design(6)
    values = rng.normal(levels, 2 / levels, (6, 4000))
    values[3:, -500:] += 0.5
    weighted = rejected(stats.fit_linear_model(values, x, stats.vooma(values, x).weights))
    plain = rejected(stats.fit_linear_model(values, x))
    assert plain[:500].mean() > 0.1 > 0.075 > weighted[:500].mean()
    assert weighted[-500:].mean() > plain[-500:].mean() + 0.05


def test_groups_without_counts_do_not_make_the_others_look_precise():
    rng, groups = np.random.default_rng(0), np.arange(12) // 2
    x = np.column_stack([np.ones(12), groups[:, None] == np.arange(1, 6)])
    counts = rng.negative_binomial(5, 5 / (5 + np.exp(rng.uniform(3, 6, 3000))), (12, 3000))
    counts[4:, :1500] = 0
    counts[2:4, -500:] *= 4
    sizes = np.full(12, 1e6)
    v, result = (
        stats.voom(counts, x, library_sizes=sizes),
        stats.voom_linear_model(counts, x, library_sizes=sizes),
    )
    aware = rejected(result.fit, result.residual_variance, result.residual_df)
    assert (result.residual_df[:1500] == 2).all()
    assert rejected(stats.fit_linear_model(v.log_cpm, x, v.weights))[:1500].mean() > 0.1
    assert aware[:1500].mean() == pytest.approx(0.05, abs=0.025)
    assert aware[-500:].mean() > 0.7


def test_a_zero_count_is_lost_only_if_the_model_can_fit_it_exactly():
    donor, time = np.divmod(np.arange(8), 2)
    x = np.column_stack([time, donor[:, None] == np.arange(4)])
    counts = np.random.default_rng(0).poisson(np.geomspace(20, 1e6, 50), (8, 50))
    counts[:2, [0, -1]] = counts[[0, 3], 1] = counts[::2, 2] = 0
    assert stats.voom_linear_model(counts, x).residual_df[[0, -1, 1, 2, 3]].tolist() == [2, 2, 3, 0, 3]
