"""Run an analysis of one study on whatever the user gave: a table, an AnnData, voom's result or a cube."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import pandas as pd

from cytepool import progress
from cytepool.errors import InputError
from cytepool.files import Expression
from cytepool.files.readers import SOURCE
from cytepool.files.saving import AnyPath
from cytepool.formula import Formula, parse_formula
from cytepool.results import ModelFrame, Result, WeightedExpression
from cytepool.results.storage import saved_dataset, saved_record
from cytepool.study import Dataset, Dropped, for_models, model_formulas
from cytepool.study.cell_types.scheduling import run_cell_types
from cytepool.study.inputs import as_dataset, is_anndata, refuse_layer, with_sample_table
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
    datasets: Mapping[Any, Dataset]
    if has_cell_types(data):
        datasets, left_out = _cell_type_datasets(data, samples, kept)
    elif client is not None:
        raise InputError(
            "A Dask client spreads the cell types of a cube over its workers, but this is a single study. "
            "Leave out client (--scheduler)"
        )
    else:
        datasets, left_out = {None: single_dataset(data, samples, kept.get("layer"))}, ()
    datasets = for_models(datasets, [*model_formulas(formula, kept), *other_formulas], kept)
    if None in datasets:
        parts: Mapping[Any, ModelFrame] = {None: steps(datasets[None], formula, kept)}
    else:
        parts, failed = run_cell_types(datasets, partial(steps, formula=formula, options=kept), client=client)
        left_out += failed
    return kind(analysis, kept, parts, left_out, _sources=source_files(data, samples))


def source_files(data: Any, samples: pd.DataFrame | None) -> tuple[AnyPath, ...]:
    """The files that the data and the sample table were read from, as far as they say."""
    found = [None if samples is None else samples.attrs.get(SOURCE)]
    if isinstance(data, Result):
        found += [*data._sources, data._loaded_from]
    elif is_anndata(data):
        found += [data.filename, data.uns.get(SOURCE)]
    elif isinstance(data, Expression) or has_cell_types(data):
        found.append(data.source)
    return tuple(filter(None, found))


def has_cell_types(data: Any) -> bool:
    """Whether `data` is a cube, or voom's result for one."""
    if isinstance(data, WeightedExpression):
        return bool(data.cell_types)
    cube = sys.modules.get("cytepool.cube")  # No cube exists before its module is imported.
    return cube is not None and isinstance(data, cube.Cube)


def single_dataset(data: Any, samples: pd.DataFrame | None, layer: str | None) -> Dataset:
    """A study without cell types, as a `Dataset`."""
    if layer is None and (record := saved_record(data)):
        dataset = saved_dataset(data, record)
    elif isinstance(data, WeightedExpression):
        refuse_layer(layer)
        dataset = data.part.data
    else:
        return as_dataset(data, samples, layer)
    return dataset if samples is None else with_sample_table(dataset, samples)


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
        raise InputError(
            "This result of voom already has its sample table. For a cube, give samples= to voom itself"
        )
    return {name: data.parts[name].data for name in data.cell_types}, data._left_out


def holds_counts(data: Any, samples: pd.DataFrame | None, layer: str | None) -> bool:
    """Whether `data` is counts, which `voom` must weight first, rather than log expression."""
    if isinstance(data, WeightedExpression):
        return False
    if has_cell_types(data):
        return True
    dataset = single_dataset(data, samples, layer)
    return not dataset.is_log and are_counts(dataset.values)
