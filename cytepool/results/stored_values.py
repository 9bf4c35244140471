"""Labels, tables and options as JSON that comes back with the same types.

The tables of an .h5ad cannot do that: their index must be text, a column's name cannot hold a slash, and
they have no dates. Anything that JSON lacks is an object with one key, which names its kind.
"""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

_LARGEST_INLINE = 5_000


def encode(value: Any, arrays: dict[str, Any]) -> Any:
    """`value` in JSON's types. An unknown kind becomes its text.

    Large arrays of numbers go into `arrays`, where they may be already.

    >>> decode(encode({1: pd.Index([7, 9], name="gene")}, {}), {})[1]
    Index([7, 9], dtype='int64', name='gene')
    """
    if value is None or type(value) in (str, bool, int, float):
        return value
    if value is pd.NA or value is pd.NaT:
        return {"missing": str(value)}
    if isinstance(value, datetime.datetime | np.datetime64):
        return {"time": pd.Timestamp(value).isoformat()}
    if isinstance(value, datetime.date):
        return {"date": value.isoformat()}
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return {"nanoseconds": pd.Timedelta(value).value}
    if isinstance(value, np.generic):
        return encode(value.item(), arrays)
    if isinstance(value, Mapping):
        return {"mapping": [[encode(key, arrays), encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        items = [item if type(item) is str else encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, np.ndarray | pd.Index | pd.Series | pd.DataFrame):
        return _encode_table(value, arrays)
    return str(value)


def _encode_table(value: Any, arrays: dict[str, Any]) -> dict[str, Any]:
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf":
            return {"objects": encode(value.tolist(), arrays)}
        if value.size <= _LARGEST_INLINE and not any(array is value for array in arrays.values()):
            return {"numbers": [value.dtype.name, value.shape, value.ravel().tolist()]}
        key = next((key for key, array in arrays.items() if array is value), str(len(arrays)))
        arrays[key] = value
        return {"array": key}
    if isinstance(value, pd.MultiIndex):
        return {"levels": [encode(value.get_level_values(level), arrays) for level in range(value.nlevels)]}
    if isinstance(value, pd.Index):
        return {"index": [encode(value.name, arrays), _encode_column(value, arrays)]}
    if isinstance(value, pd.Series):
        return {"series": [*encode([value.name, value.index], arrays), _encode_column(value, arrays)]}
    columns = [_encode_column(column, arrays) for _, column in value.items()]
    return {"table": [*encode([value.index, value.columns], arrays), columns]}


def _encode_column(column: pd.Series | pd.Index, arrays: dict[str, Any]) -> list[Any]:
    """Its type's name, and its values."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.array
        return ["category", encode([levels.codes, levels.categories, levels.ordered], arrays)]
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    return [str(column.dtype), encode(column.to_numpy() if is_plain else column.tolist(), arrays)]


def decode(value: Any, arrays: Mapping[str, Any]) -> Any:
    """What `encode` was given."""
    match value:
        case list():
            return [item if type(item) is str else decode(item, arrays) for item in value]
        case {"missing": name}:
            return pd.NaT if name == "NaT" else pd.NA
        case {"time": text}:
            return pd.Timestamp(text)
        case {"date": text}:
            return datetime.date.fromisoformat(text)
        case {"nanoseconds": count}:
            return pd.Timedelta(count)
        case {"mapping": pairs}:
            return dict(decode(pairs, arrays))
        case {"tuple": items}:
            return tuple(decode(items, arrays))
        case {"objects": items}:
            return np.array(decode(items, arrays), dtype=object)
        case {"numbers": [kind, shape, items]}:
            return np.array(items, dtype=kind).reshape(shape)
        case {"array": key}:
            return arrays[key]
        case {"levels": levels}:
            return pd.MultiIndex.from_arrays(decode(levels, arrays))
        case {"index": [name, column]}:
            values = _decode_column(column, arrays)
            return pd.Index(values, dtype=values.dtype, name=decode(name, arrays), tupleize_cols=False)
        case {"series": [name, index, column]}:
            return _decode_column(column, arrays).set_axis(decode(index, arrays)).rename(decode(name, arrays))
        case {"table": [index, names, columns]}:
            index = decode(index, arrays)
            numbered = {place: _decode_column(column, arrays) for place, column in enumerate(columns)}
            return (
                pd.DataFrame(numbered, range(len(index)))
                .set_axis(index)
                .set_axis(decode(names, arrays), axis=1)
            )
        case dict():
            raise ValueError(f"a value of the unknown kind {list(value)}")
    return value


def _decode_column(column: list[Any], arrays: Mapping[str, Any]) -> pd.Series:
    kind, values = column[0], decode(column[1], arrays)
    if kind == "category":
        return pd.Series(pd.Categorical.from_codes(*values))
    # pandas 2 takes the name of pandas 3's type for an order to turn missing values into text.
    return pd.Series(values, dtype=None if kind == "str" else kind)
