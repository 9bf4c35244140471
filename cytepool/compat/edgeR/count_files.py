"""Files with a row for each gene and a column of one sample's counts, as `readDGE` reads them.

The files repeat the same genes, so the names are compared as bytes, and each becomes a string only once.
"""

import codecs
import lzma
import re
import warnings
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cytepool.arrays import Floats, Integers
from cytepool.errors import InputError, listing, quoted
from cytepool.files.records import COMPRESSIONS
from cytepool.runtime.compiled import inline, kernel

Bytes = NDArray[np.uint8]

_NEWLINE, _RETURN, _QUOTE, _SPACE, _TAB, _POINT, _ZERO = b'\n\r" \t.0'
_NONE = -1
_FNV_PRIME = 0x100000001B3
_EXACT_DIGITS = 15
"""A number of so many digits, divided by a power of ten, is rounded correctly."""


class Layout(NamedTuple):
    """The arguments of `readDGE` that say how its files are laid out."""

    columns: Any
    header: bool
    sep: str
    skip: int
    comment_char: str


def read_counts(files: Iterable[Path], layout: Layout) -> tuple[list[str], NDArray[Any]]:
    """The genes of all files in the order in which they first appear, and their counts by file and gene."""
    if len(layout.columns) != 2:
        raise InputError(
            f"columns must be two columns, for the genes and their counts, got {layout.columns!r}"
        )
    for name, mark in ("sep", layout.sep), ("comment_char", layout.comment_char):
        if len(mark.encode()) > 1:
            raise InputError(f"{name} must be one plain character or '', got {mark!r}")
    genes: list[str] = []
    read, known, last_names = [], b"", None
    for file in files:
        try:
            names, values = _two_columns(file, layout)
            if names != last_names:
                rows, distinct = _number_lines(
                    np.frombuffer(known + names, np.uint8), len(genes) + len(values)
                )
                rows, last_names, added = rows[len(genes) :], names, distinct[len(known) :].tobytes()
                known += added
                genes += _lines(added)
                if len(repeated := np.flatnonzero(np.bincount(rows) > 1)):
                    raise InputError(f"it lists {listing([genes[row] for row in repeated])} more than once")
        except (OSError, ValueError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{file} cannot be read: {error}") from None
        read.append((rows, values))
    counts = np.zeros((len(read), len(genes)), np.result_type(*{values.dtype for _, values in read}))
    for sample, (rows, values) in zip(counts, read, strict=True):
        sample[rows] = values
    return genes, counts


def _lines(text: bytes) -> list[str]:
    return text.decode().split("\n")[:-1]


def _two_columns(file: Path, layout: Layout) -> tuple[bytes, NDArray[Any]]:
    """A file's genes, each followed by a newline, and their counts."""
    with getattr(COMPRESSIONS.get(file.suffix.lower()), "open", open)(file.expanduser(), "rb") as stream:
        text = stream.read().removeprefix(codecs.BOM_UTF8) + b"\n"
    text = re.sub(rb"\A(?:[^\r\n]*(?:\r\n?|\n)){0,%d}" % layout.skip, b"", text) if layout.skip else text
    marks = (ord(mark) if mark else _NONE for mark in (layout.sep, layout.comment_char))
    cells, starts, rows, is_closed = _split(np.frombuffer(text, np.uint8), *marks)

    def cells_of(row: int) -> list[str]:
        return _lines(cells[starts[rows[row]] : starts[rows[row + 1]]].tobytes())

    if not is_closed:
        raise InputError(f'its row {len(rows)} opens a quote (") and does not close it')
    headings, first = cells_of(0) if len(rows) > 1 else [], int(bool(layout.header))
    if len(rows) - 1 <= first:
        raise InputError("it has no row of counts")
    widths = np.diff(rows)
    unnamed = int(widths[first] == widths[0] + 1)  # As in R, a column without a heading is not counted.
    if widths.max() > widths[0] + unnamed:
        row = int(widths.argmax())
        raise InputError(
            f"the row of {quoted(cells_of(row)[0])} has {widths[row]} cells, but the first row has "
            f"{widths[0]}. If that is a title or a comment, pass skip or comment_char"
        )
    known: dict[Any, int] = {number + 1: number for number in range(len(headings))}
    known |= {name: headings.index(name) for name in headings if layout.header}
    if any(column not in known for column in layout.columns):
        raise InputError(
            f"it has no columns {listing(layout.columns)}, only {listing(headings)}. Is sep right?"
        )
    gene, count = (known[column] for column in layout.columns)
    names, numerals = (_column(cells, starts, rows[first:], column + unnamed) for column in (gene, count))
    values, are_whole = _plain_numbers(numerals, len(widths) - first)
    if np.isnan(values.min()):
        values, are_whole = _other_numbers(_lines(numerals.tobytes()), values, names.tobytes()), False
    if layout.header and headings[count].isdecimal():
        warnings.warn(
            f"The first line of {file} was read as a header, but looks like a gene. Pass header=False",
            stacklevel=4,
        )
    return names.tobytes(), values.astype(np.int64) if are_whole else values


def _other_numbers(numerals: list[str], values: Floats, names: bytes) -> Floats:
    """Fill in the counts that are not plain digits, such as 1e+05."""
    for row in np.flatnonzero(np.isnan(values)).tolist():
        try:
            values[row] = float(numerals[row].replace("_", "?"))  # Python alone takes 1_000 for a number.
        except ValueError:
            values[row] = np.nan
        if not 0 <= values[row] < np.inf:
            raise InputError(f"it has {quoted(numerals[row])} as the count of {quoted(_lines(names)[row])}")
    return values


@kernel
def _split(text: Bytes, separator: int, comment: int) -> tuple[Bytes, Integers, Integers, bool]:
    """Cut text that ends in a newline into cells. Without a separator, any run of spaces and tabs is one.

    Returns the cells without their quotes, each followed by a newline; where each cell starts; the first
    cell of each row that is not blank; and whether every quote is closed on its line.
    """
    is_separator = np.zeros(256, dtype=np.bool_)
    is_separator[np.array([_SPACE, _TAB]) if separator == _NONE else np.array([separator])] = True
    ends_cell = is_separator.copy()
    ends_cell[_NEWLINE] = ends_cell[_RETURN] = ends_cell[_NEWLINE if comment == _NONE else comment] = True
    most = 1
    for byte in text:
        most += ends_cell[byte]
    cells, starts, rows = np.empty(len(text), np.uint8), np.zeros(most, np.int64), np.zeros(most, np.int64)
    at = size = n_cells = n_rows = 0
    while at < len(text):
        is_quoted = text[at] == _QUOTE
        while text[at] == _QUOTE:
            if at > 0 and text[at - 1] == _QUOTE:  # Within quotes, two quotes stand for one.
                cells[size], size = _QUOTE, size + 1
            at += 1
            while text[at] != _QUOTE:
                if text[at] == _NEWLINE:
                    return cells, starts, rows[: n_rows + 1], False
                cells[size], size, at = text[at], size + 1, at + 1
            at += 1
        while not ends_cell[text[np.uint64(at)]]:
            cells[np.uint64(size)], size, at = text[np.uint64(at)], size + 1, at + 1
        is_last = not is_separator[text[at]]
        may_be_blank = not is_quoted and (separator == _NONE or (is_last and n_cells == rows[n_rows]))
        if may_be_blank and _is_blank(cells, starts[n_cells], size):
            size = starts[n_cells]
        else:
            cells[size], size, n_cells = _NEWLINE, size + 1, n_cells + 1
            starts[n_cells] = size
        if is_last and n_cells > rows[n_rows]:
            n_rows += 1
            rows[n_rows] = n_cells
        while is_last and text[at] != _NEWLINE and text[at] != _RETURN:
            at += 1
        at += 1
    return cells, starts, rows[: n_rows + 1], True


@inline
def _is_blank(cells: Bytes, start: int, stop: int) -> bool:
    while start < stop and (cells[start] == _SPACE or cells[start] == _TAB):
        start += 1
    return start == stop


@kernel
def _column(cells: Bytes, starts: Integers, rows: Integers, column: int) -> Bytes:
    """The cells of one column, each followed by a newline. A row that is too short has an empty one."""
    result, size = np.empty(len(cells), np.uint8), 0
    for row in range(len(rows) - 1):
        cell = rows[row] + column
        if cell < rows[row + 1]:
            for at in range(starts[cell], starts[cell + 1] - 1):
                result[np.uint64(size)], size = cells[np.uint64(at)], size + 1
        result[size], size = _NEWLINE, size + 1
    return result[:size]


@kernel
def _plain_numbers(lines: Bytes, count: int) -> tuple[Floats, bool]:
    """Each line's number, or NaN unless it is digits and perhaps a point; and whether none has a point."""
    values, are_whole, at = np.empty(count), True, 0
    for row in range(count):
        whole, divisor, digits, points, others = 0, 1.0, 0, 0, 0
        while lines[np.uint64(at)] != _NEWLINE:
            byte = lines[np.uint64(at)]
            if _ZERO <= byte <= _ZERO + 9:
                whole, digits = 10 * whole + (byte - _ZERO), digits + 1
                divisor *= 10 if points else 1
            else:
                points, others = points + 1, others + (byte != _POINT)
            at += 1
        is_plain = 0 < digits <= _EXACT_DIGITS and points <= 1 and not others
        values[row] = whole / divisor if is_plain else np.nan
        are_whole &= points == 0
        at += 1
    return values, are_whole


@kernel
def _number_lines(lines: Bytes, count: int) -> tuple[Integers, Bytes]:
    """Number equal lines alike, in order of appearance, and give the distinct ones. This is a hash table."""
    mask = 2 ** int(np.log2(count) + 2) - 1
    slots, numbers = np.full(mask + 1, _NONE, np.int32), np.empty(count, np.int64)
    distinct, starts = np.empty(len(lines), np.uint8), np.zeros(count + 1, np.int64)
    at = n_distinct = 0
    for line in range(count):
        start, stop, code = starts[n_distinct], starts[n_distinct], 0
        while stop == start or distinct[np.uint64(stop - 1)] != _NEWLINE:
            byte = distinct[np.uint64(stop)] = lines[np.uint64(at)]
            code, stop, at = (code ^ byte) * _FNV_PRIME, stop + 1, at + 1
        slot = (code ^ code >> 32) & mask
        while slots[slot] != _NONE and not _are_same(distinct, starts[slots[slot]], start):
            slot = (slot + 1) & mask
        if slots[slot] == _NONE:
            slots[slot], n_distinct = n_distinct, n_distinct + 1
            starts[n_distinct] = stop
        numbers[line] = slots[slot]
    return numbers, distinct[: starts[n_distinct]]


@inline
def _are_same(lines: Bytes, first: int, second: int) -> bool:
    """Whether the lines that start at these two places are equal."""
    while lines[np.uint64(first)] == lines[np.uint64(second)] != _NEWLINE:
        first, second = first + 1, second + 1
    return lines[first] == lines[second]
