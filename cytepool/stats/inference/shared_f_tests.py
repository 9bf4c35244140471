"""limma's own F-test, in which all features are taken to share the correlations of their estimates."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Flags, Floats, Frozen, read_only
from cytepool.errors import InputError
from cytepool.runtime.threads import serial_blas
from cytepool.stats.inference.joint_tests import nested_calls
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.distributions import f_quantile, f_tail
from cytepool.stats.numerics.validation import real_array


@dataclass(frozen=True, eq=False)
class SharedFTests(Frozen):
    """For each feature, the test that all contrasts are zero.

    Attributes:
        t: (n_features, n_contrasts) the t-statistics that were combined.
        statistic: (n_features,) F = t' R^+ t / df1, for the correlation matrix R.
        df1: The rank of R.
        df2: (n_features,) the denominator degrees of freedom.
        eigenvalues: (df1,) those of R that are not zero.
        vectors: (n_contrasts, df1) their eigenvectors.
    """

    t: Floats
    statistic: Floats
    df1: int
    df2: Floats
    eigenvalues: Floats = field(repr=False)
    vectors: Floats = field(repr=False)

    @cached_property
    def p_value(self) -> Floats:
        """(n_features,) the p-values."""
        return read_only(f_tail(self.statistic, self.df1, self.df2))


@serial_blas()
def f_tests_from_t(t: ArrayLike, covariance: ArrayLike, df: ArrayLike) -> SharedFTests:
    """Combine t-statistics whose correlations all features share, as the F-test of limma's `eBayes` does.

    Args:
        t: (n_features, n_contrasts) t-statistics. A feature with a missing one has no test.
        covariance: (n_contrasts, n_contrasts) that of the estimates, on any scale.
        df: The denominator degrees of freedom: one number, or one for each feature.

    Returns:
        The F-tests.

    >>> f_tests_from_t([[3.0, 4.0]], np.eye(2), 10).statistic
    array([12.5])
    """
    t, covariance = real_array(t, "t"), real_array(covariance, "covariance")
    if t.ndim != 2 or covariance.shape != t.shape[1:] * 2 or not (np.diagonal(covariance) > 0).all():
        raise InputError(
            f"covariance must have a positive variance for each contrast of t, whose shape is {t.shape}"
        )
    errors = np.sqrt(np.diagonal(covariance))
    eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(errors, errors))
    kept = eigenvalues > constants.CONTRAST_RANK_TOLERANCE * eigenvalues[-1]
    eigenvalues, vectors = eigenvalues[kept], vectors[:, kept]
    statistic = np.square(t @ vectors) @ (1 / eigenvalues) / len(eigenvalues)
    return SharedFTests(
        t, statistic, len(eigenvalues), real_array(df, "df") + np.zeros(len(t)), eigenvalues, vectors
    )


def shared_nested_f_calls(joint: SharedFTests, selected: Flags, level: float) -> Flags:
    """`nested_f_calls` under the shared correlations."""
    calls, (df, which) = (
        np.zeros(joint.t.shape, dtype=bool),
        np.unique(joint.df2[selected], return_inverse=True),
    )
    critical = f_quantile(np.log(level), joint.df1, df)[which]
    calls[selected] = nested_calls(joint.t[selected], joint.eigenvalues[None], joint.vectors[None], critical)
    return calls
