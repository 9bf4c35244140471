"""The prior stage: empirical Bayes on R's own variances and degrees of freedom."""

from typing import Any

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from rparity.analyses.limma.fits import Fitted
from rparity.analyses.limma.steps import own_prior, squeezed
from rparity.analyses.study.cases import StudyLedger
from rparity.analyses.study.explanations import Explanation
from rparity.engine import Finding, NothingLeft, agrees

_LIKELIHOOD_SINCE = (3, 62)

WEIGHTLESS_DF = 1e-3
"""So few df keep a variance among those of the likelihood estimator, with the least weight in its trend."""


def r_residual_df(ledger: StudyLedger, source: str) -> Floats:
    """The degrees of freedom that R moderated."""
    return ledger["prior/residual_df" if source == "lme4" else f"{source}/residual_df"].astype(float)


def _quantities(variance: Any, df: Any, posterior: Floats) -> dict[str, Floats]:
    """The prior's df are compared as the share that limma searches over, which stays finite."""
    variance, df, posterior = np.broadcast_arrays(variance, df, posterior)
    with np.errstate(divide="ignore"):
        return {"variance": variance, "d0 / (d0 + 2)": 1 / (1 + 2 / df), "posterior": posterior}


def _of(prior: stats.VariancePrior) -> dict[str, Floats]:
    return _quantities(prior.prior_variance, prior.prior_df, prior.posterior_variance)


def check_prior(ledger: StudyLedger, fitted: Fitted) -> stats.VariancePrior:
    """Check the prior that R's tests have, and return cytepool's for R's variances."""
    if "prior/posterior" not in ledger or np.isnan(ledger["prior/posterior"]).all():
        raise NothingLeft("R found no prior")
    ledger.stage, case, fit = "prior", ledger.case, fitted.tests.fit
    means = ledger.recording.outputs.get(f"{fitted.source}/mean", fit.mean_values)
    variance, df = ledger[f"{fitted.source}/sigma"] ** 2, r_residual_df(ledger, fitted.source)
    if (fit.has_fit & (fit.residual_df >= case.options.min_residual_df)).any():
        options = {
            name: getattr(case.options, name)
            for name in ("trend", "robust", "prior_estimator", "min_residual_df")
        }
        pair = stats.variance_prior(fit, **options), own_prior(case, fit)
        ours, expected = (np.column_stack([each.variance, *_of(each).values()]) for each in pair)
        ledger.compare("prior of our own fit", "closed form", ours, expected)
    return check_squeezing(ledger, "prior", variance, df, means, fitted.kept)


def check_squeezing(
    ledger: StudyLedger, name: str, variance: Floats, df: Floats, means: Floats, kept: Flags, **changes: Any
) -> stats.VariancePrior:
    """Check the call of squeezeVar that is recorded under `name`."""
    reference = _quantities(*(ledger[f"{name}/{each}"] for each in ("variance", "df", "posterior")))

    def prior_by(unfitted_df: float = 0, **estimator: str) -> stats.VariancePrior:
        variances, counts = np.where(df == 0, 0, variance), np.where(df == 0, unfitted_df, df)
        return squeezed(ledger.case, variances, counts, means, None, **changes | estimator)

    def shown_by(other: stats.VariancePrior, name: Explanation, evidence: str) -> Finding:
        holds = np.all(
            [agrees("closed form", values, reference[each]) for each, values in _of(other).items()], axis=0
        )
        return Finding(name, holds, lambda _: evidence)

    prior, findings, version = prior_by(), [], str(ledger.recording.versions["limma"])
    ours = _of(prior)
    if tuple(map(int, version.split(".")[:2])) < _LIKELIHOOD_SINCE and prior.prior_estimator != "moments":
        prior = prior_by(prior_estimator="moments")
        evidence = f"limma {version} has only the moment estimator; ours agrees"
        findings.append(shown_by(prior, Explanation.OLDER_LIMMA, evidence))
    elif prior.prior_estimator == "likelihood" and (df == 0).any():
        evidence = (
            f"the prior is R's if {(df == 0).sum()} genes without residual df stay in, as variances of 0"
        )
        findings.append(
            shown_by(prior_by(WEIGHTLESS_DF, prior_estimator="likelihood"), Explanation.EXACT_FIT, evidence)
        )
    where = kept & (df > 0)
    if where.sum() < 3:  # The prior has no weight, and R's value for it means nothing.
        del ours["variance"]
    for each, values in ours.items():
        quantity = f"{name.replace('_', ' ')}'s {each}"
        ledger.compare(quantity, "closed form", values, reference[each], where=where, findings=findings)
    return prior
