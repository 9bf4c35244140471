"""The columns of a table of tests, and their adjustment, filters and order."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Flags, Floats, Integers
from cytepool.errors import InputError
from cytepool.options import TableOptions
from cytepool.results.moderated_fit import ModeratedFit
from cytepool.stats.numerics.ordering import stable_order

Tests = stats.LinearTests | stats.FixedEffectTests

WITHIN_CELL_TYPE = "adj.P.Val.within"

_SORT_COLUMNS = {"p": "P.Value", "t": "t", "B": "B", "F": "F", "logFC": "logFC", "AveExpr": "AveExpr"}
_F_COLUMNS = {"cell_type", "AveExpr", "F", "P.Value", "adj.P.Val", WITHIN_CELL_TYPE, "F.std", "df1", "df"}
_FIT_COLUMNS = {"status", "boundary", "df_method"}
_T_COLUMNS = {"coef", "logFC", "CI.L", "CI.R", "t", "B", "z.std", "SE"}


def t_table(part: ModeratedFit, tests: Tests, options: TableOptions) -> pd.DataFrame:
    """The t-tests of one contrast."""
    estimate = tests.estimate
    t_tests: Any = part.moderated(tests) if options["moderated"] else tests
    error, df = t_tests.standard_error, t_tests.df_total if options["moderated"] else tests.df
    if options["treat_lfc"] is not None:
        t_tests = stats.treat_tests(estimate, error, df, options["treat_lfc"])
    columns = {"logFC": estimate}
    if options["confint"]:
        level = 0.95 if options["confint"] is True else options["confint"]
        columns["CI.L"], columns["CI.R"] = stats.confidence_limits(estimate, error, df, level)
    columns |= {"AveExpr": part.fit.mean_values, "t": t_tests.t}
    columns |= _p_values(part, t_tests.p_value.ravel(), options["adjust"])
    if options["moderated"] and options["treat_lfc"] is None:
        columns["B"] = t_tests.lods
    if _is_standardized(part):
        columns["z.std"] = stats.z_scores(t_tests.t, df) if t_tests is tests else t_tests.z
    return _table(part, tests, columns | {"SE": error, "df": df})


def f_table(part: ModeratedFit, tests: Tests, names: Sequence[str], options: TableOptions) -> pd.DataFrame:
    """The F-tests of several contrasts."""
    if options["confint"] or options["treat_lfc"] is not None:
        raise InputError(
            "confint and treat_lfc are for one coefficient, not for the F-test of a list. Leave them out, or "
            "test one coefficient at a time"
        )
    joint = (
        part.joint(tests)
        if options["moderated"]
        else stats.f_tests(tests, n_threads=part.options["n_threads"])
    )
    columns = dict(zip(estimate_columns(names), tests.estimate.T, strict=True))
    columns |= {"AveExpr": part.fit.mean_values, "F": joint.statistic}
    columns |= _p_values(part, joint.p_value, options["adjust"])
    if _is_standardized(part):
        columns["F.std"] = joint.standardized
    return _table(part, tests, columns | {"df1": np.full(len(joint.df2), joint.df1), "df": joint.df2})


def estimate_columns(names: Sequence[str]) -> list[str]:
    """The F-test's columns of estimates: the contrasts' names, unless a statistic has that name."""
    return [f"{name}.logFC" if name in _F_COLUMNS | _FIT_COLUMNS else name for name in names]


def _is_standardized(part: ModeratedFit) -> bool:
    """limma's tables have no z.std or F.std: only tests on different df need them."""
    return part.formula.has_random_terms or part.data.cell_type is not None


def _p_values(part: ModeratedFit, p_value: Floats, adjust: str) -> dict[str, Floats]:
    adjusted = stats.adjust_p_values(p_value, adjust)
    within = {} if part.data.cell_type is None else {WITHIN_CELL_TYPE: adjusted}
    return {"P.Value": p_value, "adj.P.Val": adjusted, **within}


def _table(part: ModeratedFit, tests: Tests, statistics: Mapping[str, Floats]) -> pd.DataFrame:
    """The annotation, the statistics and how each feature was fitted."""
    columns: dict[Any, Any] = {}
    taken = _T_COLUMNS | _F_COLUMNS | _FIT_COLUMNS | set(statistics)
    for name, column in part.data.annotation.items():
        while name in taken or name in columns:
            name = f"{name}.annotation"
        columns[name] = column.array
    columns |= {name: np.ravel(values) for name, values in statistics.items()}
    columns["status"] = part.status_of(tests)
    if isinstance(part.first_tests, stats.FixedEffectTests):
        columns |= {"boundary": part.first_tests.fit.boundary, "df_method": part.first_tests.ddf}
    elif part.formula.has_random_terms:
        columns |= {"boundary": False, "df_method": "residual"}
    return pd.DataFrame(columns, index=part.data.features)


def passing(table: pd.DataFrame, estimates: Sequence[str], p_value: float | None, lfc: float | None) -> Flags:
    """The rows within the thresholds on the adjusted p-value and on the size of any estimate."""
    keep = np.ones(len(table), dtype=bool)
    if p_value is not None:
        keep &= table["adj.P.Val"].to_numpy() <= p_value
    if lfc is not None:
        size = np.abs(table[list(estimates)].to_numpy()).max(axis=1)
        keep &= size >= lfc if len(estimates) == 1 else size > lfc
    return keep


def chosen_rows(table: pd.DataFrame, estimates: Sequence[str], options: TableOptions) -> Integers:
    """The positions of the rows that pass the filters, in order. Untested features come last."""
    keep = passing(table, estimates, options["p_value"], options["lfc"])
    order = _order(table, options["sort_by"], "t" if "df1" not in table else "F")
    rows = order[keep[order]]
    return rows if options["number"] is None else rows[: int(min(options["number"], len(rows)))]


def _order(table: pd.DataFrame, sort_by: str, statistic: str) -> Integers:
    if sort_by == "none":
        return np.arange(len(table))
    if _SORT_COLUMNS[sort_by] not in table:
        known = [key for key, column in _SORT_COLUMNS.items() if column in table]
        raise InputError(f"This table has no {sort_by} to sort by. Choose {', '.join(known)} or none")
    key = table[_SORT_COLUMNS[sort_by]].to_numpy()
    if sort_by == "p":  # The statistic orders p-values that are too small for a float.
        order = stable_order(-np.abs(table[statistic].to_numpy()))
        return order[stable_order(key[order])]
    return stable_order(-np.abs(key) if sort_by in ("t", "logFC") else -key)
