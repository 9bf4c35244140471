"""Cell proportions as weighted log-ratios."""

from collections.abc import Mapping
from dataclasses import dataclass
from random import Random
from typing import Any, ClassVar

import numpy as np
import pandas as pd

import cytepool
from rparity import bridge
from rparity.analyses.study.checking import RESULT
from rparity.engine import Call, Case, Fault, Folder, Ledger, NothingLeft, Series, Shelf, Verdict, compare
from rparity.engine.faults import scaling


@dataclass(frozen=True, eq=False, repr=False)
class Crumblr(Case):
    """`crumblr`, on `counts` of samples by cell types."""

    analysis, needs, stages, formula = "crumblr", ("crumblr",), ("end to end",), ""
    options: ClassVar[Mapping[str, Any]] = {}

    counts: pd.DataFrame

    def arguments(self) -> tuple[Any, dict[str, Any]]:
        """The data and the options of the call that a user would make."""
        return self.counts, {}

    def r_call(self, installed: Mapping[str, str | None]) -> tuple[str, dict[str, Any]]:
        return "run_crumblr", {"counts": bridge.Matrix(self.counts)}

    def compare(self, ledger: Ledger[Any]) -> None:
        _check_ratios(cytepool.crumblr(self.counts), ledger)


def _check_ratios(result: Any, ledger: Ledger[Any]) -> None:
    if not ledger.compare_names("cell types", result.log_cpm.index.map(str), ledger.genes):
        raise NothingLeft("the cell types differ")
    ledger.compare("log-ratios", "closed form", result.log_cpm, ledger["values"], scale=1)
    ledger.compare("weights", "closed form", result.weights, ledger["weights"])


def _check(call: Call) -> Verdict:
    """R gets the table that was given, or a cube's numbers of cells, without the types that have none."""
    result: Any = cytepool.crumblr(call.data, samples=call.samples, **call.options)
    counts = pd.DataFrame(result.part.counts, result.samples.index, result.log_cpm.index)
    if isinstance(call.data, cytepool.Cube):
        counts = call.data.n_cells[counts.columns]

    def check_result(ledger: Ledger[Any]) -> None:
        ledger.stage = RESULT
        _check_ratios(result, ledger)

    case = Crumblr(call.name, counts.astype(float).rename(index=str, columns=str))
    return Verdict((compare(call.run(case), check_result),))


def _simulated(name: str, n_samples: int, n_types: int, cells: float, seed: int) -> Case:
    """Samples of very different sizes, in which the rare types are often absent."""
    rng = np.random.RandomState(seed)
    means = cells * rng.lognormal(0, 1, (n_samples, 1)) * rng.lognormal(0, 1.5, n_types)
    counts = rng.poisson(means.round(3)) + (
        np.arange(n_samples)[:, None] % n_types == np.arange(n_types) % n_samples
    )
    labels = [f"s{number}" for number in range(n_samples)], [f"type{number}" for number in range(n_types)]
    return Crumblr(
        name, pd.DataFrame(counts + (counts.sum(axis=1, keepdims=True) == 0), *labels, dtype=float)
    )


def _random(rng: Random, most_types: int) -> Case:
    sizes = rng.randint(4, 40), rng.randint(2, most_types)
    return _simulated("generated", *sizes, rng.choice([30, 2, 3000]), rng.randint(0, 999))


CASES = Shelf()
CASES.add("crumblr_rare_types", _simulated, 16, 8, 5, 0)
CASES.add("crumblr_two_types", _simulated, 9, 2, 200, 1)

_RATIOS = "cytepool.stats.centred_log_ratios"
FAULTS = [
    Fault(
        "log-ratios are in base 2", "crumblr_rare_types", "end to end", _RATIOS, scaling("values", 1.442695)
    ),
    Fault(
        "crumblr's weights are too large",
        "crumblr_two_types",
        "end to end",
        _RATIOS,
        scaling("weights", 1.001),
    ),
]

FOLDER = Folder([Crumblr], CASES, FAULTS, {"crumblr": Series(_random, 20, 200)}, {"crumblr": _check})
