"""Plots of one feature."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytepool.arrays import Floats, Integers
from cytepool.errors import InputError
from cytepool.formula import Design, require_columns
from cytepool.formula.spelling import spell_name
from cytepool.plots import canvas
from cytepool.plots.lookups import position, positions, require_cell_types, table_of
from cytepool.results import DifferentialExpression, VariancePartition, WeightedExpression
from cytepool.stats.numerics.validation import number_between


def _levels(samples: pd.DataFrame, column: str) -> tuple[tuple[str, ...], Integers]:
    """A column's levels in the order that a formula gives them, and each sample's."""
    term = Design.from_formula(f"~ (1 | {spell_name(column)})", samples).random_terms[0]
    return term.levels, term.codes


def _join(ax: Axes, x: Floats, y: Floats, units: Integers) -> None:
    """A line through the samples of each unit, from left to right."""
    order = np.lexsort((x, units))
    breaks = np.flatnonzero(np.diff(units[order])) + 1
    path = (np.insert(values[order], breaks, np.nan) for values in (x, y))
    ax.plot(*path, color=canvas.GREY, linewidth=0.7, zorder=1)


def feature_by_group(
    result: WeightedExpression | DifferentialExpression | VariancePartition,
    feature: Hashable,
    group: str,
    *,
    connect: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One feature's log expression in each level of a column, with boxes: `plotStratify`.

    Args:
        result: Of a bulk study, or of one cell type.
        feature: The feature's name.
        group: A column of the sample table. Samples without a value are left out.
        connect: A column, such as the donor, whose samples are joined by lines.
        ax: Where to draw. By default, on a new figure.

    >>> from cytepool import simulate, voom
    >>> study = simulate.simulate_study("small", n_features=50)
    >>> weighted = voom(study.counts, "~ group", samples=study.samples)
    >>> feature_by_group(weighted, weighted.log_cpm.index[0], "group", connect="donor").get_xlabel()
    'group'
    """
    canvas.require_type(result, "result", WeightedExpression, DifferentialExpression, VariancePartition)
    data, columns = result.part.data, [group] if connect is None else [group, connect]
    require_columns(columns, data.samples)
    y = data.values[:, position(data.features, feature)]
    present = data.samples[columns].notna().all(axis=1).to_numpy() & ~np.isnan(y)
    if not present.any():
        raise InputError(f"No sample has values of both the feature and {' and '.join(columns)}")
    samples, y = data.samples[present], y[present]
    levels, codes = _levels(samples, group)
    units = np.arange(len(y)) if connect is None else _levels(samples, connect)[1]
    x = codes + 0.3 * (units * 0.618034 % 1 - 0.5)  # Golden-ratio steps spread the dots evenly.
    ax, line = canvas.axes(ax, (0.3 * len(levels), 0)), {"color": canvas.DARK, "linewidth": 0.8}
    style: dict[str, Any] = dict.fromkeys(("boxprops", "whiskerprops", "capprops"), line)
    boxes = [y[codes == code] for code in range(len(levels))]
    ax.boxplot(
        boxes,
        positions=range(len(levels)),
        widths=0.55,
        showfliers=False,
        medianprops={"color": canvas.RED, "linewidth": 2},
        **style,
    )
    if connect is not None:
        _join(ax, x, y, units)
    ax.plot(x, y, "o", color=canvas.BLUE, markersize=4.5, markeredgewidth=0, alpha=0.8)
    canvas.name_ticks(ax.xaxis, levels)
    unit = "log2 expression" if data.weighting is None else "log2 counts per million"
    return canvas.finish(ax, canvas.shown(group), unit, data.cell_type, feature)


def forest(
    result: DifferentialExpression,
    feature: Hashable,
    coef: str | None = None,
    *,
    confidence: float = 0.95,
    level: float = 0.05,
    ax: Axes | None = None,
    **table_options: Any,
) -> Axes:
    """One feature's log fold change and confidence interval in every cell type: dreamlet's `plotForest`.

    Those with `adj.P.Val` below `level` are coloured. The other options are `volcano`'s.

    >>> from cytepool import dreamlet, pseudobulk
    >>> from cytepool.cube.simulation import simulate_cells
    >>> result = dreamlet(pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type"), "~ group")
    >>> [label.get_text() for label in forest(result, result.top_table().index[0]).get_yticklabels()]
    ['type1', 'type2', 'type3']
    """
    confidence, level = (
        number_between(confidence, "confidence", 0, 1),
        number_between(level, "level", 0, 1, ends="(]"),
    )
    table, name = table_of(result, coef, confint=confidence, **table_options)
    require_cell_types(result)
    table = table.take(positions(table.index, [feature]))
    ax = canvas.axes(ax, (0, 1.2 + 0.3 * len(result.cell_types)))
    for place, cell_type in enumerate(result.cell_types):
        rows = table[(table["cell_type"] == cell_type) & table["P.Value"].notna()]
        if rows.empty:
            ax.text(
                0.5,
                place,
                "not tested",
                color="#777777",
                ha="center",
                va="center",
                transform=ax.get_yaxis_transform(),
            )
            continue
        row = rows.iloc[position(rows.index, feature)]
        color = "#777777" if row["adj.P.Val"] >= level else canvas.RED if row["logFC"] > 0 else canvas.BLUE
        ax.plot([row["CI.L"], row["CI.R"]], [place, place], color=color)
        ax.plot(row["logFC"], place, "o", color=color)
    ax.axvline(0, color=canvas.DARK, linewidth=0.7)
    canvas.name_ticks(ax.yaxis, result.cell_types)
    ax.set_ylim(len(result.cell_types) - 0.5, -0.5)
    caption = f"log2 fold change, {100 * confidence:g}% interval\n(coloured: adj. p < {level:g})"
    return canvas.finish(ax, caption, "", feature, name)
