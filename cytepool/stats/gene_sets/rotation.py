"""Does any feature of a set change? fry's limit of the rotation test of Wu et al. (2010).

Under the null hypothesis, a feature's estimate and its d residual effects are a vector of d + 1 numbers
that could as well point in any other direction. All features turn together, which keeps their correlation.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from cytepool.arrays import Floats, Frozen, Integers
from cytepool.blas import serial_blas
from cytepool.stats.gene_sets.membership import Membership, sizes_of, squared_sums
from cytepool.stats.numerics.distributions import t_tail
from cytepool.threads import for_blocks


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


def rotation_tests(sets: Membership, effects: Floats, df: int, n_threads: int | None) -> RotationTests:
    """Test standardised effects: a row for each feature, with its estimate and then its residuals.

    The residuals of all features must lie in one space of `df` dimensions.
    """
    size = sizes_of(sets)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = (sets @ effects[:, 0]) / np.sqrt(squared_sums(sets, effects[:, 1:]) / df)
        p_value = 2 * t_tail(np.abs(t), df)
        p_mixed = _mixed_p_values(sets, effects, df + 1, n_threads)
    return RotationTests(size, t, float(df), p_value, np.where(size > 1, p_mixed, p_value))


def _mixed_p_values(sets: Membership, effects: Floats, k: int, n_threads: int | None) -> Floats:
    """The tail of the sum of squared estimates, in the beta distribution with its range and two moments.

    Those follow from the k eigenvalues L of the set's cross-products. A set of fewer than k members has
    zeros among them, which limma leaves out, so that its test of a small set hardly ever rejects.
    """
    low, high, squares = _spectra(sets, effects, k, n_threads)
    average, width = sets @ np.einsum("gk,gk->g", effects, effects) / k, high - low
    mean = (average - low) / width
    variance = 2 * (squares - k * average**2) / (k * (k + 2) * width**2)
    total = mean * (1 - mean) / variance - 1
    statistic = np.clip((sets @ effects[:, 0] ** 2 - low) / width, 0, 1)
    return special.betainc((1 - mean) * total, mean * total, 1 - statistic)


@serial_blas()
def _spectra(sets: Membership, effects: Floats, k: int, n_threads: int | None) -> Floats:
    """(3, n_sets) each set's k-th and first eigenvalues, and the sum of the squares of all."""
    result = np.full((3, sets.shape[0]), np.nan)

    def work(block: slice) -> None:
        for s in range(block.start, block.stop):
            rows = effects[sets.indices[sets.indptr[s] : sets.indptr[s + 1]]]
            if len(rows):
                values = np.linalg.eigvalsh(rows.T @ rows if len(rows) > rows.shape[1] else rows @ rows.T)
                result[:, s] = values[-k] if len(values) >= k else 0, values[-1], values @ values

    for_blocks(work, sets.shape[0], 256, n_threads)
    return result
