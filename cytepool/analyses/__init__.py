"""The pipeline, and the public functions that `cytepool` exports."""

from cytepool.analyses.each_study import has_cell_types, holds_counts, single_dataset
from cytepool.analyses.variance_partitioning import partition_counts

__all__ = ["has_cell_types", "holds_counts", "partition_counts", "single_dataset"]
