"""What a command writes: a table on standard output, or a folder with tables, plots and a record."""

import io
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from cytepool.cli.application import reader_may_leave, say
from cytepool.cli.arguments import FitOutput, Output, PageOutput, TableOutput
from cytepool.errors import InputError
from cytepool.options import TableOptions, among, resolve
from cytepool.release import installed_versions

if TYPE_CHECKING:
    import pandas as pd

    from cytepool.files.saving import Content
    from cytepool.results.result import Result

_FILES = ("results.tsv", "dropped.tsv", "summary.txt", "run.json")
_REPORT, _SAVED, _WORKBOOK = "report.html", "result.h5ad", "results.xlsx"
_KINDS = {".html": "report", ".png": "plot", ".h5ad": "result", ".xlsx": "workbook"}


@dataclass(frozen=True)
class Report:
    """What a command found.

    Attributes:
        result: The result of the analysis function.
        table: The table to write.
        options: What the command was told beside the result's options, for the record.
        findings: Lines that follow the result's summary.
        plot_options: Keywords of `plots.write_standard_plots`.
        additions: Other analyses for the page, as keywords of `result.report`.
    """

    result: "Result[Any]"
    table: "pd.DataFrame"
    options: Mapping[str, Any] = field(default_factory=dict)
    findings: Sequence[str] = ()
    plot_options: Mapping[str, Any] = field(default_factory=dict)
    additions: Mapping[str, Any] = field(default_factory=dict)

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
        others: Gives any further files by name.
    """

    table: "pd.DataFrame"
    summary: str
    record: Mapping[str, Any]
    dropped: "pd.DataFrame"
    draw: Callable[[str], list[Path]]
    others: "Callable[[], Mapping[str, Content]]" = dict


def require_usable(output: Output, inputs: Sequence[Path]) -> None:
    """Refuse a folder that can't take the results, before they are computed."""
    if output.out is None:
        return
    wanted = {
        _REPORT: isinstance(output, PageOutput) and output.plots,
        _SAVED: isinstance(output, FitOutput) and output.save,
        _WORKBOOK: isinstance(output, TableOutput) and output.excel,
    }
    _earlier_files(output.out, [*_FILES, *filter(wanted.get, wanted)], inputs)


def write_report(report: Report, output: PageOutput, inputs: Sequence[Path]) -> None:
    """`write_findings`, for a result."""
    result = report.result

    def draw(folder: str) -> list[Path]:
        from cytepool.plots import write_standard_plots

        return write_standard_plots(result, folder, **report.plot_options)

    options = {"function": result.analysis, "formula": result.formula, **result.options, **report.options}
    resolved = {name: part.resolved() for name, part in result.parts.items()}
    record = {"options": options, "resolved": resolved.get(None, resolved)}
    record |= {"origin": json.loads(report.table.attrs["origin"])} if "origin" in report.table.attrs else {}
    dropped = result.dropped.set_index("kind")
    others = partial(_other_files, report, output)
    write_findings(Findings(report.table, report.summary, record, dropped, draw, others), output, inputs)
    if output.out is not None and output.plots and output.sample_values and not output.quiet:
        from cytepool.report.contents import sharing_notice

        say(sharing_notice(_REPORT, "--no-sample-values"))


def _other_files(report: Report, output: PageOutput) -> "dict[str, Content]":
    """The page, the saved result and the workbook, as far as they are wanted."""
    from cytepool.results import DifferentialExpression
    from cytepool.results.calls import title_of

    result, files = report.result, dict[str, "Content"]()
    tests = {title_of(coef): coef for coef in report.plot_options.get("coefs", ())}
    table = resolve(TableOptions, among(TableOptions, report.options))
    if output.plots:
        from cytepool.report.contents import Contents, report_html

        contents = Contents(output.title, output.show_column or (), output.sample_values, **report.additions)
        files[_REPORT] = report_html(result, tests, contents, table)
    if isinstance(output, FitOutput) and output.save:
        from cytepool.files.writers import h5ad_content
        from cytepool.results.storage import as_anndata

        files[_SAVED] = h5ad_content(as_anndata(result))
    if isinstance(output, TableOutput) and output.excel and isinstance(result, DifferentialExpression):
        from cytepool.files.writers import workbook_content
        from cytepool.report.workbook import sheets

        files[_WORKBOOK] = workbook_content(sheets(result, tests, table))
    return files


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
    with TemporaryDirectory() as staging:
        drawn = {plot.name: plot.read_bytes() for plot in (report.draw(staging) if plots else ())}
    contents |= {folder / name: content for name, content in {**drawn, **report.others()}.items()}
    names = list(dict.fromkeys([*_FILES, *(path.name for path in contents)]))
    earlier = _earlier_files(folder, names, inputs)
    contents[record] = f"{json.dumps(_record(report, inputs, names), indent=2, default=str)}\n".encode()
    unfinished = json.dumps({"unfinished": True, "files": sorted({*names, *(path.name for path in earlier)})})
    write_files(contents, inputs=inputs, stale=earlier, meanwhile=unfinished.encode())
    return names


def _earlier_files(folder: Path, names: Sequence[str], inputs: Sequence[Path]) -> list[Path]:
    """The files of an earlier run, which would pass for new results. No other file may have one of `names`.

    A saved result or a workbook that the user has put in the place of that run's is the user's.
    """
    from cytepool.files import require_writable
    from cytepool.storage.marks import written_as

    earlier = []
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads((folder / "run.json").read_bytes())
        if "unfinished" in record or record["command"][0] == "cytepool":
            earlier = [
                path
                for path in folder.iterdir()
                if path.name in record["files"]
                and (path.name not in (_SAVED, _WORKBOOK) or written_as(path) == _KINDS[path.suffix])
                and not any(each.exists() and each.samefile(path) for each in inputs)
            ]
    for path in (folder / name for name in names):
        kind = None if path in earlier else _KINDS.get(path.suffix, "run's output")
        require_writable(path, inputs, kind=kind)
    return earlier


def _record(report: Findings, inputs: Sequence[Path], files: Sequence[str]) -> dict[str, Any]:
    return {
        "command": ["cytepool", *sys.argv[1:]],
        "versions": installed_versions(),
        "inputs": [str(path.absolute()) for path in inputs],
        **report.record,
        "files": files,
    }


Plots = Mapping[str, Callable[..., Any]]
"""By the name of its file, what draws each plot on `ax`."""


def require_own_folder(output: Output, inputs: Sequence[Path]) -> None:
    """Refuse to write over the tables of the run that made an input."""
    require_usable(output, inputs)
    if output.out is not None and (output.out / "run.json").exists():
        for path in inputs:
            if path.name == "result.h5ad" and path.exists() and path.parent.samefile(output.out):
                raise InputError(f"--out would replace the tables that came with {path}. Name another folder")


def count_found(table: "pd.DataFrame", column: str) -> str:
    """A line that says how many rows are significant."""
    from cytepool.results.calls import LEVEL

    return f"{(table[column] < LEVEL).sum():,} of {table[column].count():,} tests have {column} < {LEVEL}"


def draw_plots(plots: Plots, folder: str) -> list[Path]:
    """Write each plot into a folder, and return their paths."""
    from matplotlib.figure import Figure

    from cytepool.plots.standard import write_figures

    figures = {name: Figure((9, 6), layout="constrained") for name in plots}
    for name, figure in figures.items():
        plots[name](ax=figure.add_subplot())
    return write_figures(figures.items(), folder)


def write_plain_table(
    function: str,
    table: "pd.DataFrame",
    lines: Sequence[str],
    plots: Plots,
    output: Output,
    inputs: Sequence[Path],
) -> None:
    """Write the table, with the options and the skipped cell types that its `attrs` hold."""
    from cytepool.study.dataset import Dropped, dropped_table

    skipped, options = table.attrs.get("skipped", {}), table.attrs.get("options", {})
    dropped = dropped_table([Dropped("cell type", [name], why, name) for name, why in skipped.items()])
    summary = "\n".join([*lines, *(f"Left out {name}: {why}" for name, why in skipped.items())])
    record = {"options": {"function": function, **options}}
    write_findings(
        Findings(table, summary, record, dropped.set_index("kind"), partial(draw_plots, plots)),
        output,
        inputs,
    )
