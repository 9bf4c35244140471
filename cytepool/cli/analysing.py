"""The course of an analysis command: check, read, compute, report."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cytepool
from cytepool.cli.application import working
from cytepool.cli.arguments import Files, Inputs, Model, PageOutput, TestOutput, tables_in_files
from cytepool.cli.output import Report, require_usable, write_report
from cytepool.cli.questions import Questions
from cytepool.errors import listing, quoted
from cytepool.options import SignificanceOptions, TableOptions, among, resolve

if TYPE_CHECKING:
    import pandas as pd

    from cytepool.results import DifferentialExpression
    from cytepool.results.calls import Threshold


def run_analysis(
    inputs: Files,
    output: PageOutput,
    model: Model,
    options: Mapping[str, Any],
    analyse: Callable[..., Report],
) -> None:
    """Call `analyse(data, **options)` on the files, and write what it reports."""
    files = {name: value for name, value in options.items() if isinstance(value, Path)}
    paths = [*inputs.paths, *files.values()]
    require_usable(output, paths)
    with working(quiet=output.quiet):
        from cytepool.study.cell_types.scheduling import connect

        data, samples = inputs.load(options)
        with connect(model.scheduler) as client:
            report = analyse(
                data, samples=samples, client=client, **{**options, **tables_in_files(options, inputs)}
            )
    write_report(replace(report, options={**report.options, **files}), output, paths)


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
    from cytepool.results.calls import Threshold
    from cytepool.results.chosen_tests import default_coef, names_to_test

    result, asked = questions.chosen_in(result)
    coefs: list[Any]
    if asked is None and len(result.default_tests) > 1:
        rows, coefs = result.all_tables(**table), names_to_test(result, None)
    else:
        rows, coefs = result.top_table(asked, **table), [asked or default_coef(result)]
    threshold = Threshold.of(table)
    findings = []
    is_whole = len(coefs) == 1 and all(table.get(name) is None for name in ("p_value", "lfc", "number"))
    for coef in coefs:
        whole = (
            rows if is_whole else result.top_table(coef, sort_by="none", **among(SignificanceOptions, table))
        )
        findings += _finding(result, coef, whole, threshold)
    plotted = {
        "coefs": coefs,
        "level": threshold.level,
        "lfc": threshold.lfc,
        **among(SignificanceOptions, table),
    }
    return Report(result, rows.rename_axis("feature"), {"coef": coefs, **table}, findings, plotted)


def _finding(
    result: "DifferentialExpression", coef: str | list[str], table: "pd.DataFrame", threshold: "Threshold"
) -> list[str]:
    """What a test compares, and how many of all its rows are significant."""
    from cytepool.results.calls import findings
    from cytepool.results.display import change_of

    data = result._first.data
    counts = {name: flags.sum() for name, flags in findings(table, threshold).items()}
    test = f"Test of {quoted(coef)}" if isinstance(coef, str) else f"F-test of {listing(coef)}"
    sides = f": {counts['up']:,} up and {counts['down']:,} down" if "up" in counts else ""
    found = (
        f"{counts['significant']:,} of {counts['tested']:,} {data.noun}s have "
        f"{threshold.in_words(change_of(data))}"
    )
    return [f"{test}: {result.describe(coef)}", f"  {found}{sides}"]
