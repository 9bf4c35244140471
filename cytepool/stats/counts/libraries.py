"""Checked counts with their library sizes, read a few samples at a time in whatever type they came."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.runtime.threads import for_sample_blocks
from cytepool.stats.numerics.validation import real_array, require_positive, stored_matrix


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
    totals = total_counts(values, n_threads=n_threads)
    if library_sizes is None and not totals.all():
        raise InputError(f"library sizes must be positive, but sample {totals.argmin()} has no counts")
    sizes = totals if library_sizes is None else _per_sample(library_sizes, "library_sizes", len(values))
    factors = 1.0 if norm_factors is None else _per_sample(norm_factors, "norm_factors", len(values))
    return Counts(values, sizes * factors)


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
    totals, smallest = np.empty((2, len(values)))

    def inspect(samples: slice) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            smallest[samples] = values[samples].min()
            totals[samples] = values[samples].sum(axis=1, dtype=np.float64)
            if (totals[samples] % 1).any():  # R sums in long double, and TMM's ties hang on the last bit.
                totals[samples] = values[samples].sum(axis=1, dtype=np.longdouble)

    for_sample_blocks(inspect, values.shape, n_threads)
    if not (smallest.min() >= 0 and totals.max() < np.inf):
        sample, feature = np.unravel_index(np.argmin((values >= 0) & np.isfinite(values)), values.shape)
        raise InputError(
            f"counts must be finite and non-negative, got {values[sample, feature]} for sample {sample}, "
            f"feature {feature}. Log expression needs no voom: fit it directly"
        )
    return totals


def _per_sample(value: Any, name: str, n_samples: int) -> Floats:
    array = real_array(value, name)
    if array.shape != (n_samples,):
        raise InputError(
            f"{name} must have one value for each of {n_samples} samples, got shape {array.shape}"
        )
    require_positive(array, name)
    return array
