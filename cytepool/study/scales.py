"""Refuse values on another scale than an analysis needs, with the cause and the cure."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from cytepool.arrays import Flags, Floats
from cytepool.errors import InputError, listing, quoted
from cytepool.study.dataset import Dataset

OVERRIDE = "pass check_scale=False (--no-check-scale)"

_LARGEST_LOG, _LARGEST_LIBRARY = 50, 2e10
"""No log2 count or intensity is above the first, and every real table of counts has values above it."""
_GENOME_WIDE = 3_000
"""With this many features, a bulk library has several million reads."""
_FEWEST_CELLS, _CELLS_DETECTED = 100, 0.7
"""Public cells have 84% or more of the features that a random draw would, and microbiomes 67% or less."""
_VALUES_INSPECTED, _FEATURES_INSPECTED, _SAMPLES_INSPECTED, _STEPS = 100_000, 1_000, 8, 20
_BARCODE = re.compile("[ACGT]{14}")
_NUMBERS_OF_CELLS = re.compile("(?i)n.?cells|psbulk|n_obs_aggregated")
_CELL_COLUMNS = re.compile("(?i)cell.?type|leiden|louvain|seurat|nCount|n_genes|percent.mt|doublet")
_TAXON = re.compile("(?i)^z?(otu|asv|tax)|[kdgs]__|bacteria")


def require_counts(data: Dataset, *, check_scale: bool) -> None:
    """Refuse values that cannot be counts and, with `check_scale`, those that do not look like them."""
    layer = f". If the counts are in a layer ({listing(data.layers)}), name it with layer= (--layer)"
    layer = layer if data.layers else ""
    advice = f"For log expression use limma or dream, without voom{layer}"
    if data.is_log:
        raise InputError(f"The data are log expression already, but voom needs counts. {advice}")
    if is_checked := check_scale and data.cell_type is None:
        _refuse_cells(data)
    smallest, largest = data.values.min(), data.values.max()
    if not 0 <= smallest <= largest < np.inf:
        odd = ~np.isfinite(data.values)
        fault, where = ("missing or infinite", odd) if odd.any() else ("negative", data.values < 0)
        cure = "Write 0 for no reads, or leave the gene out. " if odd.any() else ""
        raise InputError(f"Counts cannot be {fault}, but {_first(data, where)}. {cure}{advice}")
    if not is_checked:
        return
    if largest <= 100 and (data.values % 1).any():
        _refuse_proportions(data)
        if largest <= _LARGEST_LOG:
            sign = f"they are not whole numbers, and the largest is {largest:.3g}"
            raise _wrong_scale(f"look like log expression, not counts: {sign}. {advice}")
    totals = data.values.sum(axis=1, dtype=np.float64)
    if len(totals) > 1 and (reason := _sign_of_normalization(data.values, totals)):
        raise _wrong_scale(
            f"look normalised, as TPM, CPM and FPKM are: {reason}. voom needs counts, whose size says how "
            f"precise they are{layer}. Without them, give log2(value + 1) to limma or dream, with trend=True"
        )
    if np.median(totals) > _LARGEST_LIBRARY:
        sign = f"samples add up to over {_LARGEST_LIBRARY:g}"
        raise _wrong_scale(f"look like intensities, not counts: {sign}. Give their log2 to limma or dream")


def checked_log_values(data: Dataset, *, check_scale: bool) -> Dataset:
    """The data with its own copy of the values. Infinity is refused, and with `check_scale` other scales."""
    if data.weighting is not None:
        return data
    data = replace(data, values=np.array(data.values, dtype=np.float64, order="C"))
    if (infinite := np.isinf(data.values)).any():
        raise InputError(
            f"Log expression must be finite or missing, but {_first(data, infinite)}. "
            "Add a small count before taking logarithms, or make such values missing"
        )
    if check_scale and not data.is_log:
        _refuse_other_than_logs(data)
    at_floor = data.values == np.fmin.reduce(data.values, axis=1, keepdims=True)
    at_floor[at_floor.sum(axis=1) < 2] = False  # Zero counts are a least value that several features share.
    return replace(data, is_log=True, detected=~at_floor & ~np.isnan(data.values) if at_floor.any() else None)


def _refuse_other_than_logs(data: Dataset) -> None:
    _refuse_proportions(data)
    large = np.abs(data.values) > _LARGEST_LOG
    if not large.any() and _zeros_stand_apart(data.values):
        raise _wrong_scale(
            "are exactly zero or far from it, so zero seems to stand for 'not detected': "
            f"{_first(data, data.values == 0)}. Make the zeros missing (NaN, or an empty cell), and each "
            "gene is fitted to its measured values"
        )
    _refuse_cells(data)
    if large.any() or _spread_follows_mean(data.values):
        kind = "look like counts" if are_counts(data.values) else "do not look like logarithms"
        sign = _first(data, large) if large.any() else "their spread grows in proportion to their mean"
        raise _wrong_scale(
            f"{kind}: {sign}. For counts, run voom first, or use dream_voom or limma_voom (dream-voom, "
            "limma-voom). For intensities or normalised values, take log2 first"
        )


def _refuse_proportions(data: Dataset) -> None:
    """Refuse samples whose values add up to 1 or 100, or would if some features had not been left out."""
    values = data.values
    if values.shape[1] < 2 or np.nansum(values[0]) > 101 or not np.fmin.reduce(values, axis=None) >= 0:
        return
    totals = np.nansum(values, axis=1, dtype=np.float64)
    whole = 1 if totals.max() < 1.01 else 100
    is_part = values.shape[1] >= 10 and (whole == 1 or (totals.max() > 95 and _is_skewed(values)))
    if 0 < totals.max() < 1.01 * whole and (is_part or totals.min() > 0.99 * whole):
        raise _wrong_scale(
            "look like proportions or percentages: no sample adds up to more than the whole. Give the counts "
            "behind them to voom, or to crumblr if they count cells. Without those, give "
            f"log2(value + {values[values > 0].min() / 2:.2g}) to limma or dream"
        )


def _refuse_cells(data: Dataset) -> None:
    """Rows that come with their numbers of cells are sums already, however sparse."""
    headings = " ".join(map(str, data.samples))
    if len(data.samples) < _FEWEST_CELLS or _NUMBERS_OF_CELLS.search(headings):
        return
    are_barcodes = all(_BARCODE.search(str(name)) for name in data.samples.index[:_FEWEST_CELLS])
    are_taxa = all(_TAXON.search(str(name)) for name in data.features[:10])
    if are_barcodes or (not are_taxa and _are_cells(data.values, bool(_CELL_COLUMNS.search(headings)))):
        sign = "their names are barcodes" if are_barcodes else "their values are sparse and small"
        raise InputError(
            f"The {len(data.samples):,} samples look like single cells: {sign}. Cells of one donor are not "
            f"replicates, so sum their counts with pseudobulk first. If they are samples, {OVERRIDE}"
        )


def _wrong_scale(finding: str) -> InputError:
    return InputError(f"The values {finding}. To use them as they are, {OVERRIDE}")


def _first(data: Dataset, where: Flags) -> str:
    sample, feature = np.unravel_index(where.argmax(), where.shape)
    names = quoted(data.features[feature]), quoted(data.samples.index[sample])
    return f"{data.noun} {names[0]} is {data.values[sample, feature]:.6g} in sample {names[1]}"


def are_counts(values: NDArray[Any]) -> bool:
    """Large whole numbers, or a quantifier's estimates of them: zeros scattered among right-skewed values."""
    if not (np.fmin.reduce(values, axis=None) >= 0 and np.fmax.reduce(values, axis=None) > _LARGEST_LOG):
        return False
    some = _some_features(values)
    return not (some > np.floor(some)).any() or (_has_scattered_zeros(some) and _is_skewed(some))


def _sign_of_normalization(counts: NDArray[Any], totals: Floats) -> str | None:
    """Why these values, none negative, cannot be counts or estimates of counts. None if they can."""
    some = _some_features(counts)
    fractional = (some % 1 > 0).sum() / max(1, int((some > 0).sum()))
    is_a_million = bool(((totals > 0.9e6) & (totals < 1.001e6)).all())
    is_per_million = totals.max() < 2.5e6 if fractional else is_a_million
    # Rounding moves a total by less than sampling would. Rarefied counts have the very same total.
    is_rounded = is_a_million and 0 < np.ptp(totals) < 1_500
    if is_rounded or (fractional and (is_a_million or np.ptp(totals) < 1e-4 * totals.max())):
        return f"every sample adds up to about {np.median(totals):,.0f}"
    if fractional and np.ptp(steps := _steps(counts)) > 0.01 * steps.max():
        return "each sample's values are multiples of a number of its own"
    if not is_per_million:
        return None
    if fractional > 0.95 and counts.shape[1] >= _GENOME_WIDE:
        return "hardly any is a whole number, and no sample adds up to much more than a million"
    if fractional > 0.95 and len(counts) >= 6 and totals.std() < 0.08 * totals.mean():
        return "hardly any is a whole number, and the samples' totals are more alike than library sizes are"
    means, variances, df = some.mean(axis=0), some.var(axis=0, ddof=1), len(some) - 1
    too_even = (variances > 0) & (df * variances < chdtri(df, 0.999) * means)  # 1 in 1,000 Poisson features.
    if too_even.sum() >= max(10, 0.05 * (means > 0).sum()):
        return "many genes vary less than any count can"
    return None


def _are_cells(values: NDArray[Any], has_cell_columns: bool) -> bool:
    """Whether the rows are sparse, and either draws of few molecules from one pool or reads with dropouts.

    Microbes are sparse too, but because each sample has taxa of its own: it lacks many that a draw from the
    pooled samples would have. A row's least positive value is taken for one molecule, so scaling it or
    taking log(1 + x) hides nothing.
    """
    rows = values[:: len(values) // _FEWEST_CELLS]
    rows = rows[:, (rows > 0).any(axis=0)].astype(np.float64)
    if rows.shape[1] < _FEWEST_CELLS or rows.min() != 0 or (detected := rows > 0).mean() > 0.85:
        return False
    if rows.max() <= _LARGEST_LOG and (rows % 1).any():
        rows = np.expm1(rows)
    molecules = rows / np.where(detected, rows, np.inf).min(axis=1, keepdims=True)
    totals, is_sparse = molecules.sum(axis=1), detected.mean() < 0.7
    if np.median(totals) < 10_000 or (is_sparse and (molecules == 1).sum() > 0.35 * detected.sum()):
        expected = -np.expm1(-np.outer(totals, molecules.sum(axis=0) / totals.sum()))
        return bool(has_cell_columns or detected.sum() > _CELLS_DETECTED * expected.sum())
    have_nothing_in_common = (detected.mean(axis=0) >= 0.95).mean() < 0.02
    return bool(is_sparse and have_nothing_in_common and np.median(detected.sum(axis=1)) > 1_000)


def _spread_follows_mean(values: Floats) -> bool:
    """Whether the spread of the largest features is in proportion to their mean, as it is before logs."""
    some = _some_features(values)
    some = some[:, np.isfinite(some).sum(axis=0) > 1]
    if some.shape[1] < 40 or np.nanmin(some) < 0:
        return False
    means, spreads = np.nanmean(some, axis=0), np.nanstd(some, axis=0)
    top = (means > np.quantile(means, 0.75)) & (spreads > 0)
    if top.sum() < 10 or np.quantile(means[top], 0.95) < 4 * means[top].min():
        return False
    return bool(np.polyfit(np.log(means[top]), np.log(spreads[top]), 1)[0] > 0.8)


def _zeros_stand_apart(values: Floats) -> bool:
    """Whether zeros are scattered among log values that are all far from zero, and are not log(count + 1)."""
    if ((values != 0) & (values < 3)).any() or not _has_scattered_zeros(values):
        return False
    return all(np.isnan(_steps(base ** values[:_SAMPLES_INSPECTED] - 1)).any() for base in (2, np.exp(1), 10))


def are_ratios(values: Floats) -> bool:
    """Whether most features have values on both sides of zero, as log-ratios and differences do."""
    return bool(((values > 0).any(axis=0) & (values < 0).any(axis=0)).mean() >= 0.5)


def _some_features(values: NDArray[Any]) -> Floats:
    wanted = max(_FEATURES_INSPECTED, _VALUES_INSPECTED // len(values))
    return values[:, :: max(1, values.shape[1] // wanted)].astype(np.float64)


def _is_skewed(values: Floats) -> bool:
    return bool(np.nanmean(values) > 2 * np.nanmedian(values))


def _has_scattered_zeros(values: Floats) -> bool:
    return bool(((values == 0).any(axis=0) & (values > 0).any(axis=0)).any())


def _steps(values: NDArray[Any]) -> Floats:
    """For a few samples, the number of which their smallest values are multiples. NaN if there is none."""
    steps = []
    for row in values[:: max(1, len(values) // _SAMPLES_INSPECTED)]:
        gaps = np.diff(np.unique(row[np.isfinite(row)])[:_STEPS].astype(np.float64))
        if len(gaps) < _STEPS // 2 - 1:
            return np.array([np.nan])
        step = gaps.sum() / np.round(gaps / gaps.min()).sum()
        steps.append(step if np.abs(gaps / step - np.round(gaps / step)).max() < 0.05 else np.nan)
    return np.array(steps)
