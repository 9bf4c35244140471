"""Profile-likelihood limits of one response's variance parameters and coefficients.

A limit is where the deviance, minimised over all other parameters, has risen by a threshold. All limits are
sought at once, so that each step is one call of the solver. Covariances are written as Cholesky factors with
free signs, in which the deviance is smooth at a singular fit and needs no bounds.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from cytepool.arrays import Flags, Floats, Integers
from cytepool.formula import Design
from cytepool.runtime.threads import serial_blas
from cytepool.stats.mixed_models import MixedModelEstimates
from cytepool.stats.mixed_models.one_response import Deviance

_DIFFERENCE = 5e-3
"""The step of the finite differences, in units in which the deviance has a curvature of about 1."""
_TOLERANCE = 1e-5
_JUMP = 0.1
"""A profile is continuous, so it cannot rise by this much within a hundredth of that distance."""
_LONGEST_STEP = 4.0
_MAX_ITERATIONS = 200

Objective = Callable[[Integers, Floats], Floats]
"""The deviance for some searches, each at several points: (searches,), (searches, points, d)."""


class VarianceParameter(NamedTuple):
    """A term's standard deviation if `row` is `column`, else a correlation. Term -1 is the residual."""

    term: int
    row: int
    column: int


def variance_parameters(design: Design) -> list[VarianceParameter]:
    """The parameters in lme4's order: each term's lower triangle by columns, and then the residual's."""
    sizes = enumerate(len(term.column_names) for term in design.random_terms)
    own = [VarianceParameter(term, i, j) for term, size in sizes for j in range(size) for i in range(j, size)]
    return [*own, VarianceParameter(-1, 0, 0)]


@cache
def _stencil(size: int) -> Floats:
    """The centre, a step each way along each axis, and a step along each two axes at once."""
    axes, (first, second) = np.eye(size), np.triu_indices(size, 1)
    return _DIFFERENCE * np.vstack([np.zeros(size), axes, -axes, axes[first] + axes[second]])


def _derivatives(values: Floats, size: int) -> tuple[Floats, Floats]:
    """The gradients and Hessians along the axes of a `_stencil`."""
    rises, (first, second) = values[:, 1:] - values[:, :1], np.triu_indices(size, 1)
    up, down, both = rises[:, :size], rises[:, size : 2 * size], rises[:, 2 * size :]
    hessian = (up + down)[:, :, None] * np.eye(size)
    hessian[:, first, second] = hessian[:, second, first] = both - up[:, first] - up[:, second]
    return (up - down) / (2 * _DIFFERENCE), hessian / _DIFFERENCE**2


def _crossings(
    objective: Objective, start: Floats, units: Floats, least: float, thresholds: Floats, bounds: Floats
) -> Floats:
    """For each search, how far its first coordinate can go before the profile has risen by the threshold.

    Each iteration takes a Newton step in the other coordinates and, once they are near their minimum, one in
    the first, on the root of the rise. Derivatives are taken along axes that follow the curvature, so that
    the parameters' units and correlations do not matter. The first axis follows the profile's valley.

    A step that overshoots can end in another valley, such as where a standard deviation is zero and a
    correlation has no effect. So a bracket is always halved from its inner end.

    Args:
        objective: The deviance.
        start: (searches, d) the estimates.
        units: (searches, d) about their standard errors. The first has the sign of the way to go.
        least: The deviance there.
        thresholds: The rise that each search looks for.
        bounds: The furthest that each may go, in its first unit.
    """
    count, size = start.shape
    point, axes, limits = start.copy(), units[:, :, None] * np.eye(size), np.full(count, np.nan)
    distance, inside, outside = np.zeros(count), np.zeros(count), np.full(count, np.inf)
    lowest, last_step, active = np.full(count, np.inf), np.zeros((count, size)), np.arange(count)
    inner_point, inner_axes = point.copy(), axes.copy()
    for _ in range(_MAX_ITERATIONS):
        values = objective(active, point[active, None] + _stencil(size) @ axes[active].swapaxes(1, 2)) - least

        # Halve a step that went uphill, or to where there is no deviance.
        is_lower = np.isfinite(values).all(axis=1) & (values[:, 0] <= lowest[active] + _TOLERANCE**2)
        back, on, values = active[~is_lower], active[is_lower], values[is_lower]
        last_step[back] /= 2
        point[back] -= last_step[back]
        distance[back] -= last_step[back, 0] / units[back, 0]

        # Newton's step in the other coordinates, and from it the profile's rise, slope and curvature.
        gradient, hessian = _derivatives(values, size)
        curvatures, turn = np.linalg.eigh(hessian[:, 1:, 1:])
        safe = np.maximum(np.abs(curvatures), 1e-3)
        slopes, mixed = (np.einsum("si,sij->sj", each, turn) for each in (gradient[:, 1:], hessian[:, 0, 1:]))
        is_saddle = curvatures < -1e-3
        step = -np.copysign(np.maximum(np.abs(slopes) / safe, is_saddle), slopes)
        gain = -(step * slopes + is_saddle * curvatures).sum(axis=1) / 2
        length = np.sqrt((step**2).sum(axis=1))
        rise, tangent = values[:, 0] - gain, -mixed / np.maximum(safe, 0.05)
        slope = gradient[:, 0] + (mixed * step).sum(axis=1)
        curvature = hessian[:, 0, 0] + (mixed * tangent).sum(axis=1)

        # Where it is clear on which side of the limit a search is, narrow its bracket and move on.
        gap, here = thresholds[on] - rise, distance[on]
        is_clear = (gain < np.clip(np.abs(gap) / 4, _TOLERANCE**2, 0.1)) & (
            (length < 1) | (gain < _TOLERANCE)
        )
        inside[on] = np.where(is_clear & (gap > 0), here, inside[on])
        outside[on] = np.where(is_clear & (gap <= 0), here, outside[on])
        is_false = (
            is_clear & (gap > _JUMP) & (outside[on] - here < _JUMP / 100)
        )  # That end was in another valley.
        outside[on[is_false]] = np.inf
        aim = np.minimum(here + _stride(rise, slope, curvature, thresholds[on], here), bounds[on])
        is_close = (gain < _TOLERANCE) & (np.abs(gap) < 100 * _TOLERANCE) & (slope > 0)
        is_bracketed = (aim > inside[on]) & (aim < outside[on])
        aim = np.where(is_bracketed | is_close, aim, (inside[on] + np.minimum(outside[on], bounds[on])) / 2)
        at_bound = (here >= bounds[on]) & (is_clear & (gap > 0))
        done = at_bound | is_close | (outside[on] - inside[on] < _TOLERANCE)
        limits[on[done]] = np.where(at_bound, bounds[on], np.maximum(aim, 0))[done]

        others = axes[on, :, 1:] @ turn
        axes[on, :, 0] += np.einsum("sij,sj->si", others, tangent)
        stride = np.where(is_clear, aim - here, 0)
        step *= (_LONGEST_STEP / np.maximum(length, _LONGEST_STEP))[:, None]
        last_step[on] = np.einsum("sij,sj->si", others, step) + axes[on, :, 0] * stride[:, None]
        point[on] += last_step[on]
        distance[on] = np.where(is_clear, aim, here)
        lowest[on] = np.where(is_clear, np.inf, values[:, 0])
        axes[on, :, 1:] = others / np.sqrt(np.maximum(safe, 0.25))[:, None]

        inner, halved = on[is_clear & (gap > 0)], on[is_clear & (gap <= 0) & ~(is_bracketed | is_close)]
        inner_point[inner], inner_axes[inner] = point[inner] - last_step[inner], axes[inner]
        axes[halved] = inner_axes[halved]
        last_step[halved] = axes[halved, :, 0] * (distance - inside)[halved, None]
        point[halved] = inner_point[halved] + last_step[halved]
        if not len(active := np.concatenate([back, on[~done]])):
            break
    limits[active] = np.minimum(outside, bounds)[active]  # Out of steps: err on the wide side.
    return start[:, 0] + limits * units[:, 0]


def _stride(rise: Floats, slope: Floats, curvature: Floats, threshold: Floats, distance: Floats) -> Floats:
    """How far the limit seems to be: along the root of the rise, or near the estimate along a parabola."""
    root = np.sqrt(np.maximum(rise, 0))
    along_root = (np.sqrt(threshold) - root) * 2 * root / slope
    along_parabola = 2 * (threshold - rise) / (slope + np.sqrt(slope**2 + 2 * curvature * (threshold - rise)))
    stride = np.where((rise > threshold / 4) & (slope > 0), along_root, along_parabola)
    return np.fmin(np.where((stride > 0) == (rise < threshold), stride, np.inf), 3 + 2 * distance)


class _Coordinates:
    """A fit's variance parameters as one vector for each search: the Cholesky factors, and log sigma.

    The effects of a term are reordered so that a parameter that is held comes first. A standard deviation
    is then the factor's first entry. For a correlation, the first two rows are a^2 (1, 0) and
    b^2 (sin r, cos r), and r is held.
    """

    def __init__(self, fit: MixedModelEstimates, held: list[VarianceParameter | None]) -> None:
        terms, sigma = fit.design.random_terms, np.sqrt(fit.residual_variance[0])
        self.places = [np.tril_indices(len(term.column_names)) for term in terms]
        self.firsts = np.cumsum([0, *(len(rows) for rows, _ in self.places)])
        self.orders = [np.tile(np.arange(len(term.column_names)), (len(held), 1)) for term in terms]
        self.has_angle = np.zeros((len(held), len(terms)), dtype=bool)
        self.held = np.full(len(held), -1)
        for search, parameter in enumerate(held):
            if parameter and parameter.term >= 0:
                order = self.orders[parameter.term][search]
                order[:] = list(dict.fromkeys([parameter.column, parameter.row, *order]))
                self.has_angle[search, parameter.term] = parameter.row != parameter.column
                self.held[search] = self.firsts[parameter.term] + (parameter.row != parameter.column)
        self.start = np.full((len(held), self.firsts[-1] + 1), np.log(sigma))
        self.units = np.full(self.start.shape, (2 * fit.n_observed[0]) ** -0.5)
        weights = np.ones(len(fit.values)) if fit.weights is None else fit.weights[:, 0]
        for index, term in enumerate(terms):
            covariance, order = fit.random_covariances[index][0], self.orders[index]
            rows, columns = self.places[index]
            values, vectors = np.linalg.eigh(covariance)
            root = (vectors * np.sqrt(np.maximum(values, 0)))[order]
            factor = np.asarray(np.linalg.qr(root.swapaxes(1, 2), mode="r")).swapaxes(1, 2)
            factor *= np.copysign(1, np.einsum("sii->si", factor))[:, None]
            noise = sigma**2 * len(term.levels) / (weights @ term.matrix**2)
            units = np.sqrt((np.diag(covariance) + noise) / (2 * len(term.levels)))[order]
            own = slice(self.firsts[index], self.firsts[index + 1])
            self.start[:, own], self.units[:, own] = factor[:, rows, columns], units[:, rows]
            for search in np.flatnonzero(self.has_angle[:, index]).tolist():
                start, unit = self.start[search, own][:3], self.units[search, own][:3]
                start[:] = np.sqrt(start[0]), np.arctan2(start[1], start[2]), np.sqrt(np.hypot(*start[1:]))
                unit[:] = np.sqrt(start**2 + unit) - start
                unit[1] = len(term.levels) ** -0.5

    def factors(self, searches: Integers, points: Floats) -> list[Floats]:
        """The factors of each term's covariance at (searches, points, d), as (searches x points, k, k)."""
        factors = []
        for index, (rows, columns) in enumerate(self.places):
            entries = points[:, :, self.firsts[index] : self.firsts[index + 1]].copy()
            if (angled := self.has_angle[searches, index]).any():
                a, r, b = np.moveaxis(entries[angled, :, :3], 2, 0)
                entries[angled, :, :3] = np.stack([a**2, b**2 * np.sin(r), b**2 * np.cos(r)], axis=2)
            order = self.orders[index][searches]
            factor = np.zeros((*points.shape[:2], order.shape[1], order.shape[1]))
            factor[np.arange(len(searches))[:, None], :, order[:, rows], columns] = entries.swapaxes(1, 2)
            factors.append(factor.reshape(-1, *factor.shape[2:]))
        return factors


def _both_ways(count: int) -> tuple[Integers, Floats]:
    """For each search, its parameter and its way: down, and then up."""
    return np.arange(count).repeat(2), np.tile([-1.0, 1.0], count)


@serial_blas()
@np.errstate(all="ignore")
def variance_profile_limits(fit: MixedModelEstimates, thresholds: Floats, wanted: Flags) -> Floats:
    """The limits of the `variance_parameters`, by the fit's own criterion.

    Args:
        fit: Of one feature, by ML or REML.
        thresholds: For each parameter, how far the deviance may rise.
        wanted: Which of them to profile.

    Returns:
        (n_parameters, 2) the lower and upper limits. NaN for those not wanted.
    """
    parameters, deviance = variance_parameters(fit.design), Deviance(fit)
    # A correlation means nothing where either standard deviation can be zero, so those are needed too.
    position: dict[tuple[int, int, int], int] = {each: place for place, each in enumerate(parameters)}
    ends = [[position[term, i, i] for i in (row, column)] for term, row, column in parameters]
    chosen = np.union1d(np.flatnonzero(wanted), np.array(ends)[wanted])
    which, ways = _both_ways(len(chosen))
    coordinates = _Coordinates(fit, [parameters[each] for each in chosen[which]])
    orders = np.tile(np.arange(coordinates.start.shape[1]), (len(which), 1))
    orders[np.arange(len(which)), coordinates.held] = 0
    orders[:, 0] = coordinates.held % orders.shape[1]  # A swap, which is its own inverse.

    def objective(searches: Integers, points: Floats) -> Floats:
        points = np.take_along_axis(points, orders[searches, None], axis=2)
        found = deviance(coordinates.factors(searches, points), np.exp(points[:, :, -1].ravel()))
        return found.deviance.reshape(points.shape[:2])

    start, units = (
        np.take_along_axis(each, orders, axis=1) for each in (coordinates.start, coordinates.units)
    )
    units[:, 0] *= ways
    is_angle, is_sigma = coordinates.has_angle.any(axis=1), coordinates.held < 0
    furthest = np.where(is_angle, ways * np.pi / 2, np.where(is_sigma | (ways > 0), ways * np.inf, 0))
    bounds = (furthest - start[:, 0]) / units[:, 0]
    found = _crossings(objective, start, units, -2 * fit.log_likelihood[0], thresholds[chosen][which], bounds)
    found = np.where(np.abs(found - furthest) < 1e-9 * np.abs(units[:, 0]), furthest, found)
    limits = np.full((len(parameters), 2), np.nan)
    limits[chosen] = np.where(is_angle, np.sin(found), np.where(is_sigma, np.exp(found), found)).reshape(
        -1, 2
    )
    limits[[first != second and not limits[[first, second], 0].all() for first, second in ends]] = -1, 1
    return np.where(wanted[:, None], limits, np.nan)


@serial_blas()
@np.errstate(all="ignore")
def coefficient_profile_limits(fit: MixedModelEstimates, thresholds: Floats, wanted: Flags) -> Floats:
    """As `variance_profile_limits`, for the coefficients of a fit by ML."""
    chosen, deviance = np.flatnonzero(wanted), Deviance(fit)
    which, ways = _both_ways(len(chosen))
    coordinates, columns = _Coordinates(fit, [None] * len(which)), chosen[which]

    def terms(searches: Integers, points: Floats) -> tuple[Floats, ...]:
        factors, sigma = coordinates.factors(searches, points), np.exp(points[:, :, -1].ravel())
        return deviance(factors, sigma, columns[searches].repeat(points.shape[1]))

    def objective(searches: Integers, points: Floats) -> Floats:
        lowest, _, estimate, variance = terms(searches, points[:, :, 1:])
        return (lowest + (points[:, :, 0].ravel() - estimate) ** 2 / variance).reshape(points.shape[:2])

    _, _, estimate, variance = terms(np.arange(len(which)), coordinates.start[:, None])
    start = np.column_stack([estimate, coordinates.start])
    units = np.column_stack([ways * np.sqrt(variance), coordinates.units])
    least, bounds = -2 * fit.log_likelihood[0], np.full(len(which), np.inf)
    limits = np.full((len(wanted), 2), np.nan)
    limits[chosen] = _crossings(objective, start, units, least, thresholds[columns], bounds).reshape(-1, 2)
    return limits
