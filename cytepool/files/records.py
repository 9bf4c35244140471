"""The rows of a text file or of a sheet of Excel, in one form. A file's suffix gives its format."""

import bz2
import csv
import gzip
import lzma
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from cytepool.errors import InputError, listing
from cytepool.files.labels import escape_formula, position_of, tidy_text
from cytepool.formula import level_label

COMPRESSIONS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
WORKBOOKS = (".xlsx", ".xlsm")
R_SUFFIXES = (".rds", ".rda", ".rdata")

FOREIGN = {
    **dict.fromkeys([".xls", ".xlsb", ".ods", ".numbers"], "save it as .xlsx or CSV"),
    **dict.fromkeys([".zip", ".tar", ".tgz", ".7z", ".zst"], "unpack it first"),
    **dict.fromkeys(
        [".parquet", ".feather", ".json", ".html", ".pkl"], "read it with pandas, and pass the DataFrame"
    ),
    **dict.fromkeys([".mtx", ".h5", ".loom", ".gctx"], "convert it to .h5ad"),
}
"""Formats that are neither read nor written, and the way on from each."""
CHOOSE_SHEET = "Choose one with sheet= (--sheet, or --samples-sheet for the sample table)"
BREAK = "\x01"
"""What stands between the cells of a record, whatever the file's separator was."""

SHEET, SHEET_OF_TEXT = "sheet", "sheet of text"
"""What stands for the separator of a workbook. The second has numbers as text, whose mark may be in doubt."""

_MARKED = re.compile(r"\s*-?[0-9]+[.,][0-9]+\s*")
_DECIMAL_COMMA = re.compile(r"([;\t] *-?[0-9.]+),(?=[0-9]+\s*(?:[;\t]|$))")
_SEPARATORS = "\t;,| "
_LINES_INSPECTED = 100


def table_suffix(path: Path) -> str:
    """The suffix in lower case, after taking off that of a compression."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


class Record(NamedTuple):
    """A row that is not blank. Its cells stay in one string, which takes a tenth of the memory of a list."""

    line: int
    text: str
    is_quoted: bool = False

    @property
    def cells(self) -> list[str]:
        is_plain = self.text.isascii() and "'" not in self.text
        return list(map(str.strip if is_plain else cell_text, self.text.split(BREAK)))


def cell_text(cell: str) -> str:
    """What a cell says, without stray spaces or the apostrophe of `write_table`."""
    text = tidy_text(cell)
    return text[1:] if text.startswith("'") and escape_formula(text[1:]) == text else text


def text_lines(path: Path) -> Iterator[str]:
    """The lines of a file, which may be compressed."""
    opener: Any = getattr(COMPRESSIONS.get(path.suffix.lower()), "open", open)
    with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        yield from file


def read_records(path: Path, sheet: str | None = None, *, unmerge: bool = False) -> tuple[list[Record], str]:
    """The rows of a file, and its separator.

    With `unmerge`, a cell that is merged over several rows stands in each. Finding those takes more memory.
    """
    if path.suffix.lower() in WORKBOOKS:
        rows = _sheet_rows(path, sheet, unmerge)
        texts = (value for row in rows for value in row if isinstance(value, str))
        separator = SHEET_OF_TEXT if any(map(_MARKED.fullmatch, texts)) else SHEET
        records = [Record(i, BREAK.join(map(_sheet_text, row))) for i, row in enumerate(rows, 1)]
    elif sheet is not None:
        raise InputError("sheet= (--sheet) chooses a part of a workbook or an .rda file, and this is neither")
    else:
        lines = text_lines(path)
        top = list(islice(lines, 10 * _LINES_INSPECTED))
        separator = _separator(top)
        records = list(_split(chain(top, lines), separator))
    return [record for record in records if record.text.strip(BREAK + " \t\u00a0")], separator


def _separator(lines: list[str]) -> str:
    """The separator that cuts the most lines, and into the same number of cells."""
    table = [line for line in lines if line.strip() and line[:2] not in ("##", "# ")][:_LINES_INSPECTED]
    bare = ["x".join(line.split('"')[::2]) for line in table]  # Every second piece is in quotes.
    bare = [_DECIMAL_COMMA.sub(r"\1", line) if "," in line else line for line in bare]

    def score(separator: str) -> int:
        widths = Counter(len(line.split(separator.strip(" ") or None)) for line in bare)
        del widths[1]
        return widths.total() + max(widths.values(), default=0)

    best = max(_SEPARATORS[:-1], key=score)
    return " " if score(" ") > max(2 * score(best), len(table)) else best


def _split(lines: Iterator[str], separator: str) -> Iterator[Record]:
    number = 0
    for line in map(str.strip, lines) if separator == " " else lines:
        number += 1
        if line[:1] == "#" and separator == " ":
            yield Record(number, line)
        elif '"' not in line and separator != " ":
            yield Record(number, line.rstrip("\r\n").replace(separator, BREAK))
        elif separator != " " and line[0] == '"' and line.count('"') == 2:  # As R quotes a row's name.
            name, _, rest = line[1:].partition('"')
            yield Record(number, name + rest.rstrip("\r\n").replace(separator, BREAK), True)
        else:
            more = () if line.startswith(("#", "!")) else lines  # A comment's quotes need not be closed.
            reader = csv.reader(chain([line], more), delimiter=separator, skipinitialspace=True)
            cells = next(reader)
            later = (part for cell in cells for part in cell.splitlines()[1:])
            if reader.line_num > 1 and any(part.count(separator) >= max(1, len(cells) - 1) for part in later):
                raise InputError(f'line {number} opens a quote (") and does not close it')
            yield Record(number, BREAK.join(cells), line.startswith('"'))
            number += reader.line_num - 1


def _sheet_rows(path: Path, title: str | None, unmerge: bool) -> list[Any]:
    import openpyxl

    found = {}
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),  # About styles, which are not read.
        closing(openpyxl.load_workbook(path, read_only=not unmerge, data_only=True)) as book,
    ):
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        if title is not None:
            sheets = [book[book.sheetnames[position_of(title, book.sheetnames, "sheet")]]]
        for sheet in sheets:
            if not unmerge:
                sheet.reset_dimensions()  # Some programs record a wrong size.
            for area in list(sheet.merged_cells.ranges) if unmerge else ():
                sheet.unmerge_cells(area.coord)
                for row, column in area.left:
                    sheet.cell(row, column, sheet.cell(area.min_row, column).value)
            found[sheet.title] = list(sheet.values)
    tables = {
        name: rows for name, rows in found.items() if sum(len(row) - row.count(None) > 1 for row in rows) > 1
    }
    if len(tables) > 1:
        raise InputError(f"the sheets {listing(tables)} each hold a table. {CHOOSE_SHEET}")
    return next(iter((tables or found).values()), [])


def _sheet_text(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    text = "" if value is None else level_label(value)
    return escape_formula(text) if text.startswith("'") else text  # A workbook escapes nothing.
