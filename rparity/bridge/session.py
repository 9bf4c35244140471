"""Calling R, and asking what it has."""

import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from rparity.bridge.errors import BridgeError, MissingPackage, MissingR, RCrashed, RError
from rparity.bridge.process import RProcess
from rparity.bridge.values import arguments_to_r, from_r

PINNED = {
    "limma": "3.62.1",
    "edgeR": "4.4.1",
    "statmod": "1.5.2",
    "lme4": "1.1.38",
    "lmerTest": "3.2.1",
    "pbkrtest": "0.5.5",
    "emmeans": "2.0.3",
    "variancePartition": "1.36.2",
    "fANCOVA": "0.6.1",
    "dreamlet": "1.4.1",
    "zenith": "1.8.0",
    "crumblr": "0.99.22",
    "metafor": "4.8.0",
}
"""The versions that the project's own recordings are made with, as R's `packageVersion` spells them."""

PACKAGES = tuple(PINNED)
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


_processes: dict[int, RProcess] = {}
"""By the id of the process that started it, so that a forked process does not talk to its parent's R."""

_one_call_at_a_time = threading.Lock()


def _session() -> RProcess:
    """This process's R, which is started if need be."""
    if (process := _processes.get(os.getpid())) and process.running:
        return process
    process = RProcess()
    try:
        process.ask("need", arguments_to_r((), {}))
    except RCrashed as crash:
        raise MissingR(
            f"R does not start through rpy2 ({crash.cause}). Install cytepool[r], which brings "
            "rpy2==3.5.17: later versions need R 4.5"
        ) from None
    _processes[os.getpid()] = process
    return process


def call(function: str, /, *args: Any, **kwargs: Any) -> Answer:
    """Call an R function: `"package::name"`, or one that an R file of rparity defines.

    Arguments cross as values. They may be None, scalars, arrays, sequences of scalars, mappings,
    DataFrames, a `Matrix`, or a `Formula` from `cytepool.formula.parse_formula`. Text is never a formula.

    Raises:
        MissingR: If R does not start.
        MissingPackage: If the function needs a package that is not installed.
        RError: If R stops with an error.
        RCrashed: If R's process ends.

    >>> call("stats::p.adjust", [0.01, 0.04], method="holm").value  # needs R
    array([0.02, 0.04])
    """
    arguments = arguments_to_r(args, kwargs)
    with _one_call_at_a_time:
        outcome = from_r(_session().ask(function, arguments))
    if "missing_package" in outcome:
        raise MissingPackage(outcome["missing_package"][0])
    if "error" in outcome:
        raise RError(outcome["error"][0])
    return Answer(outcome["value"], tuple(outcome["warnings"]))


def installed() -> dict[str, str | None]:
    """The versions of rpy2, R and each of `PACKAGES`. What is missing, or does not start, is None."""
    versions: dict[str, str | None] = dict.fromkeys(("rpy2", "R", *PACKAGES))
    with suppress(metadata.PackageNotFoundError, MissingR):
        versions["rpy2"] = metadata.version("rpy2")
        versions |= zip(("R", *PACKAGES), call("package_versions", ["base", *PACKAGES]).value, strict=True)
    return versions


def require(*packages: str) -> None:
    """Raise `MissingR` or `MissingPackage` unless R starts and loads each of `packages`."""
    call("need", *packages)


def require_pinned(versions: Mapping[str, str | None]) -> None:
    """Raise a `BridgeError` that lists whatever is not at its pinned version.

    >>> require_pinned(PINNED)
    """
    wrong = [
        f"{name} {pinned} (found {versions[name] or 'none'})"
        for name, pinned in PINNED.items()
        if versions[name] != pinned
    ]
    if wrong:
        raise BridgeError(f"recordings are made only with the pinned versions: {', '.join(wrong)}")
