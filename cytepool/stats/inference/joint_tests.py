"""F-tests of several contrasts at once, for linear and mixed models, moderated or not."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cytepool.arrays import Flags, Floats, Frozen, read_only
from cytepool.formula import independent_columns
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
        component_df: (n_features, df1) those of the uncorrelated components that `df2` comes from, before the
            prior's are added. Only several contrasts of a mixed model have them, without a `contrast_prior`.
    """

    tests: Tests
    t: Floats
    statistic: Floats
    df1: int
    df2: Floats
    _basis_covariance: Floats | None = field(default=None, repr=False)
    component_df: Floats | None = field(default=None, repr=False)

    @cached_property
    def covariance(self) -> Floats | None:
        """(n_features, n_contrasts, n_contrasts) the moderated covariance behind `t` and R.

        It is None unless the prior was a `contrast_prior`: R is then that of `tests`.
        """
        own, loadings = self._basis_covariance, _basis(self.tests).loadings
        return own if own is None or loadings is None else read_only(loadings @ own @ loadings.T)

    @cached_property
    def p_value(self) -> Floats:
        """(n_features,) the p-values."""
        return read_only(f_tail(self.statistic, self.df1, self.df2))

    @cached_property
    def standardized(self) -> Floats:
        """(n_features,) the F-statistics on infinite denominator df with the same p-values: F.std."""
        return read_only(standardized_f(self.statistic, self.df1, self.df2, self.p_value))


def standardized_f(statistic: Floats, df1: int, df2: Floats, p_value: Floats) -> Floats:
    """The F-statistics on infinite denominator df that have these tests' p-values."""
    return f_quantile(log_f_tail(statistic, df1, df2, p_value), df1, np.inf)


class _Basis(NamedTuple):
    """The tests of r independent contrasts, and the (c, r) combinations of them that give all c.

    `loadings` is None if the contrasts were independent already.
    """

    tests: Tests
    loadings: Floats | None

    def variances(self, covariance: Floats) -> Floats:
        """(g, c) the variances of all contrasts, from the (g, r, r) covariance of the independent ones."""
        if self.loadings is None:
            return np.einsum("gcc->gc", covariance)
        return np.array([(self.loadings @ each * self.loadings).sum(axis=1) for each in covariance]).reshape(
            len(covariance), len(self.loadings)
        )


def _basis(tests: Tests) -> _Basis:
    """No matrix is made of all pairs of contrasts: the 1,770 pairs of 60 levels have a basis of 59."""
    scaled = (tests.contrasts / np.linalg.norm(tests.fit.design.matrix, axis=0)).T
    kept = independent_columns(scaled)
    if len(kept) == len(tests.contrasts):
        return _Basis(tests, None)
    values = {each.name: getattr(tests, each.name) for each in fields(tests)}
    chosen = {
        name: each[:, kept] for name, each in values.items() if getattr(each, "shape", 0) == tests.t.shape
    }
    chosen["contrasts"] = tests.contrasts[kept]
    chosen["contrast_names"] = tuple(tests.contrast_names[place] for place in kept)
    lengths = np.linalg.norm(scaled[:, kept], axis=0)
    loadings = np.linalg.lstsq(scaled[:, kept] / lengths, scaled, rcond=None)[0].T / lengths
    return _Basis(replace(tests, **chosen), loadings)


def hypothesis_rank(tests: Tests) -> int:
    """The number of linearly independent contrasts, whatever their scale and the covariates' units."""
    contrasts = tests.contrasts / np.linalg.norm(tests.fit.design.matrix, axis=0)
    singular = np.linalg.svd(contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True), compute_uv=False)
    return int((singular**2 > constants.CONTRAST_RANK_TOLERANCE * singular[0] ** 2).sum())


def _block_size(basis: _Basis) -> int:
    tests, n_loadings = basis.tests, 0 if basis.loadings is None else basis.loadings.size
    matrices = 4 + (tests.fit.variance_components.shape[1] if isinstance(tests, FixedEffectTests) else 0)
    return max(1, _BLOCK_ENTRIES // (matrices * max(tests.contrasts.shape) ** 2 + n_loadings))


def _covariances(tests: Tests, block: slice, kept: Flags) -> list[Floats]:
    """The contrasts' covariance up to a factor and, for a mixed model, the arrays that their df come from."""
    if isinstance(tests, FixedEffectTests):
        return [array[kept] for array in tests.covariances(block)[:4]]
    return [tests.unscaled_covariance_of(block)[kept]]


def _components(basis: _Basis, covariance: Floats, rank: int) -> tuple[Floats, Floats, Floats]:
    """The largest eigenvalues of the correlation matrix of all contrasts, and its eigenvectors.

    Third come the eigenvectors as combinations of the basis, whose `covariance` is given.
    """
    if basis.loadings is None:
        errors = np.sqrt(basis.variances(covariance))[:, :, None]
        eigenvalues, vectors = np.linalg.eigh(covariance / (errors * errors.swapaxes(1, 2)))
        return eigenvalues[:, -rank:], vectors[:, :, -rank:], vectors[:, :, -rank:] / errors
    # The correlation matrix is B B' for a (c, r) matrix B, and has the eigenvalues of the small B'B.
    root = basis.loadings @ np.linalg.cholesky(covariance)
    errors = np.linalg.norm(root, axis=2, keepdims=True)
    root /= errors
    eigenvalues, small = np.linalg.eigh(root.swapaxes(1, 2) @ root)
    vectors = root @ (small[:, :, -rank:] / np.sqrt(eigenvalues[:, None, -rank:]))
    return eigenvalues[:, -rank:], vectors, basis.loadings.T @ (vectors / errors)


def mean_square(t: Floats, eigenvalues: Floats, vectors: Floats) -> Floats:
    """F: the mean square of the uncorrelated components of (g, c) t-statistics."""
    components = t @ vectors[0] if len(vectors) < len(t) else np.einsum("gc,gcr->gr", t, vectors)
    return np.einsum("gr,gr,gr->g", components, components, 1 / eigenvalues) / eigenvalues.shape[1]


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

    Returns:
        Each feature's F `statistic`, its degrees of freedom `df1` and `df2`, and its `p_value`.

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
        rank, basis = hypothesis_rank(tests), _basis(tests)
        assert isinstance(basis.tests, FixedEffectTests)
        size = _block_size(_Basis(basis.tests, None))
        statistic, df2, covariance = moderated_hypothesis(basis.tests, prior, rank, size, n_threads)
        t = tests.estimate / np.sqrt(basis.variances(covariance))
        return FTests(tests, t, statistic, rank, df2, covariance)
    t, df, prior_df = tests.t, tests.df, np.zeros(len(tests.t))
    if prior is not None:
        moderated = moderated_t_tests(tests, prior, n_threads=n_threads)
        t, df, prior_df = moderated.t, moderated.df_total, prior_df + moderated.prior.prior_df
    if t.shape[1] == 1:
        return FTests(tests, t, t[:, 0] ** 2, 1, df[:, 0])
    rank, basis, tested = hypothesis_rank(tests), _basis(tests), np.isfinite(t.sum(axis=1))
    statistic, df2 = np.full(len(t), np.nan), np.where(tested, tests.df[:, 0] + prior_df, np.nan)
    components = np.full((len(t), rank), np.nan) if isinstance(tests, FixedEffectTests) else None

    def work(block: slice) -> None:
        kept = tested[block]
        covariance, *df_arrays = _covariances(basis.tests, block, kept)
        eigenvalues, vectors, combinations = _components(basis, covariance, rank)
        statistic[block][kept] = mean_square(t[block][kept], eigenvalues, vectors)
        if components is not None:
            components[block][kept] = own = component_df(combinations, eigenvalues, *df_arrays)
            df2[block][kept] = combined_df(own + prior_df[block][kept, None])

    for_blocks(work, len(t), _block_size(basis), n_threads)
    return FTests(tests, t, statistic, rank, df2, component_df=components)


@serial_blas()
def nested_f_calls(joint: FTests, selected: Flags, level: float) -> Flags:
    """Which contrasts of the selected features are significant by nested F-tests (Michaud et al. 2008).

    One is if every larger t-statistic is, and F stays significant with those cut down to its size.
    """
    calls, basis = np.zeros(joint.t.shape, dtype=bool), _basis(joint.tests)

    def work(block: slice) -> None:
        kept = selected[block]
        own = joint._basis_covariance
        covariance = _covariances(basis.tests, block, kept)[0] if own is None else own[block][kept]
        eigenvalues, vectors, _ = _components(basis, covariance, joint.df1)
        critical = f_quantile(np.log(level), joint.df1, joint.df2[block][kept])
        calls[block][kept] = nested_calls(joint.t[block][kept], eigenvalues, vectors, critical)

    for_blocks(work, len(calls), _block_size(basis), 1)
    return calls


def nested_calls(t: Floats, eigenvalues: Floats, vectors: Floats, critical: Floats) -> Flags:
    """The calls of (g, c) t-statistics, from their correlations' components and the critical values of F."""
    passing, smallest = np.ones(len(t), dtype=bool), np.full(len(t), np.inf)
    for cap in np.sort(np.abs(t), axis=1).T[::-1]:
        passing &= mean_square(np.clip(t, -cap[:, None], cap[:, None]), eigenvalues, vectors) > critical
        smallest[passing] = cap[passing]
    return np.abs(t) >= smallest[:, None]
