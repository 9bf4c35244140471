"""Cases, recordings and verdicts. The engine knows no analysis by name.

An analysis is a subclass of `Case`. `run_reference` asks R for its answers to a case, which make a
`Recording`. `compare` hands them to the case in a `Ledger`, and gives the `Comparison`.
"""

from rparity.engine.cases import Case
from rparity.engine.checks import UNCHECKED, Check, Finding, agrees, own_size
from rparity.engine.comparisons import Comparison, Verdict
from rparity.engine.faults import Fault
from rparity.engine.folders import Call, Folder, Series, Shelf
from rparity.engine.ledger import Ledger, NothingLeft, compare
from rparity.engine.recordings import Recording, RecordingError, load_recording, open_recording
from rparity.engine.reference import run_reference

__all__ = [
    "UNCHECKED",
    "Call",
    "Case",
    "Check",
    "Comparison",
    "Fault",
    "Finding",
    "Folder",
    "Ledger",
    "NothingLeft",
    "Recording",
    "RecordingError",
    "Series",
    "Shelf",
    "Verdict",
    "agrees",
    "compare",
    "load_recording",
    "open_recording",
    "own_size",
    "run_reference",
]
