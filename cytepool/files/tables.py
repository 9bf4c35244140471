"""Turn a grid of text into a table of measurements or a table of samples."""

from operator import itemgetter

import numpy as np
import pandas as pd

from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.files.cells import (
    holds_numbers,
    implied_mark,
    is_mostly_numeric,
    is_numeral,
    proven_mark,
    to_numbers,
    typed_column,
)
from cytepool.files.expression import is_annotation, is_feature_identifier, is_gene_measure
from cytepool.files.grids import Grid, Row
from cytepool.files.matching import identifier_position
from cytepool.messages import quoted


def _in_doubt(line: int, cell: str) -> InputError:
    return InputError(
        f"{quoted(cell)} in line {line} could have a decimal mark or a thousands separator. Save the "
        "numbers without thousands separators, or as comma-separated values with decimal points"
    )


def _is_marked(text: str) -> bool:
    return "." in text or "," in text


def _counts_rows(cells: list[str]) -> bool:
    return cells[:1] in (["0"], ["1"]) and cells == [str(int(cells[0]) + i) for i in range(len(cells))]


class _NumberRows:
    """Converts rows as they come. Those with a point or comma wait until a cell shows what it means."""

    def __init__(self, names: list[str], delimiter: str) -> None:
        self.names, self.delimiter = names, delimiter
        self.mark: str | None = "." if delimiter == "," else None
        self.done: list[Floats] = []
        self.waiting: dict[int, Row] = {}

    def add(self, line: int, cells: list[str]) -> None:
        if self.mark is None and _is_marked("".join(cells)):
            self.mark = proven_mark(cells)
            if self.mark is None:
                self.waiting[len(self.done)] = (line, cells)
                self.done.append(np.empty(0))
                return
        self.done.append(self.convert(line, cells))

    def convert(self, line: int, cells: list[str]) -> Floats:
        mark = self.mark or "."
        try:
            return to_numbers(cells, mark)
        except ValueError as error:
            cell = str(error)
            name = self.names[[text.strip() for text in cells].index(cell)]
            advice = f"The decimal mark here is '{mark}'" if is_numeral(cell) else "Write NA if it is missing"
            raise InputError(
                f"{quoted(cell)} in line {line}, column {quoted(name)}, is not a number. {advice}"
            ) from None

    def finish(self) -> Floats:
        if self.waiting and self.mark is None:
            # The largest of the rows without marks shows how whole numbers are written.
            peaks = (np.nan_to_num(row, posinf=0).max() for row in self.done if len(row))
            cells = [f"{peak:.0f}" for peak in peaks] + [c for _, row in self.waiting.values() for c in row]
            self.mark = implied_mark(cells, self.delimiter, may_be_counts=True)
            if self.mark is None:
                line, row = next(iter(self.waiting.values()))
                raise _in_doubt(line, next(filter(_is_marked, row)))
        for position, (line, row) in self.waiting.items():
            self.done[position] = self.convert(line, row)
        return np.array(self.done).reshape(len(self.done), len(self.names))


def measurement_table(grid: Grid) -> pd.DataFrame:
    """Real numbers and text columns, indexed by the first column unless that only counts the rows."""
    header = grid.header
    preview = list(zip(*grid.preview, strict=True)) or [()] * len(header)
    numeric = [i for i in range(1, len(header)) if _is_measured(header[i], preview[i])]
    if grid.has_short_header and is_feature_identifier(header[1]) and is_mostly_numeric(preview[1]):
        if not is_mostly_numeric(preview[0]):
            raise InputError(f"the header has {len(header) - 1} names for {len(header)} columns")
    texts: dict[int, list[str]] = {index: [] for index in sorted(set(range(len(header))).difference(numeric))}
    rows = _NumberRows([header[index] for index in numeric], grid.delimiter)
    is_run = numeric and len(numeric) == len(header) - numeric[0]
    pick = itemgetter(slice(numeric[0], None)) if is_run else lambda cells: [cells[i] for i in numeric]
    for line, cells in grid.rows:
        rows.add(line, pick(cells))
        for index, column in texts.items():
            column.append(cells[index].strip())
    frame = pd.DataFrame(rows.finish(), columns=rows.names, copy=False)
    identifiers = texts.pop(0)
    for index, column in texts.items():
        values = typed_column(column, rows.mark or ".") if is_gene_measure(header[index]) else column
        frame.insert(index - 1, header[index], values, allow_duplicates=True)
    if not (header[0] in ("", "Unnamed: 0") and 1 in texts and _counts_rows(identifiers)):
        frame.index = pd.Index(identifiers, name=header[0] or None)
    return frame


def _is_measured(name: str, cells: tuple[str, ...]) -> bool:
    return not is_annotation(name) and is_mostly_numeric(cells[:30])


def sample_table(grid: Grid, sample_column: str | None) -> pd.DataFrame:
    """Columns typed as R types them. Those that may name the samples stay text."""
    rows = [(line, [cell.strip() for cell in cells]) for line, cells in grid.rows]
    columns = [[cells[index] for _, cells in rows] for index in range(len(grid.header))]
    has_row_names = grid.header[0] in ("", "Unnamed: 0")
    skipped = int(has_row_names and len(columns) > 1 and _counts_rows(columns[0]))
    skipped *= len(set(columns[skipped])) == len(rows)
    names, columns = grid.header[skipped:], columns[skipped:]
    identifier = identifier_position(
        names, [len(set(column)) == len(rows) for column in columns], sample_column
    )
    measured = [column for i, column in enumerate(columns) if i != identifier and holds_numbers(column)]
    table_mark = proven_mark(cell for column in measured for cell in column)
    frame = pd.DataFrame(index=pd.Index(columns[identifier], name=names[identifier] or None))
    for index, (name, column) in enumerate(zip(names, columns, strict=True)):
        if index != identifier:
            mark = _column_mark(column, [line for line, _ in rows], table_mark, grid.delimiter)
            frame.insert(frame.shape[1], name, typed_column(column, mark), allow_duplicates=True)
    if "" in columns[identifier]:
        line = rows[columns[identifier].index("")][0]
        raise InputError(f"line {line} has no sample name in the column {quoted(names[identifier])}")
    return frame


def _column_mark(column: list[str], lines: list[int], table_mark: str | None, delimiter: str) -> str:
    if not holds_numbers(column):
        return "."
    mark = proven_mark(column) or table_mark or implied_mark(column, delimiter, may_be_counts=False)
    if mark is None:
        raise _in_doubt(*next(pair for pair in zip(lines, column, strict=True) if _is_marked(pair[1])))
    return mark
