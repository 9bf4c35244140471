"""The result of a variance partition."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Labels
from cytepool.results.parts import FittedPart
from cytepool.results.result import PREVIEW_ROWS, FittedResult
from cytepool.results.summaries import Line, tally


@dataclass(frozen=True, eq=False, repr=False)
class PartitionedPart(FittedPart):
    """The variance partition of a bulk study or one cell type: `partition` has its arrays."""

    partition: stats.VarianceFractions

    @property
    def status(self) -> Labels:
        """What became of each feature's fit."""
        return self.data.qualified(self.partition.status)

    def lines(self) -> Iterator[Line]:
        yield from super().lines()
        yield "Status", tally(self.status)
        medians = np.nanmedian(self.partition.fractions, axis=0)
        shares = (f"{name} {median:.1%}" for name, median in zip(self.partition.names, medians, strict=True))
        yield "Medians", ", ".join(shares)


@dataclass(frozen=True, eq=False, repr=False)
class VariancePartition(FittedResult[PartitionedPart]):
    """Each feature's variance, shared among the terms."""

    title = "Variance partition"

    @property
    def fractions(self) -> pd.DataFrame:
        """Features by terms, each row summing to 1. A cube's has a `cell_type` column first.

        A feature without a fit is NaN, and so is a term that was dropped in a cell type.
        """
        tables = {
            key: pd.DataFrame(
                part.partition.fractions, part.data.features, list(part.partition.names), copy=True
            )
            for key, part in self.parts.items()
        }
        table = self.stacked(tables)
        return table.iloc[:, np.argsort(table.columns == "Residuals", kind="stable")]

    def table(self) -> pd.DataFrame:
        """`fractions`, and then each feature's `status`, or `fit_status` if a term has that name."""
        table = self.fractions
        status = np.concatenate([part.status for part in self.parts.values()])
        return table.assign(**{"fit_status" if "status" in table else "status": status})

    def _preview(self) -> tuple[str, pd.DataFrame]:
        return "The first features", self.table().head(PREVIEW_ROWS)
