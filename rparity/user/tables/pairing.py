"""Find the same rows and columns in two tables."""

from functools import reduce

import numpy as np
import pandas as pd

from cytepool.errors import InputError, listing
from rparity.user.tables.pairs import DEFAULT_DF_METHOD, Pair
from rparity.user.tables.reading import FRACTIONS, MODEL, TOP_TABLE, SavedTable, letters

_CELL_TYPE_COLUMNS = ("cell_type", "assay")


def pair_tables(r: SavedTable, ours: SavedTable) -> Pair:
    """Both tables by the names of their rows, with R's columns under the names that cytepool's have."""
    if r.kind != ours.kind:
        raise InputError(f"{r.name} is {r.kind}, and {ours.name} is {ours.kind}")
    r_keys, our_keys = _model_keys(r, ours) if r.kind == MODEL else _gene_keys(r, ours)
    spelling = {letters(column): column for column in ours.numbers}
    all_r = _by_row(r, r_keys).rename(columns=lambda column: spelling.get(letters(column), column))
    methods = ours.labels.get("df_method")
    pair = Pair(
        kind=r.kind,
        all_r=all_r,
        all_ours=_by_row(ours, our_keys),
        mixed=r.kind == FRACTIONS or "z.std" in r.numbers or "F.std" in r.numbers or methods is not None,
        default_test=methods is not None and bool((methods == DEFAULT_DF_METHOD).any()),
        other_columns=tuple(
            [column for column in table.labels if column and column not in {key.name for key in keys}]
            for table, keys in ((r, r_keys), (ours, our_keys))
        ),
    )
    if pair.r.empty or pair.errors.empty:
        what = "no gene has a p-value" if r.kind == TOP_TABLE else "no row has a result of the same name"
        raise InputError(f"{what} in both {r.name} and {ours.name}")
    if ("F" in pair.r and "t" in pair.ours) or ("t" in pair.r and "F" in pair.ours):
        raise InputError(
            "one table is an F-test of several coefficients, and the other a t-test of one. "
            "topTable tests all coefficients at once unless `coef` names one"
        )
    return pair


def _gene_keys(r: SavedTable, ours: SavedTable) -> tuple[list[pd.Series], list[pd.Series]]:
    """Each table's columns of any cell types, and of the genes' names."""
    r_names, our_names = _shared_names(r, ours)
    r_types, our_types = _cell_types(r), _cell_types(ours)
    if r_types is not None and our_types is not None:
        return [r_types, r_names], [our_types, our_names]
    if any(types is not None and types.nunique() > 1 for types in (r_types, our_types)):
        raise InputError("one table has several cell types, and the other has no cell_type or assay column")
    return [r_names], [our_names]


def _model_keys(r: SavedTable, ours: SavedTable) -> tuple[list[pd.Series], list[pd.Series]]:
    """The columns of text that both have, or else the row names. R names models as its script does."""
    shared = [name for name in ours.labels if name and name in r.labels]
    if shared:
        return [_levels(r.labels[name]) for name in shared], [_levels(ours.labels[name]) for name in shared]
    if all({"npar", "BIC"} <= set(table.numbers) for table in (r, ours)):
        return [_levels(r.numbers["npar"])], [_levels(ours.numbers["npar"])]
    r_names, our_names = _shared_names(r, ours)
    return [r_names], [our_names]


def _levels(column: pd.Series) -> pd.Series:
    """Labels that are the same in R and in Python, whether missing or whole numbers."""
    return column.astype(str).replace({"NA": "", "nan": "", "None": ""}).str.removesuffix(".0")


def _cell_types(table: SavedTable) -> pd.Series | None:
    return next((table.labels[name] for name in _CELL_TYPE_COLUMNS if name in table.labels), None)


def _shared_names(r: SavedTable, ours: SavedTable) -> tuple[pd.Series, pd.Series]:
    """R's names can be its row names or any column. Ours are the first column, or else an annotation."""
    r_columns = [column for name, column in r.labels.items() if name not in _CELL_TYPE_COLUMNS]
    our_columns = [column for name, column in ours.labels.items() if name not in _CELL_TYPE_COLUMNS]
    for table, columns in ((r, r_columns), (ours, our_columns)):
        if not columns:
            raise InputError(f"{table.name} has no column that names its rows: save it with its row names")
    for our_names in our_columns:
        known = set(our_names) - {""}
        shared = [0 if _is_row_number(column) else len(known.intersection(column)) for column in r_columns]
        r_names = r_columns[int(np.argmax(shared))]
        if max(shared) > min(len(known), r_names.nunique()) / 2:
            return r_names, our_names
    raise InputError(
        f"the tables share too few gene names: {r.name} has {listing(r_columns[0], 3)}, "
        f"and {ours.name} has {listing(our_columns[0], 3)}"
    )


def _is_row_number(names: pd.Series) -> bool:
    return names.name == "" and names.tolist() == [str(row + 1) for row in range(len(names))]


def _by_row(table: SavedTable, keys: list[pd.Series]) -> pd.DataFrame:
    """The rows that have results. Genes that share a name are told apart by their order of expression."""
    numbers = table.numbers.dropna(how="all", subset=["P.Value"] if table.kind == TOP_TABLE else None)
    names = reduce(lambda joined, key: joined + ": " + key, keys)
    by = [column for column in ("AveExpr", "P.Value", "Residuals") if column in numbers]
    ordered = names[numbers.sort_values(by, kind="stable").index]
    copy = ordered.groupby(ordered).cumcount()
    unique = ordered.where(copy == 0, ordered + " (" + (copy + 1).astype(str) + ")")
    return numbers.set_axis(pd.Index(unique[numbers.index], name="gene"))
