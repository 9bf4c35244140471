"""Plots of variance partitions."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytepool.plots import canvas
from cytepool.plots.lookups import require_cell_types
from cytepool.results import PartitionedPart, VariancePartition
from cytepool.study.features import positions

_PERCENT = "variance explained (%)"


def _colors(result: VariancePartition) -> dict[str, Any]:
    """A colour for each term, in falling order of its median fraction. The residuals are grey, and last."""
    canvas.require_type(result, "result", VariancePartition)
    tables = [
        pd.DataFrame(part.partition.fractions[:, :-1], columns=list(part.partition.names[:-1]))
        for part in result.parts.values()
    ]
    order = pd.concat(tables).median().sort_values(ascending=False, kind="stable").index
    return {name: canvas.color(index) for index, name in enumerate(order)} | {"Residuals": "#d9d9d9"}


def _draw_violins(ax: Axes, part: PartitionedPart, colors: Mapping[str, Any]) -> Axes:
    """A term that this part lacks keeps its place, so that cell types line up."""
    for place, (name, color) in enumerate(colors.items()):
        if name in part.partition.names:
            percent = 100 * part.partition.fractions[:, part.partition.names.index(name)]
            percent = percent[~np.isnan(percent)]
            heights, width = canvas.density(percent, (percent.min(), max(percent.max(), percent.min() + 0.1)))
            edge: dict[str, Any] = {"edgecolor": canvas.DARK, "linewidth": 0.5}
            ax.fill_betweenx(heights, place - 0.42 * width, place + 0.42 * width, facecolor=color, **edge)
            low, median, high = np.quantile(percent, [0.25, 0.5, 0.75])
            ax.vlines(place, low, high, color=canvas.DARK, linewidth=3.5)
            ax.plot(
                place, median, "o", color="white", markeredgecolor=canvas.DARK, markersize=5, clip_on=False
            )
    canvas.name_ticks(ax.xaxis, colors)
    ax.set(xlim=(-0.6, len(colors) - 0.4), ylim=(-2, 102))
    return canvas.finish(ax, "", _PERCENT, part.data.cell_type)


def variance_violins(result: VariancePartition, *, ax: Axes | None = None) -> Axes:
    """The distribution of each term's fraction over the features, with its quartiles: `plotVarPart`.

    >>> from cytepool import simulate, variance_partitioning, voom
    >>> study = simulate.simulate_study("small", n_features=50)
    >>> result = variance_partitioning(voom(study.counts, "~ 1", samples=study.samples), "~ (1|donor)")
    >>> [label.get_text() for label in variance_violins(result).get_xticklabels()]
    ['donor', 'Residuals']
    """
    colors, part = _colors(result), result.part
    return _draw_violins(canvas.axes(ax, (0.6 * len(colors), 0)), part, colors)


def violins_by_cell_type(result: VariancePartition, *, ax: Any = None) -> list[Axes]:
    """`variance_violins` for each cell type, with the terms in one order. `ax` holds axes for each.

    >>> from cytepool import pseudobulk, variance_partitioning
    >>> from cytepool.cube.simulation import simulate_cells
    >>> cube = pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
    >>> [ax.get_title() for ax in violins_by_cell_type(variance_partitioning(cube, "~ group"))]
    ['type1', 'type2', 'type3']
    """
    colors = _colors(result)
    require_cell_types(result)
    pairs = zip(canvas.panels(ax, len(result.parts)), result.parts.values(), strict=True)
    return [_draw_violins(panel, part, colors) for panel, part in pairs]


def variance_bars(
    result: VariancePartition, features: Hashable | Sequence[Hashable], *, ax: Axes | None = None
) -> Axes:
    """A bar for each of the named features in each cell type, divided into its fractions: `plotPercentBars`.

    >>> from cytepool import simulate, variance_partitioning, voom
    >>> study = simulate.simulate_study("small", n_features=50)
    >>> result = variance_partitioning(voom(study.counts, "~ 1", samples=study.samples), "~ (1|donor)")
    >>> len(variance_bars(result, result.fractions.index[:5]).get_yticks())
    5
    """
    colors, table = _colors(result), result.table()
    table = table.take(positions(table.index, features))
    rows, percent = table.index, 100 * table[list(colors)].fillna(0).to_numpy()
    if len(result.parts) > 1:
        rows = [f"{feature}, {cell_type}" for feature, cell_type in table["cell_type"].items()]
    ax, starts = canvas.axes(ax, (7, 1 + 0.25 * len(rows))), percent.cumsum(axis=1) - percent
    bars = [
        ax.barh(range(len(rows)), percent[:, j], left=starts[:, j], color=color)[0]
        for j, color in enumerate(colors.values())
    ]
    for place in np.flatnonzero(~percent.any(axis=1)).tolist():
        ax.text(1, place, f"no fit: {table.iloc[place, -1]}", va="center", fontsize="small")
    canvas.name_ticks(ax.yaxis, rows)
    canvas.legend(ax, bars, list(colors), loc="upper left", bbox_to_anchor=(1, 1))
    ax.set(xlim=(0, 100), ylim=(len(rows) - 0.5, -0.5))
    return canvas.finish(ax, _PERCENT, "", result.cell_types[0] if len(result.cell_types) == 1 else None)
