"""The weights that users give, in any form, matched to the samples and features."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Floats, Integers
from cytepool.errors import InputError, listing
from cytepool.files.matching import find_samples, match_samples
from cytepool.stats.numerics.validation import real_array
from cytepool.study.dataset import Dataset


def with_weights(data: Dataset, weights: Any) -> Dataset:
    """The data with `weights`. Sample weights multiply any that it has; a whole matrix replaces them."""
    if weights is None:
        return data
    if isinstance(weights, pd.DataFrame) and weights.shape[1] == 1:
        weights = weights.iloc[:, 0]
    if isinstance(weights, str):
        array, source = _numbers(data.samples[weights]), f"the column {weights}"
    elif isinstance(weights, pd.Series):
        array, source = _numbers(weights)[_positions(data, weights.index)], "a series"
    elif isinstance(weights, pd.DataFrame):
        array, source = _from_table(weights, data), "a table"
    else:
        array, source = _from_array(real_array(weights, "weights"), data), "an array"
    if array.ndim == 2:
        array = _without_shared_gaps(array, data)
    _require_positive(array, data, allow_missing=isinstance(weights, str))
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


def _positions(data: Dataset, labels: pd.Index) -> Integers:
    absent = find_samples(data.samples.index, labels) < 0
    if absent.any():
        raise InputError(
            f"The weights have no value for {listing(data.samples.index[absent], 5)}. They are matched by "
            f"name, and theirs are {listing(labels, 5)}"
        )
    return match_samples(data.samples.index, labels)


def _numbers(column: pd.Series) -> Floats:
    if column.dtype.kind not in "iuf":
        raise InputError(f"weights must be numbers, but '{column.name}' holds {column.dtype}")
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def _from_table(weights: pd.DataFrame, data: Dataset) -> Floats:
    by_sample = data.samples.index.isin(weights.index).sum() > data.samples.index.isin(weights.columns).sum()
    table = weights.T if by_sample else weights
    table = table.iloc[:, _positions(data, table.columns)]
    if not table.index.equals(data.features):
        if not (table.index.is_unique and data.features.is_unique):
            raise InputError(
                "Feature names repeat, so the weights must list the data's features in its order"
            )
        rows = table.index.get_indexer(data.features)
        if (rows < 0).any():
            raise InputError(f"The weights have no row for feature '{data.features[rows < 0][0]}'")
        table = table.iloc[rows]
    return real_array(table, "weights").T


def _from_array(weights: Floats, data: Dataset) -> Floats:
    """An array has no names, so it must lie as the data did, and that must leave no doubt."""
    if data.cell_type is not None:
        raise InputError(
            "For a cube, weights must be a column's name, or a series or table with sample names"
        )
    n_samples, n_features = data.values.shape
    if weights.shape == (n_samples,):
        if not data.in_table_order:
            raise InputError(
                "The data and the sample table list the samples differently, so weights without names could "
                "follow either. Give a column's name, or a pandas Series indexed by sample"
            )
        return weights
    layouts = (weights, weights.T) if data.samples_in_rows else (weights.T, weights)
    for layout in layouts:
        if layout.shape == data.values.shape:
            return layout
    raise InputError(
        f"weights must have one value for each of the {n_samples} samples, or one for each of those and "
        f"each of the {n_features} features, got shape {weights.shape}"
    )


def _without_shared_gaps(weights: Floats, data: Dataset) -> Floats:
    """A missing value needs no weight. It gets its feature's mean weight, which leaves that mean as it is."""
    missing = np.isnan(weights)
    if not missing.any():
        return weights
    known = (~missing).sum(axis=0)
    means = np.divide(np.nansum(weights, axis=0), known, out=np.ones(len(known)), where=known > 0)
    return np.where(missing & np.isnan(data.values), means, weights)


def _require_positive(weights: Floats, data: Dataset, *, allow_missing: bool) -> None:
    bad = ~((weights > 0) & (weights < np.inf))
    if allow_missing:
        bad &= ~np.isnan(weights)
    if bad.any():
        where = np.unravel_index(bad.argmax(), bad.shape)
        feature = f", feature '{data.features[where[1]]}'" if weights.ndim == 2 else ""
        raise InputError(
            f"weights must be finite and positive, got {weights[where]} for sample "
            f"'{data.samples.index[where[0]]}'{feature}"
        )
