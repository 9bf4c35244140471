"""The commands for single cells: make a cube, and test its cell types with dreamlet's defaults."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import cytepool
from cytepool.cli.analysing import run_analysis, tests_report
from cytepool.cli.application import say
from cytepool.cli.options import (
    Ddf,
    Inputs,
    Model,
    Normalization,
    Output,
    Quiet,
    Scheduler,
    Table,
    Tests,
    Threads,
    VoomFormula,
    parse_span,
)
from cytepool.cli.output import Report, print_table
from cytepool.cli.waiting import working
from cytepool.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def pseudobulk(
    cells: Annotated[Path, Argument(metavar="CELLS", help="An .h5ad file or a zarr store.")],
    sample: Annotated[
        list[str],
        Option(metavar="COLUMN", help="The column that names the sample. Repeated, they do so together."),
    ],
    cell_type: Annotated[str, Option(metavar="COLUMN", help="The column that names the cell type.")],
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
    threads: Threads = None,
    quiet: Quiet = False,
) -> None:
    """Sum single cells by sample and cell type, into a cube."""
    from cytepool.cube.storage import write_h5ad

    options: dict[str, Any] = {"sample": sample, "cell_type": cell_type, "layer": layer}
    with working(quiet=quiet):
        if summed:
            cube = cytepool.Cube.from_anndata(cells, **options)
        else:
            cube = cytepool.pseudobulk(cells, **options, n_threads=threads)
    if not quiet:
        say(repr(cube))
    if out is None:
        print_table(cube.stack().to_df().T.rename_axis("feature"))
        return
    target = out if out.suffix == ".h5ad" else out / "cube.h5ad"
    write_h5ad(cube.stack() if stack else cube.to_anndata(), target, cells)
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

    def load(self) -> "tuple[Path, pd.DataFrame | None]":
        """DATA stays on disk, since single cells may not fit in memory."""
        return self.data, self.load_samples()

    def cube(self, threads: int | None) -> "cytepool.Cube":
        if self.sample and self.cell_type:
            options: dict[str, Any] = {
                "sample": self.sample,
                "cell_type": self.cell_type,
                "layer": self.layer,
            }
            return cytepool.pseudobulk(self.data, **options, n_threads=threads)
        if self.sample or self.cell_type or self.layer:
            raise InputError(
                "Single cells need both --sample and --cell-type. A cube needs neither, nor --layer"
            )
        return cytepool.Cube.load(self.data)


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """What dreamlet keeps."""

    min_cells: Annotated[
        int, Option(min=0, metavar="N", help="Cells that a sample needs in a cell type.")
    ] = 5
    min_samples: Annotated[int, Option(min=0, metavar="N", help="Samples that a cell type needs.")] = 4
    min_count: Annotated[
        float, Option(min=0, metavar="COUNT", help="The count that makes a feature expressed.")
    ] = 5
    min_prop: Annotated[
        float,
        Option(min=0, max=1, metavar="SHARE", help="The share of samples beyond 10 that must express it."),
    ] = 0.4
    min_total_count: Annotated[float, Option(min=0, metavar="COUNT", help="Its least count in all.")] = 15


def dreamlet(
    inputs: CubeInputs,
    model: Model,
    tests: Tests,
    output: Output,
    table: Table,
    thresholds: Thresholds,
    normalization: Normalization = "TMM",
    span: Annotated[str, Option(metavar="SHARE|auto", help="The span of voom's trend.")] = "auto",
    ddf: Ddf = "adaptive",
    voom_formula: VoomFormula = None,
    scheduler: Scheduler = None,
) -> None:
    """Test every cell type, with dreamlet's defaults."""
    own = {"normalization": normalization, "span": parse_span(span), "ddf": ddf, "voom_formula": voom_formula}
    options: dict[str, Any] = model.keywords() | tests.keywords() | asdict(thresholds) | own
    del options["check_scale"]  # A cube holds nothing but counts.

    def analyse(_: Path, samples: "pd.DataFrame | None", layer: str | None, client: Any) -> Report:
        result = cytepool.dreamlet(inputs.cube(model.threads), samples=samples, client=client, **options)
        return tests_report(result, tests, table, {"function": "dreamlet", **options})

    run_analysis(inputs, output, scheduler, analyse)
