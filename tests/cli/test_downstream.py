import json
from pathlib import Path

import numpy as np
import pytest

import cytepool
from cytepool.cube.simulation import simulate_cells
from tests.cli import test_commands
from tests.cli.test_commands import read

run = test_commands.run

FORMULA = "~ group + sex + (1|donor)"
SETS = {f"set{start}": [f"gene{index}" for index in range(start, 61, 5)] for start in range(1, 6)}


@pytest.fixture(scope="module")
def cubes():
    cells = (simulate_cells(n_features=60, n_cell_types=2, seed=seed) for seed in (1, 2))
    return [cytepool.pseudobulk(each, sample="sample", cell_type="cell_type") for each in cells]


@pytest.fixture(scope="module")
def results(cubes):
    return [cytepool.dreamlet(cube, FORMULA) for cube in cubes]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, cubes, results):
    monkeypatch.chdir(tmp_path)
    cubes[0].save("cube.h5ad")
    results[0].save("fit.h5ad")
    Path("sets.gmt").write_text("".join("\t".join([name, "", *genes]) + "\n" for name, genes in SETS.items()))


def assert_same(text, expected, column):
    table = read(text)
    assert table.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(table[column], expected[column], rtol=1e-9)


@pytest.mark.parametrize(
    ("command", "flags", "options"),
    [
        ("zenith", [], {}),
        ("camera", ["--like-r", "--correlation", "estimate"], {"like_r": True, "correlation": "estimate"}),
        ("fry", ["--min-size", "12"], {"min_size": 12}),
    ],
)
@pytest.mark.parametrize("coef", ["grouptreated", "sexM"])
def test_sets_in_a_saved_result_are_those_of_the_fit(run, results, command, flags, options, coef):
    done = run(command, "fit.h5ad", "--gene-sets", "sets.gmt", "--coef", coef, *flags)
    assert_same(done.out, getattr(cytepool, command)(results[0], SETS, coef, **options), "FDR")
    assert ("R's method" in done.err) == ("--like-r" in flags)


def test_a_folder_of_sets_has_its_plot_and_record_and_spares_the_fits_tables(run):
    run("dreamlet", "cube.h5ad", "--formula", "~ group", "--out", "fit", "--no-plots")
    command, before = (
        ["zenith", "fit/result.h5ad", "--gene-sets", "sets.gmt"],
        Path("fit/results.tsv").read_text(),
    )
    assert "Name another folder" in run(*command, "--out", "fit", status=2).err
    assert Path("fit/results.tsv").read_text() == before
    run(*command, "--out", "sets")
    record = json.loads(Path("sets/run.json").read_text())
    assert (record["options"]["coef"], record["files"][-1]) == ("grouptreated", "gene-sets.png")


def test_camera_alone_takes_a_column_of_a_table(run, results):
    table = results[0]["type1"].top_table("grouptreated")
    table.to_csv("genes.csv")
    command = ["camera", "genes.csv", "--gene-sets", "sets.gmt"]
    done = run(*command, "--statistic", "t", "--correlation", "0.05")
    assert_same(done.out, cytepool.camera(table["t"], SETS, correlation=0.05), "PValue")
    assert "not a saved result" in run(*command, status=2).err


def test_markers_and_specificity(run, cubes):
    assert_same(
        run("markers", "cube.h5ad", "--pair-by", "donor").out,
        cytepool.markers(cubes[0], pair_by="donor"),
        "t",
    )
    assert_same(
        run("cell-type-specificity", "cube.h5ad").out, cytepool.cell_type_specificity(cubes[0]), "type2"
    )


def test_crumblr_tests_partitions_or_writes_the_ratios(run, cubes):
    ratios = cytepool.crumblr(cubes[0])
    cubes[0].n_cells.to_csv("cells.csv")
    ratios.samples[["group"]].to_csv("samples.csv")
    for data in (["cube.h5ad"], ["cells.csv", "--samples", "samples.csv"]):
        done = run("crumblr", *data, "--formula", "~ group")
        np.testing.assert_allclose(
            read(done.out)["t"].sort_index(), cytepool.dream(ratios, "~ group").top_table()["t"].sort_index()
        )
    done = run("crumblr", "cube.h5ad", "--formula", "~ (1|donor)", "--partition")
    assert_same(done.out, cytepool.variance_partitioning(ratios, "~ (1|donor)").table(), "donor")
    run("crumblr", "cube.h5ad", "--group", "group", "--out", "ratios")
    table = read(Path("ratios/results.tsv").read_text()).query("cell_type == 'type2'")
    np.testing.assert_allclose(table["weight"], ratios.weights.loc["type2", table.index])
    assert Path("ratios/proportions.png").exists()
    assert "do not go together" in run("crumblr", "cube.h5ad", "--coef", "grouptreated", status=2).err


def test_meta_analysis_takes_tables_and_results_and_knows_their_tests(run, cubes, results):
    cubes[1].save("second.h5ad")
    run(
        "dreamlet",
        "second.h5ad",
        "--formula",
        FORMULA,
        "--coef",
        "sexM",
        "--out",
        "b",
        "--no-plots",
        "--no-save",
    )
    command = ["meta-analysis", "a=fit.h5ad", "b/results.tsv", "--method", "random"]
    run(*command, "--coef", "sexM", "--out", "pooled")
    expected = cytepool.meta_analysis(
        dict(enumerate(each.top_table("sexM") for each in results)), method="random"
    )
    assert_same(Path("pooled/results.tsv").read_text(), expected, "p.value")
    assert Path("pooled/forest.png").exists()
    assert "has no test 'grouptreated'" in run(*command, "--coef", "grouptreated", status=2).err
