"""A cube as one dataset for each cell type."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cytepool.cube import Cube
from cytepool.cube.cubes import N_CELLS
from cytepool.errors import InputError
from cytepool.files import match_samples
from cytepool.messages import listing
from cytepool.stats.numerics import constants
from cytepool.study.dataset import Dataset
from cytepool.study.dropped import Dropped


def split_cube(
    cube: Cube,
    samples: pd.DataFrame | None,
    *,
    min_cells: int = 0,
    min_samples: int = constants.DREAMLET_MIN_SAMPLES,
) -> tuple[dict[str, Dataset], tuple[Dropped, ...]]:
    """The cell types that have enough usable samples, and what is left out of all of them.

    Args:
        cube: The profiles.
        samples: More columns, or new values of the cube's, by sample name.
        min_cells: A profile of fewer cells is not usable. Nor is one without counts.
        min_samples: A cell type with fewer usable samples is left out.
    """
    if min_cells > 1 and N_CELLS not in cube.profiles:
        raise InputError(
            "This cube has no numbers of cells. Give Cube.from_anndata their column, or set min_cells=0"
        )
    table = _sample_table(cube, samples)
    datasets, dropped = {}, []
    if cube.unlabelled_cells:
        dropped.append(Dropped("cell", [f"{cube.unlabelled_cells:,} cells"], "no sample or no cell type"))
    for name in cube.cell_types:
        rows = cube.rows(name)
        data = Dataset(
            values=cube.counts[rows],
            features=cube.features.index,
            annotation=cube.features,
            samples=table.iloc[rows],
            cell_type=name,
            notes=_notes(cube),
        )
        data = _usable(data, cube.sample_names, min_cells)
        if len(data.samples) >= max(min_samples, 1):
            datasets[name] = data
        else:
            rule = f"fewer than {max(min_samples, 1)} usable samples: it has {len(data.samples)}"
            dropped += [*data.dropped, Dropped("cell type", [name], rule, name)]
    if not datasets:
        needs = f"{min_cells} cells or more" if min_cells > 1 else "counts"
        message = f"No cell type can be analysed: each has fewer than {min_samples} samples with {needs}"
        raise InputError("\n".join([message, *_notes(cube)]))
    all_samples = pd.concat({name: data.samples for name, data in datasets.items()})
    all_samples = all_samples.rename_axis([cube.cell_type_column, None])
    return {name: replace(data, all_samples=all_samples) for name, data in datasets.items()}, tuple(dropped)


def _sample_table(cube: Cube, samples: pd.DataFrame | None) -> pd.DataFrame:
    """A row for each profile, under its sample's name."""
    labels = cube.profiles[cube.sample_column]
    table = cube.profiles.set_axis(pd.Index(np.asarray(labels)))
    if samples is None:
        return table
    if not isinstance(samples, pd.DataFrame):
        raise TypeError(f"samples must be a pandas DataFrame, got {type(samples).__name__}")
    given = samples.iloc[match_samples(pd.Index(cube.sample_names), samples.index)[labels.cat.codes]]
    given = given.drop(columns=[cube.sample_column, cube.cell_type_column, N_CELLS], errors="ignore")
    return pd.concat(
        [table.drop(columns=given.columns, errors="ignore"), given.set_axis(table.index)], axis=1
    )


def _usable(data: Dataset, all_names: tuple[str, ...], min_cells: int) -> Dataset:
    if absent := [name for name in all_names if name not in data.samples.index]:
        data = replace(data, dropped=(Dropped("sample", absent, "no cells", data.cell_type),))
    if min_cells > 1:
        data = data.keep_samples(
            data.samples[N_CELLS].to_numpy() >= min_cells, f"fewer than {min_cells} cells"
        )
    return data.keep_samples(data.values.max(axis=1) > 0, "no counts")


def _notes(cube: Cube) -> tuple[str, ...]:
    fates = {"averaged": cube.averaged_columns, "did not keep": cube.lost_columns}
    return tuple(
        f"pseudobulk {fate} these columns, which vary within a sample and cell type: {listing(names, 20)}."
        for fate, names in fates.items()
        if names
    )
