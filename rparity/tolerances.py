"""How close to R each quantity must be, and why. This is the only table of tolerances."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cytepool.arrays import Floats

Measure = Literal["relative", "absolute", "excess", "over 1 + size"]


@dataclass(frozen=True)
class Tolerance:
    """A limit on the error of one kind of quantity.

    Attributes:
        name: Its key in `TOLERANCES`.
        limit: The largest error that counts as agreement.
        measure: How the error is measured. "excess" is one-sided: ours minus R's.
        quantities: What it applies to.
        against: What the quantities are compared with.
        reason: Why it is no tighter.

    >>> TOLERANCES["statistic"].errors(np.array([3.004]), np.array([3.0])).round(6)
    array([0.001])
    """

    name: str
    limit: float
    measure: Measure
    quantities: str
    against: str
    reason: str

    def errors(self, ours: Floats, reference: Floats, scale: Floats | float | None = None) -> Floats:
        """The error of each value: 0 where both are NaN or equal, infinite where only one is NaN.

        A quantity that can be zero by cancellation has no size of its own, and is measured in units
        of `scale`: an estimate in its standard error, for example.
        """
        with np.errstate(all="ignore"):
            difference = ours - reference
            error = np.maximum(difference, 0) if self.measure == "excess" else np.abs(difference)
            if scale is not None:
                error = error / scale
            elif self.measure == "relative":
                error = error / np.abs(reference)
            elif self.measure == "over 1 + size":
                error = error / (1 + np.abs(reference))
        if not np.isnan(error).any():
            return np.asarray(error)
        same = (ours == reference) | (np.isnan(ours) & np.isnan(reference))
        return np.where(same, 0.0, np.where(np.isnan(error), np.inf, error))

    def __str__(self) -> str:
        return f"{self.limit:g} ({self.measure})"


_TABLE = (
    Tolerance(
        "identical", 0, "absolute",
        "Names, levels, the filter, decisions",
        "R",
        "They are not measurements, so they must be identical.",
    ),
    Tolerance(
        "closed form", 1e-8, "relative",
        "Model matrices, normalisation, fixed-effects voom, linear fits, empirical Bayes, tables, "
        "gene sets, markers, cell proportions, fixed-effects meta-analysis",
        "R",
        "Both sides take the same steps, and differ by rounding.",
    ),
    Tolerance(
        "iterated", 1e-6, "relative",
        "A random-effects meta-analysis",
        "metafor, converged",
        "metafor stops when its step is small, which can happen before the optimum.",
    ),
    Tolerance(
        "mixed weights", 1e-4, "relative",
        "Mixed-model voom weights",
        "voomWithDreamWeights with `useInitialFit = FALSE`",
        "lme4's default optimiser finds variance parameters to about four digits.",
    ),
    Tolerance(
        "sample weights", 1e-4, "relative",
        "Sample quality weights, and voom's weights with them or with a block",
        "arrayWeights, voomWithQualityWeights",
        "R stops iterating early.",
    ),
    Tolerance(
        "correlation", 1e-4, "absolute",
        "The correlation within blocks",
        "duplicateCorrelation",
        "R stops iterating early.",
    ),
    Tolerance(
        "criterion", 1e-6, "excess",
        "The ML or REML criterion of every gene",
        "lme4",
        "The criterion is -2 log-likelihood. cytepool's may be lower, because lme4 can miss the best fit, "
        "but it may not be higher.",
    ),
    Tolerance(
        "mixed fit", 1e-5, "relative",
        "Estimates (in standard errors), standard errors, sigma, degrees of freedom, variance fractions",
        "lme4 with a tightened optimiser, lmerTest, pbkrtest",
        "A minimum can be found to only half the digits of the criterion, and lmerTest takes its "
        "derivatives numerically.",
    ),
    Tolerance(
        "centred factors", 1e-4, "relative",
        "Normalisation factors under `centering`",
        "a slow, independent calculation",
        "Both search for the commonest fold change in small steps, and stop at different places.",
    ),
    Tolerance(
        "low counts", 5e-3, "absolute",
        "Log2 expression of low counts under `centering`",
        "sums over the negative binomial distribution",
        "cytepool interpolates its prior counts in a table.",
    ),
    Tolerance(
        "profile", 1e-3, "relative",
        "Profile-likelihood limits, over the width of their interval",
        "lme4",
        "lme4 interpolates between a few points of the profile.",
    ),
    Tolerance(
        "statistic", 1e-3, "over 1 + size",
        "t, z.std, F and variance fractions end to end, and dream's own tests",
        "variancePartition as users run it, on the genes that it keeps; limma with estimated weights",
        "The default optimiser's error passes through weights, fit and prior.",
    ),
)  # fmt: skip

TOLERANCES = {tolerance.name: tolerance for tolerance in _TABLE}
"""Every tolerance, by name."""
