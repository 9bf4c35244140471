"""What a model of one response needs from the solver: its deviance anywhere, and pbkrtest's tests."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cytepool.arrays import Floats
from cytepool.runtime.threads import serial_blas
from cytepool.stats.mixed_models.evaluation import DEVIANCE
from cytepool.stats.mixed_models.fits import MixedModelEstimates, MixedModelFit
from cytepool.stats.mixed_models.fixed_effects import FixedEffectTests, fixed_effect_tests
from cytepool.stats.mixed_models.kenward_roger import dream_form
from cytepool.stats.mixed_models.structure import require_mixed_model_limits

_NUMBERS_AT_ONCE = 2**22


class DevianceTerms(NamedTuple):
    """At each of m points, with the fixed effects at their best values for it.

    Attributes:
        deviance: (m,) -2 log-likelihood, restricted under REML.
        quadratic: (m,) the part of it that is y'Py.
        estimate: (m,) the coefficient that was asked for, if any.
        variance: (m,) its variance. Holding it at b adds (b - estimate)^2 / variance to the ML deviance.
    """

    deviance: Floats
    quadratic: Floats
    estimate: Floats
    variance: Floats


class Deviance:
    """The ML or REML deviance of a fit's first feature, as a function of the variance parameters.

    Args:
        fit: Gives the values, the weights, the design and the method.

    >>> import pandas as pd
    >>> from cytepool.stats import Design, fit_mixed_model
    >>> design = Design.from_formula("~ (1|donor)", pd.DataFrame({"donor": list("aabb")}))
    >>> fit = fit_mixed_model([[1.0], [2.0], [4.0], [7.0]], design)
    >>> found = Deviance(fit)([np.sqrt(fit.random_covariances[0])], np.sqrt(fit.residual_variance))
    >>> bool(np.allclose(found.deviance, -2 * fit.log_likelihood))
    True
    """

    def __init__(self, fit: MixedModelEstimates) -> None:
        self.features = features = fit._problem.features(slice(0, 1))
        self.df, self.structure = float(features.df[0]), features.structure
        self.to_whitened = [np.linalg.inv(term.whitening).T for term in self.structure.terms]
        self.evaluators = [
            features.evaluator(DEVIANCE + more) for more in ((), ("coefficients", "precision"))
        ]

    @serial_blas()
    def __call__(self, factors: Sequence[Floats], sigma: Floats, coefficients: Any = None) -> DevianceTerms:
        """The deviance at m points.

        Args:
            factors: For each random term, (m, k, k) matrices F for which F F' is its covariance.
            sigma: (m,) the residual standard deviations, for an observation of weight 1.
            coefficients: (m,) the position of a coefficient whose estimate is wanted at each point.
        """
        features, structure = self.features, self.structure
        scale = sigma / np.sqrt(features.mean_weight[0])
        thetas = structure.thetas(np.zeros((len(sigma), structure.n_components)))
        for term, factor, to_whitened in zip(structure.terms, factors, self.to_whitened, strict=True):
            axes = (factor.swapaxes(1, 2).reshape(-1, term.size) @ to_whitened).reshape(factor.shape)
            lengths = np.sqrt(np.einsum("mak,mak->ma", axes, axes))
            thetas[:, term.axes, 0] = np.square(lengths / scale[:, None])
            term.set_axes(thetas, axes / np.maximum(lengths, 1e-300)[:, :, None])
        found = np.full((4, len(sigma)), np.nan)
        size = max(_NUMBERS_AT_ONCE // len(structure.triangle) ** 2, 16)
        for block in (slice(first, first + size) for first in range(0, len(sigma), size)):
            evaluate = self.evaluators[coefficients is not None]
            records = evaluate(np.zeros(len(thetas[block]), np.int64), thetas[block])
            found[:2, block] = records["log_determinant"], records["quadratic"]
            if coefficients is not None:
                rows = structure.from_basis[coefficients[block]]
                in_basis = features.projection + features.unit * records["coefficients"]
                solved = np.linalg.solve(records["precision"], rows[:, :, None])[:, :, 0]
                found[2:, block] = (rows * in_basis).sum(axis=1), (rows * solved).sum(axis=1)
        quadratic = found[1] * np.square(features.unit / scale)
        deviance = features.deviance_constant + found[0] + 2 * self.df * np.log(scale) + quadratic
        return DevianceTerms(deviance, quadratic, found[2], found[3] * scale**2)

    def without_random_terms(self) -> float:
        """The least deviance of the linear model that has the same fixed effects."""
        zeros = [np.zeros((1, term.size, term.size)) for term in self.structure.terms]
        deviance, quadratic, *_ = self(zeros, self.features.unit * np.sqrt(self.features.mean_weight))
        return float((deviance - quadratic + self.df * (1 + np.log(quadratic / self.df)))[0])


@serial_blas()
def pbkrtest_tests(
    fit: MixedModelFit, contrasts: Any, by_reml: MixedModelFit | None = None
) -> FixedEffectTests:
    """Kenward and Roger's tests of one response as pbkrtest makes them, which ignores any weights.

    Args:
        fit: Of one feature.
        contrasts: As for `fixed_effect_tests`.
        by_reml: If `fit` is by ML, the same fit by REML. As in emmeans, the standard errors are then that
            fit's, and the df mix the two.

    Returns:
        The tests, with Satterthwaite's in their place if the adjusted covariance is not positive definite.

    >>> import pandas as pd
    >>> from cytepool.stats import Design, fit_mixed_model
    >>> design = Design.from_formula("~ (1|donor)", pd.DataFrame({"donor": list("aabbcc")}))
    >>> pbkrtest_tests(fit_mixed_model([[1.0], [2], [4], [7], [9], [9]], design), None).df.round(6)
    array([[2.]])
    """
    restricted = by_reml or fit
    require_mixed_model_limits(fit.design, 1, kenward_roger=True)
    features, plain = restricted._problem.features(slice(0, 1)), restricted._satterthwaite
    adjusted, usable = dream_form(features, restricted._thetas, plain, restricted._score, as_pbkrtest=True)
    tests = fixed_effect_tests(fit, contrasts, "satterthwaite")
    if not usable[0]:
        return tests
    tests = replace(tests, ddf=np.array(["kenward-roger"], dtype=object), _uncertainty=adjusted)
    tests = tests.with_contrasts(contrasts)
    if restricted is fit:
        return tests
    own = fit._satterthwaite.unscaled * fit._satterthwaite.variance / plain.variance
    return replace(
        tests, df=replace(tests, _uncertainty=adjusted._replace(unscaled=own)).with_contrasts(contrasts).df
    )
