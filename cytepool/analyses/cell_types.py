"""What a cube says of its cell types as wholes: their proportions, and which genes each one expresses."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.analyses.each_study import source_files
from cytepool.cube import Cube
from cytepool.errors import InputError, listing
from cytepool.formula import Design, parse_formula
from cytepool.results import CellCountFrame, CellProportions
from cytepool.study.cell_counts import cell_counts
from cytepool.study.cell_types.comparisons import require_cell_types
from cytepool.study.dataset import CELL_RATIO_UNITS


def crumblr(counts: Any, *, samples: pd.DataFrame | None = None) -> CellProportions:
    """Cell proportions as log-ratios with precision weights, for `dream` and `variance_partitioning`.

    This is R's `crumblr`. A cell type's value is the natural logarithm of its number of cells, minus the mean
    of those logarithms in the sample. So a rise in one type lowers all the others a little.

    Args:
        counts: A `Cube`, or a table of numbers of cells, samples by cell types. With `samples` it may be
            either way round.
        samples: The sample table, indexed by sample. A cube brings its own.

    Returns:
        The log-ratios as `log_cpm`, with their `weights` and the `proportions`.

    >>> from cytepool import dream, pseudobulk
    >>> from cytepool.cube.simulation import simulate_cells
    >>> cube = pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
    >>> sorted(dream(crumblr(cube), "~ group + (1|donor)").top_table("grouptreated").index)
    ['type1', 'type2', 'type3']
    """
    cells = cell_counts(counts, samples)
    ratios = stats.centred_log_ratios(cells.values)
    data = replace(
        cells, values=ratios.values, weights=ratios.weights, is_log=True, are_cell_ratios=True
    ).with_note(CELL_RATIO_UNITS)
    formula = parse_formula("~ 1")
    part = CellCountFrame(data, formula, Design.from_formula(formula, data.samples), {}, cells.values.copy())
    return CellProportions("crumblr", {}, {None: part}, _sources=source_files(counts, samples))


def cell_type_specificity(cube: Cube) -> pd.DataFrame:
    """Each gene's share of expression by cell type, as dreamlet's `cellTypeSpecificity`.

    Each cell type is summed over all samples, and the sums are normalised by TMM.

    Args:
        cube: The counts of each sample and cell type, from `pseudobulk`.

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
