"""Two biases that arise if some groups of samples have fewer reads or cells than others.

Neither shrinks with more donors, while the standard error does. So large studies suffer the most.
"""

from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np

from cytepool.arrays import Floats
from cytepool.formula import Design
from cytepool.runtime.threads import for_blocks, serial_blas
from cytepool.stats.counts.libraries import Counts
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.ordering import level_sums
from cytepool.stats.numerics.small_matrices import orthonormal_span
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
    depths = fitted_without(design, (), np.log(library_sizes) - np.log(library_sizes).mean())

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
    basis = orthonormal_span(_columns(design, factors)[0])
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
    can sway them. So in each term whose groups differ in depth, the log `values` move towards the effects
    that the counts show, but only as far as that makes the effects smaller. Returns how many genes moved.
    """
    columns, terms = _columns(design, [*factors, *donor_columns(design)])
    basis, has_moved = orthonormal_span(columns), np.zeros(values.shape[1], dtype=bool)
    uneven = list(_uneven_terms(basis, columns, terms, np.log(data.library_sizes)))

    def work(genes: slice) -> None:
        own = values[:, genes]
        fitted = basis @ (basis.T @ own)
        rates = np.exp2(fitted if offsets is None else fitted + offsets[:, genes])
        ratios = data.values[:, genes] / data.library_sizes[:, None] / rates
        with np.errstate(divide="ignore", invalid="ignore"):
            gaps = (ratios / ratios.mean(axis=0) - 1) / np.log(2) - (own - fitted)
            for axes, moves in uneven:
                shift = _supported_shift(axes, fitted, gaps)
                own += moves @ shift
                has_moved[genes] |= shift.any(axis=0)

    if uneven:
        for_blocks(work, values.shape[1], max(_BLOCK_NUMBERS // len(values), 16), n_threads)
    return int(has_moved.sum())


def _supported_shift(axes: Floats, fitted: Floats, gaps: Floats) -> Floats:
    """(q, n_genes) the share of d that brings the effects b nearest to zero, up to 1 - variance(d) / |d|^2.

    Along a term's q orthonormal `axes`, b are the effects in the logarithms, and b + d those in the counts.
    """
    b, d = axes.T @ fitted, axes.T @ gaps
    variance, squares = np.square(axes).sum(axis=1) @ np.square(gaps - axes @ d), np.square(d).sum(axis=0)
    share = np.minimum(squares - variance, -(b * d).sum(axis=0)) / squares
    return np.where(share > 0, share * d, 0)


def _uneven_terms(
    basis: Floats, columns: Floats, terms: list[frozenset[str]], depths: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """For each term whose groups differ in depth, its axes, and the move of the values for a step along each.

    The axes are orthonormal, and adjusted for the terms that do not contain this one. A move leaves those
    terms' effects as they are. Neither depends on the reference levels.
    """
    columns, depths = basis.T @ columns, basis.T @ (depths - depths.mean())

    def without(vectors: Floats, is_taken: list[bool]) -> Floats:
        taken = orthonormal_span(columns[:, is_taken])
        return np.asarray(vectors - taken @ (taken.T @ vectors))

    if np.linalg.norm(depths) <= constants.LEAST_DEPTH_EFFECT:  # No term explains more than all together.
        return
    for term in filter(None, dict.fromkeys(terms)):
        own = without(columns[:, [each == term for each in terms]], [each < term for each in terms])
        adjusted = without(own, [not each >= term for each in terms])
        if np.linalg.norm((axes := orthonormal_span(adjusted)).T @ depths) > constants.LEAST_DEPTH_EFFECT:
            yield basis @ axes, basis @ own @ np.linalg.pinv(axes.T @ adjusted)


def _columns(design: Design, factors: Iterable[str] = ()) -> tuple[Floats, list[frozenset[str]]]:
    """An intercept and the columns whose terms hold none of the factors, of length 1, and those terms."""
    left_out = [set(name.split(":")) for name in factors]
    terms = [frozenset(design.term_names[k].split(":") if k >= 0 else ()) for k in (-1, *design.column_terms)]
    columns = np.column_stack([np.ones(design.n_samples), design.matrix])
    is_kept = np.array([not any(map(term.issuperset, left_out)) for term in terms]) & columns.any(axis=0)
    return columns[:, is_kept] / np.linalg.norm(columns[:, is_kept], axis=0), list(compress(terms, is_kept))
