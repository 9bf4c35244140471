"""Groups that differ in depth: a donor's own effect must not reach the weights, or it biases the mean."""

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
    [("limma_voom", "~ donor + visit", {"quality_weights": True}), ("voom", "~ visit + (1|donor)", {})],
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
    for fault in NONE_FOUND, whole_fit:
        with fault.planted():
            assert not passes()
