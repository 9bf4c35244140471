from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool import InputError, cell_type_specificity, markers, pseudobulk, stats
from cytepool.cube.simulation import simulate_cells
from cytepool.stats.weights.pairs import paired_voom

CELLS = {"common": 3000, "other": 1000, "rare": 12, "scarce": 3}


@pytest.fixture(scope="module")
def cube():
    """The types differ in nothing but the first gene, which only the rare one expresses."""
    random, rows = (
        np.random.default_rng(0),
        pd.MultiIndex.from_product([CELLS, range(16)], names=["type", "sample"]),
    )
    obs = rows.to_frame(index=False).rename(index=str).eval("donor = sample // 2")
    obs["n_cells"] = obs["type"].map(CELLS)
    rates = np.exp(random.normal(-2, 2, 800) + random.normal(0, 0.2, (16, 800)))[obs["sample"]]
    rates[:, 0] = 5 * (obs["type"] == "rare")
    counts = random.poisson(rates * obs[["n_cells"]].to_numpy())
    return cytepool.Cube.from_anndata(
        anndata.AnnData(counts, obs), sample="sample", cell_type="type", n_cells="n_cells"
    )


@pytest.mark.parametrize("like_r", [False, True])
def test_a_gene_that_one_cell_type_expresses_is_kept_and_leads(cube, like_r):
    table = markers(cube, like_r=like_r)
    of_rare = table[table["cell_type"] == "rare"]
    assert (of_rare.index[0], of_rare["adj.P.Val"].iloc[0] < 1e-6) == ("0", True)
    assert table.attrs["skipped"] == {"scarce": "it needs 2 pairs with 10 cells on each side, and has 0"}
    np.testing.assert_allclose(table["adj.P.Val"], stats.adjust_p_values(table["P.Value"]))


def test_a_small_library_alone_makes_no_marker(cube):
    found = [
        markers(cube, like_r=each).query("cell_type == 'rare' and `adj.P.Val` < 0.05")
        for each in (False, True)
    ]
    assert len(found[0]) <= 2
    assert len(found[1]) > 50


def test_pairs_by_donor_sum_a_donors_samples(cube):
    summed = cytepool.pseudobulk(cube.stack(), sample="donor", cell_type="type")
    columns = ["logFC", "t", "df"]
    expected = markers(summed, min_cells=0)[columns]
    pd.testing.assert_frame_equal(markers(cube, pair_by="donor", min_cells=0)[columns], expected)


def test_differences_within_pairs_give_the_model_with_an_effect_for_each(cube):
    counts, pairs = cube.counts[:31, 1:200], np.array([range(15), range(16, 31)])
    design = np.column_stack([np.arange(31) < 16, np.eye(16)[np.arange(31) % 16]])
    weighted = stats.voom(counts, design, span="auto")
    expected = stats.linear_tests(stats.fit_linear_model(weighted.log_cpm, design, weighted.weights), "x1")
    fit = paired_voom(counts, pairs, counts.sum(axis=1), None)[1]
    np.testing.assert_allclose(stats.linear_tests(fit).t, expected.t, rtol=1e-7)


def test_specificity_gives_each_types_share(cube):
    table = cell_type_specificity(cube)
    assert table.loc["0", list(CELLS)].tolist() == [0, 0, 1, 0]
    np.testing.assert_allclose(table.nlargest(5, "totalCPM")[list(CELLS)], 0.25, atol=0.02)


@pytest.mark.parametrize("function", [markers, cell_type_specificity])
def test_one_cell_type_or_no_cube_is_refused(cube, function):
    with pytest.raises(InputError, match="only 'rare'"):
        function(cube.select(cell_types="rare"))
    with pytest.raises(TypeError, match="takes a Cube"):
        function(cube["rare"])


def test_bad_pairs_are_refused(cube):
    with pytest.raises(InputError, match="Did you mean 'donor'"):
        markers(cube, pair_by="Donor")
    with pytest.raises(InputError, match="No cell type can be compared"):
        markers(cube, pair_by="type")


def test_samples_are_paired_by_donor_unless_that_is_in_doubt():
    def with_columns(**columns):
        return replace(cube, profiles=cube.profiles[["sample", "cell_type", "n_cells"]].assign(**columns))

    cube = pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
    donor, group = cube.profiles["donor"], cube.profiles["group"]
    pd.testing.assert_frame_equal(markers(cube), markers(cube, pair_by="donor"))
    for each, like_r, column in [
        (with_columns(Patient_ID=donor, group=group), False, "Patient_ID"),
        (with_columns(lab="one"), False, "sample"),
        (cube, True, "sample"),
    ]:
        assert markers(each, like_r=like_r).attrs["options"]["pair_by"] == column
    for each in with_columns(origin=donor), with_columns(group=group), with_columns(donor=donor, mouse=donor):
        with pytest.raises(InputError, match=r"needs pair_by.*pair_by='sample'"):
            markers(each)


def test_a_gene_that_few_cells_express_is_no_marker_of_a_small_sum():
    rng, cells = np.random.default_rng(0), np.tile([10, 1000], 16)
    shapes = np.where(np.arange(600) < 100, 0.03, 3)  # Of each cell's gamma distribution, whose mean is 2.
    means = rng.gamma(cells[:, None] * shapes, 2 / shapes)
    means[::2, 100:130] *= 4
    labels = pd.DataFrame({"sample": np.repeat(range(16), 2), "type": ["few", "many"] * 16}).astype(str)
    sums = anndata.AnnData(rng.poisson(means), labels.assign(n_cells=cells).rename(index=str))
    table = markers(cytepool.Cube.from_anndata(sums, sample="sample", cell_type="type")).query(
        "cell_type == 'few'"
    )
    called = table.index[table["adj.P.Val"] < 0.05].astype(int)
    assert (called < 100).sum() <= 10
    assert set(range(100, 130)) <= set(called)
