import numpy as np
import openpyxl
import pandas as pd
import pytest

from cytepool.errors import InputError
from cytepool.files import read_samples, split_table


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
        "X,group,sample\n2,a,001\n3,b,1e5\n1,a,NA\n",
        "Exported,today\nBy,me\n,id,group\n0,001,a\n1,1e5,b\n2,NA,a\n",
        "id\tgroup\n1\t001\ta\n2\t1e5\tb\n3\tNA\ta\n",
        "sample,fastq_1,depth,group\n001,p,5,a\n001,q,6,\n1e5,r,7,b\n1e5,s,8,b\nNA,t,9,a\n",
        "id,group\n001,a\n1e5,b\n001,a\nNA,a\n",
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
        (["1.1", "1.10", "1.2"], ["1.1", "1.10", "1.2"]),
        (["1E2", "100", "3"], ["1E2", "100", "3"]),
        (["null", "wt", "<NA>"], ["null", "wt", np.nan]),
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
        read("donor,file\n1,01\n1,02\n", sample_column="Files")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("donor,file\n1,a\n1,b\n", "more than one row for '1'.*--sample-column"),
        ("id,group\na,x\n,y\nc,x\n", "line 3 has no sample name"),
        ("id\tcells\na\t1,200\nb\t800\n", "'1,200' in line 2 could be.*--decimal"),
        ('id,lanes\na,"1,2"\nb,"3,4"\n', "'1,2' in line 2 could be a list"),
        ("id\tlanes\trin\na\t1,2\t7.125\nb\t3,4\t8.250\n", "one decimal mark"),
        ("sample,fastq,group\na,1,x\na,2,y\nb,3,x\nb,4,x\n", "row for 'a', and they differ in 'group'"),
        ("sample,group\na,x\na,y\nb,x\n", "row for 'a', and they differ in 'group'"),
        ("id\tpools\trin\na\t101.102.103\t7.125\nb\t104\t8.250\n", "'7.125' in line 2 seems to have another"),
        ("order,group,id\n1,x,2\n2,y,1\n", "'order' and 'id' could each name"),
        ("id\ttube\tgroup\n101\tp\tx\tok\n102\tq\ty\tok\n", "column 4 has values but no heading"),
        ("mouse arm\nS1 x ok\nS2 y ok\n", "column 3 has values but no heading"),
        ('id,rin\na,"7,5"\nb,8.5\n', "one decimal mark"),
        ("order,sample_id\n1,2\n2,1\n", "'order' and 'sample_id' could each name"),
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


def test_a_list_of_lanes_does_not_change_the_decimal_mark(read):
    expected = {"lanes": ["1,2", "3,4"], "rin": [7.125, 9]}
    assert read('id,lanes,rin\na,"1,2",7.125\nb,"3,4",9\n').to_dict("list") == expected
    assert read("id;lanes;rin\na;1,2;7.125\nb;3,4;9\n", decimal=".").to_dict("list") == expected


def save_sheet(path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for area in merged:
        book.active.merge_cells(area)
    book.save(path)
    return path


@pytest.mark.parametrize("form", ["xlsx", ",", "\t"])
@pytest.mark.parametrize("first", ["sample", "Library ID", "mouse"])
@pytest.mark.parametrize("prefix", ["mouse", "S", ""])
def test_a_heading_never_moves_unasked(tmp_path, form, first, prefix):
    rows = [
        [first, "group", "sex"],
        *([f"{prefix}{i + 101}", "xy"[i % 2], "FM"[i // 2], "ok"] for i in range(4)),
    ]
    path = save_sheet(tmp_path / "s.xlsx", rows) if form == "xlsx" else tmp_path / "s.txt"
    if form != "xlsx":
        path.write_text("\n".join(map(form.join, rows)))
    with pytest.raises(InputError, match=r"column 4 has values but no heading.*row_names=False"):
        read_samples(path)
    assert "".join(read_samples(path, row_names=False)["group"]) == "xyxy"
    assert "".join(read_samples(path, row_names=True)["group"]) == "FFMM"


def test_merged_cells_and_a_few_notes(tmp_path):
    rows = [["sample", "Clinical"], [None, "donor", "visit", "rin"], ["a", "d1", 1, 7.125, "redo"]]
    rows += [["b", None, 2, 8], ["c", "d2", 1, 9], ["d", None, 2], [], ["Checked by the core"]]
    table = read_samples(save_sheet(tmp_path / "s.xlsx", rows, ["A1:A2", "B1:D1", "B3:B4", "B5:B6"]))
    assert table["donor"].to_dict() == {"a": "d1", "b": "d1", "c": "d2", "d": "d2"}
    assert (table.loc["a", "rin"], table.loc["a", "column 5"]) == (7.125, "redo")


@pytest.mark.parametrize("numbers", [["1", "2", "3"], ["2", "3", "4"]])
def test_row_numbers_that_disagree_with_a_column_of_names(read, numbers):
    counts = pd.DataFrame([[1, 2, 3]], index=["g"], columns=numbers)
    text = '"","group","mouse"\n' + "".join(
        f"{a},x,{b}\n" for a, b in zip(numbers, numbers[::-1], strict=True)
    )
    with pytest.raises(InputError, match="row numbers or by its column 'mouse'"):
        split_table(counts, read(text))
    for name, expected in (("", numbers), ("Mouse", numbers[::-1])):
        assert list(read(text, sample_column=name).index) == expected
        assert list(split_table(counts, read(text, sample_column=name)).values) == numbers


def test_a_gap_in_the_header_does_not_make_it_a_title(read):
    assert read("sample,,group\na,p,x\nb,q,y\n").to_dict("list") == {
        "column 2": ["p", "q"],
        "group": ["x", "y"],
    }


@pytest.mark.parametrize(
    ("text", "name", "cells"),
    [
        ('"mouse","arm"\n"a","p","x"\n"b","p","y"\n', "arm", ["x", "y"]),
        ("mouse\tsex\na\tp\tF\nb\tp\tM\n", "sex", ["F", "M"]),
        ("mouse\tarm\na\tmouse1\tx\nb\tmouse1\ty\n", "arm", ["x", "y"]),
        ("condition arm\na p x\nb p y\n", "arm", ["x", "y"]),
    ],
)
def test_a_short_header_that_shows_it_is_from_r(read, text, name, cells):
    assert read(text)[name].to_dict() == dict(zip("ab", cells, strict=True))


def test_commas_in_titles_do_not_outvote_semicolons(read):
    table = read("Table 1. Samples, by group\n\nid;group;rin\na;x;7,125\nb;y;8,5\n\nRun twice, in May\n")
    assert table.to_dict() == {"group": {"a": "x", "b": "y"}, "rin": {"a": 7.125, "b": 8.5}}


@pytest.mark.parametrize("more", ["3,y,2\n4,x,1\n", "3,x,\n4,y,\n"], ids=["lanes", "not sequenced"])
def test_a_rival_of_the_row_numbers_need_not_be_unique(read, more):
    counts = pd.DataFrame([[1, 2]], index=["g"], columns=["1", "2"])
    with pytest.raises(InputError, match="row numbers or by its column 'mouse'"):
        split_table(counts, read(",group,mouse\n1,y,2\n2,x,1\n" + more))


def test_a_transposed_sample_table_is_named(read):
    with pytest.raises(InputError, match="Transpose it"):
        split_table(pd.DataFrame({"a": [1], "b": [2]}, index=["g"]), read("sample,a,b\ngroup,x,y\n"))
