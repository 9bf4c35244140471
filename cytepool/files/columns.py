"""Give a column of text the type that R would give it, unless that would merge two labels."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from cytepool.files.labels import MISSING
from cytepool.files.numerals import NotANumberError, as_block, is_numeral, to_numbers

_TRUTH = {
    **dict.fromkeys(["TRUE", "True", "true", "T"], True),
    **dict.fromkeys(["FALSE", "False", "false", "F"], False),
}
_FEW_LEVELS = 4
_IDENTIFIER = re.compile(r"0[0-9]+|[0-9]{16,}")


def holds_numbers(cells: Sequence[str]) -> bool:
    """Whether all cells are numbers or missing, and none is an identifier such as 007."""
    return all(is_numeral(cell) and not _IDENTIFIER.fullmatch(cell) for cell in set(cells) - MISSING)


def typed_column(cells: Sequence[str], mark: str, *, are_labels: bool = True) -> Any:
    """Logical, integer, real or text. With `are_labels`, cells such as 1.1 and 1.10 keep the column text."""
    present = set(cells) - MISSING
    if present and present <= _TRUTH.keys() and present not in ({"F"}, {"T"}):
        flags = pd.array([_TRUTH.get(cell) for cell in cells], dtype="boolean")
        return flags if flags.isna().any() else flags.to_numpy(dtype=bool)
    if holds_numbers(cells):
        with suppress(NotANumberError):
            values = to_numbers(as_block(cells), mark)
            if not are_labels or len(np.unique(values[~np.isnan(values)])) == len(present):
                is_whole = all(cell.lstrip("-+").isdigit() for cell in cells)
                return values.astype(np.int64) if is_whole else values
    return [np.nan if cell in MISSING else cell for cell in cells]


def spoilt_numbers(table: pd.DataFrame, unused: pd.DataFrame) -> dict[str, Any]:
    """The measurements of `table` that are text only for a word in the `unused` rows, as numbers.

    Such a row holds units, or a sample that failed. Whole numbers that are few, or mostly consecutive, may be
    the labels of batches or donors, and stay text.
    """
    found = {}
    for name in table.columns.drop_duplicates(keep=False):
        if not pd.api.types.is_string_dtype(table[name].dtype):
            continue
        cells, others = (
            each[name].astype(str).mask(each[name].isna(), "").tolist() for each in (table, unused)
        )
        if "," in "".join(cells) or not holds_numbers(cells) or all(map(is_numeral, set(others) - MISSING)):
            continue
        numbers = pd.Series(to_numbers(as_block(cells), ".")).dropna().drop_duplicates().sort_values()
        if (numbers % 1).any() or (len(numbers) > _FEW_LEVELS and numbers.diff().median() > 1):
            found[name] = typed_column(cells, ".")
    return found
