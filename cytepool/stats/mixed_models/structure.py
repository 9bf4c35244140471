"""What all the features of a design share, worked out once, and whether it is within the limits.

The solver knows only *components*: families of columns z, one for each level of a factor, that share a
variance ratio g. A random intercept is one component. A term with k columns and covariance C is rotated
to the eigenvectors of C, which gives k components. Each pair of them adds a third, on the sum of their
columns and with g = 0: it changes nothing, but its derivatives give those in the pair's covariance.

A feature's *theta* holds the covariances of its random effects, relative to the residual variance. lme4 keeps
their Cholesky factors. Here it is their eigenvalues and eigenvectors, as an array (K, 1 + k): for each
component its g, then the combination of its term's columns that makes its z.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from cytepool import limits
from cytepool.arrays import Flags, Floats, Integers
from cytepool.errors import DesignError, LimitError
from cytepool.formula import Design, RandomTerm, require_estimable
from cytepool.stats.mixed_models.sparsity import Cliques, find_cliques
from cytepool.stats.numerics.lanes import View


@dataclass(frozen=True)
class Term:
    """Where a random term lies among the components: its axes, then their pairs."""

    first: int
    whitening: Floats
    """(k, k) takes the term's columns to uncorrelated ones of mean square 1."""

    @cached_property
    def size(self) -> int:
        return len(self.whitening)

    @cached_property
    def axes(self) -> slice:
        return slice(self.first, self.first + self.size)

    @cached_property
    def pairs(self) -> list[tuple[int, int, int]]:
        """For each covariance, its component and those of its two axes."""
        couples = combinations(range(self.axes.start, self.axes.stop), 2)
        return [(pair, a, b) for pair, (a, b) in enumerate(couples, self.axes.stop)]

    def directions(self, thetas: Floats) -> Floats:
        """A writable view (features, k, k) whose rows are the term's axes."""
        return thetas[:, self.axes, 1 : 1 + self.size]

    def set_axes(self, thetas: Floats, directions: Floats) -> None:
        """Give the term new axes."""
        self.directions(thetas)[:] = directions
        for pair, a, b in self.pairs:
            thetas[:, pair, 1:] = thetas[:, a, 1:] + thetas[:, b, 1:]

    def entries(self, values: Floats, off_diagonal: float = 1.0) -> Floats:
        """The term's part of `values` (features, K) as symmetric matrices."""
        matrices = values[:, self.axes, None] * np.eye(self.size)
        for pair, a, b in self.pairs:
            i, j = a - self.first, b - self.first
            matrices[:, i, j] = matrices[:, j, i] = off_diagonal * values[:, pair]
        return matrices

    def set_covariance(self, thetas: Floats, covariance: Floats) -> None:
        """Give `thetas` the nearest valid matrices to `covariance`, that of the whitened columns."""
        variances, axes = np.linalg.eigh(-np.where(np.isfinite(covariance), covariance, 0))
        thetas[:, self.axes, 0] = -variances * (variances < 1e-14 * variances[:, :1]) + 0.0
        self.set_axes(thetas, axes.swapaxes(1, 2))

    def loadings(self, thetas: Floats) -> Floats:
        """(features, k, k) takes effects along the axes, its rows, to those of the term's own columns."""
        return self.directions(thetas) @ self.whitening.T

    def covariance(self, thetas: Floats) -> Floats:
        """The covariance of the term's own columns, relative to the residual variance."""
        loadings = self.loadings(thetas)
        return np.einsum("ga,gai,gaj->gij", thetas[:, self.axes, 0], loadings, loadings)


class Layout(NamedTuple):
    """The `Term`s, for kernels."""

    pairs: View
    """As in `Structure`."""
    entry: View
    """(K, K) the component that has the variance or covariance of two axes of a term, and otherwise -1."""
    correlated: View
    """(terms, 2) the first axis and the size of each term that has several."""


@dataclass(frozen=True, eq=False)
class Structure:
    """A design in the solver's working form."""

    terms: tuple[Term, ...]
    """In the design's order. Their components are ordered by falling number of levels."""
    pairs: Integers
    """(pairs, 3) the `pairs` of all terms."""
    columns: Floats
    """(n, K, k) for each component its term's whitened columns, padded with zeros."""
    codes: Integers
    """(n, K) each sample's level of each component."""
    basis: Floats
    triangle: Floats
    """X = basis @ triangle."""
    first: list[int]
    """The first column of each component, then of X, then of y."""
    cliques: Cliques

    @property
    def n_components(self) -> int:
        return self.columns.shape[1]

    @property
    def n_effects(self) -> int:
        """The columns of Z and X."""
        return self.first[-1]

    @property
    def n_dense(self) -> int:
        """The columns of Z in the dense block."""
        return self.first[-2] - self.cliques.dense_from

    @cached_property
    def correlated_terms(self) -> list[Term]:
        return [term for term in self.terms if term.size > 1]

    @cached_property
    def layout(self) -> Layout:
        entry = np.full((self.n_components,) * 2, -1, np.int32)
        entry.flat[:: self.n_components + 1] = range(self.n_components)
        for pair, a, b in self.pairs.tolist():
            entry[a, b], entry[b, a], entry[pair, pair] = pair, pair, -1
        correlated = np.array([(term.first, term.size) for term in self.correlated_terms], np.int32)
        return Layout(View(self.pairs.astype(np.int32)), View(entry), View(correlated.reshape(-1, 2)))

    @cached_property
    def from_basis(self) -> Floats:
        """(p, p) takes coefficients of the basis to those of X."""
        return np.asarray(np.linalg.inv(self.triangle), dtype=float)

    @cached_property
    def is_variance(self) -> Flags:
        """(K,) False for the components that stand for covariances."""
        return np.bincount(self.pairs[:, 0], minlength=self.n_components) == 0

    @cached_property
    def level_sizes(self) -> list[tuple[Floats, Integers]]:
        """For each component, the numbers of samples that its levels have, and how many levels have each."""
        counts = (np.bincount(np.bincount(codes)) for codes in self.codes.T)
        return [(np.flatnonzero(each).astype(float), each[each > 0]) for each in counts]

    @cached_property
    def operations(self) -> int:
        """About how many multiplications one factorisation of one feature takes."""
        lengths = self.cliques.size[: self.n_effects].astype(np.int64) + 1
        return int((lengths**2).sum()) // 2 + self.basis.size * self.n_components

    def thetas(self, ratios: Floats) -> Floats:
        """The thetas with the variance ratios (features, K) along the whitened columns."""
        thetas = np.zeros((len(ratios), self.n_components, 1 + self.columns.shape[2]))
        for term in self.terms:
            thetas[:, term.axes, 0] = ratios[:, term.axes]
            term.set_axes(thetas, np.eye(term.size))
        return thetas

    def level_columns(self, component: int) -> Integers:
        """The column of the matrix that each of a component's levels has."""
        columns = np.empty(self.first[component + 1] - self.first[component], np.int64)
        samples = self.cliques.begin[self.n_effects + 1 :]
        columns[self.codes[:, component]] = self.cliques.row[samples + component]
        return columns


_KNOWN: WeakKeyDictionary[Design, Structure] = WeakKeyDictionary()


def _whitening(term: RandomTerm) -> Floats:
    return np.linalg.inv(np.linalg.qr(term.matrix, mode="r")) * np.sqrt(len(term.matrix))


def structure_of(design: Design) -> Structure:
    """Check that `design` is a mixed model that can be fitted, and work out its structure once."""
    if not isinstance(design, Design) or design not in _KNOWN:
        _KNOWN[design] = _build(design)
    return _KNOWN[design]


def _build(design: Design) -> Structure:
    require_estimable(design)
    if not design.random_terms:
        raise DesignError(
            "The design has no random effects. Use fit_linear_model, or add a term such as (1|donor)"
        )
    random = design.random_terms
    counts = [len(term.column_names) * (len(term.column_names) + 1) // 2 for term in random]
    if sum(counts) > limits.VARIANCE_PARAMETERS:
        raise LimitError(
            f"The random terms have {sum(counts)} variances and covariances, and the limit is "
            f"{limits.VARIANCE_PARAMETERS}. A term such as (tissue|donor) has one for every pair of tissues: "
            "write (1|donor) + (1|donor:tissue) instead."
        )
    order = sorted(range(len(random)), key=lambda index: -len(random[index].levels))
    owners = [index for index in order for _ in range(counts[index])]
    terms = tuple(Term(owners.index(index), _whitening(term)) for index, term in enumerate(random))
    columns = np.zeros((len(design.matrix), len(owners), max(term.size for term in terms)))
    codes = np.empty(columns.shape[:2], np.int64)
    for term, given, count in zip(terms, random, counts, strict=True):
        own = slice(term.first, term.first + count)
        columns[:, own, : term.size] = (given.matrix @ term.whitening)[:, None]
        codes[:, own] = given.codes[:, None]
    pairs = np.array([pair for term in terms for pair in term.pairs], dtype=np.int64).reshape(-1, 3)
    basis, triangle = np.linalg.qr(design.matrix)
    first = np.array([0, *accumulate(len(random[index].levels) for index in owners)])
    cliques = find_cliques(codes + first[:-1], first, basis.shape[1])
    bounds = [*first.tolist(), int(first[-1]) + basis.shape[1]]
    return Structure(terms, pairs, columns, codes, np.ascontiguousarray(basis), triangle, bounds, cliques)


def kenward_roger_is_within_limit(design: Design) -> bool:
    """Whether either form of Kenward and Roger's method can test a mixed model of this size.

    The limit is on coefficients times variance parameters. Samples and features do not count.

    Args:
        design: A design with random terms.

    Returns:
        True if they can.

    >>> import pandas as pd
    >>> design = Design.from_formula("~ (1|donor)", pd.DataFrame({"donor": list("aabbcc")}))
    >>> kenward_roger_is_within_limit(design)
    True
    """
    return (structure_of(design).n_components + 1) * design.matrix.shape[1] <= limits.KENWARD_ROGER_SIZE


def require_mixed_model_limits(design: Design, n_features: int, *, kenward_roger: bool = False) -> None:
    """Refuse at once what `fit_mixed_model`, or `fixed_effect_tests` after it, would refuse for its size.

    Args:
        design: With at least one random term.
        n_features: How many features are to be fitted.
        kenward_roger: Whether they are to be tested by either form of Kenward and Roger's method.

    Raises:
        ValueError: A `LimitError` that names the limit, or a `DesignError` if the design cannot be estimated.

    >>> import pandas as pd
    >>> design = Design.from_formula("~ (1|donor)", pd.DataFrame({"donor": list("aabbcc")}))
    >>> require_mixed_model_limits(design, 20_000, kenward_roger=True)
    """
    n_parameters, p = structure_of(design).n_components + 1, design.matrix.shape[1]
    size = n_features * (n_parameters + 1) * p * p
    if size > limits.MIXED_COVARIANCE_NUMBERS:
        raise LimitError(
            f"The model is too large: the covariances of {p} coefficients for {n_features:,} genes "
            f"would take {size:,} numbers, and the limit is {limits.MIXED_COVARIANCE_NUMBERS:,}. Make a "
            "factor with many levels a random term, such as (1|donor) in place of donor."
        )
    if kenward_roger and not kenward_roger_is_within_limit(design):
        raise LimitError(
            f"The model is too large for Kenward and Roger's degrees of freedom: its {p} coefficients times "
            f"its {n_parameters} variance parameters are over the limit of {limits.KENWARD_ROGER_SIZE:,}. "
            "Use ddf='satterthwaite'."
        )
