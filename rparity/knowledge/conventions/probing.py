"""Run a convention's probe on live R, and compare what it finds with the recorded value."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rparity.knowledge.conventions.declaration import Convention

RECORDED = Path(__file__).with_name("recorded.json")
NEWEST = Path(__file__).with_name("newest.json")

Value = str | float


def recorded_conventions(path: Path = RECORDED) -> dict[str, Value]:
    """What each probe found on the pinned R, or on the newest, by the convention's name.

    `NEWEST` also has the "versions" on which it was recorded.

    >>> recorded_conventions()["satterthwaite-from-samples"]
    20.0
    """
    return json.loads(path.read_text(encoding="utf-8"))


def spelled(value: Value) -> str:
    """A probe's value as it is shown: text as it is, a number to three digits."""
    return value if isinstance(value, str) else f"{float(f'{value:.3g}'):g}"


@dataclass(frozen=True)
class Finding:
    """What a probe found.

    Attributes:
        convention: The convention probed.
        status: "newer" if the value is not the recorded one but that of the newest versions tried, and
            "drift" if it is neither. "failed" if R stopped with an error, which can be drift too.
            "not run" means that an R package is missing.
        found: The value, or else the reason why there is none.
        recorded: The value on the pinned R.

    >>> from rparity.knowledge.conventions import CONVENTIONS
    >>> Finding.of(CONVENTIONS["satterthwaite-from-samples"], 21.0).status
    'drift'
    """

    convention: Convention
    status: Literal["unchanged", "newer", "drift", "failed", "not run"]
    found: Value
    recorded: Value

    @classmethod
    def of(cls, convention: Convention, found: Value) -> "Finding":
        """The finding for a probe that gave the value `found`."""
        recorded = recorded_conventions()[convention.name]
        if _same(found, recorded, convention.resolution):
            return cls(convention, "unchanged", found, recorded)
        known = _same(found, recorded_conventions(NEWEST).get(convention.name), convention.resolution)
        return cls(convention, "newer" if known else "drift", found, recorded)


def _same(found: Value, recorded: Value | None, resolution: float) -> bool:
    if isinstance(found, str) or not isinstance(recorded, float):
        return found == recorded
    return math.isclose(found, recorded, rel_tol=resolution)


def live_value(convention: Convention) -> Value:
    """The value that the convention's probe finds in the R at hand."""
    from rparity import bridge

    bridge.require(*convention.needs)
    (value,) = bridge.call(f"probe_{convention.name.replace('-', '_')}").value
    return value if isinstance(value, str) else float(value)


def probe(convention: Convention) -> Finding:
    """Run one probe on live R. Raises `MissingR` if R does not start.

    >>> from rparity.knowledge.conventions import CONVENTIONS
    >>> probe(CONVENTIONS["prior-count"]).status  # needs R
    'unchanged'
    """
    from rparity.bridge import MissingPackage, RError

    recorded = recorded_conventions()[convention.name]
    try:
        return Finding.of(convention, live_value(convention))
    except MissingPackage as missing:
        return Finding(convention, "not run", f"needs {missing.package}", recorded)
    except RError as error:
        return Finding(convention, "failed", str(error), recorded)
