"""What commands take beside the declared options: files, the formula, the tests to show and the output."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from cytepool.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Quiet = Annotated[bool, Option("--quiet", help="Print no progress and no summary.")]
Coef = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="The coefficient or contrast to test. Repeated, their F-test. Without it, each contrast "
        "in turn, or else each coefficient but the intercept.",
    ),
]


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The files to read."""

    data: Annotated[
        Path,
        Argument(
            metavar="DATA", help="Features and samples, either way round: CSV, TSV, Excel, .h5ad, .rds."
        ),
    ]
    samples: Annotated[
        Path | None, Option(metavar="FILE", help="The sample table, unless DATA holds one.")
    ] = None
    sample_column: Annotated[
        str | None, Option(metavar="COLUMN", help="Its column of sample names. [default: the first]")
    ] = None

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files, which no output may replace."""
        return (self.data,) if self.samples is None else (self.data, self.samples)

    def load_samples(self) -> "pd.DataFrame | None":
        """The sample table, if there is one."""
        from cytepool.files import read_samples

        if self.samples is None and self.sample_column is not None:
            raise InputError("--sample-column names a column of the file given with --samples")
        return None if self.samples is None else read_samples(self.samples, sample_column=self.sample_column)

    def load(self, n_threads: int | None = None) -> "tuple[Any, pd.DataFrame | None]":
        """The `data` and `samples` of an analysis function."""
        from cytepool.files import Expression, read_data

        samples = self.load_samples()
        data: Any = read_data(self.data, samples)
        if not isinstance(data, Expression):
            from cytepool.cube import Cube, is_saved_cube

            data = Cube.from_anndata(data) if is_saved_cube(data) else data
        return data, samples


@dataclass(frozen=True, kw_only=True)
class Model:
    """The formula, and where it is fitted."""

    formula: Annotated[
        str, Option("--formula", metavar="FORMULA", help="As in R: '~ group + age + (1|donor)'.")
    ]
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler that shares out a cube's cell types.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Output:
    """Where results go."""

    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write tables, plots and a record here, not to standard output."),
    ] = None
    plots: Annotated[bool, Option(help="Draw plots in the --out folder.")] = True
    quiet: Quiet = False


def with_coefs(options: Mapping[str, Any], coef: list[str] | None) -> dict[str, Any]:
    """The options with each `--coef` among the contrasts, so that a wrong one is refused before the fit."""
    contrasts = options.get("contrasts", {})
    contrasts = contrasts | {name: name for name in coef or () if name not in contrasts}
    return {**options, "contrasts": contrasts} if contrasts else dict(options)
