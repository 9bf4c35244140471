"""A test must compare something, among samples that have counts."""

import numpy as np
import pandas as pd
import pytest

from cytepool import InputError, dream, dream_voom, limma, limma_voom, voom
from cytepool.formula import Design, contrast_matrix
from cytepool.study.comparisons import samples_compared
from tests.study.cell_types.cubes import full_cube

RNG = np.random.default_rng(0)
SAMPLES = pd.DataFrame(
    {
        "group": sorted("abc" * 8),
        "time": list("xy" * 12),
        "donor": np.arange(24) // 2,
        "age": RNG.normal(size=24),
    }
).rename("s{}".format)
MEANS = np.exp(RNG.uniform(3, 8, (300, 1))) * np.repeat([1, 4, 1], 8)
COUNTS = pd.DataFrame(RNG.negative_binomial(10, 10 / (10 + MEANS)), columns=SAMPLES.index)
COUNTS.iloc[:2, :16] = 0
RATIOS = pd.DataFrame(RNG.normal(0, 0.5, COUNTS.shape), columns=SAMPLES.index)
RATIOS.iloc[:30] += 2


@pytest.mark.parametrize(
    ("formula", "coef", "meant"),
    [
        ("~ 0 + group", "groupb", "'groupb - groupa'"),
        ("~ 0 + group + age", "groupa", "'groupa - groupb'"),
        ("~ 0 + group", ["groupa", "groupb", "groupc"], "'groupb - groupa', 'groupc - groupa'"),
        ("~ 0 + group + time + (1|donor)", ["timey", "groupc"], "'groupc - groupa'"),
        ("~ 0 + group:time", "groupa:timey", "'groupa:timey - groupa:timex'"),
        ("~ group", "(Intercept)", "'groupb', 'groupc'"),
        ("~ 0 + age", "age", "an intercept"),
    ],
)
@pytest.mark.parametrize("like_r", [False, True])
def test_a_level_of_expression_is_refused_with_the_contrast_meant(formula, coef, meant, like_r):
    from_logs = dream(np.log2(COUNTS + 0.5), formula, samples=SAMPLES, like_r=like_r)
    for call in (
        lambda: from_logs.top_table(coef),
        lambda: dream_voom(COUNTS, formula, samples=SAMPLES, contrasts=coef, like_r=like_r),
    ):
        with pytest.raises(InputError, match="not a comparison") as refused:
            call()
        assert meant in str(refused.value)
    with pytest.raises(InputError, match="not a comparison"):
        from_logs.decide_tests(coef)


def test_a_sum_of_means_is_refused_in_a_cube_too():
    result = dream_voom(full_cube(), "~ 0 + group")
    with pytest.raises(InputError, match="not a comparison"):
        result.with_contrasts({"both": [1, 1]}).top_table("both")
    assert result.top_table("grouptreated - groupcontrol")["t"].notna().any()


@pytest.mark.parametrize(
    ("formula", "coef"),
    [("~ 1", "(Intercept)"), ("~ age", "(Intercept)"), ("~ 0 + time + (1|donor)", "timex")],
)
def test_log_ratios_can_be_tested_against_zero(formula, coef):
    found = dream(RATIOS, formula, samples=SAMPLES).top_table(coef, sort_by="none")["adj.P.Val"] < 0.01
    assert found[:30].all()
    assert found[30:].sum() <= 2


def test_differences_that_are_all_large_can_be_tested_against_zero():
    assert limma(RATIOS + 9, "~ 1", samples=SAMPLES).top_table("(Intercept)")["logFC"].min() > 8
    assert (
        limma(RATIOS + 9, "~ 0 + time", samples=SAMPLES, check_scale=False).top_table("timex")["t"].min() > 8
    )


@pytest.mark.parametrize(
    ("formula", "contrasts", "expected"),
    [
        ("~ group + age + time", ["groupb"], "group != 'c'"),
        ("~ group + age", ["groupc - groupb"], "group != 'a'"),
        ("~ 0 + time + group", ["groupc"], "group != 'b'"),
        ("~ 0 + group + age", ["groupb - groupa"], "group != 'c'"),
        ("~ group * time + age", ["groupb"], "group != 'c' and time == 'x'"),
        ("~ group * time", ["groupb:timey"], "group != 'c'"),
        ("~ group + group:age", ["groupc:age"], "group == 'c'"),
        ("~ group + age", ["age"], "age == age"),
        ("~ group", ["groupb", "groupc"], "age == age"),
    ],
)
def test_the_samples_compared_leave_out_those_that_only_adjust(formula, contrasts, expected):
    design = Design.from_formula(formula, SAMPLES)
    assert list(samples_compared(design, contrast_matrix(design, contrasts)[1])) == list(
        SAMPLES.eval(expected)
    )


@pytest.mark.parametrize("formula", ["~ group + age", "~ group + age + (1|donor)"])
def test_a_feature_without_counts_in_the_samples_compared_is_not_tested(formula):
    weighted = voom(COUNTS, formula, samples=SAMPLES)
    for result in (dream(weighted, formula), dream(weighted.log_cpm, formula, samples=SAMPLES)):
        table = result.top_table("groupb", sort_by="none", confint=True)
        assert table.loc[0, ["logFC", "CI.L", "t", "P.Value", "adj.P.Val", "B"]].isna().all()
        assert list(table["status"][:3]) == ["no counts in the samples compared"] * 2 + ["ok"]
        assert table["P.Value"][2:].notna().all()
        assert np.isnan(result.decide_tests().loc[0, "groupb"])
        for coef in ("groupc", ["groupb", "groupc"]):
            assert result.top_table(coef).loc[0, "adj.P.Val"] < 1e-3
    assert dream(weighted, formula, like_r=True).top_table("groupb").loc[0, "adj.P.Val"] < 0.05


def test_a_joint_test_among_samples_without_counts_is_not_made():
    result = dream_voom(COUNTS, "~ group * time + (1|donor)", samples=SAMPLES)
    table = result.top_table(["groupb", "groupb:timey"], sort_by="none")
    assert list(table["P.Value"].isna()) == [True] * 2 + [False] * 298
    linear = limma_voom(COUNTS, "~ group * time", samples=SAMPLES).top_table(["groupb", "groupb:timey"])
    assert linear["P.Value"].isna().sum() == 2
