"""Pair the samples of a data set with the rows of a sample table, by name."""

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from cytepool.arrays import Flags, Integers
from cytepool.errors import InputError, listing, near_matches, quoted
from cytepool.formula import level_label
from cytepool.formula.spelling import make_name

_SHOWN = 5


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
    if max(positions, default=0) < 0:  # All the headings may be in another letter case, or read as reals.
        loose = [text.strip().casefold().removesuffix(".0") for text in (*wanted, *names)]
        ours, found = _unique_positions(loose[: len(wanted)]), _unique_positions(loose[len(wanted) :])
        positions = [found.get(label, -1) if label in ours else -1 for label in loose[: len(wanted)]]
    return np.array(positions, dtype=np.int64)


def match_samples(labels: Iterable[object], sample_index: Iterable[object]) -> Integers:
    """The position in `sample_index` of each of `labels`.

    Names match if they are the same text, or if one is what R's `make.names` makes of the other. If none
    does, letter case, outer spaces and a trailing ".0" are ignored. A repeat on either side is an error.

    Args:
        labels: The data's names of the samples. Each must be in `sample_index`.
        sample_index: The sample table's names, of which there may be more.

    Returns:
        A position for each label.

    >>> match_samples(["b.1", "X2"], ["2", "a-1", "b-1"]).tolist()
    [2, 0]
    """
    wanted, names = list(map(str, labels)), list(map(str, sample_index))
    positions = find_samples(wanted, names)
    if absent := [label for label, position in zip(wanted, positions, strict=True) if position < 0]:
        free, described = list(np.delete(np.array(names, object), positions[positions >= 0])), []
        for label in absent[:_SHOWN]:
            base = PurePosixPath(label).name
            matches = near_matches(label, free) or [name for name in free if name and base.startswith(name)]
            described.append(quoted(label) + (f" (it has {listing(matches[:2])})" if matches else ""))
        more = f" and {len(absent) - _SHOWN} more" if len(absent) > _SHOWN else ""
        unused = f" Its rows without data are {listing(free, _SHOWN)}." if free else ""
        raise InputError(
            f"The sample table has no row for {', '.join(described)}{more}.{unused} "
            "Correct the names or add the rows. To leave out what it does not list, pass only_listed=True to "
            "files.read_data or files.split_table (--only-listed)"
        )
    in_table, in_data = Counter(names), Counter(names[position] for position in positions)
    if repeated := [name for name, count in in_data.items() if count > 1]:
        raise InputError(f"The data have the samples {listing(repeated)} more than once. Sum or rename them")
    if repeated := [name for name in in_data if in_table[name] > 1]:
        raise InputError(f"The sample table has more than one row for {listing(repeated)}. Keep one")
    return positions


def listed_samples(labels: Collection[object], sample_index: Collection[object]) -> Flags:
    """Which of `labels` are in `sample_index`, as at least one must be."""
    flags = find_samples(labels, sample_index) >= 0
    if not flags.any():
        match_samples(labels, sample_index)
    return flags


def refuse_ambiguous_names(labels: Iterable[object], samples: pd.DataFrame) -> None:
    """Refuse a table in which a column names the samples, and the index does not or may only count rows."""
    index, wanted = samples.index.astype(str), list(map(str, labels))
    if (find_samples(wanted, index) < 0).all():
        for name, column in sorted(samples.astype(str).items(), key=lambda item: -item[1].nunique()):
            if (find_samples(wanted, column.unique()) >= 0).sum() > 1:
                raise InputError(
                    f"The samples' names in the data are not the sample table's ({listing(index, 3)}), but "
                    f"are in its column {quoted(name)}. Make that the index, or pass --sample-column"
                )
    elif samples.index.name in (None, "Unnamed: 0") and index.str.isdecimal().all():
        for name, column in samples.items():
            texts = list(map(level_label, column))
            if texts != list(index) and len({*wanted} & {*texts}) >= len({*wanted} & {*index}) > 0:
                raise InputError(
                    "The samples could be named by the sample table's row numbers or by its column "
                    f"{quoted(name)}, and the two disagree. Choose with sample_column= (--sample-column), "
                    "where '' is the row numbers. In a DataFrame, make the right one the index, and name it"
                )
