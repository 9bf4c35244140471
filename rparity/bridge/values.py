"""Values on their way to R and back. Nothing here builds R code out of data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cytepool.formula import Formula
from rparity.bridge.worker import NUMBERS, Node

_MISSING = {
    "logical": -(2**31),
    "integer": -(2**31),
    "double": np.uint64(0x7FF80000000007A2).view(np.float64),
}
"""R's NA of each type."""


@dataclass(frozen=True, eq=False)
class Matrix:
    """Marks a table that R is to get as a numeric matrix with row and column names.

    >>> Matrix(pd.DataFrame([[1.0, 2.0]], index=["gene"], columns=["a", "b"])).frame.shape
    (1, 2)
    """

    frame: pd.DataFrame


def arguments_to_r(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Node:
    """R's list of a call's arguments."""
    names = [""] * len(args) + list(kwargs)
    return "list", [_to_r(value) for value in (*args, *kwargs.values())], {"names": _texts(names)}


def from_r(node: Node) -> Any:
    """The Python object for what R's `plain` returned."""
    if node is None:
        return None
    kind, content, attributes = node
    if kind == "list":
        items = [from_r(item) for item in content]
        return dict(zip(from_r(attributes["names"]), items, strict=True)) if "names" in attributes else items
    if kind == "character":
        array = np.array(content, dtype=object)
    elif kind == "double":
        array = np.frombuffer(content, np.float64).copy()
        array[np.isnan(array)] = np.nan  # R's NA may be a signalling NaN, on which numpy warns.
    else:
        array = np.frombuffer(content, np.int32).astype(bool if kind == "logical" else np.int64)
    return array.reshape(from_r(attributes["dim"]), order="F") if "dim" in attributes else array


def _to_r(value: Any) -> Node:
    if value is None:
        return None
    if isinstance(value, Formula):
        return "character", [str(value)], {"class": _texts(["formula_text"])}
    if isinstance(value, Matrix):
        labels: Node = "list", [_texts(value.frame.index), _texts(value.frame.columns)], {}
        return _array(value.frame.to_numpy(dtype=float), dimnames=labels)
    if isinstance(value, pd.DataFrame):
        table = {"names": value.columns, "row.names": value.index, "class": ["data.frame"]}
        columns = [_column(column) for _, column in value.items()]
        return "list", columns, {name: _texts(texts) for name, texts in table.items()}
    if isinstance(value, Mapping):
        return "list", [_to_r(item) for item in value.values()], {"names": _texts(value)}
    if isinstance(value, pd.Series):
        return _column(value)
    return _array(np.asarray(value))


def _texts(labels: Iterable[Any]) -> Node:
    return "character", [str(label) for label in labels], {}


def _array(array: np.ndarray, present: np.ndarray | None = None, **attributes: Node) -> Node:
    """A vector or array. With `present`, the values go where it is true, and NA everywhere else."""
    flat = array.ravel(order="F")
    kind = _kind(flat)
    values = flat.astype(NUMBERS.get(kind, object))
    if present is not None:
        values, known = np.full(len(present), _MISSING.get(kind), values.dtype), values
        values[present] = known
    if array.ndim > 1:
        attributes = {"dim": _array(np.array(array.shape)), **attributes}
    if kind == "character":
        return kind, [None if text is None else str(text) for text in values], attributes
    return kind, values.tobytes(), attributes


def _kind(flat: np.ndarray) -> str:
    if flat.dtype.kind in "iu" and ((flat > -(2**31)) & (flat < 2**31)).all():
        return "integer"
    if flat.dtype.kind in "iuf":
        return "double"
    if flat.dtype.kind == "b":
        return "logical"
    if all(isinstance(item, str) for item in flat):
        return "character"
    raise TypeError(f"R cannot be given an array of {flat.dtype}")


def _column(column: pd.Series) -> Node:
    """Text stays text, so that R finds the order of its levels by itself."""
    present = column.notna().to_numpy()
    if isinstance(column.dtype, pd.CategoricalDtype):
        classes = ["ordered", "factor"] if column.cat.ordered else ["factor"]
        factor = {"levels": _texts(column.cat.categories), "class": _texts(classes)}
        return _array(column.cat.codes.to_numpy(dtype=int)[present] + 1, present, **factor)
    # numpy would turn the numbers of a mixed column into text.
    mixed = pd.api.types.infer_dtype(column, skipna=True) in ("string", "mixed", "mixed-integer")
    return _array(np.array(column[present].tolist(), dtype=object if mixed else None), present)
