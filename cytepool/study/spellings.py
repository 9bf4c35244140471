"""Text that only looks like a level of its own: a blank, or "Control" beside "control"."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from cytepool.errors import InputError
from cytepool.formula import Design
from cytepool.messages import quoted

_SHORTEST_WORD = 4
"""Shorter levels often differ in case on purpose, as the genotypes Aa and aa do."""


def without_blanks(samples: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """The table with blank text in these columns made missing. As a level it would be the reference."""
    for name in columns:
        blanks = [value for value in samples[name].unique() if isinstance(value, str) and not value.strip()]
        if blanks:
            samples = samples.copy()
            samples[name] = samples[name].mask(samples[name].isin(blanks))
    return samples


def lookalike_levels(levels: Iterable[str]) -> list[list[str]]:
    """The sets of levels that differ only in case, character width, outer spaces or a final full stop."""
    spellings = defaultdict(list)
    for level in levels:
        spellings[unicodedata.normalize("NFKC", level).casefold().strip().rstrip(".")].append(level)
    return [group for group in spellings.values() if len(group) > 1]


def refuse_mistyped_levels(design: Design, samples: pd.DataFrame) -> None:
    """Refuse a word in a text column that one sample spells one way and several spell another."""
    for variable in design.variables:
        column = samples[variable.columns[0]]
        if variable.name.strip("`") != column.name or isinstance(column.dtype, pd.CategoricalDtype):
            continue
        for group in lookalike_levels(variable.levels):
            odd, *_, usual = sorted((column[column == level] for level in group), key=len)
            if len(odd) == 1 and len(usual) > 2 and _is_slip(odd.iloc[0], usual.iloc[0]):
                raise InputError(
                    f"In the column {quoted(column.name)}, sample {quoted(odd.index[0])} has "
                    f"{quoted(odd.iloc[0])} where {len(usual)} others have {quoted(usual.iloc[0])}. "
                    f"Correct it. If they are different levels, write factor({variable.name})"
                )


def _is_slip(odd: str, usual: str) -> bool:
    return len(usual) >= _SHORTEST_WORD or odd.strip() == usual.strip()
