"""The F-test of one row of a mixed model's ANOVA table, for one response, as lmerTest makes it."""

from typing import NamedTuple

import numpy as np

from cytepool.arrays import Flags, Floats
from cytepool.runtime.threads import serial_blas
from cytepool.stats.inference.denominator_df import combined_df, component_df
from cytepool.stats.mixed_models import FixedEffectTests
from cytepool.stats.numerics.distributions import f_tail

_BALANCED = 1e-6


class AnovaTest(NamedTuple):
    """F, its numerator and denominator df, its p-value, and F before Kenward and Roger's scaling."""

    statistic: float
    df1: int
    df2: float
    p_value: float
    unscaled: float


@serial_blas()
def anova_test(tests: FixedEffectTests) -> AnovaTest:
    """Test that all the contrasts of the first feature are zero.

    Satterthwaite's df combine those of the eigenvectors of the contrasts' covariance (Fai and Cornelius
    1996). Kenward and Roger's (1997) method scales F too. Where its moments do not exist, as can happen below
    four df, F keeps their covariance and its df are combined in the first way.

    Args:
        tests: From `fixed_effect_tests`, of independent contrasts.

    Returns:
        The test.

    >>> import pandas as pd
    >>> from cytepool.stats import Design, fit_mixed_model, fixed_effect_tests
    >>> samples = pd.DataFrame({"donor": list("aaabbbccc"), "time": list("xyz") * 3})
    >>> design = Design.from_formula("~ time + (1|donor)", samples)
    >>> fit = fit_mixed_model([[1.0], [2], [4], [4], [6], [6], [7], [10], [11]], design)
    >>> found = anova_test(fixed_effect_tests(fit, ["timey", "timez"]))
    >>> round(found.statistic, 3), found.df1, round(found.df2, 3)
    (14.0, 2, 4.0)
    """
    estimate, rank, df = tests.estimate[0], len(tests.contrasts), float(tests.df[0, 0])
    covariance, unadjusted, gradient, parameters, _ = tests.covariances(slice(0, 1))
    errors = np.sqrt(np.diag(covariance[0]))
    t, scaling = estimate / errors, 1.0
    unscaled = float(t @ np.linalg.solve(covariance[0] / np.outer(errors, errors), t)) / rank
    if rank > 1 and np.isfinite(df):
        df = np.nan
        if tests.ddf[0] != "satterthwaite":
            scaling, df = _kenward_roger(np.linalg.solve(unadjusted[0], gradient[0]), parameters[0])
        if not (scaling > 0 and df > 0):
            values, vectors = np.linalg.eigh(covariance)
            components = component_df(vectors, values, unadjusted, gradient, parameters)
            scaling, df = 1.0, float(combined_df(components)[0])
    return AnovaTest(scaling * unscaled, rank, df, float(f_tail(scaling * unscaled, rank, df)), unscaled)


def uncorrelated_contrasts(covariance: Floats, own: Flags, others: Flags) -> Floats:
    """The coefficients `own`, less their regression on the `others`: what they would be without those."""
    rows = np.eye(len(covariance))[own]
    rows[:, others] = -np.linalg.solve(covariance[np.ix_(others, others)], covariance[np.ix_(others, own)]).T
    return rows


def _kenward_roger(slopes: Floats, parameters: Floats) -> tuple[float, float]:
    """The factor on F and the df that match its first two moments, in the paper's symbols.

    `slopes` are the derivatives of the contrasts' covariance, each after that covariance's inverse.
    """
    q, traces = slopes.shape[1], np.einsum("kii->k", slopes)
    a1 = traces @ parameters @ traces
    a2 = (parameters * np.einsum("kij,lji->kl", slopes, slopes)).sum()
    if abs(a1 - q * a2) < _BALANCED * a1:  # One stratum, where F is exact. The general form is 0/0 on 2 df.
        return 1.0, float(2 * q / a2)
    b, g = (a1 + 6 * a2) / (2 * q), ((q + 1) * a1 - (q + 4) * a2) / ((q + 2) * a2)
    c1, c2, c3 = np.array([g, q - g, q + 2 - g]) / (3 * q + 2 * (1 - g))
    rho = ((1 - a2 / q) / (1 - c2 * b)) ** 2 * (1 + c1 * b) / (1 - c3 * b) / q
    df = 4 + (q + 2) / (q * rho - 1)
    return float(df * (1 - a2 / q) / (df - 2)), float(df)
