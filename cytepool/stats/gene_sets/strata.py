"""Residuals that correlate between features as the estimates of a contrast do.

A comparison between donors errs with the donors, and one within donors with the samples. Features can be
correlated at one of these levels and not at the other, so each comparison takes the residuals of its own:
its error stratum, in the terms of the analysis of variance. Nothing here depends on the samples' order.
"""

from typing import NamedTuple

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.runtime.threads import serial_blas
from cytepool.stats.gene_sets.competitive import unit_rows
from cytepool.stats.linear_models.fits import LinearModelFit
from cytepool.stats.mixed_models import MixedModelFit
from cytepool.stats.moderation.moderated_tests import Tests
from cytepool.stats.numerics.ordering import level_sums
from cytepool.stats.numerics.small_matrices import orthonormal_span

Fit = LinearModelFit | MixedModelFit

_NEARLY_ALL = 0.9
"""A contrast with more of its sum of squares between levels has next to nothing to go on within them."""

_NEGLIGIBLE = 1e-9
"""A smaller share of a length, or of a sum of squares, is rounding."""


class Grouping(NamedTuple):
    """A random term, or limma's blocks: each sample's level, and the (n, k) columns of a level's effects."""

    codes: Integers
    columns: Floats

    def sums(self, rows: Floats) -> Floats:
        """(n_levels, ...) the sums of (n, ...) rows within each level."""
        return level_sums(self.codes, rows)

    def fitted(self, rows: Floats) -> Floats:
        """The least-squares fit of (n, c) `rows` by the effects, as if they were fixed."""
        effects = self._products()[1] @ self.sums(self.columns[:, :, None] * rows[:, None])
        return np.einsum("nk,nkc->nc", self.columns, effects[self.codes])

    def rank(self) -> int:
        """How many of the effects that fit can tell apart."""
        return round(np.einsum("ljk,lkj->", *self._products()))

    def _products(self) -> tuple[Floats, Floats]:
        """(n_levels, k, k) each level's Z'Z, and its pseudo-inverse."""
        products = self.sums(self.columns[:, :, None] * self.columns[:, None])
        return products, np.linalg.pinv(products, 1e-12, hermitian=True).astype(np.float64)

    def matrix(self) -> Floats:
        """(n, n_levels k) Z."""
        indicators = self.codes[:, None] == np.arange(self.codes.max() + 1)
        return (indicators[:, :, None] * self.columns[:, None]).reshape(len(self.codes), -1)


class Stratum(NamedTuple):
    """(n_features, k) residuals, zero where missing, and the dimension of the space that they share."""

    residuals: Floats
    df: int


def groupings(fit: Fit) -> list[Grouping]:
    """The fit's random terms or blocks."""
    if isinstance(fit, LinearModelFit) and fit.problem.blocks is not None:
        return [Grouping(fit.problem.blocks, np.ones((fit.design.n_samples, 1)))]
    return [Grouping(term.codes, term.matrix) for term in fit.design.random_terms]


@serial_blas()
def compared_levels(tests: Tests) -> Grouping | None:
    """The grouping between whose levels most of the contrast lies, if there is one. Of several, the coarsest.

    It has one column, which for a term with slopes is the direction in which the contrast weighs a level.
    A contrast that lies only partly between levels, such as those of a lopsided batch, may be estimated
    within them. Its degrees of freedom tell: they are the levels' over their squared share of the error.
    """
    design, found = tests.fit.design.matrix, []
    on_samples = np.linalg.pinv(design).T @ tests.contrasts.T
    for grouping in groupings(tests.fit):
        between = grouping.fitted(on_samples)
        share = float(np.square(between).sum() / np.square(on_samples).sum())
        levels = Grouping(grouping.codes, between) if grouping.columns.shape[1] > 1 else grouping
        if share > 0.5 + _NEGLIGIBLE:
            df = levels.codes.max() + 1 - _taken_by_design(design, levels).shape[1]
            if df > 0 and (share > _NEARLY_ALL or np.nanmedian(tests.df) <= 4 * df):
                found.append((levels.codes.max(), -share, levels))
    return min(found, key=lambda each: each[:2])[2] if found else None


@serial_blas()
def error_stratum(tests: Tests) -> Stratum:
    """Weighted residuals of the levels that the contrast compares, or else of the samples within levels."""
    fit = tests.fit
    design, residuals = fit.design.matrix, np.nan_to_num(fit.residuals)
    weights = np.ones((len(design), 1)) if fit.weights is None else fit.weights
    levels = compared_levels(tests)
    if levels is not None:  # Z'We = Z'V^-1 (y - X beta) is each level's pull on the estimates.
        return _without(levels.sums(levels.columns * weights * residuals), _taken_by_design(design, levels))
    rows, typical = np.sqrt(weights) * residuals, np.exp(np.log(weights).mean(axis=1, keepdims=True) / 2)
    fixed = _basis(typical * design)
    terms = [Grouping(codes, typical * columns) for codes, columns in groupings(fit)]
    if terms:  # The largest is taken off level by level, so that no matrix has a column for each.
        *others, largest = sorted(terms, key=lambda each: each.codes.max())
        rest = _unit_columns(np.hstack([fixed, *(each.matrix() for each in others)]))
        within = _without(rows - largest.fitted(rows), orthonormal_span(rest - largest.fitted(rest)))
        if within.df > largest.rank():  # Or else the random effects, as fixed ones, would leave nothing.
            return Stratum(within.residuals, within.df - largest.rank())
    return _without(rows, fixed)


def _without(rows: Floats, taken: Floats) -> Stratum:
    """The columns of (k, n_features) `rows`, less their parts along the orthonormal columns of `taken`."""
    return Stratum(rows.T - (rows.T @ taken) @ taken.T, len(taken) - taken.shape[1])


def _taken_by_design(design: Floats, levels: Grouping) -> Floats:
    """(n_levels, r) orthonormal directions in which the levels have no residual.

    They are the fixed effects that lie wholly between the levels, and the levels whose column is zero.
    """
    squares = levels.sums(levels.columns**2)
    empty = squares[:, 0] <= _NEGLIGIBLE * squares.max()
    basis, squares[empty] = _basis(design), np.inf
    effects = levels.sums(levels.columns * basis) / squares
    _, cosines, directions = np.linalg.svd(levels.columns * effects[levels.codes], full_matrices=False)
    each_empty = np.arange(len(empty))[:, None] == np.flatnonzero(empty)
    return _basis(np.hstack([effects @ directions[cosines > 1 - _NEGLIGIBLE].T, each_empty]))


def _basis(matrix: Floats) -> Floats:
    """Orthonormal columns that span those of `matrix`, whatever their scales."""
    return orthonormal_span(_unit_columns(matrix))


def _unit_columns(matrix: Floats) -> Floats:
    return unit_rows(matrix.T).T
