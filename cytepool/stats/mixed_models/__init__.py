"""Linear mixed models of many features on one design, and tests of their fixed effects.

From the outside in:

- `fitting` and `fixed_effects` check the arguments, and run the `problem` a block of `features` at a time.
- `estimates` makes the fields of the `fits`, with their `uncertainty` by Satterthwaite or `kenward_roger`.
- From each of the `starts`, `newton` minimises the `deviance` by `newton_step`s. In a large design, most of
  these use a `quasi_newton` estimate of the Hessian, or an `interpolation`.
- `structure`, `sparsity` and its `minimum_degree` order hold what all features share.
- `evaluation` is the compiled core: the `cholesky` factorisation and its `derivatives`, on `cliques`.

docs/methods/mixed-models.md gives the formulas under the same names.
"""

from cytepool.stats.mixed_models.fits import MixedModelEstimates, MixedModelFit
from cytepool.stats.mixed_models.fitting import fit_mixed_model, fit_mixed_model_means, mixed_model_at
from cytepool.stats.mixed_models.fixed_effects import DF_METHODS, FixedEffectTests, fixed_effect_tests
from cytepool.stats.mixed_models.structure import kenward_roger_is_within_limit, require_mixed_model_limits

__all__ = [
    "DF_METHODS",
    "FixedEffectTests",
    "MixedModelEstimates",
    "MixedModelFit",
    "fit_mixed_model",
    "fit_mixed_model_means",
    "fixed_effect_tests",
    "kenward_roger_is_within_limit",
    "mixed_model_at",
    "require_mixed_model_limits",
]
