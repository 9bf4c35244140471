"""How R spells names, numbers and strings."""

import math
import re

RESERVED = frozenset(
    {"if", "else", "repeat", "while", "function", "for", "next", "break", "in", "TRUE", "FALSE", "NULL"}
    | {"Inf", "NaN", "NA", "NA_integer_", "NA_real_", "NA_character_", "NA_complex_"}
)
NAME = re.compile(r"(?:[^\W\d_]|\.(?![0-9]))[\w.]*")
UNSIGNED_NUMBER = re.compile(r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def is_syntactic(name: str) -> bool:
    """Whether R reads `name` without backticks."""
    return NAME.fullmatch(name) is not None and name not in RESERVED


def is_number(text: str) -> bool:
    """Whether `text` is a finite number, written with a decimal point."""
    return UNSIGNED_NUMBER.fullmatch(text, 1 if text.startswith(("+", "-")) else 0) is not None


def make_name(name: str) -> str:
    """R's `make.names`: what `read.csv` turns a column's name into."""
    if is_syntactic(name):
        return name
    text = re.sub(r"[^\w.]", ".", name if NAME.match(name) else "X" + name)
    return text + "." if text in RESERVED else text


def enclose(text: str, quote: str) -> str:
    """`text` between two of `quote`, escaped so that R reads back exactly `text`."""
    text = text.replace("\\", "\\\\").replace(quote, "\\" + quote)
    for letter, character in ESCAPES.items():
        text = text.replace(character, "\\" + letter)
    return quote + text + quote


def spell_name(name: str) -> str:
    """`name`, in backticks if it needs them."""
    return name if is_syntactic(name) else enclose(name, "`")


def spell_number(value: float) -> str:
    """Up to 15 significant digits, in fixed notation unless scientific notation is shorter."""
    if value == 0 or not math.isfinite(value):
        return {0: "0", math.inf: "Inf", -math.inf: "-Inf"}.get(value, "NaN")
    mantissa, exponent = f"{value:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    digits = len(mantissa.lstrip("-").replace(".", ""))
    fixed = f"{value:.{max(0, digits - 1 - int(exponent))}f}"
    scientific = f"{mantissa}e{exponent}"
    return fixed if len(fixed) <= len(scientific) else scientific
