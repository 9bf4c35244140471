"""What the defaults do where the model is wrong: the sandwich variance, blocks and unreliable tests."""

import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool import dream, dream_voom, limma, limma_voom, stats
from cytepool.cube.simulation import simulate_cells
from tests.analyses.studies import FIXED, MIXED, assert_same_tests, counts, log_values, samples, unsorted
from tests.stats.sandwich.test_sandwich import COURSE, null_values, table

SLOPE = "arm1:time"


def analysed(formula=COURSE, sheet=None, fault=(("slopes", 0.5),), **options):
    sheet = (table() if sheet is None else sheet).rename(index="s{}".format)
    values = pd.DataFrame(null_values(sheet, 600, **dict(fault)).T + 8, columns=sheet.index)
    return dream(values, formula, samples=sheet, **options)


@pytest.fixture(scope="module")
def result():
    return analysed()


def test_every_view_of_a_result_has_the_sandwich_variance(result):
    plain = analysed(sandwich=False)
    for each, (least, most) in {result: (0, 2), plain: (15, 600)}.items():
        found = [
            (each.top_table(SLOPE)["adj.P.Val"] < 0.05).sum(),
            (each.top_table(SLOPE, treat_lfc=0.02)["adj.P.Val"] < 0.05).sum(),
            (each.top_table(["time", SLOPE])["adj.P.Val"] < 0.05).sum(),
            (each.top_table(SLOPE, confint=0.999).eval("`CI.L` * `CI.R` > 0")).sum(),
            *(
                each.decide_tests(["time", SLOPE], method=name)[SLOPE].abs().sum()
                for name in ("global", "nestedF")
            ),
        ]
        assert least <= min(found) <= max(found) <= most
    pd.testing.assert_series_equal(*(unsorted(each, SLOPE)["logFC"] for each in (result, plain)))
    pd.testing.assert_frame_equal(*(unsorted(each, SLOPE, moderated=False) for each in (result, plain)))


def test_the_summary_and_the_methods_say_what_was_done(result):
    ratio = (unsorted(result, SLOPE)["SE"] / unsorted(analysed(sandwich=False), SLOPE)["SE"]).mean()
    for text in result.summary(), result.methods():
        assert f"For {SLOPE}, the levels of donor varied more" in text
        assert f"{ratio:.2f} times the model's" in text
        assert "consider (1 + time|donor)" in text
    assert f"For {SLOPE}" not in result.methods("time")
    assert "For 2 * time, the levels" in result.methods("2 * time")
    assert "Bell RM" in result.methods()
    for other in analysed("~ arm * time + (1 + time|donor)"), analysed(like_r=True):
        assert "varied more" not in other.summary() + other.methods()


@pytest.mark.parametrize(
    ("formula", "sheet", "fault", "advice"),
    [
        ("~ late + (1|donor)", table().assign(late=table()["time"] > 2), {"slopes": 0.5}, "(1|donor:late)"),
        ("~ factor(time) + (1|donor)", table(), {"slopes": 0.5}, "close in time"),
        ("~ donor + late", table().assign(late=table()["time"] > 2), {"slopes": 0.5}, "(1|donor:late)"),
        ("~ donor + time", table((8, 8)), {"slopes": 0.5}, "(0 + time|donor)"),
        ("~ arm + (1|donor)", table((4, 12), 2), {"first_arm": 2}, "Some levels, such as"),
        ("~ arm", table((4, 12), 1), {"first_arm": 2}, "Some samples, such as"),
    ],
)
def test_the_advice_fits_the_design(formula, sheet, fault, advice):
    assert advice in analysed(formula, sheet, fault).summary()


@pytest.mark.parametrize(
    ("formula", "later"),
    [
        (COURSE, ["sandwich", "fixed_clusters", "test_unreliable", "random_block"]),
        ("~ donor + time", ["fixed_clusters"]),
    ],
)
def test_a_saved_result_keeps_its_test_and_one_without_the_option_was_not_checked(formula, later, tmp_path):
    result, old = analysed(formula), analysed(formula, **{later[0]: False})
    result.save(tmp_path / "new.h5ad")
    assert_same_tests(cytepool.load(tmp_path / "new.h5ad"), result, "time", 1e-6)
    expected = unsorted(old, "time")
    assert (unsorted(result, "time")["SE"] / expected["SE"]).mean() > 1.3
    for name in later:
        del old.options[name], old.part.options[name]
    old.save(tmp_path / "old.h5ad")
    pd.testing.assert_frame_equal(unsorted(cytepool.load(tmp_path / "old.h5ad"), "time"), expected)


@pytest.mark.parametrize("unit", [1e-5, 1e5])
def test_the_unit_of_the_values_changes_no_test(unit):
    first, second = (
        unsorted(dream(log_values() * each, MIXED, samples=samples(), check_scale=False))
        for each in (1, unit)
    )
    np.testing.assert_allclose(first[["t", "df"]], second[["t", "df"]], 1e-6)


def test_a_block_is_a_random_intercept(tmp_path):
    result = limma_voom(counts(), FIXED, samples=samples(), block="donor")
    assert_same_tests(result, dream_voom(counts(), MIXED, samples=samples()))
    assert_same_tests(
        limma(log_values(), FIXED, samples=samples(), block="donor"),
        dream(log_values(), MIXED, samples=samples()),
    )
    shared = limma_voom(counts(), FIXED, samples=samples(), block="donor", random_block=False)
    assert result.part.correlation == pytest.approx(shared.part.correlation, abs=0.1)
    assert "random intercept" in result.summary()
    assert "shared a correlation" not in result.methods()
    result.save(tmp_path / "result.h5ad")
    assert_same_tests(cytepool.load(tmp_path / "result.h5ad"), result, rtol=1e-6)


@pytest.mark.parametrize("options", [{"like_r": True}, {"correlation": 0.3}, {"random_block": False}])
def test_blocks_may_still_share_one_correlation(options):
    result = limma(log_values(), FIXED, samples=samples(), block="donor", **options)
    assert isinstance(result.part.fit, stats.LinearModelFit)
    assert result.part.sandwich is None


@pytest.mark.parametrize(("formula", "block"), [("~ group + donor", "donor"), (FIXED, "sample name")])
def test_blocks_that_add_nothing_are_left_out(formula, block):
    sheet = samples().assign(**{"sample name": samples().index})
    result = limma_voom(counts(), formula, samples=sheet, block=block)
    assert_same_tests(result, limma_voom(counts(), formula, samples=sheet))
    assert "play no part" in result.summary()


def test_a_cube_takes_blocks_too():
    cube = cytepool.pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
    assert_same_tests(limma_voom(cube, "~ group", block="donor"), dream_voom(cube, "~ group + (1|donor)"))


def test_a_fit_with_less_than_one_residual_df_gets_no_p_value():
    sheet = table((2, 2), 2).iloc[:6].rename(index="s{}".format).assign(batch=list("abbcca"))
    values = pd.DataFrame(null_values(sheet, 300).T + 8, columns=sheet.index)
    results = [
        dream(values, "~ time + (1|donor) + (1|batch)", samples=sheet, test_unreliable=flag)
        for flag in (True, False)
    ]
    low = unsorted(results[0], "time")["status"] == "ok, but residual df below 1"
    assert unsorted(results[0], "time")["P.Value"][low].notna().sum() > 10
    for moderated in (True, False):
        found = unsorted(results[1], "time", moderated=moderated)[low]
        assert found["P.Value"].isna().all()
        assert found["logFC"].notna().all()
        assert set(found["status"]) == {"residual df below 1"}


@pytest.mark.parametrize("formula", [COURSE, "~ donor + time + arm:time"])
def test_gene_sets_hold_where_a_sets_genes_share_each_donors_response(formula):
    sheet, rng = table(visits=8).rename(index="s{}".format), np.random.default_rng(5)
    shared = rng.normal(0, 0.15, (8, 400))[sheet["donor"].astype(int)] * (sheet[["time"]].to_numpy() - 3.5)
    values = null_values(sheet, 4000, slopes=0.2) + shared.repeat(10, axis=1)
    values[:, :10] += 1.5 * (sheet[["time"]].to_numpy() * (sheet[["arm"]] == "1").to_numpy())
    values = pd.DataFrame(values.T + 8, columns=sheet.index).rename(index="g{}".format)
    result, sets = (
        dream(values, formula, samples=sheet),
        dict(enumerate(values.index.to_numpy().reshape(400, 10))),
    )
    coef = result.part.design.coefficient_names[-1]
    for test in cytepool.fry, cytepool.camera, cytepool.zenith:
        found = test(result, sets, coef).filter(like="PValue")
        assert str(found.index[0]) == "0"
        assert (found.iloc[0] < 0.001).all()
        assert (found.iloc[1:] < 0.05).mean().max() < 0.075
