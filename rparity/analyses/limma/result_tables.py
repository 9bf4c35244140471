"""Every table of a result, as its user gets it, against the stages."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from rparity.analyses.limma.steps import Tables, Tests, adjusted
from rparity.analyses.study.cases import StudyCase, StudyLedger
from rparity.analyses.study.results import check_columns, check_rows
from rparity.engine import NothingLeft

ADJUSTMENTS = ("BH", "BY", "holm", "bonferroni")
"""The methods of `p.adjust` that every table is adjusted by."""

DECISION_LFC = 0.25
"""The fold-change threshold of the recorded `decideTests`."""

R_TABLE_OPTIONS = {"adjustments": ADJUSTMENTS, "decision_lfc": DECISION_LFC}

_WITHIN = "adj.P.Val.within"


def check_shown_tables(
    ledger: StudyLedger,
    case: StudyCase,
    result: Any,
    cell_type: str | None,
    genes: pd.Index,
    tests: Tests,
    own: Tables,
) -> Tables:
    """Compare a result's tables with our `own`, made of these `tests`, and return them."""

    def rows(table: pd.DataFrame) -> pd.DataFrame:
        return table if cell_type is None else table[table["cell_type"] == cell_type]

    reported: Tables = {}
    for name, coefs, options in _calls(case):
        wholes = [result.top_table(coef, sort_by="none", **options) for coef in coefs]
        other = [rows(each).index for each in wholes if len(rows(each)) != len(genes)]
        if (other or not reported) and not check_rows(ledger, [*other, rows(wholes[0]).index][0], genes):
            raise NothingLeft("the result has other genes")
        columns = [_statistics(rows(each), case.options.f_test if "F" in each else ()) for each in wholes]
        reported[name] = {column: np.hstack([each[column] for each in columns]) for column in columns[0]}
        expected = own[name] | _how_fitted(tests, own[name]["P.Value"].shape)
        if cell_type is not None:
            pooled = [
                rows(each.assign(pooled=stats.adjust_p_values(each["P.Value"].to_numpy(), "BH")))
                for each in wholes
            ]
            expected |= {
                "adj.P.Val": np.column_stack([each["pooled"] for each in pooled]),
                _WITHIN: own[name]["adj.P.Val"],
            }
        check_columns(ledger, f"the {name} table", reported[name], expected, genes)
    _check_other_views(ledger, case, result if cell_type is None else result[cell_type], genes, own["t"])
    return reported


def _calls(case: StudyCase) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each table's name, its values of `coef`, and its other options."""
    options, names = case.options, case.tabulated
    yield "t", names, {"confint": options.confint}
    yield "plain t", names, {"confint": options.confint, "moderated": False}
    if options.treat_lfc is not None:
        yield "treat", names, {"confint": options.confint, "treat_lfc": options.treat_lfc}
    if len(options.f_test) > 1:
        yield "f", [list(options.f_test)], {}
        yield "plain f", [list(options.f_test)], {"moderated": False}


def _statistics(table: pd.DataFrame, joint: tuple[str, ...]) -> dict[str, Any]:
    """The columns after the annotation, as numbers. A joint test's estimates all go under "logFC"."""
    first = list(table).index("AveExpr") - len(joint) if joint else list(table).index("logFC")
    columns = {
        str(name): column.to_numpy()[:, None] for name, column in table.iloc[:, first + len(joint) :].items()
    }
    if joint:
        columns["logFC"] = table.iloc[:, first : first + len(joint)].to_numpy()
    columns["status"] = (columns["status"] == "ok") & np.isnan(columns["P.Value"])
    if "df_method" in columns:
        columns["df_method"] = _method_codes(columns["df_method"])
    return columns


def _method_codes(methods: Any) -> Any:
    return (
        (methods == "satterthwaite")
        + 2 * (methods == "kenward-roger")
        + 3 * (methods == "kenward-roger-weighted")
    )


def _how_fitted(tests: Any, shape: tuple[int, ...]) -> dict[str, Any]:
    """The columns that are not statistics. No status may say "ok" of a gene without a p-value."""
    columns: dict[str, Any] = {"status": False, "boundary": False, "df_method": 0}
    if isinstance(tests, stats.FixedEffectTests):
        columns |= {"boundary": tests.fit.boundary[:, None], "df_method": _method_codes(tests.ddf[:, None])}
    return {name: np.broadcast_to(values, shape) for name, values in columns.items()}


def _check_other_views(
    ledger: StudyLedger, case: StudyCase, result: Any, genes: pd.Index, own: dict[str, Any]
) -> None:
    """The other adjustments, the usual order of the rows, their filters, and the decisions."""
    name, p = case.tabulated[-1], own["P.Value"]
    reported = {
        f"{each} adj.P.Val": result.top_table(name, sort_by="none", adjust=each)["adj.P.Val"]
        for each in ADJUSTMENTS[1:]
    }
    expected = {f"{each} adj.P.Val": adjusted(p[:, -1:], each) for each in ADJUSTMENTS[1:]}
    reported["sorted P.Value"], expected["sorted P.Value"] = (
        result.top_table(name)["P.Value"],
        np.sort(p[:, -1]),
    )
    level, size = (
        float(np.nan_to_num(np.nanmedian(each[:, -1]))) or 1.0
        for each in (own["adj.P.Val"], np.abs(own["logFC"]))
    )
    level, size = min(level * 1.001, 1), size * 1.001  # So that no gene lies on a threshold.
    filtered = result.top_table(name, p_value=level, lfc=size)
    reported["rows kept"] = np.full(len(p), len(filtered))
    expected["rows kept"] = np.full(
        len(p), ((own["adj.P.Val"] <= level) & (np.abs(own["logFC"]) >= size))[:, -1].sum()
    )
    reported["decide_tests"] = result.decide_tests(list(case.tabulated), lfc=DECISION_LFC).iloc[
        :, -p.shape[1] :
    ]
    expected["decide_tests"] = stats.decide_tests(p, own["logFC"], lfc=DECISION_LFC)
    check_columns(ledger, "the other views", reported, expected, genes)
