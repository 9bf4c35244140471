"""The value of a formula's variable, such as `scale(log(age))`, in a sample table."""

import inspect
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cytepool import limits
from cytepool.arrays import Flags
from cytepool.errors import (
    FormulaError,
    InputError,
    LimitError,
    UndefinedValueError,
    listing,
    quoted,
    suggestion,
)
from cytepool.formula.factor_codings import with_coding
from cytepool.formula.functions import FUNCTIONS, LEARNERS, learning_from, numbers
from cytepool.formula.spelling import is_number, make_name, spell_name
from cytepool.formula.syntax import Node, names_in
from cytepool.formula.values import (
    Codings,
    Factor,
    Numbers,
    Value,
    as_factor,
    from_column,
    logical,
    stacked_column,
    text,
)

_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_TESTS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}
_TAKE_LEVELS = ("factor", "as.factor", "ordered", "relevel", "c")


def _bind(call: Node, arguments: Iterable[object]) -> inspect.BoundArguments:
    """Match arguments as R does: keywords first, then the others to the parameters that remain."""
    signature = inspect.signature(FUNCTIONS[call.text])
    tagged = list(zip(call.tags, arguments, strict=True))
    keywords = {tag.replace(".", "_"): value for tag, value in tagged if tag}
    unnamed = [value for tag, value in tagged if not tag]
    if keywords:
        for name, parameter in signature.parameters.items():
            if unnamed and name not in keywords and parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                keywords[name] = unnamed.pop(0)
    try:
        if len(keywords) + len(unnamed) < len(tagged):
            raise TypeError("an argument is given twice")
        return signature.bind(*unnamed, **keywords)
    except TypeError as error:
        known = ", ".join(name.replace("_", ".") for name in signature.parameters)
        raise FormulaError(f"In {quoted(call)}: {error}. {call.text}() takes {known}") from None


def require_known_functions(node: Node) -> None:
    """Refuse a call of anything but the supported functions, with the arguments that they have."""
    if node.kind == "call":
        if node.text == "offset":
            raise FormulaError(
                "offset() can only be added to the other terms in a formula of cytepool.lmer. For many "
                "genes, subtract it from the log expression"
            )
        if node.text not in FUNCTIONS:
            known = [name for name in FUNCTIONS if "::" not in name]
            raise FormulaError(
                f"A formula cannot call {quoted(node.text)}.{suggestion(node.text, known)} Add the result "
                f"to the sample table as a column, or use {', '.join(known)}"
            )
        _bind(node, node.parts)
    for part in node.parts:
        require_known_functions(part)


def require_columns(names: Iterable[str], samples: pd.DataFrame) -> None:
    """Refuse names that are not exactly one column of the sample table, offering near matches.

    Args:
        names: The columns that are needed.
        samples: The sample table.

    >>> require_columns(["sex"], pd.DataFrame({"sex": ["F", "M"]}))
    """
    columns = [str(column) for column in samples.columns.tolist()]
    for name in names:
        if columns.count(name) > 1:
            raise FormulaError(
                f"The sample table has {columns.count(name)} columns named {quoted(name)}. Rename or remove "
                "one"
            )
        if name in columns:
            continue
        longer = [c for c in columns if make_name(c) == name or make_name(c).startswith(name + ".")]
        hint = f" Did you mean {spell_name(longer[0])}?" if longer else suggestion(name, columns)
        if name == samples.index.name:
            hint = (
                " That is its index, which names the samples. A term with a level for each sample cannot be "
                "told from the residual, which is each sample's own noise."
            )
        raise FormulaError(
            f"The sample table has no column {quoted(name)}.{hint} Its columns are {listing(columns, 20)}"
        )


def with_text_names(samples: pd.DataFrame) -> pd.DataFrame:
    """The table with the names of its columns as text, which is how a formula names them."""
    return samples if all(isinstance(name, str) for name in samples.columns) else samples.rename(columns=str)


def columns_of(samples: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """A copy of some columns. It takes a third of the time of `samples[names]`, which a small model feels."""
    known = samples.columns.tolist()
    return samples.take([known.index(name) for name in names], axis=1)


def complete_rows(samples: pd.DataFrame, names: Iterable[str]) -> Flags:
    """Whether each sample has a value in all of these columns."""
    samples = with_text_names(samples)
    return ~np.any([np.zeros(len(samples), bool), *(pd.isna(samples[name].array) for name in names)], axis=0)


class Evaluator:
    """Evaluates variables in one sample table, each once.

    Rows past the first `n_fitted` are new points: they do not move a centre, a scale or a knot. If there is a
    table `before_dropping`, those come from its rows instead, as R finds them before it drops any.
    A Categorical is a factor, but one in the `doubted` columns is refused if it looks like a measurement.
    """

    def __init__(
        self,
        samples: pd.DataFrame,
        n_fitted: int | None = None,
        before_dropping: pd.DataFrame | None = None,
        doubted: Collection[str] = (),
    ) -> None:
        self.doubted = doubted
        self.functions = FUNCTIONS if n_fitted is None else FUNCTIONS | learning_from(slice(n_fitted))
        self.samples, self.before_dropping = with_text_names(samples), before_dropping
        self.known: dict[Node, Value] = {}

    def grouping(self, node: Node) -> Factor:
        """A variable right of a bar, which is a factor whatever it holds."""
        value = self._per_sample(node)
        if isinstance(value, Numbers) and value.values.size != len(self.samples):
            raise FormulaError(
                f"Cannot group by {quoted(node)}, which has several columns. Name one column after the bar, "
                "as in (1|donor)"
            )
        return as_factor(value).observed()

    def covariate(self, node: Node, unused_levels: bool = False) -> Value:
        """A variable of a model matrix. A factor keeps the levels that no sample has only if asked to."""
        value = self._per_sample(node)
        self._refuse_stray_text(node, value)
        if isinstance(value, Factor) and value.kind != "logical" and not unused_levels:
            return value.observed()
        return value

    def covariates(
        self, nodes: Iterable[Node], codings: Codings, unused_levels: bool = False
    ) -> dict[Node, Value]:
        """Each `covariate`, with its coding if it has one."""
        return {node: with_coding(self.covariate(node, unused_levels), codings.get(node)) for node in nodes}

    def _per_sample(self, node: Node) -> Value:
        with np.errstate(all="ignore"):
            value = self.value(node)
        if not names_in([node]) or len(_elements(value)) != len(self.samples):
            raise FormulaError(
                f"{quoted(node)} does not have one value for each sample. A term must use a column of the "
                "sample table"
            )
        if isinstance(value, Numbers) and not np.isfinite(value.values).all():
            bad = ~np.isfinite(value.values.reshape(len(self.samples), -1)).all(axis=1)
            raise UndefinedValueError(
                f"{quoted(node)} is infinite or undefined for the samples "
                f"{listing(self.samples.index[bad])}, as the logarithm of zero is. Correct their values, "
                "or change the term"
            )
        return value

    def _refuse_stray_text(self, node: Node, value: Value) -> None:
        """Text that is mostly numbers is a numeric column with a typo, not a factor.

        AnnData stores all text as categories, so those are suspect too if many of them are numbers.
        """
        if not isinstance(value, Factor) or len(value.codes) != len(self.samples):
            return
        is_category = value.kind == "factor" and node.kind == "name" and node.text in self.doubted
        if value.kind != "text" and not is_category:
            return
        numeric = np.array([is_number(level.strip().replace(",", ".", 1)) for level in value.levels])
        stray = ~numeric[value.codes]
        if not stray.any():  # Decimal commas, which were read as text.
            self._refuse_one_number_as_two_labels(node, value.levels)
            stray = np.array(["," in level for level in value.levels])[value.codes]
        if stray.any() and numeric[value.codes].mean() > 0.5 and numeric.sum() > (4 if is_category else 1):
            first = stray.argmax()
            raise InputError(
                f"The column {quoted(node)} holds numbers, but sample {quoted(self.samples.index[first])} "
                f"has {quoted(value.labels[first])}. Correct it, or leave the cell empty if the value is "
                f"missing. If the values are categories, write factor({node})"
            )

    @staticmethod
    def _refuse_one_number_as_two_labels(node: Node, levels: tuple[str, ...]) -> None:
        """7.5 beside 7.50 may be a measurement typed in two ways, and 1.1 beside 1.10 two donors."""
        spellings: dict[float, str] = {}
        for level in levels:
            if not is_number(level) or re.match(r"0\d", level):
                return
            if (other := spellings.setdefault(float(level), level)) != level:
                raise InputError(
                    f"The column {quoted(node)} has {quoted(other)} and {quoted(level)}, which are one "
                    "number but two labels. Spell them alike or, if they are categories, write "
                    f"factor({node})"
                )

    def value(self, node: Node) -> Value:
        """Any expression, unchecked. One without a column has a single value."""
        if node not in self.known:
            self.known[node] = self._compute(node)
        return self.known[node]

    def _compute(self, node: Node) -> Value:
        match node.kind:
            case "name":
                return self._column(node.text)
            case "number":
                return Numbers(np.array([node.number]))
            case "string":
                return text([node.text])
            case "logical":
                return logical([node.text.startswith("T")])
        if self.before_dropping is not None and node.text in LEARNERS and names_in([node]):
            return self._learned(node, self.before_dropping[list(names_in([node]))].dropna())
        parts = [self.value(part) for part in node.parts]
        if node.text not in _TAKE_LEVELS and not node.is_chain("==", "!=", "%in%"):
            for part, value in zip(node.parts, parts, strict=True):
                self._refuse_stray_text(part, value)
        try:
            return _apply(node, parts, self.functions)
        except InputError as error:
            raise type(error)(f"In {quoted(node)}: {error}") from None

    def _learned(self, node: Node, earlier: pd.DataFrame) -> Value:
        """A function such as `scale` at the samples, with what it learns from the rows `earlier`."""
        columns = {name: stacked_column(earlier[name], self.samples[name]) for name in names_in([node])}
        whole = Evaluator(pd.DataFrame(columns), len(earlier), doubted=self.doubted).value(node)
        return Numbers(numbers(whole)[len(earlier) :])

    def _column(self, name: str) -> Value:
        column = self.samples[name]
        if pd.isna(column.values).any():
            raise InputError(
                f"The column {quoted(name)} has no value for the samples "
                f"{listing(column.index[column.isna()])}. Fill it in, or leave those samples out"
            )
        return from_column(column)


def _elements(value: Value) -> Any:
    return value.values if isinstance(value, Numbers) else value.codes


def _apply(node: Node, parts: list[Value], functions: Mapping[str, Callable[..., Value]]) -> Value:
    if node.kind == "call":
        if node.text == "c" and names_in([node]):
            raise FormulaError("c() takes numbers, or levels in quotes")
        bound = _bind(node, parts)
        return functions[node.text](*bound.args, **bound.kwargs)
    if node.kind == "unary":
        values = numbers(parts[0])
        return _tested(values == 0, values) if node.text == "!" else Numbers(float(node.text + "1") * values)
    result = parts[0]
    for operator, operand in zip(node.tags, parts[1:], strict=True):
        result = _operate(result, operator, operand)
    return result


def _operate(left: Value, operator: str, right: Value) -> Value:
    if operator == "%in%":
        return logical(pd.Index(as_factor(left).labels).isin(as_factor(right).levels))
    if operator == ":":
        return _sequence(numbers(left), numbers(right))
    lengths = {len(_elements(left)), len(_elements(right))}
    if len(lengths - {1}) > 1 or operator == "||":
        raise FormulaError(
            f"'{operator}' cannot combine these values sample by sample. Each side must be a column or a "
            "single value, and 'or' is written |"
        )
    has_levels = any(isinstance(side, Factor) and side.kind != "logical" for side in (left, right))
    if has_levels and operator in ("==", "!="):
        return logical(_TESTS[operator](as_factor(left).labels, as_factor(right).labels))
    first, second = (numbers(side).reshape(len(_elements(side)), -1) for side in (left, right))
    if len({first.shape[1], second.shape[1]} - {1}) > 1:
        raise FormulaError(f"the two sides of '{operator}' have different numbers of columns")
    if operator in _TESTS:
        return _tested(_TESTS[operator](first, second), first, second)
    return Numbers(_ARITHMETIC[operator](first, second))


def _tested(flags: Any, *operands: Any) -> Factor:
    if flags.size != len(flags) or any(np.isnan(operand).any() for operand in operands):
        raise FormulaError("a comparison needs one column of values that are all defined")
    return logical(flags.ravel())


def _sequence(first: Any, last: Any) -> Numbers:
    if first.size != 1 or last.size != 1 or not np.isfinite([first.item(), last.item()]).all():
        raise FormulaError("inside a call, ':' needs a number on each side")
    distance = last.item() - first.item()
    if abs(distance) > limits.FIXED_COLUMNS:
        raise LimitError(f"the sequence has more than {limits.FIXED_COLUMNS:,} numbers")
    return Numbers(first.item() + np.sign(distance) * np.arange(int(abs(distance)) + 1.0))
