"""Decide, from all features together, whether a model's variance of a contrast is too small.

Most models pass, so a few features are looked at first, and more only while they leave a doubt.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import special

from cytepool.arrays import Floats, Integers
from cytepool.runtime.threads import even_size, for_blocks
from cytepool.stats.linear_models.fits import LinearModelFit
from cytepool.stats.mixed_models import FixedEffectTests, MixedModelFit
from cytepool.stats.moderation.moderated_tests import Tests
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.lanes import WIDTH
from cytepool.stats.numerics.ordering import stable_order
from cytepool.stats.sandwich.clusters import Clusters
from cytepool.stats.sandwich.scores import WhitenedFit

Found = TypeVar("Found")

_BLOCK_NUMBERS = 2**18
_FIRST_FEATURES = (128, 512)
"""The first look takes one feature in 32, within these limits."""
_FIRST_OPERATIONS = 10**8
"""But no more than so many multiplications allow. A large study's ratios are precise, so few will do."""
_GROWTH = 4
_CLEAR = 2
"""A look settles the matter if it is so many standard errors within the tolerances, or beyond one."""


class Excess(NamedTuple):
    """The sandwich variances of a contrast whose model failed the check. Untested features are NaN.

    Attributes:
        group: The factor whose levels were the clusters, or None if those were the samples.
        severity: The mean over the features of the sandwich variance over the model's. A fixed factor's is
            divided by the tolerance, so that it is not chosen over finer clusters that show the same fault.
        variance: (n_features,) the sandwich variances.
        df: (n_features,) their degrees of freedom if the model were right.
        df_share: The share of those that is left, because some clusters vary more than others do.
    """

    group: str | None
    severity: float
    variance: Floats
    df: Floats
    df_share: float


def _evidence(ratio: Floats, df: Floats) -> tuple[Floats, Floats]:
    """The means and standard errors of two measures that are at most about 1 if the model is right.

    The first is the ratio of the variances. The second is how many ratios lie in the upper tail of their
    chi-squared distribution, over the number expected. It notices a fault in some of the features.
    """
    tail = special.chdtrc(df, df * ratio / constants.SANDWICH_TOLERANCE)
    measures = np.array([ratio, (tail < constants.SANDWICH_TAIL) / constants.SANDWICH_TAIL])
    return measures.mean(axis=1), measures.std(axis=1, ddof=1) / np.sqrt(len(ratio))


def _effective_number(parts: Floats) -> float:
    """How many equal parts would give a sum that is as precise."""
    return float(parts.sum() ** 2 / np.square(parts).sum())


@dataclass(frozen=True, eq=False)
class Screen:
    """The check of one fit against one way to cluster its samples."""

    fit: LinearModelFit | MixedModelFit
    clusters: Clusters
    n_threads: int | None

    @cached_property
    def _ranked(self) -> Integers:
        """The fitted features, in an order that depends on neither their own order nor their unit."""
        fitted = np.flatnonzero(self.fit.has_fit)
        return fitted[stable_order(self.fit.residual_variance[fitted])]

    @cached_property
    def _shape(self) -> tuple[int, int, int]:
        """The samples, the columns that each one stores, and the columns in all."""
        n, p = self.clusters.basis[0].shape
        return n, self.clusters.columns[0].shape[1], p + self.clusters.n_outer_effects

    def looks(self) -> Iterator[Integers]:
        """Ever more features, spread evenly over the residual variances, and at last all that have a fit."""
        (n, width, size), total = self._shape, len(self._ranked)
        affordable = _FIRST_OPERATIONS // (n * width**2 + size**3)
        count = max(min(int(np.clip(total // 32, *_FIRST_FEATURES)), affordable), WIDTH)
        while 2 * count <= total:
            yield np.sort(self._ranked[(2 * np.arange(count) + 1) * total // (2 * count)])
            count *= _GROWTH
        yield np.flatnonzero(self.fit.has_fit)

    @cached_property
    def _first_look(self) -> WhitenedFit:
        """Every contrast starts from these features."""
        return WhitenedFit.of(self.fit, self.clusters, next(self.looks()))

    def _each_block(self, features: Integers, read: Callable[[WhitenedFit, Integers], Found]) -> list[Found]:
        """What `read` makes of each block of the features of one look, in their order."""
        (n, width, size), found = self._shape, {}
        most = max(_BLOCK_NUMBERS // (n * width + size**2), WIDTH)
        if len(features) <= most and len(features) == len(next(self.looks())):
            return [read(self._first_look, features)]

        def work(block: slice) -> None:
            found[block.start] = read(
                WhitenedFit.of(self.fit, self.clusters, features[block]), features[block]
            )

        for_blocks(work, len(features), even_size(len(features), most, WIDTH), self.n_threads)
        return [found[start] for start in sorted(found)]

    def excess(self, tests: Tests, n_directions: int = 1) -> Excess | None:
        """The sandwich variances of one contrast, if they show that the model's are too small.

        A contrast that was picked as the worst of `n_directions` needs more evidence.
        """
        tested = tests.standard_error[:, 0] ** 2
        model = tested + (tests.boundary_bias[:, 0].clip(0) if isinstance(tests, FixedEffectTests) else 0)
        (variance, df), tolerances = np.full((2, len(tested)), np.nan), [constants.SANDWICH_TOLERANCE, 2]

        def read(whitened: WhitenedFit, features: Integers) -> Floats:
            found = whitened.variance(tests.contrasts[0], tested[features])
            variance[features], df[features] = found.variance, found.df + 0 * found.variance
            return np.asarray(found.parts.sum(axis=2, where=np.isfinite(df[features])))

        looks, needed = list(self.looks()), constants.SANDWICH_STANDARD_ERRORS + np.sqrt(n_directions - 1)
        while looks:
            parts, known = np.sum(self._each_block(looks.pop(0), read), axis=0), np.isfinite(df)
            if known.sum() < (WIDTH if looks else constants.MIN_PRIOR_FEATURES):
                fails = False
                continue
            mean, error = _evidence(variance[known] / model[known], df[known])
            if (mean + _CLEAR * error < tolerances).all():
                return None
            if (mean - _CLEAR * error > tolerances).any():
                looks = looks[-1:]
            fails = bool(((mean > tolerances) & (mean - needed * error > 1)).any())
        if not fails:
            return None
        share = min(_effective_number(parts[1]) / _effective_number(parts[0]), 1)
        severity = mean[0] if self.clusters.fixed_levels is None else mean[0] / tolerances[0]
        return Excess(self.clusters.group, float(severity), variance, df, share)

    def scores(self, tests: Tests) -> Floats:
        """(n_features, n_clusters) one contrast's scores, corrected for leverage. Zero without a fit."""
        scores = np.zeros((len(tests.t), self.clusters.count))

        def read(whitened: WhitenedFit, features: Integers) -> None:
            found = whitened.variance(tests.contrasts[0], tests.standard_error[features, 0] ** 2)
            scores[features] = (np.sign(found.scores) * np.sqrt(found.parts[1])).T

        self._each_block(np.flatnonzero(self.fit.has_fit), read)
        return np.nan_to_num(scores)

    def directions(self, contrasts: Floats, tested: Floats, features: Integers) -> Floats:
        """Combinations of independent contrasts, from that whose variance the model understates the most.

        They are the generalised eigenvectors of the mean products of the scores and the model's mean
        covariance, with each feature scaled to determinant 1. `tested` is NaN for a feature to leave out.
        """

        def read(whitened: WhitenedFit, block: Integers) -> Floats:
            both = np.array(whitened.covariances(contrasts))[:, np.isfinite(tested[block])]
            return np.einsum("g,kgij->kij", np.exp(-np.linalg.slogdet(both[1])[1] / len(contrasts)), both)

        observed, model = np.sum(self._each_block(features, read), axis=0)
        if not model.any():
            return contrasts
        whitening = np.linalg.inv(np.linalg.cholesky(model))
        vectors = np.linalg.eigh(whitening @ observed @ whitening.T)[1]
        return np.asarray(vectors.T[::-1] @ whitening @ contrasts)
