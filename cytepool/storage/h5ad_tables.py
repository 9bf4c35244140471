"""The tables of an .h5ad file, which hold fewer kinds of names and values than those of pandas do."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pandas.arrays import BooleanArray, IntegerArray

from cytepool.formula import sorted_levels

_RESERVED = ("_index", "", ".", "..")
"""Names that mean something else to anndata or to HDF5. A column gets an underscore after such a name."""

_NUMBERS = ("integer", "floating", "mixed-integer-float", "boolean")


def storable(table: pd.DataFrame) -> pd.DataFrame:
    """The table with the names and types that every release of anndata writes and reads."""
    columns = {}
    for label, column in table.items():
        name = _text(label).replace("/", "_")
        while name in _RESERVED or name in columns:
            name += "_"
        columns[name] = _storable_column(column).array
    heading = table.index.name
    is_usable = isinstance(heading, str) and heading == _text(heading).replace("/", "_")
    heading = heading if is_usable and heading not in (*columns, *_RESERVED) else None
    return pd.DataFrame(columns, index=pd.Index(list(map(_text, table.index)), dtype=object, name=heading))


def table_record(exact: pd.DataFrame, stored: pd.DataFrame) -> dict[str, Any]:
    """What `restored` needs to give back the `exact` table, which goes into the file as `stored`."""
    columns = {name: _checksum(column) for name, column in stored.items()}
    return {"exact": exact, "index": _checksum(stored.index), "columns": columns}


def restored(table: pd.DataFrame, record: Mapping[str, Any]) -> pd.DataFrame:
    """A table from a file, with its own names and types again. What another tool changed stays changed."""
    exact, places = record["exact"], {name: place for place, name in enumerate(record["columns"])}
    if _checksum(table.index) != record["index"]:
        return table
    names, columns = [], {}
    for number, (name, column) in enumerate(table.items()):
        is_same = _checksum(column) == record["columns"].get(name)
        names.append(exact.columns[places[name]] if is_same else name)
        columns[number] = (exact.iloc[:, places[name]] if is_same else column).set_axis(range(len(table)))
    labels = exact.columns if names == list(exact.columns) else pd.Index(names, tupleize_cols=False)
    return pd.DataFrame(columns, range(len(table))).set_axis(exact.index).set_axis(labels, axis=1)


def _checksum(values: pd.Series | pd.Index) -> int:
    levels = values.dtype.categories if isinstance(values.dtype, pd.CategoricalDtype) else ()
    return zlib.crc32("\0".join(map(str, [*levels, *values])).encode())


def _text(value: object) -> str:
    """HDF5 holds neither a NUL nor half of a surrogate pair."""
    return str(value).replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def _storable_column(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories
        if isinstance(levels.dtype, np.dtype) and levels.dtype.kind in "biuf":
            return column
        codes, texts = pd.factorize(np.array(list(map(_text, levels)), dtype=object))
        kind = pd.CategoricalDtype(pd.Index(texts, dtype=object), column.cat.ordered)
        return pd.Series(pd.Categorical.from_codes(np.append(codes, -1)[column.cat.codes], dtype=kind))
    if column.dtype.kind in "mM":  # The format has no dates. Formulas read them as days, so store those.
        elapsed = column if column.dtype.kind == "m" else column.dt.tz_localize(None) - pd.Timestamp("1970")
        return pd.Series(elapsed.to_numpy() / np.timedelta64(1, "D"))
    if column.dtype == object and pd.api.types.infer_dtype(column) in _NUMBERS:
        with suppress(OverflowError):  # A longer identifier than 64 bits can hold is stored as text.
            column = column.convert_dtypes()
    if column.dtype.kind in "biuf":
        is_known = isinstance(column.dtype, np.dtype) or isinstance(column.array, IntegerArray | BooleanArray)
        return column if is_known else pd.Series(column.to_numpy(np.float64, na_value=np.nan))
    text = pd.Series(list(map(_text, column)), dtype=object).mask(column.isna().to_numpy())
    return (
        text
        if text.notna().all()
        else _storable_column(text.astype(pd.CategoricalDtype(sorted_levels(text))))
    )
