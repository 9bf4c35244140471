"""The array level: (n_samples, n_features) arrays in, frozen results out."""

from cytepool.formula import Design
from cytepool.stats.mixed_models import (
    FixedEffectTests,
    MixedModelEstimates,
    MixedModelFit,
    fit_mixed_model,
    fit_mixed_model_means,
    fixed_effect_tests,
)

__all__ = [
    "Design",
    "FixedEffectTests",
    "MixedModelEstimates",
    "MixedModelFit",
    "fit_mixed_model",
    "fit_mixed_model_means",
    "fixed_effect_tests",
]
