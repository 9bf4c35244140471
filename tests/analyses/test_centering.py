"""The filter of low counts and centring, through the analyses, on counts whose true effects are known."""

import anndata
import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool import stats

SAMPLES = pd.DataFrame({"arm": np.repeat(["a", "b"], 6)}, [f"s{each:02d}" for each in range(12)])
IN_B = (SAMPLES["arm"] == "b").to_numpy()


def counts(median, depth_of_b=1.0, raised=0.0, n_genes=3_000):
    """The first genes, a share `raised` of them, are doubled in arm b."""
    rng = np.random.default_rng(3)
    means = np.outer(rng.lognormal(np.log(median), 1.3, n_genes), np.where(IN_B, depth_of_b, 1))
    means[: int(raised * n_genes), IN_B] *= 2
    values = rng.poisson(means * rng.gamma(20, 1 / 20, means.shape))
    return pd.DataFrame(values, [f"g{each:04d}" for each in range(n_genes)], SAMPLES.index)


def cube(table):
    profiles = SAMPLES.assign(sample=SAMPLES.index, cell_type="B", n_cells=50)
    return cytepool.Cube.from_anndata(
        anndata.AnnData(table.T, profiles), sample="sample", cell_type="cell_type"
    )


def calls(result):
    table = result.top_table("armb")
    return table.index[table["adj.P.Val"] < 0.05]


def test_an_arm_with_fewer_cells_gives_no_false_calls():
    sums = cube(counts(6, depth_of_b=0.1))
    result, like_r = (cytepool.dreamlet(sums, "~ arm", like_r=each) for each in (False, True))
    ours, theirs = result.top_table("armb"), like_r.top_table("armb")
    assert calls(result).empty
    assert (ours["P.Value"] < 0.05).mean() < 0.06 < 0.2 < (theirs["P.Value"] < 0.05).mean()
    assert abs(ours["logFC"].mean()) < 0.05 < 0.3 < abs(theirs["logFC"].mean())
    assert all("more than twofold" in " ".join(text.split()) for text in (str(result), result.methods()))


def test_many_raised_genes_do_not_lower_the_others(tmp_path):
    table = counts(200, raised=0.3)
    result, plain = (
        cytepool.limma_voom(table, "~ arm", samples=SAMPLES, centering=on) for on in (True, False)
    )
    assert (calls(result) >= "g0900").mean() < 0.07 < 0.2 < (calls(plain) >= "g0900").mean()
    moved = (result.top_table("armb")["logFC"] - plain.top_table("armb")["logFC"]).median()
    result.save(tmp_path / "result.h5ad")
    for text in (str(result), result.methods(), str(cytepool.load(tmp_path / "result.h5ad"))):
        assert f"moved them by up to {moved:.2f}" in " ".join(text.split())
    assert "centred" not in str(plain) + plain.methods()


def test_low_counts_give_more_true_calls_unless_a_threshold_is_set():
    table = counts(2, raised=0.1)
    table.iloc[:300, IN_B] *= 2
    result = cytepool.limma_voom(table, "~ arm", samples=SAMPLES)
    passing = table.index[stats.filter_by_expression(table.T, group=IN_B)]
    for threshold in ({"min_count": 10}, {"min_prop": 0.7}):
        strict = cytepool.limma_voom(table, "~ arm", samples=SAMPLES, **threshold)
        assert list(strict.expression.index) == list(passing)
    assert (calls(result) < "g0300").sum() > 1.5 * (calls(strict) < "g0300").sum()


@pytest.mark.parametrize(
    "options", [{"normalization": "none"}, {"norm_factors": pd.Series(1.1, SAMPLES.index)}]
)
def test_a_scale_that_the_user_chose_is_not_centred(options):
    weighted = cytepool.voom(counts(200, raised=0.3), "~ arm", samples=SAMPLES, **options)
    assert weighted.libraries["norm_factor"].nunique() == 1
