"""Plots of variance partitions."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytepool.plots import canvas, shares
from cytepool.plots.lookups import require_cell_types
from cytepool.results import PartitionFit, VariancePartition
from cytepool.study.dataset import positions

_PERCENT = "variance explained (%)"
_FIRST = 20


def _colors(result: VariancePartition) -> dict[str, Any]:
    """A colour for each term, in falling order of its median fraction. The residuals are grey, and last."""
    canvas.require_type(result, "result", VariancePartition)
    tables = [
        pd.DataFrame(part.partition.fractions[:, :-1], columns=list(part.partition.names[:-1]))
        for part in result.parts.values()
    ]
    order = pd.concat(tables).median().sort_values(ascending=False, kind="stable").index
    return {name: canvas.color(index) for index, name in enumerate(order)} | {"Residuals": "#d9d9d9"}


def _draw_violins(ax: Axes, part: PartitionFit, colors: Mapping[str, Any]) -> Axes:
    table = pd.DataFrame(part.partition.fractions, columns=list(part.partition.names))
    return canvas.finish(shares.violins(ax, table, colors), "", _PERCENT, part.data.cell_type)


def variance_violins(result: VariancePartition, *, ax: Axes | None = None) -> Axes:
    """The distribution of each term's fraction over the genes, with its quartiles: `plotVarPart`.

    Args:
        result: From `variance_partitioning`, for a bulk study or one cell type.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import simulate, variance_partitioning, voom
    >>> study = simulate.simulate_study("small", n_features=50)
    >>> result = variance_partitioning(voom(study.counts, "~ 1", samples=study.samples), "~ (1|donor)")
    >>> [label.get_text() for label in variance_violins(result).get_xticklabels()]
    ['donor', 'Residuals']
    """
    colors, part = _colors(result), result.part
    return _draw_violins(canvas.axes(ax, (0.6 * len(colors), 0)), part, colors)


def violins_by_cell_type(result: VariancePartition, *, ax: Any = None) -> list[Axes]:
    """`variance_violins` for each cell type, with the terms in one order.

    Args:
        result: From `variance_partitioning` of a cube.
        ax: A sequence or grid of axes, with at least one for each cell type. By default, a new figure's.

    Returns:
        The matplotlib axes of each cell type.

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
    result: VariancePartition,
    features: Hashable | Sequence[Hashable] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """A bar for each of the named genes in each cell type, divided into its fractions: `plotPercentBars`.

    Args:
        result: From `variance_partitioning`.
        features: The name of a gene, or a list of them. By default, the first 20.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import simulate, variance_partitioning, voom
    >>> study = simulate.simulate_study("small", n_features=50)
    >>> result = variance_partitioning(voom(study.counts, "~ 1", samples=study.samples), "~ (1|donor)")
    >>> len(variance_bars(result, result.fractions.index[:5]).get_yticks())
    5
    """
    colors, table = _colors(result), result.table()
    table = table.take(
        positions(table.index, table.index.unique()[:_FIRST] if features is None else features)
    )
    if len(result.parts) > 1:
        table.index = pd.Index(
            [f"{feature}, {cell_type}" for feature, cell_type in table["cell_type"].items()]
        )
    ax = shares.bars(ax, table, colors)
    for place in np.flatnonzero(table[list(colors)].isna().all(axis=1)).tolist():
        ax.text(1, place, f"no fit: {table.iloc[place, -1]}", va="center", fontsize="small")
    return canvas.finish(ax, _PERCENT, "", result.cell_types[0] if len(result.cell_types) == 1 else None)
