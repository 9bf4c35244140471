"""cytepool's own test of a mixed model, which R does not have: its formulas, and what it changes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats
from rparity.analyses.dream.fits import own_quantities
from rparity.analyses.limma.steps import (
    Moderation,
    combinations_of,
    is_past_kenward_roger,
    squeezed,
    strata_of,
)
from rparity.analyses.study.cases import StudyCase, StudyLedger
from rparity.analyses.study.optima import OurFit, Quantity
from rparity.analyses.study.options import OWN_TEST
from rparity.engine import UNCHECKED, Finding

STAGE = "default test"

_PRIOR_FROM_GENES, _TREND_FROM_GENES, _PRIOR_DF_PER_GENE = 3, 50, 0.25
_LEAST_SHARE = 0.05
_SAFE_RATIO = 1e3
"""Below this ratio of the random variances to the residual one, weighted Kenward-Roger cannot fail."""


def check_against_dense(ledger: StudyLedger, tests: stats.FixedEffectTests, genes: pd.Index) -> None:
    """Weighted Kenward-Roger, in the genes that R fitted too."""
    _check_methods(ledger, tests, genes)
    chosen = genes.isin(ledger.genes) & tests.fit.has_fit
    ours, quantities = OurFit(tests.fit), own_quantities(tests)
    quantities["boundary bias"] = Quantity(
        tests.boundary_bias,
        lambda model, point, gene: (
            model.boundary_bias(point, tests.contrasts) * (tests.ddf[gene] != "satterthwaite")
        ),
        tests.standard_error**2,
    )
    found = {name: np.array(each.values) for name, each in quantities.items()}
    for gene in np.flatnonzero(chosen).tolist():
        for name, each in quantities.items():
            found[name][gene] = each.calculate(ours.model(gene), ours.point(gene), gene)
    undefined = Finding(
        UNCHECKED,
        lambda gene: ours.model(gene).spare_parameters(),
        lambda _: "the design does not determine its variances",
    )
    for name, each in quantities.items():
        quantity = f"{name}, against the dense model"
        ledger.compare(
            quantity,
            "mixed fit",
            each.values,
            found[name],
            scale=each.scale,
            where=chosen,
            findings=[undefined],
            genes=genes,
        )


def _check_methods(ledger: StudyLedger, tests: stats.FixedEffectTests, genes: pd.Index) -> None:
    """Every gene must get Kenward and Roger's method, unless its variances are too far apart for that."""
    fit, is_adjusted = tests.fit, tests.ddf == OWN_TEST["ddf"]
    scales = np.concatenate([np.square(term.matrix).mean(axis=0) for term in fit.design.random_terms])
    ratios = fit.variance_components @ scales * fit.mean_weights / fit.residual_variance
    expected = np.full(len(genes), not is_past_kenward_roger(fit.design))
    may_fail = Finding(
        UNCHECKED,
        expected & (ratios > _SAFE_RATIO),
        lambda gene: f"its variances are {ratios[gene]:.2g} times apart",
    )
    ledger.compare(
        "uses Kenward-Roger",
        "identical",
        is_adjusted,
        expected,
        where=fit.has_fit,
        findings=[may_fail],
        genes=genes,
    )


@dataclass(frozen=True, eq=False)
class ContrastModeration(Moderation):
    """Each contrast's own variance, SE^2 / l'(X'WX)^-1 l, is raised by its bias and shrunk on its own df."""

    case: StudyCase

    def t_test(self, tests: Any) -> stats.ModeratedTests:
        moderated = (tests.standard_error[:, 0] > 0) & (
            tests.fit.residual_df >= self.case.options.min_residual_df
        )
        variance = tests.standard_error**2
        if moderated.sum() >= _PRIOR_FROM_GENES:
            is_low = self.case.options.low_count_moderation
            variance = _without_bound(tests) if is_low else variance + tests.boundary_bias.clip(0)
        changed = replace(tests, standard_error=np.sqrt(variance))
        return stats.moderated_t_tests(changed, self._prior(changed))

    def _prior(self, tests: Any) -> stats.VariancePrior:
        fit = tests.fit
        variance, df = tests.standard_error[:, 0] ** 2 / _unscaled(tests)[:, 0, 0], tests.df[:, 0]
        tested = (fit.residual_df >= self.case.options.min_residual_df) & (variance > 0) & (df > 0)
        variance, df, options = (
            np.where(tested, variance, np.nan),
            np.where(tested, df, np.nan),
            self.case.options,
        )
        trend, estimator = (
            options.trend and tested.sum() >= _TREND_FROM_GENES,
            options.prior_estimator or "likelihood",
        )
        strata = strata_of(self.case, fit, variance)
        prior = squeezed(
            self.case, variance, df, fit.mean_values, strata, trend=trend, prior_estimator=estimator
        )
        most = min(_PRIOR_DF_PER_GENE * tested.sum(), options.most_prior_df or np.inf)
        prior_df = np.minimum(prior.prior_df, most)
        posterior = (np.where(prior_df > 0, prior_df * prior.prior_variance, 0) + df * variance) / (
            prior_df + df
        )
        return replace(prior, prior_df=prior_df, posterior_variance=posterior)

    def f_test(self, tests: Any) -> stats.FTests:
        """Along directions that all genes share, each moderated as a contrast is."""
        from scipy.linalg import eigh, orth

        lengths = np.linalg.norm(tests.fit.design.matrix, axis=0)
        along = partial(combinations_of, tests)
        basis = along(orth((tests.contrasts / lengths).T, 1e-8).T * lengths)
        tested = np.isfinite(tests.t.sum(axis=1)) & (
            tests.fit.residual_df >= self.case.options.min_residual_df
        )
        rank = len(basis.contrasts)
        shapes = [
            (each / np.linalg.det(each)[:, None, None] ** (1 / rank)).mean(axis=0)
            for each in (basis.covariance[tested], _unscaled(basis)[tested])
        ]
        directions = along(eigh(*shapes)[1].T @ basis.contrasts)
        single = [self.t_test(along(row)) for row in directions.contrasts]
        t, df = np.hstack([each.t for each in single]), np.hstack([each.df_total for each in single])
        scaled, statistic = (t * directions.standard_error)[tested], np.full(len(t), np.nan)
        statistic[tested] = (
            scaled * np.linalg.solve(directions.covariance[tested], scaled[..., None])[..., 0]
        ).mean(axis=1)
        with np.errstate(divide="ignore"):
            df2 = np.where(df.min(axis=1) <= 2, df.min(axis=1), 2 + 1 / (1 / (df - 2)).mean(axis=1))
        return stats.FTests(tests, t, statistic, rank, df2)


def _without_bound(tests: stats.FixedEffectTests) -> Floats:
    """The variance plus its bias of either sign. A fit without any random effect loses the adjustment."""
    plain = stats.fixed_effect_tests(tests.fit, tests.contrasts, "satterthwaite").standard_error
    all_zero = np.all([(each == 0).all(axis=(1, 2)) for each in tests.fit.random_covariances], axis=0)
    start = np.where(all_zero[:, None], plain, tests.standard_error) ** 2
    return np.maximum(start + tests.boundary_bias, _LEAST_SHARE * tests.standard_error**2)


def _unscaled(tests: stats.FixedEffectTests) -> Floats:
    """(n_genes, c, c) L (X'WX)^-1 L', with the weights as they were given."""
    fit = tests.fit
    weights = np.where(np.isnan(fit.values), 0, 1.0 if fit.weights is None else fit.weights)
    basis, triangle = np.linalg.qr(fit.design.matrix)
    rows, found = (
        tests.contrasts @ np.linalg.inv(triangle),
        np.full((len(fit.has_fit), *[len(tests.contrasts)] * 2), np.nan),
    )
    for gene in np.flatnonzero(fit.has_fit):
        found[gene] = rows @ np.linalg.solve(basis.T * weights[:, gene] @ basis, rows.T)
    return found
