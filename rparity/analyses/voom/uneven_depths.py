"""cytepool's two corrections for groups that differ in depth, which R lacks, by plain least squares."""

from collections.abc import Collection

import numpy as np
from scipy.linalg import pinv

from cytepool.arrays import Floats, Integers
from cytepool.formula import Design
from rparity.analyses.study.design import named_donors, possible_donors


def _fitted(columns: Floats, values: Floats) -> Floats:
    x = np.hstack([np.ones((len(columns), 1)), columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)])
    return np.asarray(x @ np.linalg.lstsq(x, values, rcond=1e-9)[0])


def _kept_terms(design: Design, factors: Collection[str]) -> dict[int, set[str]]:
    """By its position, the variables of each fixed term that holds none of the factors."""
    terms = {place: set(name.split(":")) for place, name in enumerate(design.term_names)}
    return {
        place: own for place, own in terms.items() if not any(own >= set(each.split(":")) for each in factors)
    }


def _columns(design: Design, terms: Collection[int]) -> Floats:
    return design.matrix[:, np.isin(design.column_terms, list(terms))]


def fitted_without(design: Design, factors: Collection[str], values: Floats) -> Floats:
    """The values as fitted by the fixed terms that hold none of the factors."""
    return _fitted(_columns(design, _kept_terms(design, factors)), values)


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
    """The log values, with the effects of each term that differs in depth cut to what the counts support."""
    terms = _kept_terms(design, [*biasing_factors(design, sizes), *named_donors(design)])
    whole, result = _fitted(_columns(design, terms), values), values.copy()
    ratios = (counts + ~counts.any(axis=0)) / sizes[:, None] / 2**whole
    gaps = (whole - values + (ratios / ratios.mean(axis=0) - 1) / np.log(2)) * counts.any(axis=0)
    for term, parts in terms.items():
        own = _columns(design, [term])
        own = own / np.maximum(np.linalg.norm(own, axis=0), 1e-300)
        own = own - _fitted(_columns(design, [each for each in terms if terms[each] < parts]), own)
        adjusted = own - _fitted(_columns(design, [each for each in terms if not terms[each] >= parts]), own)
        estimator = pinv(adjusted, atol=1e-9, rtol=0)
        if np.square(adjusted @ estimator @ np.log(sizes)).sum() <= 4:
            continue
        leverages = np.einsum("nk,kn->n", adjusted, estimator)
        for gene, (y, gap) in enumerate(zip(values.T, gaps.T, strict=True)):
            effects, excess = adjusted @ (estimator @ y), adjusted @ (estimator @ gap)
            if (variance := leverages @ np.square(gap - excess)) < excess @ excess:
                share = np.clip(-effects @ excess, 0, excess @ excess - variance) / (excess @ excess)
                result[:, gene] += share * own @ (estimator @ gap)
    return result
