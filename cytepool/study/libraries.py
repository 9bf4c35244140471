"""Which features have enough counts, and how large each library is."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cytepool import stats
from cytepool.arrays import Flags, Floats
from cytepool.errors import InputError, listing
from cytepool.formula import Design
from cytepool.options import VoomOptions
from cytepool.stats.counts.libraries import checked_counts
from cytepool.stats.numerics.transposition import c_ordered
from cytepool.study.dataset import Dataset

_FILTER_RULE = "too few counts (filterByExpr)"
_THRESHOLDS = ("min_count", "min_prop", "min_total_count", "large_n")


def filtered_and_normalized(data: Dataset, design: Design, options: VoomOptions) -> tuple[Dataset, str]:
    """The features that pass the filter, with library sizes and factors, and the factors' method.

    Factors that came with the data belong to its library sizes, so those are then not counted again.
    """
    method, n_threads = options["normalization"], options["n_threads"]
    data = replace(data, values=c_ordered(data.values, n_threads))
    from_file = data.cell_type is None
    factors = data.norm_factors if method == "TMM" or not from_file else None
    sizes = _library_sizes(data, n_threads) if data.library_sizes is None else data.library_sizes
    if options["filter_features"]:
        effective = sizes if factors is None else sizes * factors
        keep = expressed(data, design, effective, options)
        if keep.sum() < 2 <= len(keep):
            raise InputError(
                f"Only {keep.sum()} of {len(keep):,} features have enough counts to pass the filter. "
                "Lower min_count or, to keep them all, pass filter_features=False (--no-filter-features)"
            )
        data = data.keep_features(keep, _FILTER_RULE)
        sizes = _library_sizes(data, n_threads) if factors is None else sizes
    data = replace(data, library_sizes=sizes)
    if factors is not None:
        return data, "given" if from_file else method
    factors = stats.normalization_factors(data.values, method, library_sizes=sizes, n_threads=n_threads)
    return replace(data, norm_factors=factors), method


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
