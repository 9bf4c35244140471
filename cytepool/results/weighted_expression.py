"""Values with precision weights: voom's log expression, and crumblr's log-ratios of numbers of cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pandas as pd

from cytepool.errors import InputError
from cytepool.results.model_frames import ModelFrame
from cytepool.results.result import Result
from cytepool.results.summaries import Line, count
from cytepool.study.dataset import Weighting


@dataclass(frozen=True, eq=False, repr=False)
class WeightedExpression(Result[ModelFrame]):
    """The result of `voom`. Hand it to `limma`, `dream` or `variance_partitioning`.

    Its tables are genes by samples, and read-only.

    >>> from cytepool import simulate, voom
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> voom(study.counts, "~ group", samples=study.samples).log_cpm.shape
    (200, 24)
    """

    _title = "Log counts per million with precision weights"

    @property
    def weighting(self) -> Weighting:
        """How the weights were made, with the span, the trend and the correlation within blocks."""
        assert self.part.data.weighting is not None
        return self.part.data.weighting

    @property
    def log_cpm(self) -> pd.DataFrame:
        """The log2 counts per million, as a table of genes by samples."""
        return self.part.data.labelled(self.part.data.values)

    @property
    def weights(self) -> pd.DataFrame:
        """The precision weight of each value in `log_cpm`: one over its expected variance."""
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


@dataclass(frozen=True, eq=False, repr=False)
class CellCountFrame(ModelFrame):
    """A part with the (n_samples, n_types) `counts` behind its log-ratios. It has no model of its own."""

    counts: np.ndarray

    def lines(self) -> Iterator[Line]:
        n_samples, n_types = self.counts.shape
        sizes = (
            count(n_samples, "sample"),
            count(n_types, "cell type"),
            count(round(self.counts.sum()), "cell"),
        )
        yield "Data", ", ".join(sizes)
        yield from (("Note", note) for note in self.data.notes)


@dataclass(frozen=True, eq=False, repr=False)
class CellProportions(WeightedExpression):
    """The result of `crumblr`, whose rows are cell types, not genes. `log_cpm` holds the log-ratios.

    >>> import pandas as pd
    >>> from cytepool import crumblr
    >>> crumblr(pd.DataFrame({"B": [10, 40], "T": [30, 60]}, index=["a", "b"])).proportions
          a    b
    B  0.25  0.4
    T  0.75  0.6
    """

    _title = "Log-ratios of cell proportions with precision weights"

    @property
    def proportions(self) -> pd.DataFrame:
        """Each cell type's share of each sample's cells."""
        assert isinstance(self.part, CellCountFrame)
        return self.part.data.labelled(self.part.counts / self.part.counts.sum(axis=1, keepdims=True))

    @property
    def weighting(self) -> NoReturn:
        """These weights do not come from voom."""
        raise InputError(
            "crumblr's weights follow from the numbers of cells, not from voom, so it has no trend or "
            "libraries"
        )
