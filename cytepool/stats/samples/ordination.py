"""Samples as points in a few dimensions: principal components, and limma's multidimensional scaling."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Floats, Frozen
from cytepool.errors import InputError
from cytepool.runtime.threads import for_blocks, serial_blas
from cytepool.stats.numerics.validation import choice, number_between, responses

_ROUNDING = 1e-12
_BLOCK_VALUES = 2_000_000
_LARGEST_PRODUCT = 2_000


@dataclass(frozen=True, eq=False)
class Ordination(Frozen):
    """The leading dimensions. Each is signed so that its most distant sample is positive.

    Attributes:
        scores: (n_samples, k) the coordinates. Dimensions in which no sample differs are left out.
        variance_explained: (k,) the share of each dimension.
    """

    scores: Floats
    variance_explained: Floats


@serial_blas()
def principal_components(values: Any, n_components: int = 10) -> Ordination:
    """The principal components of standardised features, as `prcomp(scale = TRUE)` gives them.

    Past 2,000 samples only the 2,000 most variable features count, so that the time grows only in proportion
    to the number of samples.

    Args:
        values: (n_samples, n_features) log expression. A missing value counts as its feature's mean, and
            constant features are left out.
        n_components: The most components to give.

    Returns:
        The samples' `scores`, (n_samples, k), and the `variance_explained` by each of the k dimensions.

    >>> principal_components([[1, 10], [2, 20], [6, 60]]).variance_explained.round(6)
    array([1.])
    """
    values, count = responses(values, None), _count(n_components, "n_components")
    if min(values.shape) > _LARGEST_PRODUCT:
        values = _most_variable(values, _LARGEST_PRODUCT)
    return _components(values, _standardized, count)


def _components(values: Floats, prepared: Callable[[Floats], Floats], count: int) -> Ordination:
    """The leading singular vectors of `prepared(values)`, from the smaller of its two cross-products."""
    from scipy.linalg import eigh

    n_samples, n_features = values.shape
    if n_samples <= n_features:
        step = max(1, _BLOCK_VALUES // n_samples)
        blocks = (prepared(values[:, start : start + step]) for start in range(0, n_features, step))
        products = np.asarray(sum(block @ block.T for block in blocks))
    else:
        whole = prepared(values)
        products = whole.T @ whole
    size = len(products)
    variances, vectors = eigh(products, subset_by_index=(max(0, size - count), size - 1))
    scores = vectors * np.sqrt(variances.clip(0)) if n_samples <= n_features else whole @ vectors
    return _leading(scores, variances, np.trace(products), count)


def _most_variable(values: Floats, count: int) -> Floats:
    step = max(1, _BLOCK_VALUES // len(values))
    blocks = (pd.DataFrame(values[:, start : start + step]) for start in range(0, values.shape[1], step))
    variances = np.concatenate([block.var() for block in blocks])
    return values[:, np.argsort(-variances, kind="stable")[:count]]


def _standardized(values: Floats) -> Floats:
    observed = ~np.isnan(values)
    count = observed.sum(axis=0)
    means = values.sum(axis=0, where=observed) / np.maximum(count, 1)
    centred = np.where(observed, values - means, 0)
    spread = np.sqrt(np.einsum("ng,ng->g", centred, centred) / np.maximum(count - 1, 1))
    centred /= np.where(spread > _ROUNDING * np.abs(means), spread, np.inf)
    return centred


@serial_blas()
def multidimensional_scaling(
    values: Any,
    n_dimensions: int = 10,
    *,
    top: int = 500,
    selection: str = "pairwise",
    n_threads: int | None = None,
) -> Ordination:
    """Coordinates whose distances are leading log fold changes: limma's `plotMDS` (Ritchie et al. 2015).

    The distance of two samples is the root mean square of their differences in the `top` features.

    Args:
        values: (n_samples, n_features) log expression. Features with a missing value are left out.
        n_dimensions: The most dimensions to give.
        top: How many genes each distance is computed from.
        selection: "pairwise" takes the features that differ most in each pair, at a cost that grows with
            the square of the samples. "common" takes the most variable ones for all pairs.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        The samples' `scores`, (n_samples, k), and the `variance_explained` by each of the k dimensions.

    >>> multidimensional_scaling([[0, 0], [1, 1], [5, 5]]).scores.round(6).ravel()
    array([-2., -1.,  3.])
    """
    count = _count(n_dimensions, "n_dimensions")
    if choice(selection, "selection", ("pairwise", "common")) == "common":
        values, top = _complete_features(values, top)
        return _components(
            _most_variable(values, top), lambda block: (block - block.mean(axis=0)) / top**0.5, count
        )
    whole = principal_coordinates(values, top=top, n_threads=n_threads)
    variances = whole.eigenvalues.clip(0)
    return _leading(whole.scores[:, ::-1], variances[::-1], variances.sum(), count)


@dataclass(frozen=True, eq=False)
class PrincipalCoordinates(Frozen):
    """Classical scaling in all its dimensions, the largest first.

    Attributes:
        products: (n_samples, n_samples) minus half the squared distances, centred by rows and by columns.
        eigenvalues: (n_samples,) its eigenvalues. Distances that no points can have make some negative.
        vectors: (n_samples, n_samples) its eigenvectors, in columns. Their signs mean nothing.
        top: How many features made a distance.
    """

    products: Floats
    eigenvalues: Floats
    vectors: Floats
    top: int

    @property
    def scores(self) -> Floats:
        """(n_samples, n_samples) the coordinates."""
        return self.vectors * np.sqrt(self.eigenvalues.clip(0))

    @property
    def variance_explained(self) -> Floats:
        """(n_samples,) the share of each dimension."""
        return self.eigenvalues.clip(0) / self.eigenvalues.clip(0).sum()


@serial_blas()
def principal_coordinates(
    values: Any, *, top: int = 500, selection: str = "pairwise", n_threads: int | None = None
) -> PrincipalCoordinates:
    """`multidimensional_scaling` with everything that limma's `plotMDS` returns.

    Args:
        values, top, selection, n_threads: As for `multidimensional_scaling`.

    Returns:
        All the dimensions, with the matrix that they are from.

    >>> abs(principal_coordinates([[0, 0], [1, 1], [5, 5]]).scores[:, 0]).round(6)
    array([2., 1., 3.])
    """
    from scipy.linalg import eigh

    values, top = _complete_features(values, top)
    if choice(selection, "selection", ("pairwise", "common")) == "common":
        centred = _most_variable(values, top)
        centred = centred - centred.mean(axis=0)
        products = centred @ centred.T / top
    else:
        products = -_leading_squares(values, top, n_threads) / 2
        products -= products.mean(axis=0)
        products -= products.mean(axis=1, keepdims=True)
    eigenvalues, vectors = eigh(products)  # R's routine, so that the signs are usually R's too.
    return PrincipalCoordinates(products, eigenvalues[::-1], vectors[:, ::-1], top)


def _complete_features(values: Any, top: int) -> tuple[Floats, int]:
    """The features without a missing value, and no more than their number as `top`."""
    values = responses(values, None)
    complete = ~np.isnan(values).any(axis=0)
    if not complete.any():
        raise InputError(
            "Scaling needs genes with a value in every sample, and there is none. Use principal components, "
            "which allow missing values"
        )
    values = values if complete.all() else np.compress(complete, values, axis=1)
    return values, min(_count(top, "top"), values.shape[1])


def _leading_squares(values: Floats, top: int, n_threads: int | None) -> Floats:
    """For each pair of samples, the mean of their `top` largest squared differences."""
    squares = np.zeros((len(values), len(values)))

    def work(samples: slice) -> None:
        sample = samples.start
        for other in range(sample):
            differences = np.square(values[other] - values[sample])
            differences.partition(-top)
            squares[sample, other] = differences[-top:].sum() / top

    for_blocks(work, len(values), 1, n_threads, "Comparing samples")
    return squares + squares.T


def _leading(scores: Floats, variances: Floats, total: float, count: int) -> Ordination:
    """From eigenvalues in rising order."""
    kept = np.flatnonzero(variances > _ROUNDING * total)[::-1][:count]
    if not len(kept):
        raise InputError("No gene differs between the samples, so there is nothing to map")
    scores = scores[:, kept]
    signs = np.sign(scores[np.abs(scores).argmax(axis=0), np.arange(len(kept))])
    return Ordination(scores * signs, variances[kept] / total)


def _count(value: Any, name: str) -> int:
    number = number_between(value, name, 1, np.inf, ends="[)")
    if not number.is_integer():
        raise InputError(f"{name} must be a whole number, got {number:g}")
    return int(number)
