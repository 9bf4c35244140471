"""Where a user's analysis departs from R's methods, and what that changes."""

from typing import Any

import numpy as np
import pandas as pd

import cytepool
from cytepool.formula import INTERCEPT
from cytepool.options import declared
from rparity.analyses.study.checking import asked_tests, users_result
from rparity.engine import Call

_FDR = 0.05


def what_defaults_change(call: Call, result: Any) -> list[str]:
    """For each test, the calls that cytepool's defaults gain and lose, and how well the rankings agree."""
    function = getattr(cytepool, result.analysis)
    if not isinstance(result, cytepool.DifferentialExpression) or not (own := call.own_methods(function)):
        return []
    as_in_r = {name: declared(function)[name].default_for(True) for name in own}
    like_r, notes = users_result(function, call, like_r=True, **as_in_r), []
    for coef in (name for name in asked_tests(call, like_r) if name != INTERCEPT):
        ours, theirs = (_by_gene(each.top_table(coef, sort_by="none")) for each in (result, like_r))
        called, r_called = (set(each.index[each["adj.P.Val"] <= _FDR]) for each in (ours, theirs))
        ranks = pd.concat([ours["P.Value"], theirs["P.Value"]], axis=1).dropna().rank()
        notes.append(
            f"For {coef!r} at a {_FDR:.0%} false discovery rate, R's methods call {len(r_called):,} genes "
            f"and your analysis {len(called):,}: it gains {len(called - r_called):,} and loses "
            f"{len(r_called - called):,}. The rankings correlate at {ranks.corr().iloc[0, 1]:.3f} (Spearman)."
        )
    return notes


def _by_gene(table: pd.DataFrame) -> pd.DataFrame:
    """The table under labels that are distinct, even for genes that share a name."""
    keys = [table.index.map(str), np.asarray(table.get("cell_type", np.zeros(len(table))))]
    return table.set_axis(pd.MultiIndex.from_arrays([*keys, table.groupby(keys).cumcount()]))
