"""Refuse, before any fitting, a design whose parameters the samples cannot tell apart."""

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd

from cytepool.arrays import Floats, Integers
from cytepool.errors import DesignError, listing, quoted
from cytepool.formula.designs import Design, RandomTerm
from cytepool.runtime.threads import serial_blas

_RANK_TOLERANCE = 1e-7
"""A column is redundant if less than this share of its length is its own, as in R's `qr`."""


@serial_blas()
def require_estimable(design: Design) -> None:
    """Raise a `DesignError` that names the columns or terms at fault. Units make no difference.

    Args:
        design: The design to check. Nothing happens if it can be fitted.

    >>> samples = pd.DataFrame({"group": list("aabb"), "batch": list("xxyy")})
    >>> require_estimable(Design.from_formula("~ group + batch", samples))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    cytepool.errors.DesignError: The coefficient 'batchy' is confounded with 'groupb'...
    """
    if not isinstance(design, Design):
        raise TypeError(f"design must be a Design, got {type(design).__name__}")
    _check_fixed(design)
    for term in design.random_terms:
        _check_size(term)
        _check_effects(term, design.matrix)
    _check_distinct(design.random_terms)


def _unit_columns(matrix: Floats) -> Floats:
    scaled = np.array(matrix, dtype=np.float64, order="F")  # Sums down the columns are then quick.
    peaks = np.abs(scaled).max(axis=0)
    scaled /= np.where(peaks > 0, peaks, 1)
    scaled /= np.maximum(np.sqrt(np.einsum("ij,ij->j", scaled, scaled)), 1)
    return scaled


@serial_blas()
def first_redundant_column(matrix: Floats) -> tuple[int, list[int]] | None:
    """The first column that earlier ones add up to, and those columns. None if the rank is full.

    Args:
        matrix: A model matrix, with a row for each sample.

    Returns:
        That column's position and the positions of the earlier ones, or None.

    >>> first_redundant_column(np.array([[1.0, 0, 5], [1, 1, 5], [1, 2, 5]]))
    (2, [0])
    """
    factor = np.linalg.qr(_unit_columns(matrix), mode="raw")[0].T
    own = factor.diagonal().tolist()
    column = next((j for j, length in enumerate(own) if abs(length) < _RANK_TOLERANCE), len(own))
    if column == matrix.shape[1]:
        return None
    shares = np.abs(np.linalg.solve(np.triu(factor[:column, :column]), factor[:column, column]))
    return column, np.flatnonzero(shares > 10 * _RANK_TOLERANCE * shares.max(initial=0)).tolist()


def spans(matrix: Floats, columns: Floats) -> bool:
    """Whether the columns of `matrix` can add up to each of `columns`."""
    return bool((independent_columns(np.column_stack([matrix, columns])) < matrix.shape[1]).all())


def group_alike(first: RandomTerm, second: RandomTerm) -> bool:
    """Whether two terms split the samples in the same way, under whatever names."""
    return np.array_equal(pd.factorize(first.codes)[0], pd.factorize(second.codes)[0])


@serial_blas()
def independent_columns(matrix: Floats) -> Integers:
    """The columns that earlier ones do not add up to: those that R's `qr` keeps.

    Args:
        matrix: Any matrix of finite numbers.

    Returns:
        Their positions, in rising order.

    >>> independent_columns(np.array([[1.0, 5, 0], [1, 5, 1], [1, 5, 2]])).tolist()
    [0, 2]
    """
    rest, kept = _unit_columns(matrix), []
    if len(rest) > rest.shape[1]:
        rest = np.asarray(np.linalg.qr(rest, mode="r"))
    for position in range(rest.shape[1]):
        length = np.linalg.norm(rest[:, position])
        if length >= _RANK_TOLERANCE:
            kept.append(position)
            direction = rest[:, position] / length
            rest[:, position:] -= np.outer(direction, direction @ rest[:, position:])
    return np.array(kept, dtype=np.int64)


def _check_fixed(design: Design) -> None:
    (n_samples, width), names = design.matrix.shape, design.coefficient_names
    if width == 0:
        raise DesignError(
            "The model has no fixed effect. Keep the intercept (remove the 0 or -1), or add a term"
        )
    if width >= n_samples:
        sizes = np.bincount(design.column_terms + 1, minlength=2)[1:]
        widest = (
            f", {sizes.max()} of them for {quoted(design.term_names[sizes.argmax()])}" if sizes.any() else ""
        )
        raise DesignError(
            f"No residual degrees of freedom are left: {n_samples} samples for {width} coefficients{widest}. "
            "The model needs more samples than coefficients to estimate the noise. Remove terms, or add "
            "samples"
        )
    if redundant := first_redundant_column(design.matrix):
        raise DesignError(_confounding(design, *redundant))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DesignError(f"Two coefficients are both named {listing(repeated)}. Rename a column or a level")


def _confounding(design: Design, column: int, partners: list[int]) -> str:
    name = quoted(design.coefficient_names[column])
    if not partners:
        return (
            f"The coefficient {name} cannot be estimated: its column is zero in every sample, as when "
            "no sample has that combination of levels. Remove the term, or merge the factors into one"
        )
    others = listing(design.coefficient_names[partner] for partner in partners)
    if np.ptp(design.matrix[:, column]) == 0:
        return (
            f"{name} is the same in every sample, so it is confounded with {others}: their effects cannot be "
            "told apart. Remove it from the formula"
        )
    indices = dict.fromkeys(design.column_terms[[*partners, column]].tolist())
    terms = listing(design.term_names[index] for index in indices if index >= 0)
    return (
        f"The coefficient {name} is confounded with {others}: these samples cannot tell their effects "
        f"apart. Remove or merge one of the terms {terms}"
    )


def _label(term: RandomTerm) -> str:
    return term.name or f"({' + '.join(term.column_names)} | {term.group})"


def _check_size(term: RandomTerm) -> None:
    (n_samples, width), count = term.matrix.shape, len(term.levels)
    if count < 2:
        raise DesignError(
            f"The random term {_label(term)} needs at least two levels, but {quoted(term.group)} is "
            f"{listing(term.levels)} in every sample. Remove the term"
        )
    if count >= n_samples:
        raise DesignError(
            f"The random term {_label(term)} has a level for each of the {n_samples} samples, so it cannot "
            "be told from the residual, which is each sample's own noise. Remove it, or group by a column "
            "that several samples share, such as the donor"
        )
    if count * width >= n_samples:
        raise DesignError(
            f"The random term {_label(term)} has {count * width} random effects ({count} levels times "
            f"{width}) for {n_samples} samples, so it cannot be told from the residual, which is each "
            "sample's own noise. Remove a slope (a term left of the bar)"
        )


def _check_effects(term: RandomTerm, fixed: Floats) -> None:
    """Each effect must differ from the term's others, and reach outside the fixed effects."""
    if redundant := first_redundant_column(term.matrix):
        raise DesignError(
            f"In the random term {_label(term)}, {quoted(term.column_names[redundant[0]])} is constant "
            "or confounded with the other effects. Remove that slope"
        )
    for name, values in zip(term.column_names, term.matrix.T, strict=True):
        if np.count_nonzero(np.bincount(term.codes, values != 0)) > fixed.shape[1]:
            continue
        column, basis = _unit_columns(values[:, None])[:, 0], np.linalg.qr(_unit_columns(fixed))[0]
        # The term's columns Z have |Z| = 1, so |Q'Z| = 1 only if all lie in the span of Q.
        inside = sum(np.square(np.bincount(term.codes, column * vector)).sum() for vector in basis.T)
        if inside > 1 - 1e-11:
            raise DesignError(
                f"{quoted(term.group)} is both fixed and random, or has the same levels as a fixed factor: "
                f"the fixed effects already fit {quoted(name)} for each of its levels, which leaves nothing "
                f"for {_label(term)}. Keep one of the two"
            )


def _check_distinct(terms: tuple[RandomTerm, ...]) -> None:
    """Two terms that group the samples alike must not share an effect."""
    for first, second in combinations(terms, 2):
        if len(first.levels) != len(second.levels):
            continue
        if group_alike(first, second) and first_redundant_column(np.hstack([first.matrix, second.matrix])):
            raise DesignError(
                f"The random terms {_label(first)} and {_label(second)} are duplicates: they group the "
                "samples in the same way and share an effect. Remove one"
            )
