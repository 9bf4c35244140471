"""Differences from dreamlet."""

import anndata
import pandas as pd

from cytepool import Cube
from rparity.knowledge.differences.declaration import Sizes, difference
from rparity.knowledge.differences.shown import Shown


@difference(
    r="dreamlet drops unused levels in each cell type. If the reference level is absent from one, a "
    "coefficient keeps its name there but compares other groups.",
    cytepool="Skips that test in that cell type, and lists it in `dropped`.",
    to_match="Ask for the contrast of the levels that are present.",
    size="With the reference absent, dream's `batchz` is `batchz - batchy`, and moves by {shift:.1f} "
    "(median).",
)
def missing_reference_level(case: Shown) -> Sizes:
    present = (case.samples["batch"] != "x").to_numpy()
    counts = case.table("counts").T
    parts = {"whole": case.samples, "partial": case.samples[present]}
    rows = pd.concat(parts, names=["cell_type", "sample"]).reset_index().rename(index=str)
    profiles = anndata.AnnData(counts.loc[rows["sample"]].to_numpy(), rows.assign(n_cells=50))
    cube = Cube.from_anndata(profiles, sample="sample", cell_type="cell_type")
    result = case.dream("~ batch + (1|donor)", case.voom("~ batch + (1|donor)", cube), samples=None)
    case.require(set(case.rows(result, "batchz")["cell_type"]) == {"whole"}, "cytepool skips the test")
    whole = case.dream("~ batch + (1|donor)", case.table("values").loc[:, present])
    case.agree(case.rows(whole, "batchz")["logFC"], case["without_reference"])
    case.require(
        "partial" in set(case.rows(result, "batchz - batchy")["cell_type"]), "the contrast is tested"
    )
    return {"shift": pd.Series(case["whole"] - case["without_reference"]).abs().median()}
