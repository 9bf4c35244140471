"""A table of sets against R's, column by column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats
from rparity.engine import Finding, Ledger, NothingLeft, agrees, own_size

_P_VALUES = ("p.less", "p.greater", "PValue", "FDR", "PValue.Mixed", "FDR.Mixed")


def comparable(column: str, values: Any) -> Floats:
    """A column as numbers: p-values by their logarithms, and a direction by its sign."""
    if column == "Direction":
        return np.where(np.asarray(values) == "Down", -1.0, 1.0)
    numbers = np.asarray(values, dtype=float)
    return np.log(np.maximum(numbers, 1e-290)) if column in _P_VALUES else numbers


def row_names(table: pd.DataFrame) -> pd.Index:
    """Each row's set, after its cell type if it has one."""
    names = table.index.map(str)
    return table["cell_type"].astype(str).to_numpy() + ": " + names if "cell_type" in table else names


def check_table(
    ledger: Ledger[Any], table: pd.DataFrame, tolerance: str, findings: Sequence[Finding] = ()
) -> None:
    """Every column that both tables have. R gives a single set no FDR."""
    table = table.set_axis(row_names(table))
    if not ledger.compare_names("sets", sorted(table.index), sorted(ledger.genes)):
        raise NothingLeft("R and cytepool test different sets")
    table = table.loc[ledger.genes]
    for column in table.columns.drop("cell_type", errors="ignore"):
        if f"table/{column}" in ledger:
            ours, theirs = comparable(column, table[column]), comparable(column, ledger[f"table/{column}"])
            scale = table["se"].to_numpy() if column == "delta" else own_size(theirs)
            own = [*_explanations(ledger, column, ours, tolerance), *findings]
            # A direction is a toss-up where the p-value is 1 but for rounding.
            where = table["PValue"].to_numpy() < 0.999 if column == "Direction" else None
            ledger.compare(column, tolerance, ours, theirs, scale=scale, findings=own, where=where)


def _explanations(ledger: Ledger[Any], column: str, ours: Floats, tolerance: str) -> list[Finding]:
    if column == "PValue":
        p = ledger["table/PValue"]
        return [
            Finding("rank-p-value-cap", (p > 1) & (ours == 0), lambda row: f"R's p-value is {p[row]:.6g}")
        ]
    if not column.endswith(".Mixed"):
        return []
    single = np.isnan(ledger["dense/padded"])
    both = [
        np.where(single, ledger["table/PValue"], ledger[f"dense/{each}"]) for each in ("as_limma", "padded")
    ]
    limmas, padded = (comparable(column, stats.adjust_p_values(p) if "FDR" in column else p) for p in both)
    holds = agrees(tolerance, comparable(column, ledger[f"table/{column}"]), limmas, own_size(limmas))
    holds &= agrees(tolerance, ours, padded, own_size(padded))
    evidence = "a dense calculation gives R's value without the zero eigenvalues, and ours with them"
    return [Finding("small-set-mixed-test", holds, lambda _: evidence)]
