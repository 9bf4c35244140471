"""Changes to log expression: normalisation between samples, batch effects and replicate probes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.compat.arguments import (
    as_design,
    as_factor,
    as_table,
    blocks,
    by_sample,
    like,
    option,
    per_label,
    per_sample_labels,
    refuse,
    table_of,
)
from cytepool.compat.inputs import Expression, expression_table
from cytepool.compat.labels import is_labelled
from cytepool.compat.objects import EList
from cytepool.errors import InputError
from cytepool.formula import level_label
from cytepool.formula.factor_codings import sum_coding
from cytepool.stats.counts.replicates import are_first

_METHODS: dict[str, Callable[[Floats], Floats] | None] = {
    "none": None,
    "scale": stats.scale_normalize,
    "quantile": stats.quantile_normalize,
    "cyclicloess": stats.cyclic_loess_normalize,
}


def normalizer(method: str) -> Callable[[Floats], Floats] | None:
    """The function of `cytepool.stats` for voom's `normalize.method`, or None for "none"."""
    return _METHODS[option(method, "normalize_method", _METHODS)]


def normalizeBetweenArrays(
    object: Any,
    method: str | None = None,
    targets: Any = None,
    cyclic_method: str = "fast",
    *,
    ties: bool | None = None,
    weights: Any = None,
    span: float | None = None,
    adaptive_span: bool | None = None,
    iterations: int | None = None,
) -> pd.DataFrame:
    """Give the samples similar distributions of log expression.

    Args:
        object: Log expression, with a row for each gene.
        method: "quantile" (the default), "scale", "cyclicloess" or "none".
        targets: Not supported: it is for two-colour arrays.
        cyclic_method: The `method` of `normalizeCyclicLoess`.
        ties: For "quantile", as for `normalizeQuantiles`.
        weights: For "cyclicloess", as for `normalizeCyclicLoess`.
        span: For "cyclicloess", as for `normalizeCyclicLoess`.
        adaptive_span: For "cyclicloess", as for `normalizeCyclicLoess`.
        iterations: For "cyclicloess", as for `normalizeCyclicLoess`.

    Returns:
        The normalised values, as a table of genes by samples.

    >>> normalizeBetweenArrays([[1, 4], [2, 8], [3, 12]], "scale").round(6).to_numpy().tolist()
    [[2.0, 2.0], [4.0, 4.0], [6.0, 6.0]]
    """
    refuse("is for two-colour arrays, which are not supported", targets=targets)
    table, method = as_table(object, "object"), option(method or "quantile", "method", _METHODS)
    loess = {"weights": weights, "span": span, "adaptive_span": adaptive_span, "iterations": iterations}
    unused = ({} if method == "cyclicloess" else loess) | ({} if method == "quantile" else {"ties": ties})
    refuse(f"is not an argument of the method {method!r}", **unused)
    if method == "quantile":
        return normalizeQuantiles(table, ties is not False)
    if method == "cyclicloess":
        given = {name: value for name, value in loess.items() if value is not None}
        return normalizeCyclicLoess(table, method=cyclic_method, **given)
    return like(table, stats.scale_normalize(by_sample(table))) if method == "scale" else table.copy()


def normalizeQuantiles(A: Any, ties: bool = True) -> pd.DataFrame:
    """Give every sample the mean of the samples' distributions.

    Args:
        A: Log expression, with a row for each gene. Missing values stay missing.
        ties: Whether equal values of a sample stay equal.

    Returns:
        The normalised values, as a table of genes by samples.

    >>> normalizeQuantiles([[1, 9], [2, 7], [3, 5]]).to_numpy().tolist()
    [[3.0, 6.0], [4.5, 4.5], [6.0, 3.0]]
    """
    table = as_table(A, "A")
    return like(table, stats.quantile_normalize(by_sample(table), ties=ties))


def normalizeCyclicLoess(
    x: Any,
    weights: Any = None,
    span: float = 0.7,
    adaptive_span: bool = False,
    iterations: int = 3,
    method: str = "fast",
) -> pd.DataFrame:
    """Remove smooth trends of the samples' differences along the genes' expression.

    Args:
        x: Log expression, with a row for each gene, or an EList.
        weights: How much each gene shapes the trends.
        span: The share of the genes that shape each point of a trend.
        adaptive_span: Whether to choose the span from the number of genes instead.
        iterations: How often to go through all samples.
        method: "fast" compares each sample with the mean of all. "pairs" and "affy" compare every pair.

    Returns:
        The normalised values, as a table of genes by samples.

    >>> normalizeCyclicLoess([[1, 3], [2, 6], [3, 9], [4, 12]], span=1).round(6).iloc[-1].tolist()
    [8.0, 8.0]
    """
    table = expression_table(x, "x")
    values = stats.cyclic_loess_normalize(
        by_sample(table),
        None if weights is None else per_label(weights, table.index, "weights", "genes"),
        span=None if adaptive_span else span,
        iterations=iterations,
        method=option(method, "method", ("fast", "affy", "pairs")),
    )
    return like(table, values)


def removeBatchEffect(
    x: Any,
    batch: Any = None,
    batch2: Any = None,
    covariates: Any = None,
    design: Any = None,
    group: Any = None,
    *,
    block: Any = None,
    correlation: float | None = None,
    weights: Any = None,
) -> pd.DataFrame:
    """Take the effects of batches out of log expression, for plots. For tests, put them in the design.

    Args:
        x: Log expression, or an EList. As in R, an EList's own weights and design are not used.
        batch: A label for each sample.
        batch2: A second such label, whose effects add to the first's.
        covariates: Numbers whose effects to remove: a vector, or a matrix with a row for each sample.
        design: The design matrix of the effects to keep. By default, one mean.
        group: A label for each sample whose effects to keep, in place of `design`.
        block: As for `lmFit`.
        correlation: As for `lmFit`.
        weights: As for `lmFit`.

    Returns:
        The corrected values, as a table of genes by samples.

    >>> removeBatchEffect([[1.0, 2, 11, 12]], batch=["a", "a", "b", "b"]).round(6).to_numpy()
    array([[6., 7., 6., 7.]])
    """
    table = expression_table(x, "x")
    samples, given = table.columns, {"batch": batch, "batch2": batch2}
    columns = [_sum_coded(labels, samples, name) for name, labels in given.items() if labels is not None]
    if covariates is not None:
        columns.append(as_design(covariates, samples, "covariates").to_numpy())
    if not columns:
        return table.copy()
    if group is not None:
        design = np.column_stack([np.ones(len(samples)), _sum_coded(group, samples, "group")])
    data, batches = Expression.of(table, design, weights), np.hstack(columns)
    effects = stats.batch_effects(
        data.values, data.model.matrix, batches, data.weights, **blocks(block, correlation, samples)
    )
    return like(table, stats.linear_residuals(by_sample(table), effects, batches))


def _sum_coded(labels: Any, samples: pd.Index, name: str) -> Floats:
    """R's `contr.sum`, so that what is left is the mean of the batches. Only levels that occur count."""
    codes = as_factor(labels, samples, name).codes
    if codes.min() < 0 or codes.max() < 1:
        raise InputError(f"{name} must have a label for every sample, and at least two different ones")
    return sum_coding(codes.max() + 1)[codes]


def avereps(x: Any, ID: Any = None) -> Any:
    """Average the rows that measure the same gene.

    Args:
        x: Log expression, or an EList, whose weights are averaged too.
        ID: The gene of each row. By default, the column `ID` of an EList's `genes`, or the names of the rows.

    Returns:
        A table or an EList with a row for each gene, in the order in which they first appear.

    >>> avereps([[1.0], [10], [3]], ID=["b", "a", "b"])
          0
    b   2.0
    a  10.0
    """
    table = expression_table(x, "x")
    if ID is None and isinstance(x, EList) and x.genes is not None and "ID" in x.genes:
        ID = x.genes["ID"]
    if ID is None and not is_labelled(table.index):
        raise InputError("avereps needs ID, because the rows have no names")
    labels = per_sample_labels(table.index if ID is None else ID, table.index, "ID", "genes")
    codes, names = pd.factorize(labels)
    if codes.min() < 0:  # As in R, the rows without a name are one gene.
        codes, names = pd.factorize(labels, use_na_sentinel=False)
    genes = pd.Index(np.asarray(names))
    genes = genes.map(level_label, na_action="ignore") if genes.dtype.kind in "iuf" else genes

    def averaged(values: pd.DataFrame) -> pd.DataFrame:
        means = stats.average_replicates(by_sample(values), codes)
        return pd.DataFrame(means.T, genes, table.columns, copy=False)

    if not isinstance(x, EList):
        return averaged(table)
    return x.copy(
        E=averaged(table),
        weights=None if x.weights is None else averaged(as_table(x.weights, "weights")),
        genes=None
        if x.genes is None
        else table_of(x.genes, table.index, "genes", "genes")[are_first(codes)].set_axis(genes),
    )
