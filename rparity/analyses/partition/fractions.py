"""Variance partitions: the fit behind them, and the fractions end to end."""

from collections.abc import Sequence

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from cytepool.formula import INTERCEPT
from rparity.analyses.study.cases import StudyLedger
from rparity.analyses.study.exact_fits import dropped_by_r, exact_fit
from rparity.analyses.study.explanations import DROPS, Explanation
from rparity.analyses.study.optima import Optima, OurFit, Quantity
from rparity.analyses.voom.stages import as_r_ran
from rparity.analyses.voom.steps import Weighted
from rparity.dense import DenseModel, Point
from rparity.engine import Finding, NothingLeft, agrees


def check_partition(ledger: StudyLedger, weighted: Weighted) -> None:
    """The fits and fractions on R's weights, and then those of the public call."""
    ledger.stage, case = "fit", ledger.case
    ours = stats.variance_fractions(
        weighted.values, case.design, weighted.weights, method=case.options.method, average_levels=False
    )
    if "partition/terms" in ledger and not ledger.compare_names(
        "terms", ours.names, ledger["partition/terms"]
    ):
        raise NothingLeft("the terms differ")
    own = _check_mixed(ledger, ours, weighted.kept) if case.mixed else _check_linear(ledger, ours)
    ledger.stage, kept = "end to end", ledger["partition/error"] == ""
    final = as_r_ran(ledger, kept)
    chained, reported = final.check_result(ledger, final.run())
    if len(reported) != kept.sum():
        raise NothingLeft("the filters differ")
    reference, place = ledger["partition/fractions"], np.cumsum(kept) - 1
    tolerance = "statistic" if case.mixed or case.voom_model.has_random_terms else "closed form"
    repaired = agrees(tolerance, ours.fractions, reference, 1)
    findings = [*(each.only(repaired) for each in ledger.found("weights") if each.name not in DROPS), *own]
    if case.mixed:
        fit, fractions = OurFit(chained.fit), _own_fractions(chained)
        findings = [
            each.only(
                lambda gene: not chained.fit.has_fit[place[gene]] or fit.follows(fractions, int(place[gene]))
            )
            for each in findings
        ]
    findings = [each.only(ledger.unblemished()) for each in findings]
    ledger.compare("fractions", tolerance, reported[place], reference, scale=1, where=kept, findings=findings)


def _check_linear(ledger: StudyLedger, ours: stats.VarianceFractions) -> list[Finding]:
    fit, errors, has_fit = ours.fit, ledger["partition/error"], ~np.isnan(ours.fractions.sum(axis=1))
    exact = exact_fit(fit.values, fit.design, has_fit)
    by_rule = [
        each
        for each in dropped_by_r(fit.values, errors, has_fit)
        if each.name != Explanation.WARNING_DROPS_GENE
    ]
    ledger.compare("has a fit", "identical", has_fit, errors == "", findings=[exact, *by_rule])
    both = has_fit & (errors == "")
    ledger.compare(
        "fractions", "closed form", ours.fractions, ledger["partition/fractions"], scale=1, where=both
    )
    return [exact]


def _check_mixed(ledger: StudyLedger, ours: stats.VarianceFractions, among: Flags) -> list[Finding]:
    """Returns why the fractions of variancePartition's own fits may differ."""
    tight = Optima(ledger, OurFit(ours.fit), "lme4", "lme4's")  # type: ignore[arg-type]
    tight.check_tightly(among, ledger.case.options.method)
    if "partition/terms" not in ledger:
        raise NothingLeft("variancePartition was not run")
    reference = ledger["lme4/fractions"]
    findings = _findings(tight, ours, reference, "mixed fit")
    ledger.compare(
        "fractions", "mixed fit", ours.fractions, reference, scale=1, where=tight.both, findings=findings
    )
    default = Optima(ledger, tight.ours, "default", "fitVarPartModel's")
    default.check(among, tight)
    return _findings(default, ours, ledger["partition/fractions"], "statistic")


def _findings(
    optima: Optima, ours: stats.VarianceFractions, reference: Floats, tolerance: str
) -> list[Finding]:
    own, theirs = fractions_of_both(ours, reference)
    slopes = Finding(
        Explanation.SLOPE_VARIANCE_FRACTION,
        lambda gene: optima.each_follows(own, theirs, gene, tolerance),
        lambda _: "the dense model gives our fractions, and R's without the spread of the slopes' covariates",
    )
    return [slopes] * has_slopes(ours.fit.design) + [
        *optima.findings(own, theirs, tolerance),
        optima.undetermined(own, tolerance),
    ]


def fractions_of_both(ours: stats.VarianceFractions, reference: Floats) -> tuple[Quantity, Quantity]:
    """Our fractions share out the mean diagonal of Z Sigma Z', and R's take each variance as it is."""
    own = _own_fractions(ours)

    def by_r_rule(model: DenseModel, point: Point, gene: int) -> Floats:
        return _fractions(model, point, np.concatenate([np.diag(each) for each in model.covariances(point)]))

    return own, own._replace(values=_random_first_by_size(reference, ours), calculate=by_r_rule)


def has_slopes(design: stats.Design) -> bool:
    """Whether the two sides' rules differ for this design."""
    return not all(_is_indicator_matrix(term.matrix) for term in design.random_terms)


def _is_indicator_matrix(matrix: Floats) -> bool:
    """An intercept, or a column for each level of a factor. `like_r` takes their variances as they are."""
    return np.array_equal(matrix, np.eye(matrix.shape[1])[matrix.argmax(axis=1)])


def _own_fractions(ours: stats.VarianceFractions) -> Quantity:
    """An intercept has the variance at its slopes' mean covariates, and the slopes share the rest."""

    def calculate(model: DenseModel, point: Point, gene: int) -> Floats:
        variances: list[float] = []
        for term, covariance in zip(ours.fit.design.random_terms, model.covariances(point), strict=True):
            if _is_indicator_matrix(term.matrix):
                variances += list(np.diag(covariance))
                continue
            is_intercept = np.array(term.column_names) == INTERCEPT
            centre = term.matrix.mean(axis=0) * is_intercept.any()
            spread = (term.matrix - centre).T @ (term.matrix - centre) / len(term.matrix)
            slopes = _shared(np.diag(covariance) * np.diag(spread), (covariance * spread).sum())
            variances += list(np.where(is_intercept, centre @ covariance @ centre, slopes))
        return _fractions(model, point, variances)

    return Quantity(_random_first_by_size(ours.fractions, ours), calculate, np.ones(len(ours.fractions)))


def _random_first_by_size(fractions: Floats, ours: stats.VarianceFractions) -> Floats:
    """The dense model has no names for its random effects. The stage's own check compares by name."""
    n_random = sum(len(term.column_names) for term in ours.fit.design.random_terms)
    return np.hstack([np.sort(fractions[:, :n_random]), fractions[:, n_random:]])


def _fractions(model: DenseModel, point: Point, random: Sequence[float] | Floats) -> Floats:
    """Each fixed column but the intercept has its share of the weighted variance of their sum."""
    parts = (model.x * model.estimates(point)["coefficients"])[:, 1:]
    fixed = (
        np.cov(parts, rowvar=False, aweights=model.weights, ddof=0).reshape(2 * parts.shape[1:])
        if parts.size
        else np.zeros((0, 0))
    )
    variances = np.concatenate([np.sort(random), _shared(np.diag(fixed), fixed.sum()), [point.variance]])
    return variances / variances.sum()


def _shared(parts: Floats, total: float) -> Floats:
    return parts * total / (parts.sum() or 1)
