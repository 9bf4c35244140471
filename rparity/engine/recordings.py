"""R's answers to a case, saved so that they can be compared again without R."""

import json
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from cytepool.errors import InputError
from cytepool.files import atomic_path
from rparity.engine.cases import Case, Parts

FORMAT_VERSION = 1


class RecordingError(InputError):
    """A recording cannot be read, or was made for another case."""


class RecordedWithout(RecordingError):
    """The recording is of another analysis, made on an R that lacked a package which the case needs."""


@dataclass(frozen=True, eq=False)
class Recording:
    """A case and what R made of it.

    Attributes:
        case: The `Case`.
        outputs: R's results by "stage/quantity". Arrays with a row for each gene follow `outputs["genes"]`,
            and are NaN where R lost the gene.
        call: The calls that were made to R's packages.
        versions: The version of R and of each package, or None if it was missing.
        warnings: What R warned of.
    """

    case: Any
    outputs: Mapping[str, np.ndarray]
    call: str
    versions: Mapping[str, str | None]
    warnings: tuple[str, ...] = ()

    def save(self, path: str | PathLike[str], *, compressed: bool = True) -> None:
        """Write a zip of one JSON file and numeric `.npy` arrays. Equal recordings give equal bytes.

        Arrays of statistics are hardly smaller if `compressed`, and far slower to write.
        """
        parts = self.case.to_parts()
        text = {name: array.tolist() for name, array in self.outputs.items() if array.dtype == object}
        header = {
            "format": FORMAT_VERSION,
            "name": self.case.name,
            "fingerprint": parts.fingerprint(),
            "case": parts.description,
            "call": self.call,
            "versions": dict(self.versions),
            "warnings": self.warnings,
            "text": text,
        }
        arrays = {f"inputs/{name}": array for name, array in parts.arrays.items()}
        arrays |= {f"outputs/{name}": array for name, array in self.outputs.items() if name not in text}
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            archive.writestr(_member("header.json"), json.dumps(header, indent=0))
            for name, array in arrays.items():
                member = _member(f"{name}.npy", compressed)
                with archive.open(member, "w", force_zip64=array.nbytes > 2**30) as stream:
                    np.save(stream, array, allow_pickle=False)


def _member(name: str, compressed: bool = True) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)  # Its date is a constant.
    member.compress_type = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
    return member


def load_recording(path: str | PathLike[str], case: Case) -> Recording:
    """R's recorded answers to `case`. No code in the file can run: it holds JSON and numbers.

    Raises:
        RecordingError: If the file is no recording, has another format version, or was not made for `case`.
    """
    _, parts, recording = _read(path)
    case = case.as_recorded(parts)
    if changed := case.changes(parts):
        is_without = not all(recording.versions.get(package) for package in case.needs)
        raise (RecordedWithout if is_without else RecordingError)(
            f"{path} was recorded for another case: the {' and the '.join(changed)} changed. "
            "Record it again with R"
        )
    return replace(recording, case=case)


def open_recording(path: str | PathLike[str], analyses: Iterable[type[Case]]) -> Recording:
    """A recording with the case that it holds, which is of one of `analyses`."""
    name, parts, recording = _read(path)
    for analysis in analyses:
        if analysis.analysis == parts.description["analysis"]:
            return replace(recording, case=analysis.from_parts(name, parts))
    raise RecordingError(f"{path} is of an unknown analysis, {parts.description['analysis']!r}")


def _read(path: str | PathLike[str]) -> tuple[str, Parts, Recording]:
    """The name and the parts of the case, and the recording without it."""
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read("header.json"))
            if header["format"] != FORMAT_VERSION:
                raise RecordingError(
                    f"{path} has format {header['format']}, but this rparity reads format {FORMAT_VERSION}"
                )
            parts, outputs = Parts(header["case"], _arrays(archive, "inputs/")), _arrays(archive, "outputs/")
        if parts.fingerprint() != header["fingerprint"]:
            raise RecordingError(f"the inputs in {path} are not those that R was given")
        outputs |= {name: np.array(values, dtype=object) for name, values in header["text"].items()}
        answers = outputs, header["call"], header["versions"], tuple(header["warnings"])
        return header["name"], parts, Recording(None, *answers)
    except RecordingError:
        raise
    except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise RecordingError(f"{path} cannot be read as a recording: {error}") from error


def _arrays(archive: zipfile.ZipFile, folder: str) -> dict[str, np.ndarray]:
    arrays = {}
    for name in archive.namelist():
        if name.startswith(folder):
            with archive.open(name) as stream:
                array = np.lib.format.read_array(stream, allow_pickle=False)
            arrays[name.removeprefix(folder).removesuffix(".npy")] = array
    return arrays
