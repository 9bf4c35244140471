"""Labelled data in, tables out: match samples by name, drop what cannot be used, call `stats`, label."""

from cytepool.analyses.dataset import Dataset
from cytepool.analyses.model import usable_samples
from cytepool.analyses.options import ModelOptions
from cytepool.analyses.partition import partition_counts
from cytepool.analyses.running import has_cell_types, holds_counts, single_dataset

__all__ = [
    "Dataset",
    "ModelOptions",
    "has_cell_types",
    "holds_counts",
    "partition_counts",
    "single_dataset",
    "usable_samples",
]
