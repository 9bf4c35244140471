import math

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from cytepool.stats.numerics.brent import R_TOLERANCE, minimize_bounded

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
