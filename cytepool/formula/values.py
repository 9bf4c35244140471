"""What a variable of a formula can hold, and how a pandas column becomes one."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from cytepool.arrays import Floats, Integers
from cytepool.errors import FormulaError, InputError, listing, quoted
from cytepool.formula.spelling import collation_order, spell_number
from cytepool.formula.syntax import Node


@dataclass(frozen=True, eq=False)
class Numbers:
    """A numeric vector, or a matrix with a row per sample. Dates are days since 1970.

    A column of integers keeps its type, because R spells 100000 as a level in two ways.
    """

    values: Floats | Integers
    kind: Literal["numeric", "date"] = "numeric"


class Coding(NamedTuple):
    """A factor's contrasts: a row for each level, what ends each column's name, and where they come from."""

    matrix: Floats
    suffixes: list[str]
    source: str


@dataclass(frozen=True, eq=False)
class Factor:
    """Indices into levels. "text" has not been declared a factor, so it may be numbers with a typo.

    A `coding` takes the place of R's default contrasts.
    """

    codes: Integers
    levels: tuple[str, ...]
    kind: Literal["text", "factor", "ordered", "logical"] = "factor"
    coding: Coding | None = None

    @property
    def labels(self) -> Any:
        """The level of each element."""
        return np.array(self.levels, dtype=object)[self.codes]

    def observed(self) -> "Factor":
        """The factor without its unused levels."""
        is_used = np.bincount(self.codes, minlength=len(self.levels)) > 0
        if is_used.all():
            return self
        return Factor((np.cumsum(is_used) - 1)[self.codes], tuple(compress(self.levels, is_used)), self.kind)


Value = Numbers | Factor
Codings = Mapping[Node, Coding]

_DAY = pd.Timedelta(days=1)
_REALS = {"floating", "mixed-integer-float", "decimal"}
_DATES = {"datetime64", "datetime", "date"}


def logical(flags: Any) -> Factor:
    """Booleans, which R codes as a factor that always has both levels."""
    return Factor(np.asarray(flags, dtype=np.int64), ("FALSE", "TRUE"), "logical")


def text(labels: Any) -> Factor:
    """Strings, with their levels in R's order."""
    codes, distinct = pd.factorize(np.asarray(labels, dtype=object))
    order = collation_order(distinct)
    return Factor(np.argsort(order).astype(np.int64)[codes], tuple(distinct[order]), "text")


def level_label(value: object) -> str:
    """A value as R spells it in the name of a coefficient.

    Args:
        value: One value of a column.

    Returns:
        Its text.

    >>> level_label(2.0), level_label(True)
    ('2', 'TRUE')
    """
    if type(value) is str:
        return value
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float | np.floating):
        number = float(str(value))
        is_long_identifier = 1e15 <= abs(number) < 2**53
        return f"{number:.0f}" if is_long_identifier else spell_number(number)
    if isinstance(value, datetime):
        return str(value.replace(tzinfo=None)).removesuffix(" 00:00:00")
    return str(value)


def refuse_lists(column: pd.Series) -> None:
    """Refuse a column whose cells are lists, sets or arrays, which cannot be labels."""
    for cell in column.tolist() if column.dtype == object else ():
        if not pd.api.types.is_hashable(cell):
            raise InputError(
                f"The column {quoted(column.name)} holds several values in one cell, as in {quoted(cell)}. "
                "Give each cell one label, for example by joining its values into one text"
            )


def merged_levels(codes: Integers, labels: list[str]) -> tuple[Integers, tuple[str, ...]]:
    """Codes and levels in which levels that are spelt alike have become one."""
    places = {level: place for place, level in enumerate(dict.fromkeys(labels))}
    return np.array([places[label] for label in labels], dtype=np.int64)[codes], tuple(places)


def from_column(column: pd.Series) -> Value:
    """A column without missing values, typed as R would type it."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = list(map(level_label, column.dtype.categories.tolist()))
        codes, levels = merged_levels(column.array.codes, labels)
        return Factor(codes, levels, "ordered" if column.dtype.ordered else "factor")
    kind = pd.api.types.infer_dtype(column.values)
    if kind == "boolean":
        return logical(column.to_numpy(dtype=bool))
    if kind == "integer" and (column.dtype.kind == "i" or column.between(-(2**63), 2**63 - 1).all()):
        return Numbers(column.to_numpy(dtype=np.int64))
    if kind in _REALS:
        return Numbers(column.to_numpy(dtype=np.float64))
    if kind in _DATES:
        moments = [pd.Timestamp(moment).tz_localize(None) for moment in column]
        if far := [moment for moment in moments if not 1700 < moment.year < 2200]:
            raise FormulaError(
                f"The column {column.name!r} has the date {far[0].date()}, which seems to be a placeholder. "
                "Make it missing, or give numbers of days"
            )
        days = (pd.DatetimeIndex(moments) - pd.Timestamp(0)) / _DAY
        return Numbers(days.to_numpy(dtype=np.float64), "date")
    if kind in ("timedelta64", "timedelta"):
        return Numbers((pd.to_timedelta(column) / _DAY).to_numpy(dtype=np.float64))
    if kind == "complex":
        raise FormulaError(f"The column {column.name!r} holds complex numbers, and a model needs real ones")
    return text(column.to_numpy(dtype=object) if kind == "string" else [level_label(v) for v in column])


def stacked_column(fitted: pd.Series, new: pd.Series) -> Any:
    """A column with new rows below it, typed as the column is. Its levels keep their order."""
    old, added = from_column(fitted), from_column(new)
    if isinstance(old, Numbers):
        if not isinstance(added, Numbers):
            raise InputError(
                f"The column {quoted(fitted.name)} must hold numbers, got {listing(added.levels, 3)}"
            )
        is_whole = old.values.dtype.kind == "i" and not (added.values % 1).any()
        values = np.append(old.values, added.values.astype(np.int64) if is_whole else added.values)
        return pd.Timestamp(0) + pd.Index(values) * _DAY if old.kind == "date" else values
    labels = np.append(old.labels, as_factor(added).labels)
    levels = list(dict.fromkeys([*old.levels, *as_factor(added).levels]))
    if old.kind == "logical" and len(levels) == 2:
        return labels == "TRUE"
    return pd.Categorical(labels, levels, ordered=old.kind == "ordered")


def as_factor(value: Value) -> Factor:
    """R's `as.factor`."""
    if isinstance(value, Factor):
        return value if value.kind in ("factor", "ordered") else Factor(value.codes, value.levels).observed()
    if value.values.size != len(value.values) or not np.isfinite(value.values).all():
        raise FormulaError("only one column of finite numbers can be made a factor")
    distinct, codes = np.unique(value.values.ravel(), return_inverse=True)
    if distinct.dtype.kind == "i":
        return Factor(codes.astype(np.int64, copy=False), tuple(map(str, distinct.tolist())))
    if value.kind == "date":
        distinct = pd.to_datetime(np.round(distinct * _DAY.total_seconds()).astype(np.int64), unit="s")
    return Factor(*merged_levels(codes, [level_label(level) for level in distinct]))
