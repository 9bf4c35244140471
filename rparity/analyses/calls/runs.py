"""One run of an R script: the calls that it made, and its code."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from rparity.analyses.calls.functions import HARMLESS, TRACED
from rparity.analyses.calls.values import to_python
from rparity.bridge import RError
from rparity.bridge.scripts import Record, RValue, run_script

Code = Any
"""R's code as a tree. A symbol is a str, and a constant a list of its text. A call is a dict of its "head",
its "arguments" and their "names", and for braces also the first and last of each statement's "lines"."""

_CLASSES = (".merMod", ".lmerModLmerTest", ".emmGrid", ".emm_list", ".MArrayLM2", ".MArrayLM")


class Statement(NamedTuple):
    """A statement at the top level of a file, with its first and last line.

    Attributes:
        is_skipped: Whether a chunk that was switched off has this code.
    """

    file: Path
    lines: Sequence[int]
    code: Code
    is_skipped: bool


@dataclass(frozen=True, eq=False)
class RCall:
    """One outermost call that R completed.

    Attributes:
        record: What the recorder wrote.
    """

    record: Record

    @property
    def package(self) -> str:
        """The package of the function."""
        return self.record["package"]

    @property
    def version(self) -> tuple[int, ...]:
        """The version of that package."""
        return tuple(map(int, re.findall(r"\d+", self.record["version"])))

    @cached_property
    def name(self) -> str:
        """The function as a script calls it, so without the class of a method."""
        name = self.record["name"]
        return next((name.removesuffix(each) for each in _CLASSES if name.endswith(each)), name)

    @cached_property
    def arguments(self) -> list[tuple[str, Any]]:
        """Those that were given, under their full names, or under "" among the dots."""
        given: RValue | None = self.record.get("arguments")
        return [(name, to_python(value)) for name, value in given.items()] if given else []

    @property
    def defaults(self) -> dict[str, Any]:
        """The arguments that were not given, with this R's default if that is a constant, or else None."""
        return to_python(self.record.get("defaults")) or {}

    @property
    def result(self) -> Any:
        """What R returned."""
        return to_python(self.record.get("result"))


@dataclass(frozen=True, eq=False)
class Run:
    """What a script did.

    Attributes:
        calls: Its calls, in order.
        statements: Those of the script and of the files that it sourced. A call's record has the number.
        files: The tables that it read.
        versions: Those of R and of the packages that it loaded.
    """

    calls: list[RCall]
    statements: list[Statement]
    files: list[Path]
    versions: Mapping[str, str]


@contextmanager
def recorded(
    script: Path,
    arguments: Sequence[str] = (),
    *,
    quiet: bool = False,
    meanwhile: Callable[[RCall], None] = lambda _: None,
) -> Iterator[Run]:
    """Run a script in the user's R. The values of its calls can be read until the block ends.

    While R runs, `meanwhile` is given as many of its first calls as there is time for.

    Raises:
        BridgeError: If there is no R, or the script fails. The message then has the line.
    """
    calls: list[RCall] = []

    def add(record: Record) -> None:
        if record["kind"] == "call":
            calls.append(RCall(record))
            meanwhile(calls[-1])

    with TemporaryDirectory(prefix="rparity-") as folder:
        status, records = run_script(
            script, arguments, Path(folder), TRACED, HARMLESS, quiet=quiet, meanwhile=add
        )
        kinds: dict[str, list[Record]] = {"call": [], "code": [], "skipped": [], "file": [], "end": []}
        for record in records:
            kinds[record["kind"]].append(record)
        (end,) = kinds["end"]
        skipped = {number for each in kinds["skipped"] for number in each["statements"]}
        found = ((Path(each["file"]), one) for each in kinds["code"] for one in each["statements"])
        statements = [
            Statement(file, **one, is_skipped=number in skipped)
            for number, (file, one) in enumerate(found, 1)
        ]
        if status != 0:
            raise RError(_failure(script, status, end, statements))
        if end["is_busy"]:
            raise RError(f"{script.name} ended inside a recorded call, so later calls may have gone unseen")
        calls += map(RCall, kinds["call"][len(calls) :])
        files = list(dict.fromkeys(Path(each["file"]) for each in kinds["file"]))
        yield Run(calls, statements, files, end["versions"])


def _failure(script: Path, status: int, end: Mapping[str, Any], statements: Sequence[Statement]) -> str:
    message = end["error"].strip() or f"it ended with status {status}"
    if not 1 <= end["statement"] <= len(statements):
        return f"{script.name}: {message}"
    file, (first, _), *_ = statements[end["statement"] - 1]
    line = source_lines(file)[first - 1].strip()
    return f"{file.name}, line {first}: {line}\n{message}"


def source_lines(file: Path) -> list[str]:
    """The lines of a file of R code, as R counts them."""
    return [line.decode(errors="replace") for line in file.read_bytes().splitlines()]
