"""The reasons for a nested model with an empty cell, on what R gave for it. No R is needed."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pytest

from cytepool.simulate import simulate_measurements
from rparity.analyses.calls import replay
from rparity.analyses.calls.values import Described

DATA = simulate_measurements().drop([1, 5, 9, 20]).query("not (group == 'control' and time == 'T1')")
FORMULA = "log(il6) ~ group/time + (1 | donor)"
NAMES = ["(Intercept)", "grouptreated", "groupcontrol:timeT2", "grouptreated:timeT2", "grouptreated:timeT3"]


@dataclass(eq=False)
class Call:
    package: str
    name: str
    arguments: list
    result: Any
    version: tuple = (2,)
    record: dict = field(default_factory=lambda: {"arguments": None})


def described(r_class, **items):
    found = Described(items)
    found.r_class = r_class
    return found


# m <- lmerTest::lmer(log(il6) ~ group/time + (1|donor), d)
MODEL = described(
    "lmerMod",
    criterion=37.98582983339889,
    estimates=pd.Series([2.38463969, -0.23915526, 0.27016416, 0.65433571, 1.06767042], NAMES),
    standard_errors=np.array([0.26385799, 0.37164353, 0.21266613, 0.19144675, 0.20506617]),
    sigma=0.31003938583572277,
    theta=1.7285252780455203,
    sizes=1,
    renamed=None,
)
# anova(m, type = 2)
TABLE = pd.DataFrame(
    [
        [0.03980526, 0.03980526, 1, 14.13085189, 0.41410143, 0.53020074],
        [2.81420101, 0.93806700, 3, 11.57300289, 9.75888327, 0.00170065],
    ],
    pd.Index(["group", "group:time"], dtype=object),
    ["Sum Sq", "Mean Sq", "NumDF", "DenDF", "F value", "Pr(>F)"],
)


def outcome(package, name, result, *arguments):
    fit = Call("lmerTest", "lmer", [("formula", FORMULA), ("data", DATA)], MODEL)
    first, last = replay([fit, Call(package, name, [("object", MODEL), *arguments], result)])
    assert first.verdict == "agrees"
    return last


@pytest.mark.parametrize(
    ("row", "factor", "verdict"),
    [("group", 1, "explained"), ("group", 2, "differs"), ("group:time", 2, "differs")],
)
def test_other_contrasts_explain_a_row_only_if_they_give_its_f(row, factor, verdict):
    table = TABLE.copy()
    table.loc[row, "F value"] *= factor
    result = described("anova", table=table, hypotheses=[np.eye(5)[1:2], np.eye(5)[2:]])
    found = outcome("lmerTest", "anova", result, ("type", 2))
    assert found.verdict == verdict
    assert list(found.differences) == ["anova-hypotheses"] * (row != "group" or factor == 1)


def test_the_same_contrasts_explain_no_other_df():
    table = TABLE.assign(DenDF=TABLE["DenDF"] * [1, 2])
    result = described("anova", table=table, hypotheses=[np.eye(5)[1:2], np.eye(5)[2:]])
    assert outcome("lmerTest", "anova", result, ("type", 2)).verdict == "differs"


@pytest.mark.parametrize(("first", "verdict"), [(2.38463969, "explained"), (2.5, "differs")])
def test_a_prediction_in_an_empty_cell_is_explained_if_zeros_give_it(first, verdict):
    # predict(m, data.frame(group = "control", time = c("T1", "T2")), re.form = NA)
    new = ("newdata", pd.DataFrame({"group": "control", "time": ["T1", "T2"]}))
    found = outcome("lme4", "predict", pd.Series([first, 2.65480385]), new, ("re.form", pd.NA))
    assert found.verdict == verdict
