"""The record that marks an AnnData as a cube."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytepool.errors import InputError
from cytepool.storage.h5ad_tables import restored, storable, table_record
from cytepool.storage.json_values import from_json, to_json
from cytepool.storage.marks import CUBE_RECORD

if TYPE_CHECKING:
    from anndata import AnnData

FORMAT_VERSION = 2
"""Format 2 adds the exact tables, and the numbers of cells of the profiles that `select` removed."""

_LABELS = ("sample_column", "cell_type_column")
_COLUMN_LISTS = ("averaged_columns", "lost_columns")


def is_saved_cube(data: "AnnData") -> bool:
    """Whether an AnnData came from `Cube.to_anndata` or from a file that `Cube.save` wrote.

    >>> import anndata
    >>> is_saved_cube(anndata.AnnData())
    False
    """
    return CUBE_RECORD in data.uns


def as_anndata(fields: Mapping[str, Any], n_cells: pd.DataFrame | None, *, for_file: bool) -> "AnnData":
    """A cube's fields with the record from which it comes back whole.

    For a file, `obs` and `var` are what the format can hold, and the record has their exact names and types.
    It has `n_cells` too, which then outlasts a profile that another tool removes.
    """
    from anndata import AnnData

    profiles, features = fields["profiles"], fields["features"]
    exact = {name: fields[name] for name in (*_LABELS, *_COLUMN_LISTS)} | {"all_n_cells": n_cells}
    exact["removed_samples"] = fields["removed_samples"]
    obs, var = map(storable if for_file else pd.DataFrame.copy, (profiles, features))
    if for_file:
        exact |= {"profiles": table_record(profiles, obs), "features": table_record(features, var)}
    arrays: dict[str, Any] = {}
    record = {
        "format_version": FORMAT_VERSION,
        **{name: obs.columns[list(profiles).index(fields[name])] for name in _LABELS},
        "unlabelled_cells": fields["unlabelled_cells"],
        "exact": to_json(exact, arrays),
        "arrays": arrays,
    }
    return AnnData(fields["counts"] if for_file else fields["counts"].copy(), obs, var, {CUBE_RECORD: record})


def recorded_labels(record: Mapping[str, Any]) -> tuple[str, str]:
    """The columns of `obs` that name a saved cube's samples and its cell types."""
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"This cube was saved in format {record['format_version']}, and this release of cytepool reads "
            f"formats up to {FORMAT_VERSION}. Upgrade cytepool to read it"
        )
    return str(record["sample_column"]), str(record["cell_type_column"])


def recorded_fields(record: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """What a record adds to the `fields` of `Cube` that were read from its AnnData."""
    exact = from_json(record["exact"], record["arrays"]) if "exact" in record else record
    found: dict[str, Any] = {name: tuple(map(str, exact[name])) for name in _COLUMN_LISTS}
    found["unlabelled_cells"] = int(record["unlabelled_cells"])
    found["all_n_cells"] = exact.get("all_n_cells")
    if tuple(fields[name] for name in _LABELS) != recorded_labels(record):
        return found
    found |= {name: restored(fields[name], exact[name]) for name in ("profiles", "features") if name in exact}
    labels = {name: exact[name] for name in _LABELS if exact[name] in found.get("profiles", ())}
    found["removed_samples"] = tuple(exact.get("removed_samples", ()))
    return found | labels
