"""The entry to the compiled core: chosen quantities of chosen features, at given variances.

Everything here is in working units: weights of mean 1, the orthonormal basis of X, y's least-squares
residuals, and a residual variance of 1.
"""

import math
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.runtime.compiled import inline, pasted
from cytepool.stats.mixed_models import cholesky, derivatives
from cytepool.stats.mixed_models.cholesky import EqualLevels, Equations, Samples, n_components
from cytepool.stats.mixed_models.derivatives import Tangents
from cytepool.stats.mixed_models.sparsity import Pattern, lay_out
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.numerics.lanes import WIDTH, View, after, allocate, flat, view_kernel, width_of
from cytepool.stats.numerics.tiles import Tiles, allocate_tiles, copy
from cytepool.stats.numerics.transposition import load_rows, store_rows

Records = dict[str, Floats]
"""The quantities asked for, each with a row for each feature."""


class Quantities(NamedTuple):
    """What can be computed. Those not asked for have length zero."""

    products: View
    """The lower triangle of [X | y]'W[X | y], column by column. It comes alone, and all else needs it."""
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
    quadratic_gradient: View
    quadratic_hessian: View
    """These two come together."""
    traces: View
    level_inverses: View
    """S within each level, as `copy_level_blocks` lays it out. It needs the `traces`."""
    trace_products: View
    """This needs the `traces`, and all below need both."""
    precision_gradient: View
    precision_hessian: View
    covariance: View
    hat_values: View
    """The last two need `restricted`."""


_AXES = {
    "products": "t",
    "log_determinant": "1",
    "quadratic": "1",
    "pivots": "p",
    "coefficients": "p",
    "residuals": "n",
    "precision": "pp",
    "quadratic_gradient": "K",
    "quadratic_hessian": "KK",
    "traces": "K",
    "trace_products": "KK",
    "level_inverses": "qk",
    "precision_gradient": "Kpp",
    "precision_hessian": "KKpp",
    "covariance": "pp",
    "hat_values": "n",
}

_NOTHING = {
    width: {name: allocate(*(0,) * len(axes), width=width) for name, axes in _AXES.items()}
    for width in (1, WIDTH)
}

DEVIANCE = ("log_determinant", "quadratic")
QUADRATIC_DERIVATIVES = ("quadratic_gradient", "quadratic_hessian")
TRACES = ("traces", "trace_products")
DERIVATIVES = DEVIANCE + QUADRATIC_DERIVATIVES + TRACES


class Workspace(NamedTuple):
    """All that the core works on. One thread's own."""

    pattern: Pattern
    samples: Samples
    equations: Equations
    tangents: Tangents
    tiles: Tiles
    groups: EqualLevels
    assembled: View
    """A copy of the end of A'WA that elimination overwrites, which is all after the first component.

    It is empty where assembling again is quicker, or where Z depends on theta.
    """


def allocate_workspace(structure: Structure, width: int, groups: EqualLevels) -> Workspace:
    """For `width` features at a time. Memory is taken only as far as the quantities asked for touch it."""
    (n, p), (_, k, axes) = structure.basis.shape, structure.columns.shape
    pattern, room = lay_out(structure.cliques, structure.first, width), partial(allocate, width=width)
    size, entries = structure.n_effects + 1, pattern.start[-1]
    shared = View(structure.columns), View(structure.basis)
    overwritten = entries - pattern.start[structure.first[1]]
    is_worth_keeping = not structure.correlated_terms and overwritten < n * k * (k + p)
    return Workspace(
        pattern,
        Samples(*shared, room(k, 1 + axes), room(n), room(n), room((p + 1) * (p + 2) // 2)),
        Equations(*(room(entries if f in ("matrix", "inverse") else size) for f in Equations._fields)),
        Tangents(room(k, entries), room(k, size), room(1 + k, size - p - 1, p | 1)),
        allocate_tiles(pattern.cliques.size[:size].max(), width),
        groups,
        room(overwritten * is_worth_keeping),
    )


@pasted
def _compute(workspace: Workspace, restricted: bool, out: Quantities) -> None:
    """Eliminate Z and X, solve for y, carry the tangents, and invert, each only if `out` needs it."""
    pattern, samples, equations, tangents, tiles, groups, _ = workspace
    fixed = n_components(pattern)
    out.log_determinant[0] = 0.0
    for component in range(fixed + 1):
        if component == fixed:
            cholesky.copy_fixed_block(pattern, equations.matrix, out.precision)
        ratio = samples.theta[min(component, fixed - 1), 0]
        logarithm = cholesky.eliminate(pattern, equations, tiles, groups, component, ratio)
        if component < fixed or restricted:
            out.log_determinant[0] += logarithm
    out.quadratic[0] = equations.matrix[len(equations.matrix) - 1]
    for j in range(len(out.pivots)):
        out.pivots[j] = equations.matrix[pattern.start[pattern.first[fixed] + j]]

    if len(out.coefficients) + len(out.residuals) + len(out.quadratic_gradient):
        cholesky.back_substitute(pattern, equations)
        for j in range(len(out.coefficients)):
            out.coefficients[j] = -equations.solution[pattern.first[fixed] + j]
        cholesky.sample_residuals(pattern, samples, equations, out.residuals)
    if len(out.quadratic_gradient):
        derivatives.quadratic_derivatives(
            pattern, equations, tangents.scores, out.quadratic_gradient, out.quadratic_hessian
        )

    with_fixed = restricted or len(out.precision_gradient) > 0
    for k in range(len(out.trace_products)):
        for component in range(k, fixed + with_fixed):
            if component == fixed and len(out.precision_gradient):
                cholesky.copy_fixed_block(pattern, tangents.matrices[k], out.precision_gradient[k])
            derivatives.carry_tangent(
                pattern, equations, tiles, tangents.matrices[k], k, component, with_fixed
            )
    if len(out.traces):
        derivatives.traces(
            pattern,
            equations,
            tiles,
            tangents.matrices,
            restricted,
            len(out.hat_values) + len(out.level_inverses) > 0,
            out.traces,
            out.trace_products,
        )
        cholesky.copy_fixed_block(pattern, equations.inverse, out.covariance)
        cholesky.copy_level_blocks(pattern, equations.inverse, out.level_inverses)
        cholesky.sample_leverages(pattern, samples, equations, out.hat_values)
    if len(out.precision_hessian):
        derivatives.precision_hessian(pattern, equations, tiles, tangents, out.precision_hessian)


@inline
def _to_covariance_entries(pairs: View, values: View, size: int, step: int, count: int) -> None:
    """Along one axis of derivatives, by z_a z_b' + z_b z_a' = (z_a + z_b)(z_a + z_b)' - z_a z_a' - z_b z_b'.

    They are the first `size` of the `values`, and the axis has `count` components, `step` apart.
    """
    for row in range(len(pairs)):
        pair, a, b = pairs[row, 0] * step, pairs[row, 1] * step, pairs[row, 2] * step
        for low in range(0, size, count * step):
            for i in range(low, low + step):
                values[pair + i] -= values[a + i] + values[b + i]


def _evaluate(
    workspace: Workspace,
    out: Quantities,
    data: tuple[View, ...],
    items: View,
    restricted: bool,
    records: tuple[View, ...],
) -> None:
    """Fill `results` a group of lanes at a time.

    The first row of `items` has the features. Each further row has the number of one theta for each.
    `fields` has each quantity's place in the `record`, its size, and how many of its axes are components.
    A'WA is assembled once for all of a feature's thetas, and but for y once for features that share weights.
    """
    pattern, samples, equations, _, tiles, _, assembled = workspace
    responses, weights, products, thetas = data
    (record, fields, pairs, results), count, k = records, len(thetas), n_components(pattern)
    overwritten = after(equations.matrix, len(equations.matrix) - len(assembled))
    for first in range(0, len(items[0]), width_of(record)):
        features, has_weights = after(items[0], first), first > 0 and len(weights) == 1
        load_rows(responses, features, samples.response)
        if not len(out.products):
            load_rows(products, features, samples.products)
        if not has_weights:
            load_rows(weights, features, samples.weights)
        for row in range(1, len(items)):
            numbers = after(items[row], first)
            if len(out.products):
                cholesky.assemble_fixed(pattern, samples, equations, tiles, out.products)
            else:
                load_rows(thetas, numbers, flat(samples.theta))
                has_design = len(assembled) > 0 and (has_weights or row > 1)
                if has_design:
                    copy(assembled, overwritten)
                if row == 1 or not has_design:
                    cholesky.assemble(pattern, samples, equations, has_design)
                    if len(items) > 2 or (first == 0 and len(weights) == 1):
                        copy(overwritten, assembled)
                _compute(workspace, restricted, out)
            for field in range(len(fields)):
                low, size, step = fields[field, 0], fields[field, 1], fields[field, 1]
                for _ in range(fields[field, 2]):
                    step //= k
                    _to_covariance_entries(pairs, after(record, low), size, step, k)
                store_rows(after(record, low), size, numbers, after(results, low * count))


_EVALUATE = {width: view_kernel(_evaluate) for width in (1, WIDTH)}


class Evaluator:
    """Computes the quantities `names` for a block of features.

    `data` holds the features' responses, weights and cross-products, as in `Features`.
    """

    def __init__(
        self,
        structure: Structure,
        workspace: Workspace,
        data: tuple[Floats, ...],
        names: tuple[str, ...],
        restricted: bool,
    ) -> None:
        n, p = structure.basis.shape
        lengths = {"1": 1, "n": n, "p": p, "t": (p + 1) * (p + 2) // 2, "K": structure.n_components}
        lengths |= {"q": structure.n_effects - p, "k": structure.columns.shape[2]}
        self._workspace, self._restricted = workspace, restricted
        shapes = [[lengths[axis] for axis in _AXES[name]] for name in names]
        sizes, self._width = list(map(math.prod, shapes)), WIDTH if workspace.samples.response.lanes else 1
        self._data, record = tuple(map(View, data)), allocate(sum(sizes), width=self._width)
        views, lanes, fields, self._fields = dict(_NOTHING[self._width]), record.array.shape[1:], [], []
        for name, shape, size, end in zip(names, shapes, sizes, accumulate(sizes), strict=True):
            views[name] = View(record.array[end - size : end].reshape(*shape, *lanes), record.lanes)
            fields.append((end - size, size, _AXES[name].count("K")))
            self._fields.append((name, shape * (_AXES[name] != "1"), slice(end - size, end)))
        self._out = Quantities(**views)
        self._record = record, View(np.array(fields, np.int32)), structure.layout.pairs

    def __call__(self, features: Integers, thetas: Floats) -> Records:
        """The records of `features`, each at its theta. Derivatives are in the entries of the covariances.

        With several times as many `thetas` as `features`, the features repeat in the same order.
        """
        count, distinct = len(thetas), len(features)
        numbers = np.minimum(np.arange(distinct + -distinct % self._width), distinct - 1)
        items = np.array(
            [features[numbers], *(numbers + low for low in range(0, count, distinct or 1))], np.int32
        )
        results = np.empty((len(self._record[0]), count))
        data = (*self._data, View(thetas.reshape(count, math.prod(thetas.shape[1:]))))
        outputs = (*self._record, View(results.ravel()))
        _EVALUATE[self._width](self._workspace, self._out, data, View(items), self._restricted, outputs)
        return {name: results[place].reshape(count, *shape) for name, shape, place in self._fields}
