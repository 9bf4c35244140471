"""The commands that hold a user's own results against R's."""

import os
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from cytepool.cli.application import say
from cytepool.cli.cubes import Thresholds
from cytepool.cli.options import Ddf, Inputs, Linear, Model, Quiet, Table, Tests, Voom, VoomFormula
from cytepool.cli.waiting import working
from cytepool.errors import InputError
from rparity.cli.common import MISMATCH, using_r
from rparity.defaults import DEFAULT_GENES

if TYPE_CHECKING:
    from rparity.cases import Case
    from rparity.recordings import Recording

Analysis = Literal["dream-voom", "dream", "limma-voom", "limma", "variance-partitioning", "dreamlet"]


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What to check."""

    analysis: Annotated[Analysis, Option(help="The cytepool command to check.")] = "dream-voom"
    voom: Annotated[
        bool | None,
        Option("--voom/--no-voom", help="Run voom before a partition. By default, if DATA holds counts."),
    ] = None
    genes: Annotated[int, Option(min=2, metavar="N", help="The genes to fit, since R is slow.")] = (
        DEFAULT_GENES
    )
    all_genes: Annotated[bool, Option("--all-genes", help="Fit every gene.")] = False
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Chooses the genes.")] = 0
    only: Annotated[
        list[str] | None, Option(metavar="CELL_TYPE", help="Check this cell type of a cube. May be repeated.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Reports:
    """Where the reports go."""

    json: Annotated[Path | None, Option(metavar="FILE", help="Write every gene's verdict as JSON.")] = None
    html: Annotated[Path | None, Option(metavar="FILE", help="Write one self-contained page with plots.")] = (
        None
    )
    quiet: Quiet = False


def check(
    inputs: Inputs,
    model: Model,
    scope: Scope,
    reports: Reports,
    tests: Tests,
    weighting: Voom,
    linear: Linear,
    table: Table,
    thresholds: Thresholds,
    ddf: Ddf = "adaptive",
    voom_formula: VoomFormula = None,
) -> None:
    """Run your analysis in cytepool and in R, and compare every stage.

    It takes the options of the cytepool command that --analysis names. Those that sort or cut the table
    change nothing, and moderated and plain tests and every adjustment are always compared.
    Exits with 0 if every gene agrees or is explained, with 1 if not, and with 2 if the check cannot run.
    """
    from rparity.checking import check_study
    from rparity.report import write_html, write_json

    groups = {
        "weights": weighting.keywords() | {"voom_formula": voom_formula},
        "tests": _test_options(tests, table) | {"ddf": ddf},
        "linear": linear.keywords(),
        "thresholds": asdict(thresholds),
    }
    with ExitStack() as files:
        json, html = _reserve(reports, inputs, files)
        with working(quiet=True), using_r():
            data, samples = inputs.load()
            analysis = _analysis(scope, data, samples, inputs.layer)
            verdict = check_study(
                data,
                model.formula,
                samples=samples,
                analysis=analysis,
                genes=None if scope.all_genes else scope.genes,
                seed=scope.seed,
                cell_types=scope.only,
                name=inputs.data.name,
                run=partial(_run, quiet=reports.quiet),
                **_given(model.keywords(), Model(formula=model.formula).keywords()),
                **_given({"layer": inputs.layer}, {"layer": None}),
                **_options_for(analysis, groups),
            )
        for path, write in ((json, write_json), (html, write_html)):
            if path is not None:
                write(verdict, path)
    print(verdict.headline if reports.quiet else verdict.summary())
    if not verdict.passed:
        raise typer.Exit(MISMATCH)


def _reserve(reports: Reports, inputs: Inputs, files: ExitStack) -> list[Path | None]:
    """Where to write each report. A place that cannot take one is refused before R has spent minutes."""
    from cytepool.files import atomic_path

    if reports.json and reports.html and reports.json.resolve() == reports.html.resolve():
        raise InputError("--json and --html need a file each")
    places = []
    for path in (reports.json, reports.html):
        places.append(path and files.enter_context(atomic_path(path, inputs=inputs.paths)))
        if path and not os.access(path.parent, os.W_OK):
            raise InputError(f"Cannot write {path}: its folder is read-only")
    return places


def _analysis(scope: Scope, data: Any, samples: Any, layer: str | None) -> str:
    from cytepool.analyses import holds_counts

    if scope.analysis != "variance-partitioning":
        if scope.voom is not None:
            raise InputError("--voom and --no-voom go with --analysis variance-partitioning")
        return scope.analysis.replace("-", "_")
    from_counts = holds_counts(data, samples, layer) if scope.voom is None else scope.voom
    return "variance_partitioning_voom" if from_counts else "variance_partitioning"


def _test_options(tests: Tests, table: Table) -> dict[str, Any]:
    coef = tests.coef or []
    shown = {"coef": coef, "f_test": coef if len(coef) > 1 else []}
    return shown | tests.keywords() | {"confint": table.confint, "treat_lfc": table.treat_lfc}


def _given(options: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value != defaults[name]}


def _options_for(analysis: str, groups: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The options that were given. One that the analysis does not take is refused, as cytepool would."""
    is_partition = analysis.startswith("variance")
    defaults_and_use = {
        "weights": (Voom().keywords() | {"voom_formula": None}, analysis.endswith(("voom", "dreamlet"))),
        "tests": (_test_options(Tests(), Table()) | {"ddf": "adaptive"}, not is_partition),
        "linear": (Linear().keywords(), not is_partition and analysis != "dreamlet"),
        "thresholds": (asdict(Thresholds()), analysis == "dreamlet"),
    }
    options: dict[str, Any] = {}
    for group, (defaults, is_used) in defaults_and_use.items():
        given = _given(groups[group], defaults)
        unused = [
            name for name in given if not is_used or (analysis, name) == ("dreamlet", "filter_features")
        ]
        if unused:
            raise InputError(
                f"{analysis} takes no option --{unused[0]}. Is --analysis right?".replace("_", "-")
            )
        options |= given
    return options


def _run(case: "Case", *, quiet: bool) -> "Recording":
    from rparity.reference import run_reference

    if not quiet:
        wait = ", which takes about half a second a gene" if case.mixed else ""
        say(f"Running {case.name!r} in R{wait}")
    return run_reference(case)


def diff(
    r_table: Annotated[
        Path, Argument(metavar="R_TABLE", help="A topTable saved as CSV, TSV, Excel or .rds.")
    ],
    our_table: Annotated[Path, Argument(metavar="OUR_TABLE", help="cytepool's table for the same test.")],
    coef: Annotated[
        str | None, Option(metavar="NAME", help="The test to compare, if a table has several.")
    ] = None,
) -> None:
    """Compare a saved topTable with cytepool's table, without R.

    Exits with 0 if they match. Otherwise it names the likely cause, and exits with 1.
    """
    from rparity.tables import diff_tables

    outcome = diff_tables(r_table, our_table, coef=coef)
    print(outcome.summary())
    if not outcome.matches:
        raise typer.Exit(MISMATCH)
