"""What a label is, by every route: which text is missing, and which spellings are one label."""

import re
import unicodedata

import numpy as np
import pandas as pd

from cytepool.formula.spelling import is_number

MISSING = frozenset({"", "NA", "<NA>", "NaN", "nan", "#N/A"})
"""The text that stands for a missing value. "None" and "null" do not: they name treatments and genotypes."""

_FORMULA = re.compile(r"'*(?:\s*[-+=@\uff0b\uff0d\uff1d\uff20]|[\t\r])")


def tidy_text(text: str) -> str:
    """Text without outer spaces, and with each accented letter in one spelling."""
    return unicodedata.normalize("NFC", text.strip())


def tidy_labels(column: pd.Series) -> pd.Series:
    """A column with its text as a file would give it: tidy, and missing where it is one of `MISSING`.

    Categories keep their order, and other values are left alone.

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


def guarded(text: str) -> str:
    """`text`, after an apostrophe if a spreadsheet would run it as a formula."""
    return "'" + text if _FORMULA.match(text) and text not in ("+", "-") and not is_number(text) else text


def unguarded(text: str) -> str:
    """The reverse of `guarded`."""
    return text[1:] if text.startswith("'") and guarded(text[1:]) == text else text
