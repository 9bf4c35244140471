"""The table of all cell types, against dreamlet's `topTable`."""

from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from rparity.analyses.study.explanations import DROPS
from rparity.analyses.study.results import comparable
from rparity.engine import UNCHECKED, Finding, Ledger, own_size

_COLUMNS = ("logFC", "AveExpr", "t", "P.Value", "B", "z.std", "adj.P.Val")


def check_whole_table(ledger: Ledger[Any], result: Any) -> None:
    """Our adjustment gives R's on R's p-values. Only a cell type's own comparison can explain a row."""
    parts = {part.case.name: part for part in ledger.parts}
    for folder in (
        key.removesuffix("coef")
        for key in ledger.recording.outputs
        if key.startswith("tables/") and key.endswith("/coef")
    ):
        coef, types = ledger[f"{folder}coef"][0], ledger[f"{folder}assay"]
        rows = pd.Index(types + ": " + ledger[f"{folder}ID"])
        ledger.stage, p, adjusted = "table", ledger[f"{folder}P.Value"], ledger[f"{folder}adj.P.Val"]
        pair = (comparable("adj.P.Val", each) for each in (stats.adjust_p_values(p, "BH"), adjusted))
        ledger.compare(f"adjustment of {coef} across cell types", "closed form", *pair, scale=1, genes=rows)
        ledger.stage, table = "end to end", result.top_table(coef, sort_by="none")
        shared = set(parts) & set(table["cell_type"])
        table = table.set_axis(table["cell_type"].astype(str).to_numpy() + ": " + table.index).reindex(rows)
        is_mixed = np.array([name in parts and parts[name].case.mixed for name in types])
        # A difference of coding is already listed as not checked.
        alike = np.isin(types, [name for name in shared if "design" not in parts[name].not_checked])
        own = _from_cell_types(parts, types, ledger[f"{folder}ID"])
        for column in _COLUMNS:
            ours, theirs = comparable(column, table[column]), comparable(column, ledger[folder + column])
            where, findings = (
                alike & (is_mixed | (column != "z.std")),
                own,
            )  # A linear model's z.std is t in R.
            if column == "adj.P.Val":
                where &= alike.all() and shared == set(result.tests_of(coef))
                findings = [
                    _pooled(part.case.name, each, part)
                    for part in parts.values()
                    for each in part.found(*part.case.stages)
                ]
            tolerance = "statistic" if is_mixed.any() else "closed form"
            ledger.compare(
                f"{column} of {coef}",
                tolerance,
                ours,
                theirs,
                scale=own_size(theirs),
                where=where,
                findings=findings,
                genes=rows,
            )


def _from_cell_types(parts: dict[str, Ledger[Any]], types: np.ndarray, genes: np.ndarray) -> list[Finding]:
    """A gene's own findings end to end, or else that R's prior lacks the genes that it dropped."""
    findings = []
    for name, part in parts.items():
        place = part.genes.get_indexer(genes)
        for each in part.found("end to end"):
            holds = (types == name) & np.asarray(each.holds)[place]
            findings.append(Finding(each.name, holds, [each.evidence(row) for row in place].__getitem__))
        lost = [each for each in part.found("weights", "fit") if each.name in (*DROPS, UNCHECKED)]
        findings += [_pooled(name, each, part).only(types == name) for each in lost]
    return findings


def _pooled(name: str, finding: Finding, part: Ledger[Any]) -> Finding:
    gene = int(np.argmax(np.asarray(finding.holds)))
    evidence = f"it depends on {part.genes[gene]} in {name}, where {finding.evidence(gene)}"
    return Finding(finding.name, lambda _: not part.has_failed(), lambda _: evidence)
