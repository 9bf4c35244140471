"""F-tests of several contrasts at once, for linear and mixed models, moderated or not."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cytepool.arrays import Flags, Floats, Frozen, read_only
from cytepool.runtime.threads import for_blocks, serial_blas
from cytepool.stats.inference.denominator_df import combined_df, component_df
from cytepool.stats.inference.shared_directions import moderated_hypothesis
from cytepool.stats.mixed_models import FixedEffectTests
from cytepool.stats.moderation.fit_priors import ContrastPrior, Prior
from cytepool.stats.moderation.moderated_tests import (
    Tests,
    moderated_t_tests,
    require_prior_of,
    require_tests,
)
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.distributions import f_quantile, f_tail, log_f_tail

_BLOCK_ENTRIES = 2**19
"""Roughly the numbers in one block's stack of covariance matrices and their derivatives."""


@dataclass(frozen=True, eq=False)
class FTests(Frozen):
    """For each feature, the test that all contrasts are zero. A feature without a fit is NaN.

    `p_value` and `standardized` are computed when first read.

    Attributes:
        tests: The unmoderated tests of the contrasts.
        t: (n_features, n_contrasts) the t-statistics that were combined, moderated if there was a prior.
        statistic: (n_features,) F = t' R^+ t / df1, for the correlation matrix R of the estimates.
        df1: The number of linearly independent contrasts.
        df2: (n_features,) the denominator degrees of freedom.
        covariance: (n_features, n_contrasts, n_contrasts) the moderated covariance behind `t` and R, under
            `contrast_prior`. Otherwise None: R is that of `tests`.
    """

    tests: Tests
    t: Floats
    statistic: Floats
    df1: int
    df2: Floats
    covariance: Floats | None = field(default=None, repr=False)

    @cached_property
    def p_value(self) -> Floats:
        """(n_features,) the p-values."""
        return read_only(f_tail(self.statistic, self.df1, self.df2))

    @cached_property
    def standardized(self) -> Floats:
        """(n_features,) the F-statistics on infinite denominator df with the same p-values: F.std."""
        return read_only(
            f_quantile(log_f_tail(self.statistic, self.df1, self.df2, self.p_value), self.df1, np.inf)
        )


def _rank(tests: Tests) -> int:
    """The number of linearly independent contrasts, whatever their scale and the covariates' units."""
    contrasts = tests.contrasts / np.linalg.norm(tests.fit.design.matrix, axis=0)
    singular = np.linalg.svd(contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True), compute_uv=False)
    return int((singular**2 > constants.CONTRAST_RANK_TOLERANCE * singular[0] ** 2).sum())


def _block_size(tests: Tests) -> int:
    matrices = 4 + (tests.fit.variance_components.shape[1] if isinstance(tests, FixedEffectTests) else 0)
    return max(1, _BLOCK_ENTRIES // (matrices * max(tests.contrasts.shape) ** 2))


def _covariances(tests: Tests, block: slice, kept: Flags) -> list[Floats]:
    """The contrasts' covariance and, for a mixed model, the three arrays that their df come from."""
    arrays = (
        tests.covariances(block)[:4] if isinstance(tests, FixedEffectTests) else (tests.covariance_of(block),)
    )
    return [array[kept] for array in arrays]


def _components(covariance: Floats, rank: int) -> tuple[Floats, Floats, Floats]:
    """The largest eigenvalues of each correlation matrix, their eigenvectors, and the standard errors."""
    errors = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    eigenvalues, vectors = np.linalg.eigh(covariance / (errors[:, :, None] * errors[:, None, :]))
    return eigenvalues[:, -rank:], vectors[:, :, -rank:], errors


def _mean_square(t: Floats, eigenvalues: Floats, vectors: Floats) -> Floats:
    return (np.einsum("gc,gcr->gr", t, vectors) ** 2 / eigenvalues).mean(axis=1)


@serial_blas()
def f_tests(tests: Tests, prior: Prior | None = None, *, n_threads: int | None = None) -> FTests:
    """Test all the contrasts of `tests` at once. With one contrast, this is its t-test.

    A linear model's denominator df are the residual df plus the prior's, as in limma. In a mixed model each
    feature has its own, from the df of the uncorrelated components of its contrasts, each plus the prior's.
    They do not depend on the order of the features or of the contrasts. Under `contrast_prior` the
    components are directions that all features share, each with its own prior, and any contrasts that
    spell the same hypothesis give the same test.

    Args:
        tests: From `linear_tests` or `fixed_effect_tests`.
        prior: `variance_prior` or `contrast_prior` of their fit, or None for unmoderated tests.
        n_threads: The most threads to use; None for every core.

    >>> from cytepool.stats import Design, fit_linear_model, linear_tests
    >>> design = Design.from_matrix(np.repeat(np.eye(3), 4, axis=0))
    >>> fit = fit_linear_model(np.random.default_rng(0).normal(size=(12, 2)), design)
    >>> joint = f_tests(linear_tests(fit, ["x1 - x2", "x2 - x3", "x3 - x1"]))
    >>> joint.df1, joint.df2
    (2, array([9., 9.]))
    """
    require_tests(tests)
    if prior is not None:
        require_prior_of(tests, prior)
    if isinstance(prior, ContrastPrior) and isinstance(tests, FixedEffectTests) and len(tests.contrasts) > 1:
        rank = _rank(tests)
        statistic, df2, covariance = moderated_hypothesis(tests, prior, rank, _block_size(tests), n_threads)
        t = tests.estimate / np.sqrt(np.einsum("gcc->gc", covariance))
        return FTests(tests, t, statistic, rank, df2, covariance)
    t, df, prior_df = tests.t, tests.df, np.zeros(len(tests.t))
    if prior is not None:
        moderated = moderated_t_tests(tests, prior, n_threads=n_threads)
        t, df, prior_df = moderated.t, moderated.df_total, prior_df + moderated.prior.prior_df
    if t.shape[1] == 1:
        return FTests(tests, t, t[:, 0] ** 2, 1, df[:, 0])
    rank, tested = _rank(tests), np.isfinite(t.sum(axis=1))
    statistic, df2 = np.full(len(t), np.nan), np.where(tested, tests.df[:, 0] + prior_df, np.nan)

    def work(block: slice) -> None:
        kept = tested[block]
        covariance, *df_arrays = _covariances(tests, block, kept)
        eigenvalues, vectors, errors = _components(covariance, rank)
        statistic[block][kept] = _mean_square(t[block][kept], eigenvalues, vectors)
        if df_arrays:
            components = component_df(vectors / errors[:, :, None], eigenvalues, *df_arrays)
            df2[block][kept] = combined_df(components + prior_df[block][kept, None])

    for_blocks(work, len(t), _block_size(tests), n_threads)
    return FTests(tests, t, statistic, rank, df2)


@serial_blas()
def nested_f_calls(joint: FTests, selected: Flags, level: float) -> Flags:
    """Which contrasts of the selected features are significant by nested F-tests (Michaud et al. 2008).

    One is if every larger t-statistic is, and F stays significant with those cut down to its size.
    """
    calls = np.zeros(joint.t.shape, dtype=bool)

    def work(block: slice) -> None:
        kept = selected[block]
        t, size = joint.t[block][kept], np.abs(joint.t[block][kept])
        own = joint.covariance
        covariance = _covariances(joint.tests, block, kept)[0] if own is None else own[block][kept]
        eigenvalues, vectors, _ = _components(covariance, joint.df1)
        critical = f_quantile(np.log(level), joint.df1, joint.df2[block][kept])
        passing, smallest = np.ones(len(t), dtype=bool), np.full(len(t), np.inf)
        for cap in np.sort(size, axis=1).T[::-1]:
            passing &= _mean_square(np.clip(t, -cap[:, None], cap[:, None]), eigenvalues, vectors) > critical
            smallest[passing] = cap[passing]
        calls[block][kept] = size >= smallest[:, None]

    for_blocks(work, len(calls), _block_size(joint.tests), 1)
    return calls
