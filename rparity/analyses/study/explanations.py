"""The deliberate differences that can explain a gene of a study. `rparity differences` describes each."""

from enum import StrEnum


class Explanation(StrEnum):
    """Their names."""

    TRUE_OPTIMUM = "true-optimum"
    WARNING_DROPS_GENE = "warning-drops-gene"
    SMALL_VARIANCE = "small-variance"
    PARTITION_MISSING_VALUES = "partition-missing-values"
    EXACT_FIT = "exact-fit"
    UNIDENTIFIED_VARIANCES = "unidentified-variances"
    EXACT_DERIVATIVES = "exact-derivatives"
    ROUNDED_TUKEY_DF = "rounded-tukey-df"
    EXACT_PROFILE = "exact-profile"
    ANOVA_HYPOTHESES = "anova-hypotheses"
    EMPTY_CELL_PREDICTION = "empty-cell-prediction"
    EXACT_CONDITION_NUMBER = "exact-condition-number"
    EIGENVALUE_BOUND = "eigenvalue-bound"
    EXACT_RESIDUAL_DF = "exact-residual-df"
    EXACT_CONTRASTS = "exact-contrasts"
    ESTIMABLE_CONTRASTS = "estimable-contrasts"
    CONFIDENCE_INTERVAL_DF = "confidence-interval-df"
    F_TEST_DF = "f-test-df"
    F_TEST_INTERCEPT = "f-test-intercept"
    Z_BEYOND_FLOOR = "z-beyond-floor"
    SLOPE_VARIANCE_FRACTION = "slope-variance-fraction"
    ANNOTATION_SHIFT = "annotation-shift"
    SINGLE_GENE_ERROR = "single-gene-error"
    LEVERAGE_MISSING_VALUES = "leverage-missing-values"
    SYMMETRIC_COVARIANCE = "symmetric-covariance"
    SMALL_SIDAK = "small-sidak"
    LARGE_SET_TEST = "large-set-test"
    RANDOM_DRAWS = "random-draws"
    BOOTSTRAP_WEIGHTS = "bootstrap-weights"
    OLDER_LIMMA = "older-limma"
    NO_RESIDUAL_DF = "no-residual-df"
    FILTERED_CONFIDENCE_LIMITS = "filtered-confidence-limits"
    QUANTILE_TIE_ORDER = "quantile-tie-order"
    FIRST_GENE_AVERAGE = "first-gene-average"
    RANK_P_VALUE_CAP = "rank-p-value-cap"
    SMALL_SET_MIXED_TEST = "small-set-mixed-test"


DROPS = (Explanation.WARNING_DROPS_GENE, Explanation.SMALL_VARIANCE, Explanation.PARTITION_MISSING_VALUES)
"""These change no other gene, because both sides go on with the genes that R kept."""
