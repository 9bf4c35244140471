"""The commands that compare cell types: their proportions, their markers and their shares of each gene."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import cytepool
from cytepool.cli.analysing import tests_report
from cytepool.cli.application import working
from cytepool.cli.arguments import Inputs, Output, TestOutput
from cytepool.cli.output import Report, count_found, require_usable, write_plain_table, write_report
from cytepool.cli.questions import Questions
from cytepool.errors import InputError
from cytepool.options import DreamOptions, MarkerOptions, PartitionOptions, TableOptions, among, resolve

if TYPE_CHECKING:
    import pandas as pd

SavedCube = Annotated[Path, Argument(metavar="CUBE", help="The cube that the pseudobulk command saved.")]


def crumblr(
    inputs: Inputs,
    output: TestOutput,
    options: DreamOptions,
    table: TableOptions,
    questions: Questions,
    formula: Annotated[
        str | None,
        Option(
            "--formula", metavar="FORMULA", help="The model to test. Without it, the log-ratios are written."
        ),
    ] = None,
    partition: Annotated[
        bool,
        Option(
            "--partition",
            help="Find how much variance each term of the formula explains, instead of testing.",
        ),
    ] = False,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Without a formula, plot the proportions by this column.")
    ] = None,
) -> None:
    """Test cell proportions. DATA is a cube, or numbers of cells with a row for each sample."""
    tests = table or questions != Questions() or among(PartitionOptions, options) != options
    if (formula is None and (tests or options or partition)) or (partition and tests) or (formula and group):
        raise InputError(
            "These options do not go together. To test, give --formula with any options of its tests. To "
            "divide the variance, give --formula and --partition. To plot the proportions, give --group "
            "without --formula"
        )
    require_usable(output, inputs.paths)
    with working(quiet=output.quiet):
        counts, samples = cell_numbers(inputs)
        ratios = cytepool.crumblr(counts, samples=samples)
        if formula is not None and partition:
            result = cytepool.variance_partitioning(ratios, formula, **among(PartitionOptions, options))
            report = Report(result, result.table().rename_axis("feature"))
        elif formula is not None:
            tested = cytepool.dream(ratios, formula, **questions.checked(formula, options))
            report = tests_report(tested, questions, resolve(TableOptions, table))
    if formula is not None:
        return write_report(report, output, inputs.paths)
    columns = {"proportion": ratios.proportions, "log_ratio": ratios.log_cpm, "weight": ratios.weights}
    rows = (
        ratios.log_cpm.unstack().rename_axis(["sample", "cell_type"]).reset_index("cell_type")[["cell_type"]]
    )
    rows = rows.assign(**{name: values.to_numpy().T.ravel() for name, values in columns.items()})
    plots = {"proportions": partial(cytepool.plots.proportions_by_group, ratios, group)} if group else {}
    return write_plain_table("crumblr", rows, [ratios.summary()], plots, output, inputs.paths)


def cell_numbers(inputs: Inputs) -> "tuple[Any, pd.DataFrame | None]":
    """What `crumblr` takes."""
    from cytepool.files import Expression

    data, samples = inputs.load({})
    if not isinstance(data, Expression | cytepool.Cube):
        raise InputError(f"{inputs.data} is not a cube. Sum single cells with the pseudobulk command first")
    if isinstance(data, Expression) and samples is None:  # It was read as features by samples.
        data = data.values.join(data.annotation)
    return data, samples


def markers(cube: SavedCube, output: Output, options: MarkerOptions) -> None:
    """Find marker genes, by testing each cell type against the rest."""
    table = _of_cube(cytepool.markers, cube, output, options)
    filter_used = "dreamlet's filter, applied to each side" if options.get("like_r") else "cytepool's filter"
    lines = [f"Each cell type against the rest, with {filter_used}", count_found(table, "adj.P.Val")]
    write_plain_table("markers", table, lines, {}, output, [cube])


def cell_type_specificity(cube: SavedCube, output: Output) -> None:
    """Find each cell type's share of each gene's expression."""
    table = _of_cube(cytepool.cell_type_specificity, cube, output, {})
    lines = [f"The shares of {table.shape[1] - 1:,} cell types in {len(table):,} genes"]
    write_plain_table("cell_type_specificity", table, lines, {}, output, [cube])


def _of_cube(function: Any, path: Path, output: Output, options: Any) -> Any:
    require_usable(output, [path])
    with working(quiet=output.quiet):
        return function(cytepool.Cube.load(path), **options).rename_axis("feature")
