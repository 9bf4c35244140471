"""Prove that cytepool gives R's answers, on the project's cases or on your own study.

The names here are imported on first use, so that the command line and the pytest plugin start at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rparity.engine import Verdict
    from rparity.user.checking import check_study
    from rparity.user.port import require_r_tables
    from rparity.user.tables import TableDiff, diff_tables

__all__ = ["TableDiff", "Verdict", "check_study", "diff_tables", "require_r_tables"]

_MODULES = {
    "TableDiff": "user.tables",
    "Verdict": "engine",
    "check_study": "user.checking",
    "diff_tables": "user.tables",
    "require_r_tables": "user.port",
}


def _load(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


if not TYPE_CHECKING:  # A type checker that saw this would accept any name.
    __getattr__ = _load
