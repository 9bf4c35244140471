import math

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from cytepool.stats.numerics.brent import R_TOLERANCE, find_root, minimize_bounded

FUNCTIONS = {
    "smooth": lambda x: math.exp(3 * x) - 9 * x,
    "kinked": lambda x: abs(x - 0.71) ** 0.7,
    "at the upper end": lambda x: -x,
    "at the lower end": math.exp,
    "stepped": lambda x: (math.floor(40 * x) / 40 - 0.33) ** 2,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_visits_the_points_of_scipys_implementation(name):
    def recording(visited):
        return lambda x: visited.append(x) or FUNCTIONS[name](x)

    ours, theirs = [], []
    found = minimize_bounded(recording(ours), 0.05, 0.95)
    result = minimize_scalar(recording(theirs), bounds=(0.05, 0.95), options={"xatol": R_TOLERANCE})
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)  # SciPy rounds the machine epsilon to 2.2e-16.
    assert found == pytest.approx(result.x, rel=1e-9)


def test_a_tighter_tolerance_gets_closer():
    assert minimize_bounded(FUNCTIONS["smooth"], 0, 1, 1e-10) == pytest.approx(math.log(3) / 3, abs=1e-7)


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
