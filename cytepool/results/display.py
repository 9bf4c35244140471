"""What the plots and the report both take from a result: its units, its donors and its columns."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cytepool.arrays import Floats
from cytepool.formula import require_columns
from cytepool.formula.descriptions import DONOR_COLUMN
from cytepool.formula.values import Numbers, as_factor, from_column
from cytepool.results.calls import is_joint
from cytepool.results.model_frames import ModelFrame
from cytepool.stats.numerics.distributions import log_f_tail
from cytepool.study import Dataset


class Coded(NamedTuple):
    """Each sample's number, or its level's place among `levels`. NaN where it has no value."""

    name: str
    places: Floats
    levels: tuple[str, ...] | None
    is_date: bool = False


def coded(samples: pd.DataFrame, name: str, *, as_levels: bool = False) -> Coded:
    """A column as a formula reads it: numbers stay numbers, and levels keep their order."""
    require_columns([name], samples)
    places, present = np.full(len(samples), np.nan), samples[name].notna().to_numpy()
    if not present.any():
        return Coded(name, places, ())
    value = from_column(samples[name][present])
    if isinstance(value, Numbers) and not as_levels:
        places[present] = value.values
        return Coded(name, places, None, value.kind == "date")
    factor = as_factor(value).observed()
    places[present] = factor.codes
    return Coded(name, places, factor.levels)


def unit_of(data: Dataset) -> str:
    """What the values of a dataset are."""
    if data.are_cell_ratios:
        return "log-ratio"
    return "log2 expression" if data.library_sizes is None else "log2 counts per million"


def change_of(data: Dataset) -> str:
    """What a `logFC` of them is."""
    return "change in log-ratio" if data.are_cell_ratios else "log2 fold change"


def minus_log10_p(table: pd.DataFrame) -> Floats:
    """Of a `top_table`'s p-values, also of those that are too small for a float."""
    f, df1 = (table["F"], table["df1"]) if is_joint(table) else (table["t"] ** 2, 1)
    return -log_f_tail(f, df1, table["df"], table["P.Value"].to_numpy()) / np.log(10)


def repeated_unit(part: ModelFrame) -> str | None:
    """The column whose samples lines join: the model's donors, its finest random factor, or its block."""
    terms = sorted(part.design.random_terms, key=lambda term: -len(term.levels))
    names = [*filter(DONOR_COLUMN.fullmatch, part.formula.variables), *(term.group for term in terms)]
    samples = part.data.samples
    repeated = (name for name in names if name in samples and samples[name].duplicated().any())
    return next(repeated, part.options.get("block"))
