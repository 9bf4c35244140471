import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cytepool import stats
from cytepool.errors import InputError

GENE, SAMPLE = np.meshgrid(np.arange(1, 41), np.arange(1, 8))
VALUES = np.sin(GENE * SAMPLE) * (1 + GENE % 4) + (SAMPLE > 4) * (GENE % 5 == 0) * 3

# limma 3.62.1: plotMDS(t(VALUES), top = 6, gene.selection = ...), its x and first two var.explained.
FROM_LIMMA = {
    "pairwise": (
        [0.36494413571, 2.5450362892, 1.0907290438, 1.2520172638, -0.74096819339, -3.8560022153],
        [0.26055787129, 0.22111143875],
    ),
    "common": (
        [-1.2920748172, -1.8763593334, -0.40723988566, -0.58523821083, -0.27154400595, 3.2575565091],
        [0.2805947483, 0.24281336653],
    ),
}


@pytest.mark.parametrize("selection", FROM_LIMMA)
def test_scaling_is_limmas(selection):
    with_gap = np.column_stack([VALUES, [np.nan, 99, 0, 0, 0, 0, 0]])
    found, (x, shares) = (
        stats.multidimensional_scaling(with_gap, top=6, selection=selection),
        FROM_LIMMA[selection],
    )
    assert_allclose(found.scores[:6, 0] * np.sign(x[5]), x, rtol=1e-9)
    assert_allclose(found.variance_explained[:2], shares, rtol=1e-9)


@pytest.mark.parametrize("values", [VALUES, VALUES.T], ids=["wide", "tall"])
def test_components_are_those_of_the_standardised_features(values):
    left, singular, _ = np.linalg.svd((values - values.mean(axis=0)) / values.std(axis=0, ddof=1))
    found = stats.principal_components(np.column_stack([values, np.full(len(values), 0.1)]), 3)
    assert_allclose(np.abs(found.scores), np.abs(left[:, :3] * singular[:3]), atol=1e-10)
    assert_allclose(found.variance_explained, singular[:3] ** 2 / np.square(singular).sum())


def test_a_spoilt_sample_stands_out_and_clean_ones_do_not():
    values = np.random.default_rng(0).normal(size=(400, 200))
    values[np.random.default_rng(1).random(values.shape) < 0.05] = np.nan
    clean = stats.outlier_scores(stats.principal_components(values, 2).scores)
    assert 0.02 < (clean.p_value < 0.05).mean() < 0.08
    assert_allclose(clean.p_value, np.exp(-clean.chisq / 2))
    values[7] *= 4
    spoilt = stats.outlier_scores(stats.principal_components(values, 2).scores)
    assert np.flatnonzero(spoilt.p_value < 0.05 / 400).tolist() == [7]


def test_a_small_library_is_judged_against_the_spread_of_the_rest():
    assert not stats.small_libraries([20e6, 20e6, 20e6, 15e6]).any()
    assert not stats.small_libraries(np.geomspace(1e4, 1e6, 16)).any()
    assert stats.small_libraries([20e6, 10e6, 1e4]).tolist() == [False, False, True]


def test_many_levels_explain_nothing_by_chance():
    rng = np.random.default_rng(0)
    samples = pd.DataFrame(
        {"donor": [f"d{i // 2}" for i in range(600)], "age": rng.normal(size=600), "one": 1}
    )
    scores = (samples["age"] + rng.normal(size=600)).to_numpy()[:, None]
    samples.loc[:9, "age"] = np.nan
    names, shares = stats.component_associations(scores, samples)
    r = np.corrcoef(samples["age"][10:], scores[10:, 0])[0, 1]
    assert names == ("donor", "age")
    assert shares[0, 0] < 0.1
    assert_allclose(shares[1, 0], 1 - (1 - r * r) * 589 / 588)


def test_identical_samples_are_refused():
    with pytest.raises(InputError, match="No gene differs"):
        stats.principal_components(np.ones((4, 9)))


def test_a_large_study_is_placed_by_its_most_variable_features(monkeypatch):
    expected = stats.principal_components(VALUES[:, np.argsort(-VALUES.var(axis=0))[:5]])
    monkeypatch.setattr("cytepool.stats.samples.ordination._LARGEST_PRODUCT", 5)
    assert_allclose(stats.principal_components(VALUES).scores, expected.scores)
