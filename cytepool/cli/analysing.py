"""The course of an analysis command: check, read, compute, report."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import cytepool
from cytepool.cli.options import Inputs, Output, Table, Tests
from cytepool.cli.output import Report, require_usable, write_report
from cytepool.cli.waiting import working
from cytepool.messages import listing

if TYPE_CHECKING:
    import pandas as pd

    from cytepool import DifferentialExpression

_LEVEL = 0.05


def run_analysis(
    inputs: Inputs, output: Output, scheduler: str | None, analyse: Callable[..., Report]
) -> None:
    """Call `analyse(data, samples=, layer=, client=)` on the files, and write what it reports."""
    require_usable(output, inputs.paths)
    with working(quiet=output.quiet):
        from cytepool.analyses.cell_types.runner import connect

        data, samples = inputs.load()
        with connect(scheduler) as client:
            report = analyse(data, samples=samples, layer=inputs.layer, client=client)
    write_report(report, output, inputs.paths)


def run_tests(
    function: str,
    keywords: Mapping[str, Any],
    inputs: Inputs,
    tests: Tests,
    table: Table,
    output: Output,
    scheduler: str | None,
) -> None:
    """Run the analysis function of this name, with `keywords` beside those of `tests`."""
    options = {**keywords, **tests.keywords()}

    def analyse(data: Any, **source: Any) -> Report:
        result = getattr(cytepool, function)(data, **source, **options)
        return tests_report(result, tests, table, {"function": function, **options})

    run_analysis(inputs, output, scheduler, analyse)


def tests_report(
    result: "DifferentialExpression", tests: Tests, table: Table, options: Mapping[str, Any]
) -> Report:
    """The table that `--coef` asks for or, without it, each default test after a `coef` column."""
    import pandas as pd

    coefs: list[Any] = list(tests.coef or result.default_tests)
    if tests.coef and len(coefs) > 1:
        coefs = [coefs]
    tables = [result.top_table(coef, **table.keywords()) for coef in coefs]
    findings = [_finding(coef, rows, table) for coef, rows in zip(coefs, tables, strict=True)]
    if len(tables) > 1:
        for coef, rows in zip(coefs, tables, strict=True):
            rows.insert(0, "coef", coef)
    return Report(
        result,
        pd.concat(tables).rename_axis("feature"),
        {**options, "coef": coefs, **table.keywords()},
        findings,
        {"coefs": coefs, "moderated": table.moderated, "treat_lfc": table.treat_lfc, "adjust": table.adjust},
    )


def _finding(coef: str | list[str], rows: "pd.DataFrame", table: Table) -> str:
    test = f"Test of {listing([coef])}" if isinstance(coef, str) else f"F-test of {listing(coef)}"
    filtered = (table.p_value, table.lfc, table.number) != (None, None, None)
    total = f"the {len(rows):,} rows kept" if filtered else f"{rows['P.Value'].notna().sum():,}"
    return f"{test}: {(rows['adj.P.Val'] < _LEVEL).sum():,} of {total} have adj.P.Val < {_LEVEL}"
