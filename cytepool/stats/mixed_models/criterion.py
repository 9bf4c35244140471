"""The profiled criterion, log|V| + log|X'V^-1 X| + df log y'Py, and its shape around a point.

df is n - p. For ML it is n, and the middle term is left out.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from cytepool.arrays import Floats
from cytepool.stats.mixed_models.evaluation import Records
from cytepool.stats.mixed_models.structure import Structure


class Shape(NamedTuple):
    """Derivatives in the variances and covariances along a point's axes."""

    gradient: Floats
    hessian: Floats
    scale: Floats
    """The change in each that matters: about g + 1 / (the weight of a level), and so never zero."""


def criterion(records: Records, df: Floats) -> Floats:
    """The criterion, up to a constant."""
    return records["log_determinant"] + df * np.log(records["quadratic"])


def gradient(records: Records, df: Floats) -> Floats:
    """tr(P G_k) - df y'P G_k P y / y'Py."""
    return records["traces"] + (df / records["quadratic"])[:, None] * records["quadratic_gradient"]


def residual_df(points: Floats, records: Records, df: Floats) -> Floats:
    """tr((W^-1 P)^2) = df - 2 g't + g'Tg, with t_k = tr(P G_k) and T_ik = tr(P G_i P G_k)."""
    ratios = points[:, :, 0]
    overlap = np.einsum("gik,gk->gi", records["trace_products"], ratios)
    return np.maximum(df + np.einsum("gk,gk->g", ratios, overlap - 2 * records["traces"]), 0)


def shape(structure: Structure, points: Floats, records: Records, df: Floats) -> Shape:
    """The criterion's derivatives along the set of valid covariances.

    A covariance c turns the larger of its axes, and so brings the smaller a variance c^2 / d. d is the larger
    axis's scale or, where the smaller is held at zero, its variance. That bend adds curvature, as it does in
    lme4's Cholesky parameters.
    """
    ratios, slope = points[:, :, 0], gradient(records, df)
    relative = records["quadratic_gradient"] / records["quadratic"][:, None]
    curvature = records["quadratic_hessian"] / records["quadratic"][:, None, None]
    hessian = df[:, None, None] * (curvature - relative[:, :, None] * relative[:, None, :])
    hessian -= records["trace_products"]
    scale = records["traces"] / np.einsum("gkk->gk", records["trace_products"])
    scale = np.where((scale > ratios) & (scale < 1e6 * (1 + ratios)), scale, 1 + ratios)
    for pair, a, b in structure.pairs:
        scale[:, pair] = np.sqrt(scale[:, a] * scale[:, b])
    entry = {(a, b): pair for pair, a, b in structure.pairs.tolist()}
    for ((a, b), pair), ((other_a, c), other) in product(entry.items(), repeat=2):
        if a == other_a:
            on_boundary = (ratios[:, a] > 0) & (ratios[:, b] == 0) & (ratios[:, c] == 0)
            cost = 2 * slope[:, b] if b == c else slope[:, entry[min(b, c), max(b, c)]]
            hessian[:, pair, other] += cost / np.where(
                on_boundary & ((cost > 0) | (b != c)), ratios[:, a], scale[:, a]
            )
    return Shape(slope, hessian, scale)
