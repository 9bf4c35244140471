"""From weighted log expression to tables, by the array functions that the stages compare with R."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from cytepool import limits, stats
from cytepool.arrays import Flags, Floats, Integers
from cytepool.formula import Design
from rparity.analyses.study.cases import StudyCase
from rparity.analyses.study.options import OWN_TEST
from rparity.analyses.voom.steps import Weighted

Tests = stats.LinearTests | stats.FixedEffectTests

Tables = dict[str, dict[str, Floats]]
"""(n_genes, n_tests) arrays by table and column. The tables are "t", "treat" and "f", and each "plain"."""

_STRATA_END_AT = [300 * 3**step for step in range(12)]
"""The ranks in mean expression, from the highest gene."""


def own_tests(case: StudyCase, weighted: Weighted, correlation: float | None) -> Tests:
    """The unmoderated tests of the case's contrasts."""
    design, start = case.design, weighted.start
    if not case.mixed:
        fit = stats.fit_linear_model(
            weighted.values, design, weighted.weights, block=case.block, correlation=correlation
        )
        return stats.linear_tests(fit, case.contrasts, exact=case.options.exact_contrasts)
    terms = [
        [(term.name, term.matrix.shape) for term in each.random_terms]
        for each in (design, (start or case).design)
    ]
    mixed = stats.fit_mixed_model(
        weighted.values, design, weighted.weights, start=start if terms[0] == terms[1] else None
    )
    is_too_large = case.options.ddf == OWN_TEST["ddf"] and is_past_kenward_roger(design)
    return stats.fixed_effect_tests(
        mixed, case.contrasts, "satterthwaite" if is_too_large else case.options.ddf
    )


def is_past_kenward_roger(design: Design) -> bool:
    """Whether the coefficients times the variance parameters are more than the manual's limit."""
    sizes = [term.matrix.shape[1] for term in design.random_terms]
    return (1 + sum(size * (size + 1) // 2 for size in sizes)) * design.matrix.shape[
        1
    ] > limits.KENWARD_ROGER_SIZE


def _samples_compared(design: Design, contrasts: Floats) -> Flags:
    """Those with a say in an estimate, in the model of its own terms and of those that they interact with."""
    terms = [set(map(str, term)) for term in design.formula.fixed.terms] if design.formula else []
    of_columns: list[set[str]] = [terms[term] if term >= 0 else set() for term in design.column_terms]
    lengths, compared = np.linalg.norm(design.matrix, axis=0), np.zeros(design.n_samples, dtype=bool)
    for weights in contrasts / lengths:
        own = set().union(*(names for names, weight in zip(of_columns, weights, strict=True) if weight))
        linked = own.union(*(names for names in terms if names & own))
        kept = np.array([names <= linked for names in of_columns])
        # What the estimate would be if every value were 1. It is zero for a comparison.
        level = weights @ np.linalg.pinv(design.matrix / lengths) @ np.ones(design.n_samples)
        matrix, wanted = (design.matrix / lengths)[:, kept], weights[kept]
        if abs(level) <= 1e-7 * np.abs(weights).sum() * np.sqrt(design.n_samples):
            matrix, wanted = np.column_stack([matrix, np.ones(len(matrix))]), np.append(wanted, 0)
        influence = np.abs(wanted @ np.linalg.pinv(matrix, 1e-10))
        compared |= influence > 1e-7 * influence.max()
    return compared


def columns_of(case: StudyCase, tests: Tests, names: Sequence[str], detected: Flags | None = None) -> Tests:
    """Some of the case's tests.

    A gene that is not `detected` in the samples compared may have none. An unreliable one has an estimate.
    """
    tests, options = tests.with_contrasts(case.contrasts.loc[list(names)]), case.options
    empty = np.zeros((len(tests.t), 1), dtype=bool)
    if detected is not None and not options.test_zero_counts:
        empty[:, 0] = ~detected[_samples_compared(case.design, tests.contrasts)].any(axis=0)
    untested = empty.copy()
    if case.mixed and not options.test_unreliable:
        untested[:, 0] |= (_is_halved(tests)) | (tests.fit.residual_df < 1)
    blank: Any = {
        name: np.where(untested, np.nan, getattr(tests, name)) for name in ("standard_error", "df", "t")
    }
    return replace(tests, estimate=np.where(empty, np.nan, tests.estimate), **blank)


def _is_halved(tests: Any) -> Flags:
    """Where Kenward and Roger's adjustment leaves less than half of a standard error."""
    plain = stats.fixed_effect_tests(tests.fit, tests.contrasts, "satterthwaite")
    return (2 * tests.standard_error < plain.standard_error).any(axis=1)


def combinations_of(tests: Any, contrasts: Floats) -> Any:
    """The tests of contrasts that those of `tests` span, with their estimates and their gaps."""
    found, lengths = tests.with_contrasts(contrasts), np.linalg.norm(tests.fit.design.matrix, axis=0)
    weights = np.linalg.lstsq((tests.contrasts / lengths).T, (found.contrasts / lengths).T, rcond=None)[0]
    estimate, error = tests.estimate @ weights, found.standard_error + 0 * tests.t.sum(axis=1, keepdims=True)
    return replace(found, estimate=estimate, standard_error=error, t=estimate / error)


def strata_of(case: StudyCase, fit: Any, variance: Floats) -> Integers | None:
    """With low counts, each gene's stratum, by the rank of its mean count per million."""
    if not case.options.low_count_moderation:
        return None
    means = np.log2(pd.DataFrame(2.0**fit.values).mean().to_numpy())
    highest = -np.sort(-means[np.isfinite(variance)])
    ranks = np.array([rank for rank in _STRATA_END_AT if len(highest) >= 1.5 * rank], dtype=int)
    return np.asarray((means[:, None] < highest[ranks - 1] - 1e-9 * np.abs(highest).max()).sum(axis=1))


def squeezed(
    case: StudyCase, variance: Floats, df: Floats, means: Floats, strata: Integers | None, **changes: Any
) -> stats.VariancePrior:
    """limma's prior, under the case's options. If there are strata of genes, each has its own."""
    options = vars(case.options) | changes
    if strata is not None:
        options["prior_estimator"] = options["prior_estimator"] or "likelihood"
    return in_strata(
        strata,
        variance,
        df,
        covariate=means if options["trend"] else None,
        robust=options["robust"],
        prior_estimator=options["prior_estimator"],
    )


def in_strata(strata: Integers | None, variance: Floats, df: Floats, **options: Any) -> stats.VariancePrior:
    """The plain `squeeze_variances`, which R checks, for each stratum as if no other gene had a fit."""
    whole = stats.squeeze_variances(variance, df, **options)
    if strata is None:
        return whole
    names = ("prior_variance", "prior_df", "posterior_variance")
    fields: Any = {name: np.full(len(variance), np.nan) for name in names}
    for stratum in np.unique(strata[np.isfinite(whole.variance)]):
        own = (strata == stratum) & np.isfinite(whole.variance)
        prior = stats.squeeze_variances(np.where(own, variance, np.nan), df, **options)
        fields = {name: np.where(own, getattr(prior, name), values) for name, values in fields.items()}
    return replace(whole, strata=strata, **fields)


def own_prior(case: StudyCase, fit: Any) -> stats.VariancePrior:
    """That of the residual variances. A mixed model's are those of an observation of average weight."""
    variance = fit.residual_variance / (fit.mean_weights if case.mixed else 1)
    variance = np.where(fit.residual_df >= case.options.min_residual_df, variance, np.nan)
    prior = squeezed(case, variance, fit.residual_df, fit.mean_values, strata_of(case, fit, variance))
    return prior if case.options.most_prior_df is None else prior.capped(case.options.most_prior_df)


@dataclass(frozen=True, eq=False)
class Moderation:
    """limma's and dream's: one prior serves every test."""

    prior: stats.VariancePrior

    def t_test(self, tests: Tests) -> stats.ModeratedTests:
        """Of one contrast."""
        return stats.moderated_t_tests(tests, self.prior)

    def f_test(self, tests: Tests) -> stats.FTests:
        """Of several."""
        return stats.f_tests(tests, self.prior)


def tables_of(
    case: StudyCase, tests_of: Callable[[Sequence[str]], Tests], moderation: Moderation, means: Floats
) -> Tables:
    """Every column of the case's tables. `tests_of` gives the unmoderated tests of some contrasts."""
    options, rows = case.options, []
    for tests in (tests_of([name]) for name in case.tabulated):
        moderated = moderation.t_test(tests)
        plain = _t_columns(case, tests, tests.df, 2 * stdtr(tests.df, -np.abs(tests.t)))
        t = _t_columns(case, moderated, moderated.df_total, moderated.p_value)
        rows.append({"t": t | {"B": moderated.lods, "z.std": moderated.z}})
        rows[-1]["plain t"] = plain | {"z.std": stats.z_scores(tests.t, tests.df)}
        if options.treat_lfc is not None:
            treat = stats.treat_tests(
                tests.estimate, moderated.standard_error, moderated.df_total, options.treat_lfc
            )
            rows[-1]["treat"] = t | {"t": treat.t, "P.Value": treat.p_value, "z.std": treat.z}
    tables = {
        table: {name: np.hstack([row[table][name] for row in rows]) for name in rows[0][table]}
        for table in rows[0]
    }
    if len(options.f_test) > 1:
        tests = tests_of(options.f_test)
        tables |= {"f": f_columns(moderation.f_test(tests)), "plain f": f_columns(stats.f_tests(tests))}
    for columns in tables.values():
        columns["AveExpr"] = np.broadcast_to(means[:, None], columns["P.Value"].shape)
        columns["adj.P.Val"] = adjusted(columns["P.Value"], "BH")
    return tables


def adjusted(p: Floats, method: str) -> Floats:
    """Each column by itself."""
    return np.column_stack([stats.adjust_p_values(column, method) for column in p.T])


def _t_columns(case: StudyCase, tests: Any, df: Floats, p: Floats) -> dict[str, Floats]:
    columns = {"logFC": tests.estimate, "t": tests.t, "P.Value": p, "SE": tests.standard_error, "df": df}
    if level := case.options.confint:
        limits = stats.confidence_limits(
            tests.estimate, tests.standard_error, df, 0.95 if level is True else level
        )
        columns["CI.L"], columns["CI.R"] = limits
    return columns


def f_columns(joint: stats.FTests) -> dict[str, Floats]:
    """The columns of an F-test. "logFC" has the estimate of each contrast."""
    columns = {"F": joint.statistic, "P.Value": joint.p_value, "F.std": joint.standardized, "df": joint.df2}
    columns["df1"] = np.full(len(joint.df2), joint.df1)
    return {"logFC": joint.tests.estimate} | {name: values[:, None] for name, values in columns.items()}
