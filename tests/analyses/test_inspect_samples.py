import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cytepool
from cytepool import inspect_samples, stats
from cytepool.cube.simulation import simulate_cells
from tests.analyses.studies import FIXED, counts, log_values, samples


def test_a_thin_and_an_empty_library_are_named():
    thinned = counts().astype(np.int64)
    thinned.iloc[:, 3] = np.random.default_rng(0).binomial(thinned.iloc[:, 3], 0.05)
    thinned.iloc[:, 5] = 0
    found = inspect_samples(thinned, samples=samples())
    libraries, (thin, empty) = found.libraries, thinned.columns[[3, 5]]
    assert list(libraries.index[libraries["small_library"]]) == [thin]
    assert_allclose(libraries["library_size"], thinned.sum().drop(empty))
    assert_allclose(libraries["detected"], (thinned > 0).sum().drop(empty))
    assert f"Small library  '{thin}'" in found.summary()
    assert f"1 sample ('{empty}'): no counts" in found.summary()
    assert "Small library" not in inspect_samples(counts()).summary()


def test_a_planted_batch_leads_the_components_and_a_scrambled_sample_stands_out():
    rng, table = np.random.default_rng(0), samples().assign(plate=list("abc") * 8)
    values = log_values() + np.outer(rng.normal(0, 2, 120), table["plate"] == "b")
    found = inspect_samples(values, samples=table)
    assert found.associations["PC1"].idxmax() == "plate"
    assert "follows 'plate'" in found.summary()
    assert not found.outliers["outlier"].any()
    values.iloc[:, 7] = rng.permutation(values.iloc[:, 7])
    outliers = inspect_samples(values, samples=table).outliers
    assert list(outliers.index[outliers["outlier"]]) == [values.columns[7]]


def test_a_result_is_inspected_on_its_own_values():
    weighted = cytepool.voom(counts(), FIXED, samples=samples())
    found = inspect_samples(cytepool.limma(weighted, FIXED))
    assert_allclose(found.mds(top=30), stats.multidimensional_scaling(weighted.log_cpm.T, top=30).scores)
    assert_allclose(found.libraries["norm_factor"], weighted.libraries["norm_factor"])
    with pytest.raises(cytepool.InputError, match="leave out samples"):
        inspect_samples(weighted, samples=samples())


def test_each_cell_type_is_inspected_as_a_study_of_its_own():
    cube = cytepool.pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
    table, rows = inspect_samples(cube).table(), cube.rows("type2")
    names = cube.profiles["sample"].iloc[rows].astype(str).to_numpy()
    alone = inspect_samples(pd.DataFrame(cube.counts[rows].T, columns=names)).table()
    pd.testing.assert_frame_equal(table[table["cell_type"] == "type2"].drop(columns="cell_type"), alone)
