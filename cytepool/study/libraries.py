"""Which features have enough counts, and how large each library is."""

from dataclasses import replace

import numpy as np

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.formula import Design
from cytepool.messages import listing
from cytepool.options import VoomOptions
from cytepool.stats.counts.libraries import checked_counts
from cytepool.study.dataset import Dataset

_FILTER_RULE = "too few counts (filterByExpr)"
_CELLS_FROM_SAMPLES, _CELLS_BELOW_SHARE = 100, 0.1
"""Samples are probably single cells if they are this many, and the filter keeps under this share."""


def filtered_and_normalized(data: Dataset, design: Design, options: VoomOptions) -> tuple[Dataset, str]:
    """The features that pass the filter, with library sizes and factors, and the factors' method.

    Factors that came with the data belong to its library sizes, so those are then not counted again.
    """
    method, n_threads = options["normalization"], options["n_threads"]
    data = replace(data, values=np.ascontiguousarray(data.values))
    from_file = data.cell_type is None
    factors = data.norm_factors if method == "TMM" or not from_file else None
    sizes = _library_sizes(data, n_threads) if data.library_sizes is None else data.library_sizes
    if options["filter_features"]:
        effective = sizes if factors is None else sizes * factors
        keep = stats.filter_by_expression(
            data.values, design.matrix, library_sizes=effective, n_threads=n_threads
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
        sizes = _library_sizes(data, n_threads) if factors is None else sizes
    data = replace(data, library_sizes=sizes)
    if factors is not None:
        return data, "given" if from_file else method
    factors = stats.normalization_factors(data.values, method, library_sizes=sizes, n_threads=n_threads)
    return replace(data, norm_factors=factors), method


def _library_sizes(data: Dataset, n_threads: int | None) -> Floats:
    """Each sample's total count, which must not be zero."""
    empty = data.values.max(axis=1) == 0
    if empty.any():
        raise InputError(
            f"The samples {listing(data.samples.index[empty])} have no counts in the features analysed. "
            "Leave them out of the data"
        )
    return checked_counts(data.values, n_threads=n_threads).library_sizes
