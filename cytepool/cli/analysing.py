"""The course of an analysis command: check, read, compute, report."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import cytepool
from cytepool.cli.application import working
from cytepool.cli.arguments import Files, Inputs, Model, Output, TestOutput
from cytepool.cli.output import Report, require_usable, write_report
from cytepool.cli.questions import Questions
from cytepool.errors import listing
from cytepool.options import SignificanceOptions, TableOptions, among, resolve

if TYPE_CHECKING:
    import pandas as pd

    from cytepool.results import DifferentialExpression


def run_analysis(
    inputs: Files, output: Output, model: Model, options: Mapping[str, Any], analyse: Callable[..., Report]
) -> None:
    """Call `analyse(data, **options)` on the files, and write what it reports."""
    require_usable(output, inputs.paths)
    with working(quiet=output.quiet):
        from cytepool.study.cell_types.scheduling import connect

        data, samples = inputs.load(options)
        with connect(model.scheduler) as client:
            report = analyse(data, samples=samples, client=client, **options)
    write_report(report, output, inputs.paths)


def command_for_tests(
    function: str, group: type, text: str, files: type[Files] = Inputs
) -> Callable[..., None]:
    """The command that runs the analysis function of this name and group of options, and writes its tests."""

    def command(
        inputs: Any, model: Model, output: TestOutput, options: Any, table: TableOptions, questions: Questions
    ) -> None:
        def analyse(data: Any, **keywords: Any) -> Report:
            return tests_report(
                getattr(cytepool, function)(data, model.formula, **keywords), questions, table
            )

        with working(quiet=True):  # Bad values are refused before the fit.
            table, options = resolve(TableOptions, table), questions.checked(model.formula, options)
        run_analysis(inputs, output, model, options, analyse)

    command.__name__, command.__doc__ = function, text
    command.__annotations__ |= {"inputs": files, "options": group}
    return command


def tests_report(result: "DifferentialExpression", questions: Questions, table: TableOptions) -> Report:
    """The table that is asked for, or else each default test after a `coef` column."""
    from cytepool.results.differential_expression import default_coef

    result, asked = questions.put_to(result)
    if asked is None and len(result.default_tests) > 1:
        rows = result.all_tables(**table)
        tables: list[Any] = list(rows.groupby("coef", sort=False))
    else:
        rows = result.top_table(asked, **table)
        tables = [(asked or default_coef(result), rows)]
    coefs, findings = [each for each, _ in tables], [_finding(each, part, table) for each, part in tables]
    plotted = among(SignificanceOptions, table)
    return Report(
        result, rows.rename_axis("feature"), {"coef": coefs, **table}, findings, {"coefs": coefs, **plotted}
    )


def _finding(coef: str | list[str], rows: "pd.DataFrame", table: TableOptions) -> str:
    from cytepool.results.calls import LEVEL

    test = f"Test of {listing([coef])}" if isinstance(coef, str) else f"F-test of {listing(coef)}"
    filtered = any(table.get(name) is not None for name in ("p_value", "lfc", "number"))
    total = f"the {len(rows):,} rows kept" if filtered else f"{rows['P.Value'].notna().sum():,}"
    return f"{test}: {(rows['adj.P.Val'] < LEVEL).sum():,} of {total} have adj.P.Val < {LEVEL}"
