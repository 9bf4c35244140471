import numpy as np
import pandas as pd
import pytest

from cytepool.errors import InputError
from cytepool.files import read_samples


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "samples.txt").write_bytes(text.encode())
        return read_samples(tmp_path / "samples.txt", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "id,group\n001,a\n1e5,b\nNA,a\n",
        "My study\n\nid\tgroup\n001\ta\n1e5\tb\nNA\ta\n",
        "My study;\nid;group\n001 ; a\n;\n1e5;b\nNA;a",
        '"group"\n"001" "a"\n"1e5" "b"\n"NA" "a"\n',
        "group\n001\ta\n1e5\tb\nNA\ta\n",
        ",group\n001,a\n1e5,b\nNA,a\n",
        '"","id","group"\n"1","001","a"\n"2","1e5","b"\n"3","NA","a"\n',
        "group,Sample ID\na,001\nb,1e5\na,NA\n",
    ],
)
def test_forms_of_one_table(read, text):
    assert read(text).to_dict() == {"group": {"001": "a", "1e5": "b", "NA": "a"}}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "2", "-3"], [1, 2, -3]),
        (["1", "NA", ""], [1, np.nan, np.nan]),
        (["7,5", "8", "1e2"], [7.5, 8, 100]),
        (["7.125", "8", "9"], [7.125, 8, 9]),
        (["TRUE", "false", "T"], [True, False, True]),
        (["TRUE", "", "FALSE"], pd.array([True, None, False])),
        (["F", "F", "F"], ["F", "F", "F"]),
        (["01", "1", "2"], ["01", "1", "2"]),
        (["1", "unknown", "3"], ["1", "unknown", "3"]),
        (["1_1", "1_2", "2_1"], ["1_1", "1_2", "2_1"]),
        (["None", "NA", "x"], ["None", np.nan, "x"]),
        (["Zu\u0308rich", "Zürich", "x"], ["Zürich", "Zürich", "x"]),
    ],
)
def test_typing(read, cells, expected):
    table = read("id\tv\n" + "".join(f"s{row}\t{cell}\n" for row, cell in enumerate(cells)))
    pd.testing.assert_series_equal(table.v, pd.Series(expected, index=table.index, name="v"))


def test_rows_may_leave_off_empty_cells(read):
    table = read("id,group,notes,more\na,x\nb,y,fine\nc,x\n")
    assert table.notes.isna().tolist() == [True, False, True]
    assert table.group.tolist() == ["x", "y", "x"]


def test_sample_column(read):
    table = read("donor,file\n1,01\n1,02\n", sample_column="file")
    assert table.to_dict() == {"donor": {"01": 1, "02": 1}}
    with pytest.raises(InputError, match="Did you mean 'file'"):
        read("donor,file\n1,01\n1,02\n", sample_column="File")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("donor,file\n1,a\n1,b\n", "'1' are in more than one row.*--sample-column"),
        ("id,group\na,x\n,y\nc,x\n", "line 3 has no sample name"),
        ("id\tcells\na\t1,200\nb\t800\n", "'1,200' in line 2 could have"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_excel_is_typed_as_text_is(read, tmp_path):
    table = pd.DataFrame({"id": [1, 2], "rin": [7.125, 8], "ok": [True, False]})
    table["day"] = pd.to_datetime(["2020-01-02", "2020-03-04"])
    table.to_excel(tmp_path / "samples.xlsx", index=False)
    pd.testing.assert_frame_equal(read_samples(tmp_path / "samples.xlsx"), read(table.to_csv(index=False)))


def test_many_columns(read):
    table = pd.DataFrame(np.arange(600).reshape(2, 300), index=["a", "b"]).add_prefix("v")
    pd.testing.assert_frame_equal(read(table.to_csv()), table)
