"""What a folder of `rparity.analyses` offers to the tests, the long run and `check`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

import pandas as pd

from cytepool.options import declared
from rparity.engine.cases import Case
from rparity.engine.comparisons import Verdict
from rparity.engine.faults import Fault
from rparity.engine.recordings import Recording
from rparity.engine.reference import run_reference

_OF_MIXED_MODELS = ("ddf", "moderation", "trend", "robust", "depth_correction", "test_unreliable")
"""Options whose two defaults are the same without random terms."""


class Shelf(dict[str, Callable[[], Any]]):
    """Cases by name. A recipe takes the name, and returns the case. As a decorator, adds one."""

    def __call__(self, recipe: Callable[[str], Case]) -> Callable[[str], Case]:
        self.add(recipe.__name__, recipe)
        return recipe

    def add(self, name: str, recipe: Callable[..., Case], *arguments: Any) -> None:
        """Add the case that `recipe` makes of the name and `arguments`."""
        self[name] = lambda: recipe(name, *arguments)


class Series(NamedTuple):
    """Generated cases: `draw(rng, n_features)` makes one. The long run compares `n_cases` of them."""

    draw: Callable[[Random, int], Any]
    n_features: int
    n_cases: int
    without: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Call:
    """A user's call of cytepool, and how much of it to check: the arguments of `check_study`."""

    data: Any
    formula: str
    samples: pd.DataFrame | None
    options: Mapping[str, Any]
    genes: int | None = None
    seed: int = 0
    cell_types: Sequence[str] | None = None
    name: str = "study"
    run: Callable[[Case], Recording] = run_reference

    def own_methods(self, function: Any) -> list[str]:
        """The options with which this call of a function of cytepool's departs from R's methods."""
        like_r, block = bool(self.options.get("like_r")), self.options.get("block")
        idle = set() if "|" in str(self.formula) or block or not self.formula else {*_OF_MIXED_MODELS}
        idle |= set() if block else {"random_block"}
        return [
            name
            for name, option in declared(function).items()
            if name not in idle
            and option.default != option.default_for(True)
            and self.options.get(name, option.default_for(like_r)) == option.default
        ]


@dataclass(frozen=True, eq=False)
class Folder:
    """Everything of one folder.

    Attributes:
        analyses: Its kinds of case.
        cases: Its part of the catalogue, each with a recording in `fixtures/cases`.
        faults: Faults that the comparison of those cases must find.
        series: Its generators, by name.
        checks: What `check_study` runs, by the name of the analysis.
    """

    analyses: Sequence[type[Case]]
    cases: Shelf
    faults: Sequence[Fault]
    series: Mapping[str, Series] = field(default_factory=dict)
    checks: Mapping[str, Callable[[Call], Verdict]] = field(default_factory=dict)
