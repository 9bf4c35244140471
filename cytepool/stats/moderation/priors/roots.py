"""Brent's (1973, chapter 4) root finder. It stops where R's `uniroot` does, which the prior df inherit."""

import math
import sys
from collections.abc import Callable

_Point = tuple[float, float]


def _interpolation_step(best: _Point, previous: _Point, opposite: _Point) -> float:
    """From the best point to the root of the secant, or of the inverse parabola through three points."""
    (b, fb), (a, fa), (c, fc) = best, previous, opposite
    if a == c:
        return (a - b) * fb / (fb - fa)
    if fa == fc:
        return math.inf
    return fb / (fa - fc) * ((a - b) * fc / (fa - fb) - (c - b) * fa / (fc - fb))


def find_root(f: Callable[[float], float], low: float, high: float, tolerance: float) -> float:
    """A root of `f`, which has opposite signs at `low` and `high`."""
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
