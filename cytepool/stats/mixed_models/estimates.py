"""What a fit reports of a block of features at their minima, back in the user's units."""

from dataclasses import replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from cytepool.arrays import Flags, Floats, Integers
from cytepool.stats.mixed_models.deviance import deviance_derivatives, profiled_deviance
from cytepool.stats.mixed_models.evaluation import DERIVATIVES, DEVIANCE, Records
from cytepool.stats.mixed_models.features import Features
from cytepool.stats.mixed_models.kenward_roger import weighted_form
from cytepool.stats.mixed_models.uncertainty import Uncertainty, packed, satterthwaite
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.small_matrices import inverses
from cytepool.stats.numerics.status import Status
from cytepool.stats.numerics.transposition import transposed

Columns = dict[str, Any]
"""Fields of a result: arrays whose rows are features, or named tuples of such arrays."""

_FOR_TESTS = (*DERIVATIVES, "coefficients", "precision_gradient", "covariance")


def estimates(features: Features, thetas: Floats, records: Records) -> Columns:
    """Undo the scaling of the weights, the basis of X and the least-squares residuals."""
    structure, df = features.structure, features.df
    deviance = profiled_deviance(records, df) + features.deviance_constant
    deviance += df * (1 - np.log(df) + 2 * np.log(features.unit))
    in_basis = features.projection + features.unit[:, None] * records["coefficients"]
    variance = features.unit**2 * records["quadratic"] / df
    return {
        "coefficients": in_basis @ structure.from_basis.T,
        "residual_variance": features.mean_weight * variance,
        "random_covariances": tuple(
            variance[:, None, None] * term.covariance(thetas) for term in structure.terms
        ),
        "log_likelihood": -0.5 * deviance,
        "mean_weights": features.mean_weight,
        "mean_values": features.mean,
        "n_observed": features.n_observed.astype(np.int64),
        "_thetas": thetas,
    }


def conditional_variances(features: Features, thetas: Floats, variance: Floats) -> tuple[Floats, ...]:
    """A block's `MixedModelEstimates.conditional_variances`, for the residual `variance` at weight 1.

    With X left out of the factorisation, the selected inverse is the random effects' conditional covariance.
    """
    structure, found = features.structure, []
    evaluate = replace(features, restricted=False).evaluator((*DEVIANCE, "traces", "level_inverses"))
    inverses = evaluate(np.arange(len(thetas)), thetas)["level_inverses"]
    for term in structure.terms:
        loadings = term.loadings(thetas)
        total = sum(
            (1 + (a != b))
            * inverses[:, structure.level_columns(term.first + a), b - a, None]
            * (loadings[:, a] * loadings[:, b])[:, None]
            for a, b in combinations_with_replacement(range(term.size), 2)
        )
        found.append(np.maximum(total * (variance / features.mean_weight)[:, None, None], 0))
    return tuple(found)


def _is_ill_conditioned(features: Features, unscaled: Floats) -> Flags:
    """Of the coefficients' correlation matrix. A cheap bound on its condition number clears most features.

    The eigenvalues of `unscaled` lie between one over the largest weight and its trace.
    """
    from_basis = features.structure.from_basis
    smallest = np.linalg.svd(from_basis / np.hypot.reduce(from_basis, axis=1)[:, None], compute_uv=False)[-1]
    bound = (
        len(from_basis) * np.einsum("gkk->g", unscaled) * np.fmax.reduce(features.weights, None) / smallest**2
    )
    suspect = np.isfinite(bound) & (bound > constants.MAX_COEFFICIENT_CONDITION)
    if not suspect.any():
        return suspect
    covariance = from_basis @ unscaled[suspect] @ from_basis.T
    deviations = np.sqrt(np.einsum("gkk->gk", covariance))
    values = np.linalg.eigvalsh(np.nan_to_num(covariance / deviations[:, None] / deviations[:, :, None]))
    suspect[suspect] = values[:, -1] > constants.MAX_COEFFICIENT_CONDITION * values[:, 0]
    return suspect


def _unscaled_variances(features: Features) -> Floats:
    """The diagonal of (X'WX)^-1, from the products that the fit has needed anyway."""
    from_basis = features.structure.from_basis
    index = np.arange(len(from_basis))
    row, column = np.maximum.outer(index, index), np.minimum.outer(index, index)
    places = row + column * (2 * len(index) + 1 - column) // 2
    half = from_basis @ inverses(transposed(features.products)[places]).reshape(len(index), -1)
    return (
        np.einsum("cpg,cp->gc", half.reshape(*places.shape, -1), from_basis) / features.mean_weight[:, None]
    )


def estimates_and_uncertainty(features: Features, thetas: Floats, codes: Integers, adjust: bool) -> Columns:
    """The fields of a `MixedModelFit`. `codes` gets the cautions, and `adjust` adds weighted Kenward-Roger.

    The hat matrix projects X out under ML too. Its trace is p + sum g_k tr(P G_k).
    """
    structure, everyone, p = features.structure, np.arange(len(thetas)), features.projection.shape[1]
    evaluate = features.evaluator(_FOR_TESTS + ("precision_hessian",) * adjust, restricted=True)
    records = projected = evaluate(everyone, thetas)
    derivatives = deviance_derivatives(structure, thetas, projected, features.n_observed - p)
    residual_df, unscaled = derivatives.residual_df, projected["covariance"]
    if not features.restricted:
        records = features.evaluator((*DERIVATIVES, "coefficients"))(everyone, thetas)
        derivatives = deviance_derivatives(structure, thetas, records, features.df)
    parameter_covariance, is_flat = satterthwaite(structure, thetas, records, derivatives, features.df)
    codes[_is_ill_conditioned(features, unscaled)] = Status.ILL_CONDITIONED
    codes[is_flat] = Status.UNIDENTIFIED
    codes[residual_df < 1] = Status.LOW_DF

    variance, no_step = features.unit**2 * records["quadratic"] / features.df, 0 * parameter_covariance[:, 0]
    matrices = packed(unscaled), packed(projected["precision_gradient"])
    plain = Uncertainty(variance, *matrices, parameter_covariance, no_step, np.empty((len(thetas), 0)))
    columns: Columns = estimates(features, thetas, records) | {
        "residual_df": residual_df,
        "effective_df": p + np.einsum("gk,gk->g", thetas[:, :, 0], projected["traces"]),
        "unscaled_variances": _unscaled_variances(features),
        "_satterthwaite": plain,
        "_score": -0.5 * derivatives.gradient,
    }
    if adjust:
        columns["_kenward_roger"] = weighted_form(features, thetas, records, plain, columns["_score"])
    return columns
