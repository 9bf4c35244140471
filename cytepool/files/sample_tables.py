"""Turn a grid, or a data.frame, into a table with one row for each sample."""

import pandas as pd

from cytepool.errors import InputError, listing, quoted
from cytepool.files.columns import holds_numbers, typed_column
from cytepool.files.grids import Grid
from cytepool.files.headings import is_about_run, is_no_name
from cytepool.files.naming import sample_column_of
from cytepool.files.notes import noted
from cytepool.files.numerals import as_block, decimal_mark, in_doubt
from cytepool.files.records import BREAK
from cytepool.formula import level_label


def sample_table(grid: Grid, sample_column: str | None, decimal: str | None) -> pd.DataFrame:
    """Typed columns, indexed by the text of the one that names the samples."""
    if not grid.rows:
        raise InputError("there is no table in it, only a header")
    columns = grid.columns()
    naming = sample_column_of(grid.header, columns.__getitem__, sample_column)
    assert naming.position is not None
    name, names = grid.header[naming.position], columns[naming.position]
    if "" in names:
        raise InputError(
            f"line {grid.rows[names.index('')].line} has no sample name in the column {quoted(name)}. Fill "
            "it in, or remove the line if it holds units or totals"
        )
    kept = [index for index in range(len(columns)) if index not in naming]
    mark = decimal or _mark(grid, [columns[index] for index in kept])
    index = pd.Index(names, name=None if sample_column is None and is_no_name(name) else name)
    table = pd.DataFrame({position: typed_column(columns[position], mark) for position in kept}, index=index)
    table.columns = [grid.header[position] or f"column {position + 1}" for position in kept]
    return noted(table, grid.notes)


def _mark(grid: Grid, columns: list[list[str]]) -> str:
    """Between the quotes of a comma-separated file, 1,2 may be a list of lanes. Beside points, it is."""

    def place(cell: str) -> str:
        row = next(column.index(cell) for column in columns if cell in column)
        return f"{quoted(cell)} in line {grid.rows[row].line}"

    blocks = [as_block(column) for column in columns if holds_numbers(column)]
    is_csv = grid.separator == ","
    allows_lists = is_csv and any("." in block for block in blocks)
    mark = "." if is_csv else decimal_mark(blocks, grid.separator, place, may_be_counts=False)
    other = "." if mark == "," else ","
    for block in blocks:  # Each column must show for itself that it separates thousands.
        own = decimal_mark([block], grid.separator, place, may_be_counts=is_csv) if other in block else mark
        if own != mark and not allows_lists:
            cell = place(next(cell for cell in block.split(BREAK) if other in cell))
            if is_csv:
                raise in_doubt(f"{cell} could be a list, or a number with a decimal comma")
            raise in_doubt(f"{cell} seems to have another decimal mark than the other columns")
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


def one_row_each(samples: pd.DataFrame, *, is_guess: bool = False) -> pd.DataFrame:
    """Merge the rows that a sample has for each lane or run, without the columns that describe those.

    With `is_guess`, nobody chose the index, which may name donors: then only rows that are alike are merged.
    """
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
