"""The cluster-robust variance of a contrast, with Bell and McCaffrey's (2002) degrees of freedom.

Each cluster's rows are first whitened by their own fitted covariance, which leaves least squares with unit
errors. The columns U are those of X and of any random terms that cross the clusters. The effects of those
are scaled to variance 1, so M = (U'U + their identity)^-1. A contrast l is then estimated by a'y, with
a = U M l, and each cluster c has a score a_c'e_c in the residuals e. Features lie along the last axis.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.runtime.compiled import kernel
from cytepool.stats.linear_models.fits import LinearModelFit
from cytepool.stats.mixed_models import MixedModelFit
from cytepool.stats.numerics.small_matrices import inverses
from cytepool.stats.sandwich.clusters import Clusters

_LEAST_RESIDUAL_SHARE = 1e-6
"""A score that keeps less of its variance belongs to a cluster that the model reproduces, and is left out."""

_RIDGE = 1e-10
"""Added to U'U for a feature whose observed values leave some coefficients open."""


class SandwichVariance(NamedTuple):
    """A contrast's cluster-robust variance in some features.

    Attributes:
        variance: (n_features,) the variance.
        df: (n_features,) its degrees of freedom if the model is right. NaN if no cluster has a residual.
        scores: (n_clusters, n_features) each cluster's residuals, summed with the estimate's weights.
        parts: (2, n_clusters, n_features) each cluster's part of the variance, first by the model and then as
            observed. Both are over the model's whole variance.
    """

    variance: Floats
    df: Floats
    scores: Floats
    parts: Floats


@kernel
def _add_rows(rows: Floats, codes: Integers, sums: Floats) -> None:
    for i in range(len(rows)):
        row, total = rows[i], sums[codes[i]]
        for g in range(len(row)):
            total[g] += row[g]


@kernel
def _add_products(rows: Floats, columns: Integers, total: Floats) -> None:
    """Add each row's outer product to `total`, at the row's `columns`. Only the lower triangle is filled."""
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            for k in range(j + 1):
                left, right, entry = rows[i, j], rows[i, k], total[columns[i, j], columns[i, k]]
                for g in range(len(entry)):
                    entry[g] += left[g] * right[g]


@kernel
def _add_quadratic_forms(rows: Floats, columns: Integers, matrix: Floats, total: Floats) -> None:
    """Add b'Mb to `total` for each row b, whose entries stand at its `columns` of the symmetric M."""
    for i in range(len(rows)):
        form = total[i]
        for j in range(rows.shape[1]):
            for k in range(j + 1):
                left, right, entry = rows[i, j], rows[i, k], matrix[columns[i, j], columns[i, k]]
                times = 1.0 if j == k else 2.0
                for g in range(len(entry)):
                    form[g] += times * left[g] * right[g] * entry[g]


def _cross_products(rows: Floats, columns: Integers, size: int) -> Floats:
    """(size, size, g) B'B, for the matrix B that has `rows` at `columns` and zeros elsewhere."""
    total = np.zeros((size, size, rows.shape[2]))
    _add_products(np.ascontiguousarray(rows), columns, total)
    upper = np.triu_indices(size, 1)
    total[upper] = total[upper[::-1]]
    return total


def _run_sums(codes: Integers, values: Floats) -> Floats:
    """The sums of the rows of `values` over the runs of equal `codes`, which count up from zero."""
    if codes[-1] + 1 == len(codes):
        return values
    sums = np.zeros((codes[-1] + 1, *values.shape[1:]))
    _add_rows(np.ascontiguousarray(values).reshape(len(codes), -1), codes, sums.reshape(len(sums), -1))
    return sums


def _loadings(fit: MixedModelFit, term: int, order: Integers, features: Integers) -> Floats:
    """(n, k, g) a term's columns, combined so that their effects are independent and of unit size."""
    basis, triangle = np.linalg.qr(fit.design.random_terms[term].matrix[order])
    relative = fit.random_covariances[term][features] / fit.residual_variance[features, None, None]
    if len(triangle) == 1:
        return basis[:, :, None] * (triangle * np.sqrt(relative.T))
    variances, axes = np.linalg.eigh(triangle @ relative @ triangle.T)
    return np.tensordot(basis, (axes * np.sqrt(variances.clip(0))[:, None]).transpose(1, 2, 0), axes=1)


def _whitened_rows(fit: LinearModelFit | MixedModelFit, clusters: Clusters, features: Integers) -> Floats:
    """(n, 1 + width, g) y and the stored columns of U. A missing value's row is zero.

    Each inner column z is taken out by (I + zz')^(-1/2) = I - zz' / (s (1 + s)), with s^2 = 1 + z'z.
    A cluster's fixed effect is the limit of an infinite variance, I - zz' / z'z, and goes last.
    """
    order, (basis, _), (stored, places) = clusters.order, clusters.basis, clusters.columns
    chosen = np.ix_(order, features)
    values = fit.values[chosen]
    weights = 1.0 if fit.weights is None else np.broadcast_to(fit.weights, fit.values.shape)[chosen]
    inner, outer = (
        [_loadings(fit, term, order, features) for term in terms if isinstance(fit, MixedModelFit)]
        for terms in (clusters.inner, clusters.outer)
    )
    runs = [clusters.runs(term) for term, each in zip(clusters.inner, inner, strict=True) for _ in each[0]]
    y = len(runs) + (clusters.fixed_levels is not None)
    rows = np.zeros((len(order), y + 1 + stored.shape[1], len(features)))
    rows[:, y] = np.nan_to_num(values, nan=0.0)
    rows[:, y + 1 : y + 1 + basis.shape[1]] = basis[:, :, None]
    if inner:
        rows[:, : len(runs)] = np.hstack(inner)
    rows[:, len(runs) : y] = 1
    if outer:
        rows[np.arange(len(order))[:, None], y + 1 + places] = np.hstack(outer)
    rows *= (np.sqrt(weights) * ~np.isnan(values))[:, None]
    for column, codes in enumerate([*runs, clusters.codes][:y]):
        z = rows[:, column, None]
        squares, products = np.split(_run_sums(codes, z * rows[:, column:]), [1], axis=1)
        divisor = 1 + squares + np.sqrt(1 + squares) if column < len(runs) else squares + (squares == 0)
        rows[:, column + 1 :] -= z * (products / divisor)[codes]
    return rows[:, y:]


@dataclass(frozen=True, eq=False)
class WhitenedFit:
    """The fits of some features, from which the scores of any contrast follow.

    Attributes:
        clusters: How the samples are grouped.
        rows: (n, width, g) the stored columns of U.
        residuals: (n, g) e.
        inverse: (size, size, g) M.
        residual_variance: (g,) the unit of all variances here.
    """

    clusters: Clusters
    rows: Floats
    residuals: Floats
    inverse: Floats
    residual_variance: Floats

    @classmethod
    def of(cls, fit: LinearModelFit | MixedModelFit, clusters: Clusters, features: Integers) -> "WhitenedFit":
        """Whiten these features, all of which have a fit."""
        both, p = _whitened_rows(fit, clusters, features), clusters.basis[0].shape[1]
        columns, size = clusters.columns[0][clusters.codes], p + clusters.n_outer_effects
        products = _cross_products(both, np.pad(columns + 1, ((0, 0), (1, 0))), 1 + size)
        normal, diagonal = products[1:, 1:], np.arange(size)
        normal[diagonal[p:], diagonal[p:]] += 1
        is_open = np.isnan(fit.coefficients[features]).any(axis=1)
        normal[diagonal, diagonal] += _RIDGE * is_open * normal[diagonal, diagonal].max(axis=0)
        inverse, rows = np.ascontiguousarray(inverses(normal)), both[:, 1:]
        fitted = _times(rows, columns, p, np.einsum("ijg,jg->ig", inverse, products[1:, 0]))
        return cls(clusters, rows, both[:, 0] - fitted, inverse, fit.residual_variance[features])

    def _influence(self, contrast: Floats) -> tuple[Floats, Floats]:
        """(n, g) a, and (g,) the model's variance l'Ml."""
        clusters, p = self.clusters, self.clusters.basis[0].shape[1]
        in_basis = contrast @ clusters.basis[1]
        solved = np.tensordot(in_basis, self.inverse[:p], axes=1)
        return _times(self.rows, clusters.columns[0][clusters.codes], p, solved), in_basis @ solved[:p]

    def variance(self, contrast: Floats, tested: Floats) -> SandwichVariance:
        """The sandwich variance of a contrast, whose test has the (g,) variances `tested`.

        Under the model, cluster c has a share t_c = a_c'a_c of the variance, but the scores s have the
        covariance C = diag(t) - B M B', where B has the rows a_c'U_c. So with k_c = t_c / C_cc, the sum of
        k_c s_c^2 takes the place of the sum of t_c. Its df are (sum t_c)^2 / sum k_c k_d C_cd^2.
        The rest is left as the test has it: what the outer terms, the clusters without a residual and
        Kenward and Roger's adjustment add.
        """
        (a, whole), codes, stored = self._influence(contrast), self.clusters.codes, self.clusters.columns[0]
        shares, scores, b = (
            _run_sums(codes, each) for each in (a * a, a * self.residuals, a[:, None] * self.rows)
        )
        explained = np.zeros(shares.shape)
        _add_quadratic_forms(np.ascontiguousarray(b), stored, self.inverse, explained)
        is_used = shares - explained > _LEAST_RESIDUAL_SHARE * np.maximum(
            shares, _LEAST_RESIDUAL_SHARE * whole
        )
        k = is_used * shares / np.where(is_used, shares - explained, 1)
        checked = (is_used * shares).sum(axis=0)
        crossed = _cross_products(b * np.sqrt(k)[:, None], stored, len(self.inverse))
        product = np.ascontiguousarray(self.inverse.T) @ np.ascontiguousarray(crossed.T)
        squares = np.einsum("gij,gji->g", product, product) + (k * k * shares * (shares - 2 * explained)).sum(
            axis=0
        )
        parts = np.array([is_used * shares, k * scores**2 / self.residual_variance])
        variance = np.maximum(tested, self.residual_variance * whole)
        variance += self.residual_variance * (parts[1].sum(axis=0) - checked)
        with np.errstate(divide="ignore", invalid="ignore"):
            df = np.where(checked > 0, checked**2 / squares, np.nan)
        return SandwichVariance(variance.clip(0), df, scores, parts / whole)

    def covariances(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """(g, r, r) the products of the scores of r contrasts, and the model's covariance of the contrasts.

        The first lacks the factors k, which belong to single contrasts.
        """
        influences = (self._influence(contrast)[0] for contrast in contrasts)
        scores = np.transpose([_run_sums(self.clusters.codes, a * self.residuals) for a in influences])
        in_basis, p = contrasts @ self.clusters.basis[1], self.clusters.basis[0].shape[1]
        model = in_basis @ self.inverse[:p, :p].T @ in_basis.T
        return scores.swapaxes(1, 2) @ scores, model * self.residual_variance[:, None, None]


def _times(rows: Floats, columns: Integers, p: int, vectors: Floats) -> Floats:
    """(n, g) U v for (size, g) vectors v, where U has `rows` at `columns`, the first p of which all share."""
    shared = np.einsum("njg,jg->ng", rows[:, :p], vectors[:p])
    return np.asarray(shared + np.einsum("njg,njg->ng", rows[:, p:], vectors[columns[:, p:]]))
