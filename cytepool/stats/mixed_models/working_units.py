"""A block of features in the solver's working units, in which their own units cost no digits."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.blas import serial_blas
from cytepool.compiled import inline
from cytepool.stats.mixed_models.evaluation import Evaluator
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.numerics.lanes import WIDTH, View, view_kernel
from cytepool.threads import for_blocks

_BLOCK_OPERATIONS = 60_000_000
_MAX_BLOCK = 4096
_SUMMARIES = 6


@dataclass(frozen=True, eq=False)
class Features:
    """Rows are features. A missing value has weight zero."""

    structure: Structure
    restricted: bool
    responses: Floats
    """(features, n) least-squares residuals, over `unit`."""
    weights: Floats
    """(features, n) of mean 1 over all the samples, observed or not."""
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

    @property
    def df(self) -> Floats:
        """What y'Py is divided by for the residual variance."""
        return self.n_observed - self.restricted * self.projection.shape[1]

    @cached_property
    def products(self) -> Floats:
        """The lower triangle of [X | y]'W[X | y], column by column."""
        basis, weighted = self.structure.basis, self.weights * self.responses
        with_response, columns = weighted @ basis, []
        for j in range(basis.shape[1]):
            columns += [self.weights @ (basis[:, j:] * basis[:, j, None]), with_response[:, j]]
        return np.column_stack([*columns, np.einsum("gi,gi->g", weighted, self.responses)])

    def evaluator(self, names: tuple[str, ...] = (), restricted: bool = False) -> Evaluator:
        """Computes the criterion of these features, and the quantities `names`. `restricted` forces REML."""
        data = (self.responses, self.weights, self.products)
        return Evaluator(self.structure, data, names, restricted or self.restricted)


@inline
def _scale_weights(y: View, w: View) -> tuple[float, float, float, float]:
    """Scale to mean 1 and blank the missing. Returns their count, mean y, mean w and log|W|."""
    mean_weight = 0.0
    for i in range(len(y)):
        mean_weight += w[i] / len(y)
    count, total, logarithm, product = 0.0, 0.0, 0.0, 1.0
    for i in range(len(y)):
        if math.isnan(y[i]):
            w[i] = 0.0
            continue
        w[i] /= mean_weight
        count, total, product = count + 1.0, total + y[i], product * w[i]
        if not 1e-100 < product < 1e100:
            logarithm, product = logarithm + math.log(product), 1.0
    return count, total / count, mean_weight, logarithm + math.log(product)


@inline
def _residualize(basis: View, y: View, mean: float, projection: View) -> tuple[float, float]:
    """Take out least squares, with the mean for what is missing. Returns the spread and the unit."""
    spread, unit = 0.0, 0.0
    for i in range(len(y)):
        if math.isnan(y[i]):
            y[i] = mean
        spread = max(spread, abs(y[i] - mean))
        for j in range(len(projection)):
            projection[j] += basis[i, j] * y[i]
    for i in range(len(y)):
        residual = y[i]
        for j in range(len(projection)):
            residual -= basis[i, j] * projection[j]
        y[i], unit = residual, max(unit, abs(residual))
    for i in range(len(y)):
        y[i] /= unit
    return spread, unit


@view_kernel
def _standardize(basis: View, responses: View, weights: View, projection: View, summaries: View) -> None:
    for item in range(len(responses)):
        y, w = responses[item], weights[item]
        count, mean, mean_weight, log_weights = _scale_weights(y, w)
        spread, unit = _residualize(basis, y, mean, projection[item])
        for index, value in enumerate((count, mean, mean_weight, log_weights, spread, unit)):
            summaries[index, item] = value


@dataclass(frozen=True, eq=False)
class Problem:
    """The checked arguments of a fit."""

    structure: Structure
    values: Floats
    weights: Floats | None
    restricted: bool
    n_threads: int

    def features(self, which: slice | Integers) -> Features:
        """Some of the features, in working units."""
        responses = np.array(self.values[:, which].T, order="C")
        given = np.broadcast_to(1.0 if self.weights is None else self.weights, self.values.shape)
        weights = np.array(given[:, which].T, order="C")
        projection = np.zeros((len(responses), self.structure.basis.shape[1]))
        summaries = np.empty((_SUMMARIES, len(responses)))
        _standardize(*map(View, (self.structure.basis, responses, weights, projection, summaries)))
        return Features(self.structure, self.restricted, responses, weights, projection, *summaries)

    def for_blocks(self, work: Callable[[slice, Features], None], step: str | None = None) -> None:
        """Call `work` on each block of features. Those without a fit run along as NaN, so nothing warns."""

        def run(block: slice) -> None:
            with np.errstate(all="ignore"):
                work(block, self.features(block))

        with serial_blas():
            for_blocks(run, self.values.shape[1], self._block_size(), self.n_threads, step)

    def _block_size(self) -> int:
        """Blocks take a few tenths of a second at most. Several are equal, and even in number."""
        affordable = _BLOCK_OPERATIONS // (self.structure.operations * self.structure.n_components)
        n_blocks = math.ceil(self.values.shape[1] / min(max(affordable, WIDTH), _MAX_BLOCK))
        n_blocks += n_blocks % 2 if n_blocks > 1 else 0
        return math.ceil(self.values.shape[1] / n_blocks / WIDTH) * WIDTH
