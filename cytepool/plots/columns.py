"""A column of the sample table as places along an axis, or as colours."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from cytepool.arrays import Floats
from cytepool.formula import level_label
from cytepool.plots import canvas
from cytepool.results.display import Coded

_MOST_KEYS = 16


class Colors(NamedTuple):
    """Each sample's colour, and the entries of a legend."""

    of_samples: Floats
    keys: dict[str, Any]


def mark_axis(ax: Axes, column: Coded) -> None:
    """Name the levels along the x axis, or show its numbers as dates if they are."""
    if column.levels is not None:
        canvas.name_ticks(ax.xaxis, column.levels)
    elif column.is_date:
        ax.xaxis_date()
        ax.tick_params(axis="x", labelrotation=30)


def colors_of(column: Coded, first: int = 0) -> Colors:
    """A colour for each level, from the `first` of the palette on, or a gradient for numbers."""
    present = np.isfinite(column.places)
    colors, places = np.repeat(to_rgba_array("#e0e0e0"), len(present), axis=0), column.places[present]
    if column.levels is not None:
        palette = [canvas.color(first + place) for place in range(len(column.levels))]
        colors[present] = to_rgba_array(palette)[places.astype(int)]
        return Colors(
            colors, dict(zip(column.levels, palette, strict=True)) if len(palette) <= _MOST_KEYS else {}
        )
    gradient, low, reach = colormaps["viridis"], places.min(), np.ptp(places) or 1
    colors[present] = gradient((places - low) / reach)
    keys = {
        level_label(pd.Timestamp(round(value), unit="D")) if column.is_date else f"{value:.4g}": gradient(
            (value - low) / reach
        )
        for value in np.quantile(places, [0, 0.5, 1], method="nearest")
    }
    return Colors(colors, keys)


def color_legend(ax: Axes, title: str | None, keys: dict[str, Any], **options: Any) -> None:
    """A legend of colours, by default right of the axes."""
    if keys:
        style = {"loc": "upper left", "bbox_to_anchor": (1, 1), "handletextpad": 0, "alignment": "left"}
        canvas.legend(
            ax, [canvas.key(color) for color in keys.values()], list(keys), title, **style | options
        )
