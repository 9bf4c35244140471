"""Compare cytepool with a recording of R, stage by stage, accounting for every gene."""

from rparity.comparison.checks import STAGES, Check, Explanation
from rparity.comparison.results import Comparison
from rparity.comparison.stages import compare

__all__ = ["STAGES", "Check", "Comparison", "Explanation", "compare"]
