"""Heat maps of the top features: by sample, or by cell type."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from cytepool.arrays import Floats, Integers
from cytepool.errors import InputError
from cytepool.formula.syntax import names_in
from cytepool.plots import canvas, columns
from cytepool.plots.lookups import feature_labels, require_cell_types, table_of, threshold_of
from cytepool.results import DifferentialExpression
from cytepool.results.calls import is_joint
from cytepool.results.chosen_tests import as_matrix, chosen_tests
from cytepool.results.display import Coded, coded
from cytepool.stats.numerics.validation import number_between, switch
from cytepool.study.dataset import positions

_MOST_NAMES, _MOST_BARS, _MOST_LEVELS = 100, 3, 4
_COLORS = colormaps["RdBu_r"].with_extremes(bad="#c8c8c8")


def heat_map(
    result: DifferentialExpression,
    coef: str | Sequence[str] | None = None,
    *,
    number: int = 30,
    features: Sequence[Hashable] | None = None,
    by: str | Sequence[str] | None = None,
    cluster_samples: bool = False,
    label: str | None = None,
    ax: Axes | None = None,
    **table_options: Any,
) -> Axes:
    """The log expression of the top genes in every sample, each scaled to mean 0 and SD 1: `coolmap`.

    Args:
        result: The result for a bulk study, or for one cell type.
        coef: The test that ranks the genes, as for `top_table`.
        number: How many genes to show. Similar ones stand together.
        features: Genes to show instead, in this order.
        by: Columns that order the samples and are drawn above them. By default, those that `coef` compares,
            and the model's factors with few levels.
        cluster_samples: Put similar samples together instead.
        label: An annotation column to take the genes' names from, such as the gene symbols.
        ax: Where to draw. By default, on a new figure.
        **table_options: `moderated` and `treat_lfc`, as for `top_table`.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import limma_voom, simulate
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> result = limma_voom(study.counts, "~ group", samples=study.samples)
    >>> heat_map(result, number=10).images[0].get_array().shape
    (10, 24)
    """
    canvas.require_type(result, "result", DifferentialExpression)
    data, name = result.part.data, None
    if features is None:
        table, name = table_of(result, coef, joint=True, **table_options)
        rows = _ranked(table)[: _count(number)]
        rows = rows[_similar_together(_scaled(data.values[:, rows]))]
    else:
        rows = positions(data.features, features)
    scaled = _scaled(data.values[:, rows])
    names = _concerned(result, coef) if by is None else [by] if isinstance(by, str) else by
    bars = [coded(data.samples, each) for each in names]
    if switch(cluster_samples, "cluster_samples") or not bars:
        samples = _similar_together(scaled.T)
    else:
        samples = np.lexsort([bar.places for bar in reversed(bars)])
    ax = canvas.axes(ax, (min(12, 4 + 0.15 * len(samples)), min(16, 2.5 + 0.15 * len(rows))))
    labels = feature_labels(data.annotation.iloc[rows], label)
    _draw(ax, scaled[:, samples], labels, data.samples.index[samples], 2.5, "SDs from the mean")
    _draw_bars(ax, bars, samples)
    return canvas.finish(ax, "", "", data.cell_type, name)


def heat_map_by_cell_type(
    result: DifferentialExpression,
    coef: str | None = None,
    *,
    number: int = 30,
    features: Sequence[Hashable] | None = None,
    level: float = 0.05,
    label: str | None = None,
    ax: Axes | None = None,
    **table_options: Any,
) -> Axes:
    """The log fold changes of the top genes in every cell type: dreamlet's `plotGeneHeatmap`.

    The genes are taken from each cell type in turn, the most significant first. A dot marks an `adj.P.Val` up
    to `level`, and grey means not tested.

    Args:
        result: The tests of several cell types, as from `dreamlet`.
        coef: The coefficient, contrast or expression, as for `top_table`.
        number: How many genes to show.
        features: Genes to show instead, in this order.
        level: Genes whose `adj.P.Val` is at most this are marked as significant.
        label: An annotation column to take the genes' names from, such as the gene symbols.
        ax: Where to draw. By default, on a new figure.
        **table_options: `moderated`, `treat_lfc` and `adjust`, as for `top_table`.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import dreamlet, pseudobulk
    >>> from cytepool.cube.simulation import simulate_cells
    >>> result = dreamlet(pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type"), "~ group")
    >>> heat_map_by_cell_type(result, number=10).images[0].get_array().shape
    (10, 3)
    """
    table, name = table_of(result, coef, **table_options)
    require_cell_types(result)
    threshold, table = threshold_of(level, None, table_options), table.take(_ranked(table))
    if features is None:
        turns = table.groupby("cell_type", observed=True).cumcount().to_numpy()
        chosen = table.index[np.argsort(turns, kind="stable")].unique()[: _count(number)]
    else:
        chosen = table.index[positions(table.index, features)].unique()
    table = table[table.index.isin(chosen)]
    cells = chosen.get_indexer(table.index), pd.Index(result.cell_types).get_indexer(table["cell_type"])
    best = ~pd.MultiIndex.from_arrays(cells).duplicated()  # Of features that share a name.
    changes, adjusted = np.full((2, len(chosen), len(result.cell_types)), np.nan)
    for matrix, column in ((changes, "logFC"), (adjusted, "adj.P.Val")):
        matrix[cells[0][best], cells[1][best]] = table[column].to_numpy()[best]
    order = _similar_together(changes) if features is None else np.arange(len(chosen))
    labels = feature_labels(table[~table.index.duplicated()].loc[chosen[order]], label)
    ax = canvas.axes(ax, (3 + 0.3 * len(result.cell_types), min(16, 2.5 + 0.15 * len(chosen))))
    reach = float(np.nanquantile(np.abs(changes), 0.95))
    _draw(ax, changes[order], labels, result.cell_types, reach, canvas.signed("log2 fold change", name))
    ax.plot(
        *np.nonzero(adjusted[order] <= threshold.level)[::-1],
        "o",
        color="white",
        mec="black",
        mew=0.5,
        markersize=3,
    )
    return canvas.finish(ax, f"dots: {threshold}; grey: not tested", "", name)


def _scaled(values: Floats) -> Floats:
    """Features by samples, in SDs from each feature's mean."""
    table = pd.DataFrame(values)
    return ((table - table.mean()) / table.std()).to_numpy().T


def _count(number: int) -> int:
    return int(number_between(number, "number", 1, np.inf, ends="[)"))


def _ranked(table: pd.DataFrame) -> Integers:
    """The rows with a p-value, the smallest first."""
    p, size = table["P.Value"].to_numpy(), table["F" if is_joint(table) else "t"].abs().to_numpy()
    if np.isnan(p).all():
        raise InputError("No gene has a p-value for this test. The column status of top_table says why")
    return np.lexsort((-size, p))[: np.count_nonzero(~np.isnan(p))]


def _concerned(result: DifferentialExpression, coef: str | Sequence[str] | None) -> Sequence[str]:
    """The columns behind the coefficients that a test weighs, and then the model's small factors."""
    design = result.part.coverage.whole
    assert design.formula is not None
    terms = design.column_terms
    if coef is not None:
        terms = terms[as_matrix(chosen_tests(result.part, coef)).any(axis=0)]
    tested = names_in(
        node for term in np.unique(terms[terms >= 0]) for node in design.formula.fixed.terms[term]
    )
    factors = (
        name for each in design.variables if 0 < len(each.levels) <= _MOST_LEVELS for name in each.columns
    )
    return list(dict.fromkeys([*tested, *factors]))[:_MOST_BARS]


def _similar_together(rows: Floats) -> Integers:
    """The order of the leaves of Ward's tree."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    return leaves_list(linkage(np.nan_to_num(rows), "ward")) if len(rows) > 2 else np.arange(len(rows))


def _draw(ax: Axes, values: Floats, rows: Any, names: Any, reach: float, unit: str) -> None:
    image = ax.imshow(values, cmap=_COLORS, vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
    for axis, labels, most in ((ax.yaxis, rows, _MOST_NAMES), (ax.xaxis, names, _MOST_NAMES // 2)):
        if len(labels) > most:
            axis.set_ticks([])
        else:
            canvas.name_ticks(axis, labels)
    ax.tick_params(length=0, labelsize=7)
    ax.spines[:].set_visible(False)
    scale = ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.025, 0.28)), extend="both")
    scale.set_label(unit, size="small")
    scale.ax.tick_params(labelsize="small")


def _draw_bars(ax: Axes, bars: Sequence[Coded], samples: Integers) -> None:
    """A strip of colours above the map for each column."""
    n_rows, n_samples = ax.images[0].get_size()
    height, keys = max(0.3, n_rows / 30), dict[str, Any]()
    for place, bar in enumerate(bars):
        colors = columns.colors_of(bar, first=sum(len(each.levels or ()) for each in bars[:place]))
        bottom = -0.5 - height * (len(bars) - place - 0.7)
        extent = (-0.5, n_samples - 0.5, bottom, bottom - 0.9 * height)
        ax.imshow(colors.of_samples[None, samples], extent=extent, aspect="auto", interpolation="nearest")
        keys |= {f"{bar.name}: {level}": color for level, color in colors.keys.items()}
    ax.set_ylim(n_rows - 0.5, -0.5 - height * (len(bars) + 0.2))
    columns.color_legend(ax, None, keys)
