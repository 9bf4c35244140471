import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import stdtr

from cytepool import FormulaError, InputError, dream, dream_voom, limma, limma_voom, stats, voom
from cytepool.simulate import simulate_study
from tests.analyses.studies import (
    COEF,
    FIXED,
    MIXED,
    assert_same_tests,
    counts,
    log_values,
    samples,
    unsorted,
)

BOTH = [COEF, "sexmale"]


@pytest.fixture(scope="module", params=[MIXED, FIXED])
def result(request):
    return dream_voom(counts(), request.param, samples=samples())


def test_the_columns_are_rs(result):
    mixed = bool(result.part.design.random_terms)
    end = ["status", "boundary", "df_method"] if mixed else ["status"]
    t = ["logFC", "CI.L", "CI.R", "AveExpr", "t", "P.Value", "adj.P.Val", "B", *["z.std"] * mixed, "SE", "df"]
    assert list(result.top_table(COEF, confint=True)) == t + end
    f = [*BOTH, "AveExpr", "F", "P.Value", "adj.P.Val", *["F.std"] * mixed, "df1", "df"]
    assert list(result.top_table(BOTH)) == f + end


@pytest.mark.parametrize("moderated", [True, False])
def test_the_columns_agree_with_each_other(result, moderated):
    table = unsorted(result, moderated=moderated, confint=0.9)
    np.testing.assert_allclose(table["t"], table["logFC"] / table["SE"])
    np.testing.assert_allclose(table["P.Value"], 2 * stdtr(table["df"], -table["t"].abs()))
    np.testing.assert_allclose(stdtr(table["df"], (table["CI.R"] - table["logFC"]) / table["SE"]), 0.95)
    assert ("B" in table) == moderated
    joint = unsorted(result, [COEF], moderated=moderated)
    np.testing.assert_allclose(joint[["F", "P.Value"]], np.column_stack([table["t"] ** 2, table["P.Value"]]))


def test_treat_is_the_t_test_at_zero_and_stricter_above(result):
    plain, zero, strict = (unsorted(result, treat_lfc=lfc) for lfc in (None, 0, 0.5))
    np.testing.assert_allclose(zero["P.Value"], plain["P.Value"])
    assert (strict["P.Value"] > plain["P.Value"]).all()
    assert "B" not in strict


@pytest.mark.parametrize(
    ("sort_by", "key"),
    [
        ("p", lambda t: -t["P.Value"]),
        ("t", lambda t: t["t"].abs()),
        ("logfc", lambda t: t["logFC"].abs()),
        ("B", lambda t: t["B"]),
        ("AveExpr", lambda t: t["AveExpr"]),
    ],
)
def test_sorting(result, sort_by, key):
    table = result.top_table(COEF, sort_by=sort_by)
    assert key(table).is_monotonic_decreasing
    pd.testing.assert_frame_equal(table.sort_index(), unsorted(result))


def test_filters_apply_after_the_adjustment(result):
    whole = result.top_table(COEF, adjust="bonferroni")
    np.testing.assert_allclose(whole["adj.P.Val"], np.minimum(1, whole["P.Value"] * len(whole)))
    kept = whole[(whole["adj.P.Val"] <= 0.5) & (whole["logFC"].abs() >= 0.8)]
    assert 1 < len(kept) < (whole["adj.P.Val"] <= 0.5).sum()
    pd.testing.assert_frame_equal(result.top_table(COEF, adjust="bonferroni", p_value=0.5, lfc=0.8), kept)
    pd.testing.assert_frame_equal(result.top_table(COEF, adjust="bonferroni", number=3), whole[:3])


def test_decide_tests_agrees_with_the_tables(result):
    calls = result.decide_tests(p_value=0.1)
    assert list(calls) == BOTH
    for coef in BOTH:
        table = unsorted(result, coef)
        np.testing.assert_array_equal(calls[coef], np.sign(table["logFC"]) * (table["adj.P.Val"] < 0.1))
    nested = result.decide_tests(method="nestedF").any(axis=1)
    np.testing.assert_array_equal(nested, unsorted(result, BOTH)["adj.P.Val"] < 0.05)


def test_new_contrasts_need_no_new_fit(result):
    contrasts = {"gap": "grouptreated - sexmale"}
    later = result.with_contrasts(contrasts)
    assert later.part.fit is result.part.fit
    at_once = dream_voom(counts(), result.formula, samples=samples(), contrasts=contrasts)
    assert_same_tests(later, at_once, "gap")
    pd.testing.assert_frame_equal(later.top_table(), result.top_table("grouptreated - sexmale"))
    assert later.contrasts.loc["gap"].tolist() == [0, 1, -1]
    assert result.contrasts.empty


def test_with_no_coefficient_named_the_contrasts_are_tested_jointly(result):
    named = result.with_contrasts({"a": "2 * grouptreated", "b": "sexmale - grouptreated"})
    pd.testing.assert_frame_equal(named.top_table(), named.top_table(["a", "b"]))
    with pytest.raises(InputError, match="such as 'grouptreated - groupcontrol'"):
        limma_voom(counts(), "~ 0 + group", samples=samples()).top_table()
    only = limma_voom(counts(), "~ group", samples=samples())
    pd.testing.assert_frame_equal(only.top_table(), only.top_table(COEF))


@pytest.mark.parametrize(
    ("coef", "options", "error", "message"),
    [
        (2, {}, TypeError, "Choose from"),
        ([], {}, TypeError, "Choose from"),
        ("groupTreated", {}, FormulaError, "Did you mean 'grouptreated'"),
        (BOTH, {"confint": True}, InputError, "one coefficient"),
        (BOTH, {"sort_by": "t"}, InputError, "no t to sort by"),
        (COEF, {"confint": 95}, InputError, "confint"),
        (COEF, {"p_value": 5}, InputError, "p_value"),
        (COEF, {"adjust": "sidak"}, InputError, "must be one of"),
    ],
)
def test_bad_requests(result, coef, options, error, message):
    with pytest.raises(error, match=message):
        result.top_table(coef, **options)


@pytest.mark.parametrize("name", ["slopes", "cohort"])
def test_removing_every_term_leaves_the_residuals(name):
    study = simulate_study(name, n_features=30)
    weighted = voom(study.counts, "~ group", samples=study.samples)
    values = weighted.log_cpm.copy()
    values.iloc[0, 0] = np.nan
    result = dream(values, study.formula, samples=study.samples, weights=weighted.weights)
    design = result.part.design
    cleaned = result.remove_terms([*design.term_names, *(term.name for term in design.random_terms)])
    level = result.part.fit.coefficients @ design.matrix.mean(axis=0)
    pd.testing.assert_frame_equal(cleaned.sub(level, axis=0), result.residuals, atol=1e-7)
    pd.testing.assert_frame_equal(result.fitted_values + result.residuals, values)


def test_removing_one_term_keeps_the_others_and_the_level():
    before = limma(log_values(), FIXED, samples=samples())
    after = limma(before.remove_terms("sex"), FIXED, samples=samples())
    np.testing.assert_allclose(unsorted(after, "sexmale")["logFC"], 0, atol=1e-12)
    np.testing.assert_allclose(unsorted(after)[["logFC", "AveExpr"]], unsorted(before)[["logFC", "AveExpr"]])
    with pytest.raises(FormulaError, match="Did you mean 'sex'"):
        stats.term_effects(before.part.fit, "Sex")
    for wrong in (3, [3], None):
        with pytest.raises(TypeError, match="Name a term of the formula"):
            before.remove_terms(wrong)


def test_names_stay_text_in_a_notebook():
    table = samples().replace({"treated": "x<script>alert(1)</script>"})
    page = limma_voom(counts(), "~ group", samples=table)._repr_html_()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page


def test_the_summary_gives_the_size_and_the_method(result):
    assert "24 samples, 120 genes" in repr(result)
    assert ("kenward-roger-weighted (120)" in repr(result)) == bool(result.part.design.random_terms)


def test_a_result_survives_pickling(result):
    assert_same_tests(pickle.loads(pickle.dumps(result)), result)


def test_a_bad_threshold_is_called_by_its_name(result):
    with pytest.raises(InputError, match="treat_lfc must be"):
        result.top_table(COEF, treat_lfc=-1)


def test_fits_share_the_arrays_of_their_analysis():
    table = samples()
    table.loc[table.index[0], "sex"] = None
    for formula in (FIXED, MIXED):
        part = dream(voom(counts(), "~ group", samples=table), formula, quality_weights=True).part
        assert np.shares_memory(part.fit.values, part.data.values)
        assert np.shares_memory(part.fit.weights, part.data.weights)


def test_nothing_named_never_tests_covariates_with_the_rest():
    with pytest.raises(
        InputError, match=r"'grouptreated', 'sexmale', and test_term takes the terms 'group', 'sex'"
    ):
        limma(log_values(), FIXED, samples=samples()).top_table()
    for formula, options in (
        (FIXED, {"like_r": True}),
        ("~ age + I(age^2)", {}),
        (FIXED, {"contrasts": [COEF, "sexmale"]}),
    ):
        assert (limma(log_values(), formula, samples=samples(), **options).top_table()["df1"] == 2).all()
