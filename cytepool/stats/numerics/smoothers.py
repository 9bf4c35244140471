"""R's three scatterplot smoothers: `lowess`, limma's `weightedLowess` and degree-1 `loess`.

Each fits tricube-weighted lines at a few anchors and interpolates between them. They differ in where the
anchors go, how wide the windows are and how they interpolate. Inputs are finite, 1-D and in any order.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.runtime.compiled import summing_kernel
from cytepool.stats.numerics.brent import minimize_bounded
from cytepool.stats.numerics.ordering import quantile, stable_order

_AUTO_SPANS = (0.05, 0.95)
_WEIGHTED_ANCHORS = 200


class Curve(NamedTuple):
    """A broken line through the points (`x`, `y`), constant beyond its ends. `x` strictly increases."""

    x: Floats
    y: Floats

    def at(self, x: Floats) -> Floats:
        """The height of the curve at `x`."""
        return np.interp(x, self.x, self.y)


def adaptive_span(n_points: int, small_n: int, least: float = 0.3, power: float = 1 / 3) -> float:
    """limma's `chooseLowessSpan`: 1 up to `small_n` points, falling towards `least` for many.

    >>> round(adaptive_span(400, 50), 2)
    0.65
    """
    return min(1.0, least + (1 - least) * (small_n / n_points) ** power)


def lowess(x: Floats, y: Floats, span: float, *, iterations: int = 3) -> Floats:
    """Cleveland's (1979) LOWESS at each `x`, after `iterations` robustness passes: R's `lowess`.

    >>> lowess(np.arange(5.0), 2 * np.arange(5.0), 1).round(6) + 0
    array([0., 2., 4., 6., 8.])
    """
    return lowess_curve(x, y, span, iterations=iterations).at(x)


def lowess_curve(x: Floats, y: Floats, span: float, *, iterations: int = 3) -> Curve:
    """`lowess` as a curve through its anchors, which are about a hundredth of the range apart."""
    x, y = _sorted_by_first(x, y)
    extent = x[-1] - x[0]
    anchors = _lowess_anchors(x, 0.01 * extent)
    widths = _neighbour_distances(x, x[anchors], max(2, int(span * len(x) + 1e-7)))
    robustness = np.ones(len(x))
    for remaining in range(iterations, -1, -1):
        lines = _local_lines(x, y, robustness, x[anchors], widths, (0.001 * extent) ** 2, margin=0.001)
        curve = Curve(x[anchors], np.where(lines.weight > 0, lines.value, y[anchors]))
        if remaining:
            misfit = np.abs(y - curve.at(x))
            cutoff = 6 * quantile(misfit, 0.5)
            if cutoff <= 1e-7 * misfit.mean() + 1e-13 * np.abs(y).max():  # Most residuals are only rounding.
                break
            ratio = misfit / cutoff
            robustness = np.where(ratio <= 0.001, 1.0, np.where(ratio <= 0.999, (1 - ratio**2) ** 2, 0.0))
    return curve


class WeightedLowess:
    """limma's `weightedLowess` along `x`. Its `iterations` is one more than the robustness passes here.

    >>> WeightedLowess(np.arange(5.0)).fit(2 * np.arange(5.0), np.arange(1.0, 6), 1).round(6) + 0
    array([0., 2., 4., 6., 8.])
    """

    def __init__(self, x: Floats) -> None:
        self.x = x

    @cached_property
    def _layout(self) -> tuple[Integers, Floats, Floats]:
        """The order of the points, their x in that order, and the anchors."""
        order = stable_order(self.x)
        x = np.asarray(self.x, dtype=np.float64)[order]
        return order, x, x[_spaced_anchors(x)]

    def fit(self, y: Floats, weights: Floats, span: float, *, iterations: int = 0) -> Floats:
        """The `curve` at each `x`."""
        (order, x, _), fitted = self._layout, np.empty(len(y))
        fitted[order] = self.curve(y, weights, span, iterations=iterations).at(x)
        return fitted

    def curve(self, y: Floats, weights: Floats, span: float, *, iterations: int = 0) -> Curve:
        """The curve through the anchors. A window holds the nearest points that have `span` of all weight."""
        order, x, centres = self._layout
        y, weights = (np.asarray(each, dtype=np.float64)[order] for each in (y, weights))
        widths, robust = _weight_distances(x, weights, centres, span), weights
        flat = 1e-7 * min(x[-1] - x[0], 1) ** 2  # limma's 1e-7 alone would flatten any trend in small units.
        for remaining in range(iterations, -1, -1):
            curve = Curve(centres, _local_lines(x, y, robust, centres, widths, flat).value)
            if remaining:
                misfit = np.abs(y - curve.at(x))
                cutoff = 6 * _weighted_median(misfit, weights)
                if cutoff <= 1e-7 * misfit.mean():
                    break
                robust = weights * np.square(1 - np.square(np.minimum(misfit / cutoff, 1)))
        return curve


def _weighted_median(values: Floats, weights: Floats) -> float:
    """Where exactly half of the weight lies below a gap, this is the middle of the gap."""
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return float(
        values[order[[below.searchsorted(below[-1] / 2, side) for side in ("left", "right")]]].mean()
    )


def loess_curve(x: Floats, y: Floats, span: float | None = None) -> tuple[Curve, float]:
    """R's degree-1 `loess` as a curve through its fitted values, and the span used.

    Without a `span`, it minimises the corrected AIC of fANCOVA's `loess.as`, as dreamlet's voom does.

    >>> curve, span = loess_curve(np.arange(50.0), 2 * np.arange(50.0), 0.5)
    >>> float(curve.at(10.0).round(6))
    20.0
    """
    x, y = _sorted_by_first(x, y)

    def corrected_aic(span: float) -> float:
        fitted, trace = _loess(x, y, span)
        spare = len(x) - trace - 2
        variance = max(np.square(y - fitted).sum() / (len(x) - 1), np.finfo(float).tiny)
        return float(np.log(variance) + 1 + 4 * (trace + 1) / spare) if spare > 0 else 1e100

    if span is None:
        span = minimize_bounded(corrected_aic, *_AUTO_SPANS)
    distinct = np.append(True, x[1:] > x[:-1])
    return Curve(x[distinct], _loess(x, y, span)[0][distinct]), span


def _sorted_by_first(*arrays: Floats) -> list[Floats]:
    order = stable_order(arrays[0])
    return [np.asarray(array, dtype=np.float64)[order] for array in arrays]


class _Lines(NamedTuple):
    """Local lines. `offset` is the weighted mean of x - centre; `precision` is 1 / var(x), or 0 if flat."""

    value: Floats
    slope: Floats
    weight: Floats
    offset: Floats
    precision: Floats


def _local_lines(
    x: Floats, y: Floats, weights: Floats, centres: Floats, widths: Floats, flat: float, margin: float = 0.0
) -> _Lines:
    """The weighted line around each centre, or the weighted mean where var(x) is at most `flat`."""
    starts = np.searchsorted(x, centres - widths, side="left")
    stops = np.searchsorted(x, centres + widths, side="right")
    sums = np.empty((5, len(centres)))
    _tricube_sums(x, y, weights, centres, widths, starts, stops, margin, sums)
    offset, square, level, product = sums[1:] / np.where(sums[0] > 0, sums[0], 1.0)
    variance = square - offset**2
    precision = 1 / np.where(variance > np.maximum(flat, 1e-14 * square), variance, np.inf)
    slope = (product - offset * level) * precision
    return _Lines(level - slope * offset, slope, sums[0], offset, precision)


@summing_kernel
def _tricube_sums(
    x: Floats,
    y: Floats,
    weights: Floats,
    centres: Floats,
    widths: Floats,
    starts: Integers,
    stops: Integers,
    margin: float,
    sums: Floats,
) -> None:
    """Sums of w, w d, w d^2, w y and w d y, for d = x - centre and w = weight (1 - |d / width|^3)^3.

    Within `margin` widths of the centre the tricube counts as 1, and as near the edge as 0.
    """
    for k in range(len(centres)):
        centre = centres[k]
        scale = 1 / widths[k] if widths[k] > 0 else 0.0
        total = first = second = level = product = 0.0
        for i in range(np.uint64(starts[k]), np.uint64(stops[k])):
            d = x[i] - centre
            u = abs(d) * scale
            cube = 1 - u * u * u if u > margin else 1.0
            w = cube * cube * cube * weights[i] * (u <= 1 - margin)
            height = w * y[i]
            total += w
            first += w * d
            second += w * d * d
            level += height
            product += height * d
        sums[0, k], sums[1, k], sums[2, k], sums[3, k], sums[4, k] = total, first, second, level, product


def _neighbour_distances(x: Floats, centres: Floats, count: int) -> Floats:
    """From each centre to its `count`-th nearest point."""
    count = min(count, len(x))
    return _narrowest_windows(x[: len(x) - count + 1], x[count - 1 :], centres)


def _weight_distances(x: Floats, weights: Floats, centres: Floats, span: float) -> Floats:
    """From each centre to the point at which its nearest neighbours reach `span` of the total weight."""
    below = np.append(0.0, np.cumsum(weights))
    # The shortest run from each point that has enough weight. The best run is about centred.
    stops = np.searchsorted(below, below[:-1] + min(span, 1.0) * below[-1])
    stops = np.maximum(stops, np.arange(1, len(x) + 1))
    right = x[stops[stops <= len(x)] - 1]
    return _narrowest_windows(x[: len(right)], right, centres)


def _narrowest_windows(left: Floats, right: Floats, centres: Floats) -> Floats:
    """The least half-width around each centre that covers one of the ordered intervals [left, right]."""
    balanced = np.searchsorted(left + right, 2 * centres)
    windows = np.clip([balanced - 1, balanced], 0, len(left) - 1)
    return np.maximum(centres - left[windows], right[windows] - centres).min(axis=0)


def _lowess_anchors(x: Floats, delta: float) -> Integers:
    """Each anchor is the last point within `delta` of the one before, or else the next distinct point."""
    anchors = [0]
    while (here := x[anchors[-1]]) < x[-1]:
        anchors.append(int(max(x.searchsorted(here, "right"), x.searchsorted(here + delta, "right") - 1)))
    return np.array(anchors)


def _spaced_anchors(x: Floats) -> Integers:
    """Each anchor is the first point beyond delta from the one before, for a delta that gives about 200."""
    delta = 0.0
    if len(x) > _WEIGHTED_ANCHORS:
        without_largest_gaps = np.cumsum(np.sort(np.diff(x)))[: -_WEIGHTED_ANCHORS - 1 : -1]
        delta = np.min(without_largest_gaps / np.arange(_WEIGHTED_ANCHORS, 0, -1))
    anchors = [0]
    while (here := x[anchors[-1]]) < x[-1]:
        anchors.append(min(int(x.searchsorted(here + delta, "right")), len(x) - 1))
    return np.array(anchors)


def _loess(x: Floats, y: Floats, span: float) -> tuple[Floats, float]:
    """The fitted values, by cubic Hermite interpolation of the knots' lines, and the smoother's trace."""
    knots = _loess_knots(x, int(len(x) * span * 0.2))
    widths = _neighbour_distances(x, knots, max(1, int(len(x) * span + 1e-5)))
    widths[widths == _neighbour_distances(x, knots, 1)] *= 1.001  # Or all its points would be on the edge.
    lines = _local_lines(x, y, np.ones(len(x)), knots, widths, 0.0)
    sizes = np.diff(np.searchsorted(x, knots, side="right"))
    length = np.repeat(np.diff(knots), sizes)
    fitted, trace = np.zeros(len(x)), 0.0
    for side in (slice(None, -1), slice(1, None)):
        value, slope, weight, offset, precision = (np.repeat(each[side], sizes) for each in lines)
        d = x - np.repeat(knots[side], sizes)
        u = np.abs(d) / length
        of_value, of_slope = (1 - u) ** 2 * (1 + 2 * u), (1 - u) ** 2 * d
        fitted += of_value * value + of_slope * slope
        reach = np.minimum(np.abs(d) / np.repeat(np.maximum(widths[side], 1e-300), sizes), 1)
        cube = 1 - reach * reach * reach
        share = cube * cube * cube / np.where(weight > 0, weight, np.inf)
        trace += float(np.sum(share * (of_value + (of_slope - of_value * offset) * (d - offset) * precision)))
    return fitted, trace


def _loess_knots(x: Floats, cell_size: int) -> Floats:
    """Halve the points until no cell has more than `cell_size`. The ends lie just outside the data."""
    margin = 0.005 * max(x[-1] - x[0], 1e-10 * np.abs(x[[0, -1]]).max() + 1e-30)
    knots = [x[0] - margin, x[-1] + margin]
    cells = [(0, len(x) - 1, *knots)]
    while cells:
        first, last, low, high = cells.pop()
        if last - first + 1 > max(cell_size, 1):
            cut = _cut_between_ties(x, first, last)
            if low < x[cut] < high:
                knots.append(x[cut])
                cells += [(first, cut, low, x[cut]), (cut + 1, last, x[cut], high)]
    return np.sort(knots)


def _cut_between_ties(x: Floats, first: int, last: int) -> int:
    """The middle of a cell, moved to the nearer end of its run of ties if a search outwards finds one."""
    middle = (first + last) // 2
    up = int(x.searchsorted(x[middle], "right")) - 1 - middle
    down = middle + 1 - int(x.searchsorted(x[middle], "left"))
    if up <= down:
        return middle + up if middle + up < last else middle
    return middle - down if middle + down < last and middle - down >= first else middle
