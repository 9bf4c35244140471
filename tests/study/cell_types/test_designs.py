"""A coefficient means the same in every cell type, or is not tested there."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cytepool import DesignError, FormulaError, InputError, dream_voom
from cytepool.formula import Design, parse_formula
from cytepool.study.cell_types.splitting import split_cube
from cytepool.study.cube_design import cell_type_design, cube_design
from tests.study.cell_types.cubes import MIXED, assert_same_tests, bulk, cube_where, dropped, full_cube


def design_of(cube, formula):
    data = split_cube(cube, None)[0]["type2"]
    return cell_type_design(cube_design(parse_formula(formula), data.all_samples), "type2", data.samples)


def with_columns(cube, **columns):
    return replace(cube, profiles=cube.profiles.assign(**columns))


def alone(cube, formula, coef, **columns):
    counts, samples = bulk(cube, "type2")
    return dream_voom(counts, formula, samples=samples.assign(**columns)).top_table(coef)


def types_tested(result, coef):
    return sorted(set(result.top_table(coef)["cell_type"]))


def test_a_constant_term_is_dropped_and_listed():
    cube = cube_where("sex == 'M'")
    result = dream_voom(cube, "~ group + sex + (1|donor)")
    assert dropped(result, "term") == {("type2", "sex"): "sex is the same in every sample"}
    assert set(dropped(result, "test")) == {("type2", "sexM"), ("type2", "(Intercept)")}
    assert_same_tests(result["type2"].top_table("grouptreated"), alone(cube, MIXED, "grouptreated"))
    assert types_tested(result, "sexM") == ["type1", "type3"]


def test_an_absent_level_skips_only_its_own_tests():
    cube = cube_where("arm != 'B'")
    result = dream_voom(cube, "~ arm")
    assert dropped(result, "test") == {("type2", "armB"): "no sample has the level 'B' of arm"}
    assert_same_tests(result["type2"].top_table("armC"), alone(cube, "~ arm", "armC"))
    assert types_tested(result, ["armB", "armC"]) == ["type1", "type3"]


def test_an_absent_reference_never_becomes_another():
    cube = cube_where("arm != 'A'")
    result = dream_voom(cube, "~ arm + (1|donor)", contrasts={"CvsB": "armC - armB"})
    assert dropped(result, "test")["type2", "armC"] == "no sample has the level 'A' of arm"
    assert types_tested(result, "armB") == types_tested(result, "armC") == ["type1", "type3"]
    assert_same_tests(result["type2"].top_table("CvsB"), alone(cube, "~ arm + (1|donor)", "armC"), rtol=1e-5)
    with pytest.raises(InputError, match="level 'A' of arm"):
        result["type2"].top_table("armC")
    assert types_tested(dream_voom(cube, "~ arm", reference={"arm": "B"}), "armC") == [
        "type1",
        "type2",
        "type3",
    ]


def test_group_means_that_absorb_a_constant_term_can_still_be_compared():
    cube = cube_where("sex == 'M'")
    result = dream_voom(cube, "~ 0 + group + sex", check_scale=False)
    assert types_tested(result, "grouptreated") == ["type1", "type3"]
    difference = result["type2"].top_table("grouptreated - groupcontrol")
    assert_same_tests(difference, alone(cube, "~ group", "grouptreated"))


@pytest.mark.parametrize(("sex", "withheld"), [("F", False), ("M", True)])
def test_a_main_effect_beside_an_interaction_needs_the_reference_level(sex, withheld):
    design, coverage, terms = design_of(cube_where(f"sex == '{sex}'"), "~ group * sex")
    assert ("grouptreated" in coverage.withheld) == withheld
    assert (str(design.formula), list(terms)) == ("~ group", ["sex", "group:sex"])


def test_scaled_and_polynomial_covariates_keep_the_units_of_the_whole_cube():
    cube = cube_where("age > 35")
    age = bulk(cube, "type1")[1]["age"]
    scaled = (bulk(cube, "type2")[1]["age"] - age.mean()) / age.std()
    result = dream_voom(cube, "~ group * scale(age)")["type2"]
    for ours, theirs in [("scale(age)", "z"), ("grouptreated", "grouptreated")]:
        assert_same_tests(result.top_table(ours), alone(cube, "~ group * z", theirs, z=scaled))
    for formula in ("~ poly(age, 2)", "~ ns(age, 2)"):
        whole = Design.from_formula(formula, age.to_frame()).matrix
        np.testing.assert_allclose(design_of(cube, formula)[0].matrix, whole[age > 35], atol=1e-12)


def test_the_trend_of_an_ordered_factor_is_not_tested_on_fewer_levels():
    cube = with_columns(
        cube_where("arm != 'C'"), arm=lambda table: pd.Categorical(table["arm"], ordered=True)
    )
    assert set(design_of(cube, "~ group + arm")[1].withheld) == {"(Intercept)", "arm.L", "arm.Q"}


def test_confounding_in_one_cell_type_withholds_both_coefficients():
    cube = cube_where("(sex == 'M') == (group == 'treated')")
    _, coverage, terms = design_of(cube, "~ group + sex + age")
    assert coverage.withheld == dict.fromkeys(
        ["grouptreated", "sexM"], "'sexM' is confounded with 'grouptreated'"
    )
    assert list(terms) == ["sex"]


def test_confounding_in_the_whole_cube_is_an_error():
    cube = with_columns(full_cube(), batch=lambda table: table["group"].str.upper())
    with pytest.raises(DesignError, match="'batchTREATED' is confounded with 'grouptreated'"):
        dream_voom(cube, "~ group + batch")


def test_the_later_of_two_nearly_equal_covariates_is_dropped():
    cube = with_columns(full_cube(), months=lambda table: (table["age"] * 12).round(-1))
    design, coverage, terms = design_of(cube, "~ age + group + months")
    assert (str(design.formula), list(coverage.withheld)) == ("~ age + group", ["months"])
    assert terms == {"months": "'months' is almost perfectly correlated with 'age'"}
    # Where they agree in one cell type alone, the earlier one would there estimate both effects.
    cube = with_columns(cube, months=lambda t: t["months"].where(t["cell_type"] == "type2", t["pct_mito"]))
    assert set(design_of(cube, "~ age + group + months")[1].withheld) == {"(Intercept)", "age", "months"}


@pytest.mark.parametrize("formula", [MIXED, "~ group + donor", "~ 0 + donor + group"])
def test_a_factor_in_which_no_level_repeats_is_dropped(formula):
    cube = cube_where("(sex == 'M') == (group == 'treated')")
    result = dream_voom(cube, formula)
    assert set(dropped(result, "test").values()) | set(dropped(result, "term").values()) == {
        "no level of donor repeats"
    }
    assert_same_tests(result["type2"].top_table("grouptreated"), alone(cube, "~ group", "grouptreated"))


@pytest.mark.parametrize(
    ("query", "formula", "fitted"),
    [
        ("sex == 'M'", "~ group + (1|donor) + (1|sex)", "~ group + (1 | donor)"),
        ("sex == 'M' and age > 0", "~ group + (1|sex/donor)", "~ group + (1 | donor:sex)"),
        ("age > 0", "~ group + (1|site/donor)", "~ group + (1 | donor:site)"),
        ("age > 0", "~ group + site + scale(dose) + (1 + dose|arm)", "~ group + (1 | arm)"),
        ("group == 'treated'", "~ age + (1 + group|arm)", "~ age + (1 | arm)"),
        ("group == 'treated'", "~ age + (1 + time||arm)", "~ age + (1 | arm)"),
        ("age > 0", "~ group + (1|donor) + (1|age)", "~ group + (1 | donor)"),
        ("age > 0", "~ PC1 * group + cell_type", "~ PC1 + group + PC1:group"),
    ],
)
def test_simplified_formulas(query, formula, fitted):
    columns = {"site": "x", "dose": 3, "PC1": lambda t: t["pct_mito"], "time": lambda t: t["group"].str.len()}
    cube = with_columns(cube_where(query), **columns)
    design, _, terms = design_of(cube, formula)
    expected = Design.from_formula(fitted, bulk(cube, "type2")[1])
    assert str(design.formula) == fitted
    assert terms
    np.testing.assert_array_equal(design.matrix, expected.matrix)
    for ours, theirs in zip(design.random_terms, expected.random_terms, strict=True):
        assert ours.levels == theirs.levels
        np.testing.assert_array_equal(ours.codes, theirs.codes)
        np.testing.assert_array_equal(ours.matrix, theirs.matrix)


def test_a_constant_factor_does_not_take_the_intercept_with_it():
    with pytest.raises(DesignError, match="no intercept"):
        design_of(with_columns(full_cube(), site="x"), "~ 0 + site + age")


def test_a_value_that_is_undefined_in_one_cell_type_spares_the_others():
    cube = with_columns(
        full_cube(), pct_mito=lambda t: t["pct_mito"].mask(t.index == "donor1_control_type2", 0)
    )
    result = dream_voom(cube, "~ group + scale(log(pct_mito))")
    assert result.cell_types == ("type1", "type3")
    assert "log(pct_mito)" in dropped(result, "cell type")["type2", "type2"]


def test_a_stray_word_does_not_make_a_number_a_factor_in_the_other_cell_types():
    cube = with_columns(
        full_cube(), age=lambda t: t["age"].astype(str).mask(t.index == "donor1_control_type2", "old")
    )
    with pytest.raises(InputError, match="'old'"):
        dream_voom(cube, "~ group + age")


def test_a_model_of_cell_type_alone_is_sent_to_the_stack():
    with pytest.raises(DesignError, match=r"cube\.stack\(\)"):
        dream_voom(full_cube(), "~ (1|cell_type) + (1|sample)")


def test_a_column_that_pseudobulk_lost_is_explained():
    with pytest.raises(FormulaError, match=r"(?s)no column 'phase'.*did not keep.*'phase'"):
        dream_voom(replace(full_cube(), lost_columns=("phase",)), "~ phase")


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(["~ arm * group + age", "~ 0 + arm + sex * group", "~ arm / group + sex + poly(age, 2)"]),
    st.sets(st.integers(0, 23), min_size=4),
)
def test_a_contrast_is_testable_exactly_if_it_is_estimable_and_then_keeps_its_value(formula, present):
    cube = full_cube()
    keep = np.ones(72, dtype=bool)
    keep[24:48] = np.isin(np.arange(24), list(present))
    design, coverage, _ = design_of(cube.select(keep), formula)
    rows = Design.from_formula(formula, bulk(cube, "type1")[1]).matrix[keep[24:48]]
    truth = np.random.default_rng(0).normal(size=rows.shape[1])
    estimate = np.linalg.lstsq(design.matrix, rows @ truth, rcond=None)[0]
    unit = np.eye(len(truth))
    contrasts = np.vstack([unit, (unit[:, None] - unit)[np.triu_indices(len(unit), 1)]])
    for contrast, local, reason in zip(contrasts, *coverage.restrict(contrasts), strict=True):
        estimable = np.allclose(contrast @ np.linalg.pinv(rows, 1e-11) @ rows, contrast, atol=1e-7)
        assert (reason is None) == estimable
        assert not estimable or local @ estimate == pytest.approx(contrast @ truth, abs=1e-6)
