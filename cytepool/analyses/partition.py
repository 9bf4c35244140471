"""The share of each feature's variance that each term explains, on labelled data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.analyses.dataset import Dataset
from cytepool.analyses.model import design_for, usable_samples
from cytepool.analyses.options import ModelOptions, Span, VoomOptions
from cytepool.analyses.results import FittedPart, FittedResult
from cytepool.analyses.running import run
from cytepool.analyses.scales import checked_log_values
from cytepool.analyses.summaries import Line, tally
from cytepool.analyses.weighting import weigh
from cytepool.arrays import Labels
from cytepool.errors import InputError
from cytepool.formula import Design, Formula, parse_formula
from cytepool.stats.partition.variance_partition import require_partition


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
    """The result of `variance_partitioning`.

    >>> from cytepool import simulate, voom
    >>> study = simulate.simulate_study("small", n_features=50)
    >>> weighted = voom(study.counts, "~ (1|donor)", samples=study.samples)
    >>> list(variance_partitioning(weighted, "~ (1|donor)").table())
    ['donor', 'Residuals', 'status']
    """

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
        table = self._stacked(tables)
        return table.iloc[:, np.argsort(table.columns == "Residuals", kind="stable")]

    def table(self) -> pd.DataFrame:
        """`fractions`, and then each feature's `status`, or `fit_status` if a term has that name."""
        table = self.fractions
        status = np.concatenate([part.status for part in self.parts.values()])
        return table.assign(**{"fit_status" if "status" in table else "status": status})


def variance_partitioning(
    data: Any,
    formula: str | Formula,
    *,
    samples: pd.DataFrame | None = None,
    layer: str | None = None,
    reference: Mapping[str, Any] | None = None,
    weights: Any = None,
    method: str = "ml",
    check_scale: bool = True,
    n_threads: int | None = None,
    client: Any = None,
) -> VariancePartition:
    """Share each feature's variance among the terms: `fitExtractVarPartModel` (Hoffman and Schadt 2016).

    `data` is log expression or the result of `voom`, and a cube is weighted by `voom` first. If the formula
    has random terms, every categorical variable must be one, and `method` is "ml" or "reml". The other
    options are as for `dream`.

    >>> from cytepool import simulate, voom
    >>> study = simulate.simulate_study("small", n_features=50)
    >>> formula = "~ rin + (1|group) + (1|donor)"
    >>> list(variance_partitioning(voom(study.counts, formula, samples=study.samples), formula).fractions)
    ['donor', 'group', 'rin', 'Residuals']
    """
    model = ModelOptions(
        parse_formula(formula), reference, weights, check_scale=check_scale, n_threads=n_threads
    )
    analyse = partial(_partition_values, model=model, method=method)
    return VariancePartition(*run(data, analyse, samples=samples, layer=layer, client=client))


def partition_counts(
    data: Any,
    formula: str | Formula,
    *,
    samples: pd.DataFrame | None = None,
    layer: str | None = None,
    filter_features: bool = True,
    normalization: str = "TMM",
    span: Span = None,
    voom_formula: str | Formula | None = None,
    client: Any = None,
    **model_options: Any,
) -> VariancePartition:
    """`voom` and then `variance_partitioning`, with the options of both."""
    second = None if voom_formula is None else parse_formula(voom_formula)
    voom = VoomOptions(filter_features, normalization, span, formula=second)
    analyse = partial(
        _partition_counts, model=ModelOptions(parse_formula(formula), **model_options), voom=voom
    )
    return VariancePartition(*run(data, analyse, samples=samples, layer=layer, client=client))


def _partition_values(data: Dataset, model: ModelOptions, method: str) -> PartitionedPart:
    if data.is_pseudobulk_counts:
        return _partition_counts(data, model, VoomOptions(), method)
    data = usable_samples(checked_log_values(data, check_scale=model.check_scale), model)
    data, design, _ = design_for(data, model.formula)
    return _partition(data, design, model, method)


def _partition_counts(
    data: Dataset, model: ModelOptions, voom: VoomOptions, method: str = "ml"
) -> PartitionedPart:
    data, design, _ = design_for(usable_samples(data, model, voom.formula), model.formula)
    require_partition(design)
    return _partition(weigh(data, design, model, voom), design, model, method)


def _partition(data: Dataset, design: Design, model: ModelOptions, method: str) -> PartitionedPart:
    found = stats.variance_fractions(
        data.values, design, data.weights, method=method, n_threads=model.n_threads
    )
    if np.isnan(found.fractions).all():
        raise InputError(f"No feature could be fitted: {tally(found.status)}")
    return PartitionedPart(data, design, model, found.fit, found)
