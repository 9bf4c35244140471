"""Does any feature of a set change? fry's limit of the rotation test of Wu et al. (2010).

Under the null hypothesis, a feature's estimate and its d residual effects are a vector of d + 1 numbers
that could as well point in any other direction. All features turn together, which keeps their correlation.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from cytepool.arrays import Floats, Frozen, Integers
from cytepool.runtime.threads import for_blocks, serial_blas
from cytepool.stats.gene_sets.competitive import unit_rows
from cytepool.stats.gene_sets.membership import Membership, sizes_of, squared_sums
from cytepool.stats.numerics.distributions import t_tail
from cytepool.stats.numerics.small_matrices import diagonalize, from_lanes, to_lanes

_LAPACK_FROM = 80
"""Smaller matrices are quicker side by side, in SIMD lanes."""


@dataclass(frozen=True, eq=False)
class RotationTests(Frozen):
    """Tests that no member of a set changes. An empty set is NaN.

    Attributes:
        size: (n_sets,) the members that have a test.
        t: (n_sets,) the members' mean estimate over the root mean square of their mean residual effects.
        df: Its degrees of freedom.
        p_value: (n_sets,) for a change in one direction, up or down.
        p_mixed: (n_sets,) for changes in any directions.
    """

    size: Integers
    t: Floats
    df: float
    p_value: Floats
    p_mixed: Floats


def rotation_tests(
    sets: Membership, effects: Floats, df: int, *, like_r: bool, n_threads: int | None, uneven: bool = False
) -> RotationTests:
    """Test standardised effects: a row for each feature, with its estimate and then its residuals.

    The residuals of all features must lie in one space of `df` dimensions. Or they are `uneven`: they have
    more dimensions, but of unequal variances, so that they are worth only `df`.
    """
    size = sizes_of(sets)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = (sets @ effects[:, 0]) / np.sqrt(squared_sums(sets, effects[:, 1:]) / df)
        p_value = 2 * t_tail(np.abs(t), df)
        effects = _principal_effects(effects, df) if uneven else effects
        p_mixed = _mixed_p_values(sets, effects, df + 1, like_r, n_threads)
    return RotationTests(size, t, float(df), p_value, np.where(size > 1, p_mixed, p_value))


@serial_blas()
def _principal_effects(effects: Floats, df: int) -> Floats:
    """The effects with each feature's residuals turned into the `df` dimensions that vary the most."""
    residuals = effects[:, 1:]
    principal = unit_rows(residuals @ np.linalg.eigh(residuals.T @ residuals)[1][:, -df:])
    return np.hstack([effects[:, :1], principal * np.linalg.norm(residuals, axis=1, keepdims=True)])


def _mixed_p_values(sets: Membership, effects: Floats, k: int, like_r: bool, n_threads: int | None) -> Floats:
    """The tail of the sum of squared estimates, in a beta distribution with its mean and variance.

    Those follow from the k eigenvalues L of the set's cross-products. A set of fewer than k members has
    zeros among them, which limma leaves out, so that its test of a small set hardly ever rejects.

    limma's beta runs from the smallest L to the largest. Real samples are not spherical, so that a made-up
    comparison often comes near the largest, and finds sets. The default runs on, by the sum of every L's
    excess over the smallest. That is the same where one direction dominates.
    """
    low, high, squares = _spectra(sets, effects, k, n_threads)
    average = sets @ np.einsum("gk,gk->g", effects, effects) / k
    width = high - low if like_r else k * (average - low)
    mean = (average - low) / width
    variance = 2 * (squares - k * average**2) / (k * (k + 2) * width**2)
    total = mean * (1 - mean) / variance - 1
    statistic = np.clip((sets @ effects[:, 0] ** 2 - low) / width, 0, 1)
    return special.betainc((1 - mean) * total, mean * total, 1 - statistic)


@serial_blas()
def _spectra(sets: Membership, effects: Floats, k: int, n_threads: int | None) -> Floats:
    """(3, n_sets) each set's k-th and first eigenvalues, and the sum of the squares of all.

    Sets of a similar size go together, with zeros added to the smaller ones' cross-products.
    """
    result, width = np.empty((3, sets.shape[0])), effects.shape[1]
    orders = np.clip(sizes_of(sets), 1, width)
    by_order, starts = np.argsort(orders), sets.indptr.tolist()

    def work(block: slice) -> None:
        chosen = by_order[block]
        order = orders[chosen[-1]]
        products = np.zeros((len(chosen), order, order))
        for product, s in zip(products, chosen.tolist(), strict=True):
            rows = effects.take(sets.indices[starts[s] : starts[s + 1]], axis=0)
            rows = rows.T if len(rows) > width else rows
            product[: len(rows), : len(rows)] = rows @ rows.T
        values = _eigenvalues(products)
        low = values[:, -k] if order >= k else np.zeros(len(chosen))
        result[:, chosen] = low, values[:, -1], np.square(values).sum(axis=1)

    for_blocks(work, sets.shape[0], 64 if width <= _LAPACK_FROM else 4, n_threads)
    return result


def _eigenvalues(matrices: Floats) -> Floats:
    """(count, order) those of positive semidefinite matrices, in rising order."""
    count, order, _ = matrices.shape
    if order > _LAPACK_FROM:
        return np.linalg.eigvalsh(matrices).astype(np.float64)
    traces = np.einsum("cii->c", matrices) + 1e-300
    values = diagonalize(to_lanes(matrices.T / traces), to_lanes(np.zeros((order, count))))
    return np.sort(from_lanes(values, count), axis=0).T * traces[:, None]
