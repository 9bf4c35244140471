"""The causes of a mismatch that two topTables prove. Most causes leave no mark of their own."""

from dataclasses import dataclass, replace

import numpy as np

from rparity.user.tables.pairs import DEFAULT_DF_METHOD, TOLERANCE, Pair, adjustment, rounding

_ADVICE = {
    "data": "R and cytepool fitted different expression values. Compare the samples, the counts and their "
    "transformation. "
    "Without --like-r, cytepool changes the logarithms of low counts.",
    "library sizes": "cytepool counts each library after the filter, as R does with "
    "`keep.lib.sizes = FALSE`. Use that in R, and the same filter.",
    "reference level": "Give cytepool R's reference level, with --reference COLUMN=LEVEL, or turn the "
    "contrast round.",
    "default test": "Run cytepool with --like-r, or `like_r=True`, for R's methods, and compare again. "
    "`rparity differences contrast-moderation` says why cytepool's default test differs.",
    "treat": "Test the same hypothesis: treat or getTreat in R goes with --treat-lfc.",
    "adjustment": "Use the same adjust.method.",
}


@dataclass(frozen=True)
class Cause:
    """A cause of a mismatch that the tables prove. There may be others beside it.

    Attributes:
        name: "data", "library sizes", "reference level", "default test", "treat" or "adjustment".
        evidence: What in the tables proves it.

    >>> Cause("treat", "R's t is zero for 80 genes.").advice
    'Test the same hypothesis: treat or getTreat in R goes with --treat-lfc.'
    """

    name: str
    evidence: str

    @property
    def advice(self) -> str:
        """What to change."""
        return _ADVICE[self.name]


def proven_causes(pair: Pair) -> tuple[Cause, ...]:
    """In the order of the analysis."""
    marks = (_other_values, _reversed_sign, _default_test, _threshold_test, _other_adjustment)
    return tuple(cause for mark in marks if (cause := mark(pair)) is not None)


def _other_values(pair: Pair) -> Cause | None:
    """AveExpr is the mean of the values that were fitted. Only library sizes move all genes' alike."""
    shift, scatter = pair.expression_change
    if scatter:
        return Cause("data", f"AveExpr differs from gene to gene, typically by {scatter:.2g}.")
    return Cause("library sizes", f"AveExpr is shifted by {shift:+.2g} for every gene.") if shift else None


def _reversed_sign(pair: Pair) -> Cause | None:
    if not pair.differs("logFC"):
        return None
    turned = replace(pair, all_r=pair.all_r.assign(logFC=-pair.all_r["logFC"]))
    return None if turned.differs("logFC") else Cause("reference level", "logFC agrees but for its sign.")


def _default_test(pair: Pair) -> Cause | None:
    evidence = f"cytepool's df_method is {DEFAULT_DF_METHOD}, which R does not have."
    return Cause("default test", evidence) if pair.default_test else None


def _threshold_test(pair: Pair) -> Cause | None:
    """Only a test against a threshold gives many genes a t of zero where the other side's is far from it."""
    if not pair.has("t", "logFC") or pair.differs("logFC"):
        return None
    for side, own, other in (("R", pair.r, pair.ours), ("cytepool", pair.ours, pair.r)):
        is_far = np.abs(other["t"]) > 0.1 + rounding(own["t"].to_numpy()) + TOLERANCE.limit
        if (found := ((own["t"] == 0) & is_far).sum()) > max(2, len(own) / 20):
            return Cause(
                "treat", f"logFC agrees, but t is exactly zero for {found:,} genes in {side}'s table."
            )
    return None


def _other_adjustment(pair: Pair) -> Cause | None:
    r, ours = adjustment(pair.all_r), adjustment(pair.all_ours)
    if not (pair.differs("adj.P.Val") and r and ours) or r == ours:
        return None
    return Cause("adjustment", f"R's adj.P.Val follows from its p-values by {r}, and cytepool's by {ours}.")
