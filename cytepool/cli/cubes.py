"""The commands for single cells: make a cube, and test its cell types with dreamlet's defaults."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import cytepool
from cytepool.cli.analysing import command_for_tests
from cytepool.cli.application import say, working
from cytepool.cli.arguments import Files, Quiet
from cytepool.cli.output import print_table
from cytepool.errors import InputError
from cytepool.options import DreamletOptions, ThreadOptions

if TYPE_CHECKING:
    import pandas as pd


def pseudobulk(
    cells: Annotated[Path, Argument(metavar="CELLS", help="An .h5ad file or a zarr store.")],
    sample: Annotated[
        list[str],
        Option(
            metavar="COLUMN",
            help="The column that names each cell's sample. Repeat it if that takes several columns, such as "
            "donor and condition.",
        ),
    ],
    threads: ThreadOptions,
    cell_type: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="The column that names each cell's type. Without it, all cells count as one type.",
        ),
    ] = None,
    average: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="A column of numbers to average over the cells although it looks like labels, such as "
            "a flag for doublets. May be repeated.",
        ),
    ] = None,
    layer: Annotated[
        str | None,
        Option(metavar="NAME", help="The layer that holds the counts, if X does not. Give raw for .raw."),
    ] = None,
    summed: Annotated[
        bool, Option("--summed", help="The rows are sums already, from scanpy or decoupler.")
    ] = False,
    stack: Annotated[
        bool,
        Option(
            "--stack",
            help="Save a bulk study in place of a cube, with a sample for each cell type of each "
            "sample. Cell type can then be a term of the model.",
        ),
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
    """Sum single cells by sample and cell type. The sums are called a cube."""
    from cytepool.files import require_writable, write_h5ad
    from cytepool.storage.marks import STACK_RECORD

    options: dict[str, Any] = {"sample": sample, "cell_type": cell_type, "layer": layer}
    target = out if out is None or out.suffix == ".h5ad" else out / "cube.h5ad"
    if target is not None:
        require_writable(target, [cells], kind="stacked cube" if stack else "cube")
    with working(quiet=quiet):
        if summed:
            cube = cytepool.Cube.from_anndata(cells, **options)
        else:
            cube = cytepool.pseudobulk(cells, **options, average=average or (), **threads)
    if not quiet:
        say(repr(cube))
    if target is None:
        print_table(cube.stack().to_df().T.rename_axis("feature"))
        return
    if stack:
        (study := cube.stack()).uns[STACK_RECORD] = True
        write_h5ad(study, target)
    else:
        cube.save(target)
    if not quiet:
        say(f"Wrote {target}")


@dataclass(frozen=True, kw_only=True)
class CubeInputs(Files):
    """A saved cube, or single cells to sum first."""

    data: Annotated[Path, Argument(metavar="DATA", help="A saved cube or, with --sample, single cells.")]
    sample: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="For single cells, the column that names each cell's sample. May be repeated.",
        ),
    ] = None
    cell_type: Annotated[
        str | None, Option(metavar="COLUMN", help="For single cells, the column that names each cell's type.")
    ] = None
    layer: Annotated[
        str | None,
        Option(metavar="NAME", help="For single cells, the layer that holds the counts, if X does not."),
    ] = None
    average: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="For single cells, a column to average, as in the pseudobulk command."),
    ] = None

    def load_data(self, samples: "pd.DataFrame | None", options: Mapping[str, Any]) -> "cytepool.Cube":
        """Single cells stay on disk, since they may not fit in memory."""
        if self.sample:
            cube = cytepool.pseudobulk(
                self.data,
                sample=self.sample,
                cell_type=self.cell_type,
                layer=self.layer,
                average=self.average or (),
                n_threads=options.get("n_threads"),
            )
            if self.cell_type is None and "cell_type" in cube.lost_columns:
                raise InputError("These cells are of several types: give both --sample and --cell-type")
        elif self.cell_type or self.layer or self.average:
            raise InputError("Single cells need --sample. A cube needs no --cell-type, --layer or --average")
        else:
            cube = cytepool.Cube.load(self.data)
        return self.listed(cube, samples)


dreamlet = command_for_tests(
    "dreamlet", DreamletOptions, "Test the genes of every cell type, as R's dreamlet does.", CubeInputs
)
