"""Make the samples' log expression comparable: the methods of limma's `normalizeBetweenArrays`."""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.runtime.threads import for_blocks, for_sample_blocks
from cytepool.stats.numerics.ordering import quantile, stable_order
from cytepool.stats.numerics.smoothers import WeightedLowess, adaptive_span, lowess
from cytepool.stats.numerics.validation import choice, number_between, real_array, responses, switch


def quantile_normalize(values: Any, *, ties: bool = True, n_threads: int | None = None) -> Floats:
    """Give every sample the mean of the samples' distributions: limma's `normalizeQuantiles`.

    Args:
        values: (n_samples, n_features) log expression. Missing values stay missing, and the other values
            of their sample are spread over the whole distribution (Bolstad et al. 2003).
        ties: Whether tied values get the quantile of their average rank. If not, they rank in their order.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        The (n_samples, n_features) normalised values.

    >>> quantile_normalize([[1.0, 2, 3], [9, 7, 5]])
    array([[3. , 4.5, 6. ],
           [6. , 4.5, 3. ]])
    """
    values, ties = responses(values, None), switch(ties, "ties")
    grid = np.linspace(0, 1, values.shape[1])
    observed = values.shape[1] - np.isnan(values).sum(axis=1)
    if len(grid) > 1 and (observed == 1).any():
        raise InputError(
            f"sample {np.argmax(observed == 1)} has one observed value, too few for quantiles. Leave it out"
        )
    result = np.full(values.shape, np.nan)
    samples = np.flatnonzero(observed)
    quantiles = (
        np.interp(grid, np.linspace(0, 1, observed[i]), np.sort(values[i])[: observed[i]]) for i in samples
    )
    target = np.asarray(sum(quantiles)) / max(len(samples), 1)

    def work(block: slice) -> None:
        for i in samples[block]:
            order = (np.argsort if ties else stable_order)(np.nan_to_num(values[i], nan=np.inf))[
                : observed[i]
            ]
            ordered = values[i, order]
            edges = np.flatnonzero(
                np.concatenate([[True], (ordered[1:] > ordered[:-1]) | (not ties), [True]])
            )
            shares = (edges[:-1] + edges[1:] - 1) / (2 * max(observed[i] - 1, 1))
            result[i, order] = np.repeat(np.interp(shares, grid, target), np.diff(edges))

    for_sample_blocks(work, (len(samples), len(grid)), n_threads)
    return result


def scale_normalize(values: Any) -> Floats:
    """Multiply each sample by a factor that gives all the same median: limma's `method = "scale"`.

    Args:
        values: (n_samples, n_features) values, NaN where missing. Each sample's median must be positive.

    Returns:
        The values, with the geometric mean of the medians as every sample's median.

    >>> scale_normalize([[1.0, 2, 3], [4, 8, 12]]).round(6)
    array([[2., 4., 6.],
           [2., 4., 6.]])
    """
    values = responses(values, None)
    rows = (row[~np.isnan(row)] for row in values) if np.isnan(values.min()) else values
    medians = np.array([quantile(row, 0.5) if len(row) else np.nan for row in rows])
    if not (medians > 0).all():
        sample = np.argmin(medians > 0)
        raise InputError(
            f"Scaling needs a positive median in every sample, but that of sample {sample} is "
            f"{medians[sample]:.3g}. Filter out genes with low values, or normalise the quantiles"
        )
    return values / np.exp(np.log(medians) - np.log(medians).mean())[:, None]


def cyclic_loess_normalize(
    values: Any,
    weights: Any = None,
    *,
    span: float | None = 0.7,
    iterations: int = 3,
    method: str = "fast",
    n_threads: int | None = None,
) -> Floats:
    """Remove smooth trends of the samples' differences along their mean: limma's `normalizeCyclicLoess`.

    Args:
        values: (n_samples, n_features) log expression, NaN where missing.
        weights: (n_features,) how much each feature shapes the trends. None is negative.
        span: The share of the features that shape each point of a trend. None chooses it from their number.
        iterations: How often to go through all samples.
        method: "fast" compares each sample with the mean of all (Ballman et al. 2004). "pairs" corrects each
            pair in turn, and "affy" all pairs at once (Bolstad et al. 2003). These two take time in the
            square of the samples, and leave a feature with any missing value missing throughout.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        The (n_samples, n_features) normalised values.

    >>> cyclic_loess_normalize([[0.0, 1, 2, 3, 4], [0, 3, 6, 9, 12]], span=1).round(6) + 0
    array([[0., 2., 4., 6., 8.],
           [0., 2., 4., 6., 8.]])
    """
    values, method = responses(values, None).copy(), choice(method, "method", ("fast", "pairs", "affy"))
    n_samples, n_features = values.shape
    span = (
        adaptive_span(n_features, 200, 0.6) if span is None else number_between(span, "span", 0, 1, ends="(]")
    )
    trend = partial(_trend, span=span, weights=_feature_weights(weights, n_features))

    def towards_mean(samples: slice) -> None:
        for row in values[samples]:
            row[order] -= trend(row[order] - means, means, order)

    def between(first: int, second: int) -> Floats:
        return trend(values[second] - values[first], (values[second] + values[first]) / 2, slice(None))

    def from_earlier(samples: slice) -> None:
        differences[samples.start] = between(samples.start, later)

    for _ in range(int(number_between(iterations, "iterations", 0, np.inf, ends="[)"))):
        if method == "fast":
            means = feature_means(values)
            means = means[order := stable_order(means)]
            for_blocks(towards_mean, n_samples, 1, n_threads)
        elif method == "pairs":
            for first, second in combinations(range(n_samples), 2):
                values[[first, second]] += np.outer([0.5, -0.5], between(first, second))
        else:
            corrections, differences = np.zeros((2, *values.shape))
            for later in range(1, n_samples):
                for_blocks(from_earlier, later, 1, n_threads)
                corrections[:later] += differences[:later]
                corrections[later] -= differences[:later].sum(axis=0)
            values += corrections / n_samples
    return values


def feature_means(values: Floats) -> Floats:
    """Each feature's mean over the samples that have it. It is NaN if none does."""
    observed = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return values.sum(axis=0, where=observed) / observed.sum(axis=0)


def _feature_weights(weights: Any, n_features: int) -> Floats | None:
    """The weights within R's limits, or None if they are all alike."""
    if weights is None:
        return None
    weights = np.nan_to_num(real_array(weights, "weights"))
    if weights.shape != (n_features,) or (weights < 0).any():
        raise InputError(f"weights must be one number, not negative, for each of the {n_features} genes")
    return weights.clip(1e-5, 1e5) if np.ptp(weights.clip(1e-5, 1e5)) else None


def _trend(y: Floats, x: Floats, features: Any, *, span: float, weights: Floats | None) -> Floats:
    """The robust LOWESS curve of these features at each x, or NaN where y is."""
    known, fitted = ~np.isnan(y), np.full(len(y), np.nan)
    if known.any():
        x, y = x[known], y[known]
        if weights is None:
            fitted[known] = lowess(x, y, span)
        else:
            fitted[known] = WeightedLowess(x).fit(y, weights[features][known], span, iterations=3)
    return fitted
