"""Read R's .rds files: a matrix, a data.frame, edgeR's DGEList or limma's EList."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cytepool.errors import InputError
from cytepool.files.expression import Expression

_SUPPORTED = "a matrix, a data.frame, a DGEList or an EList"


class _ExpressionList(NamedTuple):
    """A DGEList or an EList, and the names under which it keeps its values and its samples."""

    parts: Mapping[str, Any]
    values: str
    samples: str


def _load(path: Path) -> Any:
    import rdata

    standard = rdata.conversion.DEFAULT_CLASS_MAP

    def data_frame(columns: Any, attributes: Mapping[str, Any]) -> pd.DataFrame:
        if len(columns) < len(attributes.get("names", ())):
            raise InputError("its data.frame has two columns of the same name")
        return standard["data.frame"](columns, attributes)

    constructors = {
        **standard,
        "data.frame": data_frame,
        "Date": lambda days, _: pd.to_datetime(_reals(days), unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(_reals(seconds), unit="s"),
        "DGEList": lambda parts, _: _ExpressionList(parts, "counts", "samples"),
        "EList": lambda parts, _: _ExpressionList(parts, "E", "targets"),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About classes, such as tibbles, that need no care.
        return rdata.read_rds(path, constructor_dict=constructors, default_encoding="utf-8")


def _reals(array: Any) -> Any:
    return np.ma.filled(np.ma.asarray(array).astype(np.float64), np.nan)


def _table(content: Any) -> pd.DataFrame:
    """A data.frame or a matrix, with plain text as its names."""
    if isinstance(content, pd.DataFrame):
        frame = content.set_axis(list(map(str, content.columns)), axis=1)
        is_numbered = isinstance(frame.index, pd.RangeIndex)
        return frame if is_numbered else frame.set_axis(list(map(str, frame.index)))
    if getattr(content, "ndim", 0) != 2 or content.dtype.kind not in "iuf":
        raise InputError(f"it does not hold {_SUPPORTED}. In R, save as.matrix() of the values")
    if not getattr(content, "coords", None):
        raise InputError("its matrix has no dimnames, and samples are matched by name")
    rows, columns = (
        list(map(str, content.coords[axis].values if axis in content.coords else range(1, size + 1)))
        for axis, size in zip(content.dims, content.shape, strict=True)
    )
    return pd.DataFrame(_reals(content.values), index=rows, columns=columns)


def read_r_samples(path: Path) -> pd.DataFrame:
    """The data.frame in a file, or the sample table of its DGEList or EList."""
    content = _load(path)
    table = content.parts.get(content.samples) if isinstance(content, _ExpressionList) else content
    if not isinstance(table, pd.DataFrame):
        raise InputError("it holds no data.frame of samples")
    return _table(table)


def read_r_data(path: Path) -> pd.DataFrame | Expression:
    """The table in a file, or all the parts of its DGEList or EList."""
    content = _load(path)
    if not isinstance(content, _ExpressionList):
        return _table(content)
    parts, is_log = content.parts, content.values == "E"
    if parts.get("offset") is not None:
        raise InputError(
            "its DGEList has offsets, which cannot be used. Remove them in R, or save voom's result"
        )
    values = _table(parts.get(content.values))
    genes, table, weights = (parts.get(name) for name in ("genes", content.samples, "weights"))
    annotation = _table(genes).set_axis(values.index) if genes is not None else values.iloc[:, :0]
    samples = _table(table).set_axis(values.columns) if table is not None else None
    if weights is not None:
        weights = pd.DataFrame(_reals(weights), index=values.index, columns=values.columns)
    return Expression(
        values,
        annotation,
        samples,
        library_sizes=_column(samples, "lib.size"),
        norm_factors=None if is_log else _column(samples, "norm.factors"),
        weights=weights,
        is_log=is_log,
    )


def _column(samples: pd.DataFrame | None, name: str) -> pd.Series | None:
    return samples[name].astype(np.float64) if samples is not None and name in samples else None
