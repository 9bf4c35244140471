"""Read a data file or a sample table, in any supported format."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from cytepool.errors import InputError
from cytepool.files.expression import Expression, split_table
from cytepool.files.grids import read_grid
from cytepool.files.matching import identifier_position, match_samples
from cytepool.files.r_objects import read_r_data, read_r_samples
from cytepool.files.tables import measurement_table, plain_table, sample_table
from cytepool.formula import level_label
from cytepool.messages import listing

if TYPE_CHECKING:
    from anndata import AnnData

_CONVERT_FIRST = {
    ".xls": "save it as .xlsx or CSV",
    ".ods": "save it as .xlsx or CSV",
    ".zip": "unpack it first",
    ".rdata": "load it in R and save the one object with saveRDS()",
    ".rda": "load it in R and save the one object with saveRDS()",
}


@contextmanager
def _reading(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Turn whatever goes wrong with a file into an `InputError` that names it."""
    file = Path(path)
    try:
        if file.suffix.lower() in _CONVERT_FIRST:
            raise InputError(f"this format is not supported: {_CONVERT_FIRST[file.suffix.lower()]}")
        yield file
    except MemoryError:
        raise
    except UnicodeDecodeError:
        raise InputError(
            f"Cannot read {file}: it is not UTF-8 text. On Windows, Excel's plain CSV and Unicode Text are "
            'not: save it as "CSV UTF-8" or as .xlsx'
        ) from None
    except Exception as error:  # On a damaged file, each format's library raises kinds of its own.
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"Cannot read {file}: {reason}") from error


def read_samples(path: str | os.PathLike[str], *, sample_column: str | None = None) -> pd.DataFrame:
    """Read a sample table from delimited text, .xlsx or .rds.

    The index is the text of `sample_column`, by default the first column. The other columns are typed
    as R types them, except that numbers with leading zeros stay text.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "samples.csv")).write_text("id;rin\\n001;7,5\\n002;8\\n")
    ...     read_samples(path).to_dict()
    {'rin': {'001': 7.5, '002': 8.0}}
    """
    with _reading(path) as file:
        if file.suffix.lower() == ".rds":
            samples = _indexed(read_r_samples(file), sample_column)
        else:
            samples = sample_table(read_grid(file, ragged=True), sample_column)
        if not samples.index.is_unique:
            raise InputError(
                f"the sample names {listing(samples.index[samples.index.duplicated()].unique())} are in "
                "more than one row. If another column names the samples, pass it as the sample column "
                "(--sample-column)"
            )
    return samples


def _indexed(frame: pd.DataFrame, sample_column: str | None) -> pd.DataFrame:
    if sample_column is None and not isinstance(frame.index, pd.RangeIndex):
        return frame
    is_unique = [column.is_unique for _, column in frame.items()]
    name = frame.columns[identifier_position(list(frame.columns), is_unique, sample_column)]
    return frame.drop(columns=name).set_axis(pd.Index(map(level_label, frame[name]), name=name))


def read_data(path: str | os.PathLike[str], samples: pd.DataFrame | None = None) -> "Expression | AnnData":
    """Read counts or log expression from delimited text, .xlsx, .rds or .h5ad.

    An .h5ad file gives its AnnData. Anything else gives an `Expression`, which `split_table` has
    oriented and split with the help of `samples`. Without `samples`, the samples must be in columns.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "counts.csv")).write_text("gene,Length,a,b\\nNA,900,3,5\\n")
    ...     read_data(path).values.to_dict("index")
    {'NA': {'a': 3.0, 'b': 5.0}}
    """
    with _reading(path) as file:
        if file.suffix.lower() == ".h5ad":
            import anndata

            return anndata.read_h5ad(file)
        is_r = file.suffix.lower() == ".rds"
        content = read_r_data(file) if is_r else measurement_table(read_grid(file, ragged=False))
    if isinstance(content, pd.DataFrame):
        return split_table(content, samples)
    return content if samples is None else _respelt(content, samples)


def read_table(path: str | os.PathLike[str], *, numeric: Callable[[str], bool]) -> pd.DataFrame:
    """Read any table as it stands, such as a saved topTable, from delimited text, .xlsx or .rds.

    Columns whose name `numeric` accepts are real numbers, and the others are text. The rows are numbered,
    and row names become a first column named "".

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "top.txt")).write_text("logFC t\\n001 0.5 2\\n")
    ...     read_table(path, numeric=lambda name: name == "logFC").to_dict("list")
    {'': ['001'], 'logFC': [0.5], 't': ['2']}
    """
    with _reading(path) as file:
        if file.suffix.lower() != ".rds":
            return plain_table(read_grid(file, ragged=False), numeric)
        frame = read_r_data(file)
        if not isinstance(frame, pd.DataFrame):
            raise InputError("it holds no data.frame")
        frame = frame.reset_index(drop=isinstance(frame.index, pd.RangeIndex), names="")
        return frame.astype({name: float if numeric(name) else str for name in frame.columns})


def _respelt(expression: Expression, samples: pd.DataFrame) -> Expression:
    """The expression with its samples named as in `samples`."""
    names = samples.index[match_samples(expression.values.columns, samples.index)]
    axes = {"values": 1, "weights": 1, "samples": 0, "library_sizes": 0, "norm_factors": 0}
    present = ((field, getattr(expression, field)) for field in axes)
    return replace(
        expression,
        **{field: part.set_axis(names, axis=axes[field]) for field, part in present if part is not None},
    )
