"""One quantity held against R's, and the findings that may explain where it differs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import pandas as pd

from cytepool.arrays import Flags, Floats
from rparity.tolerances import Tolerance

STAGES = ("design", "filter", "normalisation", "weights", "fit", "df", "prior", "table", "end to end")
"""The steps of an analysis. All but the last run on R's own inputs to that step."""

AGREEING, EXPLAINED, UNEXPLAINED = VERDICTS = ("agreeing", "explained", "unexplained")


class Explanation(StrEnum):
    """The deliberate differences that can explain a gene. `rparity.knowledge.differences` describes each."""

    TRUE_OPTIMUM = "true-optimum"
    WARNING_DROPS_GENE = "warning-drops-gene"
    SMALL_VARIANCE = "small-variance"
    EXACT_FIT = "exact-fit"
    UNIDENTIFIED_VARIANCES = "unidentified-variances"
    EXACT_DERIVATIVES = "exact-derivatives"
    EXACT_CONDITION_NUMBER = "exact-condition-number"
    EIGENVALUE_BOUND = "eigenvalue-bound"
    EXACT_RESIDUAL_DF = "exact-residual-df"
    EXACT_CONTRASTS = "exact-contrasts"
    ESTIMABLE_CONTRASTS = "estimable-contrasts"
    CONFIDENCE_INTERVAL_DF = "confidence-interval-df"
    F_TEST_DF = "f-test-df"
    F_TEST_INTERCEPT = "f-test-intercept"
    Z_BEYOND_FLOOR = "z-beyond-floor"
    SLOPE_VARIANCE_FRACTION = "slope-variance-fraction"
    OLDER_LIMMA = "older-limma"


DROPS = (Explanation.WARNING_DROPS_GENE, Explanation.SMALL_VARIANCE)
"""These change no other gene, because both sides go on with the genes that R kept."""


@dataclass(frozen=True, eq=False)
class Finding:
    """The outcome of testing, gene by gene, whether a deliberate difference is at work.

    Attributes:
        name: The difference.
        holds: (n_genes,) whether the test succeeded.
        evidence: What it showed, given a gene's position.
        reach: The largest error that it can account for, in each gene or in all.
    """

    name: Explanation
    holds: Flags
    evidence: Callable[[int], str]
    reach: Floats | float = np.inf

    def only(self, genes: Flags) -> "Finding":
        """The same finding, for no more than these genes."""
        return replace(self, holds=self.holds & genes)


@dataclass(frozen=True, eq=False)
class Check:
    """One quantity of one stage.

    Attributes:
        stage: One of `STAGES`.
        quantity: What was compared.
        tolerance: How closely.
        per_gene: Whether the rows of `table` are genes, and not samples, columns or a single value.
        table: For each row compared: `ours` and `reference` (the worst pair, if the row has several),
            `error`, `verdict`, and the `difference` and `evidence` that explain it.
    """

    stage: str
    quantity: str
    tolerance: Tolerance
    per_gene: bool
    table: pd.DataFrame

    @property
    def unexplained(self) -> pd.DataFrame:
        """The rows that fail, worst first."""
        failing = self.table[self.table["verdict"] == UNEXPLAINED]
        return failing.sort_values("error", ascending=False, kind="stable")


def worst_pairs(
    tolerance: Tolerance, ours: Floats, reference: Floats, scale: Floats | float | None = None
) -> tuple[Floats, Floats, Floats]:
    """For each row of a 1-D or 2-D quantity: our value, R's, and the error, where the error is largest."""
    ours, reference = np.broadcast_arrays(np.asarray(ours, dtype=float), np.asarray(reference, dtype=float))
    errors = tolerance.errors(ours, reference, scale)
    if errors.ndim == 1:
        return ours, reference, errors
    worst = np.arange(len(errors)), errors.argmax(axis=1)
    return ours[worst], reference[worst], errors[worst]


def judged(
    labels: Sequence[str] | pd.Index,
    pairs: tuple[np.ndarray, np.ndarray, Floats],
    limit: float,
    findings: Sequence[Finding] = (),
) -> pd.DataFrame:
    """The table of a `Check`. The first finding that holds for a row, and reaches its error, explains it."""
    ours, reference, errors = pairs
    verdict = np.where(errors <= limit, AGREEING, UNEXPLAINED).astype(object)
    difference, evidence = np.full((2, len(errors)), "", dtype=object)
    for finding in findings:
        for row in np.flatnonzero((verdict == UNEXPLAINED) & finding.holds & (errors <= finding.reach)):
            verdict[row], difference[row] = EXPLAINED, finding.name.value
            evidence[row] = finding.evidence(int(row))
    columns = {"ours": ours, "reference": reference, "error": errors}
    columns |= {"verdict": verdict, "difference": difference, "evidence": evidence}
    return pd.DataFrame(columns, index=pd.Index(labels, dtype=object))
