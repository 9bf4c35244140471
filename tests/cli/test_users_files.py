"""No way of writing replaces or removes a file that cytepool did not write."""

import json
from pathlib import Path

import openpyxl
import pytest
from matplotlib.figure import Figure

import cytepool
from cytepool import files, plots
from cytepool.cube.simulation import simulate_cells
from cytepool.errors import InputError
from tests.cli import test_commands
from tests.cli.test_commands import COUNTS, counts, samples
from tests.cube.cells import LABELS, assert_same_cube

run, folder = test_commands.run, test_commands.folder

FIT = ["limma-voom", *COUNTS, "~ group", "--out", "."]
SUM = ["pseudobulk", "cells.h5ad", "--sample", "sample", "--cell-type", "cell_type", "--out"]


def users_file(name):
    """A file as another program writes it, and its bytes."""
    path = Path(name)
    if path.suffix == ".h5ad":
        simulate_cells(n_features=5).write_h5ad(path)
    elif path.suffix == ".xlsx":
        samples().to_excel(path, engine="xlsxwriter")
    elif path.suffix == ".png":
        Figure((1, 1)).savefig(path)
    else:
        path.write_text(json.dumps({"command": ["another"], "files": ["counts.tsv", name]}))
    return path.read_bytes()


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.h5ad", lambda result, name: result.save(name)),
        ("a.h5ad", lambda _, name: cytepool.pseudobulk(simulate_cells(), **LABELS).save(name)),
        ("a.html", lambda result, name: result.report(name, sample_values=False)),
        ("a.xlsx", lambda result, name: result.to_excel(name)),
        ("a.xlsx", lambda result, name: files.write_table(result.top_table(), name)),
        ("voom-trend.png", lambda _, __: plots.write_standard_plots(weighted(), ".")),
    ],
)
def test_python_replaces_only_its_own_files(name, write):
    result = cytepool.limma(weighted(), "~ group")
    for make in (users_file, lambda name: Path(name).write_text("Not in the format of its suffix")):
        make(name)
        before = Path(name).read_bytes()
        with pytest.raises(InputError, match="would be lost"):
            write(result, name)
        assert Path(name).read_bytes() == before
    Path(name).write_bytes(b"")  # As the tempfile module leaves it.
    write(result, name)
    write(result, name)


def weighted():
    return cytepool.voom(counts(), "~ group", samples=samples())


@pytest.mark.parametrize(
    "name", ["results.tsv", "summary.txt", "run.json", "report.html", "result.h5ad", "results.xlsx"]
)
def test_a_folder_with_a_file_of_the_users_is_refused_and_left_as_it_is(run, folder, name):
    users_file(name)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "would be lost" in run(*FIT, "--excel", status=2).err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_what_the_user_changed_in_an_earlier_run_is_neither_replaced_nor_removed(run):
    run(*FIT, "--excel", "--no-plots")
    run(*FIT, "--excel", "--no-plots")
    book = openpyxl.load_workbook("results.xlsx")
    book.create_sheet("My notes")
    book.save("results.xlsx")
    cells = users_file("result.h5ad")
    assert "would be lost" in run(*FIT, "--excel", "--no-plots", "--no-save", status=2).err
    run(*FIT, "--no-plots", "--no-save")
    assert "My notes" in openpyxl.load_workbook("results.xlsx").sheetnames
    assert Path("result.h5ad").read_bytes() == cells


@pytest.mark.parametrize("form", [[], ["--stack"]])
def test_pseudobulk_replaces_only_its_own_files(run, form):
    users_file("cells.h5ad")
    before = users_file("other.h5ad")
    assert "would be lost" in run(*SUM, "other.h5ad", *form, status=2).err
    assert Path("other.h5ad").read_bytes() == before
    run(*SUM, "sums.h5ad", *form)
    run(*SUM, "sums.h5ad", *form)
    if not form:
        assert_same_cube(cytepool.Cube.load("sums.h5ad"), cytepool.pseudobulk("cells.h5ad", **LABELS))
