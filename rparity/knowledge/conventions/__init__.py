"""What R does where its documentation is silent, as data, with a probe that finds each answer anew."""

from rparity.knowledge.conventions.probing import Finding, probe, recorded_conventions
from rparity.knowledge.conventions.statements import CONVENTIONS, Convention

__all__ = ["CONVENTIONS", "Convention", "Finding", "probe", "recorded_conventions"]
