import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cytepool import stats
from cytepool.errors import InputError

RNG = np.random.default_rng(0)
LEVELS = RNG.uniform(2, 12, 600)
TRUE = LEVELS + RNG.normal(0, 0.1, (4, 600))
TRUE[2:, :30] += 2
BENT = TRUE + np.outer([0.8, -0.6, 0.5, -0.7], (LEVELS - 7) ** 2 / 25)


@pytest.mark.parametrize("method", ["fast", "pairs", "affy"])
@pytest.mark.parametrize("weights", [None, RNG.uniform(0.5, 2, 600)])
def test_cyclic_loess_removes_a_curved_bias_and_keeps_real_changes(method, weights):
    values = stats.cyclic_loess_normalize(BENT, weights, method=method, n_threads=1)
    assert BENT[:2, 30:].std(axis=0).mean() > 0.2
    assert values[:2, 30:].std(axis=0).mean() < 0.065
    assert (values[2:, :30] - values[:2, :30]).mean() == pytest.approx(2, abs=0.15)
    assert_array_equal(stats.cyclic_loess_normalize(BENT, weights, method=method, n_threads=2), values)


def test_cyclic_loess_takes_a_change_of_most_genes_for_bias():
    values = stats.cyclic_loess_normalize(TRUE + np.outer([0, 0, 1, 1], np.arange(600) >= 120))
    assert abs((values[2:, 120:] - values[:2, 120:]).mean()) < 0.2


def test_scaling_refuses_a_median_that_it_cannot_divide_by():
    with pytest.raises(InputError, match="positive median"):
        stats.scale_normalize(TRUE - 20)


@pytest.mark.parametrize("dispersion", [0, 0.05, 1e4])
def test_the_average_log_cpm_solves_its_score_equation(dispersion):
    sizes = np.array([1e3, 1e5, 3e7, 2e4])[:, None]
    counts = RNG.poisson(RNG.gamma(0.3, 1e-3, (4, 300)) * sizes) + np.eye(4, 1)
    rates = (
        2 ** stats.average_log_cpm(counts, library_sizes=sizes[:, 0], prior_count=0, dispersion=dispersion)
        / 1e6
    )
    terms = np.array([counts, rates * sizes]) / (1 + dispersion * rates * sizes)
    assert_allclose(*terms.sum(axis=1), rtol=1e-10)
