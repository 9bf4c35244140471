"""The fit and df stages of a mixed model: against tightened lme4, and then against dream itself."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from rparity.analyses.limma.fits import Fitted, check_means
from rparity.analyses.study.cases import StudyLedger
from rparity.analyses.study.explanations import Explanation
from rparity.analyses.study.optima import Calculation, Optima, OurFit, Quantity, dense, sigma
from rparity.analyses.voom.steps import Weighted
from rparity.dense import DenseModel, Point
from rparity.engine import UNCHECKED, Finding
from rparity.tolerances import TOLERANCES

_MAX_CONDITION, _MIN_EIGENVALUE = 1e6, 1e-8
"""dream's bounds for Kenward and Roger's covariance, stated apart from cytepool's so that they check them."""


def dense_tests(name: str, contrasts: Floats, method: Callable[[int], Any]) -> Calculation:
    """The contrasts' "standard_errors" or "df", by each gene's method."""
    return lambda model, point, gene: getattr(model.uncertainty(point, method(gene)), name)(contrasts)


def confirmation(tests: Any) -> Callable[[int], bool]:
    """Says whether the dense model gives a gene's tests at our parameters, if it has any."""
    ours, quantities = OurFit(tests.fit), own_quantities(tests).values()

    def is_confirmed(gene: int) -> bool:
        if not tests.fit.has_fit[gene] or all(ours.follows(each, gene) for each in quantities):
            return True
        return ours.is_sound(gene) and ours.model(gene).spare_parameters() > 0  # Its tests are not defined.

    return is_confirmed


def own_quantities(tests: stats.FixedEffectTests) -> dict[str, Quantity]:
    """All that the tables take from a fit."""
    rows = tests.contrasts
    return {
        "estimate": Quantity(tests.estimate, dense("coefficients", rows), tests.standard_error),
        "standard error": Quantity(
            tests.standard_error, dense_tests("standard_errors", rows, tests.ddf.__getitem__)
        ),
        "df": Quantity(tests.df, dense_tests("df", rows, tests.ddf.__getitem__)),
        "residual df": Quantity(tests.fit.residual_df, dense("residual_df")),
    }


def check_mixed_fit(
    ledger: StudyLedger, tests: stats.FixedEffectTests, weighted: Weighted
) -> tuple[Fitted, Optima]:
    """Check the REML fit and its tests. Returns them, and the last pair of fits that was compared."""
    fit, own = tests.fit, own_quantities(tests)
    tight = Optima(ledger, OurFit(fit), "lme4", "lme4's")
    among = weighted.kept & _within_precision(ledger, weighted)
    tight.check_tightly(among, "reml")
    fallbacks = _check_lme4_tests(tight, tests) if tight.both.any() else []
    if "dream/error" not in ledger:
        return Fitted(tests, "lme4", ledger["lme4/error"] == "", []), tight
    ledger.stage, rows = "fit", tests.contrasts
    dream = Optima(ledger, tight.ours, "dream", "dream's")
    errors = ledger["dream/stdev_unscaled"] * dream.sigma[:, None]
    estimates = Quantity(ledger["dream/estimate"], dense("coefficients", rows), errors)
    residual_df = Quantity(ledger["dream/residual_df"], dense("residual_df"))
    dream.r_values += [estimates, residual_df]
    if least := ledger.case.options.min_residual_df:
        unsaid = np.array([error is None for error in ledger["dream/error"]])  # dreamlet gives no reason.
        few = fit.residual_df < least
        ledger.compare("too few residual df", "identical", few, unsaid, where=among & (unsaid | dream.both))
        among = among & ~unsaid
    dream.check(among, tight)
    check_means(ledger, fit.mean_values, "dream", dream.both)
    dream.compare("dream's sigma", "statistic", sigma(fit), dream.r_values[0]._replace(scale=dream.sigma))
    dream.compare("dream's estimate", "statistic", tests.estimate, estimates)
    ledger.stage, method = "df", dreams_method(dream, rows)
    theirs = Quantity(errors, dense_tests("standard_errors", rows, method), errors)
    rules = _other_method(dream, fallbacks, own["standard error"], theirs, "statistic")
    dream.compare(
        "dream's standard error",
        "statistic",
        tests.standard_error,
        theirs,
        rules,
        own["standard error"].calculate,
    )
    theirs = Quantity(ledger["dream/df"], dense_tests("df", rows, method), 1 + ledger["dream/df"])
    rules = _other_method(dream, fallbacks, own["df"], theirs, "statistic")
    rules += _numerical_derivatives(dream, own["df"], theirs, method, "statistic")
    dream.compare("dream's df", "statistic", tests.df, theirs, rules, own["df"].calculate)
    dream.compare(
        "dream's residual df",
        "statistic",
        fit.residual_df,
        residual_df._replace(scale=1 + residual_df.values),
    )
    kept = ledger["dream/error"] == ""
    return Fitted(tests, "dream", kept, ledger.found("fit", "df"), dream.findings()), dream


def dreams_method(dream: Optima, contrasts: Floats) -> Callable[[int], str]:
    """dream does not say when it falls back. Its method is the one that comes closer to its tests."""
    ledger = dream.ledger
    names = ["kenward-roger", "lmerTest"] if "lme4/condition" in ledger else ["lmerTest"]

    def distance(gene: int, name: str) -> float:
        found = dream.ours.model(gene).uncertainty(dream.r_point(gene), name)
        errors = found.standard_errors(contrasts) / (ledger["dream/stdev_unscaled"][gene] * dream.sigma[gene])
        return np.nan_to_num(
            np.abs(np.append(errors, found.df(contrasts) / ledger["dream/df"][gene]) - 1).max(), nan=np.inf
        )

    return cache(
        lambda gene: names[0] if len(names) == 1 else min(names, key=lambda name: distance(gene, name))
    )


def _within_precision(ledger: StudyLedger, weighted: Weighted) -> Flags:
    """R's trend can touch zero, and give weights so uneven that any fit with them is rounding."""
    if weighted.weights is None or not ledger.case.from_counts:
        return weighted.kept
    ratios = weighted.weights.max(axis=0) / weighted.weights.min(axis=0)
    beyond = ratios >= 1e13
    unchecked = Finding(UNCHECKED, beyond, lambda gene: f"its weights are {ratios[gene]:.2g} times apart")
    ledger.compare("usable weights", "identical", beyond, False, where=beyond, findings=[unchecked])
    return ~beyond


def _check_lme4_tests(tight: Optima, tests: stats.FixedEffectTests) -> list[Finding]:
    """Each gene is compared with R's values for the method we chose, and that choice with dream's rule."""
    ledger, own, rows = tight.ledger, own_quantities(tests), tests.contrasts
    errors, df, adjusted = ledger["lme4/standard_error"], ledger["lme4/df"], tests.ddf == "kenward-roger"
    estimates = own["estimate"]._replace(values=ledger["lme4/estimate"], scale=errors)
    tight.r_values.append(estimates)
    tight.compare("estimate", "mixed fit", tests.estimate, estimates)
    ledger.stage = "df"
    expected, fallbacks = _kenward_roger_rule(ledger, adjusted)

    def by_our_rule(model: DenseModel, point: Point, gene: int) -> float:
        values = np.linalg.eigvalsh(model.uncertainty(point, "kenward-roger").covariance)
        return float(values[0] > 0 and values[-1] <= _MAX_CONDITION * values[0])

    if "lme4/condition" in ledger:
        errors = np.where(adjusted[:, None], ledger["lme4/adjusted_standard_error"], errors)
        df = np.where(adjusted[:, None], ledger["lme4/adjusted_df"], df)
    choice = Quantity(expected.astype(float), by_our_rule, np.ones(len(adjusted)))
    findings = [*fallbacks, *tight.findings(choice._replace(values=adjusted.astype(float)), choice)]
    ledger.compare("uses Kenward-Roger", "identical", adjusted, expected, where=tight.both, findings=findings)
    tight.compare(
        "standard error", "mixed fit", tests.standard_error, own["standard error"]._replace(values=errors)
    )
    method = np.where(adjusted, "kenward-roger", "lmerTest").__getitem__
    theirs = Quantity(df, dense_tests("df", rows, method))
    numerical = _numerical_derivatives(tight, own["df"], theirs, method, "mixed fit")
    tight.compare("df", "mixed fit", tests.df, theirs, numerical, own["df"].calculate)
    for name in (name for name in ("effective_df", "residual_df") if f"lme4/{name}" in ledger):
        theirs = Quantity(ledger[f"lme4/{name}"], dense(name))
        tight.compare(name.replace("_", " "), "mixed fit", getattr(tests.fit, name), theirs)
    return fallbacks


def _kenward_roger_rule(ledger: StudyLedger, ours: Flags) -> tuple[Flags, list[Finding]]:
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


def _other_method(
    optima: Optima, fallbacks: list[Finding], ours: Quantity, theirs: Quantity, tolerance: str
) -> list[Finding]:
    """The two sides chose different methods, and the dense model gives each side's values by its own."""
    return [each.only(lambda gene: optima.each_follows(ours, theirs, gene, tolerance)) for each in fallbacks]


def _numerical_derivatives(
    optima: Optima, ours: Quantity, theirs: Quantity, method: Callable[[int], Any], tolerance: str
) -> list[Finding]:
    """Exact derivatives give our df. lmerTest's differences give R's, unless their rounding decides them."""

    def is_rounding(gene: int) -> bool:
        if (
            not (optima.is_no_worse(gene) and optima.ours.follows(ours, gene, tolerance))
            or method(gene) != "lmerTest"
        ):
            return False
        model, point = optima.ours.model(gene), optima.r_point(gene)
        nudged = [
            Point(point.variance * (1 + step * 1e-13), point.entries * (1 - step * 1e-13))
            for step in range(12)
        ]
        errors = np.array([theirs.errors(model, each, gene) for each in nudged])
        return bool(
            (np.abs(errors.mean(axis=0)) <= TOLERANCES[tolerance].limit + 10 * errors.std(axis=0)).all()
        )

    return [
        Finding(
            Explanation.EXACT_DERIVATIVES,
            lambda gene: optima.each_follows(ours, theirs, gene, tolerance) and method(gene) == "lmerTest",
            lambda _: "exact derivatives give our df, and lmerTest's finite differences give R's",
        ),
        Finding(
            UNCHECKED, is_rounding, lambda _: "exact derivatives give our df, and rounding decides lmerTest's"
        ),
        Finding(
            UNCHECKED,
            lambda gene: optima.brackets(theirs, gene) and optima.ours.follows(ours, gene, tolerance),
            lambda _: (
                "exact derivatives give our df, and R's depend on just where it stopped near a boundary"
            ),
        ),
    ]
