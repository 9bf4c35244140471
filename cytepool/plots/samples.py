"""Plots of the samples, from the result of `inspect_samples`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.plots import canvas, columns
from cytepool.plots.labels import name_points
from cytepool.plots.matrices import numbered_heat_map
from cytepool.results.display import coded, unit_of
from cytepool.results.sample_inspection import SampleInspection, SampleOrdination, leading_column
from cytepool.stats.numerics.validation import choice

_MOST_NAMES, _MOST_LABELS, _MOST_COLUMNS, _MOST_LEVELS = 40, 10, 20, 12
_DENSITY_FEATURES = 5000


def _part(inspection: SampleInspection) -> SampleOrdination:
    canvas.require_type(inspection, "inspection", SampleInspection)
    return inspection.part


def _colored(ax: Axes, part: SampleOrdination, color: str | None, **legend: Any) -> Any:
    """The samples' colours by a column, whose legend is drawn."""
    if color is None:
        return [canvas.BLUE] * len(part.data.samples)
    colors = columns.colors_of(coded(_everyone(part), color))
    columns.color_legend(ax, color, colors.keys, **legend)
    if (everyone := part.data.all_samples) is None:
        return colors.of_samples
    return colors.of_samples[
        everyone.index.get_indexer([(part.data.cell_type, name) for name in part.data.samples.index])
    ]


def _everyone(part: SampleOrdination) -> pd.DataFrame:
    """The samples of all cell types, so that a level has one colour in each."""
    return part.data.samples if part.data.all_samples is None else part.data.all_samples


def default_color(inspection: SampleInspection) -> str | None:
    """The column to colour the samples by, among those that a legend can show."""
    return leading_column(list(inspection.parts.values()), _everyone(inspection._first), _MOST_LEVELS)


def sample_map(
    inspection: SampleInspection,
    color: str | None = None,
    *,
    method: str = "pca",
    dimensions: tuple[int, int] = (1, 2),
    label: str | bool | None = None,
    ax: Axes | None = None,
    **mds_options: Any,
) -> Axes:
    """The samples on two principal components, or as in limma's `plotMDS`.

    Args:
        inspection: From `inspect_samples`, for a bulk study or one cell type.
        color: A column of the sample table to colour the samples by.
        method: "pca" for principal components, or "mds" for limma's map.
        dimensions: Which two to show, counted from 1.
        label: True names every sample, False none, and a column labels them with its values. By default
            the outliers and the small libraries are named.
        ax: Where to draw. By default, on a new figure.
        **mds_options: `top` and `selection`, as for `inspection.mds`.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import inspect_samples, simulate
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> sample_map(inspect_samples(study.counts, samples=study.samples), "group").get_xlabel()[:3]
    'PC1'
    """
    part = _part(inspection)
    if choice(method, "method", ("pca", "mds")) == "mds":
        table = inspection.mds(**mds_options)
        shares, title = table.attrs["variance_explained"], "Leading log2 fold changes"
    elif mds_options:
        raise TypeError(
            f"{', '.join(mds_options)} is no option of sample_map with method='pca'. Leave it out, or pass "
            "method='mds'"
        )
    else:
        table, shares, title = part.scores, part.components.variance_explained, "Principal components"
    table = table.iloc[:, -len(shares) :]
    if len(dimensions) != 2 or not all(each in range(1, max(2, len(shares)) + 1) for each in dimensions):
        raise InputError(f"dimensions must be two numbers from 1 to {len(shares)}, got {dimensions!r}")
    x, y = (table.iloc[:, k - 1].to_numpy() if k <= len(shares) else np.zeros(len(table)) for k in dimensions)
    ax = canvas.axes(ax)
    ax.scatter(
        x, y, np.interp(len(x), [30, 500], [36, 8]), _colored(ax, part, color), linewidths=0, alpha=0.9
    )
    ax.margins(0.1)
    ax.autoscale_view()
    names = part.data.samples.index
    if isinstance(label, str):
        coded(part.data.samples, label)
        names = pd.Index(part.data.samples[label])
    named = np.flatnonzero(part.flagged)[:_MOST_LABELS] if label is None else np.arange(len(x) * bool(label))
    name_points(ax, x[named], y[named], names[named])
    titles = [f"{table.columns[k - 1]} ({shares[k - 1]:.0%})" if k <= len(shares) else "" for k in dimensions]
    return canvas.finish(ax, titles[0], titles[1], part.data.cell_type or title)


def library_sizes(inspection: SampleInspection, color: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A bar for each library, the smallest first. One far smaller than the rest is marked.

    Args:
        inspection: From `inspect_samples`, for a bulk study or one cell type.
        color: A column of the sample table to colour the samples by.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import inspect_samples, simulate
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> library_sizes(inspect_samples(study.counts, samples=study.samples)).get_ylabel()
    'library size'
    """
    part = _part(inspection)
    if part.data.library_sizes is None:
        raise InputError(
            "These samples have no library sizes: they were not given as counts. Run inspect_samples on the "
            "counts"
        )
    ax, order = canvas.axes(ax), np.argsort(part.data.library_sizes, kind="stable")
    sizes, names = part.data.library_sizes[order], part.data.samples.index[order]
    half = 0.4 if len(sizes) <= 100 else 0.5
    bars = [[(i - half, 0), (i - half, top), (i + half, top), (i + half, 0)] for i, top in enumerate(sizes)]
    ax.add_collection(PolyCollection(bars, facecolors=np.asarray(_colored(ax, part, color))[order], lw=0))
    ax.axhline(float(np.median(sizes)), color=canvas.DARK, linestyle="--", linewidth=0.8)
    ax.set(xlim=(-0.7, len(sizes) - 0.3), ylim=(0, 1.05 * sizes[-1]), xticks=[])
    ax.yaxis.set_major_formatter(canvas.short_number)
    small = np.flatnonzero(part.libraries["small_library"].to_numpy()[order])
    if len(sizes) <= _MOST_NAMES and part.data.cell_type is None:
        canvas.name_ticks(ax.xaxis, names)
        for place, text in enumerate(ax.get_xticklabels()):
            text.set(size=7, color=canvas.RED if place in small else "black")
    else:
        small = small[:_MOST_LABELS]
        name_points(ax, small.astype(np.float64), sizes[small], names[small])
    return canvas.finish(ax, "samples (dashed: median)", "library size", part.data.cell_type or "Libraries")


def expression_densities(
    inspection: SampleInspection, color: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """The distribution of each sample's log expression, after any filter and scaling: `plotDensities`.

    Args:
        inspection: From `inspect_samples`, for a bulk study or one cell type.
        color: A column of the sample table to colour the samples by.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import inspect_samples, simulate
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> inspection = inspect_samples(study.counts, samples=study.samples)
    >>> len(expression_densities(inspection).collections[0].get_paths())
    24
    """
    part, ax = _part(inspection), canvas.axes(ax)
    values = part.data.values[:, :: 1 + len(part.data.features) // _DENSITY_FEATURES]
    low, high = np.nanmin(values), np.nanmax(values)
    limits = (low - 0.08 * (high - low), high + 0.08 * (high - low))
    curves = [_density(row[~np.isnan(row)], limits) for row in values]
    opacity = float(np.interp(len(curves), [12, 300], [0.9, 0.2]))
    ax.add_collection(LineCollection(curves, colors=_colored(ax, part, color), linewidths=1, alpha=opacity))
    ax.set(xlim=limits, ylim=(0, 1.05 * max(curve[:, 1].max() for curve in curves)))
    return canvas.finish(ax, unit_of(part.data), "density", part.data.cell_type or "Distributions")


def _density(values: Floats, limits: tuple[float, float]) -> Floats:
    if not len(values):
        return np.zeros((1, 2))
    x, heights = canvas.density(values, limits)
    return np.column_stack([x, heights / (heights.sum() * (x[1] - x[0]))])


def component_associations(inspection: SampleInspection, *, ax: Axes | None = None) -> Axes:
    """How much of each principal component each column explains. Of many columns, the 20 that explain most.

    Args:
        inspection: From `inspect_samples`, for a bulk study or one cell type.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import inspect_samples, simulate
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> component_associations(inspect_samples(study.counts, samples=study.samples)).get_xlabel()
    'share explained (adjusted R²)'
    """
    part = _part(inspection)
    if part.associations.empty:
        raise InputError(
            "The sample table has no column to show: each is constant, or has a label for every sample"
        )
    shares = part.components.variance_explained
    table = part.associations.iloc[np.argsort(-(part.associations @ shares), kind="stable")[:_MOST_COLUMNS]]
    table = table.round(2).set_axis(
        [f"{name} {share:.0%}" for name, share in zip(table, shares, strict=True)], axis=1
    )
    ax = numbered_heat_map(ax, table, "Blues", 0, 1, ".2f")
    return canvas.finish(
        ax, "share explained (adjusted R²)", "", part.data.cell_type or "What explains each component"
    )
