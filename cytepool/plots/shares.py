"""Violins and stacked bars of a table whose rows each sum to 1. `colors` names the columns to show."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytepool.plots import canvas


def violins(ax: Axes, table: pd.DataFrame, colors: Mapping[str, Any]) -> Axes:
    """A violin for each column, in percent. One that the table lacks keeps its place, so panels line up."""
    for place, (name, color) in enumerate(colors.items()):
        if name in table:
            percent = 100 * table[name].dropna().to_numpy()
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
    return ax


def bars(ax: Axes | None, table: pd.DataFrame, colors: Mapping[str, Any]) -> Axes:
    """A bar for each row, divided into its columns, in percent."""
    percent = 100 * table[list(colors)].fillna(0).to_numpy()
    ax, starts = canvas.axes(ax, (7, 1 + 0.25 * len(table))), percent.cumsum(axis=1) - percent
    drawn = [
        ax.barh(range(len(table)), percent[:, j], left=starts[:, j], color=color)[0]
        for j, color in enumerate(colors.values())
    ]
    canvas.name_ticks(ax.yaxis, table.index)
    canvas.legend(ax, drawn, list(colors), loc="upper left", bbox_to_anchor=(1, 1))
    ax.set(xlim=(0, 100), ylim=(len(table) - 0.5, -0.5))
    return ax
