"""The outcome of a comparison: a verdict for every gene, and for the whole."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rparity.engine.checks import AGREEING, UNEXPLAINED, VERDICTS, Check
from rparity.engine.recordings import Recording

_WORST_ROWS = 3
_NEVER_CHECKED = (
    "the reading of your files, since both sides get the tables that cytepool read",
    "whether this is the analysis that your own R script makes. `rparity port` checks that",
)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """cytepool compared with one recording. `str` gives the summary.

    Attributes:
        recording: The case and R's answers.
        checks: Every quantity compared, in the order of the stages.
        not_checked: The stages that could not be compared in full, and why.
        parts: The comparisons of the cases within this one, such as a cube's cell types.
    """

    recording: Recording
    checks: tuple[Check, ...]
    not_checked: Mapping[str, str]
    parts: tuple["Comparison", ...] = ()

    @cached_property
    def failures(self) -> tuple[Check, ...]:
        """The checks with something unexplained."""
        return tuple(check for check in self.checks if check.failed)

    @property
    def passed(self) -> bool:
        """Whether nothing is unexplained, here or in a part."""
        return self.first_divergence is None

    @property
    def first_divergence(self) -> str | None:
        """The first stage with something unexplained."""
        failed = [check.stage for each in (self, *self.parts) for check in each.failures]
        return min(failed, key=[*self.recording.case.stages, *failed].index, default=None)

    @cached_property
    def genes(self) -> pd.DataFrame:
        """A row for each gene that was fitted, or that differs in some check.

        `verdict` is its worst in any check, and `stage` the first at which it got that verdict.
        `differences` lists every difference that explains it, and `evidence` gives the first piece for each.
        A failure that is not a gene's own, such as a wrong design, leaves every gene unexplained.
        """
        fitted = list(self.recording.outputs.get("genes", np.empty(0)))
        verdicts = dict.fromkeys(fitted, (AGREEING, ""))
        evidence: dict[str, dict[str, str]] = {}
        for check in self.checks:
            rows = check.differing
            if not check.per_gene:
                rows = [(gene, UNEXPLAINED, "", "") for gene in fitted] if check.failed else []
            for gene, verdict, difference, text in rows:
                if VERDICTS.index(verdict) > VERDICTS.index(verdicts.get(gene, (AGREEING, ""))[0]):
                    verdicts[gene] = verdict, check.stage
                if text:
                    evidence.setdefault(gene, {}).setdefault(difference, text)
        table = pd.DataFrame(
            verdicts.values(), index=pd.Index(verdicts, name="gene"), columns=["verdict", "stage"]
        )
        found = [evidence.get(gene, {}) for gene in verdicts]
        return table.assign(
            differences=[", ".join(filter(None, each)) for each in found],
            evidence=["; ".join(each.values()) for each in found],
        )

    @property
    def differences(self) -> Counter[str]:
        """How many genes each deliberate difference explains."""
        return Counter(name for names in self.genes["differences"] if names for name in names.split(", "))

    @property
    def tally(self) -> dict[str, int]:
        """How many genes have each verdict."""
        counts = Counter(self.genes["verdict"])
        return {name: counts[name] for name in VERDICTS}

    def summary(self) -> str:
        """The verdict, the genes' tally, each stage's outcome, and the worst rows of what failed."""
        return "\n".join(self._lines())

    def require_parity(self) -> None:
        """Raise an `AssertionError` with the summary, unless the comparison passed."""
        if not self.passed:
            raise AssertionError("\n\n".join(each.summary() for each in (*self.parts, self)))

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
            yield f"{len(self.genes):,} genes: " + ", ".join(
                f"{n:,} {name}" for name, n in self.tally.items()
            )
            yield from (f"  {name}: {count:,}" for name, count in self.differences.most_common())
        for stage, reason in self.not_checked.items():
            yield f"{stage}: not checked in full, because {reason}"
        for check in self.failures:
            yield from failure_lines(check)


def failure_lines(check: Check) -> Iterator[str]:
    """How many rows of a check are unexplained, and the worst of them."""
    rows = check.unexplained
    extent = f" by more than {check.tolerance}" if check.tolerance.limit else ""
    yield f"{check.stage}, {check.quantity}: {len(rows):,} of {len(check.table):,} rows differ{extent}"
    for label, ours, reference, error in rows[["ours", "reference", "error"]].head(_WORST_ROWS).itertuples():
        yield f"  {label!r}: cytepool {_shown(ours)}, reference {_shown(reference)}, error {error:.2g}"


def _shown(value: object) -> str:
    return repr(value) if isinstance(value, str) else f"{value:.10g}"


@dataclass(frozen=True, eq=False)
class Verdict:
    """The outcome of `check_study`.

    Attributes:
        comparisons: One for a bulk study, or for each cell type. dreamlet has one more, for the whole cube.
        notes: What cytepool's defaults change on this study, and what it left out.
        limits: What this check leaves out, beside the stages that a comparison names.
        own_methods: The options with which the user's analysis departs from R's methods.

    >>> from cytepool.simulate import simulate_study
    >>> from rparity import check_study
    >>> study = simulate_study("small", n_features=50)
    >>> check_study(study.counts, "~ group", samples=study.samples).headline[:4]  # needs R
    'PASS'
    """

    comparisons: tuple[Comparison, ...]
    notes: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()
    own_methods: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        """Whether nothing in any comparison is unexplained."""
        return all(comparison.passed for comparison in self.comparisons)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def headline(self) -> str:
        """The verdict, whether it is on R's methods alone, and any stage that was not checked in full."""
        failed = [each.first_divergence for each in reversed(self.comparisons) if not each.passed]
        verdict = "PASS: every gene checked agrees with R, or differs for a reason that was confirmed for it."
        if failed:
            verdict = f"FAIL: cytepool and R first diverge at the stage '{failed[0]}'."
        elif self.own_methods:
            verdict = (
                "PASS, but your results are not R's: your analysis uses cytepool's own defaults. It follows "
                "from their formulas, and with R's methods cytepool gives R's answers for the genes checked."
            )
        stages = dict.fromkeys(stage for each in self.comparisons for stage in each.not_checked)
        return f"{verdict} Not checked in full: {', '.join(stages)}." if stages else verdict

    @property
    def opening(self) -> tuple[str, ...]:
        """What follows the headline: which defaults differ from R's, what they change, and other notes."""
        differing = (
            f"These options differ from R's methods: {', '.join(self.own_methods)}. For R's results, pass "
            "--like-r (like_r=True) and leave them unset."
        )
        return (differing, *self.notes) if self.own_methods else self.notes

    @property
    def not_checked(self) -> tuple[str, ...]:
        """Everything that the verdict does not cover."""
        stages = (
            f"all of the stage '{stage}' of {each.recording.case.name}, because {reason}"
            for each in self.comparisons
            for stage, reason in each.not_checked.items()
        )
        return (*stages, *self.limits, *_NEVER_CHECKED)

    def summary(self) -> str:
        """The headline and the notes, each comparison's summary, and last what was not checked.

        Returns:
            The text that `rparity check` prints.

        >>> print(Verdict(()).summary().splitlines()[0][:4])
        PASS
        """
        parts = [comparison.summary() for comparison in self.comparisons]
        if self.own_methods and parts:
            parts[0] = f"cytepool against R, with R's methods on both sides:\n{parts[0]}"
        opening = "\n".join([self.headline, *(f"Note: {note}" for note in self.opening)])
        ending = "\n".join(["Not checked:", *(f"- {each}." for each in self.not_checked)])
        return "\n\n".join([opening, *parts, ending])
