import json

import anndata
import pandas as pd
import pytest

import cytepool
from cytepool.cube.simulation import simulate_cells
from tests.cli import test_commands
from tests.cli.test_commands import read
from tests.cube.cells import LABELS, assert_same_cube

run = test_commands.run

COLUMNS = ["--sample", "sample", "--cell-type", "cell_type"]
MODEL = ["--formula", "~ group + (1|donor)", "--coef", "grouptreated"]


@pytest.fixture(autouse=True)
def cube(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = simulate_cells(n_features=50)
    cells.layers["counts"], cells.X = cells.X, cells.X.log1p()
    cells.write_h5ad("normalised.h5ad")
    cells.X = cells.layers.pop("counts")
    cells.write_h5ad("cells.h5ad")
    return cytepool.pseudobulk(cells, **LABELS)


def assert_same_table(text, result):
    expected = result.top_table("grouptreated")[["cell_type", "t", "adj.P.Val"]]
    pd.testing.assert_frame_equal(
        read(text)[expected.columns], expected, check_names=False, check_dtype=False
    )


def test_from_cells_to_a_cube_to_one_table(run, cube):
    assert (
        "Cube of 3 cell types, 12 samples"
        in run("pseudobulk", "cells.h5ad", *COLUMNS, "--out", "cube.h5ad").err
    )
    assert_same_cube(cytepool.Cube.load("cube.h5ad"), cube)
    assert_same_table(run("dreamlet", "cube.h5ad", *MODEL).out, cytepool.dreamlet(cube, MODEL[1]))
    assert_same_table(run("dream-voom", "cube.h5ad", *MODEL).out, cytepool.dream_voom(cube, MODEL[1]))
    refused = run("dream-voom", "cube.h5ad", *MODEL, "--feature-column", "symbol", status=2)
    assert "--feature-column cannot rename the genes of a saved cube" in refused.err


def test_dreamlet_takes_single_cells_and_its_options(run, cube, tmp_path):
    options = ["--layer", "counts", "--min-cells", "13", "--weights", "n_cells", "--span", "0.5"]
    run("dreamlet", "normalised.h5ad", *COLUMNS, *MODEL, *options, "--out", "results", "--no-plots")
    expected = cytepool.dreamlet(cube, MODEL[1], min_cells=13, weights="n_cells", span=0.5)
    assert_same_table((tmp_path / "results/results.tsv").read_text(), expected)
    assert "fewer than 13 cells" in (tmp_path / "results/dropped.tsv").read_text()
    assert json.loads((tmp_path / "results/run.json").read_text())["options"]["min_cells"] == 13


def test_sums_go_to_standard_output_or_a_folder_or_a_stack(run, cube):
    table = read(run("pseudobulk", "cells.h5ad", *COLUMNS).out)
    assert list(table["donor2_treated_type3"]) == list(cube["type3"]["donor2_treated"])
    run("pseudobulk", "cells.h5ad", *COLUMNS, "--stack", "--out", "folder")
    stacked = read(
        run("limma-voom", "folder/cube.h5ad", "--formula", "~ cell_type", "--coef", "cell_typetype2").out
    )
    expected = cytepool.limma_voom(cube.stack(), "~ cell_type").top_table("cell_typetype2")
    assert stacked["t"].to_dict() == pytest.approx(expected["t"].to_dict())
    run("pseudobulk", "folder/cube.h5ad", *COLUMNS, "--summed", "--out", "again.h5ad")
    pd.testing.assert_frame_equal(cytepool.Cube.load("again.h5ad").n_cells, cube.n_cells)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pseudobulk", "normalised.h5ad", *COLUMNS], "Counts are in layer 'counts'"),
        (["pseudobulk", "cells.h5ad", *COLUMNS, "--out", "cells.h5ad"], "would replace the input"),
        (["dreamlet", "cells.h5ad", *MODEL], "not a saved cube"),
        (["dreamlet", "cells.h5ad", *COLUMNS[:2], *MODEL], "both --sample and --cell-type"),
    ],
)
def test_mistakes_exit_2(run, cube, arguments, message):
    assert message in run(*arguments, status=2).err
    assert anndata.read_h5ad("cells.h5ad").n_obs == cube.profiles["n_cells"].sum()
