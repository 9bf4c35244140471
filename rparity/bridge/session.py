"""The embedded R session: starting it, calling it, and asking what it has."""

import os
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from rparity.bridge.errors import MissingPackage, MissingR, RError
from rparity.bridge.values import Converter

PINNED = {
    "R": "4.5.3",
    "limma": "3.62.1",
    "edgeR": "4.4.1",
    "statmod": "1.5.2",
    "lme4": "1.1.38",
    "lmerTest": "3.2.1",
    "pbkrtest": "0.5.5",
    "variancePartition": "1.36.2",
    "fANCOVA": "0.6.1",
}
"""The versions that the project's own recordings are made with, as R's `packageVersion` spells them."""

PACKAGES = tuple(name for name in PINNED if name != "R")
"""The R packages that rparity can use."""


@dataclass(frozen=True)
class Answer:
    """What a call to R gave.

    Attributes:
        value: None for NULL; an array for a vector or matrix, also of length 1, without its names;
            a dict for a named list or a data frame; a list for any other list.
        warnings: R's warnings, in R's words.
    """

    value: Any
    warnings: tuple[str, ...]


@cache
def _session() -> tuple[Any, Converter]:
    """Start R, and load every R file of rparity into one environment."""
    # rpy2's compiled mode is tied to the R that it was built against; this one follows R_HOME.
    os.environ.setdefault("RPY2_CFFI_MODE", "ABI")
    try:
        from rpy2 import rinterface

        rinterface.initr()
    except Exception as error:  # What rpy2 raises depends on its version and on what is wrong with R.
        raise MissingR(
            f"R does not start through rpy2 ({type(error).__name__}: {error}). Install R and "
            "cytepool[r], with rpy2 3.5.17 for R before 4.4, and point R_HOME at that R"
        ) from error
    base = rinterface.baseenv
    drivers = base["new.env"](parent=rinterface.globalenv)
    for file in sorted(Path(__file__).parents[1].rglob("*.R")):
        code = rinterface.StrSexpVector([file.read_text(encoding="utf-8")])
        base["eval"](base["parse"](text=code), drivers)
    drivers["start_session"]()
    return drivers, Converter(rinterface, drivers)


def call(function: str, /, *args: Any, **kwargs: Any) -> Answer:
    """Call an R function: `"package::name"`, or one that an R file of rparity defines.

    Arguments cross as values. They may be None, scalars, arrays, sequences of scalars, mappings,
    DataFrames, a `Matrix`, or a `Formula` from `cytepool.formula.parse_formula`. Text is never a formula.

    Raises:
        MissingR: If R does not start.
        MissingPackage: If the function needs a package that is not installed.
        RError: If R stops with an error.

    >>> call("stats::p.adjust", [0.01, 0.04], method="holm").value  # needs R
    array([0.02, 0.04])
    """
    drivers, converter = _session()
    arguments = [converter.to_r(value) for value in args]
    named = {name: converter.to_r(value) for name, value in kwargs.items()}
    outcome = converter.from_r(drivers["guarded"](converter.to_r(function))(*arguments, **named))
    if "missing_package" in outcome:
        raise MissingPackage(outcome["missing_package"][0])
    if "error" in outcome:
        raise RError(outcome["error"][0])
    return Answer(outcome["value"], tuple(outcome["warnings"]))


def installed() -> dict[str, str | None]:
    """The versions of rpy2, R and each of `PACKAGES`. What is missing, or does not start, is None."""
    versions: dict[str, str | None] = dict.fromkeys(("rpy2", *PINNED))
    try:
        versions["rpy2"] = metadata.version("rpy2")
        found = call("package_versions", ["base", *PACKAGES]).value
    except (metadata.PackageNotFoundError, MissingR):
        return versions
    return versions | dict(zip(PINNED, found, strict=True))


def require(*packages: str) -> None:
    """Raise `MissingR` or `MissingPackage` unless R starts and loads each of `packages`."""
    call("need", *packages)
