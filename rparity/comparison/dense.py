"""One gene's mixed model by the textbook formulas, which share nothing with cytepool's solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from typing import Self

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from cytepool.formula import RandomTerm


def z_matrix(term: RandomTerm) -> Floats:
    """The term's columns of Z, level by level."""
    indicators = term.codes[:, None] == np.arange(len(term.levels))
    return (indicators[:, :, None] * term.matrix[:, None, :]).reshape(len(term.codes), -1)


@dataclass(frozen=True, eq=False)
class DenseModel:
    """y = X beta + Z u + e for the samples that are `seen`. The variances of e go as 1 / weights."""

    seen: Flags
    y: Floats
    x: Floats
    weights: Floats
    terms: tuple[RandomTerm, ...]
    restricted: bool

    @classmethod
    def of(cls, fit: stats.MixedModelEstimates, gene: int) -> Self:
        """The model behind one gene of a fit."""
        seen = ~np.isnan(fit.values[:, gene])
        weights = np.broadcast_to(1.0 if fit.weights is None else fit.weights, fit.values.shape)[seen, gene]
        design = fit.design
        return cls(
            seen,
            fit.values[seen, gene],
            design.matrix[seen],
            weights,
            design.random_terms,
            fit.method == "reml",
        )

    def profile(self, variance: float, roots: Sequence[Floats]) -> tuple[float, float, Floats]:
        """For V = c (variance / weights + sum Z root root' Z'): the criterion at the best c, c, and e."""
        noise = variance / self.weights
        factors = [np.diag(np.sqrt(noise))]
        for term, root in zip(self.terms, roots, strict=True):
            factors.append((z_matrix(term)[self.seen].reshape(-1, len(root)) @ root).reshape(len(noise), -1))
        lower = np.transpose(np.linalg.qr(np.hstack(factors).T, mode="r"))  # V = lower lower'
        basis, triangle = np.linalg.qr(np.linalg.solve(lower, self.x))
        whitened = np.linalg.solve(lower, self.y)
        whitened -= basis @ (basis.T @ whitened)
        df = len(self.y) - self.restricted * self.x.shape[1]
        scale = whitened @ whitened / df
        determinants = (
            np.log(np.diag(lower) ** 2).sum() + self.restricted * np.log(np.diag(triangle) ** 2).sum()
        )
        return (
            determinants + df * (1 + np.log(2 * np.pi * scale)),
            scale,
            noise * np.linalg.solve(lower.T, whitened),
        )

    def criterion_without_noise(self, target: float) -> float:
        """A criterion that is reached as sigma goes to zero: the lowest found, or one below `target`."""
        from scipy.optimize import minimize

        sizes = [term.matrix.shape[1] for term in self.terms]
        ends = np.cumsum([size**2 for size in sizes])

        def criterion(entries: Floats, noise: float) -> float:
            blocks = np.split(entries / np.linalg.norm(entries), ends[:-1])
            roots = [block.reshape(size, size) for block, size in zip(blocks, sizes, strict=True)]
            return self.profile(noise * self.weights.mean(), roots)[0]

        lowest = np.inf
        for start in np.random.RandomState(0).normal(size=(8, ends[-1])):
            for noise in (1e-4, 1e-7, 1e-10, 1e-14):  # The valley narrows, so each search starts the next.
                found = minimize(criterion, start, args=(noise,), method="BFGS")
                start = found.x
                lowest = min(lowest, found.fun) if noise <= 1e-10 else lowest
            if lowest <= target:
                break
        return lowest

    def spare_parameters(self) -> int:
        """V is linear in the variance parameters: how many are beyond the rank of their matrices."""
        matrices = [np.diag(1 / self.weights)]
        for term in self.terms:
            same = np.equal.outer(term.codes[self.seen], term.codes[self.seen])
            pairs = combinations_with_replacement(term.matrix[self.seen].T, 2)
            matrices += [same * _both_ways(a, b) for a, b in pairs]
        scaled = np.array([matrix / (np.linalg.norm(matrix) or 1) for matrix in matrices])
        if self.restricted:
            residual_space = np.linalg.qr(self.x, mode="complete")[0][:, self.x.shape[1] :]
            scaled = residual_space.T @ scaled @ residual_space
        return len(scaled) - int(np.linalg.matrix_rank(scaled.reshape(len(scaled), -1), tol=1e-10))

    def satterthwaite_df(
        self, variance: float, covariances: Sequence[Floats], contrasts: Floats
    ) -> tuple[Floats, float]:
        """The df from exact derivatives, and the factor by which they magnify errors of differencing.

        Steps of a fixed share of each parameter are too long in a narrow valley, and drown in rounding
        where the criterion hardly depends on a small parameter.
        """
        v = np.diag(variance / self.weights)
        first, second, parameters = [v], {}, [1.0]
        for term, covariance in zip(self.terms, covariances, strict=True):
            same = np.equal.outer(term.codes[self.seen], term.codes[self.seen])
            z, start = term.matrix[self.seen].T, len(first)
            lower = _cholesky(covariance)
            loaded = lower.T @ z
            v = v + same * (loaded.T @ loaded)
            entries = list(zip(*np.tril_indices(len(z)), strict=True))
            first += [same * _both_ways(z[row], loaded[column]) for row, column in entries]
            parameters += [lower[entry] for entry in entries]
            for (i, (a, b)), (j, (c, d)) in product(enumerate(entries, start), repeat=2):
                if b == d:
                    second[i, j] = same * _both_ways(z[a], z[c])
        inverse = np.linalg.inv(v)
        phi = np.linalg.inv(self.x.T @ inverse @ self.x)
        loadings = contrasts @ phi @ self.x.T @ inverse
        p = inverse - inverse @ self.x @ phi @ self.x.T @ inverse
        py, pv = p @ self.y, p @ np.array(first)
        hessian = 2 * (np.array(first) @ py) @ (pv @ py).T - np.einsum("iab,jba->ij", pv, pv)
        for place, matrix in second.items():
            hessian[place] += (p * matrix).sum() - py @ matrix @ py
        units = np.sqrt(np.abs(np.diag(hessian))).clip(1e-150)
        hessian /= np.outer(units, units)
        gradients = np.einsum("ca,iab,cb->ci", loadings, np.array(first), loadings) / units
        spread = np.einsum("ci,ij,cj->c", gradients, np.linalg.pinv(hessian), gradients)
        condition, curvatures = np.linalg.cond(hessian), (units * parameters) ** 2
        magnification = condition * (condition + 1 / curvatures[np.array(parameters) != 0].min())
        return np.einsum("cp,pq,cq->c", contrasts, phi, contrasts) ** 2 / spread, float(magnification)


def _both_ways(a: Floats, b: Floats) -> Floats:
    return np.outer(a, b) + np.outer(b, a)


def _cholesky(covariance: Floats) -> Floats:
    """The lower factor, without pivoting, of a matrix that may be singular."""
    left, lower = covariance.copy(), np.zeros(covariance.shape)
    for k in range(len(left)):
        if left[k, k] > 1e-12 * covariance[k, k]:
            lower[k:, k] = left[k:, k] / np.sqrt(left[k, k])
            left -= np.outer(lower[:, k], lower[:, k])
    return lower
