"""Differences between `lmer` and lme4, lmerTest and emmeans."""

from typing import Any

import numpy as np
import pandas as pd

import cytepool
from rparity.knowledge.differences.declaration import LIKE_R, Sizes, difference
from rparity.knowledge.differences.examples import Example

_NEEDS = ("lme4", "lmerTest", "pbkrtest", "emmeans")
_CROSSED = "y ~ group * batch + (1|donor)"


def _model(case: Example, formula: str, **options: Any) -> cytepool.LinearMixedModel:
    data = case.samples.assign(y=case["values"][0], w=case["weights"][0])
    options.setdefault("like_r", True)
    return cytepool.lmer(formula, data, **options)


@difference(
    r="`confint` takes its thresholds from the normal and chi-squared distributions, and the bootstrap's "
    "from the estimated variances. With few groups every kind of interval is too narrow.",
    cytepool="Corrects each kind for the number of groups, so that it holds its level.",
    to_match=LIKE_R,
    size="With 4 groups, R's profile interval of the intercept has {share:.0%} of the width of cytepool's.",
    needs=_NEEDS,
)
def intervals_of_few_groups(case: Example) -> Sizes:
    like_r, ours = (_model(case, "y ~ group + (1|site)", like_r=each).confint() for each in (True, False))
    case.agree(like_r, case["limits"])
    share = np.ptp(case["limits"][2]) / np.ptp(ours.to_numpy()[2])
    case.require(share < 0.9, "R's interval is narrower")
    return {"share": share}


@difference(
    r="`profile` follows one path from the estimate, and interpolates along it. It can miss the minimum near "
    "a singular fit. With weights, its profile of a coefficient is wrong.",
    cytepool="Solves for the point at which the profile reaches its threshold.",
    to_match="R's number is not an estimate to reproduce. Fits by ML with the coefficient as an offset give "
    "cytepool's.",
    size="With weights, R's interval of a coefficient is {r:.3f} wide, and cytepool's {ours:.3f}.",
    needs=_NEEDS,
)
def exact_profile(case: Example) -> Sizes:
    options = {"weights": "w", "reml": False}
    model = _model(case, "y ~ group + (1|donor)", **options)
    limits, is_b = model.confint("groupb").to_numpy()[0], (case.samples["group"] == "b").astype(float)
    held = [_model(case, "y ~ (1|donor)", offset=limit * is_b, **options).log_likelihood for limit in limits]
    case.agree(2 * (model.log_likelihood - np.array(held)), [3.841459] * 2)
    case.gaps(limits, case["limits"][0])
    return {"r": np.ptp(case["limits"]), "ours": np.ptp(limits)}


@difference(
    r="Where an interaction lacks a main effect, as in `group / batch`, lmerTest's tests "
    "of types II and III depend on the coding: `group` is tested in the reference batch alone. "
    "Where a cell has too few rows for its own slope, the tests of the factors include that slope.",
    cytepool="Tests the same hypothesis however the model is written.",
    to_match="Write the model with all its main effects.",
    size="R's F of `group` is {nested:.2f} under `group / batch`, and {crossed:.2f} under `group * batch`.",
    needs=_NEEDS,
)
def anova_hypotheses(case: Example) -> Sizes:
    for formula in (_CROSSED, "y ~ group / batch + (1|donor)"):
        case.agree(_model(case, formula).anova()["F value"].iloc[:1], case["crossed"])
    case.gaps(case["crossed"], case["nested"])
    return {"nested": case["nested"][0], "crossed": case["crossed"][0]}


@difference(
    r="emmeans evaluates a computed factor such as `I(age > 50)` at the mean age, so means and pairs are "
    "those of one side of 50.",
    cytepool="Counts both sides equally, as it does for a column.",
    to_match="Make the factor a column, or choose the side with `at`.",
    size="R's difference of the groups is {r:.2f}, and {ours:.2f} with the factor as a column.",
    needs=_NEEDS,
)
def computed_factor(case: Example) -> Sizes:
    model = _model(case, "y ~ group * I(age > 0.5) + (1|donor)")
    case.agree(model.pairs("group")["estimate"], case["column"])
    case.agree(model.pairs("group", at={"age": 0})["estimate"], case["computed"])
    case.gaps(case["column"], case["computed"])
    return {"r": case["computed"][0], "ours": case["column"][0]}


@difference(
    r="In a family with a pair that is not estimable, emmeans rounds the df of Tukey's p-values to whole "
    "numbers. Older versions also count that pair.",
    cytepool="Uses the df as they are, and counts the pairs that can be estimated.",
    to_match="Leave the level out with `at`.",
    size="For the only pair of a family, R's adjusted p-value is {r:.5f}, and its plain one {ours:.5f}.",
    needs=_NEEDS,
)
def rounded_tukey_df(case: Example) -> Sizes:
    p = _model(case, _CROSSED).pairs("batch", by="group")["p.value"].to_numpy()
    case.agree(p[:4], [*case["p"][:3], case["plain"][3]], "mixed fit")
    case.require(abs(case["p"][3] / p[3] - 1) > 2e-5, "R's p-value is another")
    return {"r": case["p"][3], "ours": p[3]}


@difference(
    r="`predict` gives a number for a combination of levels that no row has, by taking the coefficient "
    "that lme4 dropped as zero. That number depends on the reference levels.",
    cytepool="Gives NaN, as emmeans does for the mean.",
    to_match="Leave the interaction out of the model.",
    size="R predicts {first:.2f} or {second:.2f}, depending on the reference level.",
    needs=_NEEDS,
)
def empty_cell_prediction(case: Example) -> Sizes:
    new = pd.DataFrame({"group": "b", "batch": ["z", "x"]})
    case.agree(_model(case, _CROSSED).predict(new, random_effects=False), [np.nan, case["first"][1]])
    case.gaps(case["first"], case["second"])
    return {"first": case["first"][0], "second": case["second"][0]}
