"""From counts to weighted log expression: the filter, the normalisation and voom."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.analyses.dataset import Dataset
from cytepool.analyses.model import block_codes, block_correlation, design_for, usable_samples
from cytepool.analyses.options import ModelOptions, VoomOptions
from cytepool.analyses.results import Part, Result
from cytepool.analyses.scales import library_sizes, require_counts
from cytepool.analyses.summaries import Line, weight_range
from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.formula import Design

_FILTER_RULE = "too few counts (filterByExpr)"
_CELLS_FROM_SAMPLES, _CELLS_BELOW_SHARE = 100, 0.1
"""Samples are probably single cells if they are this many, and the filter keeps under this share."""


@dataclass(frozen=True, eq=False, repr=False)
class Weighting:
    """How voom weighted a dataset.

    Attributes:
        design: The model behind the filter and the weights.
        model: The options that every analysis takes.
        options: voom's own options.
        normalization: The method behind `norm_factors`, or "given" if they came with the data.
        library_sizes: Those of the features kept, without the factors.
        norm_factors: The normalisation factors.
        correlation: The correlation within blocks that the second pass used, if there are blocks.
        result: The arrays, the span, the trend and any quality weights.
    """

    design: Design
    model: ModelOptions
    options: VoomOptions
    normalization: str
    library_sizes: Floats
    norm_factors: Floats
    correlation: float | None
    result: stats.VoomResult

    def lines(self, design: Design) -> Iterator[Line]:
        """The lines of the summary of an analysis with this `design`."""
        steps = [f"voom with span {self.result.span:.3g}", f"normalisation {self.normalization}"]
        if self.design.formula != design.formula:
            steps.append(f"formula {self.design.formula}")
        if self.options.quantile_normalize:
            steps.append("quantile normalised")
        if self.correlation is not None:
            steps.append(f"two passes with blocks of {self.model.block}")
        yield "Weights", ", ".join(steps)
        if self.result.sample_weights is not None:
            yield "Weights", weight_range(self.result.sample_weights)

    def resolved(self) -> dict[str, Any]:
        """What the defaults came to."""
        return {
            "formula": str(self.design.formula),
            "normalization": self.normalization,
            "span": self.result.span,
        }


@dataclass(frozen=True, eq=False, repr=False)
class WeightedExpression(Result[Part]):
    """The result of `voom`. Hand it to `limma`, `dream` or `variance_partitioning`.

    Its tables are features by samples, and read-only.

    >>> from cytepool import simulate, voom
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> voom(study.counts, "~ group", samples=study.samples).log_cpm.shape
    (200, 24)
    """

    title = "Log counts per million with precision weights"

    @property
    def weighting(self) -> Weighting:
        """How the weights were made, with the span, the trend and the correlation within blocks."""
        assert self.part.data.weighting is not None
        return self.part.data.weighting

    @property
    def log_cpm(self) -> pd.DataFrame:
        """The log2 counts per million."""
        return self.part.data.labelled(self.weighting.result.log_cpm)

    @property
    def weights(self) -> pd.DataFrame:
        """The precision weight of each of them."""
        return self.part.data.labelled(self.weighting.result.weights)

    @property
    def libraries(self) -> pd.DataFrame:
        """Each sample's `library_size`, `norm_factor` and, if it was estimated, `quality_weight`."""
        weighting = self.weighting
        columns = {"library_size": weighting.library_sizes, "norm_factor": weighting.norm_factors}
        if weighting.result.sample_weights is not None:
            columns["quality_weight"] = weighting.result.sample_weights
        return pd.DataFrame(columns, index=self.part.data.samples.index)


def counts_to_weights(data: Dataset, model: ModelOptions, options: VoomOptions) -> Part:
    """voom on one study."""
    data, design, _ = design_for(usable_samples(data, model), model.formula)
    return Part(weigh(data, design, model, options), design, model)


def weigh(data: Dataset, design: Design, model: ModelOptions, options: VoomOptions) -> Dataset:
    """The counts' log values and weights, by `design` or else by the weights' own formula."""
    if options.formula is not None:
        data, design, _ = design_for(data, options.formula)
    block = block_codes(data, model, options.formula or model.formula)
    require_counts(data, check_scale=model.check_scale)
    data, normalization = _normalized(data, design, model, options)
    assert data.library_sizes is not None
    assert data.norm_factors is not None
    voom = partial(
        _voom_function(design, options),
        data.values,
        design,
        library_sizes=data.library_sizes,
        norm_factors=data.norm_factors,
        span=options.span,
        weights=data.weights,
        n_threads=model.n_threads,
    )
    correlation = model.correlation
    if block is not None and correlation is None:
        first = voom()
        correlation, _ = block_correlation(
            replace(data, values=first.log_cpm, weights=first.weights), design, block, model
        )
        del first
    result = voom() if block is None else voom(block=block, correlation=correlation)
    weighting = Weighting(
        design, model, options, normalization, data.library_sizes, data.norm_factors, correlation, result
    )
    return replace(data, values=result.log_cpm, weights=result.weights, is_log=True, weighting=weighting)


def _voom_function(design: Design, options: VoomOptions) -> Any:
    if not design.random_terms:
        function = stats.voom_with_quality_weights if options.quality_weights else stats.voom
        return partial(function, quantile_normalize=options.quantile_normalize)
    if options.quality_weights or options.quantile_normalize:
        raise InputError(
            "voom has quality weights and quantile normalisation only for a formula without random terms. "
            "Give voom such a formula, and dream the full one. In one call, "
            "that is voom_formula (--voom-formula)"
        )
    return stats.voom_with_dream_weights


def _normalized(
    data: Dataset, design: Design, model: ModelOptions, options: VoomOptions
) -> tuple[Dataset, str]:
    """The features that pass the filter, with library sizes and factors, and the factors' method.

    Factors that came with the data belong to its library sizes, so those are then not counted again.
    """
    data = replace(data, values=np.ascontiguousarray(data.values))
    from_file = data.cell_type is None
    factors = data.norm_factors if options.normalization == "TMM" or not from_file else None
    sizes = library_sizes(data, model.n_threads) if data.library_sizes is None else data.library_sizes
    if options.filter_features:
        effective = sizes if factors is None else sizes * factors
        keep = stats.filter_by_expression(
            data.values, design.matrix, library_sizes=effective, n_threads=model.n_threads
        )
        if keep.sum() < 2 <= len(keep):
            raise InputError(
                f"Only {keep.sum()} of {len(keep):,} features have enough counts to pass the filter. "
                "To keep them all, pass filter_features=False (--no-filter-features)"
            )
        if from_file and len(sizes) >= _CELLS_FROM_SAMPLES and keep.mean() < _CELLS_BELOW_SHARE:
            data = data.with_note(
                f"Only {keep.mean():.1%} of the features pass the filter. If the samples are single cells, "
                "sum them with pseudobulk first: cells of one donor are not replicates"
            )
        data = data.keep_features(keep, _FILTER_RULE)
        sizes = library_sizes(data, model.n_threads) if factors is None else sizes
    data = replace(data, library_sizes=sizes)
    if factors is not None:
        return data, "given" if from_file else options.normalization
    factors = stats.normalization_factors(
        data.values, options.normalization, library_sizes=sizes, n_threads=model.n_threads
    )
    return replace(data, norm_factors=factors), options.normalization
