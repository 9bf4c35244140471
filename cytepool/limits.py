"""Sizes past which cytepool refuses a job with a `LimitError`, before doing any of it."""

FORMULA_LENGTH = 10_000
"""Characters in a formula or a contrast."""

FORMULA_NESTING = 50
"""Depth of brackets, calls and operators in a formula or a contrast."""

FIXED_COLUMNS = 2_000
"""Terms of an expanded formula, and columns of its model matrix."""

DENSE_RANDOM_EFFECTS = 5_000
"""Random effects that crossed terms link to each other, at most all but those of the largest factor."""

DENSE_BLOCK_NUMBERS = 125_000_000
"""Those effects squared x (variance parameters + 2). At the limit a fit needs 1 to 8 GB of memory."""

VARIANCE_PARAMETERS = 100
"""Variances and covariances of the random effects."""

KENWARD_ROGER_SIZE = 2_000
"""Coefficients times variance parameters in a Kenward-Roger test. Its samples are not limited."""

MIXED_COVARIANCE_NUMBERS = 1_000_000_000
"""Genes x coefficients^2 x (variance parameters + 2) in a mixed-model fit. At the limit it keeps 4 GB."""

TERM_PRODUCTS = 200_000
"""Products of terms formed while a formula is expanded."""

BASIS_COLUMNS = 90
"""Degree of a polynomial, df of a spline, and polynomial contrasts of an ordered factor."""

INTERACTION_VARIABLES = 10
"""Variables in one interaction of a model whose terms are tested or removed."""

GRID_POINTS = 5_000
"""Marginal means, or pairs of levels, that are asked for at once."""

ANNDATA_VALUES = 400_000_000
"""Samples times genes of an AnnData that is analysed as a bulk study, and so made dense."""

QUALITY_WEIGHT_SAMPLES = 2_000
"""Samples whose quality weights are estimated, which takes a matrix of samples by samples."""

JOINT_COVARIANCE_ROWS = 10_000
"""Estimates of several genes whose covariance is formed, by `vcov` or for one set of `mvTest`."""
