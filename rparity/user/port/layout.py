"""Python source as a person would write it. Names and text from the R script enter it only through here."""

import ast
import builtins
import keyword
import math
import re
import textwrap
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from rparity.analyses.calls.translation import NAMES

WIDTH = 88
"""ruff's default."""

_MOST_LISTED = 8

_RESERVED = {*NAMES, *dir(builtins), *keyword.kwlist, "Path", "HERE", "INPUTS", "l", "O", "I"}


def identifier(r_name: str) -> str:
    """A name of R's as one of Python's that hides nothing: `my.fit` is `my_fit`, and `in` is `in_`."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", r_name).strip("_")[:40] or "value"
    name = f"x{name}" if name[0].isdigit() else name
    return f"{name}_" if name in _RESERVED else name


def literal(value: Any) -> str:
    """The code of None, a logical, a number, a text, or a list or dict of them."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        quote = "'" if value.count('"') > value.count("'") else '"'
        parts = (f"\\{c}" if c in f"\\{quote}" else c if c.isprintable() else ascii(c)[1:-1] for c in value)
        return quote + "".join(parts) + quote
    if isinstance(value, float) and not math.isfinite(value):
        return "np.nan" if math.isnan(value) else "np.inf" if value > 0 else "-np.inf"
    if isinstance(value, float) and len(repr(value)) > 12 and 0.01 <= abs(value) < 100:
        fraction = Fraction(value).limit_denominator(100)
        if float(fraction) == value:
            return f"{fraction.numerator} / {fraction.denominator}"
    if value is None or isinstance(value, bool | int | float):
        return repr(value).replace("e+", "e")
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    return _evenly_spaced(list(value)) or "[" + ", ".join(map(literal, value)) + "]"


def _evenly_spaced(items: list[Any]) -> str:
    """The short code of a long sequence of numbers, if it is one."""
    kinds = {np.asarray(each).dtype.kind if np.isscalar(each) else "" for each in items}
    if len(items) <= _MOST_LISTED or kinds not in ({"i"}, {"f"}):
        return ""
    first, last = items[0], items[-1]
    if kinds == {"i"}:
        return f"range({first}, {last + 1})" if (np.diff(items) == 1).all() else ""
    is_even = first != last and np.allclose(items, np.linspace(first, last, len(items)), 1e-14, 0)
    return f"np.linspace({literal(first)}, {literal(last)}, {len(items)})" if is_even else ""


def comment(text: str, indent: str = "", hanging: str = "") -> list[str]:
    """Lines of a comment, which neither Python nor a linter takes for anything else."""
    plain = "".join(c if c.isprintable() else " " for c in text).rstrip()
    plain = re.sub(r"(?i)\b(noqa|(?:fmt|type|ruff|isort|flake8|yapf)(?=:))", r"(\1)", plain)
    first, later = f"{indent}# ", f"{indent}# {hanging}"
    return textwrap.wrap(plain, WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)


def lines_of(statement: ast.stmt, indent: str = "") -> Iterator[str]:
    """An assignment or a return. What is too long has a line for each item of its outermost brackets."""
    assert isinstance(statement, ast.Assign | ast.Return)
    assert statement.value
    start = f"{_flat(statement.targets[0])} = " if isinstance(statement, ast.Assign) else "return "
    return _wrapped(start, statement.value, "", indent)


def _wrapped(start: str, node: ast.AST, end: str, indent: str) -> Iterator[str]:
    line = f"{indent}{start}{_flat(node)}{end}"
    parts = _bracketed(node)
    if (
        len(line) > WIDTH
        and (parts is None or len(indent + start + parts[0]) > WIDTH)
        and (inner := _inner_call(node))
    ):
        yield from _wrapped(start, inner, _flat(node).removeprefix(_flat(inner)) + end, indent)
        return
    if len(line) <= WIDTH or parts is None:
        yield line
        return
    opening, items, closing = parts
    is_list = isinstance(node, ast.Call | ast.List | ast.Dict)
    yield f"{indent}{start}{opening}"
    for before, item in items:
        yield from _wrapped(before, item, "," * is_list, f"{indent}    ")
    yield f"{indent}{closing}{end}"


def _inner_call(node: ast.AST) -> ast.Call | None:
    """The call before the last link of a chain such as `f(x).g(y)`."""
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
        if isinstance(node, ast.Call) and (node.args or node.keywords):
            return node
    return None


def _bracketed(node: ast.AST) -> tuple[str, list[tuple[str, ast.AST]], str] | None:
    """What stands before the last brackets, each item in them with its prefix, and what closes them."""
    match node:
        case ast.Call(func, args, keywords) if args or keywords:
            named = [(f"{each.arg}=" if each.arg else "**", each.value) for each in keywords]
            return f"{_flat(func)}(", [*(("", each) for each in args), *named], ")"
        case ast.List(items) if items:
            return "[", [("", each) for each in items], "]"
        case ast.Dict(keys, values) if keys:
            return (
                "{",
                [(f"{_flat(key)}: ", each) for key, each in zip(keys, values, strict=True) if key],
                "}",
            )
        case ast.Subscript(value, index):
            return f"{_flat(value)}[", [("", index)], "]"
    return None


def _flat(node: ast.AST) -> str:
    """As `ast.unparse`, with ruff's quotes."""
    match node:
        case ast.Constant(value):
            return literal(value)
        case ast.Name(name):
            return name
        case ast.Attribute(value, name):
            return f"{_flat(value)}.{name}"
        case ast.Tuple(items):
            return ", ".join(map(_flat, items))
        case ast.BinOp(left, ast.Div() | ast.BitOr() as operator, right):
            return f"{_flat(left)} {'/' if isinstance(operator, ast.Div) else '|'} {_flat(right)}"
        case ast.BinOp(left, ast.Mult(), right):
            return f"{_flat(left)} * {_flat(right)}"
        case ast.Compare(left, [ast.Eq()], [right]):
            return f"{_flat(left)} == {_flat(right)}"
        case ast.Lambda(arguments, body):
            return f"lambda {ast.unparse(arguments)}: {_flat(body)}"
        case ast.Call(func, [], []):
            return f"{_flat(func)}()"
    if (parts := _bracketed(node)) is None:
        return ast.unparse(node)
    return parts[0] + ", ".join(before + _flat(item) for before, item in parts[1]) + parts[2]
