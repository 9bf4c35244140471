"""What is recorded of a difference."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rparity.knowledge.differences.showing import Shown

RECORDED = Path(__file__).with_name("recorded.json")

PAIRED = "~ group + (1|donor)"
WITH_AGE = "~ group + age + (1|donor)"

Sizes = Mapping[str, float]
Measure = Callable[["Shown"], Sizes]


@dataclass(frozen=True)
class Difference:
    """One deliberate difference. Its case is the R function `difference_` + name, in `rparity/knowledge/r`.

    Attributes:
        name: Its key in `DIFFERENCES`, and what a comparison calls it.
        r: What R does.
        cytepool: What cytepool does, and why.
        to_match: How to get the same number on both sides, or why not to.
        size: What the case shows, as a template for the numbers that `measure` gives.
        measure: Runs cytepool on the case, and raises AssertionError unless the difference shows and
            `to_match` holds. None if the pinned R packages cannot show the difference.

    >>> from rparity.knowledge.differences import DIFFERENCES
    >>> DIFFERENCES["default-span"].to_match
    '`span=0.5`.'
    """

    name: str
    r: str
    cytepool: str
    to_match: str
    size: str = "Not measured: dreamlet is not among the pinned packages."
    measure: Measure | None = None

    def measured(self) -> str:
        """`size`, with the recorded numbers."""
        return self.size.format_map(recorded_sizes().get(self.name, {}))


def recorded_sizes() -> dict[str, dict[str, float]]:
    """What each difference's case measured against the pinned R, by the difference's name.

    >>> recorded_sizes()["every-row"]
    {'r': 10.0, 'ours': 30.0}
    """
    return json.loads(RECORDED.read_text(encoding="utf-8"))


def measured_by(
    topic: list[Difference], *, r: str, cytepool: str, to_match: str, size: str
) -> Callable[[Measure], Measure]:
    """Add a difference to `topic`, named after the decorated function and measured by it."""

    def add(measure: Measure) -> Measure:
        topic.append(Difference(measure.__name__.replace("_", "-"), r, cytepool, to_match, size, measure))
        return measure

    return add
