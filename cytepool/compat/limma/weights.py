"""Precision weights: `voom` and its relatives, and the quality weights of samples."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.compat.arguments import (
    as_design,
    as_factor,
    blocks,
    like,
    option,
    per_sample_labels,
    per_value,
    table_of,
)
from cytepool.compat.base import model_matrix
from cytepool.compat.fields import Fields
from cytepool.compat.inputs import (
    CountData,
    Expression,
    Model,
    count_data,
    expression,
    expression_table,
    genes_of,
)
from cytepool.compat.limma.normalizing import normalizer
from cytepool.compat.objects import DGEList, EList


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
        normalize=normalizer(normalize_method),
        check_trend=False,
        **blocks(block, correlation, data.table.columns),
    )
    v = voom_list(counts, result, model.design, adaptive_span, save_plot)
    if prior is not None:
        v.weights /= prior.T
    return v


def voomWithQualityWeights(
    counts: Any,
    design: Any = None,
    lib_size: Any = None,
    normalize_method: str = "none",
    plot: bool = False,
    span: float = 0.5,
    adaptive_span: bool = False,
    var_design: Any = None,
    var_group: Any = None,
    method: str = "genebygene",
    maxiter: int = 50,
    tol: float = 1e-5,
    trace: bool = False,
    col: Any = None,
    *,
    block: Any = None,
    correlation: float | None = None,
    save_plot: bool = False,
) -> EList:
    """`voom`, with its weights multiplied by quality weights, which are low for noisy samples.

    Args:
        counts: As for `voom`.
        design: As for `voom`. Without it the quality weights ignore a DGEList's groups, as in R.
        lib_size: As for `voom`.
        normalize_method: As for `voom`.
        plot: Has no effect: nothing is drawn.
        span: As for `voom`.
        adaptive_span: As for `voom`.
        var_design: As for `arrayWeights`.
        var_group: As for `arrayWeights`.
        method: As for `arrayWeights`.
        maxiter: As for `arrayWeights`.
        tol: As for `arrayWeights`.
        trace: Has no effect: nothing is printed.
        col: Has no effect.
        block: As for `voom`.
        correlation: As for `voom`.
        save_plot: As for `voom`.

    Returns:
        The EList of `voom`, whose `targets` also has the column `sample.weights`.

    >>> counts = np.random.default_rng(0).poisson(np.arange(5, 405)[:, None], size=(400, 6))
    >>> list(voomWithQualityWeights(counts).targets)
    ['lib.size', 'sample.weights']
    """
    data = count_data(counts, lib_size)
    model, samples = voom_model(counts, design, data), data.table.columns
    _warn_of_unused(model.design if design is None else None)
    result = stats.voom_with_quality_weights(
        data.values,
        model.matrix,
        library_sizes=data.library_sizes,
        span=None if adaptive_span else span,
        normalize=normalizer(normalize_method),
        check_trend=False,
        quality_weights=quality_estimator(
            Model.of(design, samples), samples, var_design, var_group, 10, method, maxiter, tol
        ),
        **blocks(block, correlation, samples),
    )
    v = voom_list(counts, result, model.design, adaptive_span, save_plot)
    v.targets["sample.weights"] = result.sample_weights
    return v


def arrayWeights(
    object: Any,
    design: Any = None,
    weights: Any = None,
    var_design: Any = None,
    var_group: Any = None,
    prior_n: float = 10,
    method: str = "auto",
    maxiter: int = 50,
    tol: float = 1e-5,
    trace: bool = False,
) -> pd.Series:
    """Quality weights, which are low for samples with large residuals.

    Args:
        object: Log expression, or an EList, which brings its weights.
        design: The design matrix. By default one mean, even if an EList has a design, as in R.
        weights: Prior weights, as for `lmFit`. The result does not include them.
        var_design: A matrix, with a row for each sample, of which the log weights are a linear function.
        var_group: A label for each sample. Samples of one group share a weight. It replaces `var_design`.
        prior_n: How strongly the weights are shrunk towards 1, as a number of genes.
        method: "reml", which leaves out genes with a missing value; "genebygene"; or "auto", which is "reml"
            for complete values without weights.
        maxiter: The largest number of iterations of "reml".
        tol: "reml" stops once an iteration improves the fit by less than this.
        trace: Has no effect: nothing is printed.

    Returns:
        A weight for each sample. Their product is 1.

    >>> values = np.random.default_rng(0).normal(size=(2000, 5)) * [1, 1, 1, 1, 3]
    >>> int(arrayWeights(values).argmin())
    4
    """
    if design is None and isinstance(object, EList):
        _warn_of_unused(object.design)
        design = np.ones(object.shape[1])
    data = expression(object, "object", design, weights)
    samples = data.table.columns
    estimate = quality_estimator(data.model, samples, var_design, var_group, prior_n, method, maxiter, tol)
    return pd.Series(estimate(data.values, data.weights), samples)


def _warn_of_unused(design: Any) -> None:
    if np.ndim(design) == 2 and np.shape(design)[1] > 1:
        warnings.warn(
            "No design was given, so as in R the quality weights treat all samples as one group, and real "
            "differences between groups count as noise. Pass the design",
            stacklevel=3,
        )


def quality_estimator(
    model: Model,
    samples: pd.Index,
    var_design: Any,
    var_group: Any,
    prior_n: float,
    method: str = "auto",
    maxiter: int = 50,
    tol: float = 1e-5,
) -> Callable[[Floats, Floats | None], Floats]:
    """`stats.array_weights` with R's arguments, as a function of the values and their weights."""
    options: dict[str, Any] = {
        "method": option(method, "method", ("auto", "genebygene", "reml")),
        "group": None if var_group is None else per_sample_labels(var_group, samples, "var_group"),
        "variance_design": None
        if var_design is None
        else as_design(var_design, samples, "var_design").to_numpy(),
        "prior_features": prior_n,
        "max_steps": maxiter,
        "tolerance": tol,
    }
    if model.matrix.shape[1] == len(samples):
        return lambda *_: np.ones(len(samples))
    return lambda values, weights: stats.array_weights(values, model.matrix, weights, **options)


def vooma(
    y: Any,
    design: Any = None,
    block: Any = None,
    correlation: float | None = None,
    predictor: Any = None,
    span: float | None = None,
    legacy_span: bool = False,
    plot: bool = False,
    save_plot: bool = False,
) -> EList:
    """Precision weights for log expression that is not from counts, from its mean-variance trend.

    Args:
        y: Log expression without missing values, or an EList, whose weights are replaced.
        design: The design matrix. By default an EList's, or else one mean.
        block: As for `voom`.
        correlation: As for `voom`.
        predictor: A table like `y` of anything else that predicts each value's precision.
        span: The share of the genes that shape each point of the trend. By default, their number chooses it.
        legacy_span: Whether the default span is that of limma before 3.60.
        plot: Has no effect: nothing is drawn.
        save_plot: As for `voom`.

    Returns:
        An EList with `E`, `weights`, `design` and `span`.

    >>> values = np.random.default_rng(0).normal(np.linspace(1, 10, 400)[:, None], 1, (400, 6))
    >>> vooma(values).weights.shape
    (400, 6)
    """
    table = expression_table(y, "y")
    v = y.copy(weights=None) if isinstance(y, EList) else EList(E=table.copy())
    samples, design = v.columns, v.design if design is None else design
    data = Expression.of(table, pd.DataFrame({"GrandMean": 1.0}, samples) if design is None else design)
    result = stats.vooma(
        data.values,
        data.model.matrix,
        predictor=per_value(predictor, data.table, "predictor"),
        span="legacy" if span is None and legacy_span else span,
        **blocks(block, correlation, samples),
    )
    v.weights, v.design, v.span = like(data.table, result.weights), data.model.design, result.span
    x_label = "Average log-expression" if predictor is None else "Combined predictor"
    return v.copy(**plot_fields(result.trend, data.table.index, x_label)) if save_plot else v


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
    if not result.trend.curve_y.min() > 0:
        warnings.warn(
            "The mean-variance trend falls to zero or below. The weights there equal R's, but mean nothing: "
            "filter out the genes with few counts first",
            stacklevel=3,
        )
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


def plot_fields(
    trend: stats.MeanVarianceTrend, genes: pd.Index, x_label: str = "log2( count size + 0.5 )"
) -> dict[str, Fields]:
    """The points, the labels and the line of the mean-variance plot."""
    x, y = (pd.Series(each, genes)[trend.used] for each in (trend.mean_log_count, trend.sqrt_sd))
    along = np.sort(x)
    return {
        "voom_xy": Fields(x=x, y=y, xlab=x_label, ylab="Sqrt( standard deviation )"),
        "voom_line": Fields(x=along, y=np.interp(along, trend.curve_x, trend.curve_y)),
    }
