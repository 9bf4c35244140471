import subprocess
import sys
import tracemalloc
import warnings

import anndata
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cytepool import Cube, InputError, pseudobulk
from cytepool.cube import chunks
from tests.cube.cells import LABELS, assert_same_cube, expected_sums, make_cells

LAYOUTS = {
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "dense": np.asarray,
    "fortran": np.asfortranarray,
}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(chunks, "BLOCK_BYTES", 300)


def write_zarr(cells, path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # anndata announces changes to its default zarr format.
        cells.write_zarr(path)


def as_float32(layout):
    return lambda counts: LAYOUTS[layout](counts.astype(np.float32))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("place", ["memory", "h5ad", "gzip", "backed", "zarr"])
def test_sums_are_the_same_from_every_place_and_layout(place, layout, n_threads, tmp_path):
    source = cells = make_cells(as_float32(layout))
    if place == "zarr":
        write_zarr(cells, source := tmp_path / "cells.zarr")
    elif place != "memory":
        cells.write_h5ad(source := tmp_path / "cells.h5ad", compression="gzip" if place == "gzip" else None)
        source = anndata.read_h5ad(source, backed="r") if place == "backed" else source
    cube = pseudobulk(source, **LABELS, n_threads=n_threads)
    np.testing.assert_array_equal(cube.counts, expected_sums(make_cells()), strict=True)
    assert list(cube.features["symbol"]) == list("ABBCDEF")
    if place == "backed":
        source.file.close()


@pytest.mark.parametrize(("layout", "chunks"), [("dense", (7, 3)), ("csr", (13, 7)), ("csc", (60, 2))])
def test_dask_arrays_give_the_same_cube(layout, chunks):
    cells = make_cells(as_float32("dense"))
    lazy = cells.copy()
    lazy.X = da.from_array(cells.X, chunks).map_blocks(LAYOUTS[layout])
    assert_same_cube(pseudobulk(lazy, **LABELS), pseudobulk(cells, **LABELS))
    lazy.layers["counts"], lazy.X = lazy.X, lazy.X / 3
    with pytest.raises(InputError, match=r"fractions.*layer 'counts'"):
        pseudobulk(lazy, **LABELS)


def test_a_view_gives_the_sums_of_its_cells():
    view = make_cells(as_float32("csr"))[10:50, 2:]
    np.testing.assert_array_equal(pseudobulk(view, **LABELS).counts, expected_sums(make_cells()[10:50, 2:]))


@pytest.mark.parametrize(
    ("layout", "dtype", "count"),
    [
        ("csr", "uint8", 255),
        ("csr", "float32", 2**24 - 1),
        ("csr", "float32", 30_000),
        ("csc", "float32", 2**24 - 1),
        ("dense", "float16", 2047),
        ("dense", ">f4", 2**24 - 1),
        ("dense", "int64", 2**53 + 1),
        ("dense", "bool", 1),
    ],
)
def test_sums_are_exact_where_the_type_of_the_counts_would_overflow_or_round(layout, dtype, count):
    cube = pseudobulk(
        make_cells(lambda counts: LAYOUTS[layout](np.full(counts.shape, count, dtype))), **LABELS
    )
    assert cube.counts[:, 3].tolist() == [count * size for size in cube.profiles["n_cells"].tolist()]


@pytest.mark.parametrize("layout", ["csr", "csc", "dense"])
def test_a_sum_beyond_64_bits_is_refused(layout):
    with pytest.raises(InputError, match="64 bits"):
        pseudobulk(make_cells(lambda counts: as_float32(layout)(counts * 0 + 2.0**61)), **LABELS)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("layout", ["csr", "csc", "dense"])
@pytest.mark.parametrize(
    ("value", "cause"), [(-1, "negative"), (0.5, "fractions"), (np.nan, "nan"), (np.inf, "inf")]
)
def test_the_very_last_value_is_checked(layout, value, cause):
    values = make_cells().X.astype(np.float32)
    values[-1, -1] = value
    with pytest.raises(InputError, match=f"X does not hold counts: .*{cause}.*No other layer"):
        pseudobulk(make_cells(lambda _: LAYOUTS[layout](values)), **LABELS)


@pytest.mark.parametrize("on_disk", [False, True])
def test_normalised_values_are_refused_with_the_layers_that_hold_counts(on_disk, tmp_path):
    cells = make_cells(as_float32("csr"))
    cells.raw = cells
    cells = cells[:, :4].copy()
    cells.layers.update(counts=cells.X, scaled=cells.X.toarray() - 1)
    cells.X = cells.X.log1p()
    if on_disk:
        cells.write_h5ad(cells := tmp_path / "cells.h5ad")
    with pytest.raises(InputError, match="Counts are in layer 'counts' and layer 'raw':"):
        pseudobulk(cells, **LABELS)
    with pytest.raises(InputError, match=r"no layer 'count'\. They have X, layer 'counts'"):
        pseudobulk(cells, **LABELS, layer="count")
    expected = expected_sums(make_cells())
    np.testing.assert_array_equal(pseudobulk(cells, **LABELS, layer="counts").counts, expected[:, :4])
    raw = pseudobulk(cells, **LABELS, layer="raw")
    np.testing.assert_array_equal(raw.counts, expected)
    assert len(raw.features) == 7


def test_a_layer_named_raw_does_not_hide_raw():
    cells = make_cells()
    cells.raw, cells.layers["raw"] = cells, 2 * cells.X
    layer, raw = (pseudobulk(cells, **LABELS, layer=name).counts for name in ("raw", "raw.X"))
    np.testing.assert_array_equal(layer, 2 * raw)


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(("array", "value"), [("indices", 60), ("indices", -1), ("indptr", 10**6)])
def test_a_damaged_file_is_refused(layout, array, value, tmp_path):
    make_cells(as_float32(layout)).write_h5ad(path := tmp_path / "cells.h5ad")
    with h5py.File(path, "r+") as file:
        file["X"][array][3] = value
    with pytest.raises(InputError, match="damaged"):
        pseudobulk(path, **LABELS)


def test_unlabelled_cells_are_counted_and_left_out():
    cells = make_cells()
    cells.obs.loc[["c2", "c3"], "cell_type"] = [None, ""]
    cells.obs.loc["c4", "sample"] = np.nan
    cube = pseudobulk(cells, **LABELS)
    assert (cube.unlabelled_cells, cube.profiles["n_cells"].sum()) == (3, 57)
    np.testing.assert_array_equal(
        cube.counts, expected_sums(cells[~cells.obs_names.isin(["c2", "c3", "c4"])])
    )
    assert "3 cells, left out" in repr(cube)


def test_an_absent_pair_has_no_profile():
    cube = pseudobulk(make_cells(), **LABELS)
    assert list(cube["T"]) == ["s1", "s2"]
    assert cube.n_cells.loc["s3", "T"] == 0
    assert list(cube.to_anndata().obs_names) == ["s1_B", "s2_B", "s3_B", "s1_T", "s2_T"]


def test_columns_are_kept_averaged_or_listed_as_lost():
    cells = make_cells(depth=np.r_[np.nan, np.arange(59.0)], phase=list("GS") * 30, n_cells=np.arange(60))
    obs = cells.obs
    obs["age"] = obs["sample"].map({"s1": 30, "s2": 41})
    obs["stage"] = pd.Categorical(obs["sample"], ["s3", "s1", "s2"], ordered=True)
    obs["batch"] = obs["sample"] + obs["cell_type"]
    cube = pseudobulk(cells, **LABELS)
    assert (cube.averaged_columns, cube.lost_columns) == (("depth",), ("phase",))
    groups = obs.groupby(["cell_type", "sample"])
    np.testing.assert_allclose(cube.profiles["depth"], groups["depth"].mean(), rtol=1e-14)
    np.testing.assert_array_equal(cube.profiles["n_cells"], groups.size())
    np.testing.assert_array_equal(cube.profiles["age"], [30, 41, np.nan, 30, 41])
    assert cube.profiles["stage"].dtype == obs["stage"].dtype
    assert list(cube.profiles["batch"]) == ["s1B", "s2B", "s3B", "s1T", "s2T"]


def test_labels_are_text_in_category_order_or_in_the_order_of_r():
    cells = make_cells(cell_type=[10, 2, 1] * 20, sample=["b", "A", "a", "C"] * 15)
    cube = pseudobulk(cells, **LABELS)
    assert (cube.cell_types, cube.sample_names) == (("1", "2", "10"), ("a", "A", "b", "C"))
    cells.obs["sample"] = pd.Categorical(cells.obs["sample"], ["C", "unused", "b", "a", "A"])
    assert pseudobulk(cells, **LABELS).sample_names == ("C", "b", "a", "A")


def test_several_columns_can_name_the_sample():
    cube = pseudobulk(make_cells(visit=[1, 2] * 30), sample=["sample", "visit"], cell_type="cell_type")
    assert cube.sample_column == "sample_visit"
    assert list(cube["T"]) == ["s1_1", "s1_2", "s2_1", "s2_2"]
    assert list(cube.profiles["visit"]) == [1, 2] * 5
    clashing = make_cells(sample=["a_b", "a"] * 30, visit=["c", "b_c"] * 30)
    with pytest.raises(InputError, match="both be named 'a_b_c'"):
        pseudobulk(clashing, sample=["sample", "visit"], cell_type="cell_type")


def test_profiles_whose_names_would_clash_stay_apart():
    cube = pseudobulk(make_cells(sample=["a_b", "a"] * 30, cell_type=["c", "b_c"] * 30), **LABELS)
    assert len(set(cube.profiles.index)) == 2


def test_mistakes_are_named(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'sample'"):
        pseudobulk(make_cells(), sample="Sample", cell_type="cell_type")
    with pytest.raises(InputError, match="No cell has a value"):
        pseudobulk(make_cells(sample=None), **LABELS)
    with pytest.raises(InputError, match="not the one that cell_type names"):
        pseudobulk(make_cells(), sample="sample", cell_type="sample")
    with pytest.raises(TypeError, match="AnnData"):
        pseudobulk(make_cells().to_df(), **LABELS)
    with pytest.raises(InputError, match="no file"):
        pseudobulk(tmp_path / "cells.h5ad", **LABELS)
    (tmp_path / "cells.h5ad").write_text("gene,count")
    h5py.File(tmp_path / "matrix.h5", "w").close()
    for name in ("cells.h5ad", "matrix.h5", ""):
        with pytest.raises(InputError, match=r"Cannot read|not an AnnData"):
            pseudobulk(tmp_path / name, **LABELS)


def test_a_file_is_streamed_in_bounded_memory(tmp_path, monkeypatch):
    n_cells, per_cell = 100_000, 100
    genes = np.tile(np.arange(per_cell, dtype=np.int32), n_cells)
    counts = sparse.csr_matrix((np.ones(genes.size, np.float32), genes, np.arange(n_cells + 1) * per_cell))
    labels = pd.Categorical.from_codes(np.arange(n_cells) % 4, list("abcd"))
    obs = pd.DataFrame({"sample": labels, "cell_type": labels}, index=np.arange(n_cells).astype(str))
    anndata.AnnData(counts, obs).write_h5ad(path := tmp_path / "cells.h5ad")
    monkeypatch.setattr(chunks, "BLOCK_BYTES", 2**20)
    pseudobulk(make_cells(as_float32("csr")), **LABELS)  # Compiling takes memory too.
    tracemalloc.start()
    cube = pseudobulk(path, **LABELS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (cube.counts == n_cells // 4).all()
    assert peak < path.stat().st_size / 8


@pytest.mark.parametrize("n_features", [1, 500_000])
def test_one_feature_or_half_a_million(n_features):
    counts = sparse.csr_matrix((np.ones(60, np.float32), (np.arange(60), np.full(60, n_features - 1))))
    cube = pseudobulk(anndata.AnnData(counts, make_cells().obs), **LABELS)
    assert cube.counts.shape == (5, n_features)
    np.testing.assert_array_equal(cube.counts[:, -1], cube.profiles["n_cells"])


def summed(cell_numbers):
    """As scanpy and decoupler give them: by sample, and with a row for the absent pair."""
    cube = pseudobulk(make_cells(), **LABELS)
    obs = pd.DataFrame(
        {"sample": np.repeat(["s1", "s2", "s3"], 2), "cell_type": ["B", "T"] * 3}, list("abcdef")
    )
    obs[cell_numbers] = cube.n_cells.to_numpy(float).ravel()
    counts = np.vstack([cube.counts[[0, 3, 1, 4, 2]], np.zeros(7)]).astype(np.float32)
    return anndata.AnnData(counts, obs, cube.features), cube


@pytest.mark.parametrize("column", ["n_obs_aggregated", "psbulk_cells", "psbulk_n_cells"])
def test_profiles_summed_by_scanpy_or_decoupler_make_the_same_cube(column):
    data, expected = summed(column)
    if column == "n_obs_aggregated":
        data.layers["sum"], data.X = data.X, None
    cube = Cube.from_anndata(data, **LABELS)
    np.testing.assert_array_equal(cube.counts, expected.counts, strict=True)
    pd.testing.assert_frame_equal(cube.n_cells, expected.n_cells)
    with pytest.raises(InputError, match="summed already"):
        pseudobulk(data, **LABELS)


def test_numbers_of_cells_can_be_named_or_unknown():
    data, expected = summed("size")
    pd.testing.assert_frame_equal(Cube.from_anndata(data, **LABELS, n_cells="size").n_cells, expected.n_cells)
    unknown = Cube.from_anndata(data, **LABELS)
    np.testing.assert_array_equal(unknown.counts, expected.counts)
    with pytest.raises(InputError, match="no numbers of cells"):
        unknown.n_cells  # noqa: B018


def test_means_and_single_cells_are_not_taken_for_sums():
    data, _ = summed("psbulk_cells")
    data.X /= 7
    with pytest.raises(InputError, match="fractions"):
        Cube.from_anndata(data, **LABELS)
    with pytest.raises(InputError, match="For single cells use pseudobulk"):
        Cube.from_anndata(make_cells(), **LABELS)


def test_the_cube_type_needs_neither_anndata_nor_numba():
    code = "import sys, cytepool.cube; print({'anndata', 'h5py', 'dask', 'numba'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
