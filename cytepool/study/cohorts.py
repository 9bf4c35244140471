"""Line up the tables of several studies, row by row."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cytepool.arrays import Floats, Integers
from cytepool.errors import InputError, listing, quoted
from cytepool.study.gene_sets import as_text

_FEW = 0.1
"""A table that shares less of its features with the others, and they with it, names them in another way."""


class Cohorts(NamedTuple):
    """Several studies' estimates of the same tests.

    Attributes:
        names: The studies.
        rows: A row for each test, indexed by feature, with its `cell_type` if the tables have one.
        estimates: (n_studies, n_tests) NaN where a study has none.
        standard_errors: Likewise.
        df: Their degrees of freedom. Infinite for a table without that column.
    """

    names: list[Any]
    rows: pd.DataFrame
    estimates: Floats
    standard_errors: Floats
    df: Floats


def aligned_cohorts(tables: Mapping[Any, pd.DataFrame]) -> Cohorts:
    """The `logFC`, `SE` and `df` of each table, matched by feature and cell type."""
    if not (isinstance(tables, Mapping) and all(isinstance(each, pd.DataFrame) for each in tables.values())):
        raise TypeError("tables must map each study's name to its table, as in {'a': result.top_table(coef)}")
    if len(tables) < 2:
        raise InputError(f"A meta-analysis needs the tables of at least two studies, got {len(tables)}")
    numbers = [_numbers(name, table) for name, table in tables.items()]
    names, study = list(tables), np.repeat(np.arange(len(tables)), [len(each) for each in tables.values()])
    codes, features = as_text(np.concatenate([_features(name, table) for name, table in tables.items()]))
    _require_overlap(names, study, codes, features, "genes", _FEW)
    type_codes, cell_types = _cell_types(tables, study)
    test, keys = pd.factorize(type_codes * len(features) + codes)
    rows = pd.DataFrame(index=pd.Index(features[keys % len(features)].to_numpy(), name="feature"))
    if cell_types is not None:
        rows["cell_type"] = cell_types[keys // len(features)].to_numpy()
    places = study * len(rows) + test
    if (repeated := np.bincount(places)[places] > 1).any():
        first = study[repeated][0]
        examples = listing(features[codes[repeated & (study == first)]].unique(), 4)
        raise InputError(
            f"{quoted(names[first])} has several rows for {examples}, which cannot be matched to the other "
            "studies'. Give the genes distinct names"
        )
    aligned = np.full((3, len(names) * len(rows)), np.nan)
    aligned[:, places] = np.hstack(numbers)
    return Cohorts(names, rows, *aligned.reshape(3, len(names), -1))


def _numbers(name: Any, table: pd.DataFrame) -> Floats:
    """(3, n_rows) the estimates, their standard errors and their degrees of freedom."""
    if "F" in table and "logFC" not in table:
        raise InputError(
            f"{quoted(name)} holds F-tests, which have no single estimate to pool. Test one coefficient"
        )
    table = table if "df" in table else table.assign(df=np.inf)
    for column in ("logFC", "SE", "df"):
        if column not in table or table[column].dtype.kind not in "iuf":
            cure = " In a table from R, it is logFC / t" if column == "SE" and "t" in table else ""
            if "log2FoldChange" in table or "lfcSE" in table:
                cure = " From DESeq2, before lfcShrink, rename log2FoldChange to logFC and lfcSE to SE"
            raise InputError(f"{quoted(name)} has no column of numbers named {column}.{cure}")
    if table.empty:
        raise InputError(f"{quoted(name)} has no rows")
    if "coef" in table and table["coef"].nunique() > 1:
        raise InputError(
            f"{quoted(name)} holds the tests {listing(table['coef'].unique())}: keep the rows of one (--coef)"
        )
    values = table[["logFC", "SE", "df"]].to_numpy(np.float64, na_value=np.nan).T
    if (wrong := np.isinf(values[:2]).any(axis=0) | (values[1] <= 0)).any():
        raise InputError(
            f"{quoted(name)} needs a finite logFC and a positive SE, but {quoted(table.index[wrong][0])} has "
            f"{values[0, wrong][0]:g} and {values[1, wrong][0]:g}"
        )
    if (wrong := ~(values[2] > 0) & ~np.isnan(values[0] + values[1])).any():
        raise InputError(f"{quoted(name)} needs a positive df for {quoted(table.index[wrong][0])}")
    return values


def _features(name: Any, table: pd.DataFrame) -> Any:
    index = table.index
    if index.dtype.kind in "iu" and "feature" in table:
        index = pd.Index(table["feature"])
    elif isinstance(index, pd.MultiIndex) or _has_names_in_a_column(table):
        raise InputError(
            f"{quoted(name)} must be indexed by gene alone, as top_table's tables are. Use set_index on its "
            "column of names"
        )
    if index.hasnans:
        raise InputError(f"{quoted(name)} has a row without a gene's name")
    return np.asarray(index, dtype=object)


def _has_names_in_a_column(table: pd.DataFrame) -> bool:
    """Whether the rows are only numbered, as when read without an index, and a column could name them."""
    is_numbered = table.index.dtype.kind in "iu" and table.index.max() == len(table) - 1
    return is_numbered and any(column.dtype.kind in "Oi" and column.is_unique for _, column in table.items())


def _cell_types(tables: Mapping[Any, pd.DataFrame], study: Integers) -> tuple[Integers, pd.Index | None]:
    """Each row's code, and the cell types if there are any."""
    cubes = [name for name, table in tables.items() if "cell_type" in table]
    if not cubes:
        return np.zeros(len(study), dtype=np.int64), None
    if len(cubes) < len(tables):
        raise InputError(
            f"{listing(cubes)} has cell types and {listing(name for name in tables if name not in cubes)} "
            "has none. Keep the rows of one cell type, and drop the cell_type column"
        )
    codes, names = as_text(np.concatenate([np.asarray(each["cell_type"]) for each in tables.values()]))
    if (codes < 0).any():
        raise InputError(f"{quoted(cubes[study[codes < 0][0]])} has a row without a cell type")
    _require_overlap(cubes, study, codes, names, "cell types", 0)
    return codes, names


def _require_overlap(
    names: list[Any], study: Integers, codes: Integers, labels: pd.Index, kind: str, least: float
) -> None:
    present = np.zeros((len(names), len(labels)), dtype=bool)
    present[study, codes] = True
    counts = present.sum(axis=0)
    for name, own in zip(names, present, strict=True):
        others = counts > own
        if (shared := (own & others).sum()) < max(1, least * min(own.sum(), others.sum())):
            raise InputError(
                f"{quoted(name)} shares only {shared:,} {kind} with the other tables. It has "
                f"{listing(labels[own & ~others][:4])}, and they have {listing(labels[others & ~own][:4])}. "
                "Use the same names in all tables"
            )
