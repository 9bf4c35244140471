"""`dreamlet`: `dream_voom` on every cell type, in the order of R's `processAssays`."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from cytepool import stats
from cytepool.analyses.dream_voom import dream_voom_steps
from cytepool.analyses.each_study import for_each_study
from cytepool.analyses.shareable import DifferentialExpression
from cytepool.arrays import Flags
from cytepool.cube import Cube
from cytepool.errors import InputError
from cytepool.formula import Formula
from cytepool.options import DreamletOptions, DreamVoomOptions, among, resolve, takes_options
from cytepool.results import TestedPart
from cytepool.study import Dataset, usable_samples
from cytepool.study.designs import design_for
from cytepool.study.libraries import expressed
from cytepool.study.samples import weights_formula


@takes_options
def dreamlet(
    data: Cube, formula: str | Formula, **options: Unpack[DreamletOptions]
) -> DifferentialExpression:
    """Test every cell type of a cube, as R's `processAssays` and `dreamlet` do (Hoffman et al. 2026).

    Unlike in `dream_voom`, libraries are normalised before the filter and not counted again, and a fit with
    less than one residual degree of freedom is not tested. dreamlet's own filter takes all samples as one
    group, and so loses what only one group expresses: see `design_filter`.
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
    keep = data.values.any(axis=0) & expressed(data, None, sizes * factors, options)
    data = replace(data, library_sizes=sizes, norm_factors=factors)
    if options["design_filter"]:
        keep |= _passes_design_filter(data, formula, options)
    if keep.sum() < 2:
        raise InputError("Fewer than 2 features pass the expression filter. Lower min_count or min_prop")
    rest = resolve(DreamVoomOptions, among(DreamVoomOptions, options) | {"filter_features": False})
    return dream_voom_steps(data.keep_features(keep, "too few counts"), formula, rest, min_residual_df=1)


def _passes_design_filter(data: Dataset, formula: Formula, options: DreamletOptions) -> Flags:
    """The features that `dream_voom` would keep, at its thresholds or at any stricter ones given."""
    data = usable_samples(data, formula, {**options, "weights": None})
    data, design, _ = design_for(data, weights_formula(formula, options))
    usual = resolve(DreamVoomOptions, {})
    strictest = {
        "min_count": max(options["min_count"], usual["min_count"]),
        "min_prop": max(options["min_prop"], usual["min_prop"]),
    }
    assert data.library_sizes is not None
    return expressed(data, design, data.library_sizes, {**options, **strictest})
