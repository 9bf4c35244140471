"""A result in an .h5ad file. stored_records.py says what the record holds, and stored_values.py how."""

import json
import os
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cytepool.errors import InputError
from cytepool.files.saving import AnyPath
from cytepool.results.result import Result
from cytepool.results.stored_records import Record, part_record, stored_dropped
from cytepool.results.stored_values import decode, encode

if TYPE_CHECKING:
    from anndata import AnnData

RECORD = "cytepool_result"
"""The key of the record in `uns`."""

FORMAT_VERSION = 1

_LAYERS = ("weights", "detected")


def as_anndata(result: Result[Any]) -> "AnnData":
    """The result's record, and for a bulk study its values, weights and labels where other tools look."""
    from anndata import AnnData

    data = next(iter(result.parts.values())).data
    matrices = {"X": data.values, **{name: getattr(data, name) for name in _LAYERS}}
    matrices = {name: each for name, each in matrices.items() if np.ndim(each) == 2 and not result.cell_types}
    record = {
        "analysis": result.analysis,
        "versions": result.versions,
        "options": result.options,
        "left_out": stored_dropped(result._left_out),
        "all_samples": data.all_samples,
        "parts": [part_record(part) for part in result.parts.values()],
    }
    arrays = dict(matrices)
    text = json.dumps(encode(record, arrays), separators=(",", ":"))
    others = {name: array for name, array in arrays.items() if name not in matrices}
    uns = {RECORD: {"format_version": FORMAT_VERSION, "record": text, "arrays": others}}
    if not matrices:
        return AnnData(uns=uns)
    return AnnData(matrices.pop("X"), _plain(data.samples), _plain(data.annotation), uns, layers=matrices)


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    """A copy for other tools, under names that an .h5ad can hold. The record has the exact table."""
    table = table.rename(columns=lambda name: str(name).replace("/", "_") or "_")
    names = pd.Series([str(name) for name in table.index])
    repeats = names.groupby(names).cumcount()
    return table.loc[:, ~table.columns.duplicated()].set_axis(
        names.where(repeats == 0, names + " #" + repeats.astype(str))
    )


def holds_result(path: AnyPath) -> bool:
    """Whether a file is a saved result."""
    import h5py

    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r") as file:
        return f"uns/{RECORD}" in file


def read_record(path: AnyPath) -> Record:
    """What `as_anndata` stored. Only JSON and arrays are read, so a file cannot run code."""
    import h5py
    from anndata import io

    read_elem: Any = io.read_elem  # It is annotated with all that a file could hold.
    os.stat(path)  # HDF5 words a missing file badly.
    if not holds_result(path):
        raise InputError(
            "it is not a file that result.save wrote. Read a cube with Cube.load, and data with "
            "files.read_data"
        )
    with h5py.File(path, "r") as file:
        stored = file[f"uns/{RECORD}"]
        if (version := read_elem(stored["format_version"])) > FORMAT_VERSION:
            raise InputError(
                f"it was saved in format {version}, and this release of cytepool reads formats up to "
                f"{FORMAT_VERSION}. Upgrade cytepool to read it"
            )
        places = {"X": "X", **{name: f"layers/{name}" for name in _LAYERS}}
        arrays = {name: read_elem(file[place]) for name, place in places.items() if place in file}
        return decode(json.loads(read_elem(stored["record"])), arrays | read_elem(stored["arrays"]))
