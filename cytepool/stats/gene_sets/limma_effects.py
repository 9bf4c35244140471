"""The effects on which limma's camera and fry work, in limma's own basis.

Residual effects are coordinates, and these depend on the order of the samples. Only `like_r` uses them.
"""

from functools import cache

import numpy as np
from scipy import special

from cytepool.arrays import Floats
from cytepool.runtime.compiled import kernel
from cytepool.stats.linear_models.fits import LinearModelFit
from cytepool.stats.numerics import constants


def householder_effects(fit: LinearModelFit, contrast: Floats) -> Floats:
    """(n_features, d + 1) the contrast over its unscaled standard error, and then the d residual effects."""
    problem, design = fit.problem, _tested_last(fit.design.matrix, contrast)
    n, p = design.shape
    effects = np.empty((fit.values.shape[1], n - p + 1))
    whitening = None
    if problem.blocks is not None:
        same = problem.correlation * (problem.blocks[:, None] == problem.blocks)
        whitening = np.linalg.inv(np.linalg.cholesky(same + (1 - problem.correlation) * np.eye(n)))

    def work(features: slice) -> None:
        roots = np.sqrt(fit.weights[:, features])
        columns = np.empty((p + 1, *roots.shape))
        np.multiply(design.T[:, :, None], roots, out=columns[:p])
        np.multiply(fit.values[:, features], roots, out=columns[p])
        columns = columns if whitening is None else whitening @ columns
        _reflect(columns)
        effects[features] = columns[p, p - 1 :].T

    problem.for_features(work, fit.n_threads)
    return effects


def _tested_last(design: Floats, contrast: Floats) -> Floats:
    """The same model, with a positive multiple of the contrast as its last coefficient."""
    (used,) = np.nonzero(contrast)
    if len(used) == 1 and contrast[used[0]] == 1:
        return np.column_stack([np.delete(design, used, axis=1), design @ contrast])
    rotation = np.linalg.qr(contrast[:, None], mode="complete")[0]
    return np.column_stack([design @ rotation[:, 1:], design @ contrast])


@kernel
def _reflect(columns: Floats) -> None:
    """Triangularise (p + 1, n, g) matrices [X y] in place, far enough to leave y's effects in the last.

    LAPACK does the same to one matrix at a time, at several times the cost for matrices this small.
    """
    size, n, count = columns.shape
    length, scale, product = np.empty(count), np.empty(count), np.empty(count)
    for j in range(size - 1):
        x = columns[j]
        length[:] = 0.0
        for i in range(j, n):
            for g in range(count):
                length[g] += x[i, g] ** 2
        for g in range(count):  # The mirror is x + sign(x_1) |x| e_1.
            length[g] = np.sqrt(length[g]) * (-1.0 if x[j, g] < 0 else 1.0)
            x[j, g] += length[g]
            scale[g] = 1 / (length[g] * x[j, g])
        for later in range(j + 1, size):
            y = columns[later]
            product[:] = 0.0
            for i in range(j, n):
                for g in range(count):
                    product[g] += x[i, g] * y[i, g]
            for g in range(count):
                product[g] *= scale[g]
            for i in range(j, n):
                for g in range(count):
                    y[i, g] -= product[g] * x[i, g]
    for g in range(count):  # The last reflection gave X's diagonal the sign of -length.
        columns[size - 1, size - 2, g] *= -np.sign(length[g])


@cache
def _expected_maximum(count: int) -> float:
    """That of `count` chi-square(1) variables, by limma's quadrature, which is good to four digits."""
    nodes, weights = special.roots_legendre(constants.FRY_QUADRATURE_POINTS)
    x = (nodes + 1) / 2
    return float(weights / 2 @ (count * x ** (count - 1) * special.chdtri(1, 1 - x)))


def robust_variances(effects: Floats) -> tuple[Floats, float]:
    """Each row's variance without its largest effect, as in fry, and the df that those are taken to have."""
    squares, count = np.square(effects), effects.shape[1]
    robust = (squares.sum(axis=1) - squares.max(axis=1)) / (count - _expected_maximum(count))
    return robust, constants.FRY_ROBUST_DF_SHARE * (count - 1)
