import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar

from cytepool.errors import InputError
from cytepool.stats import duplicate_correlation
from cytepool.stats.linear_models import block_correlation

N = 60
RNG = np.random.default_rng(0)
DESIGN = np.column_stack([np.ones(N), np.arange(N) % 2, RNG.normal(size=N)])
LAYOUTS = {"pairs": np.arange(N) // 2, "uneven": RNG.integers(0, 25, N), "few": np.arange(N) // 20}


def simulate(block, n_features=15):
    rng = np.random.default_rng(1)
    return rng.normal(size=(N, n_features)) + 0.6 * rng.normal(size=(N, n_features))[block]


def dense_reml(y, weights, block):
    seen, roots = ~np.isnan(y), np.sqrt(weights)
    x, y, same = (DESIGN * roots[:, None])[seen], (y * roots)[seen], block[seen, None] == block[seen]
    residual_space = np.linalg.qr(x, mode="complete")[0][:, 3:]
    r = residual_space.T @ y

    def criterion(rho):
        v = residual_space.T @ ((1 - rho) * np.eye(len(y)) + rho * same) @ residual_space
        return np.linalg.slogdet(v)[1] + len(r) * np.log(r @ np.linalg.solve(v, r))

    return minimize_scalar(
        criterion, bounds=(0.01 - 1 / (np.bincount(block).max() - 1), 0.99), options={"xatol": 1e-9}
    ).x


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("missing", [0, 0.1])
def test_run_to_convergence_it_maximises_the_restricted_likelihood(layout, missing, monkeypatch):
    monkeypatch.setattr(block_correlation, "_ITERATION", block_correlation._Iteration(500, 1e-16, 1e30))
    block, rng = LAYOUTS[layout], np.random.default_rng(2)
    values = np.where(rng.random((N, 15)) < missing, np.nan, simulate(block))
    weights = rng.gamma(20, size=values.shape)
    expected = [dense_reml(y, w, block) for y, w in zip(values.T, weights.T, strict=True)]
    assert_allclose(duplicate_correlation(values, DESIGN, block, weights).correlations, expected, atol=1e-6)


def test_by_default_it_stops_near_the_optimum_for_many_small_blocks():
    block = LAYOUTS["pairs"]
    values = simulate(block)
    expected = [dense_reml(y, np.ones(N), block) for y in values.T]
    # R's stopping rule leaves about a thousandth of a standard error.
    assert_allclose(duplicate_correlation(values, DESIGN, block).correlations, expected, atol=2e-4)


def test_the_consensus_is_a_trimmed_mean_of_the_features_that_have_an_estimate():
    block = LAYOUTS["pairs"]
    extra = [np.full(N, 3.0), np.full(N, np.nan), np.where(np.arange(N) % 2, np.nan, DESIGN[:, 2] ** 2)]
    result = duplicate_correlation(np.column_stack([*extra, simulate(block, 20)]), DESIGN, block)
    assert np.isnan(result.correlations[:3]).all()
    assert result.consensus == pytest.approx(
        np.tanh(np.sort(np.arctanh(result.correlations[3:]))[3:-3].mean())
    )


def test_correlations_stay_inside_what_the_blocks_allow():
    block, noise = LAYOUTS["few"], np.random.default_rng(3).normal(size=(3, 20))
    opposed = (noise - noise.mean(axis=1, keepdims=True)).ravel()
    values = np.column_stack([1000 * block + noise.ravel(), opposed + 0.01 * block])
    assert_allclose(duplicate_correlation(values, DESIGN[:, :1], block).correlations, [0.99, 0.01 - 1 / 19])


def test_units_order_and_threads_do_not_matter():
    block, order = LAYOUTS["uneven"], np.random.default_rng(4).permutation(N)
    values = simulate(block, 2500)
    result = duplicate_correlation(values, DESIGN, block, n_threads=1)
    assert_array_equal(
        duplicate_correlation(values, DESIGN, block, n_threads=2).correlations, result.correlations
    )
    moved = duplicate_correlation(
        1e-20 * values[order], DESIGN[order] * [1, 1, 1e9], block[order].astype(str)
    )
    assert_allclose(moved.correlations, result.correlations, atol=1e-8)


@pytest.mark.parametrize(("block", "note"), [(np.arange(N), "one sample"), (np.arange(N) % 2, "already fit")])
def test_blocks_that_add_nothing_give_zero_and_say_why(block, note):
    result = duplicate_correlation(simulate(block), DESIGN, block)
    assert result.consensus == 0
    assert note in result.note


def test_too_few_samples_are_refused():
    with pytest.raises(InputError, match="4 samples, 2 coefficients and 2 blocks"):
        duplicate_correlation(simulate(LAYOUTS["pairs"])[:4], DESIGN[:4, :2], list("aabb"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_feature_does_not_depend_on_the_gaps_of_its_neighbours(layout):
    block, rng = LAYOUTS[layout], np.random.default_rng(5)
    values = np.where(rng.random((N, 20)) < np.linspace(0, 0.6, 20), np.nan, simulate(block, 20))
    alone = [duplicate_correlation(y[:, None], DESIGN, block).consensus for y in values.T]
    assert_allclose(duplicate_correlation(values, DESIGN, block).correlations, alone, atol=1e-8)


def test_shared_weights_give_what_each_features_own_give():
    rng, blocks = np.random.default_rng(0), np.arange(60) % 23
    design, weights = rng.normal(size=(60, 8)), rng.uniform(0.3, 3, 60)
    values = rng.normal(size=(60, 20)) + rng.normal(size=(23, 20))[blocks]
    shared, own = (
        duplicate_correlation(values, design, blocks, each).correlations
        for each in (weights, np.tile(weights[:, None], 20))
    )
    np.testing.assert_allclose(shared, own, rtol=1e-9)
