"""Tell counts from log expression, so that neither is analysed as the other."""

from dataclasses import replace

import numpy as np

from cytepool.arrays import Flags
from cytepool.errors import InputError
from cytepool.messages import listing, quoted
from cytepool.study.dataset import Dataset

_LARGEST_LOG_VALUE = 50
"""No log2 count or intensity is larger, and every real counts table has larger values."""

_VALUES_INSPECTED = 200_000
_OVERRIDE = "pass check_scale=False (--no-check-scale)"


def require_counts(data: Dataset, *, check_scale: bool) -> None:
    """Refuse values that cannot be counts and, with `check_scale`, values that look like logarithms."""
    advice = "For log expression use limma or dream, without voom"
    if data.layers:
        advice += f". If the counts are in a layer ({listing(data.layers)}), name it with layer= (--layer)"
    if data.is_log:
        raise InputError(f"The data is log expression already, but voom needs counts. {advice}")
    smallest, largest = data.values.min(), data.values.max()
    if not (smallest >= 0 and largest < np.inf):
        negative = data.values < 0
        if negative.any():
            raise InputError(f"Counts cannot be negative, but {_first(data, negative)}. {advice}")
        raise InputError(
            f"Counts cannot be missing or infinite, but {_first(data, ~np.isfinite(data.values))}"
        )
    if check_scale and largest <= _LARGEST_LOG_VALUE and (data.values % 1).any():
        raise InputError(
            f"The values look like log expression, not counts: they are not whole numbers, and the largest "
            f"is {largest:.3g}. {advice}. If they are counts, {_OVERRIDE}"
        )


def checked_log_values(data: Dataset, *, check_scale: bool) -> Dataset:
    """The data with its own copy of the values. Infinity is refused, and with `check_scale` so are counts."""
    if data.weighting is not None:
        return data
    data = replace(data, values=np.array(data.values, dtype=np.float64, order="C"))
    infinite = np.isinf(data.values)
    if infinite.any():
        raise InputError(
            f"Log expression must be finite or missing, but {_first(data, infinite)}. "
            "Add a small count before taking logarithms, or make such values missing"
        )
    if not (check_scale and _is_large_and_positive(data)):
        return data
    largest = np.nanmax(data.values)
    if looks_like_counts(data):
        raise InputError(
            f"The values look like counts, not log expression: none is negative, and the largest is "
            f"{largest:.6g}. For counts use dream_voom or limma_voom (dream-voom, limma-voom), or run voom "
            f"first. To model the values as they are, {_OVERRIDE}"
        )
    return data.with_note(f"The values reach {largest:.3g}. They are modelled as they are, with no logarithm")


def looks_like_counts(data: Dataset) -> bool:
    """Large whole numbers, or a quantifier's estimates of them: zeros scattered among right-skewed values."""
    if not _is_large_and_positive(data):
        return False
    values = data.values[:, :: 1 + data.values.size // _VALUES_INSPECTED]
    observed = values[np.isfinite(values)]
    if not (observed % 1).any():
        return True
    zero = values == 0
    return bool((zero.any(axis=0) & ~zero.all(axis=0)).any() and observed.mean() > 2 * np.median(observed))


def _is_large_and_positive(data: Dataset) -> bool:
    smallest, largest = np.fmin.reduce(data.values, axis=None), np.fmax.reduce(data.values, axis=None)
    return bool(not data.is_log and smallest >= 0 and largest > _LARGEST_LOG_VALUE)


def _first(data: Dataset, where: Flags) -> str:
    sample, feature = np.unravel_index(where.argmax(), where.shape)
    names = quoted(data.features[feature]), quoted(data.samples.index[sample])
    return f"feature {names[0]} is {data.values[sample, feature]:.6g} in sample {names[1]}"
