"""Which contrasts of a whole cube's coefficients one cell type's samples can estimate."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cytepool.arrays import Floats, Frozen, Integers
from cytepool.formula import Design

_TOLERANCE = 1e-7


@dataclass(frozen=True, eq=False)
class Coverage(Frozen):
    """How the columns that a cell type fits stand for the columns of the whole cube's design.

    In this cell type the columns left out are X_out = X_kept A. A contrast l of the cube's coefficients is
    estimable if l_out = l_kept A, and its estimate is then l_kept times the fitted coefficients.

    Attributes:
        whole: The whole cube's design, at this cell type's samples.
        kept: The columns that are fitted.
        aliases: (n_kept, n_left_out) A.
        causes: Why each of the other columns is left out.
        scales: The size of each column in the whole cube, so that units decide nothing.
    """

    whole: Design
    kept: Integers
    aliases: Floats
    causes: tuple[str, ...]
    scales: Floats

    @classmethod
    def complete(cls, design: Design) -> "Coverage":
        """The coverage of a design that is fitted as it is."""
        width = len(design.coefficient_names)
        return cls(design, np.arange(width), np.empty((width, 0)), (), np.ones(width))

    def restrict(self, contrasts: Floats) -> tuple[Floats, tuple[str | None, ...]]:
        """Contrasts as weights on the fitted columns, and for each why it is not estimable, or None."""
        local = np.take(contrasts, self.kept, axis=1)
        gaps = (np.delete(contrasts, self.kept, axis=1) - local @ self.aliases) / np.delete(
            self.scales, self.kept
        )
        limits = _TOLERANCE * np.abs(contrasts / self.scales).max(axis=1, keepdims=True)
        return local, tuple(self.causes[row.argmax()] if row.any() else None for row in np.abs(gaps) > limits)

    def estimable(self, contrasts: Mapping[str, Floats]) -> dict[str, Floats]:
        """Those of the named contrasts that are estimable, as weights on the fitted columns."""
        restricted = {name: self.restrict(weights[None]) for name, weights in contrasts.items()}
        return {name: local[0] for name, (local, (why_not,)) in restricted.items() if why_not is None}

    @property
    def withheld(self) -> dict[str, str]:
        """The coefficients that cannot be estimated with the meaning they have in the cube, and why."""
        names = self.whole.coefficient_names
        _, reasons = self.restrict(np.eye(len(names)))
        return {name: reason for name, reason in zip(names, reasons, strict=True) if reason is not None}
