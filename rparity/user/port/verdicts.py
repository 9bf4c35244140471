"""What a port proved, as its exit status, as text and as a page."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cytepool.errors import listing
from rparity.analyses.calls import DIFFERS
from rparity.analyses.calls.tables import Comparer
from rparity.engine.comparisons import failure_lines
from rparity.user.port.writing import Ported

COMPLETE, MISMATCH, INCOMPLETE = 0, 1, 3

NOT_CHECKED = (
    "Not checked: the script's own data handling, its plots, and what it does with the results afterwards, "
    "including any test outside limma, edgeR, variancePartition, lme4, lmerTest, emmeans and car's Anova."
)
_MOST_LINES = 12
_WORDS = {
    "agrees": ("agrees", "agree"),
    "explained": ("differs for a named reason", "differ for a named reason"),
    "differs": ("differs", "differ"),
    "no equal": ("has no equal", "have no equal"),
    "an input": ("became an input", "became inputs"),
}
"""Each verdict, said of one and of several."""


class Table(NamedTuple):
    """A variable of analysis.py beside R's, and the deliberate differences that it rests on."""

    comparer: Comparer
    differences: Sequence[str]

    @property
    def verdict(self) -> str:
        """In the words of a call's."""
        return "agrees" if not self.comparer.checks else "explained" if self.differences else DIFFERS


@dataclass(frozen=True, eq=False)
class Port:
    """The outcome of `port_script`.

    Attributes:
        script: The R script.
        folder: Where the Python is.
        calls: Each of R's calls.
        tables: Each variable that the test compares.
        error: What stopped analysis.py, if anything did.
        versions: Those of R and its packages.
    """

    script: Path
    folder: Path
    calls: Sequence[Ported]
    tables: Sequence[Table]
    error: str
    versions: Mapping[str, str]

    @cached_property
    def gaps(self) -> dict[str, int]:
        """Each step that analysis.py does not compute, with its place, and how often the script took it."""
        return Counter(f"{each.site.line}: {gap}" for each in self.calls for gap in each.gaps)

    @cached_property
    def mismatch(self) -> list[str]:
        """The first call that diverges, or else the first table, with its worst rows."""
        for each in self.calls:
            if each.outcome.verdict == DIFFERS:
                _, *rows = str(each.outcome).split("\n")
                return [
                    f"Python and R first diverge at {each.outcome.call.name}, in {each.site.line}.",
                    *rows,
                ]
        if self.error:
            return [f"Each call agrees with R, but analysis.py stops: {self.error}"]
        for comparer in (table.comparer for table in self.tables if table.verdict == DIFFERS):
            rows = [f"  {line}" for check in comparer.checks for line in failure_lines(check)]
            return [f"Each call agrees with R, but {comparer.stage} of analysis.py does not.", *rows]
        return []

    @property
    def status(self) -> int:
        """The command's exit status."""
        return MISMATCH if self.mismatch else INCOMPLETE if self.gaps else COMPLETE

    @property
    def headline(self) -> str:
        """The verdict in a sentence."""
        if self.mismatch:
            return f"FAIL: {self.mismatch[0]}"
        outcome = "agrees with R, or differs for a named reason" if self.differences else "agrees with R"
        if self.gaps:
            return (
                f"INCOMPLETE: analysis.py lacks some steps, which it marks as NOT PORTED. The rest {outcome}."
            )
        return f"PASS: every call was ported and {outcome}. So does analysis.py, from end to end."

    @cached_property
    def differences(self) -> dict[str, str]:
        """For each deliberate difference that applies, the first call with its evidence."""
        found: dict[str, str] = {}
        for each in self.calls:
            for name, evidence in each.outcome.differences.items():
                found.setdefault(name, f"{each.outcome.call.name} ({each.site.line}), {evidence}")
        return found

    def summary(self) -> str:
        """What the command prints."""
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"R's calls: {_tally(each.verdict for each in self.calls)}"
        yield f"Tables of analysis.py: {_tally(each.verdict for each in self.tables)}"
        yield from (f"  {name}: {evidence}" for name, evidence in self.differences.items())
        if moved := [each.comparer.stage for each in self.tables if each.verdict == "explained"]:
            yield f"  So the test compares {listing(moved)} with what Python gave just now, and not with R."
        yield from (
            f"Not ported: {gap}" + f" ({count:,} times)" * (count > 1)
            for gap, count in [*self.gaps.items()][:_MOST_LINES]
        )
        if len(self.gaps) > _MOST_LINES:
            yield f"The report has {len(self.gaps) - _MOST_LINES:,} more."
        yield f"Wrote analysis.py, test_analysis.py and report.html in {self.folder}."
        if (self.folder / "inputs").exists():
            yield f"{self.folder / 'inputs'} holds the study's data, so git is told to ignore it."
            yield "The test and its recording hold only results."
        yield NOT_CHECKED
        yield self.headline
        yield from self.mismatch[1 : _MOST_LINES + 1]


def _tally(verdicts: Iterable[str]) -> str:
    counts = Counter(verdicts).items()
    return ", ".join(f"{count:,} {_WORDS[verdict][count > 1]}" for verdict, count in counts) or "none"
