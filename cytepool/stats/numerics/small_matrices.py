"""Factorisations of one feature's small matrices, for use inside kernels."""

import math

import numpy as np

from cytepool.arrays import Floats
from cytepool.compiled import step
from cytepool.stats.numerics.constants import ROUNDING

_RANK_TOLERANCE = 1e-7
"""A vector is redundant if less than this share of its length is its own, as in R's `qr`."""


@step
def dot(left: Floats, right: Floats, length: int) -> float:
    """The inner product of the first `length` entries."""
    total = 0.0
    for i in range(length):
        total += left[i] * right[i]
    return total


@step
def gram_schmidt(rows: Floats, length: int, triangle: Floats) -> None:
    """Factor the first `length` entries of the rows as R'Q: Q replaces them, and R fills `triangle`.

    A redundant row becomes zero, with a zero on the diagonal. The last row is a response, which is
    redundant only if what is left of it is rounding.
    """
    for k in range(len(rows)):
        row = rows[k]
        before = dot(row, row, length)
        for j in range(len(rows)):
            triangle[j, k] = share = dot(rows[j], row, length) if j < k else 0.0
            if share != 0:
                for i in range(length):
                    row[i] -= share * rows[j, i]
        after = dot(row, row, length)
        tolerance = _RANK_TOLERANCE if k < len(rows) - 1 else ROUNDING
        triangle[k, k] = math.sqrt(after) if after > tolerance * tolerance * before else 0.0
        scale = 1 / triangle[k, k] if triangle[k, k] > 0 else 0.0
        for i in range(length):
            row[i] *= scale


@step
def weighted_fit(design: Floats, values: Floats, roots: Floats, rows: Floats, triangle: Floats) -> int:
    """Least squares with the roots of the weights, zero where missing. Returns the residual df.

    `rows` (p + 1, n) gets an orthonormal basis of the weighted design, then the residuals at length 1.
    An exact fit has no residuals, and counts as having no degrees of freedom.
    """
    n, p = design.shape
    df = 0
    for i in range(n):
        df += roots[i] > 0
        rows[p, i] = roots[i] * values[i] if roots[i] > 0 else 0.0
        for k in range(p):
            rows[k, i] = roots[i] * design[i, k]
    gram_schmidt(rows, n, triangle)
    for k in range(p):
        df -= triangle[k, k] > 0
    return df if triangle[p, p] > 0 else 0


@step
def diagonalize(matrix: Floats, size: int, vector: Floats, eigenvalues: Floats) -> None:
    """The eigenvalues of a symmetric matrix, and `vector` in the basis of its eigenvectors.

    Householder's reduction, then QR steps with Wilkinson's shift (Golub and Van Loan 2013, 8.3). Only
    the leading `size` entries are used, and the matrix is destroyed.
    """
    beside = np.empty(size)
    _tridiagonalize(matrix, size, vector, beside, eigenvalues)
    negligible = 0.0
    for i in range(size):
        eigenvalues[i] = matrix[i, i]
        negligible = max(negligible, 1e-15 * abs(matrix[i, i]))
    last = size - 1
    for _ in range(30 * size):
        while last > 0 and abs(beside[last - 1]) <= negligible:
            last -= 1
        if last == 0:
            return
        first = last - 1
        while first > 0 and abs(beside[first - 1]) > negligible:
            first -= 1
        _qr_step(eigenvalues, beside, vector, first, last)


@step
def _tridiagonalize(matrix: Floats, size: int, vector: Floats, beside: Floats, work: Floats) -> None:
    """Reflect away each row left of its subdiagonal entry, from the last row up."""
    for k in range(size - 1, 0, -1):
        mirror = matrix[k]
        norm = math.copysign(math.sqrt(dot(mirror, mirror, k)), mirror[k - 1])
        beside[k - 1] = -norm
        if abs(norm) < 1e-100:
            continue
        mirror[k - 1] += norm
        scale = 1 / (norm * mirror[k - 1])
        for i in range(k):
            work[i] = scale * dot(matrix[i], mirror, k)
        overlap, along = scale * dot(work, mirror, k) / 2, scale * dot(vector, mirror, k)
        for i in range(k):
            work[i] -= overlap * mirror[i]
            vector[i] -= along * mirror[i]
        for i in range(k):
            for j in range(k):
                matrix[i, j] -= mirror[i] * work[j] + work[i] * mirror[j]


@step
def _qr_step(diagonal: Floats, beside: Floats, vector: Floats, first: int, last: int) -> None:
    """Chase the bulge of one implicitly shifted step down a tridiagonal block."""
    half, corner = (diagonal[last - 1] - diagonal[last]) / 2, beside[last - 1] * beside[last - 1]
    shift = diagonal[last] - corner / (half + math.copysign(math.sqrt(half * half + corner), half))
    x, bulge = diagonal[first] - shift, beside[first]
    for k in range(first, last):
        length = math.sqrt(x * x + bulge * bulge)
        c, s = (x / length, bulge / length) if length > 0 else (1.0, 0.0)
        if k > first:
            beside[k - 1] = length
        mixed = s * (diagonal[k + 1] - diagonal[k]) + 2 * c * beside[k]
        diagonal[k] += s * mixed
        diagonal[k + 1] -= s * mixed
        beside[k] = x = c * mixed - beside[k]
        vector[k], vector[k + 1] = c * vector[k] + s * vector[k + 1], c * vector[k + 1] - s * vector[k]
        if k + 1 < last:
            bulge = s * beside[k + 1]
            beside[k + 1] *= c
