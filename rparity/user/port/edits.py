"""The code that makes one of R's tables or vectors out of another: choosing, renaming and making factors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Integers
from cytepool.formula import sorted_levels
from rparity.analyses.calls.runs import Code
from rparity.analyses.calls.tables import texts
from rparity.analyses.calls.values import is_labelled, r_labels
from rparity.user.port.layout import literal
from rparity.user.port.matching import Selection, is_numeric, is_whole, levels_of, same_values
from rparity.user.port.r_code import Line, head, name_of

_RESCALING = ("log", "log2", "log10", "log1p", "sqrt", "scale")

SELF = "_self"
MOST_SPELLED_OUT = 40
"""A longer list of names goes into inputs/."""

CodeOf = Callable[[str, Any], str]
"""Gives the code for a vector that is needed along the way, such as a mask, which has the given name."""


@dataclass(frozen=True, eq=False)
class Need:
    """A value that analysis.py needs.

    Attributes:
        name: What to call it if R does not.
        code: R's code for it, if there is any.
        line: Where that code stands.
        is_data: Whether it is a model's data, which may have other columns too.
        is_by_name: Whether each of its columns is the one of that name in R's table.
        is_changed: Whether R code put it in the place of a result.
        is_part: Whether it is only a column or a field of what the code gives.
    """

    name: str
    value: Any
    code: Code
    line: Line
    is_data: bool = False
    is_by_name: bool = False
    is_changed: bool = False
    is_part: bool = False

    @property
    def r_name(self) -> str:
        """What R's code calls it, or else `name`."""
        if self.is_part or not (name := name_of(self.code)):
            return self.name
        return f"{head(self.code)}_{name}" if head(self.code) in _RESCALING else name

    def part(self, name: str, value: Any) -> "Need":
        """The need of one of its columns."""
        return Need(name, value, self.code, self.line, is_by_name=self.is_by_name, is_part=True)


@dataclass(eq=False)
class Draft:
    """An expression, and statements that then edit its value, which they call `_self`.

    Attributes:
        is_shared: Whether the value belongs to another variable, so that an edit needs a copy.
    """

    code: str
    edits: list[str] = field(default_factory=list)
    is_shared: bool = True

    def statements(self) -> list[str]:
        """Those that leave the value in `_self`."""
        return [f"{SELF} = {self.code}" + ".copy()" * bool(self.edits and self.is_shared), *self.edits]


def chosen(places: Integers, labels: pd.Index, name: str, code_of: CodeOf, *, spelled: bool = False) -> str:
    """What chooses these places on an axis: a slice, a list of names, or a mask."""
    if is_whole(places, len(labels)):
        return ":"
    is_named = has_names(labels)
    if is_named and (spelled or len(labels) <= MOST_SPELLED_OUT) and len(places) <= MOST_SPELLED_OUT:
        return literal(labels[places])
    if (np.diff(places) > 0).all():
        mask = np.isin(np.arange(len(labels)), places)
        return code_of(name, pd.Series(mask, labels) if is_named else mask)
    return code_of(name, labels[places].to_numpy()) if is_named else f"np.asarray({code_of(name, places)})"


def has_names(labels: pd.Index) -> bool:
    """Whether rows can be chosen by name. R's own numbers for them will not do: pandas has others."""
    return (
        labels.dtype == object
        and labels.is_unique
        and not labels.equals(r_labels(pd.RangeIndex(len(labels))))
    )


def is_start(places: Integers, labels: pd.Index) -> bool:
    """Whether the places are the first few, which a slice chooses."""
    return len(places) < len(labels) and is_whole(places, len(places)) and len(places) < len(labels) * 0.9


def table_draft(source: Draft, found: pd.DataFrame, places: Selection, need: Need, code_of: CodeOf) -> Draft:
    """From the table `found` to a part of it. A model's data may keep other columns, and any row names."""
    table, is_data = need.value, need.is_data
    keeps_columns = is_data and not found.columns.delete(places.columns).isin(table.columns).any()
    columns = np.arange(found.shape[1]) if keeps_columns else places.columns
    draft = _part(source, found, Selection(places.rows, columns), code_of)
    part = (
        found if draft.code == source.code and not keeps_columns else found.iloc[places.rows, places.columns]
    )
    names = r_labels(table.columns).tolist()
    if keeps_columns:
        renamed = {old: new for old, new in zip(part.columns, names, strict=True) if old != new}
        draft.edits += [f"{SELF} = {SELF}.rename(columns={literal(renamed)})"] if renamed else []
    else:
        draft.edits += relabelling("columns", part.columns, table.columns, code_of)
    if not is_data or (is_labelled(table.index) and not all(map(str.isdigit, table.index))):
        is_whole_axis = is_whole(places.rows, len(found))
        draft.edits += relabelling(
            "index", found.index if is_whole_axis else pd.Index([*part.index]), table.index, code_of
        )
    for place in np.flatnonzero([isinstance(dtype, pd.CategoricalDtype) for dtype in table.dtypes]):
        column = f"{SELF}[{literal(names[place])}]"
        if (code := as_factor(column, part.iloc[:, place], table.iloc[:, place])) != column:
            draft.edits.append(f"{column} = {code}")
    return draft


def _part(source: Draft, found: pd.DataFrame, places: Selection, code_of: CodeOf) -> Draft:
    if is_whole(places.rows, len(found)) and is_whole(places.columns, found.shape[1]):
        return Draft(source.code, [], source.is_shared)
    code, count = source.code, found.shape[1]
    if is_start(places.rows, found.index):
        code += f".iloc[:{len(places.rows)}]"
    elif not is_whole(places.rows, len(found)):
        by_place = not (np.diff(places.rows) > 0).all() and not has_names(found.index)
        code += f".{'iloc' if by_place else 'loc'}[{chosen(places.rows, found.index, 'keep', code_of)}]"
    others = found.columns.delete(places.columns)
    if is_whole(places.columns, count):
        return Draft(code)
    if not (is_labelled(found.columns) and found.columns.is_unique):
        return Draft(f"{code}.iloc[:, {literal(places.columns)}]")
    if (np.diff(places.columns) > 0).all() and len(others) < min(len(places.columns), MOST_SPELLED_OUT):
        return Draft(f"{code}.drop(columns={literal(others)})", is_shared=False)
    key = chosen(places.columns, found.columns, "columns", code_of, spelled=True)
    return Draft(f"{code}[{key}]" if key.startswith("[") else f"{code}.loc[:, {key}]")


def relabelling(axis: str, found: pd.Index, wanted: pd.Index, code_of: CodeOf) -> list[str]:
    """The edit, if any, that gives an axis R's names."""
    if not is_labelled(wanted):
        return [f"{SELF}.{axis} = pd.RangeIndex({len(wanted)})"] if is_labelled(found) else []
    if found.equals(wanted):
        return []
    if wanted.equals(r_labels(pd.RangeIndex(len(wanted)))):
        return [f"{SELF}.{axis} = pd.RangeIndex(1, {len(wanted) + 1}).map(str)"]
    if found.dtype == object and found.str.replace("[^A-Za-z0-9_]", ".", regex=True).equals(
        wanted
    ):  # As read.table does.
        return [f'{SELF}.{axis} = {SELF}.{axis}.str.replace("[^A-Za-z0-9_]", ".", regex=True)']
    is_short = len(wanted) <= MOST_SPELLED_OUT and axis == "columns"
    return [f"{SELF}.{axis} = {literal(wanted) if is_short else code_of('names', wanted.to_numpy())}"]


def vector_draft(source: Draft, found: Any, places: Selection, need: Need, code_of: CodeOf) -> Draft:
    """From a vector, or from a column of a table, to a part of it."""
    code, vector = source.code, need.value
    column = pd.Series(found) if np.ndim(found) == 1 else found.iloc[:, places.columns[0]]
    if np.ndim(found) == 2:
        is_named = is_labelled(found.columns) and found.columns.is_unique
        code += f"[{literal(column.name)}]" if is_named else f".iloc[:, {places.columns[0]}]"
    if not is_whole(places.rows, len(column)):
        code += f"[{chosen(places.rows, column.index, 'keep', code_of)}]"
    column = column.iloc[places.rows]
    if isinstance(vector, pd.Series) and not column.index.equals(vector.index):
        code = f"pd.Series(np.asarray({code}), {code_of('names', vector.index.to_numpy())})"
    if not is_numeric(vector) and is_numeric(column) and levels_of(vector) is None:
        code += ".astype(str)"
    if (
        isinstance(vector, np.ndarray)
        and vector.dtype.kind in "bi"
        and isinstance(found, pd.DataFrame | pd.Series)
    ):
        code += ".to_numpy()"  # A Series is no set of positions, and pandas would match a mask by its labels.
    return Draft(as_factor(code, column, vector))


def vector_of(column: pd.Series) -> Any:
    """A column without the names of the rows."""
    return column.array if levels_of(column) else column.to_numpy()


def column_assignment(table: str, name: Any, code: str, value: Any, found: pd.DataFrame) -> str:
    """The edit that sets a column by position, as R does. pandas would match a Series by its labels."""
    has_other_labels = isinstance(value, pd.Series) and not value.index.equals(found.index)
    return f"{table}[{literal(name)}] = {code}" + ".array" * has_other_labels


def as_factor(code: str, found: pd.Series, wanted: Any) -> str:
    """The code of a vector with R's levels. Text will not do, as cytepool doubts odd labels in text."""
    if (factor := levels_of(wanted)) is None or factor == levels_of(found):
        return code
    levels, is_ordered = factor
    present = found.dropna().unique()
    if not is_ordered and levels_of(found) is None:
        if texts(np.sort(present)).tolist() == levels:
            return f'{code}.astype("category")'
        if (
            texts(present).tolist() == levels
            and len(levels) > 4
            and not found.hasnans
            and code.startswith(SELF)
        ):
            return f"pd.Categorical({code}, {code}.unique())"
    if is_numeric(found):
        numbers: dict[str, Any] = {
            level: int(level) for level in levels if level.isdecimal() and level == str(int(level))
        }
        numbers |= dict(zip(texts(present), present, strict=True))
        levels = [numbers.get(level, level) for level in levels]
    return f"pd.Categorical({code}, {literal(levels)}{', ordered=True' * is_ordered})"


def serves_as_data(found: pd.DataFrame, table: pd.DataFrame) -> bool:
    """Whether a model finds R's variables in a table: the same values, and their levels in the same order."""

    def levels(column: pd.Series) -> Any:
        if levels_of(column) is None:
            return None if is_numeric(column) else (list(sorted_levels(column.dropna().unique())), False)
        return levels_of(column.cat.remove_unused_categories())

    return all(
        name in found
        and same_values(found[name], column)
        and levels(found[name]) == levels(column)
        and (levels_of(column) is None or levels_of(found[name]) is not None)
        for name, column in table.items()
    )
