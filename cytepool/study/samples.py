"""The samples that a model can use."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from cytepool.errors import InputError, quoted
from cytepool.formula import Formula, parse_formula, require_columns
from cytepool.study.dataset import Dataset
from cytepool.study.references import with_references
from cytepool.study.spellings import refuse_placeholders, refuse_slips, tidied
from cytepool.study.supplied_weights import with_weights


def usable_samples(data: Dataset, formula: Formula, options: Mapping[str, Any]) -> Dataset:
    """The samples that have every variable, with the user's weights and reference levels applied."""
    block = options.get("block")
    if not isinstance(block, str | None):
        raise TypeError(f"block must name a column of the sample table, got {type(block).__name__}")
    named = [name for name in (block, options.get("weights")) if isinstance(name, str)]
    columns = list(dict.fromkeys([*formula.variables, *weights_formula(formula, options).variables, *named]))
    require_columns(columns, data.samples)
    whole = None if data.all_samples is None else tidied(data.all_samples, columns)
    data = replace(data, samples=tidied(data.samples, columns), all_samples=whole)
    table = data.samples if whole is None else whole.droplevel(0)
    bare = {*_bare_columns(formula), *_bare_columns(weights_formula(formula, options)), block}
    for name in columns:
        labels = table[name] if whole is None else table[name][~table.index.duplicated()]
        refuse_placeholders(labels)
        if name in bare:
            refuse_slips(labels)
    data = with_weights(data, options.get("weights"))
    for column in columns:
        present = data.samples[column].notna().to_numpy()
        if not present.any():
            raise InputError(f"No sample is left once those with no value of {quoted(column)} are dropped")
        data = data.keep_samples(present, f"no value of {column}")
    if data.weighting is not None:  # A sample table given beside voom's result knows nothing of these.
        data = with_references(data, data.weighting.options["reference"])
    return with_references(data, options.get("reference"))


def weights_formula(formula: Formula, options: Mapping[str, Any]) -> Formula:
    """The model behind the filter and the weights."""
    return formula if options.get("voom_formula") is None else parse_formula(options["voom_formula"])


def _bare_columns(formula: Formula) -> Iterator[str]:
    """The columns that a formula takes as they are. `factor(x)` says that every label of x is meant."""
    random = (node for part in formula.random for node in (*part.factors, *part.effects.variables))
    return (node.text for node in (*formula.fixed.variables, *random) if node.kind == "name")
