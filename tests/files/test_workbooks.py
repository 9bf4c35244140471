import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from cytepool.errors import InputError, LimitError
from cytepool.files import write_workbook

NAMES = ["SEPT2", "1-Mar", "=1+1", "2310009E13", "007", " <b>&é\n", "{=A1}", "<r>x</r>", "mailto:a@b.c"]


def test_text_stays_text_and_numbers_keep_every_digit(tmp_path):
    numbers = [1 / 3, -2.5e-300, np.nan, np.inf, 0, 1e22, 7, 0.1 + 0.2, np.finfo(float).max]
    table = pd.DataFrame({"=gene": NAMES, "p": numbers, "flag": [True, None, *[False] * 7]})
    write_workbook({"a:b": table, "A/b": table[:0], "x" * 40: table}, tmp_path / "t.xlsx")
    book = openpyxl.load_workbook(tmp_path / "t.xlsx")
    assert book.sheetnames == ["a_b", "A_b 2", "x" * 31]
    names, values, flags = book["a_b"].columns
    assert [cell.value for cell in names] == ["=gene", *NAMES]
    assert {(cell.data_type, cell.number_format) for cell in names} == {("s", "@")}
    assert [cell.value for cell in values[1:]] == [1 / 3, -2.5e-300, None, "Inf", *numbers[4:]]
    assert [cell.value for cell in flags[1:4]] == ["TRUE", None, "FALSE"]


def test_what_xml_cannot_hold_is_escaped_as_excel_reads_it(tmp_path):
    write_workbook({"t": pd.DataFrame({"name": ["a\x01b", "_x0041_", "\udce9"]})}, tmp_path / "t.xlsx")
    with zipfile.ZipFile(tmp_path / "t.xlsx") as archive:
        text = archive.read("xl/sharedStrings.xml").decode()
    assert "a_x0001_b" in text
    assert "_x005F_x0041_" in text


def test_what_excel_cannot_hold_is_refused_and_leaves_no_file(tmp_path):
    for table in (pd.DataFrame({"x": np.zeros(2**20)}), pd.DataFrame({"x": ["a" * 40_000]})):
        with pytest.raises(LimitError, match="Excel holds"):
            write_workbook({"t": table}, tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="must end in"):
        write_workbook({"t": table}, tmp_path / "t.xls")
    assert not list(tmp_path.iterdir())


def test_rows_are_whole_across_blocks_and_sheets(tmp_path, monkeypatch):
    monkeypatch.setattr("cytepool.files.writers._CELLS_PER_BLOCK", 7)
    table = pd.DataFrame(
        {"gene": list("abcde"), "n": pd.array([1, None, 3, 4, 5]), "t": [0.1, 2, None, -4, 5e-9]}
    )
    sheets = {"all": table, "none": table[:0], "turned": table[::-1].reset_index(drop=True)}
    write_workbook(sheets, tmp_path / "book.xlsx")
    for name, found in pd.read_excel(tmp_path / "book.xlsx", sheet_name=None).items():
        pd.testing.assert_frame_equal(found, sheets[name].astype({"n": float}), check_dtype=False)
