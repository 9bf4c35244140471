"""Every cell type of a cube, as dreamlet analyses it."""

from typing import Any

from rparity.analyses.dreamlet.cases import Dreamlet
from rparity.analyses.dreamlet.catalogue import CASES
from rparity.analyses.dreamlet.checking import check_dreamlet
from rparity.engine import Fault, Folder
from rparity.engine.faults import forcing

_MIXED, _LINEAR, _DREAMLET = "dreamlet_mixed", "dreamlet_linear", "cytepool.dreamlet"


def _adjusted_within(true: Any, *arguments: Any, **options: Any) -> Any:
    table = true(*arguments, **options)
    return table.assign(**{"adj.P.Val": table.get("adj.P.Val.within", table["adj.P.Val"])})


FAULTS = [
    Fault(
        "a cube's table lacks its last row",
        _LINEAR,
        "end to end",
        "cytepool.DifferentialExpression.top_table",
        lambda true, *arguments, **options: true(*arguments, **options).iloc[:-1],
    ),
    Fault("dreamlet keeps samples of 4 cells", _LINEAR, "filter", _DREAMLET, forcing(min_cells=4)),
    Fault("dreamlet keeps a cell type of 3 samples", _MIXED, "filter", _DREAMLET, forcing(min_samples=3)),
    Fault("dreamlet ignores min_count", _LINEAR, "filter", _DREAMLET, forcing(min_count=5)),
    Fault("dreamlet does not normalise", _MIXED, "filter", _DREAMLET, forcing(normalization="none")),
    Fault(
        "dreamlet normalises before its filter",
        _LINEAR,
        "your result",
        "cytepool.analyses.differential_expression.dreamlet_libraries",
        lambda true, data, formula, options: true(data, formula, options | {"centering": False}),
        {"like_r": False, "span": "auto"},
    ),
    Fault("dreamlet has a fixed span", _MIXED, "end to end", _DREAMLET, forcing(span=0.5)),
    Fault("dreamlet weights by cells", _LINEAR, "end to end", _DREAMLET, forcing(weights="n_cells")),
    Fault(
        "p-values are adjusted within cell types",
        _LINEAR,
        "end to end",
        "cytepool.DifferentialExpression.top_table",
        _adjusted_within,
    ),
]

FOLDER = Folder([Dreamlet], CASES, FAULTS, checks={"dreamlet": check_dreamlet})
