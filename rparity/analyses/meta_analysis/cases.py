"""`meta_analysis`, against dreamlet and metafor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import cytepool
from cytepool import stats
from cytepool.arrays import Floats
from rparity.engine import Case, Finding, Ledger, NothingLeft, agrees, own_size

_FROM_DREAMLET = ("estimate", "std.error", "statistic", "p.value", "n.studies")
_FROM_METAFOR = dict(zip(_FROM_DREAMLET, ("beta", "se", "zval", "pval", "k"), strict=True))
_HETEROGENEITY = {"tau2": "tau2", "Q": "QE", "Q.p.value": "QEp", "I2": "I2"}


def row_names(table: pd.DataFrame) -> pd.Index:
    """Each row's feature, after its cell type if it has one."""
    names = table.index.map(str)
    return table["cell_type"].astype(str).to_numpy() + ": " + names if "cell_type" in table else names


def _dense(rows: pd.DataFrame, between: float) -> tuple[Floats, float]:
    """The estimate and its error at this tau^2, and minus twice the restricted log-likelihood."""
    b, precision = rows["logFC"].to_numpy(), np.diag(1 / (rows["SE"].to_numpy() ** 2 + between))
    estimate = (precision @ b).sum() / precision.sum()
    squares = (b - estimate) @ precision @ (b - estimate)
    deviance = np.log(precision.sum()) - np.linalg.slogdet(precision)[1] + squares
    return np.array([estimate, precision.sum() ** -0.5]), deviance


@dataclass(frozen=True, eq=False, repr=False)
class MetaAnalysis(Case):
    """`rows` has each study's estimate of each test: the columns study, test, logFC and SE."""

    analysis, needs, stages, formula = "meta_analysis", ("dreamlet", "metafor"), ("pooling", "end to end"), ""

    rows: pd.DataFrame
    method: str

    @property
    def options(self) -> dict[str, Any]:
        """For the reports."""
        return {"method": self.method}

    def arguments(self) -> tuple[Any, dict[str, Any]]:
        """The data and the options of the call that a user would make."""
        tables = {name: rows.set_index("test")[["logFC", "SE"]] for name, rows in self.rows.groupby("study")}
        return tables, self.options | {"check_tests": False}

    def r_call(self, installed: Mapping[str, str | None]) -> tuple[str, dict[str, Any]]:
        return "run_meta_analysis", {
            "rows": self.rows,
            "method": {"fixed": "FE", "random": "REML"}[self.method],
        }

    def compare(self, ledger: Ledger[Any]) -> None:
        tables, options = self.arguments()
        whole = cytepool.meta_analysis(tables, **options)
        self.check_pooling(whole, ledger)
        ledger.stage, table = "end to end", whole.loc[ledger.genes]
        for column in _FROM_DREAMLET:
            self._check(ledger, table, column, f"dreamlet/{column}", "stopped", "closed form")

    def check_pooling(self, whole: pd.DataFrame, ledger: Ledger[Any], df: pd.Series | None = None) -> None:
        """R's tests among the rows of a table against metafor's converged ones, and the FDR of all rows.

        With `df`, the p-values must be the statistics' on those, and R's are compared with normal ones.
        """
        whole = whole.set_axis(row_names(whole))
        if not ledger.compare_names("tests", ledger.genes[ledger.genes.isin(whole.index)], ledger.genes):
            raise NothingLeft("some tests are missing")
        ledger.compare(
            "FDR", "closed form", whole["FDR"], stats.adjust_p_values(whole["p.value"]), labels=whole.index
        )
        if df is not None:
            lower = -whole["statistic"].abs().to_numpy()
            on_df, normal = (
                2 * special.stdtr(df.reindex(whole.index).to_numpy(), lower),
                2 * special.ndtr(lower),
            )
            ledger.compare("p.value on the df", "closed form", whole["p.value"], on_df, labels=whole.index)
            whole = whole.assign(**{"p.value": normal})
        tolerance = "iterated" if self.method == "random" else "closed form"
        for column, name in (_FROM_METAFOR | _HETEROGENEITY).items():
            self._check(ledger, whole.loc[ledger.genes], column, f"converged/{name}", "converged", tolerance)

    def _check(
        self, ledger: Ledger[Any], table: pd.DataFrame, column: str, output: str, run: str, tolerance: str
    ) -> None:
        ours, theirs = table[column].to_numpy(float), ledger[output].astype(float)
        if column.endswith("p.value"):
            ours, theirs = (np.log(np.maximum(each, 1e-290)) for each in (ours, theirs))
        errors = table["std.error"].to_numpy()
        scale = {"estimate": errors, "std.error": errors, "tau2": errors**2}.get(column, own_size(theirs))
        # metafor gives a single study a Q of 0, where there is no heterogeneity to measure.
        where = table["n.studies"].to_numpy() > 1 if column in _HETEROGENEITY else None
        findings = [self._better_optimum(ledger, table, run)] if self.method == "random" else []
        ledger.compare(column, tolerance, ours, theirs, scale=scale, where=where, findings=findings)

    def _better_optimum(self, ledger: Ledger[Any], table: pd.DataFrame, run: str) -> Finding:
        """A dense calculation gives each side's numbers at its own tau^2, and ours is the more likely."""
        ours = table[["estimate", "std.error", "tau2"]].to_numpy()
        theirs = np.column_stack([ledger[f"{run}/{name}"] for name in ("beta", "se", "tau2")])

        def holds(row: int) -> bool:
            rows, sides = self.rows[self.rows["test"] == ledger.genes[row]], (ours[row], theirs[row])
            dense = [_dense(rows, side[2]) for side in sides]
            alike = (
                agrees("closed form", found, side[:2], side[1]).all()
                for (found, _), side in zip(dense, sides, strict=True)
            )
            is_apart = abs(sides[0][2] - sides[1][2]) > 1e-10 * sides[1][1] ** 2
            return all(alike) and is_apart and dense[0][1] <= dense[1][1] + 1e-12

        return Finding(
            "converged-heterogeneity",
            holds,
            lambda row: (
                f"R's tau2 is {theirs[row, 2]:.9g}, and the likelihood is higher at {ours[row, 2]:.9g}"
            ),
        )
