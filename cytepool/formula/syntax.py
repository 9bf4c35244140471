"""The small part of R's grammar that formulas and contrasts use. Text is parsed, never run."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple, NoReturn

from cytepool import limits
from cytepool.errors import FormulaError, LimitError, quoted
from cytepool.formula.spelling import ESCAPES, NAME, UNSIGNED_NUMBER, enclose, spell_name, spell_number

Kind = Literal["name", "number", "string", "logical", "call", "brackets", "unary", "chain"]

NameReader = Callable[[int], str | None]
"""Given a position in the text, the name that stands there without the backticks it needs, if any."""

_PRECEDENCE = {
    **dict.fromkeys(["|", "||"], 1),
    "&": 2,
    **dict.fromkeys(["==", "!=", "<", ">", "<=", ">="], 4),
    **dict.fromkeys(["+", "-"], 5),
    **dict.fromkeys(["*", "/"], 6),
    "%in%": 7,
    ":": 8,
    "^": 10,
}
_UNARY_PRECEDENCE = {"!": 3, "-": 9, "+": 9}
_UNSPACED = {"/", ":", "^"}
_LOGICALS = {"TRUE", "FALSE"}

_SPACE = re.compile(r"\s*")
_OPERATOR = re.compile(r"\|\|?|%in%|[=!]=|<(?!-)=?|>=?|\*\*?|[-+/:^&]")
_QUOTED = re.compile(r"""([`"'])((?:(?!\1)[^\\]|\\.)*)\1""", re.DOTALL)
_FUNCTION = re.compile(rf"((?:splines::)?{NAME.pattern})\s*\(")
_KEYWORD = re.compile(rf"({NAME.pattern})\s*=(?!=)")


class Node(NamedTuple):
    """A piece of a syntax tree. `str` gives its text as R would print it.

    A chain is a run of operators of one precedence, so that a long sum is wide and not deep. Its `tags`
    are the operators between its `parts`. A call's `tags` are its arguments' keywords, or "".
    """

    kind: Kind
    text: str = ""
    parts: tuple["Node", ...] = ()
    tags: tuple[str, ...] = ()
    depth: int = 0

    def __str__(self) -> str:
        parts = [str(part) for part in self.parts]
        match self.kind:
            case "name":
                return spell_name(self.text)
            case "string":
                return enclose(self.text, '"')
            case "call":
                arguments = (
                    f"{tag} = {part}" if tag else part for tag, part in zip(self.tags, parts, strict=True)
                )
                return f"{self.text}({', '.join(arguments)})"
            case "brackets":
                return f"({parts[0]})"
            case "chain":
                signs = (tag if tag in _UNSPACED else f" {tag} " for tag in self.tags)
                return parts[0] + "".join(sign + part for sign, part in zip(signs, parts[1:], strict=True))
        return self.text + "".join(parts)

    @property
    def number(self) -> float:
        """The value of a number."""
        return float(self.text)

    def links(self) -> Iterator[tuple[str, "Node"]]:
        """Each operator of a chain, with the operand on its right."""
        return zip(self.tags, self.parts[1:], strict=True)

    def is_chain(self, *operators: str) -> bool:
        """Whether this is a chain of nothing but `operators`."""
        return self.kind == "chain" and all(tag in operators for tag in self.tags)

    def unbracketed(self) -> "Node":
        """What stands inside any outer brackets."""
        return self.parts[0].unbracketed() if self.kind == "brackets" else self


def names_in(nodes: Iterable[Node]) -> tuple[str, ...]:
    """The distinct names in `nodes`, from left to right. Those of functions and keywords don't count."""
    found = (
        name for node in nodes for name in ([node.text] if node.kind == "name" else names_in(node.parts))
    )
    return tuple(dict.fromkeys(found))


def parse(text: str, what: str, start: int = 0, read_name: NameReader | None = None) -> Node:
    """The tree of the expression `text[start:]`. Errors call it a `what`."""
    return _Parser(text, what, start, read_name).to_the_end()


def parse_sides(text: str) -> tuple[Node, Node]:
    """The trees of what stands left and right of a formula's tilde."""
    parser = _Parser(text, "formula", 0, None)
    left = parser.expression(0, 0)
    if not parser.take_sign("~"):
        parser.fail("an operator or '~'")
    return left, parser.to_the_end()


class _Parser:
    """Precedence climbing, straight on the text."""

    def __init__(self, text: str, what: str, position: int, read_name: NameReader | None) -> None:
        if len(text) > limits.FORMULA_LENGTH:
            raise LimitError(
                f"The {what} has {len(text):,} characters, and the limit is {limits.FORMULA_LENGTH:,}. "
                "Shorten the names, or pass a matrix instead"
            )
        self.text, self.what, self.position, self.read_name = text, what, position, read_name

    def to_the_end(self) -> Node:
        tree = self.expression(0, 0)
        if self.skip_space() < len(self.text):
            self.fail("an operator")
        return tree

    def fail(self, expected: str) -> NoReturn:
        rest = self.text[self.skip_space() :]
        found = f"{quoted(rest)} at character {self.position + 1}" if rest else "the end"
        raise FormulaError(
            f"Cannot read the {self.what} {quoted(self.text)}: expected {expected}, found {found}. "
            "A name with spaces or signs in it goes between backticks, like `this one`"
        )

    def skip_space(self) -> int:
        space = _SPACE.match(self.text, self.position)
        self.position = space.end() if space else self.position
        return self.position

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.skip_space())
        self.position = match.end() if match else self.position
        return match

    def take_sign(self, sign: str) -> bool:
        found = self.text.startswith(sign, self.skip_space())
        self.position += found
        return found

    def check_depth(self, depth: int) -> int:
        if depth > limits.FORMULA_NESTING:
            raise LimitError(
                f"The {self.what} nests brackets, calls and operators more than {limits.FORMULA_NESTING} "
                "deep. Compute the inner parts beforehand"
            )
        return depth

    def branch(self, kind: Kind, text: str, parts: list[Node], tags: Iterable[str] = ()) -> Node:
        depth = self.check_depth(1 + max((part.depth for part in parts), default=0))
        return Node(kind, text, tuple(parts), tuple(tags), depth)

    def next_operator(self) -> tuple[str, int, int]:
        """The operator ahead, its precedence (0 if there is none) and where it ends."""
        match = _OPERATOR.match(self.text, self.skip_space())
        if match is None:
            return "", 0, self.position
        operator = "^" if match[0] == "**" else match[0]
        return operator, _PRECEDENCE[operator], match.end()

    def expression(self, floor: int, depth: int) -> Node:
        """An expression whose operators all bind tighter than `floor`."""
        left = self.operand(self.check_depth(depth))
        while (level := self.next_operator()[1]) > floor:
            parts, operators = [left], []
            while (ahead := self.next_operator())[1] == level:
                operator, _, self.position = ahead
                operators.append(operator)
                parts.append(self.expression(level - (operator == "^"), depth + 1))
            left = self.branch("chain", "", parts, operators)
        return left

    def operand(self, depth: int) -> Node:
        if self.read_name and (name := self.read_name(self.skip_space())):
            self.position += len(name)
            return Node("name", name)
        for sign, level in _UNARY_PRECEDENCE.items():
            if self.take_sign(sign):
                return self.branch("unary", sign, [self.expression(level, depth + 1)])
        if self.take_sign("("):
            inner = self.expression(0, depth + 1)
            if not self.take_sign(")"):
                self.fail("an operator or ')'")
            return self.branch("brackets", "", [inner])
        if match := self.take(_FUNCTION):
            return self.call(match[1], depth)
        return self.atom()

    def atom(self) -> Node:
        if match := self.take(UNSIGNED_NUMBER):
            value = float(spell_number(float(match[0])))
            if not math.isfinite(value):
                raise FormulaError(f"The number {quoted(match[0])} in the {self.what} is too large")
            self.position += value.is_integer() and self.text.startswith("L", self.position)
            return Node("number", spell_number(value))
        if match := self.take(NAME):
            return Node("logical" if match[0] in _LOGICALS else "name", match[0])
        match = None if self.text.startswith("``", self.position) else self.take(_QUOTED)
        if match is None:
            self.fail(
                "a name and its closing quote"
                if self.text.startswith(tuple("`'\""), self.position)
                else "a name"
            )
        text = re.sub(r"\\(.)", self.unescape, match[2], flags=re.DOTALL)
        return Node("name" if match[1] == "`" else "string", text)

    def unescape(self, match: re.Match[str]) -> str:
        if match[1] not in ESCAPES and match[1] not in "\\`'\" ":
            raise FormulaError(
                f"The {self.what} has the unknown escape {match[0]}. To mean a backslash, write two"
            )
        return ESCAPES.get(match[1], match[1])

    def call(self, function: str, depth: int) -> Node:
        arguments: list[Node] = []
        keywords = []
        while not self.take_sign(")"):
            if arguments and not self.take_sign(","):
                self.fail("',' or ')'")
            keyword = self.take(_KEYWORD)
            keywords.append(keyword[1] if keyword else "")
            argument = self.expression(0, depth + 1)
            if keyword and keyword[1] != "x" and argument.kind == "name" and argument.text in ("T", "F"):
                argument = Node("logical", argument.text)
            arguments.append(argument)
        return self.branch("call", function, arguments, keywords)
