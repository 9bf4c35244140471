"""Kenward and Roger's (1997) adjusted covariance and degrees of freedom.

With Phi the covariance of the coefficients, U that of the observations and G_i its derivatives,

    P_i = -X'U^-1 G_i U^-1 X,   Q_ij = X'U^-1 G_i U^-1 G_j U^-1 X,
    J_ij = tr(U^-1 G_i U^-1 G_j) - 2 tr(Phi Q_ij) + tr(Phi P_i Phi P_j),   C = 2 J^-1,
    Phi_A = Phi + 2 Phi [sum C_ij (Q_ij - P_i Phi P_j)] Phi.

P_i and Q_ij + Q_ji are the derivatives of X'U^-1 X, which `derivatives` supplies. Any basis of the
G_i gives the same answer, so the last is U itself in place of the residual's.

The weighted form uses the fit's own U. Then J_ij = tr(P G_i P G_j), and the last parameter adds nothing
to the sum. dream takes Phi from the weighted fit, but gives every observation the average weight in U.
"""

from dataclasses import replace

import numpy as np

from cytepool.arrays import Flags, Floats, Integers
from cytepool.stats.mixed_models.evaluation import DEVIANCE, TRACES, Records
from cytepool.stats.mixed_models.features import Features
from cytepool.stats.mixed_models.uncertainty import Uncertainty, bordered, packed, pseudo_inverse, unpacked
from cytepool.stats.numerics import constants

_FOR_DREAM = (*DEVIANCE, *TRACES, "precision", "precision_gradient", "precision_hessian")

_SAFE_RATIO = 1e3
"""The weighted adjustment only widens. Rounding can undo that only at larger variance ratios."""


def _adjustment(
    information: Floats, sizes: Floats, p: Floats, phi_p: Floats, twice_q: Floats, score: Floats
) -> tuple[Floats, Floats, Floats]:
    """C, the step C `score`, and the bias. `sizes` has each tr(U^-1 G_i U^-1 G_i), its scale."""
    inverse, _ = pseudo_inverse(
        information, sizes**-0.5, constants.KENWARD_ROGER_SINGULAR_INFORMATION, signed=True
    )
    c = 2 * inverse
    count, k, size = p.shape[:3]
    inner = c[:, :k, :k]
    mixed = np.einsum("gij,gjab->giab", inner, phi_p).reshape(count, k * size, size)
    bias = np.einsum("gij,gijab->gab", 0.5 * inner, twice_q)
    bias -= p.reshape(mixed.shape).swapaxes(1, 2) @ mixed
    return c, np.einsum("gik,gk->gi", c[:, :, : score.shape[1]], score), packed(bias)


def weighted_form(
    features: Features, thetas: Floats, records: Records, plain: Uncertainty, score: Floats
) -> tuple[Uncertainty, Flags]:
    """The uncertainty of REML fits, and where it is usable. `score` is the log-likelihood's gradient."""
    phi, p, twice_q = records["covariance"], records["precision_gradient"], records["precision_hessian"]
    phi_p, information = phi[:, None] @ p, bordered(records["trace_products"], records["traces"], features.df)
    sizes = np.einsum("gkk->gk", information).copy()
    sizes[:, :-1] += np.einsum("gab,gkkab->gk", phi, twice_q) - np.einsum("gkab,gkba->gk", phi_p, phi_p)
    result = Uncertainty(*plain[:3], *_adjustment(information, sizes, p, phi_p, twice_q, score))
    usable = np.ones(len(thetas), dtype=bool)
    if not len(large := np.flatnonzero(thetas[:, :, 0].max(axis=1) > _SAFE_RATIO)):
        return result, usable
    usable[large] = _is_usable(result, large, np.eye(phi.shape[1]), np.inf)
    return _or_else(result, usable, plain), usable


def dream_form(
    features: Features, thetas: Floats, plain: Uncertainty, score: Floats, *, as_pbkrtest: bool = False
) -> tuple[Uncertainty, Flags]:
    """As `weighted_form`. The scale of U is not that of Phi here, so it is one more parameter.

    pbkrtest gives each observation of its one feature the weight 1, and has no rule on the condition number.
    """
    weight = 1 / features.mean_weight[0] if as_pbkrtest else 1
    unweighted = replace(features, weights=weight * np.sign(features.weights), restricted=False)
    records = unweighted.evaluator(_FOR_DREAM)(np.arange(len(thetas)), thetas)
    phi, gradient, precision = unpacked(plain.unscaled), records["precision_gradient"], records["precision"]
    p = np.concatenate([gradient, -precision[:, None]], axis=1)
    phi_p, twice_q = phi[:, None] @ p, bordered(records["precision_hessian"], -2 * gradient, 2 * precision)
    traces = bordered(records["trace_products"], records["traces"], features.n_observed)
    information = traces - np.einsum("gab,gijab->gij", phi, twice_q)
    information += np.einsum("giab,gjba->gij", phi_p, phi_p)
    c, step, bias = _adjustment(information, np.einsum("gkk->gk", traces), p, phi_p, twice_q, score)
    c, step = np.pad(c, [(0, 0), (0, 1), (0, 1)]), np.pad(step, [(0, 0), (0, 1)])  # For Phi's own scale.
    result = Uncertainty(plain.variance, plain.unscaled, packed(p), c, step, bias)
    dreams_rule = features.structure.from_basis, constants.KENWARD_ROGER_MAX_CONDITION
    usable = _is_usable(
        result, slice(None), *((np.eye(phi.shape[1]), np.inf) if as_pbkrtest else dreams_rule)
    )
    return _or_else(result, usable, plain), usable


def _or_else(adjusted: Uncertainty, usable: Flags, plain: Uncertainty) -> Uncertainty:
    """`adjusted`, with Satterthwaite's `plain` put in place wherever it is not `usable`."""
    rest, k = np.flatnonzero(~usable), plain.precision_gradient.shape[1]
    adjusted.precision_gradient[rest, :k] = plain.precision_gradient[rest]
    adjusted.parameter_covariance[rest] = adjusted.step[rest] = adjusted.bias[rest] = 0
    parameters = np.append(np.arange(k), -1)
    adjusted.parameter_covariance[np.ix_(rest, parameters, parameters)] = plain.parameter_covariance[rest]
    return adjusted


def _is_usable(
    uncertainty: Uncertainty, which: slice | Integers, rows: Floats, largest_condition: float
) -> Flags:
    """Where `rows` have a positive definite and well conditioned covariance, and positive df.

    dream's rule takes the design's own columns, and so depends on their units. Its C can be indefinite.
    """
    covariances = uncertainty.of(rows, which, diagonal=False)
    values = np.linalg.eigvalsh(np.nan_to_num(covariances.covariance, nan=0, posinf=0, neginf=0))
    usable = (values[:, 0] > 0) & (values[:, -1] <= largest_condition * values[:, 0])
    df = uncertainty.of(rows, which, diagonal=True).degrees_of_freedom()
    return np.asarray(usable & (df > 0).all(axis=1))
