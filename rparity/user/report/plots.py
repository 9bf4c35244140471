"""The pictures of a comparison, as PNG data for the page."""

import base64
import io
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from rparity.engine import Check, Comparison
from rparity.engine.checks import VERDICTS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STYLES: dict[str, dict[str, Any]] = {
    verdict: {"color": colour, "marker": marker, "markersize": 3.5, "alpha": alpha, "linestyle": ""}
    for verdict, colour, marker, alpha in zip(
        VERDICTS, ("#0072b2", "#e69f00", "#777777", "#c1121f"), "o^sx", (0.35, 0.9, 0.9, 1.0), strict=True
    )
}
_LEAST, _MOST = 1e-10, 1e6
_PANELS = 3
_KNOWN = ("logFC", "t", "log P.Value")
_TRANSFORMED = re.compile(r"\bdf\b|d0|adj\.P|^B\b|against the stages")
"""Quantities that are compared on another scale than a table has, or several columns at once."""


def error_plot(comparison: Comparison) -> str | None:
    """Every error as a multiple of its tolerance, a row for each numeric quantity."""
    checks = [check for check in comparison.checks if check.tolerance.limit > 0 and len(check.table)]
    if not checks:
        return None
    figure = _figure(1.1 + 0.2 * len(checks))
    axes = figure.subplots()
    spread = np.random.default_rng(0)
    for row, check in enumerate(checks):
        ratio = np.clip(check.table["error"].to_numpy(dtype=float) / check.tolerance.limit, _LEAST, _MOST)
        _points(axes, check, ratio, row + spread.uniform(-0.25, 0.25, len(ratio)))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(checks)), [_title(check) for check in checks], fontsize=8, parse_math=False)
    axes.set(xscale="log", xlim=(_LEAST / 2, _MOST * 2), ylim=(len(checks) - 0.4, -0.6))
    axes.set_xlabel("Error as a multiple of the tolerance. Points beyond the axis are at its ends.")
    axes.grid(axis="y", color="#eeeeee")
    handles = [axes.plot([], [], label=verdict, **style)[0] for verdict, style in _STYLES.items()]
    figure.legend(handles=handles, loc="outside upper right", ncols=len(handles), markerscale=2)
    return _png(figure)


def value_plot(comparison: Comparison) -> str | None:
    """cytepool's results against R's, as the user knows them: logFC, t and p, if the analysis has those."""
    checks = [check for check in comparison.checks if check.tolerance.limit > 0 and len(check.table) > 1]
    checks = [check for check in checks if not _TRANSFORMED.search(check.quantity)]
    last = [check for check in checks if check.stage == comparison.recording.case.stages[-1]]
    known = [next((each for each in last if each.quantity.split(" of ")[0] == name), None) for name in _KNOWN]
    checks = [each for each in known if each] or (last or checks)[::-1][:_PANELS]
    if not checks:
        return None
    figure = _figure(3.2)
    for position, check in enumerate(checks[:_PANELS], 1):
        axes, title = figure.add_subplot(1, _PANELS, position), _title(check).partition(": ")[2]
        reference, ours = (check.table[name].to_numpy(dtype=float) for name in ("reference", "ours"))
        if check.quantity.startswith("log P.Value"):
            reference, ours, title = np.exp(reference), np.exp(ours), title.removeprefix("log ")
            axes.set(xscale="log", yscale="log")
        _points(axes, check, reference, ours)
        axes.set_title(title, fontsize=10, parse_math=False)
        axes.set(xlabel="R", ylabel="cytepool" if position == 1 else "")
        axes.autoscale_view()
        axes.autoscale(False)
        axes.plot(axes.get_xlim(), axes.get_xlim(), color="grey", linewidth=0.6, zorder=0)
    return _png(figure)


def _points(axes: Any, check: Check, x: np.ndarray, y: np.ndarray) -> None:
    for verdict, style in _STYLES.items():
        rows = (check.table["verdict"] == verdict).to_numpy()
        axes.plot(x[rows], y[rows], **style)


def _title(check: Check) -> str:
    """In ASCII, since a quantity can be named after a user's column, for which the font has no letters."""
    return f"{check.stage}: {check.quantity}"[:60].encode("ascii", "replace").decode()


def _figure(height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(10, height), dpi=130, layout="constrained")


def _png(figure: "Figure") -> str:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()
