"""Write tables as text or workbooks, and an AnnData as .h5ad, so that they read back the same."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, BinaryIO, TextIO
from zipfile import ZipFile

import numpy as np
import pandas as pd

from cytepool.errors import InputError, LimitError, listing, quoted
from cytepool.files.labels import escape_formula
from cytepool.files.records import COMPRESSIONS, FOREIGN, R_SUFFIXES, WORKBOOKS, table_suffix
from cytepool.files.saving import AnyPath, Content, write_files
from cytepool.formula import level_label
from cytepool.storage.h5ad_tables import storable
from cytepool.storage.marks import SIGNATURE

if TYPE_CHECKING:
    from anndata import AnnData

_CELLS_PER_BLOCK = 200_000
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT, _LONGEST_NAME = 1_048_576, 16_384, 32_767, 31
_NOT_IN_NAME = re.compile(r"[\[\]:*?/\\'\x00-\x1f\ud800-\U0010ffff]")
_COLUMN_WIDTH = 16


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
    suffix, compression = table_suffix(path), COMPRESSIONS.get(path.suffix.lower())
    if suffix in (*WORKBOOKS, *R_SUFFIXES, *FOREIGN, ".h5ad"):
        raise InputError(f"Cannot write a table as {path.name}: end its name in .tsv, .csv or .xlsx")
    blocks = (text.encode() for text in _text(frame, "," if suffix == ".csv" else "\t"))

    def write(file: BinaryIO) -> None:
        with compression.open(file, "wb") if compression else nullcontext(file) as stream:
            stream.writelines(blocks)

    return write


def _with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The table as it is written: its index comes first, unless that only numbers the rows."""
    is_numbered = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    names = ["" if name is None else name for name in frame.index.names]
    return frame if is_numbered else frame.reset_index(names=names, allow_duplicates=True)


def _text(frame: pd.DataFrame, separator: str) -> Iterator[str]:
    frame = _with_index_as_columns(frame)
    mistakable = " ,;|" if frame.shape[1] == 1 else {",": ",;", "\t": ""}[separator]  # For the separator.
    needs_quotes = re.compile(f'["\n\r\t{mistakable}]|^#')

    def spell(text: str) -> str:
        text = escape_formula(text)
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


def sheet_names(titles: Iterable[str]) -> list[str]:
    """Distinct names that Excel allows, as close to the titles as possible.

    Args:
        titles: The names that the sheets should have.

    Returns:
        A name for each title, in their order.

    >>> sheet_names(["a:b", "A/B", "History"])
    ['a_b', 'A_B 2', 'History 2']
    """
    names, taken = [], {"history"}
    for title in titles:
        name = stem = _NOT_IN_NAME.sub("_", title)[:_LONGEST_NAME].strip() or "_"
        number = 1
        while name.casefold() in taken:
            number += 1
            name = f"{stem[: _LONGEST_NAME - 1 - len(str(number))]} {number}"
        taken.add(name.casefold())
        names.append(name)
    return names


def write_workbook(
    sheets: Mapping[str, pd.DataFrame], path: AnyPath, *, inputs: Iterable[AnyPath] = ()
) -> None:
    """Write each table's columns, without its index, to a sheet named by `sheet_names`.

    Numbers keep every digit, and missing values are empty. Text is formatted as text, so that Excel makes
    neither a date of SEPT2 nor a formula of =A1. The file appears whole or not at all.

    Args:
        sheets: Each sheet's table, by its title.
        path: A name that ends in .xlsx.
        inputs: Files that must not be replaced.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_workbook({"genes": pd.DataFrame({"gene": ["SEPT2"]})}, f"{folder}/genes.xlsx")
    ...     pd.read_excel(f"{folder}/genes.xlsx")["gene"].tolist()
    ['SEPT2']
    """
    if Path(path).suffix.lower() != ".xlsx":
        raise InputError(f"The name of a workbook must end in .xlsx, got '{path}'")
    write_files({Path(path): workbook_content(sheets)}, inputs=inputs)


def workbook_content(sheets: Mapping[str, pd.DataFrame]) -> bytes:
    """What `write_workbook` puts in the file, for `write_files` to write among other files."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    for title, table in sheets.items():
        if len(table) >= _MOST_ROWS or table.shape[1] > _MOST_COLUMNS:
            raise LimitError(
                f"{quoted(title)} has {len(table):,} rows and {table.shape[1]:,} columns, and a sheet of "
                f"Excel holds {_MOST_ROWS - 1:,} and {_MOST_COLUMNS:,}. Write it as text, or in parts"
            )
    with TemporaryDirectory() as folder:
        book = Workbook(image := io.BytesIO(), {"tmpdir": folder, "use_zip64": True})
        text, heading = (book.add_format({"num_format": "@", "bold": bold}) for bold in (False, True))
        for name, table in zip(sheet_names(sheets), sheets.values(), strict=True):
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, table.shape[1] - 1, _COLUMN_WIDTH)
            for position, label in enumerate(table.columns):
                sheet.write_string(0, position, _cell_text(label), heading)
            _add_rows(sheet, table, text._get_xf_index())
        try:
            book.close()
        except FileCreateError as error:  # It wraps the OSError of a full disk.
            raise error.args[0] from None
    with ZipFile(image, "a") as archive:
        archive.comment = SIGNATURE.encode()
    return image.getvalue()


def _add_rows(sheet: Any, table: pd.DataFrame, text_style: int) -> None:
    """Have XlsxWriter write these rows after the heading, a block at a time.

    Its own `write` keeps an object for every cell and rounds to 16 digits, and its mode of constant memory
    writes inline text, which R's openxlsx garbles. So this uses its private names.
    """
    from xlsxwriter.utility import xl_col_to_name

    @cache
    def shared(text: str) -> str:
        index = sheet.str_table._get_shared_string_index(_cell_text(text))
        return f' s="{text_style}" t="s"><v>{index}</v></c>'

    columns = [column for _, column in table.items()]
    texts = np.full((len(columns), len(table)), None)  # None stands for a number.
    for column, own in zip(columns, texts, strict=True):
        rows = column.notna().to_numpy(copy=True)
        own[~rows] = ""
        if column.dtype.kind in "iuf":
            rows &= np.isinf(column.to_numpy(float, na_value=np.nan))
        own[rows] = [shared(level_label(value)) for value in column[rows].tolist()]
    write_heading, step = sheet._write_rows, max(1, _CELLS_PER_BLOCK // max(1, len(columns)))

    def write_rows() -> None:
        sheet.dim_rowmax = 0
        write_heading()
        for start in range(0, len(table), step):
            rows, cells = slice(start, start + step), []
            lines = list(map(str, range(start + 2, min(start + step, len(table)) + 2)))
            for place, column in enumerate(columns):
                at = f'<c r="{xl_col_to_name(place)}'
                each = zip(lines, column.iloc[rows].tolist(), texts[place, rows], strict=True)
                cells.append(
                    [f'{at}{n}"><v>{x!r}</v></c>' if t is None else t and f'{at}{n}"{t}' for n, x, t in each]
                )
            sheet.fh.writelines(
                f'<row r="{n}">{"".join(row)}</row>' for n, *row in zip(lines, *cells, strict=True)
            )

    sheet._write_rows, sheet.dim_rowmax = write_rows, len(table)


def _cell_text(value: object) -> str:
    text = level_label(value).encode(errors="backslashreplace").decode()  # UTF-8 has no lone surrogates.
    if len(text.encode("utf-16-le")) > 2 * _LONGEST_TEXT:
        raise LimitError(f"A cell of Excel holds {_LONGEST_TEXT:,} characters, too few for {quoted(text)}")
    return text


def write_h5ad(data: "AnnData", path: AnyPath, *, inputs: Iterable[AnyPath] = ()) -> None:
    """Write an .h5ad file by `write_files`.

    AnnData's own writer turns text into categories, in an order that is not R's, and crashes on a full disk.

    Args:
        data: What to write. Dates become numbers of days, and other types that the format lacks become text.
        path: Its name must end in .h5ad.
        inputs: Files that must not be replaced.

    >>> import anndata, tempfile
    >>> from pathlib import Path
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_h5ad(anndata.AnnData(obs={"sex": ["f", "M"]}), path := Path(folder, "study.h5ad"))
    ...     anndata.read_h5ad(path).obs["sex"].tolist()
    ['f', 'M']
    """
    if Path(path).suffix != ".h5ad":
        raise InputError(f"The file's name must end in .h5ad, got '{path}'")
    if nested := [name for name in (*data.obs, *data.var) if "/" in str(name)]:
        raise InputError(f"An .h5ad file cannot hold a column with '/' in its name: rename {listing(nested)}")
    write_files({Path(path): h5ad_content(data)}, inputs=inputs)


def h5ad_content(data: "AnnData") -> Content:
    """What `write_h5ad` puts in the file, for `write_files` to write among other files."""
    import h5py
    from anndata import AnnData
    from anndata.io import write_elem

    parts: dict[str, Any] = {
        name: dict(getattr(data, name)) for name in ("obsm", "varm", "obsp", "varp", "layers")
    }
    parts["layers"].pop(None, None)
    stored = AnnData(data.X, storable(data.obs), storable(data.var), data.uns, raw=data.raw, **parts)
    image = io.BytesIO()  # HDF5 does not survive a write that fails, so it never sees the disk.
    with h5py.File(image, "w") as file:
        write_elem(file, "/", stored)
    return lambda stream: stream.write(image.getbuffer())
