"""The results of fitting a mixed model to every feature."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cytepool.arrays import Flags, Floats, Frozen, Integers, Labels, read_only
from cytepool.formula import Design
from cytepool.stats.mixed_models.estimates import conditional_variances
from cytepool.stats.mixed_models.evaluation import DEVIANCE, TRACES, Records
from cytepool.stats.mixed_models.features import Features
from cytepool.stats.mixed_models.problem import Problem
from cytepool.stats.mixed_models.uncertainty import Uncertainty, unpacked
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.status import Status, status_labels


def fitted_values(values: Floats, features: Features, records: Records, codes: Integers) -> Floats:
    """A block's `MixedModelEstimates.fitted_values`, from the solver's residuals."""
    residuals = records["residuals"]
    residuals *= features.unit[:, None]
    residuals[(codes == Status.CONSTANT) | (codes == Status.EXACT_FIT)] = 0
    return values - residuals.T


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
    _thetas: Floats = field(repr=False)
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
        ratios = self._thetas[:, self._problem.structure.is_variance, 0]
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
    def conditional_variances(self) -> tuple[Floats, ...]:
        """For each random term, (n_features, n_levels, k) the variances of its effects, given the data.

        The fixed effects and the variances count as known. These are the diagonals of lme4's `condVar`.
        """

        def work(block: slice, features: Features) -> tuple[Floats, ...]:
            return conditional_variances(features, self._thetas[block], self.residual_variance[block])

        return tuple(map(read_only, self._problem.collect(work, None)))

    @cached_property
    def fitted_values(self) -> Floats:
        """(n_samples, n_features) X beta + Z u. Values that the model reproduces are their own fit."""
        return self._per_sample(
            ("residuals",),
            lambda block, features, records: fitted_values(
                self.values[:, block], features, records, self._codes[block]
            ),
        )

    @cached_property
    def residuals(self) -> Floats:
        """(n_samples, n_features) the values less the fitted values."""
        return read_only(self.values - self.fitted_values)

    def _per_sample(
        self, names: tuple[str, ...], read: Callable[[slice, Features, Records], Floats]
    ) -> Floats:
        """(n_samples, n_features) what `read` makes of the solver's quantities `names`."""
        result = np.empty(self.values.shape)

        def fill(block: slice, features: Features) -> None:
            evaluate = features.evaluator((*DEVIANCE, *names), restricted=True)
            result[:, block] = read(
                block, features, evaluate(np.arange(len(features.unit)), self._thetas[block])
            )

        self._problem.for_blocks(fill)
        return read_only(result)


@dataclass(frozen=True, eq=False, repr=False)
class MixedModelFit(MixedModelEstimates):
    """`MixedModelEstimates`, with what tests of the fixed effects need.

    Attributes:
        residual_df: (n_features,) tr((I - H)'(I - H)) for the symmetrised hat matrix H: dream's rdf.
        effective_df: (n_features,) tr(H).
        unscaled_variances: (n_features, p) the diagonal of (X'WX)^-1, which `contrast_prior` scales by.
    """

    residual_df: Floats
    effective_df: Floats
    unscaled_variances: Floats
    _satterthwaite: Uncertainty = field(repr=False)
    _score: Floats = field(repr=False)
    """The gradient of the log-likelihood: zero, but for a variance that is held at its bound."""
    _kenward_roger: tuple[Uncertainty, Flags] | None = field(default=None, repr=False)
    """`kenward_roger.weighted_form`. It costs little, so it comes with every REML fit within its limit."""

    @cached_property
    def covariance(self) -> Floats:
        """(n_features, p, p) the covariance of the coefficients, (X'V^-1 X)^-1."""
        from_basis, (variance, unscaled, *_) = self._problem.structure.from_basis, self._satterthwaite
        return read_only(variance[:, None, None] * (from_basis @ unpacked(unscaled) @ from_basis.T))

    @cached_property
    def bic(self) -> Floats:
        """(n_features,) -2 log-likelihood + `effective_df` log n, as dream reports it."""
        return read_only(self.effective_df * np.log(np.maximum(self.n_observed, 1)) - 2 * self.log_likelihood)

    @cached_property
    def hat_values(self) -> Floats:
        """(n_samples, n_features) the diagonal of the hat matrix."""
        return self._per_sample(
            (*TRACES, "hat_values"),
            lambda _, features, records: np.where(features.weights > 0, records["hat_values"], np.nan).T,
        )
