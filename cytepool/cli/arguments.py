"""What commands take beside the declared options: files, the formula and the output."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import cytepool
from cytepool.cli.application import say
from cytepool.errors import InputError, listing

if TYPE_CHECKING:
    import pandas as pd

    from cytepool import Cube

Decimal = Literal[".", ","]
RowNames = Annotated[
    bool | None,
    Option(
        help="For a table whose header has one heading too few: whether its first column holds row names, as "
        "R writes them. Otherwise its last column lacks a heading."
    ),
]
Quiet = Annotated[bool, Option("--quiet", help="Print no progress and no summary.")]


def load_tests(path: Path, **threads: Any) -> "cytepool.DifferentialExpression":
    """A saved result, which must be one with tests."""
    result = cytepool.load(path, **threads)
    if not isinstance(result, cytepool.DifferentialExpression):
        raise InputError(
            f"{path} holds a result without tests, from {result.analysis}. Give the result of a command such "
            "as dream-voom, or read this one in Python, with cytepool.load"
        )
    return result


@dataclass(frozen=True, kw_only=True)
class Files:
    """The data and its sample table. How the data are read is for a subclass to say."""

    data: Path
    samples: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="The sample table, with a row for each sample. Not needed if DATA holds one."
        ),
    ] = None
    sample_column: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The sample table's column of sample names. [default: the first]"),
    ] = None
    samples_sheet: Annotated[
        str | None,
        Option(metavar="NAME", help="The sample table's sheet in a workbook, or its object in an .rda file."),
    ] = None
    samples_decimal: Annotated[
        Decimal | None,
        Option(help="The sample table's decimal mark, if its numbers could be read in two ways."),
    ] = None
    row_names: RowNames = None
    only_listed: Annotated[
        bool,
        Option("--only-listed", help="Leave out the samples of DATA that the sample table does not list."),
    ] = False

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files, which no output may replace."""
        return (self.data,) if self.samples is None else (self.data, self.samples)

    def load(self, options: Mapping[str, Any]) -> "tuple[Any, pd.DataFrame | None]":
        """The `data` and `samples` of an analysis function that will get these options."""
        from cytepool.files import read_samples

        reading: dict[str, Any] = {
            "sample_column": self.sample_column,
            "sheet": self.samples_sheet,
            "decimal": self.samples_decimal,
            "row_names": self.row_names,
        }
        if self.samples is None and (self.only_listed or set(reading.values()) != {None}):
            raise InputError(
                "--sample-column, --samples-sheet, --samples-decimal, --row-names and --only-listed concern "
                "the file given with --samples. Give that file, or leave them out"
            )
        samples = None if self.samples is None else read_samples(self.samples, **reading)
        return self.load_data(samples, options), samples

    def load_data(self, samples: "pd.DataFrame | None", options: Mapping[str, Any]) -> Any:
        """What DATA holds."""
        raise NotImplementedError

    def listed(self, cube: "Cube", samples: "pd.DataFrame | None") -> "Cube":
        """The cube, with `--only-listed` of those samples alone."""
        from cytepool.files.matching import listed_samples

        if samples is None or not self.only_listed:
            return cube
        keep = listed_samples(cube.sample_names, samples.index)
        if unlisted := list(compress(cube.sample_names, ~keep)):
            say(f"Left out, as the sample table does not list them: {listing(unlisted)}")
        return cube.select(keep[cube.profiles[cube.sample_column].cat.codes])


@dataclass(frozen=True, kw_only=True)
class Inputs(Files):
    """A table of features and samples, or a saved cube."""

    data: Annotated[
        Path,
        Argument(
            metavar="DATA",
            help="A table of genes and samples, either way round, or a saved cube. It may be CSV, TSV, "
            "Excel, .h5ad, .rds or .rda.",
        ),
    ]
    feature_column: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="The column that names the rows of DATA, such as the gene ids. [default: the first]",
        ),
    ] = None
    sheet: Annotated[
        str | None,
        Option(metavar="NAME", help="The sheet of DATA in a workbook, or its object in an .rda file."),
    ] = None
    decimal: Annotated[
        Decimal | None, Option(help="The decimal mark of DATA, if its numbers could be read in two ways.")
    ] = None

    def load_data(self, samples: "pd.DataFrame | None", options: Mapping[str, Any]) -> Any:
        from cytepool.files import read_data
        from cytepool.files.records import R_SUFFIXES, table_suffix
        from cytepool.storage.marks import written_as

        if written_as(self.data) == "cube":
            if self.feature_column is not None:
                raise InputError(
                    "--feature-column cannot rename the genes of a saved cube. Leave it out: they keep the "
                    "names that they had in the cells' file"
                )
            return self.listed(cytepool.Cube.load(self.data), samples)
        return read_data(
            self.data,
            samples,
            only_listed=self.only_listed,
            feature_column=self.feature_column,
            sheet=self.sheet,
            layer=options.get("layer") if table_suffix(self.data) in R_SUFFIXES else None,
            decimal=self.decimal,
        )


def tables_in_files(options: Mapping[str, Any], inputs: Files) -> "dict[str, pd.DataFrame]":
    """The tables of the options that name a file of genes by samples, such as --lengths."""
    from cytepool.files import Expression, read_data

    tables = {}
    for name, path in options.items():
        if isinstance(path, Path):
            if not isinstance(
                content := read_data(path, decimal=getattr(inputs, "decimal", None)), Expression
            ):
                raise InputError(f"--{name} must be a table of genes by samples, and not an .h5ad file")
            tables[name] = content.values
    return tables


@dataclass(frozen=True, kw_only=True)
class Model:
    """The formula, and where it is fitted."""

    formula: Annotated[
        str,
        Option(
            "--formula",
            metavar="FORMULA",
            help="The model, in R's notation, such as '~ group + age + (1|donor)'.",
        ),
    ]
    scheduler: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            help="The address of a Dask scheduler, to analyse a cube's cell types on its workers.",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Output:
    """Where results go."""

    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Write the tables, the plots and a record of the run in this folder. Without it, the "
            "table is printed.",
        ),
    ] = None
    plots: Annotated[bool, Option(help="Draw plots, and any report.html, in the --out folder.")] = True
    quiet: Quiet = False


@dataclass(frozen=True, kw_only=True)
class PageOutput(Output):
    """Where results go, for a command that writes report.html."""

    title: Annotated[str | None, Option(metavar="TEXT", help="The heading of report.html.")] = None
    show_column: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="A column of the sample table for report.html to show, beside those of the model. May be "
            "repeated.",
        ),
    ] = None
    sample_values: Annotated[
        bool,
        Option(
            help="Let report.html hold each sample's name, columns and values, which are data on individuals."
        ),
    ] = True


@dataclass(frozen=True, kw_only=True)
class FitOutput(PageOutput):
    """Where results go, for a command that fits models."""

    save: Annotated[
        bool,
        Option(
            help="Keep the fit in the --out folder, as result.h5ad. The commands load, zenith, camera "
            "and fry read it."
        ),
    ] = True


@dataclass(frozen=True, kw_only=True)
class TableOutput(PageOutput):
    """Where results go, for a command that shows tests."""

    excel: Annotated[bool, Option("--excel", help="Also write results.xlsx in the --out folder.")] = False

    def __post_init__(self) -> None:
        if self.excel and self.out is None:
            raise InputError("--excel writes a workbook in the --out folder, so it needs --out too")


@dataclass(frozen=True, kw_only=True)
class TestOutput(FitOutput, TableOutput):
    """Where results go, for a command that does both."""
