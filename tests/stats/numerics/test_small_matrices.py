import numpy as np
import pytest
from numpy.testing import assert_allclose

from cytepool.stats.numerics.small_matrices import (
    diagonalize,
    factor,
    from_lanes,
    inverses,
    products,
    to_lanes,
)

COUNT = 19
RNG = np.random.default_rng(0)


def squares(size, rank):
    halves = RNG.normal(size=(rank, size, COUNT))
    return np.einsum("kig,kjg->ijg", halves, halves)


@pytest.mark.parametrize("shape", [(1, 1, 1), (101, 3, 4), (48, 6, 5)])
def test_products(shape):
    left, right = (RNG.normal(size=(shape[0], width, COUNT)) for width in shape[1:])
    for other, symmetric in ((right, False), (2 * left, True)):
        result = from_lanes(products(to_lanes(left), to_lanes(other), symmetric=symmetric), COUNT)
        assert_allclose(result, np.einsum("kig,kjg->ijg", left, other), atol=1e-12)


@pytest.mark.parametrize("size", [1, 7, 90, 200])
def test_inverses_and_a_singular_matrix_among_them(size):
    matrices = squares(size, 2 * size)
    matrices[:, :, 0] = 0
    result = inverses(matrices)
    assert_allclose(result.T[1:], np.linalg.inv(matrices.T[1:]), atol=1e-12)
    assert not np.isfinite(result[0, 0, 0])


@pytest.mark.parametrize("rank", [0, 3, 12])
def test_the_factor_of_a_semidefinite_matrix_reproduces_it(rank):
    matrices = squares(12, rank)
    lanes = to_lanes(matrices)
    factor(lanes)
    lower = from_lanes(lanes, COUNT)
    assert_allclose(np.einsum("ikg,jkg->ijg", lower, lower), matrices, atol=1e-11)


@pytest.mark.parametrize(("size", "rank"), [(1, 1), (2, 2), (9, 0), (20, 2), (41, 41)])
def test_eigenvalues_with_ties_and_the_vector_in_their_basis(size, rank):
    matrices, vectors = 2 * np.eye(size)[:, :, None] + squares(size, rank), RNG.normal(size=(size, COUNT))
    matrices[:, :, 0] = np.eye(size)  # It is done from the start, and has to sit through the steps.
    rotated = to_lanes(vectors)
    values = from_lanes(diagonalize(to_lanes(matrices), rotated), COUNT)
    assert_allclose(np.sort(values.T), np.linalg.eigvalsh(matrices.T), rtol=1e-11)
    quadratic = np.einsum("ig,gij,jg->g", vectors, np.linalg.inv(matrices.T), vectors)
    assert_allclose((from_lanes(rotated, COUNT) ** 2 / values).sum(axis=0), quadratic, rtol=1e-11)
