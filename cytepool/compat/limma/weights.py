"""Precision weights: `voom` and its relatives, and the quality weights of samples."""

from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.compat.arguments import as_factor, like, option, per_sample_labels, per_value, table_of
from cytepool.compat.base import model_matrix
from cytepool.compat.inputs import CountData, Model, count_data, genes_of
from cytepool.compat.objects import DGEList, EList, Fields


def voom(
    counts: Any,
    design: Any = None,
    lib_size: Any = None,
    normalize_method: str = "none",
    block: Any = None,
    correlation: float | None = None,
    weights: Any = None,
    span: float = 0.5,
    adaptive_span: bool = False,
    plot: bool = False,
    save_plot: bool = False,
) -> EList:
    """Log2 counts per million, with precision weights from their mean-variance trend.

    Args:
        counts: Counts, or a DGEList.
        design: The design matrix. By default, a DGEList's groups, or else one mean.
        lib_size: The library sizes. By default the totals, or a DGEList's times its factors.
        normalize_method: A method of `normalizeBetweenArrays`, for the log counts per million.
        block: A label for each sample. Samples of one block are correlated.
        correlation: That correlation, from `duplicateCorrelation`.
        weights: Positive prior weights for the fits behind the trend. As in R, the result leaves them out.
        span: The share of the genes that shape each point of the trend.
        adaptive_span: Whether to choose the span from the number of genes instead.
        plot: Has no effect: nothing is drawn.
        save_plot: Whether to keep the points and the line of R's plot, as `voom_xy` and `voom_line`.

    Returns:
        An EList with `E`, `weights`, `design`, `targets`, and any `genes`.

    >>> counts = np.random.default_rng(0).poisson(np.arange(5, 405)[:, None], size=(400, 6))
    >>> voom(counts).weights.shape
    (400, 6)
    """
    data = count_data(counts, lib_size)
    model, prior = voom_model(counts, design, data), per_value(weights, data.table, "weights")
    result = stats.voom(
        data.values,
        model.matrix,
        library_sizes=data.library_sizes,
        span=None if adaptive_span else span,
        weights=prior,
        quantile_normalize=option(normalize_method, "normalize_method", ("none", "quantile")) == "quantile",
        **blocks(block, correlation, data.table.columns),
    )
    v = voom_list(counts, result, model.design, adaptive_span, save_plot)
    if prior is not None:
        v.weights /= prior.T
    return v


def blocks(block: Any, correlation: float | None, samples: pd.Index) -> dict[str, Any]:
    """The arguments of `cytepool.stats` for a block. As in R, a correlation alone applies to nothing."""
    if block is None:
        return {}
    return {"block": per_sample_labels(block, samples, "block"), "correlation": correlation}


def voom_model(counts: Any, design: Any, data: CountData) -> Model:
    """The design, or the one that voom takes by default."""
    samples = data.table.columns
    if design is None and isinstance(counts, DGEList):
        group = as_factor(counts.samples["group"], samples, "group")
        if len(group.categories) > 1:
            design = model_matrix("~ group", pd.DataFrame({"group": group}, samples))
    return Model.of(pd.DataFrame({"GrandMean": 1.0}, samples) if design is None else design, samples)


def voom_list(counts: Any, result: stats.VoomResult, design: Any, keep_span: bool, save_plot: bool) -> EList:
    """The EList of a result that nothing else holds, with the annotation of the counts that it is from."""
    table = count_data(counts).table
    targets = table_of(
        counts.samples if isinstance(counts, DGEList) else None, table.columns, "samples", "samples"
    )
    return EList(
        genes=genes_of(counts, table.index),
        targets=targets.assign(**{"lib.size": result.library_sizes.copy()}),
        E=like(table, result.log_cpm),
        weights=like(table, result.weights),
        design=design,
        span=result.span if keep_span else None,
        **(plot_fields(result.trend, table.index) if save_plot else {}),
    )


def plot_fields(trend: stats.MeanVarianceTrend, genes: pd.Index) -> dict[str, Fields]:
    """The points and the line of the mean-variance plot."""
    x, y = (pd.Series(each, genes)[trend.used] for each in (trend.mean_log_count, trend.sqrt_sd))
    along = np.sort(x)
    return {
        "voom_xy": Fields(x=x, y=y),
        "voom_line": Fields(x=along, y=np.interp(along, trend.curve_x, trend.curve_y)),
    }
