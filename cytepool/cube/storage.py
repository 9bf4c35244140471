"""The record that marks an AnnData as a cube."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cytepool.errors import InputError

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


def holds_cube(path: Path) -> bool:
    """Whether a file is a saved cube, without reading its values."""
    import h5py

    with suppress(OSError), h5py.File(path, "r") as file:
        return f"uns/{RECORD}" in file
    return False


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
