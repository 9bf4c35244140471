"""Linear algebra on one small matrix for each feature, with a feature in each SIMD lane.

LAPACK takes one matrix at a time, and at these sizes its latency is most of its time: the eigenvalues of a
matrix of order 41 take it several times as long as here. A stack of matrices is a `View` whose first axis
runs over sets of `WIDTH` features.
"""

import math

import numpy as np

from cytepool.arrays import Floats
from cytepool.runtime.compiled import inline, summing_kernel
from cytepool.stats.numerics.lanes import WIDTH, Lanes, View, allocate, by_lane, view_kernel
from cytepool.stats.numerics.tiles import Tiles, allocate_tiles, cross_products
from cytepool.stats.numerics.transposition import transposed

_RIDGE = 1e-14
"""This share of its diagonal makes a semidefinite matrix definite in spite of rounding."""

_LAPACK_FROM = 200
"""Larger matrices outgrow the cache when a set of them is inverted at once."""


@inline
def _off_zero(value: Lanes) -> Lanes:
    """Too small a change to matter, after which one can divide: lanes cannot branch around a zero."""
    return value + math.copysign(1e-100, value)


def _by_set(lanes: View) -> Floats:
    """The (sets, ...) lanes as an array (..., sets, `WIDTH`)."""
    return lanes.array.transpose(*range(1, lanes.array.ndim - 1), 0, -1)


def to_lanes(array: Floats) -> View:
    """A copy of (..., g) as (sets, ...) lanes. The last feature fills the spare lanes."""
    *shape, count = array.shape
    whole, rest = divmod(count, WIDTH)
    lanes = allocate(whole + (rest > 0), *shape)
    _by_set(lanes)[..., :whole, :] = array[..., : whole * WIDTH].reshape(*shape, whole, WIDTH)
    lanes[whole:] = array[..., -1:]
    lanes[whole:, ..., :rest] = array[..., whole * WIDTH :]
    return lanes


def as_lanes(array: Floats) -> View:
    """A copy, aligned for SIMD loads, of an array whose last axis is the lanes already."""
    lanes = allocate(*array.shape[:-1])
    lanes[:] = array
    return lanes


def from_lanes(lanes: View, count: int) -> Floats:
    """The (..., count) array that `to_lanes` took."""
    return _by_set(lanes).reshape(*lanes.array.shape[1:-1], -1)[..., :count]


def products(left: View, right: View, *, symmetric: bool = False) -> View:
    """A'B for each feature. If the result is known to be `symmetric`, half of the work is saved."""
    result = allocate(len(left), left.array.shape[2], right.array.shape[2])
    _multiply_each(allocate_tiles(0), left, right, result, symmetric)
    return result


@view_kernel
def _multiply_each(tiles: Tiles, left: View, right: View, result: View, symmetric: bool) -> None:
    for s in range(len(result)):
        cross_products(tiles, left[s], right[s], result[s], symmetric)


def inverses(matrices: Floats) -> Floats:
    """Of (p, p, g) positive definite matrices. A singular one gives huge values, or NaN."""
    if len(matrices) < _LAPACK_FROM:
        lanes = to_lanes(matrices)
        _invert_each(lanes, allocate(len(matrices)))
        return from_lanes(lanes, matrices.shape[2])
    from scipy.linalg import lapack

    size, stack = len(matrices), transposed(matrices.reshape(-1, matrices.shape[2]))
    is_upper = ~np.tri(size, dtype=bool)
    for matrix in stack.reshape(-1, size, size):
        factor, failed = lapack.dpotrf(matrix.T)
        lower = lapack.dpotri(factor, overwrite_c=True)[0].T
        matrix[:] = np.nan if failed else np.where(is_upper, lower.T, lower)
    return transposed(stack).reshape(matrices.shape)


@view_kernel
def _invert_each(matrices: View, column: View) -> None:
    for s in range(len(matrices)):
        invert(matrices[s], column)


@inline
def invert(matrix: View | Floats, column: View | Floats) -> Lanes:
    """Invert a positive definite matrix in place, by sweeping its lower triangle.

    Returns the number of positive pivots, which is less than its order if it was not positive definite.
    """
    size, n_positive = len(matrix), 0.0
    for k in range(size):
        for i in range(size):
            column[i] = matrix[max(i, k), min(i, k)]
            matrix[max(i, k), min(i, k)] = 0.0
        scale = 1.0 / column[k]
        n_positive += 0.5 + math.copysign(0.5, scale)
        column[k] = -1.0  # With this entry, the one update below also sweeps row and column k.
        for i in range(size):
            share = column[i] * scale
            for j in range(i + 1):
                matrix[i, j] -= share * column[j]
    for i in range(size):
        for j in range(i + 1):
            matrix[i, j] = matrix[j, i] = -matrix[i, j]
    return n_positive


@inline
def dot(left: View, right: View, length: int) -> Lanes:
    """The inner product of the first `length` entries."""
    total = 0.0
    for i in range(length):
        total += left[i] * right[i]
    return total


@summing_kernel
def vector_dot(left: Floats, right: Floats) -> float:
    """The inner product of a plain vector with the start of another."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@view_kernel
def factor(matrices: View) -> None:
    """Replace each positive semidefinite matrix by a lower triangle L, of which it is LL'."""
    for s in range(len(matrices)):
        matrix = matrices[s]
        for j in range(len(matrix)):
            pivot = math.copysign(matrix[j, j] - dot(matrix[j], matrix[j], j), 1.0)
            matrix[j, j] = _off_zero(math.sqrt(pivot + _RIDGE * matrix[j, j]))
            scale = 1.0 / matrix[j, j]
            for i in range(j + 1, len(matrix)):
                matrix[i, j] = (matrix[i, j] - dot(matrix[i], matrix[j], j)) * scale
                matrix[j, i] = 0.0


def diagonalize(matrices: View, vectors: View) -> View:
    """The eigenvalues of symmetric matrices of norm near 1 or more, which are destroyed.

    Each vector is rotated into the basis of its matrix's eigenvectors, which are never formed. Householder's
    reduction, then QR steps with Wilkinson's shift (Golub and Van Loan 2013, 8.3).
    """
    eigenvalues = allocate(*vectors.array.shape[:2])
    _diagonalize_each(matrices, vectors, eigenvalues, allocate(vectors.array.shape[1]))
    return eigenvalues


@view_kernel
def _diagonalize_each(matrices: View, vectors: View, eigenvalues: View, beside: View) -> None:
    size, entries = len(beside), by_lane(beside)
    for s in range(len(matrices)):
        _tridiagonalize(matrices[s], vectors[s], eigenvalues[s], beside)
        for last in range(size - 1, 0, -1):
            for _ in range(30):
                unsettled = 0
                for lane in range(WIDTH):
                    unsettled += abs(entries[last - 1, lane]) > 1e-15
                if not unsettled:
                    break
                _qr_step(eigenvalues[s], beside, vectors[s], last)


@inline
def _tridiagonalize(matrix: View, vector: View, diagonal: View, beside: View) -> None:
    """Reflect away each row left of its subdiagonal entry, from the last row up, in the lower triangle."""
    work = diagonal
    for k in range(len(matrix) - 1, 0, -1):
        mirror = matrix[k]
        mirror[k - 1] = _off_zero(mirror[k - 1])
        norm = math.copysign(math.sqrt(dot(mirror, mirror, k)), mirror[k - 1])
        mirror[k - 1] += norm
        diagonal[k], beside[k - 1], scale = mirror[k], -norm, 1.0 / (norm * mirror[k - 1])
        for i in range(k):
            own, total = mirror[i], matrix[i, i] * mirror[i]
            for j in range(i):
                total += matrix[i, j] * mirror[j]
                work[j] += matrix[i, j] * own
            work[i] = total
        overlap, along = 0.5 * scale * dot(work, mirror, k), scale * dot(vector, mirror, k)
        for i in range(k):
            own, image = mirror[i], scale * (work[i] - overlap * mirror[i])
            work[i] = image
            vector[i] -= along * own
            for j in range(i + 1):
                matrix[i, j] = matrix[i, j] - own * work[j] - image * mirror[j]
    diagonal[0] = matrix[0, 0]


@inline
def _qr_step(diagonal: View, beside: View, vector: View, last: int) -> None:
    """One step on the leading block. The shift is explicit, so a block that has split needs no branch."""
    half, corner = 0.5 * (diagonal[last - 1] - diagonal[last]), beside[last - 1] * beside[last - 1]
    shift = diagonal[last] - corner / _off_zero(half + math.copysign(math.sqrt(half * half + corner), half))
    pivot, cosine, sine = diagonal[0] - shift, 1.0, 0.0
    for k in range(last):
        below, following = _off_zero(beside[k]), diagonal[k + 1] - shift
        length = math.sqrt(pivot * pivot + below * below)
        beside[max(k - 1, 0)] = sine * length
        above, kept, inverse = cosine * below, cosine * pivot, 1.0 / length
        cosine, sine = pivot * inverse, below * inverse
        diagonal[k] = shift + kept + sine * (cosine * above + sine * following)
        pivot = cosine * following - sine * above
        here, then = vector[k], vector[k + 1]
        vector[k], vector[k + 1] = cosine * here + sine * then, cosine * then - sine * here
    diagonal[last], beside[last - 1] = shift + cosine * pivot, sine * pivot


def orthonormal_span(columns: Floats) -> Floats:
    """Orthonormal columns that span those of one matrix, which began at length 1 and may have vanished."""
    vectors, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(vectors[:, lengths > 1e-9])
