"""voom's step: from normalised counts to log expression with precision weights."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from cytepool import stats
from cytepool.errors import InputError
from cytepool.formula import Design, Formula
from cytepool.options import VoomOptions
from cytepool.study.blocks import block_codes, block_correlation
from cytepool.study.dataset import Dataset, Weighting
from cytepool.study.designs import design_for
from cytepool.study.libraries import filtered_and_normalized
from cytepool.study.samples import weights_formula
from cytepool.study.scales import require_counts


def weigh(
    data: Dataset,
    formula: Formula,
    design: Design,
    options: VoomOptions,
    require_limits: Callable[[int], None] | None = None,
) -> Dataset:
    """The counts' log values and weights, by the design of `formula` or else by `voom_formula`.

    `require_limits` is told how many features pass the filter before any is fitted, and may refuse them.
    """
    if (second := weights_formula(formula, options)) is not formula:
        data, design, _ = design_for(data, second)
    block, function = block_codes(data, second, options), _voom_function(design, options)
    require_counts(data, check_scale=options["check_scale"])
    data, normalization = filtered_and_normalized(data, design, options)
    if require_limits is not None:
        require_limits(len(data.features))
    voom = partial(
        function,
        data.values,
        design,
        library_sizes=data.library_sizes,
        norm_factors=data.norm_factors,
        span=options["span"],
        weights=data.weights,
        n_threads=options["n_threads"],
    )
    correlation = options["correlation"]
    if block is not None and correlation is None:
        first = voom()
        correlation, _ = block_correlation(
            replace(data, values=first.log_cpm, weights=first.weights), design, block, options
        )
        del first
    result = voom() if block is None else voom(block=block, correlation=correlation)
    weighting = Weighting(design, options, normalization, correlation, result)
    detected = None if data.values.all() else data.values > 0
    return replace(
        data,
        detected=detected,
        values=result.log_cpm,
        weights=result.weights,
        is_log=True,
        weighting=weighting,
    )


def _voom_function(design: Design, options: VoomOptions) -> Any:
    if not design.random_terms:
        function = stats.voom_with_quality_weights if options["quality_weights"] else stats.voom
        return partial(function, quantile_normalize=options["quantile_normalize"])
    if options["quality_weights"] or options["quantile_normalize"]:
        raise InputError(
            "voom has quality weights and quantile normalisation only for a formula without random terms. "
            "Give voom such a formula, and dream the full one. In one call, "
            "that is voom_formula (--voom-formula)"
        )
    return partial(stats.voom_with_dream_weights, depth_correction=options["depth_correction"])
