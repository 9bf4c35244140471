from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from cytepool import stats
from cytepool.formula import Design
from rparity.analyses.voom.centering import checked_factors

SAMPLES = pd.DataFrame(
    {"donor": np.repeat(list("stuvwxyz"), 3), "arm": np.repeat(list("ab"), 12), "visit": list("pqr") * 8}
)
FORMULA = "~ arm + visit + (1|donor)"
LAST_VISIT = (SAMPLES["visit"] == "r").to_numpy()


def _counts(effects, where=LAST_VISIT, depths=1.0, seed=0):
    """Donors differ far more than visits do. Unchanged genes would be centred by library sizes `depths`."""
    rng, n_genes = np.random.default_rng(seed), len(effects)
    log_means = rng.normal(6, 2, n_genes) + np.outer(where, effects) + rng.normal(0, 0.2, (24, n_genes))
    log_means += rng.normal(0, 0.7, (8, n_genes)).repeat(3, axis=0)
    return rng.poisson(2**log_means * np.reshape(depths, (-1, 1)))


def _raised(share, n_genes=3_000):
    return np.abs(np.random.default_rng(1).normal(size=n_genes)) * (np.arange(n_genes) < share * n_genes)


def _centered(counts, formula=FORMULA, samples=SAMPLES, **options):
    return stats.centered_factors(counts, Design.from_formula(formula, samples), **options)


def _bias(counts, factors, where=LAST_VISIT, depths=1.0):
    sizes = np.log2(counts.sum(axis=1) * factors / depths)
    return sizes[where].mean() - sizes[~where].mean()


@pytest.mark.parametrize("share", [0.3, 0.5])
def test_unchanged_genes_are_centred_when_many_rise(share):
    counts = _counts(_raised(share))
    found, tmm = _centered(counts), stats.normalization_factors(counts)
    assert list(found.shifts) == ["visit"]
    assert abs(_bias(counts, found.factors)) < 0.03 < 0.08 < _bias(counts, tmm)
    assert found.shifts["visit"] == pytest.approx(_bias(counts, tmm), abs=0.04)
    assert found.factors.prod() == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_a_precise_study_is_centred_although_zero_lies_among_the_changed_genes(seed):
    rng, arm = np.random.default_rng(seed), np.arange(200) % 2 == 1
    effects = rng.uniform(0.3, 2, 1_000) * (rng.random(1_000) < 0.45)
    counts = rng.poisson(2 ** (rng.normal(8, 0.3, (200, 1_000)) + np.outer(arm, effects)))
    design, pairs = Design.from_formula("~ arm", pd.DataFrame({"arm": arm})), []
    ledger = SimpleNamespace(stage="", compare=lambda _, __, *pair, labels: pairs.append(pair))
    factors = checked_factors(ledger, counts, counts.sum(axis=1), design, "TMM")
    assert (
        abs(_bias(counts, factors, arm))
        < 0.01
        < 0.3
        < _bias(counts, stats.normalization_factors(counts), arm)
    )
    np.testing.assert_allclose(*pairs[0], rtol=1e-6)


def test_genes_that_change_both_ways_keep_their_factors():
    counts = _counts(_raised(0.3) * np.resize([1, -1], 3_000)) + 10
    found = _centered(counts)
    assert not found.shifts
    np.testing.assert_array_equal(found.factors, stats.normalization_factors(counts))


@pytest.mark.parametrize("seed", range(4))
def test_nothing_is_centred_if_every_gene_changes(seed):
    effects = np.random.default_rng(seed).gamma(2, 1, 3_000)
    assert not _centered(_counts(effects, seed=seed)).shifts


def test_zeros_in_small_libraries_do_not_move_the_factors():
    depths = np.where(LAST_VISIT, 0.01, 0.3)
    counts = _counts(np.zeros(6_000), depths=depths)
    assert _bias(counts, stats.normalization_factors(counts), depths=depths) > 0.3
    assert abs(_bias(counts, _centered(counts).factors, depths=depths)) < 0.06


def test_no_order_and_no_number_of_threads_matters():
    counts, rng = _counts(_raised(0.4, 5_000), depths=np.geomspace(0.02, 0.2, 24)), np.random.default_rng(2)
    genes, samples = rng.permutation(5_000), rng.permutation(24)
    found = _centered(counts, n_threads=1)
    shuffled = _centered(counts[samples][:, genes], samples=SAMPLES.iloc[samples], n_threads=2)
    assert found.shifts
    np.testing.assert_allclose(shuffled.factors, found.factors[samples], rtol=1e-9)


@pytest.mark.parametrize("formula", ["~ visit * arm", "~ 0 + arm:visit", "~ arm / visit"])
def test_the_coding_of_the_model_does_not_matter(formula):
    counts = _counts(2 * _raised(0.4), LAST_VISIT & (SAMPLES["arm"] == "b"))
    found = _centered(counts, "~ arm * visit + (1|donor)")
    recoded = SAMPLES.assign(visit=pd.Categorical(SAMPLES["visit"], list("rqp")))
    assert list(found.shifts) == ["arm + visit + arm:visit"]
    np.testing.assert_allclose(_centered(counts, f"{formula} + (1|donor)", recoded).factors, found.factors)


@pytest.mark.parametrize("design", [np.ones((24, 1)), np.eye(24)], ids=["no term", "no residuals"])
def test_a_design_without_a_test_is_not_centred(design):
    assert not stats.centered_factors(_counts(_raised(0.4)), design).shifts


def test_few_genes_are_not_centred():
    assert not _centered(_counts(_raised(0.4, 99))).shifts
