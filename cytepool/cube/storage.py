"""A cube in an .h5ad file: the record that marks it, and writing it without changing a column."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytepool.errors import InputError
from cytepool.formula import sorted_levels
from cytepool.messages import listing

if TYPE_CHECKING:
    from anndata import AnnData

RECORD = "cytepool_cube"
"""The key of the record in `uns`."""

FORMAT_VERSION = 1


def is_saved_cube(data: "AnnData") -> bool:
    """Whether an AnnData came from `Cube.to_anndata` or from a file that `Cube.save` wrote.

    >>> import anndata
    >>> is_saved_cube(anndata.AnnData())
    False
    """
    return RECORD in data.uns


def record(fields: Mapping[str, Any]) -> dict[str, Any]:
    """What `uns` must hold for a cube with these fields to come back whole."""
    entries = {
        "format_version": FORMAT_VERSION,
        "sample_column": fields["sample_column"],
        "cell_type_column": fields["cell_type_column"],
        "unlabelled_cells": fields["unlabelled_cells"],
        "averaged_columns": list(fields["averaged_columns"]),
        "lost_columns": list(fields["lost_columns"]),
    }
    return {RECORD: entries}


def recorded_fields(entries: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `Cube` that a record holds."""
    if entries["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"This cube was saved in format {entries['format_version']}, and this release of cytepool reads "
            f"formats up to {FORMAT_VERSION}. Upgrade cytepool to read it"
        )
    return {
        "sample_column": str(entries["sample_column"]),
        "cell_type_column": str(entries["cell_type_column"]),
        "unlabelled_cells": int(entries["unlabelled_cells"]),
        "averaged_columns": tuple(map(str, entries["averaged_columns"])),
        "lost_columns": tuple(map(str, entries["lost_columns"])),
    }


def write_h5ad(data: "AnnData", path: str | PathLike[str], source: Path | None) -> None:
    """Write atomically, and not over `source`.

    AnnData's own writer would turn text into categories, in an order that is not R's.
    """
    import h5py
    from anndata import AnnData
    from anndata.io import write_elem

    from cytepool.files import atomic_path

    if Path(path).suffix != ".h5ad":
        raise InputError(f"A cube is saved as .h5ad, so its name must end in that, got '{path}'")
    stored = AnnData(data.X, _storable(data.obs), _storable(data.var), data.uns)
    with atomic_path(path, inputs=[source] if source else []) as temporary, h5py.File(temporary, "w") as file:
        write_elem(file, "/", stored)


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """The table in the types that every release of anndata writes and reads."""
    if nested := [name for name in table.columns if "/" in str(name)]:
        raise InputError(f"An .h5ad file cannot hold a column with '/' in its name: rename {listing(nested)}")
    columns = {str(name): _storable_column(column) for name, column in table.items()}
    index = table.index.astype(object)
    if index.name in columns:
        index = index.rename(None)
    return pd.DataFrame(columns, index=table.index).set_axis(index)


def _storable_column(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "mM":  # The format has no dates. Formulas read them as days, so store those.
        elapsed = column if column.dtype.kind == "m" else column.dt.tz_localize(None) - pd.Timestamp(0)
        return elapsed / pd.Timedelta(days=1)
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        column = column.convert_dtypes()
    if column.dtype.kind in "biuf":
        return column.astype(float) if isinstance(column.dtype, pd.Float64Dtype | pd.Float32Dtype) else column
    if not isinstance(column.dtype, pd.CategoricalDtype):
        text = column.map(str, na_action="ignore").astype(object)
        if text.notna().all():
            return text
        column = text.astype(pd.CategoricalDtype(sorted_levels(text)))
    levels = column.cat.categories
    if levels.dtype.kind in "biuf":
        return column
    return column.cat.rename_categories(pd.Index(levels.astype(str), dtype=object))
