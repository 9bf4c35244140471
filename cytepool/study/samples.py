"""The samples that a model can use."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cytepool.errors import InputError
from cytepool.formula import Formula, parse_formula, require_columns
from cytepool.messages import quoted
from cytepool.study.dataset import Dataset
from cytepool.study.references import with_references
from cytepool.study.spellings import without_blanks
from cytepool.study.supplied_weights import with_weights


def usable_samples(data: Dataset, formula: Formula, options: Mapping[str, Any]) -> Dataset:
    """The samples that have every variable, with the user's weights and reference levels applied."""
    block = options.get("block")
    if not isinstance(block, str | None):
        raise TypeError(f"block must name a column of the sample table, got {type(block).__name__}")
    named = [name for name in (block, options.get("weights")) if isinstance(name, str)]
    columns = [*formula.variables, *weights_formula(formula, options).variables, *named]
    require_columns(columns, data.samples)
    whole = None if data.all_samples is None else without_blanks(data.all_samples, columns)
    data = replace(data, samples=without_blanks(data.samples, columns), all_samples=whole)
    data = with_weights(data, options.get("weights"))
    for column in columns:
        present = data.samples[column].notna().to_numpy()
        if not present.any():
            raise InputError(f"No sample is left once those with no value of {quoted(column)} are dropped")
        data = data.keep_samples(present, f"no value of {column}")
    return with_references(data, options.get("reference"))


def weights_formula(formula: Formula, options: Mapping[str, Any]) -> Formula:
    """The model behind the filter and the weights."""
    return formula if options.get("voom_formula") is None else parse_formula(options["voom_formula"])
