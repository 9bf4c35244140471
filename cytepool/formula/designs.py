"""A design: the fixed-effects matrix and the random terms of a formula, for some samples."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from cytepool import limits
from cytepool.arrays import Floats, Frozen, Integers
from cytepool.errors import DesignError, InputError, LimitError, quoted
from cytepool.formula.coding import INTERCEPT, model_matrix
from cytepool.formula.evaluation import Evaluator, columns_of, require_columns
from cytepool.formula.formulas import Formula, RandomPart, parse_formula, require_few_effects
from cytepool.formula.functions import numbers
from cytepool.formula.spelling import is_number
from cytepool.formula.syntax import Node, names_in
from cytepool.formula.terms import term_name
from cytepool.formula.values import Codings, Factor, Value

_MOST_CODES = 12


@dataclass(frozen=True)
class Variable:
    """How one variable of the fixed effects was read.

    Attributes:
        name: As in the formula, such as "group" or "scale(age)".
        columns: The columns of the sample table behind it.
        kind: "numeric", "date" (in days), "factor", "ordered" or "logical".
        levels: The levels that occur, in order. Empty for numbers and dates.
        reference: The level that the others are compared with. None if there is no such level, as for
            numbers, ordered factors, a factor coded by `contr.sum` and the `group` of `~ 0 + group`.
        hint: Advice if numbers look like codes of categories, or levels like numbers. Else None.
    """

    name: str
    columns: tuple[str, ...]
    kind: str
    levels: tuple[str, ...] = ()
    reference: str | None = None
    hint: str | None = None


@dataclass(frozen=True, eq=False)
class RandomTerm(Frozen):
    """Effects that vary between the levels of a grouping factor, with one covariance matrix.

    Attributes:
        group: lme4's name of the factor, such as "donor" or "visit:donor".
        levels: The levels that occur.
        codes: (n_samples,) each sample's index into `levels`.
        matrix: (n_samples, k) the columns that the effects multiply.
        column_names: Their names, such as ("(Intercept)", "time").
        name: The term as `Formula.without` takes it, such as "(1 | donor)".
    """

    group: str
    levels: tuple[str, ...] = field(repr=False)
    codes: Integers = field(repr=False)
    matrix: Floats = field(repr=False)
    column_names: tuple[str, ...]
    name: str = ""


@dataclass(frozen=True, eq=False)
class Design(Frozen):
    """The model that every gene is fitted with. Its columns, their order and their names are R's.

    Attributes:
        matrix: (n_samples, p) the fixed effects.
        coefficient_names: The names of its columns.
        random_terms: In the order of the formula.
        formula: The formula, or None for a design made from a matrix.
        sample_names: The names of the rows.
        term_names: The fixed terms, without the intercept.
        column_terms: (p,) each column's index into `term_names`, -1 for the intercept.
        variables: How each variable of the fixed effects was read.
        samples: The columns that the formula was evaluated on, or None for a design made from a matrix.
        before_dropping: As given to `from_formula`.
        codings: The contrasts of the fixed effects' factors that do not have R's default ones.
        random_codings: The same for the factors left of a bar.

    >>> samples = pd.DataFrame({"group": ["control", "Treated"] * 3, "donor": list("aabbcc")})
    >>> design = Design.from_formula("~ group + (1|donor)", samples)
    >>> design.coefficient_names, design.random_terms[0].levels
    (('(Intercept)', 'groupTreated'), ('a', 'b', 'c'))
    """

    matrix: Floats = field(repr=False)
    coefficient_names: tuple[str, ...]
    random_terms: tuple[RandomTerm, ...]
    formula: Formula | None
    sample_names: tuple[str, ...] = field(repr=False)
    term_names: tuple[str, ...] = field(repr=False)
    column_terms: Integers = field(repr=False)
    variables: tuple[Variable, ...] = field(repr=False)
    samples: pd.DataFrame | None = field(default=None, repr=False)
    before_dropping: pd.DataFrame | None = field(default=None, repr=False)
    codings: Codings = field(default_factory=dict, repr=False)
    random_codings: Codings = field(default_factory=dict, repr=False)

    @property
    def n_samples(self) -> int:
        """The number of rows."""
        return len(self.matrix)

    @classmethod
    def from_formula(
        cls,
        formula: str | Formula,
        samples: pd.DataFrame,
        *,
        unused_levels: bool = False,
        before_dropping: pd.DataFrame | None = None,
        trust_categories: bool = False,
    ) -> "Design":
        """The design of `formula` for the rows of `samples`.

        Columns that the samples cannot tell apart are built anyway, as in R. `require_estimable` checks for
        them.

        Args:
            formula: The model, such as "~ group + (1|donor)".
            samples: The table of samples. A missing value in a column that the formula uses is an error.
            unused_levels: Whether a level of a fixed factor that no sample has keeps its column, as in R's
                `model.matrix`.
            before_dropping: The table before rows with missing values were dropped. Functions such as `scale`
                and `ns` then take their centres and knots from all its rows, as in R's `lmer`.
            trust_categories: Whether a Categorical is a factor whatever its labels, as in R. By default, one
                that looks like numbers with a typing slip is refused.

        Returns:
            The design.

        >>> Design.from_formula("~ age", pd.DataFrame({"age": [30, 50]})).matrix.tolist()
        [[1.0, 30.0], [1.0, 50.0]]
        """
        formula = parse_formula(formula)
        if not isinstance(samples, pd.DataFrame):
            raise TypeError(f"samples must be a pandas DataFrame, got {type(samples).__name__}")
        if len(samples) == 0:
            raise DesignError("The sample table has no rows")
        require_columns(formula.variables, samples)
        doubted = () if trust_categories else formula.variables
        evaluator = Evaluator(samples, before_dropping=before_dropping, doubted=doubted)
        return evaluated_design(
            formula, evaluator, columns_of(evaluator.samples, formula.variables), unused_levels
        )

    @classmethod
    def from_matrix(cls, matrix: Any, names: Sequence[str] | None = None) -> "Design":
        """A design without random terms, from an (n_samples, p) array or DataFrame.

        Each column is a term. Without names, a column of ones is "(Intercept)", and column j is "xj".

        Args:
            matrix: The model matrix, with a row for each sample and a column for each coefficient.
            names: The coefficients' names. By default, a DataFrame's columns.

        Returns:
            The design.

        >>> Design.from_matrix([[1, 0], [1, 1], [1, 2]]).coefficient_names
        ('(Intercept)', 'x2')
        """
        values = _checked_matrix(matrix)
        is_frame = isinstance(matrix, pd.DataFrame)
        is_term = np.ones(values.shape[1], dtype=bool)
        is_term[np.flatnonzero((values == 1).all(axis=0))[:1]] = False
        if names is None:
            numbered = [f"x{j + 1}" if term else INTERCEPT for j, term in enumerate(is_term)]
            names = list(matrix.columns) if is_frame else numbered
        if isinstance(names, str) or len(names) != values.shape[1]:
            raise InputError(f"names must name each of the {values.shape[1]} columns, got {quoted(names)}")
        return cls(
            matrix=values,
            coefficient_names=tuple(map(str, names)),
            random_terms=(),
            formula=None,
            sample_names=tuple(map(str, matrix.index if is_frame else range(len(values)))),
            term_names=tuple(str(name) for name, term in zip(names, is_term, strict=True) if term),
            column_terms=np.where(is_term, np.cumsum(is_term) - 1, -1),
            variables=(),
        )

    def fixed_only(self) -> "Design":
        """The design without its random terms.

        Returns:
            A design with the same fixed effects.

        >>> samples = pd.DataFrame({"time": [0, 1] * 3, "donor": list("aabbcc")})
        >>> Design.from_formula("~ time + (1|donor)", samples).fixed_only().random_terms
        ()
        """
        return replace(self, random_terms=(), formula=self.formula and self.formula.fixed_only())


def evaluated_design(
    formula: Formula,
    evaluator: Evaluator,
    samples: pd.DataFrame,
    unused_levels: bool = False,
    codings: tuple[Codings, Codings] = ({}, {}),
) -> Design:
    """The design at the evaluator's rows. It keeps `samples`, a copy of the columns that it needs.

    The `codings` are those of the fixed effects, and those of the random terms.
    """
    values = evaluator.covariates(formula.fixed.variables, codings[0], unused_levels)
    matrix, names, column_terms = model_matrix(formula.fixed, values, len(samples))
    return Design(
        matrix=matrix,
        coefficient_names=names,
        random_terms=tuple(random_term(part, evaluator, codings[1]) for part in formula.random),
        formula=formula,
        sample_names=tuple(map(str, samples.index.tolist())),
        term_names=tuple(map(term_name, formula.fixed.terms)),
        column_terms=column_terms,
        variables=tuple(_describe(node, value, names) for node, value in values.items()),
        samples=samples,
        before_dropping=evaluator.before_dropping,
        codings=codings[0],
        random_codings=codings[1],
    )


def _checked_matrix(matrix: Any) -> Floats:
    if isinstance(matrix, np.ma.MaskedArray):
        raise TypeError("design must not be a masked array: its mask would be ignored")
    try:
        values = np.array(matrix, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        raise TypeError(f"design must be a Design or a matrix of numbers, got {quoted(matrix)}") from None
    if values.ndim != 2 or values.size == 0:
        raise InputError(f"design must be a 2-D array of samples by coefficients, got shape {values.shape}")
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(f"design must be finite, got {values[row, column]} in row {row}, column {column}")
    if values.shape[1] > limits.FIXED_COLUMNS:
        raise LimitError(f"design has {values.shape[1]:,} columns, and the limit is {limits.FIXED_COLUMNS:,}")
    return values


def random_term(part: RandomPart, evaluator: Evaluator, codings: Codings) -> RandomTerm:
    """A random term of a formula at the evaluator's samples."""
    first, *others = (evaluator.grouping(node) for node in part.factors)
    codes, levels = first.codes, first.levels
    for factor in others:
        combinations, codes = np.unique(codes * len(factor.levels) + factor.codes, return_inverse=True)
        pairs = zip(*(each.tolist() for each in divmod(combinations, len(factor.levels))), strict=True)
        levels = tuple(f"{levels[outer]}:{factor.levels[inner]}" for outer, inner in pairs)
    values = evaluator.covariates(part.effects.variables, codings)
    matrix, names, _ = model_matrix(part.effects, values, len(codes))
    require_few_effects(len(names))
    return RandomTerm(part.group, levels, codes.astype(np.int64, copy=False), matrix, names, str(part))


def _describe(node: Node, value: Value, coefficients: tuple[str, ...]) -> Variable:
    name, columns = str(node), names_in([node])
    if not isinstance(value, Factor):
        is_coded = node.kind == "name" and (value.kind == "date" or _looks_like_codes(numbers(value)))
        hint = f"{name} is fitted as a slope. If its values are categories, write factor({name})"
        return Variable(name, columns, value.kind, hint=hint if is_coded else None)
    hint = f"{name} is text or categories, so it is fitted as a factor. For a slope, make the column numeric"
    has_every_level = all(name + level in coefficients for level in value.levels)
    return Variable(
        name,
        columns,
        kind="factor" if value.kind == "text" else value.kind,
        levels=value.levels,
        reference=None if has_every_level else _reference(value),
        hint=hint if node.kind == "name" and _looks_like_numbers(value) else None,
    )


def _reference(factor: Factor) -> str | None:
    """The level that is zero in every column, if each other level has a column to itself."""
    if factor.coding is None:
        return None if factor.kind == "ordered" else factor.levels[0]
    counts = np.count_nonzero(factor.coding.matrix, axis=1)
    return factor.levels[counts.argmin()] if counts.min() == 0 and counts.max() == 1 else None


def _looks_like_numbers(factor: Factor) -> bool:
    """Whether the levels are all numbers. Many categories may be text that AnnData has stored."""
    fewest = {"text": 3, "factor": 5}.get(factor.kind, np.inf)
    return len(factor.levels) >= fewest and all(map(is_number, factor.levels))


def _looks_like_codes(values: Floats) -> bool:
    """Whether the numbers are a few whole ones that repeat. With two, a factor is the same model."""
    if len(set(values[: 2 * _MOST_CODES].tolist())) > _MOST_CODES:
        return False
    distinct = set(values.tolist())
    return 2 < len(distinct) <= min(_MOST_CODES, len(values) / 2) and all(each % 1 == 0 for each in distinct)
