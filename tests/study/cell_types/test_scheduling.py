from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool import FormulaError, InputError, dream_voom, dreamlet, stats
from tests.study.cell_types.cubes import MIXED, assert_same_tests, bulk, cube_where, dropped, full_cube

COEF = "grouptreated"


@pytest.mark.parametrize(
    ("function", "formula", "options"),
    [
        ("dream_voom", "~ group + pct_mito + (1|donor)", {"weights": "n_cells"}),
        ("dream_voom", MIXED, {"voom_formula": "~ group + sex"}),
        ("limma_voom", "~ group + age", {"block": "donor"}),
    ],
)
def test_each_cell_type_is_analysed_as_it_would_be_alone(function, formula, options):
    cube, analyse = cube_where("arm != 'A'"), getattr(cytepool, function)
    table = analyse(cube, formula, **options).top_table(COEF)
    for name, rows in table.groupby("cell_type"):
        counts, samples = bulk(cube, name)
        alone = analyse(counts, formula, samples=samples, **options).top_table(COEF)
        assert_same_tests(rows, alone)
        np.testing.assert_allclose(rows["adj.P.Val.within"][alone.index], alone["adj.P.Val"], rtol=1e-6)
    np.testing.assert_array_equal(
        table["adj.P.Val"], stats.adjust_p_values(table["P.Value"].to_numpy(), "BH")
    )


def test_the_df_method_is_chosen_for_each_cell_type():
    result = dream_voom(cube_where("arm != 'A'"), MIXED, like_r=True)
    methods = result.top_table(COEF).groupby("cell_type")["df_method"].agg(lambda column: column.mode()[0])
    assert list(methods) == ["satterthwaite", "kenward-roger", "satterthwaite"]
    assert set(dropped(result, "sample").values()) == {"removed from the cube"}


def test_voom_s_result_goes_on_to_tests_and_partitions():
    cube = cube_where("sex == 'M'")
    weighted = cytepool.voom(cube, MIXED)
    assert_same_tests(
        cytepool.dream(weighted, MIXED)["type2"].top_table(COEF),
        dream_voom(cube, MIXED)["type2"].top_table(COEF),
    )
    partition = cytepool.variance_partitioning(weighted, "~ (1|donor) + (1|sex) + pct_mito")
    assert list(dropped(partition, "term")) == [("type2", "(1 | sex)")]
    np.testing.assert_allclose(
        partition["type2"].fractions[["donor", "pct_mito", "Residuals"]].sum(axis=1), 1
    )


def test_a_stack_makes_cell_type_a_term():
    result = dream_voom(full_cube().stack(), "~ cell_type + group + (1|donor) + (1|sample)")
    assert len(result.samples) == 72
    assert (result.top_table("cell_typetype2")["adj.P.Val"] < 0.05).mean() > 0.5


def test_a_sample_table_is_joined_by_name():
    cube = cube_where("arm != 'A'")
    table = bulk(cube, "type1")[1][["age"]].rename(columns={"age": "years"}).iloc[::-1]
    given, own = dream_voom(cube, "~ years", samples=table), dream_voom(cube, "~ age")
    pd.testing.assert_frame_equal(given.top_table("years"), own.top_table("age"))
    with pytest.raises(InputError, match="donor1_control"):
        dream_voom(cube, "~ years", samples=table.drop("donor1_control"))


@pytest.mark.parametrize("analyse", [dream_voom, dreamlet])
def test_a_cell_type_with_three_samples_is_dropped_with_the_rule(analyse):
    cube = cube_where("sample in ['donor1_control', 'donor1_treated', 'donor2_control']")
    result = analyse(cube, "~ group")
    assert result.cell_types == ("type1", "type3")
    assert dropped(result, "cell type") == {("type2", "type2"): "fewer than 4 usable samples: it has 3"}
    with pytest.raises(InputError, match="No cell type can be analysed"):
        analyse(cube.select(cell_types="type2"), "~ group")


def test_one_failure_leaves_the_other_cell_types_whole():
    cube, formula = cube_where("donor in ['donor1', 'donor2']"), "~ group + sex + (1|donor)"
    result = dream_voom(cube, formula)
    assert "both fixed and random" in dropped(result, "cell type")["type2", "type2"]
    others = dream_voom(cube.select(cell_types=["type1", "type3"]), formula)
    pd.testing.assert_frame_equal(result.top_table(COEF), others.top_table(COEF))


def test_if_every_cell_type_fails_the_error_says_why():
    with pytest.raises(FormulaError, match="Did you mean 'sex'"):
        dream_voom(full_cube(), "~ Sex")
    cube = cube_where("donor in ['donor1', 'donor2']")
    cube = replace(cube, counts=np.where(cube.profiles[["cell_type"]] == "type2", cube.counts, 1))
    with pytest.raises(InputError, match=r"(?s)All 3 cell types failed.*type1: .*type2: .*fixed and random"):
        dreamlet(cube, "~ group + sex + (1|donor)")


def test_a_profile_without_counts_is_dropped():
    counts = full_cube().counts.copy()
    counts[0] = 0
    result = dream_voom(replace(full_cube(), counts=counts, unlabelled_cells=7), "~ group")
    assert dropped(result, "sample") == {("type1", full_cube().sample_names[0]): "no counts"}
    assert list(result.dropped.query("kind == 'cell'")["name"]) == ["7 cells"]
    assert "7 cells: no sample or no cell type" in result.summary()
