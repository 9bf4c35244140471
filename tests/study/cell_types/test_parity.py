"""A cube's cell types against R's recorded answers, with 8 samples in one and 22 in the other."""

from functools import cache

import pytest

from cytepool import dreamlet
from rparity.recordings import load_recording
from tests.fixtures import FIXTURES
from validation.single_cells import FORMULA, RECORDED_GENES, RECORDED_SIZES, analyse, check, simulated_cube

CUBE = simulated_cube(RECORDED_SIZES, RECORDED_GENES)


@cache
def recording(analysis, cell_type):
    return load_recording(FIXTURES / "cube" / f"{analysis}-{cell_type}.npz")


@pytest.mark.parametrize("analysis", ["dreamlet", "dream_voom"])
@pytest.mark.parametrize("cell_type", CUBE.cell_types)
def test_every_gene_agrees_with_r(analysis, cell_type):
    figures = check(analyse(CUBE, analysis, FORMULA), recording(analysis, cell_type))
    assert figures["t within 1e-3"] == figures["genes"] > 10


@pytest.mark.parametrize(
    "change",
    [{"span": 0.5}, {"min_cells": 4}, {"min_count": 10}, {"normalization": "none"}, {"weights": "n_cells"}],
)
def test_a_changed_default_is_noticed(change):
    with pytest.raises(AssertionError):
        check(dreamlet(CUBE, FORMULA, **change), recording("dreamlet", "n8"))
