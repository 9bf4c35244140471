"""From an R script to a folder with its Python, the test of that, and the report."""

import hashlib
import json
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from cytepool import progress
from cytepool.errors import InputError, listing
from cytepool.files import require_writable, write_files
from rparity.analyses.calls import Checker, recorded
from rparity.analyses.calls.results import r_result
from rparity.bridge.scripts import DOCUMENTS
from rparity.user.port.proof import Expected, recorded_tables, recording_of, run_analysis
from rparity.user.port.verdicts import NOT_CHECKED, Port, Table
from rparity.user.port.writing import Ported, write_analysis
from rparity.user.report.page import rendered

_CHECKSUMS = "rparity_recordings/written.json"
_RECORDING = "rparity_recordings/analysis.npz"

_TEST = f'''\
"""Runs analysis.py, and compares its tables with R's by their names. It needs no R."""

from pathlib import Path

from rparity import require_r_tables

HERE = Path(__file__).resolve().parent


def test_analysis_gives_the_tables_of_the_r_script():
    require_r_tables(HERE / "analysis.py", HERE / "{_RECORDING}")
'''


def port_script(
    script: Path, folder: Path, arguments: Sequence[str] = (), say: Callable[[str], None] = lambda _: None
) -> Port:
    """Run a script in R, check each of its calls, and write it in Python with a test.

    Raises:
        InputError: If there is no script or nothing to port in it, or the folder has edited files.
        BridgeError: If there is no R, or the script fails.
    """
    if script.suffix.lower() not in (".r", *DOCUMENTS):
        raise InputError(
            f"{script} must be an R script (.R), or an R Markdown or Quarto document (.Rmd, .qmd)"
        )
    if not script.is_file():
        raise InputError(f"There is no file {script}")
    require_writable(folder / "analysis.py")
    _earlier_files(folder)
    say(f"Running {script} in R.")
    checker = Checker()
    with recorded(script, arguments, meanwhile=checker.check) as run:
        if all(call.name == "model.matrix" for call in run.calls):
            raise InputError(
                f"{script} has nothing to port: it made no call to limma, edgeR, variancePartition or lme4"
            )
        say(f"Checking its {len(run.calls):,} calls in Python.")
        folder.resolve().parent.mkdir(parents=True, exist_ok=True)
        # Beside the folder, so that analysis.py finds the script's files by the same paths.
        with progress.bars(), TemporaryDirectory(prefix=".rparity-", dir=folder.resolve().parent) as name:
            draft = Path(name)
            calls = write_analysis(run, checker.finish(run.calls), script, draft)
            say("Running analysis.py.")
            expected, tables, error = _end_to_end(calls, draft / "analysis.py")
            recording_of(expected, run.versions).save(draft / _RECORDING, compressed=False)
            port = Port(script, folder, calls, tables, error, run.versions)
            page = rendered("port.html", port=port, not_checked=NOT_CHECKED)
            (draft / "report.html").write_text(page, encoding="utf-8")
            (draft / "test_analysis.py").write_text(_TEST)
            _put_in_place(draft, folder)
    return port


def _end_to_end(calls: Sequence[Ported], analysis: Path) -> tuple[list[Expected], list[Table], str]:
    """What the test is to expect, how each table compares, and any error of analysis.py.

    A table that rests on a deliberate difference cannot be R's. Every step to it was checked on R's own
    inputs, so the test expects what Python gives now.
    """
    try:
        variables, error = run_analysis(analysis), ""
    except Exception as raised:
        variables, error = {}, f"{type(raised).__name__}: {raised}"
    expected, tables = [], []
    for call, variable in ((each.outcome.call, each.variable) for each in calls):
        if variable is not None and variable.is_tested:
            tolerance = "statistic" if variable.is_iterated else "closed form"
            theirs = Expected(variable.path, call.name, tolerance, recorded_tables(call.name, r_result(call)))
            ours = theirs.found_in(variables)
            tables.append(Table(theirs.compared(ours), sorted(variable.differences) if ours else ()))
            expected.append(
                theirs._replace(tables=ours) if ours and tables[-1].verdict == "explained" else theirs
            )
    return expected, tables, error


def _checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _earlier_files(folder: Path) -> list[Path]:
    """Those that an earlier run wrote. Refuses a folder in which a run would replace the user's own work."""
    try:
        written = dict(json.loads((folder / _CHECKSUMS).read_bytes()))
    except (OSError, ValueError, TypeError):
        written = {}
    present = [
        path
        for path in (folder / "analysis.py", folder / "test_analysis.py", *folder.glob("inputs/*.csv"))
        if path.is_file()
    ]
    if edited := [
        str(path) for path in present if written.get(path.relative_to(folder).as_posix()) != _checksum(path)
    ]:
        raise InputError(
            f"{listing(edited)} would be replaced, but rparity did not write what is there now. Choose "
            "another folder with --out, or move your work out of the way"
        )
    return present


def _put_in_place(draft: Path, folder: Path) -> None:
    if any(draft.glob("inputs/*.csv")):
        (draft / "inputs/.gitignore").write_text("# The study's data. Delete this file to commit it.\n*\n")
    names = [path.relative_to(draft) for path in sorted(draft.rglob("*")) if path.is_file()]
    checksums = json.dumps({name.as_posix(): _checksum(draft / name) for name in names}, indent=1).encode()

    def copy(name: Path, target: BinaryIO) -> None:
        with (draft / name).open("rb") as source:
            shutil.copyfileobj(source, target)

    contents: dict[Path, Any] = {folder / name: partial(copy, name) for name in names}
    write_files(
        contents | {folder / _CHECKSUMS: checksums}, stale=set(_earlier_files(folder)) - set(contents)
    )
