"""The statements of analysis.py, and the names of its variables."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from rparity.user.port.layout import comment, identifier, lines_of
from rparity.user.port.r_code import Line

_MOST_LINES, _LONGEST_LINE = 8, 400
"""How much of a statement of R's goes into a comment."""


@dataclass(eq=False)
class Variable:
    """One value of the analysis. Several can come to share a name, one after the other.

    Attributes:
        key: What stands for it in code, until `name_variables` has run.
        wanted: R's name, or one that suits it.
        value: R's value.
        is_named_by_r: Whether the name is the script's.
        is_tested: Whether the test compares it, so that its name must last to the end.
        is_kept: Whether it is an input that stays even if nothing uses it.
        is_iterated: Whether it rests on a step in which R iterates, and so agrees less closely.
        differences: The deliberate differences that apply to the steps that it rests on.
        path: Where it is when analysis.py has run: its name, and any keys into that.
    """

    key: str
    wanted: str
    value: Any
    is_named_by_r: bool = True
    is_tested: bool = False
    is_kept: bool = False
    is_iterated: bool = False
    differences: set[str] = field(default_factory=set)
    path: tuple[str | int, ...] = ()

    def __str__(self) -> str:
        return self.key


@dataclass(eq=False)
class Step:
    """Statements under one comment.

    Attributes:
        site: What tells the steps that a loop repeats.
        line: The last statement of R's that it stands for.
        function: For the body of a function, its name and parameters.
    """

    comments: list[str]
    statements: list[ast.stmt]
    site: Any = None
    line: Line | None = None
    body: list["Step"] = field(default_factory=list)
    function: tuple[Variable, list[Variable]] | None = None

    @cached_property
    def names(self) -> list[ast.Name]:
        """Those that its statements had at first. The first is the variable that it makes."""
        return [name for each in self.statements for name in names_in(each)]

    @property
    def uses(self) -> set[str]:
        """The names that it needs from earlier steps."""
        return {name.id for name in self.names} - {name.id for name in self.names[:1]}


@dataclass(eq=False)
class Program:
    """analysis.py as it is being written.

    Attributes:
        inputs: The steps that read files. They come first.
        steps: The others.
        values: R's value of each variable, by its key.
        commented: The lines of R that stand in a comment.
        site: The call that steps are being added for.
    """

    script: Path
    inputs: list[Step] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    variables: dict[str, Variable] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    commented: set[Line] = field(default_factory=set)
    site: Any = None

    def variable(self, wanted: str, value: Any, *, is_named_by_r: bool = True) -> Variable:
        """A new variable."""
        key = f"_v{len(self.variables)}"
        self.variables[key], self.values[key] = Variable(key, wanted, value, is_named_by_r), value
        return self.variables[key]

    def define(
        self,
        wanted: str,
        value: Any,
        statements: Sequence[str],
        about: Sequence[Line | str],
        *,
        is_input: bool = False,
    ) -> Variable:
        """A new variable, and the step that makes it, in whose statements it is called `_self`."""
        variable = self.variable(wanted, value)
        last = max(
            (each for each in about if isinstance(each, Line)), key=lambda each: each.order, default=None
        )
        step = Step(self.comments(about), parsed(*statements), (self.site, wanted), last)
        for name in step.names:
            name.id = variable.key if name.id == "_self" else name.id
            if source := self.variables.get(name.id):
                variable.differences |= source.differences
                variable.is_iterated |= source.is_iterated
        if is_input:
            self.inputs.append(step)
        else:
            self.steps.insert(self._place_of(step), step)
        return variable

    def _place_of(self, step: Step) -> int:
        """An edit is found when a call needs it. It moves up to where R made it, unless that is in a loop."""
        place, uses = len(self.steps), step.uses
        while step.line and step.line is not self.site[0] and place:
            before = self.steps[place - 1]
            makes = {name.id for name in before.names[:1]}
            if (
                before.line is None
                or before.line.top <= step.line.top
                or before.line.file != step.line.file
                or makes & uses
            ):
                break
            place -= 1
        return place

    def comments(self, about: Sequence[Line | str]) -> list[str]:
        """Remarks, and R's statements with their line numbers."""
        texts = []
        for each in about:
            if isinstance(each, str):
                texts.append(each)
                continue
            self.commented.add(each)
            first, *later = filter(None, each.text)
            place = (
                f"Line {each.first}" if each.file == self.script else f"{each.file.name}, line {each.first}"
            )
            later = [*later[: _MOST_LINES - 1], "..."] if len(later) > _MOST_LINES else later
            texts += [
                text[:_LONGEST_LINE] for text in (f"{place}: {first}", *(f"    {line}" for line in later))
            ]
        return texts

    def prune(self) -> set[str]:
        """Leave out the inputs that nothing uses. Returns the keys of the variables that are used."""
        used: set[str] = set()
        for step in reversed([*self.inputs, *self.steps]):
            if (
                step in self.inputs
                and (made := step.names[0].id) not in used
                and not self.variables[made].is_kept
            ):
                self.inputs.remove(step)
            else:
                used |= step.uses
        return used

    def names_used(self) -> set[str]:
        """Every name in the code."""
        return {name.id for each in statements_of([*self.inputs, *self.steps]) for name in names_in(each)}


def parsed(*statements: str) -> list[ast.stmt]:
    """Code as trees."""
    return [ast.parse(statement).body[0] for statement in statements]


def names_in(node: ast.AST) -> Iterator[ast.Name]:
    """Every name that is read or assigned."""
    return (each for each in ast.walk(node) if isinstance(each, ast.Name))


def statements_of(steps: Sequence[Step]) -> Iterator[ast.stmt]:
    """In the order in which they are written."""
    for step in steps:
        yield from statements_of(step.body)
        yield from step.statements


def name_variables(steps: Sequence[Step], variables: dict[str, Variable]) -> None:
    """Give each variable the name that it wants, with a number if another that is still needed has it."""
    first_use: dict[str, int] = {}
    last_use, moment = {}, 0
    for step in steps:
        statements = list(statements_of([step]))
        for place, statement in enumerate(statements, start=moment):
            for node in names_in(statement):
                first_use.setdefault(node.id, place)
                # A function's own variables must not hide any that it uses, or each other.
                last_use[node.id] = moment + len(statements) if step.function else place
        if step.function:
            first_use |= {each.key: moment for each in (step.function[0], *step.function[1])}
        moment += len(statements)
    r_names = {identifier(each.wanted) for each in variables.values() if each.is_named_by_r}
    free_from: dict[str, float] = {}
    numbers: dict[str, int] = defaultdict(lambda: 1)
    names = {}
    for key in sorted(first_use.keys() & variables.keys(), key=lambda key: (first_use[key], int(key[2:]))):
        variable = variables[key]
        name = stem = identifier(variable.wanted)
        lasts = variable.is_tested and not (variable.is_named_by_r or variable.path)
        number = numbers[stem]
        while free_from.get(name, 0) > first_use[key] or (name in r_names and (name != stem or lasts)):
            number += 1
            name = f"{stem.rstrip('_')}_{number}"
        numbers[stem] = number if variable.is_tested and not variable.path else numbers[stem]
        stays = (variable.is_tested or variable.is_kept) and not variable.path
        free_from[name] = float("inf") if stays else last_use[key]
        names[key] = name
    for variable in variables.values():
        variable.path = tuple(names.get(str(part), part) for part in variable.path or (variable.key,))
    for statement in statements_of(steps):
        for node in names_in(statement):
            node.id = names.get(node.id, node.id)
        for text in (each for each in ast.walk(statement) if getattr(each, "is_name", False)):
            text.value = names[text.value]  # type: ignore[attr-defined]


def source_of(steps: Sequence[Step], indent: str = "") -> list[str]:
    """The lines of steps whose variables have their names. A comment is not repeated."""
    lines: list[str] = []
    previous = None
    for step in steps:
        if step.function:
            name, parameters = step.function[0].path[0], (str(each.path[0]) for each in step.function[1])
            lines += ["", "", f"def {name}({', '.join(parameters)}):", *source_of(step.body, "    "), "", ""]
        elif step.comments != previous and lines:
            lines.append("")
        if step.comments != previous:
            lines += [line for text in step.comments for line in comment(text, indent, "    ")]
        previous = step.comments
        lines += [line for each in step.statements if not _is_idle(each) for line in lines_of(each, indent)]
    return lines


def _is_idle(statement: ast.stmt) -> bool:
    """An edit starts from a copy, which is not needed if it takes the original's name."""
    match statement:
        case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(ast.Name(original), "copy"), [], [])):
            return name == original
    return False
