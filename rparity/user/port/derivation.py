"""Where each argument of a call comes from: an earlier result, a file that the script read, or inputs/.

Each way is tried on R's own values, and is used only if it gives R's argument.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cytepool import compat
from rparity.analyses.calls.runs import Code
from rparity.analyses.calls.translation import NAMES, NoEqual
from rparity.analyses.calls.values import Described, fields_of, is_labelled
from rparity.user.port import edits
from rparity.user.port.edits import SELF, Draft
from rparity.user.port.inputs import InputFolder, ScriptFile
from rparity.user.port.layout import literal
from rparity.user.port.matching import Selection, same, same_values, selection
from rparity.user.port.program import Program, Variable
from rparity.user.port.r_code import Line, Script, head, name_of, parts, symbols

_OPTIONS = (
    "coef coefficient coefficients contrast contrasts levels dim_plot winsor_tail_p stdev_coef_lim last "
    "columns column by at parm"
)
"""Arguments whose vectors are written out, because they hold none of the study's data."""

_DESCRIPTIONS = ("counts", "samples", "targets", "genes", "design", "offset")
"""The fields of an object that hold the study, and not a result."""

_RECENT = 30
"""How many of the latest variables an argument may be made from, beside those that R's code names."""


@dataclass(frozen=True, eq=False)
class Need:
    """A value that analysis.py needs.

    Attributes:
        name: What to call it if R does not.
        code: R's code for it, if there is any.
        line: Where that code stands.
        is_data: Whether it is a model's data, which may have other columns too.
        is_changed: Whether R code put it in the place of a result.
    """

    name: str
    value: Any
    code: Code
    line: Line
    is_data: bool = False
    is_changed: bool = False


class Known(NamedTuple):
    """A value that analysis.py has: a variable, or a field of one."""

    code: str
    value: Any
    variable: Variable


@dataclass(eq=False)
class Deriver:
    """Writes what comes between the calls.

    Attributes:
        folder: Where analysis.py is being written.
        computing: The names of the functions whose results' numbers must not pass through R code.
        gaps: Why analysis.py loads a value of R's that it should have computed.
    """

    program: Program
    script: Script
    files: list[Path]
    folder: Path
    computing: set[str] = field(default_factory=set)
    gaps: list[str] = field(default_factory=list)
    written: dict[Variable, Path] = field(default_factory=dict)
    _known: list[list[Known]] = field(default_factory=list)
    _by_name: dict[str, list[Known]] = field(default_factory=dict)
    _by_identity: dict[int, Known] = field(default_factory=dict)
    _read: dict[str, Variable] = field(default_factory=dict)

    def know(self, variable: Variable) -> None:
        """Let later arguments be made from a variable and its fields."""
        found = list(_parts(Known(variable.key, variable.value, variable)))
        self._known.append(found)
        self._by_name[variable.wanted] = found
        for each in found:
            earlier = self._by_identity.get(id(each.value))
            is_field = earlier is not None and earlier.code != earlier.variable.key
            if each is found[0] or earlier is None or (is_field and earlier.variable is not variable):
                self._by_identity[id(each.value)] = each

    def code_of(self, need: Need) -> str:
        """An expression for a value. Statements that it needs are added to the program."""
        value, known = need.value, self._by_identity.get(id(need.value))
        if np.isscalar(value) or value is None:
            is_computed = isinstance(value, float) and len(repr(value)) > 12
            if is_computed and known is None:
                self._note_gap(need)
            return known.code if is_computed and known else literal(value)
        if known is not None:
            return known.code
        if isinstance(value, Described):
            raise NoEqual(f"its {value.r_class} was not made by a call that has an equal")
        is_option = need.name in _OPTIONS.split() and np.ndim(value) == 1
        if need.name == "at":
            return literal(value)
        if is_option and head(need.code) != "colnames":
            return literal(
                dict(value) if isinstance(value, pd.Series) and value.dtype == object else list(value)
            )
        for draft in self._drafts(need):
            if self._gives(draft, need):
                return self._accept(draft, need)
        return literal(list(value)) if is_option else self.load(need).key

    def load(self, need: Need, comment: str = "") -> Variable:
        """A variable that reads R's value from inputs/."""
        value, name = need.value, name_of(need.code) or need.name
        if isinstance(value, dict | list):
            sets = value if isinstance(value, dict) else dict(enumerate(value))
            members = [(key, each) for key, items in sets.items() for each in np.atleast_1d(items)]
            table = pd.DataFrame(members, columns=["set", "member"])
        else:
            table = value if isinstance(value, pd.DataFrame) else _as_table(value, name)
        path, code = self._inputs.write(name, table)
        found = self._evaluate(Draft(code))
        whole, code_of = (
            Selection(np.arange(len(table)), np.arange(table.shape[1])),
            partial(self._helper, need),
        )
        if isinstance(value, dict | list):
            draft = Draft(
                f"{code}.groupby('set', sort=False)['member'].apply(np.array).to_{type(value).__name__}()"
            )
        elif isinstance(value, pd.DataFrame):
            draft = edits.table_draft(
                Draft(code, is_shared=False), found, whole, value, code_of, need.is_data
            )
        else:
            draft = edits.vector_draft(code, found, whole, value, code_of)
        if not self._gives(draft, need):
            raise NoEqual(f"its {need.name} cannot be stored as a plain table")
        comment = comment or self._note_gap(need)
        variable = self.program.define(
            name, value, draft.statements(), [comment] * bool(comment), is_input=True
        )
        self.written[variable] = path
        self.know(variable)
        return variable

    def _note_gap(self, need: Need) -> str:
        """Numbers that R code made from a result are not the study's data."""
        origin = _has_fractions(need.value) and self.script.origin(need.code, need.line, self.computing)
        if not (origin or need.is_changed):
            return ""
        name = need.name if need.is_changed else name_of(need.code) or need.name
        self.gaps.append(
            f"R code changed {name}" if need.is_changed else f"R code made {name} from a result of {origin}"
        )
        return f"NOT PORTED: {self.gaps[-1]}, for line {need.line.first}. This is R's value."

    @cached_property
    def _inputs(self) -> InputFolder:
        return InputFolder(self.folder / "inputs")

    @cached_property
    def _tables(self) -> list[ScriptFile]:
        return [table for path in self.files if (table := ScriptFile.read(path))]

    def _evaluate(self, draft: Draft) -> Any:
        names = NAMES | {"HERE": self.folder, "INPUTS": self._inputs.path}
        with warnings.catch_warnings(action="ignore"):
            exec("\n".join(draft.statements()), names, self.program.values)
        return self.program.values.pop(SELF)

    def _gives(self, draft: Draft, need: Need) -> bool:
        try:
            found = self._evaluate(draft)
        except (ValueError, TypeError, LookupError, AttributeError):
            return False
        if isinstance(need.value, compat.Fields):
            return all(
                same(getattr(found, name, None), each) for name, each in _own_fields(need.value).items()
            )
        return edits.serves_as_data(found, need.value) if need.is_data else same(found, need.value)

    def _accept(self, draft: Draft, need: Need) -> str:
        """A short expression stands in the call itself, unless R gave it a name."""
        if not draft.edits and (
            not isinstance(need.code, str) or draft.code.replace(".", "_").isidentifier()
        ):
            return draft.code
        made = self.script.definitions(name_of(need.code), need.line)
        lines = [each.line for each in reversed(made) if each.line not in self.program.commented][-4:]
        variable = self.program.define(name_of(need.code) or need.name, need.value, draft.statements(), lines)
        if need.is_data:
            variable.value = self.program.values[variable.key] = self._evaluate(draft)
            self._by_identity[id(need.value)] = Known(variable.key, need.value, variable)
        self.know(variable)
        return variable.key

    def _helper(self, need: Need, name: str, value: Any) -> str:
        """The code of a mask or of names. A mask is called what R's code calls its index."""
        made = [need.code, *(each.value for each in self.script.definitions(name_of(need.code), need.line))]
        indexes = [each["arguments"][1] for code in made for each in parts(code) if head(each) == "["]
        if name == "keep" and indexes and isinstance(indexes[0], str) and indexes[0]:
            name = indexes[0]
        return self.code_of(Need(name.replace("columns", "chosen"), value, None, need.line))

    def _candidates(self, need: Need) -> Iterator[Known]:
        """Those that R's code names come first."""
        made = self.script.definitions(name_of(need.code), need.line)
        named = [name for code in (need.code, *(each.value for each in made)) for name in symbols(code)]
        groups = [
            *(self._by_name[name] for name in named if name in self._by_name),
            *self._known[: -_RECENT - 1 : -1],
        ]
        return (each for group in {id(group): group for group in groups}.values() for each in group)

    def _drafts(self, need: Need) -> Iterator[Draft]:
        value, code_of = need.value, partial(self._helper, need)
        if isinstance(value, compat.Fields):
            yield from self._object_drafts(need)
            return
        if isinstance(value, dict | list):
            yield from (
                Draft(each.code) for each in self._candidates(need) if isinstance(each.value, type(value))
            )
            return
        if np.ndim(value) not in (1, 2):
            raise NoEqual(f"its {need.name} is neither a table nor a vector")
        table = value if isinstance(value, pd.DataFrame) else _as_table(value, "")
        for known in self._candidates(need):
            if np.ndim(value) == 1 and value.dtype == object and hasattr(known.value, "columns"):
                labels = (
                    axis for axis in ("columns", "index") if same_values(getattr(known.value, axis), value)
                )
                yield from (Draft(f"{known.code}.{axis}") for axis in labels)
            if np.ndim(value) == 1 == np.ndim(known.value) and value.dtype == bool == known.value.dtype:
                yield from [Draft(f"~{known.code}")] if same_values(~known.value, value) else []
            if isinstance(known.value, pd.DataFrame) or np.ndim(value) == 1 == np.ndim(known.value):
                yield from self._parts_of(lambda known=known: known.code, known.value, need, table, code_of)
        for file in self._tables:
            for code, found in file.views(table.index, self.folder):
                yield from self._parts_of(
                    partial(self._reading, file, code, found), found, need, table, code_of
                )

    def _parts_of(
        self, source: Callable[..., str], found: Any, need: Need, table: pd.DataFrame, code_of: edits.CodeOf
    ) -> Iterator[Draft]:
        if (places := selection(found if np.ndim(found) == 2 else _as_table(found, ""), table)) is None:
            return
        if np.ndim(need.value) == 2:
            yield edits.table_draft(Draft(source()), found, places, table, code_of, need.is_data)
        else:
            yield edits.vector_draft(source(), found, places, need.value, code_of)

    def _reading(self, file: ScriptFile, code: str, table: pd.DataFrame) -> str:
        """The variable that holds a file of the script's. It has R's name if R's code names the file."""
        if code not in self._read:
            made = self.script.reading(file.path.name)
            name, lines = (made.name, [made.line]) if made else (file.path.name.partition(".")[0], [])
            self._read[code] = self.program.define(
                name, self._evaluate(Draft(code)), [f"{SELF} = {code}"], lines, is_input=True
            )
            self.know(self._read[code])
        return self._read[code].key

    def _object_drafts(self, need: Need) -> Iterator[Draft]:
        """A part of an earlier object, with the fields that R then assigned. Or else a new object."""
        value, code_of = need.value, partial(self._helper, need)
        earlier = [each for each in self._candidates(need) if type(each.value) is type(value)]
        chosen = [(each, places) for each in earlier if (places := _shared_part(each.value, value))]
        drafts = [self._subset(each, places, value, code_of) for each, places in chosen[:4]]
        if chosen_drafts := [
            (draft, found) for draft in drafts if (found := self._attempt(draft)) is not None
        ]:
            draft, found = min(chosen_drafts, key=lambda pair: len(_changed(pair[1], value)))
            for name in _changed(found, value):
                draft.edits += self._assignments(
                    need, name, getattr(found, name, None), getattr(value, name, None)
                )
            yield draft
        spelled = (
            f"{name}={self.code_of(Need(name, each, _field(need.code, name), need.line))}"
            for name, each in _own_fields(value).items()
        )
        maker = type(value).__name__ + ".from_fields" * isinstance(value, compat.DGEList)
        yield Draft(f"{maker}({', '.join(spelled)})", is_shared=False)
        raise NoEqual(f"its {type(value).__name__} cannot be made again")

    def _attempt(self, draft: Draft) -> Any:
        try:
            return self._evaluate(draft)
        except ValueError:
            return None

    def _subset(self, known: Known, places: Selection, value: Any, code_of: edits.CodeOf) -> Draft:
        source = known.value
        rows = (
            edits.chosen(places.rows, source.index, "keep", code_of)
            if not edits.is_start(places.rows, source.index)
            else f":{len(places.rows)}"
        )
        columns = edits.chosen(places.columns, source.columns, "columns", code_of, spelled=True)
        draft = (
            Draft(known.code)
            if rows == columns == ":"
            else Draft(f"{known.code}[{rows}, {columns}]", [], False)
        )
        if isinstance(value, compat.DGEList) and rows != ":" and rows[0] != ":":
            sizes = value.samples["lib.size"]
            if same_values(value.counts.sum(), sizes) and not same_values(
                source.samples["lib.size"].iloc[places.columns], sizes
            ):
                draft.code = (
                    f"{known.code}.subset({rows}{f', {columns}' * (columns != ':')}, keep_lib_sizes=False)"
                )
        for axis, taken in (("index", places.rows), ("columns", places.columns)):
            labels = getattr(source, axis)
            found = labels[taken] if is_labelled(labels) else pd.RangeIndex(len(taken))
            draft.edits += edits.relabelling(axis, found, getattr(value, axis), code_of)
        return draft

    def _assignments(self, need: Need, name: str, found: Any, wanted: Any) -> list[str]:
        """The edits that give an object's field R's value. A table of samples is edited column by column."""
        own = Need(f"{name_of(need.code) or need.name} {name}", wanted, None, need.line)
        if name not in ("samples", "targets") or found is None or wanted is None or len(found) != len(wanted):
            is_changed = name not in _DESCRIPTIONS and found is not None
            return [f"{SELF}.{name} = {self.code_of(replace(own, is_changed=is_changed))}"]
        lines = []
        for label, column in wanted.items():
            if label in found and same(found[label].array, column.array):
                continue
            if label == "lib.size" and name == "samples" and same_values(need.value.counts.sum(), column):
                code = f"{SELF}.counts.sum()"
            else:
                is_changed = (
                    label == "norm.factors"
                    and label in found
                    and (found[label] != 1).any()
                    and (column != 1).any()
                )
                values = column.array if levels_of_factor(column) else column.to_numpy()
                code = self.code_of(Need(str(label), values, None, need.line, is_changed=is_changed))
                code = f"pd.Series({code}).array"
            lines.append(f"{SELF}.{name}[{literal(label)}] = {code}")
        if [*found.columns, *wanted.columns.difference(found.columns, sort=False)] != list(wanted.columns):
            lines.append(f"{SELF}.{name} = {SELF}.{name}[{literal(wanted.columns)}]")
        return lines + [
            each.replace(SELF, f"{SELF}.{name}")
            for each in edits.relabelling("index", found.index, wanted.index, partial(self._helper, need))
        ]


def levels_of_factor(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _parts(known: Known) -> Iterator[Known]:
    yield known
    is_object = isinstance(known.value, compat.Fields)
    if is_object or (isinstance(known.value, dict) and not isinstance(known.value, Described)):
        for name, value in (fields_of(known.value) or {}).items():
            if is_object and name.isidentifier():
                yield from _parts(known._replace(code=f"{known.code}.{name}", value=value))
            elif len(known.value) <= _RECENT:
                yield known._replace(code=f"{known.code}[{literal(name)}]", value=value)


def _as_table(vector: Any, name: str) -> pd.DataFrame:
    return pd.DataFrame(
        {name: pd.Series(vector).array},
        getattr(vector, "index", None) if isinstance(vector, pd.Series) else None,
    )


def _has_fractions(value: Any) -> bool:
    tables = (
        [value]
        if isinstance(value, pd.DataFrame)
        else [_as_table(np.atleast_1d(value), "")]
        if not isinstance(value, dict | list)
        else []
    )
    numbers = (table.select_dtypes("float").to_numpy() for table in tables)
    return any((np.nan_to_num(each) % 1 != 0).any() for each in numbers)


def _own_fields(value: Any) -> dict[str, Any]:
    """Those that `cytepool.compat` knows. edgeR's dispersions, for one, are of no use to it."""
    return {name: each for name, each in value.fields().items() if hasattr(type(value), name)}


def _changed(found: Any, value: Any) -> list[str]:
    names = dict.fromkeys([*_own_fields(value), *_own_fields(found)])
    return [name for name in names if not same(getattr(found, name, None), getattr(value, name, None))]


def _field(code: Code, name: str) -> Code:
    return {"head": "$", "names": ["", ""], "arguments": [code, name]} if code else None


def _shared_part(source: Any, value: Any) -> Selection | None:
    """Where an object's genes and samples are in an earlier one: by its values, or else by its labels."""
    main = next(iter(value.AXES))
    if not all(isinstance(getattr(each, main), pd.DataFrame) for each in (source, value)):
        return None
    if places := selection(getattr(source, main), getattr(value, main)):
        return places
    is_alike = (
        source.shape == value.shape
        and source.index.equals(value.index)
        and source.columns.equals(value.columns)
    )
    return Selection(*map(np.arange, value.shape)) if is_alike else None
