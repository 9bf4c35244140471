"""Add the rows of a table of donors or samples to a cube's profiles, or to a study's own columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cytepool.arrays import Flags, Integers
from cytepool.errors import InputError, listing, near_matches, quoted, suggestion
from cytepool.files.headings import is_identifier
from cytepool.files.labels import tidy_labels
from cytepool.files.matching import find_samples
from cytepool.files.numerals import is_numeral
from cytepool.files.sample_tables import as_measurements, holds_numbers
from cytepool.formula import level_label, sorted_levels
from cytepool.formula.spelling import spell_name

_UNUSED = " in a row that is not analysed"


def joined_profiles(
    profiles: pd.DataFrame, table: pd.DataFrame, on: str | None, own: Sequence[str], lost: Sequence[str]
) -> pd.DataFrame:
    """See `Cube.join`. `own` are the columns that a table cannot change, and the first names the samples."""
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"The table must be a pandas DataFrame, got {type(table).__name__}")
    table = table.rename(columns=str)
    if not table.columns.is_unique:
        raise InputError(
            f"The table has {listing(table.columns[table.columns.duplicated()])} more than once. Rename or "
            "remove the repeated columns"
        )
    on, keys = _keys(profiles, table, on, own)
    rows = _rows(profiles[on], keys)
    first_rows = _rows(keys.where(keys.isin(keys.iloc[rows[rows >= 0]])), keys)
    added = {}
    for name in table.columns.difference([on, *own[1:]], sort=False):
        if name in lost:
            raise InputError(
                f"The table has one {quoted(name)} for each {quoted(on)}, but the cells of one profile "
                "differ in it, so it would describe some of them wrongly. Drop or rename that column, or add "
                "it to sample= in pseudobulk"
            )
        column = tidy_labels(table[name])
        if (clashes := (first_rows >= 0) & ~agree(column, _taken(column, first_rows))).any():
            raise InputError(
                f"The table's rows for {quoted(keys[clashes].iloc[0])} differ in {quoted(name)}. Correct "
                "them, or drop that column"
            )
        given = without_unused_word(_taken(column, rows).set_axis(profiles.index), column)
        added[name] = (
            merged_column(profiles[name], given, profiles[on], "cube") if name in profiles else given
        )
    kept = {name: column for name, column in added.items() if name not in own}
    return pd.DataFrame({**dict(profiles.items()), **kept})


def unmatched_rows(profiles: pd.DataFrame, table: pd.DataFrame, own: Sequence[str]) -> pd.Index:
    """The names of the rows of `table` that `joined_profiles` gives to no profile."""
    on, keys = _keys(profiles, table.rename(columns=str), None, own)
    rows = _rows(profiles[on], keys)
    return pd.Index(keys[~keys.isin(keys.iloc[rows[rows >= 0]])].dropna().unique())


def _keys(
    profiles: pd.DataFrame, table: pd.DataFrame, on: str | None, own: Sequence[str]
) -> tuple[str, pd.Series]:
    """The column of the profiles to match, and its value for each row of the table."""
    index = table.index
    is_named = not isinstance(index, pd.RangeIndex) or index.name is not None

    def in_index(name: str) -> bool:
        return is_named and bool(
            (find_samples(as_texts(profiles[name]).dropna().unique(), as_texts(index)) >= 0).any()
        )

    if on is None:
        shared = [name for name in table.columns if name in profiles and name not in own]
        options = (
            [name for name in [index.name] if name in profiles and name not in own[1:] and in_index(name)]
            or [name for name in own[:1] if name in table or in_index(name)]
            or [name for name in profiles.columns.difference(own) if in_index(name)]
            or [name for name in shared if table[name].is_unique]
        )
        if len(options) != 1:
            found = (
                f"could be matched by {listing(options)}"
                if options
                else f"are not the samples ({listing(profiles[own[0]], 3)})"
            )
            raise InputError(
                f"The table's rows ({listing(index, 3)}) {found}. "
                "Name the column to match: cube.join(table, on=...), or --sample-column"
            )
        on = options[0]
    elif on not in profiles:
        raise InputError(
            f"The cube has no column {quoted(on)}.{suggestion(on, profiles.columns)} "
            f"Its columns are {listing(profiles.columns, 20)}"
        )
    if on not in table and not is_named:
        raise InputError(f"The table has no column {quoted(on)} and no index.{suggestion(on, table.columns)}")
    return on, as_texts(table.get(on, index))


def _rows(labels: pd.Series, keys: pd.Series) -> Integers:
    """The first row that has each label as its key, or -1 for a missing label."""
    codes, wanted = pd.factorize(as_texts(labels))
    distinct = keys.dropna().drop_duplicates()
    found = find_samples(wanted, distinct)
    if (found < 0).any():
        absent, unused = wanted[found < 0], distinct.drop(distinct.index[found[found >= 0]])
        others = near_matches(absent[0], unused) or unused
        raise InputError(
            f"The table has no row for the {labels.name} {listing(absent)}."
            + (f" Its rows that match nothing include {listing(others)}" if len(others) else "")
        )
    return np.append(distinct.index[found], -1)[codes]


def _taken(column: pd.Series, rows: Integers) -> pd.Series:
    return column.reset_index(drop=True).reindex(rows)


def as_texts(values: pd.Series | pd.Index) -> pd.Series:
    """Each value as it is spelt in a level. The rows are numbered."""
    return pd.Series(values.astype(object)).map(level_label, na_action="ignore").reset_index(drop=True)


def agree(first: pd.Series, second: pd.Series) -> Flags:
    """Where two columns have the same text, the same number in single precision, or both nothing."""
    agrees = as_texts(first).fillna("").to_numpy(object) == as_texts(second).fillna("").to_numpy(object)
    if first.dtype.kind == "f" or second.dtype.kind == "f":
        numbers = (
            pd.to_numeric(as_texts(each), errors="coerce").to_numpy(np.float32) for each in (first, second)
        )
        agrees |= np.equal(*numbers)
    return agrees


def merged_column(ours: pd.Series, given: pd.Series, keys: pd.Series, holder: str) -> pd.Series:
    """A column that both have. Each fills the other's gaps, and the table gives the type and the levels."""
    ours, given = tidy_labels(ours), tidy_labels(given)
    clashes = np.flatnonzero(ours.notna() & given.notna() & ~agree(ours, given))
    if len(clashes):
        key, mine, theirs = (quoted(each.iloc[clashes[0]]) for each in (keys, ours, given))
        raise InputError(
            f"The table contradicts the {holder}: the {keys.name} {key} has the {ours.name} {theirs} in the "
            f"table and {mine} in the {holder}. Correct it, or drop or rename that column of the table"
        )
    if not (gaps := given.isna() & ours.notna()).any():
        return given
    merged = pd.Series(np.where(gaps, ours.astype(object), given.astype(object)), ours.index).infer_objects()
    if not isinstance(given.dtype, pd.CategoricalDtype):
        return merged
    levels = given.cat.categories.union(pd.Index(merged.dropna().unique()), sort=False)
    return merged.astype(pd.CategoricalDtype(levels, given.cat.ordered))


def without_unused_word(used: pd.Series, whole: pd.Series) -> pd.Series:
    """Some rows of a column, retyped if it is text only for a word in the other rows, such as a unit.

    Measurements become numbers. A few whole numbers may be doses or stages, so they become categories, with
    one more that no sample has. It stays with the column, and `refuse_unused_word` finds it in a model.
    """
    if pd.api.types.infer_dtype(used) != "string" or is_identifier(used.name):
        return used
    cells = (tidy := tidy_labels(used)).dropna().unique()
    if len(cells) < 2 or not holds_numbers(cells):
        return used
    words = [cell for cell in map(str, tidy_labels(whole).dropna()) if not is_numeral(cell)]
    if not words:
        return used
    if (numbers := as_measurements(tidy)) is not None:
        return numbers
    return tidy.astype(pd.CategoricalDtype([*sorted_levels(cells), quoted(words[0]) + _UNUSED]))


def without_unused_words(used: pd.DataFrame, whole: pd.DataFrame) -> pd.DataFrame:
    """Some rows of a table, with `without_unused_word` for each column."""
    table = used.copy()
    for place in np.flatnonzero(
        [dtype.kind == "O" for dtype in used.dtypes] if len(used) < len(whole) else []
    ):
        table.isetitem(place, without_unused_word(used.iloc[:, place], whole.iloc[:, place]))
    return table


def refuse_unused_word(column: pd.Series) -> None:
    """Refuse as a fixed term what `without_unused_word` could not decide."""
    if column.dtype == "category" and (last := "".join(map(str, column.cat.categories[-1:]))).endswith(
        _UNUSED
    ):
        raise InputError(
            f"The column {quoted(column.name)} holds numbers, but has {last}, so it could be a slope or a "
            "factor. For a slope, empty that cell and make the column numeric. For a level of each number, "
            f"write factor({spell_name(str(column.name))})"
        )
