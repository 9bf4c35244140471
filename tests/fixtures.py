"""Where R's recorded answers are."""

from functools import cache
from pathlib import Path

from rparity.catalogue import CASES
from rparity.engine import Recording, load_recording

FIXTURES = Path(__file__).parent.parent / "fixtures"


@cache
def recorded(name) -> Recording:
    """The recording of a case in the catalogue. It is an error if the case has changed since."""
    return load_recording(FIXTURES / "cases" / f"{name}.npz", CASES[name]())
