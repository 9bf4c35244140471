"""What the script's own code says: where each call stands, what R named, and what was made from what."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from rparity.analyses.calls.runs import Code, RCall, Statement, source_lines

_ASSIGNING = ("<-", "=", "<<-", "%<>%")
_PASSING_ON = (
    "(",
    "suppressMessages",
    "suppressWarnings",
    "try",
    "tryCatch",
    "as.data.frame",
    "data.frame",
    "coef",
)
_CHOOSING = ("[", "[[", "$", "@", "subset", "filter", "arrange", "select", "head", "tail", "semi_join")
"""Their values are those of their first argument."""

_OF_ROWS = ("[", "subset", "filter", "arrange", "head", "tail", "unique", "merge", "na.omit")
_OF_COLUMNS = ("select", "mutate", "transform")
_ELEMENTWISE = "( + - * / ^ log log2 log10 sqrt scale factor as.factor as.numeric"
"""The first keep the names of columns. The second name each that they use, if they call only the third."""

_WITHOUT_NUMBERS = (
    "< > <= >= == != %in% ! & | && || which order match rownames colnames row.names names dimnames dim nrow "
    "ncol length is.na duplicated levels factor grep grepl"
)
_ANNOTATION = ("samples", "targets", "genes", "counts", "design")


@dataclass(frozen=True, eq=False)
class Line:
    """A statement, which may run over several lines. Those in braces are statements of their own.

    Attributes:
        order: Its place among all of them.
        top: The number of the top-level statement that it is part of.
    """

    file: Path
    first: int
    last: int
    order: int
    top: int
    code: Code

    @property
    def text(self) -> list[str]:
        """Its lines, without their indentation."""
        return [line.strip() for line in _lines_of(self.file)[self.first - 1 : self.last]]

    @cached_property
    def calls(self) -> list[Code]:
        """The calls in its code, apart from those in braces."""
        return list(filter(head, parts(self.code)))

    def __str__(self) -> str:
        return f"{self.file.name}, line {self.first}"


_lines_of = cache(source_lines)


class Assignment(NamedTuple):
    """`name <- value`. It is partial if the earlier value counts too, as in `x$column <- value`."""

    name: str
    value: Code
    line: Line
    is_partial: bool = False
    column: str = ""


class Site(NamedTuple):
    """Where a call stands, and the name that R gave its result, if any."""

    line: Line
    name: str = ""


def head(code: Code) -> str:
    """The function that is called, without its package, or "" for anything but a call."""
    if not isinstance(code, dict):
        return ""
    function = code["head"]
    if head(function) in ("::", ":::"):
        function = function["arguments"][1]
    return function if isinstance(function, str) else ""


def parts(code: Code) -> Iterator[Code]:
    """The code and all within it, apart from the statements in braces."""
    yield code
    if isinstance(code, dict) and "lines" not in code:
        for part in (code["head"], *code["arguments"]):
            yield from parts(part)


def name_of(code: Code) -> str:
    """A name for the value of some code: `x` for `as.matrix(x)` or `x[keep, ]`, and `a` for `x$a`."""
    if isinstance(code, str):
        return code
    if head(code) in ("$", "@"):
        return name_of(code["arguments"][1])
    return name_of(code["arguments"][0]) if head(code) and code["arguments"] else ""


def symbols(code: Code) -> list[str]:
    """The names in some code."""
    return [part for part in parts(code) if isinstance(part, str)]


@dataclass(eq=False)
class Script:
    """The statements of a run, indexed.

    Attributes:
        within: The statements within each top-level one.
        parameters: Those of the functions that each top-level statement defines.
    """

    lines: list[Line] = field(default_factory=list)
    assignments: dict[str, list[Assignment]] = field(default_factory=lambda: defaultdict(list))
    mentions: dict[str, list[Line]] = field(default_factory=lambda: defaultdict(list))
    within: dict[int, list[Line]] = field(default_factory=lambda: defaultdict(list))
    parameters: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    visits: Counter[tuple[Line, str]] = field(default_factory=Counter)

    @classmethod
    def of(cls, statements: Sequence[Statement]) -> "Script":
        """Index the statements, and take each argument of the script's own functions as an assignment."""
        script = cls()
        for top, (file, lines, code) in enumerate(statements, start=1):
            script._add(file, lines, top, code)
        for line in script.lines:
            for call in line.calls:
                script._bind(call, line)
        return script

    def _add(self, file: Path, lines: Sequence[int], top: int, code: Code) -> None:
        self.lines.append(line := Line(file, lines[0], lines[1], len(self.lines), top, code))
        self.within[top].append(line)
        for name in dict.fromkeys(symbols(code)):
            self.mentions[name].append(line)
        for part in line.calls:
            if head(part) in (*_ASSIGNING, "for"):
                target, value = part["arguments"][:2]
                name = target[0] if isinstance(target, list) and target else _root(target)
                is_partial = isinstance(target, dict) or head(part) == "%<>%"
                is_column = head(target) == "$" and all(isinstance(each, str) for each in target["arguments"])
                column = target["arguments"][1] if is_column else ""
                self.assignments[name].append(Assignment(name, value, line, is_partial, column))
            if head(part) == "formals":
                self.parameters[top].update(part["names"])
            for inner_lines, inner in zip(part.get("lines", ()), part["arguments"], strict=False):
                self._add(file, inner_lines, top, inner)

    def _bind(self, call: Code, line: Line) -> None:
        """The script's function is called, or is handed to one such as lapply after the values."""
        given = list(zip(call["names"], call["arguments"], strict=True))
        uses: list[tuple[Code, Any]] = [
            (head(call), given),
            *((function, given[:place]) for place, (_, function) in enumerate(given) if place),
        ]
        for function, arguments in uses:
            defined = self.assignments.get(function, ()) if isinstance(function, str) else ()
            definitions: list[Code] = [function, *(each.value for each in defined)]
            for definition in definitions:
                if head(definition) == "function" and head(formals := definition["arguments"][0]):
                    free = iter(name for name in formals["names"] if name not in call["names"])
                    for name, value in arguments:
                        name = name if name in formals["names"] else next(free, "")
                        self.assignments[f"argument {name}"].append(Assignment(name, value, line))

    def site(self, call: RCall) -> Site:
        """The statement that made a call. Among equal ones it is the one whose turn it is."""
        written = call.record.get("within") or call.record["code"]
        name = head(written) if call.record.get("within") else call.name
        running = self.within.get(call.record["statement"], [])
        named = self.mentions.get(name) or self.mentions.get(head(written)) or running or self.lines[:1]
        named = [line for line in named if line.top == call.record["statement"]] or named
        equal = [(line, each) for line in named for each in line.calls if _is_call(each, name, written)]
        alike = [(line, each) for line in named for each in line.calls if head(each) == name]
        choices = equal or alike or [(line, None) for line in named]
        line, code = min(choices, key=lambda each: self.visits[each[0], str(id(each[1]))])
        self.visits[line, str(id(code))] += 1
        for part in line.calls:
            if (
                head(part) in _ASSIGNING
                and _gives(part["arguments"][1], code)
                and not call.record.get("within")
            ):
                target = part["arguments"][0]
                return Site(line, target[0] if isinstance(target, list) else name_of(target))
        return Site(line)

    def reading(self, file_name: str) -> Assignment | None:
        """The assignment whose code reads a file of this name, which may stand in a variable."""
        for each in (each for assignments in self.assignments.values() for each in assignments):
            if any("read" in head(part) for part in parts(each.value)):
                paths = [
                    made.value
                    for name in symbols(each.value)
                    for made in self.definitions(name, each.line)
                    if name != each.name
                ]
                texts = (
                    part[0]
                    for code in (each.value, *paths)
                    for part in parts(code)
                    if isinstance(part, list) and part
                )
                if any(str(text).endswith(file_name) for text in texts):
                    return each
        return None

    def definitions(self, name: str, at: Line) -> list[Assignment]:
        """The assignments that made a variable what it is at a line, latest first."""
        found = []
        earlier = [each for each in self.assignments.get(name, ()) if each.line.order < at.order]
        for each in reversed(earlier):
            found.append(each)
            if not each.is_partial:
                break
        is_local = bool(found) and found[-1].line.top == at.top and not found[-1].is_partial
        if not is_local and name in self.parameters[at.top]:
            return [each for each in found if each.line.top == at.top] + self.assignments.get(
                f"argument {name}", []
            )
        return found or [each for each in self.assignments.get(name, ()) if each.line is not at]

    def origin(
        self, code: Code, at: Line, functions: Collection[str], columns: Collection[str] | None = None
    ) -> str:
        """One of `functions` whose numbers flow into the value of some code, or into its `columns`, or ""."""
        waiting, seen = [(code, at, None if columns is None else frozenset(columns))], set()
        while waiting:
            code, at, wanted = waiting.pop()
            if isinstance(code, str):
                for each in self.definitions(code, at):
                    if each.is_partial and not each.column:  # It may have renamed the columns.
                        wanted = None
                    is_other = wanted and not any(name.startswith(each.column) for name in wanted)
                    if not is_other and (id(each), wanted) not in seen:
                        seen.add((id(each), wanted))
                        waiting.append((each.value, each.line, None if each.is_partial else wanted))
            elif head(code) in functions:
                return head(code)
            elif head(code) == "{" and code["arguments"]:
                last = code["arguments"][-1]
                waiting.append((last, next((line for line in self.lines if line.code is last), at), None))
            elif isinstance(code, dict):
                wanted = _columns_before(code, wanted)
                waiting += [(part, at, wanted) for part in _sources(code)]
        return ""


def _columns_before(call: Code, wanted: frozenset[str] | None) -> frozenset[str] | None:
    """The columns of a call's table that those of its result may be made from. None stands for all."""
    if wanted is None or head(call) in _OF_ROWS:
        return wanted
    inner = {head(part) for each in call["arguments"] for part in parts(each)} - {""}
    is_by_name = (
        head(call) in _OF_COLUMNS
        and inner <= {*_ELEMENTWISE.split()}
        and not {".", ".data"} & {*symbols(call)}
    )
    return wanted | {*symbols(call)} if is_by_name else None


def _root(target: Code) -> str:
    return target if isinstance(target, str) else _root(target["arguments"][0]) if head(target) else ""


def _is_call(code: Code, name: str, written: Code) -> bool:
    return head(code) == name and (code["names"], code["arguments"]) == (
        written["names"],
        written["arguments"],
    )


def _gives(value: Code, call: Code) -> bool:
    """Whether the value of some code is that of a call in it."""
    if value is call or not head(value) or not value["arguments"]:
        return value is call
    if head(value) == "%>%":
        before, last = value["arguments"]
        return last is call or (head(last) in _PASSING_ON and _gives(before, call))
    return head(value) in _PASSING_ON and _gives(value["arguments"][0], call)


def _sources(call: Code) -> list[Code]:
    """The parts of a call whose numbers can be in its value."""
    name, arguments = head(call), call["arguments"]
    if name in _WITHOUT_NUMBERS.split() or (name == "$" and arguments[1] in _ANNOTATION):
        return []
    if name == "%>%" and head(arguments[1]) in _CHOOSING:
        return arguments[:1]
    return arguments[:1] if name in _CHOOSING else [name, *arguments]
