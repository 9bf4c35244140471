"""Call each feature up, down or neither in several tests, and count the calls."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Flags, Floats, Integers
from cytepool.errors import InputError
from cytepool.options import DecisionOptions
from cytepool.results.moderated_fit import ModeratedFit
from cytepool.results.tables import Tests, estimate_columns, passing

Coef = str | Sequence[str]

LEVEL = 0.05
VERDICTS = ("", "down", "up", "changed")


def title_of(coef: Coef) -> str:
    """The name of a test."""
    return coef if isinstance(coef, str) else f"F-test of {', '.join(coef)}"


def is_joint(table: pd.DataFrame) -> bool:
    """Whether a `top_table` is that of an F-test."""
    return not isinstance(table.attrs["test"]["coef"], str)


def estimates_of(table: pd.DataFrame) -> list[str]:
    """The columns of a `top_table` that hold estimates."""
    return estimate_columns(table.attrs["test"]["coef"]) if is_joint(table) else ["logFC"]


class Threshold(NamedTuple):
    """Which genes are called significant, in a summary, a plot, a workbook or a report.

    Attributes:
        level: The largest adjusted p-value.
        lfc: The least size of an estimate, or None.
        is_adjusted: False if the adjusted p-values are the p-values themselves.
    """

    level: float = LEVEL
    lfc: float | None = None
    is_adjusted: bool = True

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """The threshold that the options of a table set."""
        return cls(options.get("p_value") or LEVEL, options.get("lfc"), options.get("adjust") != "none")

    def verdicts(self, table: pd.DataFrame) -> Integers:
        """For each row of a `top_table`, its place in `VERDICTS`."""
        direction = 3 if is_joint(table) else 1 + (table["logFC"].to_numpy() > 0)
        return direction * passing(table, estimates_of(table), self.level, self.lfc)

    def in_words(self, change: str = "log2 fold change") -> str:
        """As in "an adjusted p-value of at most 0.05"."""
        size = f" and a {change} of at least {self.lfc:g} in size" if self.lfc else ""
        return f"an {'' if self.is_adjusted else 'un'}adjusted p-value of at most {self.level:g}{size}"

    def __str__(self) -> str:
        return f"{'adj. ' * self.is_adjusted}p ≤ {self.level:g}" + (
            f", size ≥ {self.lfc:g}" if self.lfc else ""
        )


def findings(table: pd.DataFrame, threshold: Threshold) -> dict[str, Flags]:
    """Which rows of a whole `top_table` were tested, are significant and, in a t-test, up and down."""
    verdicts = threshold.verdicts(table)
    flags = {"tested": table["P.Value"].notna().to_numpy(), "significant": verdicts > 0}
    return (
        flags
        if is_joint(table)
        else flags | {name: verdicts == VERDICTS.index(name) for name in ("up", "down")}
    )


def overview(tables: Mapping[str, pd.DataFrame], threshold: Threshold) -> pd.DataFrame:
    """For each test and cell type, the numbers of its `findings`."""
    counts = {}
    for title, table in tables.items():
        groups = table["cell_type"].to_numpy() if "cell_type" in table else np.zeros(len(table))
        counts[title] = pd.DataFrame(findings(table, threshold)).groupby(groups, sort=False).sum()
    stacked = pd.concat(counts, names=["test", "cell type"]).astype("Int64").reset_index()
    return stacked if "cell_type" in table else stacked.drop(columns="cell type")


NEED_F_TESTS = ("hierarchical", "nestedF")


def calls(
    parts: Mapping[str | None, ModeratedFit],
    tests: list[dict[str | None, Tests]],
    joint: stats.FTests | None,
    options: DecisionOptions,
) -> Floats:
    """The calls of every part's features, one part after another, with a column for each of `tests`."""
    threshold = options["treat_lfc"]
    if threshold is not None and joint is not None:
        raise InputError(
            f"method={options['method']!r} starts from F-tests, which take no treat_lfc. Use "
            "method='separate' or 'global'"
        )
    arrays = {key: np.full((2, len(part.data.features), len(tests)), np.nan) for key, part in parts.items()}
    for column, by_part in enumerate(tests):
        for key, plain in by_part.items():
            found = parts[key].moderated(plain)
            p_value = found.p_value
            if threshold is not None:
                p_value = stats.treat_tests(
                    found.estimate, found.standard_error, found.df_total, threshold
                ).p_value
            arrays[key][:, :, column] = p_value[:, 0], found.estimate[:, 0]
    return stats.decide_tests(
        *np.concatenate(list(arrays.values()), axis=1),
        method=options["method"],
        adjust_method=options["adjust"],
        level=options["p_value"],
        lfc=options["lfc"],
        f_tests=joint,
    )


def counted(table: pd.DataFrame) -> pd.DataFrame:
    """For each column of calls, how many are of each kind, as in the `summary` of R's `decideTests`."""
    kinds = {"Down": table == -1, "NotSig": table == 0, "Up": table == 1, "NotTested": table.isna()}
    return pd.DataFrame({name: flags.sum() for name, flags in kinds.items()}).rename_axis("coef")
