"""`check` for the analyses that come after a fit. Their flags clash with a fit's, so each has its own."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from typer.core import TyperGroup

import cytepool
from cytepool.cli.arguments import Inputs
from cytepool.cli.cell_types import SavedCube, cell_numbers
from cytepool.cli.cohorts import Studies
from cytepool.cli.gene_sets import SetInputs, Statistic, read_sets
from cytepool.options import CompetitiveSetOptions, MarkerOptions, MetaAnalysisOptions, RotationSetOptions
from rparity.user.cli.analyses import Extent, Reports, run_check


class RoutingCheck(TyperGroup):
    """Hands `check --analysis NAME` to the hidden command `check-NAME`, if there is one."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        words = [
            part
            for word in args
            for part in (word.split("=", 1) if word.startswith("--analysis=") else [word])
        ]
        if words[0] == "check" and "--analysis" in words[:-1]:
            place = words.index("--analysis")
            if command := self.get_command(ctx, f"check-{words[place + 1]}"):
                return f"check --analysis {words[place + 1]}", command, words[1:place] + words[place + 2 :]
        return super().resolve_command(ctx, args)


def _check(
    analysis: str,
    paths: Sequence[Path],
    load: Callable[[], tuple[Any, Mapping[str, Any]]],
    extent: Extent,
    reports: Reports,
) -> None:
    """`load` gives the data and the other arguments of cytepool's function."""

    def arguments() -> dict[str, Any]:
        data, options = load()
        return {"data": data, "analysis": analysis, **options}

    run_check(arguments, paths, extent, reports)


def _check_sets(
    analysis: str,
    inputs: SetInputs,
    options: Any,
    extent: Extent,
    reports: Reports,
    statistic: str | None = None,
) -> None:
    def load() -> tuple[Any, Mapping[str, Any]]:
        return inputs.load(statistic), {
            "gene_sets": read_sets(inputs.gene_sets),
            "coef": inputs.coef,
            **options,
        }

    _check(analysis, [inputs.result, *inputs.gene_sets], load, extent, reports)


def check_zenith(inputs: SetInputs, options: CompetitiveSetOptions, extent: Extent, reports: Reports) -> None:
    """Run zenith in cytepool and in R, and compare every set."""
    _check_sets("zenith", inputs, options, extent, reports)


def check_camera(
    inputs: SetInputs,
    options: CompetitiveSetOptions,
    extent: Extent,
    reports: Reports,
    statistic: Statistic = None,
) -> None:
    """Run camera in cytepool and in R, and compare every set."""
    _check_sets("camera", inputs, options, extent, reports, statistic)


def check_fry(inputs: SetInputs, options: RotationSetOptions, extent: Extent, reports: Reports) -> None:
    """Run fry in cytepool and in R, and compare every set."""
    _check_sets("fry", inputs, options, extent, reports)


def check_crumblr(inputs: Inputs, reports: Reports) -> None:
    """Compare the log-ratios and weights of cell proportions with R's."""

    def load() -> tuple[Any, Mapping[str, Any]]:
        data, samples = cell_numbers(inputs)
        return data, {"samples": samples}

    _check("crumblr", inputs.paths, load, Extent(), reports)


def check_markers(cube: SavedCube, options: MarkerOptions, extent: Extent, reports: Reports) -> None:
    """Test each cell type against the rest in cytepool and in R, and compare every gene."""
    _check("markers", [cube], lambda: (cytepool.Cube.load(cube), options), extent, reports)


def check_cell_type_specificity(cube: SavedCube, reports: Reports) -> None:
    """Compare each gene's shares of expression with R's."""
    _check("cell_type_specificity", [cube], lambda: (cytepool.Cube.load(cube), {}), Extent(), reports)


def check_meta_analysis(
    studies: Studies, options: MetaAnalysisOptions, extent: Extent, reports: Reports
) -> None:
    """Pool studies in cytepool and in R, and compare some of the tests."""
    _check(
        "meta_analysis", list(studies.paths.values()), lambda: (studies.tables(), options), extent, reports
    )


COMMANDS = (
    check_zenith,
    check_camera,
    check_fry,
    check_crumblr,
    check_markers,
    check_cell_type_specificity,
    check_meta_analysis,
)
