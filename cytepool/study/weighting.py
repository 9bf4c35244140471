"""Precision weights: voom's for normalised counts, and quality weights for log expression."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.formula import Design, Formula
from cytepool.options import SampleOptions, VoomOptions, among, resolve
from cytepool.stats.numerics import constants
from cytepool.study.dataset import Dataset, Weighting
from cytepool.study.designs import block_codes, block_correlation, design_for
from cytepool.study.samples import weights_formula
from cytepool.study.supplied_weights import multiply_weights


def default_voom_options(options: Mapping[str, Any]) -> VoomOptions:
    """How voom weights a cube for an analysis of log expression, which adjusts the values afterwards."""
    return resolve(
        VoomOptions, among(VoomOptions, options) | {"quality_weights": False, "quantile_normalize": False}
    )


def weights_design(
    data: Dataset, formula: Formula, design: Design, options: VoomOptions
) -> tuple[Dataset, Design]:
    """The data and the design behind the filter and the weights: that of `voom_formula`, or `design`."""
    second = weights_formula(formula, options)
    return (data, design) if second is formula else design_for(data, second)[:2]


def voom_weights(data: Dataset, formula: Formula, design: Design, options: VoomOptions) -> Dataset:
    """Normalised counts as log counts per million with precision weights, by the `weights_design`.

    If the correlation within blocks is to be estimated, voom runs twice.
    """
    block, function = (
        block_codes(data, weights_formula(formula, options), options),
        _voom_function(design, options),
    )
    voom = partial(
        function,
        data.values,
        design,
        **_libraries(data),
        span=options["span"],
        weights=data.weights,
        correct_low_counts=options["centering"],
        n_threads=options["n_threads"],
    )
    correlation = options["correlation"]
    if block is not None and correlation is None:
        first = voom()
        _, correlation = block_correlation(
            replace(data, values=first.log_cpm, weights=first.weights), design, block, options
        )
        del first
    result = voom() if block is None else voom(block=block, correlation=correlation)
    weighting = Weighting(design, options, data.normalization, correlation, result, data.offsets is not None)
    detected = None if data.values.all() else data.values > 0
    return replace(
        data,
        detected=detected,
        offsets=None,
        values=result.log_cpm,
        weights=result.weights,
        is_log=True,
        weighting=weighting,
    )


def has_low_counts(data: Dataset) -> bool:
    """Whether voom weighted the data, and many of the genes had only a few counts."""
    if data.weighting is None:
        return False
    voom = data.weighting.result
    is_low = voom.trend.mean_log_count + voom.depth_shift < np.log2(constants.LOW_COUNT)
    return bool(is_low.mean() > constants.LOW_COUNT_SHARE)


def most_prior_df(data: Dataset, design: Design) -> float:
    """The limit on the prior df of low counts, if some groups of the design are far deeper than others.

    The logarithm of a low count is skewed. That cancels from a comparison of equally deep groups. Otherwise
    the statistic has a long tail, and needs a t distribution that has one too.
    """
    if data.library_sizes is None:
        return np.inf
    depths = design.matrix @ np.linalg.lstsq(design.matrix, np.log(data.library_sizes), rcond=None)[0]
    return constants.SKEWED_PRIOR_DF if np.ptp(depths) > np.log(constants.UNEVEN_GROUPS) else np.inf


def adjust_log_values(data: Dataset, design: Design, options: SampleOptions) -> tuple[Dataset, Floats | None]:
    """Log expression after any quantile normalisation and quality weights, and those weights."""
    n_threads = options["n_threads"]
    if options["quantile_normalize"]:
        data = replace(data, values=stats.quantile_normalize(data.values, n_threads=n_threads))
        data = data.with_note("The values are quantile normalised")
    if not options["quality_weights"]:
        return data, None
    quality = stats.array_weights(data.values, design.fixed_only(), data.weights, n_threads=n_threads)
    return replace(data, weights=multiply_weights(data.weights, quality)), quality


def _libraries(data: Dataset) -> dict[str, Any]:
    """The arguments of voom that say how large the libraries are."""
    if data.offsets is None:
        return {"library_sizes": data.library_sizes, "norm_factors": data.norm_factors}
    assert data.library_sizes is not None
    assert data.norm_factors is not None
    return {"offsets": data.offsets + np.log(data.library_sizes * data.norm_factors)[:, None]}


def _voom_function(design: Design, options: VoomOptions) -> Any:
    if not design.random_terms:
        function = stats.voom_with_quality_weights if options["quality_weights"] else stats.voom
        return partial(function, quantile_normalize=options["quantile_normalize"])
    if options["quality_weights"] or options["quantile_normalize"]:
        raise InputError(
            "voom has quality weights and quantile normalisation only for a formula without random terms. "
            "Give the formula without them as voom_formula (--voom-formula), or call voom with that formula "
            "and then dream with the full one"
        )
    return partial(stats.voom_with_dream_weights, depth_correction=options["depth_correction"])
