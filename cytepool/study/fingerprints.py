"""What kind of numbers a matrix of samples by features holds, as far as the numbers themselves tell."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from cytepool.arrays import Flags, Floats

LARGEST_LOG_VALUE = 50
"""No log2 count or intensity is larger, and every real table of counts has larger values."""

FEWEST_CELLS = 100
"""With fewer rows than this, a matrix is never taken for single cells."""

_VALUES_INSPECTED, _FEATURES_INSPECTED, _SAMPLES_INSPECTED = 100_000, 1_000, 8
_STEPS = 20
_CELLS_ZEROS = 0.15
"""Single cells have a larger share of zeros, even in the features that some cell has."""
_GENOME_WIDE = 3_000
"""With this many features, a bulk library has several million reads."""


def are_counts(values: NDArray[Any]) -> bool:
    """Large whole numbers, or a quantifier's estimates of them: zeros scattered among right-skewed values."""
    if not (np.fmin.reduce(values, axis=None) >= 0 and np.fmax.reduce(values, axis=None) > LARGEST_LOG_VALUE):
        return False
    some = _some_features(values)
    observed = some[np.isfinite(some)]
    is_skewed = bool(observed.mean() > 2 * np.median(observed))
    return not (observed % 1).any() or (_has_scattered_zeros(some) and is_skewed)


def sign_of_normalization(counts: NDArray[Any], totals: Floats) -> str | None:
    """Why these values, none negative, cannot be counts or estimates of counts. None if they can."""
    if len(counts) < 2:
        return None
    some = _some_features(counts)
    fractional = _share_of_fractions(some) if counts.dtype.kind == "f" else 0
    is_a_million = bool(((totals > 0.9e6) & (totals < 1.001e6)).all())
    is_per_million = totals.max() < 2.5e6 if fractional else is_a_million
    # Rounding moves a total by less than sampling would. Rarefied counts have the very same total.
    is_rounded = is_a_million and 0 < np.ptp(totals) < 1_500
    if is_rounded or (fractional and (is_a_million or np.ptp(totals) < 1e-4 * totals.max())):
        return f"every sample adds up to about {np.median(totals):,.0f}"
    if fractional and np.ptp(steps := _steps(counts)) > 0.01 * steps.max():
        return "each sample's values are multiples of a number of its own"
    if is_per_million and fractional > 0.95 and counts.shape[1] >= _GENOME_WIDE:
        return "hardly any is a whole number, and no sample adds up to much more than a million"
    if is_per_million and fractional > 0.95 and len(counts) >= 6 and totals.std() < 0.08 * totals.mean():
        return "hardly any is a whole number, and the samples' totals are closer than libraries come"
    if is_per_million and _vary_less_than_poisson(some):
        return "many features vary less than any count can"
    return None


def are_cells(values: NDArray[Any]) -> bool:
    """Whether the rows are many and sparse, with few molecules, mostly single ones, or none in common.

    A row's least positive value is taken for one molecule, so scaling it or taking log(1 + x) hides nothing.
    """
    if min(values.shape) < FEWEST_CELLS:
        return False
    rows = values[:: len(values) // FEWEST_CELLS]
    if np.count_nonzero(rows) > (1 - _CELLS_ZEROS) * rows.size:
        return False
    seen = (rows > 0).any(axis=0)
    if (
        seen.sum() < _STEPS
        or (zeros := np.count_nonzero((rows == 0) & seen) / (len(rows) * seen.sum())) < _CELLS_ZEROS
    ):
        return False
    rows = rows[:, seen].astype(np.float64)
    if np.nanmax(rows) <= LARGEST_LOG_VALUE and (rows % 1 > 0).any():
        rows = np.expm1(rows)
    molecules = rows / np.where(rows > 0, rows, np.inf).min(axis=1, keepdims=True)
    is_shallow = np.median(np.nansum(molecules, axis=1)) < 10_000
    are_single = (molecules == 1).sum() > 0.35 * (rows > 0).sum()
    have_nothing_in_common = ((rows > 0).mean(axis=0) >= 0.95).mean() < 0.02
    return bool(is_shallow or (zeros > 0.3 and (are_single or have_nothing_in_common)))


def spread_follows_mean(values: Floats) -> bool:
    """Whether the spread of the largest features is in proportion to their mean, as it is before logs."""
    some = _some_features(values)
    some = some[:, np.isfinite(some).sum(axis=0) > 1]
    if some.shape[1] < 40 or np.nanmin(some) < 0:
        return False
    means, spreads = np.nanmean(some, axis=0), np.nanstd(some, axis=0)
    top = (means > np.quantile(means, 0.75)) & (spreads > 0)
    if top.sum() < 10 or np.quantile(means[top], 0.95) < 4 * means[top].min():
        return False
    return bool(np.polyfit(np.log(means[top]), np.log(spreads[top]), 1)[0] > 0.8)


def zeros_stand_apart(values: Floats) -> bool:
    """Whether zeros are scattered among log values that are all far from zero, and are not log(count + 1)."""
    if ((values != 0) & (values < 3)).any() or not _has_scattered_zeros(values):
        return False
    return all(np.isnan(_steps(base ** values[:_SAMPLES_INSPECTED] - 1)).any() for base in (2, np.e, 10))


def are_ratios(values: Floats) -> bool:
    """Whether most features have values on both sides of zero, as log-ratios and differences do."""
    return bool(((values > 0).any(axis=0) & (values < 0).any(axis=0)).mean() >= 0.5)


def above_floor(values: Floats) -> Flags | None:
    """Which log values are above their sample's least, if several features share that, as zero counts do."""
    at_floor = values == np.fmin.reduce(values, axis=1, keepdims=True)
    at_floor[at_floor.sum(axis=1) < 2] = False
    return ~at_floor & ~np.isnan(values) if at_floor.any() else None


def _some_features(values: NDArray[Any]) -> Floats:
    wanted = max(_FEATURES_INSPECTED, _VALUES_INSPECTED // len(values))
    return values[:, :: max(1, values.shape[1] // wanted)].astype(np.float64)


def _share_of_fractions(values: Floats) -> float:
    return int(np.count_nonzero(values % 1)) / max(1, int(np.count_nonzero(values)))


def _has_scattered_zeros(values: Floats) -> bool:
    return bool(((values == 0).any(axis=0) & (values > 0).any(axis=0)).any())


def _steps(values: NDArray[Any]) -> Floats:
    """For a few samples, the number of which their smallest values are multiples. NaN if there is none."""
    steps = []
    for row in values[:: max(1, len(values) // _SAMPLES_INSPECTED)]:
        smallest = np.unique(row[np.isfinite(row)])[:_STEPS].astype(np.float64)
        if len(smallest) < _STEPS // 2:
            return np.array([np.nan])
        gaps = np.diff(smallest)
        step = gaps.sum() / np.round(gaps / gaps.min()).sum()
        is_lattice = np.abs(gaps / step - np.round(gaps / step)).max() < 0.05
        steps.append(step if is_lattice else np.nan)
    return np.array(steps)


def _vary_less_than_poisson(values: Floats) -> bool:
    """Whether a twentieth of the features have a variance that one Poisson feature in a thousand would."""
    means, variances, df = values.mean(axis=0), values.var(axis=0, ddof=1), len(values) - 1
    too_even = (variances > 0) & (df * variances < chdtri(df, 0.999) * means)
    return bool(too_even.sum() >= max(10, 0.05 * (means > 0).sum()))
