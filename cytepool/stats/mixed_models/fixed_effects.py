"""t-tests of contrasts of the fixed effects."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cytepool.arrays import Floats, Frozen, Labels, read_only
from cytepool.errors import InputError
from cytepool.formula import contrast_matrix
from cytepool.stats.mixed_models.fits import MixedModelFit
from cytepool.stats.mixed_models.kenward_roger import is_usable, kenward_roger
from cytepool.stats.mixed_models.size_limits import require_mixed_model_limits
from cytepool.stats.mixed_models.uncertainty import Uncertainty, quadratic_forms
from cytepool.stats.mixed_models.working_units import Features
from cytepool.stats.numerics import constants, validation
from cytepool.stats.numerics.distributions import t_tail
from cytepool.stats.numerics.status import SHRUNKEN_ERROR
from cytepool.threads import thread_count

DF_METHODS = ("adaptive", "satterthwaite", "kenward-roger", "kenward-roger-weighted")


@dataclass(frozen=True, eq=False, repr=False)
class FixedEffectTests(Frozen):
    """Unmoderated t-tests. Arrays are (n_features, n_contrasts), NaN for a feature without a fit.

    Attributes:
        fit: The fit that was tested.
        contrasts: (n_contrasts, p) the weights of the coefficients.
        contrast_names: A name for each.
        estimate: The contrasts' values.
        standard_error: Under Kenward and Roger's method, the adjusted one.
        df: The degrees of freedom of each test.
        t: `estimate` / `standard_error`.
        ddf: (n_features,) the method that each feature got, after any fallback.
    """

    fit: MixedModelFit
    contrasts: Floats
    contrast_names: tuple[str, ...]
    estimate: Floats
    standard_error: Floats
    df: Floats
    t: Floats
    ddf: Labels
    _uncertainty: Uncertainty = field(repr=False)

    def __repr__(self) -> str:
        return f"<FixedEffectTests of {list(self.contrast_names)} on {self.fit!r}>"

    @cached_property
    def status(self) -> Labels:
        """(n_features,) the fit's, with a caution if Kenward and Roger's adjustment halved a standard error.

        dream's form can do that when weights are very uneven. Its p-value is then far too small.
        """
        rows = self.contrasts @ self.fit._problem.structure.from_basis
        halved = 4 * self.standard_error**2 < quadratic_forms(self._uncertainty.unadjusted, rows)
        return read_only(np.where(halved.any(axis=1), SHRUNKEN_ERROR, self.fit.status))

    @cached_property
    def p_value(self) -> Floats:
        """Two-sided."""
        return read_only(2 * t_tail(np.abs(self.t), self.df))

    @cached_property
    def covariance(self) -> Floats:
        """(n_features, n_contrasts, n_contrasts) of the estimates, adjusted as `standard_error` is."""
        rows = self.contrasts @ self.fit._problem.structure.from_basis
        return read_only(rows @ self._uncertainty.covariance @ rows.T)

    def covariances(self, features: slice) -> Uncertainty:
        """For some features, the covariance of the contrasts and what their degrees of freedom come from."""
        rows = self.contrasts @ self.fit._problem.structure.from_basis
        *matrices, parameter_covariance = (array[features] for array in self._uncertainty)
        adjusted, unadjusted, gradient = (rows @ matrix @ rows.T for matrix in matrices)
        return Uncertainty(adjusted, unadjusted, gradient, parameter_covariance)

    def with_contrasts(self, contrasts: Any) -> "FixedEffectTests":
        """The tests of other contrasts, by the same method."""
        return _tests(self.fit, *contrast_matrix(self.fit.design, contrasts), self._uncertainty, self.ddf)


def _tests(
    fit: MixedModelFit, names: tuple[str, ...], contrasts: Floats, uncertainty: Uncertainty, ddf: Labels
) -> FixedEffectTests:
    rows = contrasts @ fit._problem.structure.from_basis
    estimate = np.einsum("gj,cj->gc", fit.coefficients, contrasts)
    standard_error = np.sqrt(quadratic_forms(uncertainty.covariance, rows))
    df = uncertainty.degrees_of_freedom(rows)
    return FixedEffectTests(
        fit, contrasts, names, estimate, standard_error, df, estimate / standard_error, ddf, uncertainty
    )


def _resolve(ddf: str, fit: MixedModelFit) -> str:
    method, n_samples = validation.choice(ddf, "ddf", DF_METHODS), len(fit.values)
    if method == "adaptive":
        is_small = n_samples < constants.SATTERTHWAITE_FROM_SAMPLES
        return "kenward-roger" if is_small and fit.method == "reml" else "satterthwaite"
    if method != "satterthwaite" and fit.method != "reml":
        raise InputError(f"ddf={ddf!r} needs a REML fit: fit with method='reml', or use ddf='satterthwaite'")
    return method


def _kenward_roger(fit: MixedModelFit, method: str, n_threads: int) -> tuple[Uncertainty, Labels]:
    """Kenward and Roger's uncertainty where it is usable, and Satterthwaite's elsewhere."""
    weighted, plain = method == "kenward-roger-weighted", fit._uncertainty
    require_mixed_model_limits(fit.design, len(fit.has_fit), kenward_roger=True)
    result = Uncertainty(plain.covariance.copy(), plain.unadjusted, *(array.copy() for array in plain[2:]))
    ddf, variance = np.full(len(fit.has_fit), method, dtype=object), fit.residual_variance / fit.mean_weights

    def adjust(block: slice, features: Features) -> None:
        adjusted = kenward_roger(
            features, fit._points[block], plain.unadjusted[block], variance[block], weighted
        )
        usable = is_usable(adjusted, features.structure.from_basis, weighted)
        for whole, part in zip(result, adjusted, strict=True):
            if whole is not plain.unadjusted:
                whole[block][usable] = part[usable]
        ddf[block][fit.has_fit[block] & ~usable] = "satterthwaite"

    replace(fit._problem, n_threads=n_threads).for_blocks(adjust, "Kenward-Roger adjustment")
    return result, ddf


def fixed_effect_tests(
    fit: MixedModelFit, contrasts: Any, ddf: str = "adaptive", *, n_threads: int | None = None
) -> FixedEffectTests:
    """Test contrasts of the fixed effects of every feature, as dream does before moderation.

    Args:
        fit: From `fit_mixed_model`.
        contrasts: Coefficient names or linear expressions of them, a mapping from names to those, or a
            (n_contrasts, p) matrix. None stands for every coefficient.
        ddf: Where the degrees of freedom come from, in any letter case.
            "satterthwaite": Satterthwaite (1946), as in lmerTest.
            "kenward-roger": Kenward and Roger (1997) as dream computes it, with every observation at the
            average weight in the adjustment. A feature whose adjusted covariance is not positive definite,
            or has a condition number above 1e6, gets Satterthwaite's.
            "kenward-roger-weighted": with the weights throughout, and no rule on the condition number.
            "adaptive": "kenward-roger" for a REML fit of fewer than 20 samples, else "satterthwaite".
        n_threads: The most threads to use, by default as many as the fit could.

    >>> import pandas as pd
    >>> from cytepool.stats import Design, fit_mixed_model
    >>> samples = pd.DataFrame({"donor": list("aabbcc"), "time": [0, 1] * 3})
    >>> design = Design.from_formula("~ time + (1|donor)", samples)
    >>> fit = fit_mixed_model([[1.0], [2.0], [4.0], [6.0], [7.0], [10.0]], design)
    >>> tests = fixed_effect_tests(fit, "time")
    >>> tests.t.round(3), tests.df.round(3), tests.ddf[0]
    (array([[3.464]]), array([[2.]]), 'kenward-roger')
    """
    if not isinstance(fit, MixedModelFit):
        raise TypeError(f"fit must be a MixedModelFit, got {type(fit).__name__}")
    method, (names, matrix) = _resolve(ddf, fit), contrast_matrix(fit.design, contrasts)
    threads = fit._problem.n_threads if n_threads is None else thread_count(n_threads)
    if method == "satterthwaite":
        return _tests(fit, names, matrix, fit._uncertainty, np.full(len(fit.has_fit), method, dtype=object))
    return _tests(fit, names, matrix, *_kenward_roger(fit, method, threads))
