"""Call each feature up, down or neither in several tests, and count the calls."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats, Labels
from cytepool.errors import InputError
from cytepool.options import DecisionOptions
from cytepool.results.moderated_fit import ModeratedFit
from cytepool.results.tables import Tests

Coef = str | Sequence[str]

LEVEL = 0.05


def title_of(coef: Coef) -> str:
    """The name of a test."""
    return coef if isinstance(coef, str) else f"F-test of {', '.join(coef)}"


def is_joint(table: pd.DataFrame) -> bool:
    """Whether a `top_table` is that of an F-test."""
    return not isinstance(table.attrs["test"]["coef"], str)


def verdicts(table: pd.DataFrame) -> Labels:
    """For each row "up", "down" or, in an F-test, "changed". Empty if it is not significant."""
    words = np.array(["", "down", "up", "changed"], dtype=object)
    direction = 3 if is_joint(table) else 1 + (table["logFC"].to_numpy() > 0)
    return words[direction * (table["adj.P.Val"].to_numpy() < LEVEL)]


def overview(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """For each test and cell type, how many rows were tested, and are significant, up and down."""
    counts = {}
    for title, table in tables.items():
        words = verdicts(table)
        flags = {"tested": table["P.Value"].notna().to_numpy(), "significant": words != ""}
        flags |= {} if is_joint(table) else {"up": words == "up", "down": words == "down"}
        groups = table["cell_type"].to_numpy() if "cell_type" in table else np.zeros(len(table))
        counts[title] = pd.DataFrame(flags).groupby(groups).sum()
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
        raise InputError(f"method={options['method']!r} starts from F-tests, which take no treat_lfc")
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
