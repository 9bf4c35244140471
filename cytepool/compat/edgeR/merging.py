"""One table of counts from several files, or from several runs of a sample: `readDGE` and `sumTechReps`."""

import re
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.compat.arguments import as_factor, per_sample_labels, table_of
from cytepool.compat.inputs import count_data
from cytepool.compat.objects import DGEList
from cytepool.errors import InputError, listing, quoted
from cytepool.formula import level_label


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
        files: The files' names, or a table of samples with the column `files`. A file may be compressed.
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
    samples.index = pd.Index(names).rename(None)
    if not len(samples) or samples.index.has_duplicates:
        raise InputError(
            f"Give one or more files, with a different label for each. They are {listing(names)}"
        )
    if len(columns) != 2:
        raise InputError(f"columns must be two columns, for the genes and their counts, got {columns!r}")
    options = {
        "header": 0 if header else None,
        "sep": sep or r"\s+",
        "skiprows": skip,
        "comment": comment_char or None,
    }
    read = [_read_counts(Path(path or "", file), columns, options) for file in samples["files"]]
    genes = read[0].index
    for each in read:
        genes = genes if each.index.equals(genes) else genes.union(each.index, sort=False)
    counts = np.array([each.reindex(genes, fill_value=0).to_numpy() for each in read])
    if group is not None or "group" not in samples:
        samples["group"] = as_factor(["1"] * len(samples) if group is None else group, samples.index, "group")
    samples["lib.size"], samples["norm.factors"] = stats.total_counts(counts), 1.0
    if len(tallies := genes[genes.str.match("_|total$", case=False)]):
        warnings.warn(
            f"The rows {listing(tallies)} look like summaries, and count as genes, as in R", stacklevel=2
        )
    return DGEList.from_fields(counts=pd.DataFrame(counts.T, genes, samples.index), samples=samples)


def _read_counts(file: Path, columns: Any, options: dict[str, Any]) -> pd.Series:
    """One file's counts, by gene."""
    try:
        names = list(pd.read_csv(file, nrows=1, encoding="utf-8-sig", **options).columns)
        places = [names.index(each) if each in names and isinstance(each, str) else each for each in columns]
        places = [
            place if isinstance(each, str) else place - 1 for place, each in zip(places, columns, strict=True)
        ]
        if any(place not in range(len(names)) for place in places):
            raise InputError(f"it has no columns {listing(columns)}, only {listing(names)}. Is sep right?")
        gene, count = (names[int(place)] for place in places)
        table = pd.read_csv(
            file, encoding="utf-8-sig", dtype={gene: object}, na_filter=False, low_memory=False, **options
        )
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{file} cannot be read: {error}") from None
    genes, counts = (
        pd.Index(table[gene]).rename(None),
        pd.to_numeric(table[count], errors="coerce").to_numpy(),
    )
    if not len(genes):
        raise InputError(f"{file} has no row of counts")
    if not (is_count := np.isfinite(counts) & (counts >= 0)).all():
        row = is_count.argmin()
        raise InputError(f"{file} has {quoted(table[count].iloc[row])} as the count of {quoted(genes[row])}")
    if genes.has_duplicates:
        raise InputError(f"{file} lists {listing(genes[genes.duplicated()].unique())} more than once")
    if options["header"] == 0 and count.isdecimal():
        warnings.warn(
            f"The first line of {file} was read as a header, but looks like a gene. Pass header=False",
            stacklevel=3,
        )
    return pd.Series(counts, genes)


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
    data = count_data(x)
    columns = data.table.columns
    labels = per_sample_labels(columns if ID is None else ID, columns, "ID")
    first = np.flatnonzero(~labels.duplicated())
    names = pd.Index([level_label(label) for label in labels.iloc[first]])
    counts = pd.DataFrame(stats.sum_replicates(data.values, labels).T, data.table.index, names, copy=False)
    if not isinstance(x, DGEList):
        return counts
    result = x.copy(counts=data.table[:0])._take(None, first)
    samples = table_of(x.samples, columns, "samples", "samples")
    result.counts, result.samples.index = counts, names
    result.samples["lib.size"] = stats.sum_replicates(samples[["lib.size"]], labels)
    result.samples["norm.factors"] = stats.average_replicates(samples[["norm.factors"]].T, labels)[0]
    return result
