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
from cytepool.files.labels import note_on, noted
from cytepool.formula.spelling import spell_number

_S4_NULL = "\x01NULL\x01"


def read_object(path: Path, extension: str) -> Any:
    """What an .rds or .rda file holds, with None for each function."""
    from rdata import conversion, parser

    class Converter(conversion.SimpleConverter):
        def _convert_next(self, data: Any) -> Any:
            kind = data.info.type if isinstance(data, parser.RObject) else None
            if kind is parser.RObjectType.CLO:  # rdata fails on a function without attributes.
                return None
            value = super()._convert_next(data)  # It turns a named logical vector with an NA into reals.
            return data.value if kind is parser.RObjectType.LGL and np.ndim(value) == 1 else value

    own = parser.DEFAULT_ALTREP_MAP

    def sequence(state: Any) -> tuple[Any, Any]:  # rdata cuts a falling one, such as 6:1, short.
        size, start, step = map(int, state.value)
        return own[b"compact_intseq"](state)[0], start + step * np.arange(size)

    def numbers_as_text(state: Any) -> tuple[Any, Any]:  # rdata spells NA as "nan", and 100000L as "1e+05".
        info, cells = own[b"deferred_string"](state)
        numbers, scipen = (part.value.tolist() for part in state.value)
        for cell, number in zip(cells, numbers, strict=True):
            cell.value = None if pd.isna(number) else _as_character(number, scipen[0]).encode()
        return info, cells

    lazy = {b"compact_intseq": sequence, b"deferred_string": numbers_as_text, b"wrap_list": own[b"wrap_real"]}
    # rdata warns of classes that need no care, such as tibbles, and numpy of arithmetic on R's NA.
    with warnings.catch_warnings(action="ignore", category=UserWarning), np.errstate(invalid="ignore"):
        parsed = parser.parse_file(path, extension=extension, altrep_constructor_dict={**own, **lazy})
        return Converter(_CONSTRUCTORS, default_encoding="utf-8").convert(parsed)


def _as_character(number: float, scipen: int) -> str:
    """R's text for a number. Its option `scipen` is how much longer fixed notation may be than scientific."""
    if isinstance(number, int):
        return str(number)
    fixed, shortest = np.format_float_positional(number, 15, fractional=False, trim="-"), spell_number(number)
    return fixed if "e" in shortest and len(fixed) <= len(shortest) + scipen else shortest


def slot(content: Any, *names: str) -> Any:
    """A slot of a slot of an S4 object, or None."""
    for name in names:
        holder = vars(content) if isinstance(content, SimpleNamespace) else content
        content = holder.get(name) if isinstance(holder, Mapping) else None
    return None if isinstance(content, str) and content == _S4_NULL else content


def reals(array: Any) -> Floats:
    """Numbers, with NaN for NA. R's own NA is a NaN that makes numpy warn."""
    values = np.ma.filled(np.ma.asarray(getattr(array, "values", array)).astype(np.float64), np.nan)
    return np.where(np.isnan(values), np.nan, values)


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
    kept = {name: each for part in parts.values() for name, each in part.items() if len(each) == len(index)}
    lost = [name for name, part in parts.items() if kept.keys().isdisjoint(part)]
    return noted(pd.DataFrame(kept, index=index), note_on(lost, "Left out as columns that are not vectors"))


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
    if values.dtype.kind != "f" and not np.ma.is_masked(values):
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


def _times(seconds: Any, attributes: Mapping[str, Any]) -> pd.Index:
    """The clock's times in the column's own time zone, or in UTC if it has none."""
    zone = str(attributes.get("tzone", [""])[0]) or "UTC"
    return pd.to_datetime(reals(seconds), unit="s", utc=True).tz_convert(zone).tz_localize(None)


_CONSTRUCTORS: dict[Any, Any] = {
    "data.frame": _data_frame,
    "factor": _factor,
    "integer64": _long_integers,
    "Date": lambda days, _: pd.Index((reals(days) * 86_400).astype("datetime64[s]")),
    "POSIXct": _times,
}
