"""The files in rds/ were written by rds/make.R and rds/columns.R."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cytepool.errors import InputError
from cytepool.files import read_data, read_samples, read_table
from cytepool.formula import level_label

FOLDER = Path(__file__).with_name("rds")
SAMPLES = read_samples(FOLDER / "samples.rds")
COUNTS = read_data(FOLDER / "counts.txt").values
EXPECTED = read_samples(FOLDER / "expected.txt")
PRINTED = pd.read_csv(FOLDER / "columns.tsv", sep="\t", index_col=0, dtype=str, keep_default_na=False)


@pytest.mark.parametrize("name", ["matrix", "data_frame", "dgelist"])
def test_counts(name):
    values = read_data(FOLDER / f"{name}.rds", SAMPLES).values
    assert list(values.index) == ["001", "1e5", "NA", "Gata3", "Gata3", "Sox2"]
    assert list(values.columns) == ["a-1", "a-2", "b-1", "b-2"]
    np.testing.assert_array_equal(values, COUNTS)


def test_missing_integers():
    expected = COUNTS.copy()
    expected.iloc[1, 2] = np.nan
    np.testing.assert_array_equal(read_data(FOLDER / "transposed_with_gap.rds", SAMPLES).values, expected)


@pytest.mark.parametrize("name", ["samples", "dgelist", "elist"])
def test_sample_tables_keep_their_types(name):
    table = read_samples(FOLDER / f"{name}.rds")
    assert list(table.group.cat.categories) == ["wt", "ko"]
    assert table.dose.cat.ordered
    assert (table.site.iloc[0], table.day.iloc[1]) == ("Zürich", pd.Timestamp("2020-02-29"))
    assert table[["dose", "site", "age", "smoker"]].isna().sum().tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("name", PRINTED.columns)
def test_a_column_is_what_r_prints(name):
    column, (kind, *printed) = read_samples(FOLDER / "columns.rds")[name], PRINTED[name]
    assert list(column.index) == list(PRINTED.index[1:])
    texts = ["missing" if pd.isna(value) else level_label(value) for value in column]
    assert texts == ["missing" if text == "NaN" else text for text in printed]
    if column.dtype == "category":
        assert list(column.cat.categories) == [level for level in kind.split("|") if level != "NA"]
    else:
        assert column.dtype.kind in {"numeric": "if", "character": "O", "logical": "b", "date": "M"}[kind]


def test_dgelist():
    expression = read_data(FOLDER / "dgelist.rds", pd.DataFrame(index=["b.2", "b.1", "a.2", "a.1"]))
    assert (
        list(expression.norm_factors.index) == list(expression.samples.index) == ["a.1", "a.2", "b.1", "b.2"]
    )
    np.testing.assert_allclose(expression.norm_factors, EXPECTED["norm.factors"])
    np.testing.assert_allclose(expression.library_sizes, EXPECTED["lib.size"])
    assert expression.annotation.symbol["Gata3"].tolist() == ["d", "e"]
    assert not expression.is_log


def test_elist():
    expression = read_data(FOLDER / "elist.rds")
    np.testing.assert_allclose(expression.values.iloc[0], EXPECTED.E)
    np.testing.assert_allclose(expression.weights.iloc[0], EXPECTED.weight)
    np.testing.assert_allclose(expression.library_sizes, EXPECTED["lib.size"] * EXPECTED["norm.factors"])
    assert (expression.is_log, expression.norm_factors) == (True, None)


@pytest.mark.parametrize(
    ("name", "message"), [("list", "does not hold a matrix"), ("unnamed", "no dimnames")]
)
def test_other_objects_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        read_data(FOLDER / f"{name}.rds")


def test_read_table_keeps_row_names():
    table = read_table(FOLDER / "samples.rds", numeric="age".__eq__)
    assert table[["", "group", "age"]].iloc[0].tolist() == ["a-1", "wt", 31]
    assert table.age.isna().tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("one.rda", {}),
        ("two.RData", {"sheet": "counts"}),
        ("sparse.rds", {}),
        ("list_of_one.rds", {}),
        ("experiment.rds", {}),
        ("ranged.rds", {"layer": "counts"}),
    ],
)
def test_other_holders_of_counts(name, options):
    values = read_data(FOLDER / name, SAMPLES, **options).values
    pd.testing.assert_frame_equal(values, COUNTS, check_names=False)


def test_the_parts_of_a_container():
    logs = read_data(FOLDER / "experiment.rds", SAMPLES[1:], layer="logs", only_listed=True)
    np.testing.assert_allclose(logs.values, np.log(COUNTS.iloc[:, 1:]))
    pd.testing.assert_frame_equal(logs.samples, SAMPLES[1:])
    ranged = read_data(FOLDER / "ranged.rds", layer="counts")
    assert "".join(logs.annotation["symbol"]) == "".join(ranged.annotation["symbol"]) == "abcdef"
    np.testing.assert_array_equal(read_data(FOLDER / "expression_set.rds").values, COUNTS)
    for name in ("two.RData", "ranged.rds", "expression_set.rds"):
        pd.testing.assert_frame_equal(read_samples(FOLDER / name), SAMPLES)


def test_odd_columns():
    table = read_samples(FOLDER / "odd_columns.rds")
    np.testing.assert_allclose(table["scaled"], (np.arange(4) - 1.5) / np.sqrt(5 / 3))
    assert (list(table["pc.b"]), list(table["arm"])) == ([5, 6, 7, 8], list("xyzx"))
    assert list(table["arm"].cat.categories) == list("yxz")


def test_the_row_numbers_of_a_sorted_data_frame_name_no_sample():
    assert read_samples(FOLDER / "sorted.rds")["group"].to_dict() == {
        "3": "wt",
        "4": "wt",
        "1": "ko",
        "2": "ko",
    }


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ranged.rds", "has offsets or weights .'avgTxLength'.*layer="),
        ("sum_contrasts.rds", "'x', 'y', 'z' has contrasts of its own"),
        ("two.RData", "holds 'counts', 'samples'. Choose one with sheet="),
    ],
)
def test_what_would_change_the_result_is_not_ignored(name, message):
    with pytest.raises(InputError, match=message):
        read_data(FOLDER / name)
