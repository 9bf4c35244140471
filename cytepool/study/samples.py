"""The sample table as a model needs it: labels checked, reference levels set, and no value missing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from cytepool.arrays import Flags
from cytepool.cube.joining import refuse_unused_word
from cytepool.errors import FormulaError, InputError, listing, quoted, suggestion
from cytepool.files.sample_tables import tidied
from cytepool.formula import Formula, level_label, parse_formula, require_columns, sorted_levels
from cytepool.formula.spelling import spell_name
from cytepool.formula.syntax import Node
from cytepool.formula.values import refuse_lists
from cytepool.study.cube_design import cube_design
from cytepool.study.dataset import Dataset
from cytepool.study.shared_samples import sample_digests
from cytepool.study.spellings import (
    refuse_measurements,
    refuse_missing_category,
    refuse_placeholders,
    refuse_slips,
)
from cytepool.study.supplied_libraries import with_libraries
from cytepool.study.supplied_weights import with_weights

Key = TypeVar("Key", bound=str | None)


def for_models(
    datasets: Mapping[Key, Dataset], formulas: Sequence[Formula], options: Mapping[str, Any]
) -> dict[Key, Dataset]:
    """A bulk study, or the cell types of a cube, with what is the same for all of them done once.

    The sample table is checked and gets its reference levels, and a cube gets the design of each formula.
    Counts get any library sizes, factors and offsets that were given.
    """
    first = next(iter(datasets.values()))
    # A sample table given beside voom's result knows nothing of voom's reference levels.
    references = [first.weighting.options["reference"] if first.weighting else None, options.get("reference")]
    table = first.samples if first.all_samples is None else first.all_samples
    try:
        require_columns(_columns(formulas, options), table)
    except FormulaError as error:  # A note may say why a column was not kept.
        raise FormulaError("\n".join([str(error), *first.notes])) from None
    table = checked_table(table, formulas, options)
    complete = _complete_rows(table, _columns(formulas, options))
    for reference in references:
        table = with_references(table, reference, complete)
    datasets = {
        key: data if data.digests is not None else replace(data, digests=sample_digests(data.values))
        for key, data in datasets.items()
    }
    if "library_sizes" in options:
        datasets = {key: with_libraries(data, options) for key, data in datasets.items()}
    if first.all_samples is None:
        return {key: replace(data, samples=table) for key, data in datasets.items()}
    designs = {str(formula): cube_design(formula, table) for formula in formulas}
    return {
        key: replace(data, samples=_own_rows(table, data), all_samples=table, cube_designs=designs)
        for key, data in datasets.items()
    }


def usable_samples(data: Dataset, formula: Formula, options: Mapping[str, Any]) -> Dataset:
    """The samples that have some data and a value of every variable, with the user's weights."""
    columns = _columns(model_formulas(formula, options), options)
    data = with_weights(data, options.get("weights"))
    _complete_rows(data.samples, columns)
    for column in columns:
        data = data.keep_samples(data.samples[column].notna().to_numpy(), f"no value of {column}")
    return data.without_empty_samples()


def model_formulas(formula: Formula, options: Mapping[str, Any]) -> list[Formula]:
    """The formula, and any others that the options have for the weights or make of the blocks."""
    formulas = (formula, weights_formula(formula, options), block_formula(formula, options))
    return list({str(each): each for each in formulas}.values())


def block_formula(formula: Formula, options: Mapping[str, Any]) -> Formula:
    """The formula with a random intercept for the blocks, if they are to be fitted so."""
    block = options.get("block")
    if not (options.get("random_block") and isinstance(block, str)) or options["correlation"] is not None:
        return formula
    return formula if formula.has_random_terms else parse_formula(f"{formula} + (1 | {spell_name(block)})")


def weights_formula(formula: Formula, options: Mapping[str, Any]) -> Formula:
    """The model behind the filter and the weights."""
    return formula if options.get("voom_formula") is None else parse_formula(options["voom_formula"])


def _columns(formulas: Sequence[Formula], options: Mapping[str, Any]) -> list[str]:
    """The columns of the sample table that an analysis reads."""
    block = options.get("block")
    if not isinstance(block, str | None):
        raise TypeError(f"block must name a column of the sample table, got {type(block).__name__}")
    named = [name for name in (block, options.get("weights")) if isinstance(name, str)]
    return list(dict.fromkeys([*(name for formula in formulas for name in formula.variables), *named]))


def checked_table(
    table: pd.DataFrame, formulas: Sequence[Formula], options: Mapping[str, Any], trusted: Sequence[str] = ()
) -> pd.DataFrame:
    """The table with tidy labels, unless one only looks like a level. A random term's are identifiers."""
    columns = [name for name in _columns(formulas, options) if name not in trusted]
    require_columns(columns, table)
    given, table = table, tidied(table, columns)
    names = table.index.get_level_values(-1)  # A cube's table has a row for each cell type of a sample.
    terms = [node for formula in formulas for node in formula.fixed.variables]
    terms += [node for formula in formulas for part in formula.random for node in part.effects.variables]
    groups = [node for formula in formulas for part in formula.random for node in part.factors]
    unconfirmed = {*_outside_factor([*terms, *groups]), options.get("block")}
    for name in (name for name in columns if table[name].dtype.kind == "O"):
        refuse_lists(table[name])
        labels = table[name] if names is table.index else table[name].set_axis(names)
        if not names.is_unique:
            labels = labels[~pd.MultiIndex.from_arrays([names, labels.astype(str)]).duplicated()]
        if name in unconfirmed:
            refuse_placeholders(labels)
        if any(node.kind == "name" and node.text == name for node in terms):
            refuse_missing_category(given[name].set_axis(names))
            refuse_unused_word(labels)
            refuse_slips(labels)
            refuse_measurements(labels)
    return table


def _complete_rows(table: pd.DataFrame, columns: Sequence[str]) -> Flags:
    """The rows that have a value in each of the columns. There must be one."""
    complete = np.ones(len(table), dtype=bool)
    for column in columns:
        complete &= table[column].notna().to_numpy()
        if not complete.any():
            raise InputError(f"No sample is left once those with no value of {quoted(column)} are dropped")
    return complete


def _own_rows(all_samples: pd.DataFrame, data: Dataset) -> pd.DataFrame:
    own = pd.MultiIndex.from_product([[data.cell_type], data.samples.index])
    return all_samples.loc[own].set_axis(data.samples.index)


def _outside_factor(nodes: Sequence[Node]) -> Iterator[str]:
    """The columns that a formula reads without `factor()`, which says that every label is meant."""
    for node in nodes:
        if node.kind == "name":
            yield node.text
        elif node.text not in ("factor", "as.factor", "ordered"):
            yield from _outside_factor(node.parts)


def with_references(
    table: pd.DataFrame, reference: Mapping[str, Any] | None, analysed: Flags
) -> pd.DataFrame:
    """The table with each column of `reference` made a factor whose first level is the one given."""
    if reference is None:
        return table
    if not isinstance(reference, Mapping):
        raise TypeError(
            f"reference must map columns to levels, as in {{'group': 'control'}}, got {reference!r}"
        )
    require_columns(reference, table)
    table = table.copy()
    for name, first in reference.items():
        refuse_lists(table[name])
        levels = list(dict.fromkeys([*_levels(table[name][analysed], first), *sorted_levels(table[name])]))
        codes = {level: code for code, level in enumerate(levels)}
        table[name] = pd.Categorical.from_codes([codes.get(value, -1) for value in table[name]], levels)
    return table


def _levels(column: pd.Series, first: Any) -> list[Any]:
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        raise InputError(
            f"{quoted(column.name)} is an ordered factor, whose polynomial coding has no reference level. "
            "Make it unordered first"
        )
    levels = sorted_levels(column)
    labels = [level_label(level) for level in levels]
    for spellings in (labels, [str(level) for level in levels]):
        if level_label(first) in spellings:
            levels.insert(0, levels.pop(spellings.index(level_label(first))))
            return levels
    raise InputError(
        f"No sample analysed has the reference level {quoted(first)} in {quoted(column.name)}."
        f"{suggestion(first, labels)} Its levels are {listing(labels, 20)}"
    )
