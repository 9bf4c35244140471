"""Tests of gene sets: camera, its pre-ranked form, fry and zenith."""

from functools import partial
from typing import Any

from rparity.analyses.gene_sets.cases import Camera, DreamletZenith, Fry, RankedCamera, Zenith
from rparity.analyses.gene_sets.catalogue import CASES, random_case
from rparity.analyses.gene_sets.checking import check_sets
from rparity.engine import Fault, Folder, Series
from rparity.engine.faults import forcing, scaling

_END, _ZENITH, _CAMERA = "end to end", "cytepool.stats.zenith_tests", "cytepool.stats.camera_tests"


def _adjusted_within(true: Any, *arguments: Any, **options: Any) -> Any:
    table = true(*arguments, **options)
    return table.assign(FDR=table["FDR.within"])


FAULTS = [
    Fault("camera has the exact z", "camera_default", _END, _CAMERA, forcing(like_r=False)),
    Fault("camera ignores ranks", "camera_ranks_trend", _END, _CAMERA, forcing(ranks=False)),
    Fault("camera does not estimate", "camera_estimated_contrast", _END, _CAMERA, forcing(correlation=0.01)),
    Fault(
        "cameraPR ignores the correlation",
        "camera_of_statistics",
        _END,
        "cytepool.camera",
        forcing(correlation=0),
    ),
    Fault("sets of nine genes are tested", "camera_default", _END, "cytepool.camera", forcing(min_size=9)),
    Fault("fry has another basis", "fry_default", _END, "cytepool.stats.fry_tests", forcing(like_r=False)),
    Fault(
        "fry's mixed p is too small",
        "fry_small_sets",
        _END,
        "cytepool.stats.fry_tests",
        scaling("p_mixed", 0.999),
    ),
    Fault(
        "zenith has camera's df",
        "zenith_mixed",
        "set test",
        "cytepool.stats.competitive_tests",
        forcing(df=None),
    ),
    Fault(
        "zenith has the default's correlation", "zenith_mixed_estimated", _END, _ZENITH, forcing(like_r=False)
    ),
    Fault("zenith's FDR is too small", "zenith_linear", _END, "cytepool.zenith", scaling("FDR", 0.999)),
    Fault(
        "sets are adjusted within cell types",
        "zenith_of_cell_types",
        _END,
        "cytepool.zenith",
        _adjusted_within,
    ),
]

FOLDER = Folder(
    (Camera, RankedCamera, Fry, Zenith, DreamletZenith),
    CASES,
    FAULTS,
    {
        "limma-sets": Series(partial(random_case, [Camera, Fry, RankedCamera]), 50, 300),
        "zenith": Series(partial(random_case, [Zenith]), 24, 60),
    },
    {each.analysis: partial(check_sets, each) for each in (Camera, Fry, Zenith)},
)
