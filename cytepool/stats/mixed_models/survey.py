"""How R_ik = T_ik / (t_i t_k) varies with the variance ratios, in a design without weights or correlations.

t and T are as in `glances`. A set of lanes costs the same as one feature, so R is worked out at that many
points, and interpolated by Gaussian kernels. The coordinates are the shrinkages u = g m / (1 + g m) of levels
of the mean size m, which lie between 0 and 1 and in which R is smooth.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from cytepool.arrays import Floats
from cytepool.stats.mixed_models.evaluation import CRITERION, TRACES
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.mixed_models.working_units import in_working_units

_PRIME, _GENERATOR = 17, 7
"""Of a lattice whose 16 points are evenly spread."""
_RIDGE = 1e-9
SMALLEST_TRACE = 1e-3
"""With a smaller t, the fixed effects may leave a component nothing, and its R is then only rounding."""


def _kernels(shrinkages: Floats, centres: Floats) -> Floats:
    squares = map(np.square, map(np.subtract.outer, shrinkages.T, centres.T))
    return np.exp(sum(squares) / -centres.shape[1])


class Survey(NamedTuple):
    """The interpolant."""

    level_sizes: Floats
    centres: Floats
    coefficients: Floats
    doubt: float
    """Its usual error at a point that is left out, relative to the diagonal."""

    def at(self, ratios: Floats) -> Floats:
        """R at (features, K) ratios."""
        shrinkages = 1 - 1 / (1 + ratios * self.level_sizes)
        return np.einsum("gc,cik->gik", _kernels(shrinkages, self.centres), self.coefficients)


_KNOWN: WeakKeyDictionary[Structure, dict[bool, Survey]] = WeakKeyDictionary()


def survey_of(structure: Structure, restricted: bool) -> Survey:
    """Worked out once for each design and criterion."""
    known = _KNOWN.setdefault(structure, {})
    if restricted not in known:
        known[restricted] = _survey(structure, restricted)
    return known[restricted]


def _survey(structure: Structure, restricted: bool) -> Survey:
    ones, k = np.ones((len(structure.basis), 1)), structure.n_components
    sizes = len(ones) / np.diff(structure.pattern.first[: k + 1])
    strides = [pow(_GENERATOR, power, _PRIME) for power in range(k)]
    centres = (np.outer(np.arange(1, _PRIME), strides) % _PRIME - 0.5) / (_PRIME - 1)
    evaluate = in_working_units(structure, restricted, ones, ones).evaluator(CRITERION + TRACES)
    records = evaluate(np.zeros(len(centres), np.int64), structure.points(centres / (1 - centres) / sizes))
    traces = records["traces"]
    values = records["trace_products"] / (traces[:, :, None] * traces[:, None])

    inverse = np.linalg.inv(_kernels(centres, centres) + _RIDGE * np.eye(len(centres)))
    coefficients, roots = np.tensordot(inverse, values, axes=1), np.sqrt(np.einsum("ckk->ck", values))
    errors = np.abs(coefficients / roots[:, :, None] / roots[:, None]).max(axis=(1, 2)) / np.diag(inverse)
    return Survey(
        sizes, centres, coefficients, np.median(errors) if traces.min() > SMALLEST_TRACE else np.inf
    )
