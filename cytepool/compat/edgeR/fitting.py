"""From counts to linear models in one call: `voomLmFit`."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.compat.arguments import like, per_sample_labels, per_value, table_of
from cytepool.compat.inputs import Expression, count_data, genes_of
from cytepool.compat.limma.fitting import least_squares_object
from cytepool.compat.limma.normalizing import normalizer
from cytepool.compat.limma.weights import plot_fields, quality_estimator, voom_model
from cytepool.compat.objects import DGEList, EList, MArrayLM


def voomLmFit(
    counts: Any,
    design: Any = None,
    block: Any = None,
    prior_weights: Any = None,
    sample_weights: bool = False,
    var_design: Any = None,
    var_group: Any = None,
    prior_n: float = 10,
    lib_size: Any = None,
    normalize_method: str = "none",
    span: float = 0.5,
    adaptive_span: bool = False,
    plot: bool = False,
    save_plot: bool = False,
    keep_EList: bool = True,
) -> MArrayLM:
    """`voom` and `lmFit` in one. A group in which a gene has only zeros is left out of the gene's variance.

    Args:
        counts: As for `voom`.
        design: As for `voom`.
        block: A label for each sample. The correlation within blocks is estimated.
        prior_weights: Positive weights for each count, sample or gene, which multiply voom's.
        sample_weights: Whether to estimate quality weights of the samples.
        var_design: As for `arrayWeights`. It implies `sample_weights`.
        var_group: As for `arrayWeights`. It implies `sample_weights` too.
        prior_n: As for `arrayWeights`.
        lib_size: As for `voom`, but a DGEList's offsets give the default: as in R, those of its first gene.
        normalize_method: As for `voom`.
        span: As for `voom`.
        adaptive_span: As for `voom`.
        plot: Has no effect: nothing is drawn.
        save_plot: As for `voom`.
        keep_EList: Whether to keep the log counts per million and their weights, as the field `EList`.

    Returns:
        The fits, with `targets`. Quality weights are its column `sample.weight`.

    >>> counts = np.random.default_rng(0).poisson(np.arange(5, 405)[:, None], size=(400, 6))
    >>> counts[0, :3] = 0
    >>> voomLmFit(DGEList(counts, group=list("aaabbb"))).df_residual[:2].tolist()
    [2.0, 4.0]
    """
    if isinstance(counts, DGEList) and counts.offset is not None and lib_size is None:
        offsets = np.asarray(per_value(counts.offset, count_data(counts).table, "offset"))
        lib_size = np.exp(offsets if offsets.ndim == 1 else offsets[:, 0])
        if offsets.ndim > 1 and np.ptp(offsets, axis=1).any():
            warnings.warn(
                "As in R, the first gene's offsets are taken for the library sizes of all genes. Pass "
                "lib_size, or use cytepool.limma_voom, which gives each gene its own",
                stacklevel=2,
            )
    data = count_data(counts, lib_size)
    table, samples, model = data.table, data.table.columns, voom_model(counts, design, data)
    block = None if block is None else per_sample_labels(block, samples, "block")
    has_quality = sample_weights or var_design is not None or var_group is not None
    result = stats.voom_linear_model(
        data.values,
        model.matrix,
        library_sizes=data.library_sizes,
        span=None if adaptive_span else span,
        weights=per_value(prior_weights, table, "prior_weights"),
        block=block,
        quality_weights=quality_estimator(model, samples, var_design, var_group, prior_n)
        if has_quality
        else None,
        normalize=normalizer(normalize_method),
    )
    v, genes = result.voom, genes_of(counts, table.index)
    fit = least_squares_object(
        Expression(table, v.log_cpm, v.weights, model, genes),
        result.fit,
        result.residual_variance,
        result.residual_df,
    )
    if block is not None:
        fit.ndups, fit.spacing, fit.correlation = 1, 1, result.correlation
        fit.block = pd.Series(block, samples, copy=True)
    if isinstance(counts, DGEList):
        fit.targets = table_of(counts.samples, samples, "samples", "samples")
    else:
        fit.targets = pd.DataFrame({"lib.size": v.library_sizes}, samples)
    if has_quality:
        fit.targets["sample.weight"] = v.sample_weights
    for name, value in plot_fields(v.trend, table.index).items() if save_plot else ():
        setattr(fit, name, value)
    if keep_EList:
        fit.EList = EList(
            E=like(table, v.log_cpm), weights=like(table, v.weights), genes=genes_of(counts, table.index)
        )
    return fit
