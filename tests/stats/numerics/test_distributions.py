import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from cytepool.stats import z_scores
from cytepool.stats.numerics.distributions import f_quantile, f_tail, log_f_tail, t_tail

SIZES = np.append(0, np.geomspace(1e-6, 30, 4_000))
"""Enough values for their tails to be interpolated."""


@pytest.mark.parametrize("df1", [1, 1.5, 3, 11, 190])
@pytest.mark.parametrize("df2", [0.5, 4.3, 27.3, 4e5, np.inf])
def test_many_genes_get_the_tails_that_a_few_do(df1, df2):
    df = np.where(np.arange(len(SIZES)) % 7, df2, 3.0)
    df[5] = np.nan
    tails = f_tail(SIZES**2, df1, df)
    parts = (
        f_tail(SIZES[start : start + 100] ** 2, df1, df[start : start + 100])
        for start in range(0, 4_001, 100)
    )
    expected = np.concatenate(list(parts))
    with np.errstate(divide="ignore"):
        assert_allclose(np.log(tails), np.log(expected), rtol=2e-14, atol=2e-14)
    assert tails[0] == np.nanmax(tails) == 1


def test_the_tail_of_t_on_two_df_has_its_closed_form_on_both_sides():
    root = np.sqrt(2 + SIZES**2)
    expected = 1 / (root * (root + SIZES))
    assert_allclose(t_tail(SIZES, 2), expected, rtol=1e-14)
    assert_allclose(t_tail(-SIZES, 2), 1 - expected, rtol=1e-14)


def test_tails_go_on_below_1e_minus_308_as_in_r():
    assert_allclose(t_tail([190, np.inf], 300), [5.844580e-315, 0], rtol=1e-6)  # pt(-190, 300)
    assert_allclose(f_tail(720, 2, np.inf), np.exp(-720), rtol=1e-6)


@pytest.mark.parametrize("df2", [0.7, 12, 400, 1e5])
def test_log_tail_on_two_numerator_df_has_its_closed_form_past_underflow(df2):
    f = np.logspace(-2, 250, 80)
    assert_allclose(log_f_tail(f, 2, df2), -df2 / 2 * np.log1p(2 * f / df2), rtol=1e-10)


def test_log_tail_of_chi_square_is_a_poisson_sum():
    half, k = np.array([30.0, 700, 5e3, 1e6]), np.arange(15)[:, None]
    expected = special.logsumexp(k * np.log(half) - special.gammaln(k + 1), axis=0) - half
    assert_allclose(log_f_tail(half / 15, 30, np.inf), expected, rtol=1e-12)


@pytest.mark.parametrize(("df1", "df2"), [(1, 30), (1, 8000), (7, 90), (60, 500), (400, 2000)])
def test_the_far_tail_agrees_with_the_plain_one_where_both_work(df1, df2):
    f = f_quantile(np.log([1e-255, 1e-270]), df1, df2)
    assert_allclose(np.log(f_tail(f, df1, df2)), np.log([1e-255, 1e-270]), rtol=1e-11)


@pytest.mark.parametrize("df1", [1, 3, 50])
@pytest.mark.parametrize("df2", [40, 3000, np.inf])
def test_quantile_inverts_the_log_tail(df1, df2):
    log_tail = -np.array([1e-3, 0.7, 20, 500, 600, 5000])
    assert_allclose(log_f_tail(f_quantile(log_tail, df1, df2), df1, df2), log_tail, rtol=1e-9)


def test_z_on_infinite_df_is_t_however_large():
    t = np.array([-3000, -40, -1.5, 0, 0.2, 37.5, 1e5])
    assert_allclose(z_scores(t, np.inf), t, rtol=1e-11)


def test_z_keeps_the_p_value_and_goes_on_rising_past_1e_minus_300():
    t = np.logspace(-1, 4, 200)
    z = z_scores(t, 300)
    assert_allclose(special.ndtr(-z[:100]), special.stdtr(300, -t[:100]), rtol=1e-10)
    assert (np.diff(z) > 0).all()
    assert z[-1] > 60


def test_nan_passes_through():
    assert np.isnan(z_scores([np.nan, 1], [3, np.nan])).all()
    assert np.isnan(f_quantile([np.nan, -1], 2, [3, np.nan])).all()
