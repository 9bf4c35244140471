"""The command that asks new questions of a saved result."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import cytepool
from cytepool.cli.analysing import tests_report
from cytepool.cli.arguments import TableOutput
from cytepool.cli.output import require_usable, write_report
from cytepool.cli.questions import Questions
from cytepool.cli.waiting import working
from cytepool.errors import InputError
from cytepool.options import ContrastOptions, TableOptions, ThreadOptions, resolve


def load(
    path: Annotated[Path, Argument(metavar="RESULT", help="The result.h5ad of an --out folder.")],
    output: TableOutput,
    contrasts: ContrastOptions,
    questions: Questions,
    table: TableOptions,
    threads: ThreadOptions,
) -> None:
    """Make new tests, tables and a report from a saved result, without fitting again."""
    require_usable(output, [path])
    with working(quiet=output.quiet):
        table_options, result = resolve(TableOptions, table), cytepool.load(path, **threads)
        if not isinstance(result, cytepool.DifferentialExpression):
            raise InputError(f"{path} holds a result without tests. Read it in Python, with cytepool.load")
        report = tests_report(result.with_contrasts(contrasts.get("contrasts")), questions, table_options)
    write_report(report, output, [path])
