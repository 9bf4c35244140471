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
    r="lme4's `confint` relies on the normal and chi-squared distributions, and its bootstrap takes the "
    "estimated variances for the true ones. With few groups, such as donors, every kind of interval is "
    "therefore too narrow.",
    cytepool="cytepool corrects each kind for the number of groups, so that a 95% interval covers the truth "
    "about 95% of the time.",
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
    r="A profile interval holds the values at which the fit is not too much worse than at its best. lme4's "
    "`profile` follows one path from the estimate and interpolates along it, so it can miss the best fit "
    "when a variance is near zero. With weights, its profile of a coefficient is wrong.",
    cytepool="cytepool solves for the very point at which the profile reaches its threshold.",
    to_match="R's number is not worth reproducing. In R, maximum likelihood fits with the coefficient held "
    "fixed as an offset give cytepool's.",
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
    r="If an interaction lacks one of its main effects, as in `group / batch`, lmerTest's tests of types II "
    "and III depend on the reference levels: `group` is tested in the reference batch alone. And if a "
    "combination of levels has too few rows for a slope of its own, that slope becomes part of the factors' "
    "tests. If each batch belongs to one group, the test of type III of `group` in `group + batch` only "
    "compares two of the batches. In `group * age`, type II compares the groups at age zero, but if age is a "
    "matrix in R, as it is after `scale`, it compares them as though the model had no interaction.",
    cytepool="cytepool tests the same hypothesis however the model is written. A term that the data cannot "
    "tell from another has no test of type III.",
    to_match="Write the model with all its main effects. For the last case, use `wald_tests`, whose type II "
    "ignores the interaction too, or make the column a plain number in R.",
    size="R's F of `group` is {nested:.2f} under `group / batch`, and {crossed:.2f} under `group * batch`.",
    needs=_NEEDS,
)
def anova_hypotheses(case: Example) -> Sizes:
    for formula in (_CROSSED, "y ~ group / batch + (1|donor)"):
        case.agree(_model(case, formula).anova()["F value"].iloc[:1], case["crossed"])
    case.gaps(case["crossed"], case["nested"])
    return {"nested": case["nested"][0], "crossed": case["crossed"][0]}


@difference(
    r="If the formula computes a factor, such as `I(age > 50)`, emmeans evaluates it at the mean age. Its "
    "means and pairs are then those of only one side of 50.",
    cytepool="cytepool counts both sides equally, as it does for a factor that is a column of the table.",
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
    r="If one of the pairs compared cannot be estimated, emmeans rounds the df of the others' "
    "Tukey-adjusted p-values to whole numbers. Older versions also count that pair in the adjustment.",
    cytepool="cytepool uses the df as they are, and counts the pairs that can be estimated.",
    to_match="Leave the level out with `at`.",
    size="Where only one pair can be estimated, R's adjusted p-value is {r:.5f}, although its plain one is "
    "{ours:.5f}.",
    needs=_NEEDS,
)
def rounded_tukey_df(case: Example) -> Sizes:
    p = _model(case, _CROSSED).pairs("batch", by="group")["p.value"].to_numpy()
    case.agree(p[:4], [*case["p"][:3], case["plain"][3]], "mixed fit")
    case.require(abs(case["p"][3] / p[3] - 1) > 2e-5, "R's p-value is another")
    return {"r": case["p"][3], "ours": p[3]}


@difference(
    r="`predict` gives a number even for a combination of levels that the data lack, by taking the "
    "coefficient that lme4 dropped as zero. That number depends on the reference levels.",
    cytepool="cytepool gives NaN, as emmeans does for the mean of that combination.",
    to_match="Leave the interaction out of the model.",
    size="R predicts {first:.2f} or {second:.2f}, depending on the reference level.",
    needs=_NEEDS,
)
def empty_cell_prediction(case: Example) -> Sizes:
    new = pd.DataFrame({"group": "b", "batch": ["z", "x"]})
    case.agree(_model(case, _CROSSED).predict(new, random_effects=False), [np.nan, case["first"][1]])
    case.gaps(case["first"], case["second"])
    return {"first": case["first"][0], "second": case["second"][0]}
