"""t-tests of contrasts of the fixed effects."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cytepool.arrays import Flags, Floats, Frozen, Labels, read_only
from cytepool.errors import InputError
from cytepool.formula import contrast_matrix
from cytepool.runtime.threads import even_size, for_blocks, serial_blas, thread_count
from cytepool.stats.mixed_models.features import Features
from cytepool.stats.mixed_models.fits import MixedModelFit
from cytepool.stats.mixed_models.kenward_roger import dream_form
from cytepool.stats.mixed_models.structure import require_mixed_model_limits
from cytepool.stats.mixed_models.uncertainty import Covariances, Uncertainty
from cytepool.stats.numerics import constants, validation
from cytepool.stats.numerics.distributions import t_tail
from cytepool.stats.numerics.status import SHRUNKEN_ERROR

DF_METHODS = ("adaptive", "satterthwaite", "kenward-roger", "kenward-roger-weighted")

NO_CONTRASTS = object()
"""For tests that only serve to make others, by `with_contrasts`."""

_BLOCK_ENTRIES = 2**17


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
        boundary_bias: How much each contrast's variance would grow if the variances were free to go below
            zero: one step of Fisher's scoring, under Kenward and Roger's method, and otherwise zero.
        ddf: (n_features,) the method that each feature got, after any fallback.
    """

    fit: MixedModelFit
    contrasts: Floats
    contrast_names: tuple[str, ...]
    estimate: Floats
    standard_error: Floats
    df: Floats
    t: Floats
    boundary_bias: Floats
    ddf: Labels
    _unadjusted_variance: Floats = field(repr=False)
    _uncertainty: Uncertainty = field(repr=False)
    _n_threads: int = field(repr=False)

    def __repr__(self) -> str:
        return f"<FixedEffectTests of {list(self.contrast_names)} on {self.fit!r}>"

    @cached_property
    def status(self) -> Labels:
        """(n_features,) the fit's, with a caution if Kenward and Roger's adjustment halved a standard error.

        dream's form can do that when weights are very uneven. Its p-value is then far too small.
        """
        halved = 4 * self.standard_error**2 < self._unadjusted_variance
        return read_only(np.where(halved.any(axis=1), SHRUNKEN_ERROR, self.fit.status))

    @cached_property
    def p_value(self) -> Floats:
        """Two-sided."""
        return read_only(2 * t_tail(np.abs(self.t), self.df))

    @cached_property
    def covariance(self) -> Floats:
        """(n_features, n_contrasts, n_contrasts) of the estimates, adjusted as `standard_error` is."""
        return read_only(self.covariances(slice(None)).covariance)

    def covariances(self, features: slice) -> Covariances:
        """For some features, the covariance of the contrasts and what their degrees of freedom come from.

        Args:
            features: A slice of the features.

        Returns:
            The (n_chosen, n_contrasts, n_contrasts) `covariance`, and its derivatives by the variance
            parameters.

        >>> import pandas as pd
        >>> from cytepool.stats import Design, fit_mixed_model
        >>> samples = pd.DataFrame({"donor": list("aabbcc"), "time": [0, 1] * 3})
        >>> design = Design.from_formula("~ time + (1|donor)", samples)
        >>> fit = fit_mixed_model([[1.0], [2.0], [4.0], [6.0], [7.0], [10.0]], design)
        >>> fixed_effect_tests(fit, "time").covariances(slice(1)).covariance.round(3)
        array([[[0.333]]])
        """
        rows = self.contrasts @ self.fit._problem.structure.from_basis
        return self._uncertainty.of(rows, features, diagonal=False)

    def with_contrasts(self, contrasts: Any) -> "FixedEffectTests":
        """The tests of other contrasts, by the same method.

        Args:
            contrasts: Names, expressions or a matrix, as `contrast_matrix` takes.

        Returns:
            The tests of those contrasts alone.

        >>> import pandas as pd
        >>> from cytepool.stats import Design, fit_mixed_model
        >>> samples = pd.DataFrame({"donor": list("aabbcc"), "time": [0, 1] * 3})
        >>> design = Design.from_formula("~ time + (1|donor)", samples)
        >>> fit = fit_mixed_model([[1.0], [2.0], [4.0], [6.0], [7.0], [10.0]], design)
        >>> fixed_effect_tests(fit, "time").with_contrasts("2 * time").estimate.round(3)
        array([[4.]])
        """
        names, matrix = contrast_matrix(self.fit.design, contrasts)
        return _tests(self.fit, names, matrix, self._uncertainty, self.ddf, self._n_threads)


@serial_blas()
def _tests(
    fit: MixedModelFit,
    names: tuple[str, ...],
    contrasts: Floats,
    uncertainty: Uncertainty,
    ddf: Labels,
    n_threads: int,
) -> FixedEffectTests:
    rows = contrasts @ fit._problem.structure.from_basis
    error, unadjusted, df, bias = np.empty((4, len(ddf), len(rows)))

    def fill(block: slice) -> None:
        with np.errstate(all="ignore"):
            own = uncertainty.of(rows, block, diagonal=True)
            error[block], unadjusted[block], df[block] = (
                np.sqrt(own.covariance),
                own.unadjusted,
                own.degrees_of_freedom(),
            )
            bias[block] = np.einsum("gk,gkc->gc", own.step, own.gradient)

    size = uncertainty.step.shape[1] * max(rows.shape) * rows.shape[1]
    if len(rows):
        for_blocks(fill, len(ddf), even_size(len(ddf), max(_BLOCK_ENTRIES // size, 16)), n_threads)
    estimate = np.einsum("gj,cj->gc", fit.coefficients, contrasts)
    results = (estimate, error, df, estimate / error, bias, ddf)
    return FixedEffectTests(fit, contrasts, names, *results, unadjusted, uncertainty, n_threads)


def _resolve(ddf: str, fit: MixedModelFit) -> str:
    method, n_samples = validation.choice(ddf, "ddf", DF_METHODS), len(fit.values)
    if method == "adaptive":
        is_small = n_samples < constants.SATTERTHWAITE_FROM_SAMPLES
        return "kenward-roger" if is_small and fit.method == "reml" else "satterthwaite"
    if method != "satterthwaite" and fit.method != "reml":
        raise InputError(
            f"ddf={ddf!r} needs a model fitted by restricted maximum likelihood (REML). "
            "Fit it with method='reml', or use ddf='satterthwaite'"
        )
    return method


def _uncertainty(fit: MixedModelFit, method: str, n_threads: int) -> tuple[Uncertainty, Flags]:
    """The uncertainty by `method`, and where that could be used and is not Satterthwaite's instead."""
    if method == "satterthwaite":
        return fit._satterthwaite, fit.has_fit
    require_mixed_model_limits(fit.design, len(fit.has_fit), kenward_roger=True)
    if method == "kenward-roger-weighted":
        assert fit._kenward_roger is not None
        return fit._kenward_roger

    def adjust(block: slice, features: Features) -> tuple[Uncertainty, Flags]:
        plain = Uncertainty(*(array[block] for array in fit._satterthwaite))
        return dream_form(features, fit._thetas[block], plain, fit._score[block])

    return replace(fit._problem, n_threads=n_threads).collect(adjust, "Kenward-Roger adjustment")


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

    Returns:
        The `estimate`, `standard_error`, `df` and `t` of each feature and contrast, before moderation.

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
    method, none = _resolve(ddf, fit), ((), np.empty((0, fit.coefficients.shape[1])))
    names, matrix = none if contrasts is NO_CONTRASTS else contrast_matrix(fit.design, contrasts)
    threads = fit._problem.n_threads if n_threads is None else thread_count(n_threads)
    uncertainty, is_used = _uncertainty(fit, method, threads)
    used = np.array(["satterthwaite", method], dtype=object)[(is_used | ~fit.has_fit).astype(int)]
    return _tests(fit, names, matrix, uncertainty, used, threads)
