"""Clocks, and the rows of the printed tables."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cytepool.simulate import Study

Row = dict[str, str]
NOT_RUN = "not run"


@dataclass
class Settings:
    """What the command line asked for."""

    cpu_time: bool = False
    only: tuple[str, ...] = ()

    def wants(self, job: str) -> bool:
        return not self.only or any(text in job for text in self.only)


SETTINGS = Settings()


def seconds(job: Callable[[], object], repeats: int = 3, enough: float = 10.0) -> float:
    """The shortest time of `repeats` runs, or of fewer once `enough` seconds have gone."""
    clock = time.process_time if SETTINGS.cpu_time else time.perf_counter
    times: list[float] = []
    while len(times) < repeats and sum(times) < enough:
        start = clock()
        job()
        times.append(clock() - start)
    return min(times)


def duration(value: float | None) -> str:
    """Seconds in a handy unit."""
    if value is None:
        return NOT_RUN
    units = (("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3), ("µs", 1e-6))
    name, size = next((unit for unit in units if value >= unit[1] * (2 if unit[1] > 1 else 0.1)), units[-1])
    return f"{value / size:.3g} {name}"


def ratio(theirs: float | None, ours: float) -> str:
    """How many times faster we are."""
    if theirs is None:
        return NOT_RUN
    return f"{theirs / ours:,.0f}x" if theirs / ours >= 10 else f"{theirs / ours:.2f}x"


def versus(name: str, ours: float, theirs: float | None, peer: str = "R") -> Row:
    """The usual row."""
    return {
        "Job": name,
        "cytepool": duration(ours),
        "Peer": peer,
        "Its time": duration(theirs),
        "Ratio": ratio(theirs, ours),
    }


def logged(study: Study) -> Study:
    """The study with log expression in place of its counts."""
    return replace(study, counts=np.log2(study.counts + 0.5))
