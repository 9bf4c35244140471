"""What R does where its documentation is silent. Each topic is a Python file, and an R file of probes."""

from rparity.knowledge.conventions import downstream, fits, moderation, weights
from rparity.knowledge.conventions.declaration import Convention
from rparity.knowledge.conventions.probing import Finding, probe, recorded_conventions

TOPICS = {
    "Filter and weights": weights.CONVENTIONS,
    "Fits": fits.CONVENTIONS,
    "Moderation and tables": moderation.CONVENTIONS,
    "Gene sets, proportions and meta-analysis": downstream.CONVENTIONS,
}
"""The conventions under their headings."""

CONVENTIONS = {convention.name: convention for topic in TOPICS.values() for convention in topic}
"""Every convention, by name, in the order of an analysis."""

__all__ = ["CONVENTIONS", "TOPICS", "Convention", "Finding", "probe", "recorded_conventions"]
