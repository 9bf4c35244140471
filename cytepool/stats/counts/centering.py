"""Normalisation factors that leave the unchanged genes with a log fold change of zero."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cytepool.arrays import Flags, Floats, Frozen, Integers
from cytepool.formula import Design
from cytepool.runtime.compiled import kernel
from cytepool.runtime.threads import serial_blas
from cytepool.stats.counts.libraries import Counts, checked_counts
from cytepool.stats.counts.normalization import normalization_factors
from cytepool.stats.counts.per_million import log_counts_per_million
from cytepool.stats.numerics.validation import as_design

WELL_COUNTED = 5.0
"""From this expected count, a gene has too few zeros to mislead a normalisation."""

LEAST_WELL_COUNTED = 500
"""If fewer genes than this are well counted, this many of the most abundant are taken."""

MODE_GENES = (100, 2_000)
"""The fewest genes that can place a mode, and the most that are used for it."""

LEAST_SHIFT = 0.25
"""A mode within this many standard errors of zero is left where it is."""

LEAST_UNCHANGED = 0.4
"""The share of the genes that must look unchanged about a mode, for it to be that of unchanged genes."""

PARTS, AGREEMENT = 8, 3.0
"""A mode must be this many times its own error, which is judged from so many disjoint parts of the genes."""

STARTS = 20
"""About so many genes are tried as starts, if the peak that is uphill from zero is too low."""

_MOST_STEPS, _STEP_TOLERANCE = 500, 1e-6


@dataclass(frozen=True, eq=False)
class CenteredFactors(Frozen):
    """Normalisation factors, and what centring did to them.

    Attributes:
        factors: (n_samples,) they multiply the library sizes, and their product is 1.
        shifts: For each term that was centred, the largest shift in the log2 fold change between any two
            samples. Terms that share a variable are centred together, under one name such as "a + b + a:b".
    """

    factors: Floats
    shifts: dict[str, float]


@serial_blas()
def centered_factors(
    counts: Any,
    design: Design | Any,
    method: str = "TMM",
    *,
    library_sizes: Any = None,
    n_threads: int | None = None,
) -> CenteredFactors:
    """Normalisation factors that are misled neither by zeros nor by many genes changing in one direction.

    `method` is run on the genes that have many counts even in the smaller libraries. Then each term of the
    design is centred: its log fold changes are shifted so that the commonest one, their mode, is zero. That
    is done only if the mode is clearly not zero, many genes lie near it, and separate subsets of the genes
    agree on it.

    Args:
        counts: (n_samples, n_features) counts, after any filter.
        design: A `Design` or a matrix.
        method: As for `normalization_factors`.
        library_sizes: By default, the total counts.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        The factors, and the terms that were centred.

    >>> means, group = np.full((8, 1000), 100.0), np.arange(8) % 2
    >>> means[group == 1, :400] *= 1.5
    >>> counts = np.random.default_rng(0).poisson(means)
    >>> found = centered_factors(counts, np.column_stack([np.ones(8), group]))
    >>> sizes = counts.sum(axis=1) * found.factors
    >>> list(found.shifts), bool(sizes.max() < 1.03 * sizes.min())
    (['x2'], True)
    """
    data = checked_counts(counts, library_sizes, n_threads=n_threads)
    design, sizes = as_design(design, len(data.values)), data.library_sizes
    well = _well_counted(data, float(np.quantile(sizes, 0.25)))
    chosen = data.values if well.all() else data.values.compress(well, axis=1)
    factors = normalization_factors(chosen, method, library_sizes=sizes, n_threads=n_threads)
    genes, shifts = _spread_over_abundance(data, sizes * factors), {}
    if len(genes) >= MODE_GENES[0]:
        sample = Counts(data.values.take(genes, axis=1), sizes * factors)
        shifts = dict(_shifts(log_counts_per_million(sample, n_threads, correct_low_counts=True), design))
    factors = factors * np.exp2(sum(shifts.values()))
    return CenteredFactors(factors, {name: float(np.ptp(shift)) for name, shift in shifts.items()})


def _well_counted(data: Counts, library_size: float) -> Flags:
    """The genes with `WELL_COUNTED` counts in a library of this size, or else the most abundant."""
    rates = data.pooled_rates
    place = max(len(rates) - LEAST_WELL_COUNTED, 0)
    return rates >= min(WELL_COUNTED / library_size, np.partition(rates, place)[place])


def _spread_over_abundance(data: Counts, sizes: Floats) -> Integers:
    """Well-counted genes at even steps of their rank in abundance, which no order of the table changes."""
    genes = np.flatnonzero(
        _well_counted(data, float(np.median(data.library_sizes))) & (data.pooled_rates > 0)
    )
    abundance = np.einsum("sg,s->g", data.values, 1 / sizes)[genes]
    return genes[np.argsort(-abundance)[:: len(genes) // MODE_GENES[1] + 1]]


def _shifts(values: Floats, design: Design) -> Iterator[tuple[str, Floats]]:
    """The name of each term that is off centre, and what the samples' log2 factors must gain for it."""
    columns = design.matrix - design.matrix.mean(axis=0)
    is_constant = np.ptp(design.matrix, axis=0) == 0
    columns /= np.where(is_constant, np.inf, np.linalg.norm(columns, axis=0))
    estimator = np.linalg.pinv(columns, 1e-10)
    basis = np.column_stack([np.full(len(values), len(values) ** -0.5), _row_space(estimator).T])
    if basis.shape[1] == len(values):
        return
    residuals = values - basis @ (basis.T @ values)
    clusters = _Clusters(design, basis, residuals)
    for name, own in _connected_terms(design):
        if not (own := own & ~is_constant).any():
            continue
        directions = _row_space(estimator[own])
        variances = clusters.variances(directions)
        typical = np.median(variances)
        if typical > 1e-20:
            mode = _agreed_mode((directions @ values).T, (variances + typical) / 2)
            if mode is not None:
                yield name, columns[:, own] @ (estimator[own] @ (mode @ directions))


def _row_space(matrix: Floats) -> Floats:
    """Orthonormal rows that span those of `matrix`."""
    _, lengths, rows = np.linalg.svd(matrix, full_matrices=False)
    return rows[lengths > 1e-10 * lengths.max(initial=0)]


def _connected_terms(design: Design) -> Iterator[tuple[str, Flags]]:
    """The name and the columns of each set of terms that share variables.

    A main effect has another meaning with another reference level, so it is centred with its interactions.
    """
    variables = [set(name.split(":")) for name in design.term_names]
    sets: list[list[int]] = []
    for term, own in enumerate(variables):
        joined = [each for each in sets if any(own & variables[other] for other in each)]
        sets = [each for each in sets if each not in joined] + [sorted(sum(joined, [term]))]
    for terms in sets:
        yield " + ".join(design.term_names[term] for term in terms), np.isin(design.column_terms, terms)


class _Clusters:
    """Cluster-robust variances of least-squares estimates, by the random term with the most levels."""

    def __init__(self, design: Design, basis: Floats, residuals: Floats) -> None:
        groupings = [term.codes for term in design.random_terms]
        codes = max(groupings, key=lambda each: each.max(), default=np.arange(len(basis)))
        self.order = np.argsort(codes, kind="stable")
        self.starts = np.flatnonzero(np.diff(codes[self.order], prepend=-1))
        self.basis, self.residuals = basis[self.order], residuals[self.order]

    def variances(self, directions: Floats) -> Floats:
        """(n_genes,) the mean variance along orthonormal `directions`: unbiased under independence."""
        directions = directions[:, self.order]
        expected = len(directions) - self._squared_scores(directions, self.basis).sum()
        return self._squared_scores(directions, self.residuals) / (expected if expected > 1e-6 else np.inf)

    def _squared_scores(self, directions: Floats, values: Floats) -> Floats:
        if len(self.starts) == len(values):
            return np.square(directions).sum(axis=0) @ np.square(values)
        return _squared_sums(np.ascontiguousarray(directions), values, np.append(self.starts, len(values)))


@kernel
def _squared_sums(directions: Floats, values: Floats, bounds: Integers) -> Floats:
    """For each column, the squares of each direction's weighted sum over each run of rows, added up."""
    total, score = np.zeros(values.shape[1]), np.empty(values.shape[1])
    for run in range(len(bounds) - 1):
        for d in range(len(directions)):
            score[:] = 0
            for i in range(bounds[run], bounds[run + 1]):
                for g in range(len(score)):
                    score[g] += directions[d, i] * values[i, g]
            for g in range(len(score)):
                total[g] += score[g] ** 2
    return total


def _agreed_mode(effects: Floats, variances: Floats) -> Floats | None:
    """The mode of the (n_genes, df) effects, or None if they should not be centred on it."""
    df = effects.shape[1]
    width = np.sqrt(df) / 2
    widths, least_height = width * variances, LEAST_UNCHANGED * (1 + 1 / width) ** (-df / 2)
    for start in _starts(effects, widths):
        mode = _mode(effects, widths, start)
        if _kernels(effects - mode, widths).mean() >= least_height:
            break
    else:
        return None
    if mode @ mode <= LEAST_SHIFT**2 * np.median(variances):
        return None
    parts = [_mode(effects[part::PARTS], widths[part::PARTS], start) for part in range(PARTS)]
    return mode if mode @ mode > AGREEMENT**2 * np.var(parts, axis=0, ddof=1).sum() / PARTS else None


def _starts(effects: Floats, variances: Floats) -> Iterator[Floats]:
    """Zero, and then the effects of the gene, among some, where the density is the highest.

    The peaks of a precise study are narrow, so zero can lie under a small peak of changed genes.
    """
    yield np.zeros(effects.shape[1])
    candidates = effects[:: len(effects) // STARTS]
    yield max(candidates, key=lambda each: _kernels(effects - each, variances).sum())


def _mode(effects: Floats, variances: Floats, start: Floats) -> Floats:
    """The peak of the sum of `_kernels` that is reached uphill from `start`, by mean shift (Cheng 1995)."""
    mode, tolerance = start.copy(), _STEP_TOLERANCE**2 * np.median(variances)
    for _ in range(_MOST_STEPS):
        distances = effects - mode
        weights = _kernels(distances, variances) / variances
        step = weights @ distances / max(weights.sum(), 1e-300)
        mode += step
        if step @ step < tolerance:
            break
    return mode


def _kernels(distances: Floats, variances: Floats) -> Floats:
    return np.exp(np.einsum("gd,gd->g", distances, distances) / (-2 * variances))
