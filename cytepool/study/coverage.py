"""Which contrasts of a whole cube's coefficients one cell type's samples can estimate.

A column that they cannot support is never just removed, which could change what the others estimate. It is
first replaced by what the model without it takes it to be, so that `Coverage` can tell which contrasts
depended on it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Floats, Frozen, Integers
from cytepool.errors import listing, quoted
from cytepool.formula import Design, first_redundant_column, level_label
from cytepool.stats.numerics import constants

CONSTANT = "the same in every sample"

_TOLERANCE, _ROUNDING = 1e-7, 1e-12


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
    def of(
        cls, whole: Design, matrix: Floats, kept: Integers, causes: tuple[str, ...], scales: Floats
    ) -> "Coverage":
        """The coverage of the columns `kept` of `matrix`, which add up to its other columns."""
        scaled, left_out = matrix / scales, np.delete(np.arange(len(scales)), kept)
        aliases: Any = np.linalg.lstsq(scaled[:, kept], scaled[:, left_out], rcond=None)[0]
        return cls(whole, kept, aliases * scales[left_out] / scales[kept, None], causes, scales)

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


def redundant_covariates(design: Design) -> Iterator[tuple[int, int, str]]:
    """Each numeric covariate that all but repeats an earlier one: its column, that one's, and a cause."""
    numeric = {variable.name for variable in design.variables if not variable.levels}
    kept: dict[int, Floats] = {}
    for term, name in enumerate(design.term_names):
        columns = np.flatnonzero(design.column_terms == term)
        values = design.matrix[:, columns[0]]
        if name not in numeric or len(columns) > 1 or len(np.unique(values)) < 3:
            continue
        unit = (values - values.mean()) / (values.std() * np.sqrt(len(values)))
        twins = [
            column for column, other in kept.items() if 1 - abs(unit @ other) < constants.REDUNDANT_COVARIATE
        ]
        if twins:
            earlier = quoted(design.coefficient_names[twins[0]])
            yield int(columns[0]), twins[0], f"{quoted(name)} is almost perfectly correlated with {earlier}"
        else:
            kept[int(columns[0])] = unit


def fixed_coverage(
    whole: Design, scales: Floats, samples: pd.DataFrame, unused: dict[int, str]
) -> tuple[Floats, Coverage]:
    """The matrix from which to fit the columns that the coverage keeps, and that coverage.

    Args:
        whole: The cube's design at this cell type's samples.
        scales: The largest size of each column in the whole cube.
        samples: This cell type's sample table.
        unused: Columns that no cell type fits, with why.
    """
    matrix = np.where(np.abs(whole.matrix) > _ROUNDING * scales, whole.matrix, 0)
    causes = dict(unused)
    for column, earlier, cause in redundant_covariates(whole):
        if column not in unused and earlier not in unused:
            matrix[:, [column]], causes[column] = _projection(matrix, [column], [earlier]), cause
    for columns, margins, cause in _unreplicated_factors(whole):
        matrix[:, columns] = _projection(matrix, columns, margins)
        causes |= dict.fromkeys(columns.tolist(), cause)
    matrix[:, list(unused)] = 0
    partners = _dependent_columns(matrix)
    left_out = sorted(partners)
    kept = np.delete(np.arange(len(scales)), left_out)

    reasons = tuple(causes.get(each) or _cause(whole, samples, each, partners[each]) for each in left_out)
    return matrix, Coverage.of(whole, matrix, kept, reasons, scales)


def term_variables(design: Design) -> list[set[str]]:
    """The names of the variables in each fixed term."""
    assert design.formula is not None
    return [set(map(str, term)) for term in design.formula.fixed.terms]


def _projection(matrix: Floats, columns: Integers | list[int], onto: Integers | list[int]) -> Floats:
    """The columns as fitted by a constant and the columns `onto`."""
    means, others = matrix[:, columns].mean(axis=0), matrix[:, onto] - matrix[:, onto].mean(axis=0)
    return means + others @ np.linalg.lstsq(others, matrix[:, columns] - means, rcond=None)[0]


def _unreplicated_factors(design: Design) -> Iterator[tuple[Integers, Integers, str]]:
    """For each term with a factor in which no level repeats: its columns, its margins', and a cause."""
    terms = term_variables(design)
    for variable in design.variables:
        if not variable.levels or {variable.name} not in terms:
            continue
        own = design.matrix[:, design.column_terms == terms.index({variable.name})]
        if len(np.unique(own, axis=0)) < design.n_samples:
            continue
        for index, term in enumerate(terms):
            if variable.name in term:
                margins = [other for other, names in enumerate(terms) if names <= term - {variable.name}]
                yield (
                    np.flatnonzero(design.column_terms == index),
                    np.flatnonzero(np.isin(design.column_terms, margins)),
                    f"no level of {variable.name} repeats",
                )


def _dependent_columns(matrix: Floats) -> dict[int, list[int]]:
    """Each column that earlier ones add up to, with those columns."""
    partners: dict[int, list[int]] = {column: [] for column in np.flatnonzero(~matrix.any(axis=0)).tolist()}
    kept = [column for column in range(matrix.shape[1]) if column not in partners]
    while kept and (found := first_redundant_column(matrix[:, kept])):
        others = [kept[position] for position in found[1]]
        partners[kept.pop(found[0])] = others
    return partners


def _cause(design: Design, samples: pd.DataFrame, column: int, partners: list[int]) -> str:
    """Why a column depends on others, in the words of the sample table."""
    terms = [*term_variables(design), set()]  # The intercept, at -1, has no variables.
    own = terms[design.column_terms[column]]
    facts = []
    for variable in (each for each in design.variables if each.name in own):
        rows = samples[list(variable.columns)].drop_duplicates()
        if len(rows) == 1:
            return f"{variable.name} is {CONSTANT}"
        present = set(map(level_label, rows.iloc[:, 0]))
        if present < set(variable.levels):
            absent = [level for level in variable.levels if level not in present]
            facts.append(f"no sample has the level {listing(absent)} of {variable.name}")
    name = quoted(design.coefficient_names[column])
    if partners and not (facts and all(terms[design.column_terms[each]] <= own for each in partners)):
        facts.append(
            f"{name} is confounded with {listing(design.coefficient_names[each] for each in partners)}"
        )
    return ", and ".join(facts) or f"{name} is zero in every sample"
