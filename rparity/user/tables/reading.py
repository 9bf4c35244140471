"""Read a table of results, as R users and cytepool save them."""

import re
from dataclasses import dataclass
from os import PathLike
from typing import TypeAlias

import pandas as pd

from cytepool.errors import InputError, listing, quoted
from cytepool.files import read_table

Source: TypeAlias = str | PathLike[str] | pd.DataFrame
TOP_TABLE, FRACTIONS, MODEL = "a topTable", "a table of variance fractions", "a table of one mixed model"

STATISTICS = (
    "AveExpr",
    "logFC",
    "SE",
    "CI.L",
    "CI.R",
    "t",
    "F",
    "z.std",
    "F.std",
    "P.Value",
    "adj.P.Val",
    "B",
)
"""The columns of a topTable."""

_OTHER_NAMES = {"fdr": "adj.P.Val", "padj": "adj.P.Val", "adjp": "adj.P.Val", "pval": "P.Value"}
_LABELS = ("grp", "var1", "var2")
"""Columns of lme4's tables that name the rows, though they may be empty or hold numbers."""

_NUMBER = r"[-+]?([\d.,]+([eE][-+]?\d+)?|Inf|inf)|NA|NaN|nan|"


@dataclass(frozen=True, eq=False)
class SavedTable:
    """A table's columns, in two parts with the same rows.

    Attributes:
        name: What to call it in a message.
        kind: What it is a table of.
        numbers: The results. A topTable's are under its usual names.
        labels: The other columns, as text. Some of them name the rows. Row names are the column "".
    """

    name: str
    kind: str
    numbers: pd.DataFrame
    labels: pd.DataFrame


def letters(column: str) -> str:
    """A column's name without its case and punctuation, which R and spreadsheets change."""
    return re.sub(r"^x(?=\d)", "", re.sub(r"[\W_]", "", column).lower())


def _statistic(column: str) -> str | None:
    """topTable's name for a column."""
    return ({letters(name): name for name in STATISTICS} | _OTHER_NAMES).get(letters(column))


def read_saved_table(source: Source, name: str, coef: str | None = None) -> SavedTable:
    """The results in a file or a DataFrame. If a column `coef` shows several tests, those of `coef`."""
    if isinstance(source, pd.DataFrame):
        table = _with_row_names(source)
        text = table.astype(object).map(lambda value: "" if pd.isna(value) else str(value))
    else:
        name, text = str(source), read_table(source, numeric=lambda _: False)
    kind, numeric = _kind(text)
    if not isinstance(source, pd.DataFrame):
        table = read_table(source, numeric=numeric.__contains__)
    names = [(kind == TOP_TABLE and _statistic(column)) or column for column in text.columns]
    if repeated := [column for place, column in enumerate(names) if column in names[:place]]:
        raise InputError(f"{name} has more than one column {quoted(repeated[0])}")
    try:
        table = text.assign(**{column: table[column].astype(float) for column in numeric})
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} has a result that is not a number: {error}") from None
    is_numeric, table = text.columns.isin(numeric), table.set_axis(names, axis=1)
    if kind == TOP_TABLE:
        _require_p_values(table, name)
    if "coef" in table and kind == TOP_TABLE:
        table, is_numeric = _one_test(table, coef, name), is_numeric[table.columns != "coef"]
    return SavedTable(name, kind, table.loc[:, is_numeric], table.loc[:, ~is_numeric])


def _with_row_names(frame: pd.DataFrame) -> pd.DataFrame:
    """The table as a file would give it: its index comes first, unless it only numbers the rows."""
    frame = frame.rename(columns=str)
    if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
        return frame.reset_index(drop=True)
    return frame.reset_index(names=[*frame.index.names[:-1], ""], allow_duplicates=True)


def _kind(text: pd.DataFrame) -> tuple[str, list[str]]:
    """What a table is of, and its columns of results."""
    names = [letters(column) for column in text.columns]
    first_estimate = next((place for place, each in enumerate(names) if each in ("emmean", "estimate")), 0)
    if not first_estimate and {"logFC", "AveExpr", "P.Value"} & set(map(_statistic, text.columns)):
        return TOP_TABLE, [column for column in text.columns if _statistic(column)]
    # The columns before emmeans' estimates name its rows, even if they hold numbers.
    columns = text.iloc[:, first_estimate:].items()
    numeric = {
        str(column): values
        for column, values in columns
        if column and values.astype(str).str.fullmatch(_NUMBER).all() and letters(str(column)) not in _LABELS
    }
    if "residuals" in names:  # Whole numbers beyond 1 are the genes' ids.
        return FRACTIONS, [name for name, each in numeric.items() if not each.str.fullmatch(r"\d\d+").any()]
    return MODEL, list(numeric)


def _require_p_values(table: pd.DataFrame, name: str) -> None:
    if "P.Value" not in table:
        raise InputError(
            f"{name} is no topTable: it has no P.Value among its columns {listing(table.columns)}"
        )
    for column in table.columns.intersection(["P.Value", "adj.P.Val"]):
        if (outside := table[column][(table[column] < 0) | (table[column] > 1)]).size:
            raise InputError(f"{name} has {outside.iloc[0]:g} in its column {column}, which is no p-value")


def _one_test(table: pd.DataFrame, coef: str | None, name: str) -> pd.DataFrame:
    tests = list(table["coef"].unique())
    if coef is None and len(tests) == 1:
        coef = tests[0]
    if coef not in tests:
        raise InputError(f"{name} holds the tests {listing(tests)}: name one of them with --coef")
    return table[table["coef"] == coef].drop(columns="coef")
