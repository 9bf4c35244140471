"""Run a case on live R."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from rparity import bridge
from rparity.engine.cases import Case
from rparity.engine.recordings import Recording


def run_reference(case: Case, *, without: Collection[str] = ()) -> Recording:
    """R's answers to `case`, as if the packages in `without` were not installed.

    Raises:
        BridgeError: If R or a package is missing, or R stops with an error.
    """
    bridge.require(*case.needs)
    versions = bridge.installed() | dict.fromkeys(without)
    function, arguments = case.r_call(versions)
    answer = bridge.call("with_call_log", function, arguments)
    outputs, calls = dict(_flatten(answer.value["outputs"])), "\n".join(answer.value["calls"])
    return Recording(case, outputs, calls, versions, tuple(dict.fromkeys(answer.warnings)))


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}/")
        elif isinstance(value, np.ndarray):
            yield prefix + name, value
