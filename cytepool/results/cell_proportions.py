"""The result of crumblr: log-ratios of numbers of cells, with precision weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pandas as pd

from cytepool.errors import InputError
from cytepool.results.parts import Part
from cytepool.results.summaries import Line, count
from cytepool.results.weighted_expression import WeightedExpression


@dataclass(frozen=True, eq=False, repr=False)
class CountedPart(Part):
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
    """Log-ratios, whose features are cell types."""

    title = "Log-ratios of cell proportions with precision weights"

    @property
    def proportions(self) -> pd.DataFrame:
        """Each cell type's share of each sample's cells."""
        assert isinstance(self.part, CountedPart)
        return self.part.data.labelled(self.part.counts / self.part.counts.sum(axis=1, keepdims=True))

    @property
    def weighting(self) -> NoReturn:
        """These weights do not come from voom."""
        raise InputError("crumblr's weights follow from the numbers of cells: it has no trend or libraries")
