"""Which profile each cell belongs to."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from cytepool.arrays import Flags, Integers
from cytepool.cube.sources import Cells
from cytepool.errors import InputError, listing, quoted
from cytepool.files import MISSING
from cytepool.formula import level_label, sorted_levels
from cytepool.formula.values import refuse_lists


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


def group_cells(cells: Cells, sample: str | list[str], cell_type: str | None) -> Grouping:
    """The profiles that have cells, by cell type and then by sample."""
    names = sample if isinstance(sample, list) else [sample]
    if not names or cell_type in names:
        raise InputError("sample must name at least one column, and not the one that cell_type names")
    missing = MISSING if cells.record is None else {""}  # A saved cube's labels stand as they are.
    samples = reduce(_joined, (_labels(cells.column(name), missing) for name in names))
    if cell_type is None:
        cell_type = "cell_type" if "cell_type" not in cells.columns else "all_cells"
        types = pd.Categorical.from_codes(np.zeros(len(samples), np.int8), ["all"])
    else:
        types = _labels(cells.column(cell_type), missing)
    groups, members = _pairs(types, samples)
    if not len(members):
        raise InputError(
            f"No cell has a value in each of {listing([*names, cell_type])}, so there is nothing to sum"
        )
    columns = {"_".join(names): samples, cell_type: types}
    labels = pd.DataFrame({name: each[members].remove_unused_categories() for name, each in columns.items()})
    return Grouping(groups, labels.set_axis(_profile_names(labels)), members)


def _labels(column: pd.Series, missing: Collection[str]) -> pd.Categorical:
    """Text labels in R's order."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:
        refuse_lists(column)
        raise
    names = pd.Index([level_label(value) for value in distinct], dtype=object)
    levels = pd.Index([level_label(value) for value in sorted_levels(distinct)], dtype=object).unique()
    levels = levels[~levels.str.strip().isin(missing)]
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
