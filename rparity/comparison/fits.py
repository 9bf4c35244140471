"""The fit and df stages, on R's log expression and weights."""

from dataclasses import dataclass

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from rparity.comparison.checks import Explanation, Finding
from rparity.comparison.ledger import Ledger, agrees, own_size
from rparity.comparison.optima import (
    check_optimum,
    check_tight_fit,
    exact_derivatives,
    exact_fit,
    fragile_adjustment,
    sigma,
)
from rparity.comparison.weights import Weighted, check_correlation

Tests = stats.LinearTests | stats.FixedEffectTests

_MAX_CONDITION, _MIN_EIGENVALUE = 1e6, 1e-8
"""dream's bounds for Kenward and Roger's covariance, stated apart from cytepool's so that they check them."""

_MAX_WEIGHT_RATIO = 1e13


@dataclass(frozen=True, eq=False)
class Fitted:
    """What later stages need of the fit.

    Attributes:
        tests: cytepool's tests of the case's contrasts, on R's weights.
        source: Where R's fit is in the recording: "limma", "dream" or "lme4".
        kept: The genes that R has results for.
        findings: Why some genes' tests may differ from R's.
    """

    tests: Tests
    source: str
    kept: Flags
    findings: list[Finding]


def our_tests(ledger: Ledger, weighted: Weighted, correlation: float | None) -> Tests:
    """cytepool's unmoderated tests of the case's contrasts."""
    design, contrasts = ledger.case.design, ledger.case.contrasts
    if ledger.case.mixed:
        fit = stats.fit_mixed_model(weighted.values, design, weighted.weights)
        return stats.fixed_effect_tests(fit, contrasts, ledger.options.ddf)
    linear = stats.fit_linear_model(
        weighted.values, design, weighted.weights, block=ledger.block, correlation=correlation
    )
    return stats.linear_tests(linear, contrasts, exact=ledger.options.exact_contrasts)


def check_linear_fit(ledger: Ledger, tests: stats.LinearTests, weighted: Weighted) -> Fitted:
    """duplicateCorrelation, lmFit and contrasts.fit."""
    fit, r_sigma = tests.fit, ledger["limma/sigma"]
    if "correlation/by_gene" in ledger:
        by_gene = check_correlation(ledger, fit.design, weighted, ledger["correlation/consensus"])
        ledger.compare(
            "correlation", "correlation", by_gene, ledger["correlation/by_gene"], where=fit.has_fit
        )
    exact = exact_fit(fit.values, fit.design, fit.has_fit)
    has_estimates = ~np.isnan(ledger["limma/coefficients"]).all(axis=1)
    ledger.compare("has a fit", "identical", fit.has_fit, has_estimates, findings=[exact])
    both = fit.has_fit & has_estimates
    r_errors = ledger["limma/stdev_unscaled"] * r_sigma[:, None]
    ledger.compare("sigma", "closed form", np.sqrt(fit.residual_variance), r_sigma, where=both)
    _compare_means(ledger, fit.mean_values, ledger["limma/mean"], both)
    estimable = _estimable_contrasts(tests, ledger["limma/estimate"], r_errors)
    ledger.compare(
        "estimate",
        "closed form",
        tests.estimate,
        ledger["limma/estimate"],
        scale=r_errors,
        where=both,
        findings=[estimable],
    )
    approximate = stats.linear_tests(fit, tests.contrasts, exact=False).standard_error
    shown = agrees("closed form", approximate, r_errors)
    shown &= agrees(
        "closed form", tests.standard_error, ledger["limma/exact_stdev_unscaled"] * r_sigma[:, None]
    )
    evidence = "R's standard errors are limma's approximation, and ours those of its fit of a rotated design"
    contrasts = Finding(Explanation.EXACT_CONTRASTS, shown, lambda _: evidence)
    ledger.compare(
        "standard error",
        "closed form",
        tests.standard_error,
        r_errors,
        where=both,
        findings=[contrasts, estimable],
    )
    ledger.stage = "df"
    ledger.compare("residual df", "identical", fit.residual_df, ledger["limma/residual_df"], where=both)
    return Fitted(tests, "limma", np.ones(len(both), dtype=bool), ledger.explained("fit"))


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


def _compare_means(ledger: Ledger, ours: Floats, reference: Floats, where: Flags) -> None:
    ledger.compare(
        "average expression", "closed form", ours, reference, scale=own_size(reference), where=where
    )


def _within_precision(ledger: Ledger, weighted: Weighted) -> Flags:
    """R's trend can touch zero, and give weights so uneven that any fit with them is rounding."""
    if weighted.weights is None or not ledger.case.from_counts:
        return weighted.kept
    within = weighted.weights.max(axis=0) < _MAX_WEIGHT_RATIO * weighted.weights.min(axis=0)
    if not within.all():
        genes = ", ".join(ledger.genes[~within][:5])
        ledger.not_checked["fit"] = f"R's weights span more than {_MAX_WEIGHT_RATIO:g} in some genes: {genes}"
    return np.asarray(within)


def check_mixed_fit(ledger: Ledger, tests: stats.FixedEffectTests, weighted: Weighted) -> Fitted:
    """The REML fit and its tests: against tightened lme4, and then against dream itself."""
    fit = tests.fit
    among = weighted.kept & _within_precision(ledger, weighted)
    both, apart = check_tight_fit(ledger, fit, "lme4", among)
    of_tests = _check_lme4_tests(ledger, tests, both, apart) if both.any() else []
    if "dream/error" not in ledger:
        return Fitted(tests, "lme4", ledger["lme4/error"] == "", [])
    ledger.stage = "fit"
    both, apart = check_optimum(ledger, fit, "dream", "dream's", among)
    findings = [finding.only(ledger.unblemished()) for finding in (*of_tests, *apart)]
    r_sigma = ledger["dream/sigma"]
    r_errors = ledger["dream/stdev_unscaled"] * r_sigma[:, None]

    def compare(quantity: str, ours: Floats, reference: Floats, scale: Floats | None = None) -> None:
        ledger.compare(
            f"dream's {quantity}", "statistic", ours, reference, scale=scale, where=both, findings=findings
        )

    _compare_means(ledger, fit.mean_values, ledger["dream/mean"], both)
    compare("sigma", sigma(fit), r_sigma, r_sigma)
    compare("estimate", tests.estimate, ledger["dream/estimate"], r_errors)
    ledger.stage = "df"
    compare("standard error", tests.standard_error, r_errors, r_errors)
    compare("df", tests.df, ledger["dream/df"])
    compare("residual df", fit.residual_df, ledger["dream/residual_df"])
    return Fitted(tests, "dream", ledger["dream/error"] == "", findings)


def _check_lme4_tests(
    ledger: Ledger, tests: stats.FixedEffectTests, both: Flags, apart: list[Finding]
) -> list[Finding]:
    """Each gene is held against R's values for the method we chose, and that choice against dream's rule."""

    def compare(quantity: str, ours: Floats, reference: Floats, scale: Floats | None = None) -> None:
        ledger.compare(quantity, "mixed fit", ours, reference, scale=scale, where=both, findings=apart)

    errors, df = ledger["lme4/standard_error"], ledger["lme4/df"]
    compare("estimate", tests.estimate, ledger["lme4/estimate"], errors)
    ledger.stage = "df"
    adjusted = tests.ddf == "kenward-roger"
    expected, fallbacks = _kenward_roger_rule(ledger, adjusted)
    ledger.compare(
        "uses Kenward-Roger", "identical", adjusted, expected, where=both, findings=[*fallbacks, *apart]
    )
    if "lme4/adjusted_df" in ledger:
        errors = np.where(adjusted[:, None], ledger["lme4/adjusted_standard_error"], errors)
        df = np.where(adjusted[:, None], ledger["lme4/adjusted_df"], df)
    suspects = tests, ledger["lme4/criterion"], both & ~agrees("mixed fit", tests.df, df)
    fragile, derivatives = fragile_adjustment(*suspects), exact_derivatives(*suspects)
    ledger.compare(
        "standard error", "mixed fit", tests.standard_error, errors, where=both, findings=[*apart, fragile]
    )
    ledger.compare("df", "mixed fit", tests.df, df, where=both, findings=[*apart, fragile, derivatives])
    compare("effective df", tests.fit.effective_df, ledger["lme4/effective_df"])
    if "lme4/residual_df" in ledger:
        compare("residual df", tests.fit.residual_df, ledger["lme4/residual_df"])
    return [*fallbacks, fragile, derivatives]


def _kenward_roger_rule(ledger: Ledger, ours: Flags) -> tuple[Flags, list[Finding]]:
    """The genes that dream gives Kenward and Roger's method, and why we may choose otherwise."""
    if "lme4/condition" not in ledger:
        return np.zeros(len(ours), dtype=bool), []
    estimated, exact = ledger["lme4/condition"], ledger["lme4/exact_condition"]
    smallest = ledger["lme4/smallest_eigenvalue"]
    theirs = (estimated <= _MAX_CONDITION) & (smallest > _MIN_EIGENVALUE)
    by_our_rule = (ours != theirs) & (ours == ((exact <= _MAX_CONDITION) & (smallest > 0)))
    return theirs, [
        Finding(
            Explanation.EIGENVALUE_BOUND,
            by_our_rule & (smallest <= _MIN_EIGENVALUE),
            lambda gene: (
                f"the adjusted covariance's smallest eigenvalue, {smallest[gene]:.2g}, is below R's bound"
            ),
        ),
        Finding(
            Explanation.EXACT_CONDITION_NUMBER,
            by_our_rule,
            lambda gene: (
                f"R estimates the condition number as {estimated[gene]:.3g}, and it is {exact[gene]:.3g}"
            ),
        ),
    ]
