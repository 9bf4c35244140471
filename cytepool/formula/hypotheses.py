"""Contrasts that need not be written by hand: a term's coefficients, pairs of levels, and slopes."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cytepool import limits
from cytepool.arrays import Floats
from cytepool.errors import FormulaError, InputError, LimitError, listing, quoted, suggestion
from cytepool.formula.designs import Design
from cytepool.formula.formulas import Formula, parse_formula
from cytepool.formula.reference_grid import ReferenceGrid
from cytepool.formula.spelling import spell_name
from cytepool.formula.syntax import names_in
from cytepool.formula.terms import Term, term_name
from cytepool.formula.values import Factor, level_label

_ROUNDING = 1e-9


def term_contrasts(design: Design, terms: str | Sequence[str]) -> dict[str, Floats]:
    """Contrasts that are all zero if the terms have no effect: their coefficients, by name.

    A term is named as in the formula, or by its columns: "group:time" finds `group:ns(time, 3)`. Where the
    coefficients stand in for the intercept, as in `~ 0 + group`, they are compared with one of them.

    >>> design = Design.from_formula("~ 0 + time", pd.DataFrame({"time": ["T1", "T2", "T3"] * 2}))
    >>> list(term_contrasts(design, "time"))
    ['timeT2 - timeT1', 'timeT3 - timeT1']
    """
    names = [terms] if isinstance(terms, str) else terms
    if not (pd.api.types.is_list_like(names) and len(names) and all(isinstance(n, str) for n in names)):
        raise TypeError(f"term must name a term of the formula, or list several, got {terms!r}")
    if design.formula is None:
        raise InputError("Terms are named in a design that was made from a formula")
    found = [term for name in names for term in find_terms(design.formula, name)]
    columns = np.flatnonzero(np.isin(design.column_terms, np.flatnonzero(np.isin(design.term_names, found))))
    labels, rows = [design.coefficient_names[j] for j in columns], np.eye(design.matrix.shape[1])[columns]
    block = design.matrix[:, columns]
    constant = np.linalg.lstsq(block, np.ones(len(block)), rcond=None)[0]
    if np.abs(block @ constant - 1).max() > _ROUNDING:
        return dict(zip(labels, rows, strict=True))
    parts = np.abs(constant) * np.abs(block).max(axis=0) > _ROUNDING
    first = int(parts.argmax())
    ratios = np.where(parts, np.round(constant / constant[first], 12), 0)
    return {
        f"{label} - {'' if ratio == 1 else f'{ratio:.4g} * '}{labels[first]}" if ratio else label: (
            row - ratio * rows[first]
        )
        for place, (label, row, ratio) in enumerate(zip(labels, rows, ratios, strict=True))
        if place != first
    }


def find_terms(formula: Formula, name: str) -> list[str]:
    """The fixed term with these variables in any order, or else those with these columns."""
    terms = {term_name(term): term for term in formula.fixed.terms}
    for wanted in _readings(name):
        exact = [key for key, term in terms.items() if set(map(str, term)) == set(map(str, wanted))]
        columns = {node.text for node in wanted} if all(node.kind == "name" for node in wanted) else None
        if found := exact or [key for key, term in terms.items() if set(names_in(term)) == columns]:
            return found
    is_random = name in formula.grouping_variables
    hint = (
        " It is a random effect, and only fixed effects are tested." if is_random else suggestion(name, terms)
    )
    known = listing(terms, 20) or "none"
    raise FormulaError(f"The model has no term {quoted(name)}.{hint} Its terms are {known}")


def _readings(name: str) -> list[Term]:
    """`name` as a column that lacks its backticks, and as one term of a formula."""
    readings: list[Term] = []
    for text in (spell_name(name), name):
        try:
            terms = parse_formula(f"~ {text}").fixed.terms
        except FormulaError:
            continue
        readings += terms if len(terms) == 1 else ()
    return readings


def pairwise_contrasts(
    grid: ReferenceGrid, column: str, by: Sequence[str] = (), at: Mapping[str, Any] | None = None
) -> dict[str, Floats]:
    """Each later level of `column` less each earlier one, within each combination of the columns `by`.

    A number gives its slope instead, or if `at` lists its values, the differences between those.

    >>> samples = pd.DataFrame({"time": ["T1", "T2"] * 4, "group": list("aabb") * 2})
    >>> pairwise_contrasts(ReferenceGrid(Design.from_formula("~ group * time", samples)), "time", ["group"])
    {'T2 - T1 | a': array([0., 0., 1., 0.]), 'T2 - T1 | b': array([0., 0., 1., 1.])}
    """
    points, rows = grid.means([column, *by], at)
    is_slope = grid.is_numeric(column) and column not in (at or {})
    count = points[column].nunique()
    if count < 2:
        raise InputError(f"A comparison needs two values of {quoted(column)}")
    if not is_slope and len(points) * (count - 1) // 2 > limits.GRID_POINTS:
        raise LimitError(
            f"{quoted(column)} has more than {limits.GRID_POINTS:,} pairs. Choose some levels with `at`"
        )
    labels = pd.DataFrame({name: _labels(grid, str(name), values) for name, values in points.items()})
    held = "".join(
        f" | {name} {', '.join(map(level_label, np.ravel(values)))}"
        for name, values in (at or {}).items()
        if name not in points
    )
    contrasts = {}
    for start in range(0, len(points), count):
        within = "".join(f" | {label}" for label in labels.iloc[start, 1:]) + held
        block, levels = rows[start : start + count], labels[column].iloc[start : start + count].tolist()
        if is_slope:
            contrasts[f"{column} slope{within}"] = _slope(points[column].iloc[:count], block)
        else:
            for early, late in combinations(range(count), 2):
                contrasts[f"{levels[late]} - {levels[early]}{within}"] = block[late] - block[early]
    return contrasts


def _labels(grid: ReferenceGrid, name: str, values: pd.Series) -> list[str]:
    """Levels as they are. Numbers, flags and levels that another column has too go with their column."""
    labels = [level_label(value) for value in values]
    factors = {other: value for other, value in grid.columns.items() if isinstance(value, Factor)}
    elsewhere = {level for other, value in factors.items() if other != name for level in value.levels}
    are_words = name in factors and factors[name].kind != "logical" and any(map(str.isalpha, "".join(labels)))
    return labels if are_words and elsewhere.isdisjoint(labels) else [f"{name} {label}" for label in labels]


def _slope(values: pd.Series, rows: Floats) -> Floats:
    distance = values.iloc[-1] - values.iloc[0]
    straight = np.linspace(rows[0], rows[-1], len(rows))
    if (np.abs(rows - straight) > _ROUNDING * np.abs(rows).max(axis=0)).any():
        raise InputError(
            f"The effect of {quoted(values.name)} is a curve, so it has no one slope. Compare some of its "
            f"values, as in at={{{values.name!r}: [{values.iloc[0]}, {values.iloc[-1]}]}}"
        )
    return (rows[-1] - rows[0]) / (distance / pd.Timedelta(days=1) if values.dtype.kind == "M" else distance)
