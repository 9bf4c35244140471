"""Variance partitions: the fit behind them, and the fractions end to end."""

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from rparity.comparison.checks import DROPS, Explanation, Finding
from rparity.comparison.labelled import run_labelled
from rparity.comparison.ledger import Ledger, agrees
from rparity.comparison.optima import check_optimum, check_tight_fit, exact_fit, lost_by_r
from rparity.comparison.weights import Weighted


def check_partition_fit(ledger: Ledger, weighted: Weighted) -> tuple[stats.VarianceFractions, list[Finding]]:
    """Check the fits and fractions on R's weights. Returns them, with why R's own fractions may differ."""
    ours = stats.variance_fractions(weighted.values, ledger.case.design, weighted.weights)
    fit = ours.fit
    if "partition/terms" in ledger and not ledger.compare_names(
        "terms", ours.names, ledger["partition/terms"]
    ):
        return ours, []
    if isinstance(fit, stats.LinearModelFit):
        return ours, _check_linear(ledger, ours)
    both, apart = check_tight_fit(ledger, fit, "lme4", weighted.kept)
    if "partition/terms" not in ledger:
        return ours, []
    reference = ledger["lme4/fractions"]
    findings = [_slope_rule(ours, reference, "mixed fit"), *apart]
    ledger.compare(
        "fractions", "mixed fit", ours.fractions, reference, scale=1, where=both, findings=findings
    )
    _, apart = check_optimum(ledger, fit, "default", "fitVarPartModel's", weighted.kept)
    return ours, apart


def _check_linear(ledger: Ledger, ours: stats.VarianceFractions) -> list[Finding]:
    fit, errors, reference = ours.fit, ledger["partition/error"], ledger["partition/fractions"]
    has_fit = ~np.isnan(ours.fractions.sum(axis=1))
    exact = exact_fit(fit.values, fit.design, has_fit)
    ledger.compare(
        "has a fit",
        "identical",
        has_fit,
        errors == "",
        findings=[exact, *lost_by_r(fit.values, errors, has_fit)],
    )
    ledger.compare(
        "fractions", "closed form", ours.fractions, reference, scale=1, where=has_fit & (errors == "")
    )
    return [exact]


def _slope_rule(ours: stats.VarianceFractions, reference: Floats, tolerance: str) -> Finding:
    """Our fractions share out the mean diagonal of Z Sigma Z', and R's take each variance as it is."""
    fit, holds = ours.fit, np.zeros(len(reference), dtype=bool)
    if isinstance(fit, stats.MixedModelEstimates) and any(
        (term.matrix != 1).any() for term in fit.design.random_terms
    ):
        n_random = fit.variance_components.shape[1]
        by_r_rule = np.hstack([np.sort(fit.variance_components), ours.variances[:, n_random:]])
        theirs = np.hstack([np.sort(reference[:, :n_random]), reference[:, n_random:]])
        diagonal = sum(
            np.einsum("ni,gij,nj->g", term.matrix, covariance, term.matrix) / len(term.matrix)
            for term, covariance in zip(fit.design.random_terms, fit.random_covariances, strict=True)
        )
        holds = agrees(tolerance, by_r_rule / by_r_rule.sum(axis=1, keepdims=True), theirs, 1)
        holds &= agrees(
            "closed form", ours.variances[:, :n_random].sum(axis=1), diagonal, ours.variances.sum(axis=1)
        )
    evidence = "our variance components, taken without their covariates' spread, give R's fractions"
    return Finding(Explanation.SLOPE_VARIANCE_FRACTION, holds, lambda _: evidence)


def check_fractions(
    ledger: Ledger, weighted: Weighted, on_r_weights: stats.VarianceFractions, own: list[Finding]
) -> None:
    """The labelled result against fitExtractVarPartModel, explained as `end_to_end` explains a table."""
    kept: Flags = ledger["partition/error"] == ""
    reference, tolerance = ledger["partition/fractions"], "statistic" if ledger.case.mixed else "closed form"
    fractions = run_labelled(ledger, kept).fractions
    if not ledger.compare_names("terms", list(fractions.columns), ledger["partition/terms"]):
        return
    ours = fractions.reindex(ledger.genes).to_numpy()
    chained = stats.variance_fractions(weighted.values, ledger.case.design, weighted.weights).fractions
    faithful = agrees(tolerance, ours, chained, 1) & ledger.unblemished()
    repaired = agrees(tolerance, on_r_weights.fractions, reference, 1)
    causes = [each.only(repaired) for each in ledger.explained("weights") if each.name not in DROPS]
    findings = [
        each.only(faithful) for each in (_slope_rule(on_r_weights, reference, tolerance), *causes, *own)
    ]
    ledger.compare("fractions", tolerance, ours, reference, scale=1, where=kept, findings=findings)
