import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cytepool import limits
from cytepool.errors import InputError, LimitError
from cytepool.stats import array_weights, voom, voom_with_quality_weights

N = 9
RNG = np.random.default_rng(0)
DESIGN = np.column_stack([np.ones(N), np.arange(N) >= 4])
SPREAD = np.exp(np.linspace(-0.5, 0.5, N))
VALUES = RNG.normal(size=(N, 60)) * SPREAD[:, None]
GROUPS = np.array([0, 0, 1, 1, 1, 1, 2, 2, 2])


def score_and_spare(y, weights):
    """Per sample: the REML score of its log variance, and 1 - leverage."""
    seen, (score, spare) = ~np.isnan(y), np.zeros((2, N))
    x = (DESIGN * np.sqrt(weights)[:, None])[seen]
    leftover = np.eye(len(x)) - x @ np.linalg.pinv(x)
    squares = (leftover @ (y * np.sqrt(weights))[seen]) ** 2
    spare[seen] = np.diag(leftover)
    score[seen] = squares / squares.sum() * spare.sum() - spare[seen]
    return score, spare


def variance_design(groups):
    indicators = np.eye(groups.max() + 1)[groups][:, 1:]
    return indicators - indicators.mean(axis=0)


@pytest.mark.parametrize("groups", [np.arange(N), GROUPS])
def test_the_single_pass_is_ritchies_update(groups):
    rng = np.random.default_rng(1)
    values, prior = np.where(rng.random(VALUES.shape) < 0.05, np.nan, VALUES), rng.gamma(4, size=VALUES.shape)
    z = variance_design(groups)
    gamma, information = np.zeros(z.shape[1]), 10 * z.T @ z
    for y, weights in zip(values.T, prior.T, strict=True):
        score, spare = score_and_spare(y, weights * np.exp(-z @ gamma))
        information += z.T @ (np.diag(spare) - np.outer(spare, spare) / spare.sum()) @ z
        gamma += np.linalg.solve(information, z.T @ score)
    assert_allclose(array_weights(values, DESIGN, prior, group=groups), np.exp(-z @ gamma), rtol=1e-9)


@pytest.mark.parametrize("groups", [np.arange(N), GROUPS])
def test_reml_converges_to_a_root_of_the_penalised_score(groups):
    stopped = array_weights(VALUES, DESIGN, group=groups)
    weights = array_weights(VALUES, DESIGN, group=groups, tolerance=1e-22)
    score = sum(score_and_spare(y, weights)[0] for y in VALUES.T) + 10 * (weights - 1)
    assert_allclose(variance_design(groups).T @ score, 0, atol=1e-7)
    assert_allclose(stopped, weights, rtol=0.01)


@pytest.mark.parametrize("method", ["reml", "genebygene"])
class TestBothMethods:
    def test_recover_the_true_weights_on_any_number_of_threads(self, method):
        values = np.random.default_rng(2).normal(size=(N, 20_000)) * SPREAD[:, None]
        weights = array_weights(values, DESIGN, method=method, n_threads=1)
        assert_allclose(weights, SPREAD**-2, rtol=0.12)
        assert weights.prod() == pytest.approx(1)
        assert_array_equal(array_weights(values, DESIGN, method=method, n_threads=2), weights)

    def test_ignore_units_and_constant_features(self, method):
        padded = 1e-20 * np.column_stack([np.ones(N), VALUES])
        assert_allclose(
            array_weights(padded, DESIGN, method=method), array_weights(VALUES, DESIGN, method=method)
        )

    def test_give_ones_without_information(self, method):
        assert_allclose(array_weights(VALUES[:, :1], DESIGN, method=method), 1)
        assert_allclose(array_weights(VALUES[2:5], DESIGN[2:5], method=method), 1)
        assert_allclose(array_weights(VALUES, DESIGN, method=method, group=np.zeros(N)), 1)


def test_voom_is_run_twice_and_its_weights_multiplied():
    rng = np.random.default_rng(3)
    counts = rng.poisson(np.exp(rng.normal(5, 1, 400) + 0.3 * SPREAD[:, None] * rng.normal(size=(N, 400))))
    first = voom(counts, DESIGN)
    quality = array_weights(first.log_cpm, DESIGN, first.weights)
    trend = voom(counts, DESIGN, weights=quality).weights / quality[:, None]
    result = voom_with_quality_weights(counts, DESIGN)
    assert_allclose(result.sample_weights, array_weights(first.log_cpm, DESIGN, trend))
    assert_allclose(result.weights, trend * result.sample_weights[:, None])
    known = voom_with_quality_weights(counts, DESIGN, weights=SPREAD**-2)
    assert np.log(known.sample_weights).std() < 0.4 * np.log(result.sample_weights).std()


def test_what_cannot_be_done_is_refused(monkeypatch):
    with pytest.raises(InputError, match="Use 'genebygene'"):
        array_weights(np.where(np.arange(N)[:, None], VALUES, np.nan), DESIGN, method="reml")
    monkeypatch.setattr(limits, "QUALITY_WEIGHT_SAMPLES", N - 1)
    with pytest.raises(LimitError, match="limited to 8 samples"):
        array_weights(VALUES, DESIGN)
