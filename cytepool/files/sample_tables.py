"""Turn a table of text, or a data.frame, into typed columns with one row for each sample."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from cytepool.errors import InputError, listing, quoted
from cytepool.files.headings import is_about_run, is_identifier, is_row_number, sample_column_of
from cytepool.files.labels import MISSING, noted, tidy_labels
from cytepool.files.numerals import ambiguous_numbers, decimal_mark, is_numeral, join_cells, to_numbers
from cytepool.files.records import BREAK
from cytepool.files.text_tables import TextTable
from cytepool.formula import level_label

_TRUTH = {text: text[0] in "Tt" for text in ("TRUE", "True", "true", "T", "FALSE", "False", "false", "F")}
_FEW_LEVELS = 4
_IDENTIFIER = re.compile(r"0[0-9]+|[0-9]{16,}")


def holds_numbers(cells: Sequence[str]) -> bool:
    """Whether all cells are numbers or missing, and none is an identifier such as 007."""
    return all(is_numeral(cell) and not _IDENTIFIER.fullmatch(cell) for cell in set(cells) - MISSING)


def typed_column(cells: Sequence[str], mark: str, *, are_labels: bool = True) -> Any:
    """Logical, integer, real or text. With `are_labels`, cells such as 1.1 and 1.10 keep the column text."""
    present = set(cells) - MISSING
    if present and present <= _TRUTH.keys() and present not in ({"F"}, {"T"}):
        flags = pd.array([_TRUTH.get(cell) for cell in cells], dtype="boolean")
        return flags if flags.isna().any() else flags.to_numpy(dtype=bool)
    if holds_numbers(cells):
        with suppress(InputError):
            values = to_numbers(join_cells(cells), mark)
            if not are_labels or len(np.unique(values[~np.isnan(values)])) == len(present):
                is_whole = all(cell.lstrip("-+").isdigit() for cell in cells)
                return values.astype(np.int64) if is_whole else values
    return [np.nan if cell in MISSING else cell for cell in cells]


def as_measurements(column: pd.Series) -> pd.Series | None:
    """The numbers in a column of text, if they are measurements. None if they may be labels.

    Numbers are taken for labels if they are few, count up from 0 or 1, or have a heading such as "donor".
    """
    cells = column.astype(str).mask(column.isna(), "").tolist()
    if is_identifier(column.name) or "," in "".join(cells) or not holds_numbers(cells):
        return None
    numbers = pd.Series(typed_column(cells, "."), index=column.index, name=column.name)
    if numbers.dtype.kind not in "if" or (size := numbers.nunique()) < 2:
        return None
    are_whole = not (numbers.dropna() % 1).any()
    return None if are_whole and (size <= _FEW_LEVELS or numbers.max() <= size) else numbers


def tidied(samples: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """The table with tidy labels in these columns. Measurements that only "NA" made text become numbers."""
    for name in dict.fromkeys(columns):
        given = samples[name]
        if (column := tidy_labels(given)) is not given:
            had_word = column.count() < given.count() and column.nunique() > _FEW_LEVELS
            numbers = as_measurements(column) if had_word else None
            samples = samples.assign(**{name: column if numbers is None else numbers})
    return samples


def sample_table(source: TextTable, sample_column: str | None, decimal: str | None) -> pd.DataFrame:
    """Typed columns, indexed by the text of the one that names the samples."""
    if not source.rows:
        raise InputError("there is no table in it, only a header")
    columns = source.columns()
    naming = sample_column_of(source.header, columns.__getitem__, sample_column)
    assert naming.position is not None
    name, names = source.header[naming.position], columns[naming.position]
    if "" in names:
        raise InputError(
            f"line {source.rows[names.index('')].line} has no sample name in the column {quoted(name)}. Fill "
            "it in, or remove the line if it holds units or totals"
        )
    kept = [index for index in range(len(columns)) if index not in naming]
    index = pd.Index(names, name=None if sample_column is None and is_row_number(name) else name)
    return typed_table(source, {position: columns[position] for position in kept}, decimal).set_axis(index)


def typed_table(
    source: TextTable, columns: dict[int, list[str]], decimal: str | None, numbers: Collection[str] = ()
) -> pd.DataFrame:
    """The columns at some positions, typed and indexed by line. Those named in `numbers` hold no labels."""
    mark = decimal or _mark(source, list(columns.values()))
    typed = {
        position: typed_column(cells, mark, are_labels=source.header[position] not in numbers)
        for position, cells in columns.items()
    }
    table = pd.DataFrame(typed, index=[f"line {row.line}" for row in source.rows])
    table.columns = [source.header[position] or f"column {position + 1}" for position in columns]
    return noted(table, source.notes)


def _mark(source: TextTable, columns: list[list[str]]) -> str:
    """Between the quotes of a comma-separated file, 1,2 may be a list of lanes. Beside points, it is."""

    def place(cell: str) -> str:
        row = next(column.index(cell) for column in columns if cell in column)
        return f"{quoted(cell)} in line {source.rows[row].line}"

    blocks = [join_cells(column) for column in columns if holds_numbers(column)]
    is_csv = source.separator == ","
    allows_lists = is_csv and any("." in block for block in blocks)
    mark = "." if is_csv else decimal_mark(blocks, source.separator, place, may_be_counts=False)
    other = "." if mark == "," else ","
    for block in blocks:  # Each column must show for itself that it separates thousands.
        own = decimal_mark([block], source.separator, place, may_be_counts=is_csv) if other in block else mark
        if own != mark and not allows_lists:
            cell = place(next(cell for cell in block.split(BREAK) if other in cell))
            if is_csv:
                raise ambiguous_numbers(f"{cell} could be a list, or a number with a decimal comma")
            raise ambiguous_numbers(f"{cell} seems to have another decimal mark than the other columns")
    return mark


def indexed(frame: pd.DataFrame, sample_column: str | None) -> pd.DataFrame:
    """A data.frame of R, indexed by its row names or, where it has only numbers, as a file would be."""
    if sample_column is None and frame.index.dtype.kind not in "iu":
        return frame
    columns = {name: list(map(level_label, column)) for name, column in frame.items()}
    if not isinstance(frame.index, pd.RangeIndex):
        columns = {"": list(map(level_label, frame.index)), **columns}
    header = list(map(str, columns))
    name = header[sample_column_of(header, lambda index: columns[header[index]], sample_column).position or 0]
    index = pd.Index(columns[name], name=name or sample_column)
    return frame.drop(columns=name, errors="ignore").set_axis(index)


def require_table(name: str, table: object) -> None:
    """Refuse an argument that is no DataFrame with one name for each row and column."""
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"{name} must be a pandas DataFrame, got {type(table).__name__}")
    if table.index.nlevels > 1 or table.columns.nlevels > 1:
        raise InputError(f"{name} has a MultiIndex: give each row and column one name")


def one_row_each(samples: pd.DataFrame, *, is_guess: bool = False) -> pd.DataFrame:
    """Merge the rows that a sample has for each lane or run, without the columns that describe those.

    With `is_guess`, nobody chose the index, which may name donors: then only rows that are alike are merged.
    """
    require_table("samples", samples)
    if samples.index.is_unique:
        return samples
    repeated = samples[samples.index.duplicated(keep=False)]
    differs = repeated.astype(str).mask(repeated.isna()).groupby(level=0, sort=False).nunique() > 1
    varying = list(differs.columns[differs.any()])
    has_runs = any(map(is_about_run, varying))
    for name in varying:
        if is_guess or not (is_about_run(name) or (has_runs and len(differs) > 1 and differs[name].all())):
            raise InputError(
                f"The sample table has more than one row for {listing(differs.index[differs[name]])}, and "
                f"they differ in {quoted(name)}. Correct that or, if another column names the samples, "
                "choose it with sample_column= (--sample-column)"
            )
    merged = samples.drop(columns=varying).groupby(level=0, sort=False).first()
    merged.attrs = dict(samples.attrs)
    note = f"The sample table's rows of one sample were merged, without the columns {listing(varying, 20)}"
    return noted(merged, [note] if varying else [])
