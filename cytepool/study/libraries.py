"""Which genes have enough counts, and how large each library is."""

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
_THRESHOLDS = ("min_count", "min_total_count", "large_n", "min_prop")


def filter_features(data: Dataset, design: Design, options: VoomOptions) -> Dataset:
    """The features that pass the filter, with the size of each library.

    The libraries are counted again afterwards, unless their sizes were given, or there are normalisation
    factors already, which belong to the sizes that they were made for.
    """
    n_threads = options["n_threads"]
    require_counts(data, check_scale=options["check_scale"])
    data = replace(data, values=c_ordered(data.values, n_threads))
    sizes = _library_sizes(data, n_threads) if data.library_sizes is None else data.library_sizes
    if options["filter_features"]:
        keep = expressed(
            data, design, sizes if data.norm_factors is None else sizes * data.norm_factors, options
        )
        if keep.sum() < 2 <= len(keep):
            raise InputError(
                f"Only {keep.sum()} of {len(keep):,} genes have enough counts to pass the filter. Lower "
                "min_count or, to keep them all, pass filter_features=False (--no-filter-features)"
            )
        data = data.keep_features(keep, _FILTER_RULE)
        if data.norm_factors is None and not data.keeps_library_sizes:
            sizes = _library_sizes(data, n_threads)
    return replace(data, library_sizes=sizes)


def normalize_libraries(data: Dataset, design: Design | None, options: Mapping[str, Any]) -> Dataset:
    """The data with a normalisation factor for each library, unless it has them: `calcNormFactors`.

    With `centering`, the factors also centre the terms of the design.
    """
    if data.norm_factors is not None:
        return data
    method, counts = options["normalization"], data.values
    if data.offsets is not None:  # What is normalised is the corrected counts, as tximport advises.
        counts = counts * np.exp(-data.offsets)
        data = data if data.keeps_library_sizes else replace(data, library_sizes=counts.sum(axis=1))
    arguments: Any = {"library_sizes": data.library_sizes, "n_threads": options["n_threads"]}
    if not centers_factors(method, options):
        factors = stats.normalization_factors(counts, method, **arguments)
        return replace(data, norm_factors=factors, normalization=method)
    found = stats.centered_factors(counts, design, method, **arguments)
    return replace(data, norm_factors=found.factors, normalization=method, shifts=found.shifts)


def centers_factors(method: str, options: Mapping[str, Any]) -> bool:
    """Whether `centering` has a say in factors of this method. It has none in a scale that the user chose."""
    is_chosen = method in ("none", "given") or options.get("quantile_normalize")
    return bool(options.get("centering")) and not is_chosen


def dreamlet_libraries(data: Dataset, formula: Formula, options: DreamletOptions) -> Dataset:
    """The genes of a cell type that pass dreamlet's filter, with libraries that count every gene.

    Without `centering` the libraries are normalised first, on every gene and sample, as in `processAssays`.
    """
    sizes = data.values.sum(axis=1, dtype=np.float64) if data.library_sizes is None else data.library_sizes
    data = replace(data, library_sizes=sizes)
    if not options["centering"]:
        data = normalize_libraries(data, None, options)
        assert data.norm_factors is not None
        sizes = sizes * data.norm_factors
    keep = data.values.any(axis=0) & expressed(data, None, sizes, options, DreamletOptions)
    if options["design_filter"]:
        keep |= _passes_design_filter(data, formula, options)
    if keep.sum() < 2:
        raise InputError("Fewer than 2 genes pass the expression filter. Lower min_count or min_prop")
    return data.keep_features(keep, "too few counts")


def _passes_design_filter(data: Dataset, formula: Formula, options: DreamletOptions) -> Flags:
    """The features that pass `filterByExpr` for the design, at its own thresholds or any stricter given."""
    data = usable_samples(data, formula, {**options, "weights": None})
    data, design, _ = design_for(data, weights_formula(formula, options))
    given, usual = thresholds(options, DreamletOptions), resolve(VoomOptions, {"like_r": True})
    strictest = {name: max(given[name], usual[name]) for name in ("min_count", "min_prop")}
    assert data.library_sizes is not None
    return expressed(data, design, data.library_sizes, {**options, **strictest})


def expressed(
    data: Dataset, design: Design | None, sizes: Floats, options: Mapping[str, Any], group: type = VoomOptions
) -> Flags:
    """Which features pass the filter under these options of `group`. No design means one group of samples."""
    limits, matrix = thresholds(options, group), None if design is None else design.matrix
    arguments: Any = {"library_sizes": sizes, "n_threads": options["n_threads"]}
    keep = stats.filter_by_expression(data.values, matrix, **arguments, **limits)
    if keeps_low_counts(options):
        keep |= stats.filter_by_pooled_count(
            data.values, **arguments, min_total_count=limits["min_total_count"]
        )
    return keep


def thresholds(options: Mapping[str, Any], group: type) -> dict[str, Any]:
    """Those of `filterByExpr`: as given or, where they are not set, as R has them for `group`."""
    in_r = resolve(group, {"like_r": True})
    return {name: in_r[name] if options[name] is None else options[name] for name in _THRESHOLDS}


def keeps_low_counts(options: Mapping[str, Any]) -> bool:
    """Whether the filter also keeps genes by their pooled count. A threshold that the user sets wins."""
    return options["min_count"] is None and options["min_prop"] is None


def _library_sizes(data: Dataset, n_threads: int | None) -> Floats:
    """Each sample's total count, which must not be zero."""
    empty = data.values.max(axis=1) == 0
    if empty.any():
        raise InputError(
            f"The samples {listing(data.samples.index[empty])} have no counts in the genes analysed. Leave "
            "them out of the data"
        )
    return checked_counts(data.values, n_threads=n_threads).library_sizes
