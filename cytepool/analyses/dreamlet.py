"""`dreamlet`: `dream_voom` on every cell type, in the order of R's `processAssays`."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from cytepool import stats
from cytepool.analyses.dream_voom import dream_voom_steps
from cytepool.analyses.each_study import for_each_study
from cytepool.cube import Cube
from cytepool.errors import InputError
from cytepool.formula import Formula
from cytepool.options import DreamletOptions, DreamVoomOptions, among, resolve, takes_options
from cytepool.results import DifferentialExpression, TestedPart
from cytepool.study import Dataset


@takes_options
def dreamlet(
    data: Cube, formula: str | Formula, **options: Unpack[DreamletOptions]
) -> DifferentialExpression:
    """Test every cell type of a cube, as R's `processAssays` and `dreamlet` do (Hoffman et al. 2026).

    Unlike in `dream_voom`, libraries are normalised before the filter and not counted again, the filter
    ignores the design, and a fit with less than one residual degree of freedom is not tested.
    `weights="n_cells"` weights samples by their numbers of cells.

    >>> from cytepool import pseudobulk
    >>> from cytepool.cube.simulation import simulate_cells
    >>> cube = pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
    >>> table = dreamlet(cube, "~ group + (1|donor)").top_table("grouptreated")
    >>> sorted(set(table["cell_type"]))
    ['type1', 'type2', 'type3']
    """
    if not isinstance(data, Cube):
        raise TypeError(f"dreamlet takes a Cube, which pseudobulk makes, got {type(data).__name__}")
    return for_each_study(DifferentialExpression, "dreamlet", _steps, data, formula, options)


def _steps(data: Dataset, formula: Formula, options: DreamletOptions) -> TestedPart:
    """Normalise on every feature and every usable sample, then filter, then weight and test."""
    sizes = data.values.sum(axis=1, dtype=np.float64)
    factors = stats.normalization_factors(
        data.values, options["normalization"], n_threads=options["n_threads"]
    )
    expressed = data.values.any(axis=0) & stats.filter_by_expression(
        data.values,
        library_sizes=sizes * factors,
        min_count=options["min_count"],
        min_prop=options["min_prop"],
        min_total_count=options["min_total_count"],
        n_threads=options["n_threads"],
    )
    if expressed.sum() < 2:
        raise InputError("Fewer than 2 features pass the expression filter. Lower min_count or min_prop")
    data = replace(data, library_sizes=sizes, norm_factors=factors).keep_features(expressed, "too few counts")
    rest = resolve(DreamVoomOptions, among(DreamVoomOptions, options) | {"filter_features": False})
    return dream_voom_steps(data, formula, rest, min_residual_df=1)
