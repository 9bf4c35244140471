import csv
import io

import numpy as np
import pandas as pd
import pytest

from cytepool.errors import InputError
from cytepool.files import atomic_path, read_data, read_samples, read_table, write_table


def cells(frame):
    stream = io.StringIO(newline="")
    write_table(frame, stream)
    stream.seek(0)
    return list(csv.reader(stream, delimiter="\t"))


def test_numbers_come_back_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr("cytepool.files.writers._CELLS_PER_BLOCK", 1000)
    values = np.random.default_rng(0).normal(size=(5_000, 3)) ** 31
    values[5] = [np.nan, -np.inf, 5e-324]
    table = pd.DataFrame(values, index=[f"g{row}" for row in range(len(values))], columns=list("abc"))
    write_table(table, tmp_path / "new" / "table.tsv")
    pd.testing.assert_frame_equal(read_data(tmp_path / "new" / "table.tsv").values, table, check_exact=True)


def test_types_and_missing_values():
    table = pd.DataFrame(
        {
            "n": pd.array([1, None]),
            "flag": [True, False],
            "level": pd.Categorical(["x", None]),
            "text": ['a\t"b"\nc', None],
        }
    )
    assert cells(table) == [list(table), ["1", "TRUE", "x", 'a\t"b"\nc'], ["NA", "FALSE", "NA", "NA"]]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "\r=1", '=HYPERLINK("x")'])
def test_formulas_stay_text(text):
    table = pd.DataFrame({text: [text]}, index=pd.Index([text], name=text))
    assert cells(table) == [["'" + text] * 2] * 2


def test_harmless_text_is_left_alone():
    texts = ["-", "+", "-1.5", "HLA-A", "001"]
    assert cells(pd.DataFrame({"text": texts}))[1:] == [[text] for text in texts]


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    target = tmp_path / "table.tsv"
    target.write_text("old")

    def interrupted():
        with atomic_path(target) as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["counts.tsv", "link.tsv", "folder/../counts.tsv", "absent/../counts.tsv"])
def test_an_input_is_never_replaced(tmp_path, name):
    source = tmp_path / "counts.tsv"
    source.write_text("data")
    (tmp_path / "link.tsv").symlink_to(source)
    (tmp_path / "folder").mkdir()
    with pytest.raises(InputError, match="would replace the input"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / name, inputs=[source])
    assert source.read_text() == "data"


@pytest.mark.parametrize("name", ["", "file/table.tsv"])
def test_unwritable_places(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / name)


def test_read_table_undoes_write_table(tmp_path):
    table = pd.DataFrame({"gene": ["=A1", "001", "NA"], "t": [-1.5, np.nan, 2], "status": ["ok", "'a", "1"]})
    write_table(table, tmp_path / "table.tsv")
    pd.testing.assert_frame_equal(read_table(tmp_path / "table.tsv", numeric="t".__eq__), table)


@pytest.mark.parametrize("name", ["t.tsv", "t.CSV", "t.csv.gz", "t.txt.xz", "t.bz2", "t.xlsx"])
def test_every_format_reads_back_the_same(tmp_path, name):
    texts = ["-Dox", "+Dox", "'=A1", 'a,"b"\tc', "#1", "é;|"]
    numbers = [7.125, 1 / 3, np.nan, -np.inf, 1e-300, 8]
    table = pd.DataFrame({"=g": texts[::-1], "x": numbers}, index=pd.Index(texts, name="id"))
    write_table(table, path := tmp_path / name)
    pd.testing.assert_frame_equal(read_samples(path), table, check_exact=True)
    pd.testing.assert_frame_equal(read_data(path).values, table[["x"]], check_exact=True)
    pd.testing.assert_frame_equal(read_table(path, numeric="x".__eq__), table.reset_index(), check_exact=True)
    separator = "," if "csv" in name.lower() else "\t"
    assert (pd.read_excel(path) if "xlsx" in name else pd.read_csv(path, sep=separator)).shape == (6, 3)


@pytest.mark.parametrize("name", ["t.xls", "t.rds", "t.parquet", "t.xlsx.gz"])
def test_a_name_that_promises_another_format_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="end its name in"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / name)


@pytest.mark.parametrize("name", ["t.tsv", "t.csv"])
def test_text_is_never_taken_for_the_separator(tmp_path, name):
    table, path = pd.DataFrame({"a;b": ["c;d", "e;f"], "x": [1.0, 2.0]}), tmp_path / name
    for part in (table, table[:0]):
        write_table(part, path)
        assert read_table(path, numeric="x".__eq__).to_dict("list") == part.to_dict("list")
    write_table(table[["a;b"]], path)
    with pytest.raises(InputError, match="at least two cells"):
        read_table(path, numeric="x".__eq__)
