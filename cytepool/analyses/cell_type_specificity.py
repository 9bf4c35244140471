"""`cell_type_specificity`: which cell types each gene's expression comes from."""

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.cube import Cube
from cytepool.errors import InputError, listing
from cytepool.study.cell_types.comparisons import require_cell_types


def cell_type_specificity(cube: Cube) -> pd.DataFrame:
    """Each gene's share of expression by cell type, as dreamlet's `cellTypeSpecificity`.

    Each cell type is summed over all samples, and the sums are normalised by TMM.

    Returns:
        A row for each gene with any count: `totalCPM`, the sum of the cell types' counts per million, and
        each cell type's share of that.

    >>> from cytepool import pseudobulk
    >>> from cytepool.cube.simulation import simulate_cells
    >>> list(cell_type_specificity(pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")))
    ['totalCPM', 'type1', 'type2', 'type3']
    """
    require_cell_types(cube, "cell_type_specificity")
    sums = np.array([cube.counts[cube.rows(name)].sum(axis=0) for name in cube])
    if empty := [name for name, counts in zip(cube, sums, strict=True) if not counts.any()]:
        raise InputError(f"{listing(empty)} has no counts. Leave it out with cube.select(cell_types=...)")
    expressed = sums.any(axis=0)
    found = stats.expression_shares(sums[:, expressed])
    values = np.column_stack([found.total_cpm, found.shares.T])
    return pd.DataFrame(values, index=cube.features.index[expressed], columns=["totalCPM", *cube])
