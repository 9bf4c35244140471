import numpy as np
import pytest

from cytepool.errors import InputError
from cytepool.stats import centred_log_ratios


def test_weights_follow_the_sampling_variance_of_the_log_ratios():
    shares, totals = np.array([0.05, 0.15, 0.8]), np.array([2000, 4000, 8000])
    mixes = np.array([shares, shares[::-1], shares[[1, 0, 2]]])
    random = np.random.default_rng(0)
    draws = [random.multinomial(total, mix, 20_000) for total, mix in zip(totals, mixes, strict=True)]
    precision = 1 / np.array([centred_log_ratios(each).values.var(axis=0) for each in draws])
    expected = np.minimum(5, precision / np.quantile(precision, 0.05, axis=0))
    weights = centred_log_ratios(totals[:, None] * mixes).weights
    np.testing.assert_allclose(weights, expected, rtol=0.05)
    assert weights.max() == 5


def test_values_are_natural_logs_around_the_samples_mean():
    values = centred_log_ratios([[0, 4], [7, 7]]).values
    np.testing.assert_allclose(values, [[-np.log(3), np.log(3)], [0, 0]])


@pytest.mark.parametrize(
    ("counts", "message"),
    [([[1, -1]], "non-negative"), ([[1, np.nan]], "finite"), ([[1, 2], [0, 0]], "Sample 1"), ([[1]], "two")],
)
def test_bad_counts_are_refused(counts, message):
    with pytest.raises(InputError, match=message):
        centred_log_ratios(counts)
