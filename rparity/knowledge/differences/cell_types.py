"""Differences from dreamlet."""

from functools import partial

import numpy as np
from scipy.special import ndtri

from rparity.knowledge.differences.declaration import Sizes, difference
from rparity.knowledge.differences.examples import Example

from_dreamlet = partial(difference, needs=("dreamlet",))


@from_dreamlet(
    r="In each cell type, dreamlet drops the levels that no sample has. If that includes the reference "
    "level, a coefficient keeps its name there but compares other groups.",
    cytepool="cytepool skips that test in that cell type, and lists it in `result.dropped`.",
    to_match="Ask for the contrast of the levels that are present.",
    size="With the reference absent, dreamlet's `batchz` is `batchz - batchy`, and moves by a median of "
    "{shift:.1f}.",
)
def missing_reference_level(case: Example) -> Sizes:
    result = case.dreamlet("~ batch + group", case.samples["batch"] != "x")
    table = case.rows(result, "batchz")
    case.require(set(table["cell_type"]) == {"whole"}, "cytepool skips the test")
    case.agree(table["logFC"], case["whole"])
    case.agree(case.rows(result["partial"], "batchz - batchy")["logFC"], case["partial"])
    return {"shift": float(np.median(abs(case["whole"] - case["partial"])))}


@from_dreamlet(
    r="If a variable is constant in a cell type, dreamlet removes it by editing the text of the formula, "
    "which can go wrong. `~ PC1 * Dx` loses its interaction, removing `Age` damages the name `StageAge`, "
    "and a factor that repeats another makes the whole cell type fail.",
    cytepool="cytepool removes exactly the terms concerned, and lists each in `result.dropped`.",
    to_match="Give dreamlet a formula that needs no simplifying, with no name that ends in 1.",
    size="dreamlet fits {r:.0f} coefficients for `~ PC1 * group`, and {ours:.0f} for `~ group * PC1`. "
    "cytepool fits {ours:.0f} for both.",
)
def formula_simplification(case: Example) -> Sizes:
    first, second = (
        case.dreamlet(formula)["whole"].part.design.coefficient_names
        for formula in ("~ PC1 * group", "~ group * PC1")
    )
    case.require(list(second) == list(case["second"]), "both fit the interaction when it is turned round")
    case.require(len(case["first"]) < len(first) == len(second), "only R loses the interaction")
    return {"r": len(case["first"]), "ours": len(first)}


@from_dreamlet(
    r="The `p.value` filter of dreamlet's topTable applies to the raw p-value.",
    cytepool="cytepool filters on the adjusted p-value, as limma does.",
    to_match='`table[table["P.Value"] <= 0.05]`.',
    size="At 0.05, dreamlet keeps {r:.0f} rows, with adjusted p-values up to {largest:.2f}, and cytepool "
    "{ours:.0f}.",
)
def adjusted_p_filter(case: Example) -> Sizes:
    result = case.dreamlet("~ group")
    table, ours = case.rows(result), len(case.rows(result, p_value=0.05))
    case.agree(table.loc[table["P.Value"] <= 0.05, "adj.P.Val"].sort_values(), case["adjusted"])
    case.require(ours < len(case["adjusted"]), "R keeps more rows")
    return {"r": len(case["adjusted"]), "largest": case["adjusted"].max(), "ours": ours}


@from_dreamlet(
    r="For a model without random terms, dreamlet's column `z.std` just repeats t.",
    cytepool="cytepool gives the z-statistic with the same p-value, for every model.",
    to_match="Use the column `t`.",
    size="With 8 samples, the top gene's z.std is {r:.2f} in dreamlet and {ours:.2f} in cytepool.",
)
def standardized_linear_t(case: Example) -> Sizes:
    table = case.rows(case.dreamlet("~ group")["whole"])
    case.agree(table["t"], case["z"])
    case.agree(table["z.std"].abs(), -ndtri(table["P.Value"] / 2), "closed form")
    case.gaps(table["z.std"], case["z"])
    return {"r": case["z"][0], "ours": table["z.std"].iloc[0]}


@from_dreamlet(
    r="If a cell type lacks some of the coefficients of an F-test, dreamlet tests the others there. It "
    "adjusts those p-values together with the other cell types', although they answer another question.",
    cytepool="cytepool skips that cell type.",
    to_match='Test the coefficients that it has, in `result["that cell type"]`.',
    size="Of the {rows:.0f} rows of dreamlet's test of two coefficients, {partial:.0f} test only one.",
)
def partial_f_tests(case: Example) -> Sizes:
    result = case.dreamlet("~ batch", case.samples["batch"] != "z")
    table = case.rows(result, ["batchy", "batchz"])
    case.require(set(table["cell_type"]) == {"whole"}, "cytepool skips the cell type")
    case.agree(table["P.Value"], case["whole"])
    case.agree(case.rows(result["partial"], "batchy")["P.Value"], case["partial"])
    return {"rows": len(table) + len(case["partial"]), "partial": len(case["partial"])}
