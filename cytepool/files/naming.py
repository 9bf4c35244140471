"""Choose the column that names the rows of a table: the first, unless it cannot be meant."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

from cytepool.errors import InputError, quoted
from cytepool.files.headings import (
    is_annotation,
    is_feature_name,
    is_no_name,
    is_row_name,
    is_sample_name,
    position_of,
)
from cytepool.files.matching import find_samples
from cytepool.files.numerals import is_mostly_numeric

Cells = Callable[[int], list[str]]
"""The text in the column at a position."""


class Naming(NamedTuple):
    """The position of the names, and that of a column which only numbers the rows."""

    position: int | None
    row_numbers: int | None


def _row_numbers(heading: object, cells: list[str]) -> int | None:
    """0 if the first column holds the numbers that R or pandas gave its rows, in any order."""
    if not (is_no_name(heading) and cells and all(map(str.isdecimal, cells))):
        return None
    return 0 if sorted(map(int, cells)) in ([*range(len(cells))], [*range(1, len(cells) + 1)]) else None


def _could_name(cells: list[str]) -> bool:
    is_measured = is_mostly_numeric(cells) and not {".", ","}.isdisjoint("".join(cells))
    return all(cells) and len(set(cells)) == len(cells) and not is_measured


def _refuse_rivals(header: Sequence[object], cells: Cells, first: int, second: int, option: str) -> None:
    if cells(first) != cells(second) and set(cells(first)) & set(cells(second)):
        raise InputError(
            f"the columns {quoted(header[first])} and {quoted(header[second])} could each name the samples, "
            f"and they disagree. Choose one with {option}"
        )


def sample_column_of(header: Sequence[str], cells: Cells, chosen: str | None) -> Naming:
    """The naming of a sample table."""
    numbers = _row_numbers(header[0], cells(0))
    if chosen is not None:
        return Naming(position_of(chosen, header), numbers)
    named = [index for index, name in enumerate(header) if is_sample_name(name) and all(cells(index))]
    named.sort(key=lambda index: len(set(cells(index))), reverse=True)
    if numbers is not None:
        has_names = header[1:] and _could_name(cells(1))
        if has_names and (is_row_name(header[1]) or set(cells(1)) != set(cells(0))):
            named.append(1)
        return Naming(named[0] if named else 0, numbers)
    if named and not _could_name(cells(0)):
        return Naming(named[0], None)
    if not is_row_name(header[0]):
        named += [i for i, name in enumerate(header) if is_row_name(name) and set(cells(i)) == set(cells(0))]
    if named and not is_sample_name(header[0]):
        _refuse_rivals(header, cells, 0, named[0], "sample_column= (--sample-column)")
    return Naming(0, None)


def naming_column(
    header: Sequence[object], cells: Cells, samples: pd.DataFrame | None, chosen: str | None
) -> Naming:
    """The naming of a table of measurements, whose rows are features or samples."""
    numbers = _row_numbers(header[0], cells(0))
    if chosen is not None:
        return Naming(position_of(chosen, header), numbers)
    names = pd.Index([]) if samples is None else samples.index
    is_sample = find_samples(header, names) >= 0
    labels = [
        index
        for index, name in enumerate(header)
        if not is_sample[index]
        and (
            is_feature_name(name)
            or is_sample_name(name)
            or name == (names.name or False)
            or (not is_annotation(name) and any(cells(index)) and not is_mostly_numeric(cells(index)[:30]))
        )
    ]
    if len(names) and not is_sample.any():
        found = [
            i for i in sorted({0, *labels}) if 2 * (find_samples(cells(i), names) >= 0).sum() > len(cells(i))
        ]
        if len(found) > 1 and found[0] == numbers:
            return Naming(found[1], numbers)
        if len(found) > 1 and numbers is None and not is_sample_name(header[found[0]]):
            _refuse_rivals(header, cells, found[0], found[1], "feature_column= (--feature-column)")
        if found:
            return Naming(found[0], numbers)
    first = header[0]
    is_measured = is_sample[0] or (samples is None and not is_no_name(first) and not _could_name(cells(0)))
    if 0 in labels or not (is_measured or is_annotation(first) or numbers is not None):
        return Naming(0, None)
    if not labels:
        return Naming(None if is_sample[0] else 0, None)
    best = max(labels, key=lambda index: (is_feature_name(header[index]), "id" in str(header[index]).lower()))
    return Naming(best, numbers)
