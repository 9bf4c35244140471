import numpy as np
import pandas as pd
import pytest

from cytepool.errors import InputError
from cytepool.files import match_samples, split_table

SAMPLES = pd.DataFrame(index=["b", "a", "c"])
COUNTS = pd.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6]}, index=["g", "h", "h"])


@pytest.mark.parametrize(
    "frame",
    [
        COUNTS,
        COUNTS.T,
        COUNTS.reset_index(),
        COUNTS.T.reset_index(),
        COUNTS.astype("Int32"),
        COUNTS.astype(str),
        COUNTS.assign(symbol=list("xyz"), gene_length=9, coding=True),
        COUNTS.assign(symbol=list("xyz")).T,
    ],
)
def test_forms_of_one_table(frame):
    before = frame.copy()
    pd.testing.assert_frame_equal(
        split_table(frame, SAMPLES).values, COUNTS, check_dtype=False, check_names=False
    )
    pd.testing.assert_frame_equal(frame, before)


def test_values_are_not_copied():
    frame = pd.DataFrame(np.ones((3, 2)), columns=["a", "b"])
    assert np.shares_memory(split_table(frame, SAMPLES).values, frame)


def test_a_sample_may_be_named_like_annotation():
    expression = split_table(COUNTS.assign(End=7, Start=8), pd.DataFrame(index=["a", "b", "End"]))
    assert (list(expression.values), list(expression.annotation)) == (["a", "b", "End"], ["Start"])


def test_numbered_samples_and_genes():
    frame, samples = pd.DataFrame(np.arange(15).reshape(5, 3)), pd.DataFrame(index=range(3))
    assert split_table(frame, samples).values.shape == split_table(frame.T, samples).values.shape == (5, 3)
    with pytest.raises(InputError, match="Both the rows and the columns"):
        split_table(frame[:3], samples)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (COUNTS.assign(C=1), r"no row for 'C' \(it has 'c'\)"),
        (COUNTS.assign(C=1).T, "no row for 'C'"),
        (COUNTS.assign(d=["1", "2", "lost"]), "'lost' in row 'h', column 'd'"),
        (COUNTS.assign(c=True), "'True' in row 'g', column 'c'"),
        (COUNTS[:0], "0 rows"),
    ],
)
def test_faults_are_named(frame, message):
    with pytest.raises(InputError, match=message):
        split_table(frame, SAMPLES)


def test_the_column_with_the_names_is_pointed_out():
    with pytest.raises(InputError, match="in its column 'file'"):
        split_table(COUNTS, pd.DataFrame({"file": ["a", "b"]}, index=["first", "second"]))


def test_names_that_nearly_match_do_or_the_cause_is_named():
    assert match_samples(["7", "12"], [12.0, 7.0]).tolist() == [1, 0]
    with pytest.raises(InputError, match=r"names are longer, as in 'run/b_sorted.bam'"):
        split_table(COUNTS.rename(columns="run/{}_sorted.bam".format), SAMPLES)


def test_names_match_exactly_or_as_make_names_changes_them():
    assert match_samples(["a.1", "a-1"], ["a-1", "a.1"]).tolist() == [1, 0]
    assert match_samples(["1-a", 7], ["7", "X1.a"]).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("labels", "index"),
    [
        (["a-1"], ["a 1"]),
        (["a.1"], ["a-1", "a 1"]),
        (["1"], ["01"]),
        (["a-1", "a 1"], ["a.1"]),
        (["a"], ["a", "a"]),
    ],
)
def test_doubtful_names_do_not_match(labels, index):
    with pytest.raises(InputError):
        match_samples(labels, index)


def test_an_expression_prints_its_size():
    assert repr(split_table(COUNTS, SAMPLES)) == "<Expression of 3 genes by 2 samples, in .values>"


def test_a_later_column_names_numbered_rows_only_if_asked():
    frame = COUNTS.reset_index(drop=True).assign(symbol=list("xyz"))
    assert list(split_table(frame, SAMPLES).annotation["symbol"]) == list("xyz")
    assert list(split_table(frame, SAMPLES, feature_column="symbol").values.index) == list("xyz")


def test_an_index_that_mostly_repeats_is_kept_on_request():
    frame = pd.concat([COUNTS] * 3)
    with pytest.raises(InputError, match="tables are stacked"):
        split_table(frame, SAMPLES)
    assert len(split_table(frame, SAMPLES, feature_column="").values) == 9


def test_a_table_cannot_be_its_own_sample_table():
    table = COUNTS[:2].T.assign(visit=["early", "late"])
    with pytest.raises(InputError, match=r"\('g', 'h'\) are all in the sample table"):
        split_table(table, table)
    assert split_table(table, table[["g"]]).dropped[0][:2] == ("feature", ["g", "visit"])
