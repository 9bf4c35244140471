import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cytepool.errors import InputError
from cytepool.stats import normalization_factors, quantile_normalize

METHODS = ["TMM", "TMMwsp", "RLE", "upperquartile"]


def simulate(mean, n=7, n_features=500, seed=0):
    rng = np.random.default_rng(seed)
    return rng.poisson(mean * rng.gamma(1, size=n_features) * rng.gamma(4, 0.25, (n, n_features)))


def centred(factors):
    return factors / np.exp(np.log(factors).mean())


def tmm_by_ranks(counts):
    counts = counts[:, counts.any(axis=0)]
    sizes = counts.sum(axis=1)
    quartiles = np.quantile(counts, 0.75, axis=1) / sizes
    chosen = np.abs(quartiles - quartiles.mean()).argmin()
    factors = []
    for row, size in zip(counts, sizes, strict=True):
        both = (row > 0) & (counts[chosen] > 0)
        p, q = row[both] / size, counts[chosen, both] / sizes[chosen]
        m, a, keep = np.log2(p / q), (np.log2(p) + np.log2(q)) / 2, np.ones(both.sum(), bool)
        for values, trim in ((m, 0.3), (a, 0.05)):
            cut = int(len(values) * trim)
            keep &= pd.Series(values).rank().between(cut + 1, len(values) - cut).to_numpy()
        variance = (1 - p) / p / size + (1 - q) / q / sizes[chosen]
        factors.append(2 ** np.average(m[keep], weights=1 / variance[keep]))
    return centred(np.array(factors))


@pytest.mark.parametrize("mean", [1.5, 6, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_tmm_trims_by_average_ranks(mean, seed):
    counts = simulate(mean, seed=seed)
    assert_allclose(normalization_factors(counts), tmm_by_ranks(counts), rtol=1e-12)


def test_rle_and_upper_quartile_follow_their_definitions():
    counts = simulate(20)
    sizes, shared = counts.sum(axis=1), counts[:, counts.all(axis=0)]
    medians = np.median(shared / np.exp(np.log(shared).mean(axis=0)), axis=1)
    quartiles = np.quantile(counts[:, counts.any(axis=0)], 0.75, axis=1)
    assert_allclose(normalization_factors(counts, "rle"), centred(medians / sizes))
    assert_allclose(normalization_factors(counts, "upperquartile"), centred(quartiles / sizes))
    assert_array_equal(normalization_factors(counts, "none"), 1)


def test_singleton_pairing_compares_samples_that_share_no_feature():
    counts = np.array([[10, 20, 30, 40, 0, 0, 0, 0], [0, 0, 0, 0, 340, 10, 30, 20]])
    assert_allclose(normalization_factors(counts, "TMM"), [1, 1])
    assert_allclose(normalization_factors(counts, "TMMwsp"), [2, 0.5])


@pytest.mark.parametrize("method", METHODS)
class TestEveryMethod:
    def test_undoes_a_few_dominant_features(self, method):
        counts = np.tile(1 + simulate(200, n=1), (3, 1))
        counts[0, :5] *= 300
        effective = normalization_factors(counts, method) * counts.sum(axis=1)
        assert_allclose(effective, effective[0], rtol=0.03)

    def test_ignores_empty_features_type_layout_and_threads(self, method):
        counts = simulate(30, n=20, n_features=9000)
        padded = np.asfortranarray(np.hstack([counts, 0 * counts]), dtype=np.float32)
        assert_array_equal(
            normalization_factors(padded, method, n_threads=2),
            normalization_factors(counts, method, n_threads=1),
        )

    def test_one_sample_or_one_feature_needs_no_scaling(self, method):
        assert_allclose(normalization_factors([[3, 9, 4]], method), 1)
        assert_allclose(normalization_factors([[3], [9]], method), 1)


@pytest.mark.parametrize(
    ("counts", "method", "message"),
    [
        ([[1, 2], [0, 0]], "TMM", "sample 1 has no counts"),
        (np.eye(9), "RLE", "counts in every sample"),
        (np.eye(9), "upperquartile", "sample 0 is zero"),
        (np.eye(2), "median", "must be one of"),
    ],
)
def test_factors_that_do_not_exist_are_refused(counts, method, message):
    with pytest.raises(InputError, match=message):
        normalization_factors(counts, method)


def test_quantile_normalisation_keeps_ranks_and_equalises_distributions():
    values = np.random.default_rng(0).normal(size=(4, 50)) * [[1], [2], [3], [4]]
    result = quantile_normalize(values)
    assert_array_equal(result.argsort(), values.argsort())
    assert_allclose(np.sort(result), np.tile(np.sort(values).mean(axis=0), (4, 1)))


def test_quantile_normalisation_with_ties_and_gaps():
    result = quantile_normalize([[1, 1, 4], [np.nan, 5, 1], [np.nan] * 3])
    assert_allclose(result, [[1.5, 1.5, 4.5], [np.nan, 4.5, 1], [np.nan] * 3])
    with pytest.raises(InputError, match="sample 1 has one observed value"):
        quantile_normalize([[1, 2], [np.nan, 3]])
