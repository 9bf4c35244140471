"""dreamlet: `dream_voom` on every cell type, with the defaults of R's `processAssays`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.analyses.cell_types.runner import run_cell_types
from cytepool.analyses.cell_types.splitting import split_cube
from cytepool.analyses.dataset import Dataset
from cytepool.analyses.differential import DifferentialExpression
from cytepool.analyses.options import ModelOptions, Span, TestOptions, VoomOptions
from cytepool.analyses.testing import TestedPart, counts_to_tests
from cytepool.cube import Cube
from cytepool.errors import InputError
from cytepool.formula import Formula, parse_formula
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.validation import number_between


@dataclass(frozen=True)
class _Filter:
    min_count: float
    min_prop: float
    min_total_count: float


def dreamlet(
    data: Cube,
    formula: str | Formula,
    *,
    samples: pd.DataFrame | None = None,
    reference: Mapping[str, Any] | None = None,
    min_cells: int = 5,
    min_samples: int = constants.DREAMLET_MIN_SAMPLES,
    min_count: float = 5,
    min_prop: float = 0.4,
    min_total_count: float = 15,
    normalization: str = "TMM",
    span: Span = "auto",
    voom_formula: str | Formula | None = None,
    contrasts: Any = None,
    ddf: str = "adaptive",
    trend: bool = False,
    robust: bool = False,
    weights: Any = None,
    n_threads: int | None = None,
    client: Any = None,
) -> DifferentialExpression:
    """Test every cell type of a cube, as R's `processAssays` and `dreamlet` do (Hoffman et al. 2026).

    Unlike in `dream_voom`, libraries are normalised before the filter and not counted again, the filter
    ignores the design, and a fit with less than one residual degree of freedom is not tested. The options
    not listed here are as for `dream_voom`.

    Args:
        data: A `Cube`.
        min_cells: A sample with fewer cells of a type is left out of that type.
        min_samples: A cell type with fewer samples after that is left out.
        min_count: A feature is expressed in a sample at the counts per million of this count in the
            median library.
        min_prop: A feature must be expressed in 10 samples and this share of the others, or in all of
            fewer than 10.
        min_total_count: The least count of a feature over a cell type's samples.
        weights: "n_cells" weights samples by their numbers of cells.

    >>> from cytepool import pseudobulk
    >>> from cytepool.cube.simulation import simulate_cells
    >>> cube = pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
    >>> table = dreamlet(cube, "~ group + (1|donor)").top_table("grouptreated")
    >>> sorted(set(table["cell_type"]))
    ['type1', 'type2', 'type3']
    """
    if not isinstance(data, Cube):
        raise TypeError(f"dreamlet takes a Cube, which pseudobulk makes, got {type(data).__name__}")
    for name, value in {"min_cells": min_cells, "min_samples": min_samples}.items():
        number_between(value, name, 0, np.inf, ends="[)")
    second = None if voom_formula is None else parse_formula(voom_formula)
    analyse = partial(
        _process_and_test,
        rule=_Filter(min_count, min_prop, min_total_count),
        model=ModelOptions(parse_formula(formula), reference, weights, n_threads=n_threads),
        voom=VoomOptions(filter_features=False, normalization=normalization, span=span, formula=second),
        options=TestOptions(contrasts, ddf=ddf, trend=trend, robust=robust, min_residual_df=1),
    )
    datasets, left_out = split_cube(data, samples, min_cells=min_cells, min_samples=min_samples)
    parts, failed = run_cell_types(datasets, analyse, client=client)
    return DifferentialExpression(dict(parts.items()), (*left_out, *failed))


def _process_and_test(
    data: Dataset, rule: _Filter, model: ModelOptions, voom: VoomOptions, options: TestOptions
) -> TestedPart:
    """Normalise on every feature and every usable sample, then filter, then weight and test."""
    sizes = data.values.sum(axis=1, dtype=np.float64)
    factors = stats.normalization_factors(data.values, voom.normalization, n_threads=model.n_threads)
    expressed = data.values.any(axis=0) & stats.filter_by_expression(
        data.values,
        library_sizes=sizes * factors,
        min_count=rule.min_count,
        min_prop=rule.min_prop,
        min_total_count=rule.min_total_count,
        n_threads=model.n_threads,
    )
    if expressed.sum() < 2:
        raise InputError("Fewer than 2 features pass the expression filter. Lower min_count or min_prop")
    data = replace(data, library_sizes=sizes, norm_factors=factors).keep_features(expressed, "too few counts")
    return counts_to_tests(data, model, voom, options)
