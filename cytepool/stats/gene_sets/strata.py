"""Residuals that correlate between features as the estimates of a contrast do.

A comparison between donors errs with the donors, and one within donors with the samples. Features can be
correlated at one of these levels and not at the other, so each comparison takes the residuals of its own:
its error stratum, in the terms of the analysis of variance. Nothing here depends on the samples' order.
"""

from typing import NamedTuple

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.blas import serial_blas
from cytepool.stats.linear_models.fits import LinearModelFit
from cytepool.stats.mixed_models import MixedModelFit

Fit = LinearModelFit | MixedModelFit

_NEGLIGIBLE = 1e-9
"""A direction that holds less than this share of the largest sum of squares is rounding."""


class Grouping(NamedTuple):
    """A random term, or limma's blocks: each sample's level, and the (n, k) columns of a level's effects."""

    codes: Integers
    columns: Floats

    def sums(self, rows: Floats) -> Floats:
        """(n_levels, ...) the sums of (n, ...) rows within each level."""
        order = np.argsort(self.codes, kind="stable")
        return np.add.reduceat(rows[order], np.searchsorted(self.codes[order], np.unique(self.codes)))

    def fitted(self, rows: Floats) -> Floats:
        """The least-squares fit of (n, c) `rows` by the effects, as if they were fixed."""
        inverses = np.linalg.pinv(self.sums(self.columns[:, :, None] * self.columns[:, None]), hermitian=True)
        effects = inverses @ self.sums(self.columns[:, :, None] * rows[:, None])
        return np.einsum("nk,nkc->nc", self.columns, effects[self.codes])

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
def compared_levels(fit: Fit, contrast: Floats) -> Grouping | None:
    """The grouping between whose levels most of the contrast lies, if there is one. Of several, the coarsest.

    It has one column, which for a term with slopes is the direction in which the contrast weighs a level.
    """
    design, found = fit.design.matrix, []
    on_samples = np.linalg.pinv(design).T @ contrast[:, None]
    for grouping in groupings(fit):
        between = grouping.fitted(on_samples)
        share = float(np.square(between).sum() / np.square(on_samples).sum())
        levels = Grouping(grouping.codes, between) if grouping.columns.shape[1] > 1 else grouping
        if share > 0.5 + _NEGLIGIBLE and _taken_by_design(design, levels).shape[1] <= levels.codes.max():
            found.append((levels.codes.max(), -share, levels))
    return min(found, key=lambda each: each[:2])[2] if found else None


@serial_blas()
def error_stratum(fit: Fit, contrast: Floats) -> Stratum:
    """Weighted residuals of the levels that the contrast compares, or else of the samples within levels."""
    design, residuals = fit.design.matrix, np.nan_to_num(fit.residuals)
    weights = np.ones((len(design), 1)) if fit.weights is None else fit.weights
    levels = compared_levels(fit, contrast)
    if levels is not None:  # Z'We = Z'V^-1 (y - X beta) is each level's pull on the estimates.
        rows, taken = levels.sums(levels.columns * weights * residuals), _taken_by_design(design, levels)
    else:
        typical = np.exp(np.log(weights).mean(axis=1, keepdims=True) / 2)
        rows = np.sqrt(weights) * residuals
        taken = _basis(typical * np.hstack([design, *(each.matrix() for each in groupings(fit))]))
        if taken.shape[1] == len(design):  # As fixed effects, the random ones would leave nothing.
            taken = _basis(typical * design)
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
    return _basis(
        np.hstack([effects @ directions[cosines > 1 - _NEGLIGIBLE].T, np.eye(len(empty))[:, empty]])
    )


def _basis(matrix: Floats) -> Floats:
    """Orthonormal columns that span those of `matrix`."""
    lengths = np.linalg.norm(matrix, axis=0)
    scaled = matrix / np.where(lengths > 0, lengths, 1)
    vectors, values, _ = np.linalg.svd(scaled, full_matrices=False)
    return vectors[:, values > _NEGLIGIBLE * values.max(initial=0)]
