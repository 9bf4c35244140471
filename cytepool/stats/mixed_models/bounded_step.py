"""Newton's step inside a box, for each feature: minimise g'x + x'Hx / 2 with lower <= x <= upper.

The systems have a few unknowns, and each feature frees its own. One call of SciPy's bounded solvers takes
longer than a small study's whole fit of a feature, so the elimination is written out.
"""

import numpy as np

from cytepool.arrays import Floats
from cytepool.compiled import inline
from cytepool.stats.mixed_models.lanes import View, view_kernel

_SMALLEST_RIDGE = 1e-10
_RIDGE_ATTEMPTS = 40


@inline
def _solve_free(gradient: View, hessian: View, ridge: float, x: View, free: View, system: View) -> bool:
    """Newton's move from x in the free coordinates, into the last column of `system`.

    Gauss-Jordan elimination; False if the free part of H + ridge I is not positive definite.
    """
    size = len(x)
    for i in range(size):
        slope = gradient[i] + ridge * x[i]
        for j in range(size):
            slope += hessian[i, j] * x[j]
            system[i, j] = hessian[i, j] * free[i] * free[j]
        system[i, i] += ridge + (1.0 - free[i])
        system[i, size] = -slope * free[i]
    for i in range(size):
        if not system[i, i] > 0.0:
            return False
        for j in range(size, i - 1, -1):
            system[i, j] /= system[i, i]
        for k in range(size):
            if k != i:
                for j in range(size, i - 1, -1):
                    system[k, j] -= system[k, i] * system[i, j]
    return True


@inline
def _advance(lower: View, upper: View, x: View, free: View, system: View) -> bool:
    """Move x as far as the box allows. If a bound stops it, hold that coordinate there and return True."""
    size, fraction, blocked, wall = len(x), 1.0, -1, 0.0
    for i in range(size):
        move = system[i, size]
        bound = lower[i] if move < 0.0 else upper[i]
        if abs(bound - x[i]) < fraction * abs(move):
            fraction, blocked, wall = (bound - x[i]) / move, i, bound
    for i in range(size):
        x[i] += fraction * system[i, size]
    if blocked >= 0:
        x[blocked], free[blocked] = wall, 0.0
    return blocked >= 0


@view_kernel
def _steps(
    gradients: View, hessians: View, lower: View, upper: View, steps: View, free: View, system: View
) -> None:
    for item in range(len(steps)):
        gradient, hessian, x = gradients[item], hessians[item], steps[item]
        ridge = _SMALLEST_RIDGE
        for i in range(len(x)):
            room = -lower[item, i] if gradient[i] > 0.0 else upper[item, i]
            free[i] = 1.0 if room > 0.0 else 0.0
            ridge = max(ridge, -2.0 * hessian[i, i] * free[i])
        for _ in range(_RIDGE_ATTEMPTS + len(x)):
            if not _solve_free(gradient, hessian, ridge, x, free, system):
                ridge *= 4.0
            elif not _advance(lower[item], upper[item], x, free, system):
                break


def bounded_newton_steps(gradient: Floats, hessian: Floats, lower: Floats, upper: Floats) -> Floats:
    """The steps (features, K), by an active-set method. An indefinite H gets a ridge."""
    steps, size = np.zeros(gradient.shape), gradient.shape[1]
    _steps(*map(View, (gradient, hessian, lower, upper, steps, np.empty(size), np.empty((size, size + 1)))))
    return steps
