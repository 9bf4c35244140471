"""How much the variables of a formula overlap: variancePartition's canCorPairs."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Floats, Integers
from cytepool.errors import DesignError, InputError, quoted
from cytepool.formula import Design, Formula, parse_formula, require_columns
from cytepool.formula.evaluation import complete_rows
from cytepool.formula.syntax import names_in
from cytepool.formula.terms import term_name
from cytepool.runtime.threads import serial_blas


def _terms(formula: Formula) -> dict[str, tuple[str, tuple[str, ...]]]:
    """For each fixed term, slope and grouping factor, a formula that holds it and the columns it needs."""
    terms = {}
    for term in formula.fixed.terms:
        margins = [term_name(other) for other in formula.fixed.terms if set(other) <= set(term)]
        terms[term_name(term)] = ("~ " + " + ".join(margins), names_in(term))
    for part in formula.random:
        for term in part.effects.terms:
            terms.setdefault(term_name(term), (f"~ {term_name(term)}", names_in(term)))
        terms.setdefault(part.group, (f"~ (1 | {part.group})", names_in(part.factors)))
    return terms


def _indicator_basis(codes: Integers) -> Any:
    from scipy.sparse import csr_array

    return csr_array((np.bincount(codes)[codes] ** -0.5, (np.arange(len(codes)), codes)))


def _basis(text: str, samples: pd.DataFrame, trust_categories: bool) -> Any:
    """An orthonormal basis of the constant and the formula's last term: sparse for a grouping factor."""
    design = Design.from_formula(text, samples, trust_categories=trust_categories)
    if design.random_terms:
        return _indicator_basis(design.random_terms[0].codes)
    columns = design.matrix[:, design.column_terms == len(design.term_names) - 1]
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    columns = np.column_stack([np.ones(len(columns)), columns - columns.mean(axis=0)])
    vectors, singular, _ = np.linalg.svd(columns / np.linalg.norm(columns, axis=0), full_matrices=False)
    return vectors[:, singular > 1e-7]


def _correlation(first: Any, second: Any) -> float:
    """The root mean square of the canonical correlations, once the constant is taken out of both bases."""
    cross = first.T @ second - np.outer(first.sum(axis=0), second.sum(axis=0)) / first.shape[0]
    return min(1.0, float(np.sqrt(np.square(cross).sum() / (min(cross.shape) - 1))))


@serial_blas()
def canonical_correlations(
    formula: str | Formula, samples: pd.DataFrame, *, trust_categories: bool = False
) -> tuple[tuple[str, ...], Floats]:
    """The names of a formula's terms, and the correlation of each pair of them, between 0 and 1.

    It is the root mean square of their canonical correlations: the absolute correlation of two numbers, and
    Cramer's V of two factors. A random term counts as its grouping factor and its slopes. Each pair uses the
    samples that have values for both.

    Args:
        formula: Its terms are compared.
        samples: The sample table.
        trust_categories: As for `Design.from_formula`.

    Returns:
        The terms' names, and a square matrix of their correlations.

    >>> samples = pd.DataFrame({"group": list("aaabbb"), "batch": list("xxyxyy"), "age": [1, 2, 3, 4, 5, 6]})
    >>> names, correlations = canonical_correlations("~ group + age + (1|batch)", samples)
    >>> names, correlations[0].round(2)
    (('group', 'age', 'batch'), array([1.  , 0.88, 0.33]))
    """
    formula = parse_formula(formula)
    if not isinstance(samples, pd.DataFrame):
        raise TypeError(f"samples must be a pandas DataFrame, got {type(samples).__name__}")
    require_columns(formula.variables, samples)
    terms = _terms(formula)
    if len(terms) < 2:
        raise InputError(f"Correlations need a formula with at least two terms, got {quoted(formula)}")
    observed = {name: complete_rows(samples, columns) for name, (_, columns) in terms.items()}
    bases: dict[tuple[str, bytes], Any] = {}
    correlations = np.eye(len(terms))
    for (i, first), (j, second) in combinations(enumerate(terms), 2):
        rows = observed[first] & observed[second]
        for name in (first, second):
            if (name, rows.tobytes()) not in bases:
                bases[name, rows.tobytes()] = basis = _basis(
                    terms[name][0], samples if rows.all() else samples[rows], trust_categories
                )
                if basis.shape[1] < 2:
                    raise DesignError(f"{quoted(name)} is constant, so it has no correlations. Leave it out")
        pair = (bases[name, rows.tobytes()] for name in (first, second))
        correlations[i, j] = correlations[j, i] = _correlation(*pair)
    return tuple(terms), correlations


def largest_correlation(covariance: Any) -> float:
    """The largest absolute correlation of two different estimates: `colinearityScore`.

    Args:
        covariance: (p, p) the covariance of the estimates.

    Returns:
        That correlation, or 0 for a single estimate.

    >>> largest_correlation([[1, -1], [-1, 4]])
    0.5
    """
    matrix = np.asarray(covariance, dtype=np.float64)
    errors = np.sqrt(np.diagonal(matrix))
    return float(np.abs(np.triu(matrix / np.outer(errors, errors), 1)).max())
