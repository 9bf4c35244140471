"""One gene's mixed model by the textbook formulas, with n x n matrices. It shares nothing with the solver."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag, orth

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.formula import Design, RandomTerm


def z_matrix(term: RandomTerm) -> Floats:
    """The term's columns of Z, level by level."""
    indicators = term.codes[:, None] == np.arange(len(term.levels))
    return (indicators[:, :, None] * term.matrix[:, None, :]).reshape(len(term.codes), -1)


@dataclass(frozen=True, eq=False)
class Point:
    """lme4's parameters. A term's covariance is `variance` L L', and `entries` has each L by columns."""

    variance: float
    entries: Floats


class Uncertainty(NamedTuple):
    """The covariance of the coefficients, and how well it is known.

    `gradient` holds the derivatives of `unadjusted` in the variance parameters, whose covariance is `spread`.
    """

    covariance: Floats
    unadjusted: Floats
    gradient: Floats
    spread: Floats

    def standard_errors(self, contrasts: Floats) -> Floats:
        """Of each row of `contrasts`."""
        return np.sqrt(np.abs(np.diag(contrasts @ self.covariance @ contrasts.T)))

    def df(self, contrasts: Floats) -> Floats:
        """2 v^2 / var(v), for the variance v of each row."""
        slopes = np.einsum("ca,kab,cb->kc", contrasts, self.gradient, contrasts)
        return (
            2
            * np.diag(contrasts @ self.unadjusted @ contrasts.T) ** 2
            / np.diag(slopes.T @ self.spread @ slopes)
        )

    def component_df(self, contrasts: Floats, rank: int) -> Floats:
        """The df of an F-test's uncorrelated components. Tied ones get those that no rotation changes."""
        rows = contrasts / self.standard_errors(contrasts)[:, None]
        values, vectors = (each[..., -rank:] for each in np.linalg.eigh(rows @ self.covariance @ rows.T))
        df = []
        for space in np.split(vectors.T @ rows, 1 + np.flatnonzero(np.diff(values) > 1e-8 * values[-1])):
            whitened = np.linalg.solve(np.linalg.cholesky(space @ self.unadjusted @ space.T), space)
            slopes = whitened @ self.gradient @ whitened.T
            df += list(2 / np.linalg.eigvalsh(np.einsum("kl,kab,lbc->ac", self.spread, slopes, slopes)))
        return np.array(df)


class DenseModel:
    """y = X beta + Z u + e for the values that are `seen`, with weights of mean 1.

    V = sum_k theta_k G_k, over each variance and covariance of each term, and last the residual's W^-1.
    """

    def __init__(self, design: Design, y: Floats, weights: Floats, reml: bool = True) -> None:
        self.seen = seen = ~np.isnan(y)
        self.x, self.y, self.reml = design.matrix[seen], y[seen], reml
        self.weights = (weights / weights.mean())[seen]
        self.df = len(self.y) - reml * self.x.shape[1]
        self.sizes = [term.matrix.shape[1] for term in design.random_terms]
        self.z = [z_matrix(term)[seen] for term in design.random_terms]
        g = []
        for term, size in zip(design.random_terms, self.sizes, strict=True):
            z, same = term.matrix[seen].T, term.codes[seen, None] == term.codes[seen]
            for a, b in zip(*np.triu_indices(size), strict=True):
                g.append(same * (np.outer(z[a], z[b]) + (a != b) * np.outer(z[b], z[a])))
        self.g = np.array([*g, np.diag(1 / self.weights)])

    @classmethod
    def of(cls, fit: stats.MixedModelEstimates, gene: int) -> Self:
        """The model behind one gene of a fit."""
        weights = np.broadcast_to(1.0 if fit.weights is None else fit.weights, fit.values.shape)
        return cls(fit.design, fit.values[:, gene], weights[:, gene], fit.method == "reml")

    def parameters_of(self, fit: stats.MixedModelEstimates, gene: int) -> Point:
        """Where a fit put this gene."""
        variance = fit.residual_variance[gene] / fit.mean_weights[gene]
        upper = [each[gene][np.triu_indices(each.shape[1])] for each in fit.random_covariances]
        return self.point(np.concatenate([*upper, [variance]]))

    def point(self, theta: Floats) -> Point:
        """The point with these variances and covariances, or one close by if they are not possible."""
        factors = [_cholesky(each + np.tril(each, -1).T) for each in self._lower(theta[:-1] / theta[-1])]
        return Point(theta[-1], np.concatenate([each.T[np.triu_indices(len(each))] for each in factors]))

    def covariances(self, point: Point) -> list[Floats]:
        """That of each random term."""
        return [point.variance * each @ each.T for each in self._lower(point.entries)]

    def theta(self, point: Point) -> Floats:
        """The inverse of `point`."""
        upper = [each[np.triu_indices(len(each))] for each in self.covariances(point)]
        return np.concatenate([*upper, [point.variance]])

    def _lower(self, entries: Floats) -> list[Floats]:
        factors, left = [np.zeros((size, size)) for size in self.sizes], iter(entries)
        for factor in factors:
            for column, row in zip(*np.triu_indices(len(factor)), strict=True):
                factor[row, column] = next(left)
        return factors

    def _whitened(self, entries: Floats) -> tuple[Floats, Floats, Floats, float]:
        """At a variance of 1: K with K'K = V^-1; Q and R of KX; and the criterion's log determinants."""
        roots = [
            (z.reshape(-1, len(factor)) @ factor).reshape(z.shape)
            for z, factor in zip(self.z, self._lower(entries), strict=True)
        ]
        upper = np.linalg.qr(np.hstack([*roots, np.diag(self.weights**-0.5)]).T, mode="r")
        whitening = np.linalg.inv(upper).T
        basis, triangle = np.linalg.qr(whitening @ self.x, mode="complete")
        logs = np.log(np.diag(upper) ** 2).sum() + self.reml * np.log(np.diag(triangle) ** 2).sum()
        return whitening, basis, triangle[: self.x.shape[1]], logs

    def profile(self, entries: Floats) -> tuple[Point, float]:
        """The point with the best variance for these entries, and the criterion there."""
        whitening, basis, triangle, logs = self._whitened(entries)
        residuals = basis[:, len(triangle) :].T @ (whitening @ self.y)
        variance = residuals @ residuals / self.df
        return Point(variance, entries), logs + self.df * (1 + np.log(2 * np.pi * variance))

    def deviance(self, point: Point) -> float:
        """-2 log-likelihood, restricted under REML."""
        best, lowest = self.profile(point.entries)
        ratio = best.variance / point.variance
        return lowest + self.df * (ratio - 1 - np.log(ratio))

    def matrices(self, point: Point) -> tuple[Floats, Floats, Floats, Floats]:
        """V^-1; Phi = (X'V^-1 X)^-1; P; and Phi X'V^-1, which takes y to the coefficients."""
        whitening, basis, triangle, _ = self._whitened(point.entries)
        root, (fixed, rest) = np.linalg.inv(triangle), np.split(basis.T @ whitening, [len(triangle)])
        inverse, p = whitening.T @ whitening / point.variance, rest.T @ rest / point.variance
        return inverse, point.variance * root @ root.T, p, root @ fixed

    def estimates(self, point: Point) -> dict[str, Any]:
        """What a fit holds, under its names."""
        _, phi, p, loadings = self.matrices(point)
        smoother = point.variance * p / np.sqrt(np.outer(self.weights, self.weights))
        return {
            "coefficients": loadings @ self.y,
            "covariance": phi,
            "residuals": point.variance * p @ (self.y - self.x @ (loadings @ self.y)) / self.weights,
            "hat_values": 1 - np.diag(smoother),
            "residual_df": (smoother**2).sum(),
            "effective_df": len(self.y) - np.trace(smoother),
            "log_likelihood": -self.deviance(point) / 2,
        }

    def uncertainty(self, point: Point, ddf: str, *, stationary: bool = True) -> Uncertainty:
        """By one of cytepool's methods, or by "lmerTest": Satterthwaite's, with numerical derivatives.

        Satterthwaite's formula is for an optimum. If `stationary`, any slope that the search left is ignored.
        """
        if ddf in ("satterthwaite", "lmerTest"):
            return self._satterthwaite(point, ddf == "lmerTest", stationary)
        return self._kenward_roger(point, weighted=ddf == "kenward-roger-weighted")

    def _satterthwaite(self, point: Point, numerical: bool, stationary: bool) -> Uncertainty:
        """The parameters are the entries and sigma, as in lmerTest. Their covariance is 2 / Hessian."""
        inverse, phi, p, loadings = self.matrices(point)
        first, second = self._theta_derivatives(point)
        if numerical:
            at = np.append(point.entries, np.sqrt(point.variance))
            values, vectors = np.linalg.eigh(_hessian(lambda x: self.deviance(Point(x[-1] ** 2, x[:-1])), at))
            spread = 2 * (vectors / np.where(values > 1e-8, values, np.inf)) @ vectors.T
        else:
            py = p @ self.y
            traced, gpy = (p if self.reml else inverse) @ self.g, self.g @ py
            hessian = first.T @ (2 * gpy @ p @ gpy.T - np.einsum("kij,lji->kl", traced, traced)) @ first
            slope, free = np.einsum("kii->k", traced) - gpy @ py, first[:, first.any(axis=0)]
            if stationary:
                directions = orth(free / np.linalg.norm(free, axis=0))
                slope -= directions @ (directions.T @ slope)
            spread = 2 * _pseudo_inverse(hessian + np.tensordot(slope, second, 1))
        return Uncertainty(phi, phi, np.tensordot(first.T, loadings @ self.g @ loadings.T, 1), spread)

    def _theta_derivatives(self, point: Point) -> tuple[Floats, Floats]:
        """The first and second derivatives of theta = sigma^2 (t(entries), 1), where t is quadratic."""
        size, sigma = len(point.entries), np.sqrt(point.variance)
        units, curvature = [self._lower(row) for row in np.eye(size)], np.zeros((size + 1, size, size))
        for (i, left), (j, right) in product(enumerate(units), repeat=2):
            both = [(a @ b.T + b @ a.T)[np.triu_indices(len(a))] for a, b in zip(left, right, strict=True)]
            curvature[:-1, i, j] = np.concatenate(both)
        slope, t = curvature @ point.entries, self.theta(point) / point.variance
        second = np.array(
            [block_diag(sigma**2 * each, 2 * value) for each, value in zip(curvature, t, strict=True)]
        )
        second[:, -1, :-1] = second[:, :-1, -1] = 2 * sigma * slope
        return np.column_stack([sigma**2 * slope, 2 * sigma * t]), second

    def _kenward_roger(self, point: Point, weighted: bool) -> Uncertainty:
        """Unless it is `weighted`, it is dream's form, where only Phi knows the weights."""
        phi = self.matrices(point)[1]
        g = self.g if weighted else np.array([*self.g[:-1], np.eye(len(self.y))])
        inverse = np.linalg.inv(np.tensordot(self.theta(point), g, 1))
        left, traced = g @ inverse @ self.x, inverse @ g
        p = -self.x.T @ inverse @ left
        q = left.swapaxes(1, 2)[:, None] @ (inverse @ left)
        p_phi_p = p[:, None] @ phi @ p
        information = np.einsum("kij,lji->kl", traced, traced) + np.einsum(
            "ab,klba->kl", phi, p_phi_p - 2 * q
        )
        spread = 2 * _pseudo_inverse(information)
        return Uncertainty(
            phi + 2 * phi @ np.tensordot(spread, q - p_phi_p) @ phi, phi, phi @ p @ phi, spread
        )

    def boundary_bias(self, point: Point, contrasts: Floats) -> Floats:
        """The change in each contrast's variance along one step of Fisher's scoring, free of any bound."""
        _, _, p, loadings = self.matrices(point)
        pg, through = p @ self.g, contrasts @ loadings
        score = self.y @ pg @ p @ self.y - np.einsum("kii->k", pg)
        step = _pseudo_inverse(np.einsum("kij,lji->kl", pg, pg)) @ score
        return np.diag(through @ np.tensordot(step, self.g, 1) @ through.T)

    def lowest_deviance(
        self, rng: Any, n_starts: int, sizes: Sequence[float] = (), enough: float = -np.inf
    ) -> float:
        """By a general-purpose minimiser, from random starts, until one is low `enough`.

        With `sizes`, the entries are held to each length in turn, which follows a valley out to sigma = 0.
        """
        from scipy.optimize import minimize

        def criterion(entries: Floats, size: float) -> float:
            return self.profile(entries * (size / np.linalg.norm(entries) if size else 1))[1]

        lowest = np.inf
        for start in rng.normal(size=(n_starts, len(self.g) - 1)):
            for size in sizes or [0]:
                found = minimize(criterion, start, args=(size,))
                start = found.x
            lowest = min(lowest, found.fun)
            if lowest <= enough:
                break
        return lowest

    def can_turn(self, point: Point) -> bool:
        """Whether an L has all but a zero early on its diagonal, so that others give its covariance."""
        return any(
            (np.abs(np.diag(each)[:-1]) < 1e-3 * np.abs(each).max()).any()
            for each in self._lower(point.entries)
        )

    def spare_parameters(self) -> int:
        """How many variance parameters are beyond the rank of their matrices G."""
        scaled = np.array([matrix / (np.linalg.norm(matrix) or 1) for matrix in self.g])
        if self.reml:
            residual_space = np.linalg.qr(self.x, mode="complete")[0][:, self.x.shape[1] :]
            scaled = residual_space.T @ scaled @ residual_space
        return len(scaled) - int(np.linalg.matrix_rank(scaled.reshape(len(scaled), -1), tol=1e-10))


def f_test_df(df: Floats) -> Floats:
    """lmerTest's df of an F-test, from those of its independent contrasts along the last axis."""
    with np.errstate(all="ignore"):
        combined = np.where(df.min(axis=-1) <= 2, 2, 2 + 1 / (1 / (df - 2)).mean(axis=-1))
        return np.where(np.ptp(df, axis=-1) < 1e-8, df.mean(axis=-1), combined)


def _cholesky(covariance: Floats) -> Floats:
    """The lower factor, without pivoting, of a matrix that may be singular."""
    left, lower = covariance.copy(), np.zeros(covariance.shape)
    for k in range(len(left)):
        if left[k, k] > 1e-12 * abs(covariance[k, k]):
            lower[k:, k] = left[k:, k] / np.sqrt(left[k, k])
            left -= np.outer(lower[:, k], lower[:, k])
    return lower


def _pseudo_inverse(matrix: Floats) -> Floats:
    """One that the parameters' units do not change."""
    units = np.sqrt(np.abs(np.diag(matrix)))
    both = np.outer(*[1 / np.where(units > 0, units, np.inf)] * 2)
    return np.linalg.pinv(matrix * both, rcond=1e-12, hermitian=True) * both


def _hessian(function: Callable[[Floats], float], at: Floats) -> Floats:
    """By central differences and Richardson's extrapolation, at the settings in the help of R's numDeriv."""
    steps, centre, estimates = 0.1 * np.abs(at) + 1e-4 * (np.abs(at) < 1.781e-5), function(at), []
    for moves in (np.diag(steps / 2**level) for level in range(4)):
        along = [function(at + move) + function(at - move) - 2 * centre for move in moves]
        changes = np.diag(along)
        for i, j in combinations(range(len(at)), 2):
            across = function(at + moves[i] + moves[j]) + function(at - moves[i] - moves[j]) - 2 * centre
            changes[i, j] = changes[j, i] = (across - along[i] - along[j]) / 2
        estimates.append(changes / np.outer(np.diag(moves), np.diag(moves)))
    table = np.array(estimates)
    for power in (4, 16, 64):
        table = (power * table[1:] - table[:-1]) / (power - 1)
    return table[0]
