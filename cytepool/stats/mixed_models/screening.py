"""Which features cannot be fitted, and why, before any fitting."""

import numpy as np

from cytepool.arrays import Flags, Integers
from cytepool.formula import Design
from cytepool.stats.mixed_models.evaluation import CRITERION
from cytepool.stats.mixed_models.working_units import Features
from cytepool.stats.numerics.status import Status

_ROUNDING = 1e-12
"""Differences this small, relative to the values, are rounding."""

_SINGULAR = 1e-13
"""A pivot or a sum of squares this small, relative to what it was before elimination, is rounding."""


def _too_few(design: Design, observed: Flags) -> Flags:
    """The design's own rules, on the samples that each feature has."""
    count = observed.sum(axis=1)
    too_few = count <= design.matrix.shape[1]
    for term in design.random_terms:
        order = np.argsort(term.codes, kind="stable")
        starts = np.searchsorted(term.codes[order], np.arange(len(term.levels)))
        levels = np.logical_or.reduceat(observed[:, order], starts, axis=1).sum(axis=1)
        too_few |= (levels < 2) | (levels * term.matrix.shape[1] >= count)
    return too_few


def screen(design: Design, features: Features) -> Integers:
    """The status of each feature: OK if it is worth fitting."""
    status = np.full(len(features.mean), Status.OK)
    rounding = _ROUNDING * (np.abs(features.mean) + features.spread)
    status[features.unit <= rounding] = Status.EXACT_FIT
    gapped = np.flatnonzero(features.n_observed < len(design.matrix))
    if len(gapped):
        no_effects = features.structure.points(np.zeros((len(gapped), features.structure.n_components)))
        records = features.evaluator((*CRITERION, "pivots"))(gapped, no_effects)
        status[gapped[records["quadratic"] <= _SINGULAR * features.products[gapped, -1]]] = Status.EXACT_FIT
        status[gapped[~(records["pivots"] > 100 * _SINGULAR).all(axis=1)]] = Status.RANK_DEFICIENT
    status[features.spread <= rounding] = Status.CONSTANT
    if len(gapped):
        status[gapped[_too_few(design, features.weights[gapped] > 0)]] = Status.TOO_FEW_OBSERVATIONS
    return status
