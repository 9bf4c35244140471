"""The results of fitting a mixed model to every feature."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cytepool.arrays import Flags, Floats, Frozen, Integers, Labels, read_only
from cytepool.formula import Design
from cytepool.stats.mixed_models.uncertainty import Uncertainty
from cytepool.stats.mixed_models.working_units import Features, Problem
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.status import Status, status_labels


@dataclass(frozen=True, eq=False, repr=False)
class MixedModelEstimates(Frozen):
    """Estimates for every feature. A feature without a fit has NaN, and the reason in `status`.

    The model is y = X beta + Z u + e, where e_i has variance `residual_variance` / w_i.

    Attributes:
        design: The design that was fitted.
        method: "reml" or "ml".
        coefficients: (n_features, p) the fixed effects.
        residual_variance: (n_features,) for an observation of weight 1, in the weights as given.
        random_covariances: For each of `design.random_terms`, (n_features, k, k) the covariance of one
            level's random effects.
        log_likelihood: (n_features,) restricted under REML, as lme4 reports it.
        mean_weights: (n_features,) the mean of the weights over all samples.
        mean_values: (n_features,) the unweighted mean of the observed values.
        n_observed: (n_features,) how many values are not missing.
    """

    design: Design
    method: str
    coefficients: Floats
    residual_variance: Floats
    random_covariances: tuple[Floats, ...]
    log_likelihood: Floats
    mean_weights: Floats
    mean_values: Floats
    n_observed: Integers
    _codes: Integers = field(repr=False)
    _points: Floats = field(repr=False)
    _problem: Problem = field(repr=False)

    def __repr__(self) -> str:
        fitted = f"{self.has_fit.sum():,} of {len(self._codes):,} features fitted by {self.method.upper()}"
        return f"<{type(self).__name__} {self.design.formula or ''}: {fitted}>"

    @property
    def values(self) -> Floats:
        """(n_samples, n_features) the values that were fitted."""
        return self._problem.values

    @property
    def weights(self) -> Floats | None:
        """The weights as given, (n_samples, n_features) or for sample weights (n_samples, 1)."""
        return self._problem.weights

    @cached_property
    def status(self) -> Labels:
        """(n_features,) "ok", "ok, but ..." with a caution, or the reason why there is no fit."""
        return read_only(status_labels(self._codes))

    @cached_property
    def has_fit(self) -> Flags:
        """(n_features,) whether the feature has results."""
        return read_only(self._codes < Status.CONSTANT)

    @cached_property
    def boundary(self) -> Flags:
        """(n_features,) whether a variance is zero or a correlation is perfect: lme4's singular fit.

        The fit is valid, but Satterthwaite's degrees of freedom jump there.
        """
        ratios = self._points[:, self._problem.structure.is_variance, 0]
        return read_only(ratios.min(axis=1) < constants.BOUNDARY_RATIO**2)

    @property
    def component_names(self) -> tuple[str, ...]:
        """The columns of `variance_components`: the grouping factor, and after a dot any slope."""
        return tuple(
            term.group if name == "(Intercept)" else f"{term.group}.{name}"
            for term in self.design.random_terms
            for name in term.column_names
        )

    @cached_property
    def variance_components(self) -> Floats:
        """(n_features, n_components) the variance of each random effect."""
        return read_only(np.hstack([np.einsum("gkk->gk", matrix) for matrix in self.random_covariances]))

    @cached_property
    def fitted_values(self) -> Floats:
        """(n_samples, n_features) X beta + Z u. Values that the model reproduces are their own fit."""
        residuals = self._per_sample("residuals")
        residuals[:, np.isin(self._codes, (Status.CONSTANT, Status.EXACT_FIT))] = 0
        return read_only(np.subtract(self.values, residuals, out=residuals))

    @cached_property
    def residuals(self) -> Floats:
        """(n_samples, n_features) the values less the fitted values."""
        return read_only(self.values - self.fitted_values)

    def _per_sample(self, name: str) -> Floats:
        """One of the solver's quantities per sample, NaN where the value is missing."""
        result = np.empty(self.values.shape)

        def fill(block: slice, features: Features) -> None:
            evaluate = features.evaluator((name,), restricted=True)
            quantity = evaluate(np.arange(len(features.unit)), self._points[block])[name]
            if name == "residuals":
                quantity *= features.unit[:, None]
            quantity[features.weights == 0] = np.nan
            result[:, block] = quantity.T

        self._problem.for_blocks(fill)
        return result


@dataclass(frozen=True, eq=False, repr=False)
class MixedModelFit(MixedModelEstimates):
    """`MixedModelEstimates`, with what tests of the fixed effects need.

    Attributes:
        residual_df: (n_features,) tr((I - H)'(I - H)) for the symmetrised hat matrix H: dream's rdf.
        effective_df: (n_features,) tr(H).
    """

    residual_df: Floats
    effective_df: Floats
    _uncertainty: Uncertainty = field(repr=False)

    @cached_property
    def covariance(self) -> Floats:
        """(n_features, p, p) the covariance of the coefficients, (X'V^-1 X)^-1."""
        from_basis = self._problem.structure.from_basis
        return read_only(from_basis @ self._uncertainty.unadjusted @ from_basis.T)

    @cached_property
    def bic(self) -> Floats:
        """(n_features,) -2 log-likelihood + `effective_df` log n, as dream reports it."""
        return read_only(self.effective_df * np.log(np.maximum(self.n_observed, 1)) - 2 * self.log_likelihood)

    @cached_property
    def hat_values(self) -> Floats:
        """(n_samples, n_features) the diagonal of the hat matrix."""
        return read_only(self._per_sample("hat_values"))
