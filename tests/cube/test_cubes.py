from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest

from cytepool import Cube, InputError, pseudobulk
from cytepool.cube import is_saved_cube
from cytepool.cube.storage import FORMAT_VERSION
from cytepool.files import write_h5ad
from cytepool.formula import Design
from cytepool.storage.marks import CUBE_RECORD
from tests.cube.cells import LABELS, assert_same_cube, make_cells


@pytest.fixture
def cube():
    cells = make_cells(depth=np.arange(60.0), phase=list("GS") * 30)
    by_sample = {
        "group": ["control", "Treated", "control"],
        "site": ["x", None, "Y"],
        "smoker": [True, False, False],
        "visits": pd.array([1, None, 3], dtype="Int64"),
        "stage": pd.Categorical(["late", "early", "late"], ["late", "early"], ordered=True),
    }
    cells.obs = cells.obs.join(pd.DataFrame(by_sample, index=["s1", "s2", "s3"]), on="sample")
    cells.obs.loc["c5", "cell_type"] = None
    return pseudobulk(cells, **LABELS)


def test_a_saved_cube_comes_back_whole_and_is_an_ordinary_h5ad(cube, tmp_path):
    cube.save(path := tmp_path / "cube.h5ad")
    loaded, ordinary = Cube.load(path), anndata.read_h5ad(path)
    assert_same_cube(loaded, cube)
    assert_same_cube(Cube.from_anndata(ordinary), cube)
    assert loaded.profiles["stage"].dtype == cube.profiles["stage"].dtype
    np.testing.assert_array_equal(ordinary.X, cube.counts)
    loaded.select(cell_types="B").save(path)
    assert Cube.load(path).cell_types == ("B",)


def test_saving_changes_no_design(cube, tmp_path):
    cube.profiles["drawn"] = pd.to_datetime(["2020-01-01", "2020-03-01", "2021-01-01"] + ["2020-05-05"] * 2)
    cube.profiles["fasted"] = np.array([True, False, None, False, True], dtype=object)
    cube.save(tmp_path / "cube.h5ad")
    tables = (each.profiles.dropna(subset=["fasted"]) for each in (cube, Cube.load(tmp_path / "cube.h5ad")))
    before, after = (Design.from_formula("~ group + stage + drawn + fasted", table) for table in tables)
    assert after.coefficient_names == before.coefficient_names
    assert "groupTreated" in after.coefficient_names
    np.testing.assert_array_equal(after.matrix, before.matrix)


def test_a_cube_saved_in_format_1_still_loads():
    cube = Cube.load(Path(__file__).with_name("format-1.h5ad"))
    assert cube["B"].to_dict("index") == {"g1": {"a": 2, "b": 4}, "g2": {"a": 4, "b": 5}}
    assert cube.n_cells.to_dict("list") == {"B": [2, 1], "T": [0, 1]}
    assert list(cube.profiles["depth"]) == [1.5, 3, 4]
    assert list(cube.features["symbol"]) == ["X", "Y"]
    assert (cube.unlabelled_cells, cube.averaged_columns, cube.lost_columns) == (1, ("depth",), ("phase",))


def test_a_cube_saved_in_format_2_still_loads():
    cube = Cube.load(Path(__file__).with_name("format-2.h5ad"))
    assert cube.n_cells.sum().to_dict() == {"type1": 274, "type2": 240}
    assert cube["type1"].shape == (25, 12)
    assert cube["type1"].to_numpy().sum() == 19112


def test_a_newer_format_is_refused(cube, tmp_path):
    cube.save(path := tmp_path / "cube.h5ad")
    with h5py.File(path, "r+") as file:
        file["uns"][CUBE_RECORD]["format_version"][()] = FORMAT_VERSION + 1
    with pytest.raises(InputError, match=f"format {FORMAT_VERSION + 1}.*Upgrade"):
        Cube.load(path)


def test_a_failed_save_leaves_the_earlier_file(cube, tmp_path, monkeypatch):
    cube.save(path := tmp_path / "cube.h5ad")

    def interrupted(file, *_):
        file["X"] = [1]
        raise KeyboardInterrupt

    monkeypatch.setattr(anndata.io, "write_elem", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cube.select(cell_types="T").save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert_same_cube(Cube.load(path), cube)


def test_a_cube_does_not_replace_its_cells(tmp_path):
    make_cells().write_h5ad(path := tmp_path / "cells.h5ad")
    with pytest.raises(InputError, match="would replace the input"):
        pseudobulk(path, **LABELS).save(path)
    with pytest.raises(InputError, match="not a saved cube"):
        Cube.load(path)


def test_a_cube_is_not_summed_again(cube):
    with pytest.raises(InputError, match="cube already"):
        pseudobulk(cube.to_anndata(), **LABELS)


def test_its_anndata_may_be_edited_and_reordered(cube):
    data = cube.to_anndata()[[4, 0, 3]].copy()
    data.obs["dose"] = [1, 2, 3]
    edited = Cube.from_anndata(data)
    assert edited.profiles["dose"].to_dict() == {"s1_B": 2, "s1_T": 3, "s2_T": 1}
    pd.testing.assert_frame_equal(edited["T"], cube["T"])


def test_a_stack_is_a_plain_study(cube):
    assert is_saved_cube(cube.to_anndata())
    assert not is_saved_cube(cube.stack())
    assert list(cube.stack().obs["cell_type"]) == list("BBBTT")


def test_selecting(cube):
    chosen = cube.select((cube.profiles["sample"] != "s1").iloc[::-1], cell_types=["T"])
    assert (chosen.cell_types, chosen.sample_names) == (("T",), ("s2",))
    np.testing.assert_array_equal(chosen.counts, cube.counts[4:])
    with pytest.raises(InputError, match="Did you mean 'T'"):
        cube["t"]
    with pytest.raises(InputError, match="True or False"):
        cube.select([0, 1, 2, 3, 4])
    with pytest.raises(ValueError, match="read-only"):
        cube.counts[0, 0] = 1


def test_a_full_disk_is_an_error_and_leaves_the_earlier_cube(cube, tmp_path):
    resource = pytest.importorskip("resource")
    cube.save(path := tmp_path / "cube.h5ad")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size // 2, usual[1]))
    try:
        with pytest.raises(InputError, match="File too large"):
            cube.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert list(tmp_path.iterdir()) == [path]
    assert_same_cube(Cube.load(path), cube)


def test_removed_profiles_keep_their_numbers_of_cells(cube, tmp_path):
    smaller = cube.select(cube.profiles.index != "s1_T").select(cell_types=["B", "T"])
    smaller.save(path := tmp_path / "cube.h5ad")
    write_h5ad(smaller.stack(), tmp_path / "stack.h5ad")
    copied = smaller.to_anndata()
    copied.obs["kind"] = copied.obs["cell_type"]
    for each in (
        smaller,
        Cube.from_anndata(smaller.stack(), **LABELS),
        Cube.from_anndata(tmp_path / "stack.h5ad", **LABELS),
        Cube.from_anndata(cube.stack()[[0, 1, 2, 4]].copy(), **LABELS),
        Cube.from_anndata(copied, cell_type="kind"),
        Cube.load(path),
        Cube.from_anndata(smaller.to_anndata()),
        Cube.from_anndata(cube.to_anndata()[[0, 1, 2, 4]].copy()),
    ):
        assert len(each.profiles) == 4
        pd.testing.assert_frame_equal(each.n_cells, cube.n_cells)


@pytest.mark.parametrize("export", [Cube.stack, Cube.to_anndata])
def test_removed_profiles_are_no_zeros_after_renaming(cube, export):
    def renamed(source):
        data = export(source)
        data.obs["cell_type"] = data.obs["cell_type"].cat.rename_categories({"T": "T cell"})
        return Cube.from_anndata(data, **LABELS).n_cells

    np.testing.assert_array_equal(renamed(cube), cube.n_cells)
    with pytest.raises(InputError, match="how many cells of the type 'T cell' the sample 's1' had"):
        renamed(cube.select(cube.profiles.index != "s1_T"))


def test_a_cluster_is_chosen_by_its_number():
    cube = pseudobulk(make_cells(cluster=[0, 1, 2] * 20), sample="sample", cell_type="cluster")
    assert cube.select(cell_types=[0, 2]).cell_types == ("0", "2")
    assert cube.select(cell_types=1)[1].equals(cube["1"])
