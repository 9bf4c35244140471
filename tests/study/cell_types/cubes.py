"""Simulated cubes in which the cell type "type2" lacks some samples."""

from functools import cache

import numpy as np
import pandas as pd

import cytepool
from cytepool.cube.simulation import simulate_cells

MIXED = "~ group + (1|donor)"


@cache
def full_cube(n_donors=12):
    """Beside the usual columns, `arm` is A, B or C for each donor."""
    cells = simulate_cells(n_donors=n_donors, n_features=80)
    cells.obs["arm"] = np.array(list("ABC"))[cells.obs["donor"].str[5:].astype(int) % 3]
    return cytepool.pseudobulk(cells, sample="sample", cell_type="cell_type")


def cube_where(query, cube=None):
    """The cube in which type2 has only the samples that `query` selects."""
    cube = cube or full_cube()
    return cube.select(cube.profiles.eval(f"cell_type != 'type2' or ({query})", engine="python"))


def bulk(cube, cell_type):
    """One cell type's counts and sample table."""
    samples = cube.profiles.iloc[cube.rows(cell_type)]
    return cube[cell_type], samples.set_axis(list(samples["sample"]))


def dropped(result, kind):
    """The rule for each cell type and name."""
    rows = result.dropped.query("kind == @kind")
    return dict(zip(zip(rows["cell_type"], rows["name"], strict=True), rows["rule"], strict=True))


def assert_same_tests(table, expected, rtol=1e-6):
    columns = [name for name in ("logFC", "t", "F", "P.Value", "df") if name in expected]
    pd.testing.assert_frame_equal(
        table[columns].sort_index(), expected[columns].sort_index(), rtol=rtol, atol=1e-9
    )
