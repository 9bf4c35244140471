"""voom and a linear model for paired samples, in time that grows with their number and not with its cube.

With a fixed effect for each pair, the comparison is a weighted mean of the pairs' differences.
"""

from functools import partial

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.formula import Design
from cytepool.stats.counts.normalization import normalization_factors
from cytepool.stats.linear_models.fits import LinearModelFit, fit_linear_model
from cytepool.stats.weights.precision_weights import VoomResult, weights_from_fits


def paired_voom(
    counts: Integers,
    pairs: Integers,
    library_sizes: Floats,
    n_threads: int | None,
    *,
    design: Design | None = None,
) -> tuple[VoomResult, LinearModelFit]:
    """voom with dreamlet's span, and the fit whose one coefficient is the first samples less the second.

    `pairs` is (2, n_pairs) rows of `counts`. A sample in no pair only adds to the trend's mean counts.
    Given the `design` of the sides and the pairs, voom corrects for low counts.
    """
    weighted = weights_from_fits(
        counts,
        partial(_unweighted_fit, pairs),
        library_sizes=library_sizes,
        span="auto",
        correct_low_counts=design is not None,
        design=design,
        n_threads=n_threads,
    )
    first, second = pairs
    differences = weighted.log_cpm[first] - weighted.log_cpm[second]
    weights = 1 / (1 / weighted.weights[first] + 1 / weighted.weights[second])
    return weighted, fit_linear_model(differences, np.ones((len(first), 1)), weights, n_threads=n_threads)


def _unweighted_fit(pairs: Integers, values: Floats) -> tuple[Floats, Floats]:
    """The residual standard deviations and fitted values of `~ side + pair`."""
    differences = values[pairs[0]] - values[pairs[1]]
    residuals, fitted = (differences - differences.mean(axis=0)) / 2, values.copy()
    fitted[pairs[0]] -= residuals
    fitted[pairs[1]] += residuals
    return np.sqrt(2 * np.square(residuals).sum(axis=0) / (len(residuals) - 1)), fitted


def within_pooled_change(
    estimates: Floats, counts: Integers, pairs: Integers, library_sizes: Floats
) -> Floats:
    """Each (n_features,) log2 fold change, kept between zero and that of the counts pooled over the pairs.

    A gene that few cells express is absent from most small sums. Its mean logarithm is then lower than in
    large sums, although its mean is the same. Mantel and Haenszel's ratio of rates has no such bias, but one
    pair can sway it. So a change counts only as far as both show it. TMM of small sums has the same
    bias, so the two pooled profiles are normalised again.
    """
    sizes = library_sizes[pairs]
    sums = np.array(
        [(size / sizes.sum(axis=0)) @ counts[rows] for rows, size in zip(pairs, sizes[::-1], strict=True)]
    )
    first, second = (
        sums / normalization_factors(sums, library_sizes=np.full(2, sums.sum() / 2), n_threads=1)[:, None]
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        pooled = np.nan_to_num(np.log2(first / second))
    return np.clip(estimates, np.minimum(pooled, 0), np.maximum(pooled, 0))


def approximate_errors(weighted: VoomResult, pairs: Integers, fit: LinearModelFit) -> Floats:
    """(n_features, 1) the unscaled standard errors that `contrasts.fit` gives in `~ 0 + side + pair`.

    The sides' coefficients are their levels in the first pair. It takes them to correlate as they would
    without weights, by (n - 1) / (n + 1) for n pairs.
    """
    own, n = weighted.weights[pairs[:, 0]], pairs.shape[1]
    total = own.sum(axis=0)
    first, second = np.sqrt(1 / total + (own / total * fit.unscaled_standard_errors[:, 0]) ** 2)
    return np.sqrt((first - second) ** 2 + 4 / (n + 1) * first * second)[:, None]
