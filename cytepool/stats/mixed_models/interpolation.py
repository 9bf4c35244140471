"""The traces of features that share their weights, from a Chebyshev interpolant of the log-determinant.

The deviance's determinants do not depend on y. With equal weights they are one function of the ratios for
all features, whose gradient t and Hessian -T cost several factorisations each. In x = log(1 + g m), for the
largest weight m of a level, that function is analytic within pi of the real axis. So on a grid of
28 nodes in each x, the interpolant gives t to about nine digits.
"""

import numpy as np
from numpy.polynomial import chebyshev

from cytepool.arrays import Flags, Floats
from cytepool.stats.mixed_models.evaluation import DEVIANCE, Records
from cytepool.stats.mixed_models.features import Features
from cytepool.stats.mixed_models.structure import Structure

_NODES = 28
_HALF_RANGE = 3.0
"""The grid covers x from zero to twice this."""
_FROM_DENSE = 100
"""With a smaller dense block, the traces cost little."""

_DIFFERENTIATE = np.vstack([chebyshev.chebder(np.eye(_NODES), scl=1 / _HALF_RANGE), np.zeros(_NODES)])


def is_worth_interpolating(structure: Structure, n_features: int) -> bool:
    """Whether the grid takes at most two factorisations for each feature. It saves about eight."""
    is_large = structure.n_dense >= _FROM_DENSE and not structure.correlated_terms
    return is_large and _NODES**structure.n_components <= 2 * n_features


class LogDeterminant:
    """The interpolant, for the weights of the first of `features`."""

    def __init__(self, features: Features) -> None:
        structure, nodes = features.structure, chebyshev.chebpts1(_NODES)
        squares = features.weights[0] * structure.columns[:, :, 0].T ** 2
        self._sizes = np.array(
            [np.bincount(*pair).max() for pair in zip(structure.codes.T, squares, strict=True)]
        )
        places = np.indices((_NODES,) * structure.n_components)
        ratios = np.expm1(_HALF_RANGE * (1 + nodes))[places.reshape(len(places), -1).T] / self._sizes
        records = features.evaluator(DEVIANCE)(np.zeros(len(ratios), int), structure.thetas(ratios))
        self._coefficients = records["log_determinant"].reshape(places.shape[1:])
        from_values = np.linalg.inv(chebyshev.chebvander(nodes, _NODES - 1))
        for _ in places:  # Each axis in turn goes from the front to the back.
            self._coefficients = np.tensordot(self._coefficients, from_values, axes=(0, 1))

    def covers(self, ratios: Floats) -> Flags:
        """Which of the (features, K) ratios lie within the grid."""
        return np.asarray((np.log1p(ratios * self._sizes) <= 2 * _HALF_RANGE).all(axis=1))

    def traces(self, ratios: Floats) -> Records:
        """t and T."""
        derivatives = self._coefficients.reshape(1, 1, -1)
        for g, size in zip(ratios.T, self._sizes, strict=True):
            basis = chebyshev.chebvander(np.log1p(g * size) / _HALF_RANGE - 1, _NODES - 1)
            first, slope = basis @ _DIFFERENTIATE, (size / (1 + g * size))[:, None]
            orders = np.stack([basis, slope * first, slope**2 * (first @ _DIFFERENTIATE - first)], axis=1)
            derivatives = orders[:, None] @ derivatives.reshape(*derivatives.shape[:2], _NODES, -1)
            derivatives = derivatives.reshape(len(g), -1, derivatives.shape[-1])
        once = 3 ** np.arange(len(self._sizes))[::-1]  # In base 3, an index has the order in each ratio.
        return {"traces": derivatives[:, once, 0], "trace_products": -derivatives[:, once[:, None] + once, 0]}
