"""The weights stage for voomWithDreamWeights."""

from functools import cache
from typing import Any

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from cytepool.errors import InputError
from rparity.analyses.study.cases import StudyLedger
from rparity.analyses.study.optima import Optima, OurFit, sigma
from rparity.analyses.voom.steps import voom_pass
from rparity.analyses.voom.weights import r_libraries, r_span, recorded_weights
from rparity.engine import UNCHECKED, Finding, NothingLeft, agrees
from rparity.tolerances import TOLERANCES


def check_mixed_voom(ledger: StudyLedger) -> stats.MixedModelEstimates:
    """Check the ML fits and the weights, and return the fits."""
    case, recorded = ledger.case, recorded_weights(ledger)
    fit = stats.fit_mixed_model_means(recorded.values, case.voom_design, case.weights_of(ledger.genes), "ml")
    everyone, kept = np.ones(len(ledger.genes), dtype=bool), recorded.kept
    tight = Optima(ledger, OurFit(fit), "voom_lme4", "lme4's")
    tight.check_tightly(everyone, "ml")
    if "voom_default/error" not in ledger:
        ledger.not_checked["weights"] = "variancePartition was not run"
        return fit
    default = Optima(ledger, tight.ours, "voom_default", "voomWithDreamWeights'")
    default.check(everyone, tight)
    if (fit.has_fit & kept).sum() < 2:
        raise NothingLeft("fewer than two genes have a fit to make a trend from")
    settings = r_libraries(ledger) | {"span": r_span(ledger, kept)}
    weights = np.ones(recorded.values.shape)
    weights[:, kept] = voom_pass(case, ledger.genes[kept], None, **settings).weights
    reference = ledger["weights/weights"]
    differ = not agrees("mixed weights", weights.T, reference)[kept].all()
    findings = _trend_findings(default, weights.T, kept, settings) if differ else []
    ledger.compare("weights", "mixed weights", weights.T, reference, where=kept, findings=findings)
    return fit


def _trend_findings(optima: Optima, weights: Floats, kept: Flags, settings: dict[str, Any]) -> list[Finding]:
    """One gene's fit moves the trend, and so every gene's weights.

    The weights are explained if our fits give our weights, and give R's once R's fits replace those that
    are shown to differ for a known reason.
    """
    ledger, fit = optima.ledger, optima.ours.fit
    counts, prior = ledger.case.values_of(ledger.genes[kept]), ledger.case.weights_of(ledger.genes[kept])
    ours = np.vstack([sigma(fit), fit.fitted_values])
    theirs = np.vstack([optima.sigma, ledger["voom_default/fitted"].T])
    distance = np.nanmax(TOLERANCES["mixed fit"].errors(ours, theirs, theirs[0]), axis=0)
    apart = [*optima.findings(), optima.undetermined(None, "mixed fit")]
    cause = cache(lambda gene: next((each for each in apart if each.holds_for(gene)), None))
    replaced = kept & (distance > TOLERANCES["closed form"].limit)
    replaced[replaced] = [cause(gene) is not None for gene in np.flatnonzero(replaced).tolist()]
    if not replaced.any():
        return []

    def weights_with(fits: Floats) -> Floats:
        scaled, result = None if prior is None else prior / prior.mean(axis=0), np.ones(weights.shape)
        given = fits[0, kept], fits[1:, kept]
        result[kept] = stats.weights_from_fits(
            counts, lambda _: given, prior_weights=scaled, **settings
        ).weights.T
        return result

    explained = agrees("mixed fit", weights, weights_with(ours))
    furthest = int(np.where(replaced, distance, -1).argmax())
    source: Any = cause(furthest)
    example = f"{ledger.genes[furthest]}, where {source.evidence(furthest)}"
    fits = f"R's fits of {replaced.sum()} genes, such as {example}"
    try:
        explained &= agrees(
            "mixed weights", weights_with(np.where(replaced, theirs, ours)), ledger["weights/weights"]
        )
    except InputError:
        return [Finding(UNCHECKED, explained, lambda _: f"there is no positive trend through {fits}")]
    moved = explained & (distance > TOLERANCES["mixed weights"].limit)
    return [
        *(each.only(moved) for each in apart),
        Finding(
            source.name, explained, lambda _: f"R's weights follow from ours once the trend takes {fits}"
        ),
    ]
