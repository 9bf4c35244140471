"""Fit a mixed model to every feature, and bring the results back from the solver's working units."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Flags, Floats, unchanging
from cytepool.errors import InputError
from cytepool.formula import Design
from cytepool.stats.mixed_models import criterion
from cytepool.stats.mixed_models.evaluation import DERIVATIVES, Records
from cytepool.stats.mixed_models.fits import MixedModelEstimates, MixedModelFit
from cytepool.stats.mixed_models.restarts import lowest_minima
from cytepool.stats.mixed_models.satterthwaite import satterthwaite
from cytepool.stats.mixed_models.screening import screen
from cytepool.stats.mixed_models.size_limits import require_mixed_model_limits
from cytepool.stats.mixed_models.structure import Structure, structure_of
from cytepool.stats.mixed_models.uncertainty import Uncertainty, quadratic_forms
from cytepool.stats.mixed_models.working_units import Features, Problem
from cytepool.stats.numerics import constants, validation
from cytepool.stats.numerics.status import Status
from cytepool.threads import thread_count

Columns = dict[str, Any]
"""Named arrays whose rows are features."""

_FOR_TESTS = ("coefficients", *DERIVATIVES, "precision", "precision_gradient", "covariance")


def _problem(
    values: ArrayLike, structure: Structure, weights: Any, method: str, n_threads: int | None
) -> Problem:
    restricted = validation.choice(method, "method", ("reml", "ml")) == "reml"
    responses = validation.responses(values, len(structure.basis))
    precision = validation.precision_weights(weights, responses.shape)
    kept_weights = None if precision is None else unchanging(precision, weights)
    kept_values = unchanging(responses, values)
    return Problem(structure, kept_values, kept_weights, restricted, thread_count(n_threads))


def _minimize(design: Design, features: Features, hint: Floats | None) -> Columns:
    """Each feature's status and the point of its minimum, NaN if it has none."""
    structure, codes = features.structure, screen(design, features)
    points = structure.points(np.ones((len(codes), structure.n_components)))
    if hint is not None:
        points = np.where(np.isnan(hint), points, hint)
    which = np.flatnonzero(codes == Status.OK)
    points[which], _, codes[which], _ = lowest_minima(features, which, points[which])
    points[codes != Status.OK] = np.nan
    return {"_codes": codes, "_points": points}


def _estimates(features: Features, records: Records) -> Columns:
    """Undo the scaling of the weights, the basis of X and the least-squares residuals."""
    structure, df = features.structure, features.df
    deviance = criterion.criterion(records, df) - features.log_weights
    deviance += df * (1 + np.log(2 * np.pi / df) + 2 * np.log(features.unit))
    deviance += features.restricted * 2 * np.log(np.abs(np.diag(structure.triangle))).sum()
    in_basis = features.projection + features.unit[:, None] * records["coefficients"]
    return {
        "coefficients": np.einsum("ij,gj->gi", structure.from_basis, in_basis),
        "residual_variance": features.mean_weight * features.unit**2 * records["quadratic"] / df,
        "log_likelihood": -0.5 * deviance,
        "mean_weights": features.mean_weight,
        "mean_values": features.mean,
        "n_observed": features.n_observed.astype(np.int64),
    }


def _is_ill_conditioned(structure: Structure, covariance: Floats, precision: Floats) -> Flags:
    """Of the coefficients' correlation matrix R. p tr(R^-1) bounds its condition number, and is cheaper."""
    variances = quadratic_forms(covariance, structure.from_basis)
    bound = variances.shape[1] * (variances * quadratic_forms(precision, structure.triangle.T)).sum(axis=1)
    suspect = np.isfinite(bound) & (bound > constants.MAX_COEFFICIENT_CONDITION)
    standardize = structure.from_basis / np.sqrt(variances[suspect, :, None])
    values = np.linalg.eigvalsh(standardize @ covariance[suspect] @ standardize.swapaxes(1, 2))
    suspect[suspect] = values[:, -1] > constants.MAX_COEFFICIENT_CONDITION * values[:, 0]
    return suspect


def _only_estimates(features: Features, found: Columns) -> Columns:
    points = found["_points"]
    return found | _estimates(features, features.evaluator(("coefficients",))(np.arange(len(points)), points))


def _estimates_and_df(features: Features, found: Columns) -> Columns:
    """The hat matrix projects X out under ML too. Its trace is p + sum g_k tr(P G_k)."""
    structure, points, codes = features.structure, found["_points"], found["_codes"]
    everyone, ratios, p = np.arange(len(points)), points[:, :, 0], len(structure.triangle)
    projected = features.evaluator(_FOR_TESTS, restricted=True)(everyone, points)
    records = projected if features.restricted else features.evaluator(_FOR_TESTS[:-1])(everyone, points)
    residual_df = criterion.residual_df(points, projected, features.n_observed - p)
    unscaled, variance = projected["covariance"], features.unit**2 * records["quadratic"] / features.df
    codes[_is_ill_conditioned(structure, unscaled, records["precision"])] = Status.ILL_CONDITIONED
    uncertainty, is_flat = satterthwaite(structure, points, records, features.df, unscaled, variance)
    codes[is_flat] = Status.UNIDENTIFIED
    codes[residual_df < 1] = Status.LOW_DF
    found |= {"residual_df": residual_df, "effective_df": p + (ratios * projected["traces"]).sum(axis=1)}
    found |= dict(zip(Uncertainty._fields[1:], uncertainty[1:], strict=True))
    return found | _estimates(features, records)


def _solve(
    design: Design, problem: Problem, hint: Floats | None, describe: Callable[[Features, Columns], Columns]
) -> Columns:
    """The fields of the result, from `describe` at each block's minima."""
    method, parts = "reml" if problem.restricted else "ml", {}

    def solve_block(block: slice, features: Features) -> None:
        found = _minimize(design, features, None if hint is None else hint[block])
        parts[block.start] = describe(features, found)

    problem.for_blocks(solve_block, f"Fitting mixed models by {method.upper()}")
    blocks = [parts[first] for first in sorted(parts)]
    columns = {name: np.concatenate([block.pop(name) for block in blocks]) for name in list(blocks[0])}
    variance = (columns["residual_variance"] / columns["mean_weights"])[:, None, None]
    covariances = tuple(variance * term.covariance(columns["_points"]) for term in problem.structure.terms)
    return dict(columns, design=design, method=method, random_covariances=covariances, _problem=problem)


def fit_mixed_model_means(
    values: ArrayLike,
    design: Design,
    weights: ArrayLike | None = None,
    method: str = "reml",
    n_threads: int | None = None,
) -> MixedModelEstimates:
    """`fit_mixed_model` without what only tests need, for precision weights and variance partitions."""
    validation.require_sample_order(design, values=values, weights=weights)
    problem = _problem(values, structure_of(design), weights, method, n_threads)
    return MixedModelEstimates(**_solve(design, problem, None, _only_estimates))


def fit_mixed_model(
    values: ArrayLike,
    design: Design,
    weights: ArrayLike | None = None,
    method: str = "reml",
    n_threads: int | None = None,
    *,
    start: MixedModelEstimates | None = None,
) -> MixedModelFit:
    """Fit the linear mixed model of `design` to every feature, as lme4's `lmer` would one by one.

    Args:
        values: (n_samples, n_features). A NaN is missing: that feature is fitted on its other values.
        design: With at least one random term.
        weights: Precision weights, (n_samples,) or (n_samples, n_features), finite and positive.
        method: "reml" or "ml".
        n_threads: The most threads to use, by default one per core. The results do not depend on it.
        start: An earlier fit of the same features and random terms, such as the one behind voom's
            weights. Starting from it saves time.

    Raises:
        TypeError: If an argument has the wrong type, or is a masked array.
        ValueError: If the shapes disagree, a value is infinite, a weight is not positive, or the design
            cannot be estimated or is past a limit.

    >>> import pandas as pd
    >>> samples = pd.DataFrame({"donor": list("aabbcc"), "time": [0, 1] * 3})
    >>> design = Design.from_formula("~ time + (1|donor)", samples)
    >>> fit = fit_mixed_model([[1.0], [2.0], [4.0], [6.0], [7.0], [10.0]], design)
    >>> fit.coefficients.round(3), fit.variance_components.round(3), fit.residual_variance.round(3)
    (array([[4., 2.]]), array([[12.]]), array([0.5]))
    """
    if not isinstance(start, MixedModelEstimates | None):
        raise TypeError(f"start must be an earlier mixed-model fit, got {type(start).__name__}")
    validation.require_sample_order(design, values=values, weights=weights)
    structure = structure_of(design)
    problem = _problem(values, structure, weights, method, n_threads)
    if start and (
        start.values.shape != problem.values.shape
        or [(term.first, term.size) for term in start._problem.structure.terms]
        != [(term.first, term.size) for term in structure.terms]
    ):
        raise InputError("start must be a fit of the same samples, features and random terms")
    require_mixed_model_limits(design, problem.values.shape[1])
    columns = _solve(design, problem, start._points if start else None, _estimates_and_df)
    covariance, *derivatives = (columns.pop(name) for name in Uncertainty._fields[1:])
    return MixedModelFit(**columns, _uncertainty=Uncertainty(covariance, covariance, *derivatives))
