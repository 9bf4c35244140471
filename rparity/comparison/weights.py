"""The weights stage: voom in all its forms, and what is done to log expression before its fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from cytepool.formula import Design
from rparity.comparison.checks import Finding
from rparity.comparison.ledger import Ledger, agrees, own_size
from rparity.comparison.optima import check_optimum, check_tight_fit, exact_fit, sigma
from rparity.tolerances import TOLERANCES


@dataclass(frozen=True, eq=False)
class Weighted:
    """Log expression and its weights, (n_samples, n_genes). The genes that are not `kept` have weights of 1."""

    values: Floats
    weights: Floats | None
    kept: Flags


def recorded_weights(ledger: Ledger) -> Weighted:
    """What R went on to fit."""
    values = ledger["weights/values"].T
    if "weights/weights" not in ledger:
        return Weighted(values, None, np.ones(len(ledger.genes), dtype=bool))
    weights = ledger["weights/weights"].T
    return Weighted(values, np.nan_to_num(weights, nan=1.0), ~np.isnan(weights).any(axis=0))


def check_weights(ledger: Ledger) -> Weighted:
    """Check the values and weights that are to be fitted, and return cytepool's."""
    if not ledger.case.from_counts:
        ours = _log_expression(ledger)
    elif ledger.case.voom_model.has_random_terms:
        ours = _mixed_voom(ledger)
    else:
        ours = _linear_voom(ledger)
    if ledger.case.from_counts or ledger.options.quantile_normalize:
        reference = ledger["weights/values"]
        ledger.compare("log expression", "closed form", ours.values.T, reference, scale=own_size(reference))
    return ours


def _log_expression(ledger: Ledger) -> Weighted:
    values, weights = ledger.values, ledger.prior_weights
    if ledger.options.quantile_normalize:
        values = stats.quantile_normalize(values)
    if ledger.options.quality_weights:
        quality = stats.array_weights(ledger["weights/values"].T, ledger.case.design.fixed_only(), weights)
        _compare_quality(ledger, quality)
        weights = np.broadcast_to(quality[:, None], values.shape) * (1 if weights is None else weights)
    return replace(recorded_weights(ledger), values=values, weights=weights)


def _compare_quality(ledger: Ledger, quality: Floats | None) -> None:
    ledger.compare(
        "quality weights", "sample weights", quality, ledger["weights/quality"], labels=ledger.data.columns
    )


def _library(ledger: Ledger) -> dict[str, Any]:
    return {
        "library_sizes": ledger["normalisation/library_sizes"],
        "norm_factors": ledger["normalisation/factors"],
    }


def resolved_span(ledger: Ledger, kept: Flags) -> float | str | None:
    """The case's span, or R's if dropping genes would change the default."""
    return (
        ledger.options.span
        if kept.all() or "weights/span" not in ledger
        else float(ledger["weights/span"][0])
    )


def check_correlation(ledger: Ledger, design: Design, weighted: Weighted, reference: Floats) -> Floats:
    """Check the consensus correlation within blocks, and return each gene's own."""
    found = stats.duplicate_correlation(weighted.values, design, ledger.block, weighted.weights)
    ledger.compare("consensus correlation", "correlation", [found.consensus], reference, labels=["all genes"])
    return found.correlations


def _linear_voom(ledger: Ledger) -> Weighted:
    options, recorded = ledger.options, recorded_weights(ledger)
    settings = _library(ledger) | {"span": options.span, "quantile_normalize": options.quantile_normalize}
    if ledger.prior_weights is not None:
        settings["weights"] = ledger.prior_weights
    weigh: Any = stats.voom_with_quality_weights if options.quality_weights else stats.voom
    tolerance = "sample weights" if options.quality_weights else "closed form"
    result = weigh(ledger.values, ledger.case.voom_design, **settings)
    if ledger.block is not None:
        first, correlation = ledger["weights/first_weights"], ledger["weights/first_correlation"]
        ledger.compare("first weights", tolerance, result.weights.T, first)
        if options.correlation is None:
            check_correlation(
                ledger, ledger.case.voom_design, replace(recorded, weights=first.T), correlation
            )
        settings |= {"block": ledger.block, "correlation": float(correlation[0])}
        result = weigh(ledger.values, ledger.case.voom_design, **settings)
    if options.quality_weights:
        _compare_quality(ledger, result.sample_weights)
    ledger.compare("weights", tolerance, result.weights.T, ledger["weights/weights"])
    return Weighted(result.log_cpm, result.weights, recorded.kept)


def _mixed_voom(ledger: Ledger) -> Weighted:
    design, recorded = ledger.case.voom_design, recorded_weights(ledger)
    fit = stats.fit_mixed_model_means(recorded.values, design, ledger.prior_weights, "ml")
    check_tight_fit(ledger, fit, "voom_lme4")
    values = stats.log_cpm(ledger.values, **_library(ledger))
    if "voom_default/error" not in ledger:
        ledger.not_checked["weights"] = "variancePartition was not run: only the ML fits behind them are"
        return replace(recorded, values=values)
    kept, prior = recorded.kept, ledger.prior_weights
    settings = _library(ledger) | {"span": resolved_span(ledger, kept)}
    weights = np.ones(values.shape)
    weights[:, kept] = stats.voom_with_dream_weights(
        ledger.values[:, kept], design, weights=None if prior is None else prior[:, kept], **settings
    ).weights
    findings = _trend_findings(ledger, fit, weights, kept, settings)
    ledger.compare(
        "weights", "mixed weights", weights.T, ledger["weights/weights"], where=kept, findings=findings
    )
    return Weighted(values, weights, kept)


def _trend_findings(
    ledger: Ledger, fit: stats.MixedModelEstimates, weights: Floats, kept: Flags, settings: dict[str, Any]
) -> list[Finding]:
    """One gene's fit moves the trend, and so every gene's weights.

    The weights are explained if our fits give our weights, and give R's once R's fits replace those that
    are shown to differ for a known reason.
    """
    both, worse = check_optimum(ledger, fit, "voom_default", "voomWithDreamWeights'")
    ours = np.vstack([sigma(fit), fit.fitted_values])
    theirs = np.vstack([ledger["voom_default/sigma"], ledger["voom_default/fitted"].T])
    distance = np.nanmax(TOLERANCES["mixed fit"].errors(ours, theirs, theirs[0]), axis=0)
    own = [
        worse.only(both & (distance <= worse.reach)),
        exact_fit(fit.values, fit.design, fit.has_fit, theirs[0]).only(kept),
    ]

    def weights_with(replaced: Flags) -> Floats:
        fits, prior = np.where(replaced, theirs, ours)[:, kept], ledger.prior_weights
        scaled = None if prior is None else (prior / prior.mean(axis=0))[:, kept]
        result = np.ones(weights.shape)
        result[:, kept] = stats.precision_weights.weights_from_fits(
            ledger.values[:, kept], lambda _: (fits[0], fits[1:]), prior_weights=scaled, **settings
        ).weights
        return result.T

    replaced = own[0].holds | own[1].holds
    shown = agrees("mixed fit", weights.T, weights_with(np.zeros_like(kept)))
    shown &= agrees("mixed weights", weights_with(replaced), ledger["weights/weights"])
    if not replaced.any():
        return []
    furthest = int(np.where(replaced, distance, -1).argmax())
    cause = own[0] if own[0].holds[furthest] else own[1]
    through_trend = (
        f"R's weights follow from ours once the trend takes R's fits of {replaced.sum()} genes, such as "
        f"{ledger.genes[furthest]}, of which {cause.evidence(furthest)}"
    )
    moved = distance > TOLERANCES["mixed weights"].limit
    return [
        *(replace(each.only(shown & moved), reach=np.inf) for each in own),
        Finding(cause.name, shown, lambda _: through_trend),
    ]
