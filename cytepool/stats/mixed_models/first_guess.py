"""Where to start when there is no earlier fit: one step of Fisher's scoring from ratios of one.

That is MINQUE (Rao 1971). In a balanced design it is the minimum itself, and otherwise it is close.
"""

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.stats.mixed_models.evaluation import CRITERION, QUADRATIC_DERIVATIVES
from cytepool.stats.mixed_models.glances import Derivatives
from cytepool.stats.mixed_models.restarts import FEW_SAMPLES
from cytepool.stats.mixed_models.uncertainty import bordered
from cytepool.stats.mixed_models.working_units import Features
from cytepool.stats.numerics.jacobi import pseudo_inverse

_SINGULAR = 1e-8
_LARGEST_RATIO = 1e4


def first_guess(features: Features, which: Integers) -> Floats:
    """A point for each of the features `which`.

    With few samples and several variances the start can decide which minimum is found. It then stays at one,
    as in lme4. So it does with as many effects as samples, where the step can pass a minimum by.
    """
    structure, n_samples = features.structure, len(features.structure.basis)
    points = structure.points(np.ones((len(which), structure.n_components)))
    if (
        not len(which)
        or structure.n_effects >= n_samples
        or (n_samples <= FEW_SAMPLES and structure.n_components > 1)
    ):
        return points
    if len(features.weights) > 1:
        records = Derivatives(features, which, points)(np.arange(len(which)), points)
    else:  # The traces depend on the weights alone.
        records = Derivatives(features, which[:1], points[:1])(np.arange(1), points[:1])
        records |= features.evaluator(CRITERION + QUADRATIC_DERIVATIVES)(which, points)
    traces = records["traces"]
    information = bordered(records["trace_products"], traces, features.df[which[: len(traces)]])
    inverse, _ = pseudo_inverse(information, np.ones(information.shape[:2]), _SINGULAR, signed=False)
    sums_of_squares = np.column_stack([-records["quadratic_gradient"], records["quadratic"]])
    variances = np.einsum("gik,gk->gi", inverse, sums_of_squares)
    ratios = points[:, :, 0] + variances[:, :-1] / variances[:, -1:]
    sound = (variances[:, -1] > 0) & (np.abs(ratios).max(axis=1) < _LARGEST_RATIO)
    ratios = np.where(sound[:, None], ratios, points[:, :, 0])
    points[:, :, 0] = np.maximum(ratios, 0) * structure.is_variance
    for term in structure.correlated_terms:
        term.set_covariance(points, term.entries(ratios))
    return points
