"""Find the rectangle of a table among the rows of a file. A heading stays over its column."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, zip_longest

import numpy as np

from cytepool.errors import InputError, quoted
from cytepool.files.headings import is_annotation, is_covariate, is_row_name, is_textual
from cytepool.files.labels import note_on
from cytepool.files.numerals import NO_NUMBER, is_mostly_numeric, is_numeral
from cytepool.files.records import BREAK, SHEET, SHEET_OF_TEXT, Record, cell_text

_CELLS_INSPECTED, _FEWEST_ROWS, _MOST_ROWS = 20_000, 12, 200
_SHEETS = (SHEET, SHEET_OF_TEXT)
_SEXES = {"f", "m", "female", "male", "na"}


@dataclass(frozen=True)
class TextTable:
    """A rectangle of text.

    Attributes:
        header: The headings. A column without one has "".
        rows: The rows below, each as wide as the header.
        separator: What separated the cells.
        notes: What was left out, in words for a summary.
    """

    header: list[str]
    rows: list[Record]
    separator: str
    notes: list[str]

    @cached_property
    def preview(self) -> list[list[str]]:
        """The first cells of each column."""
        return _columns(_first(self.rows), len(self.header))

    def columns(self) -> list[list[str]]:
        """All the cells of each column."""
        return _columns([row.cells for row in self.rows], len(self.header))

    def column(self, index: int) -> list[str]:
        """All the cells of one column."""
        return [cell_text(row.text.rsplit(BREAK, len(self.header) - index)[index > 0]) for row in self.rows]


def _first(records: list[Record]) -> list[list[str]]:
    width = records[len(records) // 2].text.count(BREAK) + 1 if records else 1
    return [record.cells for record in records[: min(_MOST_ROWS, _FEWEST_ROWS + _CELLS_INSPECTED // width)]]


def _columns(rows: list[list[str]], width: int) -> list[list[str]]:
    return list(map(list, zip_longest(*rows, fillvalue=""))) or [[] for _ in range(width)]


def find_table(
    records: list[Record], separator: str, *, ragged: bool, row_names: bool | None = None
) -> TextTable:
    """The table, without the titles above it and the notes below.

    Args:
        records: The rows of the file.
        separator: Its separator.
        ragged: Whether a line may leave off its last cells. In a workbook it always may.
        row_names: If the header lacks one heading: True if it is the first, as R writes it, else False.
    """
    records = [record for record in records if not re.match(r"!(?:Series|Sample|series)_", record.text)]
    records = list(dropwhile(lambda record: record.text.startswith("##"), records))
    if not any(BREAK in record.text for record in records):
        raise InputError("there is no table in it: that needs a header, and rows of at least two cells")
    is_text = separator not in _SHEETS
    position = _header_position(_first(records))
    names = records[position].cells
    rows, notes = _body(records[position + 1 :], names, is_text)
    if _lacks_first_heading(records[position], rows, separator, ragged, row_names):
        names = ["", *names]
        if ragged:
            notes.append("The sample table's header is one short, so its first column is taken as row names")
    width = len(names)
    if not is_text or row_names is False:  # Otherwise a longer row has a stray separator.
        width = max([width, *(row.text.count(BREAK) + 1 for row in rows)])
    names += [""] * (width - len(names))
    least = max(_filled(names)) + 1 if is_text and not ragged else 0
    table = TextTable(names, [_fitted(row, width, least) for row in rows], separator, notes)
    used = [i for i, name in enumerate(names) if name or any(table.preview[i]) or any(table.column(i))]
    if len(used) == width:
        return table
    split = ((row.line, row.text.split(BREAK)) for row in table.rows)
    rows = [Record(line, BREAK.join([cells[index] for index in used])) for line, cells in split]
    return TextTable([names[index] for index in used], rows, separator, notes)


def _filled(cells: list[str]) -> list[int]:
    return [index for index, cell in enumerate(cells) if cell]


def _header_position(rows: list[list[str]]) -> int:
    """The first full row or, if that holds data, the nearest one above that does not and is no title."""
    corner = min(_filled(rows[len(rows) // 2]), default=0)
    sizes = [len({corner, *_filled(cells)}) for cells in rows]
    usual = max(2, sorted(sizes[len(sizes) // 2 :])[len(sizes) // 4])

    def holds_data(position: int) -> bool:
        cells, below = rows[position], [row for row in rows[position + 1 :] if row != rows[position]]
        above, first = ("".join(rows[each][corner : corner + 1]) for each in (position - 1, position))
        return (is_row_name(above) and bool(first) and not is_row_name(first)) or any(
            is_numeral(cells[index]) or any(row[index : index + 1] == [cells[index]] for row in below)
            for index in _filled(cells)[1:]
        )

    def is_title(position: int) -> bool:
        return 2 * len(_filled(rows[position])) < usual or rows[position][0].startswith("#")

    position = next((index for index, size in enumerate(sizes) if size >= usual), 0)
    while position and holds_data(position) and not is_title(position - 1):
        position -= 1
    return position


def _body(records: list[Record], names: list[str], is_text: bool) -> tuple[list[Record], list[str]]:
    """The rows of the table, and notes on those that are comments or repeat the header."""

    def is_alone(record: Record) -> bool:
        return BREAK not in record.text.strip(BREAK + " ")

    def is_remark(index: int) -> bool:
        """Whether a lone cell is set apart by a blank row, or is a line of prose."""
        is_prose = is_text and BREAK not in records[index].text and re.search(r"[\s`]", records[index].text)
        return bool(is_prose) or records[index].line > records[index - 1].line + 1

    end = len(records)
    while end > 1 and is_alone(records[end - 1]):
        end -= 1
    end = next(filter(is_remark, range(max(end, 1), len(records))), len(records))
    rows: list[Record] = []
    left_out, headings = records[end:], set(names)
    for record in records[:end]:
        first = record.text.lstrip(BREAK).partition(BREAK)[0].strip()
        if first in headings and set(record.cells) == headings:
            if record.cells != names:
                raise InputError(f"line {record.line} repeats the header in another order. Align the columns")
            left_out.append(record)
        else:
            is_comment = first.startswith("# " if BREAK in record.text else "#") and is_alone(record)
            is_comment |= bool(re.match(r"#\w+:", first))  # A directive, such as a row of column types.
            (left_out if is_comment else rows).append(record)
    texts = [" ".join(record.cells).strip() for record in sorted(left_out)]
    return rows, note_on(texts, "Left out as notes or repeated headers")


def _lacks_first_heading(
    header: Record, rows: list[Record], separator: str, of_samples: bool, row_names: bool | None
) -> bool:
    """Whether the header is one short, and that is because R wrote row names without a heading."""
    names, body = header.cells, _first(rows)
    start, end = _filled(names)[0], _filled(names)[-1] + 1
    n_beyond = sum(any(cells[end : end + 1]) for cells in body)
    is_short = separator not in _SHEETS and {len(names), *(len(cells) - 1 for cells in body)} == {end}
    columns = _columns(body, 0)
    if n_beyond <= (0 if is_short else len(body) / 2) or any(map(any, columns[:start])):
        return False
    if row_names is not None:
        return row_names
    name, first, second = names[start], columns[start], columns[start + 1]
    if is_short and (n_beyond == len(body) or not of_samples):
        has_quotes_of_r = header.is_quoted and rows[0].is_quoted and not is_row_name(name)
        shows_names = shows_sample_names if of_samples else shows_feature_names
        if has_quotes_of_r or first == second or shows_names(names[start:], columns[start:]):
            return True
    option = " Or pass row_names=False (--no-row-names) for the first reading, or True (--row-names)"
    raise InputError(
        f"column {end + 1} has values but no heading. Either {quoted(name)} heads the column of "
        f"{quoted(first[0])}, or that holds R's row names and {quoted(name)} heads {quoted(second[0])}. Give "
        f"every column a heading.{option if of_samples else ''}"
    )


def _fitted(row: Record, width: int, least: int) -> Record:
    size = row.text.count(BREAK) + 1
    if size < least:
        raise InputError(f"line {row.line} has {size} cells, not {least}. Is the file cut short?")
    if size <= width:
        return Record(row.line, row.text + BREAK * (width - size))
    text, *extra = row.text.rsplit(BREAK, size - width)
    if stray := "".join(extra).strip():
        raise InputError(
            f"line {row.line} has {quoted(stray)} outside the columns that the header names. Does a cell "
            "hold the separator without quotes, or a column lack its heading?"
        )
    return Record(row.line, text)


def shows_sample_names(names: list[str], columns: list[list[str]]) -> bool:
    """Whether a sample table shows that its first column holds R's row names. Either reading could run."""
    as_it_stands, shifted = (sum(map(_fits, names, each)) for each in (columns, columns[1:]))
    if as_it_stands > shifted:
        return False
    first, second = columns[:2]
    is_numbered = set(first) == {str(row + 1) for row in range(len(first))}
    if is_numbered and len(set(second)) == len(second) and not all(map(is_numeral, second)):
        return not any(map(is_row_name, names[1:2]))
    return not is_row_name(names[0]) and (shifted > as_it_stands or is_covariate(names[0]))


def _fits(name: str, cells: list[str]) -> bool:
    """Whether cells plainly belong under a heading, as donor1 does under donor."""
    name, texts = name.casefold(), {cell.casefold() for cell in cells}
    if name in ("sex", "gender"):
        return texts <= _SEXES
    if name in ("age", "rin"):
        return is_mostly_numeric(cells)
    return len(name) > 1 and all(text.startswith(name) for text in texts)


def shows_feature_names(names: list[str], columns: list[list[str]]) -> bool:
    """Whether measurements have R's row names, and not a last column of notes or totals without a heading."""
    numeric = [index for index in range(1, len(columns)) if is_mostly_numeric(columns[index])]
    if not numeric:
        return True
    if is_textual(names[numeric[0] - 1]):
        return False
    if numeric[-1] < len(names):
        return is_textual(names[-1]) or is_annotation(names[-1]) or NO_NUMBER.issuperset(columns[-1])
    counts = np.array([[float(cell) if cell.isdecimal() else np.nan for cell in columns[i]] for i in numeric])
    return not (len(numeric) > 2 and counts.any() and np.array_equal(counts[:-1].sum(axis=0), counts[-1]))
