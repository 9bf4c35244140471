"""A verdict as plain data: what the JSON holds, and the page shows."""

import json
import math
from collections.abc import Mapping
from os import PathLike
from typing import Any

import pandas as pd

import cytepool
from cytepool.files import atomic_path
from rparity.engine import Check, Comparison, Verdict
from rparity.engine.checks import VERDICTS

FORMAT_VERSION = 1

_LONG_OPTIONS = ("features", "library_sizes", "norm_factors")


def content(verdict: Verdict) -> dict[str, Any]:
    """Everything that a report says."""
    return {
        "format": FORMAT_VERSION,
        "cytepool": cytepool.__version__,
        "passed": verdict.passed,
        "headline": verdict.headline,
        "notes": list(verdict.opening),
        "own_methods": list(verdict.own_methods),
        "not_checked": list(verdict.not_checked),
        "comparisons": [_comparison(each) for each in verdict.comparisons],
    }


def write_json(verdict: Verdict, path: str | PathLike[str]) -> None:
    """Write strict JSON, with null for a number that is missing or infinite."""
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(content(verdict), indent=1, allow_nan=False) + "\n", encoding="utf-8")


def _comparison(comparison: Comparison) -> dict[str, Any]:
    recording, case = comparison.recording, comparison.recording.case
    options = case.options if isinstance(case.options, Mapping) else case.options.changed()
    return {
        "name": case.name,
        "analysis": case.analysis,
        "formula": case.formula,
        "options": {name: value for name, value in options.items() if name not in _LONG_OPTIONS},
        "samples": len(recording.outputs["design/samples"])
        if "design/samples" in recording.outputs
        else None,
        "passed": comparison.passed,
        "first_divergence": comparison.first_divergence,
        "tally": comparison.tally,
        "differences": dict(comparison.differences.most_common()),
        "not_checked": dict(comparison.not_checked),
        "checks": [_check(each) for each in comparison.checks],
        "genes": _rows(comparison.genes, "gene"),
        "r": {"versions": dict(recording.versions), "call": recording.call, "warnings": recording.warnings},
    }


def _check(check: Check) -> dict[str, Any]:
    agreeing = check.table["error"][check.table["verdict"] == VERDICTS[0]]
    return {
        "stage": check.stage,
        "quantity": check.quantity,
        "tolerance": str(check.tolerance),
        "tally": _tally(check.table),
        "largest_agreeing_error": _plain(agreeing.max()),
        "unexplained": _rows(check.unexplained[["ours", "reference", "error"]], "name"),
    }


def _tally(table: pd.DataFrame) -> dict[str, int]:
    return {verdict: int((table["verdict"] == verdict).sum()) for verdict in VERDICTS}


def _rows(table: pd.DataFrame, label: str) -> list[dict[str, Any]]:
    records = table.rename_axis(label).reset_index().to_dict("records")
    return [{str(key): _plain(value) for key, value in record.items()} for record in records]


def _plain(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
