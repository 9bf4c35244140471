"""A cube as one dataset for each cell type."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from cytepool.cube import Cube
from cytepool.cube.joining import unmatched_rows, without_unused_words
from cytepool.cube.profiles import N_CELLS, NO_CELL_NUMBERS
from cytepool.errors import InputError, listing
from cytepool.stats.numerics import constants
from cytepool.study.dataset import Dataset, Dropped
from cytepool.study.inputs import without_data

_REMOVED = "removed from the cube"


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
        samples: More columns, by sample or by donor, as `Cube.join` takes them.
        min_cells: A profile of fewer cells is not usable. Nor is one without counts.
        min_samples: A cell type with fewer usable samples is left out.
    """
    if min_cells > 1 and N_CELLS not in cube.profiles:
        raise InputError(f"{NO_CELL_NUMBERS}, or set min_cells=0")
    cube, left_out = joined_cube(cube, samples)
    table = cube.profiles.set_axis(pd.Index(np.asarray(cube.profiles[cube.sample_column])))
    datasets, dropped = {}, list(left_out)
    for name in cube.cell_types:
        rows = cube.rows(name)
        data = Dataset(
            values=cube.counts[rows],
            features=cube.features.index,
            annotation=cube.features,
            samples=table.iloc[rows],
            cell_type=name,
            notes=column_notes(cube),
        )
        data = _usable(
            replace(data, dropped=tuple(_without_profile(cube, name, data.samples.index))), min_cells
        )
        if len(data.samples) >= max(min_samples, 1):
            datasets[name] = data
        else:
            rule = f"fewer than {max(min_samples, 1)} usable samples: it has {len(data.samples)}"
            dropped += [*data.dropped, Dropped("cell type", [name], rule, name)]
    if not datasets:
        needs = f"{min_cells} cells or more. Lower min_cells or min_samples" if min_cells > 1 else "counts"
        message = f"No cell type can be analysed: each has fewer than {min_samples} samples with {needs}"
        raise InputError("\n".join([message, *column_notes(cube)]))
    all_samples = pd.concat({name: data.samples for name, data in datasets.items()})
    all_samples = without_unused_words(all_samples, table).rename_axis([cube.cell_type_column, None])
    return {name: replace(data, all_samples=all_samples) for name, data in datasets.items()}, tuple(dropped)


def joined_cube(cube: Cube, samples: pd.DataFrame | None) -> tuple[Cube, tuple[Dropped, ...]]:
    """The cube with the columns of `samples`, and the cells, samples and rows that no cell type has."""
    dropped: list[Dropped] = []
    if cube.unlabelled_cells:
        dropped.append(Dropped("cell", [f"{cube.unlabelled_cells:,} cells"], "no sample or no cell type"))
    counted = [] if cube.all_n_cells is None else list(cube.all_n_cells.index)
    earlier = [*cube.removed_samples, *(counted if set(counted) >= set(cube.sample_names) else ())]
    if len(removed := pd.Index(earlier).difference(cube.sample_names, sort=False)):
        dropped.append(Dropped("sample", list(removed), _REMOVED))
    if samples is None:
        return cube, tuple(dropped)
    joined, own = cube.join(samples), [cube.sample_column, cube.cell_type_column, N_CELLS]
    return joined, (*dropped, *without_data(unmatched_rows(cube.profiles, samples, own), dropped))


def _without_profile(cube: Cube, cell_type: str, present: pd.Index) -> Iterator[Dropped]:
    """The samples that have no cells of a type, and those whose profile was removed."""
    before = pd.DataFrame() if cube.all_n_cells is None else cube.all_n_cells
    cells = before.get(cell_type, pd.Series())
    lacking = pd.Index(cube.sample_names).difference(present, sort=False)
    had_cells = lacking.isin(cells.index[cells > 0])
    for names, rule in ((lacking[~had_cells], "no cells"), (lacking[had_cells], _REMOVED)):
        if len(names):
            yield Dropped("sample", list(names), rule, cell_type)


def _usable(data: Dataset, min_cells: int) -> Dataset:
    if min_cells > 1:
        data = data.keep_samples(
            data.samples[N_CELLS].to_numpy() >= min_cells, f"fewer than {min_cells} cells"
        )
    return data.keep_samples(data.values.max(axis=1) > 0, "no counts")


def column_notes(cube: Cube) -> tuple[str, ...]:
    """What became of the columns that varied among the cells of a profile."""
    cure = (
        " To compare a column's values, add it to sample= in pseudobulk. To average its numbers, add it to "
        "average=."
    )
    fates = {"averaged": (cube.averaged_columns, ""), "did not keep": (cube.lost_columns, cure)}
    return tuple(
        f"pseudobulk {fate} these columns, which vary among the cells of one sample and type: "
        f"{listing(names, 20)}.{advice}"
        for fate, (names, advice) in fates.items()
        if names
    )
