"""The fit of one response, and the choice of degrees of freedom for its tests."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.errors import DesignError, InputError, quoted
from cytepool.formula import Design, ReferenceGrid
from cytepool.options import LmerOptions, declared
from cytepool.stats.inference.profile_likelihood import variance_parameters
from cytepool.stats.mixed_models.one_response import pbkrtest_tests
from cytepool.study.observations import Observations

EMMEANS_ROWS = 3000
"""With more rows than this, emmeans gives up on degrees of freedom and takes them to be infinite."""


def fit_response(
    rows: Observations, design: Design, method: str, n_threads: int | None
) -> stats.MixedModelFit:
    """The fit of the response less its offset. One that has no minimum is an error."""
    fit = stats.fit_mixed_model(
        (rows.response - rows.offset)[:, None], design, rows.weights, method, n_threads
    )
    if not fit.has_fit[0]:
        raise DesignError(
            f"The response {quoted(rows.formula.response)} cannot be fitted: {fit.status[0]}. Check that it "
            "varies within the groups, or simplify the formula"
        )
    return fit


def n_parameters(design: Design) -> int:
    """How many coefficients, variances and covariances a model has."""
    return design.matrix.shape[1] + len(variance_parameters(design))


@dataclass(frozen=True, eq=False, repr=False)
class ResponseFit:
    """A mixed model of one response, as arrays.

    Attributes:
        observations: The rows, the response and the design.
        fit: The fit of the response less any offset, as the only feature.
        options: The options of `lmer`, as they were resolved.
    """

    observations: Observations
    fit: stats.MixedModelFit
    options: Mapping[str, Any]

    @cached_property
    def tests(self) -> stats.FixedEffectTests:
        """The t-tests of all coefficients."""
        return self.tests_of(None, self.df_method(None))

    @cached_property
    def grid(self) -> ReferenceGrid:
        """The reference grid, with the columns of any empty cell."""
        return ReferenceGrid(self.observations.coverage.whole)

    def fitted_by(self, method: str) -> stats.MixedModelFit:
        """The fit by "ml" or "reml"."""
        return self.fit if method == self.fit.method else self._by_other_method

    @cached_property
    def _by_other_method(self) -> stats.MixedModelFit:
        other = "ml" if self.fit.method == "reml" else "reml"
        return fit_response(self.observations, self.fit.design, other, self.options["n_threads"])

    def df_method(self, ddf: str | None, *, of_means: bool = False) -> str:
        """The method that a call asks for, or else the model's, or else the default."""
        if chosen := declared(LmerOptions)["ddf"].checked(ddf) or self.options["ddf"]:
            if (
                "kenward" in chosen
                and self.fit.method == "ml"
                and not (of_means and chosen == "kenward-roger")
            ):
                raise InputError(
                    f"ddf={chosen!r} needs a fit by REML, but this one is by maximum likelihood. Leave out "
                    "either reml=False (--ml) or ddf"
                )
            return chosen
        within_limit = stats.kenward_roger_is_within_limit(self.fit.design)
        if not self.options["like_r"]:
            return "kenward-roger-weighted" if within_limit and self.fit.method == "reml" else "satterthwaite"
        if of_means and self.fit.design.n_samples > EMMEANS_ROWS:
            return "asymptotic"
        return "kenward-roger" if of_means and within_limit else "satterthwaite"

    def tests_of(self, contrasts: Floats | None, method: str) -> stats.FixedEffectTests:
        """The t-tests of contrasts of the fitted columns."""
        if method == "kenward-roger":
            return pbkrtest_tests(self.fit, contrasts, self.fitted_by("reml"))
        if method != "asymptotic":
            return stats.fixed_effect_tests(self.fit, contrasts, method)
        tests = stats.fixed_effect_tests(self.fit, contrasts, "satterthwaite")
        return replace(tests, df=np.full(tests.df.shape, np.inf), ddf=np.array([method], dtype=object))
