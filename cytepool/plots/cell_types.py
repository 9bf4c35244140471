"""Plots of cell types as wholes: their proportions, and the table from `cell_type_specificity`."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytepool.errors import InputError, quoted
from cytepool.plots import canvas, shares
from cytepool.results.display import coded
from cytepool.results.weighted_expression import CellProportions
from cytepool.study.dataset import positions


def proportions_by_group(result: CellProportions, group: str, *, ax: Axes | None = None) -> Axes:
    """Each cell type's share of each sample, as dots by the levels of a column, with a line at their median.

    Args:
        result: From `crumblr`.
        group: A column of the sample table. Samples without a value are left out.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import crumblr, pseudobulk
    >>> from cytepool.cube.simulation import simulate_cells
    >>> cube = pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
    >>> [text.get_text() for text in proportions_by_group(crumblr(cube), "group").get_legend().get_texts()]
    ['control', 'treated']
    """
    canvas.require_type(result, "result", CellProportions)
    _, codes, levels, _ = coded(result.samples, group, as_levels=True)
    if not levels:
        raise InputError(f"No sample has a value of {quoted(group)}")
    percent = 100 * result.proportions
    ax, width = canvas.axes(ax, (2 + 0.3 * len(percent) * len(levels), 0)), 0.8 / len(levels)
    colors = [canvas.color(code) for code in range(len(levels))]
    for code, color in enumerate(colors):
        y, x = percent.to_numpy()[:, codes == code], np.arange(len(percent)) - 0.4 + width * (code + 0.5)
        spread = x[:, None] + width * np.linspace(-0.3, 0.3, y.shape[1] + 2)[1:-1]
        ax.plot(spread.ravel(), y.ravel(), "o", color=color, markersize=4, markeredgewidth=0, alpha=0.8)
        ax.hlines(np.median(y, axis=1), x - 0.4 * width, x + 0.4 * width, color=canvas.DARK, linewidth=1.2)
    canvas.name_ticks(ax.xaxis, percent.index)
    canvas.legend(ax, [canvas.key(color) for color in colors], levels)
    return canvas.finish(ax, "", "% of a sample's cells", "Cell proportions", group)


def proportion_bars(result: CellProportions, *, ax: Axes | None = None) -> Axes:
    """A bar for each sample, divided among the cell types: dreamlet's `plotCellComposition`.

    Args:
        result: From `crumblr`.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import crumblr, pseudobulk
    >>> from cytepool.cube.simulation import simulate_cells
    >>> cube = pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
    >>> [text.get_text() for text in proportion_bars(crumblr(cube)).get_legend().get_texts()]
    ['type1', 'type2', 'type3']
    """
    canvas.require_type(result, "result", CellProportions)
    table = result.proportions.T
    ax = shares.bars(ax, table, {name: canvas.color(place) for place, name in enumerate(table.columns)})
    return canvas.finish(ax, "% of a sample's cells", "", "Cell proportions")


_PERCENT = "share of a gene's expression (%)"


def _colors(table: pd.DataFrame) -> dict[str, Any]:
    canvas.require_type(table, "table", pd.DataFrame)
    if table.empty or table.columns[0] != "totalCPM":
        raise InputError("table must have genes, with the columns that cell_type_specificity gives")
    return {name: canvas.color(place) for place, name in enumerate(table.columns[1:])}


def specificity_violins(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The distribution of each cell type's share over the genes: dreamlet's `plotViolin`.

    Args:
        table: From `cell_type_specificity`.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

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

    Args:
        table: From `cell_type_specificity`.
        features: The name of a gene, or a list of them.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

    >>> table = pd.DataFrame({"totalCPM": [50, 80], "B": [0.9, 0.3], "T": [0.1, 0.7]}, index=["CD19", "CD3E"])
    >>> [label.get_text() for label in specificity_bars(table, "CD19").get_yticklabels()]
    ['CD19']
    """
    colors = _colors(table)
    return canvas.finish(shares.bars(ax, table.take(positions(table.index, features)), colors), _PERCENT, "")
