"""Several tests at once, t-tests and F-tests alike, for a report or a workbook."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from cytepool.arrays import Labels
from cytepool.results.differential_expression import DifferentialExpression

Coef = str | Sequence[str]

LEVEL = 0.05


def title_of(coef: Coef) -> str:
    """The name of a test."""
    return coef if isinstance(coef, str) else f"F-test of {', '.join(coef)}"


def titled_tests(
    result: DifferentialExpression, coefs: str | Sequence[Coef] = (), terms: str | Sequence[Coef] = ()
) -> tuple[DifferentialExpression, dict[str, Coef]]:
    """The result with the contrasts that the terms need, and by its title what `top_table` takes for each.

    If no test is named, they are those of `all_tables`.
    """
    coefs, terms = ([each] if isinstance(each, str) else list(each) for each in (coefs, terms))
    tests = {title_of(coef): coef for coef in (coefs if coefs or terms else result.each_test(None))}
    for term in terms:
        contrasts = result.term_contrasts(term)
        result = result.with_contrasts(contrasts)
        tests[title_of([term] if isinstance(term, str) else term)] = list(contrasts)
    return result, tests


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
