import math

import pytest

from cytepool.stats.moderation.priors.roots import find_root


@pytest.mark.parametrize(
    ("f", "root"),
    [
        (lambda x: x * x - 2, math.sqrt(2)),
        (lambda x: (x - 1) ** 9, 1),
        (lambda x: math.copysign(1, x - 0.3), 0.3),
        (lambda x: x, 0),
    ],
)
def test_finds_roots_of_smooth_flat_and_jumping_functions(f, root):
    assert find_root(f, 0, 3, 1e-8) == pytest.approx(root, abs=2e-8)
