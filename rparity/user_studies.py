"""From the arguments of one of cytepool's functions to a case."""

from typing import Any

import pandas as pd

from cytepool.analyses import has_cell_types, single_dataset
from cytepool.errors import InputError
from cytepool.formula import contrast_matrix, parse_formula
from cytepool.study import Dataset, usable_samples
from rparity.cases import Case, Options


def study_case(
    name: str, analysis: str, data: Any, samples: pd.DataFrame | None, formula: str, options: dict[str, Any]
) -> Case:
    """The case of `Case.from_study`. Samples are matched, and weights read, as cytepool does it."""
    if has_cell_types(data):
        raise InputError("a case is one study: check a cube one cell type at a time")
    for unrelated in ("n_threads", "check_scale"):
        options.pop(unrelated, None)
    dataset = single_dataset(data, samples, options.pop("layer", None))
    choices: Any = options | {name: options.pop(name, None) for name in ("reference", "weights")}
    dataset = usable_samples(dataset, parse_formula(formula), choices)
    if analysis.endswith("_voom"):
        options.setdefault("library_sizes", dataset.library_sizes)
        if options.get("normalization", "TMM") == "TMM":
            options.setdefault("norm_factors", dataset.norm_factors)
    contrasts = options.pop("contrasts", None)
    table = dataset.samples.rename(index=str)
    values = pd.DataFrame(dataset.values.T, index=_distinct_features(dataset), columns=table.index)
    weights = None if dataset.weights is None else dataset.weights.T
    case = Case(name, analysis, values, table, str(formula), Options(**options), weights)
    if contrasts is None or len(contrasts) == 0:
        return case
    names, matrix = contrast_matrix(case.design, contrasts)
    return case.with_options(contrasts=dict(zip(names, matrix.tolist(), strict=True)))


def _distinct_features(dataset: Dataset) -> list[str]:
    """R confuses genes that share a name, so those get their row numbers."""
    names = dataset.features.map(str)
    repeated = names.duplicated(keep=False)
    return [f"{name} (row {row + 1})" if repeated[row] else name for row, name in enumerate(names)]
