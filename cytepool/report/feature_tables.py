"""The columns of the report's table of features, in words for a reader who does not code."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cytepool.plots import canvas
from cytepool.plots.significance import minus_log10_p
from cytepool.report.packing import Column, PackedTables, pack
from cytepool.results import DifferentialExpression, Result, VariancePartition
from cytepool.results.calls import is_joint, verdicts
from cytepool.study import Dataset

_MOST_ANNOTATIONS = 5


def packed_tests(result: DifferentialExpression, tables: Mapping[str, pd.DataFrame]) -> PackedTables:
    """From unsorted `top_table`s."""
    data = next(iter(result.parts.values())).data
    described = {
        title: (
            list(table["cell_type"].unique()) if result.cell_types else [None],
            _test_columns(table, data),
        )
        for title, table in tables.items()
    }
    return pack(_names(result), described)


def packed_fractions(result: VariancePartition) -> PackedTables:
    """Each term's percentage."""
    table = result.table().iloc[:, 1 if result.cell_types else 0 :]
    columns = [Column(f"{name} (%)", 100 * shares) for name, shares in table.iloc[:, :-1].items()]
    columns.append(Column("status", table.iloc[:, -1], "text"))
    return pack(_names(result), {"Variance explained": (list(result.parts), columns)})


def _test_columns(table: pd.DataFrame, data: Dataset) -> list[Column]:
    log_p, adjusted = minus_log10_p(table), table["adj.P.Val"].to_numpy()
    with np.errstate(divide="ignore"):
        log_adjusted = -np.log10(adjusted)
    size = (
        Column("F", table["F"])
        if is_joint(table)
        else Column(canvas.change_of(data), table["logFC"], role="effect")
    )
    return [
        size,
        Column(f"mean {canvas.unit_of(data)}", table["AveExpr"], role="mean"),
        Column("p-value", log_p, "p", "p"),
        Column("adjusted p", log_adjusted, "p"),
        Column("significant", verdicts(table), "text", "call"),
        Column("status", table["status"], "text"),
    ]


def _names(result: Result[Any]) -> dict[str | None, pd.DataFrame]:
    """Each feature's name, and the first annotations that are text."""
    names = {}
    for key, part in result.parts.items():
        text = part.data.annotation.select_dtypes(exclude=["number", "bool"]).iloc[:, :_MOST_ANNOTATIONS]
        names[key] = text.rename_axis("feature").reset_index(allow_duplicates=True)
    return names
