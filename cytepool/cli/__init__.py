"""The command line. Nothing here imports pandas or numba until a command runs."""

from typing import Annotated

import typer

from cytepool import __version__
from cytepool.cli import cell_types, cohorts, commands, cubes, gene_sets, one_response
from cytepool.cli.application import add_command, new_app, run_app

app = new_app("Differential expression with repeated measures: R's dream and limma, without R.")

for _command in (
    commands.inspect_samples,
    commands.dream_voom,
    commands.dream,
    commands.limma_voom,
    commands.limma,
    commands.variance_partitioning,
    commands.compare_formulas,
    cubes.pseudobulk,
    cubes.dreamlet,
    commands.load,
    gene_sets.zenith,
    gene_sets.camera,
    gene_sets.fry,
    cell_types.crumblr,
    cell_types.markers,
    cell_types.cell_type_specificity,
    cohorts.meta_analysis,
    one_response.lmer,
    commands.demo,
):
    add_command(app, _command)
app.command(hidden=True, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(
    one_response.glmer
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"cytepool {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Holds the options that come before a command."""


def main() -> None:
    """Run the command that the process was started with."""
    run_app(app, "cytepool")
