"""The fit and df stages of a linear model, on R's log expression and weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from rparity.analyses.limma.steps import Tests
from rparity.analyses.study.cases import StudyLedger
from rparity.analyses.study.exact_fits import exact_fit
from rparity.analyses.study.explanations import Explanation
from rparity.analyses.voom.steps import Weighted
from rparity.analyses.voom.weights import check_correlation
from rparity.engine import Finding, agrees, own_size


@dataclass(frozen=True, eq=False)
class Fitted:
    """What later stages need of the fit.

    Attributes:
        tests: cytepool's tests of the case's contrasts, on R's weights.
        source: Where R's fit is in the recording.
        kept: The genes that R has results for.
        findings: Why some genes' fits were found to differ from R's.
        optima: That a gene's optimum is not quite R's, though its fit may have been within the tolerance.
    """

    tests: Tests
    source: str
    kept: Flags
    findings: Sequence[Finding]
    optima: Sequence[Finding] = ()


def check_means(ledger: StudyLedger, ours: Floats, source: str, where: Flags) -> None:
    """Each gene's average expression."""
    means = ledger[f"{source}/mean"]
    ledger.compare("average expression", "closed form", ours, means, scale=own_size(means), where=where)


def check_linear_fit(ledger: StudyLedger, tests: stats.LinearTests, weighted: Weighted) -> Fitted:
    """duplicateCorrelation, lmFit and contrasts.fit."""
    fit, r_sigma = tests.fit, ledger["limma/sigma"]
    if "correlation/by_gene" in ledger:
        consensus = ledger["correlation/consensus"]
        by_gene = check_correlation(ledger, fit.design, weighted.values, weighted.weights, consensus)
        ledger.compare(
            "correlation", "correlation", by_gene, ledger["correlation/by_gene"], where=fit.has_fit
        )
    exact = exact_fit(fit.values, fit.design, fit.has_fit)
    has_estimates = ~np.isnan(ledger["limma/coefficients"]).all(axis=1)
    ledger.compare("has a fit", "identical", fit.has_fit, has_estimates, findings=[exact])
    both, estimates = fit.has_fit & has_estimates, ledger["limma/estimate"]
    errors, exact_errors = (
        ledger[f"limma/{each}stdev_unscaled"] * r_sigma[:, None] for each in ("", "exact_")
    )
    ledger.compare("sigma", "closed form", np.sqrt(fit.residual_variance), r_sigma, where=both)
    check_means(ledger, fit.mean_values, "limma", both)
    findings = [_estimable_contrasts(tests, estimates, errors)]
    ledger.compare(
        "estimate", "closed form", tests.estimate, estimates, scale=errors, where=both, findings=findings
    )
    explained = agrees(
        "closed form", stats.linear_tests(fit, tests.contrasts, exact=False).standard_error, errors
    )
    explained &= (
        agrees("closed form", tests.standard_error, exact_errors) & ledger.case.options.exact_contrasts
    )
    evidence = "R's standard errors are limma's approximation, and ours those of its fit of a rotated design"
    findings.insert(0, Finding(Explanation.EXACT_CONTRASTS, explained, lambda _: evidence))
    ledger.compare(
        "standard error", "closed form", tests.standard_error, errors, where=both, findings=findings
    )
    ledger.stage = "df"
    ledger.compare("residual df", "identical", fit.residual_df, ledger["limma/residual_df"], where=both)
    own = [each for each in ledger.found("fit") if each.name != Explanation.EXACT_CONTRASTS]
    return Fitted(tests, "limma", np.ones(len(both), dtype=bool), own)


def _estimable_contrasts(tests: stats.LinearTests, reference: Floats, r_errors: Floats) -> Finding:
    """Gaps confound some columns. We report just the contrasts that survive, and agree where R has them."""
    fit, lost = tests.fit, np.zeros(len(reference), dtype=int)
    for gene in np.flatnonzero(fit.has_fit & np.isnan(fit.values).any(axis=0)):
        x = fit.design.matrix[~np.isnan(fit.values[:, gene])]
        outside = np.abs(tests.contrasts - tests.contrasts @ np.linalg.pinv(x, rcond=1e-10) @ x).max(axis=1)
        if (np.isnan(tests.estimate[gene]) == (outside > 1e-8)).all():
            lost[gene] = x.shape[1] - np.linalg.matrix_rank(x)
    shared = np.where(np.isnan(tests.estimate + reference), 0, tests.estimate - reference)
    holds = (lost > 0) & agrees("closed form", shared, 0, r_errors)

    def evidence(gene: int) -> str:
        return f"its missing values cost the design {lost[gene]} of its rank, and R drops columns instead"

    return Finding(Explanation.ESTIMABLE_CONTRASTS, holds, evidence)
