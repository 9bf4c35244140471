"""The formula of one response, as in `log(il6) ~ time + offset(log(cells)) + (1|donor)`, and new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from cytepool.arrays import Floats
from cytepool.errors import NO_GLMER, FormulaError, InputError, listing, quoted, suggestion
from cytepool.formula.coding import model_matrix
from cytepool.formula.designs import Design, RandomTerm
from cytepool.formula.evaluation import Evaluator, require_known_functions
from cytepool.formula.factor_codings import with_coding
from cytepool.formula.formulas import Formula, formula_of, without_summands
from cytepool.formula.functions import numbers
from cytepool.formula.syntax import Node, names_in, parse_sides
from cytepool.formula.terms import Terms
from cytepool.formula.values import Codings, Factor, Numbers, Value, stacked_column

_BASES = {"log": np.e, "log1p": np.e, "log2": 2.0, "log10": 10.0, "sqrt": None}


class Transformation(NamedTuple):
    """A response that is log(y + shift) to some base or, if there is no base, sqrt(y + shift)."""

    base: float | None
    shift: float

    @property
    def has_ratios(self) -> bool:
        """Whether a difference stands for a ratio of two values of y."""
        return self.base is not None and self.shift == 0


@dataclass(frozen=True)
class ResponseFormula:
    """A parsed formula with a response. `str` gives R text rebuilt from the syntax tree.

    Attributes:
        text: That text.
        response: What stands left of the tilde.
        offsets: What stands in each `offset()`: terms whose coefficient is fixed at 1.
        predictors: The rest of the right side.
    """

    text: str
    response: Node
    offsets: tuple[Node, ...]
    predictors: Formula

    def __str__(self) -> str:
        return self.text

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns of the table that the model uses."""
        return tuple(dict.fromkeys([*names_in([self.response, *self.offsets]), *self.predictors.variables]))

    def transformation(self, like_r: bool = False) -> Transformation | None:
        """The logarithm or the square root that the response is. Any other expression is an error.

        Args:
            like_r: Whether a number is a shift only if it is added last, as for emmeans. The 1 of
                `log(1 + y)` or of `log(y - 1)` then stays a part of y.

        Returns:
            Its base and its shift, or None if the response is a column.

        >>> parse_response_formula("log2(il6 + 1) ~ (1|donor)").transformation()
        Transformation(base=2.0, shift=1.0)
        """
        call = self.response
        if call.kind == "name":
            return None
        is_known = call.kind == "call" and call.text in _BASES and call.tags[0] != "base"
        base = _constant(call.parts[1]) if is_known and len(call.parts) == 2 else _BASES.get(call.text)
        if not (is_known and (base is None or base > 1)):
            raise InputError(
                f"The response {quoted(call)} cannot be transformed back. That works for "
                f"{', '.join(_BASES)}, as in log(y + 1), and for log(y, base) with a number above 1"
            )
        shift, inner = float(call.text == "log1p"), call.parts[0]
        if inner.is_chain("+", "-"):
            if not names_in(inner.parts[-1:]) and (inner.tags[-1] == "+" or not like_r):
                shift += float(inner.tags[-1] + "1") * _constant(inner.parts[-1])
            elif not names_in(inner.parts[:1]) and inner.tags[0] == "+" and not like_r:
                shift += _constant(inner.parts[0])
        return Transformation(base, shift)


def _constant(node: Node) -> float:
    """The value of an expression such as 1/2. It is NaN if that depends on a column."""
    return np.nan if names_in([node]) else float(numbers(Evaluator(pd.DataFrame()).value(node)).flat[0])


def parse_response_formula(text: str) -> ResponseFormula:
    """Read a two-sided R formula, with lme4's random terms and any offsets.

    Args:
        text: The formula.

    Returns:
        Its response, offsets and predictors.

    >>> formula = parse_response_formula("log(il6+1) ~ time + offset(baseline) + (1|donor)")
    >>> str(formula.response), str(formula.predictors), formula.variables
    ('log(il6 + 1)', '~ time + (1 | donor)', ('il6', 'baseline', 'time', 'donor'))
    """
    if not isinstance(text, str):
        raise TypeError(f"formula must be text such as 'il6 ~ time + (1|donor)', got {type(text).__name__}")
    return _parsed(text)


@lru_cache(maxsize=64)
def _parsed(text: str) -> ResponseFormula:
    if "~" not in text or text.lstrip().startswith("~"):
        raise FormulaError(
            f"The formula {quoted(text)} must name the response left of '~', as in 'il6 ~ time + (1|donor)'. "
            "For many genes at once, use cytepool.dream"
        )
    response, right = parse_sides(text)
    if response.kind == "call" and response.text == "cbind":
        raise FormulaError(f"The response must be one column, not {quoted(response)}. {NO_GLMER}")
    calls: list[Node] = []
    rest = without_summands(right, lambda node: node.kind == "call" and node.text == "offset", calls)
    if wrong := [call for call in calls if len(call.parts) != 1]:
        raise FormulaError(f"{quoted(wrong[0])} must have one argument, as in offset(log(cells))")
    offsets = tuple(dict.fromkeys(call.parts[0] for call in calls))
    for node in (response, *offsets):
        require_known_functions(node)
    predictors = formula_of(rest or Node("number", "1"))
    if response in predictors.fixed.variables:
        raise FormulaError(
            f"The response {quoted(response)} cannot be a term too. Remove it from the right of '~'"
        )
    return ResponseFormula(f"{response} ~ {right}", response, offsets, predictors)


def numeric_values(node: Node, evaluator: Evaluator, role: str) -> Floats:
    """The one column of numbers that a response or an offset must be. Errors call it by its `role`."""
    value = evaluator.covariate(node)
    if isinstance(value, Factor):
        hint = f". {NO_GLMER}" if role == "response" and len(value.levels) == 2 else ""
        raise InputError(
            f"The {role} {quoted(node)} must be numeric, but it holds {listing(value.levels, 4)}{hint}"
        )
    if value.values.size != len(value.values):
        raise FormulaError(f"The {role} {quoted(node)} must be one column")
    return value.values.ravel().astype(np.float64)


def offset_values(offsets: Sequence[Node], evaluator: Evaluator) -> Floats:
    """The sum of the offsets in each row."""
    values = (numeric_values(node, evaluator, "offset") for node in offsets)
    return sum(values, np.zeros(len(evaluator.samples)))


class NewRows:
    """The terms of a fitted model at rows that it was not fitted to, with its levels, centres and knots.

    Args:
        fitted: The rows that were fitted.
        new: The other rows, with no missing value. It has the columns that are to be used.
        before_dropping: As for `Design.from_formula`.
    """

    def __init__(self, fitted: pd.DataFrame, new: pd.DataFrame, before_dropping: pd.DataFrame | None) -> None:
        table = pd.DataFrame(
            {name: stacked_column(fitted[name], column) for name, column in new.items()},
            index=pd.Index([*fitted.index, *new.index], dtype=object, tupleize_cols=False),
        )
        self.first, self.evaluator = len(fitted), Evaluator(table, len(fitted), before_dropping)

    def matrix(self, terms: Terms, codings: Codings) -> Floats:
        """The columns of some terms."""
        values = {node: with_coding(self._value(node), codings.get(node)) for node in terms.variables}
        return model_matrix(terms, values, len(self.evaluator.samples))[0][self.first :]

    def offset(self, offsets: Sequence[Node]) -> Floats:
        """The sum of the offsets."""
        return offset_values(offsets, self.evaluator)[self.first :]

    def random_term(self, design: Design, term: RandomTerm, allow_new_levels: bool) -> RandomTerm:
        """A random term of the design. A level that it lacks has the code -1, if that is allowed."""
        assert design.formula is not None
        part = next(part for part in design.formula.random if str(part) == term.name)
        labels = zip(*(self.evaluator.grouping(node).labels for node in part.factors), strict=True)
        rows = list(labels)
        known = dict(zip(rows[: self.first], term.codes.tolist(), strict=True))
        codes = np.array([known.get(row, -1) for row in rows[self.first :]], dtype=np.int64)
        if (codes < 0).any() and not allow_new_levels:
            level = ":".join(rows[self.first + codes.argmin()])
            raise InputError(
                f"The model was not fitted to the level {quoted(level)} of {quoted(term.group)}, so it has "
                f"no effect for it.{suggestion(level, term.levels)} To predict an average {term.group}, pass "
                "allow_new_levels=True, or random_effects=False for all rows"
            )
        return replace(term, codes=codes, matrix=self.matrix(part.effects, design.random_codings))

    def _value(self, node: Node) -> Value:
        value = self.evaluator.covariate(node)
        if isinstance(value, Numbers) or value.kind == "logical":
            return value
        known = [value.levels[code] for code in np.unique(value.codes[: self.first])]
        if new := [level for level in value.levels if level not in known]:
            raise InputError(
                f"The model was not fitted to the level {quoted(new[0])} of {quoted(node)}."
                f"{suggestion(new[0], known)} Its levels are {listing(known, 20)}"
            )
        return value
