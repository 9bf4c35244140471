import numpy as np
import pandas as pd
import pytest

from cytepool import Cube, InputError, pseudobulk
from cytepool.cube.simulation import simulate_cells
from tests.cube.cells import LABELS


@pytest.fixture
def cells():
    return simulate_cells()


def test_labels_coded_as_numbers_are_not_averaged_and_measurements_are(cells):
    rng, size = np.random.default_rng(0), cells.n_obs
    labels = {
        "treatment": rng.integers(0, 2, size),
        "lane": rng.integers(1, 9, size).astype(float),
        "dose": rng.choice([0, 0.5, 10, np.nan], size),
        "well": pd.array(rng.integers(1001, 1097, size), dtype="Int64"),
        "one_stray": (np.arange(size) == 7).astype(int),
    }
    measurements = {
        "depth": np.ravel(cells.X.sum(axis=1)).astype(int),
        "found": np.diff(cells.X.indptr),
        "haemoglobin": rng.random(size) * (rng.random(size) < 0.03),
        "total_counts_mt": rng.poisson(1, size),
    }
    cells.obs = cells.obs.assign(**labels, **measurements)
    cube = pseudobulk(cells, **LABELS)
    assert (cube.lost_columns, cube.averaged_columns) == (tuple(labels), ("pct_mito", *measurements))
    means = cells.obs.groupby(["cell_type", "sample"])[["treatment", "depth"]].mean()
    np.testing.assert_allclose(cube.profiles["depth"], means["depth"])
    asked = pseudobulk(cells, **LABELS, average="treatment")
    np.testing.assert_allclose(asked.profiles["treatment"], means["treatment"])
    with pytest.raises(InputError, match="'sex' cannot be averaged"):
        pseudobulk(cells, **LABELS, average=["sex"])


def test_a_number_that_some_cells_lack_is_kept(cells):
    ages = pseudobulk(cells, **LABELS).profiles["age"]
    cells.obs.loc[cells.obs_names[::3], "age"] = np.nan
    pd.testing.assert_series_equal(pseudobulk(cells, **LABELS).profiles["age"], ages)


def test_odd_columns_are_not_in_the_way(cells, tmp_path):
    cells.obs["_index"] = cells.obs["donor"]
    cells.obs["tags"] = [[donor, 1] for donor in cells.obs["donor"]]
    cells.obs["chains"] = [np.arange(row % 3) for row in range(cells.n_obs)]
    cells.var["_index"], cells.var["aliases"] = cells.var_names, [{"a"}] * cells.n_vars
    pseudobulk(cells, **LABELS).save(tmp_path / "cube.h5ad")
    cube = Cube.load(tmp_path / "cube.h5ad")
    assert cube.lost_columns == ("chains",)
    assert list(cube.profiles["_index"]) == list(cube.profiles["donor"])


@pytest.mark.parametrize("has_column", [False, True])
def test_cells_of_one_type_need_no_column(cells, has_column, tmp_path):
    if not has_column:
        del cells.obs["cell_type"]
    pseudobulk(cells, sample="sample").save(tmp_path / "cube.h5ad")
    sums = cells.to_df().groupby(cells.obs["sample"]).sum()
    np.testing.assert_array_equal(Cube.load(tmp_path / "cube.h5ad")["all"].T, sums)


def test_a_missing_label_written_as_text_is_no_cell_type(cells):
    cells.obs.loc[cells.obs_names[:3], "cell_type"] = ["NA", "nan", "<NA>"]
    cube = pseudobulk(cells, **LABELS)
    assert (cube.cell_types, cube.unlabelled_cells) == (("type1", "type2", "type3"), 3)
