"""Labels, tables and options as JSON that comes back with the same types.

The tables of an .h5ad cannot do that: their index must be text, a column's name cannot hold a slash, and
they have no dates. Anything that JSON lacks is an object with one key, which names its kind.
"""

import datetime
import decimal
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

_LARGEST_INLINE = 5_000


def to_json(value: Any, arrays: dict[str, Any]) -> str:
    """`value` as text. Its large arrays of numbers go into `arrays`, where they may be already.

    >>> from_json(to_json({1: pd.Index([7, 9], name="gene")}, {}), {})[1]
    Index([7, 9], dtype='int64', name='gene')
    """
    return json.dumps(encode(value, arrays), separators=(",", ":"))


def from_json(text: str, arrays: Mapping[str, Any]) -> Any:
    """What `to_json` was given. Only JSON and arrays are read, so a file cannot run code."""
    return decode(json.loads(text), arrays)


def encode(value: Any, arrays: dict[str, Any]) -> Any:
    """`value` in JSON's types. A kind that neither pandas nor Python's own types have becomes its text."""
    if value is None or type(value) in (str, bool, int, float):
        return value
    if isinstance(value, np.datetime64 | datetime.datetime) and value is not pd.NaT:
        value = pd.Timestamp(value)
    elif isinstance(value, np.timedelta64 | datetime.timedelta):
        value = pd.Timedelta(value)
    elif isinstance(value, np.generic):
        return encode(float(value) if isinstance(value, np.floating) else value.item(), arrays)
    if isinstance(value, Mapping):
        return {"mapping": [[encode(key, arrays), encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        items = [item if type(item) is str else encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, np.ndarray | pd.Index | pd.Series | pd.DataFrame):
        return _encode_table(value, arrays)
    return _encode_scalar(value, arrays)


def _encode_scalar(value: Any, arrays: dict[str, Any]) -> Any:
    if value is pd.NA or value is pd.NaT:
        return {"missing": str(value)}
    match value:
        case pd.Timestamp():
            return {"time": value.isoformat()}
        case pd.Timedelta():
            return {"duration": [int(value.asm8.view(np.int64)), value.unit]}
        case pd.Period():
            return {"period": [value.ordinal, value.freqstr]}
        case pd.Interval():
            return {"interval": encode([value.left, value.right, value.closed], arrays)}
        case datetime.date():
            return {"date": value.isoformat()}
        case datetime.time():
            return {"time of day": value.isoformat()}
        case decimal.Decimal():
            return {"decimal": str(value)}
        case complex():
            return {"complex": [value.real, value.imag]}
        case bytes():
            return {"bytes": value.hex()}
        case set() | frozenset():
            return {"set": encode(list(value), arrays)}
    return str(value)


def _encode_table(value: Any, arrays: dict[str, Any]) -> dict[str, Any]:
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf":
            return {"objects": encode(value.tolist(), arrays)}
        is_small = value.size <= _LARGEST_INLINE and value.itemsize <= 8  # JSON has no longer numbers.
        if is_small and not any(array is value for array in arrays.values()):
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
        case {"time of day": text}:
            return datetime.time.fromisoformat(text)
        case {"nanoseconds": count}:  # As format 1 has a duration.
            return pd.Timedelta(count)
        case {"duration": [count, unit]}:
            return pd.Timedelta(np.timedelta64(count, unit))
        case {"period": [ordinal, frequency]}:
            return pd.Period(ordinal=ordinal, freq=frequency)
        case {"interval": ends}:
            return pd.Interval(*decode(ends, arrays))
        case {"decimal": text}:
            return decimal.Decimal(text)
        case {"complex": pair}:
            return complex(*pair)
        case {"bytes": text}:
            return bytes.fromhex(text)
        case {"set": items}:
            return frozenset(decode(items, arrays))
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
    if (
        kind != "str"
    ):  # pandas 2 takes the name of pandas 3's type for an order to make text of missing values.
        with suppress(TypeError, ValueError, ImportError):  # Not every type can be made from its name.
            return pd.Series(values, dtype=kind)
    return pd.Series(values)
