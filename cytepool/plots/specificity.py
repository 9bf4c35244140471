"""Plots of the table from `cell_type_specificity`."""

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from cytepool.errors import InputError
from cytepool.plots import canvas, shares
from cytepool.study.dataset import positions

_PERCENT = "share of a gene's expression (%)"


def _colors(table: pd.DataFrame) -> dict[str, Any]:
    canvas.require_type(table, "table", pd.DataFrame)
    if table.empty or table.columns[0] != "totalCPM":
        raise InputError("table must have genes, with the columns that cell_type_specificity gives")
    return {name: canvas.color(place) for place, name in enumerate(table.columns[1:])}


def specificity_violins(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The distribution of each cell type's share over the genes: dreamlet's `plotViolin`.

    >>> table = pd.DataFrame({"totalCPM": [50, 80], "B": [0.9, 0.3], "T": [0.1, 0.7]}, index=["CD19", "CD3E"])
    >>> [label.get_text() for label in specificity_violins(table).get_xticklabels()]
    ['B', 'T']
    """
    colors = _colors(table)
    return canvas.finish(shares.violins(canvas.axes(ax, (0.6 * len(colors), 0)), table, colors), "", _PERCENT)


def specificity_bars(
    table: pd.DataFrame, features: Hashable | Sequence[Hashable], *, ax: Axes | None = None
) -> Axes:
    """A bar for each named gene, divided among the cell types: dreamlet's `plotPercentBars`.

    >>> table = pd.DataFrame({"totalCPM": [50, 80], "B": [0.9, 0.3], "T": [0.1, 0.7]}, index=["CD19", "CD3E"])
    >>> [label.get_text() for label in specificity_bars(table, "CD19").get_yticklabels()]
    ['CD19']
    """
    colors = _colors(table)
    return canvas.finish(shares.bars(ax, table.take(positions(table.index, features)), colors), _PERCENT, "")
