"""Set each cell type of a cube beside the sum of the others, within samples or donors."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cytepool.arrays import Flags, Integers
from cytepool.cube import Cube
from cytepool.cube.cubes import N_CELLS, require_cube
from cytepool.cube.profiles import NO_CELL_NUMBERS
from cytepool.errors import InputError, listing, quoted
from cytepool.formula import require_columns
from cytepool.formula.descriptions import DONOR_COLUMN


class Comparison(NamedTuple):
    """One cell type against the rest.

    Attributes:
        cell_type: Its name.
        counts: (n_profiles, n_features) the usable profiles of the cell type, and then those of the rest.
        is_rest: (n_profiles,) which of the two a profile is.
        pairs: (2, n_pairs) the rows of the cell type and of the rest, for each unit that has both.
    """

    cell_type: str
    counts: Integers
    is_rest: Flags
    pairs: Integers


def require_cell_types(cube: Any, analysis: str) -> None:
    """Refuse anything but a cube of several cell types."""
    require_cube(cube, analysis)
    if len(cube.cell_types) < 2:
        raise InputError(f"{analysis} compares cell types, and the cube has only {listing(cube.cell_types)}")


def independent_units(cube: Cube) -> str:
    """The column whose levels are independent, if that is beyond doubt.

    It is the one column that is named like a donor or, if no label is shared by two samples, the sample.
    """
    table, sample = cube.profiles, cube.sample_column
    of_samples = table.columns[
        table.groupby(sample, observed=True).nunique(dropna=False).max().reindex(table.columns) == 1
    ]
    samples = table.drop_duplicates(sample)
    named = [
        name
        for name in [sample, *of_samples]
        if DONOR_COLUMN.fullmatch(str(name)) and samples[name].nunique() > 1
    ]
    if len(named) == 1:
        return str(named[0])
    shared = [
        name
        for name in of_samples.drop(N_CELLS, errors="ignore")
        if 1 < samples[name].nunique() < samples[name].count()
    ]
    if shared:
        raise InputError(
            f"markers needs pair_by (--pair-by), because some samples share a value of {listing(shared)}. "
            "Samples of one donor are not independent, and would give false markers. Name the column of the "
            f"donors or, if every sample has a donor of its own, give pair_by={sample!r}"
        )
    return sample


def against_the_rest(cube: Cube, column: str, min_cells: int) -> Iterator[Comparison]:
    """Each comparison in turn. Profiles are summed within the levels of `column`."""
    from scipy.sparse import csr_array

    require_columns([column], cube.profiles)
    units, levels = pd.factorize(cube.profiles[column], sort=True)
    if (units < 0).any():
        samples = cube.profiles[cube.sample_column][units < 0].unique()
        raise InputError(f"pair_by needs a value of {quoted(column)} for the samples {listing(samples)}")
    if min_cells > 1 and N_CELLS not in cube.profiles:
        raise InputError(f"{NO_CELL_NUMBERS}, or set min_cells=0")
    cells = cube.profiles[N_CELLS].to_numpy() if min_cells > 1 else np.ones(len(units))
    in_unit = csr_array((np.ones(len(units), dtype=np.int64), (units, np.arange(len(units)))))
    all_counts, all_cells = in_unit @ cube.counts, in_unit @ cells
    for name in cube:
        rows = cube.rows(name)
        own, own_cells = in_unit[:, rows] @ cube.counts[rows], in_unit[:, rows] @ cells[rows]
        counts = np.vstack([own, all_counts - own])
        usable = (np.append(own_cells, all_cells - own_cells) >= min_cells) & counts.any(axis=1)
        paired = usable.reshape(2, len(levels)).all(axis=0)
        is_rest = np.flatnonzero(usable) >= len(levels)
        yield Comparison(name, counts[usable], is_rest, (np.cumsum(usable) - 1).reshape(2, -1)[:, paired])
