"""Linear mixed models of many features on one design, and tests of their fixed effects.

From the outside in:

- `fitting` and `fixed_effects` check the arguments and `size_limits`, and run `blocks` of features.
- `at_minimum` makes the fields of the `fits`, with an `uncertainty` from `satterthwaite` and `kenward_roger`.
- `screening` sets aside what cannot be fitted. From a `first_guess`, and then from `restarts`, `descent`
  minimises the `criterion` by `looks` and `newton_step`s. Most looks are `glances`, helped by a `survey`.
- `structure`, `sparsity` and `shared_weights` hold what all features share, and `working_units` the rest.
- `evaluation` is the compiled core: `elimination` and its `derivatives`, on `cliques`, in SIMD lanes.
"""

from cytepool.stats.mixed_models.fits import MixedModelEstimates, MixedModelFit
from cytepool.stats.mixed_models.fitting import fit_mixed_model, fit_mixed_model_means, mixed_model_at
from cytepool.stats.mixed_models.fixed_effects import DF_METHODS, FixedEffectTests, fixed_effect_tests
from cytepool.stats.mixed_models.size_limits import kenward_roger_is_within_limit, require_mixed_model_limits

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
