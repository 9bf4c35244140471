"""One comparison in progress: R's recorded arrays, and the checks made so far."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from cytepool.arrays import Flags, Floats
from cytepool.errors import ContrastWarning, InputError
from rparity.engine.cases import Case
from rparity.engine.checks import UNCHECKED, UNEXPLAINED, Check, Finding, judged, worst_pairs
from rparity.engine.comparisons import Comparison
from rparity.engine.recordings import Recording
from rparity.tolerances import TOLERANCES

AnyCase = TypeVar("AnyCase", bound=Case)


class NothingLeft(Exception):
    """The later stages cannot be compared, for a reason that the checks so far account for."""


class Ledger(Generic[AnyCase]):
    """Collects checks under the current `stage`. Indexing gives one of R's outputs.

    Attributes:
        not_checked: For each stage that could not be compared in full, why.
        parts: The ledgers of any cases within this one, such as a cube's cell types.
    """

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.case: AnyCase = recording.case
        self.stage = self.case.stages[0]
        self.checks: list[Check] = []
        self.not_checked: dict[str, str] = {}
        self.parts: list[Ledger[Any]] = []

    def __getitem__(self, name: str) -> np.ndarray:
        return self.recording.outputs[name]

    def __contains__(self, name: str) -> bool:
        return name in self.recording.outputs

    @cached_property
    def genes(self) -> pd.Index:
        """R's output "genes": the rows that get a verdict each, which may also be sets or cell types."""
        return pd.Index(self.recording.outputs.get("genes", []), dtype=object)

    def compare(
        self,
        quantity: str,
        tolerance: str,
        ours: Any,
        reference: Any,
        *,
        scale: Floats | float | None = None,
        where: Flags | None = None,
        findings: Sequence[Finding] = (),
        labels: Sequence[str] | pd.Index | None = None,
        genes: pd.Index | None = None,
    ) -> None:
        """Check a quantity with a row for each gene: R's, or these `genes`. Or else for each of `labels`.

        Only the rows in `where` are entered.
        """
        limit, rows = TOLERANCES[tolerance], self.genes if genes is None else genes
        pairs = worst_pairs(limit, ours, reference, scale)
        table = judged(rows if labels is None else labels, pairs, limit.limit, findings, where)
        self.checks.append(Check(self.stage, quantity, limit, labels is None, table))

    def compare_names(
        self, quantity: str, ours: Sequence[str] | pd.Index, reference: Sequence[str] | pd.Index | np.ndarray
    ) -> bool:
        """Check two lists of names, place by place, and say whether they are the same."""
        pairs = np.array(list(zip_longest(ours, reference, fillvalue="(none)")), dtype=object).reshape(-1, 2)
        errors = (pairs[:, 0] != pairs[:, 1]).astype(float)
        table = judged([str(place + 1) for place in range(len(pairs))], (pairs[:, 0], pairs[:, 1], errors), 0)
        self.checks.append(Check(self.stage, quantity, TOLERANCES["identical"], False, table))
        return not errors.any()

    def unblemished(self) -> Flags:
        """The genes with nothing unexplained so far."""
        failed = [check for check in self.checks if check.failed]
        genes = [row[0] for check in failed for row in check.differing if row[1] == UNEXPLAINED]
        return ~self.genes.isin(genes) & all(check.per_gene for check in failed)

    def has_failed(self) -> bool:
        """Whether anything is unexplained so far."""
        return any(check.failed for check in self.checks)

    def found(self, *stages: str, quantity: str | None = None) -> list[Finding]:
        """The findings that have decided some gene in these stages, with their evidence."""
        evidence: dict[str, dict[str, str]] = {}
        for check in self.checks:
            if check.per_gene and check.stage in stages and quantity in (None, check.quantity):
                for gene, verdict, difference, text in check.differing:
                    if verdict != UNEXPLAINED:
                        evidence.setdefault(difference or UNCHECKED, {}).setdefault(gene, text)
        return [
            Finding(
                name, self.genes.isin(list(texts)), [texts.get(gene, "") for gene in self.genes].__getitem__
            )
            for name, texts in evidence.items()
        ]

    def run(self, stages: Callable[["Ledger[Any]"], None]) -> None:
        """Go through some stages. If cytepool refuses what R accepted, that fails the current one."""
        try:
            stages(self)
            return
        except NothingLeft as stop:
            reason = str(stop)
        except InputError as error:
            self.compare_names("outcome", [f"refused: {error}"], ["a result"])
            reason = "cytepool refused the case"
        order = self.case.stages
        for stage in order[order.index(self.stage) + 1 :] if self.stage in order else ():
            self.not_checked.setdefault(stage, reason)

    def include(self, recording: Recording) -> "Ledger[Any]":
        """Compare a case within this one."""
        self.parts.append(part := Ledger[Any](recording))
        part.run(part.case.compare)
        return part

    def outcome(self) -> Comparison:
        """The checks in the order of the stages. A stage with an unchecked row is not checked in full."""
        stages = list(
            dict.fromkeys([*self.case.stages, *(check.stage for check in self.checks), *self.not_checked])
        )
        checks, reasons = (
            sorted(self.checks, key=lambda check: stages.index(check.stage)),
            dict(self.not_checked),
        )
        for check in checks:
            if rows := [row for row in check.differing if row[1] == UNCHECKED]:
                reason = (
                    f"R has no reliable value for {len(rows):,} of the genes, such as {rows[0][0]!r}: "
                    f"{rows[0][3]}"
                )
                reasons.setdefault(check.stage, reason)
        reasons = {stage: reasons[stage] for stage in stages if stage in reasons}
        return Comparison(
            self.recording, tuple(checks), reasons, tuple(part.outcome() for part in self.parts)
        )


def compare(recording: Recording, then: Callable[[Ledger[Any]], None] | None = None) -> Comparison:
    """Run cytepool on the recording's case, and compare every stage with R's. No R is needed.

    Each stage is given R's own inputs, so the first that diverges is the one at fault. `then` adds stages.

    >>> from rparity.catalogue import CASES
    >>> from rparity.engine import run_reference
    >>> compare(run_reference(CASES["tutorial_voom"]())).passed  # needs R
    True
    """
    ledger: Ledger[Any] = Ledger(recording)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ContrastWarning)  # Advice on the case, which is not about parity.
        ledger.run(ledger.case.compare)
        if then is not None:
            ledger.run(then)
    return ledger.outcome()
