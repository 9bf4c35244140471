"""Checks of the arguments of the array level, one per kind."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cytepool.arrays import Floats, Integers, read_only
from cytepool.errors import InputError
from cytepool.formula import Design
from cytepool.runtime.threads import for_sample_blocks

_KERNEL_TYPES = frozenset(map(np.dtype, (np.int32, np.int64, np.float32)))


def _holds_masked_array(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_masked_array, value))
    return isinstance(value, np.ma.MaskedArray)


def _refuse_masked(value: object, name: str) -> None:
    if _holds_masked_array(value):
        raise TypeError(f"{name} must not be or hold a masked array: its mask would be ignored")


def _stored_array(value: Any, name: str) -> NDArray[Any]:
    if type(value) is not np.ndarray:
        _refuse_masked(value, name)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} must be a rectangular array: {error}") from None
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold real numbers, got {type(value).__name__} of {array.dtype}")
    return array


def real_array(value: Any, name: str) -> Floats:
    """`value` as float64, without a copy if it already is."""
    return _stored_array(value, name).astype(np.float64, copy=False)


def stored_matrix(value: Any, name: str, n_samples: int | None = None) -> NDArray[Any]:
    """`value` as an (n_samples, n_features) array with at least one of each, in its own type and layout."""
    array = _stored_array(value, name)
    if array.ndim != 2 or array.size == 0:
        raise InputError(
            f"{name} must be a 2-D array with a row for each sample and a column for each gene, "
            f"got shape {array.shape}"
        )
    if n_samples is not None and len(array) != n_samples:
        raise InputError(f"{name} has {len(array)} rows, but the design has {n_samples} samples")
    return array


def feature_matrix(value: Any, name: str, n_samples: int | None = None) -> Floats:
    """`stored_matrix` as C-ordered float64."""
    return np.ascontiguousarray(stored_matrix(value, name, n_samples), dtype=np.float64)


def kernel_input(array: NDArray[Any]) -> NDArray[Any]:
    """Numbers as a read-only, C-ordered array of a common type. Kernels compile anew for each form."""
    return read_only(np.ascontiguousarray(array, None if array.dtype in _KERNEL_TYPES else np.float64))


def are_finite(values: Floats) -> bool:
    """Whether no value is missing or infinite."""
    return bool(np.isfinite(values).all())


def _holds_throughout(test: Callable[[Floats], object], array: Floats, n_threads: int | None) -> bool:
    """Whether every run of rows passes `test`."""
    if array.ndim == 1:
        return bool(test(array))
    passed: list[object] = []
    for_sample_blocks(lambda rows: passed.append(test(array[rows])), array.shape, n_threads)
    return all(passed)


def responses(value: Any, n_samples: int | None, n_threads: int | None = 1) -> Floats:
    """The values to fit, in which NaN is missing and infinity is refused."""
    values = feature_matrix(value, "values", n_samples)
    if not _holds_throughout(lambda rows: not np.isinf(rows).any(), values, n_threads):
        sample, feature = np.argwhere(np.isinf(values))[0]
        raise InputError(
            f"values must be finite or NaN, got {values[sample, feature]} for sample {sample}, gene {feature}"
        )
    return values


def require_sample_order(design: object, **arguments: object) -> None:
    """Refuse a table or series that names the samples of a formula's design, but in another order."""
    if not isinstance(design, Design) or design.formula is None:
        return
    for name, value in arguments.items():
        if isinstance(value, pd.DataFrame | pd.Series):
            labels = tuple(map(str, value.index))
            if labels != design.sample_names and sorted(labels) == sorted(design.sample_names):
                raise InputError(
                    f"{name} lists the design's samples in another order, and cytepool.stats pairs rows by "
                    f"position. Reorder it, as with {name}.loc[samples.index]"
                )


def require_positive(array: Floats, name: str, n_threads: int | None = 1) -> None:
    """Refuse an array that holds anything but finite, positive numbers."""
    if not _holds_throughout(lambda rows: rows.min() > 0 and rows.max() < np.inf, array, n_threads):
        where = np.argwhere(~((array > 0) & np.isfinite(array)))[0]
        raise InputError(f"{name} must be finite and positive, got {array[tuple(where)]} at {where.tolist()}")


def precision_weights(value: Any, shape: tuple[int, ...], n_threads: int | None = 1) -> Floats | None:
    """Sample weights as (n_samples, 1), observation weights as (n_samples, n_features), or None."""
    if value is None:
        return None
    weights = real_array(value, "weights")
    if weights.shape not in (shape, shape[:1]):
        raise InputError(f"weights must have shape {shape[:1]} or {shape}, got {weights.shape}")
    require_positive(weights, "weights", n_threads)
    return np.ascontiguousarray(weights.reshape(shape[0], -1))


def choice(value: object, name: str, options: Iterable[str]) -> str:
    """The option that `value` spells, in any letter case."""
    known = {option.lower(): option for option in options}
    expected = f"{name} must be one of {', '.join(map(repr, known.values()))}, got {value!r}"
    if not isinstance(value, str):
        raise TypeError(expected)
    if value.lower() not in known:
        raise InputError(expected)
    return known[value.lower()]


def switch(value: object, name: str) -> bool:
    """`value` if it is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def number_between(value: Any, name: str, low: float, high: float, *, ends: str = "()") -> float:
    """`value` as a float in an interval, whose brackets `ends` say which limits are allowed."""
    array = real_array(value, name)
    if array.ndim:
        raise TypeError(f"{name} must be one number, got an array of shape {array.shape}")
    number = float(array)
    if not (low < number < high or (number, ends[0]) == (low, "[") or (number, ends[1]) == (high, "]")):
        raise InputError(f"{name} must be in {ends[0]}{low:g}, {high:g}{ends[1]}, got {number:g}")
    return number


def group_codes(value: Any, name: str, n_samples: int) -> Integers:
    """A label for each sample, as codes from zero in order of appearance."""
    _refuse_masked(value, name)
    is_numbered = isinstance(value, np.ndarray) and value.dtype == np.int64
    labels = value if is_numbered else np.asarray(value, dtype=object)
    if labels.shape != (n_samples,):
        raise InputError(
            f"{name} must have a label for each of {n_samples} samples, got shape {labels.shape}"
        )
    codes = pd.factorize(labels)[0].astype(np.int64)
    if codes.min() < 0:
        raise InputError(f"{name} is missing for sample {codes.argmin()}")
    return codes


def as_design(design: Design | Any, n_samples: int) -> Design:
    """`design`, made from a matrix if it is one, checked against the number of samples."""
    design = design if isinstance(design, Design) else Design.from_matrix(design)
    if design.n_samples != n_samples:
        raise InputError(f"the data has {n_samples} rows, but the design has {design.n_samples} samples")
    return design


def fixed_design(design: Design | Any, n_samples: int) -> Design:
    """`as_design`, for a model that cannot have random terms."""
    design = as_design(design, n_samples)
    if design.random_terms:
        raise InputError(
            "The design has random terms, which this function cannot fit. Use voom_with_dream_weights and "
            "fit_mixed_model, or leave the terms out with design.fixed_only()"
        )
    return design
