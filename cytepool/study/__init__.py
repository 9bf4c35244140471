"""From labelled input to one aligned study: matching, references, weights, scale checks and cell types."""

from cytepool.study.comparisons import samples_compared
from cytepool.study.dataset import Dataset
from cytepool.study.dropped import Dropped
from cytepool.study.samples import usable_samples

__all__ = ["Dataset", "Dropped", "samples_compared", "usable_samples"]
