"""Which samples form a cluster, and where the random terms lie in relation to the clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.formula import Design, RandomTerm
from cytepool.stats.numerics import constants


@dataclass(frozen=True, eq=False)
class Clusters:
    """The samples of a design, grouped by the levels of one factor, such as the donors.

    Attributes:
        design: The model.
        group: The factor's name, or None if each sample is its own cluster.
        inner: The positions of the random terms that lie within the clusters, each nested in the next.
        outer: Those of the other random terms, such as a batch that is crossed with the donors.
    """

    design: Design
    group: str | None
    inner: tuple[int, ...]
    outer: tuple[int, ...]

    @property
    def n_outer_effects(self) -> int:
        """The number of random effects in the `outer` terms."""
        return sum(len(term.levels) * len(term.column_names) for term in self._terms(self.outer))

    @cached_property
    def order(self) -> Integers:
        """An order of the samples in which every level of an inner term is one run."""
        return np.lexsort([np.arange(self.design.n_samples), *(t.codes for t in self._terms(self.inner))])

    @cached_property
    def codes(self) -> Integers:
        """(n_samples,) the cluster of each sample, in `order`."""
        return self.runs(self.inner[-1]) if self.inner else self.order

    def runs(self, term: int) -> Integers:
        """(n_samples,) the levels of an inner term, numbered as they come in `order`."""
        codes = self.design.random_terms[term].codes[self.order]
        return np.cumsum(np.diff(codes, prepend=codes[0]) != 0)

    @cached_property
    def basis(self) -> tuple[Floats, Floats]:
        """An orthonormal basis of X in `order`, and the matrix that takes a contrast into that basis."""
        basis, triangle = np.linalg.qr(self.design.matrix[self.order])
        return basis, np.linalg.inv(triangle)

    @cached_property
    def columns(self) -> tuple[Integers, Integers]:
        """How a cluster stores its rows of [X | Z], for the columns Z of the outer terms.

        A cluster meets few of those columns, so it keeps only these, after all of X.

        Returns:
            (n_clusters, width) which column of [X | Z] each stored one is, rising along a row and padded with
            zeros; and (n_samples, k) where each sample's k entries of Z are stored.
        """
        p, n_clusters = self.design.matrix.shape[1], self.codes[-1] + 1
        size, entries = p, [np.empty((len(self.order), 0), dtype=np.int64)]
        for term in self._terms(self.outer):
            k = len(term.column_names)
            entries.append(size + k * term.codes[self.order, None] + np.arange(k))
            size += k * len(term.levels)
        keys = self.codes[:, None] * size + np.hstack(entries)
        met = np.unique(keys)
        cluster, column = np.divmod(met, size)
        place = p + np.arange(len(met)) - np.searchsorted(cluster, cluster)
        stored = np.zeros((n_clusters, place.max(initial=p - 1) + 1), dtype=np.int64)
        stored[:, :p], stored[cluster, place] = np.arange(p), column
        return stored, place[np.searchsorted(met, keys)]

    def _terms(self, positions: tuple[int, ...]) -> list[RandomTerm]:
        return [self.design.random_terms[position] for position in positions]


def _is_nested(fine: RandomTerm, coarse: RandomTerm) -> bool:
    """Whether each level of `fine` lies within one level of `coarse`."""
    return len(np.unique(fine.codes * len(coarse.levels) + coarse.codes)) == len(fine.levels)


def _by_levels_of(design: Design, top: int) -> Clusters:
    terms, chain = design.random_terms, [top]
    for position in sorted(range(len(terms)), key=lambda each: (len(terms[each].levels), terms[each].name)):
        if position != top and _is_nested(terms[position], terms[chain[0]]):
            chain.insert(0, position)
    outer = tuple(position for position in range(len(terms)) if position not in chain)
    return Clusters(design, terms[top].group, tuple(chain), outer)


def clusterings(design: Design) -> list[Clusters]:
    """The ways to cluster the samples against which a model is checked. There are none past a size limit.

    A formula does not say which factor is the donor. So every grouping factor with enough levels is used,
    unless it lies within another such factor, or leaves many more effects outside than the best one does.
    """
    terms = design.random_terms
    if not terms:
        return [Clusters(design, None, (), ())]
    enough = min(constants.SANDWICH_CLUSTERS, max(len(term.levels) for term in terms))
    found: list[Clusters] = []
    for top in sorted(range(len(terms)), key=lambda each: (len(terms[each].levels), terms[each].name)):
        if len(terms[top].levels) >= enough and not any(top in each.inner for each in found):
            found.append(_by_levels_of(design, top))
    most = max(min(each.n_outer_effects for each in found), constants.SANDWICH_OUTER_EFFECTS)
    return [each for each in found if each.n_outer_effects <= min(most, constants.SANDWICH_MOST_EFFECTS)]
