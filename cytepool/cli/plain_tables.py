"""The output of a command whose function returns a plain table."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cytepool.cli.arguments import Output
from cytepool.cli.output import Findings, require_usable, write_findings
from cytepool.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Plots = Mapping[str, Callable[..., Any]]
"""By the name of its file, what draws each plot on `ax`."""


def require_own_folder(output: Output, inputs: Sequence[Path]) -> None:
    """Refuse to write over the tables of the run that made an input."""
    require_usable(output, inputs)
    if output.out is not None and (output.out / "run.json").exists():
        for path in inputs:
            if path.name == "result.h5ad" and path.exists() and path.parent.samefile(output.out):
                raise InputError(f"--out would replace the tables that came with {path}. Name another folder")


def count_found(table: "pd.DataFrame", column: str, kind: str) -> str:
    """A line that says how many rows are significant."""
    from cytepool.results.calls import LEVEL

    return f"{(table[column] < LEVEL).sum():,} of {table[column].count():,} {kind} have {column} < {LEVEL}"


def write_plain_table(
    function: str,
    table: "pd.DataFrame",
    lines: Sequence[str],
    plots: Plots,
    output: Output,
    inputs: Sequence[Path],
) -> None:
    """Write the table, with the options and the skipped cell types that its `attrs` hold."""
    from cytepool.study.dataset import Dropped, dropped_table

    def draw(folder: str) -> list[Path]:
        from matplotlib.figure import Figure

        from cytepool.plots.standard import write_figures

        figures = {name: Figure((9, 6), layout="constrained") for name in plots}
        for name, figure in figures.items():
            plots[name](ax=figure.add_subplot())
        return write_figures(figures.items(), folder)

    skipped, options = table.attrs.get("skipped", {}), table.attrs.get("options", {})
    dropped = dropped_table([Dropped("cell type", [name], why, name) for name, why in skipped.items()])
    summary = "\n".join([*lines, *(f"Left out {name}: {why}" for name, why in skipped.items())])
    record = {"options": {"function": function, **options}}
    write_findings(Findings(table, summary, record, dropped.set_index("kind"), draw), output, inputs)
