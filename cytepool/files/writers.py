"""Write a table in the format that its name asks for, so that it reads back the same."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO, TextIO

import numpy as np
import pandas as pd

from cytepool.errors import InputError
from cytepool.files.formats import COMPRESSIONS, FOREIGN, R_SUFFIXES, WORKBOOKS, table_suffix
from cytepool.files.labels import guarded
from cytepool.files.saving import AnyPath, Content, write_files
from cytepool.files.workbook_writer import write_workbook
from cytepool.formula import level_label

_CELLS_PER_BLOCK = 200_000


def write_table(
    frame: pd.DataFrame, destination: AnyPath | TextIO, *, inputs: Iterable[AnyPath] = ()
) -> None:
    """Write a table to a stream, or to a path by `write_files`.

    Numbers keep every digit, and missing values are NA. The index comes first, unless it only numbers the
    rows. In a text file, text that a spreadsheet would run as a formula gets an apostrophe in front, which
    the readers take off.

    Args:
        frame: The table.
        destination: A name that ends in .xlsx gives a workbook, .csv gives comma-separated values, and others
            give tab-separated ones. A further .gz, .bz2 or .xz compresses them.
        inputs: Files that must not be replaced.

    >>> import io
    >>> stream = io.StringIO()
    >>> write_table(pd.DataFrame({"t": [-1.5]}, index=pd.Index(["=A1"], name="gene")), stream)
    >>> stream.getvalue().split()
    ['gene', 't', "'=A1", '-1.5']
    """
    if not isinstance(destination, str | os.PathLike):
        destination.writelines(_text(frame, "\t"))
    elif (path := Path(destination)).suffix.lower() == ".xlsx":
        write_workbook({"Table": _with_index_as_columns(frame)}, path, inputs=inputs)
    else:
        write_files({path: table_content(frame, path)}, inputs=inputs)


def table_content(frame: pd.DataFrame, path: Path) -> Content:
    """What `write_table` puts in a text file, for `write_files` to write among other files."""
    suffix, compress = table_suffix(path), COMPRESSIONS.get(path.suffix.lower())
    if suffix in (*WORKBOOKS, *R_SUFFIXES, *FOREIGN, ".h5ad"):
        raise InputError(f"Cannot write a table as {path.name}: end its name in .tsv, .csv or .xlsx")
    blocks = (text.encode() for text in _text(frame, "," if suffix == ".csv" else "\t"))

    def write(file: BinaryIO) -> None:
        with compress.open(file, "wb") if compress else nullcontext(file) as stream:
            stream.writelines(blocks)

    return write


def _with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The table as it is written: its index comes first, unless that only numbers the rows."""
    if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
        return frame
    labels = frame.index.to_frame(index=False)
    labels.columns = ["" if name is None else name for name in frame.index.names]
    return pd.concat([labels, frame.reset_index(drop=True)], axis=1)


def _text(frame: pd.DataFrame, separator: str) -> Iterator[str]:
    frame = _with_index_as_columns(frame)
    mistakable = " ,;|" if frame.shape[1] == 1 else {",": ",;", "\t": ""}[separator]  # For the separator.
    needs_quotes = re.compile(f'["\n\r\t{mistakable}]|^#')

    def spell(text: str) -> str:
        text = guarded(text)
        return '"' + text.replace('"', '""') + '"' if needs_quotes.search(text) else text

    def cells(column: pd.Series | pd.Index) -> list[str]:
        if column.dtype.kind in "iuf":
            texts = list(map(repr, column.tolist()))
        else:
            codes, labels = pd.factorize(np.array([level_label(each) for each in column.tolist()], object))
            texts = np.array(list(map(spell, labels)), object)[codes].tolist()
        for position in np.flatnonzero(pd.isna(column)):
            texts[position] = "NA"
        return texts

    yield separator.join(spell(str(name)) for name in frame.columns) + "\n"
    step = max(1, _CELLS_PER_BLOCK // max(1, frame.shape[1]))
    is_real = (frame.dtypes == np.float64).to_numpy()
    for start in range(0, len(frame), step):
        block = frame.iloc[start : start + step]
        reals = cells(pd.Index(block.loc[:, is_real].to_numpy().ravel(order="F")))  # Wide tables part slowly.
        pieces = (reals[first : first + len(block)] for first in range(0, len(reals), len(block)))
        columns = [next(pieces) if real else cells(block.iloc[:, i]) for i, real in enumerate(is_real)]
        yield "".join([separator.join(row) + "\n" for row in zip(*columns, strict=True)])
