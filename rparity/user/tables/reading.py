"""Read a table of test results, as R users and cytepool save them."""

import re
from dataclasses import dataclass
from os import PathLike

import pandas as pd

from cytepool.errors import InputError, listing, quoted
from cytepool.files import read_table

_STATISTICS = ("logFC", "AveExpr", "t", "F", "P.Value", "adj.P.Val", "B", "z.std", "F.std", "SE")


@dataclass(frozen=True, eq=False)
class SavedTable:
    """A table's columns, in two parts with the same rows.

    Attributes:
        name: What to call it in a message.
        numbers: The statistics, under topTable's names.
        labels: The other columns, as text. One of them names the genes.
    """

    name: str
    numbers: pd.DataFrame
    labels: pd.DataFrame


def _statistic(column: str) -> str | None:
    """topTable's name for a column, whatever became of its case and its dots."""
    letters = re.sub(r"[\W_]", "", column).lower()
    return next((name for name in _STATISTICS if name.replace(".", "").lower() == letters), None)


def read_saved_table(path: str | PathLike[str], coef: str | None = None) -> SavedTable:
    """The results in a file. If its `coef` column shows that it has several tests, those of `coef`."""
    table = read_table(path, numeric=lambda column: _statistic(column) is not None)
    table = table.rename(columns=lambda column: _statistic(column) or column)
    if not table.columns.is_unique:
        raise InputError(
            f"{path} has more than one column {quoted(table.columns[table.columns.duplicated()][0])}"
        )
    if "P.Value" not in table:
        raise InputError(
            f"{path} is no topTable: it has no P.Value among its columns {listing(table.columns)}"
        )
    for name in table.columns.intersection(["P.Value", "adj.P.Val"]):
        if (outside := table[name][(table[name] < 0) | (table[name] > 1)]).size:
            raise InputError(f"{path} has {outside.iloc[0]:g} in its column {name}, which is no p-value")
    if "coef" in table:
        table = _one_test(table, coef, str(path))
    is_statistic = table.columns.isin(_STATISTICS)
    return SavedTable(str(path), table.loc[:, is_statistic], table.loc[:, ~is_statistic])


def _one_test(table: pd.DataFrame, coef: str | None, name: str) -> pd.DataFrame:
    tests = list(table["coef"].unique())
    if coef is None and len(tests) == 1:
        coef = tests[0]
    if coef not in tests:
        raise InputError(f"{name} holds the tests {listing(tests)}: name one of them with --coef")
    return table[table["coef"] == coef].drop(columns="coef")
