"""Where cytepool does not do as R does, on purpose: as data, each with a small case that measures it."""

from rparity.knowledge.differences import cell_types, fits, inputs, tables, weights
from rparity.knowledge.differences.model import Difference, recorded_sizes

TOPICS = {
    "Inputs": inputs.DIFFERENCES,
    "Precision weights": weights.DIFFERENCES,
    "Fits": fits.DIFFERENCES,
    "Moderation and tables": tables.DIFFERENCES,
    "Cell types": cell_types.DIFFERENCES,
}
"""The differences under their headings."""

DIFFERENCES = {difference.name: difference for topic in TOPICS.values() for difference in topic}
"""Every difference, by name."""

__all__ = ["DIFFERENCES", "TOPICS", "Difference", "recorded_sizes"]
