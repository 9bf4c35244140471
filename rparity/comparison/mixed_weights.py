"""The weights stage for voomWithDreamWeights."""

from dataclasses import replace
from typing import Any

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from cytepool.errors import InputError
from rparity.comparison.checks import Finding
from rparity.comparison.ledger import Ledger, NothingLeft, agrees
from rparity.comparison.optima import check_optimum, check_tight_fit, sigma
from rparity.comparison.weights import Weighted, libraries, recorded_weights, resolved_span
from rparity.tolerances import TOLERANCES


def check_mixed_voom(ledger: Ledger) -> Weighted:
    """Check the ML fits and the weights, and return ours."""
    design, recorded = ledger.case.voom_design, recorded_weights(ledger)
    fit = stats.fit_mixed_model_means(recorded.values, design, ledger.prior_weights, "ml")
    check_tight_fit(ledger, fit, "voom_lme4")
    values = stats.log_cpm(ledger.values, **libraries(ledger))
    if "voom_default/error" not in ledger:
        ledger.not_checked["weights"] = "variancePartition was not run"
        return replace(recorded, values=values)
    _, apart = check_optimum(ledger, fit, "voom_default", "voomWithDreamWeights'")
    kept, prior = recorded.kept, ledger.prior_weights
    if (fit.has_fit & kept).sum() < 2:
        raise NothingLeft("fewer than two genes have a fit to make a trend from")
    settings: dict[str, Any] = libraries(ledger) | {"span": resolved_span(ledger, kept)}
    weights = np.ones(values.shape)
    weights[:, kept] = stats.voom_with_dream_weights(
        ledger.values[:, kept], design, weights=None if prior is None else prior[:, kept], **settings
    ).weights
    findings = _trend_findings(ledger, fit, apart, weights, kept, settings)
    ledger.compare(
        "weights", "mixed weights", weights.T, ledger["weights/weights"], where=kept, findings=findings
    )
    return Weighted(values, weights, kept)


def _trend_findings(
    ledger: Ledger,
    fit: stats.MixedModelEstimates,
    apart: list[Finding],
    weights: Floats,
    kept: Flags,
    settings: dict[str, Any],
) -> list[Finding]:
    """One gene's fit moves the trend, and so every gene's weights.

    The weights are explained if our fits give our weights, and give R's once R's fits replace those that
    are shown to differ for a known reason.
    """
    ours = np.vstack([sigma(fit), fit.fitted_values])
    theirs = np.vstack([ledger["voom_default/sigma"], ledger["voom_default/fitted"].T])
    distance = np.nanmax(TOLERANCES["mixed fit"].errors(ours, theirs, theirs[0]), axis=0)
    own = [each.only(kept & (distance <= each.reach)) for each in apart]

    def weights_with(replaced: Flags) -> Floats:
        fits, prior = np.where(replaced, theirs, ours)[:, kept], ledger.prior_weights
        scaled = None if prior is None else (prior / prior.mean(axis=0))[:, kept]
        result = np.ones(weights.shape)
        result[:, kept] = stats.weights_from_fits(
            ledger.values[:, kept], lambda _: (fits[0], fits[1:]), prior_weights=scaled, **settings
        ).weights
        return result.T

    replaced = np.any([each.holds for each in own], axis=0)
    if not replaced.any():
        return []
    shown = agrees("mixed fit", weights.T, weights_with(np.zeros_like(kept)))
    try:
        shown &= agrees("mixed weights", weights_with(replaced), ledger["weights/weights"])
        outcome = "R's weights follow from ours"
    except InputError:
        outcome = "R's weights mean nothing: there is no positive trend"
    furthest = int(np.where(replaced, distance, -1).argmax())
    cause = next(each for each in own if each.holds[furthest])
    through_trend = (
        f"{outcome} once the trend takes R's fits of {replaced.sum()} genes, such as "
        f"{ledger.genes[furthest]}, where {cause.evidence(furthest)}"
    )
    moved = distance > TOLERANCES["mixed weights"].limit
    return [
        *(replace(each.only(shown & moved), reach=np.inf) for each in own),
        Finding(cause.name, shown, lambda _: through_trend),
    ]
