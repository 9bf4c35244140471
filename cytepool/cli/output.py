"""What a command writes: a table on standard output, or a folder with tables, plots and a record."""

import io
import json
import platform
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from cytepool import __version__
from cytepool.cli.application import reader_may_leave, say
from cytepool.cli.arguments import Output

if TYPE_CHECKING:
    import pandas as pd

    from cytepool.results.result import Result

_FILES = ("results.tsv", "dropped.tsv", "summary.txt", "run.json")


@dataclass(frozen=True)
class Report:
    """What a command found.

    Attributes:
        result: The result of the analysis function.
        table: The table to write.
        options: What the command was told beside the result's options, for the record.
        findings: Lines that follow the result's summary.
        plot_options: Keywords of `plots.write_standard_plots`.
    """

    result: "Result[Any]"
    table: "pd.DataFrame"
    options: Mapping[str, Any]
    findings: Sequence[str]
    plot_options: Mapping[str, Any]

    @property
    def summary(self) -> str:
        return "\n".join([self.result.summary(), *self.findings])


@dataclass(frozen=True)
class Findings:
    """What any command writes, also one whose function returns a plain table.

    Attributes:
        table: The table.
        summary: The text for people.
        record: What run.json says beside the command, the versions and the files.
        dropped: What was left out, indexed by kind.
        draw: Writes plots into a folder, and returns their paths.
    """

    table: "pd.DataFrame"
    summary: str
    record: Mapping[str, Any]
    dropped: "pd.DataFrame"
    draw: Callable[[str], list[Path]]


def require_usable(output: Output, inputs: Sequence[Path]) -> None:
    """Refuse a folder that can't take the results, before they are computed."""
    if output.out is None:
        return
    from cytepool.files import require_writable

    for name in _FILES:
        require_writable(output.out / name, inputs)


def write_report(report: Report, output: Output, inputs: Sequence[Path]) -> None:
    """`write_findings`, for a result."""
    result = report.result

    def draw(folder: str) -> list[Path]:
        from cytepool.plots import write_standard_plots

        return write_standard_plots(result, folder, **report.plot_options)

    options = {"function": result.analysis, "formula": result.formula, **result.options, **report.options}
    resolved = {name: part.resolved() for name, part in result.parts.items()}
    record = {"options": options, "resolved": resolved.get(None, resolved)}
    dropped = result.dropped.set_index("kind")
    write_findings(Findings(report.table, report.summary, record, dropped, draw), output, inputs)


def write_findings(report: Findings, output: Output, inputs: Sequence[Path]) -> None:
    """Print the summary, and write the table where `output` says."""
    if not output.quiet:
        say(report.summary)
    if output.out is None:
        print_table(report.table)
        return
    names = _write_folder(report, output.out, inputs, plots=output.plots)
    if not output.quiet:
        say(f"Wrote {', '.join(names)} in {output.out}")


def print_table(table: "pd.DataFrame") -> None:
    """Write a table to standard output."""
    from cytepool.files import write_table

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with reader_may_leave(sys.stdout):
        write_table(table, sys.stdout)


def _write_folder(report: Findings, folder: Path, inputs: Sequence[Path], *, plots: bool) -> list[str]:
    """The files take their places together, once everything is written, and the record last."""
    from cytepool.files import write_files
    from cytepool.files.writers import table_content

    table, dropped, summary, record = (folder / name for name in _FILES)
    contents = {
        table: table_content(report.table, table),
        dropped: table_content(report.dropped, dropped),
        summary: f"{report.summary}\n".encode(),
    }
    if plots:
        with TemporaryDirectory() as staging:
            contents |= {folder / plot.name: plot.read_bytes() for plot in report.draw(staging)}
    names, earlier = list(dict.fromkeys([*_FILES, *(path.name for path in contents)])), _earlier_plots(folder)
    contents[record] = f"{json.dumps(_record(report, inputs, names), indent=2, default=str)}\n".encode()
    write_files(contents, inputs=inputs, stale=[path for path in earlier if path.name not in names])
    return names


def _earlier_plots(folder: Path) -> list[Path]:
    """The plots that the record of an earlier run lists. They would pass for plots of the new results."""
    try:
        listed = set(json.loads((folder / "run.json").read_bytes())["files"])
    except (OSError, ValueError, LookupError, TypeError):
        return []
    return [path for path in folder.glob("*.png") if path.name in listed]


def _record(report: Findings, inputs: Sequence[Path], files: Sequence[str]) -> dict[str, Any]:
    versions = {name: version(name) for name in ("numpy", "scipy", "pandas", "numba")}
    return {
        "command": ["cytepool", *sys.argv[1:]],
        "versions": {"cytepool": __version__, "python": platform.python_version(), **versions},
        "inputs": [str(path.absolute()) for path in inputs],
        **report.record,
        "files": files,
    }
