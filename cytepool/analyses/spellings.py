"""Levels that may be one level typed in two ways, such as "control" and "Control"."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from cytepool.errors import InputError
from cytepool.formula import Design
from cytepool.messages import quoted

_SHORTEST_WORD = 4
"""Shorter levels often differ in case on purpose, as the genotypes Aa and aa do."""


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
            if len(odd) == 1 and len(usual) > 2 and len(usual.iloc[0]) >= _SHORTEST_WORD:
                raise InputError(
                    f"In the column {quoted(column.name)}, sample {quoted(odd.index[0])} has "
                    f"{quoted(odd.iloc[0])} where {len(usual)} others have {quoted(usual.iloc[0])}. "
                    f"Correct it. If they are different levels, write factor({variable.name})"
                )
