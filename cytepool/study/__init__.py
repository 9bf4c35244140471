"""From labelled input to one aligned study: matching, references, weights, scale checks and cell types."""

from cytepool.study.comparisons import samples_compared
from cytepool.study.dataset import Dataset, Dropped
from cytepool.study.samples import for_models, model_formulas, usable_samples

__all__ = ["Dataset", "Dropped", "for_models", "model_formulas", "samples_compared", "usable_samples"]
