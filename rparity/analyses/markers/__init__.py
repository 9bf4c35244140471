"""Cell types compared with each other: markers, and each gene's shares of expression."""

from dataclasses import replace
from random import Random
from typing import Any

import pandas as pd

import cytepool
from rparity.analyses.dreamlet.cases import N_CELLS
from rparity.analyses.dreamlet.catalogue import simulated_cube
from rparity.analyses.markers.cases import OWN_STEPS, Markers, Specificity
from rparity.analyses.markers.default_table import check_default_table
from rparity.analyses.study.checking import RESULT
from rparity.analyses.study.results import distinct_names
from rparity.engine import Call, Case, Fault, Folder, Ledger, Series, Shelf, Verdict, compare
from rparity.engine.choices import chance, some
from rparity.engine.faults import forcing, scaling

_NOT_IN_R = ("pair_by", "n_threads", *OWN_STEPS)


def _for_r(cube: "cytepool.Cube") -> "cytepool.Cube":
    """With distinct names of genes, and with numbers of cells."""
    profiles = cube.profiles if N_CELLS in cube.profiles else cube.profiles.assign(n_cells=1)
    return replace(cube, features=pd.DataFrame(index=distinct_names(cube.features.index)), profiles=profiles)


def _summed(cube: "cytepool.Cube", column: str) -> "cytepool.Cube":
    """The cube whose samples are the levels of `column`, in the order of their values."""
    keys = [cube.profiles[cube.cell_type_column].array, cube.profiles[column].astype("category").array]
    sums = (
        pd.DataFrame(cube.counts)
        .assign(n_cells=cube.profiles[N_CELLS].array)
        .groupby(keys, observed=True)
        .sum()
    )
    profiles = sums[[N_CELLS]].rename_axis(["cell_type", "sample"]).reset_index()
    profiles["sample"] = profiles["sample"].cat.rename_categories(str)
    return cytepool.Cube(
        sums.drop(columns=N_CELLS).to_numpy(), profiles, cube.features, "sample", "cell_type"
    )


def _check_markers(call: Call) -> Verdict:
    cytepool.markers(call.data, **call.options)  # First, so that what cytepool refuses costs no run of R.
    cube = _for_r(call.data)
    table = cytepool.markers(cube, **call.options)
    options = {
        name: value for name, value in call.options.items() if name not in _NOT_IN_R and value is not None
    }
    types = [name for name in cube.select(cell_types=call.cell_types) if name not in table.attrs["skipped"]]
    pair_by = table.attrs["options"]["pair_by"]
    case: Any = Markers.of(
        call.name,
        cube if pair_by == cube.sample_column else _summed(cube, pair_by),
        "~ 1",
        cell_types=types,
        **options,
    )

    def check_result(ledger: Ledger[Any]) -> None:
        ledger.stage = RESULT
        if not call.options.get("like_r"):
            check_default_table(case, call.options, table, ledger)
        elif any(map(call.options.get, OWN_STEPS)):
            ledger.not_checked[RESULT] = "it combines like_r with a step that R does not have"
        else:
            case.check_table(table, "by_side", ledger)

    return Verdict((compare(call.run(case), check_result),))


def _check_specificity(call: Call) -> Verdict:
    cytepool.cell_type_specificity(call.data, **call.options)
    return Verdict((compare(call.run(Specificity.of(call.name, _for_r(call.data), "~ 1"))),))


def _markers(name: str, sizes: list[int], n_genes: int, options: dict[str, Any]) -> Case:
    """The first gene is expressed by the first cell type alone."""
    cube = simulated_cube(sizes, n_genes)
    counts = cube.counts.copy()
    counts[:, 0] = (counts[:, 0] + 60) * (cube.profiles["cell_type"] == cube.cell_types[0])
    return Markers.of(name, replace(cube, counts=counts), "~ 1", cell_types=list(cube.cell_types), **options)


def _random(rng: Random, n_genes: int) -> Case:
    sizes = some(rng, range(7, 18), 2, 3)
    if chance(rng, 20):
        return Specificity.of("generated", simulated_cube(sizes, n_genes), "~ 1")
    options = {
        "like_r": chance(rng, 50),
        "min_cells": rng.choice([10, 1, 25]),
        "min_count": rng.choice([10, 3, 30]),
    }
    return _markers("generated", sizes, n_genes, options)


CASES = Shelf()
CASES.add("markers_like_r", _markers, [6, 9, 12], 50, {"like_r": True})
CASES.add("markers_default", _markers, [7, 10], 50, {"min_cells": 20})
CASES.add("specificity", lambda name: Specificity.of(name, simulated_cube([3, 5, 8], 50), "~ 1"))

_MARKERS = "cytepool.markers"
FAULTS = [
    Fault("markers keep samples of 4 cells", "markers_like_r", "test", _MARKERS, forcing(min_cells=4)),
    Fault("markers are adjusted too little", "markers_like_r", "test", _MARKERS, scaling("adj.P.Val", 0.9)),
    Fault("markers always have R's filter", "markers_default", "end to end", _MARKERS, forcing(like_r=True)),
    Fault(
        "markers leave low counts biased",
        "markers_default",
        RESULT,
        "cytepool.analyses.markers.paired_voom",
        forcing(design=None),
        dict.fromkeys(OWN_STEPS, True) | {"min_count": None},
    ),
    Fault(
        "markers go beyond the change in the pooled counts",
        "markers_default",
        RESULT,
        "cytepool.analyses.markers.within_pooled_change",
        lambda true, estimates, *_: estimates,
        dict.fromkeys(OWN_STEPS, True) | {"min_count": None},
    ),
    Fault(
        "shares are too small",
        "specificity",
        "end to end",
        "cytepool.stats.expression_shares",
        scaling("shares", 0.999),
    ),
]

FOLDER = Folder(
    (Markers, Specificity),
    CASES,
    FAULTS,
    {"markers": Series(_random, 60, 40)},
    {"markers": _check_markers, "cell_type_specificity": _check_specificity},
)
