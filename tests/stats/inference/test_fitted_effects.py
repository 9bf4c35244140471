import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cytepool import stats

INDEX = np.arange(48)
SAMPLES = pd.DataFrame(
    {
        "group": np.where(INDEX % 5 < 2, "a", "b"),
        "batch": np.array(list("wxyz"))[INDEX // 12],
        "donor": [f"d{number}" for number in INDEX % 8],
        "rin": 7 + np.sin(INDEX),
    }
)
VALUES = np.random.default_rng(0).normal(8, 1, (48, 5)) + np.cos(INDEX % 8)[:, None]
VALUES[SAMPLES["batch"] == "w", 1] = np.nan
VALUES[SAMPLES["batch"] == "z", 2] = np.nan
VALUES[(SAMPLES["batch"] == "w") & (SAMPLES["group"] == "a"), 3] = np.nan
VALUES[:, 4] = 3
RANDOM = pytest.mark.parametrize("random", ["", "+ (1|donor)"])


def without(terms, formula, values=VALUES, samples=SAMPLES):
    design = stats.Design.from_formula(formula, samples)
    fit = (stats.fit_mixed_model if design.random_terms else stats.fit_linear_model)(values, design)
    return values - stats.term_effects(fit, terms)


@RANDOM
@pytest.mark.parametrize("terms", ["batch", "group", "group:batch", ["batch", "group:batch"]])
def test_what_is_left_does_not_depend_on_the_reference_levels(terms, random):
    left = without(terms, f"~ group * batch {random}")
    assert_allclose(np.nanmean(left, axis=0), np.nanmean(VALUES, axis=0))
    assert (np.isnan(left) == np.isnan(VALUES)).all()
    for fixed in ('relevel(group, "b") * relevel(batch, "z")', "0 + ordered(batch) * group"):
        assert_allclose(without(terms, f"~ {fixed} {random}"), left, rtol=1e-6)


def test_the_marginal_means_of_a_removed_term_are_level_and_the_rest_stay():
    before, after = (
        pd.Series(values[:, 0]).groupby([SAMPLES["group"], SAMPLES["batch"]]).mean().unstack()
        for values in (VALUES, without("batch", "~ group * batch"))
    )
    assert np.ptp(after.mean()) < 1e-12
    assert_allclose(after.diff().loc["b"], before.diff().loc["b"])


@RANDOM
@pytest.mark.parametrize("gene", [1, 2])
def test_a_gene_that_one_batch_lacks_is_cleaned_as_in_a_study_without_that_batch(gene, random):
    rows, formula = ~np.isnan(VALUES[:, gene]), f"~ group * batch + rin {random}"
    terms = ["batch", "group", "donor"] if random else ["batch", "group"]
    alone = without(terms, formula, VALUES[rows][:, [gene]], SAMPLES[rows])
    assert_allclose(without(terms, formula)[rows, gene], alone[:, 0], rtol=1e-6)


def test_a_column_takes_all_its_terms_with_it():
    values = (SAMPLES[["rin"]] ** 2).to_numpy() + 1e-9 * VALUES[:, :1]
    assert np.ptp(without("rin", "~ group + rin + I(rin^2)", values)) < 1e-6
