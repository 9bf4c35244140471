"""What a plot takes from a result: a test's table, its cell types, chosen features."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Integers
from cytepool.errors import InputError
from cytepool.messages import listing, quoted, suggestion
from cytepool.plots.canvas import require_type
from cytepool.results import DifferentialExpression
from cytepool.results.result import Result


def table_of(
    result: DifferentialExpression, coef: str | Sequence[str] | None, *, joint: bool = False, **options: Any
) -> tuple[pd.DataFrame, str]:
    """The unsorted table of a test, and the test's name. Only with `joint` may it be an F-test."""
    require_type(result, "result", DifferentialExpression)
    if not (joint or isinstance(coef, str | None)):
        raise TypeError(f"coef must name one coefficient or contrast, got {type(coef).__name__}")
    coef = result.default_coef if coef is None else coef
    if not (joint or isinstance(coef, str)):
        raise InputError(f"Name one of {listing(coef, 20)} to plot")
    table = result.top_table(coef, sort_by="none", **options)
    return table, coef if isinstance(coef, str) else f"F-test of {', '.join(coef)}"


def require_cell_types(result: Result[Any]) -> None:
    """Refuse the result of a bulk study."""
    if not result.cell_types:
        raise InputError("This plot is for the result of a cube, and this result has no cell types")


def positions(index: pd.Index, features: Any) -> Integers:
    """Where one feature, or each of several, stands in `index`. A repeated name gives all its places."""
    names = list(features) if pd.api.types.is_list_like(features) else [features]
    if not names:
        raise InputError("Name at least one feature")
    for name in names:
        if name not in index:
            raise InputError(
                f"{quoted(name)} is not among the features analysed: see result.dropped."
                + suggestion(name, index.unique())
            )
    return index.get_indexer_for(names).astype(np.int64)


def position(index: pd.Index, feature: Hashable) -> int:
    """Where the only feature of this name stands in `index`."""
    found = positions(index, [feature])
    if len(found) > 1:
        raise InputError(f"{len(found)} features are named {quoted(feature)}: give them distinct names")
    return int(found[0])
