"""A block of features in the solver's working units, in which their own units cost no digits.

Those that cannot be fitted are found here, before any fitting.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytepool.arrays import Flags, Floats, Integers
from cytepool.formula import Design
from cytepool.stats.mixed_models.cholesky import EqualLevels
from cytepool.stats.mixed_models.evaluation import DEVIANCE, Evaluator, Workspace, allocate_workspace
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.numerics.lanes import View
from cytepool.stats.numerics.ordering import level_sums
from cytepool.stats.numerics.status import Status
from cytepool.stats.numerics.transposition import transposed

_ROUNDING = 1e-12
"""Differences this small, relative to the values, are rounding."""

_SINGULAR = 1e-13
"""A pivot or a sum of squares this small, relative to what it was before elimination, is rounding."""

_GROUPS_FROM_COLUMNS = 12
_LEVELS_PER_GROUP = 4
"""With fewer fixed effects, or fewer levels in the average group, `EqualLevels` save nothing."""

_NO_GROUPS = EqualLevels(View(np.empty(0, np.int64)), View(np.empty((0, 0, 0))))


def _equal_levels(structure: Structure, weights: Floats) -> EqualLevels:
    """For the `weights` that all features share."""
    if structure.basis.shape[1] < _GROUPS_FROM_COLUMNS or structure.correlated_terms:
        return _NO_GROUPS
    levels, z = structure.codes[:, 0], structure.columns[:, 0, 0]
    _, examples, group = np.unique(
        np.bincount(levels, weights * z * z), return_index=True, return_inverse=True
    )
    if len(examples) * _LEVELS_PER_GROUP > len(group):
        return _NO_GROUPS
    sums = level_sums(levels, (weights * z)[:, None] * structure.basis)
    members = (sums[group == each] for each in range(len(examples)))
    return EqualLevels(View(structure.level_columns(0)[examples]), View(np.array([a.T @ a for a in members])))


@dataclass(frozen=True, eq=False)
class Features:
    """Rows are features. A missing value has weight zero."""

    structure: Structure
    restricted: bool
    width: int
    """How many the solver takes at a time: one, or a set of lanes."""
    responses: Floats
    """(features, n) least-squares residuals, over `unit`."""
    weights: Floats
    """(features, n), or (1, n) if all have the same: of mean 1 over all the samples, observed or not."""
    projection: Floats
    """(features, p) the least-squares coefficients that were taken out, in the orthonormal basis."""
    n_observed: Floats
    mean: Floats
    mean_weight: Floats
    log_weights: Floats
    """log|W| of the scaled weights."""
    spread: Floats
    """The largest distance of a value from the mean."""
    unit: Floats
    """The largest least-squares residual."""

    @cached_property
    def df(self) -> Floats:
        """What y'Py is divided by for the residual variance."""
        return self.n_observed - self.restricted * self.projection.shape[1]

    @cached_property
    def deviance_constant(self) -> Floats:
        """What the weights' scale, the basis of X and the normal density add to the deviance."""
        of_basis = 2 * np.log(np.abs(self.structure.triangle.diagonal())).sum() if self.restricted else 0
        return self.df * np.log(2 * np.pi) - self.log_weights + of_basis

    @cached_property
    def workspace(self) -> Workspace:
        is_shared = len(self.weights) < len(self.responses)
        groups = _equal_levels(self.structure, self.weights[0]) if is_shared else _NO_GROUPS
        return allocate_workspace(self.structure, self.width, groups)

    @cached_property
    def products(self) -> Floats:
        """The lower triangle of [X | y]'W[X | y], column by column. Shared weights give one X'WX."""
        basis, is_shared = self.structure.basis, len(self.weights) < len(self.responses)
        nothing = np.empty((len(self.weights), 0))
        data = (self.responses, self.weights, nothing)
        evaluate = Evaluator(self.structure, self.workspace, data, ("products",), False)
        products = evaluate(np.arange(len(nothing)), nothing)["products"]
        if is_shared:
            products, weighted = products.repeat(len(self.responses), axis=0), self.responses * self.weights
            products[:, np.cumsum(np.arange(basis.shape[1] + 1, 1, -1)) - 1] = weighted @ basis
            products[:, -1] = np.einsum("gi,gi->g", weighted, self.responses)
        return products

    def evaluator(self, names: tuple[str, ...], restricted: bool = False) -> Evaluator:
        """Computes the quantities `names` of these features. `restricted` forces REML."""
        key = names, restricted or self.restricted
        if key not in self._evaluators:
            data = (self.responses, self.weights, self.products)
            self._evaluators[key] = Evaluator(self.structure, self.workspace, data, *key)
        return self._evaluators[key]

    @cached_property
    def _evaluators(self) -> dict[tuple[tuple[str, ...], bool], Evaluator]:
        return {}


def _largest_distance(values: Floats, centre: Floats | float) -> Floats:
    """Each column's largest distance from `centre`."""
    return np.asarray(np.maximum(values.max(axis=0) - centre, centre - values.min(axis=0)))


def in_working_units(
    structure: Structure, restricted: bool, width: int, values: Floats, weights: Floats
) -> Features:
    """The features of `values` (n, features). Least squares takes the mean for what is missing."""
    values, basis = np.array(values, order="C"), structure.basis
    mean, mean_weight = values.mean(axis=0), weights.mean(axis=0)
    weights, n_observed = weights / mean_weight, np.full(len(mean), float(len(values)))
    logarithms = np.log(weights)
    if np.isnan(mean).any():
        observed = ~np.isnan(values)
        weights, logarithms = weights * observed, logarithms * observed
        n_observed = observed.sum(axis=0, dtype=float)
        mean = np.where(observed, values, 0).sum(axis=0) / n_observed
        values = np.where(observed, values, mean)
    spread, projection = _largest_distance(values, mean), basis.T @ values
    values -= basis @ projection
    unit = _largest_distance(values, 0.0)
    values /= unit
    mean_weight, log_weights = (np.full(len(mean), each) for each in (mean_weight, logarithms.sum(axis=0)))
    summaries = n_observed, mean, mean_weight, log_weights, spread, unit
    values, weights, projection = map(transposed, (values, weights, projection))
    return Features(structure, restricted, width, values, weights, projection, *summaries)


def _too_few(design: Design, observed: Flags) -> Flags:
    """The design's own rules, on the samples that each feature has."""
    count = observed.sum(axis=1)
    too_few = count <= design.matrix.shape[1]
    for term in design.random_terms:
        levels = np.count_nonzero(level_sums(term.codes, observed.T), axis=0)
        too_few |= (levels < 2) | (levels * term.matrix.shape[1] >= count)
    return too_few


def screen(design: Design, features: Features) -> Integers:
    """The status of each feature: OK if it is worth fitting."""
    status = np.full(len(features.mean), Status.OK)
    rounding = _ROUNDING * (np.abs(features.mean) + features.spread)
    status[features.unit <= rounding] = Status.EXACT_FIT
    gapped = np.flatnonzero(features.n_observed < len(design.matrix))
    if len(gapped):
        no_effects = features.structure.thetas(np.zeros((len(gapped), features.structure.n_components)))
        records = features.evaluator((*DEVIANCE, "pivots"))(gapped, no_effects)
        status[gapped[records["quadratic"] <= _SINGULAR * features.products[gapped, -1]]] = Status.EXACT_FIT
        status[gapped[~(records["pivots"] > 100 * _SINGULAR).all(axis=1)]] = Status.RANK_DEFICIENT
    status[features.spread <= rounding] = Status.CONSTANT
    if len(gapped):
        status[gapped[_too_few(design, features.weights[gapped] > 0)]] = Status.TOO_FEW_OBSERVATIONS
    return status
