"""Labels by every route: which text is missing, which spellings are one, and notes that list labels."""

import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from cytepool.errors import InputError, listing, quoted, suggestion
from cytepool.formula.spelling import is_number

MISSING = frozenset({"", "NA", "<NA>", "NaN", "nan", "#N/A"})
"""The text that stands for a missing value. "None" and "null" do not: they name treatments and genotypes."""

_FORMULA = re.compile(r"'*(?:\s*[-+=@\uff0b\uff0d\uff1d\uff20]|[\t\r])")
NOTES = "cytepool_notes"
"""The key of the notes in a sample table's `attrs`."""


def tidy_text(text: str) -> str:
    """Text without outer spaces, and with each accented letter in one spelling."""
    return unicodedata.normalize("NFC", text.strip())


def tidy_labels(column: pd.Series) -> pd.Series:
    """A column with its text as a file would give it: tidy, and missing where it is one of `MISSING`.

    Categories keep their order, and other values are left alone.

    Args:
        column: A column of a sample table.

    Returns:
        The tidy column, or `column` itself if nothing changes.

    >>> import pandas as pd
    >>> tidy_labels(pd.Series([" a", "NA", "a"])).tolist()
    ['a', nan, 'a']
    """
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if column.dtype.kind != "O":
        return column
    cells = (column.cat.categories if is_categorical else column).tolist()
    texts = {each for each in cells if isinstance(each, str)}
    tidied = {text: np.nan if tidy_text(text) in MISSING else tidy_text(text) for text in texts}
    if all(old == new for old, new in tidied.items()):
        return column
    if not is_categorical:
        return column.map(lambda each: tidied[each] if isinstance(each, str) else each)
    codes, levels = pd.Index([tidied.get(each, each) for each in column.cat.categories]).factorize()
    values = pd.Categorical.from_codes(np.append(codes, -1)[column.cat.codes], levels, column.cat.ordered)
    return pd.Series(values, index=column.index, name=column.name)


def escape_formula(text: str) -> str:
    """`text`, after an apostrophe if a spreadsheet would run it as a formula."""
    return "'" + text if _FORMULA.match(text) and text not in ("+", "-") and not is_number(text) else text


def position_of(name: str, names: Sequence[object], kind: str = "column") -> int:
    """Where a name that the user gave is, in any letter case if only one fits."""
    texts = list(map(str, names))
    alike = [index for index, text in enumerate(texts) if text.casefold() == str(name).casefold()]
    if name not in texts and len(alike) != 1:
        raise InputError(
            f"there is no {kind} {quoted(name)}.{suggestion(name, texts)} The {kind}s are "
            f"{listing(texts, 20)}"
        )
    return texts.index(name) if name in texts else alike[0]


def note_on(names: Collection[object], fate: str) -> list[str]:
    """A note of what became of `names`, or none if there are none."""
    return [f"{fate}: {listing(names)}"] if len(names) else []


def noted(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The table, with more notes in its `attrs`."""
    if notes:
        table.attrs[NOTES] = (*table.attrs.get(NOTES, ()), *notes)
    return table
