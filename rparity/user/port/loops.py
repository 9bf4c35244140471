"""What a loop repeats is written once: its data goes into one table, and its statements into a function."""

import ast
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rparity.analyses.calls.translation import PythonCall
from rparity.user.port.edits import serves_as_data
from rparity.user.port.layout import literal
from rparity.user.port.matching import levels_of, same
from rparity.user.port.program import Program, Step, parsed

FEWEST = 4
"""Fewer turns of a loop are written out."""


class Use(NamedTuple):
    """The data of one call. R's records have only the variables of each formula.

    Attributes:
        site: The call's line and function.
        name: What R calls the table.
    """

    call: Hashable
    site: tuple[Any, str]
    name: str
    table: pd.DataFrame


def shared_data(uses: Sequence[Use]) -> dict[Hashable, PythonCall]:
    """For each call, its data as an expression in larger tables that many calls have in common."""
    by_site, by_name = defaultdict(list), defaultdict(list)
    for use in uses:
        by_site[use.site].append(use)
    found: dict[int, PythonCall] = {}
    of_turns: dict[Hashable, PythonCall] = {}
    for (_, function), turns in by_site.items():
        tables = _distinct(use.table for use in turns)
        if len(tables) >= FEWEST and (len(_merged(tables[:FEWEST])) > 1 or len(_merged(tables)) > 1):
            if 2 * len(tables) > len(turns):  # A few repeats, as among permutations, keep their own numbers.
                tables = [use.table for use in turns]
            expressions = list(_from_one_table(tables, function != "model.matrix"))
            found |= dict(zip(map(id, tables), expressions, strict=False))
            if len(expressions) == len(turns):
                of_turns |= dict(zip((use.call for use in turns), expressions, strict=True))
    for use in uses:
        if id(use.table) not in found:
            by_name[use.name].append(use.table)
    for named in by_name.values():
        for whole, members in _merged(_distinct(named)):
            python = PythonCall()
            python.code = python.slot("data", whole)
            found |= dict.fromkeys(map(id, members), python)
    return {use.call: found[id(use.table)] for use in uses} | of_turns


def _distinct(tables: Iterable[pd.DataFrame]) -> list[pd.DataFrame]:
    return list({id(table): table for table in tables}.values())


def _merged(tables: Sequence[pd.DataFrame]) -> list[tuple[pd.DataFrame, list[pd.DataFrame]]]:
    """Tables with the same rows, whose columns agree where they have the same name, side by side."""
    groups: list[tuple[dict[Any, pd.Series], list[pd.DataFrame]]] = []
    for table in tables:
        own = dict(table.items())
        for columns, members in groups[-FEWEST:]:
            if members[0].index.equals(table.index) and all(
                same(columns.get(k, v).array, v.array) for k, v in own.items()
            ):
                columns |= own
                members.append(table)
                break
        else:
            groups.append((own, [table]))
    return [
        (each[0] if len(each) == 1 else pd.DataFrame(columns, each[0].index), each)
        for columns, each in groups
    ]


def _from_one_table(tables: Sequence[pd.DataFrame], drops_levels: bool) -> Iterator[PythonCall]:
    """Either the turns differ in some columns, such as the response, or each has rows of its own."""
    first = tables[0]
    if not all(table.columns.equals(first.columns) for table in tables):
        return
    if all(table.index.equals(first.index) for table in tables):
        varying = [
            name for name in first if not all(same(first[name].array, each[name].array) for each in tables)
        ]
        if all(levels_of(first[name]) is None for name in varying) and len(varying) < first.shape[1]:
            fixed = first.drop(columns=varying)
            wide = {
                name: pd.DataFrame(
                    {str(turn): each[name].array for turn, each in enumerate(tables, 1)}, first.index
                )
                for name in varying
            }
            for turn in range(1, len(tables) + 1):
                python = PythonCall()
                start = python.slot("data", fixed)
                columns = [each + f"[str({turn})]" for each in python.keywords(wide)]
                python.code = f"{start}.assign({', '.join(columns)})"
                yield python
            return
    label = "turn" + "_" * ("turn" in first)
    stacked = pd.concat(tables, ignore_index=True)
    stacked[label] = np.repeat(np.arange(1, len(tables) + 1), [len(each) for each in tables])
    for name in (name for name in first if levels_of(first[name])):
        stacked[name] = pd.api.types.union_categoricals(
            [each[name].astype("category") for each in tables], ignore_order=not first[name].cat.ordered
        )
    levels = {name: levels_of(first[name]) for name in first}
    is_coded_alike = all(
        levels_of(each[name]) == levels[name] for each in _distinct(tables) for name in first
    )
    turns = zip(stacked.groupby(label), tables, strict=True)
    if not (
        is_coded_alike or (drops_levels and all(serves_as_data(rows, each) for (_, rows), each in turns))
    ):
        return
    for turn in range(1, len(tables) + 1):
        python = PythonCall()
        rows = python.slot("data", stacked)
        python.code = f"{rows}[{rows}[{literal(label)}] == {turn}]"
        yield python


class _Turn:
    """One turn of a loop: its steps, the variables that it makes, and all in it that another could change."""

    def __init__(self, steps: Sequence[Step], program: Program) -> None:
        self.steps, statements = steps, [each for step in steps for each in step.statements]
        names = [name for step in steps for name in step.names]
        self.own = list(dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store)))
        self.holes: list[tuple[ast.AST, str]] = []
        self._program = program
        self.form = [[step.comments for step in steps], *(self._form(each, "") for each in statements)]

    def _form(self, node: Any, name: str) -> Any:
        if isinstance(node, list):
            return [self._form(each, name) for each in node]
        if isinstance(node, ast.Name) and node.id in self.own:
            return self.own.index(node.id)
        is_variable = isinstance(node, ast.Name) and node.id in self._program.variables
        is_list = isinstance(node, ast.List) and all(isinstance(each, ast.Constant) for each in node.elts)
        if isinstance(node, ast.Constant) or is_variable or is_list:
            self.holes.append((node, name))
            return None
        if not isinstance(node, ast.AST):
            return node
        name = getattr(node, "arg", None) or name
        return type(node), [self._form(each, name) for _, each in ast.iter_fields(node)]


def gather_loops(program: Program) -> None:
    """Replace turns that are alike, and whose variables nothing else uses, by calls of one function."""
    steps, gathered, start = program.steps, [], 0
    last_use = {name.id: place for place, step in enumerate(steps) for name in step.names}
    while start < len(steps):
        sites = [step.site for step in steps[start + 1 : start + 40]]
        period = sites.index(steps[start].site) + 1 if steps[start].site in sites else 0
        turns: list[_Turn] = []
        for first in range(start, len(steps) - period + 1, period) if period else ():
            turn = _Turn(steps[first : first + period], program)
            if (turns and turn.form != turns[0].form) or any(
                last_use[key] >= first + period for key in turn.own
            ):
                break
            turns.append(turn)
        is_loop = len(turns) >= FEWEST
        gathered.append(_function(turns, program) if is_loop else steps[start])
        start += len(turns) * period if is_loop else 1
    program.steps = gathered


def _function(turns: Sequence[_Turn], program: Program) -> Step:
    first, variables = turns[0], program.variables
    columns = [[ast.unparse(turn.holes[place][0]) for turn in turns] for place in range(len(first.holes))]
    parameters: dict[tuple[str, ...], Any] = {}
    for (node, name), column in zip(first.holes, columns, strict=True):
        if len(set(column)) > 1:
            name = "turn" if column[0].isdigit() else name or ("formula" if "~" in column[0] else "value")
            name = variables[column[0]].wanted if column[0] in variables else name
            parameter = parameters.setdefault(
                tuple(column), program.variable(name, None, is_named_by_r=False)
            )
            node.__class__, node.id, node.ctx = ast.Name, parameter.key, ast.Load()  # type: ignore[attr-defined]
    function, results = (program.variable(name, None, is_named_by_r=False) for name in ("analyse", "results"))
    function.is_tested = results.is_tested = True
    tested = [place for place, key in enumerate(first.own) if variables[key].is_tested]
    for number, turn in enumerate(turns):
        for place in tested:
            variables[turn.own[place]].path = (results.key, number, first.own[place])
    (returning,) = parsed(
        "return {" + ", ".join(f"{literal(first.own[k])}: {first.own[k]}" for k in tested) + "}"
    )
    for text in returning.value.keys:  # type: ignore[attr-defined]
        text.is_name = True
    keys = ", ".join(each.key for each in parameters.values())
    rows = [
        ", ".join(row).join("[]") if len(parameters) > 1 else row[0] for row in zip(*parameters, strict=True)
    ]
    is_count = len(parameters) < 2 and all(row.isdigit() for row in rows)
    first_number = int(rows[0]) if is_count and rows else 0
    if is_count and rows in ([], [str(first_number + turn) for turn in range(len(turns))]):
        values = f"range({first_number}, {first_number + len(turns)})"
    else:
        values = f"[{', '.join(rows)}]"
    cases = program.variable("turns", None, is_named_by_r=False)
    statements = parsed(
        f"{cases} = {values}", f"{results} = [{function}({keys}) for {keys or '_'} in {cases}]"
    )
    body = [*first.steps, Step(first.steps[-1].comments, [returning])]
    return Step([], statements, body=body, function=(function, list(parameters.values())))
