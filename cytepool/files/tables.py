"""Turn a grid of text into a table of measurements or a table of samples."""

from collections.abc import Callable
from itertools import chain, islice
from operator import itemgetter
from typing import Any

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
from cytepool.files.labels import unguarded
from cytepool.files.matching import identifier_position
from cytepool.messages import quoted

_CELLS_PER_BLOCK = 5_000


def _in_doubt(line: int, cell: str) -> InputError:
    return InputError(
        f"{quoted(cell)} in line {line} could have a decimal mark or a thousands separator. Save the "
        "numbers without thousands separators, or as comma-separated values with decimal points"
    )


def _is_marked(text: str) -> bool:
    return "." in text or "," in text


def _only_counts_rows(name: str, cells: list[str]) -> bool:
    """Whether a column holds the row numbers that R and pandas write."""
    if name not in ("", "Unnamed: 0") or cells[:1] not in (["0"], ["1"]):
        return False
    return cells == [str(int(cells[0]) + row) for row in range(len(cells))]


class _NumberBlocks:
    """Converts blocks of rows. Those with a point or comma wait until a cell shows what it means."""

    def __init__(self, names: list[str], delimiter: str) -> None:
        self.names, self.delimiter = names, delimiter
        self.mark: str | None = None
        self.done: list[Floats] = []
        self.waiting: dict[int, list[Row]] = {}

    def add(self, block: list[Row]) -> None:
        if self.mark is None and any(_is_marked("".join(cells)) for _, cells in block):
            self.mark = proven_mark(cell for _, cells in block for cell in cells)
            if self.mark is None:
                self.waiting[len(self.done)] = block
                self.done.append(np.empty(0))
                return
        self.done.append(self.convert(block))

    def convert(self, block: list[Row]) -> Floats:
        mark = self.mark or "."
        try:
            return to_numbers([cell for _, cells in block for cell in cells], mark).reshape(len(block), -1)
        except ValueError as error:
            cell = str(error)
            line, column = _locate(block, lambda text: text.strip() == cell)
            advice = f"The decimal mark here is '{mark}'" if is_numeral(cell) else "Write NA if it is missing"
            place = f"line {line}, column {quoted(self.names[column])}"
            raise InputError(f"{quoted(cell)} in {place}, is not a number. {advice}") from None

    def finish(self) -> Floats:
        if self.waiting and self.mark is None:
            rows = [row for block in self.waiting.values() for row in block]
            # The largest number of a block without marks shows how whole numbers are written.
            peaks = [f"{np.nan_to_num(block, posinf=0).max():.0f}" for block in self.done if block.size]
            cells = chain(peaks, *(cells for _, cells in rows))
            self.mark = implied_mark(cells, self.delimiter, may_be_counts=True)
            if self.mark is None:
                line, column = _locate(rows, _is_marked)
                raise _in_doubt(line, dict(rows)[line][column])
        for position, block in self.waiting.items():
            self.done[position] = self.convert(block)
        return np.concatenate(self.done) if self.done else np.empty((0, len(self.names)))


def _locate(rows: list[Row], is_wanted: Callable[[str], bool]) -> tuple[int, int]:
    """The line and the column of the first cell that is wanted."""
    return next((line, i) for line, cells in rows for i, cell in enumerate(cells) if is_wanted(cell))


def _frame(names: list[str], columns: list[Any], index: pd.Index) -> pd.DataFrame:
    """A table whose column names may repeat."""
    return pd.DataFrame(dict(enumerate(columns)), index=index).set_axis(names, axis=1)


def _read_columns(grid: Grid, numeric: list[int]) -> tuple[Floats, dict[int, list[str]], str]:
    """The `numeric` columns as a matrix, the others as text by their position, and the decimal mark."""
    width = len(grid.header)
    texts: dict[int, list[str]] = {index: [] for index in sorted(set(range(width)).difference(numeric))}
    numbers = _NumberBlocks([grid.header[index] for index in numeric], grid.delimiter)
    is_run = numeric and len(numeric) == width - numeric[0]
    pick = itemgetter(slice(numeric[0], None)) if is_run else lambda cells: [cells[i] for i in numeric]
    while block := list(islice(grid.rows, 1 + _CELLS_PER_BLOCK // width)):
        numbers.add([(line, pick(cells)) for line, cells in block])
        for index, column in texts.items():
            column += [cells[index].strip() for _, cells in block]
    return numbers.finish(), texts, numbers.mark or "."


def plain_table(grid: Grid, is_numeric: Callable[[str], bool]) -> pd.DataFrame:
    """The columns as they stand: real numbers where `is_numeric` accepts the name, and else text."""
    numeric = [index for index, name in enumerate(grid.header) if is_numeric(name)]
    values, texts, _ = _read_columns(grid, numeric)
    columns: dict[int, Any] = dict(zip(numeric, values.T, strict=True))
    columns |= {index: list(map(unguarded, cells)) for index, cells in texts.items()}
    return _frame(grid.header, [columns[index] for index in sorted(columns)], pd.RangeIndex(len(values)))


def measurement_table(grid: Grid) -> pd.DataFrame:
    """Real numbers and text columns, indexed by the first column unless that only counts the rows."""
    header = grid.header
    has_numbers = [is_mostly_numeric(cells[i] for cells in grid.preview) for i in range(len(header))]
    if grid.has_short_header and is_feature_identifier(header[1]) and has_numbers[:2] == [False, True]:
        raise InputError(f"the header has {len(header) - 1} names for {len(header)} columns")
    numeric = [i for i in range(1, len(header)) if has_numbers[i] and not is_annotation(header[i])]
    values, texts, mark = _read_columns(grid, numeric)
    identifiers = texts.pop(0)
    index = pd.Index(identifiers, name=header[0] or None)
    if 1 in texts and _only_counts_rows(header[0], identifiers):
        index = pd.RangeIndex(len(values))
    frame = pd.DataFrame(values, index=index, columns=[header[i] for i in numeric], copy=False)
    if not texts:
        return frame
    others = [
        typed_column(cells, mark) if is_gene_measure(header[i]) else cells for i, cells in texts.items()
    ]
    frame = pd.concat([frame, _frame([header[i] for i in texts], others, index)], axis=1)
    return frame.iloc[:, np.argsort([*numeric, *texts])]


def sample_table(grid: Grid, sample_column: str | None) -> pd.DataFrame:
    """Columns typed as R types them, indexed by the text of the one that names the samples."""
    rows = list(grid.rows)
    lines, names = [line for line, _ in rows], list(grid.header)
    columns = [[cells[index].strip() for _, cells in rows] for index in range(len(names))]
    is_unique = [len(set(column)) == len(rows) for column in columns]
    if any(is_unique[1:2]) and _only_counts_rows(names[0], columns[0]):
        del names[0], columns[0], is_unique[0]
    position = identifier_position(names, is_unique, sample_column)
    name, identifiers = names.pop(position), columns.pop(position)
    if "" in identifiers:
        raise InputError(
            f"line {lines[identifiers.index('')]} has no sample name in the column {quoted(name)}"
        )
    mark = proven_mark(cell for column in filter(holds_numbers, columns) for cell in column)
    typed = [typed_column(column, _column_mark(column, lines, mark, grid.delimiter)) for column in columns]
    return _frame(names, typed, pd.Index(identifiers, name=name or None))


def _column_mark(column: list[str], lines: list[int], table_mark: str | None, delimiter: str) -> str:
    if not holds_numbers(column):
        return "."
    mark = proven_mark(column) or table_mark or implied_mark(column, delimiter, may_be_counts=False)
    if mark is None:
        raise _in_doubt(*next(pair for pair in zip(lines, column, strict=True) if _is_marked(pair[1])))
    return mark
