"""Read a data file or a sample table, in any supported format."""

import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from zipfile import BadZipFile

import pandas as pd

from cytepool.errors import InputError, LimitError, quoted
from cytepool.files.expression import (
    UNLISTED,
    Expression,
    split_table,
    with_features,
    with_names,
    with_samples,
)
from cytepool.files.headings import is_row_name
from cytepool.files.layouts import data_parts, refuse_export, sample_cells
from cytepool.files.matching import listed_samples
from cytepool.files.measurements import measurement_table, plain_table
from cytepool.files.r_objects import read_r_data, read_r_samples
from cytepool.files.records import FOREIGN, R_SUFFIXES, read_records, table_suffix
from cytepool.files.sample_tables import indexed, one_row_each, sample_table, typed_table
from cytepool.files.saving import AnyPath
from cytepool.files.text_tables import find_table
from cytepool.storage.marks import RESULT_RECORD

if TYPE_CHECKING:
    from anndata import AnnData

Decimal = Literal[".", ","]
SOURCE = "cytepool_source"
"""The key in a sample table's `attrs`, or in an AnnData's `uns`, of the file that it was read from."""
FEATURE_COLUMN = "cytepool_feature_column"  # In `uns`, it says that the user chose the features' names.


@contextmanager
def reading(path: AnyPath, decimal: str | None = None) -> Iterator[Path]:
    """Turn whatever goes wrong with a file into an `InputError` that names it."""
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', got {quoted(decimal)}")
    file = Path(path).expanduser()
    try:
        if table_suffix(file) in FOREIGN:
            raise InputError(f"this format is not supported: {FOREIGN[table_suffix(file)]}")
        yield file
    except MemoryError:
        raise
    except BadZipFile:
        raise InputError(f"Cannot read {file}: it is damaged, or is text that is named .xlsx") from None
    except UnicodeDecodeError:
        raise InputError(
            f"Cannot read {file}: it is not UTF-8 text. On Windows, Excel's plain CSV and Unicode Text are "
            'not: save it as "CSV UTF-8" or as .xlsx'
        ) from None
    except Exception as error:  # On a damaged file, each format's library raises kinds of its own.
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        kind = LimitError if isinstance(error, LimitError) else InputError
        raise kind(f"Cannot read {file}: {reason}") from error


def read_samples(
    path: AnyPath,
    *,
    sample_column: str | None = None,
    sheet: str | None = None,
    decimal: Decimal | None = None,
    row_names: bool | None = None,
) -> pd.DataFrame:
    """Read a sample table from delimited text, .xlsx, R's files, a GCT file or GEO's series matrix.

    The index is text. The other columns are typed as R types them, except that labels such as 007, or 1.1
    beside 1.10, stay text. A sample's rows for each lane or run become one. The options are needed only where
    the file could be read in two ways, and an error then names the one that settles it.

    Args:
        path: The file.
        sample_column: The column that names the samples. By default the first, after any row numbers.
        sheet: The sheet of a workbook, or the object of an .rda file.
        decimal: The decimal mark.
        row_names: If the header lacks one heading: True if it is the first, as R writes it, else False.

    Returns:
        The file's columns, with a row for each sample, indexed by its name.

    >>> import tempfile
    >>> from pathlib import Path
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "samples.csv")).write_text("id;rin\\n001;7,5\\n002;8\\n")
    ...     read_samples(path).to_dict()
    {'rin': {'001': 7.5, '002': 8.0}}
    """
    with reading(path, decimal) as file:
        if table_suffix(file) in R_SUFFIXES:
            table = indexed(read_r_samples(file, sheet), sample_column)
        else:
            cells = sample_cells(*read_records(file, sheet, unmerge=True), row_names)
            table = sample_table(cells, sample_column, decimal)
        is_guess = sample_column is None and not is_row_name(table.index.name or "id")
        table.attrs[SOURCE] = str(file.absolute())
        return one_row_each(table, is_guess=is_guess)


def read_measurements(
    path: AnyPath,
    *,
    numbers: Collection[str] = (),
    sheet: str | None = None,
    decimal: Decimal | None = None,
    row_names: bool | None = None,
) -> pd.DataFrame:
    """Read a table with a row for each measurement, as `lmer` takes it. No column has to name the rows.

    Args:
        path: Delimited text, .xlsx or R's files.
        numbers: Columns in which 7.5 and 7.50 are one number, and not two labels.
        sheet: As for `read_samples`.
        decimal: As for `read_samples`.
        row_names: As for `read_samples`.

    Returns:
        All its columns, typed as by `read_samples`. A row is named by its line, or by R's name for it.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "il6.csv")).write_text("donor;il6\\nA;7,5\\nA;8\\n")
    ...     read_measurements(path)["il6"].to_dict()
    {'line 2': 7.5, 'line 3': 8.0}
    """
    with reading(path, decimal) as file:
        if table_suffix(file) in R_SUFFIXES:
            return read_r_samples(file, sheet)
        cells = sample_cells(*read_records(file, sheet, unmerge=True), row_names)
        return typed_table(cells, dict(enumerate(cells.columns())), decimal, numbers)


def read_data(
    path: AnyPath,
    samples: pd.DataFrame | None = None,
    *,
    only_listed: bool = False,
    feature_column: str | None = None,
    sheet: str | None = None,
    layer: str | None = None,
    decimal: Decimal | None = None,
) -> "Expression | AnnData":
    """Read counts or log expression from delimited text, .xlsx, R's files or .h5ad.

    Args:
        path: The file.
        samples: The sample table. Without it, the samples must be in columns.
        only_listed: Leave out the samples that `samples` does not list, which are otherwise an error.
        feature_column: The column that names the rows. By default the first that can name them.
        sheet: The sheet of a workbook, or the object of an .rda file.
        layer: The assay of a SummarizedExperiment. By default "counts", "exprs" or the only one.
        decimal: The decimal mark, if the numbers could be read in two ways.

    Returns:
        An .h5ad file's AnnData. Any other file gives an `Expression`, as `split_table` does.

    >>> import tempfile
    >>> from pathlib import Path
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "counts.csv")).write_text("gene,Length,a,b\\nNA,900,3,5\\n")
    ...     read_data(path).values.to_dict("index")
    {'NA': {'a': 3.0, 'b': 5.0}}
    """
    if only_listed and samples is None:
        raise InputError("only_listed (--only-listed) needs the sample table that lists them")
    samples = None if samples is None else one_row_each(samples)
    own, notes = None, []
    with reading(path, decimal) as file:
        if table_suffix(file) in R_SUFFIXES:
            content = read_r_data(file, sheet, layer)
        elif layer is not None:
            raise InputError("read_data's layer= is for R's files. For an AnnData, give it to the analysis")
        elif file.suffix.lower() == ".h5ad":
            return _read_anndata(file, samples if only_listed else None, feature_column)
        else:
            records, separator = read_records(file, sheet)
            refuse_export([record.cells for record in records[:10]], samples)
            cells, described, own_cells = data_parts(records, separator)
            records.clear()
            content = measurement_table(cells, samples, feature_column, decimal, described)
            if own_cells is not None and samples is None:
                own = sample_table(own_cells, "sample", None)
            notes, feature_column = cells.notes, None if feature_column is None else content.index.name or ""
    if isinstance(content, Expression):
        content = replace(with_features(content, feature_column), source=file.absolute())
        return content if samples is None else with_samples(content, samples, only_listed)
    expression = split_table(content, samples, only_listed=only_listed, feature_column=feature_column)
    return replace(expression, samples=own, notes=(*notes, *expression.notes), source=file.absolute())


def _read_anndata(path: Path, listed: pd.DataFrame | None, names: str | None) -> "AnnData":
    import anndata

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Repeated names are checked later.
        data = anndata.read_h5ad(path)
        if names is not None:
            data.var = with_names(data.var, None, names).rename(index=str)
            data.uns[FEATURE_COLUMN] = names
        if listed is not None:
            keep = listed_samples(data.obs_names, listed.index)
            data.uns[UNLISTED] = list(data.obs_names[~keep])
            data = data[keep].copy()
    if RESULT_RECORD in data.uns:  # `save` replaces no other kind of .h5ad file.
        data.uns[SOURCE] = str(path.absolute())
    return data


def read_table(
    path: AnyPath, *, numeric: Callable[[str], bool], sheet: str | None = None, decimal: Decimal | None = None
) -> pd.DataFrame:
    """Read any table as it stands, such as a saved topTable, from delimited text, .xlsx or R's files.

    Args:
        path: The file.
        numeric: Says by its name whether a column holds real numbers. The others are text.
        sheet: As for `read_data`.
        decimal: As for `read_data`.

    Returns:
        The file's columns, with numbered rows. Row names become a first column named "".

    >>> import tempfile
    >>> from pathlib import Path
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "top.txt")).write_text("logFC t\\n001 0.5 2\\n")
    ...     read_table(path, numeric=lambda name: name == "logFC").to_dict("list")
    {'': ['001'], 'logFC': [0.5], 't': ['2']}
    """
    with reading(path, decimal) as file:
        if table_suffix(file) not in R_SUFFIXES:
            return plain_table(find_table(*read_records(file, sheet), ragged=False), numeric, decimal)
        frame = read_r_data(file, sheet)
        if not isinstance(frame, pd.DataFrame):
            raise InputError("it holds no data.frame")
        frame = frame.reset_index(drop=isinstance(frame.index, pd.RangeIndex), names="")
        return frame.astype({name: float if numeric(name) else str for name in frame.columns})
