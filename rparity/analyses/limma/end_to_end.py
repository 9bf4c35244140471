"""The last stage: every column of the tables that the public call returns, against R's.

Those tables must equal what the checked stages give when chained, and the table stage has shown that our
method gives R's numbers at R's parameters. So a gene beyond the tolerance is explained only by what a
calculation found of its own fit or of one of R's rules, or if it agrees once R's weights and prior replace
ours and another gene's fit is shown to move those.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from cytepool import stats
from cytepool.arrays import Floats, Integers
from rparity.analyses.limma.fits import Fitted
from rparity.analyses.limma.joint_tests import by_limma_rule
from rparity.analyses.limma.steps import Moderation, Tables, Tests, columns_of, own_prior, tables_of
from rparity.analyses.limma.tables import quantity_name, r_tables
from rparity.analyses.study.cases import StudyLedger
from rparity.analyses.study.explanations import DROPS, Explanation
from rparity.analyses.study.results import comparable
from rparity.analyses.voom.stages import as_r_ran
from rparity.engine import Finding, NothingLeft, agrees, own_size

_OF_ALL_GENES = ("B", "adj.P.Val")


def check_end_to_end(
    ledger: StudyLedger,
    fitted: Fitted,
    squeezed: stats.VariancePrior,
    at_r_fit: Tables,
    confirm: Callable[[Tests], Callable[[int], bool]] = lambda _: lambda _: True,
) -> None:
    """Check the tables.

    Args:
        squeezed: Our prior for R's variances.
        at_r_fit: Our tables for R's fit, which supply the standard errors and df that R's leave out.
        confirm: Given our tests, says whether the dense model gives those of the gene at a position.
    """
    case, kept = ledger.case, fitted.kept
    if not fitted.tests.fit.has_fit[kept].any():
        raise NothingLeft("none of R's genes has a fit")
    ledger.stage, final = "end to end", as_r_ran(ledger, kept)
    tests, reported = final.check_result(ledger, final.run())
    if len(tests.t) != kept.sum():
        raise NothingLeft("the filters differ")
    place, is_confirmed, unblemished = np.cumsum(kept) - 1, cache(confirm(tests)), ledger.unblemished()
    iterated = (
        case.mixed or case.voom_model.has_random_terms or case.options.block or case.options.quality_weights
    )
    tolerance = "statistic" if iterated else "closed form"
    by_r_rules = by_limma_rule(fitted.tests)
    moderation, means = Moderation(_with_r_prior(ledger, by_r_rules)), by_r_rules.fit.mean_values
    patched = tables_of(case, lambda names: columns_of(case, by_r_rules, names), moderation, means)
    causes = _causes(ledger, fitted, own_prior(final, tests.fit), place, squeezed)
    for table, columns in r_tables(ledger).items():
        columns |= {name: at_r_fit[table][name] for name in ("SE", "df") if table != "f"}
        rules = [each for each in ledger.found("fit", "table") if each.name == Explanation.EXACT_CONTRASTS]
        of_tests: list[Finding] = []
        for column in sorted(columns, key=_OF_ALL_GENES.__contains__):
            quantity, missing = quantity_name(table, column), np.full((kept.sum(), 1), np.nan)
            versions = reported[table].get(column, missing)[place], patched[table][column], columns[column]
            ours, repaired, reference = (comparable(column, each) for each in versions)
            scale = own_size(reference)
            findings = [
                each.only(agrees(tolerance, repaired, reference, scale)) for each in (*rules, *causes)
            ]
            findings += [*ledger.found("table", quantity=quantity), *fitted.findings]
            if column in _OF_ALL_GENES:
                findings += [
                    *_through_others(ledger, of_tests, "it depends on the tests of all genes, such as"),
                    *causes,
                ]
            elif column in at_r_fit.get(table, {}):
                follows = agrees(tolerance, comparable(column, at_r_fit[table][column]), reference, scale)
                findings += [each.only(follows) for each in fitted.optima]
            findings = [
                each.only(lambda gene: unblemished[gene] and is_confirmed(int(place[gene])))
                for each in findings
            ]
            ledger.compare(quantity, tolerance, ours, reference, scale=scale, where=kept, findings=findings)
            of_tests += ledger.found(ledger.stage, quantity=quantity)


def _with_r_prior(ledger: StudyLedger, tests: Tests) -> stats.VariancePrior:
    """Our variances, shrunk towards R's prior."""
    own = own_prior(ledger.case, tests.fit)
    variance, df = ledger["prior/variance"].astype(float), ledger["prior/df"].astype(float)
    share = own.df / (own.df + df)
    posterior = share * own.variance + (1 - share) * np.where(df == 0, 0, variance)
    pooled = ledger.recording.outputs.get("limma/residual_df", own.df).astype(float)
    return replace(own, df=pooled, prior_variance=variance, prior_df=df, posterior_variance=posterior)


def _causes(
    ledger: StudyLedger,
    fitted: Fitted,
    prior: stats.VariancePrior,
    place: Integers,
    squeezed: stats.VariancePrior,
) -> list[Finding]:
    """Why a gene's weights or prior differ from R's: reasons of its own first, and then another gene's."""
    own = [each for each in ledger.found("prior", "weights") if each.name not in DROPS]
    if prior.prior_estimator != squeezed.prior_estimator and fitted.tests.fit.has_fit[fitted.kept].all():
        switched = (
            f"the residual df are all equal on one side only, so R's prior is by {squeezed.prior_estimator} "
            f"and ours by {prior.prior_estimator}; under R's it agrees"
        )
        own.append(Finding(Explanation.EXACT_RESIDUAL_DF, lambda _: True, lambda _: switched))
    with np.errstate(invalid="ignore", divide="ignore"):
        distance = np.nan_to_num(np.abs(prior.variance[place] / squeezed.variance - 1), nan=np.inf)
    sources = [each.only(fitted.kept) for each in (*fitted.findings, *own, *fitted.optima)]
    text = "it agrees under R's weights and prior, which depend on"
    return [*own, *_through_others(ledger, sources, text, distance)]


def _through_others(
    ledger: StudyLedger, findings: Sequence[Finding], text: str, distance: Floats | None = None
) -> list[Finding]:
    """A finding for all genes, from that of the first gene which has one, or the furthest from R's."""
    order = range(len(ledger.genes)) if distance is None else np.argsort(-distance, kind="stable").tolist()
    found = next(((gene, each) for gene in order for each in findings if each.holds_for(gene)), None)
    if found is None:
        return []
    evidence = f"{text} {ledger.genes[found[0]]}, where {found[1].evidence(found[0])}"
    return [Finding(found[1].name, lambda _: True, lambda _: evidence)]
