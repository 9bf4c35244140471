"""The deliberate differences that can explain a row of a call's result, each with its evidence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Flags, Floats
from rparity.analyses.calls.results import covariances, r_tables, tables_of_result
from rparity.analyses.calls.runs import RCall
from rparity.analyses.calls.tables import Comparer, Difference
from rparity.analyses.calls.translation import PythonCall
from rparity.analyses.calls.values import Described
from rparity.analyses.limma.priors import WEIGHTLESS_DF
from rparity.analyses.study.explanations import Explanation
from rparity.engine import Finding, agrees


@dataclass(eq=False)
class Replayed:
    """A call on both sides, and Python's model for each of R's."""

    call: RCall
    python: PythonCall
    ours: Any
    models: Mapping[int, Any]

    @cached_property
    def given(self) -> dict[str, Any]:
        """The arguments of Python's call."""
        return dict(self.python.arguments)

    def rerun(self, **changes: Any) -> Any:
        """Python's result with some arguments replaced."""
        return self.python.run([changes.get(name, value) for name, value in self.python.arguments])

    def gives_r(self, other: Any, difference: Difference) -> Flags:
        """The rows in which another result has R's values of a quantity."""
        table = {difference.table: r_tables(self.call)[difference.table]}
        comparer = Comparer("", self.python.tolerance)
        comparer.compare(tables_of_result(self.call.name, other), table)
        if not all(check.per_gene for check in comparer.checks):
            return np.zeros(len(difference.rows), dtype=bool)
        return ~difference.rows.isin([row[0] for check in comparer.checks for row in check.differing])


def _is_missing(values: np.ndarray) -> Flags:
    return pd.isna(values).reshape(len(values), -1).all(axis=1)


def _values(data: Any) -> Floats:
    return np.asarray(getattr(data, "E", data), dtype=float)


def _linear_fit(replayed: Replayed, difference: Difference) -> list[Finding]:
    """A gene without residuals has no sigma, and one whose gaps confound columns cannot estimate them."""
    if difference.table not in ("sigma", "coefficients", "stdev_unscaled") or "object" not in replayed.given:
        return []
    values, theirs = _values(replayed.given["object"]), replayed.call.result
    if len(values) != len(difference.rows):
        return []
    design, is_missing = np.asarray(theirs.design, dtype=float), _is_missing(difference.ours)
    if difference.table == "sigma":
        is_zero = agrees(
            "closed form", np.asarray(theirs.sigma), 0, np.nanmax(np.abs(values), axis=1, initial=1)
        )
        return [Finding(Explanation.EXACT_FIT, is_missing & is_zero, lambda _: "the design reproduces it")]
    weights = replayed.given.get("weights", getattr(replayed.given["object"], "weights", None))
    is_seen = np.isfinite(values) & (np.asarray(weights) > 0 if np.shape(weights) == values.shape else True)

    def is_confounded(gene: int) -> bool:
        x = design[is_seen[gene]]
        is_lost = np.abs(np.eye(x.shape[1]) - np.linalg.pinv(x, rcond=1e-10) @ x).max(axis=1) > 1e-8
        ours, reference = (
            np.asarray(getattr(each, difference.table))[gene] for each in (replayed.ours, theirs)
        )
        return (np.isnan(ours) == is_lost).all() and agrees("closed form", ours, reference, 1)[~is_lost].all()

    evidence = "its missing values confound some coefficients, and R drops columns instead"
    return [Finding(Explanation.ESTIMABLE_CONTRASTS, is_confounded, lambda _: evidence)]


def _moderation(replayed: Replayed, difference: Difference) -> list[Finding]:
    """R tests a gene without residual df on the prior alone, and may count it there as a variance of 0."""
    fit = replayed.given["fit"]
    df = np.asarray(fit.df_residual)
    if df.ndim != 1 or not (df == 0).any():
        return []
    findings = []
    if len(df) == len(difference.rows):
        is_untested = (df == 0) & _is_missing(difference.ours)
        findings.append(Finding(Explanation.NO_RESIDUAL_DF, is_untested, lambda _: "it has no residual df"))
    kept = fit.copy(sigma=np.where(df == 0, 0, fit.sigma), df_residual=np.where(df == 0, WEIGHTLESS_DF, df))
    evidence = f"the value is R's if {(df == 0).sum()} genes without residual df stay in the prior"
    holds = replayed.gives_r(replayed.rerun(fit=kept), difference)
    return [*findings, Finding(Explanation.EXACT_FIT, holds, lambda _: evidence)]


def _other_optimum(replayed: Replayed, difference: Difference) -> list[Finding]:
    """lme4 stopped elsewhere, and no better, and at its variances Python gives its values."""
    is_fit = replayed.call.name == "lmer"
    theirs = (
        [replayed.call.result]
        if is_fit
        else [each for name, each in replayed.python.arguments if name == "model"]
    )
    moved, gaps = {}, []
    for described in theirs:
        model = replayed.models[id(described)]
        moved[id(described)] = at_r = _at_variances_of(described, model)
        if not agrees("criterion", abs(described["criterion"] + 2 * at_r.log_likelihood), 0):
            return []
        gaps.append(2 * (model.log_likelihood - at_r.log_likelihood))
    if not agrees("criterion", -min(gaps), 0):
        return []
    values = [moved.get(id(each.value), each.value) for each in replayed.python.arguments]
    holds = replayed.gives_r(moved[id(theirs[0])] if is_fit else replayed.python.run(values), difference)
    evidence = (
        f"at lme4's variances Python gives R's value, and the criterion there is {max(gaps):.2g} above ours"
    )
    name = Explanation.TRUE_OPTIMUM if max(gaps) > 1e-10 else Explanation.UNIDENTIFIED_VARIANCES
    return [Finding(name, holds, lambda _: evidence)]


def _at_variances_of(described: Described, model: Any) -> Any:
    fit = model.part.fit
    variances = [each[None] for each in covariances(described)], np.array([described["sigma"] ** 2])
    at = stats.mixed_model_at(fit.values, fit.design, fit.weights, *variances, fit.status, method=fit.method)
    return replace(model, part=replace(model.part, fit=at))


_EXPLAINERS: dict[str, Callable[[Replayed, Difference], list[Finding]]] = {
    "lmFit": _linear_fit,
    "eBayes": _moderation,
    "treat": _moderation,
}
"""By the name of R's function."""


def explainer(replayed: Replayed) -> Callable[[Difference], Sequence[Finding]]:
    """What gives the findings for each difference in a call's result."""
    has_model = replayed.call.name == "lmer" or "model" in replayed.given
    explain = _other_optimum if has_model else _EXPLAINERS.get(replayed.call.name)
    return lambda difference: explain(replayed, difference) if explain else []
