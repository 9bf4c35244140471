"""cytepool's own steps from counts to log expression, which R does not have, by slow and plain calculations.

They follow the manual's page on normalisation. Its constants are stated here, so that they check cytepool's.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Flags, Floats
from cytepool.formula import Design
from rparity.engine import Ledger

STAGE = "centring"

_MOST_GENES, _MOST_SAMPLES = 30, 6
"""The prior counts are solved for in so many genes and samples, from the lowest to the highest."""


def checked_factors(
    ledger: Ledger[Any], counts: Floats, sizes: Floats, design: Design, method: str
) -> Floats:
    """The factors of `centered_factors`, once they have been checked."""
    stage, ledger.stage = ledger.stage, STAGE
    rates = counts.sum(axis=0) / sizes.sum()
    is_abundant = rates >= np.sort(rates)[::-1][:500][-1]
    well_counted = counts[:, is_abundant | (rates >= 5 / np.quantile(sizes, 0.25))]
    factors = stats.normalization_factors(well_counted, method, library_sizes=sizes)
    typical = counts[:, (is_abundant | (rates >= 5 / np.median(sizes))) & (rates > 0)]
    ranked = np.argsort(-(typical / (sizes * factors)[:, None]).sum(axis=0))
    if len(chosen := ranked[:: len(ranked) // 2_000 + 1]) >= 100:
        values = stats.log_cpm(typical[:, chosen], library_sizes=sizes * factors, correct_low_counts=True)
        factors = factors * 2 ** sum(_shift(values, design, own) for own in _term_columns(design))
    found = stats.centered_factors(counts, design, method, library_sizes=sizes).factors
    ledger.compare("centred factors", "centred factors", found, factors, labels=design.sample_names)
    ledger.stage = stage
    return found


def _term_columns(design: Design) -> Iterator[Flags]:
    """The columns of each set of terms that are linked by shared variables."""
    from scipy.sparse.csgraph import connected_components

    if variables := [set(name.split(":")) for name in design.term_names]:
        n_sets, labels = connected_components(np.array([[bool(a & b) for a in variables] for b in variables]))
        yield from (np.isin(design.column_terms, np.flatnonzero(labels == each)) for each in range(n_sets))


def _shift(values: Floats, design: Design, own: Flags) -> Floats | float:
    """What the log2 factors gain for the terms in the columns `own`."""
    from scipy.linalg import orth
    from scipy.spatial.distance import cdist

    lengths = np.linalg.norm(design.matrix, axis=0)
    columns, ones = design.matrix / np.where(lengths > 0, lengths, 1), np.ones((design.n_samples, 1))
    whole, others = (orth(np.hstack([ones, each]), 1e-10) for each in (columns, columns[:, ~own]))
    if not others.shape[1] < whole.shape[1] < design.n_samples:
        return 0.0
    directions = orth(whole - others @ (others.T @ whole), 1e-6)
    codes = max((term.codes for term in design.random_terms), key=max, default=np.arange(design.n_samples))
    residuals, variances, expected = values - whole @ (whole.T @ values), np.zeros(values.shape[1]), 0.0
    for rows in (codes == code for code in np.unique(codes)):
        variances += np.square(directions[rows].T @ residuals[rows]).sum(axis=0)
        expected += np.square(directions[rows]).sum() - np.square(directions[rows].T @ whole[rows]).sum()
    if expected <= 1e-6 or np.median(variances) / expected <= 1e-20:
        return 0.0
    effects, variances = values.T @ directions, (variances + np.median(variances)) / (2 * expected)
    df = directions.shape[1]
    widths = variances * np.sqrt(df) / 2
    start, least_height = np.zeros(df), 0.4 * (1 + 2 / np.sqrt(df)) ** (-df / 2)
    if _peak(effects, widths, start)[1] < least_height:
        tried = effects[:: len(effects) // 20]
        start = tried[np.exp(-cdist(tried, effects, "sqeuclidean") / (2 * widths)).sum(axis=1).argmax()]
    mode, height = _peak(effects, widths, start)
    parts = np.array([_peak(effects[part::8], widths[part::8], start)[0] for part in range(8)])
    size, error = np.linalg.norm(mode), np.sqrt(parts.var(axis=0, ddof=1).sum() / 8)
    if size <= np.sqrt(np.median(variances)) / 4 or size <= 3 * error or height < least_height:
        return 0.0
    shift = columns[:, own] @ np.linalg.lstsq(directions.T @ columns[:, own], mode, rcond=1e-10)[0]
    return shift - shift.mean()


def _peak(effects: Floats, widths: Floats, mode: Floats) -> tuple[Floats, float]:
    """The place and the height of the peak of the genes' mean kernel that lies uphill from `mode`."""
    for _ in range(500):
        kernels = np.exp(-np.square(effects - mode).sum(axis=1) / (2 * widths))
        last, mode = mode, np.average(effects, axis=0, weights=kernels / widths) if kernels.any() else mode
        if np.allclose(mode, last, rtol=0, atol=1e-9):
            break
    return mode, kernels.mean()


def check_low_counts(ledger: Ledger[Any], counts: Floats, sizes: Floats, genes: pd.Index) -> None:
    """`log_cpm` with `correct_low_counts`, for effective library `sizes`."""
    stage, ledger.stage = ledger.stage, STAGE
    found = stats.log_cpm(counts, library_sizes=sizes, correct_low_counts=True)
    means = np.outer(sizes, counts.sum(axis=0) / sizes.sum())
    is_low = (means > 0) & (means < 20) & (sizes.max() > 2 * sizes.min())
    priors = np.where(is_low, np.nan, 0.5)
    samples = _spread(np.arange(len(sizes)), sizes, _MOST_SAMPLES)
    for gene in _spread(np.flatnonzero(is_low.any(axis=0)), means[0], _MOST_GENES):
        excess = (np.square(counts[:, gene] - means[:, gene]) - counts[:, gene]).sum()
        dispersion = excess / np.square(means[:, gene]).sum() * len(sizes) / (len(sizes) - 1)
        rows = samples[is_low[samples, gene]]
        priors[rows, gene] = _prior_counts(means[rows, gene], np.clip(dispersion, 1e-6, 3))
    expected = np.where(np.isnan(priors), found, np.log2((counts + priors) / (sizes[:, None] + 1) * 1e6))
    ledger.compare("log expression of low counts", "low counts", found.T, expected.T, genes=genes)
    ledger.stage = stage


def _spread(places: Any, sizes: Floats, most: int) -> Any:
    """At most so many of the `places`, from that of the least size to that of the greatest."""
    ordered = places[np.argsort(sizes[places])]
    return ordered[np.linspace(0, len(ordered) - 1, min(most, len(ordered))).round().astype(int)]


def _prior_counts(means: Floats, dispersion: float) -> list[float]:
    """For each mean, the prior count that gives the bias of half a count at a mean of 20, by summation."""
    from scipy.optimize import brentq
    from scipy.special import gammaln

    counts, size = np.arange(1_000), 1 / dispersion
    ways = gammaln(counts + size) - gammaln(size) - gammaln(counts + 1)

    def bias(log_prior: float, mean: float, less: float = 0) -> float:
        chances = np.exp(ways - size * np.log1p(mean / size) - counts * np.log1p(size / mean))
        return chances @ np.log((counts + np.exp(log_prior)) / mean) / chances.sum() - less

    usual = bias(np.log(0.5), 20)
    return [np.exp(brentq(bias, -60, 1, args=(mean, usual), xtol=1e-6)) for mean in means]
