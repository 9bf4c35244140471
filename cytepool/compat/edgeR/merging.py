"""One table of counts from several files, or from several runs of a sample: `readDGE` and `sumTechReps`."""

import lzma
import re
import warnings
import zlib
from collections.abc import Iterable
from itertools import filterfalse, islice
from operator import itemgetter, length_hint
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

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

_OPEN_QUOTE = 'a line opens a quote (") and does not close it'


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
    paths = [Path(path or "", file) for file in samples["files"]]
    genes, counts = _merged((file, *_read_counts(file, columns, header, skip, marks)) for file in paths)
    if group is not None or "group" not in samples:
        samples["group"] = groups_of(group, samples.index)
    samples["lib.size"], samples["norm.factors"] = stats.total_counts(counts), 1.0
    if tallies := [gene for gene in genes.tolist() if gene[:1] == "_" or gene.lower() == "total"]:
        warnings.warn(
            f"The rows {listing(tallies)} look like summaries and not genes. As in R, they are kept and "
            "add to the library sizes. Leave them out with subset(keep, keep_lib_sizes=False)",
            stacklevel=2,
        )
    table = pd.DataFrame(counts.T, genes, samples.index, copy=False)
    return DGEList.from_fields(counts=table, samples=samples)


def _merged(files: Iterable[tuple[Path, Labels, Floats]]) -> tuple[pd.Index, NDArray[Any]]:
    """The genes of all the files, and the counts as files by genes: integers if they are whole."""
    genes, found = pd.Index([], dtype=object), []
    for file, names, own in files:
        places: Any = slice(len(names))
        if not np.array_equal(names, genes.to_numpy()):
            if (is_new := (places := genes.get_indexer(names)) < 0).any():
                codes, new = pd.factorize(names[is_new])
                places[is_new] = len(genes) + codes
                genes = pd.Index(np.append(genes, new), dtype=object)
            if len(repeated := genes[np.flatnonzero(np.bincount(places) > 1)]):
                raise InputError(f"{file} cannot be read: it lists {listing(repeated)} more than once")
        found.append((places, own))
    is_whole = all(own.max() < 2**53 and (own == np.rint(own)).all() for _, own in found)
    counts = np.zeros((len(found), len(genes)), np.int64 if is_whole else np.float64)
    for row, (places, own) in zip(counts, found, strict=True):
        row[places] = own
    return pd.Index(genes.to_numpy()), counts


def _read_counts(
    file: Path, columns: Any, header: bool, skip: int, marks: dict[str, Any]
) -> tuple[Labels, Floats]:
    """One file's genes, and their counts."""
    opened = getattr(COMPRESSIONS.get(file.suffix.lower()), "open", open)
    try:
        with opened(file.expanduser(), "rt", encoding="utf-8-sig") as stream:
            lines = list(filterfalse(str.isspace, islice(stream, skip, None)))
        headings, lines = _first_row(lines, marks) if header else (_first_row(lines, marks)[0], lines)
        if (width := len(_first_row(lines, marks)[0])) - len(headings) not in (0, 1):
            raise InputError(
                f"its first row has {len(headings)} cells, and the next {width}. If that row is a title or a "
                "comment, pass skip or comment_char"
            )
        places: dict[Any, int] = {number + 1: number for number in range(len(headings))}
        places |= {name: headings.index(name) for name in headings if header}
        if len({places[column] for column in columns if column in places}) < 2:
            raise InputError(f"it has no columns {listing(columns)}, only {listing(headings)}. Is sep right?")
        # As in R, a first column without a heading is not counted.
        of_genes, of_counts = (places[column] + width - len(headings) for column in columns)
        genes, counts = itemgetter(of_genes, of_counts)(_columns(lines, width, of_counts, marks))
        if not (is_count := np.isfinite(counts) & (counts >= 0)).all():
            row = is_count.argmin()
            raise InputError(f"it has {counts[row]:g} as the count of {quoted(genes[row])}")
    except (OSError, ValueError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{file} cannot be read: {error}") from None
    if header and headings[places[columns[1]]].isdecimal():
        warnings.warn(
            f"The first line of {file} was read as a header, but looks like a gene. Pass header=False",
            stacklevel=5,
        )
    return genes, counts


def _first_row(lines: list[str], marks: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The cells of the first row, and the lines after it."""
    unread = iter(lines)
    cells = _parsed(unread, object, marks, max_rows=1).tolist()
    if not cells:
        raise InputError("it has no row of counts")
    _require_one_line(cells)
    return cells, list(unread)


def _columns(lines: list[str], width: int, of_counts: int, marks: dict[str, Any]) -> list[NDArray[Any]]:
    """The columns of a table, which are text but for one."""
    unread, kinds = (
        iter(lines),
        [(str(place), float if place == of_counts else object) for place in range(width)],
    )
    try:
        rows = _parsed(unread, kinds, marks)
    except ValueError as error:
        read = lines[: len(lines) - length_hint(unread)]
        if "".join(read).count('"') % 2:
            raise InputError(_OPEN_QUOTE) from None
        line = quoted(read[-1].removesuffix("\n"))
        if "convert" in str(error):
            raise InputError(f"the count in its line {line} is not a number") from None
        raise InputError(f"its first row of counts has {width} cells, but its line {line} does not") from None
    for name, kind in kinds:
        _require_one_line(rows[name].tolist() if kind is object else [])
    return [rows[name].copy() for name, _ in kinds]


def _parsed(
    lines: Iterable[str], kinds: Any, marks: dict[str, Any], max_rows: int | None = None
) -> NDArray[Any]:
    with warnings.catch_warnings(action="ignore"):  # Of comments and empty files.
        return np.loadtxt(lines, kinds, quotechar='"', ndmin=1, max_rows=max_rows, **marks)


def _require_one_line(cells: list[str]) -> None:
    if "\n" in "".join(cells):
        raise InputError(_OPEN_QUOTE)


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
