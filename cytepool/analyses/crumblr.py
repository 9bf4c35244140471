"""`crumblr`: from numbers of cells to weighted log-ratios."""

from dataclasses import replace
from typing import Any

import pandas as pd

from cytepool import stats
from cytepool.analyses.shareable import CellProportions
from cytepool.formula import Design, parse_formula
from cytepool.results import CountedPart
from cytepool.study.cell_counts import cell_counts

_UNITS = "The values are centred log-ratios of numbers of cells, so logFC is in natural logarithms"


def crumblr(counts: Any, *, samples: pd.DataFrame | None = None) -> CellProportions:
    """Cell proportions as log-ratios with precision weights, for `dream` and `variance_partitioning`.

    This is R's `crumblr`. A cell type's value is the natural logarithm of its count less the sample's mean of
    those, so a rise in one type lowers all the others a little.

    Args:
        counts: A `Cube`, or a table of numbers of cells, samples by cell types. With `samples` it may be
            either way round.
        samples: The sample table, indexed by sample. A cube brings its own.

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
    ).with_note(_UNITS)
    formula = parse_formula("~ 1")
    part = CountedPart(data, formula, Design.from_formula(formula, data.samples), {}, cells.values.copy())
    return CellProportions("crumblr", {}, {None: part})
