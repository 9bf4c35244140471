"""Differences from dreamlet."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from rparity.knowledge.differences.model import Difference, Sizes, measured_by

if TYPE_CHECKING:
    from rparity.knowledge.differences.showing import Shown

DIFFERENCES: list[Difference] = []
difference = partial(measured_by, DIFFERENCES)


@difference(
    r="dreamlet drops unused levels in each cell type. If the reference level is absent from one, a "
    "coefficient keeps its name there but compares other groups.",
    cytepool="Skips that test in that cell type, and lists it in `dropped`.",
    to_match="Ask for the contrast of the levels that are present.",
    size="With the reference absent, dream's `batchz` is `batchz - batchy`, and moves by {shift:.1f} "
    "(median).",
)
def missing_reference_level(case: Shown) -> Sizes:
    import anndata
    import pandas as pd

    from cytepool import Cube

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


DIFFERENCES += [
    Difference(
        "formula-simplification",
        r="dreamlet removes constant variables by editing the formula's text. `~ PC1 * Dx` loses its "
        "interaction, a constant `Age` spoils `StageAge`, and a redundant factor costs the cell type.",
        cytepool="Removes terms from the parsed formula, and lists each in `dropped`.",
        to_match="Give dreamlet a formula that needs no simplifying, with no name that ends in 1.",
    ),
    Difference(
        "adjusted-p-filter",
        r="The `p.value` filter of dreamlet's topTable applies to the raw p-value.",
        cytepool="Filters on the adjusted p-value, as limma does.",
        to_match='`table[table["P.Value"] <= 0.05]`.',
    ),
    Difference(
        "standardized-linear-t",
        r="For a model without random terms, dreamlet's z.std is t.",
        cytepool="Gives the z-statistic with the same p-value, for every model.",
        to_match="Use the column `t`.",
    ),
    Difference(
        "partial-f-tests",
        r="Where a cell type lacks some of the coefficients listed, dreamlet tests the others, and pools "
        "those tests with the full ones.",
        cytepool="Skips that cell type.",
        to_match='Test the coefficients that it has, in `result["that cell type"]`.',
    ),
]
