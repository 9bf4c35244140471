"""What a plot takes from a result: a test's table, its cell types, chosen features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cytepool.errors import InputError, listing, quoted, suggestion
from cytepool.plots.canvas import require_type
from cytepool.results import DifferentialExpression
from cytepool.results.calls import title_of
from cytepool.results.differential_expression import default_coef
from cytepool.results.result import Result


def table_of(
    result: DifferentialExpression, coef: str | Sequence[str] | None, *, joint: bool = False, **options: Any
) -> tuple[pd.DataFrame, str]:
    """The unsorted table of a test, and the test's name. Only with `joint` may it be an F-test."""
    require_type(result, "result", DifferentialExpression)
    if not (joint or isinstance(coef, str | None)):
        raise TypeError(f"coef must name one coefficient or contrast, got {type(coef).__name__}")
    coef = default_coef(result) if coef is None else coef
    if not (joint or isinstance(coef, str)):
        raise InputError(f"Name one of {listing(coef, 20)} to plot")
    table = result.top_table(coef, sort_by="none", **options)
    return table, title_of(coef)


def require_cell_types(result: Result[Any]) -> None:
    """Refuse the result of a bulk study."""
    if not result.cell_types:
        raise InputError("This plot is for the result of a cube, and this result has no cell types")


def feature_labels(table: pd.DataFrame, label: str | None) -> Any:
    """The rows' entries in an annotation column, and their own names where it has none."""
    if label is None or (label == table.index.name and label not in table):
        return table.index
    if label not in table:
        raise InputError(
            f"The features have no annotation {quoted(label)}.{suggestion(label, table.columns)}"
        )
    return np.where(table[label].isna() | table[label].isin([""]), table.index.astype(object), table[label])
