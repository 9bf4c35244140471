"""A result in an .h5ad file. stored_records.py says what the record holds, and `cytepool.storage` how."""

import os
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cytepool.errors import InputError
from cytepool.files import Expression
from cytepool.files.expression import UNLISTED
from cytepool.files.saving import AnyPath
from cytepool.results.result import Result
from cytepool.results.stored_records import Record, part_record, restored_dropped, stored_dropped
from cytepool.storage.h5ad_tables import storable
from cytepool.storage.json_values import from_json, to_json
from cytepool.storage.marks import RESULT_RECORD, written_as
from cytepool.study.dataset import CELL_RATIO_UNITS, Dataset, Dropped
from cytepool.study.inputs import as_dataset, is_anndata

if TYPE_CHECKING:
    from anndata import AnnData

FORMAT_VERSION = 2
"""Format 2 adds checksums, more kinds of columns, and the methods that came after cytepool 0.2."""

_PLACES = {"X": "X", "weights": "layers/weights", "detected": "layers/detected"}
"""Where a bulk study's matrices are."""

_CHANGED = (
    "another tool has sorted or changed its values since it was saved, so they no longer belong to its fits. "
    "Load the original file, or analyse this one as data: files.read_data reads it"
)


def as_anndata(result: Result[Any]) -> "AnnData":
    """The result's record, and for a bulk study its values, weights and labels where other tools look."""
    from anndata import AnnData

    data = result._first.data
    matrices = {"X": data.values, "weights": data.weights, "detected": data.detected}
    matrices = {name: each for name, each in matrices.items() if np.ndim(each) == 2 and not result.cell_types}
    record = {
        "analysis": result.analysis,
        "versions": result.versions,
        "options": result.options,
        "left_out": stored_dropped(result._left_out),
        "all_samples": data.all_samples,
        "parts": [part_record(part) for part in result.parts.values()],
        "checksums": {name: _checksum(each) for name, each in matrices.items()},
    }
    arrays = dict(matrices)
    text = to_json(record, arrays)
    others = {name: array for name, array in arrays.items() if name not in matrices}
    uns = {RESULT_RECORD: {"format_version": FORMAT_VERSION, "record": text, "arrays": others}}
    if not matrices:
        return AnnData(uns=uns)
    return AnnData(matrices.pop("X"), _plain(data.samples), _plain(data.annotation), uns, layers=matrices)


def _checksum(matrix: Any) -> int:
    return zlib.crc32(np.ascontiguousarray(matrix).data)


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    """A copy for other tools, whose rows have distinct names. The record has the exact table."""
    table = storable(table)
    names = pd.Series(table.index)
    while not names.is_unique:
        repeats = names.groupby(names).cumcount()
        names = names.where(repeats == 0, names + " #" + repeats.astype(str))
    return table.set_axis(names)


def read_record(path: AnyPath) -> Record:
    """What `as_anndata` stored, unless another tool has changed it."""
    import h5py
    from anndata import io

    read_elem: Any = io.read_elem  # It is annotated with all that a file could hold.
    os.stat(path)  # HDF5 words a missing file badly.
    if written_as(Path(path)) != "result":
        raise InputError(
            "it is not a file that result.save wrote. Read a cube with Cube.load, and data with "
            "files.read_data"
        )
    with h5py.File(path, "r") as file:
        stored = read_elem(file[f"uns/{RESULT_RECORD}"])
        matrices = {name: read_elem(file[place]) for name, place in _PLACES.items() if place in file}
        names = [read_elem(file[axis][file[axis].attrs["_index"]]) for axis in ("obs", "var")]
    record = _decoded(stored, matrices)
    if "checksums" in record:
        is_intact = all(_checksum(matrices[name]) == wanted for name, wanted in record["checksums"].items())
    else:
        is_intact = "X" not in matrices or _agrees_with_labels(record["parts"][0], *names)
    if not is_intact:
        raise InputError(_CHANGED)
    return record


def _decoded(stored: Mapping[str, Any], matrices: Mapping[str, Any]) -> Record:
    if (version := stored["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"it was saved in format {version}, and this release of cytepool reads formats up to "
            f"{FORMAT_VERSION}. Upgrade cytepool to read it"
        )
    try:
        return from_json(stored["record"], {**matrices, **stored["arrays"]})
    except KeyError:  # A matrix is gone.
        raise InputError(_CHANGED) from None


def _agrees_with_labels(record: Record, samples: Any, features: Any) -> bool:
    """Format 1 has no checksums. Its labels show a new order, and voom's mean log counts a new scale."""
    data, voom = record["data"], record.get("voom", {}).get("result")
    if [list(samples), list(features)] != [
        list(_plain(data[name][[]]).index) for name in ("samples", "annotation")
    ]:
        return False
    if not voom or len(voom["library_sizes"]) != len(samples) or record["options"].get("quantile_normalize"):
        return True
    millions = np.log2((voom["library_sizes"] + 1) / 1e6).mean()
    means = voom["trend"]["mean_log_count"] + voom["depth_shift"] - millions
    return bool(np.allclose(data["values"].mean(axis=0), means, rtol=0, atol=1e-9))


def saved_record(data: Any) -> Record | None:
    """The record of a saved result that is given as data, without its matrices. None for other data."""
    if not (is_anndata(data) and RESULT_RECORD in data.uns):
        return None
    return _decoded(data.uns[RESULT_RECORD], dict.fromkeys(_PLACES))


def saved_dataset(data: "AnnData", record: Record) -> Dataset:
    """A saved result as data, with any edits since. It keeps its weights, its units and what it left out."""
    if data.X is None:
        raise InputError("This is the saved result of a cube. Read it with cytepool.load")
    stored = record["parts"][0]["data"]
    names = _plain(stored["samples"][[]]).index
    values, weights = data.to_df().T, data.to_df("weights").T if "weights" in data.layers else None
    if stored["weights"] is not None:  # One for each sample, so they are not among the layers.
        by_sample = pd.Series(stored["weights"], names).reindex(data.obs_names)
        if by_sample.hasnans:
            raise InputError(
                "The samples of this saved result were renamed, so its weights cannot be matched to them. "
                "Use the original names, or read it with cytepool.load"
            )
        weights = pd.DataFrame(np.tile(by_sample, (len(values), 1)), values.index, values.columns)
    notes = ("The data are a saved result" + ("" if weights is None else ", whose weights are used"),)
    dataset = as_dataset(Expression(values, data.var, data.obs, weights=weights, is_log=True, notes=notes))
    dropped = [each for each in restored_dropped(stored["dropped"]) if each.kind not in ("term", "test")]
    if unlisted := list(data.uns.get(UNLISTED, ())):
        dropped.append(Dropped("sample", unlisted, UNLISTED))
    rows, digests = names.get_indexer(data.obs_names), stored["digests"]
    return replace(
        dataset.with_note(CELL_RATIO_UNITS) if stored["are_cell_ratios"] else dataset,
        are_cell_ratios=stored["are_cell_ratios"],
        digests=None if digests is None or (rows < 0).any() else digests[rows],
        dropped=(*dropped, *dataset.dropped),
    )
