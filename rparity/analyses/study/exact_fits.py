"""Genes that one side does not fit: those that the effects reproduce, and those that R drops."""

import numpy as np

from cytepool.arrays import Flags, Floats
from cytepool.formula import Design
from rparity.analyses.study.explanations import Explanation
from rparity.dense import z_matrix
from rparity.engine import UNCHECKED, Finding, agrees


def residuals_of_all_effects(y: Floats, design: Design) -> tuple[bool, int]:
    """Whether least squares on the fixed and the random effects leaves no residuals, and the df left."""
    seen = ~np.isnan(y)
    if not seen.any():
        return False, 0
    effects = np.hstack([design.matrix, *map(z_matrix, design.random_terms)])[seen]
    solution, _, rank, _ = np.linalg.lstsq(effects, y[seen], rcond=None)
    reproduced = agrees("closed form", effects @ solution, y[seen], np.abs(y[seen]).max()).all()
    return bool(reproduced), int(seen.sum() - rank)


def exact_fit(values: Floats, design: Design, has_fit: Flags) -> Finding:
    """We give no linear fit, and least squares leaves no residuals."""
    return Finding(
        Explanation.EXACT_FIT,
        lambda gene: not has_fit[gene] and residuals_of_all_effects(values[:, gene], design)[0],
        lambda _: "the design reproduces it, leaving no residuals",
    )


def small_variance(values: Floats) -> Finding:
    """variancePartition removes a gene that hardly varies."""
    variance = np.ma.masked_invalid(values).var(axis=0, ddof=1).filled(0)
    return Finding(
        Explanation.SMALL_VARIANCE,
        variance < 1e-5,
        lambda gene: f"its variance is {variance[gene]:.2g}, and R removes genes below 1e-5",
    )


def dropped_by_r(values: Floats, errors: np.ndarray, confirmed: Flags) -> list[Finding]:
    """Why R has no fit of a gene.

    R's message explains nothing by itself. A drop is explained if one of R's rules gives it, or if it was
    for a warning and another fit of R's has `confirmed` ours. Any other gene is left unchecked.
    """
    lost = np.array([bool(error) for error in errors]) & (errors == "").any()  # Losing them all fails.
    warned = np.array(["converted from warning" in str(error) for error in errors])
    return [
        small_variance(values).only(lost & confirmed),
        Finding(
            Explanation.PARTITION_MISSING_VALUES,
            lost & confirmed & np.isnan(values).any(axis=0) & (errors == "it has missing values"),
            lambda _: "it has missing values, and R partitions no such gene",
        ),
        Finding(
            Explanation.WARNING_DROPS_GENE,
            lost & confirmed & warned,
            lambda gene: (
                f"lme4 with a tightened optimiser confirms our fit, and R dropped it: {errors[gene]}"
            ),
        ),
        Finding(UNCHECKED, lost, lambda gene: f"R failed on it: {errors[gene]}"),
    ]
