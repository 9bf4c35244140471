"""The commands that test gene sets in a saved result."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import cytepool
from cytepool.cli.application import working
from cytepool.cli.arguments import Output, load_tests
from cytepool.cli.output import count_found, require_own_folder, write_plain_table
from cytepool.errors import InputError, listing, quoted
from cytepool.options import CompetitiveSetOptions, RotationSetOptions

if TYPE_CHECKING:
    import pandas as pd

Statistic = Annotated[
    str | None,
    Option(
        metavar="COLUMN",
        help="If RESULT is a table of genes and not a saved result, the column of statistics to test, "
        "such as t. Needs --correlation.",
    ),
]


@dataclass(frozen=True, kw_only=True)
class SetInputs:
    """The result, the sets and the test."""

    result: Annotated[Path, Argument(metavar="RESULT", help="The result.h5ad of an --out folder.")]
    gene_sets: Annotated[
        list[Path], Option(metavar="FILE", help="A GMT file, or a table of sets and genes. May be repeated.")
    ]
    coef: Annotated[
        str | None, Option(metavar="NAME", help="The coefficient or contrast, if the result has several.")
    ] = None

    def load(self, statistic: str | None) -> "cytepool.DifferentialExpression | pd.Series":
        """The saved result, or one column of a table."""
        if statistic is not None:
            return _column(self.result, statistic)
        if self.result.suffix.lower() != ".h5ad":
            raise InputError(
                f"{self.result} is not a saved result. Give the result.h5ad of an --out folder: a table of "
                "genes does not show how they are correlated"
            )
        return load_tests(self.result)


def read_sets(paths: list[Path]) -> dict[str, list[str]]:
    """The sets of all the files."""
    from cytepool.files.gene_sets import GmtSets, read_gene_sets

    sets = GmtSets()
    for path in paths:
        more = read_gene_sets(path)
        if shared := [name for name in more if set(sets.get(name, more[name])) != set(more[name])]:
            raise InputError(
                f"{path} and an earlier file give {listing(shared, 4)} different genes. Rename those sets in "
                "one file, or test the files separately"
            )
        sets |= more
        sets.descriptions += getattr(more, "descriptions", ())
    return sets


def zenith(inputs: SetInputs, output: Output, options: CompetitiveSetOptions) -> None:
    """Find the gene sets that change more than the other genes."""
    _run("zenith", inputs, output, options)


def camera(
    inputs: SetInputs,
    output: Output,
    options: CompetitiveSetOptions,
    statistic: Statistic = None,
) -> None:
    """Compare gene sets with the other genes, as limma's camera does."""
    _run("camera", inputs, output, options, statistic)


def fry(inputs: SetInputs, output: Output, options: RotationSetOptions) -> None:
    """Find the gene sets that change at all."""
    _run("fry", inputs, output, options)


def _run(
    function: str, inputs: SetInputs, output: Output, options: Mapping[str, Any], statistic: str | None = None
) -> None:
    paths = [inputs.result, *inputs.gene_sets]
    require_own_folder(output, paths)
    with working(quiet=output.quiet):
        sets = read_sets(inputs.gene_sets)
        table = getattr(cytepool, function)(inputs.load(statistic), sets, inputs.coef, **options)
    used = table.attrs["options"]
    used["coef"] = table.attrs.get("coef", statistic)
    method = "R's method" if used["like_r"] else "cytepool's defaults (--like-r gives R's)"
    lines = [
        f"{function} of {quoted(used['coef'])}, with {method}",
        f"{table.index.nunique():,} of {len(sets):,} sets have {used['min_size']} or more tested genes",
        count_found(table, "FDR"),
    ]
    plots = {"gene-sets": partial(_heat_map, table)} if table["PValue"].count() else {}
    write_plain_table(function, table, lines, plots, output, paths)


def _heat_map(table: "pd.DataFrame", ax: Any) -> None:
    cell_types = table["cell_type"].nunique() if "cell_type" in table else 1
    cytepool.plots.gene_set_heat_map(table, number=max(1, 30 // cell_types), ax=ax)


def _column(path: Path, name: str) -> "pd.Series":
    from cytepool.files import read_table

    table = read_table(path, numeric=lambda column: column == name)
    if name not in table.columns[1:]:
        raise InputError(f"{path} has no column {quoted(name)}. It has {listing(table.columns[1:], 20)}")
    return table.set_index(table.columns[0])[name]
