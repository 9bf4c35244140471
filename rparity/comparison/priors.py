"""The prior stage: empirical Bayes on R's own variances and degrees of freedom."""

from typing import Any

import numpy as np

from cytepool import stats
from cytepool.arrays import Floats
from rparity.comparison.checks import Explanation, Finding
from rparity.comparison.fits import Fitted
from rparity.comparison.ledger import Ledger, agrees

_LIKELIHOOD_SINCE = (3, 62)

_WEIGHTLESS_DF = 1e-3
"""So few df keep a variance among those of the likelihood estimator, with the least weight in its trend."""


def has_older_limma(ledger: Ledger) -> bool:
    """Whether R's limma has only the moment estimator."""
    return tuple(map(int, str(ledger.recording.versions["limma"]).split(".")[:2])) < _LIKELIHOOD_SINCE


def r_residual_df(ledger: Ledger, fitted: Fitted) -> Floats:
    """The degrees of freedom that R moderated."""
    return ledger["prior/residual_df" if fitted.source == "lme4" else f"{fitted.source}/residual_df"].astype(
        float
    )


def _quantities(variance: Any, df: Any, posterior: Floats) -> dict[str, Floats]:
    """The prior's df are compared as the share that limma searches over, which stays finite."""
    variance, df, posterior = np.broadcast_arrays(variance, df, posterior)
    with np.errstate(divide="ignore"):
        return {
            "prior variance": variance,
            "d0 / (d0 + 2)": 1 / (1 + 2 / df),
            "posterior variance": posterior,
        }


def check_prior(ledger: Ledger, fitted: Fitted) -> stats.VariancePrior:
    """Check squeezeVar, and return cytepool's result of it."""
    variance, df = ledger[f"{fitted.source}/sigma"] ** 2, r_residual_df(ledger, fitted)
    means = ledger.recording.outputs.get(f"{fitted.source}/mean", fitted.tests.fit.mean_values)
    options: dict[str, Any] = {
        "covariate": means if ledger.options.trend else None,
        "robust": ledger.options.robust,
    }
    reference = _quantities(ledger["prior/variance"], ledger["prior/df"], ledger["prior/posterior"])

    def squeezed(estimator: str | None, unfitted_df: float = 0) -> stats.VariancePrior:
        inputs = np.where(df == 0, 0, variance), np.where(df == 0, unfitted_df, df)
        return stats.squeeze_variances(*inputs, prior_estimator=estimator, **options)

    def shown_by(other: stats.VariancePrior, name: Explanation, evidence: str) -> Finding:
        found = _quantities(other.prior_variance, other.prior_df, other.posterior_variance)
        holds = np.all([agrees("closed form", found[each], reference[each]) for each in found], axis=0)
        return Finding(name, holds, lambda _: evidence)

    _check_inputs(ledger, fitted, variance)
    prior, findings = squeezed(ledger.options.prior_estimator), []
    ours = _quantities(prior.prior_variance, prior.prior_df, prior.posterior_variance)
    if has_older_limma(ledger) and prior.prior_estimator != "moments":
        prior = squeezed("moments")
        evidence = f"limma {ledger.recording.versions['limma']} has only the moment estimator; ours agrees"
        findings.append(shown_by(prior, Explanation.OLDER_LIMMA, evidence))
    elif prior.prior_estimator == "likelihood" and (df == 0).any():
        evidence = (
            f"the prior is R's if {(df == 0).sum()} genes without residual df stay in, as variances of 0"
        )
        findings.append(shown_by(squeezed("likelihood", _WEIGHTLESS_DF), Explanation.EXACT_FIT, evidence))
    where = fitted.kept & (df > 0)
    if where.sum() < 3:  # The prior has no weight, and R's value for it means nothing.
        del ours["prior variance"]
    for name in ours:
        ledger.compare(name, "closed form", ours[name], reference[name], where=where, findings=findings)
    return prior


def _check_inputs(ledger: Ledger, fitted: Fitted, reference: Floats) -> None:
    """That our fit hands the prior the same variances as R's does, whatever the scale of the weights."""
    fit = fitted.tests.fit
    if fitted.source != "lme4" and fit.has_fit.any():
        tolerance, where = "statistic" if ledger.case.mixed else "closed form", fitted.kept & fit.has_fit
        ours, theirs = np.sqrt(stats.variance_prior(fit).variance), np.sqrt(reference)
        ledger.compare(
            "sigma moderated", tolerance, ours, theirs, scale=theirs, where=where, findings=fitted.findings
        )
