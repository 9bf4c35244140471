"""readDGE on files as people save them."""

import gzip

import pandas as pd
import pytest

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
        (FIRST.replace("\t6", "\tsix"), "'six' as the count of 'NA'"),
        (FIRST.replace("\t6", "\t"), "'' as the count of 'NA'"),
        (FIRST.replace("\t6", "\t-6"), "'-6' as the count"),
        (FIRST.replace("NA", "007"), "'007' more than once"),
        (FIRST.replace("\t6", "\t6\t1"), "Expected 3 fields"),
        (FIRST.replace("\t5", "\t5\t").replace("\t6", "\t6\t"), "as the count"),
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
