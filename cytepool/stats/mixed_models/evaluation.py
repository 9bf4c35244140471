"""The solver's one entry to compiled code: chosen quantities of chosen features, at given variances.

Everything here is in working units: weights of mean 1, the orthonormal basis of X, y's least-squares
residuals, and a residual variance of 1.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cytepool.arrays import Floats, Integers
from cytepool.compiled import step
from cytepool.stats.mixed_models import derivatives, elimination
from cytepool.stats.mixed_models.derivatives import Tangents
from cytepool.stats.mixed_models.elimination import Equations, Samples, n_components, response_column
from cytepool.stats.mixed_models.sparsity import Pattern
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.numerics.lanes import WIDTH, View, after, allocate, by_lane, view_kernel

Records = NDArray[np.void]
"""A record for each feature, whose fields are the quantities asked for."""


class Quantities(NamedTuple):
    """What can be computed. Those not asked for have length zero."""

    log_determinant: View
    """log|V| + log|W|, plus log|X'V^-1 X| under REML."""
    quadratic: View
    """y'Py."""
    pivots: View
    """The pivots of X'V^-1 X."""
    coefficients: View
    residuals: View
    precision: View
    """X'V^-1 X."""
    traces: View
    trace_products: View
    quadratic_gradient: View
    quadratic_hessian: View
    precision_gradient: View
    precision_hessian: View
    covariance: View
    hat_values: View
    """These two need `restricted`."""


_AXES = {
    "log_determinant": "1",
    "quadratic": "1",
    "pivots": "p",
    "coefficients": "p",
    "residuals": "n",
    "precision": "pp",
    "traces": "K",
    "trace_products": "KK",
    "quadratic_gradient": "K",
    "quadratic_hessian": "KK",
    "precision_gradient": "Kpp",
    "precision_hessian": "ppKK",
    "covariance": "pp",
    "hat_values": "n",
}

CRITERION = ("log_determinant", "quadratic")
DERIVATIVES = ("traces", "trace_products", "quadratic_gradient", "quadratic_hessian")
"""These come together, and the derivatives of the precision need them."""


@step
def _forward(
    pattern: Pattern, point: View, equations: Equations, tangents: View, restricted: bool, out: Quantities
) -> None:
    """Absorb Z and then X, carrying the tangents along."""
    fixed, n_tangents = n_components(pattern), len(out.traces)
    out.log_determinant[0] = 0.0
    for component in range(fixed + 1):
        if component == fixed:
            elimination.copy_fixed_block(pattern, equations.matrix, out.precision)
            for k in range(len(out.precision_gradient)):
                elimination.copy_fixed_block(pattern, tangents[k], out.precision_gradient[k])
        logarithm = elimination.absorb(pattern, equations, component, point[min(component, fixed - 1), 0])
        if component < fixed or restricted:
            out.log_determinant[0] += logarithm
        for k in range(min(component + 1, n_tangents)):
            derivatives.carry_tangent(pattern, equations, tangents[k], k, component)
    out.quadratic[0] = equations.matrix[len(equations.matrix) - 1]
    for k in range(n_tangents):
        out.quadratic_gradient[k] = tangents[k, len(equations.matrix) - 1]
    for j in range(len(out.pivots)):
        out.pivots[j] = equations.matrix[pattern.start[pattern.first[fixed] + j]]


@step
def _precision_hessian(pattern: Pattern, equations: Equations, tangents: Tangents, hessian: View) -> None:
    """The Hessian of each entry of X'V^-1 X."""
    fixed = n_components(pattern)
    for i in range(len(hessian)):
        elimination.back_substitute(pattern, equations, pattern.first[fixed] + i, pattern.first[fixed])
        derivatives.score(pattern, equations, tangents, i, fixed)
    for i in range(len(hessian)):
        for j in range(len(hessian)):
            left, right = tangents.scores[i], tangents.scores[j]
            derivatives.quadratic_curvature(pattern, equations, left, right, fixed, hessian[i, j])


@step
def _load(source: View, row: int, lanes: View, lane: int) -> None:
    for element in range(len(lanes)):
        lanes[element, lane] = source[row, element]


@view_kernel
def _evaluate(
    pattern: Pattern,
    samples: Samples,
    equations: Equations,
    tangents: Tangents,
    out: Quantities,
    data: tuple[View, View, View, View, View],
    restricted: bool,
    records: tuple[View, View],
) -> None:
    """Fill one record for each of the features, a group of lanes at a time."""
    responses, weights, products, features, points = data
    record_lanes, results = by_lane(records[0]), records[1]
    fixed, y = n_components(pattern), response_column(pattern)
    tail = by_lane(after(equations.matrix, pattern.start[pattern.first[fixed]]))
    for first in range(0, len(features), WIDTH):
        for lane in range(WIDTH):
            item = min(first + lane, len(features) - 1)
            feature = features[item]
            _load(responses, feature, by_lane(samples.response), lane)
            _load(weights, feature, by_lane(samples.weights), lane)
            _load(products, feature, tail, lane)
            _load(points, item, by_lane(samples.point), lane)
        elimination.assemble(pattern, samples, equations)
        _forward(pattern, samples.point, equations, tangents.matrices, restricted, out)
        if len(out.coefficients) + len(out.residuals) + len(out.traces):
            elimination.back_substitute(pattern, equations, y, y)
            for j in range(len(out.coefficients)):
                out.coefficients[j] = -equations.solution[pattern.first[fixed] + j]
            elimination.sample_residuals(pattern, samples, equations, out.residuals)
        if len(out.covariance) + len(out.hat_values) + len(out.traces):
            elimination.invert(pattern, equations, restricted)
            elimination.copy_fixed_block(pattern, equations.inverse, out.covariance)
            elimination.sample_leverages(pattern, samples, equations, out.hat_values)
        if len(out.traces):
            derivatives.traces(pattern, equations, tangents, restricted, out.traces, out.trace_products)
            derivatives.score(pattern, equations, tangents, 0, fixed + 1)
            scores = tangents.scores[0]
            derivatives.quadratic_curvature(
                pattern, equations, scores, scores, fixed + 1, out.quadratic_hessian
            )
            _precision_hessian(pattern, equations, tangents, out.precision_hessian)
        for lane in range(min(WIDTH, len(features) - first)):
            for element in range(len(record_lanes)):
                results[first + lane, element] = record_lanes[element, lane]


class Evaluator:
    """Computes the criterion and the quantities `names` for a block of features. One thread's own.

    `data` holds the features' responses, weights and cross-products, as in `Features`.
    """

    def __init__(
        self,
        structure: Structure,
        data: tuple[Floats, Floats, Floats],
        names: tuple[str, ...],
        restricted: bool,
    ) -> None:
        n, p = structure.basis.shape
        k, width = structure.columns.shape[1:]
        pattern = structure.pattern
        size = int(pattern.first[-1]) + 1
        entries = int(pattern.start[size])
        lengths = {"1": 1, "n": n, "p": p, "K": k}
        shapes = {name: tuple(lengths[axis] for axis in _AXES[name]) for name in CRITERION + names}
        self._structure, self._restricted = structure, restricted
        self._data = tuple(map(View, data))
        self._dtype = np.dtype(
            [(name, float, shape * (_AXES[name] != "1")) for name, shape in shapes.items()]
        )
        self._record = allocate(self._dtype.itemsize // 8)
        columns, fixed = View(structure.columns), View(structure.basis)
        self._workspace = (
            pattern,
            Samples(columns, fixed, allocate(k, 1 + width), allocate(n), allocate(n)),
            Equations(
                *(allocate(entries if f in ("matrix", "inverse") else size) for f in Equations._fields)
            ),
            Tangents(allocate(k, entries), allocate(p if "precision_hessian" in names else 1, size, 1 + k)),
            Quantities(**self._carve(shapes)),
        )

    def _carve(self, shapes: dict[str, tuple[int, ...]]) -> dict[str, View]:
        """The part of the record that each quantity takes."""
        views, rest = {name: allocate(*(0,) * len(axes)) for name, axes in _AXES.items()}, self._record.array
        for name, shape in shapes.items():
            part, rest = rest[: math.prod(shape)], rest[math.prod(shape) :]
            views[name] = View(part.reshape(*shape, WIDTH), lanes=True)
        return views

    def __call__(self, features: Integers, points: Floats) -> Records:
        """The records of `features`, each at its point. Derivatives are in the entries of the covariances."""
        results = np.empty((len(features), len(self._record)))
        flat_points = points.reshape(len(points), math.prod(points.shape[1:]))
        data = (*self._data, View(features.astype(np.int32)), View(flat_points))
        _evaluate(*self._workspace, data, self._restricted, (self._record, View(results)))
        records: Any = results.view(self._dtype)[:, 0]
        for name in self._dtype.names or ():
            for axis in (axis for axis, letter in enumerate(_AXES[name], 1) if letter == "K"):
                self._structure.to_covariance_entries(records[name].swapaxes(0, axis))
        return records
