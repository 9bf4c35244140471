"""Checked counts with their library sizes, read a few samples at a time in whatever type they came."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.runtime.compiled import summing_kernel
from cytepool.runtime.threads import for_sample_blocks
from cytepool.stats.numerics.validation import kernel_input, real_array, require_positive, stored_matrix


@dataclass(frozen=True, eq=False)
class Counts:
    """Finite, non-negative (n_samples, n_features) `values`, and their positive `library_sizes`."""

    values: NDArray[Any]
    library_sizes: Floats

    def rows(self, samples: slice | int) -> Floats:
        """The counts of some samples as C-ordered float64. They may be the caller's own memory."""
        return np.ascontiguousarray(self.values[samples], dtype=np.float64)

    @cached_property
    def pooled_rates(self) -> Floats:
        """(n_features,) each gene's share of all libraries together."""
        return self.values.sum(axis=0, dtype=np.float64) / self.library_sizes.sum()


def checked_counts(
    counts: Any, library_sizes: Any = None, norm_factors: Any = None, n_threads: int | None = None
) -> Counts:
    """Check counts without copying them. Library sizes default to the totals, and include the factors."""
    values = stored_matrix(counts, "counts")
    if library_sizes is not None:
        total_counts(values, n_threads=n_threads)
    return Counts(values, effective_sizes(values, library_sizes, norm_factors, n_threads))


def effective_sizes(
    counts: NDArray[Any], library_sizes: Any, norm_factors: Any, n_threads: int | None
) -> Floats:
    """The library sizes times their factors. The counts are read only if their totals are the sizes."""
    if library_sizes is None:
        sizes = total_counts(counts, n_threads=n_threads)
        if not sizes.all():
            raise InputError(f"library sizes must be positive, but sample {sizes.argmin()} has no counts")
    else:
        sizes = _per_sample(library_sizes, "library_sizes", len(counts))
    return sizes * (1.0 if norm_factors is None else _per_sample(norm_factors, "norm_factors", len(counts)))


def total_counts(counts: Any, *, n_threads: int | None = None) -> Floats:
    """Each sample's total count, to the last bit as R's `colSums` gives it.

    Args:
        counts: (n_samples, n_features) counts. A negative or missing one is an error.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        The (n_samples,) totals.

    >>> total_counts([[1, 3], [0, 8]])
    array([4., 8.])
    """
    values = stored_matrix(counts, "counts")
    totals = np.empty(len(values))

    def add_up(samples: slice) -> None:
        # R sums fractions in long double, and TMM's ties hang on the last bit.
        if not _add_up(kernel_input(values[samples]), totals[samples]) and totals[samples].max() < np.inf:
            totals[samples] = values[samples].sum(axis=1, dtype=np.longdouble)

    for_sample_blocks(add_up, values.shape, n_threads)
    if not totals.max() < np.inf:
        sample, feature = np.unravel_index(np.argmin((values >= 0) & np.isfinite(values)), values.shape)
        raise InputError(
            f"counts must be finite and non-negative, got {values[sample, feature]} for sample {sample}, "
            f"feature {feature}. Log expression needs no voom: fit it directly"
        )
    return totals


@summing_kernel
def _add_up(counts: NDArray[Any], totals: Floats) -> bool:
    """Each row's total, or NaN if it has a negative count. Returns whether the totals are whole numbers."""
    are_whole = True
    for i in range(len(counts)):
        total, n_negative = 0.0, 0
        for g in range(counts.shape[1]):
            total += counts[i, g]
            n_negative += counts[i, g] < 0
        totals[i] = np.nan if n_negative else total
        are_whole &= total == np.floor(total)
    return are_whole


def _per_sample(value: Any, name: str, n_samples: int) -> Floats:
    array = real_array(value, name)
    if array.shape != (n_samples,):
        raise InputError(
            f"{name} must have one value for each of {n_samples} samples, got shape {array.shape}"
        )
    require_positive(array, name)
    return array
