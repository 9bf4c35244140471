"""Turn a table of text into one whose large columns are numbers."""

from collections.abc import Callable, Collection
from functools import partial
from operator import indexOf
from typing import Any

import numpy as np
import pandas as pd

from cytepool.errors import InputError, listing, quoted
from cytepool.files.headings import is_annotation, is_gene_measure, naming_column
from cytepool.files.matching import find_samples
from cytepool.files.numerals import NO_NUMBER, decimal_mark, is_mostly_numeric, join_cells, to_numbers
from cytepool.files.records import BREAK, cell_text
from cytepool.files.sample_tables import typed_column
from cytepool.files.text_tables import TextTable

_CELLS_PER_BLOCK = 50_000


def plain_table(table: TextTable, is_numeric: Callable[[str], bool], decimal: str | None) -> pd.DataFrame:
    """The columns as they stand: real numbers where `is_numeric` accepts the name, and else text."""
    numeric = [index for index, name in enumerate(table.header) if is_numeric(name)]
    return _frame(table.header, *_take_columns(table, numeric, decimal)[:2])


def measurement_table(
    table: TextTable,
    samples: pd.DataFrame | None,
    feature_column: str | None,
    decimal: str | None,
    described: Collection[int],
) -> pd.DataFrame:
    """Real numbers and text, indexed by the column that names the rows. Those `described` are labels."""
    header = table.header
    if not table.rows:
        raise InputError("there is no table in it, only a header")
    is_sample = find_samples(header, [] if samples is None else samples.index) >= 0
    if feature_column is None:
        _require_header(table, samples, is_sample)
    naming = naming_column(header, table.preview.__getitem__, samples, feature_column)
    if naming.position is None:
        raise InputError(f"the first column, {quoted(header[0])}, is a sample, and no other names the genes")
    others = (index for index in range(len(header)) if index not in (*naming, *described))
    numeric = [
        i for i in others if is_sample[i] or (not is_annotation(header[i]) and _holds_numbers(table, i))
    ]
    if unnamed := [index for index in numeric if not header[index]]:
        raise InputError(f"column {unnamed[0] + 1} has numbers but no heading. Name its sample, or remove it")
    values, texts, mark = _take_columns(table, numeric, decimal)
    names = pd.Index(texts.pop(naming.position), name=header[naming.position] or None)
    columns = {
        index: typed_column(cells, mark, are_labels=False) if is_gene_measure(header[index]) else cells
        for index, cells in texts.items()
        if index != naming.row_numbers
    }
    columns |= {index: pd.Categorical(columns[index]) for index in described if index in columns}
    return _frame(header, values, columns).set_axis(names)


def _require_header(table: TextTable, samples: pd.DataFrame | None, is_sample: np.ndarray) -> None:
    """Numbers are headings only beside a heading such as "gene", or if the sample table bears them out."""
    corner, *others = table.header
    numbers = [name for name in others if not is_annotation(name) and name not in NO_NUMBER]
    if not corner or is_annotation(corner) or not is_mostly_numeric(numbers):
        return
    if samples is not None:
        in_rows = find_samples([corner, *table.preview[0]], samples.index) >= 0
        is_listed = is_sample.sum() >= max(2, 0.8 * len(samples)) and len(set(others)) == len(others)
        if is_listed or is_sample.sum() >= len(numbers) or (in_rows.any() and not in_rows[0]):
            return
    raise InputError(
        f"the header seems to be missing, as it is from the files of htseq-count and STAR: the first row is "
        f"{listing(table.header, 4)}. Add a line with the names of the samples. If that row is the header, "
        f"pass feature_column={quoted(corner)} (--feature-column)"
    )


def _holds_numbers(table: TextTable, index: int) -> bool:
    cells = table.preview[index]
    if NO_NUMBER.issuperset(cells) and NO_NUMBER.issuperset(cells := table.column(index)):
        return any(cells)
    return is_mostly_numeric(cells)


def _take_columns(
    table: TextTable, numeric: list[int], decimal: str | None
) -> tuple[pd.DataFrame, dict[int, Any], str]:
    """The `numeric` columns as a matrix, the others as text, and the decimal mark. This empties the table."""
    texts: dict[int, list[str]] = {i: [] for i in sorted(set(range(len(table.header))) - set(numeric))}
    cuts = max(texts, default=-1) + 1  # The numbers after the last text stay in one piece.
    pieces = [index for index in numeric if index <= cuts]
    lines, step, blocks = [row.line for row in table.rows], 1 + _CELLS_PER_BLOCK // len(table.header), []
    while rows := [row.text.split(BREAK, cuts) for row in table.rows[:step]]:
        del table.rows[:step]
        blocks.append(join_cells([cells[index] for cells in rows for index in pieces]))
        for index, column in texts.items():
            column += [cell_text(cells[index]) for cells in rows]

    def place(cell: str) -> str:
        cells = (each.strip() for block in blocks for each in block.split(BREAK)[1:])
        return f"{quoted(cell)} in line {lines[indexOf(cells, cell) // len(numeric)]}"

    def where(start: int, position: int) -> str:
        row, column = divmod(position, len(numeric))
        return f"line {lines[start + row]}, column {quoted(table.header[numeric[column]])}"

    mark = decimal or decimal_mark(blocks, table.separator, place, may_be_counts=True)
    values = np.empty((len(lines), len(numeric)))
    for start, block in zip(range(0, len(lines), step), blocks, strict=True) if numeric else ():
        numbers = to_numbers(block, mark, partial(where, start))
        values[start : start + step] = numbers.reshape(-1, len(numeric))
    return pd.DataFrame(values, columns=pd.Index(numeric, dtype=int), copy=False), texts, mark


def _frame(header: list[str], values: pd.DataFrame, others: dict[int, Any]) -> pd.DataFrame:
    """A table in the file's order of columns, whose names may repeat."""
    frame = pd.concat([values, pd.DataFrame(others)], axis=1).sort_index(axis=1) if others else values
    frame.columns = [header[index] for index in frame.columns]
    return frame
