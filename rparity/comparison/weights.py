"""The weights stage for linear models: voom, quality weights and the correlation within blocks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from cytepool.formula import Design
from rparity.comparison.checks import Explanation, Finding
from rparity.comparison.ledger import Ledger
from rparity.comparison.optima import exact_fit
from rparity.tolerances import TOLERANCES

_ROOT_OF_ROUNDING = 2e-7
"""The square root of the standard deviation that rounding leaves in log2 counts per million."""


@dataclass(frozen=True, eq=False)
class Weighted:
    """Log expression and its weights, (n_samples, n_genes). Genes that are not `kept` have weights of 1."""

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


def check_log_expression(ledger: Ledger) -> Weighted:
    """Quantile normalisation and arrayWeights. Returns our values and weights."""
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


def libraries(ledger: Ledger) -> dict[str, Any]:
    """R's library sizes and factors, as arguments of voom."""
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
    """Check the consensus correlation within blocks, and return each gene's own.

    R finds a correlation in the rounding errors of a gene that the design reproduces. Its consensus is then
    explained if some such values, beside ours for the other genes, would give it.
    """
    found = stats.duplicate_correlation(weighted.values, design, ledger.block, weighted.weights)
    exact = _reproduced(weighted.values, design).holds
    others = np.arctanh(found.correlations[~np.isnan(found.correlations)])
    lowest, highest = (_consensus(np.append(others, np.full(exact.sum(), end))) for end in (-20, 20))
    slack = TOLERANCES["correlation"].limit
    holds = exact.any() & (lowest - slack <= reference) & (reference <= highest + slack)
    evidence = f"{exact.sum()} genes without residuals can move it from {lowest:.4f} to {highest:.4f}"
    findings = [Finding(Explanation.EXACT_FIT, holds, lambda _: evidence)]
    ledger.compare(
        "consensus correlation",
        "correlation",
        [found.consensus],
        reference,
        findings=findings,
        labels=["all genes"],
    )
    return found.correlations


def _consensus(transformed: Floats) -> float:
    trimmed = int(0.15 * len(transformed))
    kept = np.sort(transformed)[trimmed : len(transformed) - trimmed]
    return float(np.tanh(kept.mean())) if len(kept) else np.nan


def _reproduced(values: Floats, design: Design) -> Finding:
    has_fit = stats.fit_linear_model(values, design).has_fit
    return exact_fit(values, design, has_fit)


def own_correlation(ledger: Ledger, design: Design, weighted: Weighted) -> float | None:
    """The correlation within blocks that cytepool itself would use."""
    if ledger.block is None or ledger.options.correlation is not None:
        return ledger.options.correlation
    return stats.duplicate_correlation(weighted.values, design, ledger.block, weighted.weights).consensus


def check_linear_voom(ledger: Ledger) -> Weighted:
    """Check each pass of voom, the second on R's correlation. Returns what our own two passes give."""
    options, design, recorded = ledger.options, ledger.case.voom_design, recorded_weights(ledger)
    settings = libraries(ledger) | {"span": options.span, "quantile_normalize": options.quantile_normalize}
    function: Any = stats.voom_with_quality_weights if options.quality_weights else stats.voom

    def weigh(correlation: float | None) -> stats.VoomResult:
        blocks = {} if correlation is None else {"block": ledger.block, "correlation": correlation}
        return function(ledger.values, design, weights=ledger.prior_weights, **settings, **blocks)

    def compare(quantity: str, result: stats.VoomResult, reference: Floats) -> None:
        tolerance = "sample weights" if options.quality_weights else "closed form"
        ledger.compare(
            quantity, tolerance, result.weights.T, reference, findings=_rounding_in_trend(ledger, result)
        )

    ours = on_r_inputs = weigh(None)
    if ledger.block is not None:
        first, correlation = ledger["weights/first_weights"], ledger["weights/first_correlation"]
        compare("first weights", ours, first)
        if options.correlation is None:
            check_correlation(ledger, design, replace(recorded, weights=first.T), correlation)
        on_r_inputs = weigh(float(correlation[0]))
        ours = weigh(own_correlation(ledger, design, Weighted(ours.log_cpm, ours.weights, recorded.kept)))
    if options.quality_weights:
        _compare_quality(ledger, on_r_inputs.sample_weights)
    compare("weights", on_r_inputs, ledger["weights/weights"])
    return Weighted(ours.log_cpm, ours.weights, recorded.kept)


def _rounding_in_trend(ledger: Ledger, result: stats.VoomResult) -> list[Finding]:
    """A gene without residuals enters our trend at 0, and R's at the square root of a rounding error."""
    trend = result.trend
    exact = np.flatnonzero(trend.used & _reproduced(result.log_cpm, ledger.case.voom_design).holds)
    if not len(exact) or trend.curve_y.min() <= 0:
        return []
    reach = 4 * _ROOT_OF_ROUNDING / trend.curve_y.min()  # A weight is the height to the power -4.
    evidence = f"{ledger.genes[exact[0]]} has no residuals, and R's trend takes its rounding errors for some"
    return [Finding(Explanation.EXACT_FIT, np.ones(len(ledger.genes), dtype=bool), lambda _: evidence, reach)]
