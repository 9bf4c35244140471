"""Contrasts that need not be written by hand: a term's effect, pairs of levels, and slopes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cytepool import limits
from cytepool.arrays import Floats, Integers
from cytepool.errors import FormulaError, InputError, LimitError, listing, quoted, suggestion
from cytepool.formula.designs import Design
from cytepool.formula.effects import effects
from cytepool.formula.estimability import independent_columns
from cytepool.formula.formulas import Formula, parse_formula
from cytepool.formula.reference_grid import ReferenceGrid
from cytepool.formula.spelling import spell_name
from cytepool.formula.syntax import names_in
from cytepool.formula.terms import Term, term_name
from cytepool.formula.values import Factor, level_label

_ROUNDING = 1e-9


def term_contrasts(
    design: Design, terms: str | Sequence[str], present: Any = slice(None)
) -> dict[str, Floats]:
    """Contrasts that are all zero if the terms have no effect, averaged over the other factors.

    Beside `group:time`, those of "time" are averaged over the groups, as in an ANOVA of type III. Where the
    coefficients stand in for the intercept, as in `~ 0 + group`, they are compared with one of them.

    Args:
        design: As `Design.from_formula` made it.
        terms: A term, or several. One that is named by its columns stands for every term of those columns:
            "rin" for `rin` and `I(rin^2)`, and "group:time" for `group:ns(time, 3)`.
        present: The samples whose means the numeric columns are held at, as for `ReferenceGrid`.

    Returns:
        Weights on the coefficients, by the name of the contrast.

    >>> samples = pd.DataFrame({"time": ["T1", "T2"] * 2, "group": list("aabb")})
    >>> term_contrasts(Design.from_formula("~ group * time", samples), "time")
    {'timeT2 (averaged)': array([0. , 0. , 1. , 0.5])}
    """
    if not (names := term_list(terms)):
        raise TypeError("Name at least one term of the formula")
    if design.formula is None:
        raise InputError("This design was made from a matrix, so it has no terms to name. Use a formula")
    found = [design.term_names.index(term) for name in names for term in find_terms(design.formula, name)]
    own = np.flatnonzero(np.isin(design.column_terms, found))
    weights = np.vstack([each.weights for each in effects(ReferenceGrid(design, present), found)])
    pivots, rows = echelon_form(without_level(weights, design.matrix, own), design.matrix, own)
    return {_name(design, own, pivot, row): row for pivot, row in zip(pivots, rows, strict=True)}


def without_level(rows: Floats, matrix: Floats, own: Integers) -> Floats:
    """If the columns `own` stand in for the intercept, only the combinations of `rows` that compare."""
    block, lengths = matrix[:, own], np.linalg.norm(matrix[:, own], axis=0)
    constant = np.linalg.lstsq(block / lengths, np.ones(len(block)), rcond=None)[0]
    constant = np.where(np.abs(constant) > _ROUNDING * np.abs(constant).max(), constant, 0) / lengths
    levels = rows[:, own] @ constant
    is_level = np.abs(levels) > _ROUNDING * (np.abs(rows[:, own]) @ np.abs(constant))
    if np.abs(block @ constant - 1).max() > _ROUNDING or not is_level.any():
        return rows
    first = int(np.abs(levels).argmax())
    return np.delete(rows - np.outer(levels / levels[first], rows[first]), first, axis=0)


def echelon_form(rows: Floats, matrix: Floats, own: Integers) -> tuple[Integers, Floats]:
    """A basis of the hypothesis `rows` in which each contrast has one coefficient to itself, at weight 1.

    Those coefficients come first in what is returned. They are among `own` where that is possible.
    """
    lengths = np.linalg.norm(matrix, axis=0)
    scaled = rows[rows.any(axis=1)] / lengths
    scaled /= np.abs(scaled).max(axis=1, keepdims=True)
    scaled[np.abs(scaled) < _ROUNDING**1.5] = 0
    order = np.append(own[::-1], np.delete(np.arange(len(lengths)), own))
    pivots = np.sort(order[independent_columns(scaled[:, order])]) if len(scaled) else order[:0]
    basis = np.linalg.lstsq(scaled[:, pivots], scaled, rcond=None)[0]
    basis = np.where(np.abs(basis) > _ROUNDING**1.5, basis, 0) * lengths / lengths[pivots, None]
    rounded = basis.round(9)  # So that 1 and 0.5 are just that.
    return pivots, np.where(np.abs(basis - rounded) < 1e-12 * np.abs(basis), rounded, basis)


def _name(design: Design, own: Integers, pivot: int, row: Floats) -> str:
    names, used = design.coefficient_names, np.flatnonzero(row)
    others = (
        f" {'-' if row[j] < 0 else '+'} {'' if abs(row[j]) == 1 else f'{abs(row[j]):.4g} * '}{names[j]}"
        for j in np.intersect1d(used, own)
        if j != pivot
    )
    return names[pivot] + "".join(others) + " (averaged)" * (not np.isin(used, own).all())


def term_list(terms: str | Sequence[str]) -> list[str]:
    """The name of one term or the names of several, as a list."""
    names: list[Any] = list(terms) if pd.api.types.is_list_like(terms) else [terms]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"Name a term of the formula, such as 'batch', or list several, got {terms!r}")
    return names


def matching_terms(formula: Formula, name: str) -> list[str]:
    """The fixed terms with just the columns named or, if a function is named, the one of those variables."""
    terms = {term_name(term): term for term in formula.fixed.terms}
    for wanted in _readings(name):
        if all(node.kind == "name" for node in wanted):
            found = [key for key, term in terms.items() if set(names_in(term)) == set(names_in(wanted))]
        else:
            found = [key for key, term in terms.items() if set(map(str, term)) == set(map(str, wanted))]
        if found:
            return found
    return []


def find_terms(formula: Formula, name: str) -> list[str]:
    """`matching_terms`, or an error that lists the terms."""
    if found := matching_terms(formula, name):
        return found
    terms = formula.fixed_only().term_names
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


class Pairs(NamedTuple):
    """Differences of marginal means, or slopes.

    Attributes:
        levels: The combinations of values that are compared.
        places: For each row, the positions among those of the earlier and the later one. None for slopes.
        within: For each row, the values of the columns within which the levels are compared.
        rows: Weights on the coefficients: the later mean less the earlier, or the slope.
    """

    levels: pd.DataFrame
    places: list[tuple[int, int]] | None
    within: pd.DataFrame
    rows: Floats


def pairs_of_levels(
    grid: ReferenceGrid, columns: Sequence[str], by: Sequence[str] = (), at: Mapping[str, Any] | None = None
) -> Pairs:
    """What `pairwise_contrasts` gives names to. Of several columns, the combinations are compared."""
    points, means = grid.means([*columns, *by], at)
    count = len(points[list(columns)].drop_duplicates())
    if count < 2:
        raise InputError(
            f"A comparison needs two values of {listing(columns)}, but there is only one. List more in `at`"
        )
    blocks = means.reshape(-1, count, means.shape[1])
    levels, within = points.iloc[:count, : len(columns)], points.iloc[::count, len(columns) :]
    if grid.is_numeric(columns[0], at) and columns[0] not in (at or {}):
        if len(columns) > 1:
            raise InputError(
                f"{quoted(columns[0])} is numeric, so it has no levels to combine with the other columns. "
                "Choose its values with `at`, or give the other columns as `by`"
            )
        return Pairs(levels, None, within, np.array([_slope(levels[columns[0]], block) for block in blocks]))
    if len(points) * (count - 1) // 2 > limits.GRID_POINTS:
        raise LimitError(
            f"{listing(columns)} has more than {limits.GRID_POINTS:,} pairs. Choose some levels with `at`"
        )
    early, late = np.triu_indices(count, 1)
    return Pairs(
        levels,
        list(zip(early.tolist(), late.tolist(), strict=True)) * len(blocks),
        within.take(np.arange(len(blocks)).repeat(len(early))),
        (blocks[:, late] - blocks[:, early]).reshape(-1, means.shape[1]),
    )


def pairwise_contrasts(
    grid: ReferenceGrid, column: str, by: Sequence[str] = (), at: Mapping[str, Any] | None = None
) -> dict[str, Floats]:
    """The marginal mean of each later level of a column, less that of each earlier one.

    Args:
        grid: The reference grid of the model.
        column: A column of the fixed effects. A numeric one gives its slope instead or, if `at` lists its
            values, the differences between those.
        by: Other columns. The pairs are made within each combination of their values.
        at: Values of any columns, as for `ReferenceGrid.means`.

    Returns:
        Weights on the coefficients, by the name of the contrast.

    >>> samples = pd.DataFrame({"time": ["T1", "T2"] * 4, "group": list("aabb") * 2})
    >>> pairwise_contrasts(ReferenceGrid(Design.from_formula("~ group * time", samples)), "time", ["group"])
    {'T2 - T1 | a': array([0., 0., 1., 0.]), 'T2 - T1 | b': array([0., 0., 1., 1.])}
    """
    levels, places, within, rows = pairs_of_levels(grid, [column], by, at)
    held = "".join(
        f" | {name} {', '.join(map(level_label, np.ravel(values)))}"
        for name, values in (at or {}).items()
        if name not in (column, *by)
    )
    labels = _labels(grid, column, levels[column])
    names = [f"{labels[late]} - {labels[early]}" for early, late in places or ()] or [
        f"{column} slope"
    ] * len(rows)
    groups = [_labels(grid, name, within[name]) for name in by]
    return {" | ".join(parts) + held: row for *parts, row in zip(names, *groups, rows, strict=True)}


def _labels(grid: ReferenceGrid, name: str, values: pd.Series) -> list[str]:
    """Levels as they are. Numbers, flags and levels that another column has too go with their column."""
    labels = [level_label(value) for value in values]
    computed = grid.columns[grid.axis(name)]
    if isinstance(computed, Factor) and set(labels) <= set(computed.levels):
        name = grid.axis(name)
    columns = {
        other: grid.columns[other] for other in (name, *names_in(grid.variables)) if other in grid.columns
    }
    factors = {other: value for other, value in columns.items() if isinstance(value, Factor)}
    elsewhere = {level for other, value in factors.items() if other != name for level in value.levels}
    are_flags = set(labels) <= {"FALSE", "TRUE"}
    are_words = name in factors and not are_flags and any(map(str.isalpha, "".join(labels)))
    return labels if are_words and elsewhere.isdisjoint(labels) else [f"{name} {label}" for label in labels]


def _slope(values: pd.Series, rows: Floats) -> Floats:
    distance = values.iloc[-1] - values.iloc[0]
    straight = np.linspace(rows[0], rows[-1], len(rows))
    if (np.abs(rows - straight) > _ROUNDING * np.abs(rows).max(axis=0)).any():
        raise InputError(
            f"The effect of {quoted(values.name)} is a curve, so it has no single slope. Compare some of its "
            f"values, as in at={{{values.name!r}: [{values.iloc[0]}, {values.iloc[-1]}]}}"
        )
    return (rows[-1] - rows[0]) / (distance / pd.Timedelta(days=1) if values.dtype.kind == "M" else distance)
