"""The commands for bulk studies. Each also takes a saved cube, and then analyses every cell type."""

import time
from typing import Annotated, Any

from typer import Option

import cytepool
from cytepool.cli.analysing import run_analysis, run_tests, tests_report
from cytepool.cli.application import say
from cytepool.cli.options import (
    Ddf,
    Inputs,
    Linear,
    Model,
    Output,
    Scheduler,
    Table,
    Tests,
    Threads,
    Voom,
    VoomFormula,
)
from cytepool.cli.output import Report, require_usable, write_report
from cytepool.cli.waiting import working
from cytepool.errors import InputError


def dream_voom(
    inputs: Inputs,
    model: Model,
    tests: Tests,
    output: Output,
    table: Table,
    voom: Voom,
    linear: Linear,
    ddf: Ddf = "adaptive",
    voom_formula: VoomFormula = None,
    scheduler: Scheduler = None,
) -> None:
    """Test counts with mixed models: voom, then dream."""
    keywords = (
        model.keywords() | voom.keywords() | linear.keywords() | {"ddf": ddf, "voom_formula": voom_formula}
    )
    run_tests("dream_voom", keywords, inputs, tests, table, output, scheduler)


def dream(
    inputs: Inputs,
    model: Model,
    tests: Tests,
    output: Output,
    table: Table,
    linear: Linear,
    ddf: Ddf = "adaptive",
    scheduler: Scheduler = None,
) -> None:
    """Test log expression with mixed models."""
    keywords = model.keywords() | linear.keywords() | {"ddf": ddf}
    run_tests("dream", keywords, inputs, tests, table, output, scheduler)


def limma_voom(
    inputs: Inputs,
    model: Model,
    tests: Tests,
    output: Output,
    table: Table,
    voom: Voom,
    linear: Linear,
    voom_formula: VoomFormula = None,
    scheduler: Scheduler = None,
) -> None:
    """Test counts with linear models: voom, then limma."""
    keywords = model.keywords() | voom.keywords() | linear.keywords() | {"voom_formula": voom_formula}
    run_tests("limma_voom", keywords, inputs, tests, table, output, scheduler)


def limma(
    inputs: Inputs,
    model: Model,
    tests: Tests,
    output: Output,
    table: Table,
    linear: Linear,
    scheduler: Scheduler = None,
) -> None:
    """Test log expression with linear models."""
    run_tests("limma", model.keywords() | linear.keywords(), inputs, tests, table, output, scheduler)


def variance_partitioning(
    inputs: Inputs,
    model: Model,
    output: Output,
    weighting: Voom,
    voom: Annotated[
        bool | None, Option("--voom/--no-voom", help="Run voom first. By default, if DATA holds counts.")
    ] = None,
    voom_formula: VoomFormula = None,
    scheduler: Scheduler = None,
) -> None:
    """Share each feature's variance among the terms."""

    def analyse(data: Any, **source: Any) -> Report:
        from cytepool.analyses.partition import partition_counts
        from cytepool.analyses.running import holds_counts

        options = model.keywords()
        is_counts = holds_counts(data, source["samples"], source["layer"]) if voom is None else voom
        if is_counts:
            options |= weighting.keywords() | {"voom_formula": voom_formula}
        elif weighting != Voom() or voom_formula is not None:
            raise InputError(
                "DATA is taken as log expression, so voom's options would have no effect. "
                "Leave them out or, if it holds counts, pass --voom"
            )
        result = (partition_counts if is_counts else cytepool.variance_partitioning)(
            data, **source, **options
        )
        options |= {"function": "variance_partitioning", "voom": is_counts}
        return Report(result, result.table().rename_axis("feature"), options, [], {})

    run_analysis(inputs, output, scheduler, analyse)


def demo(
    output: Output,
    study: Annotated[
        str, Option(metavar="NAME", help="paired, small, slopes, cohort, crossed or atlas.")
    ] = "small",
    features: Annotated[int, Option(min=2, metavar="N", help="The number of genes.")] = 20_000,
    threads: Threads = None,
) -> None:
    """Analyse a simulated study and show its top genes."""
    require_usable(output, ())
    with working(quiet=output.quiet):
        from cytepool.simulate import simulate_study

        simulated = simulate_study(study, n_features=features)
        start = time.perf_counter()
        result = cytepool.dream_voom(
            simulated.counts, simulated.formula, samples=simulated.samples, n_threads=threads
        )
        options = {"function": "dream_voom", "study": study, "formula": simulated.formula}
        report = tests_report(result, Tests(coef=[simulated.coef]), Table(), options)
        seconds = time.perf_counter() - start
    if output.out is not None:
        write_report(report, output, ())
    elif not output.quiet:
        say(f"{report.summary}\nFrom counts to table in {seconds:.1f} s. The top genes:\n")
    top = report.table.head(10).loc[:, "logFC":"z.std"].rename_axis(None)
    top.insert(0, "true.logFC", simulated.effects[simulated.coef])
    print(top.to_string(float_format="{:.3g}".format))
