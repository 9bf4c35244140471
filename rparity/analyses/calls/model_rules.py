"""Why a table of one of lme4's models may differ from Python's, each reason with its evidence."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cytepool import LinearMixedModel, stats
from cytepool.arrays import Floats, Integers
from cytepool.formula import Design, anova_hypotheses, independent_columns
from rparity.analyses.calls.dream_rules import shares_beyond
from rparity.analyses.calls.replayed import Replayed
from rparity.analyses.calls.results import covariances, r_tables, tables_of_result
from rparity.analyses.calls.tables import Difference
from rparity.analyses.calls.values import Described
from rparity.analyses.lmer.findings import (
    Findings,
    at_variances,
    exact_profile,
    rounded_tukey_df,
    tukey_with_few_df,
)
from rparity.analyses.study.explanations import Explanation
from rparity.engine import Finding, agrees
from rparity.tolerances import TOLERANCES

_MOST_DENSE_ROWS = 500


def model_findings(replayed: Replayed, difference: Difference) -> list[Finding]:
    """Those for a call that fitted a model or was given one."""
    if replayed.call.name == "confint" and not replayed.python.is_of_means:
        method = replayed.given.get("method", "profile")
        if method != "wald":
            rule = _bootstrap if method == "boot" else _profile
            return rule(replayed, difference) if difference.column in replayed.ours else []
    findings = _other_optimum(replayed, difference)
    if replayed.python.is_of_means:
        return findings + _tukey(replayed, difference)
    if replayed.call.name == "predict":
        return findings + _empty_cell(replayed, difference)
    return findings + _derivatives(replayed, difference) + _other_hypothesis(replayed, difference)


def _model(replayed: Replayed) -> LinearMixedModel:
    return replayed.models[id(replayed.given["model"])]


def _tables(replayed: Replayed, difference: Difference) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both sides of the table that a difference is in."""
    name = difference.table
    return tables_of_result(replayed.call.name, replayed.ours)[name], r_tables(replayed.call)[name]


def _tukey(replayed: Replayed, difference: Difference) -> list[Finding]:
    if difference.column != "p.value" or ".pairs(" not in replayed.python.code or "adjust" in replayed.given:
        return []
    ours, theirs = _tables(replayed, difference)
    by = np.atleast_1d(replayed.given.get("by", [])).tolist()
    size = len(ours) // (len(ours[by].drop_duplicates()) if by else 1)
    return [rounded_tukey_df(ours, theirs, size), tukey_with_few_df(ours, size)]


def _derivatives(replayed: Replayed, difference: Difference) -> list[Finding]:
    """lmerTest's df rest on numerical derivatives, at a point that need not be the best fit."""
    name, is_one = replayed.call.name, "compare(" not in replayed.python.code
    on_df = {"summary": ["df", "Pr(>|t|)"], "anova": ["DenDF", "Pr(>F)"]}.get(name, [])
    if (
        not (is_one and difference.column in on_df)
        or "kenward" in f"{replayed.python.code}{replayed.given.get('ddf')}"
    ):
        return []
    part = _model(replayed).part
    if len(part.fit.values) > _MOST_DENSE_ROWS:
        return []
    units = list(np.eye(part.fit.coefficients.shape[1])[:, None])
    return replayed.once(_findings).derivatives(
        _hypotheses(replayed) if name == "anova" else units,
        *(table[on_df[0]] for table in _tables(replayed, difference)),
    )


def _findings(replayed: Replayed) -> Findings:
    described = replayed.given["model"]
    return Findings({key: np.atleast_1d(described[key]) for key in ("sigma", "theta")}, _model(replayed))


def _hypotheses(replayed: Replayed) -> list[Floats]:
    """The contrasts of each row of Python's `anova`."""
    part, kind = _model(replayed).part, replayed.given["type"]
    return list(anova_hypotheses(part.grid, part.observations.coverage.kept, kind, test_level=True).values())


def _other_hypothesis(replayed: Replayed, difference: Difference) -> list[Finding]:
    """lmerTest's table says which contrasts it tests."""
    result = replayed.call.result
    if getattr(result, "r_class", "") != "anova" or replayed.given["type"] == 1:
        return []
    tested = [np.atleast_2d(each).astype(float) for each in result["hypotheses"]]
    method, theirs = replayed.given.get("ddf", "satterthwaite"), _tables(replayed, difference)[1]
    return [replayed.once(_findings).other_hypothesis(_hypotheses(replayed), tested, method, theirs)]


@dataclass(eq=False)
class _DroppedAsZero:
    """Stands in for a model's coverage. As lme4 does, it takes each dropped coefficient as zero.

    Attributes:
        asked: The rows of the whole model matrix that it was last given.
    """

    whole: Design
    kept: Integers
    asked: Any = None

    def restrict(self, rows: Floats) -> tuple[Floats, list[None]]:
        self.asked = rows
        return rows[:, self.kept], [None] * len(rows)


def _empty_cell(replayed: Replayed, difference: Difference) -> list[Finding]:
    """The fitted rows do not add up to the new one, and zeros for the dropped coefficients give R's value."""
    described = replayed.given["model"]
    model = at_variances(_model(replayed), covariances(described), described["sigma"])
    rows = model.part.observations
    zeros: Any = _DroppedAsZero(rows.coverage.whole, rows.coverage.kept)
    other = replayed.rerun(
        model=replace(model, part=replace(model.part, observations=replace(rows, coverage=zeros)))
    )
    places = np.cumsum(other.notna().to_numpy()) - 1  # A row that lacks a value is not asked for.

    def is_not_estimable(row: int) -> bool:
        matrix = np.vstack([zeros.whole.matrix, zeros.asked[places[row]]])
        return bool(np.isnan(difference.ours[row, 0])) and len(independent_columns(matrix)) > len(zeros.kept)

    evidence = "the row is not estimable, and zeros for the coefficients that were dropped give R's value"
    holds = replayed.gives_r(other, difference)
    return [Finding(Explanation.EMPTY_CELL_PREDICTION, holds, lambda _: evidence).only(is_not_estimable)]


def _profile(replayed: Replayed, difference: Difference) -> list[Finding]:
    places, level = _parameter_places(replayed, difference.rows), replayed.given.get("level", 0.95)
    is_in_order = np.diff(replayed.ours.to_numpy())[:, 0] > 0  # The deviance is the same at both limits.
    return [exact_profile(_model(replayed), difference.ours[:, 0], level, places.tolist()).only(is_in_order)]


def models_of(replayed: Replayed) -> list[Described]:
    """The models of lme4 that a call fitted or was given."""
    if replayed.call.name == "lmer":
        return [replayed.call.result]
    return [each for _, each in replayed.python.arguments if getattr(each, "r_class", "") == "lmerMod"]


def _other_optimum(replayed: Replayed, difference: Difference) -> list[Finding]:
    """lme4 stopped elsewhere, and no better, and at its variances Python gives its values."""
    is_fit = replayed.call.name == "lmer"
    theirs = models_of(replayed)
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
    other = moved[id(theirs[0])] if is_fit else replayed.python.run(values)
    holds = replayed.gives_r(other, difference, is_column_alone=True)
    if difference.column == "sdcor":  # An effect without variance has no correlation.
        holds |= np.isnan(difference.reference[:, 0]) & (
            _tables(replayed, difference)[1]["vcov"].to_numpy() == 0
        )
    evidence = (
        f"at lme4's variances Python gives R's value, and -2 log-likelihood is {max(gaps):.2g} higher there "
        "than at Python's"
    )
    name = Explanation.TRUE_OPTIMUM if max(gaps) > 1e-10 else Explanation.UNIDENTIFIED_VARIANCES
    return [Finding(name, holds, lambda _: evidence)]


def _parameter_places(replayed: Replayed, rows: pd.Index) -> np.ndarray:
    """Where the rows of a table from `confint` are among all the model's parameters."""
    names = _model(replayed).confint(method="wald", signames=replayed.given.get("signames", True)).index
    return names.get_indexer(rows)


def _draws(replayed: Replayed) -> np.ndarray:
    """The parameters of refits to simulated responses, in the order of `confint`, but not by its code."""
    fit, columns = _model(replayed).part.fit, []
    values = stats.simulate_responses(fit, 10 * replayed.given["nsim"], 2)
    refits = stats.fit_mixed_model_means(values, fit.design, None, fit.method)
    for covariance in refits.random_covariances:
        spread = np.sqrt(np.einsum("gii->gi", covariance))
        for i, j in zip(*np.triu_indices(spread.shape[1]), strict=True):
            columns.append(spread[:, i] if i == j else covariance[:, i, j] / (spread[:, i] * spread[:, j]))
    return np.column_stack([*columns, np.sqrt(refits.residual_variance), refits.coefficients])


def _bootstrap(replayed: Replayed, difference: Difference) -> list[Finding]:
    """Each side's limit cuts off about the right share of many more of Python's draws."""
    shares = np.array(shares_beyond((1 - replayed.given.get("level", 0.95)) / 2, replayed.given["nsim"]))
    draws = replayed.once(_draws)[:, _parameter_places(replayed, difference.rows)]
    is_lower = difference.column == replayed.ours.columns[0]
    least, most = np.nanquantile(draws, shares if is_lower else 1 - shares[::-1], axis=0)
    slack = TOLERANCES["statistic"].limit * np.nanstd(draws, axis=0)
    both = np.hstack([difference.ours, difference.reference]).T
    holds = ((both >= least - slack) & (both <= most + slack)).all(axis=0)
    evidence = "both limits are within the Monte Carlo error of the draws, which is all that can be checked"
    return [Finding(Explanation.RANDOM_DRAWS, holds, lambda _: evidence)]
