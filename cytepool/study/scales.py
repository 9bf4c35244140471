"""Refuse values on another scale than an analysis needs, with the cause and the cure."""

import re
from dataclasses import replace

import numpy as np

from cytepool.arrays import Flags
from cytepool.errors import InputError, listing, quoted
from cytepool.study import fingerprints
from cytepool.study.dataset import Dataset
from cytepool.study.fingerprints import FEWEST_CELLS, LARGEST_LOG_VALUE

OVERRIDE = "pass check_scale=False (--no-check-scale)"

_LARGEST_LIBRARY = 2e10
_BARCODE = re.compile("[ACGT]{14}")
_NUMBERS_OF_CELLS = re.compile("n.?cells|psbulk|n_obs_aggregated", re.IGNORECASE)


def require_counts(data: Dataset, *, check_scale: bool) -> None:
    """Refuse values that cannot be counts and, with `check_scale`, those that do not look like them."""
    layer = f". If the counts are in a layer ({listing(data.layers)}), name it with layer= (--layer)"
    layer = layer if data.layers else ""
    advice = f"For log expression use limma or dream, without voom{layer}"
    if data.is_log:
        raise InputError(f"The data is log expression already, but voom needs counts. {advice}")
    is_checked = check_scale and data.cell_type is None
    if is_checked:
        _refuse_cells(data)
    smallest, largest = data.values.min(), data.values.max()
    if not (smallest >= 0 and largest < np.inf):
        negative = data.values < 0
        if negative.any():
            raise InputError(f"Counts cannot be negative, but {_first(data, negative)}. {advice}")
        raise InputError(
            f"Counts cannot be missing or infinite, but {_first(data, ~np.isfinite(data.values))}"
        )
    if not is_checked:
        return
    if largest <= LARGEST_LOG_VALUE and (data.values % 1).any():
        raise InputError(
            f"The values look like log expression, not counts: they are not whole numbers, and the largest "
            f"is {largest:.3g}. {advice}. If they are counts, {OVERRIDE}"
        )
    totals = data.values.sum(axis=1, dtype=np.float64)
    if sign := fingerprints.sign_of_normalization(data.values, totals):
        raise InputError(
            f"The values look normalised, as TPM, CPM and FPKM are: {sign}. voom needs the counts, whose "
            f"size says how precise they are{layer}. Without them, give log2(value + 1) to limma or dream, "
            f"with trend=True. If they are counts, {OVERRIDE}"
        )
    if np.median(totals) > _LARGEST_LIBRARY:
        raise InputError(
            f"The values look like intensities, not counts: samples add up to over {_LARGEST_LIBRARY:g}. "
            f"Give their log2 to limma or dream. If they are counts, {OVERRIDE}"
        )


def checked_log_values(data: Dataset, *, check_scale: bool) -> Dataset:
    """The data with its own copy of the values. Infinity is refused, and with `check_scale` other scales."""
    if data.weighting is not None:
        return data
    data = replace(data, values=np.array(data.values, dtype=np.float64, order="C"))
    infinite = np.isinf(data.values)
    if infinite.any():
        raise InputError(
            f"Log expression must be finite or missing, but {_first(data, infinite)}. "
            "Add a small count before taking logarithms, or make such values missing"
        )
    if check_scale and not data.is_log:
        _refuse_other_than_logs(data)
    return replace(data, is_log=True, detected=fingerprints.above_floor(data.values))


def _refuse_other_than_logs(data: Dataset) -> None:
    as_they_are = f"To model the values as they are, {OVERRIDE}"
    large = np.abs(data.values) > LARGEST_LOG_VALUE
    if not large.any() and fingerprints.zeros_stand_apart(data.values):
        raise InputError(
            f"{(data.values == 0).sum():,} values are exactly zero and the others are far from it, so zero "
            f"seems to stand for 'not detected': {_first(data, data.values == 0)}. Make them missing (NaN, "
            f"or an empty cell), and each feature is fitted on what was measured. {as_they_are}"
        )
    _refuse_cells(data)
    if large.any() and fingerprints.are_counts(data.values):
        raise InputError(
            f"The values look like counts, not log expression: {_first(data, large)}. For counts use "
            f"dream_voom or limma_voom (dream-voom, limma-voom), or run voom first. Of intensities or "
            f"normalised values, take log2 first. {as_they_are}"
        )
    if large.any() or fingerprints.spread_follows_mean(data.values):
        sign = _first(data, large) if large.any() else "their spread grows in proportion to their mean"
        raise InputError(
            f"The values do not look like logarithms: {sign}. Of intensities or normalised values, take "
            f"log2 first. For counts use dream_voom or limma_voom (dream-voom, limma-voom). {as_they_are}"
        )


def _refuse_cells(data: Dataset) -> None:
    """Rows that come with their numbers of cells are sums already, however sparse."""
    if len(data.samples) < FEWEST_CELLS or any(map(_NUMBERS_OF_CELLS.search, map(str, data.samples))):
        return
    are_barcodes = all(_BARCODE.search(str(name)) for name in data.samples.index[:FEWEST_CELLS])
    if are_barcodes or fingerprints.are_cells(data.values):
        sign = "their names are barcodes" if are_barcodes else "their values are sparse and small"
        raise InputError(
            f"The {len(data.samples):,} samples look like single cells: {sign}. Cells of one donor are not "
            f"replicates, so sum their counts with pseudobulk first. If they are samples, {OVERRIDE}"
        )


def _first(data: Dataset, where: Flags) -> str:
    sample, feature = np.unravel_index(where.argmax(), where.shape)
    names = quoted(data.features[feature]), quoted(data.samples.index[sample])
    return f"feature {names[0]} is {data.values[sample, feature]:.6g} in sample {names[1]}"
