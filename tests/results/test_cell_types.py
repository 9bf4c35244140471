"""What can be done with a cube's result after the fit."""

import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool import stats
from cytepool.cube.simulation import simulate_cells


@pytest.fixture(scope="module")
def result():
    cube = cytepool.pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
    return cytepool.dreamlet(cube, "~ group", like_r=True, min_count=40, weights="n_cells")


def test_a_list_chooses_cell_types_and_adjusts_across_them(result):
    table = result[["type3", "type1"]].top_table(sort_by="none")
    expected = np.concatenate(
        [result[name].top_table(sort_by="none")["P.Value"] for name in ("type3", "type1")]
    )
    np.testing.assert_array_equal(table["P.Value"], expected)
    np.testing.assert_allclose(table["adj.P.Val"], stats.adjust_p_values(expected))


@pytest.mark.parametrize(("key", "named"), [(["type1", "B"], "'B'"), ([], r"\[\]"), (0, "'0'")])
def test_an_unknown_cell_type_is_named(result, key, named):
    with pytest.raises(KeyError, match=f"not by {named}"):
        result[key]


def test_a_result_is_partitioned_with_its_own_features_and_weights(result, tmp_path):
    partition, data = cytepool.variance_partitioning(result, "~ group + age"), result["type2"].part.data
    by_hand = cytepool.variance_partitioning(
        result["type2"].expression, "~ group + age", samples=data.samples, weights=data.labelled(data.weights)
    )
    pd.testing.assert_frame_equal(partition["type2"].fractions.drop(columns="cell_type"), by_hand.fractions)
    result.save(tmp_path / "result.h5ad")
    again = cytepool.variance_partitioning(cytepool.load(tmp_path / "result.h5ad"), "~ group + age")
    pd.testing.assert_frame_equal(again.fractions, partition.fractions)
