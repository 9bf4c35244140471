"""The calculations that show why a row of one response's tables is not R's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cytepool import LinearMixedModel, stats
from cytepool.arrays import Floats
from cytepool.formula import independent_columns
from rparity.analyses.lmer.dense_profile import profile_rise
from rparity.analyses.study.explanations import Explanation
from rparity.dense import DenseModel, Point, f_test_df
from rparity.engine import UNCHECKED, Finding, agrees, own_size
from rparity.tolerances import TOLERANCES

_ROUNDING = 1e-11
_AT_THE_THRESHOLD = 1e-3


def _is_close(ours: float, theirs: float, tolerance: str = "mixed fit", scale: float | None = None) -> bool:
    return bool(agrees(tolerance, [ours], [theirs], scale)[0])


def at_variances(model: LinearMixedModel, covariances: Sequence[Floats], sigma: float) -> LinearMixedModel:
    """The model with these covariances of its random terms, and this standard deviation of its errors."""
    part, fit = model.part, model.part.fit
    variances = [each[None] for each in covariances], np.array([sigma**2])
    moved = stats.mixed_model_at(
        fit.values, fit.design, part.observations.weights, *variances, ["ok"], method=fit.method
    )
    return replace(model, part=replace(part, fit=moved))


class Findings:
    """The findings on cytepool's `model` beside R's answers in the `ledger`, or in a dict of them."""

    def __init__(self, ledger: Any, model: LinearMixedModel) -> None:
        self.ledger, self.model, self.fit = ledger, model, model.part.fit

    @cached_property
    def dense(self) -> DenseModel:
        """The same model by the textbook formulas."""
        return DenseModel.of(self.fit, 0)

    @cached_property
    def our_point(self) -> Point:
        """Our variance parameters."""
        return self.dense.parameters_of(self.fit, 0)

    @cached_property
    def r_point(self) -> Point:
        """R's variance parameters."""
        weight = self.fit.mean_weights[0]
        return Point(self.ledger["sigma"][0] ** 2 / weight, self.ledger["theta"] * np.sqrt(weight))

    @cached_property
    def shortfall(self) -> float:
        """How much higher the dense criterion is at R's estimates than at ours."""
        return self.dense.deviance(self.r_point) - self.dense.deviance(self.our_point)

    @cached_property
    def at_r_estimates(self) -> LinearMixedModel:
        """Our model with R's variances in place of its own."""
        return at_variances(self.model, self.dense.covariances(self.r_point), self.ledger["sigma"][0])

    def other_optimum(self, follows: Callable[[int], Any]) -> Finding:
        """R's variances are no better than ours, and the row `follows` from them."""
        is_arbitrary = "cannot be told apart" in self.fit.status[0]
        return Finding(
            Explanation.UNIDENTIFIED_VARIANCES if is_arbitrary else Explanation.TRUE_OPTIMUM,
            lambda row: self.shortfall > -_ROUNDING and follows(row),
            lambda _: f"R's criterion is higher by {self.shortfall:.2g}, and its variances give its value",
        )

    def other_refit(self) -> list[Finding]:
        """For Kenward and Roger's df, emmeans fits an ML model again by REML, and that can stop short."""
        if "reml_criterion" not in self.ledger:
            return []
        gap = self.ledger["reml_criterion"][0] + 2 * self.model.part.fitted_by("reml").log_likelihood[0]
        holds, shown = gap > TOLERANCES["criterion"].limit, f"R's REML criterion is higher by {gap:.2g}"
        return [Finding(Explanation.TRUE_OPTIMUM, lambda _: holds, lambda _: shown)]

    def derivatives(self, hypotheses: Sequence[Floats], ours: pd.Series, theirs: pd.Series) -> list[Finding]:
        """Exact derivatives give our df. lmerTest's differences give R's, unless rounding decides them."""

        def df(point: Point, method: str, row: int) -> float:
            found, rows = self.dense.uncertainty(point, method), hypotheses[row]
            return float(f_test_df(found.df(np.linalg.eigh(rows @ found.covariance @ rows.T)[1].T @ rows)))

        def holds(row: int, spreads: float) -> bool:
            if not len(hypotheses[row]) or self.shortfall < -_ROUNDING:
                return False
            if _is_close(ours.iloc[row], theirs.iloc[row], "iterated"):
                return False
            point, steps = self.r_point, np.arange(12) * 1e-13
            nudged = (Point(point.variance * (1 + step), point.entries * (1 - step)) for step in steps)
            errors = np.array([df(each, "lmerTest", row) for each in nudged]) / theirs.iloc[row] - 1
            gives_r = abs(errors.mean()) <= TOLERANCES["mixed fit"].limit + spreads * errors.std()
            return bool(gives_r) and _is_close(ours.iloc[row], df(self.our_point, "satterthwaite", row))

        shown = "exact derivatives give our df, and {} lmerTest's".format
        return [
            Finding(
                Explanation.EXACT_DERIVATIVES, lambda row: holds(row, 0), lambda _: shown("differences give")
            ),
            Finding(UNCHECKED, lambda row: holds(row, 10), lambda _: shown("rounding decides")),
        ]

    def other_hypothesis(
        self, ours: Sequence[Floats], theirs: Sequence[Floats], method: str, r_table: pd.DataFrame
    ) -> Finding:
        """lmerTest's contrasts for a row are not ours, and they give its F.

        That only counts if the row's term is part of one that lacks a margin, or if the contrasts weigh a
        dropped coefficient of a term that does not contain it, such as a slope or a confounded factor, or if
        they test the term as though the model lacked its interactions with a number.
        """
        coverage, factors = self.model.part.observations.coverage, self.model.part.grid.factors
        terms = [frozenset(term) for term in self.model.part.grid.formula.fixed.terms]
        lacking = [term for term in terms if any(term - {each} not in {frozenset(), *terms} for each in term)]
        dropped = np.delete(coverage.whole.column_terms, coverage.kept)

        def ignores_slopes(row: int) -> bool:
            later = [place for place, term in enumerate(terms) if term > terms[row]]
            matrix, owners = (
                coverage.whole.matrix[:, coverage.kept],
                coverage.whole.column_terms[coverage.kept],
            )
            is_later = np.isin(owners, later)
            without = np.linalg.lstsq(matrix[:, ~is_later], matrix, rcond=None)[0][owners[~is_later] == row]
            is_it = len(independent_columns(np.vstack([without, theirs[row]]).T)) == len(without)
            return is_it and any(terms[place] - terms[row] - set(factors) for place in later)

        def holds(row: int) -> bool:
            contrasts, f_value = theirs[row], r_table["F value"].iloc[row]
            if not len(contrasts) or (
                contrasts.shape == ours[row].shape and np.allclose(contrasts, ours[row])
            ):
                return False
            weighed = dropped[np.abs(contrasts @ coverage.aliases).max(axis=0, initial=0) > 1e-7]
            is_mixed = any(not terms[row] <= terms[each] <= terms[row].union(factors) for each in weighed)
            if not (is_mixed or any(terms[row] <= term for term in lacking) or ignores_slopes(row)):
                return False
            test = stats.anova_test(self.at_r_estimates.part.tests_of(contrasts, method))
            return _is_close(test.statistic, f_value, scale=1 + f_value)

        shown = "lmerTest tests other contrasts, and with those we get its F"
        return Finding(Explanation.ANOVA_HYPOTHESES, holds, lambda _: shown)


def exact_profile(model: LinearMixedModel, limits: Floats, level: float, places: Sequence[int]) -> Finding:
    """The rise at our limit is the threshold, or less at the end of the parameter's range.

    The limits are those of the parameters at these `places` in the table of `confint`.
    """

    def holds(row: int) -> bool:
        if not np.isfinite(limits[row]):
            return False
        excess = profile_rise(model.part.fitted_by("ml"), places[row], limits[row]) - special.chdtri(
            1, 1 - level
        )
        return bool(abs(excess) < _AT_THE_THRESHOLD or (excess < 0 and limits[row] in (-1, 0, 1)))

    return Finding(
        Explanation.EXACT_PROFILE, holds, lambda _: "a slow, independent search for the limit confirms ours"
    )


def _has_tukey_p(table: pd.DataFrame, row: int, n_pairs: int, df: float) -> bool:
    """Whether SciPy gives a pair's p-value from its t."""
    from scipy.stats import studentized_range

    q, n_means = 2**0.5 * abs(table["t.ratio"].iloc[row]), (1 + np.sqrt(1 + 8 * n_pairs)) / 2
    found, given = np.log([studentized_range.sf(q, n_means, df), table["p.value"].iloc[row]])
    return _is_close(found, given, scale=own_size(given).item())


def rounded_tukey_df(ours: pd.DataFrame, theirs: pd.DataFrame, size: int) -> Finding:
    """Beside a pair that is NaN, emmeans rounds the df. Older versions also count it among the `size`."""

    def holds(row: int) -> bool:
        estimable, df = (
            ours["df"].notna().to_numpy().reshape(-1, size)[row // size].sum(),
            ours["df"].iloc[row],
        )
        gives_r = any(
            _has_tukey_p(theirs, row, count, round(theirs["df"].iloc[row])) for count in (estimable, size)
        )
        return bool(ours["df"].isna().any()) and gives_r and _has_tukey_p(ours, row, estimable, df)

    return Finding(
        Explanation.ROUNDED_TUKEY_DF, holds, lambda _: "SciPy gives our p-value, and on whole df R's"
    )


def tukey_with_few_df(ours: pd.DataFrame, size: int) -> Finding:
    """R's studentized range has no distribution below 2 df, and few correct digits near there."""
    return Finding(
        UNCHECKED,
        lambda row: ours["df"].iloc[row] < 3 and _has_tukey_p(ours, row, size, ours["df"].iloc[row]),
        lambda _: "R's Tukey p-values are inexact below 3 df, and SciPy gives ours",
    )
