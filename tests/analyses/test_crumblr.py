import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool import InputError, crumblr
from cytepool.cube.simulation import simulate_cells

SAMPLES = pd.DataFrame(
    {"donor": np.repeat(list("abcdefgh"), 2), "group": ["ctrl", "stim"] * 8}, index=list("ABCDEFGHIJKLMNOP")
)
RATES = np.array([50, 100, 200, 400, 30, 80]) * np.where(
    np.c_[SAMPLES["group"] == "stim"], [3, 1, 1, 1, 1, 1], 1
)
COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(RATES), SAMPLES.index, [f"type{k}" for k in range(6)])


def test_a_tripled_cell_type_leads_in_natural_logarithms():
    weighted = crumblr(COUNTS, samples=SAMPLES)
    table = cytepool.dream(weighted, "~ group + (1|donor)").top_table("groupstim")
    assert table.index[0] == "type0"
    assert table["logFC"].iloc[0] == pytest.approx(np.log(3) * 5 / 6, abs=0.1)
    fractions = cytepool.variance_partitioning(weighted, "~ (1|group) + (1|donor)").fractions
    assert fractions.loc["type0", "group"] > 0.9
    assert isinstance(weighted, cytepool.WeightedExpression)
    assert "16 samples, 6 cell types" in weighted.summary()


def test_every_form_of_the_table_gives_the_same_tests():
    forms = [
        (crumblr(COUNTS.T, samples=SAMPLES.iloc[::-1]), None),
        (crumblr(COUNTS), SAMPLES),
        (crumblr(COUNTS.join(SAMPLES).assign(age=30), samples=SAMPLES.assign(age=30)), None),
        (crumblr(COUNTS.assign(unused=0, everything=COUNTS.sum(axis=1)), samples=SAMPLES), None),
    ]
    expected = cytepool.limma(crumblr(COUNTS, samples=SAMPLES), "~ group").top_table()
    for weighted, samples in forms:
        pd.testing.assert_frame_equal(
            cytepool.limma(weighted, "~ group", samples=samples).top_table(), expected
        )


def test_a_cube_counts_an_absent_pair_as_zero_and_keeps_its_samples_columns():
    cells = simulate_cells()
    cells = cells[~((cells.obs["sample"] == "donor1_control") & (cells.obs["cell_type"] == "type1"))].copy()
    weighted = crumblr(cytepool.pseudobulk(cells, sample="sample", cell_type="cell_type"))
    expected = crumblr(pd.crosstab(cells.obs["sample"], cells.obs["cell_type"]))
    np.testing.assert_allclose(weighted.log_cpm, expected.log_cpm[weighted.samples.index])
    assert weighted.proportions.loc["type1", "donor1_control"] == 0
    assert weighted.samples.loc["donor2_treated", ["donor", "group"]].tolist() == ["donor2", "treated"]
    assert "pct_mito" not in weighted.samples


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        (COUNTS.div(COUNTS.sum(axis=1), axis=0), "look like proportions"),
        (100 * COUNTS.div(COUNTS.sum(axis=1), axis=0).iloc[:, :3], "look like proportions"),
        (COUNTS.mul(SAMPLES["donor"] != "b", axis=0), "'C', 'D' have no cells"),
        (COUNTS.assign(type2=-1), "'type2' is -1 in sample 'A'"),
        (COUNTS.mask(COUNTS > 400), "Write 0"),
        (pd.concat([COUNTS, COUNTS.sum().to_frame("everything").T]), "'everything' is the sum"),
        (COUNTS.join(SAMPLES).assign(age=30), "may not all be numbers of cells"),
        (COUNTS[["type1"]], "two cell types"),
    ],
)
def test_anything_but_numbers_of_cells_is_refused(counts, message):
    with pytest.raises(InputError, match=message):
        crumblr(counts)


def test_removed_profiles_are_still_counted_and_a_lost_column_is_explained():
    cells = simulate_cells()
    cube = cytepool.pseudobulk(cells, sample="sample", cell_type="cell_type")
    smaller = cube.select(cube.profiles["n_cells"] > cube.profiles["n_cells"].min())
    pd.testing.assert_frame_equal(crumblr(smaller).proportions, crumblr(cube).proportions)
    assert set(cytepool.voom(smaller, "~ group").dropped.query("kind == 'sample'")["rule"]) == {
        "removed from the cube"
    }
    by_donor = crumblr(cytepool.pseudobulk(cells, sample="donor", cell_type="cell_type"))
    with pytest.raises(InputError, match=r"pseudobulk did not keep.*'group'"):
        cytepool.dream(by_donor, "~ group")
