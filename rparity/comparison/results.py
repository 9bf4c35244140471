"""The outcome of a comparison: a verdict for every gene, and for the whole."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rparity.comparison.checks import AGREEING, EXPLAINED, STAGES, UNEXPLAINED, VERDICTS, Check
from rparity.recordings import Recording

_WORST_ROWS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """cytepool held against one recording. `str` gives the summary.

    Attributes:
        recording: The case and R's answers.
        checks: Every quantity compared, in the order of the stages.
        not_checked: The stages that could not be compared in full, and why.
    """

    recording: Recording
    checks: tuple[Check, ...]
    not_checked: Mapping[str, str]

    @cached_property
    def failures(self) -> tuple[Check, ...]:
        """The checks with something unexplained."""
        return tuple(check for check in self.checks if len(check.unexplained))

    @property
    def passed(self) -> bool:
        """Whether nothing is unexplained."""
        return not self.failures

    @property
    def first_divergence(self) -> str | None:
        """The first stage with something unexplained."""
        return self.failures[0].stage if self.failures else None

    @cached_property
    def genes(self) -> pd.DataFrame:
        """A row for each gene that was fitted, or that the two filters disagree on.

        `verdict` is its worst in any check, and `stage` the first at which it got that verdict.
        `differences` lists every difference that explains it, and `evidence` gives the first piece for each.
        A failure that is not a gene's own, such as a wrong design, leaves every gene unexplained.
        """
        fitted = list(self.recording.outputs.get("genes", np.empty(0)))
        verdicts = dict.fromkeys(fitted, (AGREEING, ""))
        evidence: dict[str, dict[str, str]] = {}
        for check in self.checks:
            if not check.per_gene:
                rows = [(gene, UNEXPLAINED, "", "") for gene in fitted] if check in self.failures else []
            else:
                differing = check.table[check.table["verdict"] != AGREEING]
                rows = list(differing[["verdict", "difference", "evidence"]].itertuples(name=None))
            for gene, verdict, difference, shown in rows:
                if VERDICTS.index(verdict) > VERDICTS.index(verdicts.get(gene, (AGREEING, ""))[0]):
                    verdicts[gene] = verdict, check.stage
                if verdict == EXPLAINED:
                    evidence.setdefault(gene, {}).setdefault(difference, shown)
        table = pd.DataFrame(
            verdicts.values(), index=pd.Index(verdicts, name="gene"), columns=["verdict", "stage"]
        )
        found = [evidence.get(gene, {}) for gene in verdicts]
        return table.assign(
            differences=[", ".join(each) for each in found],
            evidence=["; ".join(each.values()) for each in found],
        )

    @property
    def differences(self) -> Counter[str]:
        """How many genes each deliberate difference explains."""
        return Counter(name for names in self.genes["differences"] if names for name in names.split(", "))

    def summary(self) -> str:
        """The verdict, the genes' tally, each stage's outcome, and the worst rows of what failed."""
        return "\n".join(self._lines())

    def require_parity(self) -> None:
        """Raise an `AssertionError` with the summary, unless the comparison passed."""
        if not self.passed:
            raise AssertionError(self.summary())

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<Comparison {self._headline()}>"

    def _headline(self) -> str:
        outcome = "nothing is unexplained" if self.passed else f"diverges from R at {self.first_divergence}"
        return f"{self.recording.case.name}: {outcome}"

    def _lines(self) -> Iterator[str]:
        yield self._headline()
        if len(self.genes):
            tally = Counter(self.genes["verdict"])
            yield f"{len(self.genes):,} genes: " + ", ".join(f"{tally[name]:,} {name}" for name in VERDICTS)
            yield from (f"  {name}: {count:,}" for name, count in self.differences.most_common())
        for stage in STAGES:
            if stage in self.not_checked:
                yield f"{stage}: not checked in full, because {self.not_checked[stage]}"
            for check in self.failures:
                if check.stage == stage:
                    yield from _failure_lines(check)


def _failure_lines(check: Check) -> Iterator[str]:
    rows = check.unexplained
    yield f"{check.stage}, {check.quantity}: {len(rows):,} of {len(check.table):,} beyond {check.tolerance}"
    for label, ours, reference, error in rows[["ours", "reference", "error"]].head(_WORST_ROWS).itertuples():
        yield f"  {label!r}: cytepool {_shown(ours)}, R {_shown(reference)}, error {error:.2g}"


def _shown(value: object) -> str:
    return repr(value) if isinstance(value, str) else f"{value:.10g}"
