"""analysis.py: a line for each of R's calls, under R's own line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cytepool import compat, progress
from rparity.analyses.calls import DIFFERS, NO_EQUAL, Outcome, RCall, Run
from rparity.analyses.calls.functions import METHODS
from rparity.analyses.calls.results import r_result
from rparity.analyses.calls.translation import NoEqual, PythonCall
from rparity.engine import UNCHECKED
from rparity.user.port.derivation import Deriver
from rparity.user.port.edits import SELF, Need
from rparity.user.port.layout import comment
from rparity.user.port.loops import Use, gather_loops, shared_data
from rparity.user.port.program import Program, Step, Variable, name_variables, source_of
from rparity.user.port.proof import is_result_table
from rparity.user.port.r_code import Script, Site, head, name_of

_NOT_COMPUTING = (
    "DGEList readDGE sumTechReps filterByExpr makeContrasts makeContrastsDream getContrast ids2indices"
)
"""Their results are the study or its design, which a script's data handling may go on to change."""

_USUAL_NAMES = {"DGEList": "y", "EList": "v", "MArrayLM": "fit", "MArrayLM2": "fit", "lmer": "model"}
_USUAL_NAMES |= {
    "model.matrix": "design",
    "makeContrasts": "contrasts",
    "filterByExpr": "keep",
    "plotMDS": "mds",
    "p.adjust": "adjusted",
}


@dataclass(eq=False)
class Ported:
    """One of R's calls in analysis.py.

    Attributes:
        variable: Holds its result, unless Python has no line for it.
        gaps: Why analysis.py does not compute it, or one of its arguments.
    """

    outcome: Outcome
    site: Site
    variable: Variable | None = None
    gaps: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        """The outcome's, if analysis.py makes the call."""
        if self.variable is not None or self.outcome.verdict == DIFFERS:
            return self.outcome.verdict
        return NO_EQUAL if self.gaps else "an input"


def write_analysis(run: Run, outcomes: Sequence[Outcome], script: Path, folder: Path) -> list[Ported]:
    """Write analysis.py and inputs/ into an empty folder, beside the one that they are meant for."""
    code, program = Script.of(run.statements), Program(script.resolve())
    ported = [Ported(outcome, code.site(outcome.call)) for outcome in outcomes]
    writer = _Writer(Deriver(program, code, run.files, folder), ported)
    for number, each in enumerate(ported):
        progress.report("Writing analysis.py", number, len(ported))
        writer.add(each)
    used = program.prune()
    for variable, path in writer.deriver.written.items():
        if variable.key not in used and not variable.is_kept:
            path.unlink()
    # The signs of decideTests say too little of a fit, so one that goes no further is tested itself.
    handed_on = {
        key for step in program.steps if step.names and step.site[0][1] != "decideTests" for key in step.uses
    }
    for each in ported:
        if each.variable and each.outcome.python:
            each.variable.is_tested = each.variable.key not in handed_on or is_result_table(
                each.outcome.call.name
            )
    gather_loops(program)
    steps = [*program.inputs, *program.steps]
    name_variables(steps, program.variables)
    body = re.sub(r"\n{4,}", "\n\n\n", "\n".join(source_of(steps))).strip("\n")
    (folder / "analysis.py").write_text(
        _heading(script, program.names_used()) + body + "\n", encoding="utf-8"
    )
    return ported


class _Writer:
    def __init__(self, deriver: Deriver, ported: Sequence[Ported]) -> None:
        self.deriver, self.program = deriver, deriver.program
        uses = [
            Use(each, (each.site.line, each.outcome.call.name), name_of(_r_code(each, name)), value)
            for each in ported
            for name, value in (each.outcome.python.arguments if each.outcome.python else ())
            if name == "data"
        ]
        self.shared = shared_data(uses)
        self.latest: dict[str, str] = {}

    def add(self, ported: Ported) -> None:
        """Its line, or else a mark and R's value."""
        outcome, (line, name), deriver = ported.outcome, ported.site, self.deriver
        call, value = outcome.call, r_result(outcome.call)
        wanted = (
            name
            or _USUAL_NAMES.get(call.name)
            or _USUAL_NAMES.get(type(value).__name__)
            or _name_of_table(call)
        )
        self.program.site, deriver.gaps = (line, call.name), ported.gaps
        if within := call.record.get("within"):
            ported.gaps.append(
                f"{head(within) or 'a function'} has no equal in Python. Only its call of {call.name} was "
                "ported"
            )
        try:
            if outcome.python is None:
                raise NoEqual(outcome.missing)
            code = self._code(outcome.python, ported)
        except NoEqual as missing:
            self._mark(ported, wanted, value, str(missing))
            return
        statement = f"{SELF} = {self.latest.get(code, code)}"
        ported.variable = variable = self.program.define(wanted, value, [statement], [line])
        self.latest = {code: variable.key} if outcome.python.is_of_means else {}  # As for summary(pairs(x)).
        variable.is_named_by_r = bool(name)
        variable.differences |= outcome.differences.keys()
        if outcome.verdict == DIFFERS:  # No earlier reason excuses it, so the test must expect R's values.
            variable.differences.clear()
        variable.is_iterated |= outcome.python.tolerance != "closed form" or UNCHECKED in outcome.differences
        deriver.know(variable)
        if (
            call.package != "stats"
            and call.name not in _NOT_COMPUTING.split()
            and call.name == call.record["name"]
        ):
            deriver.computing.add(call.name)

    def _code(self, python: PythonCall, ported: Ported) -> str:
        codes = []
        for name, value in python.arguments:
            need = Need(
                name, value, _r_code(ported, name), ported.site.line, is_data=name in ("data", "new_data")
            )
            if need.is_data and not dict(ported.outcome.call.arguments).get("renamed"):
                need = replace(need, is_by_name=True)
            codes.append(self._data_code(need, ported) if name == "data" else self.deriver.code_of(need))
        return python.written(codes)

    def _data_code(self, need: Need, ported: Ported) -> str:
        """Without a table, R took the variables from wherever the formula's code found them."""
        if not name_of(need.code):
            formula = _r_code(ported, "formula") or _r_code(ported, "object")
            need = replace(need, name="samples", code=need.code or formula, is_part=True)
        shared = self.shared[ported]
        needs = (
            replace(need, value=value) if name == "data" else need.part(name, value)
            for name, value in shared.arguments
        )
        return shared.written([self.deriver.code_of(each) for each in needs])

    def _mark(self, ported: Ported, wanted: str, value: Any, missing: str) -> None:
        """A design matrix that Python cannot make is an input like any other."""
        line, name = ported.site.line, ported.outcome.call.name
        if name == "model.matrix":
            return
        ported.gaps.append(missing if name in missing else f"{name} was not ported, because {missing}")
        note = f"NOT PORTED: {ported.gaps[-1]}."
        self.program.steps.append(Step([*self.program.comments([line]), note], [], self.program.site, line))
        if isinstance(value, pd.DataFrame | pd.Series | np.ndarray) and np.ndim(value) < 3 and value.size:
            try:
                loaded = self.deriver.load(
                    Need(wanted, value, None, line),
                    f"NOT PORTED: R's value of {name}, from line {line.first}.",
                )
                loaded.is_kept = True
            except NoEqual:
                pass


def _r_code(ported: Ported, name: str) -> Any:
    """R's code for the argument that has this name in Python."""
    call = ported.outcome.call.record["expressions"]
    found = (
        code
        for key, code in zip(call["names"], call["arguments"], strict=True)
        if key.replace(".", "") == name.replace("_", "")
    )
    code = next(found, None)
    return code if code != "." else None


def _name_of_table(call: RCall) -> str:
    """The function's name, after that of the model or the means that it was given, as in `full_anova`."""
    if call.name == "anova" and "Chisq" in getattr(call.result, "columns", ()):
        return "comparison"
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", call.name).lower()
    given = call.record["code"]["arguments"][:1] if call.package in METHODS else []
    source = name_of(given[0]) if given else ""
    return f"{source}_{name}" if source.strip(".") else name


def _heading(script: Path, used: set[str]) -> str:
    """The docstring, the imports and the folders."""
    names = sorted(used & set(compat.__all__), key=lambda name: (not name[0].isupper(), name.lower()))
    imported = f"from cytepool.compat import {', '.join(names)}"
    if len(imported) > 88:
        imported = "from cytepool.compat import (\n" + "".join(f"    {name},\n" for name in names) + ")"
    title = re.sub(r"[^\w .+-]", "_", script.name)
    has_paths = bool(used & {"HERE", "INPUTS"})
    blocks = [
        [f'"""{title} in Python. test_analysis.py compares its tables with R\'s."""'],
        ["from pathlib import Path"] * has_paths,
        ["import cytepool"] * ("cytepool" in used)
        + ["import numpy as np"] * ("np" in used)
        + ["import pandas as pd"] * ("pd" in used)
        + [imported] * bool(names),
        ["HERE = Path(__file__).resolve().parent"] * has_paths
        + [*comment("This folder holds the study's data."), 'INPUTS = HERE / "inputs"'] * ("INPUTS" in used),
    ]
    return "".join("\n".join(block) + "\n\n" for block in blocks if block)
