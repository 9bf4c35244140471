"""The deliberate differences that can explain a row of a call's result, each with its evidence."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from cytepool import compat, stats
from rparity.analyses.calls.dream_rules import DREAM_RULES, shares_beyond
from rparity.analyses.calls.linear_rules import LINEAR_RULES
from rparity.analyses.calls.replayed import Replayed
from rparity.analyses.calls.results import covariances
from rparity.analyses.calls.tables import Difference
from rparity.analyses.calls.values import Described
from rparity.analyses.lmer.findings import at_variances
from rparity.analyses.study.explanations import Explanation
from rparity.engine import Finding, agrees
from rparity.tolerances import TOLERANCES


def _models_of(replayed: Replayed) -> list[Described]:
    """The models of lme4 that a call fitted or was given."""
    if replayed.call.name == "lmer":
        return [replayed.call.result]
    return [each for _, each in replayed.python.arguments if getattr(each, "r_class", "") == "lmerMod"]


def _other_optimum(replayed: Replayed, difference: Difference) -> list[Finding]:
    """lme4 stopped elsewhere, and no better, and at its variances Python gives its values."""
    is_fit = replayed.call.name == "lmer"
    theirs = _models_of(replayed)
    moved, gaps = {}, []
    for described in theirs:
        model = replayed.models[id(described)]
        moved[id(described)] = at_r = at_variances(model, covariances(described), described["sigma"])
        if not agrees("criterion", abs(described["criterion"] + 2 * at_r.log_likelihood), 0):
            return []
        gaps.append(2 * (model.log_likelihood - at_r.log_likelihood))
    if not agrees("criterion", -min(gaps), 0):
        return []
    values = [moved.get(id(each.value), each.value) for each in replayed.python.arguments]
    holds = replayed.gives_r(moved[id(theirs[0])] if is_fit else replayed.python.run(values), difference)
    evidence = (
        f"at lme4's variances Python gives R's value, and -2 log-likelihood is {max(gaps):.2g} higher there "
        "than at Python's"
    )
    name = Explanation.TRUE_OPTIMUM if max(gaps) > 1e-10 else Explanation.UNIDENTIFIED_VARIANCES
    return [Finding(name, holds, lambda _: evidence)]


def _parameter_places(replayed: Replayed, rows: pd.Index) -> np.ndarray:
    """Where the rows of a table from `confint` are among all the model's parameters."""
    model = replayed.models[id(replayed.given["model"])]
    names = model.confint(method="wald", signames=replayed.given.get("signames", True)).index
    return names.get_indexer(rows)


def _draws(replayed: Replayed) -> np.ndarray:
    """The parameters of refits to simulated responses, in the order of `confint`, but not by its code."""
    fit, columns = replayed.models[id(replayed.given["model"])].part.fit, []
    values = stats.simulate_responses(fit, 10 * replayed.given["nsim"], 2)
    refits = stats.fit_mixed_model_means(values, fit.design, None, fit.method)
    for covariance in refits.random_covariances:
        spread = np.sqrt(np.einsum("gii->gi", covariance))
        for i, j in zip(*np.triu_indices(spread.shape[1]), strict=True):
            columns.append(spread[:, i] if i == j else covariance[:, i, j] / (spread[:, i] * spread[:, j]))
    return np.column_stack([*columns, np.sqrt(refits.residual_variance), refits.coefficients])


def _bootstrap(replayed: Replayed, difference: Difference) -> list[Finding]:
    """Each side's limit cuts off about the right share of many more of Python's draws."""
    if difference.column not in replayed.ours:
        return []
    shares = np.array(shares_beyond((1 - replayed.given.get("level", 0.95)) / 2, replayed.given["nsim"]))
    draws = replayed.once(_draws)[:, _parameter_places(replayed, difference.rows)]
    is_lower = difference.column == replayed.ours.columns[0]
    least, most = np.nanquantile(draws, shares if is_lower else 1 - shares[::-1], axis=0)
    slack = TOLERANCES["statistic"].limit * np.nanstd(draws, axis=0)
    both = np.hstack([difference.ours, difference.reference]).T
    holds = ((both >= least - slack) & (both <= most + slack)).all(axis=0)
    evidence = "both limits are within the Monte Carlo error of the draws, which is all that can be checked"
    return [Finding(Explanation.RANDOM_DRAWS, holds, lambda _: evidence)]


def explainer(replayed: Replayed) -> Callable[[Difference], Sequence[Finding]]:
    """What gives the findings for each difference in a call's result."""
    if replayed.call.name == "confint" and "nsim" in replayed.given:
        return partial(_bootstrap, replayed)
    if _models_of(replayed):
        return partial(_other_optimum, replayed)
    is_mixed = isinstance(replayed.given.get("fit"), compat.MArrayLM2)
    rules = LINEAR_RULES | DREAM_RULES if is_mixed else DREAM_RULES | LINEAR_RULES
    return partial(rules[replayed.call.name], replayed) if replayed.call.name in rules else lambda _: []
