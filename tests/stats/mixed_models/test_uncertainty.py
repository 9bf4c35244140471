import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cytepool.stats.mixed_models.uncertainty import pseudo_inverse


@pytest.mark.parametrize("size", [1, 3, 7])
@pytest.mark.parametrize("signed", [False, True])
def test_pseudo_inverse_keeps_the_eigenvalues_that_pass(size, signed):
    rng = np.random.default_rng(size)
    vectors = np.linalg.qr(rng.normal(size=(40, size, size)))[0]
    values, scale = rng.choice([-2, 0, 1e-12, 0.01, 1, 1, 30], (40, size)), rng.lognormal(0, 3, (40, size))
    both = scale[:, :, None] * scale[:, None]
    inverses, ranks = pseudo_inverse(
        vectors * values[:, None] @ vectors.swapaxes(1, 2) / both, scale, 1e-8, signed=signed
    )
    kept = (np.abs(values) if signed else values) > 1e-8
    expected = vectors * (kept / np.where(kept, values, 1))[:, None] @ vectors.swapaxes(1, 2)
    assert_allclose(inverses / both, expected, atol=1e-8)
    assert_array_equal(ranks, kept.sum(axis=1))
