"""Labels and positions. R matches by position, so here labels only confirm an order or choose by name."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Integers
from cytepool.errors import InputError, listing, quoted, suggestion


def is_labelled(labels: pd.Index) -> bool:
    """Whether an axis has names of its own, and not just the numbers that pandas gives it by default."""
    return not isinstance(labels, pd.RangeIndex)


def require_order(given: pd.Index, expected: pd.Index, name: str, what: str) -> None:
    """Refuse labels of the argument `name` that put the data's genes, samples or coefficients elsewhere.

    Labels that are not the data's contradict nothing. Nor do whole numbers of which few are the data's:
    those are the row numbers of some table.
    """
    if given is expected:
        return
    if len(given) != len(expected):
        raise InputError(f"{name} is for {len(given)} {what}, but the data has {len(expected)}")
    if not (is_labelled(given) and is_labelled(expected)) or given.equals(expected):
        return
    ours, theirs = ([*map(str, labels.tolist())] for labels in (given, expected))
    names = set(theirs)
    known = [place for place, label in enumerate(ours) if label in names]
    misplaced = [place for place in known if ours[place] != theirs[place]]
    are_numbers = "i" in (given.dtype.kind, expected.dtype.kind)
    if misplaced and (not are_numbers or 2 * len(known) > len(ours)):
        first = misplaced[0]
        raise InputError(
            f"{name} lists the {what} in another order than the data: it has {quoted(ours[first])} where "
            f"the data has {quoted(theirs[first])}. They are paired by position, as in R, so reorder one "
            "of them, for example with .loc"
        )


def positions(key: Any, labels: pd.Index, what: str) -> Integers:
    """The positions that a slice, a mask, names or a numpy array of positions choose among `labels`.

    Numbers that are typed in are refused unless they are labels, because they may be R's, which start at 1.
    """
    if isinstance(key, slice):
        return np.arange(len(labels))[key]
    is_computed = isinstance(key, np.ndarray | range)
    values = np.atleast_1d(np.asarray(key, dtype=None if hasattr(key, "dtype") else object))
    if values.ndim != 1:
        raise InputError(f"Choose the {what} with one list or vector, got an array of shape {values.shape}")
    kind = pd.api.types.infer_dtype(values) if len(values) else "names"
    if kind == "boolean":
        require_order(labels_of(key), labels, "The mask", what)
        if pd.isna(values).any():
            raise InputError(f"The mask of the {what} has missing values. Make each True or False")
        return np.flatnonzero(values.astype(bool))
    if kind == "integer":
        are_names = is_labelled(labels) and labels.dtype.kind in "iu"
        if is_computed and are_names:
            raise InputError(
                f"The names of the {what} are numbers, so an array of numbers may be names or positions. "
                "Pass a mask, or the names as a list or a pandas Index"
            )
        if is_computed or (isinstance(key, pd.Index) and not is_labelled(labels)):
            return _within(values.astype(np.int64), len(labels), what)
        if not are_names:
            raise number_error(int(values[0]), labels, f"A choice of {what}")
    return _by_name(values, labels, what)


def labels_of(value: Any) -> pd.Index:
    """The labels of the rows of a table or a Series. Anything else has only their numbers."""
    return value.index if isinstance(value, pd.Series | pd.DataFrame) else pd.RangeIndex(len(value))


def _within(numbers: Integers, count: int, what: str) -> Integers:
    outside = numbers[(numbers < 0) | (numbers >= count)]
    if len(outside):
        raise InputError(f"The positions of {count} {what} run from 0 to {count - 1}, got {outside[0]}")
    return numbers


def _by_name(names: Any, labels: pd.Index, what: str) -> Integers:
    """As in R, a name that several rows have chooses the first."""
    if labels.is_unique:
        found = labels.get_indexer(names)
    else:
        first = np.flatnonzero(~labels.duplicated())
        found = np.append(first, -1)[labels[first].get_indexer(names)]
    if (found < 0).any():
        absent = names[found < 0]
        raise InputError(
            f"The {what} do not include {listing(absent)}.{suggestion(absent[0], labels)} "
            f"They are {listing(labels)}"
        )
    return found.astype(np.int64)


def number_error(number: int, labels: pd.Index, name: str) -> InputError:
    """The error for a number in place of a name, which says what the number means in R."""
    meaning = f"They are {listing(labels, 20)}"
    if 0 < abs(number) <= len(labels) and is_labelled(labels):
        meaning = f"R's {number} means {'all but ' * (number < 0)}{quoted(labels[abs(number) - 1])}"
    elif 0 < number <= len(labels):
        meaning = f"R's {number} is the slice {number - 1}:{number}"
    return InputError(
        f"{name} takes names and not numbers, because R counts from 1 and Python from 0. {meaning}"
    )


def named_positions(key: Any, labels: pd.Index, name: str, what: str = "coefficients") -> Integers:
    """The positions of one or several names, for an argument such as `coef` that takes no numbers at all."""
    chosen = list(key) if np.iterable(key) and not isinstance(key, str) else [key]
    numbers = [each for each in chosen if isinstance(each, Integral | float) and not isinstance(each, bool)]
    if numbers:
        error = number_error(int(numbers[0]), labels, name)
        if len(numbers) > 1 and all(0 < int(number) <= len(labels) for number in numbers):
            meant = listing((labels[int(number) - 1] for number in numbers), 20)
            error = InputError(f"{error}, and together its numbers mean {meant}")
        raise error
    found = positions(chosen, labels, what)
    repeated = [] if labels.is_unique else labels[found].intersection(labels[labels.duplicated()])
    if len(repeated) and isinstance(chosen[0], str):
        raise InputError(f"Several {what} are named {quoted(repeated[0])}. Give each a name of its own")
    return found
