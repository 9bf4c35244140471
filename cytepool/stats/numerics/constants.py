"""R's conventions and our own, named in one place.

They are not options. Code reads them as `constants.NAME` when it runs, so that a test can patch one
and see the parity suite notice.
"""

SATTERTHWAITE_FROM_SAMPLES = 20
"""With `ddf="adaptive"`, fewer samples than this get Kenward and Roger's method."""

KENWARD_ROGER_MAX_CONDITION = 1e6
"""A feature whose adjusted covariance has a larger condition number falls back to Satterthwaite."""

KENWARD_ROGER_SINGULAR_INFORMATION = 1e-10
"""An information matrix with an eigenvalue this small gets a pseudo-inverse, as in pbkrtest."""

SATTERTHWAITE_SINGULAR_HESSIAN = 1e-8
"""Directions in which the criterion curves less than this are left out of the df, as in lmerTest."""

MAX_COEFFICIENT_CONDITION = 1e8
"""A feature whose coefficients' correlation matrix has a larger condition number is flagged."""

BOUNDARY_RATIO = 1e-4
"""A random effect with a smaller standard deviation, relative to the residual's, counts as zero."""

ROUNDING = 1e-12
"""Residuals this small, relative to the values, are rounding."""

MIN_PRIOR_FEATURES = 3
"""With fewer features there is no prior: its degrees of freedom are 0."""

MOMENT_VARIANCE_FLOOR = 1e-5
"""The moment estimator raises variances to this multiple of their median."""

VARIANCE_FLOOR = 1e-12
"""The robust moment estimator and the likelihood estimator raise variances to this multiple."""

MIN_INFORMATIVE_DF = 0.01
"""A variance on fewer degrees of freedom has no weight in the likelihood estimator."""

PRIOR_DF_SEARCH = (0.5, 0.9998)
"""The range of d0 / (d0 + 2) in which the likelihood estimator looks for the prior's df."""

PRIOR_TREND_FEATURES = 500
"""The likelihood estimator's trend has a span of 1 up to this many features."""

OUTLIER_FDR = 0.3
"""The robust likelihood estimator down-weights variances whose adjusted p-value is at most this."""

ROBUST_TREND_SPAN = 0.4
"""The LOWESS span of the robust moment estimator's trend."""

CONTRAST_TREND_FEATURES = 50
"""With fewer features the prior of a contrast's variance has no trend, which would follow their noise."""

CONTRAST_PRIOR_DF_PER_FEATURE = 0.25
"""The most df that the prior of a contrast's variance gets from a feature: few cannot fix it exactly."""

VOOM_LOWEST_QUANTILE = 0.01
"""With the correction of low counts, voom's trend stays above this quantile of its points."""

LOW_COUNT, LOW_COUNT_SHARE = 10.0, 0.2
"""A study has low counts if over this share of its genes have a geometric mean count below this one."""

FIRST_STRATUM, STRATUM_GROWTH = 300, 3
"""With low counts, so many of the highest genes share a prior. Each next stratum ends at thrice the rank."""

UNEVEN_GROUPS, SKEWED_PRIOR_DF = 6.0, 40.0
"""With low counts, a design whose groups differ by this factor in their depth gets at most these df."""

SANDWICH_LOW_COUNT_PRIOR_DF = 10.0
"""The most prior df of a sandwich variance of low counts, whose skewness unequal variances do not cancel."""

LEAST_VARIANCE_SHARE = 0.05
"""Freeing a contrast's variance from the bound at zero leaves at least this share of it."""

NORMAL_LODS_PRIOR_DF = 1e6
"""With more prior degrees of freedom, the B-statistic takes its limit for normal statistics."""

CONTRAST_RANK_TOLERANCE = 1e-8
"""An F-test ignores directions of its contrasts whose eigenvalue is below this share of the largest."""

EQUAL_DF_TOLERANCE = 1e-8
"""An F-test whose components' df differ by less has their mean as its df, as in lmerTest."""

VOOM_PRIOR_COUNT = 0.5
"""Added to every count before its logarithm is taken. Library sizes get twice as much."""

VOOM_FULL_SPAN_FEATURES = 50
"""voom's default span is 1 up to this many features, and shrinks beyond."""

VOOM_MOST_DEPTH_BIAS = 1.0
"""Past this value of the measure in `biasing_factors`, the bias can be over a fifth of a standard error."""

LEAST_DEPTH_EFFECT = 2.0
"""A term's groups differ in depth if it explains over the square of this of the log sizes' squares."""

VOOM_DEPTH_TOLERANCE = 0.25
"""The correction for depth is this much smaller in log2, so libraries within about 8-fold get none."""

TMM_LOG_RATIO_TRIM = 0.3
"""The share of log-ratios that TMM drops from each tail."""

TMM_ABUNDANCE_TRIM = 0.05
"""The share of abundances that TMM drops from each tail."""

CORRELATION_TRIM = 0.15
"""The share of features that the consensus correlation drops from each tail."""

CORRELATION_MARGIN = 0.01
"""A feature's block correlation stays this far inside the range that its blocks allow."""

SAMPLE_WEIGHT_PRIOR_FEATURES = 10
"""Sample quality weights are drawn towards 1 as if by this many features."""

DREAMLET_MIN_SAMPLES = 4
"""A cell type with fewer usable samples is left out of the analysis of a cube."""

REDUNDANT_COVARIATE = 1e-3
"""In a cube, a covariate whose correlation with an earlier one is this near 1 or -1 is dropped."""

CAMERA_VARIANCE_FLOOR = 1e-8
"""camera raises a residual variance to this before it scales the residuals by it."""

FRY_ROBUST_DF_SHARE = 0.92
"""fry's variance without the largest effect counts as this share of the residual degrees of freedom."""

FRY_QUADRATURE_POINTS = 128
"""The Gauss-Legendre points with which fry finds the expected size of the largest effect."""

CRUMBLR_PSEUDOCOUNT = 0.5
"""Added to every number of cells before its logarithm is taken."""

CRUMBLR_WEIGHT_QUANTILE = 0.05
"""A cell type's weights are divided by this quantile of them."""

CRUMBLR_MAX_WEIGHT = 5.0
"""And then capped at this."""

MULTIVARIATE_SHRINKAGE = 0.01
"""The share by which `mvTest` draws the correlations of several features' estimates towards zero."""

MULTIVARIATE_NULL_DRAWS = 10_000
"""The draws from which it learns the null distribution of a shared effect."""

SANDWICH_CLUSTERS = 6
"""A grouping factor with fewer levels forms the sandwich's clusters only if no factor has more."""

SANDWICH_LEAST_RESIDUAL = 0.25
"""A fixed factor forms them only if its levels' residuals keep this share of the contrast's variance."""

SANDWICH_OUTER_EFFECTS = 30
"""A second grouping factor forms clusters too only if the other terms have at most so many effects."""

SANDWICH_MOST_EFFECTS = 1_000
"""A model with more random effects than this outside the clusters is fitted, but not checked."""

SANDWICH_TOLERANCE = 1.05
"""A model fails the check if the sandwich variance is on average over so many times its own."""

SANDWICH_STANDARD_ERRORS = 2.5
"""The excess must be so many standard errors, so that random halves of the features agree on it."""

SANDWICH_TAIL = 0.01
"""A model also fails if over twice this share of the features have a ratio in this upper tail."""

SANDWICH_LEAST_REST = 0.2
"""What is left of a variance without the sandwich's part counts as at least this share of its prior."""
