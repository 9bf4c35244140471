"""The fields of a cube: from single cells, or from profiles that are summed already."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Flags, Integers
from cytepool.cube.columns import profile_columns
from cytepool.cube.grouping import Grouping, group_cells
from cytepool.cube.sources import Cells, layer_title, open_cells, refuse_repeated_names
from cytepool.cube.storage import recorded_fields, recorded_labels
from cytepool.errors import InputError, quoted

N_CELLS = "n_cells"
NO_CELL_NUMBERS = "This cube has no numbers of cells. Name their column with n_cells= in Cube.from_anndata"

_CELL_NUMBER_COLUMNS = ("n_obs_aggregated", "psbulk_cells", "psbulk_n_cells", N_CELLS)
"""As scanpy, decoupler 2, decoupler 1 and cytepool name them."""

Fields = dict[str, Any]
"""The arguments of `Cube`."""


def from_cells(
    cells: Any,
    sample: str | list[str],
    cell_type: str | None,
    layer: str | None,
    average: list[str],
    n_threads: int,
) -> Fields:
    """See `pseudobulk`."""
    with open_cells(cells) as source:
        if source.record is not None:
            raise InputError(
                "This is a cube already, not single cells: analyse it as it is, or use Cube.load"
            )
        for name in average:
            if source.column(name).dtype.kind not in "biuf":
                raise InputError(f"The column {quoted(name)} cannot be averaged: it does not hold numbers")
        grouping = group_cells(source, sample, cell_type)
        if grouping.total().max() == 1 and not set(_CELL_NUMBER_COLUMNS).isdisjoint(source.columns):
            raise InputError("These rows are summed already: use Cube.from_anndata (--summed)")
        fields = _summed(source, grouping, layer, n_threads, average)
    fields["profiles"][N_CELLS] = grouping.total()
    fields["averaged_columns"] = tuple(name for name in fields["averaged_columns"] if name != N_CELLS)
    return fields


def from_profiles(
    data: Any, sample: str | list[str] | None, cell_type: str | None, layer: str | None, n_cells: str | None
) -> tuple[Fields, Flags]:
    """See `Cube.from_anndata`. The flags mark the profiles that have cells or counts."""
    with open_cells(data) as source:
        if (record := source.record) is not None:
            saved = recorded_labels(record)
            sample, cell_type = sample or saved[0], cell_type or saved[1]
        if sample is None:
            raise InputError(
                "This is not a saved cube. If it holds single cells, sum them with pseudobulk, or give the "
                "command --sample and --cell-type. If it holds sums already, name those two columns in "
                "Cube.from_anndata (pseudobulk --summed)"
            )
        grouping = group_cells(source, sample, cell_type)
        _require_one_row_each(grouping)
        if layer is None and None not in source.layers and "sum" in source.layers:
            layer = "sum"
        fields = _summed(source, grouping, layer, n_threads=1)
        known = (name for name in _CELL_NUMBER_COLUMNS if name in source.columns)
        n_cells = n_cells or (N_CELLS if record and N_CELLS in source.columns else next(known, None))
        numbers = None if n_cells is None else _cell_numbers(source, n_cells)
    present = fields["counts"].any(axis=1)
    if numbers is not None:
        fields["profiles"][N_CELLS] = own = numbers[grouping.members]
        fields["unlabelled_cells"] = int(numbers.sum() - own.sum())
        present |= own > 0
    if record is not None:
        fields |= recorded_fields(record, fields)
    elif source.n_cells_record is not None:
        fields["all_n_cells"] = pd.DataFrame(**json.loads(source.n_cells_record))
    if (cells := fields.get("all_n_cells")) is not None and np.count_nonzero(cells) == present.sum():
        fields["all_n_cells"] = None  # No profile was removed, so the labels may have changed freely.
    return fields, present


def _summed(
    source: Cells, grouping: Grouping, layer: str | None, n_threads: int, average: Sequence[str] = ()
) -> Fields:
    sample, cell_type = grouping.labels.columns
    others = [name for name in source.columns if name not in (sample, cell_type)]
    features = source.layer(layer).features().copy()
    if source.record is None:  # A saved cube always opens.
        refuse_repeated_names(features)
    counts = _counts(source, grouping, layer, n_threads)
    columns, averaged, lost = profile_columns(source, grouping, others, average)
    return {
        "counts": counts,
        "profiles": grouping.labels.join(columns),
        "features": features,
        "sample_column": sample,
        "cell_type_column": cell_type,
        "unlabelled_cells": int((grouping.groups == len(counts)).sum()),
        "averaged_columns": averaged,
        "lost_columns": lost,
        "source": source.path.absolute() if source.path and source.record is None else None,
    }


def _counts(source: Cells, grouping: Grouping, layer: str | None, n_threads: int) -> Integers:
    from cytepool.cube.summing import starts_with_counts, sum_by_group

    matrix = source.layer(layer).matrix()
    if matrix.shape[0] != len(grouping.groups) or not matrix.shape[1]:
        raise InputError(
            f"{layer_title(layer)} has the shape {matrix.shape}, for {len(grouping.groups)} cells. It needs "
            "a row for each cell, and at least one gene"
        )
    try:
        return sum_by_group(matrix, grouping.groups, len(grouping.labels) + 1, n_threads)[:-1]
    except InputError as error:
        others = (name for name in source.layers if name != layer)
        usable = [layer_title(name) for name in others if starts_with_counts(source.layer(name).matrix())]
        advice = (
            f"Counts are in {' and '.join(usable)}: choose with layer= (--layer)"
            if usable
            else "No other layer holds counts. If these are estimated counts, round them first"
        )
        raise InputError(f"{layer_title(layer)} does not hold counts: {error}. {advice}") from None


def _require_one_row_each(grouping: Grouping) -> None:
    sizes = grouping.total()
    if sizes.max() > 1:
        sample, cell_type = map(quoted, grouping.labels.iloc[sizes.argmax()])
        raise InputError(
            f"{sizes.max()} rows have the sample {sample} and the cell type {cell_type}. For single cells "
            "use pseudobulk. If it takes several columns to name a sample, list them all"
        )


def _cell_numbers(source: Cells, name: str) -> Integers:
    column = source.column(name)
    if column.dtype.kind not in "iuf" or not ((column >= 0) & (column % 1 == 0)).fillna(False).all():
        raise InputError(f"The numbers of cells in {quoted(name)} must be whole and not negative")
    return column.to_numpy(dtype=np.int64)
