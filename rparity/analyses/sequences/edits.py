"""What a script does between its calls, in Python. sequences.R has each of these under the same name."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cytepool.compat import Fields

_ALL = slice(None)


def _like(x: Any, other: Any) -> Any:
    """The rows of the other's genes and, of a matrix, the columns of its samples."""
    if x.ndim == 1:
        return x.loc[other.index]
    is_matrix = other.columns.isin(x.columns).all()
    return x.loc[other.index, other.columns] if is_matrix else x.loc[other.index].reset_index(drop=True)


def _subset(x: Any, rows: Any = _ALL, columns: Any = _ALL, first: Any = None, **options: Any) -> Any:
    """R recycles a mask that is too short, and a name chooses the first row that has it."""
    if np.asarray(rows).dtype == bool and not isinstance(rows, pd.Series):
        rows = np.resize(rows, x.shape[0])
    rows, columns = (
        rows if first is None else slice(int(first)),
        [columns] if isinstance(columns, str) else columns,
    )
    if isinstance(x, pd.DataFrame):
        x = (
            x[~x.index.duplicated()]
            if np.asarray(rows).dtype == object and not isinstance(rows, slice)
            else x
        )
        return (x[rows] if isinstance(rows, slice) else x.loc[rows]).loc[:, columns]
    return x.subset(rows, columns, options["keep.lib.sizes"]) if options else x[rows, columns]


def _assign(x: Fields, field: str, value: Any = None, column: str | None = None) -> Fields:
    x, field = x.copy(), field.replace(".", "_")
    if column is None:
        setattr(x, field, value)
    else:
        getattr(x, field)[column] = value
    return x


def _rename(x: Any, rows: Any = None, columns: Any = None) -> Any:
    x = x.copy()
    if rows is None:
        x.columns = np.atleast_1d(columns)
    else:
        x.index = np.asarray(rows)
    return x


EDITS: dict[str, Callable[..., Any]] = {
    "matrix": lambda x: x,
    "vector": lambda x, column: x[column],
    "like": _like,
    "of_genes": lambda x, other: x.loc[other.index] if isinstance(x, pd.DataFrame) else x[other.index, :],
    "of_samples": lambda x, other: x.loc[other.columns],
    "subset": _subset,
    "assign": _assign,
    "rename": _rename,
    "times": lambda x, factor: factor * np.asarray(x) if np.ndim(factor) else x * factor,
}
