"""R's ways with text: how it spells names, numbers and strings, and sorts levels in an English locale."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import pandas as pd

RESERVED = frozenset(
    {"if", "else", "repeat", "while", "function", "for", "next", "break", "in", "TRUE", "FALSE", "NULL"}
    | {"Inf", "NaN", "NA", "NA_integer_", "NA_real_", "NA_character_", "NA_complex_"}
)
NAME = re.compile(r"(?:[^\W\d_]|\.(?![0-9]))[\w.]*")
UNSIGNED_NUMBER = re.compile(r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}

_SIGNS = "\t\n\v\f\r _-\u2010\u2012\u2013\u2014,;:!¡?¿.·'\u2018\u2019\"“”«»()[]{}§¶@*/\\&#%‰"
_SYMBOLS = "`^°©®←→↑↓+±÷\u00d7<=>¬|¦~\u2212≤≥"
_CURRENCIES = "¤¢$£¥€"
_ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304\u0335"
_LETTERS = str.maketrans(
    {"ß": "s\u036fs", "æ": "a\u036fe", "œ": "o\u036fe", "ø": "o\u0338", "ł": "l\u0335", "đ": "d\u0335"}
    | {"ð": "d\u036f", "ς": "\u03c3"}
)
_CLASSES = {"Z": 0, "P": 0, "S": 1, "N": 3}


def is_syntactic(name: str) -> bool:
    """Whether R reads `name` without backticks."""
    return NAME.fullmatch(name) is not None and name not in RESERVED


def is_number(text: str) -> bool:
    """Whether `text` is a finite number, written with a decimal point."""
    return UNSIGNED_NUMBER.fullmatch(text, 1 if text.startswith(("+", "-")) else 0) is not None


def make_name(name: str) -> str:
    """R's `make.names`: what `read.csv` turns a column's name into.

    Args:
        name: Any text.

    Returns:
        A name that R's syntax allows.

    >>> make_name("1st visit")
    'X1st.visit'
    """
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


def squeezed(name: object) -> str:
    """`name` without spaces and backticks, so that "(1|donor)" is found as "(1 | donor)"."""
    return "".join(str(name).split()).replace("`", "")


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


def _base_weight(character: str) -> str:
    """Spaces and punctuation come first, then symbols, currencies, digits and letters."""
    for group, known in enumerate((_SIGNS, _SYMBOLS, _CURRENCIES)):
        if character in known:
            return str(group) + chr(known.index(character))
    return str(_CLASSES.get(unicodedata.category(character)[0], 4)) + character


def _weights(original: str) -> tuple[str, str, str]:
    """One character's letters, accents and cases, each as a text that sorts as they do."""
    bases = accents = cases = ""
    decomposed = unicodedata.normalize("NFKD", original)
    is_variant = decomposed != unicodedata.normalize("NFD", original)
    for character in decomposed.lower().translate(_LETTERS):
        if unicodedata.combining(character):
            accents += chr(_ACCENTS.index(character) + 2) if character in _ACCENTS else character
        elif character in _SIGNS or unicodedata.category(character) not in ("Cc", "Cf"):
            bases += _base_weight(character)
            accents += chr(1)
            cases += str(2 * original.isupper() + is_variant)
    return bases, accents, cases


_BASE_WEIGHTS: dict[int, str] = {}
_ACCENT_WEIGHTS: dict[int, str] = {}
_CASE_WEIGHTS: dict[int, str] = {}
"""Tables for `str.translate`, with the `_weights` of each character that has been met."""


def _collation_key(text: str) -> str:
    """Compare letters first, then accents, then case, lower before upper."""
    letters, accents = text.translate(_BASE_WEIGHTS), text.translate(_ACCENT_WEIGHTS)
    return f"{letters}\0{accents}\0{text.translate(_CASE_WEIGHTS)}\0{text}"


def collation_order(texts: Iterable[object]) -> list[int]:
    """The positions of some texts, in the order of R's levels."""
    labels = list(map(str, texts))
    for code in set(map(ord, set("".join(labels)))).difference(_CASE_WEIGHTS):
        _BASE_WEIGHTS[code], _ACCENT_WEIGHTS[code], _CASE_WEIGHTS[code] = _weights(chr(code))
    keys = list(map(_collation_key, labels))
    return sorted(range(len(keys)), key=keys.__getitem__)


def sorted_levels(values: Iterable[Any]) -> list[Any]:
    """The distinct values that are not missing, in the order of R's factor levels.

    Categories keep their order, numbers and dates ascend, and text sorts as in a dictionary, whatever
    the locale of this process.

    Args:
        values: The values of a column.

    Returns:
        The levels, with the reference level first.

    >>> sorted_levels(["Treated", "control", "t10", "t2", "control"])
    ['control', 't10', 't2', 'Treated']
    """
    column = pd.Series(values if hasattr(values, "dtype") else list(values)).dropna()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(column.cat.remove_unused_categories().cat.categories)
    distinct = column.drop_duplicates().tolist()
    if any(isinstance(value, str) for value in distinct):
        return [distinct[place] for place in collation_order(distinct)]
    return sorted(distinct)
