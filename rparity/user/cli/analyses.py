"""The commands that compare a user's own results with R's."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

import cytepool
from cytepool.cli.application import say, working
from cytepool.cli.arguments import Inputs, Model, Quiet, tables_in_files
from cytepool.cli.questions import Coef, with_coefs
from cytepool.errors import InputError
from cytepool.options import CountPartitionOptions, DreamletOptions, DreamVoomOptions, TableOptions, among
from rparity.user import DEFAULT_GENES
from rparity.user.cli.common import MISMATCH, using_r

if TYPE_CHECKING:
    from rparity.engine import Case, Recording

Analysis = Literal["dream-voom", "dream", "limma-voom", "limma", "voom", "variance-partitioning", "dreamlet"]


@dataclass(frozen=True, kw_only=True)
class Extent:
    """How much to check."""

    genes: Annotated[
        int, Option(min=2, metavar="N", help="How many genes R fits. It is too slow to fit all by default.")
    ] = DEFAULT_GENES
    all_genes: Annotated[bool, Option("--all-genes", help="Have R fit every gene.")] = False
    seed: Annotated[
        int, Option(min=0, max=2**32 - 1, metavar="N", help="The seed for the random choice of those genes.")
    ] = 0
    only: Annotated[
        list[str] | None, Option(metavar="CELL_TYPE", help="Check this cell type of a cube. May be repeated.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Scope(Extent):
    """What to check."""

    analysis: Annotated[
        Analysis,
        Option(
            help="The cytepool command to check. Also zenith, camera, fry, crumblr, markers, "
            "cell-type-specificity or meta-analysis, each with a --help of its own."
        ),
    ] = "dream-voom"
    voom: Annotated[
        bool | None,
        Option(
            "--voom/--no-voom",
            help=(
                "Whether to run voom before a variance partition. By default it is run if DATA holds counts."
            ),
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Reports:
    """Where the reports go."""

    json: Annotated[Path | None, Option(metavar="FILE", help="Write every gene's verdict as JSON.")] = None
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Write a report with plots, as one web page.")
    ] = None
    quiet: Quiet = False


class AnyOptions(DreamletOptions, DreamVoomOptions):
    """The options of every analysis that can be checked."""


def check(
    inputs: Inputs,
    model: Model,
    scope: Scope,
    reports: Reports,
    options: AnyOptions,
    table: TableOptions,
    coef: Coef = None,
) -> None:
    """Run your analysis in cytepool and in R, and compare every stage.

    Give it the same files and options that you give to the cytepool command that --analysis names. Options
    that only sort or cut the table have no effect here. Moderated and plain tests, and every method of
    adjusting p-values, are always compared.

    It exits with 0 if every gene agrees with R or differs for a confirmed reason, with 1 if some gene does
    not, and with 2 if the check cannot run.
    """

    def arguments() -> dict[str, Any]:
        data, samples = inputs.load(options)
        _require_matching_by_name(inputs, data, samples, options)
        analysis = _analysis(scope, data, samples, options.get("layer"))
        chosen = _options_for(analysis, with_coefs(options, coef), coef or [], table)
        chosen |= tables_in_files(chosen, inputs)
        return {"data": data, "formula": model.formula, "samples": samples, "analysis": analysis, **chosen}

    run_check(arguments, inputs.paths, scope, reports)


def _require_matching_by_name(inputs: Inputs, data: Any, samples: Any, options: AnyOptions) -> None:
    """The reader gives the samples the table's names, so the order of its rows must make no difference."""
    from cytepool.files import Expression

    if samples is not None and isinstance(data, Expression):
        again = inputs.load_data(samples.iloc[::-1], options)
        if not data.values.columns.equals(again.values.columns):
            print("FAIL: cytepool's reader matches the samples by their order, and not by their names.")
            raise typer.Exit(MISMATCH)


def run_check(
    arguments: Callable[[], dict[str, Any]], inputs: Sequence[Path], extent: Extent, reports: Reports
) -> None:
    """Call `check_study` with these `arguments`, which are read from `inputs`, and report its verdict."""
    from rparity.user.checking import check_study
    from rparity.user.report import write_html, write_json

    with ExitStack() as files:
        json, html = _reserve(reports, inputs, files)
        with working(quiet=True), using_r():
            verdict = check_study(
                genes=None if extent.all_genes else extent.genes,
                seed=extent.seed,
                cell_types=extent.only,
                name=inputs[0].name,
                run=partial(_run, quiet=reports.quiet),
                **arguments(),
            )
        for path, write in ((json, write_json), (html, write_html)):
            if path is not None:
                write(verdict, path)
    print(verdict.headline if reports.quiet else verdict.summary())
    if not verdict.passed:
        raise typer.Exit(MISMATCH)


def _reserve(reports: Reports, inputs: Sequence[Path], files: ExitStack) -> list[Path | None]:
    """Where to write each report. A place that cannot take one is refused before R has spent minutes."""
    from cytepool.files import atomic_path

    if reports.json and reports.html and reports.json.resolve() == reports.html.resolve():
        raise InputError("--json and --html need a file each")
    places = []
    for path in (reports.json, reports.html):
        places.append(path and files.enter_context(atomic_path(path, inputs=inputs)))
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


def _options_for(
    analysis: str, options: dict[str, Any], coef: list[str], table: TableOptions
) -> dict[str, Any]:
    """The options that were given. One that the analysis does not take is refused, as cytepool would."""
    taken = among(getattr(cytepool, analysis, CountPartitionOptions), options)
    for name in options.keys() - taken.keys():
        raise InputError(f"{analysis} takes no option --{name}. Is --analysis right?".replace("_", "-"))
    for_tables = {"coef": coef, "f_test": coef if len(coef) > 1 else []}
    for_tables |= {"confint": table.get("confint"), "treat_lfc": table.get("treat_lfc")}  # type: ignore[dict-item]
    return taken | {name: value for name, value in for_tables.items() if value not in (None, [])}


def _run(case: "Case", *, quiet: bool) -> "Recording":
    from rparity.engine import run_reference

    if not quiet:
        say(f"Running {case.name!r} in R, which takes about half a second for each gene of a mixed model")
    return run_reference(case)


def diff(
    r_table: Annotated[
        Path, Argument(metavar="R_TABLE", help="A table from R, saved as CSV, TSV, Excel or .rds.")
    ],
    our_table: Annotated[Path, Argument(metavar="OUR_TABLE", help="cytepool's table of the same results.")],
    coef: Annotated[
        str | None, Option(metavar="NAME", help="The test to compare, if a table has several.")
    ] = None,
) -> None:
    """Compare a table that R saved with cytepool's, without R.

    It takes a topTable, variance fractions, or a table of one mixed model from lmerTest or emmeans, and lists
    the columns that it did not compare. Exits with 0 if the tables match, and with 1 if not.
    """
    from rparity.user.tables import diff_tables

    outcome = diff_tables(r_table, our_table, coef=coef)
    print(outcome.summary())
    if not outcome.matches:
        raise typer.Exit(MISMATCH)
