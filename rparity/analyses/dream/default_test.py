"""cytepool's own test of a mixed model, which R does not have: its formulas, and what it changes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import cytepool
from cytepool import stats
from cytepool.arrays import Floats
from cytepool.formula import INTERCEPT
from rparity.analyses.dream.fits import own_quantities
from rparity.analyses.limma.steps import Moderation, combinations_of, squeezed
from rparity.analyses.study.cases import StudyCase, StudyLedger
from rparity.analyses.study.checking import asked_tests, users_result
from rparity.analyses.study.optima import OurFit, Quantity
from rparity.analyses.study.options import OWN_TEST, R_TEST
from rparity.engine import UNCHECKED, Call, Finding

STAGE = "default test"

_PRIOR_FROM_GENES, _TREND_FROM_GENES, _PRIOR_DF_PER_GENE = 3, 50, 0.25
_FDR = 0.05


def check_against_dense(ledger: StudyLedger, tests: stats.FixedEffectTests, genes: pd.Index) -> None:
    """Weighted Kenward-Roger, in the genes that R fitted too."""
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
        lambda _: "the design leaves its variances free",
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


@dataclass(frozen=True, eq=False)
class ContrastModeration(Moderation):
    """Each contrast's own variance, SE^2 / l'(X'WX)^-1 l, is raised by its bias and shrunk on its own df."""

    case: StudyCase

    def t_test(self, tests: Any) -> stats.ModeratedTests:
        moderated = (tests.standard_error[:, 0] > 0) & (
            tests.fit.residual_df >= self.case.options.min_residual_df
        )
        bias = tests.boundary_bias.clip(0) * (moderated.sum() >= _PRIOR_FROM_GENES)
        raised = replace(tests, standard_error=np.sqrt(tests.standard_error**2 + bias))
        return stats.moderated_t_tests(raised, self._prior(raised))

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
        prior = squeezed(self.case, variance, df, fit.mean_values, trend=trend, prior_estimator=estimator)
        prior_df = np.minimum(prior.prior_df, _PRIOR_DF_PER_GENE * tested.sum())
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


def what_defaults_change(call: Call, result: Any) -> list[str]:
    """For each test, the calls that cytepool's defaults gain and lose, and how well the rankings agree."""
    r_test = {
        name: R_TEST[name] for name in ("ddf", "moderation") if call.options.get(name) == OWN_TEST[name]
    }
    if not any(part.design.random_terms for part in result.parts.values()) or (
        call.options.get("like_r") and not r_test
    ):
        return []
    like_r, notes = users_result(getattr(cytepool, result.analysis), call, like_r=True, **r_test), []
    for coef in (name for name in asked_tests(call, result) if name != INTERCEPT):
        ours, theirs = (_by_gene(each.top_table(coef, sort_by="none")) for each in (result, like_r))
        called, r_called = (set(each.index[each["adj.P.Val"] <= _FDR]) for each in (ours, theirs))
        ranks = pd.concat([ours["P.Value"], theirs["P.Value"]], axis=1).dropna().rank()
        notes.append(
            f"For {coef!r} at a {_FDR:.0%} false discovery rate, R's methods call {len(r_called):,} genes "
            f"and your analysis {len(called):,}: it gains {len(called - r_called):,} and loses "
            f"{len(r_called - called):,}. The rankings correlate at {ranks.corr().iloc[0, 1]:.3f} (Spearman)."
        )
    return notes


def _by_gene(table: pd.DataFrame) -> pd.DataFrame:
    """The table under labels that are distinct, even for genes that share a name."""
    keys = [table.index.map(str), np.asarray(table.get("cell_type", np.zeros(len(table))))]
    return table.set_axis(pd.MultiIndex.from_arrays([*keys, table.groupby(keys).cumcount()]))
