"""The commands for bulk studies and saved results. Given a saved cube, each analyses every cell type."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import cytepool
from cytepool.cli.analysing import command_for_tests, run_analysis, tests_report
from cytepool.cli.application import say, working
from cytepool.cli.arguments import FitOutput, Inputs, Model, PageOutput, TableOutput, load_tests
from cytepool.cli.gene_sets import read_sets
from cytepool.cli.output import Report, require_usable, write_report
from cytepool.cli.questions import Questions
from cytepool.errors import InputError
from cytepool.options import (
    ContrastOptions,
    CountPartitionOptions,
    DataOptions,
    DreamOptions,
    DreamVoomOptions,
    InspectionOptions,
    LimmaOptions,
    LimmaVoomOptions,
    PartitionOptions,
    TableOptions,
    ThreadOptions,
    among,
    resolve,
)

dream_voom = command_for_tests(
    "dream_voom", DreamVoomOptions, "Test counts with mixed models: voom, then dream."
)
dream = command_for_tests("dream", DreamOptions, "Test log expression with mixed models.")
limma_voom = command_for_tests(
    "limma_voom", LimmaVoomOptions, "Test counts with linear models: voom, then limma."
)
limma = command_for_tests("limma", LimmaOptions, "Test log expression with linear models.")


def variance_partitioning(
    inputs: Inputs,
    model: Model,
    output: FitOutput,
    options: CountPartitionOptions,
    voom: Annotated[
        bool | None,
        Option(
            "--voom/--no-voom",
            help="Run voom first, to turn counts into weighted log expression. By default this is done "
            "if DATA holds counts.",
        ),
    ] = None,
) -> None:
    """Find how much of each gene's variance each term explains."""

    def analyse(data: Any, **keywords: Any) -> Report:
        from cytepool.analyses import holds_counts, partition_counts

        is_counts = holds_counts(data, keywords["samples"], options.get("layer")) if voom is None else voom
        if not is_counts and among(PartitionOptions, options) != options:
            raise InputError(
                "DATA is taken as log expression, so voom's options would have no effect. "
                "Leave them out or, if it holds counts, pass --voom"
            )
        function = partition_counts if is_counts else cytepool.variance_partitioning
        result = function(data, model.formula, **keywords)
        return Report(result, result.table().rename_axis("feature"), {"voom": is_counts})

    run_analysis(inputs, output, model, options, analyse)


def compare_formulas(
    inputs: Inputs,
    model: Model,
    alternative: Annotated[str, Option(metavar="FORMULA", help="The model to compare with --formula.")],
    output: PageOutput,
    options: DataOptions,
) -> None:
    """Find which of two models fits each gene better, by BIC. Counts go through voom first."""

    def analyse(data: Any, **keywords: Any) -> Report:
        from cytepool.analyses import holds_counts

        if holds_counts(data, keywords["samples"], options.get("layer")):
            data = cytepool.voom(data, model.formula, **keywords)
            keywords |= {"samples": None, "layer": None, "weights": None}
        result = cytepool.compare_formulas(data, model.formula, alternative, **keywords)
        return Report(result, result.table().rename_axis("feature"), {"alternative": alternative})

    run_analysis(inputs, output, model, options, analyse)


def demo(
    output: PageOutput,
    threads: ThreadOptions,
    study: Annotated[
        str,
        Option(
            metavar="NAME",
            help="Which simulated study, such as paired (12 samples), small (24) or atlas (1,000).",
        ),
    ] = "small",
    features: Annotated[int, Option(min=2, metavar="N", help="The number of genes.")] = 20_000,
) -> None:
    """Analyse a simulated study and show its top genes."""
    require_usable(output, ())
    with working(quiet=output.quiet):
        from cytepool.simulate import simulate_study

        simulated = simulate_study(study, n_features=features)
        start = time.perf_counter()
        result = cytepool.dream_voom(
            simulated.counts, simulated.formula, samples=simulated.samples, **threads
        )
        report = tests_report(result, Questions(coef=[simulated.coef]), {})
        seconds = time.perf_counter() - start
    if output.out is not None:
        write_report(report, output, ())
    elif not output.quiet:
        say(f"{report.summary}\nFrom counts to table in {seconds:.1f} s. The top genes:\n")
    top = report.table.head(10).loc[:, "logFC":"z.std"].rename_axis(None)
    top.insert(0, "true.logFC", simulated.effects[simulated.coef])
    print(top.to_string(float_format="{:.3g}".format))


def inspect_samples(inputs: Inputs, output: PageOutput, options: InspectionOptions) -> None:
    """Look at the samples: library sizes, principal components and outliers."""
    require_usable(output, inputs.paths)
    with working(quiet=output.quiet):
        data, samples = inputs.load(options)
        result = cytepool.inspect_samples(data, **options | {"samples": samples})
    write_report(Report(result, result.table().rename_axis("sample")), output, inputs.paths)


@dataclass(frozen=True, kw_only=True)
class Additions:
    """Other analyses to show in report.html."""

    gene_sets: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Gene sets to test with zenith, for report.html.")
    ] = None
    gene_column: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="The column of the genes' annotation that has the names that the gene sets use, such as the "
            "symbols.",
        ),
    ] = None
    variance: Annotated[
        Path | None,
        Option(metavar="RESULT", help="The result.h5ad of variance-partitioning, to show in report.html."),
    ] = None
    proportions: Annotated[
        Path | None, Option(metavar="RESULT", help="The result.h5ad of crumblr, to show in report.html.")
    ] = None

    @property
    def paths(self) -> list[Path]:
        """The files, which no output may replace."""
        return list(filter(None, [*(self.gene_sets or ()), self.variance, self.proportions]))

    def load(self, report: Report, threads: ThreadOptions) -> dict[str, Any]:
        """The keywords of `result.report` that they stand for."""
        saved = {"variance": self.variance, "proportions": self.proportions}
        found: dict[str, Any] = {name: cytepool.load(path, **threads) for name, path in saved.items() if path}
        if self.gene_sets:
            result: Any = report.result
            sets = read_sets(self.gene_sets)
            found["gene_sets"] = [
                cytepool.zenith(result, sets, coef, feature_column=self.gene_column)
                for coef in report.options["coef"]
            ]
        return found


def load(
    path: Annotated[Path, Argument(metavar="RESULT", help="The result.h5ad of an --out folder.")],
    output: TableOutput,
    contrasts: ContrastOptions,
    questions: Questions,
    table: TableOptions,
    threads: ThreadOptions,
    additions: Additions,
) -> None:
    """Make new tests, tables and a report from a saved result, without fitting again."""
    paths = [path, *additions.paths]
    if additions.paths and not (output.out and output.plots):
        raise InputError("--gene-sets, --variance and --proportions add to report.html, so they need --out")
    require_usable(output, paths)
    with working(quiet=output.quiet):
        table_options, result = resolve(TableOptions, table), load_tests(path, **threads)
        report = tests_report(result.with_contrasts(contrasts.get("contrasts")), questions, table_options)
        report = replace(report, additions=additions.load(report, threads))
    write_report(report, output, paths)
