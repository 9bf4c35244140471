"""Plots of a meta-analysis."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytepool import stats
from cytepool.errors import InputError, listing, quoted, suggestion
from cytepool.formula import level_label
from cytepool.plots import canvas
from cytepool.study.cohorts import aligned_cohorts
from cytepool.study.pooling import require_poolable


def forest_of_studies(
    tables: Mapping[Any, pd.DataFrame],
    feature: Hashable,
    *,
    cell_type: str | None = None,
    method: str = "fixed",
    confidence: float = 0.95,
    check_tests: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """One gene's estimate in each study and, as a diamond, in all, with intervals on the tables' `df`.

    Args:
        tables: As for `meta_analysis`.
        feature: The gene's name.
        cell_type: Its cell type, if the tables have several.
        method: As for `meta_analysis`.
        confidence: The confidence level of the intervals.
        check_tests: As for `meta_analysis`.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

    >>> tables = {name: pd.DataFrame({"logFC": [1.0], "SE": [0.2]}, index=["MX1"]) for name in "ab"}
    >>> [label.get_text() for label in forest_of_studies(tables, "MX1").get_yticklabels()]
    ['a', 'b', 'pooled (fixed)']
    """
    cohorts = aligned_cohorts(tables)
    if check_tests:
        require_poolable(tables, cohorts)
    place = _place(cohorts.rows, level_label(feature), cell_type)
    b, errors = cohorts.estimates[:, place], cohorts.standard_errors[:, place]
    df = cohorts.df[:, place]
    pooled = stats.pool_estimates(b[:, None], errors[:, None], method, df=df[:, None])
    if not pooled.n_studies[0]:
        raise InputError(f"No study has an estimate for {quoted(feature)}")
    b, errors = np.append(b, pooled.estimate), np.append(errors, pooled.standard_error)
    low, high = stats.confidence_limits(b, errors, np.append(df, pooled.df), confidence)
    ax, last = canvas.axes(ax, (0, 1.5 + 0.3 * len(b))), len(b) - 1
    ax.hlines(range(last), low[:last], high[:last], color=canvas.DARK, linewidth=1)
    ax.plot(b[:last], range(last), "s", color=canvas.DARK)
    ax.fill([low[last], b[last], high[last], b[last]], last + np.array([0, 0.25, 0, -0.25]), color=canvas.RED)
    ax.axvline(0, color=canvas.GREY, linewidth=0.7)
    names = [
        f"{name} (not tested)" if np.isnan(end) else name
        for name, end in zip(cohorts.names, low, strict=False)
    ]
    canvas.name_ticks(ax.yaxis, [*names, f"pooled ({method})"])
    ax.set_ylim(last + 0.5, -0.5)
    return canvas.finish(ax, f"logFC, {100 * confidence:g}% interval", "", cell_type, feature)


def _place(rows: pd.DataFrame, feature: str, cell_type: str | None) -> int:
    (found,) = np.nonzero(rows.index == feature)
    if not len(found):
        raise InputError(
            f"No table has the gene {quoted(feature)}.{suggestion(feature, rows.index.unique())}"
        )
    known = rows["cell_type"].iloc[found].tolist() if "cell_type" in rows else [None]
    if cell_type not in known and (cell_type is not None or len(known) > 1):
        raise InputError(
            f"For {quoted(feature)}, cell_type must be one of {listing(known, 20)}, got {cell_type!r}"
        )
    return int(found[0 if cell_type is None else known.index(cell_type)])
