"""The order of factor levels: Unicode collation, as R sorts text in an English locale."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import pandas as pd

_SIGNS = "\t\n\v\f\r _-\u2010\u2012\u2013\u2014,;:!¡?¿.·'\u2018\u2019\"“”«»()[]{}§¶@*/\\&#%‰"
_SYMBOLS = "`^°©®←→↑↓+±÷\u00d7<=>¬|¦~\u2212≤≥"
_CURRENCIES = "¤¢$£¥€"
_ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304\u0335"
_LETTERS = str.maketrans(
    {"ß": "s\u036fs", "æ": "a\u036fe", "œ": "o\u036fe", "ø": "o\u0338", "ł": "l\u0335", "đ": "d\u0335"}
    | {"ð": "d\u036f", "ς": "\u03c3"}
)
_CLASSES = {"Z": 0, "P": 0, "S": 1, "N": 3}


def _base_weight(character: str) -> tuple[int, int]:
    """Spaces and punctuation come first, then symbols, currencies, digits and letters."""
    for group, known in enumerate((_SIGNS, _SYMBOLS, _CURRENCIES)):
        if character in known:
            return group, known.index(character)
    return _CLASSES.get(unicodedata.category(character)[0], 4), ord(character)


@lru_cache(maxsize=4096)
def _weights(original: str) -> tuple[list[tuple[int, int]], list[int], list[int]]:
    """One character's letters, accents and cases."""
    bases, accents, cases = [], [], []
    decomposed = unicodedata.normalize("NFKD", original)
    is_variant = decomposed != unicodedata.normalize("NFD", original)
    for character in decomposed.lower().translate(_LETTERS):
        if unicodedata.combining(character):
            accents.append(_ACCENTS.index(character) + 1 if character in _ACCENTS else ord(character))
        elif character in _SIGNS or unicodedata.category(character) not in ("Cc", "Cf"):
            bases.append(_base_weight(character))
            accents.append(0)
            cases.append(2 * original.isupper() + is_variant)
    return bases, accents, cases


def _collation_key(text: str) -> tuple[object, ...]:
    """Compare letters first, then accents, then case, lower before upper."""
    bases, accents, cases = [], [], []
    for own_bases, own_accents, own_cases in map(_weights, text):
        bases += own_bases
        accents += own_accents
        cases += own_cases
    return bases, accents, cases, text


def sorted_levels(values: Iterable[Any]) -> list[Any]:
    """The distinct values that are not missing, in the order of R's factor levels.

    Categories keep their order, numbers and dates ascend, and text sorts as in a dictionary, whatever
    the locale of this process.

    >>> sorted_levels(["Treated", "control", "t10", "t2", "control"])
    ['control', 't10', 't2', 'Treated']
    """
    column = pd.Series(values if hasattr(values, "dtype") else list(values)).dropna()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(column.cat.remove_unused_categories().cat.categories)
    distinct = column.drop_duplicates().tolist()
    if any(isinstance(value, str) for value in distinct):
        return sorted(distinct, key=lambda value: _collation_key(str(value)))
    return sorted(distinct)
