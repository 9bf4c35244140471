"""Groups that differ in depth: neither the weights nor the logarithm may make a gene look changed."""

import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool import dream_voom
from rparity import check_study
from rparity.engine.faults import Fault
from tests.analyses.studies import assert_same_tests, unsorted

BIASING_FACTORS = "cytepool.stats.weights.precision_weights.biasing_factors"
NONE_FOUND = Fault("", "", "", BIASING_FACTORS, lambda *_: ())
NONE_SHRUNK = Fault(
    "", "", "", BIASING_FACTORS.replace("biasing_factors", "shrink_depth_effects"), lambda *_: 0
)


def study(n_donors, shallow, n_genes=600):
    """No gene changes. The samples whose column `shallow` is 1 have a third of the reads."""
    rng, (donor, visit) = np.random.default_rng(0), np.divmod(np.arange(2 * n_donors), 2)
    sheet = pd.DataFrame(
        {"donor": [f"d{each}" for each in donor], "arm": donor % 2, "visit": visit, "none": 0}
    )
    sheet = sheet.assign(pig=sheet["donor"]).rename(index="s{}".format)
    logs = rng.uniform(3, 6, (n_genes, 1)) + 0.3 * rng.normal(size=(n_genes, len(sheet)))
    logs += 0.5 * rng.normal(size=(n_genes, n_donors))[:, donor]
    counts = pd.DataFrame(rng.poisson(2**logs / 3.0 ** sheet[shallow].to_numpy()), columns=sheet.index)
    return counts.rename("g{}".format), sheet


@pytest.mark.parametrize(
    ("formula", "n_donors", "coef"),
    [
        ("~ donor + visit", 60, "visit"),
        ("~ 0 + pig + visit", 60, "visit"),
        ("~ visit + (1|donor)", 200, "visit"),
        ("~ arm + (1|donor)", 400, "arm"),
    ],
)
def test_unchanged_genes_do_not_look_higher_in_the_shallow_group(formula, n_donors, coef):
    counts, sheet = study(n_donors, coef)

    def bias(result):
        """What the weights add to the estimates, in standard errors."""
        table, plain = unsorted(result, coef), result.expression.T.groupby(sheet[coef]).mean().diff().iloc[1]
        return ((table["logFC"] - plain) / table["SE"]).mean()

    result = dream_voom(counts, formula, samples=sheet)
    with NONE_FOUND.planted():
        assert abs(bias(result)) < 0.05 < 0.25 < bias(dream_voom(counts, formula, samples=sheet))
    assert "weights ignored the effects of" in result.methods(coef)


@pytest.mark.parametrize(
    ("formula", "shallow"),
    [
        ("~ donor + visit", "none"),
        ("~ donor + visit", "arm"),
        ("~ arm + visit", "arm"),
        ("~ (1|donor)", "arm"),
    ],
)
def test_the_weights_keep_every_effect_that_biases_no_comparison(formula, shallow):
    counts, sheet = study(30, shallow, 100)
    found = cytepool.voom(counts, formula, samples=sheet).weights
    with NONE_FOUND.planted():
        pd.testing.assert_frame_equal(found, cytepool.voom(counts, formula, samples=sheet).weights)


def sums_of_cells(n_genes=600):
    """Sums of 20 and of 200 cells. A tenth of the genes have their counts in few cells. A tenth double."""
    rng, sheet = np.random.default_rng(0), study(100, "visit", 1)[1]
    cells, kind = np.where(sheet["visit"], 20, 200), np.arange(n_genes)[:, None] % 10
    share = np.where(kind == 0, 0.05, 1)
    means = (
        rng.poisson(cells * share)
        / share
        * rng.uniform(1, 3, (n_genes, 1))
        * 2.0 ** ((kind == 1) * (cells > 20))
    )
    counts = rng.poisson(means * 2 ** (0.2 * rng.normal(size=means.shape)))
    return pd.DataFrame(counts, columns=sheet.index).rename("g{}".format), sheet, kind[:, 0]


@pytest.mark.parametrize("formula", ["~ visit", "~ donor + visit", "~ visit + (1|donor)"])
def test_a_gene_that_few_cells_express_does_not_look_lower_in_small_sums(formula):
    counts, sheet, kind = sums_of_cells()

    def called():
        table = unsorted(dream_voom(counts, formula, samples=sheet), "visit")
        return (table["adj.P.Val"] < 0.05).groupby(kind).mean(), table["logFC"][kind == 1].mean()

    with NONE_SHRUNK.planted():
        assert called()[0][0] > 0.8
    shares, change = called()
    assert shares[0] < 0.1
    assert shares[1] == 1
    assert change == pytest.approx(-1, abs=0.05)


@pytest.mark.parametrize(
    ("formula", "coef"), [("~ arm + visit", "arm"), ("~ arm * visit", "arm"), ("~ cell", "cellc10")]
)
def test_a_variable_response_to_one_factor_does_not_leak_into_another_comparison(formula, coef):
    """Both the arms and the visits differ in depth. Only the second visit changes genes."""
    rng, sheet = np.random.default_rng(0), study(200, "visit", 1)[1]
    sheet["cell"] = "c" + sheet["arm"].astype(str) + sheet["visit"].astype(str)
    response = (
        rng.normal(0, 2, (600, 1)) * (np.arange(600)[:, None] % 3 == 0) * rng.normal(1, 0.4, (600, 400))
    )
    logs = 8 + response * sheet["visit"].to_numpy() + 0.3 * rng.normal(size=(600, 400))
    counts = pd.DataFrame(
        rng.poisson(2 ** (logs - (sheet["arm"] + sheet["visit"]).to_numpy())), columns=sheet.index
    )
    t = unsorted(dream_voom(counts.rename("g{}".format), formula, samples=sheet), coef)["t"][::3]
    assert np.sqrt(np.square(t).mean()) < 1.15  # Its standard error is 0.05.


def test_the_reference_level_does_not_change_the_log_expression():
    counts, sheet, _ = sums_of_cells()
    sheet = sheet.assign(visit=sheet["visit"].map("v{}".format), arm=sheet["arm"].map("a{}".format))[7:]
    first, second = (
        cytepool.voom(counts[sheet.index], formula, samples=sheet, reference=levels).log_cpm
        for formula, levels in [("~ arm * visit", {}), ("~ 0 + visit * arm", {"arm": "a1", "visit": "v1"})]
    )
    pd.testing.assert_frame_equal(first, second, rtol=1e-6)


def test_no_order_and_no_number_of_threads_changes_the_log_expression():
    counts, sheet, _ = sums_of_cells()
    one, two = (cytepool.voom(counts, "~ visit", samples=sheet, n_threads=each).log_cpm for each in (1, 2))
    turned = cytepool.voom(counts.iloc[::-1, ::-1], "~ visit", samples=sheet).log_cpm
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    pd.testing.assert_frame_equal(one, turned, check_like=True, rtol=1e-9)


def test_offsets_count_as_library_sizes_do():
    counts, sheet, _ = sums_of_cells()
    matrix, design = counts.to_numpy().T, cytepool.stats.Design.from_formula("~ visit", sheet)
    offsets = np.log(matrix.sum(axis=1, keepdims=True) * 1e3) + np.zeros(matrix.shape)
    offsets[:, 1::10] -= np.log(2) * sheet[["visit"]].to_numpy()  # They explain the doubling.
    offsets[:, 2::10] += (
        np.log(2) * sheet[["visit"]].to_numpy()
    )  # They make a change that is not in the counts.
    values = cytepool.stats.voom(matrix, design, offsets=offsets, correct_low_counts=True).log_cpm
    change = (values[1::2] - values[::2]).mean(axis=0).reshape(-1, 10).mean(axis=0)
    np.testing.assert_allclose(change[1:3] - change[3:].mean(), [0, -1], atol=0.05)


def test_a_saved_result_says_so_too_and_like_r_does_not_act(tmp_path):
    counts, sheet = study(12, "visit", 100)
    result = dream_voom(counts, "~ donor + visit", samples=sheet)
    result.save(tmp_path / "result.h5ad")
    loaded = cytepool.load(tmp_path / "result.h5ad")
    assert_same_tests(loaded, result, "visit", 1e-6)
    assert "ignored the effects of" in " ".join(loaded.summary().split())
    assert "ignored" not in dream_voom(counts, "~ donor + visit", samples=sheet, like_r=True).summary()


@pytest.mark.live
@pytest.mark.parametrize(
    ("analysis", "formula", "options"),
    [
        ("limma_voom", "~ donor + visit", {"quality_weights": True}),
        ("voom", "~ arm * factor(visit) + (1|donor)", {}),
    ],
)
def test_rparity_works_the_weights_out_for_itself(analysis, formula, options):
    counts, sheet = study(12, "visit", 30)
    whole_fit = Fault(
        "",
        "",
        "",
        BIASING_FACTORS.replace("biasing_factors", "fitted_without"),
        lambda *given: given[-1].copy(),
    )

    def passes():
        return check_study(counts, formula, analysis=analysis, samples=sheet, genes=8, **options).passed

    assert passes()
    for fault in NONE_FOUND, NONE_SHRUNK, whole_fit:
        with fault.planted():
            assert not passes()
