"""What a plot takes from a result: a test's table, its cell types, chosen features."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cytepool.errors import InputError, listing, quoted, suggestion
from cytepool.formula.descriptions import Description
from cytepool.plots.canvas import require_type
from cytepool.results import DifferentialExpression
from cytepool.results.calls import Threshold
from cytepool.results.chosen_tests import default_coef
from cytepool.results.result import Result
from cytepool.stats.numerics.validation import number_between


def table_of(
    result: DifferentialExpression, coef: str | Sequence[str] | None, *, joint: bool = False, **options: Any
) -> tuple[pd.DataFrame, Description]:
    """The unsorted table of a test, and its description. Only with `joint` may it be an F-test."""
    require_type(result, "result", DifferentialExpression)
    if not (joint or isinstance(coef, str | None)):
        raise TypeError(f"coef must name one coefficient or contrast, got {type(coef).__name__}")
    coef = default_coef(result) if coef is None else coef
    if not (joint or isinstance(coef, str)):
        raise InputError(f"This plot shows one test. Name one of {listing(coef, 20)}")
    table = result.top_table(coef, sort_by="none", **options)
    return table, result.describe(coef)


def threshold_of(level: float, lfc: float | None, table_options: Mapping[str, Any]) -> Threshold:
    """Which genes a plot colours."""
    size = None if lfc is None else number_between(lfc, "lfc", 0, np.inf, ends="[)")
    level = number_between(level, "level", 0, 1, ends="(]")
    return Threshold.of({**table_options, "p_value": level, "lfc": size})


def require_cell_types(result: Result[Any]) -> None:
    """Refuse the result of a bulk study."""
    if not result.cell_types:
        raise InputError(
            "This plot is for the result of a cube, and this result has no cell types. Use a plot for a "
            "single study, such as volcano or heat_map"
        )


def feature_labels(table: pd.DataFrame, label: str | None) -> Any:
    """The rows' entries in an annotation column, and their own names where it has none."""
    if label is None or (label == table.index.name and label not in table):
        return table.index
    if label not in table:
        raise InputError(
            f"The genes' annotation has no column {quoted(label)}.{suggestion(label, table.columns)}"
        )
    return np.where(table[label].isna() | table[label].isin([""]), table.index.astype(object), table[label])
