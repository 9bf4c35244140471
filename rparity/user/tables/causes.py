"""The likely cause of a mismatch between two tables, from the marks that each cause leaves."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from cytepool.arrays import Floats
from rparity.user.tables.pairing import DEFAULT_DF_METHOD, Pair, adjustment, centre_and_spread

_SPAN_REACH = 0.1
"""Another span moves the median fold change by less than this many standard errors, even on 50 genes.

Another term in the formula can move it just as little, so no mark tells the two apart.
"""

_FILTER_REACH = 0.2
"""So does another filter by less than this, beyond a shift that all genes share."""

_SAME_DF = 1e-5
"""Unrounded t and p give their df more closely than this."""

_ADVICE = {
    "default test": "Run cytepool with --like-r, or `like_r=True`, for R's methods, and compare again. "
    "`rparity differences contrast-moderation` says why the default is another.",
    "data": "The two sides saw other values: other samples, other counts, or another transformation.",
    "filter": "Use one filter. cytepool's is filterByExpr on the fixed effects' matrix, and "
    "--no-filter-features turns it off. Its dreamlet keeps more genes than R's unless given --like-r. The "
    "filter also changes the library sizes, the weights and the prior.",
    "library sizes": "cytepool counts each library after the filter, as R does with "
    "`keep.lib.sizes = FALSE`. Use that in R, and the same filter.",
    "lost genes": "dream leaves out genes whose fit gave a warning, which moves the prior and adj.P.Val. "
    "Run both sides on the genes that R kept, or see `rparity differences warning-drops-gene`.",
    "reference level": "Give cytepool R's reference level, with --reference COLUMN=LEVEL, or turn the "
    "contrast round.",
    "no eBayes": "Call eBayes before topTable, or give cytepool --no-moderated: do the same on both sides.",
    "treat": "Test the same hypothesis: treat or getTreat in R goes with --treat-lfc.",
    "normalisation": "cytepool uses TMM. Call calcNormFactors in R, or choose R's method with "
    "--normalization.",
    "span or formula": "Two tables cannot tell a changed span from a changed formula. Compare the formulas "
    "and any sample weights. If they are the same, try --like-r, whose span is R's 0.5 (from limma 3.66 on, "
    "voom's is cytepool's default), and pass `useInitialFit = FALSE` to voomWithDreamWeights.",
    "reference level or model": "The tables estimate different things. Compare the reference level of "
    "each factor, the coefficient, the formula and the weights.",
    "prior": "Use --like-r, and give eBayes and cytepool the same `trend` and `robust`, and the same genes. "
    "limma before 3.62 estimates the prior of a mixed model in another way. A term that leaves the estimates "
    "alone, such as donor in a balanced design, looks the same.",
    "df method": "Use --like-r, and give both sides the same ddf: R's is Kenward-Roger below 20 samples. "
    "Another random term looks the same, and in a rounded table so does another `trend` or `robust`.",
    "contrast standard errors": "With weights, contrasts.fit approximates the standard errors, as "
    "--like-r does: see `rparity differences exact-contrasts`.",
    "F-test df": "This is deliberate: see `rparity differences f-test-df`.",
    "adjustment": "Use the same adjust.method, on the same genes.",
}


@dataclass(frozen=True)
class Cause:
    """A likely cause of a mismatch.

    Attributes:
        name: A short name, such as "default test", "filter", "reference level" or "no eBayes".
        evidence: What in the tables points to it.

    >>> Cause("treat", "R's t is zero for 80 genes.").advice
    'Test the same hypothesis: treat or getTreat in R goes with --treat-lfc.'
    """

    name: str
    evidence: str

    @property
    def advice(self) -> str:
        """What to change."""
        return _ADVICE[self.name]


def likely_causes(pair: Pair) -> tuple[Cause, ...]:
    """Every cause that is plain to see, and of the subtle ones the earliest, which hides the later."""
    early = _first(pair, _other_data, _other_genes, _other_library_sizes)
    reversed_sign = _reversed_sign(pair)
    aligned = pair if reversed_sign is None else _reverse(pair)
    estimates = _other_estimates(aligned, early)
    default = _default_test(aligned)
    hypothesis = _threshold_test(aligned) if default else _first(aligned, _threshold_test, _unmoderated)
    causes = [cause for cause in (early, reversed_sign, estimates, default, hypothesis) if cause is not None]
    late = None if causes else _first(pair, _other_adjustment, _other_tests)
    return (late,) if late else tuple(causes)


def _first(pair: Pair, *signs: Callable[[Pair], Cause | None]) -> Cause | None:
    return next((cause for sign in signs if (cause := sign(pair)) is not None), None)


def _other_data(pair: Pair) -> Cause | None:
    scatter = pair.expression_change[1]
    if not scatter:
        return None
    return Cause("data", f"AveExpr differs from gene to gene, typically by {scatter:.2g}.")


def _other_genes(pair: Pair) -> Cause | None:
    if pair.only_r.empty and pair.only_ours.empty:
        return None
    r, ours, both = len(pair.all_r), len(pair.all_ours), len(pair.r)
    evidence = f"R tested {r:,} genes and cytepool {ours:,}, with {both:,} in common"
    if pair.mixed and pair.only_r.empty and pair.has("AveExpr") and not pair.expression_change[0]:
        expression = pair.all_ours["AveExpr"]
        if expression[pair.only_ours].median() > pair.ours["AveExpr"].quantile(0.1):
            return Cause("lost genes", f"{evidence}. Those that R lacks are not the least expressed.")
    return Cause("filter", f"{evidence}.")


def _other_library_sizes(pair: Pair) -> Cause | None:
    shift = pair.expression_change[0]
    if not shift:
        return None
    # An excerpt does not show which genes R tested, and another filter is the commoner cause.
    name = "filter" if pair.excerpt else "library sizes"
    return Cause(name, f"AveExpr is shifted by {shift:+.2g} for every gene, so the library sizes differ.")


def _reversed_sign(pair: Pair) -> Cause | None:
    if not pair.has("logFC"):
        return None
    r, ours = pair.r["logFC"], pair.ours["logFC"]
    if not (r + ours).abs().median() < 0.2 * (r - ours).abs().median():
        return None
    return Cause("reference level", f"logFC has the opposite sign for {np.mean(r * ours < 0):.0%} of genes.")


def _reverse(pair: Pair) -> Pair:
    signed = {column: -pair.all_r[column] for column in ("logFC", "t") if column in pair.all_r}
    return replace(pair, all_r=pair.all_r.assign(**signed))


def _other_estimates(pair: Pair, earlier: Cause | None) -> Cause | None:
    """Why the fold changes differ, unless the `earlier` cause is enough to account for it."""
    if not pair.differs("logFC") or (earlier and earlier.name == "data"):
        return None
    change = pair.change("logFC")
    shift, scatter = centre_and_spread(change)
    typical = np.nanmedian(np.abs(change - shift) / pair.standard_error)
    evidence = f"logFC differs, typically by {typical:.2g} standard errors."
    if earlier:
        return Cause("reference level or model", evidence) if typical > _FILTER_REACH else None
    if abs(shift) > 3 * scatter:
        return Cause("normalisation", f"logFC is shifted by about {shift:+.2g} for every gene.")
    if typical >= _SPAN_REACH:
        return Cause("reference level or model", evidence)
    return None if pair.default_test else Cause("span or formula", evidence)  # The default's span is another.


def _default_test(pair: Pair) -> Cause | None:
    evidence = f"cytepool's df_method is {DEFAULT_DF_METHOD}, which R does not have."
    return Cause("default test", evidence) if pair.default_test else None


def _threshold_test(pair: Pair) -> Cause | None:
    if not pair.has("t", "logFC"):
        return None
    r, ours = (int(((table["t"] == 0) & (table["logFC"] != 0)).sum()) for table in (pair.r, pair.ours))
    if abs(r - ours) <= 0.05 * len(pair.r):
        return None
    return Cause("treat", f"t is exactly zero for {r:,} genes in R's table, and {ours:,} in cytepool's.")


def _implied_df(table: pd.DataFrame) -> Floats:
    """The df on which each t has its two-sided p-value, by bisection. NaN where p hardly depends on them."""
    t, p = table["t"].to_numpy(), table["P.Value"].to_numpy()
    low, high = np.full(len(t), np.log(0.1)), np.full(len(t), np.log(1e5))
    for _ in range(32):
        middle = (low + high) / 2
        too_few = 2 * special.stdtr(np.exp(middle), -np.abs(t)) > p
        low, high = np.where(too_few, middle, low), np.where(too_few, high, middle)
    return np.where((np.abs(t) > 1) & (p > 1e-290), np.exp(low), np.nan)


def _df_change(pair: Pair) -> Floats:
    """How far R's df lie above cytepool's, in increasing order, for the genes that show them."""
    change = _implied_df(pair.r) - _implied_df(pair.ours) if pair.has("t") else np.empty(0)
    return np.sort(change[np.isfinite(change)])


def _unmoderated(pair: Pair) -> Cause | None:
    """Moderation adds the B column, and adds the prior's df to those of every test."""
    if not pair.differs("P.Value") or pair.has("B"):
        return None
    shift, _ = centre_and_spread(_df_change(pair))
    fewer, table = ("R's", pair.r) if shift < 0 else ("cytepool's", pair.ours)
    if not abs(shift) > 1 or "B" in table:
        return None
    df, _ = centre_and_spread(_implied_df(table))
    if not pair.mixed and abs(df - round(df)) > 0.01:  # A linear model's own df are a whole number.
        return None
    return Cause("no eBayes", f"{fewer} table has no B, and its p-values are on {abs(shift):.3g} fewer df.")


def _other_tests(pair: Pair) -> Cause | None:
    """The estimates agree. Another prior shifts the df of many genes alike, and another method does not."""
    if pair.has("F"):
        only_p = pair.differs("P.Value") and not pair.differs("F") and pair.mixed
        return Cause("F-test df", "F agrees, but its p-values do not.") if only_p else None
    change = _df_change(pair)
    fifth = len(change) // 5
    if not (fifth and pair.has("logFC") and any(map(pair.differs, ("t", "P.Value", "adj.P.Val")))):
        return None
    if pair.mixed and (change[fifth:] - change[:-fifth]).min() > _SAME_DF:
        return Cause("df method", "logFC agrees, but the df behind the p-values differ from gene to gene.")
    if not pair.mixed and np.quantile(np.abs(change), 0.99) < _SAME_DF:
        return Cause("contrast standard errors", "logFC and the df agree, but t does not.")
    return Cause("prior", f"logFC agrees, but R's df are shifted by {np.median(change):+.3g} (median).")


def _other_adjustment(pair: Pair) -> Cause | None:
    if not pair.differs("adj.P.Val") or pair.differs("P.Value"):
        return None
    r, ours = (adjustment(table) or "unknown" for table in (pair.all_r, pair.all_ours))
    evidence = f"Only adj.P.Val differs. R's method is {r}, and cytepool's is {ours}."
    return None if r == ours else Cause("adjustment", evidence)
