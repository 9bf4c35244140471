"""Plots of one test in every feature."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytepool.arrays import Floats
from cytepool.formula.descriptions import Description
from cytepool.plots import canvas
from cytepool.plots.labels import name_points
from cytepool.plots.lookups import feature_labels, require_cell_types, table_of, threshold_of
from cytepool.results import DifferentialExpression
from cytepool.results.calls import Threshold, findings
from cytepool.results.chosen_tests import names_to_test
from cytepool.results.display import change_of, minus_log10_p, unit_of
from cytepool.stats.numerics.validation import number_between
from cytepool.study import Dataset

_MOST_SETS = 20


def _points_by_call(
    ax: Axes, table: pd.DataFrame, x: Floats, y: Floats, threshold: Threshold, where: str
) -> None:
    """Grey dots, under blue and red ones for the significant features, whose numbers the legend gives."""
    flags = findings(table, threshold)
    for rows, color in (
        (~flags["significant"], canvas.GREY),
        (flags["down"], canvas.BLUE),
        (flags["up"], canvas.RED),
    ):
        canvas.points(ax, x[rows], y[rows], color)
    names = [f"{flags[side].sum():,} {side}" for side in ("up", "down")]
    keys = [canvas.key(canvas.RED), canvas.key(canvas.BLUE)]
    canvas.legend(ax, keys, names, str(threshold), loc=where, handletextpad=0, alignment="left")


def _draw_volcano(
    ax: Axes,
    table: pd.DataFrame,
    threshold: Threshold,
    n_labels: int,
    names: Any,
    data: Dataset,
    test: Description,
) -> Axes:
    x, y = table["logFC"].to_numpy(), minus_log10_p(table)
    _points_by_call(ax, table, x, y, threshold, "lower right")
    reach = np.abs(x[np.isfinite(x)]).max(initial=0.1) * 1.08
    ax.set_xlim(-reach, reach)
    ax.set_ylim(0, 1.1 * y[np.isfinite(y)].max(initial=1))
    count = min(int(number_between(n_labels, "n_labels", 0, np.inf, ends="[)")), np.isfinite(y).sum())
    top = np.argsort(-y)[:count]
    name_points(ax, x[top], y[top], names[top])
    return canvas.finish(ax, canvas.signed(change_of(data), test), "-log10 p-value", data.cell_type, test)


def _only_dataset(result: DifferentialExpression) -> Dataset:
    canvas.require_type(result, "result", DifferentialExpression)
    return result.part.data


def volcano(
    result: DifferentialExpression,
    coef: str | None = None,
    *,
    level: float = 0.05,
    lfc: float | None = None,
    n_labels: int = 10,
    label: str | None = None,
    ax: Axes | None = None,
    **table_options: Any,
) -> Axes:
    """Each gene's p-value against its log fold change. p-values below 1e-300 keep their true height.

    Args:
        result: The result for a bulk study, or for one cell type.
        coef: The coefficient, contrast or expression, as for `top_table`.
        level: Genes whose `adj.P.Val` is at most this are coloured.
        lfc: They must also have a log2 fold change of at least this size.
        n_labels: The most significant genes are named, up to this many.
        label: An annotation column to take those names from, such as the gene symbols.
        ax: Where to draw. By default, on a new figure.
        **table_options: `moderated`, `treat_lfc` and `adjust`, as for `top_table`.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import limma_voom, simulate
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> volcano(limma_voom(study.counts, "~ group", samples=study.samples)).get_title()
    'treated vs control'
    """
    data = _only_dataset(result)
    table, name = table_of(result, coef, **table_options)
    names = feature_labels(table, label)
    return _draw_volcano(
        canvas.axes(ax), table, threshold_of(level, lfc, table_options), n_labels, names, data, name
    )


def volcano_by_cell_type(
    result: DifferentialExpression,
    coef: str | None = None,
    *,
    level: float = 0.05,
    lfc: float | None = None,
    n_labels: int = 5,
    label: str | None = None,
    ax: Any = None,
    **table_options: Any,
) -> list[Axes]:
    """A `volcano` for each cell type that can test `coef`, coloured by `adj.P.Val` across all of them.

    Args:
        result: The tests of several cell types, as from `dreamlet`.
        coef: The coefficient, contrast or expression, as for `top_table`.
        level: Genes whose `adj.P.Val` is at most this are marked as significant.
        lfc: They must also have a log2 fold change of at least this size.
        n_labels: The most significant genes of each cell type are named, up to this many.
        label: An annotation column to take the genes' names from, such as the gene symbols.
        ax: A sequence or grid of axes, with at least one for each cell type. By default, a new figure's.
        **table_options: `moderated`, `treat_lfc` and `adjust`, as for `top_table`.

    Returns:
        The matplotlib axes of each cell type.

    >>> from cytepool import dreamlet, pseudobulk
    >>> from cytepool.cube.simulation import simulate_cells
    >>> cube = pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
    >>> len(volcano_by_cell_type(dreamlet(cube, "~ group")))
    3
    """
    table, name = table_of(result, coef, **table_options)
    require_cell_types(result)
    threshold = threshold_of(level, lfc, table_options)
    tables = dict(iter(table.groupby("cell_type", sort=False, observed=True)))
    return [
        _draw_volcano(
            panel, rows, threshold, n_labels, feature_labels(rows, label), result.parts[cell_type].data, name
        )
        for panel, (cell_type, rows) in zip(canvas.panels(ax, len(tables)), tables.items(), strict=True)
    ]


def mean_difference(
    result: DifferentialExpression,
    coef: str | None = None,
    *,
    level: float = 0.05,
    lfc: float | None = None,
    ax: Axes | None = None,
    **table_options: Any,
) -> Axes:
    """Each gene's log fold change against its mean: limma's `plotMD`.

    Args:
        result: The tests of a bulk study, or of one cell type.
        coef: The coefficient, contrast or expression, as for `top_table`.
        level: Genes whose `adj.P.Val` is at most this are marked as significant.
        lfc: They must also have a log2 fold change of at least this size.
        ax: Where to draw. By default, on a new figure.
        **table_options: `moderated`, `treat_lfc` and `adjust`, as for `top_table`.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import limma_voom, simulate
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> mean_difference(limma_voom(study.counts, "~ group", samples=study.samples)).get_ylabel()
    'log2 fold change\\n(positive: higher in treated)'
    """
    data = _only_dataset(result)
    table, name = table_of(result, coef, **table_options)
    ax = canvas.axes(ax)
    _points_by_call(
        ax,
        table,
        table["AveExpr"].to_numpy(),
        table["logFC"].to_numpy(),
        threshold_of(level, lfc, table_options),
        "upper right",
    )
    ax.axhline(0, color=canvas.DARK, linewidth=0.7)
    return canvas.finish(
        ax, f"mean {unit_of(data)}", canvas.signed(change_of(data), name), data.cell_type, name
    )


def p_value_histogram(
    result: DifferentialExpression,
    coef: str | Sequence[str] | None = None,
    *,
    ax: Axes | None = None,
    **table_options: Any,
) -> Axes:
    """A histogram of a test's p-values, with a line at the height expected if nothing changed.

    Args:
        result: The tests of a bulk study or of a cube.
        coef: As for `top_table`. A list gives the F-test.
        ax: Where to draw. By default, on a new figure.
        **table_options: `moderated`, `treat_lfc` and `adjust`, as for `top_table`.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import limma_voom, simulate
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> p_value_histogram(limma_voom(study.counts, "~ group", samples=study.samples)).get_xlabel()
    'p-value'
    """
    table, name = table_of(result, coef, joint=True, **table_options)
    p = table["P.Value"].dropna().to_numpy()
    counts, edges = np.histogram(p, bins=50 if len(p) > 2000 else 20, range=(0, 1))
    ax = canvas.axes(ax)
    ax.stairs(counts, edges, fill=True, color=canvas.BLUE, alpha=0.75)
    uniform = ax.axhline(counts.mean(), color=canvas.DARK, linestyle="--", linewidth=1)
    noun = result._first.data.noun
    canvas.legend(ax, [uniform], [f"if no {noun} changed"], loc="upper right")
    ax.set_xlim(0, 1)
    cell_type = result.cell_types[0] if len(result.cell_types) == 1 else None
    return canvas.finish(ax, "p-value", f"{noun}s", cell_type, name)


def overlaps(
    result: DifferentialExpression,
    coef: Sequence[str] | None = None,
    *,
    ax: Axes | None = None,
    **decision_options: Any,
) -> Axes:
    """How many genes are significant in each combination of tests, and in no other: `vennDiagram`.

    The 20 commonest combinations get a bar.

    Args:
        result: The tests of a bulk study, or of one cell type.
        coef: The tests to compare. By default, those of `all_tables`.
        ax: Where to draw. By default, on a new figure.
        **decision_options: Options of `decide_tests`, such as `p_value` and `lfc`.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import limma_voom, simulate
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> overlaps(limma_voom(study.counts, "~ group + sex", samples=study.samples)).get_xlabel()
    'genes significant in just these tests'
    """
    data, names = _only_dataset(result), names_to_test(result, coef)
    called = result.decide_tests(names, **decision_options)[names].abs() == 1
    sizes = called[called.any(axis=1)].value_counts().head(_MOST_SETS)
    members = np.array(sizes.index.tolist(), dtype=bool).reshape(len(sizes), len(names))
    ax = canvas.axes(ax, (7, 1.5 + 0.3 * len(sizes)))
    ax.bar_label(ax.barh(range(len(sizes)), sizes, color=canvas.BLUE), padding=3, fmt="{:,.0f}", size="small")
    step = sizes.to_numpy().max(initial=1) / max(10, len(names))
    places = -step * np.arange(len(names), 0, -1)
    for is_member, color in ((False, "#e0e0e0"), (True, canvas.DARK)):
        rows, columns = np.nonzero(members == is_member)
        ax.plot(places[columns], rows, "o", color=color)
    ax.set_xticks(
        places,
        [canvas.short_name(result.describe(name).title) for name in names],
        rotation=90,
        size="small",
        **canvas.PLAIN,
    )
    ax.set(yticks=[], ylim=(max(len(sizes), 1) - 0.4, -0.6))
    ax.spines["left"].set_visible(False)
    return canvas.finish(ax, f"{data.noun}s significant in just these tests", "", data.cell_type)
