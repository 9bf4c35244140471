"""Shallow libraries: rare genes vary by counting noise alone, and abundant ones by their biology."""

import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool import dream, dream_voom, limma_voom, plots, stats, voom
from tests.analyses.studies import MIXED, assert_same_tests, counts, samples, unsorted

FORMULA, ABUNDANT, GENES = "~ arm + visit + (1|donor)", 300, 2_700
SHEET = pd.DataFrame(
    {"donor": np.repeat(list("abcdefgh"), 2), "arm": np.repeat([0, 1], 8), "visit": [0, 1] * 8}
).rename(index="s{}".format)


def shallow(seed=0):
    """No gene differs between the arms. Only in the abundant ones do the donors differ."""
    rng = np.random.default_rng(seed)
    spread = 0.2 * rng.lognormal(0, 0.8, (GENES, 1)) * (np.arange(GENES) < ABUNDANT)[:, None]
    means = np.r_[rng.uniform(200, 900, ABUNDANT), rng.uniform(3, 9, GENES - ABUNDANT)]
    depths, donors = rng.permutation(np.geomspace(0.4, 2, 16)), rng.normal(size=(GENES, 8)).repeat(2, axis=1)
    return pd.DataFrame(rng.poisson(np.outer(means, depths) * 2 ** (spread * donors)), columns=SHEET.index)


@pytest.fixture(scope="module")
def result():
    return dream_voom(shallow(), FORMULA, samples=SHEET)


def small_shares(fit, level, **options):
    """The share of p-values below `level` in the abundant genes and in the rare ones."""
    p = pd.concat([unsorted(fit(shallow(seed), **options), "arm")["P.Value"] for seed in range(4)])
    return (p < level).groupby(p.index.astype(int) >= ABUNDANT).mean().tolist()


def test_p_values_are_uniform_in_rare_and_in_abundant_genes():
    def fit(data, **options):
        return dream_voom(data, FORMULA, samples=SHEET, **options)

    abundant, rare = small_shares(fit, 0.05)
    assert 0.03 < abundant < 0.07
    assert 0.035 < rare < 0.06
    assert small_shares(fit, 0.05, low_count_moderation=False)[1] < 0.025


def test_a_linear_model_is_not_too_sure_of_its_abundant_genes():
    def fit(data, **options):
        return limma_voom(data.iloc[:, ::2], "~ arm", samples=SHEET[::2], **options)

    # Of 1,200 tests, a share of 0.01 has a standard error of 0.003.
    assert max(small_shares(fit, 0.01)) < 0.019 < small_shares(fit, 0.01, low_count_moderation=False)[0]


@pytest.mark.parametrize("formula", ["~ arm * visit + (1|donor)", "~ donor + visit + arm:visit"])
def test_genes_that_a_treatment_switches_on_are_not_moderated_as_rare_ones(formula):
    data, rng, switched = shallow(), np.random.default_rng(1), np.arange(GENES - 40, GENES)
    data.iloc[switched] = rng.poisson(np.where(SHEET["visit"], rng.lognormal(7, 0.4, (40, 16)), 0.2))
    result = dream_voom(data, formula, samples=SHEET)
    df = unsorted(result, result.part.design.coefficient_names[-1])["df"].rename(int)
    assert df[switched].max() < 40 < df.drop(switched).loc[ABUNDANT:].median()


@pytest.mark.parametrize(("analyse", "formula"), [(dream_voom, FORMULA), (limma_voom, "~ arm + visit")])
def test_the_prior_df_are_limited_if_one_group_is_far_deeper(analyse, formula):
    thinned = np.random.default_rng(0).binomial(shallow(), np.where(SHEET["arm"], 0.1, 1))
    even, uneven = (
        unsorted(analyse(data, formula, samples=SHEET), "visit")["df"].max()
        for data in (shallow(), pd.DataFrame(thinned, columns=SHEET.index))
    )
    assert 40 < uneven <= 40 + 13 < 100 < even


def test_the_prior_df_of_a_corrected_test_are_limited():
    rng, sheet = np.random.default_rng(0), SHEET.assign(arm=[1] * 4 + [0] * 12)
    noise = 2 ** (0.7 * rng.normal(size=(GENES, 16)) * sheet["arm"].to_numpy())
    data = pd.DataFrame(rng.poisson(rng.uniform(5, 12, (GENES, 1)) * noise), columns=sheet.index)
    limited, free = (
        limma_voom(data, "~ arm", samples=sheet, low_count_moderation=each) for each in (None, False)
    )
    assert "cluster-robust standard errors were used" in limited.summary()
    assert unsorted(limited, "arm")["df"].max() <= 10 + 14 < unsorted(free, "arm")["df"].max()


def test_the_trend_does_not_run_below_the_few_abundant_genes():
    rng = np.random.default_rng(0)
    means = np.r_[rng.lognormal(2, 0.7, 1_000), np.geomspace(200, 100_000, 20)]
    data = pd.DataFrame(
        rng.poisson(means[:, None] * rng.lognormal(0, 0.05, (1_020, 16))), columns=SHEET.index
    )
    floored, free = (
        voom(data, "~ arm", samples=SHEET, centering=each).weights.iloc[-1].mean() * (0.05 / np.log(2)) ** 2
        for each in (True, False)
    )
    assert 0.5 < floored < 2 < free  # A right weight times the variance is 1.


def test_it_acts_on_low_counts_alone_and_says_so(result):
    assert "moderated apart" in result.summary()
    assert "stratum of abundance" in result.methods("arm")
    deep = dream_voom(counts(), MIXED, samples=samples())
    for other in deep, dream(voom(shallow(), FORMULA, samples=SHEET), FORMULA, like_r=True):
        assert "moderated apart" not in other.summary()
    assert_same_tests(deep, dream_voom(counts(), MIXED, samples=samples(), low_count_moderation=False))


def test_two_steps_and_any_order_give_the_same_tests(result):
    assert_same_tests(dream(voom(shallow(), FORMULA, samples=SHEET), FORMULA), result, "arm", 1e-6)
    turned = dream_voom(shallow().iloc[::-1, ::-1], FORMULA, samples=SHEET)
    for coef in "arm", ["arm", "visit"]:
        expected = unsorted(result, coef)["P.Value"]
        np.testing.assert_allclose(unsorted(turned, coef)["P.Value"][expected.index], expected, rtol=1e-4)


def test_a_saved_result_keeps_it_and_an_older_one_does_not_get_it(result, tmp_path):
    result.save(tmp_path / "new.h5ad")
    assert_same_tests(cytepool.load(tmp_path / "new.h5ad"), result, "arm", 1e-6)
    old = dream_voom(shallow(), FORMULA, samples=SHEET, low_count_moderation=False)
    expected = unsorted(old, "arm")
    del old.options["low_count_moderation"], old.part.options["low_count_moderation"]
    old.save(tmp_path / "old.h5ad")
    pd.testing.assert_frame_equal(unsorted(cytepool.load(tmp_path / "old.h5ad"), "arm"), expected, rtol=1e-6)


def test_a_stratum_with_few_prior_df_is_not_drawn_as_outliers(result):
    legend = [text.get_text() for text in plots.variance_shrinkage(result, "arm").get_legend().get_texts()]
    assert " to " in legend[-1]
    prior = stats.squeeze_variances([1, 1.1, 0.9, 1, 0.01, 1, 30, 9], 4, strata=[5] * 4 + [2] * 4)
    np.testing.assert_array_equal(prior.typical_df, prior.prior_df)
    assert prior.prior_df[0] > 100 * prior.prior_df[-1]
