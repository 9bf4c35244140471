"""The study that R is given, against the user's own tables. Nothing here uses cytepool's matching."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

import cytepool
from cytepool.files import Expression
from rparity.analyses.study.cases import StudyCase, StudyLedger
from rparity.engine import Call

STAGE = "design"

_GENES = 20
"""So many genes tell a sample's values from another's."""

_MISSING = ("", "na", "nan", "<na>", "none", "nat")


def as_text(value: Any) -> str:
    """A label or a number, whatever its type, case and spaces."""
    text = re.sub(r"\s|\u200b|\ufeff", "", unicodedata.normalize("NFKC", str(value))).lower()
    with suppress(ValueError):
        return f"{float(text.replace(',', '.')):.15g}"
    return text


def places(names: Iterable[Any], among: Iterable[Any]) -> list[int] | None:
    """Where each name is: as it is spelt or else by its letters and digits, which R leaves alone."""
    wanted, known = list(map(str, names)), list(map(str, among))
    for key in (str, lambda name: re.sub(r"^x|\.0$|[\W_]", "", name.lower())):
        keys = pd.Series(range(len(known)), list(map(key, known)))
        found = keys[~keys.index.duplicated(keep=False)].reindex(list(map(key, wanted)))
        if found.notna().all():
            return found.astype(int).tolist()
    return None


def check_inputs(
    ledger: StudyLedger, case: StudyCase, call: Call, result: Any, cell_type: str | None
) -> None:
    """Each sample of the case must have the values, labels and weights that the user gave under its name."""
    stage, ledger.stage = ledger.stage, STAGE
    names, values = case.samples.index, _given_values(call, case, cell_type)
    table = call.samples if call.samples is not None else getattr(call.data, "samples", None)
    if values is None:
        ledger.not_checked.setdefault(STAGE, "rparity cannot find the samples in your data by their names")
    else:
        given = values.iloc[:, places(names, values.columns)].to_numpy(dtype=float).T
        ledger.compare(
            "values of each sample", "identical", case.data.loc[values.index].T, given, labels=names
        )
    if isinstance(table, pd.DataFrame):
        in_data = None if values is None or cell_type else values.dropna(axis=1, how="all").columns
        _check_labels(ledger, case, table, in_data)
    for option, taken in (
        ("weights", case.weights),
        ("library_sizes", case.options.library_sizes),
        ("norm_factors", case.options.norm_factors),
    ):
        series = call.options.get(option)
        if (
            isinstance(series, pd.Series)
            and np.asarray(taken).ndim == 1
            and (rows := places(names, series.index))
        ):
            ledger.compare(f"{option} of each sample", "closed form", taken, series.iloc[rows], labels=names)
    for column, level in (call.options.get("reference") or {}).items():
        for variable in result.parts[cell_type].design.variables:
            if variable.name == column and as_text(level) in map(as_text, variable.levels):
                ledger.compare_names(
                    f"reference of {column}", [as_text(variable.levels[0])], [as_text(level)]
                )
    ledger.stage = stage


def _given_values(call: Call, case: StudyCase, cell_type: str | None) -> pd.DataFrame | None:
    """A few genes of the user's data by samples, under the names that the samples have there."""
    data = call.data if cell_type is None else call.data[cell_type]
    if isinstance(data, Expression):
        data = data.values
    elif isinstance(data, cytepool.WeightedExpression):
        data = data.log_cpm
    elif hasattr(data, "obs_names"):
        data = data[:, :_GENES].to_df(call.options.get("layer"))
    for table in (data, data.T) if isinstance(data, pd.DataFrame) else ():
        genes = table.index.map(str)
        shared = np.flatnonzero(genes.isin(case.data.index) & ~genes.duplicated(keep=False))[:_GENES]
        if len(shared) and places(case.samples.index, table.columns):
            return table.iloc[shared].set_axis(genes[shared])
    return None


def _check_labels(
    ledger: StudyLedger, case: StudyCase, table: pd.DataFrame, in_data: pd.Index | None
) -> None:
    """The variables of the model. Of the samples `in_data`, none that has them all may be left out."""
    table = table.rename(columns=str)[~table.index.duplicated()]
    if (rows := places(case.samples.index, table.index)) is None:
        ledger.not_checked.setdefault(STAGE, "rparity cannot find the samples in your sample table by name")
        return
    columns = [column for column in case.columns if column in table]
    for column in columns:
        ours, given = (
            [f"{name}: {as_text(value)}" for name, value in zip(case.samples.index, each, strict=True)]
            for each in (case.samples[column], table[column].iloc[rows])
        )
        ledger.compare_names(f"{column} of each sample", ours, given)
    if in_data is not None and columns == case.columns:
        is_complete = ~table[columns].astype(object).map(as_text).isin(_MISSING).any(axis=1).to_numpy()
        is_expected = is_complete & table.index.map(str).isin(in_data.map(str))
        ledger.compare_names(
            "samples left out", list(table.index.delete(rows)[np.delete(is_expected, rows)]), []
        )
