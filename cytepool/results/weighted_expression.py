"""The result of voom: log expression with precision weights."""

from dataclasses import dataclass

import pandas as pd

from cytepool.results.parts import Part
from cytepool.results.result import Result
from cytepool.study.dataset import Weighting


@dataclass(frozen=True, eq=False, repr=False)
class WeightedExpression(Result[Part]):
    """Log expression with precision weights."""

    title = "Log counts per million with precision weights"

    @property
    def weighting(self) -> Weighting:
        """How the weights were made, with the span, the trend and the correlation within blocks."""
        assert self.part.data.weighting is not None
        return self.part.data.weighting

    @property
    def log_cpm(self) -> pd.DataFrame:
        """The log2 counts per million."""
        return self.part.data.labelled(self.part.data.values)

    @property
    def weights(self) -> pd.DataFrame:
        """The precision weight of each of them."""
        assert self.part.data.weights is not None
        return self.part.data.labelled(self.part.data.weights)

    @property
    def libraries(self) -> pd.DataFrame:
        """Each sample's `library_size`, `norm_factor` and, if it was estimated, `quality_weight`."""
        data = self.part.data
        columns = {"library_size": data.library_sizes, "norm_factor": data.norm_factors}
        if self.weighting.result.sample_weights is not None:
            columns["quality_weight"] = self.weighting.result.sample_weights
        return pd.DataFrame(columns, index=data.samples.index)
