"""One quantity compared with R's, and the findings that may explain where it differs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Flags, Floats, Integers
from rparity.tolerances import TOLERANCES, Tolerance

AGREEING, EXPLAINED, UNCHECKED, UNEXPLAINED = VERDICTS = ("agreeing", "explained", "unchecked", "unexplained")
"""From best to worst. Only the last fails."""

Test = Flags | Callable[[int], Any]
"""Something that is true of some rows: flags, or a calculation that is made only for a row that needs it."""


def _passes(test: Test, row: int) -> bool:
    return bool(test(row) if callable(test) else test[row])


@dataclass(frozen=True, eq=False)
class Finding:
    """A calculation, row by row, that shows why a value is not R's.

    Attributes:
        name: The deliberate difference, as `rparity differences` lists it. Or `UNCHECKED`, if the
            calculation shows that R has no value to compare ours with.
        holds: Whether the calculation bears it out.
        evidence: What it showed, given a row's position.
    """

    name: str
    holds: Test
    evidence: Callable[[int], str]

    def holds_for(self, row: int) -> bool:
        """The outcome for one row."""
        return _passes(self.holds, row)

    def only(self, test: Test) -> "Finding":
        """The same finding, for no more than the rows that pass `test`."""
        return replace(self, holds=lambda row: _passes(test, row) and self.holds_for(row))

    def at(self, rows: Integers) -> "Finding":
        """The same finding, for a table that has these of the rows."""
        return Finding(self.name, lambda row: self.holds_for(rows[row]), lambda row: self.evidence(rows[row]))


@dataclass(frozen=True, eq=False)
class Check:
    """One quantity of one stage.

    Attributes:
        stage: One of the case's stages.
        quantity: What was compared.
        tolerance: How closely.
        per_gene: Whether the rows of `table` are genes, and not samples, columns or a single value.
        table: For each row compared: `ours` and `reference` (the worst pair, if the row has several),
            `error`, `verdict`, and the `difference` and `evidence` that explain it.
    """

    stage: str
    quantity: str
    tolerance: Tolerance
    per_gene: bool
    table: pd.DataFrame

    @cached_property
    def differing(self) -> list[tuple[str, str, str, str]]:
        """The label, verdict, difference and evidence of each row that does not agree."""
        rows = np.flatnonzero(self.table["verdict"].to_numpy() != AGREEING)
        if not len(rows):
            return []
        return list(self.table[["verdict", "difference", "evidence"]].iloc[rows].itertuples(name=None))

    @property
    def failed(self) -> bool:
        """Whether any row is unexplained."""
        return any(verdict == UNEXPLAINED for _, verdict, _, _ in self.differing)

    @property
    def unexplained(self) -> pd.DataFrame:
        """The rows that fail, worst first."""
        failing = self.table[self.table["verdict"] == UNEXPLAINED]
        return failing.sort_values("error", ascending=False, kind="stable")


def worst_pairs(
    tolerance: Tolerance, ours: Floats, reference: Floats, scale: Floats | float | None = None
) -> tuple[Floats, Floats, Floats]:
    """For each row of a 1-D or 2-D quantity: our value, R's, and the error, where the error is largest."""
    ours, reference = np.broadcast_arrays(np.asarray(ours, dtype=float), np.asarray(reference, dtype=float))
    errors = tolerance.errors(ours, reference, scale)
    if errors.ndim < 2:
        return ours, reference, errors
    worst = np.arange(len(errors)), errors.argmax(axis=1)
    return ours[worst], reference[worst], errors[worst]


def agrees(tolerance: str, ours: Any, reference: Any, scale: Floats | float | None = None) -> Flags:
    """Which rows are within a tolerance, without entering a check."""
    limit = TOLERANCES[tolerance]
    return worst_pairs(limit, ours, reference, scale)[2] <= limit.limit


def own_size(reference: Floats) -> Floats:
    """The scale of a statistic that may be zero."""
    return 1 + np.abs(reference)


def judged(
    labels: Sequence[str] | pd.Index,
    pairs: tuple[np.ndarray, np.ndarray, Floats],
    limit: float,
    findings: Sequence[Finding] = (),
    where: Flags | None = None,
) -> pd.DataFrame:
    """The table of a `Check`, for the rows in `where`. The first finding that holds decides a row."""
    ours, reference, errors = pairs
    where = np.ones(len(errors), dtype=bool) if where is None else where
    verdict = np.where(errors <= limit, AGREEING, UNEXPLAINED).astype(object)
    difference, evidence = np.full((2, len(errors)), "", dtype=object)
    for row in np.flatnonzero(where & (verdict == UNEXPLAINED)).tolist():
        if finding := next((each for each in findings if each.holds_for(row)), None):
            is_explained = finding.name != UNCHECKED
            verdict[row], difference[row] = (
                (EXPLAINED, str(finding.name)) if is_explained else (UNCHECKED, "")
            )
            evidence[row] = finding.evidence(row)
    columns = {"ours": ours, "reference": reference, "error": errors}
    columns |= {"verdict": verdict, "difference": difference, "evidence": evidence}
    index = pd.Index(labels, dtype=object)[where]
    return pd.DataFrame({name: column[where] for name, column in columns.items()}, index=index)
