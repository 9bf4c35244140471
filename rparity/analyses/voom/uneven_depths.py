"""cytepool's two corrections for groups that differ in depth, which R lacks, by plain least squares."""

from collections.abc import Iterable

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.formula import Design
from rparity.analyses.study.design import named_donors, possible_donors


def _fitted(columns: Floats, values: Floats) -> Floats:
    x = np.hstack([np.ones((len(columns), 1)), columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)])
    return np.asarray(x @ np.linalg.lstsq(x, values, rcond=1e-9)[0])


def fitted_without(design: Design, factors: Iterable[str], values: Floats) -> Floats:
    """The values as fitted by the fixed terms that hold none of the factors."""
    is_kept = np.ones(design.matrix.shape[1], dtype=bool)
    for factor in factors:
        for term, name in enumerate(design.term_names):
            is_kept &= (design.column_terms != term) | (not set(factor.split(":")) <= set(name.split(":")))
    return _fitted(design.matrix[:, is_kept], values)


def biasing_factors(design: Design, sizes: Floats) -> list[str]:
    """The factors whose effects must stay out of the weights."""
    depths, terms = np.log(sizes), design.random_terms

    def biases(codes: Integers, without: Floats) -> bool:
        explained = np.linalg.norm(_fitted(design.matrix, depths) - _fitted(without, depths))
        return bool(explained * (codes.max() + 1) > design.n_samples)

    names = [term.group for term in terms] * any(biases(term.codes, design.matrix[:, :0]) for term in terms)
    fixed = possible_donors(design).items()
    names += [name for name, codes in fixed if biases(codes, np.eye(codes.max() + 1)[codes])]
    return list(dict.fromkeys(names))


def shrunk(design: Design, sizes: Floats, counts: Floats, values: Floats) -> Floats:
    """The log values, with each gene's slope in the groups' depths cut to what its counts support."""
    factors = [*biasing_factors(design, sizes), *named_donors(design)]
    x = fitted_without(design, factors, np.log(sizes)) - np.log(sizes).mean()
    if x @ x <= 4:
        return values
    fitted, result = fitted_without(design, factors, values), values.copy()
    for gene in np.flatnonzero(counts.any(axis=0)):
        ratios = counts[:, gene] / sizes / 2 ** fitted[:, gene]
        gaps = fitted[:, gene] + (ratios / ratios.mean() - 1) / np.log(2) - values[:, gene]
        slope, excess = x @ values[:, gene] / (x @ x), x @ gaps / (x @ x)
        variance = np.square(x * (gaps - excess * x)).sum() / (x @ x) ** 2
        if excess**2 > variance:
            result[:, gene] += x * (np.median([0, slope, slope + excess - variance / excess]) - slope)
    return result
