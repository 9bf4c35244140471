"""`lmer`, against lme4, lmerTest, pbkrtest and emmeans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import cytepool
from cytepool.formula import parse_response_formula
from rparity import bridge
from rparity.analyses.lmer.tables import STAGES, Tables
from rparity.engine import Case, Ledger


@dataclass(frozen=True, eq=False, repr=False)
class Lmer(Case):
    """A model of one response, and the questions put to it.

    Attributes:
        data: The table.
        formula: The model, with its response.
        options: `reml`, and the name of any column of `weights`.
        smaller: The formula of a model to compare it with, if any.
        means: The column whose means and pairs are wanted, and then any that they are given by.
        at: Values of columns, for those means.
        profile: Whether to compare the profile intervals, which take R seconds.
    """

    analysis, needs, stages = "lmer", ("lme4", "lmerTest", "pbkrtest", "emmeans"), STAGES

    data: pd.DataFrame
    formula: str
    options: Mapping[str, Any] = field(default_factory=dict)
    smaller: str | None = None
    means: Sequence[str] = ()
    at: Mapping[str, list[float]] = field(default_factory=dict)
    profile: bool = False

    def model(self, formula: str | None = None, *, like_r: bool = True) -> cytepool.LinearMixedModel:
        """cytepool's fit of the formula, or of another to the same rows."""
        data = self.data if formula is None else self.data.loc[self.model().data.index]
        return cytepool.lmer(formula or self.formula, data, like_r=like_r, **self.options)

    def r_call(self, installed: Mapping[str, str | None]) -> tuple[str, dict[str, Any]]:
        return "run_lmer", {
            "formula": str(parse_response_formula(self.formula)),
            "data": self.data,
            "weights": self.options.get("weights"),
            "reml": self.options.get("reml", True),
            "smaller": self.smaller and str(parse_response_formula(self.smaller)),
            "column": list(self.means[:1]) or None,
            "by": list(self.means[1:]) or None,
            "at": dict(self.at),
            "profile": self.profile,
        }

    def compare(self, ledger: Ledger[Any]) -> None:
        Tables(ledger, self.model()).compare_all()


def lme4_example(name: str) -> pd.DataFrame:
    """One of lme4's own data sets, such as "sleepstudy", read from the R that is installed."""
    found = bridge.call("lme4_example", name).value
    columns = dict(found["columns"])
    for column, levels in (found["levels"] or {}).items():
        columns[column] = pd.Categorical(columns[column], levels, bool(np.all(found["ordered"][column])))
    return pd.DataFrame(columns).rename(lambda row: str(row + 1))
