"""R's conventions, named in one place.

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
