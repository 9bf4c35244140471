"""Where cytepool departs from R on purpose. Each topic is a Python file, and an R file of small cases."""

from rparity.knowledge.differences import (
    cell_types,
    defaults,
    downstream,
    fits,
    inputs,
    one_response,
    several_genes,
    tables,
    weights,
)
from rparity.knowledge.differences.declaration import Difference, recorded_sizes

_FILES = {
    "Defaults": defaults,
    "Inputs": inputs,
    "Precision weights": weights,
    "Fits": fits,
    "Moderation and tables": tables,
    "Tests of several genes, and random draws": several_genes,
    "One response": one_response,
    "Cell types": cell_types,
    "Gene sets, markers, proportions and meta-analysis": downstream,
}

TOPICS = {
    heading: [each for each in vars(module).values() if isinstance(each, Difference)]
    for heading, module in _FILES.items()
}
"""The differences under their headings."""

DIFFERENCES = {difference.name: difference for topic in TOPICS.values() for difference in topic}
"""Every difference, by name."""

__all__ = ["DIFFERENCES", "TOPICS", "Difference", "recorded_sizes"]
