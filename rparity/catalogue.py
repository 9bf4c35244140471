"""Every analysis, with the simulated cases that the tests, the recordings and the long run share.

>>> CASES["dream_19_samples"]().design.n_samples
19
"""

from importlib import import_module
from os import PathLike

from rparity.engine import Folder, Recording, open_recording

_NAMES = (
    "designs",
    "voom",
    "limma",
    "dream",
    "lmer",
    "partition",
    "dreamlet",
    "gene_sets",
    "crumblr",
    "markers",
    "meta_analysis",
    "sequences",
)
"""The folders of `rparity.analyses`. Each has a `FOLDER`."""

FOLDERS: list[Folder] = [import_module(f"rparity.analyses.{name}").FOLDER for name in _NAMES]

CASES = {name: build for folder in FOLDERS for name, build in folder.cases.items()}
"""For each name, the function that builds the case."""

FAULTS = {fault.name: fault for folder in FOLDERS for fault in folder.faults}
SERIES = {name: series for folder in FOLDERS for name, series in folder.series.items()}
CHECKS = {name: check for folder in FOLDERS for name, check in folder.checks.items()}


def read_recording(path: str | PathLike[str]) -> Recording:
    """A recording of any analysis, with the case that it holds."""
    return open_recording(path, (analysis for folder in FOLDERS for analysis in folder.analyses))
