import bz2
import gzip
import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest

from cytepool.errors import InputError
from cytepool.files import read_data

SAMPLES = pd.DataFrame({"age": [30, 40, 50, 60]}, index=["c-3", "a-1", "b-2", "unused"])
GENES = ["001", "1e5", "NA", "NA"]
VALUES = [[1200, 0, 3], [4, 35000, 6], [7, 8, 9], [10, 11, 12]]
PLAIN = "gene,a-1,b-2,c-3\n001,1200,0,3\n1e5,4,35000,6\nNA,7,8,9\nNA,10,11,12\n"
TABS = PLAIN.replace(",", "\t")
HEADER, *ROWS = PLAIN.splitlines()


def with_columns(names, cells):
    return "\n".join(
        [HEADER.replace(",", f",{names},", 1), *(row.replace(",", f",{cells},", 1) for row in ROWS)]
    )


SAME_TABLE = {
    "commas": PLAIN,
    "tabs": TABS,
    "semicolons": PLAIN.replace(",", ";"),
    "aligned with spaces": PLAIN.replace(",", "   "),
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "blank rows": "\n" + PLAIN.replace("\n", "\n,,,\n\n"),
    "stray spaces": PLAIN.replace(",", " , "),
    "blank columns": "".join(f",{line},,\n" for line in PLAIN.splitlines()),
    "delimiter after each row": "\n".join([HEADER, *(row + "," for row in ROWS)]),
    "title": "Raw counts, second run\nExported today,,,\n\n" + PLAIN,
    "groups above the names": ",Control,,Treated\n" + PLAIN,
    "footnote": PLAIN + "\nCounted by the core facility\n# end\n",
    "commented header": "#" + TABS,
    "repeated header": PLAIN.replace("1e5", HEADER + "\n1e5"),
    "no name above the genes": PLAIN.removeprefix("gene"),
    "short header": TABS.removeprefix("gene\t"),
    "row numbers": "\n".join(f"{number or ''},{line}" for number, line in enumerate(PLAIN.splitlines())),
    "names as R changes them": PLAIN.replace("-", "."),
    "thousands": PLAIN.replace("1200", '"1,200"').replace("35000", '"35,000"'),
    "european": PLAIN.replace(",", ";").replace("1200", "1.200,0").replace("35000", "35.000"),
    "htseq": TABS + "__no_feature\t9\t9\t9\n__alignment_not_unique\t9\t9\t9\n",
    "star": TABS.replace("001", "N_unmapped\t9\t9\t9\n001"),
    "totals": PLAIN + "Total,1221,35019,30\n",
    "featurecounts": '# Program:featureCounts v2; Command:"featureCounts" "-a" "x.gtf"\n'
    + with_columns("Chr,Start,End,Strand,Length", "1;1,5;9,7;12,+;+,70").replace(",", "\t"),
    "geo series": '!Series_title\t"A study"\n!Sample_title\tx\ty\tz\n!series_matrix_table_begin\n'
    + TABS
    + "!series_matrix_table_end\n",
    "annotation": with_columns("symbol,EntrezID,notes", '"5\' end, ""long""",7157,'),
    "transposed": "id,001,1e5,NA,NA\na-1,1200,4,7,10\nb-2,0,35000,8,11\nc-3,3,6,9,12\n",
    "transposed, described": "id,group,age,001,1e5,NA,NA\nLength,,,5,5,5,5\n"
    "a-1,x,40,1200,4,7,10\nb-2,y,50,0,35000,8,11\nc-3,x,30,3,6,9,12\n",
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="counts.txt", samples=SAMPLES):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(tmp_path / name, samples)

    return read


def assert_is_the_table(expression):
    assert list(expression.values.columns) == ["a-1", "b-2", "c-3"]
    assert list(expression.values.index) == list(expression.annotation.index) == GENES
    assert expression.values.to_numpy().tolist() == VALUES


@pytest.mark.parametrize("form", SAME_TABLE)
def test_forms_of_one_table(read, form):
    assert_is_the_table(read(SAME_TABLE[form]))


@pytest.mark.parametrize(("suffix", "library"), [(".gz", gzip), (".bz2", bz2)])
def test_compressed(read, suffix, library):
    assert_is_the_table(read(library.compress(TABS.encode()), "counts.tsv" + suffix))


def test_what_is_set_aside_is_noted(read):
    expression = read(with_columns("Length,EntrezID", "70,07157") + "\n__ambiguous,,,1,2,3\n")
    assert expression.annotation.iloc[0].tolist() == [70, "07157"]
    assert "'Length', 'EntrezID'" in expression.notes[0]
    assert "'__ambiguous'" in expression.notes[1]


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        ("\t", ["0.1234567890123456", "1e-3", "-2"], [0.1234567890123456, 1e-3, -2]),
        (";", ["1,5", "2,125", "3"], [1.5, 2.125, 3]),
        ("\t", ["1,5", "NA", ""], [1.5, np.nan, np.nan]),
        (",", ['"1,5"', "2", "3"], [1.5, 2, 3]),
        (",", ["1", "", "3"], [1, np.nan, 3]),
        ("\t", ["5.123", "6.456", "7.789"], [5.123, 6.456, 7.789]),
        ("\t", ["5.123", "6456", "7"], [5.123, 6456, 7]),
        ("\t", ["1,234,567", "1,234", "7"], [1234567, 1234, 7]),
        ("\t", ["1", "2", "1" + "0" * 25], [1, 2, 1e25]),
    ],
)
def test_numbers(read, delimiter, cells, expected):
    rows = [
        HEADER.split(","),
        ["g", "1.000", "1.000", "1.000"] if "5.123" in cells else list("g111"),
        ["h", *cells],
    ]
    values = read("\n".join(map(delimiter.join, rows))).values
    np.testing.assert_array_equal(values.loc["h"], expected)


def test_a_late_cell_decides_the_decimal_mark(read):
    values = read("gene;a-1\n" + "g;1.250\n" * 6000 + "h;0,5\n").values["a-1"]
    assert (values.iloc[0], values.iloc[-1]) == (1250, 0.5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN.replace("b-2", "B-2"), r"no row for 'B-2' \(it has 'b-2'\)"),
        (with_columns("mean", "5"), "no row for 'mean'"),
        (PLAIN.replace("b-2", "a-1"), "'a-1' more than once"),
        (PLAIN.replace("-", "_"), r"No sample .*'a-1'.*'a_1'"),
        (PLAIN.replace(",8,", ",lost,"), "'lost' in line 4, column 'b-2', is not a number"),
        (PLAIN.replace(",8,", ",1_0,"), "'1_0' in line 4"),
        (TABS.replace("1200", "1.200").replace("35000", "35.000"), "'1.200' in line 2 could have"),
        (TABS.replace("1200", "1,200").replace("35000", "35,000"), "'1,200' in line 2 could have"),
        (TABS.replace("1200", "1.5").replace("35000", "2,5"), "'2,5' in line 3"),
        (PLAIN.removesuffix(",12\n"), "line 5 has 3 cells, not 4"),
        (PLAIN.replace("1e5", "1,e5"), "line 3 has '6' outside"),
        (PLAIN.replace("1e5", '"1e5'), "line 3 opens a quote"),
        (PLAIN.replace("gene,a-1,b-2,c-3", "a-1,b-2,c-3,"), "column 4 has values but no name"),
        ("gene,a-1\nx,1,2\ny,3,4\n", "2 names for 3 columns"),
        ("a-1,b-2\n1,2\n3,4\n", "first column, 'a-1', is a sample"),
        (HEADER, "no table"),
        ("", "no table"),
        (PLAIN.encode("utf-16"), 'not UTF-8.*Excel.*"CSV UTF-8"'),
        (PLAIN.replace("gene", "gène").encode("cp1252"), 'not UTF-8.*Excel.*"CSV UTF-8"'),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["a.gz", "a.xlsx", "a.xls", "a.h5ad", "a.rds"])
def test_damaged_files(read, name):
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        read(gzip.compress(PLAIN.encode())[:-12], name)


def test_absent_file(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_data(tmp_path / "absent.csv")


def test_excel(tmp_path):
    path = tmp_path / "counts.xlsx"
    table = pd.DataFrame(VALUES, index=GENES, columns=["a-1", "b-2", "c-3"])
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Counts are on the next sheet"]}).to_excel(book, sheet_name="A", index=False)
        table.to_excel(book, sheet_name="B", startrow=2, startcol=1)
    assert_is_the_table(read_data(path, SAMPLES))
    with pd.ExcelWriter(path, mode="a") as book:
        table.to_excel(book, sheet_name="C")
    with pytest.raises(InputError, match="sheets 'B', 'C' each hold a table"):
        read_data(path, SAMPLES)


def test_h5ad(tmp_path):

    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(np.array(VALUES)).write_h5ad(tmp_path / "counts.h5ad")
    assert read_data(tmp_path / "counts.h5ad").X.tolist() == VALUES


def test_cells_are_not_all_held_as_text(tmp_path):
    table = pd.DataFrame(np.arange(400_000).reshape(-1, 100)).add_prefix("s")
    table.to_csv(tmp_path / "counts.csv")
    tracemalloc.start()
    try:
        values = read_data(tmp_path / "counts.csv").values
        assert tracemalloc.get_traced_memory()[1] < 4 * table.to_numpy().nbytes
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(values, table)
