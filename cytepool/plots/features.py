"""Plots of one feature."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.formula import ReferenceGrid
from cytepool.formula.values import as_factor
from cytepool.plots import canvas, columns
from cytepool.plots.lookups import require_cell_types, table_of, threshold_of
from cytepool.results import DifferentialExpression, LinearMixedModel, VariancePartition, WeightedExpression
from cytepool.results.display import Coded, coded, repeated_unit, unit_of
from cytepool.stats.numerics.validation import number_between
from cytepool.study import Dataset
from cytepool.study.dataset import position, positions


def _values(data: Dataset, feature: Hashable) -> Floats:
    return data.values[:, position(data.features, feature)]


def _samples(
    samples: pd.DataFrame, y: Floats, column: str, connect: str | None
) -> tuple[Coded, Floats, Floats]:
    """Each sample's place, its value `y`, and its unit. All are NaN where one is missing."""
    x = coded(samples, column)
    units = np.arange(len(y)) if connect is None else coded(samples, connect, as_levels=True).places
    blank = 0 * (x.places + y + units)
    if np.isnan(blank).all():
        raise InputError(
            f"No sample has both a measured value and a value of {column}, so there is nothing to plot"
        )
    return x._replace(places=x.places + blank), y + blank, units + blank


def _spread(units: Floats) -> Floats:
    """From -0.5 to 0.5. Golden-ratio steps spread the dots evenly."""
    return units * 0.618034 % 1 - 0.5


def _join(ax: Axes, x: Floats, y: Floats, units: Floats) -> None:
    """A line through the samples of each unit, from left to right."""
    order = np.lexsort((x, units))
    breaks = np.flatnonzero(np.diff(units[order])) + 1
    path = (np.insert(values[order], breaks, np.nan) for values in (x, y))
    ax.plot(*path, color=canvas.GREY, linewidth=0.7, alpha=np.interp(len(x), [50, 600], [1, 0.3]), zorder=1)


def feature_by_group(
    result: WeightedExpression | DifferentialExpression | VariancePartition,
    feature: Hashable,
    group: str,
    *,
    connect: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One gene's log expression by a column: boxes for levels, or a scatter for numbers: `plotStratify`.

    Args:
        result: The result for a bulk study, or for one cell type.
        feature: The gene's name.
        group: A column of the sample table. Samples without a value are left out.
        connect: A column, such as the donor, whose samples are joined by lines.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import simulate, voom
    >>> study = simulate.simulate_study("small", n_features=50)
    >>> weighted = voom(study.counts, "~ group", samples=study.samples)
    >>> feature_by_group(weighted, weighted.log_cpm.index[0], "group", connect="donor").get_xlabel()
    'group'
    """
    canvas.require_type(result, "result", WeightedExpression, DifferentialExpression, VariancePartition)
    data = result.part.data
    column, y, units = _samples(data.samples, _values(data, feature), group, connect)
    ax, x = canvas.axes(ax, (0.3 * len(column.levels or ()), 0)), column.places
    if column.levels is not None:
        line = {"color": canvas.DARK, "linewidth": 0.8}
        style: dict[str, Any] = dict.fromkeys(("boxprops", "whiskerprops", "capprops"), line)
        ax.boxplot(
            [y[x == place] for place in range(len(column.levels))],
            positions=range(len(column.levels)),
            widths=0.55,
            showfliers=False,
            medianprops={"color": canvas.RED, "linewidth": 2},
            **style,
        )
        x = x + 0.3 * _spread(units)
    if connect is not None:
        _join(ax, x, y, units)
    ax.plot(x, y, "o", color=canvas.BLUE, markersize=4.5, markeredgewidth=0, alpha=0.8)
    columns.mark_axis(ax, column)
    return canvas.finish(ax, canvas.short_name(group), unit_of(data), data.cell_type, feature)


def marginal_means(
    result: DifferentialExpression | LinearMixedModel,
    feature: Hashable = None,
    column: str | None = None,
    *,
    by: str | None = None,
    connect: str | bool = True,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """The adjusted means or fitted curve of a gene or a response, with intervals, over the samples.

    Args:
        result: The tests of a bulk study or of one cell type, or a model from `lmer`.
        feature: The gene's name. A model of one response has none: `marginal_means(model, "time")`.
        column: A column of the fixed effects.
        by: A second column, whose levels get a colour each.
        connect: A column whose samples are joined by lines. By default the model's block, or its random
            factor with the most levels. False joins none.
        ax: Where to draw. By default, on a new figure.
        **options: `at` and `confidence`, as for `result.marginal_means`.

    Returns:
        The axes.

    >>> from cytepool import dream_voom, simulate
    >>> study = simulate.simulate_study("slopes", n_features=50)
    >>> result = dream_voom(study.counts, "~ group * time + (1|donor)", samples=study.samples)
    >>> marginal_means(result, result.residuals.index[0], "time", by="group").get_xlabel()
    'time'
    """
    canvas.require_type(result, "result", DifferentialExpression, LinearMixedModel)
    if isinstance(result, LinearMixedModel) and column is None:
        feature, column = None, feature
    if not (isinstance(column, str) and isinstance(by, str | None)):
        raise TypeError(f"column and by must each name one column, got {column!r} and {by!r}")
    if isinstance(result, LinearMixedModel):
        fitted, table = result.part.observations, result.marginal_means(column, by=by, **options)
        samples, y, reference = fitted.table, fitted.response, result.part.grid
        usual = next((term.group for term in fitted.design.random_terms if term.group in samples), None)
        labels: list[Any] = [canvas.short_name(fitted.formula.response)]
    else:
        data, table = result.part.data, result.marginal_means(feature, column, by=by, **options)
        table, reference = table.iloc[:, 1 if result.cell_types else 0 :], result.part.reference_grid()
        samples, y = data.samples, _values(data, feature)
        usual, labels = repeated_unit(result.part), [unit_of(data), data.cell_type, feature]
    samples = _with_computed_factors(samples, reference, [column, by or column], options.get("at"))
    unit = usual if connect is True else connect or None
    _, y, units = _samples(samples, y, column, unit)
    grid = coded(table, table.columns[0])
    groups = coded(table, table.columns[1], as_levels=True) if by else None
    names = (groups and groups.levels) or ("",)
    x, member = _on_grid(samples, column, grid), np.zeros(len(y))
    if groups is not None:
        member = _on_grid(samples, str(by), groups)
    shifts = (np.arange(len(names)) - (len(names) - 1) / 2) * 0.5 / len(names) * (grid.levels is not None)
    if grid.levels is not None:
        x = x + shifts[np.nan_to_num(member).astype(int)] + 0.3 / len(names) * _spread(units)
    ax = canvas.axes(ax, (0.3 * len(grid.levels or ()), 0))
    if unit is not None:
        _join(ax, x, y, units)
    dots: dict[str, Any] = {"markersize": np.interp(len(y), [50, 600], [4.5, 2.5]), "mew": 0, "alpha": 0.5}
    ax.plot(x[np.isnan(member)], y[np.isnan(member)], "o", color="#777777", **dots)
    for place, shift in enumerate(shifts):
        rows, color = groups.places == place if groups else slice(None), canvas.color(place)
        ax.plot(x[member == place], y[member == place], "o", color=color, **dots)
        _draw_means(ax, grid.places[rows] + shift, table[rows], color, is_curve=grid.levels is None)
    columns.mark_axis(ax, grid)
    if by is not None:
        columns.color_legend(ax, by, {name: canvas.color(place) for place, name in enumerate(names)})
    return canvas.finish(ax, canvas.short_name(column), *labels)


def _with_computed_factors(
    samples: pd.DataFrame, grid: ReferenceGrid, names: list[str], at: Any
) -> pd.DataFrame:
    """The samples with the levels of a factor such as `I(age > 50)`, under the name that stands for it."""
    axes = {name: axis for name in names if (axis := grid.axis(name, at)) not in grid.samples}
    return samples.assign(
        **{name: as_factor(grid.columns[axis]).labels[grid.present] for name, axis in axes.items()}
    )


def _on_grid(samples: pd.DataFrame, name: str, grid: Coded) -> Floats:
    """The samples' places among the levels that the means have. NaN for a level that they lack."""
    own = coded(samples, name, as_levels=grid.levels is not None)
    if grid.levels is None:
        return own.places
    places = [grid.levels.index(level) if level in grid.levels else np.nan for level in own.levels or ()]
    return np.array(places)[own.places.astype(int)]


def _draw_means(ax: Axes, x: Floats, table: pd.DataFrame, color: Any, *, is_curve: bool) -> None:
    order = np.argsort(x)
    x, (mean, lower, upper) = x[order], table[["emmean", "lower.CL", "upper.CL"]].to_numpy()[order].T
    if is_curve:
        ax.fill_between(x, lower, upper, color=color, alpha=0.2, linewidth=0)
        ax.plot(x, mean, color=color, linewidth=2, zorder=3)
    else:
        ax.vlines(x, lower, upper, color=color, linewidth=2.5, zorder=3)
        ax.plot(x, mean, "D", color=color, markeredgecolor=canvas.DARK, markersize=7, zorder=4)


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
    """One gene's log fold change and confidence interval in every cell type: dreamlet's `plotForest`.

    Args:
        result: The tests of several cell types, as from `dreamlet`.
        feature: The gene's name.
        coef: The coefficient, contrast or expression, as for `top_table`.
        confidence: The confidence level of the intervals.
        level: Cell types whose `adj.P.Val` is at most this are coloured.
        ax: Where to draw. By default, on a new figure.
        **table_options: `moderated`, `treat_lfc` and `adjust`, as for `top_table`.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import dreamlet, pseudobulk
    >>> from cytepool.cube.simulation import simulate_cells
    >>> result = dreamlet(pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type"), "~ group")
    >>> [label.get_text() for label in forest(result, result.top_table().index[0]).get_yticklabels()]
    ['type1', 'type2', 'type3']
    """
    confidence, threshold = (
        number_between(confidence, "confidence", 0, 1),
        threshold_of(level, None, table_options),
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
        color = "#777777" if row["adj.P.Val"] > level else canvas.RED if row["logFC"] > 0 else canvas.BLUE
        ax.plot([row["CI.L"], row["CI.R"]], [place, place], color=color)
        ax.plot(row["logFC"], place, "o", color=color)
    ax.axvline(0, color=canvas.DARK, linewidth=0.7)
    canvas.name_ticks(ax.yaxis, result.cell_types)
    ax.set_ylim(len(result.cell_types) - 0.5, -0.5)
    caption = canvas.signed(f"log2 fold change, {100 * confidence:g}% interval; coloured: {threshold}", name)
    return canvas.finish(ax, caption, "", feature, name)
