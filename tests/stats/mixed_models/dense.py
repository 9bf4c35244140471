"""The textbook formulas with n x n matrices, for one feature: the solver's reference without R."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.optimize import minimize


class DenseModel:
    """V = sum_k theta_k G_k, over each variance and covariance of each term, and last W^-1."""

    def __init__(self, design, y, weights, reml=True):
        seen = ~np.isnan(y)
        self.x, self.y, self.reml = design.matrix[seen], y[seen], reml
        self.weights = (weights / weights.mean())[seen]
        self.sizes = [term.matrix.shape[1] for term in design.random_terms]
        self.g = []
        for term in design.random_terms:
            z, same = term.matrix[seen], term.codes[seen, None] == term.codes[seen]
            for a, b in combinations_with_replacement(range(z.shape[1]), 2):
                outer = np.outer(z[:, a], z[:, b])
                self.g.append(same * (outer if a == b else outer + outer.T))
        self.g = np.array([*self.g, np.diag(1 / self.weights)])

    @staticmethod
    def parameters(covariances, residual):
        return np.array([*np.concatenate([c[np.triu_indices(len(c))] for c in covariances]), residual])

    def parameters_of(self, fit, feature):
        residual = fit.residual_variance[feature] / fit.mean_weights[feature]
        return self.parameters([c[feature] for c in fit.random_covariances], residual)

    def matrices(self, theta):
        """V^-1, Phi and P."""
        inverse = np.linalg.inv(np.tensordot(theta, self.g, 1))
        phi = np.linalg.inv(self.x.T @ inverse @ self.x)
        return inverse, phi, inverse - inverse @ self.x @ phi @ self.x.T @ inverse

    def deviance(self, theta, profiled=False):
        inverse, phi, p = self.matrices(theta)
        df = len(self.y) - self.reml * self.x.shape[1]
        determinants = -np.linalg.slogdet(inverse)[1] - self.reml * np.linalg.slogdet(phi)[1]
        quadratic = self.y @ p @ self.y
        return (
            determinants
            + df * np.log(2 * np.pi)
            + (df * (1 + np.log(quadratic / df)) if profiled else quadratic)
        )

    def lowest_deviance(self, rng, n_starts):
        """By a general-purpose minimiser over Cholesky factors, from random starts."""

        def objective(flat):
            factors, used = [], 0
            for size in self.sizes:
                factors.append(np.zeros((size, size)))
                factors[-1][np.tril_indices(size)] = flat[used : used + size * (size + 1) // 2]
                used += size * (size + 1) // 2
            return self.deviance(self.parameters([f @ f.T for f in factors], 1.0), profiled=True)

        return min(minimize(objective, rng.normal(size=len(self.g) - 1)).fun for _ in range(n_starts))

    def estimates(self, theta):
        inverse, phi, p = self.matrices(theta)
        root = self.weights**-0.5
        smoother = theta[-1] * root[:, None] * p * root
        return {
            "coefficients": phi @ self.x.T @ inverse @ self.y,
            "covariance": phi,
            "residuals": theta[-1] * p @ self.y / self.weights,
            "hat_values": 1 - np.diag(smoother),
            "residual_df": (smoother**2).sum(),
            "effective_df": len(self.y) - np.trace(smoother),
            "log_likelihood": -self.deviance(theta) / 2,
        }

    def _cholesky_derivatives(self, theta):
        """The Jacobian and second derivatives of theta in lme4's kind of parameters, at zero too."""
        first, second, used = np.zeros((len(theta),) * 2), np.zeros((len(theta),) * 3), 0
        for size in [*self.sizes, 1]:
            upper, span = np.triu_indices(size), slice(used, used + size * (size + 1) // 2)
            covariance = np.zeros((size, size))
            covariance[upper] = theta[span]
            values, vectors = np.linalg.eigh(covariance, UPLO="U")
            values[values < 1e-13 * values.max()] = 0
            factor = np.linalg.qr((vectors * np.sqrt(values)).T[::-1], mode="r").T
            units = [np.outer(*np.eye(size)[[i, j]]) for i, j in zip(*np.tril_indices(size), strict=True)]
            for i, unit in enumerate(units, used):
                first[span, i] = (unit @ factor.T + factor @ unit.T)[upper]
                for j, other in enumerate(units, used):
                    second[span, i, j] = (unit @ other.T + other @ unit.T)[upper]
            used = span.stop
        return first, second

    def satterthwaite(self, theta, contrasts):
        inverse, phi, p = self.matrices(theta)
        traced, gpy = (p if self.reml else inverse) @ self.g, self.g @ p @ self.y
        slope = np.einsum("kii->k", traced) - gpy @ p @ self.y
        hessian = 2 * gpy @ p @ gpy.T - np.einsum("kij,lji->kl", traced, traced)
        first, second = self._cholesky_derivatives(theta)
        hessian = first.T @ hessian @ first + np.tensordot(slope, second, 1)
        through = inverse @ self.x @ phi @ contrasts.T
        gradient = first.T @ np.einsum("ic,kij,jc->kc", through, self.g, through)
        variance = np.diag(contrasts @ phi @ contrasts.T)
        return np.sqrt(variance), variance**2 / np.diag(gradient.T @ np.linalg.solve(hessian, gradient))

    def kenward_roger(self, theta, contrasts, weighted):
        """Standard errors, df and the adjusted covariance."""
        phi = self.matrices(theta)[1]
        g = self.g if weighted else np.array([*self.g[:-1], np.eye(len(self.y))])
        inverse = np.linalg.inv(np.tensordot(theta, g, 1))
        left = g @ inverse @ self.x
        p = -self.x.T @ inverse @ left
        q = np.einsum("kia,ij,ljb->klab", left, inverse, left, optimize=True)
        p_phi_p = p[:, None] @ phi @ p
        information = np.einsum("kij,lji->kl", inverse @ g, inverse @ g)
        c = 2 * np.linalg.inv(information + np.einsum("ab,klba->kl", phi, p_phi_p - 2 * q))
        adjusted = phi + 2 * phi @ np.tensordot(c, q - p_phi_p) @ phi
        gradient = np.einsum("ca,kab,cb->kc", contrasts @ phi, p, contrasts @ phi)
        df = 2 * np.diag(contrasts @ phi @ contrasts.T) ** 2 / np.diag(gradient.T @ c @ gradient)
        return np.sqrt(np.abs(np.diag(contrasts @ adjusted @ contrasts.T))), df, adjusted
