"""Whether one of R's values is another, or a choice of its rows and columns."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cytepool.arrays import Integers
from rparity.analyses.calls.tables import are_numbers, texts
from rparity.analyses.calls.values import fields_of, is_labelled, r_labels

_PARSING = 1e-12
"""R and pandas can read the same digits as slightly different numbers."""


class Selection(NamedTuple):
    """The positions of the rows and of the columns."""

    rows: Integers
    columns: Integers


def is_whole(places: Integers, count: int) -> bool:
    """Whether the positions choose everything, in order."""
    return np.array_equal(places, np.arange(count))


def is_numeric(vector: Any) -> bool:
    """Whether a vector holds numbers or logicals."""
    return vector.dtype.kind in "biuf"


def same_values(ours: Any, theirs: Any) -> bool:
    """Whether two vectors or matrices hold the same, whatever their labels and types. NaN equals NaN."""
    if np.shape(ours) != np.shape(theirs):
        return False
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.size > 200 and not same_values(ours.flat[:50], theirs.flat[:50]):
        return False
    if is_numeric(ours) and is_numeric(theirs):
        return np.array_equal(ours, theirs) or np.allclose(
            ours * 1.0, theirs * 1.0, _PARSING, 0, equal_nan=True
        )
    return np.array_equal(ours, theirs) or np.array_equal(texts(ours.ravel()), texts(theirs.ravel()))


def levels_of(vector: Any) -> tuple[list[str], bool] | None:
    """A factor's levels, and whether they are ordered."""
    dtype = getattr(vector, "dtype", None)
    return (
        (texts(dtype.categories).tolist(), bool(dtype.ordered))
        if isinstance(dtype, pd.CategoricalDtype)
        else None
    )


def same(ours: Any, theirs: Any) -> bool:
    """Whether two values are equal, in R's labels and levels too."""
    if ours is theirs or ours is None or theirs is None:
        return ours is theirs
    if (fields := fields_of(theirs)) is not None:
        own = fields_of(ours) or {}
        return list(own) == list(fields) and all(same(own[name], item) for name, item in fields.items())
    if isinstance(theirs, list) and isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(same, ours, theirs))
    if isinstance(theirs, pd.DataFrame | pd.Series):
        if np.shape(ours) != theirs.shape or not isinstance(ours, type(theirs)):
            return False
        if not all(r_labels(a).equals(r_labels(b)) for a, b in zip(ours.axes, theirs.axes, strict=True)):
            return False
        if isinstance(theirs, pd.DataFrame) and not are_numbers(theirs).all():
            return all(same(ours.iloc[:, place], theirs.iloc[:, place]) for place in range(theirs.shape[1]))
    return levels_of(ours) == levels_of(theirs) and same_values(np.atleast_1d(ours), np.atleast_1d(theirs))


def selection(source: pd.DataFrame, table: pd.DataFrame) -> Selection | None:
    """Where a table's values are in another, which may name the rows or the columns otherwise."""
    if table.empty or len(table) > 2 * len(source) or table.shape[1] > source.shape[1]:
        return None
    for rows in _row_choices(source, table):
        if (columns := _columns(source, rows, table)) is not None:
            return Selection(rows, columns)
    return None


def _row_choices(source: pd.DataFrame, table: pd.DataFrame) -> Any:
    """By their names, by their places, and by their values."""
    if is_labelled(table.index) and is_labelled(source.index):
        labels = r_labels(source.index)
        if labels.is_unique and (rows := labels.get_indexer(r_labels(table.index))).min() >= 0:
            yield rows
            return
    if len(table) == len(source):
        yield np.arange(len(table))
        return
    is_alike = 1 < table.shape[1] == source.shape[1] and all(map(is_numeric, (source.iloc[0], table.iloc[0])))
    if is_alike and np.isin(table.iloc[0, 0], source.iloc[:, 0]):
        rows = _row_keys(source).get_indexer(_row_keys(table))
        yield from [rows] if rows.min() >= 0 else []


def _row_keys(table: pd.DataFrame) -> pd.Index:
    """Equal rows are told apart by their turn."""
    hashes = pd.util.hash_pandas_object(table.astype(float).reset_index(drop=True), index=False)
    return pd.MultiIndex.from_arrays([hashes, hashes.groupby(hashes).cumcount()])


def _columns(source: pd.DataFrame, rows: Integers, table: pd.DataFrame) -> Integers | None:
    """For each column, the one of its name, or else the next that has its values."""
    found: list[int] = []
    names, start = source.columns.tolist(), source.iloc[rows[:20]].to_numpy(dtype=object)
    for place, name in enumerate(table.columns):
        column = table.iloc[:, place].array
        after = found[-1] + 1 if found else 0
        others = [*([names.index(name)] if name in names else []), *range(after, len(names)), *range(after)]
        for other in others:
            if (
                other not in found
                and same_values(pd.Series(start[:, other]).infer_objects(), column[:20])
                and same_values(source.iloc[:, other].array[rows], column)
            ):
                found.append(other)
                break
        else:
            return None
    return np.array(found)
