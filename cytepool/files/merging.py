"""Merge a column of the user's table with the one of that name that came with the data."""

import numpy as np
import pandas as pd

from cytepool.arrays import Flags
from cytepool.errors import InputError, quoted
from cytepool.files.labels import tidy_labels
from cytepool.formula import level_label


def as_texts(values: pd.Series | pd.Index) -> pd.Series:
    """Each value as it is spelt in a level. The rows are numbered."""
    return pd.Series(values.astype(object)).map(level_label, na_action="ignore").reset_index(drop=True)


def agree(first: pd.Series, second: pd.Series) -> Flags:
    """Where two columns have the same text, the same number in single precision, or both nothing."""
    agrees = as_texts(first).fillna("").to_numpy(object) == as_texts(second).fillna("").to_numpy(object)
    if first.dtype.kind == "f" or second.dtype.kind == "f":
        numbers = (
            pd.to_numeric(as_texts(each), errors="coerce").to_numpy(np.float32) for each in (first, second)
        )
        agrees |= np.equal(*numbers)
    return agrees


def merged_column(ours: pd.Series, given: pd.Series, keys: pd.Series, holder: str) -> pd.Series:
    """A column that both have. Each fills the other's gaps, and the table gives the type and the levels."""
    ours, given = tidy_labels(ours), tidy_labels(given)
    clashes = np.flatnonzero(ours.notna() & given.notna() & ~agree(ours, given))
    if len(clashes):
        key, mine, theirs = (quoted(each.iloc[clashes[0]]) for each in (keys, ours, given))
        raise InputError(
            f"The table contradicts the {holder}: the {keys.name} {key} has the {ours.name} {theirs} in the "
            f"table and {mine} in the {holder}. Correct it, or drop or rename that column of the table"
        )
    if not (gaps := given.isna() & ours.notna()).any():
        return given
    merged = pd.Series(np.where(gaps, ours.astype(object), given.astype(object)), ours.index).infer_objects()
    if not isinstance(given.dtype, pd.CategoricalDtype):
        return merged
    levels = given.cat.categories.union(pd.Index(merged.dropna().unique()), sort=False)
    return merged.astype(pd.CategoricalDtype(levels, given.cat.ordered))
