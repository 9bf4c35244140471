"""From a formula and a dataset to a design, and the samples and weights that go with it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.analyses.cell_types.coverage import Coverage
from cytepool.analyses.cell_types.designs import cell_type_design
from cytepool.analyses.dataset import Dataset
from cytepool.analyses.options import ModelOptions
from cytepool.analyses.references import with_references
from cytepool.analyses.spellings import refuse_mistyped_levels, without_blanks
from cytepool.analyses.supplied_weights import with_weights
from cytepool.arrays import Integers
from cytepool.errors import DesignError, InputError
from cytepool.formula import Design, Formula, require_columns, require_estimable
from cytepool.messages import quoted


def usable_samples(data: Dataset, model: ModelOptions, second_formula: Formula | None = None) -> Dataset:
    """The samples that have every variable, with the user's weights and reference levels applied."""
    if not isinstance(model.block, str | None):
        raise TypeError(f"block must name a column of the sample table, got {type(model.block).__name__}")
    named = [name for name in (model.block, model.weights) if isinstance(name, str)]
    columns = [*model.formula.variables, *(second_formula.variables if second_formula else ()), *named]
    require_columns(columns, data.samples)
    whole = None if data.all_samples is None else without_blanks(data.all_samples, columns)
    data = replace(data, samples=without_blanks(data.samples, columns), all_samples=whole)
    data = with_weights(data, model.weights)
    for column in columns:
        present = data.samples[column].notna().to_numpy()
        if not present.any():
            raise InputError(f"No sample is left once those with no value of {quoted(column)} are dropped")
        data = data.keep_samples(present, f"no value of {column}")
    return with_references(data, model.reference)


def design_for(data: Dataset, formula: Formula) -> tuple[Dataset, Design, Coverage]:
    """The data with any dropped terms on record, its design, and which contrasts that can test."""
    if data.cell_type is None:
        design = Design.from_formula(formula, data.samples)
        refuse_mistyped_levels(design, data.samples)
        coverage = Coverage.complete(design)
    else:
        design, coverage, terms = cell_type_design(formula, data)
        known = {(tuple(each.names), each.rule) for each in data.dropped if each.kind == "term"}
        new = [each for each in terms if (tuple(each.names), each.rule) not in known]
        data = replace(data, dropped=(*data.dropped, *new))
    require_estimable(design)
    return data, design, coverage


def block_codes(data: Dataset, model: ModelOptions, formula: Formula) -> Integers | None:
    """Each sample's block, if the model has blocks."""
    if model.block is None:
        if model.correlation is not None:
            raise InputError("correlation is the correlation within blocks, so it needs block")
        return None
    if formula.has_random_terms:
        raise DesignError(
            f"block={quoted(model.block)} cannot be combined with random terms. Either remove them from "
            f"the formula, or leave out block and give dream a random intercept for it"
        )
    return pd.factorize(data.samples[model.block])[0].astype(np.int64)


def block_correlation(
    data: Dataset, design: Design, block: Integers, model: ModelOptions
) -> tuple[float, Dataset]:
    """The correlation within blocks, as given or estimated, and the data with any note about it."""
    if model.correlation is not None:
        return model.correlation, data
    found = stats.duplicate_correlation(data.values, design, block, data.weights, n_threads=model.n_threads)
    return found.consensus, data if found.note is None else data.with_note(f"Correlation 0: {found.note}")
