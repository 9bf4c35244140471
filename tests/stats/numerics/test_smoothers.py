import numpy as np
import pytest
from numpy.testing import assert_allclose

from cytepool.stats.numerics import smoothers
from cytepool.stats.numerics.smoothers import WeightedLowess, loess_curve, lowess

SMOOTHERS = {
    "lowess": lambda x, y: lowess(x, y, 0.5),
    "weighted": lambda x, y: WeightedLowess(x).fit(y, 1 + x, 0.5),
    "loess": lambda x, y: loess_curve(x, y, 0.5)[0].at(x),
}


def scatter(n, decimals=12, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 6, n).round(decimals)
    return x, 3 + np.sin(x) + 0.2 * rng.standard_t(3, n)


def local_line(x, y, weights, centre, width, margin=0.0):
    u = np.abs(x - centre) / width
    tricube = np.where(u <= margin, 1, np.where(u <= 1 - margin, (1 - u**3) ** 3, 0))
    return np.polyfit(x - centre, y, 1, w=np.sqrt(weights * tricube))[1]


def test_lowess_is_clevelands_where_every_point_is_an_anchor():
    x, y = scatter(150, decimals=1)
    robustness = np.ones(150)
    for _ in range(4):
        fitted = np.array([local_line(x, y, robustness, at, np.sort(abs(x - at))[59], 0.001) for at in x])
        u = np.abs(y - fitted) / (6 * np.median(np.abs(y - fitted)))
        robustness = np.where(u <= 0.001, 1, np.where(u <= 0.999, (1 - u**2) ** 2, 0))
    assert_allclose(lowess(x, y, 0.4), fitted, rtol=1e-11)


def test_lowess_resists_an_outlier_only_with_robustness_passes():
    x, y = scatter(300)
    spoilt = np.where(np.arange(300) == 0, 1e3, y)
    assert np.abs(lowess(x, spoilt, 0.5) - lowess(x, y, 0.5)).max() < 0.02
    assert np.abs(lowess(x, spoilt, 0.5, iterations=0) - lowess(x, y, 0.5)).max() > 1


def test_weighted_lowess_fills_its_windows_by_weight():
    x, y = scatter(120, decimals=1)
    weights = np.random.default_rng(1).gamma(1, size=120)
    expected = []
    for at in x:
        order = np.argsort(abs(x - at))
        last = order[np.searchsorted(np.cumsum(weights[order]), 0.3 * weights.sum())]
        expected.append(local_line(x, y, weights, at, abs(x[last] - at)))
    assert_allclose(WeightedLowess(x).fit(y, weights, 0.3), expected, rtol=1e-11)


@pytest.mark.parametrize("decimals", [12, 1])
def test_the_loess_trace_is_that_of_its_smoother_matrix(decimals):
    x = np.sort(scatter(70, decimals)[0])
    diagonal = [smoothers._loess(x, unit, 0.4)[0] @ unit for unit in np.eye(70)]
    assert smoothers._loess(x, x, 0.4)[1] == pytest.approx(sum(diagonal), rel=1e-12)


def test_the_chosen_span_follows_the_curvature():
    x, y = scatter(500)
    assert loess_curve(x, y - np.sin(x))[1] > 0.6
    assert loess_curve(x, y + np.sin(4 * x))[1] < 0.2


@pytest.mark.parametrize("smooth", SMOOTHERS.values(), ids=SMOOTHERS)
class TestEverySmoother:
    def test_reproduces_a_line(self, smooth):
        x, _ = scatter(1000, decimals=2)
        assert_allclose(smooth(x, 1 + 2 * x), 1 + 2 * x, rtol=1e-10)

    def test_ignores_the_order_of_points(self, smooth):
        x, y = scatter(1000)
        assert_allclose(smooth(x[::-1], y[::-1])[::-1], smooth(x, y), rtol=1e-12)

    @pytest.mark.parametrize("n", [1, 2, 40])
    def test_is_level_where_every_x_is_the_same(self, smooth, n):
        assert_allclose(smooth(np.full(n, 2.0), np.full(n, 5.0)), 5)
