"""The results that describe a model and test nothing: a variance partition, and a comparison of formulas."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Labels
from cytepool.formula import Design
from cytepool.results.model_frames import ModelFit, ModelFrame
from cytepool.results.result import PREVIEW_ROWS, FittedResult, Result, stacked
from cytepool.results.summaries import Line, label_counts


@dataclass(frozen=True, eq=False, repr=False)
class PartitionFit(ModelFit):
    """The variance partition of a bulk study or one cell type: `partition` has its arrays."""

    partition: stats.VarianceFractions

    @property
    def status(self) -> Labels:
        """What became of each feature's fit."""
        return self.data.qualified(self.partition.status)

    def lines(self) -> Iterator[Line]:
        yield from super().lines()
        yield "Status", label_counts(self.status)
        medians = np.nanmedian(self.partition.fractions, axis=0)
        shares = (f"{name} {median:.1%}" for name, median in zip(self.partition.names, medians, strict=True))
        yield "Medians", ", ".join(shares)


@dataclass(frozen=True, eq=False, repr=False)
class VariancePartition(FittedResult[PartitionFit]):
    """The result of `variance_partitioning`.

    >>> from cytepool import simulate, variance_partitioning, voom
    >>> study = simulate.simulate_study("small", n_features=50)
    >>> weighted = voom(study.counts, "~ (1|donor)", samples=study.samples)
    >>> list(variance_partitioning(weighted, "~ (1|donor)").table())
    ['donor', 'Residuals', 'status']
    """

    _title = "Variance partition"

    @property
    def fractions(self) -> pd.DataFrame:
        """Each term's share of each gene's variance. A row sums to 1. A cube's has `cell_type` first.

        A gene without a fit is NaN, and so is a term that was dropped in a cell type.
        """
        tables = {
            key: pd.DataFrame(
                part.partition.fractions, part.data.features, list(part.partition.names), copy=True
            )
            for key, part in self.parts.items()
        }
        table = stacked(tables)
        return table.iloc[:, np.argsort(table.columns == "Residuals", kind="stable")]

    def table(self) -> pd.DataFrame:
        """`fractions`, and then each gene's `status`, or `fit_status` if a term has that name.

        Returns:
            A row for each gene, and for a cube each `cell_type`, with a column for each term, `Residuals` and
            `status`.

        >>> from cytepool import simulate, variance_partitioning, voom
        >>> study = simulate.simulate_study("small", n_features=100)
        >>> weighted = voom(study.counts, "~ 1", samples=study.samples)
        >>> list(variance_partitioning(weighted, "~ (1|donor)").table())
        ['donor', 'Residuals', 'status']
        """
        table = self.fractions
        status = np.concatenate([part.status for part in self.parts.values()])
        return table.assign(**{"fit_status" if "status" in table else "status": status})

    def _preview(self) -> tuple[str, pd.DataFrame]:
        return f"The first {self._first.data.noun}s", self.table().head(PREVIEW_ROWS)


@dataclass(frozen=True, eq=False, repr=False)
class ComparedFits(ModelFrame):
    """The comparison for a bulk study or one cell type: `design` against `alternative`."""

    alternative: Design
    table: pd.DataFrame

    def lines(self) -> Iterator[Line]:
        yield from super().lines()
        yield "Alternative", str(self.alternative.formula)
        yield "Status", f"lower BIC: {label_counts(self.table['preferred'].to_numpy())}"


@dataclass(frozen=True, eq=False, repr=False)
class FormulaComparison(Result[ComparedFits]):
    """The result of `compare_formulas`. Print it to see how many genes each formula fits better."""

    _title = "Comparison of two formulas"

    def table(self) -> pd.DataFrame:
        """Each gene's `logLik` and `BIC` under both formulas, their `BIC.difference`, and the `preferred`.

        The difference is positive where the alternative is better. A gene is NaN if either formula cannot be
        fitted to it.
        """
        return stacked({key: part.table.copy() for key, part in self.parts.items()})
