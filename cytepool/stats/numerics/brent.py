"""Brent's (1973) minimiser and root finder, which visit the same points as R's `optimize` and `uniroot`.

The path matters: R stops at a loose tolerance, and one of the criteria searched is a step function.
"""

import math
import sys
from collections.abc import Callable

R_TOLERANCE = sys.float_info.epsilon**0.25
"""The default tolerance of R's `optimize`."""

_GOLDEN = (3 - math.sqrt(5)) / 2
_RELATIVE_SPACING = math.sqrt(sys.float_info.epsilon)

_Point = tuple[float, float]


def minimize_bounded(
    f: Callable[[float], float], low: float, high: float, tolerance: float = R_TOLERANCE
) -> float:
    """A local minimiser of `f` between `low` and `high`, by golden sections and parabolas.

    SciPy's bounded minimiser takes the same path, but importing scipy.optimize takes as long as a whole
    small analysis, and would add a seventh to the time of a command that runs one.

    >>> round(minimize_bounded(lambda x: (x - 0.3) ** 2, 0, 1), 6)
    0.3
    """
    x = low + _GOLDEN * (high - low)
    best = second = third = (x, f(x))
    step = earlier_step = 0.0
    while True:
        x, middle = best[0], (low + high) / 2
        spacing = _RELATIVE_SPACING * abs(x) + tolerance / 3
        if abs(x - middle) <= 2 * spacing - (high - low) / 2:
            return x

        jump = _parabolic_step(best, second, third) if abs(earlier_step) > spacing else math.inf
        if abs(jump) < abs(earlier_step) / 2 and low < x + jump < high:
            earlier_step, step = step, jump
            if min(x + step - low, high - x - step) < 2 * spacing:
                step = spacing if x < middle else -spacing
        else:
            earlier_step = (high if x < middle else low) - x
            step = _GOLDEN * earlier_step

        u = x + (step if abs(step) >= spacing else spacing if step > 0 else -spacing)
        trial = (u, f(u))
        if trial[1] <= best[1]:
            low, high = (low, x) if u < x else (x, high)
            best, second, third = trial, best, second
        else:
            low, high = (u, high) if u < x else (low, u)
            if trial[1] <= second[1] or second[0] == x:
                second, third = trial, second
            elif trial[1] <= third[1] or third[0] in (x, second[0]):
                third = trial


def _parabolic_step(best: _Point, second: _Point, third: _Point) -> float:
    """From the best point to the vertex of the parabola through all three; infinite if they are in line."""
    r = (best[0] - second[0]) * (best[1] - third[1])
    q = (best[0] - third[0]) * (best[1] - second[1])
    return math.inf if q == r else ((best[0] - third[0]) * q - (best[0] - second[0]) * r) / (2 * (r - q))


def _interpolation_step(best: _Point, previous: _Point, opposite: _Point) -> float:
    """From the best point to the root of the secant, or of the inverse parabola through three points."""
    (b, fb), (a, fa), (c, fc) = best, previous, opposite
    if a == c:
        return (a - b) * fb / (fb - fa)
    if fa == fc:
        return math.inf
    return fb / (fa - fc) * ((a - b) * fc / (fa - fb) - (c - b) * fa / (fc - fb))


def find_root(f: Callable[[float], float], low: float, high: float, tolerance: float) -> float:
    """A root of `f`, which has opposite signs at `low` and `high`.

    SciPy's `brentq` accepts some steps that R's `uniroot` refuses, and then stops at another point within
    the tolerance. That moves a robust prior by more than the 1e-8 to which it matches R's.
    """
    previous = opposite = (low, f(low))
    best = (high, f(high))
    while True:
        last_step = abs(best[0] - previous[0])
        if abs(opposite[1]) < abs(best[1]):
            previous, best, opposite = best, opposite, best
        spacing = 2 * sys.float_info.epsilon * abs(best[0]) + tolerance / 2
        step = (opposite[0] - best[0]) / 2
        if abs(step) <= spacing or best[1] == 0:
            return best[0]
        if last_step >= spacing and abs(previous[1]) > abs(best[1]):
            jump = _interpolation_step(best, previous, opposite)
            if math.copysign(1, step) * jump < 1.5 * abs(step) - spacing / 2 and abs(jump) < last_step / 2:
                step = jump
        x = best[0] + math.copysign(max(abs(step), spacing), step)
        previous, best = best, (x, f(x))
        if best[1] * opposite[1] > 0:
            opposite = previous
