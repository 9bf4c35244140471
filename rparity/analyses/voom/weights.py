"""The weights stage for linear models: voom, quality weights and the correlation within blocks."""

from typing import Any

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from cytepool.formula import Design
from rparity.analyses.study.cases import StudyLedger
from rparity.analyses.study.exact_fits import exact_fit
from rparity.analyses.study.explanations import Explanation
from rparity.analyses.voom.steps import Weighted, voom_pass
from rparity.engine import Finding
from rparity.tolerances import TOLERANCES

_ROOT_OF_ROUNDING = 2e-7
"""The square root of the standard deviation that rounding leaves in log2 counts per million."""


def recorded_weights(ledger: StudyLedger) -> Weighted:
    """What R went on to fit."""
    values = ledger["weights/values"].T
    if "weights/weights" not in ledger:
        return Weighted(ledger.genes, values, None, np.ones(len(ledger.genes), dtype=bool))
    weights = ledger["weights/weights"].T
    return Weighted(ledger.genes, values, np.nan_to_num(weights, nan=1.0), ~np.isnan(weights).any(axis=0))


def r_libraries(ledger: StudyLedger) -> dict[str, Any]:
    """R's library sizes and factors, as arguments of voom."""
    return {
        "library_sizes": ledger["normalisation/library_sizes"],
        "norm_factors": ledger["normalisation/factors"],
    }


def r_span(ledger: StudyLedger, kept: Flags) -> float | str | None:
    """The case's span, or R's if dropping genes would change the default."""
    if kept.all() or "weights/span" not in ledger:
        return ledger.case.options.span
    return float(ledger["weights/span"][0])


def check_quality(ledger: StudyLedger, quality: Floats | None) -> None:
    """Each sample's weight."""
    samples = ledger["design/samples"]
    ledger.compare("quality weights", "sample weights", quality, ledger["weights/quality"], labels=samples)


def check_correlation(
    ledger: StudyLedger, design: Design, values: Floats, weights: Floats | None, reference: Floats
) -> Floats:
    """Check the consensus correlation within blocks, and return each gene's own.

    R finds a correlation in the rounding errors of a gene that the design reproduces. Its consensus is then
    explained if some such values, beside ours for the other genes, would give it.
    """
    found = stats.duplicate_correlation(values, design, ledger.case.block, weights)
    n_exact = len(_reproduced(values, design))
    others = np.arctanh(found.correlations[~np.isnan(found.correlations)])
    lowest, highest = (_consensus(np.append(others, np.full(n_exact, end))) for end in (-20, 20))
    slack = TOLERANCES["correlation"].limit
    holds = (n_exact > 0) & (lowest - slack <= reference) & (reference <= highest + slack)
    evidence = f"{n_exact} genes without residuals can move it from {lowest:.4f} to {highest:.4f}"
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


def _reproduced(values: Floats, design: Design) -> list[int]:
    exact = exact_fit(values, design, stats.fit_linear_model(values, design).has_fit)
    return list(filter(exact.holds_for, range(values.shape[1])))


def check_linear_voom(ledger: StudyLedger) -> None:
    """Check each pass of voom, the second on R's correlation."""
    case, correlation = ledger.case, None

    def check_pass(quantity: str, reference: Floats) -> stats.VoomResult:
        ours = voom_pass(case, ledger.genes, correlation, **r_libraries(ledger))
        tolerance = "sample weights" if case.options.quality_weights else "closed form"
        findings = _rounding_in_trend(ledger, ours, reference)
        ledger.compare(quantity, tolerance, ours.weights.T, reference, findings=findings)
        return ours

    if case.block is not None:
        first, consensus = ledger["weights/first_weights"], ledger["weights/first_correlation"]
        check_pass("first weights", first)
        if case.options.correlation is None:
            check_correlation(ledger, case.voom_design, ledger["weights/values"].T, first.T, consensus)
        correlation = float(consensus[0])
    last = check_pass("weights", ledger["weights/weights"])
    if case.options.quality_weights:
        check_quality(ledger, last.sample_weights)


def _rounding_in_trend(ledger: StudyLedger, ours: stats.VoomResult, reference: Floats) -> list[Finding]:
    """A gene without residuals enters our trend at 0, and R's at the square root of a rounding error.

    A weight is the trend's height to the power -4, so R's are ours at a height that is off by no more.
    """
    exact = [gene for gene in _reproduced(ours.log_cpm, ledger.case.voom_design) if ours.trend.used[gene]]
    if not exact or ours.trend.curve_y.min() <= 0:
        return []
    heights = np.abs((ours.weights.T / reference) ** 0.25 - 1).max(axis=1) * ours.trend.curve_y.min()
    evidence = (
        f"{ledger.genes[exact[0]]} has no residuals, and R's trend takes its rounding errors for residuals"
    )
    return [Finding(Explanation.EXACT_FIT, heights <= _ROOT_OF_ROUNDING, lambda _: evidence)]
