"""Which features have enough counts, and how large each library is."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from cytepool.errors import InputError, listing
from cytepool.formula import Design, Formula
from cytepool.options import DreamletOptions, VoomOptions, resolve
from cytepool.stats.counts.libraries import checked_counts
from cytepool.stats.numerics.transposition import c_ordered
from cytepool.study.dataset import Dataset
from cytepool.study.designs import design_for
from cytepool.study.samples import usable_samples, weights_formula
from cytepool.study.scales import require_counts

_FILTER_RULE = "too few counts (filterByExpr)"
_THRESHOLDS = ("min_count", "min_prop", "min_total_count", "large_n")


def filter_features(data: Dataset, design: Design, options: VoomOptions) -> Dataset:
    """The features that pass `filterByExpr`, with the size of each library.

    The libraries are counted again afterwards, unless there are normalisation factors already, which belong
    to the sizes that they were made for.
    """
    n_threads = options["n_threads"]
    require_counts(data, check_scale=options["check_scale"])
    data = replace(data, values=c_ordered(data.values, n_threads))
    if data.normalization == "given" and options["normalization"] != "TMM":
        data = replace(data, norm_factors=None)
    sizes = _library_sizes(data, n_threads) if data.library_sizes is None else data.library_sizes
    if options["filter_features"]:
        keep = expressed(
            data, design, sizes if data.norm_factors is None else sizes * data.norm_factors, options
        )
        if keep.sum() < 2 <= len(keep):
            raise InputError(
                f"Only {keep.sum()} of {len(keep):,} features have enough counts to pass the filter. "
                "Lower min_count or, to keep them all, pass filter_features=False (--no-filter-features)"
            )
        data = data.keep_features(keep, _FILTER_RULE)
        sizes = _library_sizes(data, n_threads) if data.norm_factors is None else sizes
    return replace(data, library_sizes=sizes)


def normalize_libraries(data: Dataset, options: Mapping[str, Any]) -> Dataset:
    """The data with a normalisation factor for each library, unless it has them: `calcNormFactors`."""
    if data.norm_factors is not None:
        return data
    method = options["normalization"]
    factors = stats.normalization_factors(
        data.values, method, library_sizes=data.library_sizes, n_threads=options["n_threads"]
    )
    return replace(data, norm_factors=factors, normalization=method)


def dreamlet_libraries(data: Dataset, formula: Formula, options: DreamletOptions) -> Dataset:
    """A cell type as in R's `processAssays`: normalised on every feature and sample, and then filtered."""
    sizes = data.values.sum(axis=1, dtype=np.float64)
    data = normalize_libraries(replace(data, library_sizes=sizes), options)
    keep = data.values.any(axis=0) & expressed(data, None, sizes * data.norm_factors, options)
    if options["design_filter"]:
        keep |= _passes_design_filter(data, formula, options)
    if keep.sum() < 2:
        raise InputError("Fewer than 2 features pass the expression filter. Lower min_count or min_prop")
    return data.keep_features(keep, "too few counts")


def _passes_design_filter(data: Dataset, formula: Formula, options: DreamletOptions) -> Flags:
    """The features that `dream_voom` would keep, at its thresholds or at any stricter ones given."""
    data = usable_samples(data, formula, {**options, "weights": None})
    data, design, _ = design_for(data, weights_formula(formula, options))
    usual = resolve(VoomOptions, {})
    strictest = {
        "min_count": max(options["min_count"], usual["min_count"]),
        "min_prop": max(options["min_prop"], usual["min_prop"]),
    }
    assert data.library_sizes is not None
    return expressed(data, design, data.library_sizes, {**options, **strictest})


def expressed(data: Dataset, design: Design | None, sizes: Floats, options: Mapping[str, Any]) -> Flags:
    """Which features pass `filterByExpr` at the options' thresholds. No design means one group."""
    thresholds = {name: options[name] for name in _THRESHOLDS}
    matrix = None if design is None else design.matrix
    return stats.filter_by_expression(
        data.values, matrix, library_sizes=sizes, n_threads=options["n_threads"], **thresholds
    )


def _library_sizes(data: Dataset, n_threads: int | None) -> Floats:
    """Each sample's total count, which must not be zero."""
    empty = data.values.max(axis=1) == 0
    if empty.any():
        raise InputError(
            f"The samples {listing(data.samples.index[empty])} have no counts in the features analysed. "
            "Leave them out of the data"
        )
    return checked_counts(data.values, n_threads=n_threads).library_sizes
