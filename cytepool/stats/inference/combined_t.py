"""F-tests from t-statistics and their correlations alone, as limma and dream compute them from a fit."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Flags, Floats, Frozen, read_only
from cytepool.errors import InputError
from cytepool.runtime.threads import serial_blas
from cytepool.stats.inference.denominator_df import combined_df
from cytepool.stats.inference.joint_tests import mean_square, nested_calls, standardized_f
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.distributions import f_quantile, f_tail
from cytepool.stats.numerics.validation import real_array


@dataclass(frozen=True, eq=False)
class CombinedTTests(Frozen):
    """For each feature, the test that all contrasts are zero.

    Attributes:
        t: (n_features, n_contrasts) the t-statistics that were combined.
        df1: The rank of their correlation matrix R.
        df2: (n_features,) the denominator degrees of freedom.
        eigenvalues: (n_features, df1) those of R that are not zero, or one row if all features share R.
        vectors: (n_features, n_contrasts, df1) their eigenvectors.
    """

    t: Floats
    df1: int
    df2: Floats
    eigenvalues: Floats = field(repr=False)
    vectors: Floats = field(repr=False)

    @cached_property
    @serial_blas()
    def statistic(self) -> Floats:
        """(n_features,) F = t' R^+ t / df1."""
        return read_only(mean_square(self.t, self.eigenvalues, self.vectors))

    @cached_property
    def standardized(self) -> Floats:
        """(n_features,) the F-statistics on infinite denominator df with the same p-values: F.std."""
        return read_only(standardized_f(self.statistic, self.df1, self.df2, self.p_value))

    @cached_property
    def p_value(self) -> Floats:
        """(n_features,) the p-values."""
        return read_only(f_tail(self.statistic, self.df1, self.df2))


@serial_blas()
def f_tests_from_t(t: ArrayLike, covariance: ArrayLike, df: ArrayLike) -> CombinedTTests:
    """Combine each feature's t-statistics, as the F-test of limma's `eBayes` does.

    Args:
        t: (n_features, n_contrasts) t-statistics. A feature with a missing one has no test.
        covariance: (n_contrasts, n_contrasts) that of the estimates, on any scale. Or one such matrix for
            each feature.
        df: The denominator degrees of freedom: one number, or one for each feature. A row of several for
            each feature, as `FTests.component_df`, is combined into one.

    Returns:
        The F-tests.

    >>> f_tests_from_t([[3.0, 4.0]], np.eye(2), 10).statistic
    array([12.5])
    """
    t = real_array(t, "t").copy("K")
    covariance, df = real_array(covariance, "covariance"), real_array(df, "df")
    stack = covariance[None] if covariance.ndim == 2 else covariance
    variances = np.diagonal(stack, axis1=1, axis2=2)
    if t.ndim != 2 or stack.shape[1:] != t.shape[1:] * 2 or (variances <= 0).any():
        raise InputError(
            "t must have a row for each gene and a column for each contrast, and covariance a positive "
            f"variance for each contrast. Their shapes are {t.shape} and {covariance.shape}"
        )
    correlation = stack / np.sqrt(variances[:, :, None] * variances[:, None, :])
    is_known = np.isfinite(correlation).all(axis=(1, 2))
    eigenvalues, vectors = np.full(variances.shape, np.nan), np.full(stack.shape, np.nan)
    eigenvalues[is_known], vectors[is_known] = np.linalg.eigh(correlation[is_known])
    ranks = (eigenvalues > constants.CONTRAST_RANK_TOLERANCE * eigenvalues[:, -1:]).sum(axis=1)
    rank = int(ranks.max(initial=1))
    eigenvalues, vectors = eigenvalues[:, -rank:], vectors[:, :, -rank:]
    df2 = combined_df(df) if df.ndim == 2 else df + np.zeros(len(t))
    return CombinedTTests(t, rank, df2, eigenvalues, vectors)


def combined_nested_calls(joint: CombinedTTests, selected: Flags, level: float) -> Flags:
    """`nested_f_calls` of these tests."""
    calls = np.zeros(joint.t.shape, dtype=bool)
    df, which = np.unique(joint.df2[selected], return_inverse=True)
    critical = f_quantile(np.log(level), joint.df1, df)[which]
    eigenvalues, vectors = (
        each[selected] if len(each) > 1 else each for each in (joint.eigenvalues, joint.vectors)
    )
    calls[selected] = nested_calls(joint.t[selected], eigenvalues, vectors, critical)
    return calls
