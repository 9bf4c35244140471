"""The array level: (n_samples, n_features) arrays in, frozen results out."""

from cytepool.formula import Design
from cytepool.stats.counts.between_samples import cyclic_loess_normalize, quantile_normalize, scale_normalize
from cytepool.stats.counts.centering import CenteredFactors, centered_factors
from cytepool.stats.counts.filtering import filter_by_expression, filter_by_pooled_count
from cytepool.stats.counts.libraries import total_counts
from cytepool.stats.counts.normalization import normalization_factors
from cytepool.stats.counts.per_million import average_log_cpm, cpm, log_cpm
from cytepool.stats.counts.replicates import average_replicates, sum_replicates
from cytepool.stats.counts.specificity import ExpressionShares, expression_shares
from cytepool.stats.dream import (
    ModeratedFixedEffectTests,
    moderated_fixed_effect_tests,
    voom_with_dream_weights,
)
from cytepool.stats.gene_sets.competitive import CompetitiveTests, competitive_tests
from cytepool.stats.gene_sets.rotation import RotationTests
from cytepool.stats.gene_sets.set_tests import camera_tests, fry_tests, limma_fry_tests, zenith_tests
from cytepool.stats.inference.anova import AnovaTest, anova_test
from cytepool.stats.inference.combined_t import CombinedTTests, f_tests_from_t
from cytepool.stats.inference.decisions import decide_tests, significant_tests
from cytepool.stats.inference.effect_sizes import TreatTests, confidence_limits, treat_tests
from cytepool.stats.inference.fitted_effects import random_effects, term_effects
from cytepool.stats.inference.intervals import mixed_model_intervals, simulate_responses
from cytepool.stats.inference.joint_tests import FTests, f_tests
from cytepool.stats.inference.meta_analysis import PooledEstimates, pool_estimates
from cytepool.stats.inference.multivariate import (
    MULTIVARIATE_METHODS,
    JointCovariance,
    MultivariateTests,
    multivariate_tests,
)
from cytepool.stats.inference.residuals import deviations, pearson_residuals
from cytepool.stats.linear_models.batch_effects import batch_effects
from cytepool.stats.linear_models.block_correlation import BlockCorrelation, duplicate_correlation
from cytepool.stats.linear_models.contrasts import (
    LinearTests,
    contrast_estimates,
    linear_tests,
    unweighted_covariance,
)
from cytepool.stats.linear_models.fits import (
    LinearModelFit,
    fit_linear_model,
    linear_predictions,
    linear_residuals,
)
from cytepool.stats.linear_models.reweighting import RobustFit, fit_robust_model
from cytepool.stats.mixed_models import (
    FixedEffectTests,
    MixedModelEstimates,
    MixedModelFit,
    fit_mixed_model,
    fit_mixed_model_means,
    fixed_effect_tests,
    kenward_roger_is_within_limit,
    mixed_model_at,
    require_mixed_model_limits,
)
from cytepool.stats.moderation.fit_priors import (
    MODERATIONS,
    ContrastPrior,
    Prior,
    contrast_prior,
    variance_prior,
)
from cytepool.stats.moderation.moderated_tests import (
    ModeratedTests,
    moderated_statistics,
    moderated_t_tests,
    pooled_df,
)
from cytepool.stats.moderation.priors.squeezing import VariancePrior, squeeze_variances
from cytepool.stats.numerics.distributions import z_scores
from cytepool.stats.numerics.multiple_testing import adjust_p_values
from cytepool.stats.numerics.studentized_range import tukey_multipliers, tukey_p_values
from cytepool.stats.partition.covariate_correlation import canonical_correlations, largest_correlation
from cytepool.stats.partition.intervals import FractionIntervals, variance_fraction_intervals
from cytepool.stats.partition.variance_partition import VarianceFractions, variance_fractions
from cytepool.stats.samples.diagnostics import (
    OutlierScores,
    component_associations,
    outlier_scores,
    small_libraries,
)
from cytepool.stats.samples.ordination import (
    Ordination,
    PrincipalCoordinates,
    multidimensional_scaling,
    principal_components,
    principal_coordinates,
)
from cytepool.stats.sandwich.robust_tests import Sandwich
from cytepool.stats.weights.precision_weights import (
    MeanVarianceTrend,
    VoomResult,
    voom,
    weights_from_fits,
)
from cytepool.stats.weights.proportions import LogRatios, centred_log_ratios
from cytepool.stats.weights.sample_weights import array_weights, voom_with_quality_weights
from cytepool.stats.weights.voom_fit import VoomFit, voom_linear_model
from cytepool.stats.weights.vooma import VoomaResult, vooma

__all__ = [
    "MODERATIONS",
    "MULTIVARIATE_METHODS",
    "AnovaTest",
    "BlockCorrelation",
    "CenteredFactors",
    "CombinedTTests",
    "CompetitiveTests",
    "ContrastPrior",
    "Design",
    "ExpressionShares",
    "FTests",
    "FixedEffectTests",
    "FractionIntervals",
    "JointCovariance",
    "LinearModelFit",
    "LinearTests",
    "LogRatios",
    "MeanVarianceTrend",
    "MixedModelEstimates",
    "MixedModelFit",
    "ModeratedFixedEffectTests",
    "ModeratedTests",
    "MultivariateTests",
    "Ordination",
    "OutlierScores",
    "PooledEstimates",
    "PrincipalCoordinates",
    "Prior",
    "RobustFit",
    "RotationTests",
    "Sandwich",
    "TreatTests",
    "VarianceFractions",
    "VariancePrior",
    "VoomFit",
    "VoomResult",
    "VoomaResult",
    "adjust_p_values",
    "anova_test",
    "array_weights",
    "average_log_cpm",
    "average_replicates",
    "batch_effects",
    "camera_tests",
    "canonical_correlations",
    "centered_factors",
    "centred_log_ratios",
    "competitive_tests",
    "component_associations",
    "confidence_limits",
    "contrast_estimates",
    "contrast_prior",
    "cpm",
    "cyclic_loess_normalize",
    "decide_tests",
    "deviations",
    "duplicate_correlation",
    "expression_shares",
    "f_tests",
    "f_tests_from_t",
    "filter_by_expression",
    "filter_by_pooled_count",
    "fit_linear_model",
    "fit_mixed_model",
    "fit_mixed_model_means",
    "fit_robust_model",
    "fixed_effect_tests",
    "fry_tests",
    "kenward_roger_is_within_limit",
    "largest_correlation",
    "limma_fry_tests",
    "linear_predictions",
    "linear_residuals",
    "linear_tests",
    "log_cpm",
    "mixed_model_at",
    "mixed_model_intervals",
    "moderated_fixed_effect_tests",
    "moderated_statistics",
    "moderated_t_tests",
    "multidimensional_scaling",
    "multivariate_tests",
    "normalization_factors",
    "outlier_scores",
    "pearson_residuals",
    "pool_estimates",
    "pooled_df",
    "principal_components",
    "principal_coordinates",
    "quantile_normalize",
    "random_effects",
    "require_mixed_model_limits",
    "scale_normalize",
    "significant_tests",
    "simulate_responses",
    "small_libraries",
    "squeeze_variances",
    "sum_replicates",
    "term_effects",
    "total_counts",
    "treat_tests",
    "tukey_multipliers",
    "tukey_p_values",
    "unweighted_covariance",
    "variance_fraction_intervals",
    "variance_fractions",
    "variance_prior",
    "voom",
    "voom_linear_model",
    "voom_with_dream_weights",
    "voom_with_quality_weights",
    "vooma",
    "weights_from_fits",
    "z_scores",
    "zenith_tests",
]
