"""Run an analysis of one study on whatever the user gave: a table, an AnnData, voom's result or a cube."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import pandas as pd

from cytepool import progress
from cytepool.errors import FormulaError, InputError
from cytepool.formula import Formula, parse_formula
from cytepool.results import ModelFrame, Result, WeightedExpression
from cytepool.study import Dataset, Dropped, for_models, model_formulas
from cytepool.study.inputs import as_dataset, refuse_layer, with_sample_table
from cytepool.study.scales import are_counts

AnyResult = TypeVar("AnyResult", bound=Result[Any])


@progress.bars()
def for_each_study(
    kind: type[AnyResult],
    analysis: str,
    steps: Callable[..., ModelFrame],
    data: Any,
    formula: str | Formula,
    options: Mapping[str, Any],
    other_formulas: Sequence[Formula] = (),
) -> AnyResult:
    """The result of `steps(dataset, formula, options)` for a bulk study, or for each cell type of a cube.

    The data is matched to the sample table here, and that table is checked, once for all cell types.

    Args:
        kind: The class of the result.
        analysis: The name of the public function, for the record.
        steps: The analysis of one study. It may be sent to a Dask worker, so it must have a name.
        data: What the user gave.
        formula: The model.
        options: The function's options, resolved.
        other_formulas: Any other models that `steps` fits.
    """
    formula, kept = parse_formula(formula), dict(options)
    samples, client = kept.pop("samples"), kept.pop("client")
    formulas = [*model_formulas(formula, kept), *other_formulas]
    if not has_cell_types(data):
        if client is not None:
            raise InputError("A Dask client shares out the cell types of a cube, but this is a single study")
        bulk = for_models({None: single_dataset(data, samples, kept.get("layer"))}, formulas, kept)
        return kind(analysis, kept, {None: steps(bulk[None], formula, kept)})

    from cytepool.study.cell_types.scheduling import run_cell_types

    datasets, absent = _cell_type_datasets(data, samples, kept)
    try:
        datasets = for_models(datasets, formulas, kept)
    except FormulaError as error:  # A column may be one that pseudobulk could not keep, as a note says.
        error.args = ("\n".join([str(error), *next(iter(datasets.values())).notes]),)
        raise
    parts, failed = run_cell_types(datasets, partial(steps, formula=formula, options=kept), client=client)
    return kind(analysis, kept, dict(parts.items()), (*absent, *failed))


def has_cell_types(data: Any) -> bool:
    """Whether `data` is a cube, or voom's result for one."""
    if isinstance(data, WeightedExpression):
        return bool(data.cell_types)
    cube = sys.modules.get("cytepool.cube")  # No cube exists before its module is imported.
    return cube is not None and isinstance(data, cube.Cube)


def single_dataset(data: Any, samples: pd.DataFrame | None, layer: str | None) -> Dataset:
    """A study without cell types, as a `Dataset`."""
    if not isinstance(data, WeightedExpression):
        return as_dataset(data, samples, layer)
    refuse_layer(layer)
    return data.part.data if samples is None else with_sample_table(data.part.data, samples)


def _cell_type_datasets(
    data: Any, samples: pd.DataFrame | None, options: Mapping[str, Any]
) -> tuple[dict[str, Dataset], tuple[Dropped, ...]]:
    """Each cell type of a cube, or of voom's result for one, and what is left out of all of them."""
    from cytepool.study.cell_types.splitting import split_cube

    refuse_layer(options.get("layer"))
    if not isinstance(data, WeightedExpression):
        sizes = {name: options[name] for name in ("min_cells", "min_samples") if name in options}
        return split_cube(data, samples, **sizes)
    if samples is not None:
        raise InputError("For a cube, give samples= to voom: its result carries the sample table")
    return {name: data.parts[name].data for name in data.cell_types}, data._left_out


def holds_counts(data: Any, samples: pd.DataFrame | None, layer: str | None) -> bool:
    """Whether `data` is counts, which `voom` must weight first, rather than log expression."""
    if isinstance(data, WeightedExpression):
        return False
    if has_cell_types(data):
        return True
    dataset = as_dataset(data, samples, layer)
    return not dataset.is_log and are_counts(dataset.values)
