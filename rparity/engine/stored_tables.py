"""Sample tables as JSON, keeping what decides a column's coding: its type, levels and gaps."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from cytepool.errors import InputError

_TYPES = {"boolean": "logical", "integer": "integer", "floating": "number", "string": "text"}
_TYPES |= {"mixed-integer-float": "number", "empty": "number"}
_DTYPES = {"logical": "bool", "integer": "int64", "number": "float64", "text": "object"}
_DTYPES_WITH_GAPS = _DTYPES | {"logical": "boolean", "integer": "Int64"}


def table_to_json(table: pd.DataFrame) -> dict[str, Any]:
    """`table` as lists and dicts.

    >>> table_to_json(pd.DataFrame({"age": [31.5, None]}, index=["a", "b"]))
    {'index': ['a', 'b'], 'columns': [{'name': 'age', 'type': 'number', 'values': [31.5, None]}]}
    """
    columns = [{"name": name, **_column_to_json(column)} for name, column in table.items()]
    return {"index": [str(name) for name in table.index], "columns": columns}


def table_from_json(content: Mapping[str, Any]) -> pd.DataFrame:
    """The inverse of `table_to_json`."""
    columns = {column["name"]: _column_from_json(column) for column in content["columns"]}
    table = pd.DataFrame(columns, index=range(len(content["index"])))
    return table.set_axis(pd.Index(content["index"], dtype=object))


def _column_to_json(column: pd.Series) -> dict[str, Any]:
    values = [None if pd.isna(value) else value for value in column.astype(object).tolist()]
    if isinstance(column.dtype, pd.CategoricalDtype):
        kind = "ordered" if column.cat.ordered else "factor"
        return {"type": kind, "levels": column.cat.categories.tolist(), "values": values}
    inferred = pd.api.types.infer_dtype(column, skipna=True)
    if inferred not in _TYPES:
        raise InputError(f"column {column.name!r} must hold numbers, text or logicals, not {inferred} values")
    return {"type": _TYPES[inferred], "values": values}


def _column_from_json(column: Mapping[str, Any]) -> pd.Series:
    values, kind = column["values"], column["type"]
    if kind in ("factor", "ordered"):
        return pd.Series(pd.Categorical(values, column["levels"], ordered=kind == "ordered"))
    return pd.Series(values, dtype=(_DTYPES_WITH_GAPS if None in values else _DTYPES)[kind])
