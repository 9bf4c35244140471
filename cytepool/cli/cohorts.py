"""The command that pools several studies."""

import json
from contextlib import suppress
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
from cytepool.options import MetaAnalysisOptions

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class Studies:
    """The studies' files, and the test to take from them."""

    studies: Annotated[
        list[str], Argument(metavar="[NAME=]FILE...", help="Each study's results.tsv or result.h5ad.")
    ]
    coef: Annotated[
        str | None, Option(metavar="NAME", help="The coefficient or contrast, if the files hold several.")
    ] = None

    @property
    def paths(self) -> dict[str, Path]:
        """Each study's file, by its name."""
        named = [
            text.split("=", 1) if "=" in text and not Path(text).exists() else [text] * 2
            for text in self.studies
        ]
        if len(dict(named)) < len(named):
            raise InputError(f"Give each study once, under a name of its own, not {listing(self.studies)}")
        return {name: Path(path) for name, path in named}

    def tables(self) -> "dict[str, pd.DataFrame]":
        """What `meta_analysis` takes."""
        return {name: _table(path, self.coef) for name, path in self.paths.items()}


def meta_analysis(studies: Studies, output: Output, options: MetaAnalysisOptions) -> None:
    """Combine the log fold changes of independent studies."""
    paths = list(studies.paths.values())
    require_own_folder(output, paths)
    with working(quiet=output.quiet):
        tables = studies.tables()
        pooled = cytepool.meta_analysis(tables, **options)
    method = pooled.attrs["options"]["method"]
    lines = [
        f"Meta-analysis of {listing(tables, 20)}, with {method} effects",
        count_found(pooled, "FDR"),
    ]
    plots = {"forest": partial(_forest, tables, pooled)} if pooled["FDR"].count() else {}
    write_plain_table("meta_analysis", pooled, lines, plots, output, paths)


def _table(path: Path, coef: str | None) -> "pd.DataFrame":
    from cytepool.files import read_table
    from cytepool.study.pooling import P_VALUE_COLUMNS

    if path.suffix.lower() == ".h5ad":
        return load_tests(path).top_table(coef)
    table = read_table(path, numeric={"logFC", "SE", "df"}.union(*P_VALUE_COLUMNS).__contains__)
    table = table.set_index(table.columns[0])
    attrs = _recorded_attrs(path)
    if "coef" not in table and attrs:
        table["coef"] = attrs["test"]["coef"]
    if coef is not None and "coef" in table:
        if not (table["coef"] == coef).any():
            raise InputError(f"{path} has no test {quoted(coef)}. It has {listing(table['coef'].unique())}")
        table = table[table["coef"] == coef]
    table.attrs |= attrs
    return table


def _recorded_attrs(path: Path) -> dict[str, Any]:
    """What the record beside a command's table says of its test, as `top_table` would."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads(path.with_name("run.json").read_bytes())
        if path.name in record["files"]:
            options = record["options"]
            filtered = any(options.get(name) is not None for name in ("p_value", "lfc", "number"))
            origin = {"origin": json.dumps(record["origin"])} if "origin" in record else {}
            return {"test": {"coef": str(options["coef"][0]), "filtered": filtered}, **origin}
    return {}


def _forest(tables: "dict[str, pd.DataFrame]", pooled: "pd.DataFrame", ax: Any) -> None:
    """The most significant row."""
    row = pooled.iloc[0]
    chosen = {"cell_type": row.get("cell_type"), "method": row["method"]}
    cytepool.plots.forest_of_studies(tables, row.name, check_tests=False, ax=ax, **chosen)
