"""The numbers of cells of each type in each sample, from a cube or a table, as one study."""

from typing import Any

import numpy as np
import pandas as pd

from cytepool.cube import Cube
from cytepool.cube.profiles import N_CELLS
from cytepool.errors import InputError, listing, quoted
from cytepool.files import Expression
from cytepool.study.cell_types.splitting import column_notes, joined_cube
from cytepool.study.dataset import Dataset, Dropped
from cytepool.study.inputs import as_dataset


def cell_counts(counts: Any, samples: pd.DataFrame | None) -> Dataset:
    """A study whose features are the cell types that have any cell. Anything but counts is refused."""
    if isinstance(counts, Cube):
        data = _from_cube(*joined_cube(counts, samples))
    elif isinstance(counts, pd.DataFrame) and samples is None:
        if text := list(counts.select_dtypes(exclude="number")):
            raise InputError(
                f"The table describes its samples too, in {listing(text)}, so its numbers may not all be "
                "numbers of cells. Index it by sample, and give such columns in a separate table, with "
                "samples= (--samples)"
            )
        data = as_dataset(counts, counts[[]])
    elif isinstance(counts, pd.DataFrame | Expression):
        data = as_dataset(counts, samples)
    else:
        raise TypeError(
            f"counts must be a Cube, or a DataFrame of samples by cell types, got {type(counts).__name__}"
        )
    _require_counts(data)
    return data.keep_features(data.values.sum(axis=0) > 0, "no cells in any sample")


def _from_cube(cube: Cube, dropped: tuple[Dropped, ...]) -> Dataset:
    """A sample keeps the columns that are the same for all its cell types."""
    cells, by_sample = cube.n_cells, cube.profiles.groupby(cube.sample_column, observed=True)
    others = cube.profiles.columns.difference(
        [cube.sample_column, cube.cell_type_column, N_CELLS], sort=False
    )
    varying = [name for name in others if by_sample[name].nunique().max() > 1]
    table = (
        by_sample.first().reset_index().drop(columns=[cube.cell_type_column, *varying]).set_axis(cells.index)
    )
    notes = (
        (f"Left out, since they vary among a sample's cell types: {listing(varying, 20)}",) if varying else ()
    )
    table[N_CELLS] = cells.sum(axis=1)
    return Dataset(
        cells.to_numpy(),
        cells.columns,
        pd.DataFrame(index=cells.columns),
        table,
        dropped=dropped,
        notes=(*notes, *column_notes(cube)),
    )


def _require_counts(data: Dataset) -> None:
    values, samples = data.values, data.samples.index
    if (wrong := ~(np.isfinite(values) & (values >= 0))).any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"Numbers of cells cannot be negative or missing, but {quoted(data.features[column])} is "
            f"{values[row, column]:g} in sample {quoted(samples[row])}. Write 0 where there are none"
        )
    totals = values.sum(axis=1)
    if not totals.all():
        raise InputError(f"The samples {listing(samples[totals == 0])} have no cells. Leave them out")
    if (values % 1).any() and (totals.max() < 101 or np.ptp(totals) < 0.01 * totals.max()):
        raise InputError(
            "The values look like proportions: they are not whole, and no sample has more than "
            f"{totals.max():.4g} in all. Give the numbers of cells, because a proportion's precision depends "
            "on them"
        )
    is_total = (2 * values == values.sum(axis=0)).all(axis=1)
    if is_total.sum() == 1 and values.shape[1] > 2:  # With fewer cell types it can be chance.
        raise InputError(f"{quoted(samples[is_total][0])} is the sum of the others, not a sample. Remove it")
