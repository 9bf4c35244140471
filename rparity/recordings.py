"""R's answers to a case, saved so that they can be compared again without R."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from cytepool.errors import InputError
from cytepool.files import atomic_path
from rparity.cases import Case

FORMAT_VERSION = 1


class RecordingError(InputError):
    """A recording cannot be read, or was made for another case."""


@dataclass(frozen=True, eq=False)
class Recording:
    """A case and what R made of it.

    Attributes:
        case: The inputs.
        outputs: R's results by "stage/quantity". Arrays with a row for each gene follow `outputs["genes"]`,
            and are NaN where R lost the gene.
        call: The formula, and the calls that were made to R's packages.
        versions: The version of R and of each package, or None if it was not used.
        warnings: What R warned of.
    """

    case: Case
    outputs: Mapping[str, np.ndarray]
    call: str
    versions: Mapping[str, str | None]
    warnings: tuple[str, ...] = ()

    def save(self, path: str | PathLike[str]) -> None:
        """Write a zip of one JSON file and numeric `.npy` arrays. Equal recordings give equal bytes."""
        description, inputs = self.case.to_parts()
        text = {name: array.tolist() for name, array in self.outputs.items() if array.dtype == object}
        header = {
            "format": FORMAT_VERSION,
            "name": self.case.name,
            "fingerprint": self.case.fingerprint(),
            "case": description,
            "call": self.call,
            "versions": dict(self.versions),
            "warnings": self.warnings,
            "text": text,
        }
        arrays = {f"inputs/{name}": array for name, array in inputs.items()}
        arrays |= {f"outputs/{name}": array for name, array in self.outputs.items() if name not in text}
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            archive.writestr(_member("header.json"), json.dumps(header, indent=0))
            for name, array in arrays.items():
                with archive.open(_member(f"{name}.npy"), "w", force_zip64=array.nbytes > 2**30) as stream:
                    np.save(stream, array, allow_pickle=False)


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)  # Its date is a constant.
    member.compress_type = zipfile.ZIP_DEFLATED
    return member


def load_recording(path: str | PathLike[str], case: Case | None = None) -> Recording:
    """Read a recording. No code in the file can run: it holds JSON and numbers.

    Raises:
        RecordingError: If the file is no recording, has another format version, or was not made for `case`.
    """
    try:
        recording = _read(path)
    except RecordingError:
        raise
    except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise RecordingError(f"{path} cannot be read as a recording: {error}") from error
    if case is not None and case.fingerprint() != recording.case.fingerprint():
        raise RecordingError(
            f"{path} was recorded for another case: {_changes(recording.case, case)} changed. "
            "Record it again with R"
        )
    return recording


def _read(path: str | PathLike[str]) -> Recording:
    with zipfile.ZipFile(path) as archive:
        header = json.loads(archive.read("header.json"))
        if header["format"] != FORMAT_VERSION:
            raise RecordingError(
                f"{path} has format {header['format']}, but this rparity reads format {FORMAT_VERSION}"
            )
        inputs, outputs = _arrays(archive, "inputs/"), _arrays(archive, "outputs/")
    case = Case.from_parts(header["name"], header["case"], inputs)
    if case.fingerprint() != header["fingerprint"]:
        raise RecordingError(f"the inputs in {path} are not those that R was given")
    outputs |= {name: np.array(values, dtype=object) for name, values in header["text"].items()}
    return Recording(case, outputs, header["call"], header["versions"], tuple(header["warnings"]))


def _arrays(archive: zipfile.ZipFile, folder: str) -> dict[str, np.ndarray]:
    arrays = {}
    for name in archive.namelist():
        if name.startswith(folder):
            with archive.open(name) as stream:
                array = np.lib.format.read_array(stream, allow_pickle=False)
            arrays[name.removeprefix(folder).removesuffix(".npy")] = array
    return arrays


def _changes(old: Case, new: Case) -> str:
    (before, old_arrays), (after, new_arrays) = old.to_parts(), new.to_parts()
    changed = [name for name in before if before[name] != after[name]]
    for name in ("data", "weights"):
        if not np.array_equal(old_arrays.get(name, np.nan), new_arrays.get(name, np.nan), equal_nan=True):
            changed.append(name)
    return "the " + " and the ".join(changed)
