"""The test of a ported script: R's tables are recorded, and those of analysis.py are compared with them."""

import runpy
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from rparity.analyses.calls.results import tables_of_result
from rparity.analyses.calls.tables import Comparer, are_numbers, numbers_of, texts
from rparity.analyses.calls.values import is_labelled, r_labels
from rparity.engine import Case, Ledger, Recording, RecordingError, compare, open_recording
from rparity.engine.comparisons import failure_lines

_RESULT_TABLES = (
    "topTable topTreat getTreat decideTests camera cameraPR fry fitExtractVarPartModel extractVarPart "
    "calcVarPart sortCols canCorPairs mvTest p.adjust lmer summary anova ranova rand fixef logLik AIC BIC "
    "sigma vcov isSingular lsmeans VarCorr confint emmeans pairs contrast test"
)
_RESULT_FIELDS = "coefficients sigma t p_value lods F F_p_value consensus_correlation fractions"


def is_result_table(function: str) -> bool:
    """Whether a function of R's gives what a study reports, and not a value for each sample."""
    return function in _RESULT_TABLES.split()


def recorded_tables(function: str, result: Any) -> dict[str, pd.DataFrame]:
    """What the test compares of a result. Counts and other values of single samples cannot be had from it.

    Such a table is reduced to its shape and three means, two of which change with its order.
    """
    tables = tables_of_result(function, result)
    if is_result_table(function):
        return tables
    if reported := {name: table for name, table in tables.items() if name in _RESULT_FIELDS.split()}:
        return reported
    return {
        f"{name} (its shape and means)".strip(): _summary(table)
        for name, table in tables.items()
        if name in _SUMMARISED or function == "coef"
    }


_SUMMARISED = ("", "counts", "samples", "E", "weights", "var_post", "var_explained", "values")


def _summary(table: pd.DataFrame) -> pd.DataFrame:
    values = numbers_of(table, are_numbers(table))
    values = values if np.isfinite(values).all() else np.nan_to_num(values, posinf=0, neginf=0)
    down, across = (np.linspace(0, 2, size) for size in values.shape)
    means = (
        [
            np.abs(values).mean(),
            down @ values.mean(axis=1) / len(down),
            across @ values.mean(axis=0) / len(across),
        ]
        if values.size
        else []
    )
    return pd.DataFrame([[*values.shape, *means]], dtype=float)


class Expected(NamedTuple):
    """What one variable of analysis.py must hold.

    Attributes:
        path: Its name, and any keys into it.
        function: R's function that made it.
        tolerance: The name of its tolerance.
        tables: From `recorded_tables`.
    """

    path: Sequence[str | int]
    function: str
    tolerance: str
    tables: dict[str, pd.DataFrame]

    @property
    def name(self) -> str:
        """The variable as it is written."""
        return str(self.path[0]) + "".join(f"[{key!r}]" for key in self.path[1:])

    def found_in(self, variables: Mapping[str, Any]) -> dict[str, pd.DataFrame] | None:
        """The tables that analysis.py has in its place, if any."""
        try:
            value: Any = variables
            for key in self.path:
                value = value[key]
        except (LookupError, TypeError):
            return None
        return recorded_tables(self.function, value)

    def compared(self, found: dict[str, pd.DataFrame] | None) -> Comparer:
        """The checks of those tables, under the variable's name."""
        comparer = Comparer(self.name, self.tolerance)
        if found is None:
            comparer.differ("the variable", "(missing)", "a table")
        return comparer if found is None else comparer.compare(found, self.tables)


def run_analysis(path: str | PathLike[str]) -> dict[str, Any]:
    """The variables that a Python script leaves."""
    with warnings.catch_warnings(action="ignore"):
        return runpy.run_path(str(path), run_name="__main__")


@dataclass(frozen=True, eq=False, repr=False)
class PortedScript(Case):
    """The layout of R's tables. Their numbers follow one another in the recording's output "numbers".

    A table's "rows" are their labels, or else the first of their places in the output "places". Those are
    positions in the output "labels", since a loop's tables have the same genes in other orders.

    Its name is the path of the Python script that is to be compared.
    """

    analysis: ClassVar = "ported script"
    stages: ClassVar = ("end to end",)

    variables: list[dict[str, Any]]

    def r_call(self, installed: Mapping[str, str | None]) -> tuple[str, dict[str, Any]]:
        raise RecordingError("Only `rparity port` records a script")

    def compare(self, ledger: Ledger[Any]) -> None:
        variables = run_analysis(self.name)
        for expected in self._expected(ledger):
            ledger.checks += expected.compared(expected.found_in(variables)).checks

    def _expected(self, ledger: Ledger[Any]) -> Iterator[Expected]:
        numbers, start = ledger["numbers"], 0
        for each in self.variables:
            tables = {}
            for name, layout in each["tables"].items():
                count, columns = layout["count"], []
                for words in layout["words"]:
                    columns.append(
                        numbers[start : start + count] if words is None else np.array(words, dtype=object)
                    )
                    start += count * (words is None)
                if isinstance(rows := layout["rows"], int):
                    rows = ledger["labels"][ledger["places"][rows : rows + count]].tolist()
                table = pd.DataFrame(dict(enumerate(columns)), rows or pd.RangeIndex(count))
                tables[name] = table.set_axis(layout["columns"] or pd.RangeIndex(len(columns)), axis=1)
            yield Expected(each["path"], each["function"], each["tolerance"], tables)


def recording_of(expected: Sequence[Expected], versions: Mapping[str, str]) -> Recording:
    """R's tables, ready to be saved."""
    variables, numbers, labels, n_labels = [], [np.empty(0)], [np.empty(0, dtype=object)], 0
    for each in expected:
        layouts = {}
        for name, table in each.tables.items():
            is_number = are_numbers(table)
            numbers.append(numbers_of(table, is_number).ravel(order="F"))
            names, rows = r_labels(table.columns).tolist() if is_labelled(table.columns) else None, None
            if is_labelled(table.index):
                labels.append(r_labels(table.index).to_numpy())
                rows, n_labels = n_labels, n_labels + len(table)
            words = [None if each else texts(table.iloc[:, k]).tolist() for k, each in enumerate(is_number)]
            layouts[name] = {"count": len(table), "rows": rows, "columns": names, "words": words}
        variables.append(each._asdict() | {"tables": layouts})
    places, distinct = pd.factorize(np.concatenate(labels))
    outputs = {"numbers": np.concatenate(numbers), "labels": distinct, "places": places.astype(np.int32)}
    return Recording(PortedScript("analysis", variables), outputs, "", versions)


def require_r_tables(analysis: str | PathLike[str], recording: str | PathLike[str]) -> None:
    """Run a script that `rparity port` wrote, and compare its tables with R's. It needs no R.

    Args:
        analysis: The Python script, which may have been edited since.
        recording: R's tables, from the folder `rparity_recordings` beside it.

    Raises:
        AssertionError: If a variable is missing or differs from R's. The message has the worst rows of each.

    >>> import pathlib, tempfile  # needs R
    >>> from rparity.user.port import port_script
    >>> folder = pathlib.Path(tempfile.mkdtemp())
    >>> _ = (folder / "analysis.R").write_text("fit <- limma::lmFit(matrix(sqrt(1:40), 10))")
    >>> _ = port_script(folder / "analysis.R", folder / "ported")  # What `rparity port` does.
    >>> require_r_tables(folder / "ported/analysis.py", folder / "ported/rparity_recordings/analysis.npz")
    """
    __tracebackhide__ = True
    found = open_recording(recording, [PortedScript])
    comparison = compare(replace(found, case=replace(found.case, name=str(analysis))))
    if not comparison.passed:
        lines = (line for check in comparison.failures for line in failure_lines(check))
        raise AssertionError("\n".join([f"{analysis} does not give R's tables.", *lines]))
