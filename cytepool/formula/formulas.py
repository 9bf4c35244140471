"""A formula: its fixed terms and lme4's random terms."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from cytepool import limits
from cytepool.errors import FormulaError, LimitError, quoted
from cytepool.formula.evaluation import require_known_functions
from cytepool.formula.syntax import Node, names_in, parse
from cytepool.formula.terms import Term, Terms, expand, term_name


@dataclass(frozen=True)
class RandomPart:
    """One `(effects | group)`, after `||` and `/` are expanded.

    Attributes:
        effects: The intercept and slopes that vary between groups.
        factors: The variables whose combinations are the groups.
        written: The effects as the formula spells them, such as "1 + time", unless `||` split them.
    """

    effects: Terms
    factors: tuple[Node, ...]
    written: str = field(default="", compare=False)

    @property
    def group(self) -> str:
        """lme4's name of the grouping factor."""
        is_column = len(self.factors) == 1 and self.factors[0].kind == "name"
        return self.factors[0].text if is_column else term_name(self.factors)

    def __str__(self) -> str:
        return f"({self.effects} | {term_name(self.factors)})"


@dataclass(frozen=True)
class Formula:
    """A parsed formula. `str` gives R text rebuilt from the syntax tree, which is safe to hand to R.

    Attributes:
        text: That text.
        fixed: The fixed effects, expanded.
        random: The random terms, expanded, in the formula's order.
    """

    text: str
    fixed: Terms = field(repr=False)
    random: tuple[RandomPart, ...] = field(repr=False)
    _fixed_text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns of the sample table that the model uses."""
        random = (node for part in self.random for node in part.effects.variables + part.factors)
        return names_in([*self.fixed.variables, *random])

    @property
    def grouping_variables(self) -> tuple[str, ...]:
        """The columns that stand right of a bar."""
        return names_in(node for part in self.random for node in part.factors)

    @property
    def term_names(self) -> tuple[str, ...]:
        """The fixed terms, then the random ones, as `without` takes them."""
        return (*map(term_name, self.fixed.terms), *map(str, self.random))

    @property
    def has_random_terms(self) -> bool:
        """Whether this is a mixed model."""
        return bool(self.random)

    def fixed_only(self) -> "Formula":
        """The formula without its random terms.

        Returns:
            A formula with the same fixed terms.

        >>> print(parse_formula("~ group + (1|donor)").fixed_only())
        ~ group
        """
        return Formula(f"~ {self._fixed_text}", self.fixed, (), self._fixed_text)

    def without(self, names: str | Iterable[str]) -> "Formula":
        """The formula without some columns, variables such as "log(age)", or terms of `term_names`.

        A column or variable takes with it its interactions, its slopes and the random terms that it
        groups. A fixed term takes the interactions that contain it. The other terms keep their names.

        Args:
            names: What to leave out: one name, or several.

        Returns:
            A new formula.

        >>> print(parse_formula("~ group * age + (1 + age|donor) + (1|site)").without(["age", "site"]))
        ~ group + (1 | donor)
        """
        unwanted = {names} if isinstance(names, str) else set(names)
        named = [set(term) for term in self.fixed.terms if term_name(term) in unwanted]
        kept = tuple(
            term
            for term in self.fixed.terms
            if not _mentions(term, unwanted) and not any(other <= set(term) for other in named)
        )
        random = tuple(_remaining_parts(self.random, unwanted))
        if (kept, random) == (self.fixed.terms, self.random):
            return self
        fixed = Terms(self.fixed.intercept, kept)
        text = str(fixed)
        if len(text) > limits.FORMULA_LENGTH or expand(parse(text, "formula")) != fixed:
            # Written out, a:b would turn into b:a. Subtracting keeps the order of the variables.
            dropped = (term_name(term) for term in self.fixed.terms if term not in kept)
            text = " - ".join([self._fixed_text, *dropped])
        return Formula(_joined(text, map(str, random)), fixed, random, text)


def _joined(fixed: str, random: Iterable[str]) -> str:
    """The fixed part comes first, because lme4 loses the minus of (1|donor) - 1."""
    return "~ " + " + ".join([fixed, *random]).removeprefix("1 + " if fixed == "1" else "")


def _mentions(term: Term, names: set[str]) -> bool:
    return not names.isdisjoint([*map(str, term), *names_in(term)])


def _remaining_parts(parts: Iterable[RandomPart], unwanted: set[str]) -> Iterator[RandomPart]:
    for part in parts:
        slopes = tuple(term for term in part.effects.terms if not _mentions(term, unwanted))
        if str(part) in unwanted or _mentions(part.factors, unwanted):
            continue
        if slopes or part.effects.intercept:
            yield RandomPart(Terms(part.effects.intercept, slopes), part.factors)


def parse_formula(text: "str | Formula") -> Formula:
    """Read a one-sided R formula, with lme4's random terms.

    Args:
        text: The formula, starting with "~". One that was read already is returned as it is.

    Returns:
        The formula, with its fixed and random terms.

    >>> formula = parse_formula("~group*log(age)+(1|donor)")
    >>> print(formula)
    ~ group * log(age) + (1 | donor)
    >>> formula.variables
    ('group', 'age', 'donor')
    """
    if isinstance(text, Formula):
        return text
    if not isinstance(text, str):
        raise TypeError(f"formula must be text such as '~ group + (1|donor)', got {type(text).__name__}")
    if not text.lstrip().startswith("~"):
        raise FormulaError(
            f"The formula {quoted(text)} must start with '~' and name no response, as in '~ group + "
            "(1|donor)', because each gene in turn is the response. To model a single column of a table, use "
            "cytepool.lmer"
        )
    return formula_of(parse(text, "formula", text.index("~") + 1))


def formula_of(tree: Node) -> Formula:
    """The formula whose right side is `tree`."""
    found: list[Node] = []
    fixed = without_summands(tree, _is_random, found) or Node("number", "1")
    bars = [node.parts[0] for node in found]
    random: list[RandomPart] = []
    for bar in bars:
        for part in _expand_bar(bar):
            random.append(part)
            require_few_effects(sum(each.effects.intercept + len(each.effects.terms) for each in random))
    require_known_functions(tree)
    return Formula(
        _joined(str(fixed), (f"({bar})" for bar in bars)), expand(fixed), tuple(random), str(fixed)
    )


def require_few_effects(count: int) -> None:
    """Refuse, before building them, more random intercepts and slopes than there may be variances."""
    if count > limits.VARIANCE_PARAMETERS:
        raise LimitError(
            f"The formula has more than {limits.VARIANCE_PARAMETERS} random intercepts and slopes. "
            "Leave some out. For a factor f with many levels, write (1|g) + (1|g:f), not (f|g)"
        )


def _is_random(node: Node) -> bool:
    return node.kind == "brackets" and node.parts[0].is_chain("|", "||")


def without_summands(node: Node, is_taken: Callable[[Node], bool], taken: list[Node]) -> Node | None:
    """What is left of a sum once some of the terms that it adds, such as the random ones, are in `taken`."""
    if is_taken(node):
        taken.append(node)
        return None
    if node.kind == "brackets":
        inner = without_summands(node.parts[0], is_taken, taken)
        return inner and node._replace(parts=(inner,))
    if not node.is_chain("+", "-"):
        return node
    signed = [
        (sign, without_summands(part, is_taken, taken) if sign == "+" else part)
        for sign, part in [("+", node.parts[0]), *node.links()]
    ]
    signs = [sign for sign, part in signed if part]
    parts = [part for _, part in signed if part]
    if signs[:1] == ["-"]:
        signs, parts = ["+", *signs], [Node("number", "1"), *parts]
    if len(parts) < 2:
        return parts[0] if parts else None
    return node._replace(parts=tuple(parts), tags=tuple(signs[1:]))


def _expand_bar(bar: Node) -> Iterator[RandomPart]:
    if len(bar.parts) != 2:
        raise FormulaError(f"The random term {quoted(bar)} must have one bar, as in (1|donor)")
    effects = expand(bar.parts[0])
    if not (effects.intercept or effects.terms):
        raise FormulaError(
            f"The random term {quoted(bar)} has neither an intercept nor a slope. Put 1 or a column left of "
            "the bar, as in (1|donor)"
        )
    blocks = [effects]
    if bar.tags == ("||",):
        blocks = [Terms(True, ())] * effects.intercept + [Terms(False, (term,)) for term in effects.terms]
    for block in blocks:
        for factors in _groups(bar.parts[1].unbracketed()):
            yield RandomPart(block, factors, "" if bar.tags == ("||",) else str(bar.parts[0]))


def _groups(node: Node) -> Iterator[tuple[Node, ...]]:
    """The grouping factors right of a bar, as lme4 orders them: a/b is b:a, then a."""
    if not node.is_chain("/"):
        yield _crossed_factors(node)
        return
    for depth in range(len(node.parts), 0, -1):
        yield tuple(factor for part in node.parts[:depth] for factor in _crossed_factors(part))[::-1]


def _crossed_factors(node: Node) -> tuple[Node, ...]:
    node = node.unbracketed()
    if node.is_chain(":"):
        return tuple(factor for part in node.parts for factor in _crossed_factors(part))
    if node.kind not in ("name", "call"):
        raise FormulaError(
            f"Cannot group by {quoted(node)}. After the bar, name one column, a combination of columns "
            "(a:b), or b nested in a (a/b). To group by two separate columns, write (1|a) + (1|b)"
        )
    return (node,)
