"""R's algebra of model terms: `a * b` is `a + b + a:b`, and so on."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

from cytepool import limits
from cytepool.errors import FormulaError, LimitError, quoted
from cytepool.formula.syntax import Node

Term = tuple[Node, ...]
"""The variables that a term multiplies, in the order of their first appearance in the formula."""

_TERM_OPERATORS = ("+", "-", "*", "/", ":", "^", "%in%")


def term_name(term: Term) -> str:
    """R's label of a term."""
    return ":".join(map(str, term))


@dataclass(frozen=True)
class Terms:
    """An expanded model: whether it has an intercept, and its terms, lower orders first."""

    intercept: bool
    terms: tuple[Term, ...]

    @cached_property
    def variables(self) -> tuple[Node, ...]:
        """The distinct variables of the terms."""
        return tuple(dict.fromkeys(variable for term in self.terms for variable in term))

    def __str__(self) -> str:
        names = [term_name(term) for term in self.terms]
        return " + ".join(names if self.intercept else ["0", *names]) or "1"


def expand(tree: Node) -> Terms:
    """The terms that `tree`, which holds no random term, stands for."""
    algebra = _Algebra()
    masks = sorted(algebra.terms(tree, True), key=int.bit_count)
    algebra.count_products(sum(map(int.bit_count, masks)))
    variables = list(algebra.bits)
    return Terms(algebra.intercept, tuple(_members(mask, variables) for mask in masks))


def _members(mask: int, variables: list[Node]) -> Term:
    members = []
    while mask:
        members.append(variables[(mask & -mask).bit_length() - 1])
        mask &= mask - 1
    return tuple(members)


def _too_many_terms() -> LimitError:
    return LimitError(
        f"The formula expands to more than {limits.FIXED_COLUMNS:,} terms, or needs more than "
        f"{limits.TERM_PRODUCTS:,} products to expand. Write out the interactions that you need"
    )


def _distinct(masks: Iterable[int]) -> list[int]:
    result: dict[int, None] = {}
    for mask in masks:
        result[mask] = None
        if len(result) > limits.FIXED_COLUMNS:
            raise _too_many_terms()
    return list(result)


class _Algebra:
    """A term is a bit mask of its variables."""

    def __init__(self) -> None:
        self.bits: dict[Node, int] = {}
        self.intercept = True
        self.products = 0

    def terms(self, node: Node, adding: bool) -> list[int]:
        """The terms of `node`. Under a minus sign `adding` is flipped, and so are 0 and 1."""
        if node.kind == "brackets":
            return self.terms(node.parts[0], adding)
        if node.kind == "number" and node.number in (0, 1):
            self.intercept = adding == (node.number == 1)
            return []
        if node.kind == "unary" and node.text != "!":
            inner = self.terms(node.parts[0], adding == (node.text == "+"))
            return inner if node.text == "+" else []
        if node.is_chain(*_TERM_OPERATORS):
            left = self.terms(node.parts[0], adding)
            for operator, operand in node.links():
                if operator == "^":
                    left = self.power(left, operand)
                else:
                    right = self.terms(operand, adding != (operator == "-"))
                    left = self.combine(left, operator, right, node)
            return left
        _require_variable(node)
        return [self.bits.setdefault(node, 1 << len(self.bits))]

    def combine(self, left: list[int], operator: str, right: list[int], node: Node) -> list[int]:
        if operator == "+":
            return _distinct(left + right)
        if operator == "-":
            removed = set(right)
            return [mask for mask in left if mask not in removed]
        if not (left and right):
            raise FormulaError(f"In {quoted(node)}, '{operator}' needs a variable on each side")
        if operator == ":":
            return self.interact(left, right)
        if operator == "*":
            return _distinct(left + right + self.interact(left, right))
        if operator == "/":
            return _distinct(left + self.interact([reduce(or_, left)], right))
        return self.interact(left, [reduce(or_, right)])

    def count_products(self, count: int) -> None:
        self.products += count
        if self.products > limits.TERM_PRODUCTS:
            raise _too_many_terms()

    def interact(self, left: list[int], right: list[int]) -> list[int]:
        self.count_products(len(left) * len(right))
        return _distinct(first | second for first in left for second in right)

    def power(self, base: list[int], exponent: Node) -> list[int]:
        if exponent.kind != "number" or exponent.number < 2 or not exponent.number.is_integer():
            raise FormulaError(
                f"The power {quoted(exponent)} in the formula must be a whole number above 1. "
                "For arithmetic, write I(x^2)"
            )
        result = base
        for _ in range(int(exponent.number) - 1):
            previous, result = result, self.interact(base, result)
            if result == previous:
                break
        return result


def _require_variable(node: Node) -> None:
    if node.is_chain("|", "||"):
        raise FormulaError(
            f"The random term {quoted(node)} must stand in its own brackets and be added to the rest, "
            "as in ~ group + (1|donor)"
        )
    if node.kind == "name" and node.text == ".":
        raise FormulaError("'.' is not supported in a formula. Name each column, as in ~ group + age")
    if node.kind == "string":
        raise FormulaError(
            f"{quoted(node)} is text, not a column. Remove the quotes, or put the name in `backticks` if it "
            "has spaces or signs"
        )
    if node.kind not in ("name", "call"):
        raise FormulaError(f"{quoted(node)} is not a model term. Put arithmetic and comparisons inside I()")
