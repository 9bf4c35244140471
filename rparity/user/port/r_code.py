"""What the script's own code says: where each call stands, what R named, and where it assigned each name."""

import json
import re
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
_ALWAYS_EVALUATING = (
    *_ASSIGNING,
    "{",
    "(",
    "suppressMessages",
    "suppressWarnings",
    "invisible",
    "system.time",
)
_REPEATING = ("for", "while", "repeat", "function")
_WITH_OWN_VARIABLES = ("function", "local", "within")


class Block(NamedTuple):
    """An argument that R may skip or repeat, such as a branch of `if` or the body of a `function`."""

    function: str
    identity: int


@dataclass(frozen=True, eq=False)
class Line:
    """A statement, which may run over several lines. Those in braces are statements of their own.

    Attributes:
        order: Its place among all of them.
        top: The number of the top-level statement that it is part of.
        blocks: Those around it, the innermost last.
    """

    file: Path
    first: int
    last: int
    order: int
    top: int
    code: Code
    blocks: tuple[Block, ...] = ()

    @property
    def text(self) -> list[str]:
        """Its lines, without their indentation."""
        return [line.strip() for line in _lines_of(self.file)[self.first - 1 : self.last]]

    @cached_property
    def calls(self) -> list[Code]:
        """The calls in its code, apart from those in braces."""
        return list(filter(head, parts(self.code)))

    @cached_property
    def is_of_function(self) -> bool:
        """Whether it defines a function or stands in one, so that another statement may run it."""
        return "function" in (*map(head, self.calls), *(each.function for each in self.blocks))

    def __str__(self) -> str:
        return f"{self.file.name}, line {self.first}"


_lines_of = cache(source_lines)


class Assignment(NamedTuple):
    """`name <- value`. It is partial if the earlier value counts too, as in `x$column <- value`.

    Attributes:
        blocks: Those around it, the innermost last.
        owner: The one of them whose own variable it sets, if any.
    """

    name: str
    value: Code
    line: Line
    is_partial: bool = False
    column: str = ""
    blocks: tuple[Block, ...] = ()
    owner: Block | None = None

    def is_certain(self, at: Line) -> bool:
        """Whether R cannot reach a later line without it, and it leaves nothing of the earlier value."""
        return not self.is_partial and self.blocks == at.blocks[: len(self.blocks)]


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
        braces: The statements in each pair of braces, by its id.
        written: What is written to each file, by the JSON of the code that names the file.
    """

    lines: list[Line] = field(default_factory=list)
    assignments: dict[str, list[Assignment]] = field(default_factory=lambda: defaultdict(list))
    mentions: dict[str, list[Line]] = field(default_factory=lambda: defaultdict(list))
    within: dict[int, list[Line]] = field(default_factory=lambda: defaultdict(list))
    parameters: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    braces: dict[int, list[Line]] = field(default_factory=dict)
    written: dict[str, list[Assignment]] = field(default_factory=lambda: defaultdict(list))
    visits: Counter[tuple[Line, str]] = field(default_factory=Counter)

    @classmethod
    def of(cls, statements: Sequence[Statement]) -> "Script":
        """Index the statements, and take each argument of the script's own functions as an assignment."""
        script = cls()
        for top, (file, lines, code, is_skipped) in enumerate(statements, start=1):
            script._add(file, lines, top, code, (Block("if", top),) * is_skipped)
        for line in script.lines:
            for call in line.calls:
                script._bind(call, line)
        return script

    def _add(self, file: Path, lines: Sequence[int], top: int, code: Code, around: tuple[Block, ...]) -> Line:
        self.lines.append(line := Line(file, lines[0], lines[1], len(self.lines), top, code, around))
        self.within[top].append(line)
        for name in dict.fromkeys(symbols(code)):
            self.mentions[name].append(line)
        for part, blocks in _calls_in(code, around):
            if head(part) in (*_ASSIGNING, "for"):
                target, value = part["arguments"][:2]
                name = target[0] if isinstance(target, list) and target else _root(target)
                is_partial = isinstance(target, dict) or head(part) == "%<>%"
                is_column = head(target) == "$" and all(isinstance(each, str) for each in target["arguments"])
                column = target["arguments"][1] if is_column else ""
                owners = [each for each in blocks if each.function in _WITH_OWN_VARIABLES]
                owner = owners[-1] if owners and head(part) != "<<-" else None
                self.assignments[name].append(
                    Assignment(name, value, line, is_partial, column, blocks, owner)
                )
            call, piped = (part["arguments"][1], part["arguments"][:1]) if head(part) == "%>%" else (part, [])
            if re.search("write|^save", head(call)) and call["arguments"]:
                content, *paths = piped + call["arguments"]
                for path in paths:
                    self.written[json.dumps(path)].append(Assignment("", content, line))
            if head(part) == "formals":
                self.parameters[top].update(part["names"])
            if "lines" in part:
                inner = zip(part["lines"], part["arguments"], strict=False)
                self.braces[id(part)] = [self._add(file, place, top, each, blocks) for place, each in inner]
        return line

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
        names = dict.fromkeys([name, head(written), *["update"] * (name == "lmer")])
        named = [line for each in names if each for line in self.mentions.get(each, ())]
        in_functions = [line for line in named if line.is_of_function]
        here = [line for line in named if line.top == call.record["statement"]]
        named = here or in_functions or running or named or self.lines[:1]
        equal = [(line, each) for line in named for each in line.calls if _is_call(each, names, written)]
        alike = [(line, each) for line in named for each in line.calls if head(each) in names]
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
        """The assignments that made a variable what it is at a line, latest first, in any branch."""
        found, visible = [], self._visible(name, at)
        for each in reversed([each for each in visible if each.line.order < at.order]):
            found.append(each)
            if each.is_certain(at):
                break
        is_local = bool(found) and found[-1].line.top == at.top and found[-1].is_certain(at)
        if not is_local and name in self.parameters[at.top]:
            return [each for each in found if each.line.top == at.top] + self.assignments.get(
                f"argument {name}", []
            )
        return found or [each for each in visible if each.line is not at]

    def possible_definitions(self, name: str, at: Line) -> list[Assignment]:
        """With them, those that R may run in between: later in a loop, before a call, or in another file."""
        found = self.definitions(name, at)
        certain = [each for each in found if each.is_certain(at)]
        is_global = name not in self.parameters[at.top] and not any(each.owner for each in certain)
        passed = {block for each in certain for block in each.blocks}
        repeated = {each for each in at.blocks if each.function in _REPEATING} - passed
        top = self.within[at.top][0].code
        is_called_later = is_global and head(top) in _ASSIGNING and head(top["arguments"][1]) == "function"
        return found + [
            each
            for each in self._visible(name, at)
            if (each.line.order >= at.order and (is_called_later or repeated & {*each.blocks}))
            or (each.line.file != at.file and is_global and not passed)
        ]

    def _visible(self, name: str, at: Line) -> list[Assignment]:
        return [each for each in self.assignments.get(name, ()) if each.owner in (None, *at.blocks)]

    def values_of(self, braces: Code, at: Line) -> Iterator[tuple[Code, Line]]:
        """What some braces may give: their last statement, any that returns, or all that edit a table."""
        if not (lines := self.braces.get(id(braces))):
            yield from ((each, at) for each in braces["arguments"])
            return
        blocks = lines[0].blocks
        is_edit = any(each.function == "within" for each in blocks[-1:])
        yield from ((line.code, line) for line in (lines if is_edit else lines[-1:]))
        for line in self.within[lines[0].top]:
            if line.blocks[: len(blocks)] == blocks:
                yield from ((each, line) for each in line.calls if head(each) == "return")

    def writings(self, call: Code) -> list[Assignment]:
        """What the script writes to a file that a call reads."""
        is_reading = "read" in head(call) and call["arguments"]
        return self.written.get(json.dumps(call["arguments"][0]), []) if is_reading else []


def _calls_in(code: Code, blocks: tuple[Block, ...]) -> Iterator[tuple[Code, tuple[Block, ...]]]:
    """Each call in some code, apart from those in braces, with the blocks around it."""
    if isinstance(code, dict):
        yield code, blocks
        for part in (code["head"], *code["arguments"]) if "lines" not in code else ():
            is_block = head(code) not in _ALWAYS_EVALUATING
            yield from _calls_in(part, blocks + (Block(head(code), id(part)),) * is_block)


def _root(target: Code) -> str:
    return target if isinstance(target, str) else _root(target["arguments"][0]) if head(target) else ""


def _is_call(code: Code, functions: Collection[str], written: Code) -> bool:
    return head(code) in functions and all(code[part] == written[part] for part in ("names", "arguments"))


def _gives(value: Code, call: Code) -> bool:
    """Whether the value of some code is that of a call in it."""
    if value is call or not head(value) or not value["arguments"]:
        return value is call
    if head(value) == "%>%":
        before, last = value["arguments"]
        return last is call or (head(last) in _PASSING_ON and _gives(before, call))
    return head(value) in _PASSING_ON and _gives(value["arguments"][0], call)
