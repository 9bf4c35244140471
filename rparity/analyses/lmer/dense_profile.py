"""A profile deviance by the textbook formulas and a general optimiser. It shares nothing with cytepool's."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from cytepool import stats
from cytepool.arrays import Floats
from rparity.dense import DenseModel


def _deviance(model: DenseModel, theta: Floats, column: int | None, value: float) -> float:
    """At the variances and covariances `theta`, with any coefficient `column` held at `value`."""
    x, y = model.x, model.y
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
    model = DenseModel.of(fit, 0)
    entries = [(t, i, j) for t, size in enumerate(model.sizes) for j in range(size) for i in range(j, size)]
    sigma, count = np.sqrt(fit.residual_variance[0]), len(entries)
    spreads = [np.sqrt(np.diag(each[0])) for each in fit.random_covariances]
    noise = [sigma / np.sqrt((term.matrix**2).mean(axis=0)) / 3 for term in fit.design.random_terms]
    units = np.array([*(spreads[t][i] + noise[t][i] if i == j else 1 for t, i, j in entries), sigma])
    bounds = [*((0, np.inf) if i == j else (-1, 1) for _, i, j in entries), (1e-3, np.inf)]
    orders = [np.arange(size) for size in model.sizes]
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
        parameters, theta = iter(scaled * units), []
        for size, order in zip(model.sizes, orders, strict=True):
            covariance = _covariance(size, lambda: next(parameters))[
                np.ix_(np.argsort(order), np.argsort(order))
            ]
            theta += list(covariance[np.triu_indices(size)])
        theta.append(next(parameters) ** 2 / fit.mean_weights[0])
        return _deviance(model, np.array(theta), row - count - 1 if row > count else None, value)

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
