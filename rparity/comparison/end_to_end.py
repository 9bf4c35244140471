"""The last stage: the tables that users get, against R's.

A gene beyond the tolerance is explained only if three things hold. The labelled functions give what the
checked stages give when chained. An earlier stage found a deliberate difference. And the gene agrees once
R's weights and prior replace ours, unless its own fit is what differs.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from rparity.comparison.checks import DROPS, Explanation, Finding
from rparity.comparison.fits import Fitted, Tests, our_tests
from rparity.comparison.labelled import run_labelled
from rparity.comparison.ledger import Ledger, agrees, own_size
from rparity.comparison.tables import (
    FLOOR_Z,
    by_limma_rule,
    columns_of,
    comparable,
    floor_rule,
    quantity_name,
    t_columns,
    treat_columns,
)
from rparity.comparison.weights import Weighted

Tables = dict[tuple[str, str], Floats]
"""(n_genes, n_tests) arrays by table ("t", "treat" or "f") and column."""

_MIXED_COLUMNS = (("t", "logFC"), ("t", "t"), ("t", "z.std"), ("treat", "t"), ("f", "F"))


def check_end_to_end(
    ledger: Ledger, weighted: Weighted, fitted: Fitted, squeezed: stats.VariancePrior
) -> None:
    """Check the tables. `weighted` holds our own weights, and `squeezed` our prior for R's variances."""
    options, kept = ledger.options, fitted.kept
    iterated = ledger.case.mixed or options.block is not None or options.quality_weights
    tolerance = "statistic" if iterated else "closed form"
    ours = _labelled_tables(ledger, run_labelled(ledger, kept), kept)
    tests = our_tests(ledger, replace(weighted, values=np.where(kept, weighted.values, np.nan)))
    prior = stats.variance_prior(
        tests.fit, trend=options.trend, robust=options.robust, prior_estimator=options.prior_estimator
    )
    chained = _tables(ledger, tests, prior)
    on_r_inputs = _tables(ledger, by_limma_rule(fitted.tests), _with_r_prior(ledger, fitted.tests))
    same_t = agrees(tolerance, on_r_inputs["t", "t"], ledger["table/t/t"], own_size(ledger["table/t/t"]))
    causes, unblemished = _causes(ledger, fitted, prior, squeezed), ledger.unblemished()
    for (table, column), found in ours.items():
        values, staged, patched, reference = (
            comparable(column, each)
            for each in (
                found,
                chained[table, column],
                on_r_inputs[table, column],
                ledger[f"table/{table}/{column}"],
            )
        )
        scale, findings = own_size(reference), []
        if column == "z.std":
            findings.append(floor_rule(values, reference, tolerance))
            patched = patched.clip(-FLOOR_Z, FLOOR_Z)
        # Every gene enters B and the adjustment, which the table stage has checked on R's fits.
        repaired = same_t if column in ("B", "adj.P.Val") else agrees(tolerance, patched, reference, scale)
        findings += [each.only(repaired) for each in causes]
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
    wanted = [("t", column) for column in ("logFC", "t", "P.Value", "adj.P.Val", "B", "CI.L", "CI.R")]
    wanted += [("treat", "t"), ("treat", "P.Value"), ("f", "F"), ("f", "P.Value")]
    return {
        (table, column): np.column_stack([frame[column].reindex(ledger.genes) for frame in frames[table]])
        for table, column in (_MIXED_COLUMNS if ledger.case.mixed else wanted)
        if f"table/{table}/{column}" in ledger
    }


def _tables(ledger: Ledger, tests: Tests, prior: stats.VariancePrior) -> Tables:
    options = ledger.options
    moderated = stats.moderated_t_tests(columns_of(ledger, tests, ledger.case.tabulated), prior)
    tables = {("t", column): values for column, values in t_columns(moderated).items()}
    if options.treat_lfc is not None:
        tables |= {
            ("treat", name): values for name, values in treat_columns(moderated, options.treat_lfc).items()
        }
    if len(options.f_test) > 1:
        joint = stats.f_tests(columns_of(ledger, tests, options.f_test), prior)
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


def _causes(
    ledger: Ledger, fitted: Fitted, prior: stats.VariancePrior, squeezed: stats.VariancePrior
) -> list[Finding]:
    """Why a gene's weights, standard errors or prior differ from R's: its own reasons, then other genes'."""
    own = [each for each in ledger.explained("fit", "table") if each.name == Explanation.EXACT_CONTRASTS]
    own += ledger.explained("prior") + [
        each.only(fitted.kept) for each in ledger.explained("weights") if each.name not in DROPS
    ]
    everyone = np.ones(len(ledger.genes), dtype=bool)
    if prior.prior_estimator != squeezed.prior_estimator:
        switched = (
            f"the residual df are equal on one side only, so R's prior is by {squeezed.prior_estimator} and "
            f"ours by {prior.prior_estimator}; with R's prior it agrees"
        )
        if (fitted.tests.fit.has_fit | ~fitted.kept).all():
            own.insert(0, Finding(Explanation.EXACT_RESIDUAL_DF, everyone, lambda _: switched))
    with np.errstate(invalid="ignore"):
        distance = np.nan_to_num(np.abs(prior.variance / squeezed.variance - 1), nan=np.inf)
    sources = [each.only(fitted.kept) for each in (*fitted.findings, *own)]
    found = (
        (gene, each) for gene in np.argsort(-distance, kind="stable") for each in sources if each.holds[gene]
    )
    gene, source = next(found, (0, None))
    if source is None:
        return own
    shared = f"it agrees under R's weights and prior, which depend on {ledger.genes[gene]}, of which {source.evidence(gene)}"
    return [*own, Finding(source.name, everyone, lambda _: shared)]
