"""One table of counts from several files, or from several runs of a sample: `readDGE` and `sumTechReps`."""

import lzma
import re
import warnings
import zlib
from contextlib import suppress
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats, Labels
from cytepool.compat.arguments import per_sample_labels
from cytepool.compat.inputs import count_data
from cytepool.compat.objects import DGEList, groups_of
from cytepool.errors import InputError, listing, quoted
from cytepool.files.records import COMPRESSIONS
from cytepool.formula import level_label
from cytepool.stats.counts.replicates import are_first
from cytepool.stats.numerics.validation import group_codes


def readDGE(
    files: Any,
    path: str | PathLike[str] | None = None,
    columns: Any = (1, 2),
    group: Any = None,
    labels: Any = None,
    *,
    header: bool = True,
    sep: str = "\t",
    skip: int = 0,
    comment_char: str = "",
) -> DGEList:
    """Read a file of counts for each sample. A gene that a file lacks has the count 0.

    Args:
        files: The files' names, or a table of samples with the column `files`. A file may be compressed
            (.gz, .bz2 or .xz).
        path: The folder that holds them.
        columns: The columns of the genes' names and of the counts: their names or, as in R, their numbers
            from 1.
        group: The group of each sample.
        labels: The samples' names. By default, the files' names without their endings.
        header: Whether the first line names the columns.
        sep: What stands between the columns. "" means any spaces.
        skip: How many lines to pass over first.
        comment_char: The character that starts a comment, such as featureCounts' "#".

    Returns:
        A DGEList, whose genes are in the order in which they first appear.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     _ = Path(folder, "a.csv").write_text("gene,count\\nx,5\\ny,7\\n")
    ...     readDGE(["a.csv"], path=folder, sep=",").counts
       a
    x  5
    y  7
    """
    if isinstance(files, pd.DataFrame):
        if "files" not in files:
            raise InputError(f"A table of samples needs the column 'files', but it has {listing(files)}")
        samples = files.copy()
        names = (
            [str(number + 1) for number in files.index]
            if isinstance(files.index, pd.RangeIndex)
            else files.index
        )
    else:
        samples = pd.DataFrame({"files": [str(each) for each in ([files] if np.ndim(files) == 0 else files)]})
        names = [re.sub(r"\.[^./\\]*$", "", each) for each in samples["files"]]
    if labels is not None:
        names = per_sample_labels(labels, samples.index, "labels", "files")
    samples.index = pd.Index(names, copy=True).rename(None)
    if not len(samples) or samples.index.has_duplicates:
        raise InputError(
            f"Give one or more files, with a different label for each, got {listing(names) or 'none'}"
        )
    if len(columns) != 2:
        raise InputError(f"columns must be two columns, for the genes and their counts, got {columns!r}")
    marks = {"delimiter": sep or None, "comments": comment_char or None}
    read = [_read_counts(Path(path or "", file), columns, header, skip, marks) for file in samples["files"]]
    genes = read[0].index
    for each in read:
        genes = genes if each.index.equals(genes) else genes.union(each.index, sort=False)
    counts = np.array([each.reindex(genes, fill_value=0).to_numpy() for each in read])
    if group is not None or "group" not in samples:
        samples["group"] = groups_of(group, samples.index)
    samples["lib.size"], samples["norm.factors"] = stats.total_counts(counts), 1.0
    if len(tallies := genes[genes.str.match("_|total$", case=False)]):
        warnings.warn(
            f"The rows {listing(tallies)} look like summaries and not genes. As in R, they are kept and "
            "add to the library sizes. Leave them out with subset(keep, keep_lib_sizes=False)",
            stacklevel=2,
        )
    table = pd.DataFrame(counts.T, genes, samples.index, copy=False)
    return DGEList.from_fields(counts=table, samples=samples)


def _read_counts(file: Path, columns: Any, header: bool, skip: int, marks: dict[str, Any]) -> pd.Series:
    """One file's counts, by gene."""
    try:
        headings, cells = _cells(file, header, skip, marks)
        places: dict[Any, int] = {number + 1: number for number in range(len(headings))}
        places |= {name: headings.index(name) for name in headings if header}
        if any(column not in places for column in columns):
            raise InputError(f"it has no columns {listing(columns)}, only {listing(headings)}. Is sep right?")
        # As in R, a first column without a heading is not counted.
        genes, numerals = (cells[:, places[column] - len(headings)] for column in columns)
        genes, counts = pd.Index(genes), _numbers(numerals)
        if not (is_count := np.isfinite(counts) & (counts >= 0)).all():
            row = is_count.argmin()
            raise InputError(f"it has {quoted(numerals[row])} as the count of {quoted(genes[row])}")
        if genes.has_duplicates:
            raise InputError(f"it lists {listing(genes[genes.duplicated()].unique())} more than once")
    except (OSError, ValueError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{file} cannot be read: {str(error).partition('; use `usecols`')[0]}") from None
    if header and headings[places[columns[1]]].isdecimal():
        warnings.warn(
            f"The first line of {file} was read as a header, but looks like a gene. Pass header=False",
            stacklevel=3,
        )
    is_whole = counts.max() < 2**53 and (counts == np.rint(counts)).all()
    return pd.Series(counts.astype(np.int64) if is_whole else counts, genes)


def _numbers(numerals: Labels) -> Floats:
    """NaN for what is no number. Python alone would take 1_000 for one."""
    with suppress(ValueError):
        if "_" not in "".join(numerals.tolist()):
            return numerals.astype(np.float64)
    return np.asarray(pd.to_numeric(numerals, errors="coerce"), dtype=np.float64)


def _cells(file: Path, header: bool, skip: int, marks: dict[str, Any]) -> tuple[list[str], Labels]:
    """The cells of the first row, and those of the rows of counts."""
    opened = getattr(COMPRESSIONS.get(file.suffix.lower()), "open", open)
    with opened(file.expanduser(), "rt", encoding="utf-8-sig") as stream:
        lines = (line for line in islice(stream, skip, None) if not line.isspace())
        read: Any = partial(np.loadtxt, lines, object, quotechar='"', ndmin=2, **marks)
        with warnings.catch_warnings(action="ignore"):  # Of comments and empty files.
            first, cells = read(max_rows=1) if header else None, read()
    if not cells.size:
        raise InputError("it has no row of counts")
    if "\n" in "".join(cells.ravel().tolist()):
        raise InputError('a line opens a quote (") and does not close it')
    headings = list((cells if first is None else first)[0])
    if cells.shape[1] - len(headings) not in (0, 1):
        raise InputError(
            f"its first row has {len(headings)} cells, and the others {cells.shape[1]}. If that row is a "
            "title or a comment, pass skip or comment_char"
        )
    return headings, cells


def sumTechReps(x: Any, ID: Any = None) -> Any:
    """Add up the columns that are technical replicates of one sample.

    Args:
        x: Counts, or a DGEList.
        ID: The sample of each column. By default, the names of the columns.

    Returns:
        A table or a DGEList with a column for each sample, in the order in which they first appear. A
        DGEList's library sizes are added, its factors averaged, and all else is that of the first column.

    >>> sumTechReps([[1, 10, 3]], ID=["b", "a", "b"])
       b   a
    0  4  10
    """
    data = count_data(x, normalized=False)
    genes, columns = data.table.axes
    labels = per_sample_labels(columns if ID is None else ID, columns, "ID")
    codes = group_codes(labels, "ID", len(columns))
    first = np.flatnonzero(are_first(codes))
    names = pd.Index([level_label(label) for label in labels[first]])
    counts = pd.DataFrame(stats.sum_replicates(data.values, codes).T, genes, names, copy=False)
    if not isinstance(x, DGEList):
        return counts
    result = x._take(None, first, counts=counts)
    samples = result.samples
    samples.index = names
    samples["lib.size"] = np.bincount(codes, data.library_sizes)
    samples["norm.factors"] = np.bincount(codes, x.samples["norm.factors"].values) / np.bincount(codes)
    return result
