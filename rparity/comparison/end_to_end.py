"""The last stage: the tables that users get, against R's.

A gene beyond the tolerance is explained only if three things hold. The labelled functions give what the
checked stages give when chained. An earlier stage found a deliberate difference. And the gene agrees once
R's weights, prior and rules replace ours, unless its own fit is what differs.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from rparity.comparison.checks import DROPS, Explanation, Finding
from rparity.comparison.fits import Fitted, Tests, our_tests
from rparity.comparison.joint_tests import by_limma_rule, columns_in_r_test
from rparity.comparison.labelled import run_labelled
from rparity.comparison.ledger import Ledger, agrees, own_size
from rparity.comparison.tables import (
    FLOOR_Z,
    columns_of,
    comparable,
    floor_rule,
    quantity_name,
    r_column,
    t_columns,
    treat_columns,
)
from rparity.comparison.weights import Weighted, own_correlation

Tables = dict[tuple[str, str], Floats]
"""(n_genes, n_tests) arrays by table ("t", "treat" or "f") and column."""

_MIXED_COLUMNS = {"t": ("logFC", "t", "z.std"), "treat": ("t",), "f": ("F",)}
_LINEAR_COLUMNS = {
    "t": ("logFC", "t", "P.Value", "adj.P.Val", "B", "CI.L", "CI.R"),
    "treat": ("t", "P.Value"),
    "f": ("F", "P.Value"),
}


def check_end_to_end(
    ledger: Ledger, weighted: Weighted, fitted: Fitted, squeezed: stats.VariancePrior
) -> None:
    """Check the tables. `weighted` holds our own weights, and `squeezed` our prior for R's variances."""
    options, kept = ledger.options, fitted.kept
    iterated = ledger.case.mixed or ledger.case.voom_model.has_random_terms
    tolerance = "statistic" if iterated or options.block or options.quality_weights else "closed form"
    ours = _labelled_tables(ledger, run_labelled(ledger, kept), kept)
    weighted = replace(weighted, values=np.where(kept, weighted.values, np.nan))
    tests = our_tests(ledger, weighted, own_correlation(ledger, ledger.case.design, weighted))
    settings = {name: getattr(options, name) for name in ("trend", "robust", "prior_estimator")}
    prior = stats.variance_prior(tests.fit, **settings)
    chained = _tables(ledger, tests, prior, options.f_test)
    r_prior = _with_r_prior(ledger, fitted.tests)
    by_r_rules = _tables(ledger, by_limma_rule(fitted.tests), r_prior, columns_in_r_test(ledger))
    same_t = agrees(tolerance, by_r_rules["t", "t"], ledger["table/t/t"], own_size(ledger["table/t/t"]))
    causes, unblemished = _causes(ledger, fitted, prior, squeezed), ledger.unblemished()
    for key, found in ours.items():
        table, column = key
        versions = found, chained[key], by_r_rules[key], r_column(ledger, table, column)
        values, staged, patched, reference = (comparable(column, each) for each in versions)
        scale, findings = own_size(reference), []
        if column == "z.std":
            findings.append(floor_rule(values, reference, tolerance))
            patched = patched.clip(-FLOOR_Z, FLOOR_Z)
        # Every gene enters B and the adjustment, which the table stage has checked on R's fits.
        repaired = same_t if column in ("B", "adj.P.Val") else agrees(tolerance, patched, reference, scale)
        findings += [each.only(repaired) for each in (*_rules(ledger, table), *causes)]
        if key == ("f", "P.Value"):
            findings += [each for each in ledger.explained("table") if each.name == Explanation.F_TEST_DF]
        findings += [each for each in fitted.findings if each.name != Explanation.EXACT_CONTRASTS]
        faithful = agrees(tolerance, values, staged, scale) & unblemished
        findings = [each.only(faithful) for each in findings]
        quantity = quantity_name(table, column)
        ledger.compare(quantity, tolerance, values, reference, scale=scale, where=kept, findings=findings)


def _labelled_tables(ledger: Ledger, result: Any, kept: Flags) -> Tables:
    options, names = ledger.options, ledger.case.tabulated
    frames = {"t": [result.top_table(name, confint=options.confint) for name in names]}
    if options.treat_lfc is not None:
        frames["treat"] = [result.top_table(name, treat_lfc=options.treat_lfc) for name in names]
    if len(options.f_test) > 1:
        frames["f"] = [result.top_table(list(options.f_test))]
    ledger.compare_names("genes", sorted(frames["t"][0].index), sorted(ledger.genes[kept]))
    return {
        (table, column): np.column_stack([frame[column].reindex(ledger.genes) for frame in frames[table]])
        for table, columns in (_MIXED_COLUMNS if ledger.case.mixed else _LINEAR_COLUMNS).items()
        for column in columns
        if f"table/{table}/{column}" in ledger
    }


def _tables(ledger: Ledger, tests: Tests, prior: stats.VariancePrior, f_test: Sequence[str]) -> Tables:
    lfc = ledger.options.treat_lfc
    moderated = stats.moderated_t_tests(columns_of(ledger, tests, ledger.case.tabulated), prior)
    tables = {("t", column): values for column, values in t_columns(moderated).items()}
    if lfc is not None:
        tables |= {("treat", column): values for column, values in treat_columns(moderated, lfc).items()}
    if f_test:
        joint = stats.f_tests(columns_of(ledger, tests, f_test), prior)
        tables |= {("f", "F"): joint.statistic[:, None], ("f", "P.Value"): joint.p_value[:, None]}
    return tables


def _with_r_prior(ledger: Ledger, tests: Tests) -> stats.VariancePrior:
    """Our variances, shrunk towards R's prior."""
    own = stats.variance_prior(tests.fit)
    variance, df = ledger["prior/variance"].astype(float), ledger["prior/df"].astype(float)
    share = own.df / (own.df + df)
    posterior = share * own.variance + (1 - share) * np.where(df == 0, 0, variance)
    pooled = ledger.recording.outputs.get("limma/residual_df", own.df).astype(float)
    return replace(own, df=pooled, prior_variance=variance, prior_df=df, posterior_variance=posterior)


def _rules(ledger: Ledger, table: str) -> list[Finding]:
    """The rules of R's that earlier stages found at work on what enters this table."""
    found = ledger.explained("fit", "table") if table == "f" else ledger.explained("fit")
    return [
        each for each in found if each.name in (Explanation.EXACT_CONTRASTS, Explanation.F_TEST_INTERCEPT)
    ]


def _causes(
    ledger: Ledger, fitted: Fitted, prior: stats.VariancePrior, squeezed: stats.VariancePrior
) -> list[Finding]:
    """Why a gene's weights or prior differ from R's: reasons of its own first, and then another gene's."""
    own = [each for each in ledger.explained("prior", "weights") if each.name not in DROPS]
    everyone = np.ones(len(ledger.genes), dtype=bool)
    if prior.prior_estimator != squeezed.prior_estimator and fitted.tests.fit.has_fit[fitted.kept].all():
        switched = (
            f"the residual df are all equal on one side only, so R's prior is by {squeezed.prior_estimator} "
            f"and ours by {prior.prior_estimator}; under R's it agrees"
        )
        own.append(Finding(Explanation.EXACT_RESIDUAL_DF, everyone, lambda _: switched))
    with np.errstate(invalid="ignore", divide="ignore"):
        distance = np.nan_to_num(np.abs(prior.variance / squeezed.variance - 1), nan=np.inf)
    sources = [each.only(fitted.kept) for each in (*fitted.findings, *own)]
    furthest_first = np.argsort(-distance, kind="stable")
    gene, source = next(((g, each) for g in furthest_first for each in sources if each.holds[g]), (0, None))
    if source is None:
        return own
    shared = (
        f"it agrees under R's weights and prior, which depend on {ledger.genes[gene]}, "
        f"where {source.evidence(gene)}"
    )
    return [*own, Finding(source.name, everyone, lambda _: shared)]
