"""The code that makes a DGEList, an EList or a fit as R had it, from an earlier one or from its fields."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cytepool import compat
from rparity.analyses.calls.values import is_labelled
from rparity.user.port import edits
from rparity.user.port.edits import SELF, CodeOf, Draft, Need
from rparity.user.port.layout import literal
from rparity.user.port.matching import Selection, same, same_values, selection

_DESCRIPTIONS = ("counts", "samples", "targets", "genes", "design", "offset")
"""The fields that hold the study, and not a result."""

_MOST_TRIED = 4


def own_fields(value: Any) -> dict[str, Any]:
    """Those that `cytepool.compat` reads. It has no use for edgeR's dispersions, or a fit's `qr`."""
    names = [name for name in vars(value) if hasattr(type(value), name) and name[0] != "_" and name != "qr"]
    return {name: getattr(value, name) for name in names}


@dataclass(frozen=True, eq=False)
class ObjectDrafts:
    """The ways to one object.

    Attributes:
        code_of: Gives the code for a field.
        helper: Gives the code for a mask or for names.
        evaluate: Gives the value of a draft, from R's values.
    """

    need: Need
    code_of: Callable[[Need], str]
    helper: CodeOf
    evaluate: Callable[[Draft], Any]

    def of(self, earlier: Sequence[tuple[str, Any]]) -> Iterator[Draft]:
        """The part of an earlier object that needs the fewest assignments. Then a new object."""
        value = self.need.value
        parts: list[tuple[list[str], Draft, Any]] = []
        for code, source in earlier:
            if len(parts) < _MOST_TRIED and (places := _shared_part(source, value)):
                with suppress(ValueError):
                    found = self.evaluate(draft := self._subset(code, source, places))
                    parts.append((_changed(found, value), draft, found))
                    if not parts[-1][0]:
                        break
        if parts:
            names, draft, found = min(parts, key=lambda part: len(part[0]))
            for name in names:
                draft.edits += self._assignments(name, getattr(found, name), getattr(value, name))
            yield draft
        fields = (f"{name}={self._field(name, each)}" for name, each in own_fields(value).items())
        maker = type(value).__name__ + ".from_fields" * isinstance(value, compat.DGEList)
        yield Draft(f"{maker}({', '.join(fields)})", is_shared=False)

    def _field(self, name: str, value: Any, *, is_changed: bool = False) -> str:
        need = self.need
        code = None if name in _DESCRIPTIONS else need.code
        return self.code_of(
            Need(f"{need.r_name}${name}", value, code, need.line, is_changed=is_changed, is_part=True)
        )

    def _subset(self, code: str, source: Any, places: Selection) -> Draft:
        value, is_start = self.need.value, edits.is_start(places.rows, source.index)
        rows = (
            f":{len(places.rows)}"
            if is_start
            else edits.chosen(places.rows, source.index, "keep", self.helper)
        )
        columns = edits.chosen(places.columns, source.columns, "columns", self.helper, spelled=True)
        draft = (
            Draft(code) if rows == columns == ":" else Draft(f"{code}[{rows}, {columns}]", is_shared=False)
        )
        if isinstance(value, compat.DGEList) and rows[0] != ":":
            sizes, before = value.samples["lib.size"], source.samples["lib.size"].iloc[places.columns]
            if same_values(value.counts.sum(), sizes) and not same_values(before, sizes):
                draft.code = f"{code}.subset({rows}{f', {columns}' * (columns != ':')}, keep_lib_sizes=False)"
        for axis, taken in zip(("index", "columns"), places, strict=True):
            labels = getattr(source, axis)
            found = labels[taken] if is_labelled(labels) else pd.RangeIndex(len(taken))
            draft.edits += edits.relabelling(axis, found, getattr(value, axis), self.helper)
        return draft

    def _assignments(self, name: str, found: Any, wanted: Any) -> list[str]:
        """The edits that give a field R's value. A table of samples is edited column by column."""
        target = f"{SELF}.{name}"
        if name not in ("samples", "targets") or found is None or wanted is None or len(found) != len(wanted):
            is_changed = name not in _DESCRIPTIONS and found is not None
            return [f"{target} = {self._field(name, wanted, is_changed=is_changed)}"]
        lines = []
        for label, column in wanted.items():
            if label in found and same(found[label].array, column.array):
                continue
            if (name, label) == ("samples", "lib.size") and same_values(self.need.value.counts.sum(), column):
                lines.append(f'{target}["lib.size"] = {SELF}.counts.sum()')
                continue
            is_changed = label == "norm.factors" and (found[label] != 1).any() and (column != 1).any()
            code = self.code_of(
                Need(str(label), edits.vector_of(column), None, self.need.line, is_changed=is_changed)
            )
            lines.append(edits.column_assignment(target, label, code, self.evaluate(Draft(code)), found))
        if [*found.columns, *wanted.columns.difference(found.columns, sort=False)] != list(wanted.columns):
            lines.append(f"{target} = {target}[{literal(wanted.columns)}]")
        renaming = edits.relabelling("index", found.index, wanted.index, self.helper)
        return lines + [line.replace(SELF, target, 1) for line in renaming]


def _changed(found: Any, value: Any) -> list[str]:
    names = dict.fromkeys([*own_fields(value), *own_fields(found)])
    return [name for name in names if not same(getattr(found, name), getattr(value, name))]


def _shared_part(source: Any, value: Any) -> Selection | None:
    """Where an object's genes and samples are in an earlier one: by their values, or else by their labels."""
    main = next(iter(value.AXES))
    if not all(isinstance(getattr(each, main), pd.DataFrame) for each in (source, value)):
        return None
    if places := selection(getattr(source, main), getattr(value, main)):
        return places
    found = []
    for ours, theirs in ((source.index, value.index), (source.columns, value.columns)):
        if not (ours.equals(theirs) or (edits.has_names(ours) and theirs.isin(ours).all())):
            return None
        found.append(np.arange(len(ours)) if ours.equals(theirs) else ours.get_indexer(theirs))
    return Selection(*found)
