"""Run the solver over blocks of features, on several threads, and join the results."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np

from cytepool import limits
from cytepool.arrays import Floats
from cytepool.runtime.threads import even_size, for_blocks, serial_blas
from cytepool.stats.mixed_models.features import Features, in_working_units
from cytepool.stats.mixed_models.interpolation import LogDeterminant, is_worth_interpolating
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.numerics.lanes import WIDTH

_BLOCK_NUMBERS = 2**20
_BLOCK_OPERATIONS = 900_000_000
_MAX_BLOCK = 10_240

_SINGLY_FROM_OPERATIONS = 1_000_000
_SINGLY_FROM_DENSE = 600
_FEW = 6
"""Features are taken singly from about where that was measured to be faster: see `Problem.width`."""


def _room_for(part: Any, count: int, made: dict[int, Any]) -> Any:
    """Empty arrays for `count` features, nested as in one block's `part`."""
    if isinstance(part, dict):
        return {name: _room_for(item, count, made) for name, item in part.items()}
    if isinstance(part, tuple):
        return getattr(part, "_make", tuple)(_room_for(item, count, made) for item in part)
    return made.setdefault(id(part), np.empty((count, *part.shape[1:]), part.dtype))


def _fill(whole: Any, block: slice, part: Any, done: set[int]) -> None:
    """Copy one block's `part` into what `_room_for` made."""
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

    @property
    def width(self) -> int:
        """How many features the solver takes at a time.

        A few would leave most lanes empty, and a large dense block in lanes outgrows the cache. For a small
        design, neither is worth compiling the solver a second time.
        """
        are_few = self.values.shape[1] <= _FEW and self.structure.operations >= _SINGLY_FROM_OPERATIONS
        return 1 if are_few or self.structure.n_dense >= _SINGLY_FROM_DENSE else WIDTH

    @property
    def _weights(self) -> Floats:
        return np.ones((len(self.values), 1)) if self.weights is None else self.weights

    def features(self, which: slice) -> Features:
        """Some of the features."""
        weights = self._weights[:, which] if self._weights.shape[1] > 1 else self._weights
        return in_working_units(self.structure, self.restricted, self.width, self.values[:, which], weights)

    @cached_property
    def log_determinant(self) -> LogDeterminant | None:
        """The interpolant that serves all features without a missing value, if there is one."""
        weights = self._weights
        if weights.shape[1] > 1 or not is_worth_interpolating(self.structure, self.values.shape[1]):
            return None
        return LogDeterminant(in_working_units(self.structure, self.restricted, self.width, weights, weights))

    def for_blocks(self, work: Callable[[slice, Features], None], step: str | None = None) -> None:
        """Call `work` on each block of features. Those without a fit run along as NaN, so nothing warns.

        Each thread has its own workspace, and together they stay within the limit on one.
        """

        def run(block: slice) -> None:
            with np.errstate(all="ignore"):
                work(block, self.features(block))

        entries = self.structure.cliques.size[: self.structure.n_effects].sum(dtype=int)
        workspace = entries * (self.structure.n_components + 2) * (2 if self.width == 1 else WIDTH)
        n_threads = min(self.n_threads, max(limits.DENSE_BLOCK_NUMBERS * WIDTH // 2 // workspace, 1))
        with serial_blas():
            for_blocks(run, self.values.shape[1], self._block_size(), n_threads, step)

    def collect(self, work: Callable[[slice, Features], Any], step: str | None) -> Any:
        """As `for_blocks`, and join what `work` returns: arrays whose rows are features, in tuples or dicts.

        An array that occurs twice is kept once.
        """
        joined: list[Any] = []
        lock = Lock()

        def run(block: slice, features: Features) -> None:
            part = work(block, features)
            if len(features.unit) == self.values.shape[1]:
                joined.append(part)
                return
            with lock:
                if not joined:
                    joined.append(_room_for(part, self.values.shape[1], {}))
            _fill(joined[0], block, part, set())

        self.for_blocks(run, step)
        return joined[0]

    def _block_size(self) -> int:
        """Blocks are bounded in both memory and time."""
        structure, (n, p) = self.structure, self.structure.basis.shape
        small = max(_BLOCK_NUMBERS // (n + (structure.n_components * p) ** 2 * 2 // 3), self.width)
        affordable = max(_BLOCK_OPERATIONS // (structure.operations * structure.n_components), self.width)
        return even_size(self.values.shape[1], min(small, affordable, _MAX_BLOCK), self.width)
