"""Make chosen levels the reference, as R's `relevel` does."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from cytepool.errors import InputError, listing, quoted, suggestion
from cytepool.formula import level_label, require_columns, sorted_levels
from cytepool.study.dataset import Dataset


def with_references(data: Dataset, reference: Mapping[str, Any] | None) -> Dataset:
    """The data with each column of `reference` made a factor whose first level is the one given."""
    if reference is None:
        return data
    if not isinstance(reference, Mapping):
        raise TypeError(
            f"reference must map columns to levels, as in {{'group': 'control'}}, got {reference!r}"
        )
    require_columns(reference, data.samples)
    whole = data.samples if data.all_samples is None else data.all_samples
    levels = {name: _levels(whole[name], level) for name, level in reference.items()}
    all_samples = None if data.all_samples is None else _as_factors(data.all_samples, levels)
    return replace(data, samples=_as_factors(data.samples, levels), all_samples=all_samples)


def _levels(column: pd.Series, first: Any) -> list[Any]:
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        raise InputError(
            f"{quoted(column.name)} is an ordered factor, whose polynomial coding has no reference level. "
            "Make it unordered first"
        )
    levels = sorted_levels(column)
    labels = [level_label(level) for level in levels]
    for spellings in (labels, [str(level) for level in levels]):
        if level_label(first) in spellings:
            levels.insert(0, levels.pop(spellings.index(level_label(first))))
            return levels
    raise InputError(
        f"No sample analysed has the reference level {quoted(first)} in {quoted(column.name)}."
        f"{suggestion(first, labels)} Its levels are {listing(labels, 20)}"
    )


def _as_factors(samples: pd.DataFrame, levels: Mapping[str, list[Any]]) -> pd.DataFrame:
    samples = samples.copy()
    for name, order in levels.items():
        codes = {level: code for code, level in enumerate(order)}
        samples[name] = pd.Categorical.from_codes([codes.get(value, -1) for value in samples[name]], order)
    return samples
