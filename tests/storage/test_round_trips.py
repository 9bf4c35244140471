"""What `save` accepts, `load` gives back, whatever columns and names the tables have."""

import datetime
import decimal
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import cytepool
from cytepool.storage.json_values import from_json, to_json
from tests.cube.cells import LABELS, make_cells

ROWS = 5
"""The profiles of the cube, and the samples of the study."""

TEXT = st.text(st.characters(codec=None, exclude_categories=()) | st.sampled_from("/.\0"), max_size=4)
WHOLE = st.integers(-(2**40), 2**40)
TIMES = st.datetimes(datetime.datetime(1700, 1, 1), datetime.datetime(2200, 1, 1))
NAMES = TEXT | WHOLE | st.sampled_from(["_index", "1", 1, 1.5, None, ("a", 1), pd.Timestamp("2020")])
OBJECTS = st.one_of(
    TEXT,
    st.integers(),
    st.floats(),
    st.booleans(),
    st.binary(max_size=3),
    st.dates(),
    st.times(),
    TIMES,
    st.timedeltas(datetime.timedelta(-9999), datetime.timedelta(9999)),
    st.sampled_from([decimal.Decimal("1.10"), 1j, (1, "a"), pd.Period("2020Q1"), pd.Interval(0, 1)]),
)


def columns_of(values, dtype=None, missing=True):
    cells = st.lists(values | st.none() if missing else values, min_size=ROWS, max_size=ROWS)
    return cells.map(lambda each: pd.Series(each, dtype=dtype))


NUMBERS = columns_of(st.floats(-1e6, 1e6, allow_subnormal=False), float)
DATES = columns_of(TIMES, "datetime64[ns]")
PLAIN = st.one_of(
    *(columns_of(st.integers(0, 100), kind, missing=False) for kind in ("int8", "uint64", "bool", "complex")),
    *(columns_of(st.floats(width=16), kind) for kind in ("float16", "float32", "longdouble", "Float64")),
    columns_of(WHOLE, "Int64"),
    columns_of(st.booleans(), "boolean"),
    columns_of(TEXT, "string"),
    columns_of(OBJECTS, object),
    columns_of(st.datetimes().map(lambda time: time.replace(microsecond=0)), "datetime64[s]"),
    DATES,
    DATES.map(lambda days: days.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")),
    DATES.map(lambda days: days.dt.to_period("M")),
    columns_of(WHOLE, "timedelta64[s]"),
    NUMBERS.map(lambda numbers: pd.cut(numbers, [-1e7, 0, 1.5, 1e7])),
    DATES.map(lambda days: pd.cut(days, pd.to_datetime(["1690", "2000", "2210"]))),
    NUMBERS.map(lambda numbers: pd.Series(pd.arrays.IntervalArray.from_arrays(numbers, numbers + 1))),
)
HASHED = ("float16", np.dtype(np.longdouble))
COLUMNS = st.one_of(
    PLAIN,
    PLAIN.filter(lambda column: column.dtype not in HASHED).map(lambda column: column.astype("category")),
    NUMBERS.map(lambda numbers: numbers.astype("Sparse[float]")),
    columns_of(st.booleans(), "Sparse[bool]", missing=False),
    columns_of(st.lists(WHOLE, max_size=2) | st.dictionaries(TEXT, WHOLE, max_size=1), object),
)
TABLES = st.lists(st.tuples(NAMES, COLUMNS), min_size=1, max_size=4)


def beside(table, columns):
    """The table with more columns, whose names may repeat."""
    names, values = zip(*columns, strict=True)
    whole = pd.DataFrame(
        dict(enumerate(each.reset_index(drop=True) for each in (*map(table.get, table), *values)))
    ).set_axis(table.index)
    return whole.set_axis(pd.Index([*table, *names], dtype=object, tupleize_cols=False), axis=1)


def through_file(saved, load):
    with tempfile.TemporaryDirectory() as folder:
        saved.save(path := Path(folder, "saved.h5ad"))
        assert anndata.read_h5ad(path).n_obs == ROWS
        return load(path)


@cache
def small_cube():
    return cytepool.pseudobulk(make_cells()[:, :ROWS].copy(), **LABELS)


@settings(max_examples=150, deadline=None)
@given(TABLES, COLUMNS)
def test_any_table_comes_back_from_json(columns, index):
    table = beside(pd.DataFrame(index=range(ROWS)), columns)
    if index.dtype not in HASHED and not isinstance(index.dtype, pd.SparseDtype):
        table = table.set_axis(pd.Index(index.array, dtype=index.dtype, tupleize_cols=False))
    arrays = {}
    assert_frame_equal(from_json(to_json(table, arrays), arrays), table, check_exact=True)


@settings(max_examples=25, deadline=None)
@given(TABLES, TABLES)
def test_a_cube_comes_back_with_any_columns(of_profiles, of_features):
    cube = small_cube()
    cube = replace(
        cube, profiles=beside(cube.profiles, of_profiles), features=beside(cube.features, of_features)
    )
    loaded = through_file(cube, cytepool.Cube.load)
    assert_frame_equal(loaded.profiles, cube.profiles, check_exact=True)
    assert_frame_equal(loaded.features, cube.features, check_exact=True)


@settings(max_examples=25, deadline=None)
@given(TABLES, TABLES, st.lists(TEXT | WHOLE, min_size=ROWS, max_size=ROWS))
def test_a_result_comes_back_with_any_columns_and_names(of_samples, of_features, genes):
    samples = pd.DataFrame({"group": list("aabbb")}, index=["s/1", "s\0", ".", "_index", "s5"])
    values = pd.DataFrame(np.random.default_rng(0).normal(8, 1, (ROWS, ROWS)), genes, samples.index)
    data = cytepool.files.Expression(values, beside(values[[]], of_features), beside(samples, of_samples))
    result = cytepool.limma(data, "~ group")
    loaded = through_file(result, cytepool.load)
    assert_frame_equal(loaded.samples, result.samples, check_exact=True)
    assert_frame_equal(loaded.top_table(), result.top_table(), check_exact=True)


def test_a_cube_keeps_labels_that_the_file_cannot_hold():
    cells = make_cells()
    cells.obs = cells.obs.rename(columns={"sample": "donor/visit"}).replace({"s1": "s\0"})
    cube = cytepool.pseudobulk(cells, sample="donor/visit", cell_type="cell_type")
    loaded = through_file(cube, cytepool.Cube.load)
    assert (loaded.sample_column, loaded.sample_names) == ("donor/visit", cube.sample_names)


@pytest.mark.parametrize(
    "edit", [lambda band: band.cat.reorder_categories(band.cat.categories[::-1]), np.flip]
)
def test_a_column_that_another_tool_edited_stays_edited(edit, tmp_path):
    cube = small_cube()
    replace(cube, profiles=cube.profiles.assign(band=pd.cut(range(ROWS), 2))).save(
        path := tmp_path / "c.h5ad"
    )
    data = anndata.read_h5ad(path)
    data.obs["band"] = edit(data.obs["band"]).array
    data.write_h5ad(path)
    pd.testing.assert_series_equal(cytepool.Cube.load(path).profiles["band"], data.obs["band"])


def test_intervals_that_format_1_held_as_text_are_read():
    text = '{"index": [null, ["interval[float64, right]", ["(0.0, 1.0]", "(1.0, 2.0]"]]]}'
    assert list(from_json(text, {})) == ["(0.0, 1.0]", "(1.0, 2.0]"]
