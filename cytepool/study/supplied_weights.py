"""Numbers that users give beside the data, in any form, matched to the samples and features; and weights."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Flags, Floats, Integers
from cytepool.errors import InputError, listing
from cytepool.files.matching import find_samples, match_samples
from cytepool.formula import require_columns
from cytepool.stats.numerics.validation import real_array
from cytepool.study.dataset import Dataset


def with_weights(data: Dataset, weights: Any) -> Dataset:
    """The data with `weights`. Sample weights multiply any that it has; a whole matrix replaces them."""
    if weights is None:
        return data
    array, source = matched(data, weights, "weights")
    if array.ndim == 2:
        array = _without_shared_gaps(array, data)
    require_positive(array, data, "weights", isinstance(weights, str) & np.isnan(array))
    own = data.weights if array.ndim == 1 else None
    use = "are used" if data.weights is None else f"{'replace' if own is None else 'multiply'} the data's own"
    combined = np.array(multiply_weights(own, array), order="C")
    return replace(data.with_note(f"Weights from {source} {use}"), weights=combined)


def multiply_weights(first: Floats | None, second: Floats) -> Floats:
    """The product of two sets of weights, each by sample or by observation."""
    if first is None:
        return second
    if first.ndim == second.ndim:
        return first * second
    return first.reshape(len(first), -1) * second.reshape(len(second), -1)


def matched(data: Dataset, given: Any, name: str) -> tuple[Floats, str]:
    """The option `name` as (n_samples,) or (n_samples, n_features) numbers, and the form that it had."""
    if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
        given = given.iloc[:, 0]
    if isinstance(given, str):
        require_columns([given], data.samples)
        return _numbers(data.samples[given], name), f"the column {given}"
    if isinstance(given, pd.Series):
        return _numbers(given, name)[_positions(data, given.index, name)], "a series"
    if isinstance(given, pd.DataFrame):
        return _from_table(given, data, name), "a table"
    return _from_array(real_array(given, name), data, name), "an array"


def _positions(data: Dataset, labels: pd.Index, name: str) -> Integers:
    absent = find_samples(data.samples.index, labels) < 0
    if absent.any():
        raise InputError(
            f"The {name} have no value for {listing(data.samples.index[absent], 5)}. They are matched by "
            f"name, and theirs are {listing(labels, 5)}"
        )
    return match_samples(data.samples.index, labels)


def _numbers(column: pd.Series, name: str) -> Floats:
    if column.dtype.kind not in "iuf":
        raise InputError(f"{name} must be numbers, but '{column.name}' holds {column.dtype}")
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def _from_table(given: pd.DataFrame, data: Dataset, name: str) -> Floats:
    by_sample = data.samples.index.isin(given.index).sum() > data.samples.index.isin(given.columns).sum()
    table = given.T if by_sample else given
    table = table.iloc[:, _positions(data, table.columns, name)]
    if not table.index.equals(data.features):
        if not (table.index.is_unique and data.features.is_unique):
            raise InputError(
                f"Gene names repeat, so the {name} cannot be matched by name. List the same genes as the "
                "data, in the same order"
            )
        rows = table.index.get_indexer(data.features)
        if (rows < 0).any():
            raise InputError(f"The {name} have no row for {data.noun} '{data.features[rows < 0][0]}'")
        table = table.iloc[rows]
    return real_array(table, name).T


def _from_array(array: Floats, data: Dataset, name: str) -> Floats:
    """An array has no names, so it must lie as the data did, and that must leave no doubt."""
    if data.cell_type is not None:
        raise InputError(
            f"For a cube, {name} must be a column's name, or a series or table with sample names"
        )
    n_samples, n_features = data.values.shape
    if array.shape == (n_samples,):
        if not data.in_table_order:
            raise InputError(
                f"The data and the sample table list the samples differently, so {name} without names could "
                "follow either. Give a column's name, or a pandas Series indexed by sample"
            )
        return array
    layouts = (array, array.T) if data.samples_in_rows else (array.T, array)
    for layout in layouts:
        if layout.shape == data.values.shape:
            return layout
    raise InputError(
        f"{name} must have one value for each of the {n_samples} samples, or one for each of those and each "
        f"of the {n_features} {data.noun}s, got shape {array.shape}"
    )


def _without_shared_gaps(weights: Floats, data: Dataset) -> Floats:
    """A missing value needs no weight. It gets its feature's mean weight, which leaves that mean as it is."""
    missing = np.isnan(weights)
    if not missing.any():
        return weights
    known = (~missing).sum(axis=0)
    means = np.divide(np.nansum(weights, axis=0), known, out=np.ones(len(known)), where=known > 0)
    return np.where(missing & np.isnan(data.values), means, weights)


def require_positive(array: Floats, data: Dataset, name: str, exempt: Flags | bool = False) -> None:
    """Refuse `matched` numbers that are not finite and positive, with the place of the first."""
    bad = ~((array > 0) & (array < np.inf) | exempt)
    if bad.any():
        where = np.unravel_index(bad.argmax(), bad.shape)
        feature = f", {data.noun} '{data.features[where[1]]}'" if array.ndim == 2 else ""
        raise InputError(
            f"{name} must be finite and positive, got {array[where]} for sample "
            f"'{data.samples.index[where[0]]}'{feature}"
        )
