"""A profile deviance by the textbook formulas and a general optimiser, to check cytepool's search by."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from cytepool import stats
from cytepool.arrays import Floats
from rparity.dense import DenseModel

_MOST_DENSE_ROWS = 200


def _deviance_of_many_rows(
    fit: stats.MixedModelEstimates,
    covariances: list[Floats],
    variance: float,
    column: int | None,
    value: float,
) -> float:
    """As `_deviance`, from cytepool's likelihood at given variances, which is itself compared with R's."""
    moved = stats.mixed_model_at(
        fit.values,
        fit.design,
        fit.weights,
        [each[None] for each in covariances],
        np.array([variance]),
        ["ok"],
        method="ml",
    )
    ratio = moved.residual_variance[0] / variance  # It has chosen the best scale for the variances.
    rise = (
        0
        if column is None
        else (moved.coefficients[0, column] - value) ** 2 / moved.covariance[0, column, column]
    )
    return float(-2 * moved.log_likelihood[0] + len(fit.values) * (ratio - 1 - np.log(ratio)) + rise * ratio)


def _deviance(
    model: DenseModel, covariances: list[Floats], variance: float, column: int | None, value: float
) -> float:
    """At these variances of the terms and the errors, with any coefficient `column` held at `value`."""
    x, y = model.x, model.y
    theta = np.concatenate([*(each[np.triu_indices(len(each))] for each in covariances), [variance]])
    if column is not None:
        x, y = np.delete(x, column, axis=1), y - value * x[:, column]
    try:
        root = np.linalg.cholesky(np.tensordot(theta, model.g, 1))
    except np.linalg.LinAlgError:
        return 1e10
    triangle = np.diag(np.asarray(np.linalg.qr(np.linalg.solve(root, np.column_stack([x, y])), mode="r")))
    logs = np.log(np.diag(root) ** 2).sum() + model.reml * np.log(triangle[:-1] ** 2).sum()
    return float(logs + triangle[-1] ** 2 + model.df * np.log(2 * np.pi))


def profile_rise(fit: stats.MixedModelEstimates, row: int, value: float) -> float:
    """How far the least deviance rises if the parameter in this row of `confint` is held at `value`.

    The search runs over standard deviations and partial correlations, from three starts.
    A correlation is held by making its first effect the first of its term, where it is no longer partial.
    """
    sizes = [term.matrix.shape[1] for term in fit.design.random_terms]
    model = DenseModel.of(fit, 0) if len(fit.values) <= _MOST_DENSE_ROWS else None
    entries = [(t, i, j) for t, size in enumerate(sizes) for j in range(size) for i in range(j, size)]
    sigma, count = np.sqrt(fit.residual_variance[0]), len(entries)
    spreads = [np.sqrt(np.diag(each[0])) for each in fit.random_covariances]
    noise = [sigma / np.sqrt((term.matrix**2).mean(axis=0)) / 3 for term in fit.design.random_terms]
    units = np.array([*(spreads[t][i] + noise[t][i] if i == j else 1 for t, i, j in entries), sigma])
    bounds = [*((0, np.inf) if i == j else (-1, 1) for _, i, j in entries), (1e-3, np.inf)]
    orders = [np.arange(size) for size in sizes]
    held = row
    if row < count:
        term, i, j = entries[row]
        orders[term] = np.array(list(dict.fromkeys([j, i, *orders[term]])))
        held = entries.index((term, 1, 0)) if i != j else entries.index((term, 0, 0))
        units = np.array(
            [
                *(
                    units[entries.index((t, orders[t][a], orders[t][a]))] if a == b else 1
                    for t, a, b in entries
                ),
                sigma,
            ]
        )
    if held <= count:
        bounds[held] = (value / units[held],) * 2

    def deviance(scaled: Floats) -> float:
        parameters, covariances = iter(scaled * units), []
        for size, order in zip(sizes, map(np.argsort, orders), strict=True):
            covariances.append(_covariance(size, lambda: next(parameters))[np.ix_(order, order)])
        variance, column = next(parameters) ** 2, row - count - 1 if row > count else None
        if model is None:
            return _deviance_of_many_rows(fit, covariances, variance, column, value)
        return _deviance(model, covariances, variance / fit.mean_weights[0], column, value)

    is_spread = np.array([*(i == j for _, i, j in entries), True])
    starts = (np.where(is_spread, spread, angle) for spread, angle in ((0.8, 0), (0.3, 0.7), (2, -0.7)))
    least = min(
        minimize(deviance, np.clip(start, *np.transpose(bounds)), bounds=bounds, tol=1e-12).fun
        for start in starts
    )
    return float(least + 2 * fit.log_likelihood[0])


def _covariance(size: int, take: Callable[[], float]) -> Floats:
    """From a lower triangle, by columns, of standard deviations and partial correlations."""
    factor, spreads, left = np.zeros((size, size)), np.empty(size), np.ones(size)
    for j in range(size):
        spreads[j], factor[j, j] = take(), np.sqrt(left[j])
        for i in range(j + 1, size):
            factor[i, j] = take() * np.sqrt(left[i])
            left[i] = max(left[i] - factor[i, j] ** 2, 0)
    return np.outer(spreads, spreads) * (factor @ factor.T)
