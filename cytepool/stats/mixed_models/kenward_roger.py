"""Kenward and Roger's (1997) adjusted covariance and degrees of freedom.

With Phi the covariance of the coefficients, U that of the observations and G_i its derivatives,

    P_i = -X'U^-1 G_i U^-1 X,   Q_ij = X'U^-1 G_i U^-1 G_j U^-1 X,
    J_ij = tr(U^-1 G_i U^-1 G_j) - 2 tr(Phi Q_ij) + tr(Phi P_i Phi P_j),   C = 2 J^-1,
    Phi_A = Phi + 2 Phi [sum C_ij (Q_ij - P_i Phi P_j)] Phi.

P_i and Q_ij + Q_ji are the derivatives of X'U^-1 X, which the elimination supplies. Any basis of the
G_i gives the same answer, so the last is U itself in place of the residual's.

dream takes Phi from the weighted fit, but gives every observation the average weight in U. The
weighted form uses the fit's own U.
"""

from dataclasses import replace

import numpy as np

from cytepool.arrays import Flags, Floats
from cytepool.stats.mixed_models.evaluation import DERIVATIVES, Records
from cytepool.stats.mixed_models.uncertainty import Uncertainty, pseudo_inverse
from cytepool.stats.mixed_models.working_units import Features
from cytepool.stats.numerics import constants

_NEEDED = (*DERIVATIVES, "precision", "precision_gradient", "precision_hessian")


def _ingredients(records: Records, n_observed: Floats) -> tuple[Floats, Floats, Floats]:
    """P_i, the symmetric part of Q_ij, and tr(U^-1 G_i U^-1 G_j)."""
    p = np.concatenate([records["precision_gradient"], -records["precision"][:, None]], axis=1)
    q = np.empty((len(p), p.shape[1], *p.shape[1:]))
    q[:, :-1, :-1] = 0.5 * records["precision_hessian"].transpose(0, 3, 4, 1, 2)
    q[:, -1] = q[:, :, -1] = -p
    traces = np.empty(q.shape[:3])
    traces[:, :-1, :-1] = records["trace_products"]
    traces[:, -1] = traces[:, :, -1] = np.column_stack([records["traces"], n_observed])
    return p, q, traces


def kenward_roger(
    features: Features, points: Floats, phi: Floats, variance: Floats, weighted: bool
) -> Uncertainty:
    """The uncertainty of the covariance `phi` of fits whose residual variance is `variance`."""
    weights = features.weights if weighted else np.sign(features.weights)
    evaluate = replace(features, weights=weights, restricted=False).evaluator(_NEEDED)
    p, q, traces = _ingredients(evaluate(np.arange(len(points)), points), features.n_observed)
    unscaled = phi / variance[:, None, None]
    phi_p = unscaled[:, None] @ p
    information = traces - 2 * np.einsum("gab,gijab->gij", unscaled, q)
    information += np.einsum("giab,gjba->gij", phi_p, phi_p)
    scale = np.einsum("gkk->gk", traces) ** -0.5
    c = 2 * pseudo_inverse(information, scale, constants.KENWARD_ROGER_SINGULAR_INFORMATION, signed=True)
    bias = np.einsum("gij,gijab->gab", c, q) - (p @ np.einsum("gij,gjab->giab", c, phi_p)).sum(axis=1)
    return Uncertainty(phi + 2 * phi @ bias @ unscaled, phi, -phi_p @ phi[:, None], c)


def is_usable(uncertainty: Uncertainty, from_basis: Floats, weighted: bool) -> Flags:
    """Where the adjusted covariance is positive definite and, in dream's form, well conditioned.

    `from_basis` takes coefficients from the orthonormal basis to the design's columns, on whose units
    dream's rule depends. In that form C can be indefinite, so the coefficients' df are checked too.
    """
    adjusted = uncertainty.covariance if weighted else from_basis @ uncertainty.covariance @ from_basis.T
    values = np.linalg.eigvalsh(np.nan_to_num(adjusted, nan=0, posinf=0, neginf=0))
    largest_condition = np.inf if weighted else constants.KENWARD_ROGER_MAX_CONDITION
    usable = (values[:, 0] > 0) & (values[:, -1] <= largest_condition * values[:, 0])
    return np.asarray(usable & (uncertainty.degrees_of_freedom(from_basis) > 0).all(axis=1))
