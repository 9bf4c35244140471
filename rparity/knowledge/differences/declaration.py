"""What is written down about a difference."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rparity.knowledge.differences.examples import Example

RECORDED = Path(__file__).with_name("recorded.json")

LIKE_R = "`like_r=True`."
"""How to match R where a default differs."""

Sizes = Mapping[str, float]
Measure = Callable[[Example], Sizes]


@dataclass(frozen=True)
class Difference:
    """One deliberate difference. The case of `some-name` is the R function `difference_some_name`.

    Attributes:
        name: Its key in `DIFFERENCES`, and what a comparison calls it.
        r: What R does, in whole sentences.
        cytepool: What cytepool does, in whole sentences that follow those.
        to_match: How to get the same number on both sides, or why not to.
        size: What the case shows, as a template for the numbers that `measure` gives.
        measure: Runs cytepool on the case, and raises AssertionError unless the difference shows and
            `to_match` holds.
        needs: The R packages that the case runs.

    >>> from rparity.knowledge.differences import DIFFERENCES
    >>> DIFFERENCES["older-limma"].to_match
    '`prior_estimator="moments"`.'
    """

    name: str
    r: str
    cytepool: str
    to_match: str
    size: str
    measure: Measure
    needs: tuple[str, ...]

    def measured(self) -> str:
        """`size`, with the recorded numbers."""
        return self.size.format_map(recorded_sizes()[self.name])


def recorded_sizes() -> dict[str, dict[str, float]]:
    """What each difference's case measured against the pinned R, by the difference's name.

    >>> recorded_sizes()["every-row"]
    {'r': 10.0, 'ours': 30.0}
    """
    return json.loads(RECORDED.read_text(encoding="utf-8"))


def difference(
    *,
    r: str,
    cytepool: str,
    to_match: str,
    size: str,
    needs: tuple[str, ...] = ("edgeR", "variancePartition"),
) -> Callable[[Measure], Difference]:
    """Make a function that measures a difference into that difference, under the function's name."""
    return lambda measure: Difference(
        measure.__name__.replace("_", "-"), r, cytepool, to_match, size, measure, needs
    )
