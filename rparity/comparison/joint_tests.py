"""The table stage for F-tests."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, chdtri, fdtrc

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.formula import INTERCEPT
from rparity.comparison.checks import Explanation, Finding
from rparity.comparison.fits import Fitted, Tests
from rparity.comparison.ledger import Ledger, agrees, own_size
from rparity.comparison.tables import FLOOR, columns_of, comparable, compare_table, on_r_fit, r_prior
from rparity.reference import DECISION_LFC


def check_joint_tests(ledger: Ledger, fitted: Fitted) -> None:
    """Check the case's F-test, if it has one."""
    if len(ledger.options.f_test) < 2:
        return
    if "table/f/F" not in ledger:
        ledger.not_checked["table"] = "R makes no F-test of one column and the intercept"
    elif ledger.case.mixed:
        _check_mixed(ledger, fitted)
    else:
        _check_approximate(ledger, fitted)
        _check_exact(ledger, fitted)


def columns_in_r_test(ledger: Ledger) -> list[str]:
    """dream's F-test leaves out the intercept, even when it is listed."""
    return [name for name in ledger.options.f_test if not (ledger.case.mixed and name == INTERCEPT)]


def by_limma_rule(tests: Tests) -> Tests:
    """A linear model's tests with the correlations that all genes share, as contrasts.fit has them."""
    if isinstance(tests, stats.LinearTests):
        return stats.linear_tests(tests.fit, tests.contrasts, exact=False)
    return tests


def _check_approximate(ledger: Ledger, fitted: Fitted) -> None:
    """limma's moderated F, and the decisions that rest on it, under limma's approximation."""
    prior, where = r_prior(ledger, fitted), fitted.tests.fit.has_fit
    tests = on_r_fit(ledger, replace(fitted, tests=by_limma_rule(fitted.tests)), ledger.options.f_test, where)
    joint = stats.f_tests(tests, prior)
    columns = {"F": joint.statistic[:, None], "P.Value": joint.p_value[:, None]}
    rule = _chi_square_rule(ledger, joint)
    compare_table(ledger, "f", columns, where, {"P.Value": rule})
    vars(joint)["p_value"] = ledger["table/f/P.Value"][:, 0]  # The decisions too start from R's inputs.
    p = stats.moderated_t_tests(tests, prior).p_value
    for method in ("hierarchical", "nestedF"):
        if f"table/joint_decisions/{method}" in ledger and where.all():
            calls = stats.decide_tests(p, tests.estimate, method=method, lfc=DECISION_LFC, f_tests=joint)
            ledger.compare(
                f"{method} decisions", "identical", calls, ledger[f"table/joint_decisions/{method}"]
            )


def _chi_square_rule(ledger: Ledger, joint: stats.FTests) -> Finding:
    """If the first gene's prior df are infinite, limma takes every gene's to be, even an outlier's."""
    ours, reference = (
        comparable("P.Value", p)
        for p in (chdtrc(joint.df1, joint.df1 * joint.statistic), ledger["table/f/P.Value"][:, 0])
    )
    holds = agrees("closed form", ours, reference, own_size(reference)) & np.isinf(ledger["prior/df"][0])

    def evidence(gene: int) -> str:
        return f"our F gives R's p-value on the first gene's infinite df; its own are {joint.df2[gene]:.4g}"

    return Finding(Explanation.F_TEST_DF, holds, evidence)


def _check_exact(ledger: Ledger, fitted: Fitted) -> None:
    """Our own F, unmoderated, against limma's rule and against R's fits of the two nested models."""
    tests = columns_of(ledger, fitted.tests, ledger.options.f_test)
    where = tests.fit.has_fit
    variance = np.where(where, ledger["limma/sigma"] ** 2, np.nan)
    ours, approximate = (stats.f_tests(each).statistic for each in (tests, by_limma_rule(tests)))
    reference = ledger["table/f/F"][:, 0] * ledger["prior/posterior"] / variance
    nested, scale = ledger["limma/joint_mean_square"] / variance, own_size(reference)
    shown = agrees("closed form", ours, nested, scale) & agrees("closed form", approximate, reference, scale)
    evidence = "R's F is limma's approximation, and ours that of R's fits of the two nested models"
    findings = [Finding(Explanation.EXACT_CONTRASTS, shown, lambda _: evidence)]
    findings += [each for each in fitted.findings if each.name == Explanation.ESTIMABLE_CONTRASTS]
    ledger.compare(
        "unmoderated F", "closed form", ours, reference, scale=scale, where=where, findings=findings
    )


def _check_mixed(ledger: Ledger, fitted: Fitted) -> None:
    """The correlations of the estimates are our own, so F agrees only as closely as the fits do."""
    prior, where = r_prior(ledger, fitted), fitted.kept & fitted.tests.fit.has_fit
    listed, tested = ledger.options.f_test, columns_in_r_test(ledger)
    ours, theirs = (
        stats.f_tests(on_r_fit(ledger, fitted, names, where), prior) for names in (listed, tested)
    )
    first = np.flatnonzero(fitted.kept)[0]
    df = theirs.tests.df[first, 0] + ledger["prior/df"][first]
    statistic, standardized = ledger["table/f/F"][:, 0], ledger["table/f/F.std"][:, 0]

    def own_df(gene: int) -> str:
        return f"our F gives R's p-value on the first gene's {df:.4g} df; its own are {ours.df2[gene]:.4g}"

    same_f = agrees("statistic", theirs.statistic, statistic)
    same_p = agrees("statistic", _standardized(theirs.statistic, theirs.df1, df, len(listed)), standardized)
    intercept = Finding(
        Explanation.F_TEST_INTERCEPT,
        same_f & (len(tested) < len(listed)),
        lambda _: "R's F is ours for the listed columns without the intercept",
    )
    findings = [Finding(Explanation.F_TEST_DF, same_p, own_df), *fitted.findings]
    ledger.compare(
        "F", "statistic", ours.statistic, statistic, where=where, findings=[intercept, *fitted.findings]
    )
    ledger.compare("F.std", "statistic", ours.standardized, standardized, where=where, findings=findings)


def _standardized(statistic: Floats, df1: int, df2: float, n_columns: int) -> Floats:
    """variancePartition's F.std."""
    return chdtri(n_columns, np.maximum(fdtrc(df1, min(df2, 1e15), statistic), FLOOR)) / n_columns
