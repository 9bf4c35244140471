"""What cytepool's labelled functions return, against the array functions that the stages have checked.

Nothing explains a difference here: both are cytepool's.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rparity.analyses.study.cases import StudyLedger
from rparity.engine import agrees, own_size


def distinct_names(features: pd.Index) -> pd.Index:
    """R confuses genes that share a name, so those get their row numbers."""
    names = features.map(str)
    repeated = names.duplicated(keep=False)
    return pd.Index([f"{name} (row {row + 1})" if repeated[row] else name for row, name in enumerate(names)])


def check_rows(ledger: StudyLedger, reported: pd.Index, genes: pd.Index) -> bool:
    """Whether a result has the genes that it must, in their order."""
    pairs = zip(genes, reported.map(str), strict=False)
    plain = [name if gene.startswith(f"{name} (row ") else gene for gene, name in pairs]
    return ledger.compare_names("genes", reported.map(str), [*plain, *genes[len(plain) :]])


def comparable(column: str, values: Any) -> Any:
    """A column as it is compared: p-values by their logarithms, and df by a share that stays finite."""
    values = np.asarray(values, dtype=float)
    with np.errstate(divide="ignore"):
        if "P.Val" in column:  # R's adjustment sees p-values below its floor, and doubles lose digits there.
            return np.log(np.maximum(values, 1e-305 if column == "P.Value" else 1e-290))
        return 2 / (values + 2) if column == "df" else values


def check_columns(
    ledger: StudyLedger, table: str, reported: Mapping[str, Any], expected: Mapping[str, Any], genes: pd.Index
) -> None:
    """One check of all the `reported` columns, named after any that fail. Each has a row for each gene."""
    case, known = ledger.case, [name for name in reported if name in expected]
    if unknown := [name for name in reported if name not in expected]:
        ledger.not_checked[ledger.stage] = f"rparity does not know the column {unknown[0]!r} of {table}"
    if wrong := [name for name in known if len(reported[name]) != len(genes)]:
        ledger.compare_names(f"rows of {wrong[0]}", [str(len(reported[wrong[0]]))], [str(len(genes))])
        return
    tolerance = "mixed fit" if case.mixed or case.voom_model.has_random_terms else "closed form"
    pairs = {
        name: [comparable(name, side[name]).reshape(len(genes), -1) for side in (reported, expected)]
        for name in known
    }
    wrong = [
        name
        for name, (ours, theirs) in pairs.items()
        if not agrees(tolerance, ours, theirs, own_size(theirs)).all()
    ]
    ours, theirs = (np.hstack(side) for side in zip(*pairs.values(), strict=True))
    quantity = f"{', '.join(wrong) or 'every column'} of {table}, against the stages"
    ledger.compare(quantity, tolerance, ours, theirs, scale=own_size(theirs), genes=genes)
