"""A block of features in the solver's working units, in which their own units cost no digits."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np

from cytepool import limits
from cytepool.arrays import Floats
from cytepool.blas import serial_blas
from cytepool.stats.mixed_models.evaluation import Evaluator, Workspace, allocate_workspace
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.numerics.lanes import WIDTH
from cytepool.stats.numerics.transposition import transposed
from cytepool.threads import for_blocks

_BLOCK_NUMBERS = 2**20
_BLOCK_OPERATIONS = 600_000_000
_MAX_BLOCK = 5120


@dataclass(frozen=True, eq=False)
class Features:
    """Rows are features. A missing value has weight zero."""

    structure: Structure
    restricted: bool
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
    def workspace(self) -> Workspace:
        return allocate_workspace(self.structure)

    @cached_property
    def products(self) -> Floats:
        """The lower triangle of [X | y]'W[X | y], column by column. Shared weights give one X'WX."""
        basis, is_shared = self.structure.basis, len(self.weights) == 1
        nothing = np.empty((len(self.weights), 0))
        evaluate = Evaluator(
            self.structure, self.workspace, (self.responses, self.weights, nothing), ("products",), False
        )
        products = evaluate(np.arange(len(nothing)), nothing)["products"]
        if is_shared:
            products, weighted = products.repeat(len(self.responses), axis=0), self.responses * self.weights
            ends = np.cumsum(np.arange(basis.shape[1] + 1, 1, -1)) - 1
            products[:, ends], products[:, -1] = (
                weighted @ basis,
                np.einsum("gi,gi->g", weighted, self.responses),
            )
        return products

    def evaluator(self, names: tuple[str, ...], restricted: bool = False) -> Evaluator:
        """Computes the quantities `names` of these features. `restricted` forces REML."""
        data = (self.responses, self.weights, self.products)
        return Evaluator(self.structure, self.workspace, data, names, restricted or self.restricted)


def _reach(values: Floats, centre: Floats | float) -> Floats:
    """Each column's largest distance from `centre`."""
    return np.asarray(np.maximum(values.max(axis=0) - centre, centre - values.min(axis=0)))


def _room_for(part: Any, count: int, made: dict[int, Any]) -> Any:
    if isinstance(part, dict):
        return {name: _room_for(item, count, made) for name, item in part.items()}
    if isinstance(part, tuple):
        return getattr(part, "_make", tuple)(_room_for(item, count, made) for item in part)
    return made.setdefault(id(part), np.empty((count, *part.shape[1:]), part.dtype))


def _fill(whole: Any, block: slice, part: Any, done: set[int]) -> None:
    if isinstance(part, dict | tuple):
        for key in part if isinstance(part, dict) else range(len(part)):
            _fill(whole[key], block, part[key], done)
    elif id(whole) not in done:
        whole[block] = part
        done.add(id(whole))


@dataclass(frozen=True, eq=False)
class Problem:
    """The checked arguments of a fit."""

    structure: Structure
    values: Floats
    weights: Floats | None
    restricted: bool
    n_threads: int

    def features(self, which: slice) -> Features:
        """Some of the features, in working units. Least squares takes the mean for what is missing."""
        values, basis = np.array(self.values[:, which], order="C"), self.structure.basis
        weights = np.ones((len(values), 1)) if self.weights is None else self.weights
        weights = weights[:, which] if weights.shape[1] > 1 else weights
        mean, mean_weight = values.mean(axis=0), weights.mean(axis=0)
        weights, n_observed = weights / mean_weight, np.full(len(mean), float(len(values)))
        logarithms = np.log(weights)
        if np.isnan(mean).any():
            observed = ~np.isnan(values)
            weights, logarithms, n_observed = (
                weights * observed,
                logarithms * observed,
                1.0 * observed.sum(axis=0),
            )
            mean = np.where(observed, values, 0).sum(axis=0) / n_observed
            values = np.where(observed, values, mean)
        spread, projection = _reach(values, mean), basis.T @ values
        values -= basis @ projection
        unit = _reach(values, 0.0)
        values /= unit
        summaries = np.broadcast_arrays(n_observed, mean, mean_weight, logarithms.sum(axis=0), spread, unit)
        rows = map(transposed, (values, weights, projection))
        return Features(self.structure, self.restricted, *rows, *summaries)

    def for_blocks(self, work: Callable[[slice, Features], None], step: str | None = None) -> None:
        """Call `work` on each block of features. Those without a fit run along as NaN, so nothing warns.

        Each thread has its own workspace, and together they stay within the limit on one.
        """

        def run(block: slice) -> None:
            with np.errstate(all="ignore"):
                work(block, self.features(block))

        workspace = self.structure.n_entries * (self.structure.n_components + 2)
        n_threads = min(self.n_threads, max(limits.DENSE_BLOCK_NUMBERS // (2 * workspace), 1))
        with serial_blas():
            for_blocks(run, self.values.shape[1], self._block_size(), n_threads, step)

    def collect(self, work: Callable[[slice, Features], Any], step: str) -> Any:
        """As `for_blocks`, and join what `work` returns: arrays whose rows are features, in tuples or dicts.

        An array that occurs twice is kept once.
        """
        joined: list[Any] = []
        lock = Lock()

        def run(block: slice, features: Features) -> None:
            part = work(block, features)
            with lock:
                if not joined:
                    joined.append(_room_for(part, self.values.shape[1], {}))
            _fill(joined[0], block, part, set())

        self.for_blocks(run, step)
        return joined[0]

    def _block_size(self) -> int:
        """Blocks are equal, even in number, and bounded in both memory and time."""
        structure, (n, p) = self.structure, self.structure.basis.shape
        small = max(_BLOCK_NUMBERS // (n + (structure.n_components * p) ** 2), WIDTH)
        affordable = max(_BLOCK_OPERATIONS // (structure.operations * structure.n_components), WIDTH)
        n_blocks = math.ceil(self.values.shape[1] / min(small, affordable, _MAX_BLOCK))
        n_blocks += n_blocks % 2 if n_blocks > 1 else 0
        return math.ceil(self.values.shape[1] / n_blocks / WIDTH) * WIDTH
