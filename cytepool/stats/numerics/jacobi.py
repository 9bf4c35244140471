"""Eigenvectors of one tiny symmetric matrix for each feature, by Jacobi's rotations.

They are mostly of order two or three, where a call of LAPACK takes ten times as long as the rotations.
"""

import math

import numpy as np

from cytepool.arrays import Floats
from cytepool.runtime.compiled import inline, step
from cytepool.stats.numerics.lanes import View, view_kernel

_MAX_SWEEPS = 30


@inline
def _rotate(rows: View, i: int, j: int, cosine: float, sine: float) -> None:
    for k in range(len(rows[i])):
        rows[i, k], rows[j, k] = (
            cosine * rows[i, k] - sine * rows[j, k],
            sine * rows[i, k] + cosine * rows[j, k],
        )


@step
def diagonalize(matrix: View, size: int, rows: View) -> None:
    """Rotate the leading `size` rows and columns of `matrix` until it is diagonal, and `rows` likewise.

    The eigenvalues end in falling order. Rows that were the identity's become the eigenvectors.
    """
    for _ in range(_MAX_SWEEPS):
        is_done = True
        for i in range(size):
            for j in range(i + 1, size):
                upper, corner, lower = matrix[i, i], matrix[i, j], matrix[j, j]
                if not (abs(corner) > 1e-17 * (abs(upper) + abs(lower)) or upper < lower):
                    continue
                is_done, half = False, 0.5 * (lower - upper)
                tangent = corner / (half + math.copysign(math.hypot(half, corner), half))
                cosine = 1.0 / math.sqrt(1.0 + tangent * tangent)
                upper, lower, sine = upper - tangent * corner, lower + tangent * corner, tangent * cosine
                if upper < lower:  # A further quarter turn swaps them.
                    upper, lower, cosine, sine = lower, upper, sine, -cosine
                _rotate(rows, i, j, cosine, sine)
                _rotate(matrix, i, j, cosine, sine)
                for k in range(size):
                    matrix[k, i], matrix[k, j] = matrix[i, k], matrix[j, k]
                matrix[i, i], matrix[j, j], matrix[i, j], matrix[j, i] = upper, lower, 0.0, 0.0
        if is_done:
            break


@view_kernel
def _invert(
    matrices: View, scales: View, smallest: float, signed: bool, work: View, inverses: View, ranks: View
) -> None:
    matrix, vectors, size = work[0], work[1], len(work[0])
    for item in range(len(matrices)):
        scale, inverse = scales[item], inverses[item]
        for i in range(size):
            for j in range(size):
                value = matrices[item, max(i, j), min(i, j)] * scale[i] * scale[j]
                matrix[i, j], vectors[i, j] = value if math.isfinite(value) else 0.0, scale[i] * (i == j)
        diagonalize(matrix, size, vectors)
        for k in range(size):
            if (abs(matrix[k, k]) if signed else matrix[k, k]) > smallest:
                ranks[item] += 1
                for i in range(size):
                    share = vectors[k, i] / matrix[k, k]
                    for j in range(size):
                        inverse[i, j] += share * vectors[k, j]


def pseudo_inverse(
    matrices: Floats, scale: Floats, smallest: float, *, signed: bool
) -> tuple[Floats, Floats]:
    """Inverses on the eigenvectors of scale M scale whose values pass `smallest`, and how many do.

    If `signed`, it is their size that must pass. An entry that is not finite counts as zero.
    """
    inverses, ranks, work = (
        np.zeros(matrices.shape),
        np.zeros(len(matrices)),
        np.zeros((2, *matrices.shape[1:])),
    )
    _invert(View(matrices), View(scale), smallest, signed, View(work), View(inverses), View(ranks))
    return inverses, ranks
