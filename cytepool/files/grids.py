"""Find the table in a text file or a spreadsheet: its delimiter, its header and its rows."""

import bz2
import csv
import gzip
import lzma
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from cytepool.errors import InputError
from cytepool.files.cells import MISSING, is_numeral
from cytepool.formula import level_label
from cytepool.messages import listing, quoted

Row = tuple[int, list[str]]
"""The number of a line, and its cells."""

EXCEL_SUFFIXES = (".xlsx", ".xlsm")

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DELIMITERS = "\t;,| "
_PREVIEW_ROWS = 200
_PREVIEW_CHARACTERS = 1_000_000
_FEWEST_PREVIEW_ROWS = 12

_composed = partial(unicodedata.normalize, "NFC")
"""Text with each accented letter in one spelling, so that levels that look alike are alike."""


@dataclass(frozen=True)
class Grid:
    """A rectangle of text.

    Attributes:
        header: The columns' names. The first may be "".
        preview: The first rows, with their cells stripped.
        rows: All rows, as wide as the header, to be read once.
        delimiter: What separated the cells, which hints at the decimal mark.
        has_short_header: Whether the header had no cell above the first column, as R writes it.
    """

    header: list[str]
    preview: list[list[str]]
    rows: Iterator[Row]
    delimiter: str
    has_short_header: bool


def read_grid(path: Path, *, ragged: bool) -> Grid:
    """The table in a file. With `ragged`, a row may leave off its last cells."""
    if path.suffix.lower() in EXCEL_SUFFIXES:
        return _sheet_grid(path)
    lines = _lines(path)
    head = _first_lines(lines)
    delimiter = _delimiter(head)
    return _find_table(_split(chain(head, lines), delimiter), delimiter, ragged)


def _lines(path: Path) -> Iterator[str]:
    with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig", newline="") as file:
        yield from map(_composed, file)


def _first_lines(lines: Iterator[str]) -> list[str]:
    head: list[str] = []
    count = size = 0
    for line in lines:
        head.append(line)
        if line.strip() and not line.startswith(("#", "!")):
            count, size = count + 1, size + len(line)
        if count >= (_PREVIEW_ROWS if size < _PREVIEW_CHARACTERS else _FEWEST_PREVIEW_ROWS):
            break
    return head


def _delimiter(lines: list[str]) -> str:
    """The delimiter that gives the most lines the same number of cells."""
    table = [line for line in lines if line.strip() and not line.startswith(("#", "!"))]
    scores = {}
    for delimiter in _DELIMITERS:
        # Quoted text is every second piece, and its delimiters don't count.
        bare = ("x".join(line.split('"')[::2]) for line in table)
        widths = Counter(len(line.split(delimiter.strip(" ") or None)) for line in bare)
        scores[delimiter] = max((count for width, count in widths.items() if width > 1), default=0)
    best = max(_DELIMITERS[:-1], key=scores.__getitem__)
    return " " if scores[" "] > 2 * scores[best] and 2 * scores[" "] >= len(table) else best


def _split(lines: Iterator[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    # Comments of GEO and featureCounts may hold quotes that are not a table's.
    lines = ("" if _is_comment(line, delimiter) else line for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    previous = 0
    for cells in reader:
        if reader.line_num > previous + 1 and _swallowed_rows(cells, delimiter):
            raise InputError(f'line {previous + 1} opens a quote (") and does not close it')
        if any(map(str.strip, cells)):
            yield previous + 1, cells
        previous = reader.line_num


def _is_comment(line: str, delimiter: str) -> bool:
    return line.startswith(("!Series_", "!Sample_", "!series_", "# Program:", "##")) or (
        line.startswith("#") and (delimiter == " " or delimiter not in line)
    )


def _swallowed_rows(cells: list[str], delimiter: str) -> bool:
    """Whether a cell of several lines holds what look like further rows."""
    later = (line for cell in cells for line in cell.splitlines()[1:])
    return any(line.count(delimiter) >= max(1, len(cells) - 1) for line in later)


def _sheet_grid(path: Path) -> Grid:
    import openpyxl

    tables = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About styles and the like, which are not read.
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs record a wrong size.
                rows = list(sheet.values) if sheet.sheet_state == "visible" else []
                if sum(len(row) - list(row).count(None) > 1 for row in rows) > 1:
                    tables[sheet.title] = rows
    if len(tables) > 1:
        raise InputError(f"the sheets {listing(tables)} each hold a table. Save the one to read by itself")
    rows = next(iter(tables.values()), [])
    # A true number is written out with a decimal point. One that is stored as text may have either mark.
    texts = {value for row in rows for value in row if isinstance(value, str) and not value.isdigit()}
    numbered = ((number, list(map(_cell_text, row))) for number, row in enumerate(rows, 1))
    filled = (row for row in numbered if any(map(str.strip, row[1])))
    return _find_table(filled, "\t" if any(map(is_numeral, texts)) else ",", ragged=True)


def _cell_text(value: object) -> str:
    if value is None or isinstance(value, float):
        return "" if value is None else repr(value)
    return _composed(level_label(value))


def _filled(cells: list[str]) -> list[int]:
    return [index for index, cell in enumerate(cells) if cell]


def _looks_like_data(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a cell after the first is a number, or comes again in its column."""
    return any(
        is_numeral(cells[index]) or any(row[index : index + 1] == [cells[index]] for row in below)
        for index in _filled(cells)[1:]
    )


def _header_position(rows: list[list[str]]) -> int:
    """The first row that is not a title. A title is sparse, or stands above a fuller row of names."""
    sizes = [len(_filled(cells)) for cells in rows]
    usual = sorted(sizes[len(sizes) // 2 :])[len(sizes) // 4]
    for position, size in enumerate(sizes[:-1]):
        is_title = size < usual - 1 and size <= max(2, usual / 2)
        is_title = is_title or (rows[position][0].startswith("#") and size < usual)
        if is_title or (size == 1 and sizes[position + 1] == 1):
            continue
        if size >= sizes[position + 1] or _looks_like_data(rows[position + 1], rows[position + 2 :]):
            return position
        if not rows[position][0] and size == sizes[position + 1] - 1:  # No name above the row names.
            return position
    raise InputError("no table was found: it needs a header, and rows of at least two cells")


def _find_table(rows: Iterator[Row], delimiter: str, ragged: bool) -> Grid:
    head = list(islice(rows, _FEWEST_PREVIEW_ROWS))
    if not head:
        raise InputError("there is no table in it")
    if sum(len(cell) + 1 for cell in head[-1][1]) * _PREVIEW_ROWS < 10 * _PREVIEW_CHARACTERS:
        head += islice(rows, _PREVIEW_ROWS)
    stripped = [[cell.strip() for cell in cells] for _, cells in head]
    position = _header_position(stripped)
    names, body = stripped[position], stripped[position + 1 :]
    used = {index for cells in body for index in _filled(cells)}
    is_short = max(used) == len(names) and 2 * sum(len(cells) > len(names) for cells in body) > len(body)
    names = [""] * is_short + names
    columns = sorted({index for index in used if index < len(names)}.union(_filled(names)))
    header = [names[index] for index in columns]
    if "" in header[1:]:
        raise InputError(
            f"column {columns[header.index('', 1)] + 1} has values but no name in line {head[position][0]}. "
            "Name it, or move the header if it starts one cell too far left"
        )
    preview = [[cells[i] if i < len(cells) else "" for i in columns] for cells in body if cells != names]
    fitted = _fit_rows(chain(head[position + 1 :], rows), names, columns, ragged)
    return Grid(header, preview, fitted, delimiter, is_short)


def _fit_rows(rows: Iterator[Row], names: list[str], columns: list[int], ragged: bool) -> Iterator[Row]:
    """The cells of `columns` in each row, without repeated headers and the notes under the table."""
    width, first = columns[-1] + 1, columns[0]
    unnamed = sorted(set(range(width)).difference(columns))
    for line, cells in rows:
        if len(cells) < width or not cells[width - 1]:
            if _is_note(cells, first):
                continue
            if len(cells) < width and not ragged:
                raise InputError(f"line {line} has {len(cells)} cells, not {width}. Is the file cut short?")
            cells = cells + [""] * (width - len(cells))
        if len(cells) > width or unnamed:
            if extra := [cell for cell in [*cells[width:], *(cells[i] for i in unnamed)] if cell.strip()]:
                raise InputError(
                    f"line {line} has {quoted(extra[0])} outside the columns that the header names. "
                    "Does a cell hold the delimiter without quotes?"
                )
            cells = [cells[index] for index in columns]
        if cells[0].strip() != names[first] or [cell.strip() for cell in cells] != [
            names[i] for i in columns
        ]:
            yield line, cells


def _is_note(cells: list[str], first: int) -> bool:
    """Whether a row is a comment, or a lone cell with a sentence."""
    text = cells[first].strip() if first < len(cells) else ""
    is_alone = all(cell.strip() in MISSING for cell in cells[first + 1 :])
    return is_alone and (text.startswith("#") or (text.count(" ") > 1 and not any(cells[first + 1 :])))
