"""A sequence of calls of edgeR and limma, with subsets and edits between them, as R and compat run it."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from cytepool.compat import Fields
from cytepool.errors import InputError
from rparity.analyses.calls import AGREES, RCall, replay
from rparity.analyses.calls.functions import COMPAT
from rparity.analyses.calls.linear_rules import with_first_genes_df
from rparity.analyses.calls.results import tables_of_result
from rparity.analyses.calls.tables import Comparer, Difference
from rparity.analyses.calls.values import python_name, to_python
from rparity.analyses.sequences.edits import EDITS
from rparity.analyses.study.explanations import Explanation
from rparity.bridge.scripts import RECORDER_FILES, value_reader
from rparity.engine import Case, Finding, Ledger
from rparity.tolerances import TOLERANCES

PACKAGES = {
    **{name: package for package in ("edgeR", "limma") for name in COMPAT[package].split()},
    **{f"variancePartition::{name}": "variancePartition" for name in COMPAT["variancePartition"].split()},
    **dict.fromkeys(["model.matrix", "p.adjust"], "stats"),
    **dict.fromkeys(EDITS, ""),
}
"""Everything that a step may name, with its package in R. A recording can run nothing else."""


class Variable(NamedTuple):
    """An input or the result of an earlier step, or a field within it."""

    path: tuple[str, ...]

    def __truediv__(self, name: str) -> "Variable":
        return Variable((*self.path, name))


class Script(list[dict[str, Any]]):
    """Steps as plain data. Calling it adds one, whose arguments have R's names with `_` for `.`.

    >>> script = Script()
    >>> _ = script("cpm", y=script("DGEList", counts=Variable(("counts",))), prior_count=1, log=None)
    >>> print(script.text())
    v1 <- DGEList(counts = counts)
    v2 <- cpm(y = v1, prior.count = 1)
    """

    def __call__(self, name: str, /, **arguments: Any) -> Variable:
        given = {
            key.replace("_", "."): {"path": list(value.path)} if isinstance(value, Variable) else value
            for key, value in arguments.items()
            if value is not None
        }
        self.append({"variable": f"v{len(self) + 1}", "name": name, "arguments": given})
        return Variable((self[-1]["variable"],))

    def of_variance_partition(self, name: str, /, **arguments: Any) -> Variable:
        """Add a call of that package's, some of whose functions have limma's names."""
        return self(f"variancePartition::{name}", **arguments)

    def text(self) -> str:
        """The steps for people to read."""
        return "\n".join(map(_line, self))


def _is_path(value: Any) -> bool:
    return isinstance(value, dict) and "path" in value


def _line(step: Mapping[str, Any]) -> str:
    shown = (
        f"{name} = {'$'.join(value['path']) if _is_path(value) else json.dumps(value)}"
        for name, value in step["arguments"].items()
    )
    return f"{step['variable']} <- {step['name']}({', '.join(shown)})"


@dataclass(frozen=True, eq=False)
class _OwnCall(RCall):
    """R's call and result, with the arguments that Python's own earlier steps gave."""

    given: list[tuple[str, Any]] = field(default_factory=list)

    @property
    def arguments(self) -> list[tuple[str, Any]]:
        return self.given


@dataclass(frozen=True, eq=False, repr=False)
class CallSequence(Case):
    """Each side runs the steps on its own results, and every field of every result is compared.

    Python goes on from R's result only where the two may differ: after a deliberate difference, or an
    estimate that R stops iterating early. Where R stops with an error, the rest is not compared.

    Attributes:
        inputs: The tables that the steps start from, by name.
        steps: From a `Script`.
    """

    analysis: ClassVar = "call sequence"
    stages: ClassVar = ("calls",)

    inputs: Mapping[str, pd.DataFrame]
    steps: list[dict[str, Any]]

    def r_call(self, installed: Mapping[str, str | None]) -> tuple[str, dict[str, Any]]:
        steps = {step["variable"]: step | _function(step) for step in self.steps}
        files = [str(path) for path in RECORDER_FILES]
        return "run_sequence", {"variables": self.inputs, "steps": steps, "recorder_files": files}

    def compare(self, ledger: Ledger[Any]) -> None:
        variables, read = dict(self.inputs), value_reader()
        for step, text in zip(self.steps, ledger["results"], strict=False):
            record = json.loads(text, object_hook=read, strict=False)
            given = {name: _resolved(value, variables) for name, value in step["arguments"].items()}
            ledger.stage = _function(step)["name"].removesuffix(".MArrayLM")
            with warnings.catch_warnings(action="ignore"):  # Advice on the analysis, and not about parity.
                run = _call if PACKAGES[step["name"]] else _edit
                variables[step["variable"]] = run(ledger, step, given, record)
            if ledger.has_failed():
                ledger.not_checked["calls"] = "these steps led to a mismatch:\n" + self._up_to(step)
                return

    def _up_to(self, step: dict[str, Any]) -> str:
        return Script(self.steps[: self.steps.index(step) + 1]).text()


@dataclass(frozen=True, eq=False, repr=False)
class DreamSequence(CallSequence):
    """A sequence that calls variancePartition too."""

    analysis: ClassVar = "dream sequence"
    needs: ClassVar = ("variancePartition",)


def _function(step: Mapping[str, Any]) -> dict[str, str]:
    return {"package": PACKAGES[step["name"]], "name": step["name"].rpartition("::")[2]}


def _resolved(value: Any, variables: Mapping[str, Any]) -> Any:
    """An argument in the form in which the recorder would give R's."""
    if _is_path(value):
        found: Any = variables
        for name in value["path"]:
            found = getattr(found, python_name(name)) if isinstance(found, Fields) else found[name]
        return found
    if isinstance(value, dict):
        return {name: _resolved(item, variables) for name, item in value.items()}
    if isinstance(value, list):
        return (
            value[0]
            if len(value) == 1
            else np.array(value, dtype=object if isinstance(value[0], str) else None)
        )
    return value


def _call(ledger: Ledger[Any], step: Mapping[str, Any], given: dict[str, Any], record: Any) -> Any:
    version = ledger.recording.versions.get(_function(step)["package"]) or ""
    call = _OwnCall(record | _function(step) | {"arguments": None, "version": version}, list(given.items()))
    (outcome,) = replay([call])
    ledger.checks += outcome.checks
    if outcome.python is None or outcome.python.left_out:
        ledger.compare_names("outcome", [f"refused: {outcome.missing or 'an argument'}"], ["a result"])
    elif (
        outcome.verdict == AGREES and outcome.python.tolerance == "closed form" and call.name != "ids2indices"
    ):
        ours = outcome.python.run([each.value for each in outcome.python.arguments])
        if call.name == "lmFit" and call.result.assign is not None and ours.design.attrs:
            ledger.compare_names("assign", *(np.atleast_1d(each.assign) for each in (ours, call.result)))
        return ours
    return call.result


def _edit(ledger: Ledger[Any], step: Mapping[str, Any], given: dict[str, Any], record: Any) -> Any:
    theirs = to_python(record["result"])
    try:
        ours = EDITS[step["name"]](**given)
    except InputError as error:
        ledger.compare_names("outcome", [f"refused: {error}"], ["a result"])
        return theirs

    def explain(difference: Difference) -> list[Finding]:
        if difference.table != "F_p_value" or (fit := with_first_genes_df(given["x"])) is None:
            return []
        other = EDITS[step["name"]](**given | {"x": fit}).F_p_value
        holds = np.isclose(other, theirs.F_p_value, rtol=TOLERANCES["closed form"].limit, atol=0)
        return [Finding(Explanation.F_TEST_DF, holds, lambda _: "it is R's on the first gene's df")]

    comparer = Comparer(step["name"], explain=explain).compare(
        tables_of_result("", ours), tables_of_result("", theirs)
    )
    ledger.checks += comparer.checks
    return ours
