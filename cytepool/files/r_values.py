"""R's vectors and data.frames as numpy's and pandas's, for rdata to build as it reads a file."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Floats
from cytepool.errors import InputError, listing
from cytepool.files.notes import note_on, noted

_S4_NULL = "\x01NULL\x01"


def read_object(path: Path, extension: str) -> Any:
    """What an .rds or .rda file holds, with None for each function."""
    from rdata import conversion, parser

    class Converter(conversion.SimpleConverter):
        def _convert_next(self, data: Any) -> Any:  # rdata fails on a function without attributes.
            is_function = isinstance(data, parser.RObject) and data.info.type is parser.RObjectType.CLO
            return None if is_function else super()._convert_next(data)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About classes, such as tibbles, that need no care.
        parsed = parser.parse_file(path, extension=extension)
        return Converter(_CONSTRUCTORS, default_encoding="utf-8").convert(parsed)


def slot(content: Any, *names: str) -> Any:
    """A slot of a slot of an S4 object, or None."""
    for name in names:
        holder = vars(content) if isinstance(content, SimpleNamespace) else content
        content = holder.get(name) if isinstance(holder, Mapping) else None
    return None if isinstance(content, str) and content == _S4_NULL else content


def reals(array: Any) -> Floats:
    """Numbers, with NaN for NA."""
    return np.ma.filled(np.ma.asarray(array).astype(np.float64), np.nan)


def dimnames(matrix: Any) -> list[list[str] | None]:
    """The names of the rows and of the columns, or None for each that a matrix lacks."""
    coords = getattr(matrix, "coords", {})
    return [
        coords[axis].values.tolist() if axis in coords else None for axis in getattr(matrix, "dims", "ij")
    ]


def data_frame(content: Any) -> pd.DataFrame | None:
    """A data.frame or Bioconductor's DataFrame, or None for anything else."""
    if isinstance(content, SimpleNamespace) and hasattr(content, "nrows"):
        names = slot(content, "rownames")
        rows = pd.RangeIndex(1, content.nrows[0] + 1) if names is None else names
        return _frame(content.listData or {}, rows)
    return content if isinstance(content, pd.DataFrame) else None


def _frame(columns: Mapping[str, Any], rows: Any) -> pd.DataFrame:
    index = pd.Index(rows if rows.dtype.kind in "iu" else list(map(str, rows)))
    parts = {name: _columns(str(name), column) for name, column in columns.items()}
    frame = pd.DataFrame({name: each for part in parts.values() for name, each in part.items()}, index=index)
    lost = [name for name, part in parts.items() if not part]
    return noted(frame, note_on(lost, "Left out as columns that are no vectors"))


def _columns(name: str, column: Any) -> dict[str, Any]:
    """A vector is one column, and so is the matrix that scale() returns. A wider one is several, as in R."""
    if isinstance(column, SimpleNamespace) and hasattr(column, "lengths"):  # An Rle.
        return {name: _columns(name, column.values)[name].repeat(column.lengths)}
    if isinstance(column, pd.Categorical | pd.Index):
        return {name: column}
    if isinstance(column, pd.DataFrame) or not hasattr(column, "ndim"):
        return {}
    values = getattr(column, "values", column)
    if values.ndim == 2 and values.shape[1] > 1:
        labels = dimnames(column)[1] or range(1, values.shape[1] + 1)
        return {f"{name}.{label}": reals(each) for label, each in zip(labels, values.T, strict=True)}
    values = values.ravel()
    if values.dtype.kind in "UO":
        return {name: np.array([np.nan if each is None else str(each) for each in values], dtype=object)}
    if not np.ma.is_masked(values):
        return {name: np.asarray(values)}
    return {name: pd.array(values.tolist(), dtype="boolean") if values.dtype == bool else reals(values)}


def _data_frame(columns: Any, attributes: Mapping[str, Any]) -> pd.DataFrame:
    if len(columns) < len(attributes.get("names", ())):
        raise InputError("its data.frame has two columns of the same name")
    rows = attributes["row.names"]
    is_automatic = np.ma.is_masked(rows)  # R stores the numbers 1 to n as NA and -n.
    return _frame(columns or {}, pd.RangeIndex(1, abs(rows[1]) + 1) if is_automatic else np.asarray(rows))


def _factor(codes: Any, attributes: Mapping[str, Any]) -> pd.Categorical:
    """A factor's own treatment contrasts choose its reference level. Any others are refused."""
    levels = [None if level is None else str(level) for level in attributes["levels"]]
    values = np.array([None, *levels], dtype=object)[np.nan_to_num(reals(codes)).astype(int)]
    is_ordered = "ordered" in attributes["class"]
    if (coding := attributes.get("contrasts")) is not None:
        matrix, size = np.asarray(coding), len(levels)
        codings = (np.delete(np.eye(size), base, axis=1) for base in range(size))
        base = next((base for base, each in enumerate(codings) if np.array_equal(matrix, each)), None)
        if base is not None or matrix.tolist() == ["contr.treatment"]:
            levels.insert(0, levels.pop(base or 0))
            is_ordered = False
        elif not (is_ordered and matrix.tolist() == ["contr.poly"]):
            raise InputError(
                f"the factor with the levels {listing(levels)} has contrasts of its own, which cannot be "
                "used. In R, set its contrasts() to NULL, and give the comparisons with contrasts= "
                "(--contrast)"
            )
    return pd.Categorical(values, [level for level in levels if level is not None], is_ordered)


def _long_integers(bits: Any, _: Any) -> Any:
    integers = np.asarray(bits, dtype=np.float64).view(np.int64)  # bit64 keeps them in the place of reals.
    return np.ma.masked_equal(integers, np.iinfo(np.int64).min)


_CONSTRUCTORS: dict[Any, Any] = {
    "data.frame": _data_frame,
    "factor": _factor,
    "integer64": _long_integers,
    "Date": lambda days, _: pd.to_datetime(reals(days), unit="D"),
    "POSIXct": lambda seconds, _: pd.to_datetime(reals(seconds), unit="s"),
}
