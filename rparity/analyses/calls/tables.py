"""Compare any two results: each is taken apart into tables, and every cell is compared."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cytepool.arrays import Flags, Floats
from cytepool.compat import Fields
from cytepool.formula import level_label
from rparity.analyses.calls.values import Opaque, fields_of, is_labelled, r_labels
from rparity.analyses.study.results import comparable
from rparity.engine import Check, Finding
from rparity.engine.checks import judged, worst_pairs
from rparity.tolerances import TOLERANCES, Tolerance

P_VALUES = ("P.Value", "adj.P.Val", "p_value", "F_p_value", "p.value", "PValue", "FDR", "pvalue")
_DF = ("df_prior", "df_total", "df", "DenDF")
_LIKELIHOOD_RATIOS = ("Chisq", "LRT")
"""A difference of two deviances. Where it should be zero, it is as large as their errors."""

_ROUNDING = 1e-13
"""A column of smaller numbers is taken for zeros, such as the means of centred data."""

_VALUES_AT_ONCE = 2**17
"""A large table is far quicker to compare in parts that fit the processor's cache."""

_MOST_COLUMNS = 12
"""In a wider table the columns are samples, and a gene gets one verdict for all of them."""


class Difference(NamedTuple):
    """A quantity in which some rows are beyond the tolerance.

    Attributes:
        table: The name of the field, or "" for a result that is one table.
        column: The name of the column, "" for all of a wide table, or "rows" for which rows there are.
        rows: The labels of the rows.
        ours: Our values, with a row for each label. P-values are logarithms.
        reference: R's, likewise.
    """

    table: str
    column: str
    rows: pd.Index
    ours: np.ndarray
    reference: np.ndarray


def tables_of(value: Any, name: str = "") -> Iterator[tuple[str, pd.DataFrame]]:
    """Each part of a result as a table, under its path. A vector is one column."""
    if (fields := fields_of(value)) is not None:
        for key, item in fields.items():
            yield from tables_of(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list) and value and all(np.ndim(item) == 2 for item in value):
        yield name, pd.DataFrame([np.ravel(item) for item in value])
    elif isinstance(value, list) and any(np.ndim(item) or fields_of(item) for item in value):
        for number, item in enumerate(value):
            yield from tables_of(item, f"{name}[{number}]")
    elif isinstance(value, pd.DataFrame):
        yield name, value
    elif isinstance(value, pd.Series):
        yield name, pd.DataFrame(value.to_numpy()[:, None], value.index)
    elif value is not None and not isinstance(value, Opaque):
        array = np.atleast_1d(np.asarray(value))
        yield name, pd.DataFrame(array.reshape(len(array), -1) if array.size else array.reshape(0, 1))


@dataclass(eq=False)
class Comparer:
    """Collects the checks of one result.

    Attributes:
        stage: What the checks are entered under.
        tolerance: The name of the tolerance. A model's criterion has its own.
        explain: Gives the findings that may explain a difference.
        checks: The quantities in which some row does not agree.
        largest_error: The largest error of any number that agrees, or that is unexplained.
        n_values: How many values were compared.
    """

    stage: str
    tolerance: str = "closed form"
    explain: Callable[[Difference], Sequence[Finding]] = lambda _: ()
    checks: list[Check] = field(default_factory=list)
    largest_error: float = 0.0
    n_values: int = 0

    def compare(self, ours: Mapping[str, pd.DataFrame], theirs: Mapping[str, pd.DataFrame]) -> "Comparer":
        """Every table of R's must be among ours, with the same labels and values."""
        for name, reference in theirs.items():
            if name in ours:
                self._compare_table(name, ours[name], reference)
            elif reference.size:
                self.differ(name or "the result", "(missing)", "a value")
        return self

    def compare_fields(self, ours: Fields, theirs: Fields) -> tuple[Fields, Fields]:
        """Count the fields of numbers that agree, and give the objects without them.

        To make a table of each of a fit's many fields would take most of the time.
        """
        own, others = ours.fields(), theirs.fields()
        for name in list(others):
            if self._all_agree(
                *(fields_of(each.get(name)) or {name: each.get(name)} for each in (own, others))
            ):
                del own[name], others[name]
        return ours.from_fields(**own), theirs.from_fields(**others)

    def _all_agree(self, ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
        limit, largest, n_values = TOLERANCES[self.tolerance], 0.0, 0
        for name, value in theirs.items():
            if (pair := _numbers_alike(ours.get(name), value)) is None:
                return False
            columns = value.columns.tolist() if isinstance(value, pd.DataFrame) else range(pair[0].shape[1])
            largest = max(largest, _largest_error(name, columns, pair, limit))
            n_values += pair[0].size
        if largest <= limit.limit:
            self.largest_error, self.n_values = max(self.largest_error, largest), self.n_values + n_values
        return largest <= limit.limit

    def differ(self, quantity: str, ours: str, reference: str, findings: Sequence[Finding] = ()) -> None:
        """Enter something that is not as in R."""
        pairs = np.array([ours], dtype=object), np.array([reference], dtype=object), np.ones(1)
        table = judged([quantity], pairs, 0, findings)
        self.checks.append(Check(self.stage, quantity, TOLERANCES["identical"], False, table))

    def lacking(self, rows: pd.Index, findings: Sequence[Finding]) -> None:
        """Enter rows that R's result does not have."""
        ours, theirs = (np.full(len(rows), each, dtype=object) for each in ("present", "absent"))
        table = judged(r_labels(rows), (ours, theirs, np.ones(len(rows))), 0, findings)
        self.checks.append(Check(self.stage, "rows", TOLERANCES["identical"], True, table))

    def _compare_table(self, name: str, ours: pd.DataFrame, theirs: pd.DataFrame) -> None:
        limit = TOLERANCES["criterion" if name == "criterion" else self.tolerance]
        if theirs.shape == (0, 0) and not len(ours):  # R's table without rows has no columns either.
            return
        if name == "df_prior" and min(len(ours), len(theirs)) == 1 < max(len(ours), len(theirs)):
            # Without outliers it is one number for all genes.
            shape, rows = max(ours.shape, theirs.shape), max(ours.index, theirs.index, key=len)
            ours, theirs = (pd.DataFrame(np.broadcast_to(each, shape), rows) for each in (ours, theirs))
        if not _same_labels(ours.columns, theirs.columns):
            own, others = (", ".join(map(str, each.columns)) for each in (ours, theirs))
            self.differ(title(name, "columns"), own, others)
            return
        if not _same_labels(ours.index, theirs.index):
            if (aligned := self._aligned(name, ours, theirs, limit)) is None:
                return
            ours, theirs = aligned
        rows = theirs.index if is_labelled(theirs.index) else ours.index
        self.n_values += len(rows) * len(theirs.columns)
        is_number = are_numbers(ours) & are_numbers(theirs)
        for place in np.flatnonzero(~is_number):
            pair = [texts(each.iloc[:, place]) for each in (ours, theirs)]
            if (differs := pair[0] != pair[1]).any():
                difference = Difference(name, str(theirs.columns[place]), r_labels(rows), *pair)
                self._enter(difference, TOLERANCES["identical"], (*pair, differs.astype(float)))
        if is_number.any() and len(rows):
            numbers = numbers_of(ours, is_number), numbers_of(theirs, is_number)
            columns = theirs.columns if is_number.all() else theirs.columns[is_number]
            self._compare_numbers(name, rows, columns, numbers, limit)

    def _compare_numbers(
        self, name: str, rows: pd.Index, columns: pd.Index, numbers: tuple[Floats, Floats], limit: Tolerance
    ) -> None:
        largest = _largest_error(name, columns.tolist(), numbers, limit)
        if largest <= limit.limit:
            self.largest_error = max(self.largest_error, largest)
            return
        found, reference, scale = _as_compared(name, columns.tolist(), *numbers, limit)
        errors = limit.errors(found, reference, scale)
        self.largest_error = max(self.largest_error, errors.max(where=errors <= limit.limit, initial=0))
        rows = r_labels(rows)
        beyond = np.flatnonzero((errors > limit.limit).any(axis=0))
        is_wide = len(columns) > _MOST_COLUMNS
        for places in [beyond] if is_wide and len(beyond) else beyond[:, None]:
            column = str(columns[places[0]]) if is_labelled(columns) and not is_wide else ""
            pair = found[:, places], reference[:, places]
            worst = np.arange(len(rows)), errors[:, places].argmax(axis=1)
            shown = (each[:, places][worst] for each in numbers)
            self._enter(Difference(name, column, rows, *pair), limit, (*shown, errors[:, places][worst]))

    def _enter(self, difference: Difference, limit: Tolerance, pairs: Any) -> None:
        if (pairs[2] > limit.limit).any():
            table = judged(difference.rows, pairs, limit.limit, self.explain(difference))
            self.checks.append(check := Check(self.stage, title(*difference[:2]), limit, True, table))
            if check.failed and limit.limit:
                self.largest_error = max(self.largest_error, check.unexplained["error"].max())

    def _aligned(
        self, name: str, ours: pd.DataFrame, theirs: pd.DataFrame, limit: Tolerance
    ) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        """The rows that both have, in R's order. Rows may change places only where R's sorting has ties."""
        own, others = r_labels(ours.index), r_labels(theirs.index)
        if not (is_labelled(theirs.index) and own.is_unique and others.is_unique):
            found, wanted = (f"{len(each)} rows from {list(each[:3])}" for each in (own, others))
            self.differ(title(name, "rows"), found, wanted)
            return None
        is_shared, has = own.isin(others), others.isin(own)
        if not _only_ties_differ(
            name, ours, theirs, limit, is_shared & has if len(own) == len(others) else None
        ):
            rows = others.append(own[~is_shared])
            pair = rows.isin(own), rows.isin(others)
            shown = (np.where(each, "present", "absent").astype(object) for each in pair)
            self._enter(
                Difference(name, "rows", rows, *pair),
                TOLERANCES["identical"],
                (*shown, 1.0 * (pair[0] != pair[1])),
            )
            if not _only_ties_differ(name, ours[is_shared], theirs[has], limit, None):
                order = own[is_shared].to_numpy(), others[has].to_numpy()
                difference = Difference(name, "order", others[has], *order)
                self._enter(difference, TOLERANCES["identical"], (*order, 1.0 * (order[0] != order[1])))
        return ours.iloc[own.get_indexer(others[has])], theirs[has]


def _numbers_alike(ours: Any, theirs: Any) -> tuple[Floats, Floats] | None:
    """The values of two fields in columns, if they are numbers of one shape under the same labels."""
    labelled = pd.DataFrame, pd.Series
    if isinstance(theirs, labelled) and not (
        type(ours) is type(theirs) and all(map(_same_labels, ours.axes, theirs.axes))
    ):
        return None
    ours, theirs = (each.values if isinstance(each, labelled) else each for each in (ours, theirs))
    if not all(isinstance(each, np.ndarray | np.generic | int | float) for each in (ours, theirs)):
        return None
    ours, theirs = np.atleast_1d(ours, theirs)
    if ours.shape != theirs.shape or not ours.size or {ours.dtype.kind, theirs.dtype.kind} - {*"biuf"}:
        return None
    return np.asarray(ours, float).reshape(len(ours), -1), np.asarray(theirs, float).reshape(len(ours), -1)


def _largest_error(
    name: str, columns: Sequence[Any], numbers: tuple[Floats, Floats], limit: Tolerance
) -> float:
    found, reference = numbers
    if (found == reference).all():
        return 0.0
    step = _VALUES_AT_ONCE // len(found) + 1
    blocks = (slice(start, start + step) for start in range(0, len(columns), step))
    parts = (_as_compared(name, columns[each], found[:, each], reference[:, each], limit) for each in blocks)
    return max(limit.errors(*part).max() for part in parts)


def title(table: str, column: str) -> str:
    """What a check calls its quantity."""
    return f"{column} of {table}" if table and column else table or column or "values"


def _same_labels(ours: pd.Index, theirs: pd.Index) -> bool:
    """An axis that R does not name may have any names."""
    if len(ours) != len(theirs):
        return False
    return not is_labelled(theirs) or ours.is_(theirs) or r_labels(ours).tolist() == r_labels(theirs).tolist()


def are_numbers(table: pd.DataFrame) -> Flags:
    """Which columns hold numbers or logicals."""
    n_rows, n_columns = table.shape
    if n_rows * n_columns < 100_000 and table.values.dtype.kind in "if":  # Far quicker than `dtypes`.
        return np.ones(n_columns, dtype=bool)
    return np.array([dtype.kind in "biuf" for dtype in table.dtypes.tolist()], dtype=bool)


def numbers_of(table: pd.DataFrame, columns: Flags) -> Floats:
    """The values of some columns, with NaN for any that is missing."""
    values = table.values if columns.all() else table.iloc[:, columns].to_numpy()
    if values.dtype == object:
        values = np.where(pd.isna(values), np.nan, values)
    return values.astype(float, copy=False)


def texts(vector: Any) -> np.ndarray:
    """Labels as R spells them, whether they are stored as text, numbers or a factor. An empty one is NA."""
    values = np.asarray(vector, dtype=object)
    values = np.where(pd.isna(values), "", values)
    if pd.api.types.infer_dtype(values) != "string":
        values = np.array([level_label(each) for each in values], dtype=object)
    return np.where(values == "", "NA", values)


def _as_compared(
    name: str, columns: Sequence[Any], found: Floats, reference: Floats, limit: Tolerance
) -> tuple[Floats, Floats, Floats | None]:
    """Both sides' numbers, and the unit of their errors: a value's size plus its column's, up to 1.

    P-values are compared by their logarithms, and degrees of freedom by a share that stays finite.
    """
    of_table = _kind(name.rpartition(".")[2])
    kinds = [of_table or _kind(str(column)) for column in columns]
    if any(kinds):
        found, reference = found.copy(), reference.copy()
    for place in (place for place, kind in enumerate(kinds) if kind):
        for side in (found, reference):
            side[:, place] = comparable(kinds[place], side[:, place])
    if limit.measure in ("absolute", "excess"):
        return found, reference, None
    sample = np.abs(reference[:: len(reference) // 100 + 1])
    sample = np.where(np.isfinite(sample), sample, 0)
    has_unit = (sample.max(axis=0) <= _ROUNDING) | [kind in ("P.Value", "ratio") for kind in kinds]
    typical = np.where(has_unit, 1, np.minimum(sample.sum(axis=0) / len(sample), 1))
    return found, reference, np.abs(reference) + typical


def _kind(name: str) -> str:
    if name in P_VALUES or name.startswith(("Pr(>", "PValue.", "FDR.")):
        return "P.Value"
    return "df" if name in _DF else "ratio" if name in _LIKELIHOOD_RATIOS else ""


def _only_ties_differ(
    name: str, ours: pd.DataFrame, theirs: pd.DataFrame, limit: Tolerance, shared: Flags | None
) -> bool:
    """Whether the columns that R's table is sorted by agree place by place. Only the last tie may be cut."""
    if len(ours) != len(theirs):
        return False
    if r_labels(ours.index).equals(r_labels(theirs.index)):
        return True
    is_number = are_numbers(ours) & are_numbers(theirs)
    numbers = numbers_of(ours, is_number), numbers_of(theirs, is_number)
    found, reference, scale = _as_compared(name, theirs.columns[is_number].tolist(), *numbers, limit)
    found, reference = np.hstack([found, np.abs(found)]), np.hstack([reference, np.abs(reference)])
    steps = np.nan_to_num(np.diff(reference, axis=0))
    is_key = ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)) & (steps.any(axis=0) | (not steps.any()))
    if not is_key.any():
        return False
    keys, unit = reference[:, is_key], None if scale is None else np.hstack([scale, scale])[:, is_key]
    agree = worst_pairs(limit, found[:, is_key], keys, unit)[2] <= limit.limit
    is_last = worst_pairs(limit, keys[-1], keys, unit)[2] <= limit.limit
    is_kept = np.ones(len(keys), dtype=bool) if shared is None else shared
    return bool(agree.all() and (is_kept | is_last).all())
