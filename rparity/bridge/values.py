"""Values on their way to R and back. Nothing here builds R code out of data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cytepool.formula import Formula


@dataclass(frozen=True, eq=False)
class Matrix:
    """Marks a table that R is to get as a numeric matrix with row and column names.

    >>> Matrix(pd.DataFrame([[1.0, 2.0]], index=["gene"], columns=["a", "b"])).frame.shape
    (1, 2)
    """

    frame: pd.DataFrame


class Converter:
    """Converts through rpy2's low-level interface, which is the same in rpy2 3.5 and 3.6."""

    def __init__(self, rinterface: Any, drivers: Any) -> None:
        self._r = rinterface
        self._drivers = drivers

    def to_r(self, value: Any) -> Any:
        """The R object for `value`."""
        if value is None:
            return self._r.NULL
        if isinstance(value, Formula):
            return self._drivers["formula_from_text"](self.to_r(str(value)))
        if isinstance(value, Matrix):
            frame = value.frame
            labels = self._labels(frame.index), self._labels(frame.columns)
            return self._drivers["labelled_matrix"](self.to_r(frame.to_numpy(dtype=float)), *labels)
        if isinstance(value, pd.DataFrame):
            columns = self._list(value.columns, [self._column(column) for _, column in value.items()])
            return self._drivers["labelled_table"](columns, self._labels(value.index))
        if isinstance(value, Mapping):
            return self._list(value, [self.to_r(item) for item in value.values()])
        if isinstance(value, pd.Series):
            return self._column(value)
        return self._array(np.asarray(value))

    def from_r(self, value: Any) -> Any:
        """The Python object for what R's `plain` returned."""
        if value is self._r.NULL or value.typeof == self._r.RTYPES.NILSXP:
            return None
        attributes = set(value.list_attrs())
        if value.typeof == self._r.RTYPES.VECSXP:
            items = [self.from_r(item) for item in value]
            return dict(zip(value.do_slot("names"), items, strict=True)) if "names" in attributes else items
        shape = tuple(value.do_slot("dim")) if "dim" in attributes else (len(value),)
        return self._elements(value).reshape(shape, order="F")

    def _elements(self, vector: Any) -> np.ndarray:
        if vector.typeof == self._r.RTYPES.STRSXP:
            return np.array([None if item is self._r.NA_Character else item for item in vector], dtype=object)
        dtypes = {self._r.RTYPES.LGLSXP: bool, self._r.RTYPES.INTSXP: np.int64}
        dtype = dtypes.get(vector.typeof, np.float64)
        if len(vector) == 0:
            return np.empty(0, dtype)
        array = np.asarray(vector.memoryview()).ravel(order="F").astype(dtype)
        if dtype is np.float64:
            array[np.isnan(array)] = np.nan  # R's NA is a signalling NaN, on which numpy warns.
        return array

    def _list(self, names: Any, items: Sequence[Any]) -> Any:
        result = self._r.ListSexpVector(items)
        result.do_slot_assign("names", self._labels(names))
        return result

    def _labels(self, labels: Any) -> Any:
        return self._r.StrSexpVector([str(label) for label in labels])

    def _array(self, array: np.ndarray) -> Any:
        flat = array.ravel(order="F")
        if array.dtype.kind in "iu" and (np.abs(flat) < 2**31).all():
            vector = self._r.IntSexpVector(flat.tolist())
        elif array.dtype.kind in "iuf":
            vector = self._r.FloatSexpVector(flat.astype(float).tolist())
        elif array.dtype.kind == "b":
            vector = self._r.BoolSexpVector(flat.tolist())
        elif all(isinstance(item, str) for item in flat):
            vector = self._labels(flat)
        else:
            raise TypeError(f"R cannot be given an array of {array.dtype}")
        if array.ndim > 1:
            vector.do_slot_assign("dim", self._r.IntSexpVector(array.shape))
        return vector

    def _column(self, column: pd.Series) -> Any:
        """Text stays text, so that R finds the order of its levels by itself."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, levels = column.cat.codes.to_numpy(), self._labels(column.cat.categories)
            return self._drivers["coded_factor"](self.to_r(codes), levels, self.to_r(column.cat.ordered))
        present = column.notna().to_numpy()
        values = np.array(column[present].tolist(), dtype=None if _has_one_type(column) else object)
        return self._drivers["with_gaps"](self._array(values), self.to_r(present))


def _has_one_type(column: pd.Series) -> bool:
    """Whether numpy can choose the column's type without turning a number into text."""
    return pd.api.types.infer_dtype(column, skipna=True) not in ("string", "mixed", "mixed-integer")
