"""Plots of gene sets."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytepool.errors import InputError, quoted, suggestion
from cytepool.plots import canvas
from cytepool.plots.lookups import table_of
from cytepool.results import DifferentialExpression
from cytepool.results.summaries import count
from cytepool.stats.numerics.distributions import signed_z
from cytepool.stats.numerics.validation import number_between
from cytepool.study.gene_sets import Collection, GeneSets, feature_labels


def gene_set_heat_map(
    table: pd.DataFrame, *, number: int = 5, level: float = 0.05, ax: Axes | None = None
) -> Axes:
    """The top sets of each cell type, coloured by the z-score of their p-value: `plotZenithResults`.

    Args:
        table: From `zenith`, `camera` or `fry`.
        number: How many sets each cell type contributes. A bulk study has one column.
        level: A star marks an `FDR` below this. A set that a cell type did not test is grey.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

    >>> table = pd.DataFrame({"Direction": ["Up"], "PValue": [0.001], "FDR": [0.01]}, index=["Interferon"])
    >>> [label.get_text() for label in gene_set_heat_map(table).get_yticklabels()]
    ['Interferon']
    """
    canvas.require_type(table, "table", pd.DataFrame)
    if not {"Direction", "PValue", "FDR"} <= set(table) or table["PValue"].isna().all():
        raise InputError("table must have tested sets, with the columns that zenith, camera or fry give")
    number, level = (
        int(number_between(number, "number", 1, 1000, ends="[]")),
        number_between(level, "level", 0, 1, ends="(]"),
    )
    table = table.dropna(subset="PValue").sort_values("PValue", kind="stable")
    columns, cell_types = pd.factorize(table.get("cell_type", pd.Series("", index=table.index)), sort=True)
    names = table.groupby(columns).head(number).index.unique()
    rows = names.get_indexer(table.index)
    table, rows, columns = table[rows >= 0], rows[rows >= 0], columns[rows >= 0]
    z, signs = (
        np.full((len(names), len(cell_types)), np.nan),
        np.where(table["Direction"] == "Down", -1.0, 1.0),
    )
    z[rows, columns] = signed_z(signs, np.log(np.maximum(table["PValue"].to_numpy(), 1e-300)))
    ax, reach = (
        canvas.axes(ax, (5 + 0.5 * len(cell_types), 2 + 0.22 * len(names))),
        max(np.nanmax(np.abs(z)), 3),
    )
    image = ax.imshow(
        z, cmap="RdBu_r", vmin=-1.2 * reach, vmax=1.2 * reach, aspect="auto", interpolation="nearest"
    )
    ax.set_facecolor(canvas.GREY)
    found = table["FDR"].to_numpy() < level
    ax.plot(columns[found], rows[found], "*", color="black", markersize=5)
    ax.figure.colorbar(image, ax=ax, label="z", shrink=0.6)
    canvas.name_ticks(ax.xaxis, cell_types)
    canvas.name_ticks(ax.yaxis, names)
    ax.tick_params(length=0, labelsize="small")
    return canvas.finish(ax, f"stars: FDR < {level:g}", "", table.attrs.get("comparison", "Gene sets"))


def gene_set_ranking(
    result: DifferentialExpression,
    gene_sets: GeneSets,
    name: Hashable | list[Hashable],
    coef: str | None = None,
    *,
    feature_column: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A bar for each gene of a set, at its place among all genes ranked by t: limma's `barcodeplot`.

    Args:
        result: The result for a bulk study, or for one cell type.
        gene_sets: As for `zenith`.
        name: The set to show, or a list of sets, which get a row of bars each.
        coef: One coefficient or contrast.
        feature_column: The annotation's column with the names that the sets use.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import limma_voom, simulate
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> result = limma_voom(study.counts, "~ group", samples=study.samples)
    >>> gene_set_ranking(result, {"first": study.counts.index[:20]}, "first").get_ylabel()
    'moderated t'
    """
    table, test = table_of(result, coef)
    data, sets = result.part.data, Collection.of(gene_sets)
    names = name if isinstance(name, list) and name else [name]
    for each in names:
        if not isinstance(each, Hashable) or each not in sets.names:
            raise InputError(f"There is no set {quoted(each)}.{suggestion(each, sets.names)}")
    labels = feature_labels(data, feature_column)
    sets.require_matches([labels], [data.annotation])
    order = np.argsort(-table["t"].to_numpy())[: table["t"].count()]
    t, ranks = table["t"].to_numpy()[order], np.arange(1, len(order) + 1)
    members = sets.members[sets.names.get_indexer(names)].toarray()[:, sets.positions(labels)[order]] > 0
    if not (found := members.any(axis=1)).all():
        raise InputError(
            f"No gene of the set {quoted(names[found.argmin()])} has a test, so there is nothing to plot"
        )
    ax, low, high = canvas.axes(ax), min(t.min(), 0), max(t.max(), 0)
    ax.fill_between(ranks, t, color=canvas.GREY, linewidth=0, rasterized=True)
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
    row = 0.22 * (high - low)
    for place, (each, is_member) in enumerate(zip(names, members, strict=True)):
        bottom, colors = low - row * (place + 1), np.where(t[is_member] > 0, canvas.RED, canvas.BLUE).tolist()
        ax.vlines(ranks[is_member], bottom, bottom + 0.6 * row, colors=colors, linewidth=0.7)
        text = f"{canvas.short_name(each)} ({count(is_member.sum(), 'gene')})"
        ax.text(1, bottom + 0.62 * row, text, va="bottom", fontsize="small", **canvas.PLAIN)
    ax.set_ylim(low - row * len(names), high + 0.05 * (high - low))
    return canvas.finish(ax, "rank", "moderated t", data.cell_type, test)
