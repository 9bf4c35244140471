"""Sizes past which cytepool refuses a job with a `LimitError`, before doing any of it."""

FORMULA_LENGTH = 10_000
"""Characters in a formula or a contrast."""

FORMULA_NESTING = 50
"""Depth of brackets, calls and operators in a formula or a contrast."""

FIXED_COLUMNS = 2_000
"""Terms of an expanded formula, and columns of its model matrix."""

DENSE_RANDOM_EFFECTS = 2_000
"""Random effects outside the grouping factor that has the most: they share one dense block."""

VARIANCE_PARAMETERS = 100
"""Variances and covariances of the random effects."""

KENWARD_ROGER_SAMPLES = 1_000
"""Samples in a Kenward-Roger test."""

TERM_PRODUCTS = 2_000_000
"""Products of terms formed while a formula is expanded."""

BASIS_COLUMNS = 90
"""Degree of a polynomial, df of a spline, and polynomial contrasts of an ordered factor."""
