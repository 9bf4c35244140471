"""Text that only looks like a level of its own: a placeholder, a typing slip, or a measurement."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import filterfalse

import pandas as pd

from cytepool.errors import InputError, listing, quoted
from cytepool.files.headings import is_identifier
from cytepool.files.labels import MISSING
from cytepool.files.numerals import is_numeral
from cytepool.formula.spelling import spell_name

_PLACEHOLDER = re.compile(
    r"([-?._/*\u2010-\u2015\u2212])\1*|\./\.|#[a-z/0]+[!?]|#?n[./]a\.?|(?-i:(?!Na$))nan?|err:\d+",
    re.IGNORECASE,
)
_BETWEEN_LETTERS = re.compile(r"(?<=[^\W\d_])(?:[\s_-]+(?=[^\W\d_])|[\s_]+(?=\d))")
_WITH_UNIT = re.compile(r"(-?[\d.,]+) ?(%|[^\W\d_][\w/]*)")
_GENOTYPE = re.compile(r"(?:([a-z])/?\1)+", re.IGNORECASE)
_USUAL, _FEW_LEVELS, _MOST_WORDS = 3, 4, 100
"""A spelling is the usual one if this many samples have it. Slips are sought among this many such."""


def refuse_placeholders(column: pd.Series) -> None:
    """Refuse a label such as "?" or "#VALUE!", which may mean "unknown" or "none". A minus may face "+"."""
    labels = {each: None for each in column.to_numpy().tolist() if isinstance(each, str)}
    for label in filter(_PLACEHOLDER.fullmatch, labels):
        if not ("+" in "".join(labels) and label[0] in "-\u2013\u2212"):
            cure = "If the value is unknown, leave it empty, and the sample is dropped"
            raise _doubt(column, f"{_who(column, label)}, a placeholder. {cure}")


def refuse_missing_category(column: pd.Series) -> None:
    """Refuse a category "NA" of several samples. It may be a group, such as noradrenaline, and be lost."""
    labels = _labels(column) if column.dtype == "category" and not column.hasnans else {}
    for label in MISSING.intersection(labels) - {""}:
        if labels[label] >= _USUAL and not any(map(is_numeral, labels)):
            raise InputError(
                f"In the column {quoted(column.name)}, {_who(column, label)} as a category. If it is a "
                "group, rename it. If it means that the value is unknown, make it missing with "
                f".cat.remove_categories({label!r}) or with empty cells in --samples, and they are dropped"
            )


def refuse_slips(column: pd.Series) -> None:
    """Refuse two labels that seem to be one, spelt in two ways."""
    for odd, usual in _slips(sizes := _labels(column), is_identifier(column.name)):
        others = "1 other has" if sizes[usual] == 1 else f"{sizes[usual]} others have"
        raise _doubt(column, f"{_who(column, odd)} where {others} {quoted(usual)}. Correct it")


def refuse_measurements(column: pd.Series) -> None:
    """Refuse labels that are numbers but for a few words, or that are numbers and vary as measurements do."""
    sizes = _labels(column)
    hits = {label: hit for label in sizes if (hit := _WITH_UNIT.fullmatch(label))}
    if len(hits) > 3 * _FEW_LEVELS and len({hit[2] for hit in hits.values()}) == 1:  # Fewer may be doses.
        sizes = {hits[label][1] if label in hits else label: size for label, size in sizes.items()}
    numbers, words = list(filter(is_numeral, sizes)), list(filterfalse(is_numeral, sizes))
    few = 1 if words and column.dtype != "category" else _FEW_LEVELS
    if is_identifier(column.name) or len(numbers) <= max(few, len(words)):
        return
    are_lone = 3 * sum(sizes[number] == 1 for number in numbers) > len(numbers)
    if words or are_lone or (len(numbers) > 2 * _FEW_LEVELS and not all(map(str.isdigit, numbers))):
        fault = f", but {_who(column, words[0])}" if words else " as text"
        cure = "For a slope, make it numeric, with empty cells for missing values"
        raise _doubt(column, f"the values are numbers{fault}. {cure}")


def lookalike_levels(levels: Iterable[str]) -> list[list[str]]:
    """The sets of levels that differ only in case, width, a final full stop or what stands between words."""
    spellings = defaultdict(list)
    for level in levels:
        plain = unicodedata.normalize("NFKC", level).casefold().strip().rstrip(".")
        spellings[_BETWEEN_LETTERS.sub("", plain)].append(level)
    return [group for group in spellings.values() if len(group) > 1]


def _labels(column: pd.Series) -> dict[str, int]:
    """How many samples have each text of a column, the commonest first."""
    return dict(Counter([each for each in column.to_numpy().tolist() if isinstance(each, str)]).most_common())


def _who(column: pd.Series, label: str) -> str:
    names = column.index[(column == label).fillna(False).to_numpy(bool)]
    who = f"sample {quoted(names[0])} has" if len(names) == 1 else f"the samples {listing(names, 3)} have"
    return f"{who} {quoted(label)}"


def _doubt(column: pd.Series, finding: str) -> InputError:
    way_out = f"If each label is meant as a level of its own, write factor({spell_name(str(column.name))})"
    return InputError(f"In the column {quoted(column.name)}, {finding}. {way_out}")


def _slips(sizes: dict[str, int], are_names: bool) -> Iterator[tuple[str, str]]:
    """Each odd label with the usual one. Letters, and genotypes as Aa and aa, may differ in case alone."""
    for usual, *_, odd in lookalike_levels(sizes):
        is_lone = sizes[odd] == 1 and sizes[usual] >= _USUAL
        if not _GENOTYPE.fullmatch(usual) and (len(usual) > 1 or is_lone):
            yield odd, usual
    if are_names or (len(sizes) > _FEW_LEVELS and sum(sizes.values()) < 5 * len(sizes)):
        return  # Among many small levels, such as Maria and Marta, a lone one is no sign of a slip.
    words = [label for label, size in sizes.items() if size >= _USUAL][:_MOST_WORDS]
    for odd in [label for label, size in sizes.items() if size == 1][:_MOST_WORDS]:
        yield from ((odd, usual) for usual in words if _is_mistyped(odd, usual))


def _is_mistyped(odd: str, usual: str) -> bool:
    """Whether one small letter inside a word of five or more is added, lost, changed or swapped."""
    if odd[:1] != usual[:1] or abs(len(odd) - len(usual)) > 1:
        return False
    edits = [each for each in SequenceMatcher(None, usual, odd).get_opcodes() if each[0] != "equal"]
    start, stop = edits[0][1], edits[-1][2]
    old, new = usual[start:stop], odd[edits[0][3] : edits[-1][4]]
    is_one_edit = max(len(old), len(new)) == 1 or (len(old) == 2 and old == new[::-1])
    is_last_changed = len(old) == len(new) == 1 and not usual[stop : stop + 1].isalpha()
    in_word = any(word.start() < start <= word.end() for word in re.finditer(r"[^\W\d_]{5,}", usual))
    return is_one_edit and in_word and not is_last_changed and (old + new).isalpha() and (old + new).islower()
