"""Which samples form a cluster, and where the random terms lie in relation to the clusters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cytepool.arrays import Floats, Integers
from cytepool.formula import Design, RandomTerm
from cytepool.formula.descriptions import DONOR_COLUMN
from cytepool.stats.numerics import constants

_ROUNDING, _NOT_ESTIMATED = 1e-11, 1e-6


@dataclass(frozen=True, eq=False)
class Clusters:
    """The samples of a design, grouped by the levels of one factor, such as the donors.

    Attributes:
        design: The model.
        group: The factor's name, or None if each sample is its own cluster.
        inner: The positions of the random terms that lie within the clusters, each nested in the next.
        outer: Those of the other random terms, such as a batch that is crossed with the donors.
        fixed_levels: (n_samples,) each sample's level if the factor is a fixed effect, and otherwise None.
    """

    design: Design
    group: str | None
    inner: tuple[int, ...]
    outer: tuple[int, ...]
    fixed_levels: Integers | None = None

    @property
    def count(self) -> int:
        """The number of clusters."""
        return int(self.codes[-1]) + 1

    @property
    def n_outer_effects(self) -> int:
        """The number of random effects in the `outer` terms."""
        return sum(len(term.levels) * len(term.column_names) for term in self._terms(self.outer))

    @cached_property
    def order(self) -> Integers:
        """An order of the samples in which every cluster, and every level of an inner term, is one run."""
        keys = [np.arange(self.design.n_samples), *(term.codes for term in self._terms(self.inner))]
        return np.lexsort(keys if self.fixed_levels is None else [*keys, self.fixed_levels])

    @cached_property
    def codes(self) -> Integers:
        """(n_samples,) the cluster of each sample, in `order`."""
        if self.fixed_levels is not None:
            return self.fixed_levels[self.order]
        return self.runs(self.inner[-1]) if self.inner else self.order

    def runs(self, term: int) -> Integers:
        """(n_samples,) the levels of an inner term, numbered as they come in `order`."""
        codes = self.design.random_terms[term].codes[self.order]
        return np.cumsum(np.diff(codes, prepend=codes[0]) != 0)

    @cached_property
    def basis(self) -> tuple[Floats, Floats]:
        """An orthonormal basis of X in `order`, and the matrix that takes a contrast into that basis.

        If the clusters have fixed effects, it is a basis of X less the clusters' means. That is enough for a
        contrast within clusters, and it has few columns however many donors there are.
        """
        matrix = self.design.matrix[self.order]
        if self.fixed_levels is None:
            basis, triangle = np.linalg.qr(matrix)
            return basis, np.linalg.inv(triangle)
        lengths = np.linalg.norm(matrix, axis=0)
        within = (matrix - (self._sums(matrix) / np.bincount(self.codes)[:, None])[self.codes]) / lengths
        varies = np.linalg.norm(within, axis=0) > _ROUNDING
        basis, values, directions = np.linalg.svd(within[:, varies], full_matrices=False)
        kept = values > _ROUNDING
        to_basis = np.zeros((len(lengths), kept.sum()))
        to_basis[varies] = directions[kept].T / values[kept] / lengths[varies, None]
        return basis[:, kept], to_basis

    def can_check(self, contrasts: Floats) -> bool:
        """Whether these clusters can check the (r, p) contrasts, which those of a fixed factor may not.

        Its levels must not be what is compared, and the model must leave them a residual in the comparison.
        It leaves none if each level has a response of its own, as `group` has in `~ group * time`.
        """
        if self.fixed_levels is None:
            return True
        (basis, to_basis), matrix = self.basis, self.design.matrix[self.order]
        lengths, weights = np.linalg.norm(matrix, axis=0), basis @ (contrasts @ to_basis).T
        missed, size = (
            np.abs(each / lengths).max(axis=1) for each in (weights.T @ matrix - contrasts, contrasts)
        )
        if (missed >= _NOT_ESTIMATED * size).any():
            return False
        axes, values, _ = np.linalg.svd(weights / np.linalg.norm(weights, axis=0), full_matrices=False)
        fitted = [
            np.square(self._sums(axis[:, None] * basis)).sum() for axis in axes.T[values > _NOT_ESTIMATED]
        ]
        return bool(1 - np.mean(fitted) >= constants.SANDWICH_LEAST_RESIDUAL)

    @cached_property
    def columns(self) -> tuple[Integers, Integers]:
        """How a cluster stores its rows of [X | Z], for the columns Z of the outer terms.

        A cluster meets few of those columns, so it keeps only these, after all of X.

        Returns:
            (n_clusters, width) which column of [X | Z] each stored one is, rising along a row and padded with
            zeros; and (n_samples, k) where each sample's k entries of Z are stored.
        """
        p = self.basis[0].shape[1]
        size, entries = p, [np.empty((len(self.order), 0), dtype=np.int64)]
        for term in self._terms(self.outer):
            k = len(term.column_names)
            entries.append(size + k * term.codes[self.order, None] + np.arange(k))
            size += k * len(term.levels)
        keys = self.codes[:, None] * size + np.hstack(entries)
        met = np.unique(keys)
        cluster, column = np.divmod(met, size)
        place = p + np.arange(len(met)) - np.searchsorted(cluster, cluster)
        stored = np.zeros((self.count, place.max(initial=p - 1) + 1), dtype=np.int64)
        stored[:, :p], stored[cluster, place] = np.arange(p), column
        return stored, place[np.searchsorted(met, keys)]

    def _sums(self, rows: Floats) -> Floats:
        return np.add.reduceat(rows, np.searchsorted(self.codes, np.arange(self.count)))

    def _terms(self, positions: tuple[int, ...]) -> list[RandomTerm]:
        return [self.design.random_terms[position] for position in positions]


def _is_nested(fine: Integers, coarse: Integers) -> bool:
    """Whether each level of `fine` lies within one level of `coarse`."""
    return len(np.unique(fine * (coarse.max() + 1) + coarse)) == len(np.unique(fine))


def _coarsest_first(terms: tuple[RandomTerm, ...]) -> list[int]:
    return sorted(range(len(terms)), key=lambda each: (len(terms[each].levels), terms[each].name))


def _by_levels_of(design: Design, group: str, codes: Integers, top: int | None = None) -> Clusters:
    """The clusters of the random term at the position `top`, or else of a fixed factor."""
    terms, chain, finest = design.random_terms, [] if top is None else [top], codes
    for position in _coarsest_first(terms):
        if position != top and _is_nested(terms[position].codes, finest):
            chain, finest = [position, *chain], terms[position].codes
    outer = tuple(position for position in range(len(terms)) if position not in chain)
    return Clusters(design, group, tuple(chain), outer, codes if top is None else None)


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
    for top in _coarsest_first(terms):
        if len(terms[top].levels) >= enough and not any(top in each.inner for each in found):
            found.append(_by_levels_of(design, terms[top].group, terms[top].codes, top))
    most = max(min(each.n_outer_effects for each in found), constants.SANDWICH_OUTER_EFFECTS)
    return [each for each in found if each.n_outer_effects <= min(most, constants.SANDWICH_MOST_EFFECTS)]


def donor_columns(design: Design) -> list[str]:
    """The columns of the formula that are named like a donor."""
    return list(filter(DONOR_COLUMN.fullmatch, design.formula.variables)) if design.formula else []


def fixed_factors(design: Design, columns: Sequence[str] = ()) -> dict[str, Integers]:
    """By its name, each sample's level of every fixed term that is a factor or an interaction of factors.

    If `columns` of the sample table are given, a term must have one of them. The levels are read from the
    model matrix, because a saved design has no sample table.
    """
    factors = {variable.name for variable in design.variables if variable.levels}
    wanted = {each.name for each in design.variables if not columns or set(each.columns) & set(columns)}
    terms = [set(map(str, term)) for term in design.formula.fixed.terms] if design.formula else []
    found = {}
    for name, own in zip(design.term_names, terms, strict=False):
        if own <= factors and own & wanted:
            margins = np.isin(design.column_terms, [k for k, other in enumerate(terms) if other <= own])
            rows = [row.tobytes() for row in design.matrix[:, margins] + 0.0]
            found[name] = pd.factorize(np.array(rows, dtype=object))[0].astype(np.int64)
    return found


def fixed_clusterings(design: Design, others: list[Clusters]) -> list[Clusters]:
    """The further ways to cluster the samples that fixed factors give, such as `donor` in `~ donor + time`.

    A fixed factor may as well be a treatment or a tissue, whose levels are no sample of anything. So if the
    formula has a column that is named like a donor, only that counts. Otherwise any with enough levels does.
    A factor adds nothing to the `others` if it lies within one of them, or if its levels are mere pairs.
    """
    donors = donor_columns(design)
    found, coarse = [], [design.random_terms[each.inner[-1]].codes for each in others if each.inner]
    for name, codes in fixed_factors(design, donors).items():
        sizes = np.bincount(codes)
        if len(sizes) < (2 if donors else constants.SANDWICH_CLUSTERS) or sizes.max() <= 2:
            continue
        each, most = _by_levels_of(design, name, codes), max(len(sizes), constants.SANDWICH_OUTER_EFFECTS)
        has_own_effects = each.basis[0].shape[1] + each.count == design.matrix.shape[1]
        is_new = not any(_is_nested(codes, other) for other in coarse)
        if has_own_effects and is_new and each.n_outer_effects <= min(most, constants.SANDWICH_MOST_EFFECTS):
            found.append(each)
    return found
