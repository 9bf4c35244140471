"""Estimates pooled across studies."""

from random import Random
from typing import Any

import numpy as np
import pandas as pd

import cytepool
from rparity.analyses.meta_analysis.cases import MetaAnalysis, row_names
from rparity.analyses.study.cases import seeded_choice
from rparity.analyses.study.checking import RESULT
from rparity.engine import Call, Case, Fault, Folder, Ledger, Series, Shelf, Verdict, compare
from rparity.engine.faults import forcing, scaling


def _expected_df(table: pd.DataFrame, rows: pd.DataFrame) -> pd.Series | None:
    """For each test, the harmonic mean of the studies' df by their weights. None if the call ignores them."""
    if not table.attrs["options"]["use_df"]:
        return None
    rows = rows.dropna().set_index("test")
    total = rows["SE"] ** 2 + table["tau2"].set_axis(row_names(table))[rows.index].to_numpy()
    own_df = rows["df"] * (total / rows["SE"] ** 2) ** 2
    return (1 / total).groupby("test").sum() / (1 / total / own_df).groupby("test").sum()


def _check(call: Call) -> Verdict:
    """R pools some of the tests. It gets none with an estimate of exactly 0, which it would drop."""
    table = cytepool.meta_analysis(call.data, **call.options)
    studies = [
        each[["logFC", "SE"]].assign(df=each.get("df", np.inf), study=str(name), test=row_names(each))
        for name, each in call.data.items()
    ]
    rows = pd.concat(studies).drop(columns="df").dropna()
    tests = pd.Index(rows["test"].unique()).difference(rows.loc[rows["logFC"] == 0, "test"])
    rows = rows[rows["test"].isin(seeded_choice(tests, call.genes, call.seed))].reset_index(drop=True)
    case = MetaAnalysis(call.name, rows.rename(index=str), table.attrs["options"]["method"])

    def check_result(ledger: Ledger[Any]) -> None:
        ledger.stage = RESULT
        case.check_pooling(table, ledger, _expected_df(table, pd.concat(studies)))

    return Verdict((compare(call.run(case), check_result),))


def _simulated(name: str, method: str, shape: tuple[int, int], size: float, seed: int) -> Case:
    """Studies by tests, with errors near `size`. Half the tests are heterogeneous, and some lack studies."""
    rng = np.random.RandomState(seed)
    errors = size * rng.lognormal(0, 0.6, shape)
    effects = rng.normal(0, 2 * size, shape[1]) + rng.normal(0, errors + 2 * size * (np.arange(shape[1]) % 2))
    study, test = np.indices(shape).reshape(2, -1)
    labels = {"study": [f"study{each}" for each in study], "test": [f"gene{each}" for each in test]}
    rows = pd.DataFrame({**labels, "logFC": effects.ravel().round(6) + 1e-7, "SE": errors.ravel().round(6)})
    kept = (rng.random_sample(len(rows)) < 0.8) | (test < shape[1] // 2)
    return MetaAnalysis(name, rows[kept].rename(index=str), method)


def _random(rng: Random, n_tests: int) -> Case:
    method, shape = rng.choice(["fixed", "random"]), (rng.randint(2, 9), n_tests)
    return _simulated("generated", method, shape, rng.choice([0.3, 0.01, 5]), rng.randint(0, 999))


CASES = Shelf()
CASES.add("meta_analysis_fixed", _simulated, "fixed", (3, 30), 0.3, 0)
CASES.add("meta_analysis_random", _simulated, "random", (4, 30), 0.1, 1)

_RANDOM, _POOL = "meta_analysis_random", "cytepool.stats.pool_estimates"
FAULTS = [
    Fault(
        "pooling ignores its method", _RANDOM, "pooling", "cytepool.meta_analysis", forcing(method="fixed")
    ),
    Fault("pooled errors are too small", _RANDOM, "pooling", _POOL, scaling("standard_error", 0.999)),
    Fault("pooled p-values are too small", _RANDOM, "pooling", _POOL, scaling("p_value", 0.999)),
    Fault("Cochran's Q is too large", "meta_analysis_fixed", "pooling", _POOL, scaling("q", 1.001)),
]

FOLDER = Folder(
    [MetaAnalysis], CASES, FAULTS, {"meta-analysis": Series(_random, 12, 60)}, {"meta_analysis": _check}
)
