"""What the text of a cell means: a number, a truth value, or nothing."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Floats

MISSING = frozenset({"", "NA", "NaN", "nan", "#N/A"})

_TRUTH = {
    **dict.fromkeys(["TRUE", "True", "true", "T"], True),
    **dict.fromkeys(["FALSE", "False", "false", "F"], False),
}
_GAPS = " \u00a0\u2009\u202f'\u2019"
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?(?:(?:(?:[1-9][0-9]{{0,2}}(?:[{other}{_GAPS}][0-9]{{3}})+|[0-9]+)(?:[{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|[Ii]nf)"
    )
    for mark, other in _OTHER_MARK.items()
}
_TO_PYTHON = {
    mark: str.maketrans(mark + "\u2212", ".-", other + _GAPS) for mark, other in _OTHER_MARK.items()
}
_IDENTIFIER = re.compile(r"0[0-9]+|[0-9]{16,}")


def is_numeral(cell: str) -> bool:
    """Whether `cell` is a number with either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def is_mostly_numeric(cells: Iterable[str]) -> bool:
    """Whether most of the first cells that are not missing are numbers."""
    flags = list(islice((is_numeral(cell) for cell in cells if cell not in MISSING), 30))
    return 2 * sum(flags) > len(flags)


def proven_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, if some cell is a number with one mark and not with the other."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell.strip())]
            if len(marks) == 1:
                return marks[0]
    return None


def implied_mark(cells: Iterable[str], delimiter: str, *, may_be_counts: bool) -> str | None:
    """The decimal mark where every mark could also separate thousands, as in 1,234. None if in doubt."""
    numerals = {cell for cell in map(str.strip, cells) if is_numeral(cell)}
    marks = [mark for mark in _NUMBER if any(mark in cell for cell in numerals)]
    if len(marks) != 1:
        return None if marks else "."
    if delimiter == ",":
        return "."
    whole = [len(cell.lstrip("-+")) for cell in numerals if cell.lstrip("-+").isdigit()]
    shortest = min(len(cell.lstrip("-+")) - 1 for cell in numerals if marks[0] in cell)
    if max(whole, default=0) >= shortest:  # As large a number is written without a separator.
        return marks[0]
    is_usual = marks[0] == ("," if delimiter == ";" else ".")
    return marks[0] if is_usual and not (whole and may_be_counts) else None


def to_number(cell: str, mark: str) -> float:
    """The number in `cell`, or NaN if it is missing. Anything else raises ValueError."""
    cell = cell.strip()
    if cell in MISSING:
        return np.nan
    if not _NUMBER[mark].fullmatch(cell):
        raise ValueError(cell)
    return float(cell.translate(_TO_PYTHON[mark]))


def to_numbers(cells: Sequence[str], mark: str) -> Floats:
    """`to_number` for each cell, at numpy's speed if all are plain."""
    line = "\t".join(cells)
    if line.isascii() and line.count("\t") == len(cells) - 1 and line.encode().replace(b"\t", b"").isdigit():
        counts = np.fromstring(line, dtype=np.int64, sep="\t")  # Several times faster than reals.
        if len(counts) == len(cells) and counts.max() < np.iinfo(np.int64).max:
            return counts.astype(np.float64)
    if "_" not in line and _OTHER_MARK[mark] not in line:  # Python would read 1_2 as twelve.
        plain = [cell.replace(",", ".") for cell in cells] if mark == "," else cells
        with suppress(ValueError):
            return np.array(plain, dtype=np.float64)
        with suppress(ValueError):
            return np.array(["nan" if cell in MISSING else cell for cell in plain], dtype=np.float64)
    return np.array([to_number(cell, mark) for cell in cells], dtype=np.float64)


def holds_numbers(cells: Iterable[str]) -> bool:
    """Whether all cells are numbers or missing, and none is an identifier such as 007."""
    return all(is_numeral(cell) and not _IDENTIFIER.fullmatch(cell) for cell in set(cells) - MISSING)


def typed_column(cells: Sequence[str], mark: str) -> Any:
    """Logical, integer, real or text, as R's `read.table` would choose."""
    present = set(cells) - MISSING
    if present and present <= _TRUTH.keys() and present not in ({"F"}, {"T"}):
        flags = pd.array([_TRUTH.get(cell) for cell in cells], dtype="boolean")
        return flags if flags.isna().any() else flags.to_numpy(dtype=bool)
    if holds_numbers(present):
        with suppress(ValueError):
            values = to_numbers(cells, mark)
            is_whole = all(cell.lstrip("-+").isdigit() for cell in cells)
            return values.astype(np.int64) if is_whole else values
    return [np.nan if cell in MISSING else cell for cell in cells]
