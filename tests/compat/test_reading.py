"""readDGE on files as people save them."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cytepool.compat import edgeR
from cytepool.errors import InputError

FIRST, SECOND = "id\tlength\tcount\n007\t90\t5\nNA\t80\t6\n", "id\tlength\tcount\n3\t70\t7\nNA\t80\t8\n"
EXPECTED = {"a": {"007": 5, "NA": 6, "3": 0}, "b.counts": {"007": 0, "NA": 8, "3": 7}}


def read(folder, first=FIRST, **options):
    (folder / "a.txt").write_bytes(first if isinstance(first, bytes) else first.encode())
    (folder / "b.counts.gz").write_bytes(gzip.compress(SECOND.encode()))
    return edgeR.readDGE(["a.txt", "b.counts.gz"], folder, **{"columns": (1, 3)} | options)


@pytest.mark.parametrize(
    "text", [FIRST, "\ufeff" + FIRST.replace("\n", "\r\n"), FIRST + "\n\n", FIRST.replace("007", '"007"')]
)
@pytest.mark.parametrize("columns", [(1, 3), ("id", "count")])
def test_genes_stay_text_and_those_that_a_file_lacks_count_zero(text, columns, tmp_path):
    y = read(tmp_path, text, columns=columns, group=["x", "y"])
    assert y.counts.to_dict() == EXPECTED
    assert y.counts.index.tolist() == ["007", "NA", "3"]
    assert y.samples["lib.size"].tolist() == [11, 15]
    assert list(y.samples) == ["files", "group", "lib.size", "norm.factors"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FIRST.replace("\t", ","), "Is sep right"),
        (FIRST.replace("\t6", "\tsix"), "count in its line 'NA.*six' is not a number"),
        (FIRST.replace("\t6", "\t"), "count in its line 'NA.*' is not a number"),
        (FIRST.replace("\t6", "\t-6"), "-6 as the count of 'NA'"),
        (FIRST.replace("NA", "007"), "'007' more than once"),
        (FIRST.replace("\t6", "\t6\t1"), "3 cells, but its line 'NA.*1' does not"),
        (FIRST.replace("\t5", "\t5\t").replace("\t6", "\t6\t"), "is not a number"),
        (FIRST.replace("\t6", "\t1_0"), "1_0' is not a number"),
        (FIRST.replace("\t6", "\t1.2.3"), "1.2.3' is not a number"),
        (FIRST.replace("\t6", "\tinf"), "inf as the count"),
        (FIRST.replace("\t80\t6", ""), "3 cells, but its line 'NA' does not"),
        (FIRST.replace("007", '"007'), "opens a quote"),
        (FIRST.replace("NA", '"NA'), "opens a quote"),
        (FIRST + '"a\t1\t2\nb"\t3\t4\n', "opens a quote"),
        (FIRST.encode("utf-16"), "utf-8"),
        ("id\tlength\tcount\n", "no row"),
        ("", "cannot be read"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(text, cause, tmp_path):
    with pytest.raises(InputError, match=rf"a\.txt .*{cause}"):
        read(tmp_path, text)


def test_a_file_without_a_header_and_with_summary_rows_is_pointed_out(tmp_path):
    (tmp_path / "a.txt").write_text("x\t5\ny\t6\n__no_feature\t900\n")
    table = pd.DataFrame({"files": ["a.txt"]}, ["first"])
    with pytest.warns(UserWarning, match="header=False"), pytest.warns(UserWarning, match="__no_feature"):
        edgeR.readDGE(table, tmp_path)
    with pytest.warns(UserWarning, match="__no_feature"):
        assert edgeR.readDGE(table, tmp_path, header=False).counts["first"].tolist() == [5, 6, 900]


NAMES = st.text('aB1-. ,;"#é', min_size=1, max_size=5)
COUNTS = st.integers(0, 10**17) | st.floats(0, 1e20) | st.decimals(0, 10**6, places=3)


@given(
    samples=st.lists(st.dictionaries(NAMES, COUNTS, min_size=1, max_size=5), min_size=1, max_size=3),
    sep=st.sampled_from(["\t", ",", ";", " ", ""]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\n# note\n", "#note\n"]),
    quoting=st.sampled_from([csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL]),
    skip=st.integers(0, 2),
)
@example(
    samples=[{"a": 10**20, "b": 0.00012345678901234567, "c": 7.25}],
    sep=",",
    ending="\n",
    quoting=csv.QUOTE_ALL,
    skip=0,
)
def test_what_the_csv_module_writes_is_read_back(samples, sep, ending, quoting, skip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("counts")
    for number, counts in enumerate(samples):
        text = io.StringIO()
        csv.writer(text, delimiter=sep or "\t", lineterminator="\n", quoting=quoting).writerows(
            [("count", "other", "id"), *((count, "", gene) for gene, count in counts.items())]
        )
        cells = text.getvalue().replace("\t", sep or " \t ").replace("\n", ending)
        (folder / f"{number}.txt").write_bytes(('a "title\r\n' * skip + cells).encode())
    files = [f"{number}.txt" for number in range(len(samples))]
    found = edgeR.readDGE(files, folder, (3, 1), sep=sep, skip=skip, comment_char="#").counts
    genes = list(dict.fromkeys(gene for counts in samples for gene in counts))
    assert found.index.tolist() == genes
    assert found.to_numpy().T.tolist() == [[float(each.get(gene, 0)) for gene in genes] for each in samples]


def test_a_column_of_row_names_without_a_heading_is_not_counted(tmp_path):
    (tmp_path / "a.txt").write_text('"gene"\t"count"\n"1"\t"x"\t1e+05\n"2"\t"y"\t7')
    assert edgeR.readDGE("a.txt", tmp_path).counts["a"].to_dict() == {"x": 100_000, "y": 7}


def test_many_genes_in_any_order_keep_their_own_counts(tmp_path):
    rng, columns = np.random.default_rng(0), {}
    for name in "abc":
        genes = [f"g{number}" for number in rng.permutation(3000)[:2000]]
        columns[name] = pd.Series(rng.integers(1, 999, 2000), genes, name="count")
        columns[name].to_csv(tmp_path / f"{name}.txt", sep="\t")
    found = edgeR.readDGE([f"{name}.txt" for name in columns], tmp_path).counts
    assert found.equals(pd.concat(columns, axis=1, sort=False).fillna(0).astype(np.int64))
