"""From labelled input to one aligned study: matching, references, weights, scale checks and cell types."""

from cytepool.study.dataset import Dataset
from cytepool.study.dropped import Dropped
from cytepool.study.samples import usable_samples

__all__ = ["Dataset", "Dropped", "usable_samples"]
