"""A header that is one short lacks its first heading, as R writes it, or its last, as over added notes."""

import numpy as np

from cytepool.files.headings import is_annotation, is_covariate, is_row_name, is_textual
from cytepool.files.numerals import NO_NUMBER, is_mostly_numeric, is_numeral

_SEXES = {"f", "m", "female", "male", "na"}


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
