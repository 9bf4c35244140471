"""The profiled deviance, log|V| + log|X'V^-1 X| + df log y'Py, and its derivatives in theta.

That is lme4's REML criterion, with df = n - p. For ML df is n, and the middle term is left out.
"""

import math
from typing import NamedTuple

import numpy as np

from cytepool.arrays import Floats
from cytepool.runtime.compiled import inline
from cytepool.stats.mixed_models.evaluation import QUADRATIC_DERIVATIVES, TRACES, Records
from cytepool.stats.mixed_models.structure import Layout, Structure
from cytepool.stats.numerics.lanes import View, view_kernel


class DevianceDerivatives(NamedTuple):
    """Derivatives in the variances and covariances along the axes of theta."""

    gradient: Floats
    hessian: Floats
    scale: Floats
    """The change in each that matters: about g + 1 / (the weight of a level), and so never zero."""
    residual_df: Floats
    """tr((W^-1 P)^2) = df - 2 g't + g'Tg, with t_k = tr(P G_k) and T_ik = tr(P G_i P G_k)."""


def profiled_deviance(records: Records, df: Floats) -> Floats:
    """The deviance, up to a constant."""
    return records["log_determinant"] + df * np.log(records["quadratic"])


@inline
def _add_rotation_curvature(layout: Layout, theta: View, gradient: View, hessian: View, scale: View) -> None:
    """Give the covariances their scale, and the curvature that comes from staying a valid matrix.

    A covariance c rotates the larger of its axes, and so brings the smaller a variance c^2 / d. d is the
    larger axis's scale or, where the smaller is held at zero, its variance. That adds curvature, as it does
    in lme4's Cholesky parameters.
    """
    pairs = layout.pairs
    for i in range(len(pairs)):
        pair, a, b = pairs[i, 0], pairs[i, 1], pairs[i, 2]
        scale[pair] = math.sqrt(scale[a] * scale[b])
        for k in range(len(pairs)):
            if pairs[k, 1] == a:
                c = pairs[k, 2]
                cost = gradient[layout.entry[b, c]] * (2.0 if b == c else 1.0)
                on_boundary = theta[a, 0] > 0.0 and theta[b, 0] == 0.0 and theta[c, 0] == 0.0
                is_held = on_boundary and (cost > 0.0 or b != c)
                hessian[pair, pairs[k, 0]] += cost / (theta[a, 0] if is_held else scale[a])


@view_kernel
def _differentiate(
    layout: Layout, thetas: View, df: View, records: tuple[View, ...], out: tuple[View, ...]
) -> None:
    quadratic, slopes, curvatures, traces, products = records
    gradients, hessians, scales, residual_df = out
    for item in range(len(thetas)):
        theta, slope, t, left = thetas[item], slopes[item], traces[item], df[item]
        inverse = 1.0 / quadratic[item]
        for i in range(len(theta)):
            g, product = theta[i, 0], products[item, i]
            gradients[item, i] = t[i] + df[item] * inverse * slope[i]
            scale = t[i] / product[i]
            scales[item, i] = scale if g < scale < 1e6 * (1.0 + g) else 1.0 + g
            left -= 2.0 * g * t[i]
            for k in range(len(theta)):
                curvature = (curvatures[item, i, k] - inverse * slope[i] * slope[k]) * inverse
                hessians[item, i, k] = df[item] * curvature - product[k]
                left += g * product[k] * theta[k, 0]
        residual_df[item] = 0.0 if left < 0.0 else left
        _add_rotation_curvature(layout, theta, gradients[item], hessians[item], scales[item])


def deviance_derivatives(
    structure: Structure, thetas: Floats, records: Records, df: Floats
) -> DevianceDerivatives:
    """The deviance's derivatives along the set of valid covariances."""
    count, k = thetas.shape[:2]
    result = DevianceDerivatives(
        np.empty((count, k)), np.empty((count, k, k)), np.empty((count, k)), np.empty(count)
    )
    known = tuple(View(records[name]) for name in ("quadratic", *QUADRATIC_DERIVATIVES, *TRACES))
    _differentiate(structure.layout, View(thetas), View(df), known, tuple(map(View, result)))
    return result
