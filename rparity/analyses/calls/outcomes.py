"""Each recorded call made again in Python, on R's own arguments, and every field compared."""

import json
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from cytepool import compat, progress
from cytepool.errors import InputError
from rparity.analyses.calls.dream_rules import DREAM_RULES, put_in_recorded_form
from rparity.analyses.calls.functions import METHODS
from rparity.analyses.calls.linear_rules import LINEAR_RULES
from rparity.analyses.calls.model_rules import model_findings, models_of
from rparity.analyses.calls.models import Models
from rparity.analyses.calls.replayed import Replayed
from rparity.analyses.calls.results import r_result, tables_of_result
from rparity.analyses.calls.runs import RCall, recorded
from rparity.analyses.calls.tables import Comparer, Difference
from rparity.analyses.calls.translation import NoEqual, PythonCall, compat_call
from rparity.analyses.calls.values import Described
from rparity.engine import Check, Finding
from rparity.engine.checks import UNCHECKED
from rparity.engine.comparisons import failure_lines

AGREES, EXPLAINED, NO_EQUAL, DIFFERS = "agrees", "explained", "no equal", "differs"


@dataclass(eq=False)
class Outcome:
    """One call of R's beside Python's.

    Attributes:
        call: R's.
        python: Python's, or None if there is none.
        missing: Why there is none.
        checks: The quantities in which some row does not agree.
        largest_error: The largest error of a number, apart from those that are explained.
        n_values: How many values were compared.
    """

    call: RCall
    python: PythonCall | None = None
    missing: str = ""
    checks: Sequence[Check] = field(default_factory=list)
    largest_error: float = 0.0
    n_values: int = 0

    @property
    def verdict(self) -> str:
        """One of "agrees", "explained", "no equal" and "differs"."""
        if any(check.failed for check in self.checks):
            return DIFFERS
        if self.python is None:
            return NO_EQUAL
        return EXPLAINED if self.checks else AGREES

    @property
    def differences(self) -> dict[str, str]:
        """For each deliberate difference, how many rows it explains, and the evidence for the first."""
        rows: dict[str, dict[str, str]] = {}
        for check in self.checks:
            for label, _, difference, evidence in check.differing:
                if evidence:
                    rows.setdefault(difference or UNCHECKED, {}).setdefault(label, evidence)
        return {
            name: "in {:,} rows, such as {!r}: {}".format(len(found), *next(iter(found.items())))
            for name, found in rows.items()
        }

    def __str__(self) -> str:
        lines = [f"{self.call.name}: {self.verdict}" + f", because {self.missing}" * bool(self.missing)]
        lines += [f"  {name}, {evidence}" for name, evidence in self.differences.items()]
        failures = (line for check in self.checks if check.failed for line in failure_lines(check))
        return "\n".join([*lines, *(f"  {line}" for line in failures)])


@dataclass(eq=False)
class Checker:
    """Checks the calls of one run in their order. An error in one does not affect the others."""

    outcomes: list[Outcome] = field(default_factory=list)
    models: Models = field(default_factory=Models)

    def check(self, call: RCall) -> None:
        """Add the outcome of the next call. Warnings are advice on the analysis, and not about parity."""
        try:
            with warnings.catch_warnings(action="ignore"), progress.silent():
                self.outcomes.append(_outcome(call, self.models))
        except (NoEqual, InputError) as error:
            self.models.forget(call.result)
            self.outcomes.append(Outcome(call, missing=str(error)))

    def finish(self, calls: Sequence[RCall]) -> list[Outcome]:
        """The outcomes of all the run's calls, of which the first may have been checked already."""
        for number in range(len(self.outcomes), len(calls)):
            progress.report("Checking each call", number, len(calls))
            self.check(calls[number])
        return self.outcomes


def replay(calls: Sequence[RCall]) -> list[Outcome]:
    """The outcome of each call."""
    return Checker().finish(calls)


def _outcome(call: RCall, models: Models) -> Outcome:
    if "problem" in call.record:
        raise NoEqual(f"its arguments could not be recorded: {call.record['problem']}")
    if "arguments" not in call.record:
        raise NoEqual(f"cytepool has no equal of {call.package}'s {call.name}")
    is_of_model = call.package in METHODS or call.name in ("AIC", "BIC")
    python = models.python_call(call) if is_of_model else compat_call(call)
    comparer = Comparer(call.name, python.tolerance)
    try:
        ours = models.result_of(python)
    except (InputError, NoEqual):
        raise
    except Exception as error:
        comparer.differ("outcome", f"{type(error).__name__}: {error}", "a result")
    else:
        if isinstance(call.result, Described) and call.name in ("lmer", "fitVarPartModel"):
            models.add(call.result, ours)
        replayed = Replayed(call, python, ours, models.fitted)
        if call.package == "variancePartition":
            put_in_recorded_form(replayed, comparer)
        comparer.explain = _explainer(replayed)
        results = replayed.ours, r_result(call)
        if all(isinstance(each, compat.MArrayLM) for each in results):
            results = comparer.compare_fields(*results)
        comparer.compare(*(tables_of_result(call.name, each) for each in results))
    outcome = Outcome(call, python, "", comparer.checks, comparer.largest_error, comparer.n_values)
    if python.left_out and outcome.verdict == DIFFERS:
        raise NoEqual(f"cytepool's {call.name} does not take {', '.join(python.left_out)}")
    return outcome


def _explainer(replayed: Replayed) -> Callable[[Difference], Sequence[Finding]]:
    """What gives the findings for each difference in a call's result."""
    if models_of(replayed):
        return partial(model_findings, replayed)
    is_mixed = isinstance(replayed.given.get("fit"), compat.MArrayLM2)
    rules = LINEAR_RULES | DREAM_RULES if is_mixed else DREAM_RULES | LINEAR_RULES
    return partial(rules[replayed.call.name], replayed) if replayed.call.name in rules else lambda _: []


def compare_code(code: str, **inputs: pd.DataFrame) -> list[Outcome]:
    """Run some R code, and compare each of its calls with Python's.

    Args:
        code: An R script. What it prints is discarded.
        inputs: Tables that the code finds under these names, as data frames with row names.

    Returns:
        An outcome for each outermost call, in order.

    Raises:
        BridgeError: If there is no R, or the code stops with an error.

    >>> outcomes = compare_code("limma::eBayes(limma::lmFit(matrix(rnorm(400), 100)))")  # needs R
    >>> [str(outcome) for outcome in outcomes]
    ['lmFit: agrees', 'eBayes: agrees']
    """
    with TemporaryDirectory(prefix="rparity-") as folder:
        readers = ""
        for name, table in inputs.items():
            table.to_csv(path := Path(folder, f"{name}.csv"))
            readers += f"{name} <- read.csv({json.dumps(str(path))}, row.names = 1, check.names = FALSE); "
        (script := Path(folder, "code.R")).write_text(readers + code, encoding="utf-8")
        with recorded(script, quiet=True) as run:
            return replay(run.calls)
