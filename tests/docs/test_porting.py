"""The porting guide: its rows run, and its R and its Python give the same tables."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cytepool import InputError
from cytepool.files import read_samples, write_table
from cytepool.formula import Design
from rparity import bridge, diff_tables
from rparity.tolerances import TOLERANCES
from tests.docs.pages import blocks, column, read, run_python, section, whole_calls

GUIDE = "docs/porting.md"
CALLS = section(GUIDE, "## Move on to cytepool's own functions")
DREAM = section(GUIDE, "### Repeated measures with dream")
BLOCKS = section(GUIDE, "### limma-voom with duplicateCorrelation")
DREAMLET = section(GUIDE, "### dreamlet from an .h5ad")
REFUSED = column(section(GUIDE, "## What has no equal yet").split("| Formula |")[1], 0)


def run_r(text, **saved):
    """Run the R blocks in a fresh R, as a reader would. Returns the `saved` expressions as tables."""
    writes = [f'write.csv(as.data.frame({code}), "{name}.csv")' for name, code in saved.items()]
    script = "\n".join([*blocks(text, "r"), *writes])
    if "adaptive.span" not in bridge.call("argument_names", "limma::voom").value:
        script = script.replace(", adaptive.span = FALSE", "")
    Path("script.R").write_text(script, encoding="utf-8")
    rscript = Path(bridge.call("base::R.home", "bin").value[0]) / "Rscript"
    done = subprocess.run([rscript, "script.R"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {name: pd.read_csv(f"{name}.csv", index_col=0) for name in saved}


def assert_close(ours, theirs, tolerance):
    assert np.max(TOLERANCES[tolerance].errors(np.asarray(ours), np.asarray(theirs))) <= (
        TOLERANCES[tolerance].limit
    )


def assert_same_table(ours, theirs):
    write_table(ours, "ours.tsv")
    write_table(theirs, "theirs.tsv")
    diff = diff_tables("theirs.tsv", "ours.tsv")
    assert diff.matches, diff.summary()
    assert diff.n_shared == len(ours)


def test_the_python_of_every_row_runs():
    names = run_python(CALLS) | {"pb": run_python(DREAMLET)["pb"]}
    names["tables"] = {test: names["fit"].top_table(test)[["logFC", "SE"]] for test in ("timeT2", "timeT3")}
    for table in names["tables"].values():
        table.attrs.clear()
    rows = column(CALLS, 1)
    assert len(rows) == len(column(CALLS, 0)) > 0
    for call in whole_calls(rows):
        assert eval(call, names) is not None, call


@pytest.mark.parametrize("formula", REFUSED)
def test_a_formula_listed_as_refused_is_refused(formula):
    with pytest.raises(InputError):
        Design.from_formula(formula, read_samples("samples.tsv"))


def test_no_r_block_is_left_untested():
    tested = [code for text in (CALLS, DREAM, BLOCKS, DREAMLET) for code in blocks(text, "r")]
    assert tested == blocks(read(GUIDE), "r")


@pytest.mark.live
def test_the_names_behind_the_rows_agree():
    ours, theirs = run_python(CALLS), run_r(CALLS, weights="v$weights", log_cpm="E")
    assert_close(ours["v"].weights, theirs["weights"], "closed form")
    assert_close(ours["E"], theirs["log_cpm"], "closed form")


@pytest.mark.live
def test_r_accepts_the_refused_formulas():
    samples = 'samples <- read.delim("samples.tsv", row.names = 1)'
    sizes = ", ".join(f"nrow(model.matrix({formula}, samples))" for formula in REFUSED)
    rows = run_r(f"```r\n{samples}\n```", rows=f"c({sizes})")["rows"]
    assert rows.squeeze().tolist() == [24] * len(REFUSED)


@pytest.mark.live(needs=["variancePartition"], recording="cases/dream_*.npz")
def test_dream_agrees():
    ours, theirs = run_python(DREAM), run_r(DREAM, table="table", fractions="fractions")
    assert_same_table(ours["table"], theirs["table"])
    assert list(ours["fractions"]) == list(theirs["fractions"])
    assert_close(ours["fractions"], theirs["fractions"], "statistic")


@pytest.mark.live
def test_limma_voom_with_blocks_agrees():
    ours, theirs = run_python(BLOCKS), run_r(BLOCKS, table="table", rho="rho")
    assert_same_table(ours["table"], theirs["table"])
    assert_close(ours["fit"].part.correlation, theirs["rho"], "correlation")


@pytest.mark.live(needs=["dreamlet", "zellkonverter"], recording="cases/dreamlet_*.npz")
def test_dreamlet_agrees():
    ours, theirs = run_python(DREAMLET)["table"], run_r(DREAMLET, table="table")["table"]
    ours.index = ours.pop("cell_type") + " " + ours.index
    theirs.index = theirs.pop("assay") + " " + theirs.pop("ID")
    assert_same_table(ours, theirs)
