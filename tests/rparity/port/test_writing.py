"""What needs no R: names and text in Python source, inputs that read back as they were, and stored tests."""

import ast
import keyword
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rparity import require_r_tables
from rparity.user.port.derivation import Deriver
from rparity.user.port.edits import Need
from rparity.user.port.layout import comment, identifier, lines_of, literal
from rparity.user.port.matching import same
from rparity.user.port.program import Program
from rparity.user.port.r_code import Line, Script

TEXT = st.text(st.characters(exclude_categories=["Cs"]))


@given(TEXT | st.sampled_from([*keyword.kwlist, "pd", "limma", "range", "2x"]))
def test_any_name_becomes_a_harmless_one(name):
    assert identifier(name).isidentifier()
    assert identifier(name) not in (*keyword.kwlist, "pd", "limma", "range")


@given(st.lists(TEXT | st.floats(allow_nan=False), max_size=8))
def test_any_text_stays_text(values):
    (statement,) = ast.parse(f"x = f({literal(values)})").body
    source = "\n".join([*comment("".join(map(str, values))), *lines_of(statement)])
    names = {"f": list, "np": np}
    exec(source, names)
    assert names["x"] == values
    assert len(ast.parse(source).body) == 1


@pytest.mark.parametrize(
    ("values", "code"),
    [
        (list(range(1, 23)), "range(1, 23)"),
        ([0.5 * each for each in range(21)], "np.linspace(0.0, 10.0, 21)"),
        ([0, 1, 2, 3, 4, 5, 6, 7, 9], "[0, 1, 2, 3, 4, 5, 6, 7, 9]"),
        ([-1 / 3, 0.1, 0.333333333333], "[-1 / 3, 0.1, 0.333333333333]"),
    ],
)
def test_numbers_are_spelled_as_a_person_would(values, code):
    assert literal(values) == code


NAMES = ["NA", "001", 'a "b",\nc', "1e5", "x\ry"]


@pytest.mark.parametrize(
    "value",
    [
        pd.DataFrame({"name": [1e-4 / 3, np.nan, np.inf, 0, -2], "1": 2.0}, NAMES),
        pd.DataFrame({"id": ["001", "1.10"], "flag": ["TRUE", "FALSE"]}, ["7", "3"]),
        pd.DataFrame({"symbol": ["None", None, "NaN"], "x": [1.5, 2, np.nan]}),
        pd.DataFrame([[1.0, 0.5], [1.0, 2]], columns=["", ""]),
        pd.DataFrame([[1.0, 0.5], [1.0, 2]]),
        pd.Categorical(["10", "2", None], ["2", "10", "7"], ordered=True),
        pd.Categorical(["01", "b", "NA"], ["b", "NA", "01"]),
        pd.Series([True, False, True, True, False], NAMES),
        np.array([np.nan, 2.5]),
        {"set, 1": np.array(["NA", "a"], dtype=object), "2": np.array(["007", "b"], dtype=object)},
    ],
)
def test_an_input_reads_back_as_it_was(value, tmp_path):
    program = Program(tmp_path / "script.R")
    variable = Deriver(program, Script(), [], tmp_path).load(
        Need("x", value, None, Line(tmp_path, 1, 1, 0, 1, ""))
    )
    names = {"pd": pd, "np": np, "INPUTS": tmp_path / "inputs"}
    exec("\n".join(line for each in program.inputs[-1].statements for line in lines_of(each)), names)
    assert same(names[variable.key], value)
    assert not same(names[variable.key], value.iloc[::-1] if hasattr(value, "iloc") else np.arange(2))


def test_a_stored_test_still_runs_and_can_fail(tmp_path):
    """`rparity port` 0.3.0 wrote the folder, from 30 simulated genes."""
    shutil.copytree(Path(__file__).with_name("format-1"), tmp_path, dirs_exist_ok=True)
    source, recording = (tmp_path / "analysis.py.txt").read_text(), tmp_path / "analysis.npz"
    (tmp_path / "analysis.py").write_text(source)
    require_r_tables(tmp_path / "analysis.py", recording)
    (tmp_path / "analysis.py").write_text(source.replace("eBayes(fit)", "eBayes(fit, trend=True)"))
    with pytest.raises(AssertionError, match=r"top, t: \d+ of"):
        require_r_tables(tmp_path / "analysis.py", recording)
