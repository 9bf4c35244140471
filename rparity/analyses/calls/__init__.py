"""R's recorded calls, each made again with `cytepool.compat` or `cytepool.lmer` and compared field by field.

`recorded` runs a script and gives its calls, and `replay` their outcomes. `compare_code` does both.
"""

from rparity.analyses.calls.outcomes import (
    AGREES,
    DIFFERS,
    EXPLAINED,
    NO_EQUAL,
    Checker,
    Outcome,
    compare_code,
    replay,
)
from rparity.analyses.calls.runs import RCall, Run, recorded

__all__ = [
    "AGREES",
    "DIFFERS",
    "EXPLAINED",
    "NO_EQUAL",
    "Checker",
    "Outcome",
    "RCall",
    "Run",
    "compare_code",
    "recorded",
    "replay",
]
