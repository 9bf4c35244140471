"""Plots of small labelled matrices."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytepool.errors import InputError
from cytepool.plots import canvas
from cytepool.results import DifferentialExpression
from cytepool.stats.numerics.validation import real_array

_MOST_NUMBERS = 400


def numbered_heat_map(
    ax: Axes | None, table: pd.DataFrame, colors: str, low: float, high: float, form: str
) -> Axes:
    """A cell for each entry, with its number unless that is zero or there are too many."""
    values = real_array(table, "The matrix")
    ax = canvas.axes(ax, (2.5 + 0.5 * table.shape[1], 2 + 0.4 * table.shape[0]))
    ax.imshow(values, cmap=colors, vmin=low, vmax=high, aspect="auto", interpolation="nearest")
    for row, column in np.argwhere(values != 0) if np.count_nonzero(values) <= _MOST_NUMBERS else ():
        color = "white" if abs(values[row, column]) > 0.6 * high else "black"
        ax.text(
            column,
            row,
            format(values[row, column], form),
            ha="center",
            va="center",
            color=color,
            size="small",
        )
    canvas.name_ticks(ax.xaxis, table.columns)
    canvas.name_ticks(ax.yaxis, table.index)
    ax.hlines(np.arange(1, table.shape[0]) - 0.5, -0.5, table.shape[1] - 0.5, color="white")
    ax.vlines(np.arange(1, table.shape[1]) - 0.5, -0.5, table.shape[0] - 0.5, color="white")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


def covariate_correlation(correlations: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The table of `can_cor_pairs` as a heat map, on which confounded terms are dark: `plotCorrMatrix`.

    Args:
        correlations: From `can_cor_pairs`.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import can_cor_pairs
    >>> samples = pd.DataFrame({"group": list("aaabbb"), "batch": list("xxyxyy")})
    >>> covariate_correlation(can_cor_pairs("~ group + batch", samples)).get_title()
    'Canonical correlations'
    """
    canvas.require_type(correlations, "correlations", pd.DataFrame)
    values = real_array(correlations, "correlations")
    if not (0 < len(values) == values.shape[1]) or (values < 0).any():
        raise InputError("correlations must be a square table of values from 0 to 1, as can_cor_pairs gives")
    return canvas.finish(
        numbered_heat_map(ax, correlations, "Blues", 0, 1, ".2f"), "", "", "Canonical correlations"
    )


def contrast_weights(contrasts: DifferentialExpression | pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The weight of each coefficient in each contrast of a result, or of such a table: `plotContrasts`.

    Args:
        contrasts: A result with named contrasts, or a table of contrasts by coefficients.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

    >>> table = pd.DataFrame({"timeT1": [-1.0], "timeT2": [0.5], "timeT3": [0.5]}, index=["late"])
    >>> [text.get_text() for text in contrast_weights(table).texts]
    ['-1', '0.5', '0.5']
    """
    canvas.require_type(contrasts, "contrasts", DifferentialExpression, pd.DataFrame)
    table = contrasts if isinstance(contrasts, pd.DataFrame) else contrasts.contrasts
    if table.empty:
        raise InputError("There are no contrasts to show. Name some with `contrasts` or `with_contrasts`")
    reach = 1.25 * float(np.abs(real_array(table, "contrasts")).max())
    return canvas.finish(numbered_heat_map(ax, table, "RdBu_r", -reach, reach, ".3g"), "", "", "Contrasts")
