import bz2
import gzip
import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest

from cytepool import limma_voom
from cytepool.errors import InputError
from cytepool.files import read_data, split_table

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
    "totals and means": PLAIN + "\nSum,1221,35019,30\nMean,305,8755,7.5\n",
    "featurecounts": '# Program:featureCounts v2; Command:"featureCounts" "-a" "x.gtf"\n'
    + with_columns("Chr,Start,End,Strand,Length", "1;1,5;9,7;12,+;+,70").replace(",", "\t"),
    "geo series": '!Series_title\t"A study"\n!Sample_title\tx\ty\tz\n!series_matrix_table_begin\n'
    + TABS
    + "!series_matrix_table_end\n",
    "genes last": "\n".join(",".join(np.roll(line.split(","), -1)) for line in PLAIN.splitlines()),
    "genes after their place": "\n".join(
        f"{'1,5' if i else 'Chr,Start'},{line}" for i, line in enumerate(PLAIN.splitlines())
    ),
    "headings in capitals": PLAIN.replace(HEADER, HEADER.upper()),
    "export details": "Exported,2024-05-01\nBy,the core\n" + PLAIN,
    "comment inside": PLAIN.replace("1e5", "# second run\n1e5"),
    "notes without a heading": PLAIN.replace("\n", ",\n").replace("6,\n", "6,odd\n"),
    "gct 1.2": "#1.2\n4\t3\n" + with_columns("Description", "5").replace(",", "\t"),
    "annotation": with_columns("symbol,EntrezID,notes", '"5\' end, ""long""",7157,'),
    "transposed": "id,001,1e5,NA,NA\na-1,1200,4,7,10\nb-2,0,35000,8,11\nc-3,3,6,9,12\n",
    "transposed, after numbers that are no genes": "label,Group,numOtus,batch,001,1e5,NA,NA\n"
    "0.03,a-1,4,1,1200,4,7,10\n0.03,b-2,4,2,0,35000,8,11\n0.03,c-3,4,1,3,6,9,12\n",
    "transposed, described": "id,group,age,001,1e5,NA,NA\nLength,,,5,5,5,5\n"
    "a-1,x,40,1200,4,7,10\nb-2,y,50,0,35000,8,11\nc-3,x,30,3,6,9,12\n",
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="counts.txt", samples=SAMPLES, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(tmp_path / name, samples, **options)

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
    expression = read(with_columns("Length,EntrezID", "70,07157") + "\n__ambiguous,,,1,2,3\nSee the paper\n")
    assert expression.annotation.iloc[0].tolist() == [70, "07157"]
    assert "'Length', 'EntrezID'" in expression.notes[1]
    assert "'See the paper'" in expression.notes[0]
    assert expression.dropped == (("feature", ["__ambiguous"], "a summary of the reads, not a feature"),)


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
    text = "gene;a-1\n" + "".join(f"g{row};1.250\n" for row in range(30_000))
    assert read(text + "h;1.000,5\n").values["a-1"].iloc[[0, -1]].tolist() == [1250, 1000.5]
    with pytest.raises(InputError, match=r"'1.250' in line 2 has a point and '0,5' in line 30002 a comma"):
        read(text + "h;0,5\n")
    assert read(text + "h;0,5\n", decimal=",").values["a-1"].iloc[[0, -1]].tolist() == [1250, 0.5]


@pytest.mark.parametrize("samples", [SAMPLES, None])
def test_a_sample_that_starts_with_gaps_has_the_tables_mark(read, samples):
    rows = "".join(f"g{row};;0,5\n" for row in range(500))
    values = read("gene;a-1;b-2\n" + rows + "h;7,125;1\n", samples=samples).values
    assert values.loc["h"].tolist() == [7.125, 1]


@pytest.mark.parametrize("name", ["Heat shock protein 70", "#12", "##", "Total protein"])
@pytest.mark.parametrize("last", [[], ["z,1,2,3"]])
def test_a_row_without_values_keeps_its_place(read, name, last):
    rows = [HEADER, "x,1,2,3", f"{name},,,", *last]
    expression = read("\n".join(rows))
    assert list(expression.values.index) == [row.split(",")[0] for row in rows[1:]]
    assert expression.values.loc[name].isna().all()


@pytest.mark.parametrize("name", ["Summe", "all genes", ""])
@pytest.mark.parametrize("position", [1, 3, 6])
def test_a_row_of_totals_is_left_out_under_any_name(read, name, position):
    rows = [HEADER, *ROWS, "__ambiguous,500,600,700"]
    rows.insert(position, f"{name},1221,35019,30")
    expression = read("\n".join(rows))
    assert_is_the_table(expression)
    assert sorted(expression.dropped[0][1]) == sorted([name, "__ambiguous"])


@pytest.mark.parametrize("name", ["Total", "Sum", "library size", "Mean", "median"])
def test_a_name_alone_does_not_make_a_row_a_summary(read, name):
    expression = read(PLAIN + f"{name},90,80,70\n")
    assert (expression.values.loc[name].tolist(), expression.dropped) == ([90, 80, 70], ())


def test_a_total_from_before_rows_were_taken_out_is_no_feature(read):
    assert_is_the_table(read(PLAIN + "Total,5000,90000,45\n"))


@pytest.mark.parametrize(("name", "cell"), [("chr", "X"), ("c-3", "NA")])
def test_a_short_header_over_a_last_column_without_numbers(read, name, cell):
    values = read(f"a-1 b-2 {name}\ng 1 2 {cell}\nh 3 4 {cell}\n").values
    assert values[["a-1", "b-2"]].to_numpy().tolist() == [[1, 2], [3, 4]]


def test_only_the_listed_samples(read):
    with pytest.raises(InputError, match=r"no row for 'b-2'.*only_listed=True.*--only-listed"):
        read(PLAIN, samples=SAMPLES[:2])
    for text in (PLAIN, SAME_TABLE["transposed"]):
        expression = read(text, samples=SAMPLES[:2], only_listed=True)
        assert expression.values.to_dict("list") == {"a-1": [1200, 4, 7, 10], "c-3": [3, 6, 9, 12]}
        assert expression.dropped[0][:2] == ("sample", ["b-2"])


def test_numbers_as_headings(read):
    text, numbered = "A1BG\t1\t2\nA2M\t5\t6\n", pd.DataFrame(index=["2", "1"])
    for samples in (None, SAMPLES, numbered[:1]):
        with pytest.raises(InputError, match=r"header seems to be missing.*feature_column='A1BG'"):
            read(text, samples=samples)
    assert read(text, samples=numbered).values.shape == (1, 2)
    assert read(text, samples=None, feature_column="A1BG").values.shape == (1, 2)
    assert read(text.replace("A1BG", "gene"), samples=None).values.shape == (1, 2)


def test_numbers_are_headings_if_the_sample_table_lists_some_of_them(read):
    text = "first\t10.51\t10.52\t10.53\t10.54\nx\t1\t2\t3\t4\n"
    expression = read(text, samples=pd.DataFrame(index=["10.53", "10.51"]), only_listed=True)
    assert expression.values.to_dict("list") == {"10.51": [1], "10.53": [3]}


@pytest.mark.parametrize("corner", ["CodeClass", "gene", ""])
def test_names_that_mostly_repeat_need_a_choice(read, corner):
    text = f"{corner},probe,a-1,b-2,c-3\n" + "".join(
        f"{'pq'[row // 5]},g{row},1,2,{row}\n" for row in range(7)
    )
    with pytest.raises(InputError, match=f"only 2 different names.*feature_column.*'probe', '{corner}'"):
        read(text)
    assert read(text, feature_column="probe").values.index.is_unique
    assert "".join(read(text, feature_column=corner).values.index) == "pppppqq"


def test_the_names_of_the_features_can_be_chosen(read):
    expression = read(with_columns("symbol", "TP53"), feature_column="Symbol")
    assert (list(expression.values.index), list(expression.annotation["gene"])) == (["TP53"] * 4, GENES)


def test_samples_in_rows_are_not_named_by_row_numbers(read):
    samples = pd.DataFrame(index=["1", "2"])
    values = read('"","sample","g","h"\n"1",2,20,21\n"2",1,10,11\n', samples=samples).values
    assert values.to_dict("list") == {"2": [20, 21], "1": [10, 11]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN.replace("b-2", "B-2"), r"no row for 'B-2' \(it has 'b-2'\)"),
        (PLAIN.replace("b-2", ""), "column 3 has numbers but no heading"),
        (PLAIN + "gene,b-2,a-1,c-3\nx,1,2,3\n", "line 6 repeats the header in another order"),
        (PLAIN + "ENSG0", "line 6 has 1 cells"),
        (PLAIN.replace("001", ",reads,reads,reads\n001"), "line 2.*if it holds headings"),
        (with_columns("mean", "5"), "no row for 'mean'"),
        (PLAIN.replace("b-2", "a-1"), "'a-1' more than once"),
        (PLAIN.replace("-", "_"), r"No sample .*'a-1'.*'a_1'"),
        (PLAIN.replace(",8,", ",lost,"), "'lost' in line 4, column 'b-2', is not a number"),
        (PLAIN.replace(",8,", ",1_0,"), "'1_0' in line 4"),
        (
            TABS.replace("1200", "1.200").replace("35000", "35.000"),
            "'1.200' in line 2 could be 1.200 or 1200.*--decimal",
        ),
        (
            TABS.replace("1200", "1,200").replace("35000", "35,000"),
            "'1,200' in line 2 could be 1.200 or 1200.*--decimal",
        ),
        (TABS.replace("1200", "1.5").replace("35000", "2,5"), "'2,5' in line 3"),
        (PLAIN.removesuffix(",12\n"), "line 5 has 3 cells, not 4"),
        (PLAIN.replace("1e5", "1,e5"), "line 3 has '6' outside"),
        (PLAIN.replace("1e5", '"1e5'), "line 3 opens a quote"),
        (PLAIN.replace("gene,a-1,b-2,c-3", "a-1,b-2,c-3,"), "column 4 has values but no heading"),
        ("gene,a-1\nx,1,2\ny,3,4\n", "Either 'gene' heads the column of 'x', or"),
        ("gene,symbol,a-1,b-2\nx,X,1,2,1.5\ny,Y,3,4,3.5\n", "column 5 has values but no heading"),
        ("mouse,g,h\na-1,1,2,3\nb-2,3,4,7\n", "column 4 has values but no heading"),
        ("mouse,g,h\na-1,1,2,ok\nb-2,3,4,ok\n", "column 4 has values but no heading"),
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
    with pd.ExcelWriter(path, engine="openpyxl", mode="a") as book:
        table.to_excel(book, sheet_name="C")
    with pytest.raises(InputError, match=r"sheets 'B', 'C' each hold a table.*sheet="):
        read_data(path, SAMPLES)
    assert_is_the_table(read_data(path, SAMPLES, sheet="c"))


def test_h5ad(tmp_path):

    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(np.array(VALUES)).write_h5ad(tmp_path / "counts.h5ad")
    assert read_data(tmp_path / "counts.h5ad").X.tolist() == VALUES


def test_a_transposed_anndata_is_named():
    turned = anndata.AnnData(np.array(VALUES), var=SAMPLES[:3])
    with pytest.raises(InputError, match="samples in var"):
        limma_voom(turned, "~ age", samples=SAMPLES)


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


def test_a_workbooks_numbers_are_in_doubt_only_as_text(tmp_path):
    table = pd.DataFrame({"a-1": [3.217, 645], "b-2": [6.687, 9]}, index=["g", "h"])
    table.to_excel(path := tmp_path / "counts.xlsx")
    pd.testing.assert_frame_equal(read_data(path).values, table)
    table.map("{:g}".format).to_excel(path)
    with pytest.raises(InputError, match=r"could be 3.217 or 3217"):
        read_data(path)


def test_a_repeated_sample_is_not_blamed_on_a_sample_table_that_was_never_given(tmp_path):
    (path := tmp_path / "counts.csv").write_text("gene,a,a\ng1,1,2\ng2,3,4\n")
    with pytest.raises(InputError, match="The data have the samples 'a' more than once"):
        read_data(path)


def test_text_that_is_named_like_a_workbook_is_told_so(tmp_path):
    (path := tmp_path / "counts.xlsx").write_text("gene,a,b\ng1,1,2\n")
    with pytest.raises(InputError, match=r"text that is named \.xlsx"):
        read_data(path)


def test_a_comment_has_no_vote_on_the_separator(tmp_path):
    text = '# Program:featureCounts; Command:"x"\nGeneid,Chr,a,b\ng,1;1,5,6\nh,2;2,7,8\n'
    (tmp_path / "counts.csv").write_text(text)
    assert read_data(tmp_path / "counts.csv").values.to_dict("list") == {"a": [5, 7], "b": [6, 8]}


@pytest.mark.parametrize("last", ["gene", "Symbol", "locus"])
@pytest.mark.parametrize("first", ["a-1", "X1"])
def test_a_first_column_of_counts_does_not_name_the_genes(tmp_path, first, last):
    (path := tmp_path / "counts.csv").write_text(f"{first},b-2,c-3,{last}\n12,0,3,p\n4,35,6,q\n7,8,9,r\n")
    for table in (None, pd.DataFrame(index=["a-l", "b-2", "c-3"])):
        with pytest.raises(InputError, match=f"first column, '{first}', .*'{last}'.*feature_column"):
            read_data(path, table)
    with pytest.raises(InputError, match="first column"):
        split_table(pd.read_csv(path, index_col=0))
    assert read_data(path, feature_column=last).values[first].to_dict() == {"p": 12, "q": 4, "r": 7}
    assert read_data(path, feature_column=first).values.shape == (3, 2)
    assert read_data(path, pd.DataFrame(index=["b-2", "c-3"])).values.shape == (3, 2)


@pytest.mark.parametrize(
    "header", [",a,b,symbol", "EntrezID,a,b,symbol", "locus,symbol,a,b", "locus,a,b,Length"]
)
def test_numbers_name_the_genes_where_nothing_speaks_against_it(tmp_path, header):
    rows = [
        [text if name == "symbol" else number for name in header.split(",")] for text, number in ("p7", "q3")
    ]
    (path := tmp_path / "counts.csv").write_text("\n".join([header, *map(",".join, rows)]))
    assert read_data(path).values["a"].to_dict() == {"7": 7, "3": 3}
