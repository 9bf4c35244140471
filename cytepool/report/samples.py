"""The samples of a page. Of the sample table it gets only the columns that it is meant to show."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cytepool.formula import require_columns
from cytepool.report.genes import described_parts
from cytepool.report.packing import Json, Packer, short_list
from cytepool.results import Result, SampleInspection, SampleOrdination
from cytepool.results.display import coded, repeated_unit
from cytepool.results.sample_inspection import leading_column

_COMPONENTS, _MOST_COLORS = 4, 10
_TREND_POINTS, _ALL_TREND_POINTS, _CURVE_POINTS = 3000, 100_000, 60


def shown_columns(result: Result[Any], others: Sequence[str]) -> list[str]:
    """The columns of the model, and those that the analyst named."""
    part = result._first
    require_columns(others, part.data.samples)
    return list(dict.fromkeys(filter(None, [*part.formula.variables, part.options.get("block"), *others])))


def sample_table(result: Result[Any], columns: Sequence[str]) -> pd.DataFrame:
    """Those columns for the samples of each cell type in turn. A level has one place in all of them."""
    datasets = [part.data for part in result.parts.values()]
    if (everyone := datasets[0].all_samples) is None:
        return datasets[0].samples[list(columns)]
    wanted = [(data.cell_type, name) for data in datasets for name in data.samples.index]
    return everyone[list(columns)].take(everyone.index.get_indexer(wanted)).droplevel(0)


def packed_samples(result: Result[Any], columns: Sequence[str], packer: Packer) -> Json:
    """Each sample's name and columns, and which column has the donors."""
    table, donor = sample_table(result, columns), repeated_unit(result._first)
    described, n_colors = [], 0
    for name in columns:
        column = coded(table, name, as_levels=name == donor)
        facts = {"title": name, "levels": column.levels, "isDate": column.is_date, "firstColor": n_colors}
        described.append(facts | {"values": packer.reals(column.places)})
        n_colors += len(column.levels or ()) * (name != donor)  # So that two columns look different.
    return {
        "names": packer.labels(table.index),
        "columns": described,
        "donor": columns.index(donor) if donor in columns else None,
    }


def packed_inspection(
    result: Result[Any], columns: Sequence[str], packer: Packer, *, each_sample: bool
) -> Json:
    """The principal components and what they follow and, with `each_sample`, its scores and its library."""
    inspection = result if isinstance(result, SampleInspection) else SampleInspection.of(result)
    parts = [
        replace(part, data=replace(part.data, samples=part.data.samples[list(columns)]))
        for part in inspection.parts.values()
    ]
    described: Json = {
        "parts": [
            place | _facts(part, each_sample)
            for place, part in zip(described_parts(result), parts, strict=True)
        ]
    }
    if not each_sample:
        return described
    scores = [np.pad(part.components.scores[:, :2], ((0, 0), (0, 2)))[:, :2] for part in parts]
    sizes = "library_size" if parts[0].data.library_sizes is not None else "median"
    values = np.concatenate([part.libraries[sizes] for part in parts])
    color = leading_column(parts, sample_table(result, columns), _MOST_COLORS)
    return described | {
        "scores": [packer.numbers(each) for each in np.vstack(scores).T],
        **({"medians": packer.numbers(values)} if sizes == "median" else {"sizes": packer.reals(values)}),
        "flags": packer.labels(np.concatenate([_flags(part) for part in parts])),
        "color": 0 if color is None else columns.index(color),
    }


def _facts(part: SampleOrdination, each_sample: bool) -> Json:
    shares = part.components.variance_explained[:_COMPONENTS]
    table = part.associations.iloc[:, :_COMPONENTS]
    return {
        "lines": list(part.sample_lines()) if each_sample else [],
        "components": [f"PC{place} ({share:.0%})" for place, share in enumerate(shares, 1)],
        "associations": [
            [str(name), short_list(row)] for name, row in zip(table.index, table.to_numpy(), strict=True)
        ],
    }


def _flags(part: SampleOrdination) -> Any:
    words = np.array(["", "outlier", "small library", "outlier, small library"], dtype=object)
    return words[part.outliers["outlier"].to_numpy() + 2 * np.asarray(part.libraries.get("small_library", 0))]


def packed_trends(result: Result[Any], packer: Packer) -> Json | None:
    """voom's curve in each cell type, with an even selection of its points."""
    weightings = [part.data.weighting for part in result.parts.values()]
    if not all(weightings):
        return None
    parts, points, start = [], [], 0
    for name, weighting in zip(result.parts, weightings, strict=True):
        trend, most = weighting.result.trend, min(_TREND_POINTS, _ALL_TREND_POINTS // len(weightings))
        own = np.column_stack([trend.mean_log_count, trend.sqrt_sd])[trend.used]
        points.append(own[:: 1 + len(own) // most])
        x = np.linspace(points[-1][:, 0].min(), points[-1][:, 0].max(), _CURVE_POINTS)
        curve = list(zip(short_list(x), short_list(np.interp(x, trend.curve_x, trend.curve_y)), strict=True))
        parts.append({"name": name, "start": start, "size": len(points[-1]), "curve": curve})
        start += len(points[-1])
    x, y = np.vstack(points).T
    return {"parts": parts, "x": packer.numbers(x, 2), "y": packer.numbers(y, 3)}
