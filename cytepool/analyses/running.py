"""Run an analysis of one study on whatever the user gave: a table, an AnnData, voom's result or a cube."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import pandas as pd

from cytepool.analyses.dataset import Dataset
from cytepool.analyses.dropped import Dropped
from cytepool.analyses.inputs import as_dataset, refuse_layer, with_sample_table
from cytepool.analyses.results import Part
from cytepool.analyses.scales import looks_like_counts
from cytepool.analyses.weighting import WeightedExpression
from cytepool.errors import InputError

AnyPart = TypeVar("AnyPart", bound=Part)


def run(
    data: Any,
    analyse: Callable[[Dataset], AnyPart],
    *,
    samples: pd.DataFrame | None = None,
    layer: str | None = None,
    client: Any = None,
) -> tuple[Mapping[str | None, AnyPart], tuple[Dropped, ...]]:
    """The parts of a result, by cell type (None for a bulk study), and what was left out of all of them."""
    if not has_cell_types(data):
        if client is not None:
            raise InputError("A Dask client shares out the cell types of a cube, but this is a single study")
        return {None: analyse(single_dataset(data, samples, layer))}, ()

    from cytepool.analyses.cell_types.runner import run_cell_types
    from cytepool.analyses.cell_types.splitting import split_cube

    refuse_layer(layer)
    if isinstance(data, WeightedExpression):
        if samples is not None:
            raise InputError("For a cube, give samples= to voom: its result carries the sample table")
        datasets: Any = {cell_type: part.data for cell_type, part in data.parts.items()}
        absent = data.left_out
    else:
        datasets, absent = split_cube(data, samples)
    parts, failed = run_cell_types(datasets, analyse, client=client)
    return dict(parts.items()), (*absent, *failed)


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


def holds_counts(data: Any, samples: pd.DataFrame | None, layer: str | None) -> bool:
    """Whether `data` is counts, which `voom` must weight first, rather than log expression."""
    if isinstance(data, WeightedExpression):
        return False
    return has_cell_types(data) or looks_like_counts(as_dataset(data, samples, layer))
