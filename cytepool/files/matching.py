"""Pair the samples of a data set with the rows of a sample table, by name."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath

import numpy as np

from cytepool.arrays import Integers
from cytepool.errors import InputError
from cytepool.formula.spelling import make_name
from cytepool.messages import listing, near_matches, quoted, suggestion

_SHOWN = 5
_SAMPLE_COLUMN = re.compile(r"sample[ ._-]?(id|name)?", re.IGNORECASE)


def _unique_positions(names: list[str]) -> dict[str, int]:
    counts = Counter(names)
    return {name: position for position, name in enumerate(names) if counts[name] == 1}


def find_samples(labels: Iterable[object], sample_index: Iterable[object]) -> Integers:
    """The position of each label in `sample_index`, or -1."""
    wanted, names = list(map(str, labels)), list(map(str, sample_index))
    exact = {name: position for position, name in enumerate(names)}
    positions = [exact.get(label, -1) for label in wanted]
    taken = set(positions)
    if -1 in taken and not taken.issuperset(exact.values()):
        mangled = _unique_positions([make_name(name) for name in names])
        for index, label in enumerate(wanted):
            if positions[index] < 0:
                position = mangled.get(label, exact.get(make_name(label), -1))
                positions[index] = -1 if position in taken else position
    return np.array(positions, dtype=np.int64)


def match_samples(labels: Iterable[object], sample_index: Iterable[object]) -> Integers:
    """The position in `sample_index` of each of `labels`.

    Names match if they are the same text, or if one is what R's `make.names` makes of the other. The
    index may hold more samples. A label that it lacks is an error, and so is a repeat on either side.

    >>> match_samples(["b.1", "X2"], ["2", "a-1", "b-1"]).tolist()
    [2, 0]
    """
    wanted, names = list(map(str, labels)), list(map(str, sample_index))
    positions = find_samples(wanted, names)
    if (positions < 0).any():
        absent = [label for label, position in zip(wanted, positions, strict=True) if position < 0]
        taken = set(positions.tolist())
        raise InputError(_no_row(absent, [name for i, name in enumerate(names) if i not in taken]))
    in_table, in_data = Counter(names), Counter(names[position] for position in positions)
    if repeated := [name for name in in_data if in_table[name] > 1]:
        raise InputError(f"The sample table has more than one row for {listing(repeated)}")
    if repeated := [name for name, count in in_data.items() if count > 1]:
        raise InputError(f"The data have the samples {listing(repeated)} more than once")
    return positions


def _no_row(absent: list[str], free: list[str]) -> str:
    described = []
    for label in absent[:_SHOWN]:
        base = PurePosixPath(label).name
        matches = near_matches(label, free) or [name for name in free if name and base.startswith(name)]
        described.append(quoted(label) + (f" (it has {listing(matches[:2])})" if matches else ""))
    more = f" and {len(absent) - _SHOWN} more" if len(absent) > _SHOWN else ""
    unused = f" Its rows without data are {listing(free, _SHOWN)}." if free else ""
    return (
        f"The sample table has no row for {', '.join(described)}{more}.{unused} "
        "Correct the names, add the rows, or remove what is not a sample from the data"
    )


def identifier_position(names: list[str], is_unique: list[bool], sample_column: str | None) -> int:
    """Which column names the samples: the one asked for, else the first, or a "sample_id" if that repeats."""
    if sample_column is not None:
        if sample_column not in names:
            raise InputError(
                f"there is no column {quoted(sample_column)}.{suggestion(sample_column, names)} "
                f"The columns are {listing(names, 20)}"
            )
        return names.index(sample_column)
    if is_unique[0]:
        return 0
    named = (i for i, name in enumerate(names) if is_unique[i] and _SAMPLE_COLUMN.fullmatch(name))
    return next(named, 0)
