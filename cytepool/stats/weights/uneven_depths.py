"""Where to read voom's weights if some groups of samples are sequenced more deeply than others.

A weight rises with the fitted value. If that has a donor's own effect in it, a value that is high by chance
gets more weight, which raises the mean. The rise is steeper at low counts, so it does not cancel between a
shallow and a deep group. This bias does not shrink with more donors, while the standard error does.
"""

import numpy as np

from cytepool.arrays import Floats
from cytepool.formula import Design
from cytepool.runtime.threads import serial_blas
from cytepool.stats.numerics import constants
from cytepool.stats.numerics.ordering import level_sums
from cytepool.stats.sandwich.clusters import donor_columns, fixed_factors


@serial_blas()
def biasing_factors(design: Design, library_sizes: Floats) -> tuple[str, ...]:
    """The random terms and fixed factors whose effects would bias a comparison through the weights.

    In units of the standard error, the bias grows as the factor's levels per sample, times the root of the
    sum of squares that the other fixed effects explain of the libraries' log sizes. Random terms go together.
    """
    depths = np.log(library_sizes) - np.log(library_sizes).mean()
    fitted = _least_squares(design.matrix, depths)

    def biases(n_levels: int, explained: Floats) -> bool:
        return bool(n_levels / len(depths) * np.linalg.norm(explained) > constants.VOOM_MOST_DEPTH_BIAS)

    names = [term.group for term in design.random_terms]
    if not any(biases(len(term.levels), fitted) for term in design.random_terms):
        names = []
    for name, codes in fixed_factors(design, donor_columns(design)).items():
        sizes = np.bincount(codes)
        if biases(len(sizes), fitted - (level_sums(codes, fitted) / sizes)[codes]):
            names.append(name)
    return tuple(dict.fromkeys(names))


@serial_blas()
def fitted_without(design: Design, factors: tuple[str, ...], values: Floats) -> Floats:
    """The values' least-squares fit by the fixed terms that have none of these factors in them."""
    left_out = [set(name.split(":")) for name in factors]
    terms = [
        k
        for k, name in enumerate(design.term_names)
        if any(set(name.split(":")) >= each for each in left_out)
    ]
    return _least_squares(design.matrix[:, ~np.isin(design.column_terms, terms)], values)


def _least_squares(columns: Floats, values: Floats) -> Floats:
    """The fit by an intercept and these columns, whatever their scales and their rank."""
    columns = np.column_stack([np.ones(len(columns)), columns[:, columns.any(axis=0)]])
    vectors, lengths, _ = np.linalg.svd(columns / np.linalg.norm(columns, axis=0), full_matrices=False)
    basis = vectors[:, lengths > 1e-9]
    return np.asarray(basis @ (basis.T @ values))
