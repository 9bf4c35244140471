"""Moderated tests that turn to the cluster-robust variance where the model's own is too small."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.runtime.threads import serial_blas
from cytepool.stats.inference.joint_tests import FTests, f_tests, hypothesis_rank
from cytepool.stats.inference.shared_directions import independent_combinations
from cytepool.stats.linear_models.fits import LinearModelFit
from cytepool.stats.mixed_models import MixedModelFit
from cytepool.stats.moderation.fit_priors import Prior
from cytepool.stats.moderation.moderated_tests import ModeratedTests, Tests, moderated_t_tests, require_tests
from cytepool.stats.moderation.priors.squeezing import VariancePrior, squeeze_variances
from cytepool.stats.numerics import constants
from cytepool.stats.sandwich.clusters import clusterings, fixed_clusterings
from cytepool.stats.sandwich.scores import SandwichVariance, WhitenedFit
from cytepool.stats.sandwich.screening import Excess, Screen


class Correction(NamedTuple):
    """What the check did to one contrast.

    Attributes:
        group: The factor whose levels were the clusters, or None if those were the samples.
        error_ratio: The new standard errors over the model's, as a mean over the features.
        df: The median degrees of freedom of the tests.
        model_df: The same for the model's own tests.
    """

    group: str | None
    error_ratio: float
    df: float
    model_df: float


def _column(tests: Tests, k: int) -> Tests:
    """The tests of one contrast, in the features that have a test of it here."""
    return tests if len(tests.contrasts) == 1 else _other(tests, tests.contrasts[k], tests.t[:, k])


def _other(tests: Tests, contrast: Floats, tested: Floats) -> Tests:
    """The tests of another contrast, left out wherever `tested` is NaN."""
    other = tests.with_contrasts(contrast[None])
    return replace(other, standard_error=other.standard_error + 0 * tested[:, None])


def _predicted(variance: Floats, pooled_df: Floats, model: VariancePrior) -> Floats:
    """What the model says of a sandwich variance v without having seen it, up to a trend.

    The model's own variance pools v with a rest, which is independent of v if the model is right. So the
    prediction is the model's prior, times that rest after moderation, to the power that fits best.
    That is 1 for a right model, whose own test then nearly comes back, and 0 if the rest says nothing of v.
    """
    unused = model.df * model.variance - pooled_df * variance
    spare = np.maximum(model.prior_df + model.df - pooled_df, 1)
    rest = 1 + (unused / model.prior_variance - (model.df - pooled_df)) / spare
    x = np.log(np.maximum(rest, constants.SANDWICH_LEAST_REST))
    y = np.log(np.maximum(variance / model.prior_variance, constants.MOMENT_VARIANCE_FLOOR))
    known = np.isfinite(x + y)
    centred = x[known] - x[known].mean()
    power = np.clip(centred @ y[known] / max(centred @ centred, constants.ROUNDING), 0, 1)
    return np.asarray(model.prior_variance * np.exp(power * x))


def _moderated_sandwich(
    excess: Excess, tests: Tests, k: int, model: VariancePrior, error: Floats, df_total: Floats
) -> tuple[VariancePrior, Floats, Floats]:
    """The prior, standard errors and df of contrast k, with its sandwich variances moderated."""
    unscaled = error**2 / model.posterior_variance
    variance, pooled_df = excess.variance / unscaled, np.minimum(excess.df, tests.df[:, k])
    predicted = _predicted(variance, pooled_df, model)
    df = np.maximum(excess.df_share * pooled_df, np.minimum(pooled_df, 1))
    count = int(np.count_nonzero(is_checked := np.isfinite(predicted)))
    most_df = constants.CONTRAST_PRIOR_DF_PER_FEATURE * int(count)
    if model.strata is not None:
        most_df = min(most_df, constants.SANDWICH_LOW_COUNT_PRIOR_DF)
    prior = squeeze_variances(
        variance / predicted,
        df,
        covariate=tests.fit.mean_values if count >= constants.CONTRAST_TREND_FEATURES else None,
        robust=True,
        prior_estimator="likelihood",
        strata=model.strata,
    ).capped(np.minimum(df_total - df, most_df))
    units = dict.fromkeys(("variance", "prior_variance", "posterior_variance"), predicted)
    fields: Any = {
        name: np.where(is_checked, getattr(prior, name) * units.get(name, 1), getattr(model, name))
        for name in (*units, "df", "prior_df")
    }
    new = replace(model, **fields)
    return (
        new,
        np.sqrt(new.posterior_variance * unscaled),
        np.where(is_checked, new.df + new.prior_df, df_total),
    )


@dataclass(frozen=True, eq=False)
class Sandwich:
    """Moderated tests of a fit, whose variances are checked against cluster-robust (sandwich) ones.

    A model is too sure of itself if donors differ in their response, if visits are serially correlated, or if
    the smaller group is the more variable. The sandwich variance of a contrast assumes only that the clusters
    are independent. Those are the levels of a random term, such as the donors, or else the samples. A fixed
    factor's levels are tried too, for a contrast within them. If all features together show that the model's
    variance is too small, the sandwich variance is moderated in its place.
    Otherwise the tests are exactly those of `moderated_t_tests` and `f_tests`.

    Args:
        fit: From `fit_mixed_model`, or from `fit_linear_model` without blocks.
        n_threads: The most threads to use; None for every core. The results do not depend on it.
        fixed_clusters: Whether the levels of fixed factors are tried. A design from a matrix has none.

    >>> from cytepool.stats import fit_linear_model, linear_tests, variance_prior
    >>> small = np.arange(16) < 4  # The smaller group has three times the standard deviation.
    >>> values = np.random.default_rng(0).normal(size=(16, 1000)) * (1 + 2 * small[:, None])
    >>> fit = fit_linear_model(values, np.c_[np.ones(16), small])
    >>> tests, prior = linear_tests(fit, "x2"), variance_prior(fit)
    >>> for found in moderated_t_tests(tests, prior), Sandwich(fit).t_tests(tests, prior):
    ...     print((found.p_value < 0.05).mean().round(2))
    0.24
    0.05
    """

    fit: LinearModelFit | MixedModelFit
    n_threads: int | None = None
    fixed_clusters: bool = True
    _known: dict[tuple[bytes, int, int], Excess | None] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.fit, LinearModelFit | MixedModelFit):
            raise TypeError(f"fit must be a LinearModelFit or a MixedModelFit, got {type(self.fit).__name__}")
        if isinstance(self.fit, LinearModelFit) and self.fit.problem.blocks is not None:
            raise InputError(
                "A fit with one correlation within blocks cannot be checked: fit a random intercept"
            )

    @cached_property
    def _screens(self) -> list[Screen]:
        found = clusterings(self.fit.design)
        found += fixed_clusterings(self.fit.design, found) if self.fixed_clusters else []
        return [Screen(self.fit, clusters, self.n_threads) for clusters in found]

    def _screens_for(self, contrasts: Floats) -> list[Screen]:
        return [screen for screen in self._screens if screen.clusters.can_check(contrasts)]

    @property
    def groups(self) -> list[str | None]:
        """The factors whose levels may be the clusters. None is the samples. [] is past the size limit."""
        return [screen.clusters.group for screen in self._screens]

    def groups_for(self, tests: Tests) -> list[str | None]:
        """Those of `groups` against which some contrasts are checked. A factor under test is never one.

        Args:
            tests: From `linear_tests` or `fixed_effect_tests` of the fit. Its contrasts are taken together.

        Returns:
            The factors' names, with None for the samples.

        >>> import pandas as pd
        >>> from cytepool.stats import Design, fit_linear_model, linear_tests
        >>> samples = pd.DataFrame({"donor": list("abcdef") * 4, "time": np.repeat(range(4), 6)})
        >>> design = Design.from_formula("~ donor + time", samples)
        >>> fit = fit_linear_model(np.random.default_rng(0).normal(size=(24, 10)), design)
        >>> [Sandwich(fit).groups_for(linear_tests(fit, name)) for name in ("time", "donorb")]
        [[None, 'donor'], [None]]
        """
        self._require_own(tests)
        return [screen.clusters.group for screen in self._screens_for(tests.contrasts)]

    @serial_blas()
    def variances(self, tests: Tests, group: str | None, features: ArrayLike) -> SandwichVariance:
        """The sandwich variance of one contrast in some features, before any check or moderation.

        Args:
            tests: The tests of one contrast, from `linear_tests` or `fixed_effect_tests` of the fit.
            group: One of `groups_for(tests)`.
            features: The positions of features that have a fit.

        Returns:
            The variances, their degrees of freedom, and what each level of `group` adds to them.

        >>> from cytepool.stats import fit_linear_model, linear_tests
        >>> small = np.arange(16) < 4  # The smaller group is the more variable.
        >>> values = np.random.default_rng(0).normal(size=(16, 300)) * (1 + 2 * small[:, None])
        >>> fit = fit_linear_model(values, np.c_[np.ones(16), small])
        >>> Sandwich(fit).variances(linear_tests(fit, "x2"), None, [0, 1]).df.shape
        (2,)
        """
        self._require_own(tests)
        able = {each.clusters.group: each.clusters for each in self._screens_for(tests.contrasts)}
        if group not in able:
            raise InputError(f"group must be one of {list(able)}, got {group!r}")
        chosen = np.arange(len(tests.t))[np.asarray(features)]
        if len(tests.contrasts) != 1 or not self.fit.has_fit[chosen].all():
            raise InputError("tests must be those of one contrast, and all the features must have a fit")
        whitened = WhitenedFit.of(self.fit, able[group], chosen)
        return whitened.variance(tests.contrasts[0], tests.standard_error[chosen, 0] ** 2)

    def _excess(self, tests: Tests, n_directions: int = 1) -> Excess | None:
        """The largest excess of one contrast's variance, under any of the clusterings."""
        key = tests.contrasts.tobytes(), hash(tests.standard_error.tobytes()), n_directions
        if key not in self._known:
            found = (screen.excess(tests, n_directions) for screen in self._screens_for(tests.contrasts))
            self._known[key] = max(filter(None, found), key=lambda each: each.severity, default=None)
        return self._known[key]

    def _require_own(self, tests: Tests) -> None:
        require_tests(tests)
        if tests.fit is not self.fit:
            raise InputError("tests must be those of the fit that this Sandwich was made from")

    def _corrected(
        self, tests: Tests, moderated: ModeratedTests, found: list[Excess | None]
    ) -> ModeratedTests:
        if not any(found):
            return moderated
        columns = list(zip(moderated.priors, moderated.standard_error.T, moderated.df_total.T, strict=True))
        for k, excess in enumerate(found):
            if excess is not None:
                columns[k] = _moderated_sandwich(excess, tests, k, *columns[k])
        priors, errors, df = zip(*columns, strict=True)
        error = np.transpose(errors)
        return replace(
            moderated,
            priors=priors,
            standard_error=error,
            df_total=np.transpose(df),
            t=tests.estimate / error,
        )

    @serial_blas()
    def t_tests(self, tests: Tests, prior: Prior) -> ModeratedTests:
        """The moderated t-tests of each contrast.

        Args:
            tests: From `linear_tests` or `fixed_effect_tests` of the fit.
            prior: `variance_prior` or `contrast_prior` of the fit.

        Returns:
            What `moderated_t_tests` does, with the sandwich variance in each contrast that failed the check.

        >>> from cytepool.stats import fit_linear_model, linear_tests, variance_prior
        >>> small = np.arange(16) < 4  # The smaller group is the more variable.
        >>> values = np.random.default_rng(0).normal(size=(16, 300)) * (1 + 2 * small[:, None])
        >>> fit = fit_linear_model(values, np.c_[np.ones(16), small])
        >>> Sandwich(fit).t_tests(linear_tests(fit, "x2"), variance_prior(fit)).p_value.shape
        (300, 1)
        """
        self._require_own(tests)
        moderated = moderated_t_tests(tests, prior, n_threads=self.n_threads)
        return self._corrected(
            tests, moderated, [self._excess(_column(tests, k)) for k in range(len(tests.contrasts))]
        )

    @serial_blas()
    def corrections(self, tests: Tests, prior: Prior) -> list[Correction | None]:
        """What `t_tests` does to each contrast.

        Args:
            tests, prior: As for `t_tests`.

        Returns:
            For each contrast, None if the model's variance stands, or else what was changed.

        >>> from cytepool.stats import fit_linear_model, linear_tests, variance_prior
        >>> small = np.arange(16) < 4  # The smaller group is the more variable.
        >>> values = np.random.default_rng(0).normal(size=(16, 300)) * (1 + 2 * small[:, None])
        >>> fit = fit_linear_model(values, np.c_[np.ones(16), small])
        >>> Sandwich(fit).corrections(linear_tests(fit, "x2"), variance_prior(fit))[0] is None
        False
        """
        self._require_own(tests)
        changes: list[Correction | None] = []
        for single in (_column(tests, k) for k in range(len(tests.contrasts))):
            if (excess := self._excess(single)) is None:
                changes.append(None)
                continue
            ratio, *df = self._change(single, prior, excess)
            changes.append(
                Correction(excess.group, float(np.nanmean(ratio)), *np.nanmedian(df, axis=1).tolist())
            )
        return changes

    @serial_blas()
    def cluster_scores(self, tests: Tests) -> Floats | None:
        """What each cluster adds to the error of a contrast that failed the check. Gene-set tests need it.

        Args:
            tests: The tests of one contrast, from `linear_tests` or `fixed_effect_tests` of the fit.

        Returns:
            None if the model's variance stands. Otherwise the scores, with a row for each feature and a
            column for each cluster, in units of the model's standard error.

        >>> from cytepool.stats import fit_linear_model, linear_tests
        >>> small = np.arange(16) < 4  # The smaller group is the more variable.
        >>> values = np.random.default_rng(0).normal(size=(16, 300)) * (1 + 2 * small[:, None])
        >>> fit = fit_linear_model(values, np.c_[np.ones(16), small])
        >>> Sandwich(fit).cluster_scores(linear_tests(fit, "x2")).shape
        (300, 16)
        """
        self._require_own(tests)
        if len(tests.contrasts) != 1:
            raise InputError(f"tests must be those of one contrast, got {len(tests.contrasts)}")
        excess = self._excess(tests)
        return None if excess is None else self._screens[self.groups.index(excess.group)].scores(tests)

    def _change(self, tests: Tests, prior: Prior, excess: Excess) -> tuple[Floats, Floats, Floats]:
        """For one contrast, the new standard errors over the model's, the new df, and the model's."""
        before = moderated_t_tests(tests, prior, n_threads=self.n_threads)
        after = self._corrected(tests, before, [excess])
        return (
            (after.standard_error / before.standard_error)[:, 0],
            after.df_total[:, 0],
            before.df_total[:, 0],
        )

    def _failed_directions(self, tests: Tests, rank: int) -> tuple[Floats, list[tuple[Tests, Excess]]]:
        """Directions that span the hypothesis, and the tests and excess of the first few, which fail."""
        scale, tested = np.linalg.norm(self.fit.design.matrix, axis=0), tests.t.sum(axis=1)
        independent = independent_combinations(tests.contrasts / scale, rank) @ tests.contrasts
        candidates = []
        for screen in self._screens_for(independent):
            looks = list(screen.looks())
            worst = screen.directions(independent, tested, looks[:2][-1])[0]
            if excess := screen.excess(_other(tests, worst, tested), rank):
                candidates.append((excess.severity, screen, looks[-1]))
        if not candidates:
            return independent, []
        _, screen, everyone = max(candidates, key=lambda each: each[0])
        directions, failed = screen.directions(independent, tested, everyone), []
        for k, direction in enumerate(directions):
            single = _other(tests, direction, tested)
            if (excess := self._excess(single, rank - k)) is None:
                break
            failed.append((single, excess))
        return directions, failed

    @serial_blas()
    def f_tests(self, tests: Tests, prior: Prior) -> FTests:
        """The moderated test that all the contrasts are zero.

        The hypothesis is rewritten along the directions in which the sandwich variance exceeds the model's
        the most and the least, so any contrasts that spell it give the same test. Each direction that fails
        the check counts with its new standard error and degrees of freedom.

        Args:
            tests, prior: As for `t_tests`.

        Returns:
            What `f_tests` does. Its `t` are the model's own.

        >>> from cytepool.stats import fit_linear_model, linear_tests, variance_prior
        >>> small = np.arange(16) < 4  # The smaller group is the more variable.
        >>> values = np.random.default_rng(0).normal(size=(16, 300)) * (1 + 2 * small[:, None])
        >>> fit = fit_linear_model(values, np.c_[np.ones(16), small])
        >>> Sandwich(fit).f_tests(linear_tests(fit), variance_prior(fit)).p_value.shape
        (300,)
        """
        self._require_own(tests)
        joint = f_tests(tests, prior, n_threads=self.n_threads)
        directions, failed = self._failed_directions(tests, hypothesis_rank(tests))
        if not failed:
            return joint
        scale = np.linalg.norm(self.fit.design.matrix, axis=0)
        loadings = (tests.contrasts / scale) @ np.linalg.pinv(directions / scale)
        estimate, inverse_df = tests.estimate.copy(), 1 / joint.df2
        for loading, (single, excess) in zip(loadings.T, failed, strict=False):
            ratio, df, model_df = self._change(single, prior, excess)
            estimate += np.outer(single.estimate[:, 0] * (1 / ratio - 1), loading)
            inverse_df += (1 / df - 1 / model_df) / joint.df1
        # Dividing a direction's estimate is the same as multiplying its standard error.
        scaled = replace(tests, estimate=estimate, t=estimate / tests.standard_error)
        return replace(
            joint, statistic=f_tests(scaled, prior, n_threads=self.n_threads).statistic, df2=1 / inverse_df
        )
