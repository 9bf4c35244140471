"""`camera`, `fry` and `zenith` under `like_r`, against limma, zenith and dreamlet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import cytepool
from cytepool import stats
from cytepool.formula import parse_formula
from rparity import bridge
from rparity.analyses.dreamlet.cases import Dreamlet
from rparity.analyses.gene_sets.tables import check_table
from rparity.analyses.study.cases import r_model
from rparity.engine import UNCHECKED, Case, Finding, Ledger, agrees

Sets = Mapping[str, Sequence[str]]

R_DEFAULTS = {"correlation": 0.01, "ranks": False, "min_size": 10}
"""R's, stated apart from cytepool's so that they check them."""


def _for_r(sets: Sets) -> dict[str, Any]:
    return {name: np.array(genes, dtype=object) for name, genes in sets.items()}


@dataclass(frozen=True, eq=False, repr=False)
class SetCase(Case):
    """A test of sets in log expression.

    Attributes:
        values: Genes by samples, with distinct names.
        weights: Likewise, if there are any.
        contrast: The weight of each coefficient.
        options: Those that were given to the test of sets.
        fitting: Those of the fit that the test reads: `trend`, and for fry `block` and its `correlation`.
    """

    stages = ("end to end",)

    values: pd.DataFrame
    weights: pd.DataFrame | None
    samples: pd.DataFrame
    formula: str
    contrast: Mapping[str, float]
    sets: Sets
    options: Mapping[str, Any] = field(default_factory=dict)
    fitting: Mapping[str, Any] = field(default_factory=dict)

    def arguments(self) -> tuple[Any, dict[str, Any]]:
        """The result and the options of the call that a user would make."""
        result = cytepool.dream(
            self.values,
            self.formula,
            samples=self.samples,
            weights=self.weights,
            contrasts={"tested": list(self.contrast.values())},
            like_r=True,
            check_scale=False,
            **self.fitting,
        )
        return result, {"gene_sets": self.sets, "coef": "tested", "like_r": True, **self.options}

    def r_call(self, installed: Mapping[str, str | None]) -> tuple[str, dict[str, Any]]:
        fitting = {"trend": self.fitting.get("trend", False), "block": self.fitting.get("block")}
        return f"run_{self.analysis}", {
            "values": bridge.Matrix(self.values),
            "weights": None if self.weights is None else bridge.Matrix(self.weights),
            "samples": self.samples,
            "model": r_model(self.formula),
            "contrast": dict(self.contrast),
            "sets": _for_r(self.sets),
            "options": {
                **R_DEFAULTS,
                **self.options,
                **fitting,
                "block_correlation": self.fitting.get("correlation"),
            },
        }

    def compare(self, ledger: Ledger[Any]) -> None:
        result, options = self.arguments()
        check_table(ledger, getattr(cytepool, self.analysis)(result, **options), "closed form")


@dataclass(frozen=True, eq=False, repr=False)
class Camera(SetCase):
    """limma's `camera`."""

    analysis = "camera"


@dataclass(frozen=True, eq=False, repr=False)
class Fry(SetCase):
    """limma's `fry`."""

    analysis = "fry"


@dataclass(frozen=True, eq=False, repr=False)
class Zenith(SetCase):
    """`dream`, `eBayes` and `zenith_gsa`. A mixed model's test is first compared on R's own z-scores."""

    analysis, needs, stages = "zenith", ("zenith",), ("set test", "end to end")  # type: ignore[assignment]

    def compare(self, ledger: Ledger[Any]) -> None:
        if not parse_formula(self.formula).has_random_terms:
            ledger.stage = "end to end"
            return super().compare(ledger)
        genes, z = pd.Index(ledger["fit/genes"]), ledger["fit/z"]
        rows = [np.flatnonzero(genes.isin(self.sets[name])) for name in ledger.genes]
        df, ranks = min(ledger["fit/df"].mean(), len(z) - 2), self.options.get("ranks", False)
        found = stats.competitive_tests(z, rows, ledger["table/Correlation"], df=df, ranks=ranks)
        columns = {"delta": found.delta, "se": found.standard_error, "PValue": found.p_value}
        columns |= {"p.less": found.p_less, "p.greater": found.p_greater}
        check_table(ledger, pd.DataFrame(columns, index=ledger.genes), "closed form")

        ledger.stage, (result, options) = "end to end", self.arguments()
        top = result.top_table("tested")[["z.std"]].dropna()
        theirs = pd.Series(z, genes).reindex(top.index)
        apart = top.index[~agrees("statistic", top["z.std"], theirs)].append(genes.difference(top.index))
        table = cytepool.zenith(result, **options)
        if len(apart) and set(table.index) != set(ledger.genes):
            ledger.not_checked[ledger.stage] = f"the fits of {apart[0]!r} differ: check the fit itself"
            return None
        reason = f"the fits of {len(apart)} genes differ, such as {[*apart, ''][0]!r}: check the fit itself"
        return check_table(
            ledger, table, "statistic", [Finding(UNCHECKED, lambda _: len(apart), lambda _: reason)]
        )


@dataclass(frozen=True, eq=False, repr=False)
class RankedCamera(Case):
    """`cameraPR`."""

    analysis, stages, formula = "camera_of_statistics", ("end to end",), ""

    statistics: pd.Series
    sets: Sets
    options: Mapping[str, Any]

    def r_call(self, installed: Mapping[str, str | None]) -> tuple[str, dict[str, Any]]:
        return "run_camera_pr", {
            "statistics": self.statistics.to_numpy(float),
            "genes": self.statistics.index.to_numpy(object),
            "sets": _for_r(self.sets),
            "options": {**R_DEFAULTS, **self.options},
        }

    def compare(self, ledger: Ledger[Any]) -> None:
        check_table(
            ledger, cytepool.camera(self.statistics, self.sets, like_r=True, **self.options), "closed form"
        )


@dataclass(frozen=True, eq=False, repr=False)
class DreamletZenith(Dreamlet):
    """`zenith_gsa` on dreamlet's linear models, with its FDR across cell types. `options` are zenith's."""

    analysis, needs, stages = "zenith_of_cell_types", ("dreamlet", "zenith"), ("end to end",)  # type: ignore[assignment]

    sets: Sets = field(default_factory=dict)
    coef: str = ""

    def r_call(self, installed: Mapping[str, str | None]) -> tuple[str, dict[str, Any]]:
        own = {"coef": self.coef, "sets": _for_r(self.sets), "options": {**R_DEFAULTS, **self.options}}
        return "run_dreamlet_zenith", self.cube_for_r() | {"model": r_model(self.formula), **own}

    def compare(self, ledger: Ledger[Any]) -> None:
        result = cytepool.dreamlet(self.cube(), self.formula, like_r=True)
        check_table(
            ledger, cytepool.zenith(result, self.sets, self.coef, like_r=True, **self.options), "closed form"
        )
