"""Two biases that arise if some groups of samples have fewer reads or cells than others.

Neither shrinks with more donors, while the standard error does. So large studies suffer the most.
"""

from collections.abc import Iterable

import numpy as np

from cytepool.arrays import Floats
from cytepool.formula import Design
from cytepool.runtime.threads import for_blocks, serial_blas
from cytepool.stats.counts.libraries import Counts
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.ordering import level_sums
from cytepool.stats.sandwich.clusters import donor_columns, fixed_factors

_BLOCK_NUMBERS = 2**16


@serial_blas()
def biasing_factors(design: Design, library_sizes: Floats) -> tuple[str, ...]:
    """The random terms and fixed factors whose effects would bias a comparison through the weights.

    A weight rises with the fitted value. If that has a donor's own effect in it, a value that is high by
    chance gets more weight, which raises the mean. The rise is steeper at low counts, so it does not cancel
    between a shallow and a deep group. In standard errors, the bias grows as the factor's levels per sample,
    times the length of what the other fixed effects explain of the log sizes. Random terms go together.
    """
    depths = _explained_depths(_basis(design), library_sizes)

    def biases(n_levels: int, explained: Floats) -> bool:
        return bool(n_levels / len(depths) * np.linalg.norm(explained) > constants.VOOM_MOST_DEPTH_BIAS)

    names = [term.group for term in design.random_terms]
    if not any(biases(len(term.levels), depths) for term in design.random_terms):
        names = []
    for name, codes in fixed_factors(design, donor_columns(design)).items():
        sizes = np.bincount(codes)
        if biases(len(sizes), depths - (level_sums(codes, depths) / sizes)[codes]):
            names.append(name)
    return tuple(dict.fromkeys(names))


@serial_blas()
def fitted_without(design: Design, factors: Iterable[str], values: Floats) -> Floats:
    """The values' least-squares fit by the fixed terms that have none of these factors in them."""
    basis = _basis(design, factors)
    return np.asarray(basis @ (basis.T @ values))


@serial_blas()
def shrink_depth_effects(
    values: Floats,
    data: Counts,
    offsets: Floats | None,
    design: Design,
    factors: Iterable[str],
    n_threads: int | None,
) -> int:
    """Reduce a gene's difference between deep and shallow groups to what its mean counts support, in place.

    A sum of few cells varies more than one of many, so its mean logarithm is lower although its mean is the
    same. That matters in a gene that few cells express. The mean counts have no such bias, but a few samples
    can sway them. So where the two differ by over a standard error, the log `values` move towards the counts,
    along the depths that the design explains, but only towards no difference. Returns how many genes moved.
    """
    basis = _basis(design, [*factors, *donor_columns(design)])
    depths = _explained_depths(basis, data.library_sizes)
    if (length := np.linalg.norm(depths)) <= constants.LEAST_DEPTH_EFFECT:
        return 0
    axis, moves = depths / length, np.zeros(values.shape[1])

    def work(genes: slice) -> None:
        own = values[:, genes]
        fitted = basis @ (basis.T @ own)
        expected = data.library_sizes[:, None] * np.exp2(
            fitted + (0 if offsets is None else offsets[:, genes])
        )
        ratios = data.values[:, genes] / expected
        with np.errstate(divide="ignore", invalid="ignore"):
            gaps = (ratios / ratios.mean(axis=0) - 1) / np.log(2) - (own - fitted)
            excess, effect = axis @ gaps, axis @ own
            variance = axis**2 @ np.square(gaps - np.outer(axis, excess))
            other = effect + excess * np.fmax(1 - variance / excess**2, 0)
        moves[genes] = np.nan_to_num(np.clip(effect, np.minimum(other, 0), np.maximum(other, 0)) - effect)
        own += np.outer(axis, moves[genes])

    for_blocks(work, values.shape[1], max(_BLOCK_NUMBERS // len(values), 16), n_threads)
    return int(np.count_nonzero(moves))


def _explained_depths(basis: Floats, library_sizes: Floats) -> Floats:
    depths = np.log(library_sizes)
    return np.asarray(basis @ (basis.T @ (depths - depths.mean())))


def _basis(design: Design, factors: Iterable[str] = ()) -> Floats:
    """Orthonormal columns for an intercept and the fixed terms that have none of these factors in them."""
    left_out, terms = ([set(name.split(":")) for name in names] for names in (factors, design.term_names))
    is_kept = ~np.isin(
        design.column_terms, [k for k, own in enumerate(terms) if any(map(own.issuperset, left_out))]
    )
    columns = np.column_stack(
        [np.ones(design.n_samples), design.matrix[:, is_kept & design.matrix.any(axis=0)]]
    )
    vectors, lengths, _ = np.linalg.svd(columns / np.linalg.norm(columns, axis=0), full_matrices=False)
    return np.asarray(vectors[:, lengths > 1e-9])
