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
from rparity.analyses.calls.translation import NAMES, NoEqual
from rparity.analyses.calls.values import Described
from rparity.user.port import edits
from rparity.user.port.edits import SELF, Draft, Need
from rparity.user.port.inputs import InputFolder, ScriptFile
from rparity.user.port.layout import literal
from rparity.user.port.matching import Selection, same, same_values, selection
from rparity.user.port.objects import ObjectDrafts, own_fields
from rparity.user.port.origins import origin
from rparity.user.port.program import Program, Variable
from rparity.user.port.r_code import Script, head, name_of, parts, symbols

_OPTIONS = (
    "coef coefficient coefficients contrast contrasts levels dim_plot winsor_tail_p stdev_coef_lim last "
    "columns column by at parm"
)
"""Arguments whose vectors are written out, because they hold none of the study's data."""

_RECENT = 30
"""How many of the latest variables an argument may be made from, beside those that R's code names."""


class Known(NamedTuple):
    """A value that analysis.py has: a variable, a field of one, or an expression that has no variable."""

    code: str
    value: Any
    variable: Variable | None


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
            is_field = earlier and earlier.variable and earlier.code != earlier.variable.key
            if each is found[0] or earlier is None or (is_field and earlier.variable is not variable):
                self._by_identity[id(each.value)] = each

    def code_of(self, need: Need) -> str:
        """An expression for a value. Statements that it needs are added to the program."""
        value, known = need.value, self._by_identity.get(id(need.value))
        if value is pd.NA:
            return literal(np.nan)
        if np.isscalar(value) or value is None:
            if known and _has_fractions(value):
                return known.code
            if isinstance(value, int | float) and not isinstance(need.code, list):
                self._note_gap(replace(need, is_changed=need.is_changed and _has_fractions(value)))
            return literal(value)
        if known is not None:
            named = (each for group in self._named(need) for each in group if each.value is value)
            return next(named, known).code
        if isinstance(value, Described) and value.place:
            models, gene = value.place
            return f"{self.code_of(replace(need, value=models))}[{literal(gene)}]"
        if isinstance(value, Described):
            raise NoEqual(f"its {value.r_class} was not made by a call that has an equal")
        is_option = need.name in _OPTIONS.split() and np.ndim(value) == 1
        if need.name in ("at", "contrast weights", "contrasts_arg"):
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
        value, name = need.value, need.r_name
        if isinstance(value, dict | list):
            sets = value if isinstance(value, dict) else dict(enumerate(value))
            members = [(key, each) for key, items in sets.items() for each in np.atleast_1d(items)]
            table = pd.DataFrame(members, columns=["set", "member"])
        else:
            table = _as_table(value, name)
        path, code = self._inputs.write(name, table)
        found = self._evaluate(Draft(code))
        whole, code_of = (
            Selection(np.arange(len(table)), np.arange(table.shape[1])),
            partial(self._helper, need),
        )
        if isinstance(value, dict | list):
            grouped = f"{SELF}.groupby('set', sort=False)['member'].apply(np.array)"
            draft = Draft(code, [f"{SELF} = {grouped}.to_{type(value).__name__}()"], is_shared=False)
        elif isinstance(value, pd.DataFrame):
            draft = edits.table_draft(Draft(code, is_shared=False), found, whole, need, code_of)
        else:
            draft = edits.vector_draft(Draft(code), found, whole, need, code_of)
        is_as_read = draft.code == code and not draft.edits and not need.is_data  # To read it again is slow.
        if not (same(found, value) if is_as_read else self._gives(draft, need)):
            raise NoEqual(f"its {need.name} cannot be stored as a plain table")
        comment = comment or self._note_gap(need)
        variable = self.program.define(
            name, value, draft.statements(), [comment] * bool(comment), is_input=True
        )
        if not isinstance(value, dict | list | pd.DataFrame):  # Here it is a Series, with labels.
            self.program.values[variable.key] = self._evaluate(draft)
        self.written[variable] = path
        self.know(variable)
        return variable

    def _note_gap(self, need: Need) -> str:
        """Numbers that R code made from a result are not the study's data."""
        if not ((maker := self._origin(need)) or need.is_changed):
            return ""
        name = need.name if need.is_changed else need.r_name
        self.gaps.append(
            f"R code changed {name}" if need.is_changed else f"R code made {name} from a result of {maker}"
        )
        return f"NOT PORTED: {self.gaps[-1]}, for line {need.line.first}. This is R's value."

    def _origin(self, need: Need) -> str:
        columns = None if not need.is_by_name else [need.name] if need.is_part else list(need.value)
        return origin(self.script, need.code, need.line, self.computing, columns, _has_fractions(need.value))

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
        except Exception:  # A draft is only a guess, and pandas has many ways to refuse one.
            return False
        if isinstance(need.value, compat.Fields):
            return all(
                same(getattr(found, name, None), each) for name, each in own_fields(need.value).items()
            )
        return edits.serves_as_data(found, need.value) if need.is_data else same(found, need.value)

    def _accept(self, draft: Draft, need: Need) -> str:
        """A short expression stands in the call itself, unless R gave it a name."""
        if not draft.edits and (
            need.is_part or not isinstance(need.code, str) or draft.code.replace(".", "_").isidentifier()
        ):
            self._by_identity[id(need.value)] = Known(draft.code, need.value, None)
            return draft.code
        made = self.script.definitions(name_of(need.code), need.line)
        lines = [each.line for each in reversed(made) if each.line not in self.program.commented][-4:] or [
            need.line
        ]
        variable = self.program.define(need.r_name, need.value, draft.statements(), lines)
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

    def _named(self, need: Need) -> list[list[Known]]:
        """The variables that R's code for a value names, each with its fields."""
        made = self.script.definitions(name_of(need.code), need.line)
        names = (name for code in (need.code, *(each.value for each in made)) for name in symbols(code))
        return [self._by_name[name] for name in dict.fromkeys(names) if name in self._by_name]

    def _candidates(self, need: Need) -> list[Known]:
        """Those that R's code names, then the latest variables, and then their fields."""
        recent = self._known[: -_RECENT - 1 : -1]
        groups = [*self._named(need), *(group[:1] for group in recent), *recent]
        first = {id(each.value): each for group in reversed(groups) for each in reversed(group)}
        return [first[key] for key in dict.fromkeys(id(each.value) for group in groups for each in group)]

    def _drafts(self, need: Need) -> Iterator[Draft]:
        value, candidates = need.value, self._candidates(need)
        if isinstance(value, compat.Fields):
            earlier = [(each.code, each.value) for each in candidates if type(each.value) is type(value)]
            yield from ObjectDrafts(need, self.code_of, partial(self._helper, need), self._evaluate).of(
                earlier
            )
            raise NoEqual(f"its {type(value).__name__} cannot be made again")
        if isinstance(value, dict | list):
            yield from (Draft(each.code) for each in candidates if isinstance(each.value, type(value)))
            return
        if np.ndim(value) not in (1, 2):
            raise NoEqual(f"its {need.name} is neither a table nor a vector")
        for code, found, _ in candidates if np.ndim(value) == 1 else ():
            for axis in ("columns", "index") if value.dtype == object and hasattr(found, "columns") else ():
                yield from [Draft(f"{code}.{axis}")] * same_values(getattr(found, axis), value)
            if (
                value.dtype.kind == "b"
                and getattr(found, "dtype", None) == value.dtype
                and same_values(~found, value)
            ):
                yield Draft(f"~{code}")
        yield from _effective_sizes(candidates) if need.name == "lib_size" else ()
        table = _as_table(value)
        for source, found in self._sources(candidates, need, table):
            if places := selection(_as_table(found), table):
                make: Any = edits.table_draft if np.ndim(value) == 2 else edits.vector_draft
                yield make(Draft(source()), found, places, need, partial(self._helper, need))
        named = [each for group in self._named(need) for each in group]
        for source, found in self._sources(named, need, table) if need.is_data else ():
            yield from self._with_more_columns(source, found, need)

    def _sources(
        self, candidates: list[Known], need: Need, table: pd.DataFrame
    ) -> Iterator[tuple[Callable[[], str], Any]]:
        """What a value may be a part of, each with the function that gives its code. Files come last."""
        for code, found, _ in candidates:
            if isinstance(found, pd.DataFrame) or (
                hasattr(found, "dtype") and found.ndim == 1 == need.value.ndim
            ):
                yield partial(str, code), found
        for file in self._tables if not (self.script.written and self._origin(need)) else ():
            for code, found in file.views(table.index, self.folder):
                yield partial(self._reading, file, code), found

    def _with_more_columns(
        self, source: Callable[[], str], found: pd.DataFrame, need: Need
    ) -> Iterator[Draft]:
        """A table of samples to which the script added a few variables."""
        table = need.value
        if len(found) != len(table) or not found.columns.is_unique:
            return
        has = [name in found and same_values(found[name], column) for name, column in table.items()]
        shared, added = table.loc[:, has], table.loc[:, np.logical_not(has)]
        if added.shape[1] <= min(3, 2 * shared.shape[1]) and (places := selection(found, shared)):
            part = replace(need, value=shared)
            draft = edits.table_draft(Draft(source()), found, places, part, partial(self._helper, need))
            for name, column in added.items():
                code = self.code_of(need.part(str(name), edits.vector_of(column)))
                draft.edits.append(
                    edits.column_assignment(SELF, name, code, self._evaluate(Draft(code)), found)
                )
            yield draft

    def _reading(self, file: ScriptFile, code: str) -> str:
        """The variable that holds a file of the script's. It has R's name if R's code names the file."""
        if code not in self._read:
            made = self.script.reading(file.path.name)
            name, lines = (made.name, [made.line]) if made else (file.path.name.partition(".")[0], [])
            self._read[code] = self.program.define(
                name, self._evaluate(Draft(code)), [f"{SELF} = {code}"], lines, is_input=True
            )
            self.know(self._read[code])
        return self._read[code].key


def _effective_sizes(candidates: list[Known]) -> Iterator[Draft]:
    """Library sizes times normalisation factors, as scripts give them to voom or cpm."""
    for code, found, _ in candidates:
        if isinstance(found, compat.DGEList):
            yield Draft(f'{code}.samples["lib.size"] * {code}.samples["norm.factors"]')
        elif isinstance(found, pd.DataFrame):
            factors = (each for each in candidates if getattr(each.value, "shape", ()) == found.shape[1:])
            yield from (Draft(f"{code}.sum() * {each.code}") for each in factors)


def _parts(known: Known) -> Iterator[Known]:
    yield known
    if isinstance(known.value, compat.Fields):
        for name, value in known.value.fields().items():
            if name.isidentifier():
                yield from _parts(Known(f"{known.code}.{name}", value, known.variable))
    elif type(known.value) is dict and len(known.value) <= _RECENT:
        for name, value in known.value.items():
            yield known._replace(code=f"{known.code}[{literal(name)}]", value=value)


def _as_table(value: Any, name: str = "") -> pd.DataFrame:
    if isinstance(value, pd.DataFrame):
        return value
    return pd.DataFrame({name: pd.Series(value).array}, value.index if isinstance(value, pd.Series) else None)


def _has_fractions(value: Any) -> bool:
    """A single number counts only if it has more digits than a person would type."""
    if isinstance(value, dict | list) or not np.ndim(value):
        return isinstance(value, float) and len(repr(value)) > 12
    values = _as_table(value).select_dtypes("float").to_numpy()
    return bool(((values != np.rint(values)) & ~np.isnan(values)).any())
