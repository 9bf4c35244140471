"""Turn text into numbers. A table has one decimal mark, and is refused if that is in doubt."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Floats
from cytepool.errors import InputError, quoted
from cytepool.files.labels import MISSING
from cytepool.files.records import BREAK, SHEET

NO_NUMBER = MISSING | {"null", "NULL"}
"""What is missing among measurements, where GEO's "null" cannot be a genotype."""

_OTHER = {".": ",", ",": "."}
_GAPS = " \u00a0\u2009\u202f'\u2019"
_SIGN = "[-+\u2212]?"
_NUMBER = {
    mark: rf"{_SIGN}(?:(?:(?:[1-9][0-9]{{0,2}}(?:[{other}{_GAPS}][0-9]{{3}})+|[0-9]+)(?:[{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|[Ii]nf)"
    for mark, other in _OTHER.items()
}
_TO_PYTHON = {mark: str.maketrans(mark + "\u2212", ".-", other + _GAPS) for mark, other in _OTHER.items()}
_NUMERAL = re.compile("|".join(_NUMBER.values()))
_DIGITS = f"0123456789{BREAK}".encode()
_EXACTLY: dict[str, Any] = {"float_precision": "round_trip"} if pd.__version__ < "3.1" else {}
"""Before 3.1, pandas gets the last digit wrong unless it is asked."""
_ADVICE = "Write NA if it is missing, or remove the row if it holds headings or units"
_END = f" *(?:{BREAK}|$)"


def is_numeral(cell: str) -> bool:
    """Whether `cell` is a number with either decimal mark."""
    return (cell.isdecimal() and cell.isascii()) or bool(_NUMERAL.fullmatch(cell))


def is_mostly_numeric(cells: Iterable[str]) -> bool:
    """Whether most of the first cells that are not missing are numbers."""
    flags = list(islice((is_numeral(cell) for cell in cells if cell not in NO_NUMBER), 30))
    return 2 * sum(flags) > len(flags)


def decimal_mark(
    blocks: Sequence[str], separator: str, place: Callable[[str], str], *, may_be_counts: bool
) -> str:
    """The decimal mark of the cells in `blocks`, each of which follows a `BREAK`. `place` says where one is.

    Only a cell such as 7.125 can be misread. Its mark separates thousands only on the evidence of a cell such
    as 1.234.567 or 1.234,5, or if it is a comma among the whole numbers of a comma-separated file.
    """

    def find(pattern: str, character: str = "") -> str | None:
        compiled = re.compile(f"{BREAK} *({pattern}){_END}")
        return next((hit[1] for text in blocks if character in text and (hit := compiled.search(text))), None)

    def number(mark: str, character: str, *, only: bool) -> str | None:
        unless = f"(?!{_NUMBER[_OTHER[mark]]}{_END})" * only
        return find(f"(?=[^{BREAK}{character}]*[{character}]){unless}{_NUMBER[mark]}", character)

    def separates_thousands(character: str) -> bool:
        if number(_OTHER[character], character, only=True):
            return True
        return character == separator and may_be_counts and bool(find(r"[0-9]+(?:\.[0-9]*)?"))

    shown = {mark: cell for mark in _OTHER if (cell := number(mark, mark, only=True))}
    open_cells = {
        mark: cell
        for mark in _OTHER
        if mark not in shown and (cell := number(_OTHER[mark], mark, only=False))
    }
    thousands = [mark for mark in open_cells if separates_thousands(mark)]
    marks = (shown | open_cells).keys() - thousands
    if len(marks) > 1 or len(thousands) > 1:
        point, comma = (place((shown | open_cells)[mark]) for mark in _OTHER)
        raise ambiguous_numbers(f"{point} has a point and {comma} a comma, but a table has one decimal mark")
    if thousands or not marks:
        return _OTHER[thousands[0]] if thousands else "."
    (mark,) = marks
    is_usual = mark == ("," if separator == ";" else ".")
    is_safe = is_usual and (separator in (",", SHEET) or not (may_be_counts and find(f"{_SIGN}[0-9]+")))
    if mark in shown or is_safe or find(f"{_SIGN}[1-9][0-9]{{3,}}"):  # Thousands go without a separator here.
        return mark
    cell = open_cells[mark]
    raise ambiguous_numbers(f"{place(cell)} could be {cell.replace(mark, '.')} or {cell.replace(mark, '')}")


def ambiguous_numbers(reason: str) -> InputError:
    """The error for numbers that could be read in two ways."""
    return InputError(
        f"{reason}. Name the decimal mark with decimal='.' or decimal=',' (--decimal, or --samples-decimal "
        "for the sample table)"
    )


def to_numbers(block: str, mark: str, place: Callable[[int], str] = str) -> Floats:
    """The cells that `join_cells` joined, as exact numbers. `place` says where the nth is."""
    if not block.encode().translate(None, _DIGITS) and BREAK * 2 not in block + BREAK:
        counts = np.fromstring(block[1:], dtype=np.int64, sep=BREAK)  # Twice as fast as pandas.
        if counts.max(initial=0) < np.iinfo(np.int64).max:
            return counts.astype(np.float64)
    with suppress(ValueError):  # As one long column, a wide table is parsed as quickly as a tall one.
        column = pd.read_csv(
            io.StringIO(f"0{block}{BREAK}"),
            names=["value"],
            sep="\x02",
            lineterminator=BREAK,
            quoting=csv.QUOTE_NONE,
            skip_blank_lines=False,
            decimal=mark,
            na_values=NO_NUMBER,
            keep_default_na=False,
            low_memory=False,
            **_EXACTLY,
        )["value"]
        if column.dtype.kind in "iuf":
            return column.to_numpy(np.float64)[1:]
    codes, distinct = pd.factorize(np.array(block.split(BREAK)[1:], dtype=object))
    numbers, is_number = np.full(len(distinct), np.nan), re.compile(_NUMBER[mark]).fullmatch
    for code, cell in enumerate(map(str.strip, distinct)):
        if is_number(cell):
            numbers[code] = float(cell.translate(_TO_PYTHON[mark]))
        elif cell not in NO_NUMBER:
            advice = f"The decimal mark here is '{mark}'" if is_numeral(cell) else _ADVICE
            where = place(int(np.argmax(codes == code)))
            raise InputError(f"{quoted(cell)} in {where}, is not a number. {advice}")
    return numbers[codes]


def join_cells(cells: Iterable[str]) -> str:
    """Cells in the form that `decimal_mark` and `to_numbers` take."""
    return BREAK.join(["", *cells])
