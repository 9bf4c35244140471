"""What the plots share: axes, colours, points, and text that is never read as mathematics."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.formula.descriptions import Description

GREY, DARK, RED, BLUE = "#b0b0b0", "#333333", "#d1495b", "#2b6cb0"

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which a name with dollar signs or backslashes is drawn as it is."""

_PALETTE = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2)) if index // 2 != 7]
_LONGEST_NAME, _LONGEST_LINE = 40, 48
_ONE_PANEL, _PANEL = (6.0, 4.4), (4.0, 3.3)
_MADE_BY = {
    "CellProportions": "crumblr",
    "DifferentialExpression": "a test, such as dream_voom",
    "LinearMixedModel": "lmer",
    "SampleInspection": "inspect_samples",
    "VariancePartition": "variance_partitioning",
}
_MARGINS = np.array([0.9, 0.2, 0.7, 0.45])
"""Inches left of, right of, below and above a panel whose ticks are numbers."""


def require_type(value: object, name: str, *kinds: type) -> None:
    """Refuse an argument that is not one of the results that a plot shows."""
    if not isinstance(value, kinds):
        expected = " or ".join(kind.__name__ for kind in kinds)
        source = f" It comes from {_MADE_BY[expected]}" if expected in _MADE_BY else ""
        raise TypeError(f"{name} must be a {expected}, got {type(value).__name__}.{source}")


def short_name(name: object) -> str:
    """`name` on one line. A long one loses its middle, so that it leaves room for the plot."""
    text, half = "".join(c if c.isprintable() else " " for c in str(name)), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[-half:]}"


def color(place: int) -> Any:
    """One of many distinct colours, none of them grey."""
    return _PALETTE[place % len(_PALETTE)]


def short_number(value: float, _: object = None) -> str:
    """A tick such as 2.5M."""
    return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k" if value >= 1e3 else f"{value:g}"


def density(values: Floats, limits: tuple[float, float]) -> tuple[Floats, Floats]:
    """Places across the limits and a kernel density at each, reflected at the ends and at most 1."""
    counts, edges = np.histogram(values, bins=128, range=limits)
    bandwidth = max(1.5, 0.9 * values.std() * len(values) ** -0.2 / (edges[1] - edges[0]))
    kernel = np.exp(-0.5 * (np.arange(-128, 129) / bandwidth) ** 2)
    heights = np.convolve(np.pad(counts, 128, mode="symmetric"), kernel, mode="valid")
    return np.linspace(edges[0], edges[-1], 128), heights / heights.max()


def add_panels(figure: Figure, count: int) -> list[Axes]:
    """Fill an empty figure with a grid of `count` axes, and size it to fit."""
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    width, height = _ONE_PANEL if count == 1 else _PANEL
    figure.set_size_inches(width * columns, height * rows)
    left, right, bottom, top = _MARGINS / [width, width, height, height]
    margins = {
        "left": left / columns,
        "right": 1 - right / columns,
        "bottom": bottom / rows,
        "top": 1 - top / rows,
        "wspace": (left + right) / (1 - left - right),
        "hspace": (bottom + top) / (1 - bottom - top),
    }
    grid = figure.add_gridspec(rows, columns, **({} if figure.get_layout_engine() else margins))
    added = [figure.add_subplot(grid[index]) for index in range(count)]
    for ax in added if count > 3 else ():  # Ticks take most of the time.
        ax.locator_params(nbins=4)
    return added


def panels(ax: Any, count: int) -> list[Axes]:
    """The first `count` of the given axes, or for None those of a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot

        return add_panels(pyplot.figure(layout="constrained"), count)
    given = list(np.ravel(ax))
    if not all(isinstance(each, Axes) for each in given):
        raise TypeError(f"ax must be matplotlib axes, got {type(ax).__name__}")
    if len(given) < count:
        raise InputError(f"ax must hold {count} axes, one for each cell type, got {len(given)}")
    return given[:count]


def axes(ax: Axes | Figure | None, size: tuple[float, float] = _ONE_PANEL) -> Axes:
    """`ax`, or new axes on a figure of at least `size` inches. `ax` may be an empty figure for that."""
    (found,) = add_panels(ax, 1) if isinstance(ax, Figure) and not ax.axes else panels(ax, 1)
    if isinstance(ax, Figure | None) and isinstance(found.figure, Figure):
        found.figure.set_size_inches(*np.clip(size, _ONE_PANEL, 40))
    return found


def finish(ax: Axes, x: str, y: str, *title: object) -> Axes:
    """Name the axes, and title them with the parts that are not None."""
    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)
    parts = (
        part.title if isinstance(part, Description) else short_name(part)
        for part in title
        if part is not None
    )
    text = textwrap.fill(": ".join(parts), _LONGEST_LINE, max_lines=2, placeholder="…")
    ax.set_title(text, fontsize="medium" if len(text) < 40 else "small", y=1, **PLAIN)  # y saves a search.
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def signed(change: str, test: Description) -> str:
    """The label of an axis of estimates, with what a positive one means if that can be said briefly."""
    return f"{change}\n(positive: {test.positive})" if 0 < len(test.positive) <= _LONGEST_NAME else change


def name_ticks(axis: Axis, names: Iterable[object]) -> None:
    """Put a name at 0, 1, 2 and so on. Crowded names along the x axis are slanted."""
    texts = [short_name(name) for name in names]
    crowded = axis is axis.axes.xaxis and len(texts) * max(map(len, texts)) > 36
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(range(len(texts)), texts, **PLAIN, **slant)


def legend(
    ax: Axes, handles: Sequence[Artist], names: Sequence[object], title: str | None = None, **options: Any
) -> None:
    """A legend that shows every name, also one that starts with an underscore."""
    drawn = ax.legend(handles, ["-"] * len(names), **{"fontsize": "small", "edgecolor": "none", **options})
    for text, name in zip(drawn.get_texts(), names, strict=True):
        text.set(text=short_name(name), **PLAIN)
    if title is not None:
        drawn.set_title(short_name(title))
        drawn.get_title().set(size="small", **PLAIN)


def points(ax: Axes, x: Floats, y: Floats, color: str) -> Line2D:
    """Features as dots. Many are small, and one image even in a PDF."""
    size = float(np.interp(np.log10(1 + len(x)), [2, 3.7], [4, 1.8]))
    style = {"markersize": size, "markeredgewidth": 0, "alpha": size / 5 + 0.15, "rasterized": len(x) > 2000}
    return ax.plot(x, y, "o", color=color, **style)[0]  # type: ignore[arg-type]


def key(color: Any) -> Line2D:
    """A dot for a legend, legible however small the plot's own dots are."""
    return Line2D([], [], linestyle="", marker="o", markersize=5, color=color)
