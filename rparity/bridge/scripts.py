"""Run an R script as Rscript would, with the recorder loaded, and read what it recorded. It needs no rpy2."""

import hashlib
import json
import os
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from rparity.bridge.errors import RError
from rparity.bridge.installation import find_r

RECORDER_FILES = sorted(Path(__file__).with_name("recorder").glob("*.R"))
DOCUMENTS = (".rmd", ".qmd")

Record = dict[str, Any]

_PROFILE = """\
local({
  own <- Sys.getenv("RPARITY_OWN_PROFILE")
  own <- Filter(file.exists, path.expand(if (nzchar(own)) own else c(".Rprofile", "~/.Rprofile")))
  if (length(own)) source(own[1])
  folder <- Sys.getenv("RPARITY_FOLDER")
  lines <- function(name) readLines(file.path(folder, name))
  recorder <- new.env(parent = baseenv())
  for (file in lines("recorder")) sys.source(file, recorder, keep.source = FALSE)
  traced <- list(package = lines("packages"), name = lines("names"), role = lines("roles"))
  script <- Sys.getenv("RPARITY_SCRIPT")
  recorder$start_recording(folder, script, nzchar(Sys.getenv("RPARITY_DOCUMENT")), traced, lines("harmless"))
})
"""


class Stored(NamedTuple):
    """The bytes of a long vector in one of the recorder's files."""

    path: str
    start: int
    end: int

    def read(self) -> np.ndarray:
        """The bytes."""
        return np.fromfile(self.path, np.uint8, self.end - self.start, offset=self.start)


@dataclass(frozen=True, eq=False)
class RValue:
    """One of R's objects. Equal objects of a run are the same `RValue`.

    Attributes:
        type: R's `typeof`, or "other" for what is no data, whose content is then its classes.
        stored: The content, or where it is.
        attributes: Its names, dimensions, levels and classes.
    """

    type: str
    stored: list[Any] | Stored
    attributes: dict[str, "RValue"]

    @cached_property
    def content(self) -> Any:
        """A list's items, or else a flat array. Whole numbers and logicals become floats if one is NA."""
        if self.type in ("list", "other"):
            return self.stored
        if self.type == "character":
            if isinstance(self.stored, list):
                return np.array(self.stored, dtype=object)
            return np.array(str(self.stored.read().data, errors="replace").split("\0")[:-1], dtype=object)
        if isinstance(self.stored, list):
            values = np.array(self.stored, dtype=float)
        elif self.type == "double":
            values = self.stored.read().view(float)
            values[np.isnan(values)] = np.nan  # R's NA may be a signalling NaN, on which numpy warns.
        else:
            whole = self.stored.read().view(np.int32)
            values = whole if whole.min() > -(2**31) else np.where(whole == -(2**31), np.nan, whole)
        if self.type == "double" or np.isnan(values.sum()):
            return values
        return values.astype(bool if self.type == "logical" else np.int64)

    def attribute(self, name: str) -> list[Any]:
        """The items of an attribute, or none."""
        return list(self.attributes[name].content) if name in self.attributes else []

    def items(self) -> list[tuple[str, "RValue | None"]]:
        """A list's items, with their names, which may be empty or repeated."""
        names = self.attribute("names") or [""] * len(self.content)
        return [(name or "", item) for name, item in zip(names, self.content, strict=True)]


def run_script(
    script: Path,
    arguments: Sequence[str],
    folder: Path,
    traced: Iterable[tuple[str, str, str]],
    harmless: str,
    *,
    quiet: bool,
    meanwhile: Callable[[Record], None],
) -> tuple[int, list[Record]]:
    """Run a script or a document in the user's R, with the user's settings and in the current folder.

    Args:
        script: An R script, or an R Markdown or Quarto document.
        arguments: The script's own.
        folder: An empty folder for the records. It must last as long as their values are used.
        traced: The package, the name and the role of each function to record: see recorder/tracing.R.
        harmless: A regular expression for the names of functions that compute no result.
        quiet: Whether to discard what the script prints.
        meanwhile: Is given the first records, in order, for as long as R runs and has no parallel workers.

    Returns:
        R's exit status, and the records in order. A worker's stay together.

    Raises:
        MissingR: If there is no R.
        RError: If R ended before it could say how far it came.
    """
    lists: dict[str, Any] = dict(zip(("packages", "names", "roles"), zip(*traced, strict=True), strict=True))
    lists.update(recorder=RECORDER_FILES, harmless=[harmless])
    for name, lines in lists.items():
        (folder / name).write_bytes(b"".join(os.fsencode(line) + b"\n" for line in lines))
    (folder / "profile").write_text(_PROFILE)
    is_document = script.suffix.lower() in DOCUMENTS
    environment = {name: value for name, value in os.environ.items() if name != "RPARITY_STARTED"} | {
        "R_PROFILE_USER": str(folder / "profile"),
        "RPARITY_OWN_PROFILE": os.environ.get("R_PROFILE_USER", ""),
        "RPARITY_FOLDER": str(folder),
        "RPARITY_SCRIPT": str(script.resolve()),
        "RPARITY_DOCUMENT": "yes" * is_document,
    }
    start = ["-e", "getOption('rparity.run_document')()"] if is_document else [os.path.join(".", script)]
    if not is_document and not str(script).startswith("-"):
        start = [str(script)]  # As the user would type it, since a script can ask for its own name.
    output = subprocess.DEVNULL if quiet else None
    program = Path(find_r()).with_name("Rscript")
    (folder / "records").touch()
    (folder / "workers").mkdir()
    (folder / "vectors").mkdir()
    command = [str(program), *start, *arguments]
    with subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process:
        try:
            records = _follow(process, folder, meanwhile)
        except KeyboardInterrupt:
            with suppress(subprocess.TimeoutExpired):  # R got it too, and may want to close its files.
                process.wait(0.25)
            process.kill()
            raise
    status = process.returncode
    if not any(record["kind"] == "end" for record in records):
        raise RError(
            f"it ended with status {status}, and left no record of its end. Either it crashed, or its "
            ".Renviron sets R_PROFILE_USER, through which rparity loads its recorder"
        )
    return status, records


def value_reader(folder: Path = Path()) -> Callable[[dict[str, Any]], Any]:
    """An `object_hook` for the recorder's JSON, which makes an `RValue` of each of R's objects."""
    known: dict[Any, RValue] = {}

    @cache
    def located(process: int, start: int, end: int) -> tuple[Stored, bytes]:
        stored = Stored(f"{folder}/vectors/{process}", start, end)
        return stored, hashlib.sha256(stored.read().data).digest()

    @cache
    def parsed(process: int, start: int, end: int) -> Any:
        return _json(Stored(f"{folder}/vectors/{process}", start, end - 1).read().tobytes(), value)

    def value(fields: dict[str, Any]) -> Any:
        if not isinstance(kind := fields.get("type"), str):
            return parsed(*fields["json"]) if "json" in fields else fields
        values, attributes = fields.get("values"), fields.get("attributes", {})
        stored, content = located(*fields["stored"]) if values is None else (values, tuple(values))
        key = kind, content, *attributes.items()
        if (found := known.get(key)) is None:
            found = known[key] = RValue(kind, stored, attributes)
        return found

    return value


def _follow(
    process: subprocess.Popen[bytes], folder: Path, meanwhile: Callable[[Record], None]
) -> list[Record]:
    """The records of every process, once R has ended, with an `RValue` for each of R's objects."""
    records, value = [], value_reader(folder)
    with (folder / "records").open("rb") as stream:
        while process.poll() is None:
            if (record := next(_records(stream, value), None)) is None:
                # Calls are far quicker to check in a batch than each after a pause.
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.25)
                continue
            records.append(record)
            if not os.listdir(folder / "workers"):
                meanwhile(record)
        timed = [(record["time"], record) for record in (*records, *_records(stream, value))]
    for path in (folder / "workers").iterdir():
        with path.open("rb") as stream:
            own = list(_records(stream, value))
        timed += [(own[0]["time"], record) for record in own]
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])]


def _records(stream: BinaryIO, value: Callable[[Record], Any]) -> Iterator[Record]:
    """Those that R has finished writing. Each is a line."""
    while (line := stream.readline()).endswith(b"\n"):
        yield _json(line, value)
    stream.seek(-len(line), os.SEEK_CUR)


def _json(text: bytes, hook: Any = None) -> Any:
    return json.loads(text.decode(errors="replace"), object_hook=hook, strict=False)
