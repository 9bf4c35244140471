"""The commands for single cells: make a cube, and test its cell types with dreamlet's defaults."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import cytepool
from cytepool.cli.analysing import run_tests
from cytepool.cli.application import say
from cytepool.cli.arguments import Coef, Inputs, Model, Output, Quiet
from cytepool.cli.output import print_table
from cytepool.cli.waiting import working
from cytepool.errors import InputError
from cytepool.options import DreamletOptions, TableOptions, ThreadOptions

if TYPE_CHECKING:
    import pandas as pd


def pseudobulk(
    cells: Annotated[Path, Argument(metavar="CELLS", help="An .h5ad file or a zarr store.")],
    sample: Annotated[
        list[str],
        Option(metavar="COLUMN", help="The column that names the sample. Repeated, they do so together."),
    ],
    cell_type: Annotated[str, Option(metavar="COLUMN", help="The column that names the cell type.")],
    threads: ThreadOptions,
    layer: Annotated[str | None, Option(metavar="NAME", help="The layer with the counts, or raw.")] = None,
    summed: Annotated[
        bool, Option("--summed", help="The rows are sums already, from scanpy or decoupler.")
    ] = False,
    stack: Annotated[
        bool, Option("--stack", help="Save one study whose samples are all the profiles.")
    ] = False,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE|DIR",
            help="An .h5ad file, or a folder for cube.h5ad. Without it, the sums are printed.",
        ),
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Sum single cells by sample and cell type, into a cube."""
    from cytepool.files import write_h5ad

    options: dict[str, Any] = {"sample": sample, "cell_type": cell_type, "layer": layer}
    with working(quiet=quiet):
        if summed:
            cube = cytepool.Cube.from_anndata(cells, **options)
        else:
            cube = cytepool.pseudobulk(cells, **options, **threads)
    if not quiet:
        say(repr(cube))
    if out is None:
        print_table(cube.stack().to_df().T.rename_axis("feature"))
        return
    target = out if out.suffix == ".h5ad" else out / "cube.h5ad"
    write_h5ad(cube.stack() if stack else cube.to_anndata(), target, inputs=[cells])
    if not quiet:
        say(f"Wrote {target}")


@dataclass(frozen=True, kw_only=True)
class CubeInputs(Inputs):
    """A saved cube, or single cells to sum first."""

    data: Annotated[
        Path, Argument(metavar="DATA", help="A saved cube or, with --sample and --cell-type, single cells.")
    ]
    sample: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="For single cells, as in the pseudobulk command.")
    ] = None
    cell_type: Annotated[str | None, Option(metavar="COLUMN", help="Likewise.")] = None
    layer: Annotated[str | None, Option(metavar="NAME", help="Likewise.")] = None

    def cube(self, n_threads: int | None = None) -> "cytepool.Cube":
        """The cube that DATA holds, or that its cells add up to."""
        if self.sample and self.cell_type:
            return cytepool.pseudobulk(
                self.data, sample=self.sample, cell_type=self.cell_type, layer=self.layer, n_threads=n_threads
            )
        if self.sample or self.cell_type or self.layer:
            raise InputError(
                "Single cells need both --sample and --cell-type. A cube needs neither, nor --layer"
            )
        return cytepool.Cube.load(self.data)

    def load(self, n_threads: int | None = None) -> "tuple[cytepool.Cube, pd.DataFrame | None]":
        """The cube and the sample table. Single cells stay on disk, since they may not fit in memory."""
        samples = self.load_samples()
        return self.cube(n_threads), samples


def dreamlet(
    inputs: CubeInputs,
    model: Model,
    output: Output,
    options: DreamletOptions,
    table: TableOptions,
    coef: Coef = None,
) -> None:
    """Test every cell type, with dreamlet's steps."""
    run_tests("dreamlet", inputs, model, options, coef, table, output)
