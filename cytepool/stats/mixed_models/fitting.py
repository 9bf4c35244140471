"""Fit a mixed model to every feature."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Floats, Integers, Labels, unchanging
from cytepool.errors import InputError
from cytepool.formula import Design
from cytepool.runtime.threads import thread_count
from cytepool.stats.mixed_models.estimates import Columns, estimates, estimates_and_uncertainty
from cytepool.stats.mixed_models.evaluation import DEVIANCE
from cytepool.stats.mixed_models.features import Features, screen
from cytepool.stats.mixed_models.fits import MixedModelEstimates, MixedModelFit, fitted_values
from cytepool.stats.mixed_models.problem import Problem
from cytepool.stats.mixed_models.starts import first_guess, lowest_minima
from cytepool.stats.mixed_models.structure import (
    kenward_roger_is_within_limit,
    require_mixed_model_limits,
    structure_of,
)
from cytepool.stats.numerics import validation
from cytepool.stats.numerics.status import LABELS, Status


def _problem(values: ArrayLike, design: Design, weights: Any, method: str, n_threads: int | None) -> Problem:
    structure = structure_of(design)
    validation.require_sample_order(design, values=values, weights=weights)
    restricted = validation.choice(method, "method", ("reml", "ml")) == "reml"
    responses = validation.responses(values, len(structure.basis), n_threads)
    precision = validation.precision_weights(weights, responses.shape, n_threads)
    kept_weights = None if precision is None else unchanging(precision, weights)
    kept_values = unchanging(responses, values)
    return Problem(structure, kept_values, kept_weights, restricted, thread_count(n_threads))


def _minimize(
    design: Design, problem: Problem, features: Features, hint: Floats | None
) -> tuple[Floats, Integers]:
    """The theta of each feature's minimum, NaN if it has none, and its status."""
    structure, codes = features.structure, screen(design, features)
    thetas = (
        structure.thetas(np.full((len(codes), structure.n_components), np.nan))
        if hint is None
        else hint.copy()
    )
    shared = problem.log_determinant if len(features.weights) == 1 else None
    unknown = np.flatnonzero((codes == Status.OK) & np.isnan(thetas[:, 0, 0]))
    thetas[unknown] = first_guess(features, unknown, shared)
    which = np.flatnonzero(codes == Status.OK)
    thetas[which], _, codes[which], _ = lowest_minima(features, which, thetas[which], shared)
    thetas[codes != Status.OK] = np.nan
    return thetas, codes


def _solve(design: Design, problem: Problem, solve_block: Callable[[slice, Features], Columns]) -> Columns:
    method = "reml" if problem.restricted else "ml"
    columns = problem.collect(solve_block, f"Fitting mixed models by {method.upper()}")
    return dict(columns, design=design, method=method, _problem=problem)


def _with_uncertainty(
    design: Design, problem: Problem, find: Callable[[slice, Features], tuple[Floats, Integers]]
) -> MixedModelFit:
    """The fit at the thetas that `find` gives."""
    require_mixed_model_limits(design, problem.values.shape[1])
    adjust = problem.restricted and kenward_roger_is_within_limit(design)

    def solve_block(block: slice, features: Features) -> Columns:
        thetas, codes = find(block, features)
        return estimates_and_uncertainty(features, thetas, codes, adjust) | {"_codes": codes}

    return MixedModelFit(**_solve(design, problem, solve_block))


def fit_mixed_model_means(
    values: ArrayLike,
    design: Design,
    weights: ArrayLike | None = None,
    method: str = "reml",
    n_threads: int | None = None,
    *,
    fitted: Floats | None = None,
) -> MixedModelEstimates:
    """`fit_mixed_model` without what only tests need, for precision weights and variance partitions.

    Args:
        values, design, weights, method, n_threads: As for `fit_mixed_model`.
        fitted: An (n_samples, n_features) array to fill with the fitted values. That is quicker than asking
            for them later.

    Returns:
        Each feature's coefficients, variances and `status`.

    >>> import pandas as pd
    >>> design = Design.from_formula("~ (1|donor)", pd.DataFrame({"donor": list("aabb")}))
    >>> fit_mixed_model_means([[1.0], [2.0], [4.0], [7.0]], design).variance_components.round(3)
    array([[6.75]])
    """
    problem = _problem(values, design, weights, method, n_threads)
    names = (*DEVIANCE, "coefficients") + ("residuals",) * (fitted is not None)

    def solve_block(block: slice, features: Features) -> Columns:
        thetas, codes = _minimize(design, problem, features, None)
        records = features.evaluator(names)(np.arange(len(thetas)), thetas)
        if fitted is not None:
            fitted[:, block] = fitted_values(problem.values[:, block], features, records, codes)
        return estimates(features, thetas, records) | {"_codes": codes}

    return MixedModelEstimates(**_solve(design, problem, solve_block))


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

    Returns:
        Each feature's coefficients, variances and `status`, with what `fixed_effect_tests` needs.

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
    problem = _problem(values, design, weights, method, n_threads)
    if start and (
        start.values.shape != problem.values.shape
        or [(term.first, term.size) for term in start._problem.structure.terms]
        != [(term.first, term.size) for term in problem.structure.terms]
    ):
        raise InputError("start must be a fit of the same samples, genes and random terms")
    return _with_uncertainty(
        design,
        problem,
        lambda block, features: _minimize(design, problem, features, start._thetas[block] if start else None),
    )


def mixed_model_at(
    values: ArrayLike,
    design: Design,
    weights: ArrayLike | None,
    random_covariances: Sequence[Floats],
    residual_variance: Floats,
    status: Sequence[str] | Labels,
    *,
    method: str = "reml",
    n_threads: int | None = None,
) -> MixedModelFit:
    """Make a `MixedModelFit` again from its fields of these names, without searching for any minimum.

    Args:
        values, design, weights, method, n_threads: As for `fit_mixed_model`.
        random_covariances: For each random term, every feature's covariance matrix of its effects.
        residual_variance: (n_features,) the residual variances.
        status: Each feature's status in the earlier fit.

    Returns:
        The fit at those variances.

    Raises:
        ValueError: As `fit_mixed_model`, or if the estimates are not those of these features and terms.

    >>> import pandas as pd
    >>> design = Design.from_formula("~ (1|donor)", pd.DataFrame({"donor": list("aabb")}))
    >>> fit = fit_mixed_model([[1.0], [2.0], [4.0], [7.0]], design)
    >>> kept = fit.random_covariances, fit.residual_variance, fit.status
    >>> bool(np.allclose(mixed_model_at(fit.values, design, None, *kept).covariance, fit.covariance))
    True
    """
    problem = _problem(values, design, weights, method, n_threads)
    structure, count = problem.structure, problem.values.shape[1]
    code_of = {label: code for code, label in LABELS.items()}
    shapes = [(count,), (count,), *((count, term.size, term.size) for term in structure.terms)]
    given = list(map(np.shape, (status, residual_variance, *random_covariances)))
    if given != shapes or not set(status) <= set(code_of):
        raise InputError("The variances and statuses must be those of a fit of these genes and random terms")
    codes = np.array([code_of[label] for label in status])

    def find(block: slice, features: Features) -> tuple[Floats, Integers]:
        thetas = structure.thetas(np.zeros((len(features.unit), structure.n_components)))
        variance = (residual_variance[block] / features.mean_weight)[:, None, None]
        for term, covariance in zip(structure.terms, random_covariances, strict=True):
            to_whitened = np.linalg.inv(term.whitening)
            term.set_covariance(thetas, to_whitened @ (covariance[block] / variance) @ to_whitened.T)
        thetas[codes[block] >= Status.CONSTANT] = np.nan
        return thetas, codes[block]

    return _with_uncertainty(design, problem, find)
