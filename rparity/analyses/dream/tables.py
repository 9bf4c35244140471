"""Where variancePartition's tables follow rules of their own, and its F-test."""

from typing import Any

import numpy as np
from scipy.special import chdtri, fdtrc, ndtri, stdtrit

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.formula import INTERCEPT
from rparity.analyses.dream.fits import dreams_method
from rparity.analyses.limma.fits import Fitted
from rparity.analyses.limma.steps import f_columns
from rparity.analyses.limma.tables import Rules, compare_table, on_r_fit, r_prior
from rparity.analyses.study.cases import StudyLedger
from rparity.analyses.study.explanations import Explanation
from rparity.analyses.study.optima import Calculation, Optima, Quantity
from rparity.analyses.study.results import comparable
from rparity.dense import DenseModel, Point, f_test_df
from rparity.engine import Finding, agrees, own_size

P_VALUE_FLOOR = 1e-300
"""variancePartition's topTable raises smaller p-values to this."""

_AT_FLOOR = {"P.Value": -np.log(P_VALUE_FLOOR), "z.std": -float(ndtri(P_VALUE_FLOOR / 2))}


def floor_finding(column: str, ours: Floats, reference: Floats) -> list[Finding]:
    """That a column of a table, as it is compared, is R's once it stops where R's does."""
    if column not in _AT_FLOOR:
        return []
    holds = agrees(
        "closed form", ours.clip(-_AT_FLOOR[column], _AT_FLOOR[column]), reference, own_size(reference)
    )
    return [
        Finding(
            Explanation.Z_BEYOND_FLOOR,
            holds,
            lambda _: "its p-value is below 1e-300, the smallest that R reports",
        )
    ]


def dreams_rules(ledger: StudyLedger, fitted: Fitted) -> Rules:
    """The floor on p-values, and the df of the fit's first column for every interval."""
    case, df = ledger.case, ledger["dream/first_column_df"] + ledger["prior/df"]

    def rules(column: str, ours: Floats, reference: Floats) -> list[Finding]:
        if column not in ("CI.L", "CI.R"):
            return floor_finding(column, ours, reference)
        tests = stats.moderated_t_tests(
            on_r_fit(ledger, fitted, case.tabulated, fitted.kept), r_prior(ledger, fitted)
        )
        level = 0.95 if case.options.confint is True else case.options.confint
        by_r_rule = stats.confidence_limits(tests.estimate, tests.standard_error, df[:, None], level)[
            column == "CI.R"
        ]
        margin = tests.standard_error * -stdtrit(tests.df_total, (1 - level) / 2)
        holds = agrees("closed form", by_r_rule, reference, own_size(reference))
        holds &= agrees("mixed fit", np.abs(ours - tests.estimate), margin)
        evidence = "our interval is on the test's own df, and gives R's on the first column's {:.4g}".format
        return [Finding(Explanation.CONFIDENCE_INTERVAL_DF, holds, lambda gene: evidence(df[gene]))]

    return rules


def check_mixed_joint_test(ledger: StudyLedger, fitted: Fitted, optima: Optima) -> dict[str, Floats]:
    """On R's t-statistics. Their correlations are our own, so F agrees only as closely as the fits do."""
    case, prior, where = ledger.case, r_prior(ledger, fitted), fitted.kept & optima.both
    listed = list(case.options.f_test)
    tested = [name for name in listed if name != INTERCEPT]  # dream leaves it out, even when it is listed.
    ours, by_r_rule = (
        stats.f_tests(on_r_fit(ledger, fitted, names, where), prior) for names in (listed, tested)
    )
    own_method: Any = fitted.tests.ddf.__getitem__  # type: ignore[union-attr]
    statistic = ledger["table/f/F"][:, 0]
    own = Quantity(ours.statistic, _dense_f(ours, own_method), own_size(ours.statistic))
    r_method = dreams_method(optima, fitted.tests.contrasts)
    theirs = Quantity(statistic, _dense_f(by_r_rule, r_method), own_size(statistic))
    intercept = Finding(
        Explanation.F_TEST_INTERCEPT,
        lambda gene: len(tested) < len(listed) and optima.each_follows(own, theirs, gene, "statistic"),
        lambda _: "R's F is ours for the listed columns without the intercept",
    )
    fallbacks = ledger.found("df", quantity="uses Kenward-Roger")
    of_f = [intercept, *optima.findings(own, theirs, "statistic")]
    of_f += [
        each.only(lambda gene: optima.each_follows(own, theirs, gene, "statistic")) for each in fallbacks
    ]
    of_f.append(optima.undetermined(own, "statistic"))
    compare_table(ledger, "f", {"F": ours.statistic[:, None]}, where, lambda *_: of_f, "statistic")

    first = np.flatnonzero(fitted.kept)[0]
    df = by_r_rule.tests.df[first, 0] + ledger["prior/df"][first]
    r_p = np.maximum(fdtrc(by_r_rule.df1, min(df, 1e15), statistic), P_VALUE_FLOOR)
    from_r_f = {"P.Value": r_p, "F.std": chdtri(len(listed), r_p) / len(listed)}
    own_p = fdtrc(ours.df1, np.minimum(ours.df2, 1e15), ours.statistic)
    from_our_f = {"P.Value": own_p, "F.std": chdtri(ours.df1, own_p) / ours.df1}
    own_df = Quantity(ours.df2, _dense_df(ours, own_method, ledger["prior/df"]))

    def evidence(gene: int) -> str:
        return f"R's p-value is on the first gene's {df:.4g} df, and ours on its own {ours.df2[gene]:.4g}"

    def rules(column: str, found: Floats, reference: Floats) -> list[Finding]:
        pairs = (
            (comparable(column, each[column])[:, None], side)
            for each, side in ((from_r_f, reference), (from_our_f, found))
        )
        as_r, as_ours = (agrees("statistic", values, side, own_size(side)) for values, side in pairs)
        rule = Finding(Explanation.F_TEST_DF, as_r & (as_ours | (own_p < P_VALUE_FLOOR)), evidence)
        return [rule.only(lambda gene: optima.ours.follows(own_df, gene))]

    columns = f_columns(ours)
    compare_table(ledger, "f", {name: columns[name] for name in from_r_f}, where, rules, "statistic")
    return columns


def _dense_f(joint: stats.FTests, method: Any) -> Calculation:
    """F = t'R^+ t / r, for the correlation matrix R of the estimates."""

    def calculate(model: DenseModel, point: Point, gene: int) -> float:
        found, rows = model.uncertainty(point, method(gene)), joint.tests.contrasts
        rows = rows / found.standard_errors(rows)[:, None]
        values, vectors = (
            each[..., -joint.df1 :] for each in np.linalg.eigh(rows @ found.covariance @ rows.T)
        )
        return ((joint.t[gene] @ vectors) ** 2 / values).mean()

    return calculate


def _dense_df(joint: stats.FTests, method: Any, prior_df: Floats) -> Calculation:
    """lmerTest's rule, with the prior's df added to each component's."""

    def calculate(model: DenseModel, point: Point, gene: int) -> float:
        df = (
            model.uncertainty(point, method(gene)).component_df(joint.tests.contrasts, joint.df1)
            + prior_df[gene]
        )
        return np.inf if np.isinf(prior_df[gene]) else float(f_test_df(df))

    return calculate
