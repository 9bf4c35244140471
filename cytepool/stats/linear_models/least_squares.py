"""Generalised least squares for many features at once, behind every model without random terms.

The design is replaced by an orthonormal basis Q, so the normal equations are as well conditioned as the
weights are. Features lie along the last axis of every array, where loops vectorise. The errors of a
feature have covariance V = W^(-1/2) C W^(-1/2), with C the identity or one correlation within blocks.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cytepool.arrays import Flags, Floats, Integers
from cytepool.errors import InputError
from cytepool.formula import Design, first_redundant_column, require_estimable
from cytepool.runtime.threads import even_size, for_blocks, serial_blas
from cytepool.stats.numerics.constants import ROUNDING
from cytepool.stats.numerics.lanes import WIDTH, View, allocate, view_kernel
from cytepool.stats.numerics.small_matrices import from_lanes, inverses, products, to_lanes
from cytepool.stats.numerics.validation import (
    are_finite,
    feature_matrix,
    fixed_design,
    group_codes,
    number_between,
    precision_weights,
    require_sample_order,
    responses,
)

_SINGULAR = 1e-12
"""A direction of which the observed samples hold less than this share has not been observed."""

_CACHED_VALUES = 400_000

_PAIR_ENTRIES = 2**23
"""The most numbers kept for the products of the design's columns."""


class Normal(NamedTuple):
    """The normal equations of some features. A last axis of length 1 serves them all.

    Attributes:
        weights: (n, g) zero where the value is missing.
        inverse: (p, p, g) the inverse of Q'V^-1 Q, or a generalised inverse.
        rank: (g,) the rank of the design on the observed samples.
        inflation: (g,) the largest variance inflation factor: how much rounding errors grow.
        partial: (k,) the features whose rank is not full.
        unseen: (k, p, p) their projectors on the directions that were not observed.
    """

    weights: Floats
    inverse: Floats
    rank: Integers
    inflation: Floats
    partial: Integers
    unseen: Floats

    def variances(self, contrasts: Floats, n_features: int) -> Floats:
        """(g, c) unscaled variances of contrasts given in the basis. NaN if they are not estimable."""
        size = len(self.inverse)
        half = (contrasts @ self.inverse.reshape(size, -1)).reshape(len(contrasts), size, -1)
        variances = np.empty((n_features, len(contrasts)))
        variances[:] = np.einsum("cpg,cp->gc", half, contrasts)
        if len(self.partial):
            unseen = np.einsum("kcp,cp->kc", contrasts @ self.unseen, contrasts)
            is_unseen = unseen > _SINGULAR * np.square(contrasts).sum(axis=1)
            variances[self.partial] += np.where(is_unseen, np.nan, 0)
        return variances


class Solution(NamedTuple):
    """The fits of some features.

    Attributes:
        normal: Their normal equations.
        values: (n, g) zero where missing.
        coordinates: (p, g) the fitted values in the basis.
        residuals: (n, g) values less fitted values. Meaningless where the value is missing.
        sum_of_squares: (g,) r'V^-1 r, exactly zero if the residuals are only rounding.
        n_observed: (g,) the number of values.
    """

    normal: Normal
    values: Floats
    coordinates: Floats
    residuals: Floats
    sum_of_squares: Floats
    n_observed: Integers


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """Checked inputs, from which any run of features can be solved.

    Attributes:
        design: The model.
        values: (n, G) with NaN for missing.
        weights: (n, 1) or (n, G).
        blocks: (n,) codes of the blocks, or None.
        correlation: The correlation within a block.
        basis: (n, p) Q.
        to_coefficients: (p, p) from coordinates in the basis to the design's coefficients.
        is_complete: Whether no value is missing.
    """

    design: Design
    values: Floats
    weights: Floats
    blocks: Integers | None
    correlation: float
    basis: Floats
    to_coefficients: Floats
    is_complete: bool

    @classmethod
    @serial_blas()
    def checked(
        cls,
        values: Any,
        design: Any,
        weights: Any = None,
        block: Any = None,
        correlation: Any = None,
        *,
        may_saturate: bool = False,
    ) -> "LeastSquares":
        """Check the arguments of `fit_linear_model`. With `may_saturate`, no residual df need be left."""
        require_sample_order(design, values=values, weights=weights, block=block)
        values = feature_matrix(values, "values")
        if not (is_complete := are_finite(values)):
            responses(values, None)
        design = fixed_design(design, len(values))
        if not (may_saturate and is_saturated(design)):
            require_estimable(design)
        weights = precision_weights(weights, values.shape)
        blocks, correlation = _checked_blocks(block, correlation, len(values))
        problem = cls.of(design, values, weights, is_complete)
        return replace(problem, blocks=blocks, correlation=correlation)

    @classmethod
    @serial_blas()
    def of(cls, design: Design, values: Floats, weights: Floats | None, is_complete: bool) -> "LeastSquares":
        """The problem of inputs that have been checked. Any random terms are ignored."""
        basis, triangle = np.linalg.qr(design.matrix)
        weights = np.ones((len(values), 1)) if weights is None else weights
        basis = np.ascontiguousarray(basis)
        return cls(design, values, weights, None, 0.0, basis, np.linalg.inv(triangle), is_complete)

    @property
    def is_shared(self) -> bool:
        """Whether all features have the same normal equations."""
        return self.is_complete and self.weights.shape[1] == 1

    def of_features(self, features: slice | Flags | Integers) -> "LeastSquares":
        """The problem of some of the features."""
        weights = self.weights if self.weights.shape[1] == 1 else self.weights[:, features]
        return replace(self, values=self.values[:, features], weights=weights)

    @property
    def common(self) -> "LeastSquares":
        """One complete feature with the normal equations that all share, or else with unweighted ones."""
        ones = np.ones((len(self.basis), 1))
        return replace(self, values=ones, weights=self.weights if self.is_shared else ones, is_complete=True)

    def variances(self, contrasts: Floats, n_threads: int | None) -> Floats:
        """(G, c) the unscaled variances l'(X'V^-1 X)^-1 l of contrasts. NaN if they are not estimable."""
        in_basis, result = contrasts @ self.to_coefficients, np.empty((self.values.shape[1], len(contrasts)))

        def work(features: slice) -> None:
            result[features] = self.normal(features).variances(in_basis, len(result[features]))

        self.for_features(work, n_threads, arrays=1)
        return result

    def covariances(self, contrasts: Floats, n_threads: int | None) -> Floats:
        """(G, c, c) the unscaled covariances L(X'V^-1 X)^-1 L' of contrasts that are estimable."""
        in_basis = contrasts @ self.to_coefficients
        result = np.empty((self.values.shape[1], len(contrasts), len(contrasts)))

        def work(features: slice) -> None:
            half = np.tensordot(in_basis, self.normal(features).inverse, axes=1)
            result[features] = (in_basis @ half).transpose(2, 0, 1)

        self.for_features(work, n_threads, arrays=1)
        return result

    @serial_blas()
    def for_features(
        self, work: Callable[[slice], object], n_threads: int | None, step: str | None = None, arrays: int = 6
    ) -> None:
        """Call `work` on runs of features, of whose values so many `arrays` about fit in the cache."""
        n, p = self.basis.shape
        size = _CACHED_VALUES // max(arrays * n, 0 if self.is_shared else 3 * p * p)
        fewest = 16 if p >= 128 else 64 if n < 512 else 128  # Each run reads all the `_pairs` again.
        count = self.values.shape[1]
        for_blocks(work, count, even_size(count, max(size, fewest), WIDTH), n_threads, step)

    def normal(self, features: slice) -> Normal:
        """The normal equations of these features."""
        if self.is_shared:
            return self._shared_normal
        weights = np.ascontiguousarray(np.broadcast_to(self.weights, self.values.shape)[:, features])
        if not self.is_complete:
            weights = weights * ~np.isnan(self.values[:, features])
        return self.normal_for(weights)

    @cached_property
    def _shared_normal(self) -> Normal:
        return self.normal_for(self.weights)

    def normal_for(self, weights: Floats) -> Normal:
        """The normal equations under (n, g) weights."""
        matrices = self._cross_products(weights)
        if self.blocks is not None:
            sums = block_sums(self.blocks, self.basis, np.sqrt(weights))
            pooled = block_sums(
                self.blocks, self.basis, np.sqrt(weights) * self._pooling(self.blocks, weights)[self.blocks]
            )
            matrices -= from_lanes(products(sums, pooled, symmetric=True), weights.shape[1])
            matrices /= 1 - self.correlation
        rank = np.full(weights.shape[1], len(matrices))
        partial, unseen = self._unobserved_directions(weights[:, : 0 if self.is_complete else None] > 0)
        if len(partial):
            rank[partial] -= np.rint(np.einsum("kpp->k", unseen)).astype(np.int64)
            matrices[:, :, partial] += unseen.T * weights[:, partial].max(axis=0)
        diagonal, matrices = np.einsum("ppg->pg", matrices), inverses(matrices)
        with np.errstate(invalid="ignore", over="ignore"):
            inflation = np.abs(diagonal * np.einsum("ppg->pg", matrices)).max(axis=0)
        inflation[np.isnan(inflation)] = np.inf
        matrices[:, :, inflation > 1 / _SINGULAR] = np.nan
        return Normal(weights, matrices, rank, inflation, partial, unseen)

    @cached_property
    def _pairs(self) -> tuple[Floats, Integers]:
        """The products of each pair of the basis's columns as rows, and the (p, p) numbers of those rows."""
        left, right = np.tril_indices(self.basis.shape[1])
        rows, columns = np.empty((self.basis.shape[1],) * 2, dtype=np.int64), self.basis.T.copy()
        rows[left, right] = rows[right, left] = np.arange(len(left))
        return columns[left] * columns[right], rows

    def _cross_products(self, weights: Floats) -> Floats:
        """(p, p, g) Q'WQ for each column of weights: in one matrix product, if there is room for that."""
        if self.is_shared or self.basis.size * self.basis.shape[1] > 2 * _PAIR_ENTRIES:
            scaled = (self.basis * roots[:, None] for roots in np.sqrt(weights.T))
            return np.array([each.T @ each for each in scaled]).T
        pairs, rows = self._pairs
        return (pairs @ weights)[rows]

    def _unobserved_directions(self, observed: Flags) -> tuple[Integers, Floats]:
        """The features whose observed samples cannot estimate some coefficient, and their null projectors."""
        gapped = np.flatnonzero(~observed.all(axis=0))
        if not len(gapped):
            return gapped, np.empty((0, *self.to_coefficients.shape))
        matrices = self._cross_products(observed[:, gapped].astype(np.float64))
        doubtful = ~(np.abs(np.einsum("ppg->pg", inverses(matrices))) < 1e6).all(axis=0)
        shares, vectors = np.linalg.eigh(matrices[:, :, doubtful].T)
        partial = shares[:, 0] < _SINGULAR
        vectors = (vectors * (shares < _SINGULAR)[:, None])[partial]
        return gapped[doubtful][partial], vectors @ vectors.transpose(0, 2, 1)

    def solve(self, features: slice) -> Solution:
        """Fit these features."""
        normal, values = self.normal(features), np.ascontiguousarray(self.values[:, features])
        n_observed = np.full(values.shape[1], len(values))
        if not self.is_complete:
            values, n_observed = (
                np.where(np.isnan(values), 0, values),
                np.count_nonzero(normal.weights, axis=0),
            )
        scaled = self._precision_times(normal.weights, values)
        size = np.einsum("ng,ng->g", values, scaled)
        coordinates = self._coordinates(normal, scaled)
        residuals = self.basis @ coordinates
        np.subtract(values, residuals, out=residuals)
        if (normal.inflation > 100).any():  # Iterative refinement wins back the digits lost.
            coordinates += self._coordinates(normal, self._precision_times(normal.weights, residuals))
            residuals = values - self.basis @ coordinates
        squares = np.einsum("ng,ng->g", residuals, self._precision_times(normal.weights, residuals))
        squares[squares <= ROUNDING**2 * size] = 0
        return Solution(normal, values, coordinates, residuals, squares, n_observed)

    def _coordinates(self, normal: Normal, scaled: Floats) -> Floats:
        if self.is_shared:
            return normal.inverse[:, :, 0] @ (self.basis.T @ scaled)
        return np.einsum("pqg,qg->pg", normal.inverse, self.basis.T @ scaled)

    def _pooling(self, blocks: Integers, weights: Floats) -> Floats:
        """c = rho / (1 + (m - 1) rho) for blocks of m observed samples: C^-1 = (I - c 11') / (1 - rho)."""
        sizes = block_totals(blocks, np.sign(weights))
        return self.correlation / (1 + (sizes - 1) * self.correlation)

    def _precision_times(self, weights: Floats, values: Floats) -> Floats:
        """V^-1 y, which may be `values` itself."""
        if self.blocks is None:
            return values if weights.shape[1] == 1 and (weights == 1).all() else weights * values
        roots = np.sqrt(weights)
        scaled = roots * values
        scaled -= (block_totals(self.blocks, scaled) * self._pooling(self.blocks, weights))[self.blocks]
        scaled *= roots / (1 - self.correlation)
        return scaled


def is_saturated(design: Design) -> bool:
    """Whether the design has a coefficient for every sample, and all can be estimated."""
    return design.matrix.shape[1] == design.n_samples and not first_redundant_column(design.matrix)


def _checked_blocks(block: Any, correlation: Any, n_samples: int) -> tuple[Integers | None, float]:
    if (block is None) != (correlation is None):
        raise InputError(
            "block and correlation go together, so give both or neither. "
            "duplicate_correlation estimates the correlation"
        )
    if block is None:
        return None, 0.0
    blocks = group_codes(block, "block", n_samples)
    lowest = -1 / max(int(np.bincount(blocks).max()) - 1, 1)
    return blocks, number_between(correlation, "correlation", lowest, 1)


def block_sums(blocks: Integers, columns: Floats, scales: Floats) -> View:
    """(sets, n_blocks, p) lanes: the sums of (n, p) `columns`, times each column of (n, g) `scales`."""
    lanes, ends = to_lanes(scales), np.append(0, np.cumsum(np.bincount(blocks)))
    sums, order = allocate(len(lanes), len(ends) - 1, columns.shape[1]), np.argsort(blocks, kind="stable")
    _sum_blocks(View(order.astype(np.int32)), View(ends.astype(np.int32)), View(columns), lanes, sums)
    return sums


def block_totals(blocks: Integers, values: Floats) -> Floats:
    """(n_blocks, g) the sums of (n, g) values."""
    return from_lanes(block_sums(blocks, np.ones((len(blocks), 1)), values), values.shape[1])[:, 0]


@view_kernel
def _sum_blocks(samples: View, ends: View, columns: View, scales: View, sums: View) -> None:
    for s in range(len(sums)):
        for block in range(len(ends) - 1):
            for k in range(len(columns[0])):
                total = 0.0
                for at in range(ends[block], ends[block + 1]):
                    total += scales[s, samples[at]] * columns[samples[at], k]
                sums[s, block, k] = total
