"""The table stage for a linear model's F-test."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from cytepool import stats
from cytepool.arrays import Floats
from rparity.analyses.limma.fits import Fitted
from rparity.analyses.limma.result_tables import DECISION_LFC
from rparity.analyses.limma.steps import Tests, adjusted, columns_of, f_columns
from rparity.analyses.limma.tables import compare_table, on_r_fit, r_prior
from rparity.analyses.study.cases import StudyLedger
from rparity.analyses.study.explanations import Explanation
from rparity.analyses.study.results import comparable
from rparity.engine import Finding, agrees, own_size


def by_limma_rule(tests: Tests) -> Tests:
    """A linear model's tests with the correlations that all genes share, as contrasts.fit has them."""
    return (
        stats.linear_tests(tests.fit, tests.contrasts, exact=False)
        if isinstance(tests, stats.LinearTests)
        else tests
    )


def has_joint_test(ledger: StudyLedger) -> bool:
    """Whether the case has one that R made. If so, the columns that need no test are checked."""
    if len(ledger.case.options.f_test) > 1 and "table/f/F" not in ledger:
        ledger.not_checked["table"] = "R makes no F-test of one column and the intercept"
    elif "table/f/F" in ledger:
        p = ledger["table/f/P.Value"]
        compare_table(
            ledger, "f", {"adj.P.Val": adjusted(p, "BH")}, np.ones(len(p), dtype=bool), lambda *_: ()
        )
    return "table/f/F" in ledger


def check_linear_joint_test(ledger: StudyLedger, fitted: Fitted) -> None:
    """limma's moderated F and the decisions that rest on it, under limma's approximation, and then our F."""
    prior, where = r_prior(ledger, fitted), fitted.tests.fit.has_fit
    tests = on_r_fit(
        ledger, replace(fitted, tests=by_limma_rule(fitted.tests)), ledger.case.options.f_test, where
    )
    joint = stats.f_tests(tests, prior)

    def chi_square(column: str, ours: Floats, reference: Floats) -> list[Finding]:
        """If the first gene's prior df are infinite, limma takes every gene's to be, even an outlier's."""
        by_r_rule = comparable(column, chdtrc(joint.df1, joint.df1 * joint.statistic))[:, None]
        holds = agrees("closed form", by_r_rule, reference, own_size(reference)) & np.isinf(
            ledger["prior/df"][0]
        )
        evidence = "our F gives R's p-value on the first gene's infinite df; its own are {:.4g}".format
        return [
            Finding(
                Explanation.F_TEST_DF, holds & (column == "P.Value"), lambda gene: evidence(joint.df2[gene])
            )
        ]

    compare_table(ledger, "f", f_columns(joint), where, chi_square)
    vars(joint)["p_value"] = ledger["table/f/P.Value"][:, 0]  # The decisions too start from R's inputs.
    p = stats.moderated_t_tests(tests, prior).p_value
    for method in ("hierarchical", "nestedF"):
        if f"table/joint_decisions/{method}" in ledger and where.all():
            calls = stats.decide_tests(p, tests.estimate, method=method, lfc=DECISION_LFC, f_tests=joint)
            ledger.compare(
                f"{method} decisions", "identical", calls, ledger[f"table/joint_decisions/{method}"]
            )
    _check_exact(ledger, fitted)


def _check_exact(ledger: StudyLedger, fitted: Fitted) -> None:
    """Our own F, unmoderated, against limma's rule and against R's fits of the two nested models."""
    tests = columns_of(ledger.case, fitted.tests, ledger.case.options.f_test)
    where = tests.fit.has_fit
    variance = np.where(where, ledger["limma/sigma"] ** 2, np.nan)
    ours, approximate = (stats.f_tests(each).statistic for each in (tests, by_limma_rule(tests)))
    reference = ledger["table/f/F"][:, 0] * ledger["prior/posterior"] / variance
    nested, scale = ledger["limma/joint_mean_square"] / variance, own_size(reference)
    explained = agrees("closed form", ours, nested, scale) & agrees(
        "closed form", approximate, reference, scale
    )
    evidence = "R's F is limma's approximation, and ours that of R's fits of the two nested models"
    findings = [
        Finding(
            Explanation.EXACT_CONTRASTS, explained & ledger.case.options.exact_contrasts, lambda _: evidence
        )
    ]
    findings += [each for each in fitted.findings if each.name == Explanation.ESTIMABLE_CONTRASTS]
    ledger.compare(
        "unmoderated F", "closed form", ours, reference, scale=scale, where=where, findings=findings
    )
