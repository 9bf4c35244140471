"""The share of each feature's variance that each term explains, and how much the terms overlap."""

from dataclasses import fields
from typing import Any, Unpack

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.analyses.each_study import for_each_study
from cytepool.analyses.voom import weighted_counts
from cytepool.errors import InputError
from cytepool.formula import Formula
from cytepool.options import (
    CountPartitionOptions,
    DreamVoomOptions,
    PartitionOptions,
    among,
    resolve,
    takes_options,
)
from cytepool.results import DifferentialExpression, PartitionFit, VariancePartition, WeightedExpression
from cytepool.results.summaries import label_counts
from cytepool.stats.partition.variance_partition import require_partition
from cytepool.study import Dataset, usable_samples
from cytepool.study.designs import design_for
from cytepool.study.scales import checked_log_values


@takes_options
def variance_partitioning(
    data: Any, formula: str | Formula, **options: Unpack[PartitionOptions]
) -> VariancePartition:
    """Share each gene's variance among the terms: `fitExtractVarPartModel` (Hoffman and Schadt 2016).

    If the formula has random terms, every categorical variable must be a random term too, as in `(1|tissue)`.

    Args:
        data: Log expression or the result of `voom`. A cube is weighted by `voom` first. If you give the
            result of a test, such as `dreamlet`'s, its samples, genes and weights are used.
        formula: As in R, such as "~ age + (1|donor) + (1|tissue)".

    Returns:
        A result whose `fractions` has a row for each gene, with the share of each term and of the
        `Residuals`.

    >>> from cytepool import simulate, voom
    >>> study = simulate.simulate_study("small", n_features=50)
    >>> formula = "~ rin + (1|group) + (1|donor)"
    >>> list(variance_partitioning(voom(study.counts, formula, samples=study.samples), formula).fractions)
    ['donor', 'group', 'rin', 'Residuals']
    """
    if isinstance(data, DifferentialExpression):
        data = WeightedExpression(**{each.name: getattr(data, each.name) for each in fields(data)})
    return for_each_study(VariancePartition, "variance_partitioning", _steps, data, formula, options)


@takes_options
def partition_counts(
    data: Any, formula: str | Formula, **options: Unpack[CountPartitionOptions]
) -> VariancePartition:
    """`voom` and then `variance_partitioning`, as the command does with counts."""
    return for_each_study(VariancePartition, "variance_partitioning", _steps, data, formula, options)


def _steps(data: Dataset, formula: Formula, options: PartitionOptions) -> PartitionFit:
    from_counts = data.is_pseudobulk_counts or "normalization" in options
    if not from_counts:
        data = checked_log_values(data, check_scale=options["check_scale"])
    data, design, _ = design_for(usable_samples(data, formula, options), formula)
    require_partition(design)
    if from_counts:
        data = weighted_counts(
            data, formula, design, resolve(DreamVoomOptions, among(DreamVoomOptions, options))
        )
    found = stats.variance_fractions(
        data.values,
        design,
        data.weights,
        method=options["method"],
        average_levels=options["average_levels"],
        n_threads=options["n_threads"],
    )
    if np.isnan(found.fractions).all():
        raise InputError(f"No {data.noun} could be fitted: {label_counts(found.status)}")
    return PartitionFit(data, formula, design, options, found.fit, found)


def can_cor_pairs(formula: str | Formula, samples: pd.DataFrame) -> pd.DataFrame:
    """The canonical correlation of each pair of a formula's terms, as variancePartition's `canCorPairs`.

    A value near 1 means that two terms are nearly confounded: the samples can hardly tell their effects
    apart. A random term counts as its grouping factor.

    Args:
        formula: The terms to compare, such as "~ group + batch + age".
        samples: The sample table.

    Returns:
        A table with a row and a column for each term, and values from 0 to 1.

    >>> samples = pd.DataFrame({"group": list("aaabbb"), "batch": list("xxyxyy")})
    >>> can_cor_pairs("~ group + batch", samples).round(2)
           group  batch
    group   1.00   0.33
    batch   0.33   1.00
    """
    names, correlations = stats.canonical_correlations(formula, samples)
    return pd.DataFrame(correlations, index=list(names), columns=list(names), copy=True)
