"""What the columns of the cells say about each profile."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from cytepool.cube.grouping import Grouping
from cytepool.cube.sources import Cells

_MOST_LABELS = 1_000
_RARE_SHARE = 0.05
_MEASUREMENT = re.compile(
    r"^(?:n|num|total|log1p|log10)?[._]?(?:counts?|umis?|genes?|features?|reads)(?:$|[._](?:rna|adt|by|mt|mito|ribo))"
    r"|^(?:pct|percent|total_counts)|^(?:detected|sum)$|^subsets_",
    re.IGNORECASE,
)
"""What scanpy, Seurat and scater call their measures of quality, which in a shallow study have few values."""


def profile_columns(
    cells: Cells, grouping: Grouping, names: Sequence[str], average: Sequence[str]
) -> tuple[pd.DataFrame, tuple[str, ...], tuple[str, ...]]:
    """The columns by profile, then the names of those that were averaged and of those that were lost."""
    columns, averaged, lost = {}, [], []
    for name in names:
        column = cells.column(name)
        if _is_constant(column, grouping):
            columns[name] = column.iloc[grouping.members].set_axis(grouping.labels.index)
        elif column.dtype.kind in "iuf" or name in average or infer_dtype(column) in ("integer", "floating"):
            values = column.to_numpy(dtype=np.float64, na_value=np.nan)
            if name in average or not _is_label(name, values):
                columns[name] = _means(values, grouping)
                averaged.append(name)
            elif (common := _common_values(values, grouping)) is not None:
                columns[name] = common
            else:
                lost.append(name)
        else:
            lost.append(name)
    return pd.DataFrame(columns, index=grouping.labels.index), tuple(averaged), tuple(lost)


def _is_constant(column: pd.Series, grouping: Grouping) -> bool:
    """Whether the cells of each profile agree. Missing is a value like any other."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        values = column.cat.codes.to_numpy()
    elif isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        values = column.to_numpy()
    elif infer_dtype(column) in ("mixed", "unknown-array"):  # Lists, say, which cannot be hashed.
        values = pd.factorize(column.map(str))[0]
    else:
        values = pd.factorize(column)[0]
    expected = values[grouping.members].take(grouping.groups, mode="clip")
    agrees = (values == expected) | ((values != values) & (expected != expected))
    return bool((agrees | (grouping.groups == len(grouping.members))).all())


def _is_label(name: str, values: np.ndarray) -> bool:
    """Whether numbers code for something, such as a treatment or a lane, and so have no mean.

    Cells share a label with other cells, while a measurement has many values, or rare ones in its tails.
    """
    if _MEASUREMENT.search(name) or len(pd.unique(values[: 20 * _MOST_LABELS])) > _MOST_LABELS:
        return False
    sizes = pd.Series(values).value_counts().to_numpy()
    has_tails = (sizes == 1).sum() > max(1, _RARE_SHARE * len(sizes))
    return not (has_tails or len(sizes) > _MOST_LABELS)


def _common_values(values: np.ndarray, grouping: Grouping) -> np.ndarray | None:
    """Each profile's one value, if its cells differ only in that some have none."""
    ranges = pd.Series(values).groupby(grouping.groups).agg(["min", "max"])[: len(grouping.members)]
    return None if (ranges["min"] < ranges["max"]).any() else ranges["min"].to_numpy()


def _means(values: np.ndarray, grouping: Grouping) -> np.ndarray:
    observed = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return grouping.total(np.where(observed, values, 0)) / grouping.total(observed)
