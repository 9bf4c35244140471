"""`markers` and `cell_type_specificity`, against dreamlet."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

import cytepool
from cytepool import stats
from rparity.analyses.dreamlet.cases import Dreamlet
from rparity.analyses.study.results import comparable
from rparity.engine import Ledger, NothingLeft, own_size

OWN_STEPS = ("centering", "trend", "robust")
"""The options that dreamlet does not have."""

_COLUMNS = {name: name for name in ("logFC", "AveExpr", "t", "P.Value", "B")} | {
    "adj.P.Val.within": "adj.P.Val"
}


@dataclass(frozen=True, eq=False, repr=False)
class Markers(Dreamlet):
    """Each of `options["cell_types"]` against the rest.

    `dreamletCompareClusters` is compared with its filter opened, since the two sides' filters differ on
    purpose. The call itself is compared with the same steps in edgeR and variancePartition, under our filter.
    """

    analysis, stages = "markers", ("test", "end to end")  # type: ignore[assignment]

    def arguments(self) -> tuple[Any, dict[str, Any]]:
        return self.cube(), {name: value for name, value in self.resolved.items() if name != "cell_types"}

    @property
    def resolved(self) -> dict[str, Any]:
        """The options, with what a case means by those that it leaves out. Recordings rely on it."""
        like_r = self.options.get("like_r", False)
        defaults = {"like_r": like_r, "min_cells": 10, "min_count": 10 if like_r else 3}
        return {**defaults, **dict.fromkeys(OWN_STEPS, False), **self.options}

    def r_call(self, installed: Mapping[str, str | None]) -> tuple[str, dict[str, Any]]:
        inputs = self.cube_for_r()
        inputs["labels"]["place"] = self.profiles[self.labels[0]].cat.codes.astype(int)
        return "run_markers", inputs | {"options": self.resolved}

    def compare(self, ledger: Ledger[Any]) -> None:
        cube, options = self.arguments()
        options |= {"pair_by": cube.sample_column}
        opened: dict[str, Any] = options | {"like_r": True, "min_count": 0}
        self.check_table(cytepool.markers(cube, **opened), "dreamlet", ledger)
        ledger.stage = "end to end"
        self.check_table(cytepool.markers(cube, **options), "by_side", ledger)

    def check_table(self, table: pd.DataFrame, reference: str, ledger: Ledger[Any]) -> None:
        """Each cell type's rows against one of R's two tables, and the adjustment over all rows."""
        for number, name in enumerate(self.options["cell_types"], 1):
            folder, rows = f"types/{number}/{reference}/", table[table["cell_type"] == name]
            if f"{folder}ID" not in ledger:
                ledger.not_checked[ledger.stage] = f"dreamlet needs four samples of {name!r}"
                continue
            genes = pd.Index(ledger[f"{folder}ID"])
            if not ledger.compare_names(f"genes of {name}", sorted(rows.index), sorted(genes)):
                raise NothingLeft("R and cytepool test different genes")
            for ours, theirs in _COLUMNS.items():
                found, expected = (
                    comparable(ours, rows.loc[genes, ours]),
                    comparable(ours, ledger[folder + theirs]),
                )
                ledger.compare(
                    f"{ours} of {name}",
                    "closed form",
                    found,
                    expected,
                    scale=own_size(expected),
                    genes=name + ": " + genes,
                )
        check_adjustment(table, ledger)


def check_adjustment(table: pd.DataFrame, ledger: Ledger[Any]) -> None:
    """`adj.P.Val` is over the rows of all cell types."""
    adjusted, labels = stats.adjust_p_values(table["P.Value"]), table["cell_type"] + ": " + table.index
    ledger.compare(
        "adjustment across cell types", "closed form", table["adj.P.Val"], adjusted, labels=list(labels)
    )


@dataclass(frozen=True, eq=False, repr=False)
class Specificity(Dreamlet):
    """`cellTypeSpecificity`."""

    analysis, stages = "cell_type_specificity", ("end to end",)  # type: ignore[assignment]

    def arguments(self) -> tuple[Any, dict[str, Any]]:
        return self.cube(), {}

    def r_call(self, installed: Mapping[str, str | None]) -> tuple[str, dict[str, Any]]:
        return "run_specificity", self.cube_for_r()

    def compare(self, ledger: Ledger[Any]) -> None:
        table = cytepool.cell_type_specificity(self.cube())
        alike = ledger.compare_names("genes", table.index, ledger.genes)
        if alike & ledger.compare_names("columns", sorted(table.columns), sorted(ledger["columns"])):
            ledger.compare("totals and shares", "closed form", table[ledger["columns"]], ledger["table"])
