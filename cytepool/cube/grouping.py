"""Which profile each cell belongs to, and what the cells' columns say about each profile."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytepool.arrays import Flags, Integers
from cytepool.cube.sources import Cells
from cytepool.errors import InputError
from cytepool.formula import level_label, sorted_levels
from cytepool.messages import listing, quoted


@dataclass(frozen=True, eq=False)
class Grouping:
    """Cells sorted into profiles.

    Attributes:
        groups: Each cell's profile. Cells that are in none have `len(labels)`.
        labels: The sample and the cell type of each profile, in that order of columns.
        members: One cell of each profile.
    """

    groups: Integers
    labels: pd.DataFrame
    members: Integers

    def total(self, values: Flags | np.ndarray | None = None) -> np.ndarray:
        """The sum of `values` over each profile's cells, or the number of its cells."""
        return np.bincount(self.groups, values, len(self.labels) + 1)[:-1]


def group_cells(cells: Cells, sample: str | list[str], cell_type: str) -> Grouping:
    """The profiles that have cells, by cell type and then by sample."""
    names = sample if isinstance(sample, list) else [sample]
    if not names or cell_type in names:
        raise InputError("sample must name at least one column, and not the one that cell_type names")
    samples, types = _labels(cells.column(names[0])), _labels(cells.column(cell_type))
    for name in names[1:]:
        samples = _joined(samples, _labels(cells.column(name)))
    groups, members = _pairs(types, samples)
    if not len(members):
        raise InputError(f"No cell has a value in each of {listing([*names, cell_type])}")
    columns = {"_".join(names): samples, cell_type: types}
    labels = pd.DataFrame({name: each[members].remove_unused_categories() for name, each in columns.items()})
    return Grouping(groups, labels.set_axis(_profile_names(labels)), members)


def _labels(column: pd.Series) -> pd.Categorical:
    """Text labels in R's order. An empty one is missing."""
    codes, distinct = pd.factorize(column)
    names = pd.Index([level_label(value) for value in distinct], dtype=object)
    levels = pd.Index([level_label(value) for value in sorted_levels(distinct)], dtype=object).unique()
    levels = levels[levels.str.strip() != ""]
    return pd.Categorical.from_codes(np.append(levels.get_indexer(names), -1)[codes], levels)


def _pairs(outer: pd.Categorical, inner: pd.Categorical) -> tuple[Integers, Integers]:
    """Number the pairs that occur, with one more number for an incomplete pair. Give a member of each."""
    last = len(outer.categories) * len(inner.categories)
    keys = outer.codes.astype(np.int64) * len(inner.categories) + inner.codes
    keys[(outer.codes < 0) | (inner.codes < 0)] = last
    groups, present = pd.factorize(keys, sort=True)
    members = np.empty(len(present), dtype=np.int64)
    members[groups] = np.arange(len(groups))
    return groups.astype(np.int64, copy=False), members[present < last]


def _joined(first: pd.Categorical, second: pd.Categorical) -> pd.Categorical:
    groups, members = _pairs(first, second)
    names = pd.Index([f"{a}_{b}" for a, b in zip(first[members], second[members], strict=True)], dtype=object)
    if not names.is_unique:
        raise InputError(
            f"Two samples would both be named {quoted(names[names.duplicated()][0])}: give each sample a "
            "name of its own in one column"
        )
    return pd.Categorical.from_codes(np.where(groups < len(members), groups, -1), names)


def _profile_names(labels: pd.DataFrame) -> pd.Index:
    names = [f"{sample}_{cell_type}" for sample, cell_type in labels.itertuples(index=False)]
    is_unique = len(set(names)) == len(names)
    return pd.Index(names if is_unique else [f"{name}_{row}" for row, name in enumerate(names)])


def profile_columns(
    cells: Cells, grouping: Grouping, names: Sequence[str]
) -> tuple[pd.DataFrame, tuple[str, ...], tuple[str, ...]]:
    """The columns by profile, then the names of those that were averaged and of those that were lost."""
    columns, averaged, lost = {}, [], []
    for name in names:
        column = cells.column(name)
        if _is_constant(column, grouping):
            columns[name] = column.iloc[grouping.members].set_axis(grouping.labels.index)
        elif column.dtype.kind in "iuf" or pd.api.types.infer_dtype(column) in ("integer", "floating"):
            columns[name] = _means(column.to_numpy(dtype=np.float64, na_value=np.nan), grouping)
            averaged.append(name)
        else:
            lost.append(name)
    return pd.DataFrame(columns, index=grouping.labels.index), tuple(averaged), tuple(lost)


def _is_constant(column: pd.Series, grouping: Grouping) -> bool:
    """Whether the cells of each profile agree. Missing is a value like any other."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        values = column.cat.codes.to_numpy()
    elif isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        values = column.to_numpy()
    else:
        values = pd.factorize(column)[0]
    expected = values[grouping.members].take(grouping.groups, mode="clip")
    agrees = (values == expected) | ((values != values) & (expected != expected))
    return bool((agrees | (grouping.groups == len(grouping.members))).all())


def _means(values: np.ndarray, grouping: Grouping) -> np.ndarray:
    observed = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return grouping.total(np.where(observed, values, 0)) / grouping.total(observed)
